/** The other ways to combine checks, beside the harness's `all`. */

import { sum } from "d3-array";
import type { Verdict } from "../../eval.ts";
import { combine, defineChecker, runChecks, Share, SUBCHECKS, tidy } from "../../eval.ts";

export const anyOf = defineChecker(SUBCHECKS, async ({ checks }, answer, context) => {
  const verdicts = await runChecks(checks, answer, context, ({ passed, score }) => passed && score === 1);
  const highest = Math.max(...verdicts.map(({ score }) => score));
  return combine(
    verdicts,
    verdicts.some(({ passed }) => passed),
    highest,
  );
});

export function averageOf(verdicts: Verdict[], threshold: number): Verdict {
  const score = sum(verdicts.map((each) => each.score)) / verdicts.length;
  return combine(verdicts, tidy(score) >= tidy(threshold), score);
}

export const average = defineChecker(
  { ...SUBCHECKS, threshold: Share.default(1) },
  async ({ checks, threshold }, answer, context) => averageOf(await runChecks(checks, answer, context), threshold),
);
