import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { byName, byTask } from "./support/results.ts";
import { scripted } from "./support/scripted.ts";
import { OWN_PROCESS, pingTasks, readJsonLines, workspace } from "./support/workspace.ts";

// Each holds the same run: alpha passes three tasks; beta passes one, fails one and errors on one.
// Five answers and four judgements of 7 cost $0.001 each; the two equal answers to t01 share a judgement.
const FIXTURES = path.join(import.meta.dirname, "fixtures");

for (const format of fs.readdirSync(FIXTURES).filter((name) => name.startsWith("format-"))) {
  const run = path.join(FIXTURES, format);

  test(`a run in ${format} gives its figures`, async () => {
    const { models, spent_usd } = JSON.parse((await workspace().cli("show", run, "--json")).stdout);
    const figures = models.map((model) => [model.name, model.passed, model.failed, model.errors, model.rubric_mean]);
    assert.deepEqual(figures, [
      ["alpha", 3, 0, 0, 7],
      ["beta", 1, 1, 1, 7],
    ]);
    assert.equal(spent_usd, 0.009);
  });

  test(`a run in ${format} loses no field`, async () => {
    const space = workspace();
    await space.cli("export", run, "--format", "jsonl", "--out", "all.jsonl");
    assert.deepEqual(readJsonLines(space.at("all.jsonl")), readJsonLines(path.join(run, "results.jsonl")));
  });

  test(`a run in ${format} is known to answer the same prompts, and is graded again`, async () => {
    const space = workspace(pingTasks(3, { checker: { type: "contains", value: "miss" } }));
    const { changes } = JSON.parse((await space.cli("rescore", run, "--json")).stdout);
    assert.equal(changes.length, 5);
  });
}

/**
 * Written by 0.1.0: a run of tasks/ with a judge, an image and a tool loop; its leaderboard; and a run of sums.yaml.
 * alpha and local pass all six tasks, and beta fails both sums. Addresses are part of the cache's keys, so they are
 * fixed ones, and the stand-in is their proxy.
 */
async function releasedWorkspace(t) {
  const space = await scripted(t, {});
  fs.cpSync(path.join(FIXTURES, "workspace-0.1.0"), space.folder, { recursive: true });
  const env = { OPENROUTER_BASE_URL: "http://router.invalid/api/v1", HTTP_PROXY: new URL(space.server.url).origin };
  // A process of its own, since a process keeps the proxy that it first used for an address.
  const run = (...args) => space.exits(0, args, { env, ...OWN_PROCESS });
  return { ...space, run };
}
const figuresOf = ({ models }) => models.map((model) => [model.name, model.passed, model.rubric_mean, model.cost_usd]);
// Seven calls each: $0.001, $0.003, and 10 tokens at $10 with 5 at $20 a million.
const FIGURES = [
  ["local", 6, 7, 0.0014],
  ["alpha", 6, 7, 0.007],
  ["beta", 4, 7, 0.021],
];

test("a workspace of 0.1.0", async (t) => {
  const space = await releasedWorkspace(t);
  const [first, second] = space.runs();

  await t.test("shows its run whole", async () => {
    assert.deepEqual(figuresOf(JSON.parse((await space.run("show", first, "--json")).stdout)), FIGURES);
  });

  await t.test("runs again from its cache with no call, to a model or a judge", async () => {
    assert.equal((await space.run()).calls.length, 0);
    assert.deepEqual(figuresOf(space.summary()), FIGURES);
    await space.run("sums.yaml");
    assert.deepEqual([space.server.calls.length, space.records().filter(({ cached }) => cached).length], [0, 8]);
  });

  await t.test("keeps its tasks' versions, but for a checker whose default has changed", () => {
    const versions = (id) => byTask(space.records(id), ({ task_hash }) => task_hash);
    const [before, after] = [versions(first), versions(space.runs()[2])];
    assert.deepEqual({ ...after, stock: "" }, { ...before, stock: "" });
    assert.deepEqual(versions(space.runs()[3]), versions(second));
  });

  await t.test("takes up a corrected price, though its cache holds the old cost", async () => {
    space.write({ "models.json": space.read("models.json").replace('"input": 10', '"input": 100') });
    assert.equal((await space.run()).calls.length, 0);
    assert.equal(byName(space.summary().models).local.cost_usd, 0.0077);
  });

  await t.test("resumes from its records alone with no call", async () => {
    space.deleteCache();
    assert.equal((await space.run("--resume", first)).calls.length, 0);
  });
});
