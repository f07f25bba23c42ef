import assert from "node:assert/strict";
import test from "node:test";
import { echoed, filesFor, refusalOf } from "../support/input.ts";
import { byTask } from "../support/results.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, LIBRARY_URL, OWN_PROCESS, pingTasks, workspace } from "../support/workspace.ts";

const taskOf = (name, checker) => ({ [`tasks/${name}.json`]: { prompt: name, checker } });

test("a plug-in that imports the package adds a provider and a checker, and rescore finds it again", async () => {
  const space = workspace({
    "house.mjs": `import "${LIBRARY_URL}";
      export const providers = {
        parrot: async ({ model, messages, params, options, trial }) =>
          ({ text: [options.prefix, model, messages[0].content, params.seed, trial].join(" "), cost_usd: 0.25 }),
      };
      export const checkers = { words: (check, answer) => answer.text.split(" ").length === check.value };`,
    "models.json": { polly: { provider: "parrot", model: "grey", options: { prefix: "Hi" }, sampling: { seed: 7 } } },
    ...taskOf("given", { type: "words", value: 6 }),
    "tasks/nested.json": { prompt: "nested", expected: 5, checker: { type: "all", checks: [{ type: "words" }] } },
  });
  const wanted = { given: ["Hi grey given 7 1", "fail", 0.25], nested: ["Hi grey nested 7 1", "pass", 0.25] };
  for (const args of [
    ["--plugin", space.at("house.mjs")],
    ["rescore", "latest"],
  ]) {
    const { code, stderr } = await space.cli(...args);
    assert.equal(code, 0, stderr);
    assert.deepEqual(
      byTask(space.records(), ({ text, status, cost_usd }) => [text, status, cost_usd]),
      wanted,
    );
    assert.ok(!space.readRun("run.json").includes(space.folder), "an absolute path is stored");
  }
});

test("package.json names plug-ins: modules, CommonJS files and packages", async (t) => {
  const { status } = await echoed(t, {
    "package.json": { quillbench: { plugins: ["./default.mjs", "common.cjs", "house-rules"] } },
    "default.mjs": "export default { checkers: { a: () => true } };",
    "common.cjs": "module.exports = { checkers: { b: () => true } };",
    "node_modules/house-rules/package.json": { type: "module", exports: "./main.js" },
    "node_modules/house-rules/main.js": "export const checkers = { c: () => true };",
    ...taskOf("all", { type: "all", checks: [{ type: "a" }, { type: "b" }, { type: "c" }] }),
  });
  assert.deepEqual(status, { all: "pass" });
});

test("a package in the workspace that exports for import only is found", async (t) => {
  const files = {
    "node_modules/house-rules/package.json": { type: "module", exports: { ".": { import: "./main.js" } } },
    "node_modules/house-rules/main.js": "export const checkers = { c: () => true };",
    ...taskOf("one", { type: "c" }),
  };
  assert.deepEqual((await echoed(t, files, "--plugin", "house-rules")).status, { one: "pass" });
});

test("a checker gives a boolean, a score or a verdict; anything else is an error that keeps the answer", async (t) => {
  const cases = {
    no: [false, ["fail", 0]],
    half: [0.5, ["fail", 0.5]],
    verdict: [{ passed: true, score: 0.5, detail: "near" }, ["pass", 0.5]],
    high: [7, ["error", null]],
    word: ["yes", ["error", null]],
    nothing: [undefined, ["error", null]],
    throws: ["throw", ["error", null]],
  };
  const files = {
    "models.json": catalog("alpha"),
    "house.mjs": `export const checkers = { async told({ gives }, answer) {
      answer.text = "edited";
      if (gives === "throw") throw new Error("it broke");
      return gives;
    } };`,
    ...filesFor(cases, (name, [gives]) => taskOf(name, { type: "told", gives })),
  };
  const space = workspace(files, await standIn(t));
  assert.equal((await space.cli("--plugin", "house.mjs")).code, 3);
  assert.deepEqual(
    byTask(space.records(), ({ text, status, score }) => [text, status, score]),
    filesFor(cases, (name, [, wanted]) => ({ [name]: ["pong", ...wanted] })),
  );
  const why = byTask(space.records(), ({ check_detail, error }) => check_detail ?? error);
  assert.equal(why.verdict, "near");
  assert.match(why.throws, /it broke/);
});

