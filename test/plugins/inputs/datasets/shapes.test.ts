import assert from "node:assert/strict";
import test from "node:test";
import { assertFaults, datasetTask, echoed, filesFor, refused } from "../../../support/input.ts";
import { byTask, jsonLines } from "../../../support/results.ts";
import { scripted } from "../../../support/scripted.ts";

const cell = (value) => `"${(typeof value === "string" ? value : JSON.stringify(value)).replaceAll('"', '""')}"`;
const csvOf = (row) => `${Object.keys(row)}\n${Object.values(row).map(cell)}\n`;

/** Each case, [row, task, ...], once as JSON and once as a table whose cells hold JSON. */
const inBothForms = (cases) =>
  filesFor(cases, (name, [row, task]) => ({
    ...datasetTask(name, "jsonl", jsonLines(row), task),
    ...datasetTask(`${name}-table`, "csv", csvOf(row), task),
  }));

/** The model repeats `q`. Each case ends with the status that this must get. */
async function assertStatuses(t, cases) {
  const { status, stderr } = await echoed(t, inBothForms(cases));
  assert.deepEqual(
    status,
    filesFor(cases, (name, [, , wanted]) => ({ [`${name}/1`]: wanted, [`${name}-table/1`]: wanted })),
  );
  return stderr;
}
const checking = (type, keys = {}) => ({ checker: { type, ...keys } });
const CHAT = [
  { role: "user", content: "Hi {{ q }}" },
  { role: "assistant", content: "Hello" },
  { role: "user", content: [{ type: "text", text: "Bye" }] },
];

test("a lone variable gives a list, an object or a number to a checker", (t) => {
  const constant = (schema) => checking("json_schema", { schema: { properties: { n: schema } } });
  return assertStatuses(t, {
    banned: [{ q: "4", banned: ["4", "5"] }, checking("not_contains", { values: "{{ banned }}" }), "fail"],
    allowed: [{ q: "6", banned: [4, 5] }, checking("not_contains", { values: "{{ banned }}" }), "pass"],
    among: [{ q: "5", banned: [4, 5] }, checking("not_contains", { values: ["x", "{{ banned }}"] }), "fail"],
    value: [{ q: "b", banned: ["a", "b"] }, checking("not_contains", { value: "{{ banned }}" }), "fail"],
    column: [{ q: "b", expected: ["a", "b"] }, checking("not_contains"), "fail"],
    near: [{ q: "10.4", expected: 10, off: 0.5 }, checking("numeric", { tolerance: "{{ off }}" }), "pass"],
    far: [{ q: "10.6", expected: 10, off: 0.5 }, checking("numeric", { tolerance: "{{ off }}" }), "fail"],
    number: [{ q: '{"n": 4}', n: 4 }, constant({ type: "integer", const: "{{ n }}" }), "pass"],
    code: [{ q: '{"n": "007"}', n: "007" }, constant({ const: "{{ n }}" }), "pass"],
    list: [{ q: '{"n": [1, 2]}', n: [1, 2] }, constant({ const: "{{ n }}" }), "pass"],
    least: [{ q: '{"n": 4}', n: 5 }, constant({ minimum: "{{ n }}" }), "fail"],
    fields: [{ q: '{"a": 1.5}', want: { a: 1.5 } }, { expected: "{{ want }}", ...checking("json_fields") }, "pass"],
    leaves: [{ q: '{"a": [2, 1]}', a: [1, 2] }, { expected: { a: "{{ a }}" }, ...checking("json_fields") }, "pass"],
    whole: [{ q: "a", how: { type: "exact", value: "b" } }, { checker: "{{ how }}" }, "fail"],
  });
});

