/** The list or the object in a table's cell, which holds every value as a text. */

import { collect, parseJson, parseJsonSource } from "../../../eval.ts";
import { asTyped } from "../expected.ts";

const PYTHON_TEXT = /'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"/g;

/** The parts of a Python text that JSON writes in another way. */
const asJsonEscape = (part: string) => (part === '"' ? '\\"' : part === "\\'" ? "'" : part.replace(/^\\x/, "\\u00"));

/** A list of texts as pandas writes it: ['a', 'b'], or with no commas if it was an array. */
function readPythonList(cell: string): unknown[] | undefined {
  if (!/^\s*\[\s*['"]/.test(cell) || !/^\s*\[[\s,]*\]\s*$/.test(cell.replace(PYTHON_TEXT, ""))) return undefined;
  const texts = (cell.match(PYTHON_TEXT) ?? []).map((text) => `"${text.slice(1, -1).replace(/\\.|"/g, asJsonEscape)}"`);
  return parseJson(`[${texts}]`) as unknown[] | undefined;
}

/** The list or object that a text holds, or else the value as it is. */
export function fromCell(value: unknown): unknown {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  return collect([], () => parseJsonSource(value, "", asTyped).value) ?? readPythonList(value) ?? value;
}
