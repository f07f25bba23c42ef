/** Grading of given answers, with no run. */
import assert from "node:assert/strict";
import { grade, loadBuiltIns, newAnswer, readCheck } from "../../eval.ts";

const { checkers } = await loadBuiltIns();

/** A checker's settings as a task file spells them, validated. */
export const loadChecker = (checker, expected = undefined) =>
  readCheck({ value: checker, place: () => "the test" }, expected, checkers);

/** The outcome of an answer (a text, or an answer's fields) under a checker. */
export function check(checker, answer) {
  const given = newAnswer(typeof answer === "string" ? { text: answer } : answer);
  return grade(given, { checker: loadChecker(checker) }, { checkers, sandbox: true });
}

/** Names every answer that gets the wrong verdict, not only the first. */
export async function assertVerdicts(checker, { pass = [], fail = [] }) {
  const wrong = [];
  for (const [wanted, answers] of Object.entries({ pass, fail })) {
    for (const answer of answers) {
      const { status, check_detail, error } = await check(checker, answer);
      if (status !== wanted) wrong.push({ answer, wanted, status, why: check_detail ?? error });
    }
  }
  assert.deepEqual(wrong, []);
}

/** `value` for each of the cases' ids, to compare with `statuses`. */
export const each = (cases, value) => Object.fromEntries(Object.keys(cases).map((id) => [id, value]));

export const fenced = (code, language = "python") => `\`\`\`${language}\n${code}\n\`\`\``;
