import assert from "node:assert/strict";
import { test } from "node:test";
import { Search } from "../../../../plugins/commands/pick/search.ts";
import { fullRunPick, mean, normal, range, replay, seeded, shuffled, sum, withTasks } from "../../../support/replay.ts";

/** A model with one cost for every task. `rateOn` gives a task's rate, or whether it passes. */
function model(tasks, cost, rateOn = (_task) => true, more = {}) {
  const rates = range(tasks).map(rateOn);
  return {
    rates: rates.map((rate) => (typeof rate === "boolean" ? +rate : rate)),
    costs: rates.map(() => cost),
    ...more,
  };
}
const missesEvery = (step) => (task) => task % step !== step - 1;
const failsOn = (isError) => (task) => (isError(task) ? "error" : 1);
const statesOf = ({ standings }) => standings.map(({ state }) => state);
const callsTo = (index, { calls }) => calls.filter((call) => call.model === index).length;
const storedFor = (index, tasks) => tasks.map((task) => ({ model: index, task }));

/** Models that tend to miss the same tasks. Better ones tend to cost more, and costs are skewed. */
function madeUpTable(seed, { models = 10, tasks = 200, trials = 1 } = {}) {
  const random = seeded(seed);
  const hardness = range(tasks).map(() => 2.5 * normal(random));
  return range(models).map(() => {
    const skill = 1 + 5 * random();
    const price = Math.exp(skill / 2 + normal(random)) / 1000;
    const passes = (hard) => Number(random() < 1 / (1 + Math.exp(hard - skill)));
    return {
      rates: hardness.map((hard) => mean(range(trials).map(() => passes(hard)))),
      costs: hardness.map(() => price * Math.exp(0.7 * normal(random))),
      listPrice: price,
      leastCost: (price * Math.exp(normal(random))) / 50,
    };
  });
}

test("the pick answers every task, and the losers few", () => {
  const run = replay([model(500, 1, missesEvery(2)), model(500, 2), model(500, 20)], { bar: 0.9 });
  assert.deepEqual(statesOf(run), ["cannot clear", "pick", "costs more"]);
  assert.equal(callsTo(1, run), 500);
  assert.ok(callsTo(0, run) < 20 && callsTo(2, run) < 5);
});

test("it finds a full run's pick on made-up tables, for a part of the cost", () => {
  const runs = range(200).map((seed) => {
    const [bar, trials] = [[0.6, 0.7, 0.8, 0.9, 0.97][seed % 5], [1, 3][seed % 2]];
    const table = madeUpTable(seed, { trials, tasks: [30, 100, 300][seed % 3] });
    const run = replay(table, { bar, trials, seed });
    assert.ok(!statesOf(run).includes("open"));
    const share = run.spent / sum(table.flatMap(({ costs }) => costs));
    return { found: Number(run.pick === fullRunPick(table, { bar, trials })), share };
  });
  assert.ok(mean(runs.map(({ found }) => found)) >= 0.99);
  assert.ok(mean(runs.map(({ share }) => share)) < 0.35);
});

// Wilson's lower bound is .8137 for 89 of 100, .8019 for 88 and .7902 for 87.
test("a model that only just clears beats a cheaper one that only just does not", () => {
  const missing = (misses) => (task) => task % 7 !== 6 || task >= 7 * misses;
  const table = [model(100, 1, missing(13)), model(100, 2, missing(12)), model(100, 4, missing(11))];
  assert.equal(replay(table, { bar: 0.8 }).pick, 1);
});

test("a model that clears with no miss to spare is seldom put out by an unlucky start", () => {
  const table = [model(400, 1, (task) => task >= 11), model(400, 2)]; // 389 of 400 has a lower bound of .9514.
  const picks = range(300).map((seed) => replay(withTasks(table, shuffled(range(400), seeded(seed))), { bar: 0.95 }));
  assert.ok(picks.filter(({ pick }) => pick !== 0).length <= 6);
});

test("if none clears, the pick is the cheapest that reaches the bar", () => {
  const table = [model(100, 1, missesEvery(3)), model(100, 2, missesEvery(10)), model(100, 9, missesEvery(12))];
  const run = replay(table, { bar: 0.9 });
  assert.deepEqual(statesOf(run), ["cannot clear", "pick", "costs more"]);
  assert.equal(run.standings[1].level, "reaches");
});

test("if none reaches the bar, there is no pick and no model finishes", () => {
  const run = replay([model(300, 1, missesEvery(2)), model(300, 2, missesEvery(3))], { bar: 0.95 });
  assert.deepEqual(statesOf(run), ["cannot clear", "cannot clear"]);
  assert.ok(run.calls.length < 40);
});

