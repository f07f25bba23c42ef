import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { scripted } from "../../../support/scripted.ts";
import { failure, standIn } from "../../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../../support/workspace.ts";

/** A summary without what differs between any two runs: names, dates and measured times. */
function figuresOf(json) {
  const varying = /^(run_id|started_at|ttft_p50_s|latency_p50_s|latency_p99_s|latency)$/;
  return JSON.parse(json, (key, value) => (varying.test(key) ? undefined : value));
}

test("shards", async (t) => {
  // The second asking of every third question fails, so that rates are fractions whatever the order of calls.
  const asked = new Map();
  const answer = ({ model, prompt }) => {
    const number = Number(prompt.split(" ")[1]);
    const times = (asked.get(model + prompt) ?? 0) + 1;
    asked.set(model + prompt, times);
    const isWrong = (number % 3 === 0 && times % 2 === 0) || (model.includes("beta") && number % 4 === 0);
    return { text: isWrong ? "no idea" : "pong", cost: number / 1000 };
  };
  const server = await standIn(t, answer);
  const tasks = { ...pingTasks(10, { category: "late" }), ...pingTasks(4, { category: "early" }) };
  const files = { "models.json": catalog("alpha", "beta"), ...tasks };
  // Each has a folder of its own, as the jobs of a CI matrix do.
  const runIn = async (...flags) => {
    const space = workspace(files, server);
    const { code } = await space.cli("--trials", "2", "--bar", "0.7", ...flags);
    return { ...space, code, run: space.at("runs", space.runs()[0]) };
  };
  const whole = await runIn();
  const shards = await Promise.all([1, 2, 3].map((index) => runIn("--shard", `${index}/3`)));
  const [one, two, three] = shards.map(({ run }) => run);
  const wanted = figuresOf(whole.readRun("summary.json"));

  await t.test("share out whole tasks evenly, each once, and say that they are a part", () => {
    const ids = shards.map((shard) => [...new Set(shard.records().map(({ task }) => task))]);
    assert.deepEqual(ids.map(({ length }) => length).sort(), [3, 3, 4]);
    assert.equal(new Set(ids.flat()).size, 10);
    assert.match(shards[1].readRun("summary.md"), /shard 2\/3 only/);
    assert.equal(shards[1].code, 0);
  });

  await t.test("merged by show give the figures of the unsharded run, in any order and named twice", async () => {
    const { code, stdout } = await whole.cli("show", three, one, two, `${one}/results.jsonl`, "--json");
    assert.equal(code, 0);
    assert.deepEqual(figuresOf(stdout), wanted);
    // Alpha loses three halves, and beta two whole tasks more. The costs are 2 × 2 × (1 + … + 10) thousandths.
    assert.deepEqual([...wanted.models.map(({ pass_rate }) => pass_rate), wanted.spent_usd], [0.85, 0.65, 0.22]);
  });

  await t.test("exported as one file serve as a baseline", async () => {
    await whole.cli("export", one, two, three, "--format", "jsonl", "--out", "baseline.jsonl");
    const { stdout } = await whole.cli("show", one, two, three, "--baseline", "baseline.jsonl", "--json");
    const compared = JSON.parse(stdout).baseline.models.map((each) => [each.tasks, each.difference, each.same_answers]);
    assert.deepEqual(compared, Array(2).fill([10, 0, 20]));
  });

  await t.test("with one missing are incomplete, and give no pick", async () => {
    const { code, stdout } = await whole.cli("show", one, three, "--bar", "0.1", "--json");
    const { warnings, pick } = JSON.parse(stdout);
    assert.equal(code, 3);
    assert.match(warnings.join("\n"), /Shards are missing/);
    assert.equal(pick, null);
  });

  await t.test("of different splits do not pass for a whole", async () => {
    // With 1/3 and 2/3 it makes three shards, which still lack tasks.
    const half = await runIn("--shard", "1/2");
    const { code, stdout } = await whole.cli("show", one, two, half.run, "--json");
    const { length } = JSON.parse(stdout).tasks;
    assert.ok(length < 10);
    assert.equal(code, 3, `${length} tasks of 10 passed for the whole`);
  });

  await t.test("stay incomplete while one has errors, until its resumed run is merged too", async () => {
    server.answer = (call) => (call.model.includes("beta") ? failure(400) : answer(call));
    const broken = await runIn("--shard", "2/3");
    assert.equal((await whole.cli("show", one, broken.run, three)).code, 3);
    server.answer = answer;
    await broken.cli("--resume", "latest");
    const resumed = broken.at("runs", broken.runs()[1]);
    const { code, stdout } = await whole.cli("show", one, broken.run, resumed, three, "--json");
    const { models, spent_usd } = figuresOf(stdout);
    assert.equal(code, 0);
    assert.equal(spent_usd, wanted.spent_usd);
    assert.deepEqual(
      models.map((model) => ({ ...model, reused: 0 })),
      wanted.models,
    );
  });
});

test("a run of another selection does not stand in for a missing shard", async (t) => {
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(4) }, await standIn(t));
  await space.cli("--shard", "1/2");
  await space.cli("--limit", "1");
  const { code, stdout } = await space.cli("show", ...space.runs());
  assert.equal(code, 3);
  assert.match(stdout, /Shards are missing.* 2 tasks short/);
});

test("old further trials do not outvote a task that was asked again with fewer", async (t) => {
  let reply = "pong";
  const space = await scripted(t, pingTasks(4), () => reply);
  const merged = async () => JSON.parse((await space.run("show", ...space.runs(), "--json")).stdout).models[0];
  await space.run("--trials", "5");
  await space.run();
  assert.equal((await merged()).trials, 20, "a reused answer replaces nothing");
  reply = "miss";
  await space.run("--no-cache", "--limit", "2");
  const { trials, pass_rate, missing } = await merged();
  assert.deepEqual([trials, pass_rate, missing], [12, 0.5, 0]);
});

test("an export keeps its run's bar, and a rescore's is newer than its run's", async (t) => {
  const space = await scripted(t, pingTasks(2), () => "pong");
  await space.run("--bar", "0.6");
  await space.run("export", "latest", "--format", "jsonl", "--out", "before.jsonl");
  await sleep(1000); // A run's id has whole seconds.
  space.write(pingTasks(2, { checker: { type: "contains", value: "ping" } }));
  await space.run("rescore", "latest");
  await space.run("export", "latest", "--format", "jsonl", "--out", "after.jsonl");
  const { bar, models } = JSON.parse((await space.run("show", "before.jsonl", "after.jsonl", "--json")).stdout);
  assert.deepEqual([bar, models[0].pass_rate], [0.6, 0]);
});
