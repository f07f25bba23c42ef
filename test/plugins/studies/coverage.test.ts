/** What a run set out to do and lacks, however it is opened. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { byName } from "../../support/results.ts";
import { scripted } from "../../support/scripted.ts";
import { catalog, pingRows } from "../../support/workspace.ts";

const TWO = { ...pingRows(6), "models.json": catalog("alpha", "beta") };
const shown = async (space, code, ...names) =>
  JSON.parse((await space.exits(code, ["show", ...names, "--json"])).stdout);
const missingOf = ({ models }) => Object.fromEntries(models.map(({ name, missing }) => [name, missing]));

test("a shard is done as a run and incomplete when shown, as are exported shards until all are there", async (t) => {
  const space = await scripted(t, pingRows(7));
  for (const index of [1, 2, 3]) {
    await space.run("--shard", `${index}/3`, "--trials", "2", "--bar", "0.1");
    assert.equal(space.summary().proven, false);
    await space.run("export", "latest", "--format", "jsonl", "--out", `${index}.jsonl`);
  }
  const lone = await shown(space, 3, "latest");
  assert.deepEqual([missingOf(lone), lone.pick, lone.models[0].verdict], [{ alpha: 10 }, null, null]);
  assert.deepEqual(missingOf(await shown(space, 3, "1.jsonl", "2.jsonl")), { alpha: 4 });
  await space.exits(3, ["rescore", "1.jsonl"]);
  assert.equal((await shown(space, 0, "1.jsonl", "2.jsonl", "3.jsonl")).models[0].trials, 14);
  space.write({ "all.jsonl": [1, 2, 3].map((index) => space.read(`${index}.jsonl`)).join("") });
  await shown(space, 0, "all.jsonl");
});

test("shards that 0.1.0 stored, with no goals, are known by their options", async (t) => {
  const space = await scripted(t, pingRows(3));
  for (const index of [1, 2, 3]) await space.run("--shard", `${index}/3`);
  for (const id of space.runs()) {
    space.write({ [`runs/${id}/run.json`]: { ...JSON.parse(space.readRun("run.json", id)), goals: undefined } });
  }
  await shown(space, 3, ...space.runs().slice(0, 2));
  await shown(space, 0, ...space.runs());
});

test("a run stopped by its budget stays incomplete beside another model's run of fewer trials", async (t) => {
  const space = await scripted(t, TWO);
  await space.exits(3, ["--models", "alpha", "--trials", "3", "--max-cost", "0.008", "--concurrency", "1"]);
  await space.run("--models", "beta");
  const summary = await shown(space, 3, ...space.runs());
  assert.deepEqual(missingOf(summary), { alpha: 10, beta: 0 });
  assert.match(summary.warnings.join(), /trials missing.*alpha \(10\)/);

  await space.run("--resume", space.runs()[0], "--max-cost", "1");
  const { alpha, beta } = byName((await shown(space, 0, ...space.runs())).models);
  assert.deepEqual([alpha.trials, beta.trials], [18, 6]);
});

test("an export knows of a model that was never asked", async (t) => {
  const space = await scripted(t, TWO);
  await space.run("--models", "alpha");
  await space.exits(3, ["--max-cost", "0"]);
  await space.run("export", "latest", "--format", "jsonl", "--out", "r.jsonl");
  assert.deepEqual(missingOf(await shown(space, 3, "r.jsonl")), { alpha: 0, beta: 6 });
});

test("a full run and a later run of one edited task are whole together", async (t) => {
  const space = await scripted(t, {
    ...pingRows(3),
    "tasks/one.json": { prompt: "a", checker: { type: "exact", value: "x" } },
  });
  await space.run("--trials", "2");
  space.write({ "tasks/one.json": { prompt: "b", checker: { type: "exact", value: "x" } } });
  await space.run("--tasks", "one");
  assert.equal((await shown(space, 0, ...space.runs())).models[0].trials, 7);
});