test("no model clears a bar of 1, so the cheapest perfect one ends the search", () => {
  assert.deepEqual(statesOf(replay([model(100, 1), model(100, 9)], { bar: 1 })), ["pick", "costs more"]);
});

test("several trials let a model clear with a rate that one trial would not", () => {
  // At .95, 50 trials have a lower bound of .85, and 250 one of .916.
  const table = [model(50, 1, (task) => (task % 4 === 3 ? 0.8 : 1)), model(50, 5)];
  const search = new Search({ bar: 0.9, tasks: 50, trials: 5, models: table, judge: () => ({ level: "clears" }) });
  for (let call = search.next(); call; call = search.next()) {
    const { rates, costs } = table[call.model];
    search.record(call.model, call.task, { rate: rates[call.task], cost: costs[call.task] });
  }
  assert.deepEqual(statesOf({ standings: search.standings() }), ["pick", "costs more"]);
});

test("equal costs go to the higher rate, so free models that may clear all finish", () => {
  for (const cost of [0, 0.1]) {
    const table = [model(200, cost, missesEvery(50)), model(200, cost), model(200, cost, missesEvery(2))];
    const run = replay([...table, model(200, 1)], { bar: 0.9 });
    assert.deepEqual(statesOf(run), ["complete", "pick", "cannot clear", "costs more"]);
  }
});

test("a model just short of clearing is put out by the tasks that another missed", () => {
  // Clearing .9 on 1,000 tasks allows 81 misses. In the random order, the 82nd is task 901.
  const table = [model(1000, 1, missesEvery(11)), model(1000, 2, missesEvery(11)), model(1000, 9)];
  const run = replay(table, { bar: 0.9, stored: storedFor(0, range(1000)) });
  assert.deepEqual(statesOf(run), ["complete", "cannot clear", "pick"]);
  assert.ok(callsTo(1, run) < 200);
});

test("hard tasks do not count as a sample against a model that clears", () => {
  const table = [model(1000, 1, missesEvery(11)), model(1000, 2, (task) => task > 870 || missesEvery(11)(task))];
  assert.equal(replay([...table, model(1000, 9)], { bar: 0.9, stored: storedFor(0, range(1000)) }).pick, 1);
});

test("stored answers to a model's worst and dearest tasks do not put it out", () => {
  const worst = range(500).filter((task) => task % 25 === 24);
  const cheap = model(500, 1, missesEvery(25));
  for (const task of worst) cheap.costs[task] = 20;
  const run = replay([cheap, model(500, 3)], { bar: 0.9, stored: storedFor(0, worst) });
  assert.deepEqual([run.pick, callsTo(0, run)], [0, 480]);
});

test("stored answers put a model out for nothing when they hold too many misses, or too much cost", () => {
  const table = [model(100, 1, (task) => task < 70), model(100, 2), model(100, 9)];
  const late = range(100).slice(70);
  const run = replay(table, { bar: 0.8, concurrency: 1, stored: [...storedFor(0, late), ...storedFor(2, late)] });
  assert.deepEqual(statesOf(run), ["cannot clear", "pick", "costs more"]);
  assert.equal(run.calls.length, 100);
});

test("a list price spares a far dearer model every call, but does not hide one that uses few tokens", () => {
  const listed = (cost, leastCost) => model(100, cost, undefined, { leastCost });
  for (const scale of [0.0001, 0.01, 0.1]) {
    const table = [listed(2, scale), listed(1, 15 * scale), listed(5e5, 5e5 * scale)];
    const run = replay(table, { bar: 0.8, concurrency: 2 });
    assert.deepEqual(statesOf(run), ["costs more", "pick", "costs more"]);
    assert.equal(callsTo(2, run), 0);
  }
});

test("a model of unknown cost is undecided after a few calls", () => {
  const run = replay([model(500, null), model(500, 1)], { bar: 0.9 });
  assert.deepEqual(statesOf(run), ["undecided", "pick"]);
  assert.equal(run.standings[0].reason, "cost unknown");
  assert.ok(callsTo(0, run) < 10);
});

test("a model can be the pick with 5% of its costs unknown, but not with more", () => {
  const lacking = (count) => ({ ...model(100, 1), costs: range(100).map((task) => (task < 100 - count ? 1 : null)) });
  const picks = [5, 6].map((count) => replay([lacking(count), model(100, 9)], { bar: 0.8 }).pick);
  assert.deepEqual(picks, [0, 1]);
});

