/** What the JSON checkers say of an answer that fails. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, fenced, marked } from "../../support/checking.ts";

const FIELDS = {
  type: "json_fields",
  value: {
    total: 5,
    lines: [
      { sku: "a", units: 1 },
      { sku: "b", units: 2 },
    ],
  },
};
const units = { type: "array", items: { properties: { units: { type: "integer", maximum: 2 } } } };
const SCHEMA = {
  type: "json_schema",
  schema: {
    type: "object",
    properties: { total: { const: 5 }, lines: units },
    required: ["total", "lines"],
    additionalProperties: false,
  },
};
const RIGHT = JSON.stringify(FIELDS.value);

test("each wrong field is a part of its own, and is marked in the answer", async () => {
  const json = JSON.stringify(
    {
      total: "six",
      lines: [
        { sku: "b", units: 7 },
        { sku: "a", units: 1 },
      ],
    },
    null,
    1,
  );
  const indented = fenced(json, "json").replace(/^/gm, "  ").replaceAll("\n", "\r\n");
  for (const checker of [FIELDS, SCHEMA]) {
    for (const answer of [json, `It’s 7, or "six":\n${fenced(json, "json")}`, indented]) {
      assert.deepEqual((await marked(checker, answer)).sort(), ['"six"', "7"], answer);
      assert.equal((await check(checker, answer)).checks.length, 2);
    }
  }
  const details = async (checker, answer) => (await check(checker, answer)).checks.map(({ detail }) => detail);
  assert.deepEqual(await details(FIELDS, json), [
    'total: expected 5, read "six"',
    "lines[1].units: expected 2, read 7",
  ]);
  assert.match((await details(SCHEMA, '{"extra": 1}')).join("\n"), /extra: .*not allow.*\n.*"total".*\n.*"lines"/);
});

test("invalid JSON fails as unreadable, and says whether a repair would pass", async () => {
  for (const checker of [FIELDS, SCHEMA, { type: "all", checks: [FIELDS, SCHEMA] }]) {
    for (const [answer, ...wanted] of [
      [RIGHT.replace(/\}$/, ",}"), true, true],
      [`Here:\n${fenced(RIGHT.replaceAll('"', "'"), "json")}`, true, true],
      [RIGHT.replace('"a"', '"a", "note": "\\(x\\)\nmore"'), true, true],
      [RIGHT.replace("5", "6").replace(/\}$/, ",}"), true, undefined],
      ["I cannot read the invoice [1].", true, undefined],
      [RIGHT.replace("5", "6"), undefined, undefined],
    ]) {
      const { passed, unreadable, repairable } = await check(checker, answer);
      assert.deepEqual([passed, unreadable, repairable], [false, ...wanted], answer);
    }
  }
});

test("closing zeros matter in a version, and not in an amount", async () => {
  const answers = (totals) => totals.map((total) => JSON.stringify({ total }));
  for (const [total, pass, fail] of [
    ["4820.0", ["4820", "4820.00"], ["482", "48200"]],
    ["4820.50", ["4820.5"], ["4820"]],
    ["3.10", ["3.10"], ["3.1"]],
  ]) {
    await assertVerdicts({ type: "json_fields", value: { total } }, { pass: answers(pass), fail: answers(fail) });
  }
});
