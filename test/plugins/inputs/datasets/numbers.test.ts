import assert from "node:assert/strict";
import test from "node:test";
import { datasetTask, echoed, filesFor } from "../../../support/input.ts";
import { xlsx } from "../../../support/sheets.ts";

const ACCOUNTING = '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)';
const csv = (rows) => rows.map((cells) => `${cells.map((cell) => `"${cell.replaceAll('"', '""')}"`)}\n`).join("");
const BY_KIND = {
  numeric: ["expected", {}],
  templated: ["total", { expected: "{{ total }}" }],
  later: ["expected", { checker: undefined, follow_ups: [{ prompt: "{{ q }}", checker: { type: "numeric" } }] }],
  fields: ["expected.total", { prompt: '{"total": {{ q }} }', checker: { type: "json_fields" } }],
  quoted: ["expected.total", { prompt: '{"total": "{{ q }}" }', checker: { type: "json_fields" } }],
  short: ["expected", { checker: { type: "short_answer" } }],
};

/** Cases are [cell, answers that pass, answers that fail]. The model repeats each answer. */
async function assertGrades(t, extension, kinds, cases, settings = {}) {
  const rows = cases.flatMap(([cell, pass, fail], index) =>
    Object.entries({ pass, fail }).flatMap(([wanted, answers]) =>
      answers.map((answer) => [`${wanted} ${index} ${answer}`, String(answer), cell]),
    ),
  );
  const files = filesFor(Object.fromEntries(kinds.map((kind) => [kind, BY_KIND[kind]])), (kind, [column, task]) => {
    const table = [["id", "q", column], ...rows];
    const own = { checker: { type: "numeric" }, ...task };
    const checker = own.checker && { ...own.checker, ...settings };
    return datasetTask(kind, extension, extension === "csv" ? csv(table) : xlsx({ Rows: table }), { ...own, checker });
  });
  const { status } = await echoed(t, files);
  assert.equal(Object.keys(status).length, rows.length * kinds.length);
  assert.deepEqual(
    Object.entries(status).filter(([id, got]) => !id.includes(`/${got} `)),
    [],
  );
}

test("a sheet's number passes as it is and as it is shown, and never with another sign or size", (t) =>
  assertGrades(
    t,
    "xlsx",
    ["numeric", "templated", "later", "fields", "quoted"],
    [
      [{ value: -120, format: 39 }, [-120], [120]],
      [{ value: -121, format: ACCOUNTING }, [-121], [121]],
      [{ value: -122, format: "#,##0.00;[Red]#,##0.00" }, [-122], [122]],
      [{ value: 0, format: ACCOUNTING }, [0], [1]],
      [{ value: 54.81, format: '"$"#,##0' }, [54.81, 55], [54, 54.9]],
      [{ value: 0.19, format: 9 }, [0.19, 19], [1.9, 0]],
      [{ value: 0.125, format: 9 }, [0.125, 12.5, 13], [12]],
      [{ value: 1234, format: 3 }, [1234], ["1.2340"]],
      [{ value: 1234567, format: '#,##0,"K"' }, [1234567], [1235]],
      [{ value: 0.5, format: "# ?/?" }, [0.5], [1]],
    ],
  ));

test("a tolerance on a percentage is in points", (t) =>
  assertGrades(t, "xlsx", ["numeric", "fields"], [[{ value: 0.19, format: 9 }, [19.4, 0.194], [20, 0.6]]], {
    tolerance: 0.5,
  }));

test("a short answer in a sheet keeps its sign, and a code its zeros", (t) =>
  assertGrades(
    t,
    "xlsx",
    ["short", "quoted"],
    [
      [{ value: -120, format: 39 }, [-120, "(120.00)"], [120]],
      [{ value: -120, format: 37 }, [-120], [120]],
      [{ value: 54.81, format: '"$"#,##0' }, [54.81, "$55"], [54]],
      [{ value: 42, format: "0000" }, ["0042"], [42]],
      [{ value: 45356, format: "dd/mm/yyyy" }, ["05/03/2024"], [45356]],
    ],
  ));

test("a prompt gets the cell as it is shown, also where a checker gets its number", async (t) => {
  const book = xlsx({ Rows: [["expected"], [{ value: -121, format: ACCOUNTING }]] });
  const task = { prompt: "{{ expected }}", checker: { type: "numeric" } };
  const { sent, tasks } = await echoed(t, datasetTask("s", "xlsx", book, task));
  assert.deepEqual([sent["s/1"], tasks[0].checker.value], ["$(121.00)", -121]);
});

test("an accountant's number in a CSV file has its sign", (t) =>
  assertGrades(
    t,
    "csv",
    ["numeric", "fields", "quoted", "short"],
    [
      ["(120.00)", [-120], [120]],
      ["(1,200.50)", [-1200.5], [1200.5]],
      ["120.00-", [-120], [120]],
      [" $-   ", [0], [1]],
    ],
  ));

test("a tolerance reaches a cell's amount in a JSON string, but not its id", (t) =>
  assertGrades(
    t,
    "csv",
    ["quoted"],
    [
      ["12.50", ["12.5", "$13"], ["14"]],
      ["1001", ["1001", "1001.00"], ["1002"]],
    ],
    { tolerance: 1 },
  ));
