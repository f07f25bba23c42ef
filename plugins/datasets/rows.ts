/** JSONL, JSON, CSV and TSV files as rows. */

import path from "node:path";
import {
  collect,
  count,
  displayPath,
  escapeRegExp,
  InputError,
  isEmpty,
  LIMITS,
  lazyPackage,
  listSome,
  MB,
  type Notify,
  parseJsonSource,
  quote,
  readText,
  type Source,
  sum,
  throwIfAny,
  unique,
  within,
} from "../../eval.ts";
import { columnKey } from "./templates.ts";

export const papaparse = lazyPackage<typeof import("papaparse")>("papaparse");

const DATASET_BYTES = 100 * MB;

interface Dataset {
  rows: Source[];
  /** Of a CSV or TSV file. */
  delimiter?: string;
}

/** Rows are counted before they are kept, so that far too many are refused without filling the memory. */
function rowCounter(file: string, rows = 0): () => void {
  return () => {
    if (++rows > LIMITS.tasks) {
      throw new InputError(`${file}: has more than the limit of ${count(LIMITS.tasks, "row")}`);
    }
  };
}

function parseJsonLines(text: string, file: string): Dataset {
  if (/^\s*\[\s*\{/.test(text)) return parseJsonList(text, file);
  const faults: string[] = [];
  const rows: Source[] = [];
  const countRow = rowCounter(file);
  for (const _ of text.matchAll(/^[ \t]*[^\s/]/gm)) countRow();
  for (const [index, line] of text.split("\n").entries()) {
    if (/^\s*(\/\/.*)?$/.test(line) || faults.length > 100) continue;
    const row = collect(faults, () => parseJsonSource(line, file, () => true, index + 1));
    if (row) rows.push({ value: row.value, place: () => `${file}:${index + 1}` });
  }
  throwIfAny(faults);
  return { rows };
}

function parseJsonList(text: string, file: string): Dataset {
  const countRow = rowCounter(file);
  let depth = 0;
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}]/g)) {
    if (token === "{" && depth++ === 0) countRow();
    if (token === "}") depth--;
  }
  const source = parseJsonSource(text, file, () => true);
  if (!Array.isArray(source.value)) throw new InputError(`${source.place()}: a dataset must be a list of rows`);
  return { rows: source.value.map((row, index) => within(source, [index], row)) };
}

/** The header is the early row that, under one of the usual delimiters, names most of the wanted columns. */
function findHeader(text: string, wanted: Set<string>, usual: string): { delimiter: string; line: number } {
  const lines = text.split("\n", 30);
  const candidates = unique([usual, ",", ";", "\t", "|"]).flatMap((delimiter) =>
    lines.map((line, index) => {
      const [cells = []] = papaparse().parse<string[]>(line, { delimiter }).data;
      const names = unique(cells.map(columnKey)).filter(Boolean);
      const matches = names.filter((name) => wanted.has(name)).length;
      return { delimiter, line: index, rank: matches * 2 + Number(names.length > 1) };
    }),
  );
  return candidates.reduce((best, each) => (each.rank > best.rank ? each : best));
}

/** The rows that hold anything, each numbered as a spreadsheet would number it. */
function splitTable(body: string, delimiter: string, file: string, firstNumber: number) {
  const rows: { cells: string[]; width: number; number: number }[] = [];
  const countRow = rowCounter(file, -1);
  let number = firstNumber;
  papaparse().parse<string[]>(body, {
    delimiter,
    newline: "\n",
    step({ data: cells, errors }) {
      if (errors.length > 0) throw new InputError(`${file}: row ${number}: ${errors[0].message.toLowerCase()}`);
      const width = cells.findLastIndex((cell) => !isEmpty(cell)) + 1;
      if (width > 0) {
        countRow();
        rows.push({ cells, width, number });
      }
      number++;
    },
  });
  return rows;
}

function parseTable(text: string, file: string, wanted: Set<string>, notify: Notify): Dataset {
  const { delimiter, line } = findHeader(text, wanted, /\.tsv$/i.test(file) ? "\t" : ",");
  const above = text.split("\n", line);
  const titles = above.filter((title) => /[\p{L}\d]/u.test(title));
  if (titles.length > 0) notify(`${file}: the header is on line ${line + 1}; skipped ${listSome(titles.map(quote))}`);
  const body = text.slice(sum(above.map((title) => title.length + 1)));
  // In a table typed with a space after each delimiter, that space is part of no cell.
  const [, ...headings] = body.split("\n", 1)[0].split(delimiter);
  const isSpaced = headings.length > 0 && headings.every((heading) => heading.startsWith(" "));
  const cellStart = new RegExp(`(^|${escapeRegExp(delimiter)}) *("[^"]*(?:""[^"]*)*")?`, "gm");
  const [header, ...lines] = splitTable(isSpaced ? body.replace(cellStart, "$1$2") : body, delimiter, file, line + 1);
  if (!header) return { rows: [] };

  const names = header.cells.slice(0, header.width).map((name, column) => name.trim() || `column_${column + 1}`);
  const keys = names.map(columnKey);
  const repeated = names.filter((_, column) => keys.indexOf(keys[column]) !== column);
  const faults = repeated.map((name) => `${file}: row ${header.number}: the column ${quote(name)} is there twice`);
  const rows = lines.map(({ cells, width, number }): Source => {
    const place = () => `${file}: row ${number}`;
    if (cells.length < names.length || width > names.length) {
      const fix = width > names.length ? ` Put quotes around a cell that holds ${quote(delimiter)}.` : "";
      faults.push(`${place()}: has ${count(cells.length, "cell")} but the header has ${names.length}.${fix}`);
    } else if (names.length > 1 && header.cells.every((name, column) => name === cells[column])) {
      faults.push(`${place()}: repeats the header. Remove this row.`);
    } else if (/^\s*((grand |sub)?totals?|sum):?\s*$/i.test(cells[0]) && cells.slice(0, names.length).some(isEmpty)) {
      faults.push(`${place()}: looks like a row of totals. Remove it, or fill its empty cells.`);
    }
    return { value: Object.fromEntries(names.map((name, column) => [name, cells[column]])), place };
  });
  throwIfAny(faults);
  return { rows, delimiter };
}

export function readDataset(location: string, wanted: Set<string>, notify: Notify): Dataset {
  const file = displayPath(location);
  const parsers: Record<string, typeof parseTable | undefined> = {
    ".jsonl": parseJsonLines,
    ".ndjson": parseJsonLines,
    ".json": parseJsonList,
    ".csv": parseTable,
    ".tsv": parseTable,
  };
  const parse = parsers[path.extname(file).toLowerCase()];
  if (!parse) throw new InputError(`${file}: a dataset must be a .jsonl, .json, .csv or .tsv file`);
  const dataset = parse(readText(location, DATASET_BYTES), file, wanted, notify);
  if (dataset.rows.length === 0) throw new InputError(`${file}: has no rows`);
  return dataset;
}
