/** Shorthands for tests of input: what a workspace sends when it loads, and what it says when it does not. */
import assert from "node:assert/strict";
import { byTask } from "./results.ts";
import { scripted } from "./scripted.ts";

/** One flat object of files, from a function that gives those of each case in a table. */
export const filesFor = (cases, filesOf) =>
  Object.assign({}, ...Object.entries(cases).map(([name, each]) => filesOf(name, each)));

/** A task `name` over the dataset `data/<name>.<extension>`. */
export const datasetTask = (name, extension, content, task = {}) => ({
  [`tasks/${name}.json`]: { dataset: `../data/${name}.${extension}`, prompt: "{{ q }}", ...task },
  [`data/${name}.${extension}`]: content,
});

/** Runs a workspace against a model that repeats the prompt, so that each record's text is what was sent. */
export async function echoed(t, files, ...args) {
  const space = await scripted(t, files, ({ prompt }) => prompt);
  const { stderr } = await space.run(...args);
  const records = space.records();
  const { tasks } = JSON.parse(space.readRun("run.json"));
  return {
    server: space.server,
    space,
    stderr,
    tasks,
    sent: byTask(records, ({ text }) => text),
    status: byTask(records, ({ status }) => status),
  };
}

/** Standard error of a command that must refuse its input before any call. */
export async function refusalOf(space, server, args = [], options = {}) {
  const { code, stdout, stderr } = await (options.command
    ? space.start(args, options).ended
    : space.cli(...args, options));
  assert.equal(code, 2, `${args.join(" ")}\n${stderr.slice(0, 2000)}`);
  assert.deepEqual([stdout, server.calls.length, space.runs()], ["", 0, []]);
  assert.doesNotMatch(stderr, /^\s+at /m, "a stack trace");
  return stderr;
}

export async function refused(t, files, ...args) {
  const space = await scripted(t, files);
  return refusalOf(space, space.server, args);
}

/** Each case's last item must match what is said about the file of its name. All that do not are shown. */
export function assertFaults(stderr, cases) {
  const about = (name) => stderr.split("\n").filter((line) => line.includes(`/${name}.`));
  const wrong = Object.entries(cases).filter(([name, each]) => !each.at(-1).test(about(name).join("\n")));
  assert.deepEqual(
    wrong.map(([name, each]) => `${name}: wanted ${each.at(-1)}, got ${about(name).join(" | ") || "no fault"}`),
    [],
  );
}
