import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import iconv from "iconv-lite";
import { judged, numberIn, parseSheet, questions, replyTo, toSheet } from "../../../support/reviewing.ts";
import { isJudge } from "../../../support/scripted.ts";
import { readJsonLines } from "../../../support/workspace.ts";

test("a sheet", async (t) => {
  const space = await judged(t, questions(6, { system: 'Be "brief"; very,\nvery brief.' }));
  const rows = await space.sheet();
  const forget = () => fs.rmSync(space.at("reviews.jsonl"), { force: true });
  const filledWith = (yes, no) =>
    rows.map((row, index) => ({ ...row, pass: [yes, no, ""][index % 3], note: index === 0 ? "très; bien" : "" }));
  const storedFrom = async (content) => {
    forget();
    space.write({ "in.csv": content });
    await space.run("review", "--in", "in.csv");
    const lines = readJsonLines(space.at("reviews.jsonl")).map(({ date: _, ...line }) => line);
    return lines.sort((a, b) => a.answer.localeCompare(b.answer));
  };

  await t.test("is UTF-8 that Excel knows, with ids that stay text, and is blind", () => {
    const text = space.read("sheet-1.csv");
    assert.ok(text.startsWith("\ufeffid,prompt,reference,criteria,answer,pass,note\r\n"));
    assert.doesNotMatch(text, /alpha|judge/);
    const { id, ...cells } = rows.find(({ answer }) => answer === "reply 5.");
    assert.match(id, /^id_[\da-f]{16}$/);
    assert.deepEqual(cells, {
      prompt: '[system]\nBe "brief"; very,\nvery brief.\n\n[user]\nquestion 5',
      ...{ reference: "fact 5", criteria: "Is right", answer: "reply 5.", pass: "", note: "" },
    });
  });

  await t.test("reads back the same however a spreadsheet saves it", async () => {
    const clean = await storedFrom(toSheet(filledWith("yes", "no")));
    assert.deepEqual(clean.map(({ passed }) => passed).sort(), [false, false, true, true]);
    assert.deepEqual(
      clean.flatMap(({ note }) => note ?? []),
      ["très; bien"],
    );
    const reordered = toSheet(filledWith("1", "0").reverse(), { columns: ["note", "pass", "answer", "id"] });
    const saved = [
      `\ufeff${toSheet(filledWith("WAHR", "FALSCH"), { delimiter: ";" })}`,
      `sep=;\r\n${toSheet(filledWith("VRAI", "FAUX"), { delimiter: ";", quotes: true })}\r\n;;;;;;\r\n`,
      iconv.encode(toSheet(filledWith("VERDADERO", "FALSO"), { delimiter: "\t" }), "utf-16"),
      toSheet(filledWith("ИСТИНА", "ЛОЖЬ"), { newline: "\n" }),
      toSheet(filledWith(" TRUE ", "No")),
      reordered.replace("note,pass,answer,id", "Note,Pass,Answer,ID"),
    ];
    for (const content of saved) assert.deepEqual(await storedFrom(content), clean);
  });

  await t.test("stores nothing twice, and comes out again with its verdicts", async () => {
    const before = space.read("reviews.jsonl");
    const { stdout } = await space.run("review", "--in", "in.csv");
    assert.match(stdout, /^Stored 0 reviews in reviews.jsonl. Already there: 4. Left blank: 2 rows.\n/);
    assert.equal(space.read("reviews.jsonl"), before);
    assert.deepEqual(await space.sheet(), filledWith("yes", "no"));
  });

  await t.test("with an unknown value or id names each row, and stores nothing", async () => {
    forget();
    const [first, second, third] = filledWith("yes", "maybe");
    space.write({ "in.csv": toSheet([first, second, { ...third, id: "id_1" }, { ...first, pass: "no" }]) });
    const { stderr } = await space.exits(2, ["review", "--in", "in.csv"]);
    const [value, id, twice] = stderr.split("\n");
    assert.equal(value, 'in.csv: row 3: "pass" is "maybe". Write yes or no, or leave it blank.');
    assert.match(id, /^in.csv: row 4: the id "id_1" is no answer of run /);
    assert.match(twice, /^in.csv: row 5: an earlier row gives id_\w+ the other verdict/);
    space.write({ "in.csv": toSheet([{ id: first.id, verdict: "yes" }]) });
    assert.match((await space.exits(2, ["review", "--in", "in.csv"])).stderr, /^in.csv: has no column "pass"/);
    assert.equal(fs.existsSync(space.at("reviews.jsonl")), false);
  });

  await t.test("is written over only once all in it is stored", async () => {
    const noted = rows.map((row) => ({ ...row, note: "unsure" }));
    for (const content of [
      toSheet(noted),
      toSheet(filledWith("?", "no")),
      "a,b\n1,2\n",
      toSheet(filledWith("y", "n")),
    ]) {
      space.write({ "mine.csv": content });
      assert.match((await space.exits(2, ["review", "--out", "mine.csv"])).stderr, /^--out: mine.csv .*a new file/);
      assert.equal(space.read("mine.csv"), content);
    }
    await space.run("review", "--in", "mine.csv");
    await space.run("review", "--out", "mine.csv");
    assert.deepEqual(parseSheet(space.read("mine.csv")), filledWith("yes", "no"));
    assert.match((await space.exits(2, ["review", "--out", "sheet.xlsx"])).stderr, /must end in .csv/);
  });
});

test("no cell becomes a formula, a date or another number, or is too long for Excel", async (t) => {
  const texts = ["=1+1", " @SUM(A1)\nmore", "3/4", "007", "42", `start${"x".repeat(40_000)}end`];
  const answer = (call) => (isJudge(call) ? replyTo(call) : texts[numberIn(call.prompt) - 1]);
  const space = await judged(t, questions(6), { answer });
  const rows = (await space.sheet()).sort((a, b) => a.prompt.localeCompare(b.prompt));
  const cells = rows.map((row) => row.answer);
  assert.deepEqual(cells.slice(0, 5), ["'=1+1", "' @SUM(A1)\nmore", "'3/4", "'007", "42"]);
  assert.match(cells[5], /^startx+\n\[… 8,008 more characters, .*\]\nx+end$/);
  assert.ok(cells[5].length <= 32_767);

  await space.fill([{ ...rows[0], note: "-1 for tone" }]);
  const { stdout } = await space.fill((await space.sheet()).filter(({ note }) => note === "'-1 for tone"));
  assert.match(stdout, /Already there: 1/);
});

test("a sheet stays out of git, keeps a note with no verdict, and takes back nothing newer", async (t) => {
  const space = await judged(t, questions(3));
  const [first, second] = await space.sheet();
  assert.match(space.read(".gitignore"), /sheet-1\.csv/);
  space.write({
    "old.csv": toSheet([
      { ...first, pass: "yes" },
      { ...second, note: "unsure" },
    ]),
  });
  await space.run("review", "--in", "old.csv");
  await space.fill([{ ...first, note: "Wrong after all." }], () => false);
  const { stderr } = await space.run("review", "--in", "old.csv");
  assert.match(stderr, /old.csv: row 2: not stored, as this answer was reviewed again after the sheet was saved/);
  await space.fill([second], () => true);
  const marks = (await space.sheet()).map(({ pass, note }) => `${pass} ${note}`);
  assert.deepEqual(marks, ["no Wrong after all.", "yes unsure", " "]);
});
