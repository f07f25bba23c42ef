/** A file that `export --format jsonl` wrote, named as a RUN. */
import assert from "node:assert/strict";
import test from "node:test";
import { standIn } from "../../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../../support/workspace.ts";

async function setUp(t, files = pingTasks(4)) {
  const server = await standIn(t, ({ model }) => (model.endsWith("-2") ? "miss" : "pong"));
  const space = workspace({ "models.json": catalog("alpha"), ...files }, server);
  const runAndExport = async (out, ...args) => {
    await space.cli(...args);
    await space.cli("export", "latest", "--format", "jsonl", "--out", out);
  };
  const summarize = async (...args) => {
    const { code, stdout } = await space.cli(...args, "--json");
    return { code, ...JSON.parse(stdout) };
  };
  return { space, runAndExport, summarize };
}

test("a run that stopped early is still incomplete, shown or rescored", async (t) => {
  const { runAndExport, summarize } = await setUp(t);
  await runAndExport("part.jsonl", "--max-cost", "0.002", "--concurrency", "1");
  for (const command of ["show", "rescore"]) {
    const { code, pick, models } = await summarize(command, "part.jsonl");
    assert.deepEqual([code, pick, models[0].trials], [3, null, 2]);
  }
});

test("two slugs under one handle are not blended", async (t) => {
  const { space, runAndExport, summarize } = await setUp(t);
  await runAndExport("old.jsonl");
  space.write({ "models.json": { alpha: { model: "acme/alpha-2" } } });
  await runAndExport("new.jsonl");
  const [{ model, trials, passed }] = (await summarize("show", "old.jsonl", "new.jsonl")).models;
  assert.deepEqual([model, trials, passed], ["acme/alpha-2", 4, 0]);
});

test("a benchmark's records are rescored by the benchmark file named after them", async (t) => {
  const benchmark = (value) => ({
    "b.yaml": { models: ["alpha"], prompt: "{{ q }}", dataset: "rows.csv", graders: [{ type: "contains", value }] },
  });
  const { space, runAndExport, summarize } = await setUp(t, {
    ...pingTasks(1),
    "rows.csv": "q\nhi\n",
    ...benchmark("x"),
  });
  await runAndExport("b.jsonl", "b.yaml");
  space.write(benchmark("pong"));
  assert.equal((await space.cli("rescore", "b.jsonl")).code, 2);
  assert.equal((await summarize("rescore", "b.jsonl", "b.yaml")).changes.length, 1);
});
