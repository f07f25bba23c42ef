import assert from "node:assert/strict";
import test from "node:test";
import { assertFaults, datasetTask, echoed, filesFor, refused } from "../../../support/input.ts";
import { jsonLines } from "../../../support/results.ts";

/** A task for each case, which is [prompt, row, ...]. A row may be given as its line of JSON. */
const tasksFor = (cases) =>
  filesFor(cases, (name, [prompt, row]) =>
    datasetTask(name, "jsonl", typeof row === "string" ? row : jsonLines(row), { prompt }),
  );

async function assertSent(t, cases) {
  const { sent } = await echoed(t, tasksFor(cases));
  assert.deepEqual(
    sent,
    filesFor(cases, (name, [, , wanted]) => ({ [`${name}/1`]: wanted })),
  );
}

test("a row's values are written once, as text", (t) =>
  assertSent(t, {
    braces: ["Fix: {{src}}", { src: "a {{b}} {# c $& d", b: "no" }, "Fix: a {{b}} {# c $& d"],
    tags: ["{{ a }}{{ b }}", { a: "{% if x %}{", b: "{ a }}" }, "{% if x %}{{ a }}"],
    html: ["{{ q }}", { q: `<b>"it's" & more</b>` }, `<b>"it's" & more</b>`],
    objects: ["{{ o }} {{ l }} [{{ n }}]", { o: { a: 1 }, l: [1, "b"], n: null }, '{"a":1} [1,"b"] []'],
    input: ["{{ q }} {{ input.q }} {{ expected }} {{ id }}", { id: 1, input: { q: "a" }, expected: "e" }, "a a e 1"],
    names: ["{{ first_name }} {{ größe }}", { "First Name": "Ann", Größe: "M" }, "Ann M"],
    builtin: ["{{ range }} {{ loop }} {{ constructor }}", { range: "r", loop: "l", constructor: "c" }, "r l c"],
  }));

test("templates have if, for, default and raw", (t) =>
  assertSent(t, {
    if: ["{% if n > 2 %}many{% elif n %}few{% else %}none{% endif %}", { n: 1 }, "few"],
    for: ["{% for x in xs %}{{ loop.index }}={{ x.v }};{% endfor %}", { xs: [{ v: "a" }, { v: "b" }] }, "1=a;2=b;"],
    pairs: ["{% for k, v in o %}{{ k }}:{{ v }};{% endfor %}", { o: { A: "x", B: "y" } }, "A:x;B:y;"],
    default: ['{{ hint | default("none") }} {{ input.tip | default("-") }}', { input: {} }, "none -"],
    raw: ["{% raw %}{{ kept }}{% endraw %} {{ q }}", { q: "a" }, "{{ kept }} a"],
    json: ['Reply as {"a": {"b": {{ n }}}}', { n: 1 }, 'Reply as {"a": {"b": 1}}'],
  }));

test("every documented filter works", (t) => {
  const row = { text: "ab cd", list: [3, 1, 2], number: -1.26 };
  const results = {
    number: { abs: "1.26", "round(1)": "-1.3", int: "-1", float: "-1.26", string: "-1.26" },
    list: { first: "3", last: "2", length: "3", 'join("-")': "3-1-2", reverse: "[2,1,3]", sort: "[1,2,3]", sum: "6" },
    text: {
      ...{ capitalize: "Ab cd", title: "Ab Cd", upper: "AB CD", lower: "ab cd", trim: "ab cd", wordcount: "2" },
      ...{ dump: '"ab cd"', escape: "ab cd", safe: "ab cd", urlencode: "ab%20cd", 'replace("b", "$&")': "a$& cd" },
      ...{ "truncate(3)": "ab...", "indent(2)": "ab cd", "list | first": "a" },
    },
  };
  const cases = Object.entries(results).flatMap(([name, filters]) =>
    Object.entries(filters).map(([filter, wanted]) => [
      filter.split(/\W/)[0],
      [`{{ ${name} | ${filter} }}`, row, wanted],
    ]),
  );
  return assertSent(t, Object.fromEntries(cases));
});

test("a JSON number is a number however it is spelled", (t) =>
  assertSent(t, {
    sum: ["{{ a + b }}", '{"a": 2.0, "b": 3}', "5"],
    total: ["{{ a + b }}", '{"a": 1.50, "b": 0.25}', "1.75"],
    zero: ["{% if discount %}some{% else %}none{% endif %}", '{"discount": 0.0}', "none"],
  }));

test("an object prints as JSON also through join, string and ~", (t) =>
  assertSent(t, {
    join: ['{{ list | join(" ") }}', { list: [{ a: 1 }, { b: 2 }] }, '{"a":1} {"b":2}'],
    string: ["{{ o | string }}", { o: { a: 1 } }, '{"a":1}'],
    concat: ['{{ "is " ~ o }}', { o: { a: 1 } }, 'is {"a":1}'],
  }));

