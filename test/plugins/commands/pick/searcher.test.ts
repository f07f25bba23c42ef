import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { subjectOf } from "../../../../plugins/lib/reviews/store.ts";
import { assertFields } from "../../../support/cases.ts";
import { madeUpCatalog, onCatalog, pricing } from "../../../support/catalog-stand-in.ts";
import { byName, pickFields } from "../../../support/results.ts";
import { judged, numberIn, questions, replyTo } from "../../../support/reviewing.ts";
import { isJudge, judges, scripted } from "../../../support/scripted.ts";
import { chunk, failure } from "../../../support/stand-in.ts";
import { catalog, numberOf, pingRows } from "../../../support/workspace.ts";

const ROWS = 120;
/** Each passes the rows up to its reach, so the dataset runs from easy to hard. Only fair and the dear ones clear 80%. */
const FIELD = {
  tiny: { cost: 0.0001, reach: 40 },
  small: { cost: 0.0002, reach: 85 },
  fair: { cost: 0.001, reach: 115 },
  dear: { cost: 0.01, reach: 118 },
  dearest: { cost: 0.05, reach: 120 },
};
const FULL_COST = ROWS * (0.0001 + 0.0002 + 0.001 + 0.01 + 0.05);
const handleOf = ({ model }) => /acme\/(.*)-1/.exec(model)[1];
const byReach = (call) => ({
  text: numberOf(call) <= FIELD[handleOf(call)].reach ? "pong" : "miss",
  cost: FIELD[handleOf(call)].cost,
});
const field = (t, answer = byReach, task = {}) =>
  scripted(
    t,
    { ...pingRows(ROWS, task), "models.json": { ...catalog(...Object.keys(FIELD)), ...judges("judge") } },
    answer,
  );
const PICK = ["pick", "--bar", "0.8"];
const stopsOf = ({ models }) => Object.fromEntries(models.map(({ name, stopped_early }) => [name, stopped_early]));
const STOPS = {
  fair: undefined,
  tiny: "cannot clear",
  small: "cannot clear",
  dear: "costs more",
  dearest: "costs more",
};
const FIGURES = ["tasks", "trials", "pass_rate", "ci", "score", "score_ci", "verdict", "cost_per_trial_usd"];
const distinct = (calls) => new Set(calls.map(({ model, prompt }) => model + prompt)).size;

test("a search on a dataset sorted from easy to hard", async (t) => {
  const space = await field(t, (call) => sleep(20, byReach(call)));
  const { stdout } = await space.run(...PICK);
  const [summary, [id]] = [space.summary(), space.runs()];

  await t.test("finds the pick for a tenth of the money, with its concurrency busy, and says what it saved", () => {
    assertFields(summary, { pick: "fair", proven: true, incomplete: false });
    assert.deepEqual(stopsOf(summary), STOPS);
    assert.ok(summary.spent_usd < FULL_COST / 10, `${summary.spent_usd} of ${FULL_COST}`);
    assert.equal(summary.search.full_run_usd.toFixed(4), FULL_COST.toFixed(4));
    assert.match(stdout, /The search.*full run would cost about \$7\.36.*fair +120 of 120/s);
    assert.ok(space.server.mostInFlight > 4, `${space.server.mostInFlight} at once`);
  });

  await t.test("gives a model that stopped early no score, in any report, gate or export", async () => {
    assertFields(byName(summary.models).dear, {
      pass_rate: null,
      ci: null,
      score: null,
      verdict: null,
      incomplete: false,
      missing: 0,
    });
    assert.equal(summary.best, "fair");
    assert.match(space.readRun("summary.md"), /\| dear \| – \| – \| stopped early: costs more/);
    await space.run("show", "--fail-under", "0.9");
    await space.run("export", id, "--format", "jsonl", "--out", "r.jsonl");
    assert.deepEqual(stopsOf(JSON.parse((await space.run("show", "r.jsonl", "--json")).stdout)), STOPS);
    assert.match((await space.exits(2, ["--models", "dear", "--baseline", id])).stderr, /in common/);
  });

  await t.test("is incomplete at another bar, or once a rescore changes a verdict", async () => {
    await space.exits(3, ["show", id, "--bar", "0.2"]);
    await space.run("rescore", id);
    space.write(pingRows(ROWS, { checker: { type: "regex", pattern: "pong|miss" } }));
    await space.exits(3, ["rescore", id]);
    space.write(pingRows(ROWS));
  });

  await t.test("asks nothing when it is run again", async () => {
    assert.equal((await space.run(...PICK)).calls.length, 0);
    assert.deepEqual(stopsOf(space.summary()), STOPS);
  });

  await t.test("has a full run's figures, and a full run afterwards pays only for the rest", async () => {
    await space.run("--bar", "0.8");
    const full = space.summary();
    assert.deepEqual([space.server.calls.length, distinct(space.server.calls)], [5 * ROWS, 5 * ROWS]);
    assert.deepEqual(pickFields(byName(summary.models).fair, FIGURES), pickFields(byName(full.models).fair, FIGURES));
    assert.equal(summary.decision, full.decision);
    const merged = JSON.parse((await space.run("show", id, full.run_id, "--json")).stdout);
    assert.deepEqual(Object.values(stopsOf(merged)), Array(5).fill(undefined));
  });
});

