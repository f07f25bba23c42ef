/** Grading of given answers, with no run. */
import assert from "node:assert/strict";
import vm from "node:vm";
import fc from "fast-check";
import { grade, loadBuiltIns, newAnswer } from "../../eval.ts";
import { readCheck } from "../../plugins/lib/expected.ts";
import { keepParticulars } from "../../plugins/lib/verdicts.ts";

const { checkers } = await loadBuiltIns();

/** A checker's settings as a task file spells them, validated. */
export const loadChecker = (checker, expected = undefined) =>
  readCheck({ value: checker, place: () => "the test" }, expected, checkers);

/** The outcome of an answer (a text, or an answer's fields) under a checker. */
export function check(checker, answer) {
  const given = newAnswer(typeof answer === "string" ? { text: answer } : answer);
  return grade(given, { checker: loadChecker(checker) }, { checkers, sandbox: true, keep: keepParticulars });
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

/** Rows are [answer, what is read from it]. Names every answer that is misread. */
export async function assertReads(checker, rows) {
  const wrong = [];
  for (const [answer, wanted] of rows) {
    const { read, check_detail, error } = await check(checker, answer);
    if (read !== wanted || error) wrong.push({ answer, wanted, why: check_detail ?? error });
  }
  assert.deepEqual(wrong, []);
}

/** The texts that a failure marks in an answer. */
export const marked = async (checker, answer) =>
  (await check(checker, answer)).marks?.map((span) => answer.slice(...span));

/** Why a checker's settings are refused; undefined if they are not. */
export function refusal(checker) {
  const place = (keys = []) => keys.join(".");
  try {
    readCheck({ value: checker, place }, undefined, checkers);
  } catch (error) {
    return error.message.replace(/: "\w+":? /g, ": ");
  }
}

/** A model that loops fills the largest answer allowed with one fragment. Quadratic work on that takes hours. */
export async function assertSurvivesLoops(checker, fragments, ending, wanted) {
  for (const fragment of fragments) {
    const answer = fragment.repeat(2_000_000 / fragment.length) + ending;
    // The runner's own timeout cannot interrupt code that never yields.
    const outcome = await vm.runInNewContext(
      "check(checker, answer)",
      { check, checker, answer },
      { timeout: 120_000 },
    );
    assert.equal(outcome.status, wanted, `${JSON.stringify(fragment)}: ${outcome.check_detail ?? outcome.error}`);
  }
}

/** One of the templates, as a function that puts its argument in place of the @. */
export const around = (...templates) =>
  fc.constantFrom(...templates).map((each) => (text) => each.split("@").join(text));

/** `value` for each of the cases' ids, to compare with `statuses`. */
export const each = (cases, value) => Object.fromEntries(Object.keys(cases).map((id) => [id, value]));

export const fenced = (code, language = "python") => `\`\`\`${language}\n${code}\n\`\`\``;
