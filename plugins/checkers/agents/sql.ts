/** `sql`: the rows of an answer's query against those of a reference query. */

import { LRUCache } from "lru-cache";
import memoize from "memoize";
import { counting } from "radashi";
import { z } from "zod";
import type { Check, Checker, Plugins, Verdict } from "../../../eval.ts";
import {
  clip,
  collect,
  count,
  defineChecker,
  describe,
  displayPath,
  findFences,
  findJsonTexts,
  flattenCheck,
  hash,
  Text,
  throwIfAny,
  verdict,
} from "../../../eval.ts";
import { findFile } from "../../lib/workspace-files.ts";
import type { Cell, Database, Failure, Table } from "./databases.ts";
import { isScript, readDatabase, runQuery } from "./databases.ts";

const KEYS = {
  database: Text,
  value: Text,
  ordered: z.boolean().default(false),
  timeout_s: z.number().positive().max(3600).default(10),
};
type Settings = z.infer<z.ZodObject<typeof KEYS>>;

const MOST_ROWS = 100_000;
const SHOWN_ROWS = 5;

// ── Reading a query ──

const QUOTED_OR_COMMENT = /'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]?|--.*|\/\*[\s\S]*?(?:\*\/|$)/g;
const QUERY = /^(select|with|values)\b/i;
const STATEMENT = "select|with|values|insert|update|delete|replace|drop|create|alter|attach|pragma|vacuum";
const KEYWORD = `(?:${STATEMENT}|${STATEMENT.toUpperCase()})\\s`;
/** The surest first. "With" and "Update" more often begin a sentence, and a sentence may speak of a SELECT. */
const STARTS_IN_PROSE = [
  new RegExp(`(?<=^|\`)${KEYWORD}|(?<=:\\** )WITH\\s`, "m"),
  new RegExp(`\\b(${STATEMENT.toUpperCase()})\\s`),
  /(?<=^|: )select\s/im,
];
/** What follows a semicolon and is no statement, or a paragraph that opens as a sentence, a label or a heading. */
const PROSE_AFTER = new RegExp(
  String.raw`(?<=;)[\s_]+(?![\s_]|${KEYWORD})|\n\r?\n(?=\p{Lu}\p{Ll}+(?:[ ,]+\p{Ll}|:)|\*\*|#)`,
  "u",
);

const maskQuoted = (sql: string) => sql.replace(QUOTED_OR_COMMENT, (token) => "_".repeat(token.length));

const OPENS_STATEMENT = new RegExp(`^\\s*${KEYWORD}`);
const isStatement = (text: string) => OPENS_STATEMENT.test(text);

function splitStatements(sql: string): string[] {
  const isComment = (token: string) => /^(--|\/\*)/.test(token);
  const plain = sql.replace(QUOTED_OR_COMMENT, (token) => (isComment(token) ? " " : token));
  return [...maskQuoted(plain).matchAll(/[^;]+/g)].flatMap(
    ({ 0: found, index }) => plain.slice(index, index + found.length).trim() || [],
  );
}

/** The texts in a reply's tags and in the fields of its JSON. */
function findWrapped(text: string): string[] {
  const tagged = Array.from(text.matchAll(/<(\w{1,20})>((?:(?!<\1>).){0,20000}?)<\/\1>/gs), (match) => match[2]);
  const fields = findJsonTexts(text).flatMap((json) => Object.values(JSON.parse(json)));
  return [...tagged, ...fields].filter((each) => typeof each === "string");
}

/** The last block of code, tag or field that holds a query, or else the SQL amid the prose. */
function findSql(text: string): string | undefined {
  const blocks = findFences(text).flatMap(({ language, code }) => (/sql|^$/.test(language) ? code : []));
  const holdsQuery = (code: string) => splitStatements(code).some((statement) => QUERY.test(statement));
  if (blocks.length > 0) return blocks.findLast(holdsQuery) ?? blocks[0];
  const wrapped = isStatement(text) ? [] : findWrapped(text).filter(isStatement);
  if (wrapped.length > 0) return wrapped.findLast(holdsQuery) ?? wrapped[0];
  if (/^\s*(--|\/\*)/.test(text)) return text;
  const start = STARTS_IN_PROSE.map((pattern) => pattern.exec(text)).find(Boolean)?.index;
  if (start === undefined) return undefined;
  const rest = text.slice(start);
  if (text[start - 1] === "`") return rest.split("`")[0];
  return rest.slice(0, PROSE_AFTER.exec(maskQuoted(rest))?.index);
}

/** Most builds of SQLite take "text" as a string where no column has that name, and ours has to be told. */
async function select(database: Database, sql: string, mostRows: number, seconds: number): Promise<Table | Failure> {
  const statements = splitStatements(sql);
  const other = statements.find((statement) => !QUERY.test(statement));
  if (other) return { error: `is not a query: ${clip(other, 80)}` };
  if (statements.length !== 1) return { error: `has ${count(statements.length, "statement")}, not one` };
  const result = await runQuery(database, statements[0], mostRows, seconds);
  if (!("error" in result)) return result;
  const meant = /^no such column: "(.*)" - should this be a string/s.exec(result.error)?.[1];
  const asString = (token: string) => (token === `"${meant}"` ? `'${meant?.replaceAll("'", "''")}'` : token);
  const mended = meant === undefined ? sql : sql.replace(QUOTED_OR_COMMENT, asString);
  return mended === sql ? { ...result, error: `failed: ${result.error}` } : select(database, mended, mostRows, seconds);
}