test("refusals count in neither the rate nor the cost", () => {
  const answers = range(200).map((task) => (task % 2 ? 1 : null));
  const run = replay([{ rates: answers, costs: answers }, model(200, 9)], { bar: 0.9 });
  assert.deepEqual([run.pick, run.standings[0].costPerTrial], [0, 1]);
});

test("a model that keeps failing is undecided after five calls", () => {
  const failing = model(200, 1, () => "error", { leastCost: 0.9 });
  const run = replay([failing, model(200, 1)], { bar: 0.9 });
  assert.deepEqual(statesOf(run), ["undecided", "pick"]);
  assert.deepEqual([run.standings[0].reason, callsTo(0, run)], ["keeps failing", 5]);
});

test("a model that would win but for its errors is undecided, and a resumed search asks only those tasks", () => {
  const isError = (task) => task % 5 === 0;
  const first = replay([model(200, 1, failsOn(isError)), model(200, 5)], { bar: 0.9 });
  assert.deepEqual(statesOf(first), ["undecided", "pick"]);
  assert.deepEqual([first.standings[0].answered, first.standings[0].errors], [160, 40]);

  const stored = first.calls.filter((call) => call.model === 1 || !isError(call.task));
  const second = replay([model(200, 1), model(200, 5)], { bar: 0.9, stored });
  assert.deepEqual([second.pick, second.calls.length], [0, 40]);
});

// Wilson's lower bound is .9036 for 189 of 200, and .8978 for 188.
test("a model is the pick in spite of its errors, if it clears with them counted as misses", () => {
  const withErrors = (errors) =>
    model(
      200,
      1,
      failsOn((task) => task % 10 === 3 && task < 10 * errors),
    );
  const [few, more] = [11, 12].map((errors) => replay([withErrors(errors), model(200, 5)], { bar: 0.9 }));
  assert.deepEqual(
    [statesOf(few), statesOf(more)],
    [
      ["pick", "costs more"],
      ["undecided", "pick"],
    ],
  );
  assert.ok(callsTo(1, few) < 10);
});

test("a rejected request is a miss for a model that answers others, and no verdict on one that answers none", () => {
  const rejecting = (isRejected) => model(200, 1, (task) => (isRejected(task) ? "rejected" : 1));
  const outcomes = [(task) => task % 50 === 0, (task) => task % 2, () => true].map(
    (isRejected) => replay([rejecting(isRejected), model(200, 5)], { bar: 0.9 }).standings[0].state,
  );
  assert.deepEqual(outcomes, ["pick", "cannot clear", "undecided"]);
});

test("cold calls do not put out the model that is cheapest once its cache is warm", () => {
  const documents = range(400).map((task) => task % 20);
  const run = replay([model(400, 1, undefined, { coldExtra: 9 }), model(400, 3), model(400, 9)], {
    bar: 0.9,
    documents,
  });
  assert.deepEqual(statesOf(run), ["pick", "costs more", "costs more"]);
});

test("a model that might cache and never does is out before it has cost what the pick does", () => {
  const never = model(400, 10, undefined, { warmCosts: Array(400).fill(1) });
  const run = replay([never, model(400, 3)], { bar: 0.9, concurrency: 1 });
  assert.deepEqual(statesOf(run), ["costs more", "pick"]);
  assert.ok(callsTo(0, run) * 10 < 400 * 3);
});

test("a small category with a high bar is asked early, and puts a model out on its own", () => {
  const safety = range(1000).filter((task) => task % 10 === 9);
  const careless = model(1000, 1, (task) => task % 50 !== 49);
  const run = replay([careless, model(1000, 5)], { bar: 0.8, others: [{ bar: 0.95, tasks: safety }] });
  assert.deepEqual([statesOf(run), run.standings[0].weakest.index], [["cannot clear", "pick"], 1]);
  assert.ok(callsTo(0, run) < 20, "in the plain order, its first miss is task 49");
});

test("a slow model is out after a few answers, however right", () => {
  const timed = (cost, isInTime) => model(500, cost, undefined, { inTime: range(500).map((task) => +isInTime(task)) });
  const others = [{ bar: 0.95, tasks: range(500), isTimed: true }];
  const run = replay([timed(1, (task) => task % 2), timed(5, missesEvery(100))], { bar: 0.8, others });
  assert.deepEqual([statesOf(run), run.standings[0].weakest.index], [["cannot clear", "pick"], 1]);
  assert.ok(callsTo(0, run) < 12);
});

