import assert from "node:assert/strict";
import test from "node:test";
import { gzipSync } from "node:zlib";
import iconv from "iconv-lite";
import { assertFaults, datasetTask, echoed, filesFor, refused } from "../../../support/input.ts";
import { jsonLines } from "../../../support/results.ts";

const EXACT = { checker: { type: "exact" } };
const NUMERIC = { checker: { type: "numeric" } };
const mixed = (utf8, windows) => Buffer.concat([Buffer.from(utf8), iconv.encode(windows, "windows-1252")]);
const rowsOf = (tasks, name) => tasks.filter(({ id }) => id.startsWith(`${name}/`));

test("a dataset gives the same tasks however it was saved", async (t) => {
  const rows = [
    ["007", "Zoë’s café charges €5, or “cinq euros”; is that the price?", "007"],
    ["b", 'Say "déjà vu"\non two lines', "1.50"],
    ["c", "Is the crème brûlée on the menu?", "TRUE"],
  ];
  const cell = (text) => (/[",;\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const table = (delimiter, header = ["id", "q", "expected"], ending = "\n") =>
    [header, ...rows].map((row) => row.map(cell).join(delimiter) + ending).join("");
  const csv = table(",");
  const flat = rows.map(([id, q, expected]) => ({ id, q, expected }));
  const nested = flat.map(({ q, ...rest }) => ({ ...rest, input: { q } }));
  const forms = {
    clean: ["csv", csv],
    mark: ["csv", `\ufeff${csv}`],
    crlf: ["csv", csv.replaceAll("\n", "\r\n")],
    cr: ["csv", csv.replaceAll("\n", "\r")],
    unended: ["CSV", csv.trimEnd()],
    windows: ["csv", iconv.encode(csv, "windows-1252")],
    unicode: ["tsv", iconv.encode(table("\t", undefined, "\r\n"), "utf16le", { addBOM: true })],
    unmarked: ["csv", iconv.encode(csv, "utf16le")],
    backwards: ["csv", iconv.encode(csv, "utf16be")],
    packed: ["tsv.gz", gzipSync(table("\t"))],
    lines: ["json", jsonLines(...flat)],
    wrapped: ["json", { name: "cases", tags: ["a"], rows: flat }],
    semicolons: ["csv", table(";")],
    tabs: ["csv", table("\t")],
    hint: ["csv", `sep=;\n${table(";")}`],
    gaps: ["csv", `\n${csv.replace("\nb,", "\n\n,,\n  \nb,")},,\n\n`],
    padded: ["csv", table(",", undefined, ",,\n")],
    title: ["csv", `Our cases, March,\n,,\n${csv}`],
    header: ["csv", table(",", [" ID", "Q ", " Expected "])],
    flat: ["jsonl", jsonLines(...flat)],
    nested: ["jsonl", `\ufeff${jsonLines(...nested).replaceAll("\n", "\r\n\r\n")}`],
    list: ["json", iconv.encode(JSON.stringify(nested), "utf16le", { addBOM: true })],
  };
  const files = filesFor(forms, (name, [extension, content]) => datasetTask(name, extension, content, EXACT));
  const { tasks, sent, stderr } = await echoed(t, files);
  for (const name of Object.keys(forms)) {
    assert.deepEqual(
      rowsOf(tasks, name).map(({ id, checker }) => [id, sent[id], checker.value]),
      rows.map(([id, ...rest]) => [`${name}/${id}`, ...rest]),
    );
  }
  assert.match(stderr, /title\.csv.*skipped.*Our cases/);
});

test("a file in one older encoding is not taken for a mix of two", async (t) => {
  const texts = {
    shiftjis: "これは日本語で書かれた質問です。東京の人口は何人ですか。",
    gbk: "这是一个用中文写的问题。北京的人口是多少？我们想知道答案。",
    "windows-1251": "Это вопрос на русском языке. Сколько людей живёт в Москве?",
    "windows-1252": "Der Kunde schrieb „viel Spaß“ und fragte, ob die Gebühr für März fällig ist.",
  };
  const files = filesFor(texts, (name, text) => datasetTask(name, "tsv", iconv.encode(`q\n${text.repeat(3)}\n`, name)));
  assert.deepEqual(
    (await echoed(t, files)).sent,
    filesFor(texts, (name, text) => ({ [`${name}/1`]: text.repeat(3) })),
  );
});

test("a spreadsheet export's first column and last cell are read clean", async (t) => {
  const task = { prompt: "{{ q }}/{{ expected }}/", ...EXACT };
  const { tasks, sent } = await echoed(t, datasetTask("sheet", "csv", "\ufeffq,expected\r\nping,pong\r\n", task));
  assert.deepEqual(sent, { "sheet/1": "ping/pong/" });
  assert.equal(tasks[0].checker.value, "pong");
});

test("no row is dropped, and no cell is retyped", async (t) => {
  const { sent, status } = await echoed(t, {
    ...datasetTask("csv", "csv", "q\n007\n#1\n1e3\nnull\n=1+1\n007\n"),
    ...datasetTask("tsv", "tsv", 'q\tnote\na 5" nail, bent; old\tx\n'),
    ...datasetTask("json", "jsonl", '{"id": 0, "q": 1.50}\n{"id": 12345678901234567891, "input": {"q": 1e3}}\n'),
    ...datasetTask("falsy", "jsonl", jsonLines({ q: 0, expected: 0 }, { q: false, expected: false }), EXACT),
  });
  assert.deepEqual(sent, {
    ...{ "csv/1": "007", "csv/2": "#1", "csv/3": "1e3", "csv/4": "null", "csv/5": "=1+1", "csv/6": "007" },
    "tsv/1": 'a 5" nail, bent; old',
    ...{ "json/0": "1.50", "json/12345678901234567891": "1e3", "falsy/1": "0", "falsy/2": "false" },
  });
  assert.deepEqual([status["falsy/1"], status["falsy/2"]], ["pass", "pass"]);
});

test("a number deeper in a row keeps its digits", async (t) => {
  const { sent, status } = await echoed(t, {
    ...datasetTask("order", "jsonl", '{"order": {"id": 12345678901234567891}}', { prompt: "{{ order.id }}" }),
    ...datasetTask("terms", "jsonl", '{"q": "3.12", "expected": [3.10]}', { checker: { type: "contains" } }),
  });
  assert.deepEqual([sent["order/1"], status["terms/1"]], ["12345678901234567891", "fail"]);
});

test("an expected number may have a decimal comma, and its column settles what 1,234 means", async (t) => {
  const cases = {
    commas: ["csv", "q;expected\na;3,5\nb;1.234,5\nc;-0,25\nd;1,234\n", [3.5, 1234.5, -0.25, 1.234]],
    quoted: ["csv", 'q,expected\na,"3,5"\nb,"0,125"\nc,12\n', [3.5, 0.125, 12]],
    points: ["csv", 'q,expected\na,"1,234"\nb,2.5\nc,"$1,200.50"\nd,1.234\n', [1234, 2.5, 1200.5, 1.234]],
    millions: ["csv", 'q,expected\na,"1,234"\nb,"1,234,567"\n', [1234, 1234567]],
    spaces: ["csv", "q;expected\na;1\u00a0234,5\nb;12,50 €\nc;1,5E+03\n", [1234.5, 12.5, 1500]],
    json: ["jsonl", '{"q": "a", "expected": "1,234"}\n{"q": "b", "expected": 2.50}\n', [1234, 2.5]],
  };
  const files = filesFor(cases, (name, [extension, content]) => datasetTask(name, extension, content, NUMERIC));
  const { tasks } = await echoed(t, files);
  for (const [name, [, , wanted]] of Object.entries(cases)) {
    assert.deepEqual([name, rowsOf(tasks, name).map(({ checker }) => checker.value)], [name, wanted]);
  }
});

test("a row's params and expected override the task's for that row only", async (t) => {
  const task = { params: { temperature: 1, seed: 7 }, expected: "b", ...EXACT };
  const csv = 'q,expected,params\na,a,"{""temperature"": 0}"\nb,,\n';
  const { server, status } = await echoed(t, datasetTask("rows", "csv", csv, task));
  const sent = server.calls.map(({ prompt, body }) => `${prompt} ${body.temperature} ${body.seed}`);
  assert.deepEqual(sent.sort(), ["a 0 7", "b 1 7"]);
  assert.deepEqual(status, { "rows/1": "pass", "rows/2": "pass" });
});

test("a broken or ambiguous dataset is refused by file, row and cause", async (t) => {
  const good = '{"q": "a", "expected": 1}\n';
  const cases = {
    long: ["csv", "q,expected\na,1\nb, c,2\n", /long\.csv: row 3: has 3 cells/],
    short: ["csv", "Title\n\nq,expected\na,1\nb\n", /short\.csv: row 5: has 1 cell/],
    id: ["csv", "id,q,expected\nx,a,1\n x ,b,2\n", /id\.csv: row 3: .*"x" is repeated.*row 2/],
    column: ["csv", "q,Q,expected\na,b,1\n", /column\.csv: row 1: .*"Q" is there twice/],
    pasted: ["csv", "q,expected\na,1\nq,expected\nb,2\n", /pasted\.csv: row 3: repeats the header/],
    blank: ["csv", "q,expected\na,1\nb, \n", /blank\.csv: row 3: .*"expected" is missing or empty/],
    unasked: ["csv", "q,expected\na,1\n,2\n", /unasked\.csv: row 3: .*prompt is empty/],
    quote: ["csv", 'q,expected\na,1\n"b,2\nc,3\n', /quote\.csv: row 3: .*quote/],
    word: ["csv", "q,expected\na,1\nb,n/a\n", /word\.csv: row 3: .*"n\/a" is not a number/],
    date: ["csv", "q,expected\na,01.02.2024\n", /date\.csv: row 2: .*not a number/],
    comma: ["csv", 'q,expected\na,"1,234"\nb,5\n', /comma\.csv: row 2: .*"1,234" is ambiguous/],
    point: ["csv", "q;expected\na;1.234\nb;5\n", /point\.csv: row 2: .*"1\.234" is ambiguous/],
    headless: ["csv", "a,1\nb,2\n", /headless\.csv: .*"q"/],
    rowless: ["csv", "q,expected\n", /rowless\.csv: has no rows/],
    empty: ["csv", "", /empty\.csv: has no rows/],
    line: ["jsonl", `${good}\n{"q": "b",\n${good}[`, /line\.jsonl:3:.*invalid JSON.*\n.*line\.jsonl:5:/],
    scalar: ["jsonl", `${good}"b"\n`, /scalar\.jsonl:2: .*must be an object/],
    null: ["jsonl", `${good}{"q": "b", "expected": null}\n`, /null\.jsonl:2: .*"expected"/],
    params: ["jsonl", jsonLines({ q: "a", expected: 1, params: { sed: 1 } }), /params\.jsonl:1: .*"seed"/],
    object: ["json", '{"rows": []}', /object\.json:1:1: .*list/],
    lists: ["json", '{"train": [{"q": 1}], "test": [{"q": 2}]}', /lists\.json:1:1: .*"train" and "test"/],
    book: ["xlsx", "PK", /book\.xlsx: cannot be read as a workbook/],
    old: ["xls", "", /old\.xls: a dataset must be .*\.xlsx/],
    torn: ["jsonl.gz", gzipSync(good.repeat(99)).subarray(0, 30), /torn\.jsonl\.gz: cannot be unpacked/],
    mixed: ["csv", mixed("q,expected\ncafé,1\n", "thé,2\n"), /mixed\.csv: mixes UTF-8 .*Windows-1252.* line 3/],
    mostly: [
      "csv",
      mixed("q,expected\ncafé,1\n", "déjà vu à l'été,2\n".repeat(9)),
      /mostly\.csv: mixes UTF-8 .* line 3/,
    ],
  };
  const files = filesFor(cases, (name, [extension, content]) => datasetTask(name, extension, content, NUMERIC));
  const stderr = await refused(t, { ...files, "tasks/lost.json": { dataset: "lost.csv", prompt: "{{ q }}" } });
  assertFaults(stderr, { ...cases, lost: [/lost\.csv: does not exist/] });
});

test("a fault that every row has is said once", async (t) => {
  const stderr = await refused(t, datasetTask("rows", "csv", `question\n${"a\n".repeat(500)}`));
  assert.match(stderr, /^data\/rows\.csv: row 2: [^\n]*"q"[^\n]*499 more rows[^\n]*\n$/);
});

test("a space after each delimiter is part of no cell, and one inside quotes is", async (t) => {
  const { sent } = await echoed(t, datasetTask("typed", "csv", 'id, q, note\na, "x,  y", 1\nb,"u, v", 2\nc, w, 3\n'));
  assert.deepEqual(sent, { "typed/a": "x,  y", "typed/b": "u, v", "typed/c": "w" });
});

test("a spreadsheet's row of totals is refused, not asked", async (t) => {
  const stderr = await refused(t, datasetTask("sums", "csv", "id,q,expected\na,one,1\nTotal,,1\n"));
  assert.match(stderr, /sums\.csv: row 3: looks like a row of totals/);
});
