/** A dataset's file as rows, whatever its format. */

import path from "node:path";
import { gunzipSync } from "node:zlib";
import {
  collect,
  type Dict,
  decodeText,
  describe,
  displayPath,
  InputError,
  isDict,
  parseJson,
  parseJsonSource,
  quote,
  readBytes,
  type Source,
  throwIfAny,
  within,
} from "../../../eval.ts";
import { asTyped } from "../expected.ts";
import type { Dataset, Reading } from "./dataset.ts";
import { DATASET_BYTES, rowCounter, tooLargeUnpacked } from "./dataset.ts";

/** By its first bytes and not its name, since a browser may unpack a download and keep the name. */
export function readUnpacked(location: string): Buffer {
  const bytes = readBytes(location, DATASET_BYTES);
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;
  try {
    return gunzipSync(bytes, { maxOutputLength: DATASET_BYTES });
  } catch (error) {
    if ((error as Dict).code === "ERR_BUFFER_TOO_LARGE") throw tooLargeUnpacked(displayPath(location));
    throw new InputError(`${displayPath(location)}: cannot be unpacked (${describe(error)}). Get the file again.`);
  }
}

const isJsonList = (text: string) => /^\s*\[\s*\{/.test(text);

/** The lines that hold anything, with their numbers. */
function* jsonLinesOf(text: string, file: string): Generator<[line: string, number: number]> {
  const countRow = rowCounter(file);
  for (const _ of text.matchAll(/^[ \t]*[^\s/]/gm)) countRow();
  for (let [start, number] = [0, 1]; start < text.length; number++) {
    const end = text.indexOf("\n", start) + 1 || text.length + 1;
    const line = text.slice(start, end - 1);
    if (!/^\s*(\/\/.*)?$/.test(line)) yield [line, number];
    start = end;
  }
}

function parseJsonLines(text: string, file: string): Source[] {
  const faults: string[] = [];
  const rows: Source[] = [];
  for (const [line, number] of jsonLinesOf(text, file)) {
    const row = collect(faults, () => parseJsonSource(line, file, asTyped, number));
    if (row) rows.push({ value: row.value, place: () => `${file}:${number}` });
    if (faults.length > 100) break;
  }
  throwIfAny(faults);
  return rows;
}

/** A list of rows, or an object that holds one such list beside its notes. */
function parseJsonList(text: string, file: string): Source[] {
  const countRow = rowCounter(file);
  let depth = /^\s*\{/.test(text) ? -1 : 0;
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}]/g)) {
    if (token === "{" && depth++ === 0) countRow();
    if (token === "}") depth--;
  }
  const source = parseJsonSource(text, file, asTyped);
  if (Array.isArray(source.value)) return source.value.map((row, index) => within(source, [index], row));
  const lists = Object.entries(isDict(source.value) ? source.value : {}).filter(
    ([, value]) => Array.isArray(value) && value.some(isDict),
  );
  if (lists.length !== 1) {
    const found = lists.length > 1 ? ` It has ${lists.map(([key]) => quote(key)).join(" and ")}; keep one.` : "";
    throw new InputError(`${source.place()}: must be a list of rows, or an object with one such list.${found}`);
  }
  const [[key, rows]] = lists;
  return (rows as unknown[]).map((row, index) => within(source, [key, index], row));
}

/** Lists and lines are both published under either extension. */
function parseJsonRows(text: string, file: string, extension: string): Source[] {
  const firstOfSeveral = () => /^\s*(\{.*)\n\s*\{/.exec(text)?.[1] ?? "";
  const isLines = extension === ".json" ? isDict(parseJson(firstOfSeveral())) : !isJsonList(text);
  return isLines ? parseJsonLines(text, file) : parseJsonList(text, file);
}

async function parseDataset(location: string, reading: Reading): Promise<Dataset> {
  const file = displayPath(location);
  const extension = path.extname(file.toLowerCase().replace(/\.gz$/, ""));
  const text = () => decodeText(readUnpacked(location), location);
  if (extension === ".xlsx") return (await import("./sheets.ts")).parseWorkbook(readUnpacked(location), file, reading);
  if (reading.sheet) throw new InputError(`${file}: only an .xlsx file has a "sheet". Remove that key.`);
  if (/^\.[ct]sv$/.test(extension)) return (await import("./delimited.ts")).parseDelimited(text(), file, reading);
  if (!/^\.(jsonl?|ndjson)$/.test(extension)) {
    throw new InputError(`${file}: a dataset must be a .jsonl, .json, .csv, .tsv or .xlsx file, or one of them as .gz`);
  }
  if (reading.columns) throw new InputError(`${file}: only a table has "columns". Remove that key.`);
  return { rows: parseJsonRows(text(), file, extension) };
}

export async function readDataset(location: string, reading: Reading): Promise<Dataset> {
  const dataset = await parseDataset(location, reading);
  if (dataset.rows.length === 0) throw new InputError(`${displayPath(location)}: has no rows`);
  return dataset;
}
