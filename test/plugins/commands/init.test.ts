import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { Validator } from "@cfworker/json-schema";
import YAML from "yaml";
import { ROOT, workspace } from "../../support/workspace.ts";

const readJson = (...names) => JSON.parse(fs.readFileSync(path.join(...names), "utf8"));
const tasksIn = (folder) => fs.readdirSync(path.join(folder, "tasks")).filter((name) => name.endsWith(".json"));

const scaffold = workspace();
await scaffold.cli("init");
const schemaNames = fs.readdirSync(scaffold.at("schemas"));
function faultsIn(kind, value) {
  const validator = new Validator({ $ref: `${kind}.schema.json` }, "2020-12");
  for (const name of schemaNames) validator.addSchema(readJson(scaffold.at("schemas", name)), name);
  return validator.validate(JSON.parse(JSON.stringify(value))).errors;
}
const fits = (kind, value) => faultsIn(kind, value).length === 0;

test("a new workspace runs with no key: its tasks, their examples and its benchmark", async () => {
  for (const args of [["--dry-run"], [], ["run", "benchmark.yaml"]]) {
    const { code, stdout, stderr } = await scaffold.cli(...args);
    assert.equal(code, 0, stderr);
    assert.match(stdout, /simulated/i);
  }
  const [ofTasks, ofBenchmark] = scaffold.runs().map((id) => scaffold.records(id));
  const taskCount = (records) => new Set(records.map(({ task }) => task)).size;
  assert.equal(new Set(ofTasks.map(({ task }) => task.split("/")[0])).size, tasksIn(scaffold.folder).length);
  assert.ok(
    ofTasks.some(({ rulings }) => rulings) &&
      ofTasks.some(({ facts }) => facts?.fields) &&
      ofTasks.some(({ facts }) => facts?.label),
  );
  assert.equal(taskCount(ofBenchmark), scaffold.read("cases.jsonl").trim().split("\n").length);
  for (const records of [ofTasks, ofBenchmark]) assert.ok(records.some(({ passed }) => passed));
});

test("init overwrites nothing, writes through no link, and adds what is missing", async () => {
  const own = { "models.json": "mine", "cases.jsonl": "", "schemas/task.schema.json": "mine too" };
  const space = workspace(own);
  fs.symlinkSync("elsewhere.yaml", space.at("benchmark.yaml"));
  const { code, stdout } = await space.cli("init");
  assert.equal(code, 0);
  for (const [name, text] of Object.entries(own)) assert.equal(space.read(name), text);
  assert.equal(fs.existsSync(space.at("elsewhere.yaml")), false);
  assert.deepEqual(tasksIn(space.folder), tasksIn(scaffold.folder));
  assert.match(stdout, /kept +models\.json/);
});

test("each scaffolded file points at its schema", () => {
  const schemaOf = (file) => path.resolve(path.dirname(file), readJson(file).$schema);
  assert.equal(schemaOf(scaffold.at("models.json")), scaffold.at("schemas/models.schema.json"));
  for (const name of tasksIn(scaffold.folder)) {
    assert.equal(schemaOf(scaffold.at("tasks", name)), scaffold.at("schemas/task.schema.json"));
  }
  assert.match(scaffold.read("benchmark.yaml"), /\$schema=schemas\/benchmark\.schema\.json/);
});

test("the schemas accept the scaffolded and the shipped files", () => {
  const assertFits = (kind, value, name) => assert.deepEqual(faultsIn(kind, value), [], name);
  assertFits("benchmark", YAML.parse(scaffold.read("benchmark.yaml")), "benchmark.yaml");
  for (const folder of [scaffold.folder, ROOT]) {
    assertFits("models", readJson(folder, "models.json"), "models.json");
    for (const name of tasksIn(folder)) assertFits("task", readJson(folder, "tasks", name), name);
  }
});

const task = (fields) => ["task", { prompt: "p", ...fields }];
const benchmark = (fields) => ["benchmark", { models: ["a"], prompt: "p", dataset: "d.csv", ...fields }];

test("the schemas accept every form that loads", () => {
  const forms = [
    task({ dataset: { path: "d.csv" } }),
    task({ checker: { type: "contains", value: ["a", 1] } }),
    task({ checker: { type: "numeric", value: "{{ total }}" }, dataset: "d.csv" }),
    task({ examples: { pass: ["a", { tool_calls: [{ name: "f" }] }] } }),
    benchmark({}),
    benchmark({ models: [{ name: "n", model: "a/b" }], prompt: { user: "p" }, graders: [{ type: "exact" }] }),
  ];
  assert.deepEqual(
    forms.filter((form) => !fits(...form)),
    [],
  );
});

test("the schemas accept a value that a row or a file gives", () => {
  assert.ok(fits("task", { dataset: "chats.jsonl", messages: "{{ input }}" }));
  assert.ok(fits("task", { prompt: "p", checker: { type: "python_tests", test_code: { file: "check.py" } } }));
  assert.ok(!fits("task", { messages: "hello" }));
});

test("the schemas reject a misspelt key at any depth", () => {
  const misspelt = [
    task({ cheker: {} }),
    task({ params: { temprature: 0 } }),
    task({ checker: { type: "contians", value: "a" } }),
    task({ checker: { type: "all", checks: [{ type: "exact", valeu: "a" }] } }),
    task({ tools: [{ name: "f", reslt: 1 }] }),
    task({ examples: { pass: [{ txt: "a" }] } }),
    ["models", { a: { model: "a/b", provider_ordr: [] } }],
    benchmark({ grader: [] }),
    benchmark({ graders: [{ type: "numeric", tolerence: 1 }] }),
    benchmark({ models: [{ modle: "a/b" }] }),
    benchmark({ prompt: { user: "p", sytem: "s" } }),
    benchmark({ dataset: { pth: "d.csv" } }),
  ];
  assert.deepEqual(
    misspelt.filter((form) => fits(...form)),
    [],
  );
});

test("in a project that has a .gitignore, init adds .env to it, once", async () => {
  const space = workspace({ ".gitignore": "dist", ".env": "KEY=1" });
  for (const _ of [1, 2]) assert.match((await space.cli("init")).stdout, /models --shortlist --add/);
  assert.equal(space.read(".gitignore"), "dist\n/.env\n");
  const git = (...args) => execFileSync("git", args, { cwd: space.folder, encoding: "utf8", stdio: "pipe" });
  git("init");
  assert.equal(git("check-ignore", ".env"), ".env\n");
});
