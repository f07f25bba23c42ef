/** The `export` command: JSONL, CSV, Markdown, HTML, JUnit and SQLite. */

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { pick } from "radashi";
import type { Command, Dict, Plugins, Report, Run, Terminal } from "../../eval.ts";
import {
  asText,
  clip,
  InputError,
  markdownReport,
  RECORD_KEYS,
  reportPage,
  summarize,
  textOf,
  writeFile,
} from "../../eval.ts";
import { commentOn } from "../lib/comment.ts";
import { lazyPackage } from "../lib/packages.ts";
import { reportOnRuns } from "../lib/runs/merging.ts";
import { findAnyRun, resultsFileOf } from "../lib/runs/results-files.ts";
import { wantedBy } from "../lib/suspects.ts";
import { checkOutFile, csvLine } from "../lib/tables/writing.ts";
import { labelled, reasonFor } from "../lib/wording.ts";

const sqlite = lazyPackage<typeof import("node-sqlite3-wasm")>("node-sqlite3-wasm");

/** What only the harness or the page has a use for. */
const INNER_FIELDS = ["echo", "charges"];
/** What plug-ins add to a record, by the harness's field that it follows. */
const ADDED_FIELDS: Record<string, string[]> = {
  check_detail: ["checks", "guessed", "unreadable", "repairable"],
  simulated: ["stale", "of_unfinished_run"],
  request_hash: ["read", "facts"],
  credit: ["review", "expected"],
};
const RECORD_COLUMNS = Object.keys(RECORD_KEYS)
  .filter((name) => !INNER_FIELDS.includes(name))
  .flatMap((name) => [name, ...(ADDED_FIELDS[name] ?? [])]);

/** Each record as one value for each column, with its task's `expected`. */
function* flatRecords({ tasks, records }: Run, more: Dict = {}) {
  const expected = new Map(tasks.map((task) => [task.id, wantedBy(task)]));
  for (const record of records()) {
    const fields: Dict = { ...record, ...more, expected: expected.get(record.task) };
    yield RECORD_COLUMNS.map((column) => {
      const value = fields[column] ?? null;
      return (typeof value === "object" && value !== null ? JSON.stringify(value) : value) as
        | string
        | number
        | boolean
        | null;
    });
  }
}

function* exportCsv({ run }: Report): Generator<string> {
  yield csvLine(RECORD_COLUMNS);
  for (const cells of flatRecords(run)) yield csvLine(cells);
}

function* exportSuspects({ run, summary }: Report): Generator<string> {
  const tasks = new Map(run.tasks.map(({ id, definition }) => [id, definition]));
  yield csvLine(["task", "expected", "answer", "agreeing", "answered", "models", "prompt"]);
  for (const { task, expected, answer, models, answered } of summary.suspects ?? []) {
    const asked = tasks.get(task)?.messages.findLast(({ role }) => role === "user");
    yield csvLine([
      task,
      expected,
      answer,
      models.length,
      answered,
      models.join(", "),
      asked && clip(textOf(asked), 4000),
    ]);
  }
}