test("a search that its budget stops says what is known, and resuming finishes the search and no more", async (t) => {
  const space = await field(t);
  const { stdout } = await space.exits(3, [...PICK, "--max-cost", "0.12", "--concurrency", "1"]);
  const { spent_usd, search, pick } = space.summary();
  assert.ok(spent_usd <= 0.12 + 0.05, `${spent_usd}`);
  assert.deepEqual([pick, search.open.includes("fair"), search.open.includes("tiny")], [null, true, false]);
  assert.match(stdout, /Still open: .*fair.*Finishing would cost about \$/);
  await space.run("--resume", "latest", "--max-cost", "5");
  assert.deepEqual(stopsOf(space.summary()), STOPS);
  assert.equal(distinct(space.server.calls), space.server.calls.length);
});

test("a model that keeps failing is undecided, and is the pick once it answers", async (t) => {
  const space = await field(t, (call) => (handleOf(call) === "fair" ? failure(400) : byReach(call)));
  const { stdout, calls } = await space.exits(3, PICK);
  assert.ok(calls.filter((call) => handleOf(call) === "fair").length < 10);
  assert.match(
    stdout,
    /^dear is the cheapest complete model.*Set aside as incomplete: fair.*undecided: its calls keep failing/s,
  );
  assertFields(byName(space.summary().models).fair, { stopped_early: undefined, verdict: null, incomplete: true });
  space.server.answer = byReach;
  await space.run("--resume", "latest");
  assert.equal(space.summary().pick, "fair");
});

test("a model of unknown cost is set aside, and a free one that clears is the pick", async (t) => {
  const space = await field(t, (call) => ({
    ...byReach(call),
    ...{ fair: { cost: null }, dearest: { cost: 0 } }[handleOf(call)],
  }));
  await space.run(...PICK);
  assert.deepEqual([space.summary().pick, stopsOf(space.summary()).fair], ["dearest", "cost unknown"]);
});

test("when no model reaches the bar there is no pick, and a gate fails", async (t) => {
  const space = await field(t, () => "miss");
  const { calls } = await space.exits(1, [...PICK, "--fail-under", "0.5"]);
  assertFields(space.summary(), {
    pick: null,
    incomplete: false,
    decision: /^No pick: no model .*reaches the 80% bar/,
  });
  assert.ok(calls.length < ROWS);
});

test("a search works with a deciding judge and several trials, and its dry run makes no call", async (t) => {
  const answer = (call) =>
    isJudge(call) ? JSON.stringify({ verdicts: [call.prompt.includes("\npong\n")] }) : byReach(call);
  const space = await field(t, answer, { checker: { type: "judge", criteria: ["Is right"] } });
  const flags = [...PICK, "--judge", "judge", "--trials", "2", "--sample", "40", "--models", "tiny,fair,dearest"];
  assert.match((await space.run(...flags, "--dry-run")).stdout, /the most that a search can cost/);
  assert.equal(space.server.calls.length, 0);
  await space.run(...flags);
  assertFields(space.summary(), { pick: "fair", incomplete: false });
  assert.deepEqual([byName(space.summary().models).fair.trials, stopsOf(space.summary()).tiny], [80, "cannot clear"]);
  assert.equal((await space.run(...flags)).calls.length, 0);
});

