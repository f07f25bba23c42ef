import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { byTask, jsonLines, recordsOf } from "../support/results.ts";
import { byTrial, isJudge, judges, numbered, promptsOf, RUBRIC, scripted } from "../support/scripted.ts";
import { failure } from "../support/stand-in.ts";
import { catalog, pingTasks } from "../support/workspace.ts";

const texts = (space) => byTrial(space.records(), ({ text }) => text);
const failingOn = (prompt) => (call) => (call.prompt === prompt ? failure(400) : numbered(call));

test("--resume takes over answers and scores without the cache, and asks for the rest", async (t) => {
  const space = await scripted(t, pingTasks(3, RUBRIC), failingOn("question 2"));
  const { stderr } = await space.exits(3, ["--judge", "judge"]);
  const [parent] = space.runs();
  assert.ok(stderr.includes(`--resume ${parent}`), stderr);
  const before = byTask(space.records());
  space.deleteCache();
  space.server.answer = numbered;

  const { calls } = await space.run("--resume", parent);
  assert.deepEqual(calls.map(isJudge), [false, true]);
  assert.equal(calls[0].prompt, "question 2");
  const after = byTask(space.records());
  for (const task of ["t01", "t03"]) {
    assert.deepEqual(after[task], { ...before[task], run_id: space.runs()[1], cached: true, spent_usd: 0 });
  }
  assert.equal(JSON.parse(space.readRun("run.json")).parent, parent);
  const { spent_usd, models } = space.summary();
  assert.deepEqual([spent_usd, models[0].cost_usd, models[0].passed], [0.003, 0.003, 3]);
});

test("--resume keeps the run's options; flags override them, and more models are added", async (t) => {
  const space = await scripted(t, { ...pingTasks(3), "models.json": catalog("alpha", "beta", "gamma") });
  await space.run("--models", "alpha", "--tasks", "t01,t02", "--trials", "2", "--bar", "0.5", "--no-cache");
  const { calls } = await space.run("--resume", "latest", "--models", "beta", "--trials", "3");
  const callsTo = (handle) => calls.filter(({ model }) => model === `acme/${handle}-1`).length;
  assert.deepEqual(["alpha", "beta", "gamma"].map(callsTo), [2, 6, 0]);
  assert.deepEqual([space.records().length, space.summary().bar], [12, 0.5]);
});

test("--resume asks again under a changed slug or prompt, and grades by today's checker", async (t) => {
  const space = await scripted(t, { ...pingTasks(3), "models.json": catalog("alpha", "beta") });
  await space.run("--no-cache");
  space.write({
    "models.json": { ...catalog("alpha", "late"), beta: { ...catalog("beta").beta, model: "acme/beta-2" } },
    "tasks/t01.json": { prompt: "reworded", checker: { type: "contains", value: "pong" } },
    "tasks/t02.json": { prompt: "question 2", checker: { type: "contains", value: "absent" } },
  });
  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(calls.map(({ model, prompt }) => `${model} ${prompt}`).sort(), [
    "acme/alpha-1 reworded",
    "acme/beta-2 question 2",
    "acme/beta-2 question 3",
    "acme/beta-2 reworded",
  ]);
  assert.equal(byTrial(space.records(), ({ status }) => status)["alpha t02 1"], "fail");
});

test("--resume keeps each task's own answer, though a twin task or a later run has another", async (t) => {
  const twin = { prompt: "twin" };
  const space = await scripted(t, { "tasks/a.json": twin, "tasks/b.json": twin });
  assert.equal((await space.run("--no-cache")).calls.length, 2);
  const [first, own] = [space.runs()[0], texts(space)];
  await space.run("--no-cache");
  assert.equal((await space.run("--resume", first)).calls.length, 0);
  assert.deepEqual(texts(space), own);
});

test("a spent quota stops that model with the reason, and the run can be resumed", async (t) => {
  const spent = failure(429, "daily quota", { "retry-after": "86400" });
  const space = await scripted(t, { ...pingTasks(4), "models.json": catalog("alpha", "beta") }, (call) =>
    call.model === "acme/beta-1" ? spent : numbered(call),
  );
  const stopped = await space.exits(3, ["--concurrency", "1", "--no-cache"]);
  assert.equal(stopped.calls.length, 4 + 1);
  assert.match(stopped.stdout, /beta.*daily quota/);

  space.server.answer = numbered;
  const { calls, stdout } = await space.run("--resume", "latest");
  assert.deepEqual(
    calls.map(({ model }) => model),
    Array(4).fill("acme/beta-1"),
  );
  assert.doesNotMatch(stdout, /quota/);
});

test("--rerun-errored asks only for errors, and not for an answer whose checker broke", async (t) => {
  const plugin = `export const checkers = { fragile() { if (process.env.BROKEN) throw new Error("oops"); return true; } };`;
  const files = {
    ...pingTasks(3),
    "tasks/t04.json": { prompt: "question 4", checker: { type: "fragile" } },
    "fragile.mjs": plugin,
  };
  const space = await scripted(t, files, (call) =>
    call.prompt === "question 1" ? "wrong" : failingOn("question 2")(call),
  );
  await space.exits(3, ["--plugin", "./fragile.mjs"], { env: { BROKEN: "1" } });
  const statuses = () => byTask(space.records(), ({ status }) => status);
  assert.deepEqual(statuses(), { t01: "fail", t02: "error", t03: "pass", t04: "error" });
  space.deleteCache();
  space.write({ "tasks/t05.json": { prompt: "new since then" } });
  space.server.answer = numbered;

  const { calls } = await space.exits(3, ["--rerun-errored", "latest"]);
  assert.deepEqual(promptsOf(calls), ["question 2"]);
  assert.deepEqual(statuses(), { t01: "fail", t02: "pass", t03: "pass", t04: "pass" });
  assert.equal(space.summary().models[0].missing, 1);
});

test("--resume asks a judge that failed again, and no judge that answered", async (t) => {
  const models = { ...catalog("alpha"), ...judges("judge", "judge-down") };
  const space = await scripted(t, { ...pingTasks(2, RUBRIC), "models.json": models }, (call) =>
    call.model === "acme/judge-down-1" ? failure(400) : numbered(call),
  );
  await space.run("--judge", "judge,judge-down");
  space.deleteCache();
  space.server.answer = numbered;
  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(
    calls.map(({ model }) => model),
    ["acme/judge-down-1", "acme/judge-down-1"],
  );
  assert.equal(space.summary().models[0].judge_errors, 0);
});

test("a resumed run that died before taking anything over loses none of its parent's answers", async (t) => {
  const space = await scripted(t, pingTasks(3));
  await space.run();
  const paid = texts(space);
  await space.run("--resume", "latest");
  for (const name of ["results.jsonl", "summary.json"]) fs.rmSync(space.at("runs", space.runs()[1], name));
  space.deleteCache();
  assert.equal((await space.run("--resume", "latest")).calls.length, 0);
  assert.deepEqual(texts(space), paid);
});

test("what cannot be continued is refused before any call", async (t) => {
  const space = await scripted(t, { ...pingTasks(1), "lone.jsonl": jsonLines(recordsOf("alpha", "E")) });
  const cases = [
    [["--resume", "latest"], /no run "latest"/],
    [["--resume", "lone.jsonl"], /lone\.jsonl.*cannot be continued/],
    [["--resume", "latest", "--rerun-errored", "latest"], /together/],
  ];
  for (const [args, message] of cases) assert.match((await space.exits(2, args)).stderr, message);
  assert.deepEqual([space.server.calls.length, space.runs()], [0, []]);
});