async function selectReference(database: Database, { value, timeout_s }: Settings): Promise<Table> {
  const result = await select(database, value, MOST_ROWS, timeout_s);
  if ("error" in result) {
    throw new Error(`${result.isOpen === false ? "opening the database" : "the reference"} ${result.error}`);
  }
  if (result.hasMore) throw new Error(`the reference gives more than the limit of ${count(MOST_ROWS, "row")}`);
  return result;
}
const referenceOf = memoize(selectReference, {
  cacheKey: ([{ id }, { value, timeout_s }]) => [id, value, timeout_s].join(),
  cache: new LRUCache({ max: 200 }),
});

// ── Comparing rows ──

function plainCell(cell: Cell): string | number | null {
  if (cell instanceof Uint8Array) return `x'${Buffer.from(cell).toString("hex")}'`;
  return typeof cell === "bigint" ? String(cell) : cell;
}

/** The last digits of a sum depend on the order in which its rows were read. */
const keyOf = (row: Cell[]) =>
  JSON.stringify(
    row.map((cell) =>
      typeof cell === "number"
        ? [String(Number.isInteger(cell) ? cell : Number(cell.toPrecision(12)))]
        : plainCell(cell),
    ),
  );

/** Each row of `others` cancels one that is the same, so duplicates count. */
function rowsBeyond(rows: Cell[][], others: Cell[][]): Cell[][] {
  const left = new Map(Object.entries(counting(others, keyOf)));
  return rows.filter((row) => {
    const [key, remaining = 0] = [keyOf(row), left.get(keyOf(row))];
    left.set(key, remaining - 1);
    return remaining <= 0;
  });
}

function compare(wanted: Table, given: Table, ordered: boolean): Verdict {
  const { columns } = wanted;
  const fail = (detail: string, missing: Cell[][], extra: Cell[][]) => {
    const short = (cell: ReturnType<typeof plainCell>) => (typeof cell === "string" ? clip(cell, 200) : cell);
    const shown = (rows: Cell[][]) => rows.slice(0, SHOWN_ROWS).map((row) => row.map(plainCell).map(short));
    return { ...verdict(false, detail), facts: { rows: { columns, missing: shown(missing), extra: shown(extra) } } };
  };
  if (given.columns.length !== columns.length) {
    return fail(`gave ${count(given.columns.length, "column")}, not ${columns.length}`, wanted.rows, given.rows);
  }
  const [missing, extra] = [rowsBeyond(wanted.rows, given.rows), rowsBeyond(given.rows, wanted.rows)];
  if (given.hasMore) return fail(`gave far more than the ${count(wanted.rows.length, "row")} expected`, [], extra);
  if (missing.length + extra.length > 0) {
    const detail = `${count(missing.length, "row")} missing of ${wanted.rows.length}, and ${extra.length} extra`;
    return fail(detail, missing, extra);
  }
  const at = ordered ? wanted.rows.findIndex((row, index) => keyOf(row) !== keyOf(given.rows[index])) : -1;
  if (at < 0) return verdict(true, `gave the ${count(wanted.rows.length, "row")} expected`);
  return fail(`gave the right rows, but out of order from row ${at + 1}`, [wanted.rows[at]], [given.rows[at]]);
}

// ── The checker ──

const preflight: Checker["preflight"] = async (uses) => {
  const faults: string[] = [];
  for (const { check, task } of uses) {
    const trying = async (settings: Settings) => referenceOf(readDatabase(settings.database), settings);
    await trying(check as Check & Settings).catch((error) =>
      faults.push(`${task.file}: in ${task.id}, ${describe(error)}`),
    );
    if (faults.length > 100) break;
  }
  return faults;
};

export const sql = defineChecker(
  KEYS,
  async (check, { text }) => {
    const [database, query] = [readDatabase(check.database), findSql(text)];
    const wanted = await referenceOf(database, check);
    if (query === undefined) return { ...verdict(false, "found no query"), unreadable: true };
    const given = await select(database, query, wanted.rows.length + 1000, check.timeout_s);
    const found = "error" in given ? verdict(false, `the SQL ${given.error}`) : compare(wanted, given, check.ordered);
    return { ...found, read: query.trim() };
  },
  { preflight },
);

/** Finds each database from the task's file, and makes its content a part of the task's hash. */
export const findDatabases: Plugins["taskSteps"][number] = async (draft, _, next) => {
  const tasks = await next(draft);
  for (const task of tasks) {
    const checks = flattenCheck(task.checker).filter(
      ({ type, database }) => type === "sql" && !isScript(String(database)),
    );
    for (const check of checks) {
      const [place, faults] = [draft.source.place(["checker"]), [] as string[]];
      check.database = displayPath(findFile(String(check.database), draft.file, place, draft.dataFolder));
      const database = collect(faults, () => readDatabase(String(check.database)));
      throwIfAny(faults.map((fault) => `${place}: ${fault}`));
      task.hash = hash([task.hash, database?.id]).slice(0, 12);
    }
  }
  return tasks;
};
