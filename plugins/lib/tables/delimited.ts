/** CSV and TSV files, as people and programs save them. */

import { sum } from "d3-array";
import escapeRegExp from "escape-string-regexp";
import { unique } from "radashi";
import { InputError } from "../../../eval.ts";
import type { Dataset, Reading } from "./dataset.ts";
import { papaparse, rowCounter } from "./dataset.ts";
import { HEADER_LINES, type Line, nameCells, noteTitles, rankAsHeader, widthOf } from "./tables.ts";

const cellsOf = (text: string, delimiter: string) =>
  papaparse().parse<string[]>(text, { delimiter, newline: "\n", preview: 1, skipEmptyLines: true }).data[0] ?? [];

/** The header is the early line that, under one of the usual delimiters, names most of the wanted columns. */
function findStart(text: string, file: string, reading: Reading): { delimiter: string; line: number } {
  const lines = text.split("\n", HEADER_LINES);
  const delimiters = unique([/\.tsv(\.gz)?$/i.test(file) ? "\t" : ",", ",", ";", "\t", "|"]);
  const { columns } = reading;
  const candidates = delimiters.flatMap((delimiter) => {
    const split = lines.map((line) => cellsOf(line, delimiter));
    if (columns) return { delimiter, line: 0, rank: split.filter((cells) => widthOf(cells) === columns.length).length };
    return split.map((cells, line) => ({ delimiter, line, rank: rankAsHeader(cells, reading) }));
  });
  return candidates.reduce((best, each) => (each.rank > best.rank ? each : best));
}

/** Most published TSV files know no quoting, so a quote at the start of a cell does not always open one. */
function isOneRowALine(body: string): boolean {
  const tabs = /^.*\t.*/m.exec(body)?.[0].split("\t").length;
  return tabs !== undefined && !new RegExp(`^(?!(?:[^\\t\\n]*\\t){${tabs - 1}}[^\\t\\n]*$).`, "m").test(body);
}

const unquote = (cell: string) =>
  /^"[^"]*(?:""[^"]*)*" *$/.test(cell) ? cell.trimEnd().slice(1, -1).replaceAll('""', '"') : cell;

function splitLines(body: string, delimiter: string, file: string, firstNumber: number, headers: number): Line[] {
  const lines: Line[] = [];
  const countRow = rowCounter(file, -headers);
  const isUnquoted = delimiter === "\t" && body.includes('"') && isOneRowALine(body);
  let number = firstNumber;
  papaparse().parse<string[]>(body, {
    delimiter,
    newline: "\n",
    fastMode: isUnquoted || undefined,
    step({ data: cells, errors }) {
      if (errors.length > 0) throw new InputError(`${file}: row ${number}: ${errors[0].message.toLowerCase()}`);
      const line = { cells: isUnquoted ? cells.map(unquote) : cells, number: number++ };
      if (widthOf(line.cells) === 0) return;
      countRow();
      lines.push(line);
    },
  });
  return lines;
}

/** In a table typed with a space after each delimiter, that space is part of no cell. */
function withoutSpacing(body: string, delimiter: string): string {
  const [, ...headings] = body.split("\n", 1)[0].split(delimiter);
  if (headings.length === 0 || !headings.every((heading) => heading.startsWith(" "))) return body;
  return body.replace(new RegExp(`(^|${escapeRegExp(delimiter)}) *("[^"]*(?:""[^"]*)*")?`, "gm"), "$1$2");
}

export function parseDelimited(text: string, file: string, reading: Reading): Dataset {
  const { delimiter, line } = findStart(text, file, reading);
  const above = text.split("\n", line);
  noteTitles(file, above, line + 1, reading);
  const body = withoutSpacing(text.slice(sum(above.map((title) => title.length + 1))), delimiter);
  return nameCells(splitLines(body, delimiter, file, line + 1, reading.columns ? 0 : 1), file, reading, delimiter);
}
