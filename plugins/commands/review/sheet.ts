/** The sample as a spreadsheet, and the way back. */

import fs from "node:fs";
import { rollup } from "d3-array";
import { noop } from "radashi";
import type { Notify, Run, Source } from "../../../eval.ts";
import { asText, collect, count, foldCase, InputError, quote, throwIfAny, writeFile } from "../../../eval.ts";
import { keepOutOfGit } from "../../lib/git.ts";
import { joinNotes, type NewReview, type Reviews, repeats, saveReviews } from "../../lib/reviews/store.ts";
import { readDataset } from "../../lib/tables/rows.ts";
import { checkOutFile, csvLine } from "../../lib/tables/writing.ts";
import { columnKey } from "../../lib/templates/templates.ts";
import { type Item, subjectsById, type Turn } from "./exhibits.ts";

const COLUMNS = ["id", "prompt", "reference", "criteria", "answer", "pass", "note"];
/** Excel breaks a longer cell across rows. */
const CELL_CHARACTERS = 32_000;

/** What people type, and what spreadsheets make of TRUE and FALSE in their languages. */
const YES = `yes y pass passed true 1 ja oui sí si sì sim tak да wahr vrai verdadero verdadeiro vero waar sant sann sand
  tosi prawda pravda igaz doğru истина істина`;
const NO = `no n fail failed false 0 nein non não nee nej nei nie нет falsch faux falso onwaar falskt falsk usann
  epätosi fałsz nepravda hamis yanlış yanliş ложь хибність`;
const VERDICTS = new Map([YES, NO].flatMap((words) => words.split(/\s+/).map((word) => [word, words === YES])));

function describeTurns(turns: Turn[]): string {
  const describe = ({ role, text, calls, files }: Turn) => [
    turns.length > 1 && `[${role}]`,
    text,
    ...calls.map((call) => `[tool call] ${call}`),
    ...files.map(() => "[an attachment, which only the review page shows]"),
  ];
  return turns.map((turn) => describe(turn).filter(Boolean).join("\n")).join("\n\n");
}

