import assert from "node:assert/strict";
import test from "node:test";
import { assertFaults, datasetTask, echoed, filesFor, refused } from "../../support/input.ts";
import { byTask, jsonLines } from "../../support/results.ts";
import { scripted } from "../../support/scripted.ts";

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
