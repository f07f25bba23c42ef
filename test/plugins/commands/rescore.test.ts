import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { latch } from "../../support/cases.ts";
import { byTask, pickFields } from "../../support/results.ts";
import { byTrial, isJudge, judges, numbered, promptsOf, RUBRIC, scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { catalog, pingTasks } from "../../support/workspace.ts";

const NO_KEY = { env: { OPENROUTER_API_KEY: undefined } };
const wanting = (value, prompt, more = {}) => ({ prompt, checker: { type: "contains", value }, ...more });
const changesOf = ({ changes }) => changes.map(({ task, model, was, now }) => `${task} ${model} ${was} ${now}`);

test("rescore needs no key, cache or catalog, and changes nothing while the tasks stand", async (t) => {
  const replies = {
    "question 1": "wrong",
    "question 2": failure(400),
    "question 3": { text: "No.", finish: "content_filter" },
    "question 4": { reasoning: "pong", finish: "length" },
    "question 5": { reasoning: "Hm.", calls: [["find", { what: "it" }]] },
  };
  const files = { ...pingTasks(6, RUBRIC), "tasks/t07.json": { prompt: "unscored" } };
  const space = await scripted(t, files, (call) => replies[call.prompt] ?? numbered(call));
  await space.exits(3, ["--judge", "judge", "--trials", "2"]);
  const lasting = () => byTrial(space.records(), ({ run_id, cached, spent_usd, ...rest }) => rest);
  const before = lasting();
  space.deleteCache();
  fs.rmSync(space.at("models.json"));

  const { calls, stdout } = await space.exits(3, ["rescore", "latest"], NO_KEY);
  assert.equal(calls.length, 0);
  assert.match(stdout, /0 verdicts changed/);
  const [parent, id] = space.runs();
  assert.equal(JSON.parse(space.readRun("run.json", id)).parent, parent);
  assert.deepEqual([space.records().length, space.summary().spent_usd], [14, 0]);
  assert.deepEqual(lasting(), before);
});

test("after checkers are edited, rescore lists exactly the verdicts that changed, and gates on them", async (t) => {
  const space = await scripted(t, { ...pingTasks(5), "models.json": catalog("alpha", "beta") }, ({ model, prompt }) => {
    if (prompt === "question 4") return { text: "No.", finish: "content_filter" };
    return model === "acme/alpha-1" ? "pong" : "ping";
  });
  await space.run("--limit", "4");
  space.write({
    "tasks/t01.json": wanting("ping", "question 1"),
    "tasks/t02.json": wanting("ng", "question 2"),
    "tasks/t03.json": wanting("PONG", "question 3"),
    "tasks/t04.json": wanting("pong", "question 4", { refusal: "fail" }),
  });
  const { calls, stdout } = await space.exits(1, ["rescore", "latest", "--fail-under", "0.6"]);
  assert.equal(calls.length, 0);
  assert.deepEqual(changesOf(space.summary()), [
    "t01 alpha true false",
    "t01 beta false true",
    "t02 beta false true",
    "t04 alpha null false",
    "t04 beta null false",
  ]);
  assert.match(stdout, /t01 +alpha +1 +pass +fail .*ping/);
  assert.match(stdout, /5 verdicts changed/);
  assert.deepEqual(
    space.summary().models.map((model) => pickFields(model, ["pass_rate", "missing"])),
    Array(2).fill({ pass_rate: 0.5, missing: 0 }),
  );
});

test("an answer whose prompt has changed is reported, and graded only once the prompt is back", async (t) => {
  const space = await scripted(t, pingTasks(5));
  await space.run();
  space.write({
    "tasks/t01.json": wanting("absent", "reworded"),
    "tasks/t02.json": wanting("absent", "question 2", { system: "Be brief." }),
    "tasks/t03.json": wanting("absent", "question 3", RUBRIC),
  });
  fs.rmSync(space.at("tasks/t04.json"));
  const { stdout } = await space.exits(3, ["rescore", "latest"]);
  assert.match(stdout, /prompt has changed.*: t01, t02, t04\./);
  assert.deepEqual(changesOf(space.summary()), ["t03 alpha true false"]);
  assert.deepEqual(
    byTask(space.records(), ({ stale = false }) => stale),
    { t01: true, t02: true, t03: false, t04: true, t05: false },
  );

  space.write({
    "tasks/t01.json": wanting("absent", "question 1"),
    "tasks/t02.json": wanting("absent", "question 2", { system: "Be brief.", ...RUBRIC }),
  });
  const { calls } = await space.exits(3, ["rescore", "latest", "--judge", "judge"]);
  assert.deepEqual(changesOf(space.summary()), ["t01 alpha true false"]);
  assert.deepEqual(
    calls.map(({ prompt }) => /question \d/.exec(prompt)[0]),
    ["question 3"],
  );
});

test("rescore drops the scores of a changed rubric, and with --judge pays for those alone", async (t) => {
  const space = await scripted(t, pingTasks(2, RUBRIC));
  await space.run("--judge", "judge");
  space.deleteCache();
  space.write({ "tasks/t02.json": wanting("pong", "question 2", { rubric: { criteria: ["Is terse"] } }) });
  const means = () => byTask(space.records(), ({ rubric_mean }) => rubric_mean);
  await space.run("rescore", "latest");
  assert.deepEqual(means(), { t01: 8, t02: null });

  const { calls } = await space.run("rescore", "latest", "--judge", "judge");
  assert.deepEqual(calls.map(isJudge), [true]);
  assert.deepEqual([means(), space.summary().spent_usd], [{ t01: 8, t02: 8 }, 0.002]);
});

test("a rescored run can be resumed, and keeps the scores that its judge was paid for", async (t) => {
  const space = await scripted(t, pingTasks(2, RUBRIC), (call) =>
    call.prompt === "question 2" ? failure(400) : numbered(call),
  );
  await space.exits(3, ["--judge", "judge"]);
  await space.exits(3, ["rescore", "latest"]);
  space.server.answer = numbered;
  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(promptsOf(calls.filter((call) => !isJudge(call))), ["question 2"]);
  assert.equal(byTask(space.records()).t01.rubric_mean, 8);
});

test("rescore calls a broken checker's verdict an error, and keeps the answer", async (t) => {
  const plugin = `export const checkers = { broken() { throw new Error("oops"); } };`;
  const space = await scripted(t, { ...pingTasks(1), "broken.mjs": plugin });
  await space.run();
  space.write({ "tasks/t01.json": { prompt: "question 1", checker: { type: "broken" } } });
  const { stdout } = await space.exits(3, ["rescore", "latest", "--plugin", "./broken.mjs"]);
  assert.deepEqual(pickFields(space.records()[0], ["status", "text"]), { status: "error", text: "pong 1" });
  assert.match(stdout, /t01 +alpha +1 +pass +error .*oops/);
});

test("rescore grades a benchmark file's run by its corrected dataset, under every variant", async (t) => {
  const space = await scripted(
    t,
    {
      "sums.yaml": `
        models: [alpha]
        prompt: { user: "{{ q }}" }
        dataset: { path: cases.csv }
        graders: [{ type: numeric }]
        variants: [{ name: plain }, { name: careful, prompt: "Take care. {{ q }}" }]`,
      "cases.csv": "id,q,expected\na,2+2,5\nb,1+3,4\n",
    },
    () => "4",
  );
  await space.run("run", "sums.yaml");
  space.write({ "cases.csv": "id,q,expected\nb,1+3,4\na,2+2,4\n" });
  await space.exits(0, ["rescore", "latest"], NO_KEY);
  assert.deepEqual(changesOf(space.summary()), ["sums/a alpha@careful false true", "sums/a alpha@plain false true"]);
});

test("rescore --judge uses all of its concurrency", async (t) => {
  const space = await scripted(t, {
    ...pingTasks(8, RUBRIC),
    "models.json": { ...catalog("alpha"), ...judges("judge") },
  });
  await space.run();
  const allAsk = latch();
  space.server.answer = (call) => {
    if (space.server.inFlight === 8) allAsk.open();
    return allAsk.opened.then(() => numbered(call));
  };
  await space.run("rescore", "latest", "--judge", "judge", "--concurrency", "8", "--timeout", "5", "--retries", "0");
  assert.equal(space.summary().models[0].judge_errors, 0);
});
