/** A board says of the same trials what their run, a merge and a results file say. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { counts, NO_TASKS, team } from "../../../support/board.ts";
import { byName, pickFields } from "../../../support/results.ts";
import { endpoint, failure } from "../../../support/stand-in.ts";
import { catalog, numberOf, pingRows, pingTasks } from "../../../support/workspace.ts";

const ALPHA = { "models.json": catalog("alpha") };
const TOO_LONG = failure(400, "This model's maximum context length is 8192 tokens.");
const shown = async (space, ...args) => JSON.parse((await space.cli("show", ...args, "--json")).stdout);

async function exported(space, ...runs) {
  await space.run("export", ...runs, "--format", "jsonl", "--out", "all.jsonl");
  return shown(space, "all.jsonl");
}

test("two errors in each task's three trials are 33% on the board too", async (t) => {
  const space = await team(t, ALPHA, ({ number }) => (number <= 3 ? "pong" : failure(503, "SECRET")));
  await space.exits(3, ["--trials", "3", "--retries", "0", "--concurrency", "1"]);
  const { models, stderr, files } = await space.publish();
  for (const { pass_rate, errors, incomplete } of [space.summary().models[0], models.alpha]) {
    assert.deepEqual([pass_rate.toFixed(3), errors, incomplete], ["0.333", 6, true]);
  }
  assert.match(stderr, /--models alpha --tasks t01,t02,t03 --trials 3`/);
  assert.doesNotMatch(JSON.stringify(files), /SECRET/);
});

test("old trials from the cache outvote a new miss neither in a merge nor on the board", async (t) => {
  const space = await team(t, ALPHA, () => "pong");
  await space.run("--trials", "3");
  space.server.answer = () => "miss";
  await space.run("--tasks", "t01", "--no-cache");
  await space.run("--trials", "3");
  const summaries = [await shown(space, ...space.runs()), await exported(space, ...space.runs())];
  for (const { models } of [...summaries, (await space.publish()).summary]) {
    assert.deepEqual([counts(models[0]), models[0].incomplete], ["6/7", false]);
  }
});

test("after a checker's edit, a quick run from the cache cuts no trial from a full one", async (t) => {
  // The first trial ends last, so the others are older than it.
  const answer = ({ number }) => sleep(number === 1 ? 300 : 0).then(() => "pong");
  const space = await team(t, { ...ALPHA, ...NO_TASKS, ...pingTasks(1) }, answer);
  await space.run("--trials", "3");
  space.write(pingTasks(1, { checker: { type: "contains", value: "pon" } }));
  await space.run();
  await space.run("--trials", "3");
  const merged = (await shown(space, ...space.runs())).models[0];
  assert.deepEqual([counts(merged), (await space.publish()).scores.alpha], ["3/3", "3/3"]);
});

test("an error that lasts is a miss, which replaces an older pass unless every call failed", async (t) => {
  const space = await team(t, ALPHA, () => "pong");
  const figures = async () =>
    [await shown(space, ...space.runs()), (await space.publish()).summary].map(({ models: [model] }) => [
      counts(model),
      model.incomplete,
    ]);
  await space.run();
  space.server.answer = () => TOO_LONG;
  await space.exits(3, ["--no-cache"]);
  assert.deepEqual(await figures(), Array(2).fill(["3/3", false]));
  space.server.answer = ({ prompt }) => (prompt === "question 2" ? TOO_LONG : "pong");
  await space.run("--no-cache");
  assert.deepEqual(await figures(), Array(2).fill(["2/3", false]));
});

test("a new answer that could not be graded does not hide behind an old pass", async (t) => {
  const plugin = 'export const checkers = { own(_, { text }) { if (text !== "pong") throw Error(); return true; } };';
  const tasks = pingTasks(3, { checker: { type: "own" } });
  const space = await team(t, { ...ALPHA, ...tasks, "own.mjs": plugin }, () => "pong");
  await space.run("--plugin", "./own.mjs");
  space.server.answer = () => "odd";
  await space.exits(3, ["--plugin", "./own.mjs", "--no-cache", "--tasks", "t01"]);
  const merged = (await shown(space, ...space.runs())).models[0];
  assert.deepEqual([counts(merged), (await space.publish()).scores.alpha], ["2/3", "2/3"]);
});

test("a model that a search ruled out", async (t) => {
  const answer = ({ model }) => (model.includes("alpha") ? { text: "pong", cost: 0.01 } : "miss");
  const space = await team(t, { ...NO_TASKS, ...pingRows(60) }, answer);
  await space.run("pick", "--bar", "0.8", "--concurrency", "1");
  const stopIn = ({ models }) => byName(models).beta.stopped_early;

  await t.test("stays ruled out at a higher bar, in a clone, and in a results file", async () => {
    await space.publish();
    const { summary, stderr } = await (await space.clone()).publish();
    assert.deepEqual([stopIn(summary), summary.pick, summary.proven], ["cannot clear", "alpha", true]);
    assert.doesNotMatch(summary.decision + stderr, /incomplete|To complete/);
    assert.equal(stopIn(await exported(space, "latest")), "cannot clear");
    assert.equal(stopIn((await space.publish("all.jsonl", "--out", "other")).summary), "cannot clear");
  });

  await t.test("is open again at a lower bar, and with more tasks", async () => {
    assert.equal(stopIn((await space.publish("--bar", "0.1")).summary), undefined);
    space.write(pingRows(200));
    assert.equal(stopIn((await space.publish("--bar", "0.8")).summary), undefined);
  });
});

test("requirements", async (t) => {
  const tasks = { ...NO_TASKS, ...pingRows(40), ...pingRows(10, { category: "safety", system: "Take care." }, "s") };
  const space = await team(t, tasks, ({ model, body, prompt }) => {
    if (model.includes("beta")) return { text: "pong", cost: 0.003 };
    return body.messages.length > 1 && numberOf({ prompt }) > 5 ? "miss" : "pong";
  });
  const flags = "--bar 0.6 --bar safety=0.6 --max-latency 60 --current beta --calls-per-month 1000".split(" ");
  await space.run(...flags);
  const decisionOf = (summary) => [
    pickFields(summary, ["pick", "proven", "switching"]),
    summary.models[0].requirements,
  ];
  const wanted = decisionOf(space.summary());
  assert.equal(wanted[0].pick, "beta");

  await t.test("are remembered by a board, a results file and a rescore", async () => {
    await space.publish(...flags);
    assert.deepEqual(decisionOf((await (await space.clone()).publish()).summary), wanted);
    assert.deepEqual(decisionOf(await exported(space, "latest")), wanted);
    await space.run("rescore", "all.jsonl");
    assert.deepEqual(decisionOf(space.summary()), wanted);
  });

  await t.test("change one at a time, and name no unknown category", async () => {
    const { summary } = await space.publish("--bar", "safety=0.1");
    assert.deepEqual([summary.pick, summary.bar, summary.switching.monthly_saving_usd], ["alpha", 0.6, 2]);
    assert.match((await space.exits(2, ["leaderboard", "--bar", "safty=0.9"])).stderr, /Did you mean "safety"/);
  });
});

test("a pick that may be luck among many stays unproven, whatever is left out", async (t) => {
  // 40 of 40 has a lower bound of 91.2% alone, and less than 90% as the best of six.
  const models = catalog("alpha", "b", "c", "d", "e", "f");
  const space = await team(t, { ...NO_TASKS, ...pingRows(40), "models.json": models }, ({ model }) =>
    model.includes("alpha") ? "pong" : "miss",
  );
  await space.run("--models", "alpha");
  assert.equal(space.summary().proven, true);
  await space.run();
  await space.run("--models", "alpha");
  const [first, , last] = space.runs();
  await space.publish();
  const summaries = [
    await shown(space, first, last),
    await exported(space, last),
    (await space.publish("--remove", "b,c,d,e,f")).summary,
    (await (await space.clone()).publish()).summary,
    (await space.publish(last, "--out", "other")).summary,
  ];
  for (const { pick, proven } of summaries) assert.deepEqual([pick, proven], ["alpha", false]);
});

test("the dev split proves nothing through a merge, a results file, a rescore or a board", async (t) => {
  const space = await team(t, { ...ALPHA, ...NO_TASKS, ...pingRows(60) }, () => "pong");
  for (const split of ["dev", "test"]) await space.run("--split", split, "--bar", "0.5");
  assert.equal(space.summary().proven, true);
  const runs = space.runs();
  const summaries = [await shown(space, ...runs), await exported(space, ...runs)];
  await space.run("rescore", "all.jsonl");
  summaries.push(
    space.summary(),
    await exported(space, runs[0]),
    (await space.publish(...runs, "--bar", "0.5")).summary,
  );
  for (const { pick, proven } of summaries) assert.deepEqual([pick, proven], ["alpha", false]);
  await space.run();
  assert.equal(
    (await space.publish("latest")).summary.proven,
    true,
    "a full run of a prompt that was never tuned does",
  );
});

test("a board gives the run's reasons for misses, and its guesses", async (t) => {
  const tasks = {
    "tasks/t01.json": { prompt: "question 1", checker: { type: "numeric", value: 96 } },
    "tasks/t02.json": { prompt: "question 2", checker: { type: "json_fields", value: { a: 1 } } },
  };
  const replies = ["Mia pays 96 dollars, give or take 3 cents.", "{'a': 1,}", { text: "po", finish: "length" }];
  const space = await team(t, { ...ALPHA, ...tasks }, (call) => replies[numberOf(call) - 1]);
  await space.run();
  await space.publish();
  const { alpha } = (await (await space.clone()).publish()).models;
  const keys = ["failed_by", "guessed", "repairable"];
  assert.deepEqual(pickFields(alpha, keys), pickFields(space.summary().models[0], keys));
  assert.deepEqual(
    [alpha.guessed, alpha.repairable, alpha.failed_by.unreadable, alpha.failed_by.cut_off],
    [1, 1, 1, 1],
  );
});

test("a new price reaches the board with no call, and a clone that has no runs", async (t) => {
  const listed = (prompt) => ({ endpoints: [endpoint({ pricing: { prompt, completion: "0" } })] });
  const models = { "acme/alpha-1": listed("0.0001") };
  const space = await team(t, ALPHA, () => "pong", { models });
  await space.run();
  assert.equal((await space.publish()).models.alpha.cost_per_trial_usd, 0.001);
  models["acme/alpha-1"] = listed("0.00002");
  assert.equal((await space.run()).calls.length, 0);
  await space.publish();
  const { cost_per_trial_usd, cost_usd } = (await (await space.clone()).publish()).models.alpha;
  assert.deepEqual([cost_per_trial_usd, cost_usd], [0.0002, 0.003]);
});

test("a tuned prompt stays unproven when a teammate asks it again", async (t) => {
  const space = await team(t, { ...ALPHA, ...NO_TASKS, ...pingRows(20) }, () => "pong");
  await space.run("--split", "dev");
  space.write(pingRows(20, { system: "Say pong." }));
  await space.run("--split", "dev");
  await space.publish("--bar", "0.5");
  const mate = await space.clone();
  await mate.run();
  const { pick, proven } = (await mate.publish()).summary;
  assert.deepEqual([pick, proven], ["alpha", false]);
});

test("a model that can no longer be served is no pick, until a run finds it served again", async (t) => {
  const models = { "acme/alpha-1": {}, "acme/beta-1": {} };
  const space = await team(t, {}, ({ model }) => ({ text: "pong", cost: model.includes("alpha") ? 0.001 : 0.01 }), {
    models,
  });
  const picks = async () => [(await shown(space, ...space.runs())).pick, (await space.publish()).summary.pick];
  await space.run();
  await space.publish();
  models["acme/alpha-1"] = { endpoints: [] };
  await space.run("pick");
  assert.deepEqual(await picks(), ["beta", "beta"]);
  assert.equal((await exported(space, ...space.runs())).pick, "beta");
  assert.equal((await (await space.clone()).publish()).models.alpha.stopped_early, "cannot be served");
  models["acme/alpha-1"] = {};
  await space.run();
  assert.deepEqual(await picks(), ["alpha", "alpha"]);
});
