import assert from "node:assert/strict";
import test from "node:test";
import iconv from "iconv-lite";
import { assertFaults, echoed, filesFor, refused } from "../support/input.ts";
import { pingTasks } from "../support/workspace.ts";

const taskFile = (name, content) => ({ [`tasks/${name}.json`]: content });

test("a task file reads the same with comments, trailing commas and in any usual encoding", async (t) => {
  const prompt = "Zoë’s café charges €5 for a crème brûlée – is that the price of the dessert? // not a comment";
  const clean = `${JSON.stringify({ prompt, checker: { type: "contains", value: "crème" } }, null, 2)}\n`;
  const forms = {
    clean,
    comments: `// why\n${clean.replace('"checker"', '/* how */ "checker"')}// end`,
    commas: clean.replace('"crème"\n  }', '"crème",\n  },'),
    crlf: clean.replaceAll("\n", "\r\n"),
    mark: `\ufeff${clean}`,
    utf16le: iconv.encode(clean, "utf16le", { addBOM: true }),
    utf16be: iconv.encode(clean, "utf16be", { addBOM: true }),
    windows: iconv.encode(clean, "windows-1252"),
  };
  const { sent, status, tasks } = await echoed(t, filesFor(forms, taskFile));
  for (const name of Object.keys(forms)) assert.deepEqual([name, sent[name], status[name]], [name, prompt, "pass"]);
  assert.equal(new Set(tasks.map(({ hash }) => hash)).size, 1);
});

test("models.json may have a byte-order mark, comments and trailing commas", async (t) => {
  const models = '\ufeff{\r\n  // cheap\r\n  "alpha": { "model": "acme/alpha-1", },\r\n}\r\n';
  const { server } = await echoed(t, { ...pingTasks(1), "models.json": models });
  assert.equal(server.calls[0].model, "acme/alpha-1");
});

test("only visible .json files directly in tasks/ are tasks, named after the file unless they have an id", async (t) => {
  const { sent, status } = await echoed(t, {
    "tasks/v1.2.json": { prompt: "one", meta: { anything: [1] } },
    "tasks/file.json": { id: "own", prompt: "two", expected: "two", checker: { type: "exact" } },
    "tasks/from-list.json": { dataset: "rows.json", prompt: "{{ q }}" },
    "tasks/rows.json": [{ q: "three" }],
    "tasks/._file.json": "\0\x05",
    "tasks/notes.md": "{",
    "tasks/old/draft.json": "{",
  });
  assert.deepEqual(sent, { "v1.2": "one", own: "two", "from-list/1": "three" });
  assert.deepEqual(status, { "v1.2": "unscored", own: "pass", "from-list/1": "unscored" });
});

test("system and messages are sent in order, and a task's params override the model's for that task only", async (t) => {
  const messages = [
    { role: "user", content: "hi" },
    { role: "assistant", content: "hello" },
    { role: "user", content: "talk" },
  ];
  const { server } = await echoed(t, {
    "models.json": { alpha: { model: "acme/alpha-1", max_tokens: 50, sampling: { temperature: 1, seed: 7 } } },
    "tasks/a.json": { system: "Be brief.", messages, params: { temperature: 0, max_tokens: 9 } },
    "tasks/b.json": { prompt: "plain" },
  });
  const bodyOf = (prompt) => server.calls.find((call) => call.prompt === prompt).body;
  const settings = ({ temperature, seed, max_tokens }) => [temperature, seed, max_tokens];
  assert.deepEqual(bodyOf("talk").messages, [{ role: "system", content: "Be brief." }, ...messages]);
  assert.deepEqual(settings(bodyOf("talk")), [0, 7, 9]);
  assert.deepEqual(settings(bodyOf("plain")), [1, 7, 50]);
});

test("a number that a text checker wants is matched as it was typed", async (t) => {
  const task = (prompt, type, number) => `{"prompt": "${prompt}", "checker": {"type": "${type}", "value": ${number}}}`;
  const { status } = await echoed(t, {
    "tasks/version.json": task("3.10", "exact", "3.10"),
    "tasks/other.json": task("Python 3.12", "contains", "3.10"),
    "tasks/long.json": task("12345678901234567891", "contains", "12345678901234567891"),
  });
  assert.deepEqual(status, { version: "pass", other: "fail", long: "pass" });
});

test("one broken file stops the run before any call, and only it is named", async (t) => {
  const stderr = await refused(t, { ...pingTasks(1), "tasks/broken.json": "{" });
  assert.match(stderr, /^tasks\/broken\.json:1:2: invalid JSON[^\n]*\n$/);
});

