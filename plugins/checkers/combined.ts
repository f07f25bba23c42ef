/** The ways to combine checks. This `all` adds each check's own verdict to the harness's, and asks no needless judge. */

import { sort } from "d3-array";
import { pick } from "radashi";
import type { Answer, Check, CheckContext, Verdict } from "../../eval.ts";
import { defineChecker, HARNESS, isPresent, runCheck, Share } from "../../eval.ts";
import { asksJudges, mayGuess } from "../lib/rulings.ts";
import { averageOf, combine } from "../lib/verdicts.ts";

const SUBCHECKS = pick(HARNESS.checkers.all.schema.shape, ["checks"]);

/** Runs the free checks, those that may guess, and the paid ones. Once `settles` holds for a verdict, no judge is asked. */
async function runChecks(checks: Check[], answer: Answer, context: CheckContext, settles?: (each: Verdict) => boolean) {
  const verdicts: (Verdict | undefined)[] = checks.map(() => undefined);
  const isPaid = (check: Check) => asksJudges(check, context.checkers);
  const costOf = (check: Check) => (isPaid(check) ? 2 : Number(mayGuess(check, context.checkers)));
  for (const [index, check] of sort(checks.entries(), ([, each]) => costOf(each))) {
    const isSettled = settles !== undefined && verdicts.filter(isPresent).some(settles);
    if (isSettled && isPaid(check)) break;
    verdicts[index] = await runCheck(check, answer, isSettled ? { ...context, consult: undefined } : context);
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
