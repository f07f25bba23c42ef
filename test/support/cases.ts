/** Many cases in one run of the program: each is a task whose replies at the stand-in are scripted. */
import assert from "node:assert/strict";
import { byTask } from "./results.ts";
import { scripted } from "./scripted.ts";
import { catalog } from "./workspace.ts";

/** Compares only the wanted fields. A RegExp is matched. */
export function assertFields(actual, wanted) {
  const shown = ([key, value]) => [key, value instanceof RegExp && value.test(actual[key]) ? value : actual[key]];
  const error = actual.error && !("error" in wanted) ? { error: actual.error } : {};
  const fields = Object.fromEntries(Object.entries(wanted).map(shown));
  assert.deepEqual({ ...fields, ...error }, wanted.status === "error" ? { ...wanted, ...error } : wanted);
}

/**
 * A scripted workspace with a task for each of `cases`, which is { id: { reply, ...the task's keys } }. With `replies`
 * instead, they are given in turn and the last one repeats. The prompt is the id, unless the case has one.
 * `run(flags, options)` resolves to the command's result, with its `records` and `statuses` by task id.
 */
export async function withCases(t, cases, { entry = {}, models = undefined } = {}) {
  const byPrompt = new Map(Object.entries(cases).map(([id, each]) => [each.prompt ?? id, each]));
  const callsFor = (prompt) => space.server.calls.filter((call) => call.prompt === prompt);
  const answer = (call) => {
    call.atMs = performance.now();
    const { reply, replies = [reply] } = byPrompt.get(call.prompt);
    return replies[callsFor(call.prompt).length - 1] ?? replies.at(-1);
  };
  const tasks = Object.entries(cases).map(([id, { reply, replies, ...task }]) => [
    `tasks/${id}.json`,
    { prompt: id, ...task },
  ]);
  const files = { "models.json": { alpha: { ...catalog("alpha").alpha, ...entry } }, ...Object.fromEntries(tasks) };
  const space = await scripted(t, files, answer, { models });
  const run = async (flags = [], options = {}) => {
    const result = await space.cli(...flags, options);
    const all = result.code === 2 ? [] : space.records();
    return { ...result, records: byTask(all), statuses: byTask(all, ({ status }) => status) };
  };
  return { server: space.server, space, run, callsFor };
}

/**
 * Runs `cases`, { name: { replies, task, want } }, at once. A task passes on "pong" unless it says otherwise. `want`
 * holds fields of the case's record, and `calls`; each becomes a subtest of `t`.
 */
export async function play(t, cases, { args = ["--retries", "1"], ...setting } = {}) {
  const names = Object.keys(cases);
  const asCase = (prompt) => ({
    prompt,
    checker: { type: "contains", value: "pong" },
    ...cases[prompt].task,
    replies: cases[prompt].replies,
  });
  const { run, ...played } = await withCases(
    t,
    Object.fromEntries(names.map((name, index) => [`t${index}`, asCase(name)])),
    setting,
  );
  const result = await run(["--concurrency", "64", ...args]);
  const endedAtMs = performance.now();
  assert.equal(Object.keys(result.records).length, names.length, result.stderr);
  const recordOf = (name) => result.records[`t${names.indexOf(name)}`];
  for (const name of names.filter((each) => cases[each].want)) {
    await t.test(name, () =>
      assertFields({ ...recordOf(name), calls: played.callsFor(name).length }, cases[name].want),
    );
  }
  return { ...result, ...played, recordOf, endedAtMs };
}

/** A promise that an event at the stand-in fulfils. */
export function latch() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** The first bytes of a PNG, which is all that loading looks at. */
export const PNG = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");
