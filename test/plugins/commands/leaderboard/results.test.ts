/** Which answers count on a board. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { NO_TASKS, team } from "../../../support/board.ts";
import { jsonLines, recordsOf } from "../../../support/results.ts";
import { isJudge, judgement, judges, RUBRIC, scripted } from "../../../support/scripted.ts";
import { failure } from "../../../support/stand-in.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

const ALPHA = { "models.json": catalog("alpha") };

test("an answer counts once however many runs reused it, and eleven good runs do not hide a twelfth", async (t) => {
  const space = await team(t, { ...ALPHA, ...NO_TASKS, ...pingTasks(2) });
  for (let run = 0; run < 11; run++) await space.run(...(run % 2 ? [] : ["--no-cache"]));
  const before = await space.publish();
  assert.deepEqual([before.scores, before.models.alpha.cost_usd], [{ alpha: "2/2" }, 0.002]);
  space.server.answer = ({ prompt }) => (prompt === "question 1" ? "pong" : "miss");
  await space.run("--no-cache");
  const { scores, stdout } = await space.publish();
  assert.deepEqual(scores, { alpha: "1/2" });
  assert.match(stdout, /alpha: 2 new results; 100% at \$1\.00.* → 50% at \$1\.00/);
  assert.deepEqual((await space.publish(space.runs()[0])).scores, scores);
});

test("three old trials do not outvote one new", async (t) => {
  const space = await team(t, ALPHA, () => "pong");
  await space.run("--trials", "3");
  await space.run();
  assert.deepEqual((await space.publish()).scores, { alpha: "9/9" });

  const clone = await space.clone();
  for (const each of [space, clone]) {
    each.server.answer = () => "miss";
    await each.run("--tasks", "t01", "--no-cache");
    assert.deepEqual((await each.publish()).scores, { alpha: "6/7" });
  }

  await t.test("even when a later run takes them from the cache", async () => {
    await space.run("--trials", "3");
    assert.deepEqual((await space.publish()).scores, { alpha: "6/7" });
  });

  await t.test("but further new trials count", async () => {
    await clone.run("--tasks", "t01", "--trials", "2");
    assert.deepEqual((await clone.publish()).scores, { alpha: "6/8" });
  });
});

test("old trials from the cache stay out when only their run is named", async (t) => {
  const space = await team(t, ALPHA, () => "pong");
  await space.run("--trials", "3");
  space.server.answer = () => "miss";
  await space.run("--tasks", "t01", "--no-cache");
  await space.publish();
  await space.run("--trials", "3");
  assert.deepEqual((await space.publish("latest")).scores, { alpha: "6/7" });
});

test("a first trial that is answered on resuming leaves its run's other trials standing", async (t) => {
  const space = await team(t, ALPHA, ({ number }) => (number === 1 ? failure(400) : "pong"));
  await space.exits(3, ["--trials", "3", "--concurrency", "1"]);
  assert.deepEqual((await space.publish()).scores, { alpha: "8/9" });
  await space.run("--resume", "latest");
  assert.deepEqual((await space.publish()).scores, { alpha: "9/9" });
});

test("an outage or an empty account", async (t) => {
  const space = await team(t, { "models.json": catalog("alpha", "beta", "gamma") });
  await space.run("--models", "alpha");
  const before = await space.publish();

  await t.test("replaces no answer, and adds no model that never answered", async () => {
    space.server.answer = () => failure(402, "Insufficient credits");
    await space.exits(3, ["--no-cache", "--retries", "0"]);
    const { files, stderr } = await space.publish();
    assert.deepEqual(files, before.files);
    assert.match(stderr, /Left out models that never answered: beta, gamma/);
  });

  await t.test("leaves a model that it cut short incomplete, as its run does", async () => {
    space.server.answer = ({ prompt }) => (prompt === "question 1" ? "pong" : failure(503));
    await space.exits(3, ["--models", "beta", "--retries", "0"]);
    const { models, summary, stderr } = await space.publish();
    const { pass_rate, errors, incomplete } = models.beta;
    assert.deepEqual([pass_rate.toFixed(3), errors, incomplete, summary.best], ["0.333", 2, true, "alpha"]);
    assert.match(stderr, /To complete beta, run `.* --models beta --tasks t02,t03`/);
  });
});

test("a model that lacks tasks is partial, with bounds and no rate", async (t) => {
  const space = await team(t, ALPHA);
  await space.run("--tasks", "t01");
  const { models, summary, files } = await space.publish();
  const { pass_rate, ci, score, missing } = models.alpha;
  assert.deepEqual([pass_rate, ci, score, missing, summary.categories[0].pass_rates[0]], [null, null, null, 2, null]);
  assert.match(files["README.md"], /\| alpha.* partial, unranked[\s\S]*\| 1 of 3 \| – \| 33\.3% to 100% \|/);
});

for (const part of [
  ["--limit", "2"],
  ["--sample", "2"],
  ["--shard", "1/2"],
]) {
  test(`a run with ${part.join(" ")} adds its results, and is no full score`, async (t) => {
    const space = await team(t, ALPHA, () => "pong");
    await space.run(...part);
    const { models, summary } = await space.publish("--bar", "0.1");
    assert.deepEqual([models.alpha.trials, models.alpha.pass_rate, summary.pick], [2, null, null]);
  });
}

test("a model that a search stopped early is no full score", async (t) => {
  const space = await team(t, pingTasks(30), ({ model }) => (model.includes("alpha") ? "pong" : "miss"));
  await space.run("pick", "--concurrency", "1");
  const { trials, stopped_early } = space.summary().models.find(({ name }) => name === "beta");
  const { models } = await space.publish();
  assert.equal(stopped_early, "cannot clear");
  assert.deepEqual([models.alpha.pass_rate, models.beta.pass_rate, models.beta.trials], [1, null, trials]);
});

test("refusals and partial credit count as they do in a run", async (t) => {
  const [pass, refusal, fail] = recordsOf("m", "P N F");
  const space = await team(t, { "r.jsonl": jsonLines(pass, refusal, { ...fail, score: 0.5, truncated: true }) });
  await space.publish("r.jsonl");
  const { m } = (await space.publish()).models;
  assert.deepEqual([m.pass_rate.toFixed(3), m.score, m.refusals, m.truncated], ["0.333", 0.5, 1, 1]);
});

test("a later run without a judge leaves the rubric scores", async (t) => {
  const files = { "models.json": { ...catalog("alpha"), ...judges("judge") }, ...pingTasks(3, RUBRIC) };
  const space = await team(t, files, (call) => (isJudge(call) ? judgement(6) : "pong"));
  await space.run("--judge", "judge");
  await space.run();
  assert.equal((await space.publish()).models.alpha.rubric_mean, 6);
});

test("a verdict of a simulated judge stays out, and does not replace a real one", async (t) => {
  const models = { ...catalog("alpha", "beta"), ...judges("judge"), pundit: { provider: "mock", enabled: false } };
  const tasks = pingTasks(1, { checker: { type: "judge", criteria: ["Is polite"] } });
  const space = await team(t, { "models.json": models, ...tasks }, (call) =>
    isJudge(call) ? '{"rationale": "Yes.", "verdicts": [true]}' : "pong",
  );
  await space.run("--models", "alpha", "--judge", "judge");
  await space.run("--judge", "pundit");
  assert.deepEqual((await space.publish()).scores, { alpha: "3/3", beta: "2/2" });
});

test("a mock under a real model's handle is left out, and mocks alone make no leaderboard", async (t) => {
  const space = await team(t, {
    "real.jsonl": jsonLines(recordsOf("m", "P F")),
    "mock.jsonl": jsonLines(recordsOf("m", "P P", { simulated: true, timestamp: "2026-02-01T00:00:00.000Z" })),
  });
  assert.deepEqual((await space.publish("real.jsonl", "mock.jsonl")).scores, { m: "1/2" });
  const { stderr } = await space.exits(2, ["leaderboard", "mock.jsonl", "--out", "empty"]);
  assert.match(stderr, /Simulated models are left out/);
  assert.equal(fs.existsSync(space.at("empty")), false);
});

test("a run that cannot be opened is named, and holds up no other", async (t) => {
  const space = await team(t, ALPHA);
  await space.run();
  space.write({ "runs/torn/run.json": "{" });
  const { scores, stderr } = await space.publish();
  assert.deepEqual(scores, { alpha: "2/3" });
  assert.match(stderr, /cannot be opened: runs\/torn\/run\.json/);
});

test("a task that is optional, and that no model has run for lack of a judge, leaves nobody partial", async (t) => {
  const optional = { prompt: "judged", checker: { type: "judge", criteria: ["Is right"], optional: true } };
  const space = await scripted(t, { ...pingTasks(2), "tasks/judged.json": optional });
  await space.run();
  await space.run("leaderboard");
  assert.equal(JSON.parse(space.read("leaderboard/summary.json")).models[0].pass_rate, 1);
});
