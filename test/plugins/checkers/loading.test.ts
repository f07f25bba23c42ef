import assert from "node:assert/strict";
import { test } from "node:test";
import { withCases } from "../../support/cases.ts";
import { each } from "../../support/checking.ts";
import { byTask } from "../../support/results.ts";
import { standIn } from "../../support/stand-in.ts";
import { catalog, workspace } from "../../support/workspace.ts";

const numeric = (value, tolerance = undefined) => ({ type: "numeric", value, tolerance });

test("a checker with no value uses the task's expected", async (t) => {
  const cases = {
    numeric: { checker: { type: "numeric" }, expected: "1,200", reply: "It is $1200." },
    zero: { checker: { type: "numeric" }, expected: 0, reply: "0 remain." },
    choice: { checker: { type: "choice" }, expected: "D", reply: "**Answer:** (D)" },
    exact: { checker: { type: "exact" }, expected: false, reply: "false" },
    list: { checker: { type: "contains" }, expected: ["red", "blue"], reply: "Blue and red." },
    nested: { checker: { type: "all", checks: [{ type: "numeric" }] }, expected: 5, reply: "5" },
    "own-value": { checker: numeric(6), expected: 5, reply: "6" },
    "own-values": { checker: { type: "not_contains", values: ["Oslo"] }, expected: "Bern", reply: "Bern" },
  };
  const { run } = await withCases(t, { ...cases, wrong: { ...cases.list, reply: "Red." } });
  assert.deepEqual((await run()).statuses, { ...each(cases, "pass"), wrong: "fail" });
});

test("expected values reach their checkers as a file spells them", async (t) => {
  const task = (type, dataset) => ({ prompt: "{{ reply }}", checker: { type }, dataset });
  const files = {
    "models.json": catalog("alpha"),
    "tasks/long.json": '{"prompt": "9007199254740992", "checker": {"type": "numeric", "value": 9007199254740993}}',
    "tasks/id.json":
      '{"prompt": "[[9007199254740993]]", "checker": {"type": "json_fields", "value": [[9007199254740993]]}}',
    "tasks/worked.json": task("numeric", "worked.csv"),
    "tasks/worked.csv": 'reply,expected\n400,"She buys them, all of them.\n#### 1,400"\n1400,"In all\n#### 1,400"\n',
    "tasks/label.json": task("short_answer", "label.csv"),
    "tasks/label.csv": "reply,expected\nBilling.,billing\n7,007\n",
    "tasks/fields.json": task("json_fields", "fields.csv"),
    "tasks/fields.csv": 'reply,expected\n"{""total"": 12.5}","{""total"": 12.50}"\n',
  };
  const space = workspace(files, await standIn(t, ({ prompt }) => prompt));
  const { code, stderr } = await space.cli();
  assert.equal(code, 0, stderr);
  assert.deepEqual(
    byTask(space.records(), ({ passed }) => passed),
    {
      long: false,
      id: true,
      "worked/1": false,
      "worked/2": true,
      "label/1": true,
      "label/2": false,
      "fields/1": true,
    },
  );
});

test("a value or schema that no answer could be checked against is refused before any call", async (t) => {
  const cases = {
    words: { checker: numeric("about five") },
    "negative-tolerance": { checker: numeric(5, -1) },
    "two-letters": { checker: { type: "choice", value: "AB" } },
    "schema-type": { checker: { type: "json_schema", schema: { properties: { a: { type: "int" } } } } },
    "schema-pattern": { checker: { type: "json_schema", schema: { pattern: "(" } } },
    "schema-reference": { checker: { type: "json_schema", schema: { $ref: "#/$defs/missing" } } },
  };
  const { run, server } = await withCases(t, cases);
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  const unreported = Object.keys(cases).filter((id) => !stderr.includes(`tasks/${id}.json`));
  assert.deepEqual(unreported, []);
});

test("reasoning is stored apart and never checked", async (t) => {
  const checker = { type: "not_contains", value: "Oslo" };
  const { run } = await withCases(t, {
    field: { checker, reply: { reasoning: "maybe Oslo", text: "Bern" } },
    tags: { checker, reply: "<think>maybe Oslo</think>\n\nBern" },
    answer: { checker, reply: { reasoning: "maybe Bern", text: "Oslo" } },
  });
  const { statuses, records } = await run();
  assert.deepEqual(statuses, { field: "pass", tags: "pass", answer: "fail" });
  assert.deepEqual([records.field.reasoning, records.tags.reasoning], ["maybe Oslo", "maybe Oslo"]);
});

test("a text checker with nothing to look for is refused before any call", async (t) => {
  const cases = {
    "no-value": { checker: { type: "not_contains" } },
    "empty-list": { checker: { type: "not_contains", values: [] } },
    "empty-term": { checker: { type: "contains", value: "" } },
    "empty-pattern": { checker: { type: "regex", pattern: "" } },
    "nested-no-value": { checker: { type: "all", checks: [{ type: "contains" }] } },
    "mistyped-option": { checker: { type: "contains", value: "a", wholeword: true } },
  };
  const { run, server } = await withCases(t, cases);
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  for (const id of Object.keys(cases)) assert.match(stderr, new RegExp(`tasks/${id}\\.json`));
  assert.match(stderr, /whole_word/);
});

const tools = [{ name: "lookup", description: "Finds a city.", parameters: { type: "object" } }];

test("a streamed call with reasoning and no text is graded on the call alone", async (t) => {
  const checks = [
    { type: "tool_called", tool: "lookup", args: { city: "Bern" } },
    { type: "not_contains", value: "Oslo" },
  ];
  const task = { tools, checker: { type: "all", checks } };
  const { run } = await withCases(t, {
    right: { ...task, reply: { reasoning: "maybe Oslo", calls: [["lookup", { city: "Bern" }]] } },
    wrong: { ...task, reply: { reasoning: "maybe Bern", calls: [["lookup", { city: "Rome" }]] } },
  });
  assert.deepEqual((await run()).statuses, { right: "pass", wrong: "fail" });
});

test("a checker that names a tool the task does not offer is refused", async (t) => {
  const { run, server } = await withCases(t, { typo: { tools, checker: { type: "tool_not_called", tool: "lokup" } } });
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  assert.match(stderr, /tasks\/typo\.json.*lokup/);
});

test("a pattern that cannot be translated is refused by file and line, before any call", async (t) => {
  const { run, server } = await withCases(t, { odd: { checker: { type: "regex", pattern: "(a)?(?(1)b|c)" } } });
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  assert.match(stderr, /tasks\/odd\.json:5:\d+.*not supported/);
});

test("a catastrophic pattern costs one trial and keeps the paid answer", async (t) => {
  const [checker, reply] = [{ type: "regex", pattern: "^(a+)+$" }, `${"a".repeat(60)}!`];
  const { run, server, space } = await withCases(t, {
    endless: { checker: { ...checker, negate: true }, reply },
    later: { checker, reply: "aaa" },
  });
  const { code, statuses, records } = await run(["--concurrency", "1"]);
  assert.deepEqual([code, statuses], [3, { endless: "error", later: "pass" }]);
  const { text, passed, cost_usd, error } = records.endless;
  assert.deepEqual({ text, passed, cost_usd }, { text: reply, passed: null, cost_usd: 0.001 });
  assert.match(error, /timed out/);

  space.write({ "tasks/endless.json": { prompt: "endless", checker: { type: "regex", pattern: "^a+!$" } } });
  assert.deepEqual((await run(["rescore", "latest"])).statuses, { endless: "pass", later: "pass" });
  assert.equal(server.calls.length, 2);
});