/** XML 1.0 has no way to write most control characters. */
const xmlText = (text: string) =>
  text
    .replace(/(?![\t\n\r])[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);

function* exportJunit(report: Report): Generator<string> {
  const { run, summary } = report;
  const isFailure = report.failureTest();
  const failures = new Map<string, number>();
  for (const record of run.records()) {
    if (isFailure(record)) failures.set(record.model, (failures.get(record.model) ?? 0) + 1);
  }
  yield `<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="${xmlText(summary.run_id)}">\n`;
  for (const { name, simulated, trials, passed, errors, missing } of summary.models) {
    const suite = xmlText(labelled({ name, simulated }));
    const failed = (failures.get(name) ?? 0) - errors;
    const counts = `tests="${trials + missing}" failures="${failed}" errors="${errors + missing}"`;
    yield `<testsuite name="${suite}" ${counts} skipped="${trials - passed - failed - errors}">\n`;
    for (const record of run.records()) {
      if (record.model !== name) continue;
      const tag = record.status === "error" ? "error" : isFailure(record) ? "failure" : "skipped";
      const reason = reasonFor(record);
      const told = `${reason}\n\n${clip(record.text, 4000)}`.trim(); // GitLab shows the text and not the message.
      const outcome = record.passed ? "" : `<${tag} message="${xmlText(reason)}">${xmlText(told)}</${tag}>`;
      const title = xmlText(record.trial > 1 ? `${record.task} #${record.trial}` : record.task);
      yield `<testcase classname="${suite}" name="${title}" time="${record.wall_clock_s ?? 0}">${outcome}</testcase>\n`;
    }
    for (let number = 1; number <= missing; number++) {
      const outcome = '<error message="the run stopped early">the run stopped early</error>';
      yield `<testcase classname="${suite}" name="missing trial ${number}">${outcome}</testcase>\n`;
    }
    yield "</testsuite>\n";
  }
  yield "</testsuites>\n";
}

/** Keeps every run whole and apart, since a query can merge them as it likes. */
async function writeSqlite(file: string, runs: Run[], plugins: Plugins): Promise<void> {
  const database = new (sqlite().Database)(file);
  try {
    database.exec(`BEGIN;
      CREATE TABLE runs (run_id TEXT, started_at TEXT, spent_usd REAL, bar REAL, pick TEXT, decision TEXT, models TEXT);
      CREATE TABLE trials (${RECORD_COLUMNS.join(", ")});`);
    const insert = database.prepare(`INSERT INTO trials VALUES (${RECORD_COLUMNS.map(() => "?").join(", ")})`);
    // The driver would cut a text short at its first NUL.
    const bindable = <Value>(value: Value) => (typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value);
    for (const stored of runs) {
      const { run, summary } = await summarize(stored, plugins);
      const { run_id, started_at, spent_usd, bar, pick, decision, models } = summary;
      const row = [run_id, started_at, spent_usd, bar, pick, decision, asText(models)];
      database.run("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", row);
      for (const cells of flatRecords(run, { run_id })) insert.run(cells.map(bindable));
    }
    insert.finalize();
    database.exec("COMMIT");
  } finally {
    database.close();
  }
}

const TEXT_EXPORTS: Record<string, (report: Report) => string | Iterable<string>> = {
  jsonl: resultsFileOf,
  csv: exportCsv,
  md: markdownReport,
  html: reportPage,
  junit: exportJunit,
  suspects: exportSuspects,
  comment: commentOn,
};
const FORMATS = [...Object.keys(TEXT_EXPORTS), "sqlite"];

async function exportSqlite(runs: Run[], out: string | undefined, terminal: Terminal): Promise<void> {
  if (!out && terminal.streams.stdout.isTTY) throw new InputError("--format sqlite is binary. Name a file with --out.");
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "quillbench-"));
  const file = path.join(folder, "runs.sqlite");
  try {
    await writeSqlite(file, runs, terminal.plugins);
    await (out ? fs.cpSync(file, out) : terminal.print(fs.readFileSync(file)));
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

export const exportCommand: Command["action"] = async (names, given, terminal) => {
  const { format = "", out, ...flags } = given as { format?: string; out?: string };
  if (!FORMATS.includes(format)) throw new InputError(`--format: must be one of ${FORMATS.join(", ")}`);
  const runs = names.map((name) => findAnyRun(name, terminal.notify));
  checkOutFile(out, runs);
  if (format === "sqlite") return exportSqlite(runs, out, terminal);
  // A comment must not hide a gate that the run failed.
  const gates =
    format === "comment"
      ? pick(runs[0].info.options, ["baseline", "failUnder", "failOnSwitch", "maxCostIncrease"])
      : {};
  const report = await reportOnRuns(runs, { ...gates, ...flags }, terminal);
  if (runs.length > 1) report.run.info.notes.forEach(terminal.notify);
  const pieces = TEXT_EXPORTS[format](report);
  await (out ? writeFile(out, pieces) : terminal.print(pieces));
};