test("Ctrl-C ends a search with its answers kept", async (t) => {
  const space = await field(t);
  const { child, ended } = space.start(PICK);
  space.server.answer = (call) => {
    if (call.number === 30) child.kill("SIGINT");
    return byReach(call);
  };
  assert.equal((await ended).code, 130);
  assert.equal(space.records().length, space.server.calls.length);
  await space.run("--resume", "latest");
  assert.deepEqual([space.summary().pick, distinct(space.server.calls)], ["fair", space.server.calls.length]);
});

test("a task that only a stopped model passed is not failed by every model", async (t) => {
  const space = await field(t, (call) => {
    const isRight = handleOf(call) === "fair" ? numberOf(call) % 10 > 0 : numberOf(call) % 10 === 0;
    return { text: isRight ? "pong" : "miss", cost: FIELD[handleOf(call)].cost };
  });
  await space.run(...PICK, "--models", "tiny,small,fair");
  const passed = new Set(space.records().flatMap((record) => (record.passed ? record.task : [])));
  const fairsMisses = Array.from({ length: 12 }, (_, index) => `t/${10 * index + 10}`);
  const askedOthers = new Set(space.records().flatMap(({ model, task }) => (model === "fair" ? [] : task)));
  const failedByAll = fairsMisses.filter((id) => !passed.has(id) && askedOthers.has(id));
  assert.ok(
    fairsMisses.some((id) => passed.has(id)),
    "a stopped model has passed one of them",
  );
  assert.deepEqual(space.summary().notable_tasks.failed_by_all, failedByAll);
});

/** Answers of a few tokens, which cost a small part of what an estimate assumes. */
const priced = (t, prices, files = {}) => {
  const entries = Object.entries(prices).map(([handle, input]) => [
    handle,
    { ...catalog(handle)[handle], price: { input, output: 5 * input } },
  ]);
  const brief = { chunks: [chunk({ content: "pong" }, "stop", { usage: { prompt_tokens: 3, completion_tokens: 1 } })] };
  const models = Object.fromEntries(entries);
  return scripted(t, { ...pingRows(60), "models.json": models, ...files }, () => brief, { lookUps: false });
};

test("a newly added cheaper model is asked, though the old pick is known to use few tokens", async (t) => {
  const space = await priced(t, { old: 1, fresh: 0.5 });
  await space.run(...PICK, "--models", "old");
  await space.run(...PICK);
  assert.equal(space.summary().pick, "fresh");
});

test("a model that cost more is open again once the pick's price is corrected upwards", async (t) => {
  const space = await priced(t, { first: 1, second: 10, third: 100_000 });
  await space.run(...PICK);
  assert.deepEqual(stopsOf(space.summary()), { first: undefined, second: "costs more", third: "costs more" });
  const models = JSON.parse(space.read("models.json"));
  space.write({ "models.json": { ...models, first: { ...models.first, price: { input: 20, output: 100 } } } });
  const { code, stdout } = await space.cli("show", "--json");
  assert.equal(code, 3);
  assert.match(JSON.parse(stdout).decision, /Set aside as incomplete: second \(cheaper\)\. To finish it/);
  await space.run("--resume", "latest");
  assert.equal(space.summary().pick, "second");
});

test("a search goes by the reviews of stored answers, and not by a harsh judge alone", async (t) => {
  const harsh = (call) =>
    isJudge(call) ? ruling(call.prompt.includes("!") || numberIn(call.prompt) % 2) : replyTo(call);
  const ruling = (passed) => JSON.stringify({ rationale: "So.", verdicts: [Boolean(passed)] });
  const space = await judged(t, questions(100), { models: ["alpha", "beta"], answer: harsh });
  await space.fill(await space.sheet("--models", "alpha", "--count", "100"), () => true);
  space.write(questions(101));
  await space.run("pick", "--judge", "judge", "--bar", "0.7");
  assert.equal(space.summary().pick, "alpha");
});

test("--rerun-errored asks a search's errors again, and nothing else", async (t) => {
  let isDown = true;
  const files = { ...pingRows(60), "models.json": catalog("alpha", "beta") };
  const space = await scripted(t, files, (call) => (isDown && call.number === 2 ? { status: 500 } : "pong"));
  await space.exits(3, ["pick", "--bar", "0.5", "--retries", "0", "--max-cost", "0.005", "--concurrency", "1"]);
  const [errored] = space.records().filter(({ status }) => status === "error");
  isDown = false;
  const { calls } = await space.exits(3, ["--rerun-errored", "latest", "--max-cost", "1"]);
  assert.deepEqual(
    calls.map(({ prompt }) => prompt),
    [`question ${errored.task.slice(2)}`],
  );
});

