/** The ways to combine checks. This `all` adds each check's own verdict to the harness's, and asks no needless judge. */

import type { Answer, Check, CheckContext, Verdict } from "../../eval.ts";
import { defineChecker, isPresent, runCheck, Share, SUBCHECKS } from "../../eval.ts";
import { asksJudges } from "../lib/rulings.ts";
import { averageOf, combine } from "../lib/verdicts.ts";

/** Runs the free checks, then the paid ones unless `settles` holds for a verdict so far. */
async function runChecks(checks: Check[], answer: Answer, context: CheckContext, settles?: (each: Verdict) => boolean) {
  const verdicts: (Verdict | undefined)[] = checks.map(() => undefined);
  for (const isPaid of [false, true]) {
    for (const [index, check] of checks.entries()) {
      if (asksJudges(check, context.checkers) !== isPaid) continue;
      if (isPaid && settles && verdicts.filter(isPresent).some(settles)) break;
      verdicts[index] = await runCheck(check, answer, context);
    }
  }
  return verdicts.filter(isPresent);
}

export const allOf = defineChecker(SUBCHECKS, async ({ checks }, answer, context) => {
  const verdicts = await runChecks(checks, answer, context, ({ passed }) => !passed);
  return combine(verdicts, (all) => ({
    passed: all.every(({ passed }) => passed),
    score: Math.min(...all.map(({ score }) => score)),
  }));
});

export const anyOf = defineChecker(SUBCHECKS, async ({ checks }, answer, context) => {
  const verdicts = await runChecks(checks, answer, context, ({ passed, score }) => passed && score === 1);
  return combine(verdicts, (all) => ({
    passed: all.some(({ passed }) => passed),
    score: Math.max(...all.map(({ score }) => score)),
  }));
});

export const average = defineChecker(
  { ...SUBCHECKS, threshold: Share.default(1) },
  async ({ checks, threshold }, answer, context) => averageOf(await runChecks(checks, answer, context), threshold),
);