test("where a category is too small for a proof, the pick is the cheapest that reaches every bar", () => {
  const table = [model(200, 1, (task) => task !== 7), model(200, 2, missesEvery(6)), model(200, 9)];
  const run = replay(table, { bar: 0.8, others: [{ bar: 0.95, tasks: [6, 7, 8, 9] }] });
  assert.deepEqual(statesOf(run), ["cannot clear", "pick", "costs more"]);
});

test("a model with errors is still put out by its answers", () => {
  const weak = model(200, 1, (task) => (task === 0 ? "error" : task % 2));
  const dear = model(200, 50, (task) => (task === 0 ? "error" : 1));
  assert.deepEqual(statesOf(replay([weak, model(200, 2), dear], { bar: 0.9 })), ["cannot clear", "pick", "costs more"]);
});

test("when every model has errors, only the likeliest pick goes on to the end", () => {
  const isError = (task) => task % 3 === 1;
  const table = [1, 3, 9].map((cost) => model(500, cost, failsOn(isError)));
  const run = replay(table, { bar: 0.9 });
  assert.deepEqual(statesOf(run), ["undecided", "undecided", "undecided"]);
  assert.equal(callsTo(0, run), 500);
  assert.ok(callsTo(1, run) + callsTo(2, run) < 80);
});

test("a search that starts from its own answers, in any order, asks nothing and has the same standings", () => {
  const rounded = ({ standings }) =>
    standings.map((each) => ({
      ...each,
      costPerTrial: each.costPerTrial.toFixed(9),
      leastCost: each.leastCost.toFixed(9),
    }));
  for (const seed of range(60)) {
    const options = { bar: [0.6, 0.8, 0.9, 0.97][seed % 4], trials: 1 + (seed % 3), concurrency: seed % 5 ? 8 : 64 };
    const table = madeUpTable(seed, options);
    const first = replay(table, { ...options, seed });
    const again = replay(table, { ...options, stored: shuffled(first.calls, seeded(seed)) });
    assert.deepEqual(again.calls, []);
    assert.deepEqual(rounded(again), rounded(first));
  }
});

test("a search that is cut short names no pick, says what is left, and can be resumed", () => {
  const table = [model(100, 1, () => false), model(100, 2), model(100, 200)];
  const cut = replay(table, { bar: 0.8, trials: 3, maxCalls: 40 });
  assert.deepEqual(statesOf(cut), ["cannot clear", "open", "open"]);
  const { leads, costPerTrial, answered } = cut.standings[1];
  assert.deepEqual([leads, costPerTrial, answered], [true, 2, callsTo(1, cut)]);
  assert.deepEqual(statesOf(replay(table, { bar: 0.8, trials: 3, stored: cut.calls })), [
    "cannot clear",
    "pick",
    "costs more",
  ]);
});

test("a complete model is not the pick while a cheaper one may clear", () => {
  const run = replay([model(100, 1), model(100, 2)], { bar: 0.8, stored: storedFor(1, range(100)), maxCalls: 10 });
  assert.deepEqual(statesOf(run), ["open", "complete"]);
});

test("while the leader's last call is slow, dearer models are not asked to fill the time", () => {
  const search = new Search({ bar: 0.8, tasks: 100, models: [{}, {}], judge: () => ({ level: "clears" }) });
  for (const task of range(99)) search.record(0, task, { rate: 1, cost: 1 });
  for (const task of range(5)) search.record(1, task, { rate: 1, cost: 10 });
  assert.deepEqual([search.next(), search.next()], [{ model: 0, task: 99 }, undefined]);
});

test("it keeps 8 or 64 calls in flight, and pays little for that", () => {
  const table = madeUpTable(1, { models: 20, tasks: 2000 });
  const [one, few, many] = [1, 8, 64].map((concurrency) => replay(table, { bar: 0.85, concurrency }));
  assert.ok(few.busy > 0.95 && many.busy > 0.7);
  assert.ok(many.spent < 1.25 * one.spent);
});

test("the same input gives the same calls", () => {
  const [first, second] = range(2).map(() => replay(madeUpTable(3), { bar: 0.85 }).calls);
  assert.ok(first.length > 200);
  assert.deepEqual(first, second);
});

test("an outcome that is recorded twice is refused, not counted twice", () => {
  const search = new Search({ bar: 0.8, tasks: 10, models: [{}], judge: () => ({ level: "clears" }) });
  search.record(0, 3, { rate: 1, cost: 1 });
  assert.throws(() => search.record(0, 3, { rate: 1, cost: 1 }), /Task 3 was recorded twice/);
});
