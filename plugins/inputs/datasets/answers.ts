/** A row's list or object as the wanted answer of checks, which differ in what they can take. */

import { group } from "d3-array";
import type { Check, Dict, Plugins } from "../../../eval.ts";
import { InputError, isDict, parseJson } from "../../../eval.ts";
import { checksOf, untype } from "../../lib/expected.ts";
import { fromCell } from "../../lib/tables/cells.ts";
import { columnKey, isStructure, printJson } from "../../lib/templates/templates.ts";

export interface AnswerContext {
  checkers: Plugins["checkers"];
  /** Every value in a table is a text, so a list or an object can only be written as JSON. */
  isTable: boolean;
  /** Tells the user something about the task, once. */
  note(text: string): void;
}

/** The checks that take their value from `expected`. */
const takersOf = (task: Dict, checkers: Plugins["checkers"]): Check[] =>
  checksOf(task).filter(
    (check) => isDict(check) && checkers[check.type]?.schema.shape.value && !("value" in check || "values" in check),
  );

export const isAnswerList = (value: unknown): value is unknown[] =>
  Array.isArray(value) && value.length > 0 && value.every((item) => item !== null && !isStructure(item));

/** The list of answers in a table's cell, or else the cell. One such as [1, 2, 3] is more often the answer itself. */
export function listInCell(cell: unknown, takers: Check[]): unknown {
  const list = fromCell(cell);
  if (!isAnswerList(list)) return cell;
  const isMeant = list.every((item) => typeof item === "string") || takers.some(({ type }) => type === "short_answer");
  return isMeant ? list : cell;
}

function refuseList({ type }: Check, { isTable }: AnswerContext): never {
  throw new InputError(
    `${type} takes one value, and the row gives a list. To accept any of them, use "short_answer". ` +
      `To compare with the list as a text, write "value": "{{ name | ${isTable ? "safe" : "dump"} }}".`,
  );
}

/** The value that these checks get. What came through a template, and cannot stand as it is, is its JSON text. */
export function fitAnswer(given: unknown, takers: Check[], context: AnswerContext, isTemplated: boolean): unknown {
  if (takers.length === 0) return isTemplated && isStructure(given) ? printJson(given) : given;
  const value = context.isTable ? listInCell(given, takers) : given;
  if (!isStructure(value)) return value;
  // What a program prints is a usual thing to expect exactly.
  if (typeof given === "string" && !parseJson(given) && takers.some(({ type }) => type === "exact")) {
    context.note(`exact takes a list such as ['a', 'b'] as one text. To accept any of its items, use "short_answer".`);
    return given;
  }
  const plain = untype(value, "text");
  const refusing = takers.find(({ type }) => !context.checkers[type]?.schema.shape.value?.safeParse(plain).success);
  if (!refusing) {
    const needsAll =
      Array.isArray(value) && value.length > 1 && takers.find(({ type }) => /^(contains|choice)$/.test(type));
    if (needsAll) context.note(`${needsAll.type} needs all of a row's list. If any one will do, use "short_answer".`);
    return value;
  }
  if (isAnswerList(value)) {
    return value.length === 1 && typeof value[0] === "string" ? value[0] : refuseList(refusing, context);
  }
  if (!isTemplated || !/^exact$|contains/.test(refusing.type)) return value;
  context.note(
    `${refusing.type} compares with a row's object or list as JSON text. "json_fields" compares its fields.`,
  );
  return printJson(value);
}

/** The same for a task's `expected`, which goes to each of its checks that has no value. */
export function fitExpected(given: unknown, task: Dict, context: AnswerContext, isTemplated: boolean): unknown {
  if (!isStructure(context.isTable ? fromCell(given) : given)) return given;
  return fitAnswer(given, takersOf(task, context.checkers), context, isTemplated);
}

type Entry = [path: string[], value: unknown];

function nest(entries: Entry[]): unknown {
  const leaf = entries.find(([path]) => path.length === 0);
  if (leaf && entries.length > 1) throw new InputError('an "expected." column is also a part of another. Keep one.');
  if (leaf) return leaf[1];
  const parts = [...group(entries, ([[key]]) => key)].map(([key, own]): [string, unknown] => [
    key,
    nest(own.map(([path, value]) => [path.slice(1), value])),
  ]);
  return parts.every(([key], index) => key === String(index))
    ? parts.map(([, part]) => part)
    : Object.fromEntries(parts);
}

/** In a header such as `Expected.Total`, capitals are the sheet's style and not the field's. */
function fieldPath(column: string): string[] {
  const [prefix, ...keys] = column.split(".").map((key) => key.trim());
  return keys.map((key) => (prefix === "expected" || /\p{Ll}\p{Lu}/u.test(key) ? key : columnKey(key)));
}

/** The object that columns such as `expected.total` and `expected.buyer.name` stand for. */
export function gatherExpected(row: Dict): unknown {
  const entries = Object.keys(row)
    .filter((name) => /^\s*expected\../i.test(name))
    .map((name): Entry => {
      const cell = row[name];
      return [fieldPath(name), typeof cell === "string" ? fromCell(cell.trim() || null) : cell];
    });
  return entries.length > 0 ? nest(entries) : undefined;
}
