import assert from "node:assert/strict";
import { test } from "node:test";
import { madeUpCatalog, onCatalog, pricing } from "../../support/catalog-stand-in.ts";
import { isJudge, judges, scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { deskTasks, range, supportDesk } from "../../support/support-desk.ts";
import { catalog, numberOf, pingRows } from "../../support/workspace.ts";

const exportBaseline = (space) => space.run("export", "latest", "--format", "jsonl", "--out", "base.jsonl");

for (const first of ["run", "pick"]) {
  test(`a search fails the gate when the model of a baseline from ${first} has collapsed`, async (t) => {
    const models = { used: {}, dear: { cost: 0.01 } };
    const space = await supportDesk(t, models);
    await space.run(first, "--bar", "0.8");
    await exportBaseline(space);
    models.used.misses = range(1, 160);
    const { failed_gates, pick } = await space.json(
      1,
      "pick",
      "--bar",
      "0.8",
      "--no-cache",
      "--baseline",
      "base.jsonl",
    );
    assert.deepEqual([pick, failed_gates], ["dear", ["used is worse than in the baseline (-80.0 points)."]]);
  });
}

test("in a search, --fail-under holds the pick, and fails if there is none", async (t) => {
  const space = await supportDesk(t, { weak: { misses: range(1, 100) }, fair: { misses: range(1, 20), cost: 0.002 } });
  await space.run("pick", "--bar", "0.8", "--fail-under", "0.85", "--current", "weak");
  assert.match((await space.exits(1, ["pick", "--bar", "0.8", "--fail-under", "0.95"])).stderr, /fair scores 0\.9,/);
  assert.match((await space.exits(1, ["pick", "--bar", "0.99", "--fail-under", "0.1"])).stderr, /no pick/);
});

test("an outage is not called a regression", async (t) => {
  let isDown = false;
  const reply = (call) => (isDown && numberOf(call) % 2 === 0 ? failure(503) : undefined);
  const space = await supportDesk(t, { used: {} }, { reply });
  await space.run();
  isDown = true;
  const { baseline, failed_gates } = await space.json(3, "--baseline", "latest", "--no-cache", "--retries", "0");
  const [{ verdict, difference, tasks, newly_errored }] = baseline.models;
  assert.deepEqual(
    [verdict, difference, tasks, newly_errored.length, failed_gates],
    ["not distinguishable", 0, 100, 100, []],
  );
});

test("a prompt that makes calls dearer fails --max-cost-increase", async (t) => {
  const models = { used: { cost: 0.001 } };
  const space = await supportDesk(t, models);
  await space.run();
  await exportBaseline(space);
  const flags = ["--baseline", "base.jsonl", "--max-cost-increase", "0.2"];
  for (const [cost, code, change] of [
    [0.0012, 0, 0.2],
    [0.018, 1, 17],
  ]) {
    models.used.cost = cost;
    space.write(deskTasks(`question {{ n }}, at ${cost}`));
    assert.equal((await space.json(code, ...flags)).baseline.models[0].cost_change, change);
  }
  assert.match((await space.exits(1, ["show", ...flags])).stderr, /cost of used is \+1700% against the baseline/);
});

test("a baseline under another judge is neither better nor a pass", async (t) => {
  const files = {
    ...pingRows(20, { checker: { type: "judge", criteria: ["Is right"] } }),
    "models.json": { ...catalog("alpha"), ...judges("judge-strict", "judge-kind") },
  };
  const verdictOf = (call) => JSON.stringify({ rationale: "So it is.", verdicts: [call.model.includes("kind")] });
  const space = await scripted(t, files, (call) => (isJudge(call) ? verdictOf(call) : "pong"));
  await space.run("--judge", "judge-strict");
  const { stdout, stderr } = await space.exits(1, ["--judge", "judge-kind", "--baseline", "latest"]);
  assert.match(stderr, /alpha had another judge in the baseline.*rescore/);
  assert.doesNotMatch(stdout, /better/);
});

test("a requirement that the baseline met fails the gate once it is missed, also in the comment", async (t) => {
  const models = { used: {} };
  const quillbench = { bars: { refunds: 0.95 }, maxCostIncrease: 0.2 };
  const space = await supportDesk(t, models, { files: { "package.json": { quillbench } } });
  await space.run();
  models.used.misses = range(101, 103);
  const { stderr } = await space.exits(1, ["--no-cache", "--baseline", "latest"]);
  assert.match(stderr, /^Gate failed: used now misses 95% in refunds/m);
  assert.match(
    (await space.run("export", "latest", "--format", "comment")).stdout,
    /Gate failed[\s\S]*New failures[\s\S]*t\/101/,
  );
});

test("a part of the tasks costs the same as in the baseline, although it shares a cached prefix with fewer", async (t) => {
  const catalog = madeUpCatalog({ "anthropic/claude": { pricing: pricing(3, 15, { read: 0.3, write: 3.75 }) } });
  const files = {
    ...pingRows(40, { system: "Mind the rules. ".repeat(1500) }),
    "models.json": { claude: { model: "anthropic/claude", provider_order: ["anthropic"] } },
  };
  const space = await onCatalog(t, files, catalog);
  await space.run();
  const { stdout } = await space.run("--sample", "10", "--baseline", "latest", "--max-cost-increase", "0.05", "--json");
  assert.equal(JSON.parse(stdout).baseline.models[0].cost_change, 0);
});
