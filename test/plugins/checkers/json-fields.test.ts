import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, fenced, refusal } from "../../support/checking.ts";

const expecting = (value, settings = {}) => ({ type: "json_fields", value, ...settings });
const json = (...values) => values.map((value) => JSON.stringify(value));
const scoreOf = async (checker, value) => (await check(checker, JSON.stringify(value))).score;

const LINES = [
  { sku: "A", units: 1 },
  { sku: "B", units: 2 },
];
const ORDER = { total: 12.5, buyer: { name: "Ada King" }, lines: LINES };

test("every expected field must be right, at any depth, and other keys do not matter", async () => {
  await assertVerdicts(expecting(ORDER), {
    pass: json(
      ORDER,
      { ...ORDER, note: "x" },
      { lines: LINES.toReversed(), buyer: { name: "ada  KING." }, total: "12.50" },
    ),
    fail: [
      ...json({ ...ORDER, total: 12.51 }, { ...ORDER, buyer: "Ada King" }, { ...ORDER, lines: LINES[0] }, [ORDER], {}),
      "No.",
    ],
  });
});

test("the score is the share of fields that are right, and passes at the threshold", async () => {
  const answer = { ...ORDER, total: 13 };
  assert.equal(await scoreOf(expecting(ORDER), answer), 5 / 6);
  await assertVerdicts(expecting(ORDER, { threshold: 0.8 }), {
    pass: json(answer),
    fail: json({ ...answer, buyer: {} }),
  });
  await assertVerdicts(expecting(ORDER, { threshold: 0 }), { pass: ["{}"], fail: ["No JSON."] });
});

test("a spreadsheet's text is compared with JSON's numbers, booleans and null", async () => {
  const rows = [
    ["12.50", [12.5, "$12.50"], [12, 1250, true]],
    ["1,234.50", [1234.5, "1234.50"], [1.2345]],
    ["$1,234.50", [1234.5], [1234]],
    ["(120.00)", [-120, "-120.00"], [120, "120.00"]],
    [120, ["120.00"], ["(120)", "120-"]],
    ["$-", [0], [null]],
    ["$5", [5], ["€5"]],
    ["12,5", [12.5], [125]],
    ["TRUE", [true, "true"], [false, 1]],
    ["no", [false], [true, null]],
    ["007", ["007"], ["7", 7]],
    ["7", [7], ["007", -7]],
    ["", [null, ""], [0, false, "none", undefined]],
    [null, [null, ""], [0, false, undefined, {}]],
    [0, [0, "0"], [null, false, ""]],
    [false, [false], [null, 0]],
    ["1e5", [100000], ["100000"]],
    ["C++", ["c++"], ["C"]],
    ['["a", "b"]', [["b", "a"]], [["a"]]],
  ];
  for (const [a, pass, fail] of rows) {
    const answers = (values) => json(...values.map((given) => ({ a: given })));
    await assertVerdicts(expecting({ a }), { pass: answers(pass), fail: answers(fail) });
  }
});

test("the value may be a JSON text, and a long number keeps its digits", async () => {
  for (const value of ['{"id": 9007199254740993}', { id: "9007199254740993" }]) {
    await assertVerdicts(expecting(value), { pass: ['{"id": 9007199254740993}'], fail: ['{"id": 9007199254740992}'] });
  }
  await assertVerdicts(expecting({ a: 1e18 }), { pass: ['{"a": 1000000000000000000}', '{"a": 1e18}'] });
});

test("numbers may differ by the tolerance, which includes its ends", async () => {
  const answers = { pass: json({ a: 1.2, b: 5 }), fail: json({ a: 1.21, b: 5 }) };
  await assertVerdicts(expecting({ a: 1.1, b: 5 }, { tolerance: 0.1 }), answers);
  await assertVerdicts(expecting({ a: "1.10", b: 5 }, { fields: { a: { tolerance: 0.1 } } }), {
    pass: answers.pass,
    fail: json({ a: 1.1, b: 5.05 }),
  });
});

test("a list is in any order unless it is ordered", async () => {
  const [value, reversed] = [
    { a: [1, 2], b: [1, 2] },
    { a: [2, 1], b: [1, 2] },
  ];
  await assertVerdicts(expecting(value), { pass: json(reversed), fail: json({ ...value, a: [1, 1] }) });
  await assertVerdicts(expecting(value, { ordered: true }), { pass: json(value), fail: json(reversed) });
  await assertVerdicts(expecting(value, { fields: { a: { ordered: true } } }), {
    pass: json({ ...value, b: [2, 1] }),
    fail: json(reversed),
  });
  await assertVerdicts(expecting(value, { ordered: true, fields: { a: { ordered: false } } }), {
    pass: json(reversed),
  });
});

