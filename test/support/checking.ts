/** Grading of given answers: directly, or through the command line and the stand-in. */
import assert from "node:assert/strict";
import { grade, loadBuiltIns, newAnswer, readCheck } from "../../eval.ts";
import { byTask } from "./results.ts";
import { standIn } from "./stand-in.ts";
import { catalog, workspace } from "./workspace.ts";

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

/**
 * A workspace with a task for each of `cases`, which is { id: { reply, ...the task's keys } }.
 * `run(flags, options)` resolves to the command's result, with its `records` and `statuses` by task id.
 */
export async function scripted(t, cases) {
  const server = await standIn(t, ({ prompt }) => cases[prompt].reply);
  const tasks = Object.entries(cases).map(([id, { reply, ...task }]) => [`tasks/${id}.json`, { prompt: id, ...task }]);
  const space = workspace({ "models.json": catalog("alpha"), ...Object.fromEntries(tasks) }, server);
  const run = async (flags = [], options = {}) => {
    const result = await space.start(flags, options).ended;
    const all = result.code === 2 ? [] : space.records();
    return { ...result, records: byTask(all), statuses: byTask(all, ({ status }) => status) };
  };
  return { server, space, run };
}

/** `value` for each of the cases' ids, to compare with `statuses`. */
export const each = (cases, value) => Object.fromEntries(Object.keys(cases).map((id) => [id, value]));

export const fenced = (code, language = "python") => `\`\`\`${language}\n${code}\n\`\`\``;
