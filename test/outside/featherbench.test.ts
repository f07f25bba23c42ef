import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { outside } from "../support/outside.ts";
import { endpoint, standIn } from "../support/stand-in.ts";
import { copyOfHarness } from "../support/standalone.ts";
import { readJsonLines, workspace } from "../support/workspace.ts";

const read = (name) => fs.readFileSync(outside("featherbench", name), "utf8");
const taskFiles = fs.readdirSync(outside("featherbench/tasks")).map((name) => `tasks/${name}`);
const files = Object.fromEntries([...taskFiles, "models.json", "results.jsonl"].map((name) => [name, read(name)]));
const catalog = JSON.parse(files["models.json"]);
const tasks = taskFiles.map((name) => JSON.parse(files[name]));
const published = readJsonLines(outside("featherbench/results.jsonl"));

/** Comparable whatever the order, and although two records can share a model, task and trial. */
const verdicts = (records) =>
  records.map(({ model, task, passed, text }) => JSON.stringify([model, task, passed, text.trim()])).sort();

function pinnedEndpoints() {
  const models = {};
  for (const { model, provider_order } of Object.values(catalog)) {
    models[model] ??= { endpoints: [] };
    models[model].endpoints.push(...provider_order.map((tag) => endpoint({ tag })));
  }
  return models;
}

function replay({ text, tool_calls, refusal, stop_reason }) {
  const calls = tool_calls.map((call) => [call.name, call.arguments]);
  return { text, calls, native: stop_reason, finish: refusal ? "content_filter" : undefined };
}

test("the 16 tasks and the whole catalog load unchanged", async (t) => {
  const server = await standIn(t, undefined, { models: pinnedEndpoints() });
  const { code, stdout, stderr } = await workspace(files, server).cli("--models", "all", "--dry-run", "--json");
  assert.equal(code, 0, stderr);
  const plan = JSON.parse(stdout);
  assert.equal(plan.tasks, 16);
  assert.deepEqual(plan.models.map(({ name }) => name).sort(), Object.keys(catalog).sort());
});

/** The records that the published answers get when they are replayed over HTTP. */
async function replayAll(t, optionsFor) {
  const waiting = [...published];
  const answer = ({ model, prompt }) => {
    const { id } = tasks.find((task) => task.prompt === prompt);
    const index = waiting.findIndex((record) => record.task === id && catalog[record.model].model === model);
    return replay(waiting.splice(index, 1)[0]);
  };
  const space = workspace(files, await standIn(t, answer, { models: pinnedEndpoints() }));
  const options = optionsFor(space);
  const records = [];
  // The second pass is for the six models that have two answers to each task.
  for (const count of [13, 6]) {
    const left = waiting.filter(({ task }) => records.length === 0 || task === records[0].task);
    const handles = [...new Set(left.map(({ model }) => model))];
    assert.equal(handles.length, count);
    const { code, stderr } = await space.cli("--models", handles.join(), "--no-cache", options);
    assert.equal(code, 0, stderr);
    records.push(...space.records());
  }
  return records;
}

test("eval.ts without plugins/ gives the published verdicts on the tasks that it runs", async (t) => {
  const records = await replayAll(t, copyOfHarness);
  const ran = new Set(records.map(({ task }) => task));
  assert.ok(ran.size >= 12, `${ran.size} tasks`);
  assert.deepEqual(verdicts(records), verdicts(published.filter(({ task }) => ran.has(task))));
});

test("the 304 answers, replayed over HTTP, get their published verdicts", async (t) => {
  const records = await replayAll(t, () => ({}));
  assert.equal(records.length, 304);
  assert.deepEqual(verdicts(records), verdicts(published));
  assert.equal(records.filter(({ status }) => status === "refused").length, 10);
});

test("rescore needs no key, keeps all 304 records and changes no verdict", async (t) => {
  const server = await standIn(t);
  const space = workspace(files, server);
  const { code, stdout, stderr } = await space.start(["rescore", "results.jsonl"], {
    env: { OPENROUTER_API_KEY: undefined },
  }).ended;
  assert.equal(code, 0, stderr);
  assert.match(stdout, /\b0 verdicts changed/);
  assert.equal(space.records().length, 304);
  assert.deepEqual(verdicts(space.records()), verdicts(published));
  assert.deepEqual([server.calls.length, space.summary().spent_usd], [0, 0]);
});

test("after a checker is edited, rescore lists exactly the verdicts that changed", async () => {
  const name = "tasks/realworld-crying-baby.json";
  const task = { ...JSON.parse(files[name]), checker: { type: "contains", value: "tourniquet" } };
  const wanted = published
    .filter((record) => record.task === task.id && !record.refusal)
    .filter(({ text, passed }) => /tourniquet/i.test(text) !== passed)
    .map(({ model, passed }) => `${task.id} ${model} ${passed ? "pass fail" : "fail pass"}`);
  for (const change of ["pass fail", "fail pass"])
    assert.ok(
      wanted.some((row) => row.endsWith(change)),
      change,
    );

  const space = workspace({ ...files, [name]: task });
  const { code, stdout, stderr } = await space.cli("rescore", "results.jsonl");
  assert.equal(code, 0, stderr);
  const rows = stdout.matchAll(/^ *(\S+) +(\S+) +\d+ +(pass|fail) +(pass|fail)\b/gm);
  assert.deepEqual([...rows].map((row) => row.slice(1).join(" ")).sort(), wanted.sort());
  assert.equal(space.summary().changes.length, wanted.length);
  assert.equal(space.records().length, 304);
});