test("without a dataset nothing is a template", async (t) => {
  const prompt = `echo $\{#a[@]} {{ b }} {% c %}`;
  const { sent, status } = await echoed(t, {
    "tasks/plain.json": { prompt, checker: { type: "contains", value: "{{ b }}" } },
  });
  assert.deepEqual([sent.plain, status.plain], [prompt, "pass"]);
});

test("system, messages, checker and criteria are filled from the row", async (t) => {
  const { server, tasks, status } = await echoed(
    t,
    datasetTask("all", "csv", "who,q\nAnn,ping\n", {
      prompt: undefined,
      system: "Serve {{ who }}.",
      messages: [{ role: "user", content: "{{ q }}!" }],
      checker: { type: "all", checks: [{ type: "contains", values: ["{{ q }}"] }] },
      rubric: { criteria: ["Greets {{ who }}"] },
    }),
  );
  assert.deepEqual(server.calls[0].body.messages, [
    { role: "system", content: "Serve Ann." },
    { role: "user", content: "ping!" },
  ]);
  assert.deepEqual([status["all/1"], tasks[0].rubric.criteria], ["pass", ["Greets Ann"]]);
});

test("a row's value is literal inside a pattern", async (t) => {
  const odd = "(?i) C++ [a-z] \\d {2} $5 ^|# é";
  const rows = jsonLines(
    { id: "same", q: odd, term: odd },
    { id: "dot", q: "1x5", term: "1.5" },
    { id: "star", q: "anything", term: ".*" },
  );
  const schema = { properties: { v: { pattern: "^{{ term }}$" } } };
  const inSchema = jsonLines({ q: '{"v": "a-b c.d"}', term: "a-b c.d" }, { q: '{"v": "axb"}', term: "a.b" });
  const { status } = await echoed(t, {
    ...datasetTask("regex", "jsonl", rows, { checker: { type: "regex", pattern: "^{{ term | safe }}$" } }),
    ...datasetTask("schema", "jsonl", inSchema, { checker: { type: "json_schema", schema } }),
  });
  assert.deepEqual(status, {
    ...{ "regex/same": "pass", "regex/dot": "fail", "regex/star": "fail" },
    ...{ "schema/1": "pass", "schema/2": "fail" },
  });
});

test("a tool's argument that is named pattern is not escaped", async (t) => {
  const checker = { type: "tool_called", tool: "glob", args: { pattern: "{{ q }}" } };
  const { tasks } = await echoed(t, datasetTask("find", "csv", "q\n*.ts\n", { tools: [{ name: "glob" }], checker }));
  assert.deepEqual(tasks[0].checker.args, { pattern: "*.ts" });
});

test("a missing variable is an error that names file, row and variable, wherever it stands", async (t) => {
  const prompts = {
    plain: "{{ hint }}",
    filter: "{{ hint | upper }}",
    argument: '{{ q | replace("a", hint) }}',
    if: "{% if hint %}a{% endif %}b",
    for: "{% for x in hint %}a{% endfor %}b",
    member: "{{ input.hint | trim }}",
  };
  const rows = jsonLines({ q: "a", hint: "h", input: { hint: "h" } }, { q: "a", input: {} });
  const cases = filesFor(prompts, (name, prompt) => ({ [name]: [prompt, rows, /\.jsonl:2: .*no variable "hint"/] }));
  assertFaults(await refused(t, tasksFor(cases)), cases);
});

test("a template that calls, loads or reaches beyond its row is refused", async (t) => {
  const row = { q: "a" };
  const cases = {
    call: ['{{ range.constructor("return 1")() }}', row, /cannot call/],
    method: ["{{ q.toUpperCase() }}", row, /cannot call/],
    argument: ["{{ q | default(range(2)) }}", row, /cannot call/],
    unreached: ["{% if false %}{{ q() }}{% endif %}a", row, /cannot call/],
    include: ['{% include "models.json" %}', row, /only variables, filters, if and for/],
    macro: ["{% macro m() %}{% endmacro %}a", row, /only variables/],
    regex: ['{{ q | replace(r/a/, "b") }}', row, /only variables/],
    inherited: ["{{ q.constructor }}", row, /no variable "constructor"/],
    global: ["{{ process.version }}", row, /no variable "process"/],
    filter: ["{{ q | uper }}", row, /Did you mean "upper"\?/],
    unclosed: ["{{ q", row, /unclosed\.json:3:3: \w/],
    endless: ["{% if q %}a", row, /endless\.json:3:3: \w/],
  };
  assertFaults(await refused(t, tasksFor(cases)), cases);
});

test("a text in the place of a loop's variable is refused, not run", async (t) => {
  // nunjucks writes these names into its JavaScript unescaped. If this one runs, it prints a line.
  const prompt = `{% for k, '"+console.log(6*7)+"' in o %}a{% endfor %}`;
  assert.match(await refused(t, tasksFor({ loop: [prompt, { o: { a: 1 } }] })), /tasks\/loop\.json:3:3: /);
});
