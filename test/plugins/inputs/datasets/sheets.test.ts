import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { assertFaults, datasetTask, echoed, filesFor, refused } from "../../../support/input.ts";
import { xlsx } from "../../../support/sheets.ts";
import { ROOT } from "../../../support/workspace.ts";

// Day 45356 is 5 March 2024, and 1,462 days lie between the two systems of dates.
const DAY = 45356;

test("a cell comes through as the sheet shows it", async (t) => {
  const cells = {
    date: [{ value: DAY, format: "dd/mm/yyyy" }, "05/03/2024"],
    month: [{ value: DAY, format: "d mmm yyyy" }, "5 Mar 2024"],
    system: [{ value: DAY, format: 14 }, "2024-03-05"],
    time: [{ value: DAY + 0.5625, format: "h:mm" }, "13:30"],
    zeros: [{ value: 2116, format: "00000" }, "02116"],
    typed: ["007", "007"],
    money: [{ value: 1469.055, format: '"$"#,##0.00_)' }, "$1,469.06"],
    share: [{ value: 0.15, format: 9 }, "15%"],
    formula: [{ formula: "0.1+0.2", value: 0.1 + 0.2 }, "0.3"],
    joined: [{ formula: '"a"&"b"', value: "ab" }, "ab"],
    long: [123456789012345, "123456789012345"],
    truth: [true, "TRUE"],
    signs: ['<a & "b">', '<a & "b">'],
  };
  const rows = [["id", "q"], ...Object.entries(cells).map(([id, [cell]]) => [id, cell])];
  const old = xlsx({ Rows: [["q"], [{ value: DAY - 1462, format: "yyyy-mm-dd" }]] }, '<workbookPr date1904="1"/>');
  const { sent } = await echoed(t, {
    ...datasetTask("s", "xlsx", xlsx({ Rows: rows })),
    ...datasetTask("old", "xlsx", old),
  });
  assert.deepEqual(sent, { ...filesFor(cells, (id, [, shown]) => ({ [`s/${id}`]: shown })), "old/1": "2024-03-05" });
});

test("a workbook that LibreOffice saved, with notes, a title, a merged cell and a chart, gives its rows", async (t) => {
  const book = fs.readFileSync(path.join(ROOT, "test/fixtures/libreoffice.xlsx"));
  const { tasks, sent, stderr } = await echoed(t, datasetTask("book", "xlsx", book, { prompt: "{{ supplier }}" }));
  assert.deepEqual(sent, { "book/007": "Müller & Söhne", "book/008": "Müller & Söhne" });
  assert.deepEqual(
    tasks.map(({ expected }) => expected),
    [
      { date: "05/03/2024", postcode: "02116", total: "119.00", paid: "TRUE" },
      { date: "31 Dec 2024", postcode: "00501", total: "1,469.06", paid: "FALSE" },
    ],
  );
  assert.match(stderr, /header is on line 3; skipped "Supplier invoices, March"/);
});

test("the rows are those of the named sheet, or of the visible one that has the task's columns", async (t) => {
  const book = xlsx({ Notes: [["Read me"]], Old: { rows: [["q"], ["old"]], hidden: true }, New: [["q"], [], ["new"]] });
  const { sent } = await echoed(t, {
    ...datasetTask("found", "xlsx", book),
    "tasks/named.json": { dataset: { path: "data/found.xlsx", sheet: "Old" }, prompt: "{{ q }}" },
    "tasks/bare.json": { dataset: { path: "data/found.xlsx", sheet: "Notes", columns: ["q"] }, prompt: "{{ q }}" },
  });
  assert.deepEqual(sent, { "found/1": "new", "named/1": "old", "bare/1": "Read me" });
});

test("a sheet that cannot be read as it is shown is refused by cell and cause", async (t) => {
  const sheet = (...cells) => ({
    Rows: [["q", "note"], ...cells.map((cell) => [cell, { formula: "1/0", error: "#DIV/0!" }])],
  });
  const cases = {
    error: [xlsx(sheet("a", { formula: "X1", error: "#N/A" })), /^[^\n]*cell A3: shows the error #N\/A[^\n]*$/],
    unworked: [xlsx(sheet({ formula: "1+1" })), /cell A2: its formula has no value/],
    zero: [
      xlsx({ Rows: [["q"], [{ formula: "1+1", value: 0 }]] }, '<calcPr fullCalcOnLoad="1"/>'),
      /cell A2: its formula/,
    ],
    two: [xlsx({ Jan: [["q"], ["a"]], Feb: [["q"], ["b"]] }), /could be in "Jan", "Feb"\. Name one/],
    totals: [
      xlsx({ Rows: [["Title"], [null, "q", "note"], [null, "a", "b"], [null, "Total"]] }),
      /row 4: looks like a row of totals/,
    ],
    empty: [xlsx({ Rows: [] }), /has no rows/],
  };
  const files = filesFor(cases, (name, [book]) => datasetTask(name, "xlsx", book));
  const named = datasetTask("named", "xlsx", xlsx(sheet("a")), { dataset: { path: "data/named.xlsx", sheet: "Rowz" } });
  assertFaults(await refused(t, { ...files, ...named }), {
    ...cases,
    named: [/no sheet "Rowz"\. Did you mean "Rows"/],
  });
});