/** A spreadsheet would show 3/4 as a date and 007 as 7, so those get the mark that `csvLine` gives a formula. */
function asCell(text: string): string {
  if (/^\s*\d[\d\s.,:/e%-]*$/i.test(text) && !/^(0|[1-9]\d{0,10})$/.test(text)) return `'${text}`;
  const [excess, half] = [text.length - CELL_CHARACTERS, CELL_CHARACTERS / 2];
  const gap = `\n[… ${count(excess, "more character")}, which only the review page shows …]\n`;
  return excess > 0 ? text.slice(0, half) + gap + text.slice(-half) : text;
}
const withoutMark = (cell: string) => cell.replace(/^'(?=\s*[=+\-@\d])/, "");

function rowOf({ exhibit, subject }: Item, history: Reviews): string {
  const { id, prompt, tools, reference, criteria, answer, isCutOff } = exhibit;
  const offered = tools.map(({ text, parameters }) => `[tool offered] ${text}${parameters ? `\n${parameters}` : ""}`);
  const asked = [describeTurns(prompt), ...offered].join("\n\n");
  const numbered = criteria.map((criterion, index) => (criteria.length > 1 ? `${index + 1}. ${criterion}` : criterion));
  const given = describeTurns(answer) + (isCutOff ? "\n[cut off at the token limit]" : "");
  const { passed = null, note = "" } = history.get(subject.answer)?.[0] ?? {};
  const verdict = passed === null ? "" : passed ? "yes" : "no";
  return csvLine([id, asked, reference, numbered.join("\n"), given, verdict, note].map(asCell));
}

const cellsOf = ({ value }: Source) =>
  new Map(Object.entries(value ?? {}).map(([name, cell]) => [columnKey(name), asText(cell ?? "").trim()]));

function readRow(row: Source) {
  const cells = cellsOf(row);
  const [id, pass, note] = ["id", "pass", "note"].map((name) => cells.get(name) ?? "");
  const passed = VERDICTS.get(foldCase(pass)) ?? null;
  if (pass && passed === null) {
    throw new InputError(`${row.place()}: "pass" is ${quote(pass)}. Write yes or no, or leave it blank.`);
  }
  return { id, passed, note: withoutMark(note) };
}

type Row = NewReview & Item["subject"] & { place: string };

/** A sheet's rows, or every fault in it. */
async function readSheet(file: string, run: Run, history: Reviews, notify: Notify): Promise<Row[]> {
  const { rows } = await readDataset(file, { wanted: new Set(COLUMNS), notify });
  const lacking = ["id", "pass"].filter((name) => !cellsOf(rows[0]).has(name));
  throwIfAny(lacking.map((name) => `${file}: has no column "${name}". Keep the header that --out wrote.`));
  const subjects = subjectsById(run, history);
  const byId = new Map<string, Row>();
  const faults: string[] = [];
  const take = (row: Source) => {
    const { id, passed, note } = readRow(row);
    const [subject, twin] = [subjects.get(id), byId.get(id)];
    if (!subject) {
      const fix = "Leave each id as it was written, and name the run that the sheet is from.";
      throw new InputError(`${row.place()}: the id ${quote(id)} is no answer of run ${run.info.run_id}. ${fix}`);
    }
    if (passed !== null && twin?.passed === !passed) {
      throw new InputError(`${row.place()}: an earlier row gives ${id} the other verdict. Delete one of them.`);
    }
    const both = { passed: passed ?? twin?.passed ?? null, note: joinNotes(twin?.note, note) };
    byId.set(id, { ...subject, ...both, place: row.place() });
  };
  for (const row of rows) collect(faults, () => take(row));
  throwIfAny(faults);
  return [...byId.values()];
}

/** Stores a sheet's verdicts and notes. A blank cell takes nothing back, and nor does a sheet that is out of date. */
export async function importSheet(file: string, run: Run, history: Reviews, notify: Notify) {
  const [rows, savedAt] = [await readSheet(file, run, history, notify), fs.statSync(file).mtimeMs];
  const blanks = rows.filter(({ passed }) => passed === null).length;
  const sizes = rollup(
    rows,
    ({ length }) => length,
    ({ model }) => model,
  );
  const given = rows.flatMap((row): NewReview[] => {
    const [stored] = history.get(row.answer) ?? [];
    if (row.passed === null && !row.note) return [];
    const review = { ...row, passed: row.passed ?? stored?.passed ?? null, note: row.note || stored?.note };
    const changedAt = Date.parse(stored?.date ?? "");
    const isOutdated = savedAt < changedAt && changedAt <= Date.now() && !repeats(review, stored);
    if (!isOutdated) return [{ ...review, of: blanks > 0 ? sizes.get(row.model) : undefined }];
    notify(`${row.place}: not stored, as this answer was reviewed again after the sheet was saved`);
    return [];
  });
  return { given: given.length, added: saveReviews(given, history).length, blanks };
}

/** Only a sheet of this run whose every verdict and note is stored can be written over. */
async function checkNothingIsLost(file: string, run: Run, history: Reviews): Promise<void> {
  if (!fs.existsSync(file) || fs.statSync(file).size === 0) return;
  const rows = await collect([], () => readSheet(file, run, history, noop));
  if (!rows) throw new InputError(`--out: ${file} is not a readable sheet of this run. Name a new file.`);
  const isStored = ({ answer, passed, note }: Row) =>
    (passed === null || history.get(answer)?.some((line) => line.passed === passed)) &&
    (!note || history.get(answer)?.some((line) => line.note?.includes(note)));
  if (rows.every(isStored)) return;
  throw new InputError(
    `--out: ${file} holds verdicts or notes that are not stored. Read it with --in first, or name a new file.`,
  );
}

export async function writeSheet(file: string, items: Item[], run: Run, history: Reviews): Promise<void> {
  checkOutFile(file, [run]);
  if (!/\.csv$/i.test(file)) throw new InputError(`--out: a sheet is written as CSV, so ${file} must end in .csv`);
  await checkNothingIsLost(file, run, history);
  // Without the byte-order mark, Excel would not read it as UTF-8.
  writeFile(file, ["\ufeff", csvLine(COLUMNS), ...items.map((item) => rowOf(item, history))]);
  keepOutOfGit(file); // It holds prompts and answers.
}