test("a checker that never settles does not end the run as a success", async () => {
  const files = {
    "models.json": { sim: { provider: "mock" } },
    "house.mjs": "export const checkers = { stuck: () => new Promise(() => {}) };",
    ...taskOf("one", { type: "stuck" }),
  };
  const { code } = await workspace(files).start(["--plugin", "house.mjs", "--timeout", "1", "--fail-under", "1"]).ended;
  assert.equal(code, 3);
});

test("a provider's failure is that trial's error, and is retried only if it asks", async () => {
  const space = workspace({
    "models.json": { own: { provider: "moody" } },
    "house.mjs": `let isBusy = true;
      const replies = {
        busy() {
          if (!isBusy) return "<think>hm</think>pong";
          isBusy = false;
          throw Object.assign(new Error("busy"), { retry: true });
        },
        broken: () => Promise.reject(new Error("it broke")),
        empty: () => undefined,
        shape: () => ({ text: 42 }),
      };
      export const providers = { moody: ({ messages }) => replies[messages[0].content]() };`,
    ...filesFor({ busy: 0, broken: 0, empty: 0, shape: 0 }, (name) => taskOf(name, { type: "exact", value: "pong" })),
  });
  assert.equal((await space.cli("--plugin", "./house.mjs", "--retries", "1")).code, 3);
  assert.deepEqual(
    byTask(space.records(), ({ status, attempts }) => `${status} ${attempts}`),
    { busy: "pass 2", broken: "error 1", empty: "error 2", shape: "error 1" },
  );
  const errors = byTask(space.records(), ({ error }) => error);
  assert.match(errors.broken, /it broke/);
  assert.match(errors.shape, /^[^\n]*text[^\n]*$/, "one line that names the field");
});

test("a plug-in that cannot be used is refused by name", async (t) => {
  const server = await standIn(t);
  const space = workspace({ ...pingTasks(1), "models.json": catalog("alpha") }, server);
  for (const [text, cause] of [
    [undefined, /cannot be loaded/],
    ["export const checkers = {", /cannot be loaded/],
    ["export const checker = { a: () => true };", /exports neither/],
    ["export const checkers = { a: true };", /"a" must be a function/],
  ]) {
    if (text) space.write({ "house.mjs": text });
    const stderr = await refusalOf(space, server, ["--plugin", "./house.mjs"], OWN_PROCESS);
    assert.match(stderr, /^plug-in \.\/house\.mjs: /);
    assert.match(stderr, cause);
  }
});

test("a plug-in's name wins over a built-in one, with a notice", async () => {
  const space = workspace({
    ...pingTasks(1, { checker: { type: "exact", value: "PONG" } }),
    "models.json": { web: { provider: "http" }, tool: { provider: "command" } },
    "house.mjs": `export const providers = { http: () => "pong", command: () => "ping" };
      export const checkers = { exact: ({ value }, { text }) => text.toUpperCase() === value };`,
  });
  const { code, stderr } = await space.cli("--plugin", "./house.mjs");
  assert.equal(code, 0, stderr);
  const statuses = space.records().map(({ model, status }) => `${model} ${status}`);
  assert.deepEqual(statuses.sort(), ["tool fail", "web pass"]);
  for (const name of ["http", "command", "exact"]) assert.match(stderr, new RegExp(`replaces the built-in "${name}"`));
});

test("a user's own code is asked again in each run, unless the run is resumed or its entry says cache", async () => {
  const space = workspace({
    ...pingTasks(1),
    "models.json": { app: { provider: "own" }, cached: { provider: "own", cache: true } },
    "house.mjs": "export const providers = { own: () => process.env.REPLY };",
  });
  const exitOf = async (REPLY, ...args) =>
    (await space.cli("--plugin", "./house.mjs", "--fail-under", "1", ...args, { env: { REPLY } })).code;
  assert.equal(await exitOf("pong"), 0);
  assert.equal(await exitOf("broken", "--resume", "latest"), 0);
  assert.equal(await exitOf("broken", "--models", "cached"), 0);
  assert.equal(await exitOf("broken", "--models", "app"), 1);
});
