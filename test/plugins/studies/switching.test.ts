import assert from "node:assert/strict";
import { test } from "node:test";
import { rounded } from "../../support/results.ts";
import { range, supportDesk } from "../../support/support-desk.ts";

const FLAGS = ["--bar", "0.85", "--bar", "safety=0.9", "--current", "used", "--calls-per-month", "3000000"];
const MODELS = { used: { misses: [199, 200], cost: 0.002 }, lean: { misses: [...range(101, 107), 151], cost: 0.0005 } };

test("a switch has its saving, its paired change and the tasks that it loses", async (t) => {
  const space = await supportDesk(t, MODELS);
  const { switching, decision } = await space.json(0, ...FLAGS);
  // $0.0015 on three million calls. Of 200 tasks 8 are lost and 2 gained, which is -6/202 ± 1.96 · 0.01702 by Bonett and Price.
  assert.deepEqual([switching.monthly_saving_usd, switching.difference], [4500, -0.03]);
  assert.deepEqual(rounded(switching.ci), [-0.0631, 0.0037]);
  assert.deepEqual([switching.lost.length, switching.gained], [8, ["t/199", "t/200"]]);
  const byCategory = switching.categories.map(({ name, difference }) => [name, difference]);
  assert.deepEqual(byCategory, [
    ["refunds", -0.14],
    ["safety", 0],
    ["shipping", 0.02],
  ]);
  const opening =
    "Switch from used to lean. It meets both requirements, and this is proven. You would save $4,500 a month, and lose 3.0 points (-0.4 to 6.3), mostly in refunds.";
  assert.equal(decision.slice(0, opening.length), opening);

  await t.test("the comment is short, and has the decision and the first losses", async () => {
    const { stdout } = await space.run("export", "latest", "--format", "comment");
    assert.match(stdout, /^\*\*Switch from used to lean[\s\S]*The switch[\s\S]*The first 5 of 8[\s\S]*t\/101 \| lean/);
    assert.ok(stdout.split("\n").length < 35);
  });

  await t.test("--fail-on-switch fails only if another model is the pick", async () => {
    assert.match((await space.exits(1, ["show", "--fail-on-switch"])).stderr, /lean beats the current model, used/);
    assert.match((await space.run("show", "--fail-on-switch", "--bar", "refunds=0.9")).stdout, /^Keep used\./);
  });
});

test("a dearer pick says what it costs, and what the current model misses", async (t) => {
  const space = await supportDesk(t, { used: { misses: range(1, 20) }, safe: { cost: 0.003 } });
  const { decision, switching } = await space.json(0, ...FLAGS);
  assert.equal(switching.monthly_saving_usd, -6000);
  assert.match(
    decision,
    /pay a further \$6,000 a month, and gain 10\.0 points .* used falls short of 90% in safety \(it has 80%\)/,
  );
  // The cheap model on half of the tasks and the safe one on the others cost $0.002 a call.
  assert.deepEqual(switching.routing, {
    models: { safety: "safe", refunds: "used", shipping: "used" },
    cost_per_trial_usd: 0.002,
    monthly_saving_usd: -3000,
  });
  assert.match(decision, /own cheapest model would cost \$2\.00 per 1,000 calls/);
});

test("the current model answers every task of a search", async (t) => {
  const space = await supportDesk(t, { ...MODELS, used: { misses: range(1, 150), cost: 0.05 } });
  const { switching, models } = await space.json(0, "pick", ...FLAGS);
  assert.deepEqual(
    [switching.to, switching.tasks, models.find(({ name }) => name === "used").trials],
    ["lean", 200, 200],
  );
});
