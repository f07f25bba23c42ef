/** What a separator in an expected number means, as the rest of its column shows. */

import {
  type Check,
  type Dict,
  type Draft,
  flattenCheck,
  groupBy,
  parseNumber,
  quote,
  type Source,
} from "../../eval.ts";
import { isStructure } from "./templates.ts";

const isAmbiguous = (bare: string) => /^[1-9]\d{0,2}[.,]\d{3}$/.test(bare);

/** "1,234" and "1.234" mean what the rest of their column shows. Returns each number respelled, or null. */
function settleSeparators(numbers: string[], delimiter?: string): (string | null)[] {
  const bare = numbers.map((number) => number.replace(/[^\d.,]/g, ""));
  const evidence = bare.filter((number) => !isAmbiguous(number));
  const usesComma = evidence.some((number) => /^[\d.]+,\d+$|^\d+(\.\d{3}){2,}$/.test(number));
  const usesPoint = evidence.some((number) => /^[\d,]*\.\d+$|^\d+(,\d{3}){2,}$/.test(number));
  return numbers.map((number, index) => {
    if (!isAmbiguous(bare[index]) || (usesPoint && !usesComma)) return number;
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
    return typeof part === "string" && parseNumber(part) !== undefined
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
export function settleExpectedNumbers(drafts: Map<Source, Draft>, delimiter?: string): string[] {
  const spots = [...drafts].flatMap(([row, { source }]) =>
    flattenCheck(source.value.checker as Check).flatMap((check) => spotsIn(check, row, delimiter)),
  );
  return [...groupBy(spots, ({ column }) => column).values()].flatMap((own) => {
    const numbers = own.map(({ holder, key }) => String(holder[key]));
    return settleSeparators(numbers, delimiter).flatMap((settled, index) => {
      const [{ row, holder, key }, typed] = [own[index], numbers[index]];
      holder[key] = settled ?? typed;
      if (settled !== null) return [];
      const [whole, decimal] = [typed.replace(/[.,]/, ""), typed.replace(/[.,](\d+)/, ".$10")];
      return `${row.place()}: the number ${quote(typed)} is ambiguous. Write ${whole} or ${decimal}.`;
    });
  });
}
