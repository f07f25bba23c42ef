/** A sheet of an .xlsx workbook, with each cell as the spreadsheet shows it. */

import { convertBinary, type Workbook } from "@borgar/xlsx-convert";
import { unzipSync, zipSync } from "fflate";
import { format, isDateFormat } from "numfmt";
import { getOrInsertComputed } from "radashi";
import { count, describe, InputError, isPresent, listSome, quote, suggest, throwIfAny } from "../../../eval.ts";
import type { Dataset, Reading } from "./dataset.ts";
import { DATASET_BYTES, rowCounter, tooLargeUnpacked } from "./dataset.ts";
import { HEADER_LINES, isWanted, type Line, nameCells, noteTitles, rankAsHeader, widthOf } from "./tables.ts";

type Sheet = Workbook["sheets"][number];
type Cell = Sheet["cells"][string];

const MOST_CELLS = 500_000;
/** The converter holds every XML element in memory. A cell with a formula or its own text takes three. */
const MOST_ELEMENTS = 4 * MOST_CELLS;
/** The parts that the converter cannot do without. Pictures, charts and pivot tables are never unpacked. */
const CELL_PARTS = /^(_rels\/|xl\/(_rels\/|theme\/|richData\/|persons\/|\w*(sheets|comments)\/)?)[^/]*\.(xml|rels)$/i;
/** Excel shows these two as each computer's own short date, which the file does not tell. */
const SYSTEM_DATES: Record<string, string | undefined> = { "m/d/yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm" };

const tooManyCells = (file: string) =>
  new InputError(`${file}: has more than the limit of ${count(MOST_CELLS, "cell")}. Save the sheet as CSV.`);

/** The converter unpacks without a limit, so it gets a copy whose parts have been measured and are not packed. */
function boundedCopy(bytes: Buffer, file: string): Buffer {
  let [size, cells, elements] = [0, 0, 0];
  const parts = unzipSync(bytes, {
    filter({ name, originalSize, size: packedSize }) {
      if (!CELL_PARTS.test(name)) return false;
      size += Math.max(originalSize, packedSize);
      if (size > DATASET_BYTES) throw tooLargeUnpacked(file);
      return true;
    },
  });
  for (const { buffer, byteOffset, length } of Object.values(parts)) {
    const xml = Buffer.from(buffer, byteOffset, length).toString("latin1");
    for (const [, isCell] of xml.matchAll(/<(?!\/)((?:\w{1,9}:)?c\b)?/g)) {
      if (++elements > MOST_ELEMENTS || (isCell && ++cells > MOST_CELLS)) throw tooManyCells(file);
    }
  }
  return Buffer.from(zipSync(parts, { level: 0 }));
}

async function openWorkbook(bytes: Buffer, file: string): Promise<Workbook> {
  try {
    // To skip merged cells, it would hold every cell against every merge.
    return await convertBinary(boundedCopy(bytes, file), file, { cellFormulas: true, skipMerged: false });
  } catch (error) {
    if (error instanceof InputError) throw error;
    const fix = "Save it again as .xlsx with no password, or as .csv.";
    throw new InputError(`${file}: cannot be read as a workbook (${describe(error)}). ${fix}`);
  }
}

function showCell({ v: value, s: style = 0 }: Cell, { styles, calculationProperties }: Workbook): string {
  if (typeof value === "boolean") return value ? "TRUE" : "FALSE";
  if (typeof value !== "number") return (value ?? "").replace(/\r\n?/g, "\n");
  const pattern = styles?.[style]?.numberFormat ?? "General";
  // "General" shortens a number to fit its column. Excel keeps 15 digits.
  if (/^(general|@)$/i.test(pattern)) return String(Number(value.toPrecision(15)));
  const isFrom1904 = calculationProperties?.epoch === 1904 && isDateFormat(pattern) && /[yd]|mmm/i.test(pattern);
  const options = { nbsp: false, throws: false, invalid: String(value) };
  return format(SYSTEM_DATES[pattern] ?? pattern, isFrom1904 ? value + 1462 : value, options).trim();
}

/** The number that a format shows in another form. A date is none, nor is a code such as 02116. */
function amountIn({ v: value, s: style = 0 }: Cell, text: string, { styles }: Workbook): number | undefined {
  if (typeof value !== "number") return undefined;
  const amount = Number(value.toPrecision(15));
  if (text === String(amount) || /^\D*0\d/.test(text.replace(/\.\d+/, ""))) return undefined;
  return isDateFormat(styles?.[style]?.numberFormat ?? "General") ? undefined : amount;
}

/** "B7" is column 1 of row 7. */
function positionOf(address: string): { column: number; row: number } {
  const [, letters = "", row] = /^([A-Z]+)(\d+)$/.exec(address) ?? [];
  const column = [...letters].reduce((total, letter) => total * 26 + letter.charCodeAt(0) - 64, 0) - 1;
  return { column, row: Number(row) };
}

