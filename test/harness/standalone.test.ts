import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { fenced } from "../support/checking.ts";
import { byName, byTask } from "../support/results.ts";
import { isJudge, judgement, judges, RUBRIC, scripted } from "../support/scripted.ts";
import { chunk, usage } from "../support/stand-in.ts";
import { copyOfHarness } from "../support/standalone.ts";
import { catalog, ROOT } from "../support/workspace.ts";

const TASKS = {
  contains: [{ checker: { type: "contains", value: "pong" }, ...RUBRIC }, "pong"],
  regex: [{ checker: { type: "regex", pattern: "(?i)^p.ng$" } }, "PONG"],
  python: [
    { checker: { type: "python_tests", test_code: "from solution import one\nassert one() == 1" } },
    fenced("def one():\n    return 1"),
  ],
  tool: [
    { tools: [{ name: "find" }], checker: { type: "tool_called", tool: "find", args: { city: "Bern" } } },
    { calls: [["find", { city: "Bern" }]] },
  ],
};

test("eval.ts without plugins/", async (t) => {
  const tasks = Object.entries(TASKS).map(([id, [task]]) => [`tasks/${id}.json`, { prompt: id, ...task }]);
  const unused = { rehearsal: { provider: "mock", pass_rate: 0.5, enabled: false } };
  const files = {
    "models.json": { ...catalog("a", "b"), ...judges("judge"), ...unused },
    ...Object.fromEntries(tasks),
  };
  const space = await scripted(t, files, (call) => {
    if (isJudge(call)) return judgement(8);
    return call.model === "acme/a-1" ? TASKS[call.prompt][1] : "no idea";
  });
  const alone = copyOfHarness(space);
  const flags = ["--models", "a,b", "--judge", "judge"];

  await t.test("stops at its budget", async () => {
    const { calls, stderr } = await space.exits(3, [...flags, "--max-cost", "0.003", "--concurrency", "1"], alone);
    assert.equal(calls.length, 3);
    assert.match(stderr, /give the same command again/);
  });

  await t.test("goes on, pays for nothing twice, and applies the four checkers and the rubric", async () => {
    await space.exits(0, [...flags, "--max-cost", "1"], alone);
    assert.equal(space.server.calls.length, 8 + 2);
    const statuses = (model) =>
      byTask(
        space.records().filter((record) => record.model === model),
        ({ status }) => status,
      );
    assert.deepEqual(statuses("a"), { contains: "pass", regex: "pass", python: "pass", tool: "pass" });
    assert.deepEqual(statuses("b"), { contains: "fail", regex: "fail", python: "fail", tool: "fail" });
    assert.equal(byName(space.summary().models).a.rubric_mean, 8);
  });

  await t.test("writes the summary with Wilson's interval, and the page", () => {
    assert.equal(space.summary().models[0].name, "a");
    // Four of four: 4 / (4 + 1.96²).
    for (const name of ["summary.md", "report.html"]) assert.match(space.readRun(name), /51% to 100%/);
  });

  await t.test("pins its calls", () => {
    assert.deepEqual(space.server.calls[0].body.provider.order, ["acme"]);
  });

  await t.test("refuses a misspelt checker before any spend", async () => {
    space.write({ "tasks/typo.json": { prompt: "x", checker: { type: "contians", value: "x" } } });
    assert.match((await space.exits(2, [], alone)).stderr, /Did you mean "contains"/);
  });
});

test("eval.ts without plugins/ runs what is shipped, names what it leaves out, and speaks of nothing it lacks", async (t) => {
  const space = await scripted(t, {}, () => "no idea");
  const alone = copyOfHarness(space);
  for (const name of ["models.json", "tasks"]) fs.cpSync(path.join(ROOT, name), space.at(name), { recursive: true });
  const { stdout, stderr } = await space.exits(0, ["--models", "haiku-4.5,gpt-5.6-luna"], alone);

  const ran = new Set(space.records().map(({ task }) => `${task}.json`));
  const leftOut = Array.from(stderr.matchAll(/Left out tasks\/(\S+):/g), ([, name]) => name);
  const shipped = fs.readdirSync(space.at("tasks")).filter((name) => name.endsWith(".json"));
  assert.deepEqual([...ran, ...leftOut].sort(), shipped.sort());
  assert.ok(ran.has("coding-split-budget.json") && leftOut.includes("data-ticket-routing.json"));

  const said = stdout + stderr + space.readRun("summary.md");
  const help = (await space.exits(0, ["--help"], alone)).stdout;
  for (const flag of said.match(/--[a-z-]{3,}/g)) assert.ok(help.includes(flag), flag);
  assert.doesNotMatch(said, /\b(pick|proven|bar|paired)\b/);
});

test("eval.ts without plugins/ folds the odd streams that an upstream may send", async (t) => {
  const call = (id, name, given) => chunk({ tool_calls: [{ index: 0, id, function: { name, arguments: given } }] });
  const replies = {
    "one index": [call("1", "f", '{"a": 1}'), call("2", "g", '{"b": 2}'), chunk({}, "tool_calls", usage(0.01))],
    "no finish": [chunk({ content: "pong" }), chunk({}, null, usage(0.01, { total_tokens: 84 }))],
  };
  const tools = [{ name: "f" }, { name: "g" }];
  const files = {
    "models.json": catalog("a"),
    "tasks/calls.json": { prompt: "one index", tools, checker: { type: "tool_called", tool: "g", args: { b: 2 } } },
    "tasks/text.json": { prompt: "no finish", checker: { type: "contains", value: "pong" } },
  };
  const space = await scripted(t, files, ({ prompt }) => ({ chunks: replies[prompt] }));
  const { calls } = await space.exits(0, [], copyOfHarness(space));
  assert.equal(calls.length, 2);
  // Of 84 tokens in all, 10 are the prompt's.
  const told = byTask(space.records(), ({ status, output_tokens }) => [status, output_tokens]);
  assert.deepEqual(told, { calls: ["pass", 5], text: ["pass", 74] });
});

test("eval.ts without plugins/ takes no name of Object's for a checker or a provider", async (t) => {
  const space = await scripted(t, {
    "models.json": { odd: { provider: "constructor" } },
    "tasks/ping.json": { prompt: "ping", checker: { type: "contains", value: "pong" } },
    "tasks/odd.json": { prompt: "ping", checker: { type: "toString" } },
  });
  const { stderr } = await space.exits(2, [], copyOfHarness(space));
  assert.match(stderr, /unknown provider "constructor"/);
  assert.match(stderr, /"toString"/);
});