test("--rerun-errored asks as many calls as its dry run says, also where a task has only some of its trials", async (t) => {
  let isDown = true;
  const files = { ...pingRows(60), "models.json": catalog("alpha", "beta") };
  const space = await scripted(t, files, (call) => (isDown && call.number === 4 ? { status: 500 } : "pong"));
  await space.exits(3, [...PICK, "--trials", "3", "--retries", "0", "--max-cost", "0.004", "--concurrency", "1"]);
  isDown = false;
  const again = ["--rerun-errored", "latest", "--max-cost", "1"];
  assert.equal(JSON.parse((await space.run(...again, "--dry-run", "--json")).stdout).calls, 1);
  assert.equal((await space.exits(3, again)).calls.length, 1);
});

test("a task past a cheap model's context is its miss, and it is still the pick", async (t) => {
  const isTooLong = (call) => handleOf(call) === "fair" && numberOf(call) === 7;
  const space = await field(t, (call) => (isTooLong(call) ? failure(400, "past the context length") : byReach(call)));
  await space.run(...PICK);
  assertFields(space.summary(), { pick: "fair", proven: true, incomplete: false });
  assert.deepEqual(stopsOf(space.summary()), STOPS);
  assert.equal(byName(space.summary().models).fair.pass_rate, 114 / 120);
});

test("a model that clears with a passing error counted as a miss is the pick, and spares the dearer ones", async (t) => {
  const isDown = (call) => handleOf(call) === "fair" && numberOf(call) === 7;
  const space = await field(t, (call) => (isDown(call) ? failure(503) : byReach(call)));
  await space.exits(3, [...PICK, "--retries", "0"]);
  assert.deepEqual([space.summary().pick, stopsOf(space.summary())], ["fair", STOPS]);
});

test("the current model and a baseline's answer every task, so one that has collapsed fails the gate", async (t) => {
  const space = await field(t);
  await space.run(...PICK, "--current", "dear");
  assertFields(byName(space.summary().models).dear, { trials: ROWS, stopped_early: undefined });
  await space.run("--models", "dearest");
  const baseline = space.summary().run_id;
  space.deleteCache();
  space.server.answer = (call) => ({ ...byReach(call), ...(handleOf(call) === "dearest" && { text: "miss" }) });
  await space.exits(1, [...PICK, "--baseline", baseline]);
  assertFields(byName(space.summary().models).dearest, { trials: ROWS, pass_rate: 0 });
});

test("overruling a stopped model's misses reopens it", async (t) => {
  let isHarsh = true;
  const answer = (call) =>
    isJudge(call) ? JSON.stringify({ verdicts: [call.prompt.includes("!") || !isHarsh] }) : replyTo(call);
  const args = ["pick", "--judge", "judge", "--bar", "0.7"];
  const space = await judged(t, questions(100), { models: ["alpha", "beta"], answer, args });
  assert.deepEqual(stopsOf(space.summary()), { beta: undefined, alpha: "cannot clear" });
  const overrules = space
    .records()
    .filter(({ passed }) => !passed)
    .map((record) => `${JSON.stringify({ ...subjectOf(record), passed: true, date: new Date() })}\n`);
  isHarsh = false;
  assert.equal((await space.run(...args)).calls.length, 0);
  space.write({ "reviews.jsonl": overrules.join("") });
  await space.run(...args);
  assert.equal(space.summary().pick, "alpha");
});

