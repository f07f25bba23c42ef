/** Many cases in one run of the program: each is a task whose replies at the stand-in are scripted. */
import assert from "node:assert/strict";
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
 * Runs `cases`, { name: { replies, task, want } }, against the model alpha. A case's replies are given in turn, and
 * the last one repeats. `want` holds fields of its record, and `calls`; each becomes a subtest of `t`.
 */
export async function play(t, cases, { args = ["--retries", "1"], entry = {}, models = undefined, env = {} } = {}) {
  const names = Object.keys(cases);
  const callsFor = (name) => server.calls.filter(({ prompt }) => prompt === name);
  const answer = (call) => {
    call.atMs = performance.now();
    const { replies } = cases[call.prompt];
    return replies[callsFor(call.prompt).length - 1] ?? replies.at(-1);
  };
  const tasks = names.map((name, index) => [
    `tasks/t${index}.json`,
    { prompt: name, checker: { type: "contains", value: "pong" }, ...cases[name].task },
  ]);
  const entries = { alpha: { ...catalog("alpha").alpha, ...entry } };
  const space = await scripted(t, { "models.json": entries, ...Object.fromEntries(tasks) }, answer, { models });
  const { server } = space;
  const result = await space.cli("--concurrency", "64", ...args, { env });
  const endedAtMs = performance.now();
  assert.equal(space.runs().length, 1, result.stderr);
  const records = space.records();
  assert.equal(records.length, names.length, result.stderr);
  const recordOf = (name) => records.find(({ task }) => task === `t${names.indexOf(name)}`);
  for (const name of names.filter((each) => cases[each].want)) {
    await t.test(name, () => assertFields({ ...recordOf(name), calls: callsFor(name).length }, cases[name].want));
  }
  return { ...result, server, space, recordOf, callsFor, endedAtMs };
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
