import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { around, assertVerdicts, check, fenced, loadChecker, refusal } from "../../support/checking.ts";

const fitting = (schema) => ({ type: "json_schema", schema });

/** Rows are [answer, its JSON], with none for an answer that gives none. */
async function assertJson(rows) {
  for (const [answer, json] of rows) {
    if (json === undefined) await assertVerdicts(fitting({}), { fail: [answer] });
    else await assertVerdicts(fitting({ const: json }), { pass: [answer] });
  }
}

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

test("JSON is taken whole, and never as a piece of something broken", async () => {
  await assertJson([
    ['Fill in {name}: {"a": "} ] \\" {"} Done.', { a: '} ] " {' }],
    ['- [ ] check\n- [x] see [1]\n\n{"a": [1]}', { a: [1] }],
    [`${fenced('{"a": 1}', "json")}\nRun it with:\n${fenced("jq .a", "sh")}`, { a: 1 }],
    ['{"items": [{"a": 1}, {"a": 2}', undefined],
    ['{"items": [{"a": 1}],}', undefined],
    ['{items: [{"a": 1}]}', undefined],
    ["{'tags': [], 'a': 1}", undefined],
  ]);
});

test("any JSON object or list is read back, fenced or amid prose", async () => {
  const string = fc.string({ unit: fc.constantFrom(...'a {}[]"\\`\n,:é🙂') });
  const value = fc.oneof(string, fc.jsonValue({ maxDepth: 2 }));
  const document = fc.oneof(fc.dictionary(string, value), fc.array(value));
  const prose = around(
    "@",
    "Here's the {result}: @. Done!",
    `Sure:\n${fenced("@", "json")}\nOK?`,
    "~~~\n@\n~~~",
    "`@`",
  );
  const property = fc.asyncProperty(document, fc.constantFrom(0, 2), prose, async (given, indent, say) => {
    const json = JSON.stringify(given, null, indent);
    await assertJson([[say(json), JSON.parse(json)]]);
  });
  await fc.assert(property, { seed: 11, numRuns: 300 });
});

test("among several JSON texts, the last of the kind asked for counts, right or wrong", async () => {
  const [right, wrong] = [fenced(invoice(), "json"), fenced(invoice({ id: "7" }), "json")];
  await assertVerdicts(INVOICE, {
    pass: [
      `${right}\nIt prints:\n${fenced("54", "")}`,
      `${right}\n${fenced("[1, 2]", "")}`,
      `${invoice()}\n${fenced('"ok"', "")}`,
      `${wrong}\n${right}`,
    ],
    fail: [`${right}\nOr rather:\n${wrong}`, `First ${invoice()}, or rather ${invoice({ id: "7" })}`],
  });
  await assertVerdicts(fitting({ type: "integer" }), { pass: [`${right}\n${fenced("54", "")}`] });
});

test("a verdict says where the JSON was, and where it is wrong", async () => {
  const { check_detail, read } = await check(INVOICE, fenced(invoice({ lines: [{ units: "2" }] }), "json"));
  assert.match(check_detail, /in a fence.*lines\/0\/units.*integer/);
  assert.deepEqual(JSON.parse(read), { id: "INV-7", lines: [{ units: "2" }] });
});

test("an invalid schema is refused, with the place and the cause", () => {
  const rows = [
    [{ maximum: "abc" }, /^schema\.maximum: must be number, not "abc"/],
    [{ properties: { a: { type: "int" } } }, /^schema\.properties\.a\.type: must be one of .*integer/],
    [{ items: { minLength: -1 } }, /^schema\.items\.minLength/],
    [{ anyOf: [{ maxItems: 1.5 }] }, /^schema\.anyOf\.0\.maxItems/],
    [{ required: "id" }, /^schema\.required/],
    [{ additionalProperties: "false" }, /^schema\.additionalProperties/],
    [{ uniqueItems: "yes" }, /^schema\.uniqueItems/],
    [{ multipleOf: 0 }, /^schema\.multipleOf/],
    [{ enum: [] }, /^schema\.enum/],
    [{ properties: { a: "string" } }, /^schema\.properties\.a/],
    [{ prefixItems: { type: "string" } }, /^schema\.prefixItems/],
    [{ pattern: "(" }, /valid pattern/],
    [{ patternProperties: { "(": {} } }, /valid pattern/],
    [{ $ref: "#/$defs/missing" }, /leads nowhere/],
    [{ exclusiveMinimum: true }, /beside "minimum"/],
    [{ requierd: ["id"] }, /Did you mean "required"/],
    [{ items: { maxlength: 3 } }, /^schema\.items\.maxlength.*Did you mean "maxLength"/],
    [{ $defs: { a: { not: { typ: "string" } } } }, /Did you mean "type"/],
    [{ type: "object", customer_name: { type: "string" } }, /under "properties"/],
    [{ name: "invoice", strict: true, schema: { type: "object" } }, /unknown JSON Schema keyword/],
    [{ format: "datetime" }, /Did you mean "date-time"/],
  ];
  for (const [schema, message] of rows) assert.match(refusal(fitting(schema)) ?? "", message, JSON.stringify(schema));
});

test("the forms of older drafts and of OpenAPI are understood", async () => {
  const rows = [
    [
      { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }], additionalItems: false },
      '["a"]',
      '["a", 1]',
    ],
    [{ $schema: "http://json-schema.org/draft-04/schema#", id: "n", minimum: 5, exclusiveMinimum: true }, "5.5", "5"],
    [{ maximum: 5, exclusiveMaximum: false }, "5", "6"],
    [{ definitions: { n: { type: "integer" } }, items: { $ref: "#/definitions/n" } }, "[1]", '["a"]'],
    [{ dependencies: { a: ["b"] } }, '{"a": 1, "b": 2}', '{"a": 1}'],
    [{ prefixItems: [{ const: 1 }], unevaluatedItems: false }, "[1]", "[1, 2]"],
    [{ type: "string", nullable: true, format: "email", example: "a@b.co", "x-note": 1 }, "null", '"a"'],
    [{ type: "integer", format: "int64" }, "1", "1.5"],
    [{ $ref: "#/components/schemas/n", components: { schemas: { n: { type: "integer" } } } }, "1", "1.5"],
    [{ properties: { requierd: { const: { typ: 1 } } } }, '{"requierd": {"typ": 1}}', '{"requierd": 1}'],
  ];
  for (const [schema, pass, fail] of rows) {
    await assertVerdicts(fitting(schema), { pass: [pass], fail: [fail] });
    assert.equal(JSON.stringify(loadChecker(fitting(schema))), JSON.stringify(fitting(schema)));
  }
});