test("a search holds every model to each requirement, and says which one put it out", async (t) => {
  const files = {
    ...pingRows(200),
    ...pingRows(80, { category: "safety", prompt: "question {{ n }} of safety" }, "s"),
    "models.json": catalog("careless", "slow", "close", "right"),
  };
  const space = await scripted(t, files, async (call) => {
    const [handle, number, isSafety] = [handleOf(call), numberOf(call), call.prompt.includes("safety")];
    if (handle === "slow") await sleep(1100);
    const misses = { careless: isSafety, close: !isSafety && number % 4 === 0 }[handle];
    return { text: misses ? "miss" : "pong", cost: handle === "right" ? 0.01 : 0.001 };
  });
  const flags = ["--bar", "0.8", "--bar", "safety=0.9", "--max-latency", "1"];
  const { stdout } = await space.run("pick", ...flags);
  const { careless, slow, close } = byName(space.summary().models);
  assert.equal(space.summary().pick, "right");
  assert.deepEqual(
    [careless, slow, close].map(({ ruled_out }) => ruled_out.requirement.name),
    ["safety", "latency", "overall"],
  );
  assert.match(stdout, /careless .* 90% in safety .*\(0 of \d so far\)/);
  assert.match(stdout, /slow .* misses 95% of answers within 1 s/);
  // It passes 230 of 280, which is 82%.
  assert.match(
    stdout,
    new RegExp(`close .* ${close.passed} of ${close.trials} .* 80% overall cannot be proven on 280 tasks`),
  );
  assert.doesNotMatch(stdout, /cannot clear/);
  assert.equal((await space.run("pick", ...flags)).calls.length, 0);
  await space.exits(3, ["show", "--bar", "safety=0.5"]);
});

const listed = (prices) =>
  madeUpCatalog(
    Object.fromEntries(Object.entries(prices).map(([handle, each]) => [`acme/${handle}-1`, { pricing: each }])),
  );

test("after a change of prices, a search follows the new ones and asks only what it lacks", async (t) => {
  const files = { ...pingRows(60), "models.json": catalog("a", "b", "c") };
  const space = await onCatalog(t, files, listed({ a: pricing(1, 1), b: pricing(2, 2), c: pricing(40, 40) }));
  const first = await space.run(...PICK);
  assert.equal(space.summary().pick, "a");
  space.server.catalog = listed({ a: pricing(5, 5), b: pricing(0.2, 0.2), c: pricing(40, 40) });
  const { calls } = await space.run(...PICK);
  assertFields(space.summary(), { pick: "b", proven: true });
  assert.equal(calls.length, 60 - first.calls.filter((call) => handleOf(call) === "b").length);
});

test("with 20 documents, the model whose cold calls are dearest is the pick, as in a full run", async (t) => {
  const rows = Array.from({ length: 200 }, (_, n) => ({ n, document: `Document ${n % 20}. `.repeat(800) }));
  const files = {
    ...pingRows(0, { dataset: "../t.jsonl", prompt: "{{ document }}\nquestion {{ n }}" }),
    "t.jsonl": rows.map((row) => JSON.stringify(row)).join("\n"),
    "models.json": catalog("caching", "flat"),
  };
  const space = await onCatalog(t, files, listed({ caching: pricing(10, 10, { read: 1 }), flat: pricing(3, 3) }));
  await space.run(...PICK);
  assert.deepEqual(stopsOf(space.summary()), { caching: undefined, flat: "costs more" });
  await space.run("--bar", "0.8");
  assert.equal(space.summary().pick, "caching");
});

test("a model that cannot be served is set aside after one call, and the search ends well", async (t) => {
  const files = { ...pingRows(60), "models.json": catalog("a", "b") };
  const trains = ({ model_id }) => model_id === "acme/a-1";
  const space = await onCatalog(t, files, listed({ a: pricing(1, 1), b: pricing(2, 2) }), undefined, { trains });
  const { calls } = await space.run(...PICK);
  assertFields(space.summary(), { pick: "b", proven: true, incomplete: false });
  assert.deepEqual([stopsOf(space.summary()).a, calls.length], ["cannot be served", 61]);
  await space.exits(3, [...PICK, "--models", "a"]);
});

test("a search's dry run gives its likely cost, which counts the current model in full and nothing that is settled", async (t) => {
  const files = { ...pingRows(200), "models.json": catalog("a", "b", "c") };
  const prices = listed({ a: pricing(1, 1), b: pricing(10, 10), c: pricing(100, 100) });
  const space = await onCatalog(t, files, prices, () => ({ text: "pong", output_tokens: 1000 }));
  const dryRun = async (...flags) => JSON.parse((await space.run(...PICK, "--dry-run", "--json", ...flags)).stdout);
  const [plain, withCurrent] = [await dryRun(), await dryRun("--current", "c")];
  assert.ok(withCurrent.likely_usd > 20 && withCurrent.likely_usd < withCurrent.estimate_usd);
  const { billed } = await space.run(...PICK);
  assert.ok(plain.likely_usd < 3 * billed && billed < 3 * plain.likely_usd, `${plain.likely_usd} for ${billed}`);
  assert.equal((await dryRun()).likely_usd, 0);
});
