/** What ordinary mishaps do to the pick and the gates. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFields } from "../support/cases.ts";
import { byName } from "../support/results.ts";
import { scripted } from "../support/scripted.ts";
import { failure } from "../support/stand-in.ts";
import { catalog, numberOf, pingRows, pingTasks } from "../support/workspace.ts";

const REFUSAL = { text: "No.", finish: "content_filter" };
const CHEAP_AND_DEAR = { "models.json": catalog("cheap", "dear") };
const priced = ({ model }) => ({ text: "pong", cost: model.includes("cheap") ? 0.001 : 0.01 });

test("a model that starts to refuse 60 of 100 tasks scores 40%, is complete, and fails both gates", async (t) => {
  const space = await scripted(t, pingRows(100));
  await space.run();
  space.server.answer = (call) => (numberOf(call) <= 60 ? REFUSAL : "pong");
  const { stderr } = await space.exits(1, ["--no-cache", "--baseline", "latest", "--fail-under", "0.9"]);
  assert.match(stderr, /scores 0\.4.*\n.*worse/);
  assertFields(space.summary().models[0], { pass_rate: 0.4, refusals: 60, incomplete: false, verdict: "below" });
  assert.equal(space.summary().pick, null);
  assert.equal(space.records().filter(({ passed }) => passed === null).length, 60);
});

test("a task can call a refusal neutral or a pass, and its export still knows", async (t) => {
  const files = { ...pingTasks(4), ...pingTasks(3, { refusal: "pass" }), ...pingTasks(2, { refusal: "neutral" }) };
  const space = await scripted(t, files, () => REFUSAL);
  await space.run();
  await space.run("export", "latest", "--format", "jsonl", "--out", "r.jsonl");
  for (const name of ["latest", "r.jsonl"]) {
    assertFields(JSON.parse((await space.run("show", name, "--json")).stdout).models[0], { pass_rate: 0.5, tasks: 2 });
  }
});

test("billed failed attempts are part of a trial's cost, also from the cache", async (t) => {
  const asked = new Map();
  const space = await scripted(
    t,
    { ...pingTasks(2), "models.json": catalog("flaky", "steady") },
    ({ model, prompt }) => {
      if (model.includes("steady")) return { text: "pong", cost: 0.002 };
      asked.set(prompt, (asked.get(prompt) ?? 0) + 1);
      return { text: asked.get(prompt) < 3 ? "" : "pong", cost: 0.001 };
    },
  );
  for (const _ of ["paid", "cached"]) {
    await space.run();
    assert.deepEqual(
      [byName(space.summary().models).flaky.cost_per_trial_usd, space.summary().pick],
      [0.003, "steady"],
    );
  }
});

test("a cost per trial comes from the answers that name one, unless over 5% name none", async (t) => {
  const space = await scripted(t, pingRows(200), (call) => ({
    text: "pong",
    cost: numberOf(call) === 7 ? null : 0.001,
  }));
  await space.run("--max-cost", "1");
  assertFields(space.summary(), { pick: "alpha", decision: /\$1\.00 per 1,000 trials \(from the 199 answers of 200/ });
  for (const [silent, wanted] of [
    [10, 0.001],
    [11, null],
  ]) {
    space.server.answer = (call) => ({ text: "pong", cost: numberOf(call) <= silent ? null : 0.001 });
    await space.run("--no-cache");
    assert.equal(space.summary().models[0].cost_per_trial_usd, wanted);
  }
});

test("the sentence names a cheaper model that one error set aside, and the command that finishes it", async (t) => {
  const space = await scripted(t, { ...pingRows(40), ...CHEAP_AND_DEAR }, (call) =>
    call.model.includes("cheap") && numberOf(call) === 9 ? failure(500) : priced(call),
  );
  await space.exits(3, ["--retries", "0"]);
  const { decision, run_id } = space.summary();
  assert.match(decision, new RegExp(`^dear is the cheapest complete model.*cheap \\(cheaper\\).*--resume ${run_id}`));
  space.server.answer = priced;
  await space.run("--resume", run_id);
  assert.equal(space.summary().pick, "cheap");
});

test("a model that never answers has no verdict, shows no rate and is never the best", async (t) => {
  const space = await scripted(t, { ...pingRows(40), "models.json": catalog("down", "poor") }, ({ model }) =>
    model.includes("down") ? failure(400) : "wrong",
  );
  const { stdout } = await space.exits(3, ["--models", "down"]);
  assertFields(space.summary().models[0], { incomplete: true, verdict: null });
  assert.equal(space.summary().best, null);
  assert.doesNotMatch(stdout, /\b0%|below|best/);
  await space.exits(3);
  assert.deepEqual([space.summary().best, byName(space.summary().models).down.behind_best], ["poor", false]);
});

test("a verdict stands where the missing answers could not overturn it", async (t) => {
  const space = await scripted(t, pingRows(40), (call) => (numberOf(call) === 1 ? failure(400) : "wrong"));
  await space.exits(3);
  assert.equal(space.summary().models[0].verdict, "below");
});

test("--limit says which tasks it ran and proves nothing, also once exported or rescored", async (t) => {
  const space = await scripted(t, pingRows(200), (call) => (numberOf(call) <= 50 ? "pong" : "wrong"));
  await space.run("--limit", "50");
  await space.run("export", "latest", "--format", "jsonl", "--out", "r.jsonl");
  for (const args of [["show"], ["show", "r.jsonl"], ["rescore", "latest"], ["show", "latest", "r.jsonl"]]) {
    const summary = JSON.parse((await space.run(...args, "--json")).stdout);
    assertFields(summary, {
      pick: "alpha",
      proven: false,
      decision: /the first 50 of 200 tasks, but this is unproven/,
    });
  }
});

test("a pick that clears is proven among two models, and not among thirteen", async (t) => {
  const handles = Array.from({ length: 13 }, (_, index) => `m${index}`);
  const space = await scripted(t, { ...pingRows(40), "models.json": catalog(...handles) }, () => "pong");
  // Forty of forty: 40 / (40 + z²) is 91.2% at z = 1.96, and 84.9% at z = 2.665.
  await space.run("--models", "m0,m1");
  assertFields(space.summary(), { proven: true, decision: /clears the 90% bar, and this is proven/ });
  await space.run();
  assertFields(space.summary(), { pick: "m0", proven: false, decision: /unproven.*Among 13 models/ });
  assert.equal(space.summary().models[0].verdict, "clears");
});

test("the sentence names each category in which the pick is below the bar", async (t) => {
  const files = {
    ...pingRows(300, { category: "easy" }),
    ...pingRows(12, { category: "legal", prompt: "hard {{ n }}" }, "h"),
  };
  const space = await scripted(t, files, ({ prompt }) => (prompt.startsWith("hard") ? "wrong" : "pong"));
  await space.run();
  assert.match(space.summary().decision, /96\.2%.*below the bar in legal \(0%\)\.$/);
});

test("tasks that ask the same thing are one unit in the interval, also once exported", async (t) => {
  const task = (index) => ({
    prompt: `one${" ".repeat(1 + (index % 4))}question`,
    checker: { type: "regex", pattern: `p|${index}` },
  });
  const space = await scripted(
    t,
    Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`tasks/t${index}.json`, task(index)])),
  );
  await space.run();
  await space.run("export", "latest", "--format", "jsonl", "--out", "r.jsonl");
  for (const name of ["latest", "r.jsonl"]) {
    const { proven, models } = JSON.parse((await space.run("show", name, "--json")).stdout);
    // One of one: 1 / (1 + 1.96²).
    assert.deepEqual([proven, models[0].verdict, models[0].ci[0].toFixed(4)], [false, "unproven", "0.2065"]);
  }
});

test("billed failed attempts stay part of a trial's cost when its answer comes in a later run", async (t) => {
  const space = await scripted(t, pingTasks(1), ({ number }) => ({ text: number < 3 ? "" : "pong", cost: 0.001 }));
  await space.cli("--retries", "0");
  await space.cli("--resume", "latest");
  const costsAfter = async (...flags) => {
    await space.run(...flags);
    return [space.summary().models[0].cost_per_trial_usd, space.summary().spent_usd];
  };
  assert.deepEqual(await costsAfter("--resume", "latest"), [0.003, 0.001]);
  assert.deepEqual(await costsAfter(), [0.003, 0]);
  assert.deepEqual(await costsAfter("--no-cache"), [0.001, 0.001]);
});
