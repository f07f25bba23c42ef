/** The sample as a spreadsheet, and the way back. */

import fs from "node:fs";
import { noop } from "radashi";
import type { Notify, Run, Source } from "../../../eval.ts";
import {
  asText,
  collect,
  count,
  foldCase,
  getOrAdd,
  InputError,
  noteFaults,
  quote,
  throwIfAny,
  writeFile,
} from "../../../eval.ts";
import { judgesVerdict } from "../../lib/reviews/correction.ts";
import { roundOf, sampleName, seedOf } from "../../lib/reviews/sampling.ts";
import { type Review, type Reviews, repeats, subjectOf } from "../../lib/reviews/store.ts";
import { readDataset } from "../../lib/tables/rows.ts";
import { checkOutFile, csvLine } from "../../lib/tables/writing.ts";
import { columnKey } from "../../lib/templates/templates.ts";
import { type Item, idOf, type Turn } from "./exhibits.ts";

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

function rowOf({ exhibit, subject }: Item, reviews: Reviews): string {
  const { id, prompt, tools, reference, criteria, answer } = exhibit;
  const asked = [describeTurns(prompt), ...tools.map((tool) => `[tool offered] ${tool}`)].join("\n\n");
  const numbered = criteria.map((criterion, index) => (criteria.length > 1 ? `${index + 1}. ${criterion}` : criterion));
  const review = reviews.get(subject.answer)?.[0];
  const verdict = review ? (review.passed ? "yes" : "no") : "";
  return csvLine(
    [id, asked, reference, numbered.join("\n"), describeTurns(answer), verdict, review?.note ?? ""].map(asCell),
  );
}

/** By every id that a sheet of this run can hold. A judge may have changed its verdict since the sheet was written. */
function subjectsById(run: Run, reviews: Reviews): Map<string, Item["subject"]> {
  const rounds = 2 + [...reviews.values()].flat().reduce((last, review) => Math.max(last, roundOf(review)), -1);
  const samplesOf = new Map(
    run.info.contestants.map((profile) => {
      const seeds = [seedOf(profile, false), seedOf(profile, true)];
      return [profile.name, seeds.flatMap((seed) => Array.from({ length: rounds }, (_, at) => sampleName(seed, at)))];
    }),
  );
  const subjects = new Map<string, Item["subject"]>();
  for (const record of run.records()) {
    if (judgesVerdict(record) === null) continue;
    const subject = subjectOf(record);
    for (const sample of samplesOf.get(record.model) ?? []) {
      subjects.set(idOf(subject.answer, sample), { ...subject, sample });
    }
  }
  return subjects;
}

const cellsOf = ({ value }: Source) =>
  new Map(Object.entries(value ?? {}).map(([name, cell]) => [columnKey(name), asText(cell ?? "").trim()]));

function readRow(row: Source) {
  const cells = cellsOf(row);
  const [id, pass, note] = ["id", "pass", "note"].map((name) => cells.get(name) ?? "");
  const passed = VERDICTS.get(foldCase(pass));
  if (pass && passed === undefined) {
    throw new InputError(`${row.place()}: "pass" is ${quote(pass)}. Write yes or no, or leave it blank.`);
  }
  return { id, passed, note: withoutMark(note) };
}

/** A sheet's verdicts and the rows that have none, or every fault in it. */
export async function readSheet(file: string, run: Run, reviews: Reviews, notify: Notify) {
  const { rows } = await readDataset(file, { wanted: new Set(COLUMNS), notify });
  const lacking = ["id", "pass"].filter((name) => !cellsOf(rows[0]).has(name));
  throwIfAny(lacking.map((name) => `${file}: has no column "${name}". Keep the header that --out wrote.`));
  const subjects = subjectsById(run, reviews);
  const verdicts = new Map<string, Omit<Review, "date">>();
  const blanks: { place: string; note: string }[] = [];
  const faults: string[] = [];
  const take = (row: Source) => {
    const { id, passed, note } = readRow(row);
    const subject = subjects.get(id);
    if (!subject) {
      const fix = "Leave each id as it was written, and name the run that the sheet is from.";
      throw new InputError(`${row.place()}: the id ${quote(id)} is no answer of run ${run.info.run_id}. ${fix}`);
    }
    if (passed === undefined) blanks.push({ place: row.place(), note });
    else if (getOrAdd(verdicts, id, () => ({ ...subject, passed, note })).passed !== passed) {
      throw new InputError(`${row.place()}: an earlier row gives ${id} the other verdict. Delete one of them.`);
    }
  };
  for (const row of rows) collect(faults, () => take(row));
  throwIfAny(faults);
  return { verdicts: [...verdicts.values()], blanks };
}

/** Only a sheet of this run whose every verdict and note is stored can be written over. */
async function checkNothingIsLost(file: string, run: Run, reviews: Reviews): Promise<void> {
  if (!fs.existsSync(file) || fs.statSync(file).size === 0) return;
  const sheet = await readSheet(file, run, reviews, noop).catch(noteFaults([]));
  if (!sheet) throw new InputError(`--out: ${file} is not a readable sheet of this run. Name a new file.`);
  const isStored = (verdict: Omit<Review, "date">) =>
    reviews.get(verdict.answer)?.some((review) => repeats(verdict, review));
  if (sheet.verdicts.every(isStored) && !sheet.blanks.some(({ note }) => note)) return;
  throw new InputError(
    `--out: ${file} holds verdicts or notes that are not stored. Read it with --in first, or name a new file.`,
  );
}

export async function writeSheet(file: string, items: Item[], run: Run, reviews: Reviews): Promise<void> {
  checkOutFile(file, [run]);
  if (!/\.csv$/i.test(file)) throw new InputError(`--out: a sheet is written as CSV, so ${file} must end in .csv`);
  await checkNothingIsLost(file, run, reviews);
  // Without the byte-order mark, Excel would not read it as UTF-8.
  writeFile(file, ["\ufeff", csvLine(COLUMNS), ...items.map((item) => rowOf(item, reviews))]);
}