/** The lines of a sheet, and the sheet's own number for each of their columns. Empty columns are left out. */
function readGrid(sheet: Sheet, workbook: Workbook, file: string): { lines: Line[]; columns: number[] } {
  const rows = new Map<number, Map<number, { text: string; amount?: number }>>();
  const used = new Set<number>();
  for (const [address, cell] of Object.entries(sheet.cells)) {
    const [{ column, row }, text] = [positionOf(address), showCell(cell, workbook)];
    if (text.trim() === "" && !cell.f) continue;
    getOrInsertComputed(rows, row, () => new Map()).set(column, { text, amount: amountIn(cell, text, workbook) });
    used.add(column);
  }
  if (rows.size * used.size > 10 * MOST_CELLS) throw tooManyCells(file);
  const columns = [...used].sort((a, b) => a - b);
  const numbers = [...rows.keys()].sort((a, b) => a - b);
  const indexes = new Map(numbers.map((number, index) => [number, index]));
  // A cell that is merged downwards is shown beside each of its rows.
  for (const [first, last] of (sheet.merges ?? []).map((range) => range.split(":").map(positionOf))) {
    const cell = rows.get(first.row)?.get(first.column);
    for (let at = indexes.get(first.row) ?? Infinity; cell?.text && numbers[at] <= last?.row; at++) {
      rows.get(numbers[at])?.set(first.column, cell);
    }
  }
  const lineAt = (number: number): Line => {
    const cells = columns.map((column) => rows.get(number)?.get(column));
    return { number, cells: cells.map((cell) => cell?.text ?? ""), amounts: cells.map((cell) => cell?.amount) };
  };
  return { lines: numbers.map(lineAt), columns };
}

function readTable(sheet: Sheet, workbook: Workbook, file: string, reading: Reading) {
  const grid = readGrid(sheet, workbook, file);
  const lines = grid.lines.filter(({ cells }) => widthOf(cells) > 0);
  const ranks = lines.slice(0, reading.columns ? 1 : HEADER_LINES).map(({ cells }) => rankAsHeader(cells, reading));
  const rank = Math.max(...ranks);
  return { sheet, lines, columns: grid.columns, rank, start: ranks.indexOf(rank) };
}
type SheetTable = ReturnType<typeof readTable>;

/** The sheet that is named, else the one visible sheet that has most of the wanted columns. */
function chooseTable(workbook: Workbook, file: string, reading: Reading): SheetTable | undefined {
  const { sheet: named } = reading;
  const sheets = workbook.sheets.filter(({ name, hidden }) => (named ? name === named : !hidden));
  if (named && sheets.length === 0) {
    const names = workbook.sheets.map(({ name }) => name);
    throw new InputError(`${file}: has no sheet ${quote(named)}. ${suggest(named, names)}`);
  }
  const tables = sheets.map((sheet) => readTable(sheet, workbook, file, reading)).filter(({ start }) => start >= 0);
  const best = tables.filter(({ rank }) => reading.columns || tables.every((other) => other.rank <= rank));
  if (best.length <= 1) return best.at(0);
  const names = listSome(best.map(({ sheet }) => quote(sheet.name)));
  throw new InputError(`${file}: the rows could be in ${names}. Name one: "dataset": {"path": "…", "sheet": "…"}.`);
}

/** Cells of the wanted columns that show an error, and formulas that no spreadsheet has worked out. */
function findCellFaults({ sheet, lines, columns, start }: SheetTable, workbook: Workbook, reading: Reading): string[] {
  const names = reading.columns ?? lines[start].cells;
  const wanted = new Set(columns.filter((_, index) => isWanted(names[index] ?? "", reading)));
  const cells = Object.entries(sheet.cells);
  // Scripts that write a workbook leave a formula's value out, or write 0 and ask for it to be worked out.
  const isNeverOpened = workbook.calculationProperties?.fullCalcOnLoad && cells.every(([, { f, v }]) => !f || !v);
  return cells.flatMap(([address, { f: formula, v: value, t: type }]) => {
    const isUnworked = formula && (isNeverOpened || !isPresent(value));
    if (!isUnworked && type !== "e") return [];
    const { column, row } = positionOf(address);
    if (!wanted.has(column) || row < lines[start].number) return [];
    return isUnworked
      ? `cell ${address}: its formula has no value yet. Open the file in a spreadsheet, work it out and save it.`
      : `cell ${address}: shows the error ${value}. Fix its formula.`;
  });
}

export async function parseWorkbook(bytes: Buffer, file: string, reading: Reading): Promise<Dataset> {
  const workbook = await openWorkbook(bytes, file);
  const table = chooseTable(workbook, file, reading);
  if (!table) return { rows: [] };
  throwIfAny(findCellFaults(table, workbook, reading).map((fault) => `${file}: ${fault}`));
  const { lines, start } = table;
  rowCounter(file, lines.length - start - (reading.columns ? 1 : 2))();
  const titles = lines.slice(0, start).map(({ cells }) => cells.filter(Boolean).join(" "));
  noteTitles(file, titles, lines[start].number, reading);
  const own = lines.slice(start);
  const left = table.columns.findIndex((_, column) => own.some(({ cells }) => cells[column])); // A title may start further left.
  return nameCells(
    own.map(({ cells, number, amounts }) => ({ cells: cells.slice(left), number, amounts: amounts?.slice(left) })),
    file,
    reading,
  );
}