test("items are matched best first, and a right list always finds its match", async () => {
  assert.equal(
    await scoreOf(expecting(LINES), [
      { sku: "B", units: 1 },
      { sku: "A", units: 1 },
    ]),
    3 / 4,
  );
  assert.equal(
    await scoreOf(expecting(LINES), [
      { sku: "B", units: 9 },
      { sku: "A", units: 9 },
    ]),
    2 / 4,
  );
  await assertVerdicts(expecting([1.1, 1], { tolerance: 0.1 }), { pass: ["[1.05, 1.2]"] });
  await assertVerdicts(expecting([{ a: 1 }, { a: 1, b: 2 }]), { pass: json([{ a: 1, b: 2 }, { a: 1 }]) });
});

test("a missing or an extra item is wrong in each of its fields", async () => {
  assert.equal(await scoreOf(expecting(["a", "b"]), ["a", "b", "c"]), 2 / 3);
  assert.equal(await scoreOf(expecting(LINES), [LINES[1]]), 2 / 4);
  assert.equal(await scoreOf(expecting(LINES), [...LINES, LINES[0]]), 4 / 6);
  await assertVerdicts(expecting({ tags: [] }), { pass: json({ tags: [] }), fail: json({ tags: ["a"] }, {}) });
});

test("a field is ignored by its path, in any usual spelling", async () => {
  const answer = { ...ORDER, lines: LINES.map(({ sku }) => ({ sku })) };
  for (const path of [
    "lines[].units",
    "lines[*].units",
    "lines.*.units",
    "lines.units",
    "$.lines[*].units",
    "/lines/*/units",
    "lines",
  ]) {
    for (const rule of ["ignore", { ignore: true }]) {
      await assertVerdicts(expecting(ORDER, { fields: { [path]: rule } }), {
        pass: json(answer),
        fail: json({ ...answer, total: 1 }),
      });
    }
  }
  assert.equal(await scoreOf(expecting(ORDER, { fields: { "lines[0].units": "ignore" } }), answer), 4 / 5);
});

test("the facts give each field by a path that is the same for every answer", async () => {
  const fieldsOf = async (answer) => (await check(expecting(ORDER), answer)).facts.fields;
  const all = (right) => ({ total: right, "buyer.name": right, "lines[].sku": right, "lines[].units": right });
  const [whole, oneWrong] = json(ORDER, { ...ORDER, lines: [LINES[1], { sku: "Z", units: 1 }] });
  assert.deepEqual(await fieldsOf(whole), all(true));
  assert.deepEqual(await fieldsOf(oneWrong), { ...all(true), "lines[].sku": false });
  assert.deepEqual(await fieldsOf("No JSON."), all(false));
  assert.match(
    (await check(expecting(ORDER), oneWrong)).check_detail,
    /^5 of 6 .*lines\[0\]\.sku: expected "A", read "Z"$/,
  );
});

test("among several JSON texts, the last of the expected kind counts, right or wrong", async () => {
  const [right, wrong] = ['{"a": 1}', '{"a": 2}'].map((each) => fenced(each, "json"));
  await assertVerdicts(expecting({ a: 1 }), {
    pass: [`${wrong}\n${right}\n${fenced("54", "")}`],
    fail: [`${right}\n${wrong}`],
  });
});

test("a value with nothing to compare, or a mistyped rule, is refused", () => {
  for (const checker of [expecting({}), expecting("{}"), expecting({ a: 1 }, { fields: { a: "ignore" } })]) {
    assert.match(refusal(checker), /no field to compare/);
  }
  for (const value of ["billing", '{"a": 1', 5]) assert.match(refusal(expecting(value)), /must be an object or a list/);
  assert.match(refusal(expecting({ a: 1 }, { fields: { a: { tolerence: 1 } } })), /Did you mean "tolerance"/);
});

test("two JSON strings are texts, unless their own path has a tolerance", async () => {
  await assertVerdicts(expecting({ id: "1001", version: "3.10", total: 100 }, { tolerance: 1 }), {
    pass: json({ id: "1001", version: "3.10", total: "100.5" }),
    fail: json({ id: "1002", version: "3.10", total: 100 }, { id: "1001", version: "3.1", total: 100 }),
  });
  await assertVerdicts(expecting({ a: "1.10" }, { fields: { a: { tolerance: 0 } } }), { pass: json({ a: "1.1" }) });
});
