import assert from "node:assert/strict";
import test from "node:test";
import { datasetTask, echoed, refusalOf } from "../support/input.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

const MODELS = { ...catalog("alpha", "beta"), off: { model: "acme/off-1", enabled: false } };
const TASKS = {
  "tasks/a.json": { prompt: "a", category: "code" },
  "tasks/a.b.json": { prompt: "a.b", category: "data" },
  "tasks/axb.json": { prompt: "axb", category: "code" },
  ...datasetTask("rows", "csv", "q\nfirst\nsecond\n", { category: "data" }),
};

for (const [args, wanted] of [
  [[], ["alpha-1", "beta-1"]],
  [
    ["--models", "all"],
    ["alpha-1", "beta-1", "off-1"],
  ],
  [["run", "--model", "off"], ["off-1"]],
  [
    ["--models", "beta, acme/new-1,beta", "--models", "off"],
    ["beta-1", "new-1", "off-1"],
  ],
]) {
  test(`${args.join(" ") || "no flag"} asks ${wanted.join(", ")}, once each`, async (t) => {
    const { server, space } = await echoed(t, { ...pingTasks(1), "models.json": MODELS }, ...args);
    assert.deepEqual(server.calls.map(({ model }) => model.replace("acme/", "")).sort(), wanted);
    assert.equal(space.records().length, wanted.length);
  });
}

for (const [flags, wanted] of [
  ["--tasks a,rows", ["a", "rows/1", "rows/2"]],
  ["--tasks a.b,rows/2,*.b", ["a.b", "rows/2"]],
  ["--tasks a* --categories code", ["a", "axb"]],
  ["--tasks !rows,!a.b", ["a", "axb"]],
  ["--tasks a*,!axb --categories !data", ["a"]],
  ["--categories data --limit 2", ["a.b", "rows/1"]],
  ["--tasks rows --limit 9 --shard 2/2 --trials 3", ["rows/2", "rows/2", "rows/2"]],
]) {
  test(`${flags} runs ${wanted.join(", ")}`, async (t) => {
    const { server, space } = await echoed(t, TASKS, ...flags.split(" "));
    assert.deepEqual(
      space
        .records()
        .map(({ task }) => task)
        .sort(),
      wanted,
    );
    assert.equal(server.calls.length, wanted.length);
  });
}

test("a selection that names nothing, or a flag with a bad value, is refused with the mend", async (t) => {
  const server = await standIn(t);
  const space = workspace({ ...TASKS, "models.json": MODELS }, server);
  for (const [flags, ...causes] of [
    [
      "--models alpha,bta --tasks a,rowz --categories cod --judge nobody",
      /--models: .*"bta".*Did you mean "beta"\?/,
      /--tasks: .*"rowz".*Did you mean "rows"\?/,
      /--categories: .*"cod".*Did you mean "code"\?/,
      /--judge: .*"nobody"/,
    ],
    [
      "--limit 0 --trials 1.5 --shard 3/2 --concurrency many --retries -1 --timeout 0 --bar 90 --models ,",
      ...["limit", "trials", "shard", "concurrency", "retries", "timeout", "bar", "models"].map(
        (flag) => new RegExp(`^--${flag}: `, "m"),
      ),
    ],
    ["--tasks a --categories data", /no task is left/],
    ["--trails 2", /--trails[\s\S]*--trials/],
    ["--models alpha beta", /"beta"/],
    ["lst", /Did you mean "list"\?/],
  ]) {
    const stderr = await refusalOf(space, server, flags.split(" "));
    for (const cause of causes) assert.match(stderr, cause);
  }
});
