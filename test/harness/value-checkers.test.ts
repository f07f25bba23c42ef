import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, each, fenced, scripted } from "../support/checking.ts";

const numeric = (value, tolerance = undefined) => ({ type: "numeric", value, tolerance });

test("numeric compares numbers, not their text", async () => {
  await assertVerdicts(numeric(8), { pass: ["8.00", "08"], fail: ["Total 48", "8.5", "-8", "eight", ""] });
  await assertVerdicts(numeric(-3), { pass: ["It is -3.0"], fail: ["3"] });
  await assertVerdicts(numeric(0), { pass: ["0", "-0.0"], fail: ["none"] });
});

test("numeric takes the last number only", async () => {
  await assertVerdicts(numeric(54), { pass: ["3 × $18 = **$54.00**."], fail: ["54, or rather 55"] });
});

test("tolerance is absolute and includes its ends", async () => {
  await assertVerdicts(numeric(1.1, 0.1), { pass: ["1.0", "1.2"], fail: ["0.999", "1.2001"] });
  await assertVerdicts(numeric(1e6, 0.01), { pass: ["1,000,000.01"], fail: ["1,000,000.02"] });
  await assertVerdicts(numeric(0.3), { pass: ["0.30"], fail: ["0.3000001"] });
});

test("an expected number may be typed as people type it", async () => {
  for (const value of ["1250.5", "$1,250.50", "1.250,5", " 1 250,50 € "]) {
    await assertVerdicts(numeric(value), { pass: ["1250.5"], fail: ["1250"] });
  }
});

test("choice compares the letter given, in either case", async () => {
  for (const value of ["D", "d", "(D)"]) {
    await assertVerdicts(
      { type: "choice", value },
      { pass: ["**Answer:** (D)", "d"], fail: ["D looks right at first. Answer: B", "Difficult to say.", ""] },
    );
  }
});

const INVOICE = {
  type: "json_schema",
  schema: {
    type: "object",
    required: ["id", "lines"],
    additionalProperties: false,
    properties: {
      id: { type: "string", pattern: "^INV-\\d+$" },
      due: { type: ["string", "null"] },
      lines: { type: "array", minItems: 1, items: { $ref: "#/$defs/line" } },
    },
    $defs: { line: { properties: { units: { type: "integer", minimum: 1 }, tax: { enum: [0, 19] } } } },
  },
};
const invoice = (fields = {}) => JSON.stringify({ id: "INV-7", lines: [{ units: 2, tax: 19 }], ...fields }, null, 2);

test("json_schema finds the JSON, fenced or not", async () => {
  await assertVerdicts(INVOICE, {
    pass: [
      invoice({ due: null }),
      `Here it is:\n\n${fenced(invoice(), "json")}\n\nLet me know if you need {more}.`,
      `As in [1], the result is ${invoice()}.`,
      `Draft:\n${fenced("{}", "json")}\nCorrected:\n${fenced(invoice(), "")}`,
      `\`\`\`json ${invoice()}\`\`\``,
    ],
    fail: ["I found no invoice.", invoice().slice(0, -1), invoice().replaceAll('"', "'"), `[${invoice()}]`],
  });
});

test("json_schema enforces each keyword, without coercion", async () => {
  const faults = [
    { id: undefined },
    { id: "7" },
    { due: 5 },
    { extra: 1 },
    { lines: [] },
    ...[{ units: "2" }, { units: 1.5 }, { units: 0 }, { tax: 7 }].map((line) => ({ lines: [line] })),
  ];
  await assertVerdicts(INVOICE, { fail: faults.map(invoice) });
});

test("json_schema takes null, false and 0 for JSON", async () => {
  await assertVerdicts(
    { type: "json_schema", schema: { enum: [null, false, 0] } },
    { pass: ["null", "false", fenced("0", "json")], fail: ["true", "nothing"] },
  );
});

test("json_schema accepts cents as multiples of 0.01", async () => {
  await assertVerdicts(
    { type: "json_schema", schema: { multipleOf: 0.01 } },
    { pass: ["19.99", "0.07", "1250.1"], fail: ["19.995"] },
  );
});

test("json_schema sees only the keys that the answer has", async () => {
  const constructorIs = { properties: { constructor: { type: "string" } } };
  await assertVerdicts({ type: "json_schema", schema: constructorIs }, { pass: ['{"driver": "Senna"}'] });
  await assertVerdicts(
    { type: "json_schema", schema: { required: ["constructor"] } },
    { pass: ['{"constructor": "McLaren"}'], fail: ['{"driver": "Senna"}'] },
  );
});

test("a detail gives what was extracted, or where it is wrong", async () => {
  assert.match((await check(numeric(8), "Total 48")).check_detail, /\b8\b.*\b48\b/);
  assert.match((await check({ type: "choice", value: "A" }, "(C)")).check_detail, /\bA\b.*\bC\b/);
  assert.match((await check(INVOICE, invoice({ lines: [{ units: "2" }] }))).check_detail, /lines\/0\/units.*integer/);
});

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
  const { run } = await scripted(t, { ...cases, wrong: { ...cases.list, reply: "Red." } });
  assert.deepEqual((await run()).statuses, { ...each(cases, "pass"), wrong: "fail" });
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
  const { run, server } = await scripted(t, cases);
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  const unreported = Object.keys(cases).filter((id) => !stderr.includes(`tasks/${id}.json`));
  assert.deepEqual(unreported, []);
});
