/** What an expected number in a table means: a sheet's cell knows its own, and else the rest of its column tells. */

import { group } from "d3-array";
import { mapValues } from "radashi";
import type { Check, Dict, Draft, Source } from "../../../eval.ts";
import { quote } from "../../../eval.ts";
import { checksOf } from "../../lib/expected.ts";
import { readAmount } from "../../lib/reading/amounts.ts";
import { spelling } from "../../lib/reading/spelling.ts";
import { isStructure } from "../../lib/templates/templates.ts";

/** `shown` with the number of `exact` wherever the two differ. */
function withAmounts(shown: unknown, exact: unknown): unknown {
  if (Array.isArray(shown)) return shown.map((item, index) => withAmounts(item, (exact as unknown[] | null)?.[index]));
  if (isStructure(shown))
    return mapValues(shown as Dict, (part, key) => withAmounts(part, (exact as Dict | null)?.[key]));
  return typeof exact === "string" && exact !== shown && /^-?\d[\d.e+-]*$/.test(exact) ? Number(exact) : shown;
}

/**
 * Tells the checks that compare numbers what a table's cells hold. `exact` is the same row's draft, made from the
 * numbers behind a sheet's formats.
 */
export function noteCells(draft: Draft, exact?: Draft): void {
  const twins = exact ? checksOf(exact.source.value) : [];
  for (const [index, check] of checksOf(draft.source.value).entries()) {
    const { type, value: shown } = check;
    const value = withAmounts(shown, twins[index]?.value);
    if (type === "json_fields" && isStructure(shown)) Object.assign(check, { value, shown });
    if (typeof value !== "number" || value === shown) continue;
    if (type === "numeric") Object.assign(check, { value, shown });
    // A format may leave the sign to a colour or to brackets.
    const hidesSign = value < 0 && !spelling(String(shown)).includes("-");
    if (type === "short_answer") check.value = hidesSign ? value : [shown, value];
  }
}

/** Of a file's cells, and of its numbers' decimals if the task says which. */
type Separators = { delimiter?: string; decimal?: string };

const isAmbiguous = (bare: string) => /^[1-9]\d{0,2}[.,]\d{3}$/.test(bare);

/** "1,234" and "1.234" mean what the rest of their column shows. Returns each number respelled, or null. */
function settleSeparators(numbers: string[], { delimiter, decimal }: Separators): (string | null)[] {
  const bare = numbers.map((number) => number.replace(/[^\d.,]/g, ""));
  const evidence = bare.filter((number) => !isAmbiguous(number));
  const usesComma = evidence.some((number) => /^[\d.]+,\d+$|^\d+(\.\d{3}){2,}$/.test(number));
  const usesPoint = evidence.some((number) => /^[\d,]*\.\d+$|^\d+(,\d{3}){2,}$/.test(number));
  return numbers.map((number, index) => {
    if (!isAmbiguous(bare[index])) return number;
    if (decimal) return number.replace(/(?<=\d)[.,](?=\d)/, (mark) => (mark === decimal ? "." : ""));
    if (usesPoint && !usesComma) return number;
    if (number.includes(".")) return usesComma || delimiter === ";" ? null : number;
    if (usesComma) return usesPoint ? null : number.replace(",", ".");
    return delimiter ? null : number;
  });
}

/** Where a row's check has a number that is written as a text. */
type Spot = { row: Source; holder: Dict; key: string; column: string };

function fieldSpots(row: Source, holder: Dict, column: string): Spot[] {
  return Object.entries(holder).flatMap(([key, part]) => {
    if (isStructure(part)) return fieldSpots(row, part as Dict, `${column}.${key}`);
    return typeof part === "string" && readAmount(part) !== undefined
      ? { row, holder, key, column: `${column}.${key}` }
      : [];
  });
}

function spotsIn(check: Check, row: Source, delimiter?: string): Spot[] {
  const { type, value } = check;
  if (type === "json_fields" && delimiter && isStructure(value)) return fieldSpots(row, value as Dict, "");
  const isBareNumber = type === "numeric" && typeof value === "string" && !/[\n#/]|\p{L}{4}/u.test(value);
  return isBareNumber ? [{ row, holder: check, key: "value", column: "" }] : [];
}

/** Respells the numbers in the drafts' checkers, and returns a fault for each that stays ambiguous. */
export function settleExpectedNumbers(drafts: Map<Source, Draft>, separators: Separators): string[] {
  const spots = [...drafts].flatMap(([row, { source }]) =>
    checksOf(source.value).flatMap((check) => spotsIn(check, row, separators.delimiter ?? separators.decimal)),
  );
  return [...group(spots, ({ column }) => column).values()].flatMap((own) => {
    const numbers = own.map(({ holder, key }) => String(holder[key]));
    return settleSeparators(numbers, separators).flatMap((settled, index) => {
      const [{ row, holder, key }, typed] = [own[index], numbers[index]];
      holder[key] = settled ?? typed;
      if (settled !== null) return [];
      const [whole, decimal] = [typed.replace(/[.,]/, ""), typed.replace(/[.,](\d+)/, ".$10")];
      return `${row.place()}: the number ${quote(typed)} is ambiguous. Write ${whole} or ${decimal}, or give the "dataset" a "decimal": "." or ",".`;
    });
  });
}