test("a list of accepted answers passes on any of them, or the user is told", async (t) => {
  const ideal = ["Paris", "City of Light"];
  const accepting = (type, keys) => ({ expected: "{{ ideal }}", ...checking(type, keys) });
  const stderr = await assertStatuses(t, {
    short: [{ q: "City of Light", ideal }, accepting("short_answer"), "pass"],
    wrong: [{ q: "Lyon", ideal }, accepting("short_answer"), "fail"],
    numbers: [{ q: "5", expected: [4, 5] }, checking("short_answer"), "pass"],
    pattern: [{ q: "Paris", ideal }, checking("regex", { pattern: "^{{ ideal }}$" }), "pass"],
    single: [{ q: "Paris", ideal: ["Paris"] }, accepting("exact"), "pass"],
    all: [{ q: "Paris", ideal }, accepting("contains"), "fail"],
    letters: [{ q: "B", ideal: ["B", "D"] }, accepting("choice"), "fail"],
  });
  assert.match(stderr, /all\.json: contains needs all of a row's list.*short_answer/);
  assert.match(stderr, /letters-table\.json: choice needs all/);

  const cases = {
    exact: [{ q: "a", ideal }, accepting("exact"), /exact takes one value.*short_answer.*dump/],
    numeric: [{ q: "a", expected: ["4", "5"] }, checking("numeric"), /numeric takes one value/],
    spans: [{ q: "a", ideal: [{ text: "Paris" }] }, accepting("short_answer"), /must be a text/],
  };
  const faults = await refused(t, inBothForms(cases));
  assertFaults(faults, { ...cases, "exact-table": [/exact takes one value.*safe/], "numeric-table": cases.numeric });
});

test("what was compared as text still is, where a text is all that a checker takes or the task asks for it", async (t) => {
  const { status } = await echoed(t, {
    ...datasetTask("object", "jsonl", '{"q": "{\\"a\\":1.50}", "a": {"a": 1.50}}', {
      expected: "{{ a }}",
      ...checking("exact"),
    }),
    ...datasetTask(
      "dumped",
      "jsonl",
      jsonLines({ q: '["a"]', a: ["a"] }),
      checking("exact", { value: "{{ a | dump }}" }),
    ),
    ...datasetTask("text", "jsonl", jsonLines({ q: '["a"]', expected: '["a"]' }), checking("exact")),
    ...datasetTask("cell", "csv", csvOf({ q: "[1, 2]", expected: "[1, 2]" }), checking("exact")),
    ...datasetTask(
      "marked",
      "csv",
      csvOf({ q: '["a"]', expected: '["a"]' }),
      checking("exact", { value: "{{ expected | safe }}" }),
    ),
  });
  assert.deepEqual(status, {
    "object/1": "pass",
    "dumped/1": "pass",
    "text/1": "pass",
    "cell/1": "pass",
    "marked/1": "pass",
  });
});

test("a row's chat, tools and follow-ups are sent as such, and their texts are no templates", async (t) => {
  const tool = { type: "function", function: { name: "find", description: "Finds {{ q }}" } };
  const rest = { prompt: undefined, tools: "{{ tools }}" };
  const { server } = await echoed(
    t,
    inBothForms({
      messages: [
        { chat: CHAT, tools: [tool] },
        { ...rest, messages: "{{ chat }}" },
      ],
      prompt: [
        { chat: CHAT, tools: [tool] },
        { ...rest, prompt: "{{ chat }}\n" },
      ],
      spliced: [
        { chat: CHAT.slice(1), tools: [tool] },
        { ...rest, messages: [{ role: "user", content: "{% raw %}Hi {{ q }}{% endraw %}" }, "{{ chat }}"] },
      ],
    }),
    "--no-cache",
  );
  assert.deepEqual(
    server.calls.map(({ body }) => [body.messages, body.tools]),
    Array(6).fill([CHAT, [tool]]),
  );

  const talk = await echoed(
    t,
    datasetTask("talk", "csv", csvOf({ q: "one", more: ["two", "three"] }), { follow_ups: "{{ more }}" }),
  );
  assert.deepEqual(
    talk.server.calls.map(({ prompt }) => prompt),
    ["one", "two", "three"],
  );
});

test("a chat is never sent as JSON in silence, nor with the reply that ends it", async (t) => {
  const inText = { inside: [{ chat: CHAT }, { prompt: "Answer: {{ chat }}" }], held: [{ q: { messages: CHAT } }, {}] };
  const meant = datasetTask("meant", "jsonl", jsonLines({ chat: CHAT }), { prompt: "Sum up: {{ chat | dump }}" });
  const { stderr } = await echoed(t, {
    ...inBothForms(inText),
    ...meant,
    ...datasetTask("twice", "jsonl", jsonLines({ q: JSON.stringify(CHAT) })),
  });
  assert.deepEqual(stderr.match(/[\w-]+(?=\.json: a row's chat is sent as JSON)/g), [
    "held-table",
    "held",
    "inside-table",
    "inside",
    "twice",
  ]);

  const cases = {
    answered: [{ q: CHAT.slice(0, 2) }, {}, /ends with the assistant's reply.*`import`/],
    tuning: [{ q: CHAT.slice(0, 2) }, { prompt: undefined, messages: "{{ q }}" }, /ends with the assistant's reply/],
    other: [{ q: [{ from: "human", value: "Hi" }] }, {}, /unknown key "from"/],
  };
  assertFaults(await refused(t, inBothForms(cases)), cases);
});

test("a tool's result and a call's arguments come from the row, and a tool's own braces stay", async (t) => {
  const row = { q: "Stock?", args: { part: "K-12", n: [1, 2] }, stock: { units: 340 } };
  const tools = [{ name: "stock", description: "Like {{ q }} but {{ other }}", result: "{{ stock }}" }];
  const files = inBothForms({
    parts: [row, { tools, ...checking("tool_called", { tool: "stock", args: "{{ args }}" }) }],
  });
  const space = await scripted(t, files, ({ body }) =>
    body.messages.length > 1 ? "Done" : { calls: [["stock", row.args]] },
  );
  const { calls } = await space.run("--no-cache");
  assert.deepEqual(
    space.records().map(({ status }) => status),
    ["pass", "pass"],
  );
  assert.deepEqual(
    calls.flatMap(({ body }) => body.messages[2]?.content ?? []),
    Array(2).fill('{"units":340}'),
  );
  assert.equal(calls[0].body.tools[0].function.description, tools[0].description);
});

test("a row's checker is added to the task's", async (t) => {
  const own = { type: "not_contains", value: "{{ q }}" };
  await assertStatuses(t, {
    both: [{ q: "a", checker: own }, checking("contains", { value: "a" }), "pass"],
    rows: [{ q: "a {{ q }}", checker: own }, checking("contains", { value: "a" }), "fail"],
    tasks: [{ q: "b", checker: own }, checking("contains", { value: "a" }), "fail"],
    alone: [{ q: "4.1", expected: 4, checker: { type: "numeric", tolerance: 0.5 } }, {}, "pass"],
    person: [{ q: "a", checker: "Ann" }, {}, "unscored"],
  });
  const cases = {
    typo: [{ q: "a", checker: { type: "exakt" } }, checking("contains", { value: "a" }), /:1: its checker: .*"exact"/],
    torn: [{ q: "a", checker: '{"type": "exact"' }, {}, /"checker" is not valid JSON/],
  };
  assertFaults(await refused(t, inBothForms(cases)), cases);
});

test("columns named expected.field make an object, whose numbers their column settles", async (t) => {
  const csv =
    'q;Expected.Total;expected.buyer.Name;expected.tags;expected.items.0\na;1,250;Ann;["x"];nail\nb;3,5;;[];nut\n';
  const { tasks } = await echoed(t, datasetTask("bills", "csv", csv, checking("json_fields")));
  assert.deepEqual(
    byTask(
      tasks.map(({ id, checker }) => ({ task: id, ...checker })),
      ({ value }) => value,
    ),
    {
      "bills/1": { total: "1.250", buyer: { Name: "Ann" }, tags: ["x"], items: ["nail"] },
      "bills/2": { total: "3,5", buyer: { Name: null }, tags: [], items: ["nut"] },
    },
  );
  const unsure = datasetTask("unsure", "csv", "q;expected.total\na;1.250\n", checking("json_fields"));
  assert.match(await refused(t, unsure), /row 2: the number "1\.250" is ambiguous/);
});

test("a cell that is used as a list or an object is one, and printed plainly it stays its text", async (t) => {
  const row = { l: '["red", "blue"]', o: '{"a": {"b": 1.50}}', n: "[1, 2]", py: `['red', "it's"]`, word: "[x] done" };
  const cases = {
    index: ["{{ l[0] }} {{ o.a.b }} {{ o.a }} {{ py[1] }}", `red 1.50 {"b":1.50} it's`],
    loop: ["{% for c in l %}<{{ c }}>{% endfor %}{% for k, v in o %}{{ k }}{% endfor %}", "<red><blue>a"],
    filters: ['{{ l | length }} {{ l | sort | join("/") }} {{ l | last }} {{ n | sum }}', "2 blue/red blue 3"],
    within: ['{{ "red" in l }} {{ "re" in l }} {{ "done" in word }}', "true false true"],
    optional: ['{{ l | default("[]") | first }} {{ l[2] | default("-") }}', "red -"],
    text: ["{{ l }} {{ l | upper }} {{ l | string | length }} {{ word | length }}", `${row.l} ["RED", "BLUE"] 15 8`],
  };
  const files = filesFor(cases, (name, [prompt]) => datasetTask(name, "csv", csvOf(row), { prompt }));
  assert.deepEqual(
    (await echoed(t, files)).sent,
    filesFor(cases, (name, [, wanted]) => ({ [`${name}/1`]: wanted })),
  );
  const bare = datasetTask("bare", "csv", csvOf({ l: "[red, blue]" }), { prompt: "{{ l[0] }}" });
  assert.match(await refused(t, bare), /row 2: .*"\[red, blue\]" is not a list/);
});

test("a list as pandas writes it is a list of answers, but one text to exact", async (t) => {
  const table = (name, q, expected, type) => datasetTask(name, "csv", csvOf({ q, expected }), checking(type));
  const { status, stderr } = await echoed(t, {
    ...table("list", "City of Light", "['Paris', 'City of Light']", "short_answer"),
    ...table("array", `5" o'clock`, `['noon'\n '5" o\\'clock']`, "short_answer"),
    ...table("printed", "['a', 'b']", "['a', 'b']", "exact"),
  });
  assert.deepEqual(status, { "list/1": "pass", "array/1": "pass", "printed/1": "pass" });
  assert.match(stderr, /printed\.json: exact takes a list .* as one text/);
});

test("a task's templated expected comes before the row's, unless it is empty", (t) => {
  const corrected = { expected: "{{ corrected }}", ...checking("exact") };
  return assertStatuses(t, {
    corrected: [{ q: "new", expected: "old", corrected: "new" }, corrected, "pass"],
    blank: [{ q: "old", expected: "old", corrected: "" }, corrected, "pass"],
    mapped: [{ q: "B", expected: 1 }, { ...corrected, expected: '{{ "ABCD"[expected | int] }}' }, "pass"],
    plain: [{ q: "old", expected: "old" }, { ...corrected, expected: "default" }, "pass"],
  });
});

test("a path in fields that no row has is refused, as is a spreadsheet's error in a column that is used", async (t) => {
  const rows = jsonLines({ q: "{}", expected: { a: 1, lines: [] } }, { q: "{}", expected: { lines: [{ note: "x" }] } });
  const ignoring = (path) => checking("json_fields", { fields: { [path]: "ignore", "lines[0]": { ordered: true } } });
  const faults = await refused(t, {
    ...datasetTask("typo", "jsonl", rows, ignoring("lines[].nte")),
    ...datasetTask("some", "jsonl", rows, ignoring("a")),
    "tasks/single.json": { prompt: "a", expected: { total: 1 }, ...checking("json_fields", { fields: { totl: {} } }) },
    ...datasetTask("broken", "csv", "q,expected\na,#N/A\nb,#REF!\n", checking("exact")),
    ...datasetTask("unused", "csv", "q,note\na,#N/A\n"),
  });
  assertFaults(faults, {
    typo: [/"lines\[\]\.nte".*Did you mean "lines\[\]\.note"/],
    single: [/Did you mean "total"/],
    broken: [/row 2: "expected" holds the error #N\/A.*\n.*row 3: .*#REF!/],
    some: [/^$/],
    unused: [/^$/],
  });
});
