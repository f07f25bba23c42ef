/** Lines of cells as rows with named columns: what CSV files and sheets have in common. */

import { shake, unique } from "radashi";
import type { Dict, Source } from "../../../eval.ts";
import { count, isEmpty, isPresent, listSome, quote, throwIfAny } from "../../../eval.ts";
import { columnKey } from "../templates/templates.ts";
import type { Dataset, Reading } from "./dataset.ts";

/** The header is among this many first lines. */
export const HEADER_LINES = 30;

/** A line that holds anything, numbered as a spreadsheet would number it. */
export interface Line {
  cells: string[];
  number: number;
  /** In a sheet, the number behind each cell that shows it in another form. */
  amounts?: (number | undefined)[];
}

export const widthOf = (cells: string[]) => cells.findLastIndex((cell) => !isEmpty(cell)) + 1;

/** Whether the task uses a column. `expected.total` is a part of `expected`. */
export const isWanted = (name: string, { wanted }: Reading) => wanted.has(columnKey(name).split(".")[0]);

/** How much a line looks like the header: 2 for each wanted column, and 1 for having several cells. */
export function rankAsHeader(cells: string[], reading: Reading): number {
  const names = unique(cells.map(columnKey)).filter(Boolean);
  return names.filter((name) => isWanted(name, reading)).length * 2 + Number(names.length > 1);
}

export function noteTitles(file: string, above: string[], headerNumber: number, { notify }: Reading): void {
  const titles = above.filter((title) => /[\p{L}\d]/u.test(title)).map(quote);
  if (titles.length > 0) notify(`${file}: the header is on line ${headerNumber}; skipped ${listSome(titles)}`);
}

const isHeader = (names: string[], cells: string[]) =>
  names.every((name, column) => name.trim() === cells[column]?.trim());

function findLineFault({ cells }: Line, names: string[], namer: string, delimiter?: string): string | undefined {
  const isLong = widthOf(cells) > names.length;
  if (isLong || cells.length < names.length) {
    const fix = isLong && delimiter ? ` Put quotes around a cell that holds ${quote(delimiter)}.` : "";
    return `has ${count(cells.length, "cell")} but ${namer} has ${names.length}.${fix}`;
  }
  if (names.length > 1 && isHeader(names, cells)) return "repeats the header. Remove this row.";
  if (/^\s*((grand |sub)?totals?|sum):?\s*$/i.test(cells[0]) && cells.slice(0, names.length).some(isEmpty)) {
    return "looks like a row of totals. Remove it, or fill its empty cells.";
  }
}

/** A formula's error, as a spreadsheet exports it. */
const SHEET_ERROR = /^\s*#(N\/A|NV|(DIV\/0|REF|VALUE|NUM|NULL|SPILL|CALC|BEZUG|WERT|ZAHL)!|NAME\?)\s*$/;

function findSheetError({ cells }: Line, names: string[], reading: Reading): string | undefined {
  const at = names.findIndex((name, column) => SHEET_ERROR.test(cells[column]) && isWanted(name, reading));
  if (at >= 0) return `${quote(names[at])} holds the error ${cells[at].trim()}. Fix it, or remove the row.`;
}

const USUAL_NAMES = /^(question|answer|input|output|prompt|query|text|label|target)$/i;

function suspectHeader({ cells, number }: Line, file: string, reading: Reading): string | undefined {
  const isName = (cell: string) => isWanted(cell, reading) || USUAL_NAMES.test(cell.trim());
  if (reading.columns || cells.some(isName)) return undefined;
  const cause = `the header seems to be missing: row ${number} names no column that the task uses`;
  return `${file}: ${cause}. Add one, or write "dataset": {"path": "…", "columns": ["…", "…"]}.`;
}

/** The first line is the header, unless the task gives the `columns`. */
export function nameCells(lines: Line[], file: string, reading: Reading, delimiter?: string): Dataset {
  const [[first], { columns }] = [lines, reading];
  if (!first) return { rows: [] };
  const headings = columns ?? first.cells.slice(0, delimiter ? widthOf(first.cells) : undefined);
  const names = headings.map((name, column) => name.trim() || `column_${column + 1}`);
  const keys = names.map(columnKey);
  const seen = new Set<string>();
  const faults = names
    .filter((_, column) => seen.size === seen.add(keys[column]).size)
    .map(
      (name) => `${file}: ${columns ? '"columns"' : `row ${first.number}`}: the column ${quote(name)} is there twice`,
    );
  const hasHeader = !columns || isHeader(keys, first.cells.map(columnKey));
  const numbers = new Map<Source, Dict>();
  const rows = lines.slice(Number(hasHeader)).map((line): Source => {
    const { cells, number, amounts } = line;
    const fault =
      findLineFault(line, headings, columns ? '"columns"' : "the header", delimiter) ??
      findSheetError(line, names, reading);
    if (fault) faults.push(`${file}: row ${number}: ${fault}`);
    const byName = (values: unknown[]) => Object.fromEntries(names.map((name, at) => [name, values[at]]));
    const row = { value: byName(cells), place: placeOfRow(file, number) };
    if (amounts?.some(isPresent)) numbers.set(row, shake(byName(amounts.map((each) => each?.toString()))));
    return row;
  });
  const suspicion = suspectHeader(first, file, reading);
  if (suspicion && faults.length > 0) faults.unshift(suspicion);
  throwIfAny(faults);
  return { rows, numbers, delimiter, suspicion };
}

/** Apart, so that it does not keep the row's line in memory. */
const placeOfRow = (file: string, number: number) => () => `${file}: row ${number}`;