test("every task file's faults are listed at once, by file, line and cause", async (t) => {
  const checked = (checker) => ({ prompt: "p", checker });
  const cases = {
    empty: ["", /:1:1: invalid JSON/],
    comma: ['{\n  "prompt": "p"\n  "category": "c"\n}', /:3:3: invalid JSON: comma expected/],
    crlf: ['{\r\n  "prompt": "p",\r\n  "category": 5\r\n}', /:3:3: "category".*string/],
    twice: ['{\n  "prompt": "a",\n  "prompt": "b"\n}', /:3:3: "prompt" is given twice/],
    two: ['{"prompt": "a"}\n{"prompt": "b"}', /:2:1: invalid JSON/],
    list: [[{ prompt: "p" }], /:1:1: .*object/],
    null: ["null", /:1:1: .*object/],
    binary: [Buffer.from([0x50, 0x4b, 3, 4, 0xff, 0xfe, 0, 0x81]), /invalid JSON|not text/],
    key: [{ prompt: "p", cheker: {} }, /:3:3: unknown key "cheker"\. Did you mean "checker"\?/],
    silent: [{ category: "c" }, /needs either "prompt" or "messages"/],
    both: [{ prompt: "p", messages: [{ role: "user", content: "m" }] }, /either "prompt" or "messages"/],
    blank: [{ prompt: " " }, /:2:3: the prompt is empty/],
    role: [{ messages: [{ role: "human", content: "m" }] }, /:4:7: "role".*"user"/],
    type: [checked({ type: "contians", value: "x" }), /:4:5: .*"contians"\. Did you mean "contains"\?/],
    inherited: [checked({ type: "constructor" }), /unknown checker type "constructor"/],
    untyped: [checked({ value: "x" }), /"type" is missing/],
    inner: [checked({ type: "all", checks: [{ type: "exact", valeu: "x" }] }), /:8:9: .*Did you mean "value"\?/],
    hollow: [checked({ type: "all", checks: [] }), /"checks"/],
    valueless: [checked({ type: "contains" }), /no "value"/],
    pattern: [checked({ type: "regex", pattern: "(" }), /:5:5: "pattern" cannot be used/],
    tool: [checked({ type: "tool_called", tool: "find" }), /"find" is not among the task's tools/],
    param: [{ prompt: "p", params: { temprature: 0 } }, /:4:5: .*Did you mean "temperature"\?/],
    several: [{ prompt: 1, refusal: "no", checker: { type: "nope" } }, /"prompt".*\n.*"refusal".*\n.*"nope"/],
    same2: [{ id: "same1", prompt: "p" }, /"same1" is already used by tasks\/same1\.json/],
  };
  const files = filesFor(cases, (name, [content]) => taskFile(name, content));
  assertFaults(await refused(t, { ...files, "tasks/same1.json": { prompt: "p" } }), cases);
});

test("the faults of models.json are listed together with those of the tasks, and repeat no key", async (t) => {
  const entries = [
    ['{"model": "a/b", "provider_ordr": ["a"]}', /Did you mean "provider_order"\?/],
    ['{"model": "a/b", "provider": "opnai"}', /Did you mean "openai"\?/],
    ['{"enabled": false}', /"model" is missing/],
    ['{"model": "m", "provider": "openai_compat"}', /"base_url" is missing/],
    ['{"model": "m", "provider": "openai_compat", "base_url": "localhost/v1"}', /"base_url" must be an http/],
    ['{"model": "a/b", "enabled": "false"}', /"enabled".*boolean/],
    ['{"model": "a/b", "price": {"input": 1}}', /"output" is missing/],
    ['{"model": "a/b", "api_key_env": "sk-made-up-secret"}', /not the key itself/],
    ['"a/b"', /object/],
  ];
  const models = `{\n${entries.map(([entry], index) => `"m${index}": ${entry}`).join(",\n")}\n}`;
  const stderr = await refused(t, { "models.json": models, "tasks/broken.json": "{" });
  const lines = stderr.split("\n");
  for (const [index, [, cause]] of entries.entries()) {
    assert.match(lines.find((line) => line.startsWith(`models.json:${index + 2}:`)) ?? "", cause);
  }
  assert.match(stderr, /tasks\/broken\.json:1/);
  assert.doesNotMatch(stderr, /sk-made-up-secret/);
});

test("a folder with no tasks and no enabled model says how to get both", async (t) => {
  const stderr = await refused(t, { "models.json": {} });
  assert.match(stderr, /no task files.*init/);
  assert.match(stderr, /no model is enabled.*--models/);
});
