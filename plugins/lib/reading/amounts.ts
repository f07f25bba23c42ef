/** Numbers as spreadsheets and accountants show them. */

import { z } from "zod";
import { parseNumber } from "../../../eval.ts";

/** A dataset sets this to a table's cells as they are shown, in the shape of the checker's `value`. */
export const SHOWN_KEY = { shown: z.unknown().optional() };

/** An accountant's (120.00), $(120.00) and 120.00- are negative, and $- is zero. Any other text stays as it is. */
export function withPlainSign(typed: string): string {
  if (typed.length > 60) return typed;
  const text = typed.trim();
  if (/^(?:\p{Sc} *-|- *\p{Sc})$/u.test(text)) return "0";
  if (/^\(\d+, ?\d\d?\)$|^\(\d+, \d+\)$/.test(text)) return typed; // A pair, such as (3,5).
  const [, before, inside, trailing] = /^(\p{Sc}? *)\(([^()+-]+)\)( *\p{Sc}?)$/u.exec(text) ?? [];
  const size = inside ? before + inside + trailing : /^([^+-]*\d)-$/.exec(text)?.[1];
  return size && parseNumber(size) !== undefined ? `-${size}` : typed;
}

export const readAmount = (typed: string) => parseNumber(withPlainSign(typed));

/** Each number that stands for a cell's value: itself, its percentage, and the rounding that the cell shows. */
export function formsOfCell(value: number, shown: unknown, tolerance = 0): [number: number, tolerance: number][] {
  if (typeof shown !== "string") return [[value, tolerance]];
  // A tolerance is in the cell's own unit, or one of 0.5 would let 60% pass for 19%.
  const scale = shown.includes("%") ? 100 : 1;
  const scaled = Number((value * scale).toPrecision(15));
  const [digits = "0", another] = shown.match(/\.?\d[\d,.]*/g) ?? [];
  const rounded = Math.sign(value) * Number(digits.replaceAll(",", ""));
  const isRounding = !another && Math.abs(rounded - scaled) <= 0.5;
  return [
    [value, tolerance / scale],
    [scaled, tolerance],
    [isRounding ? rounded : scaled, tolerance],
  ];
}

/** The ends count, though doubles may miss them by a hair. */
export const isNear = (given: number, wanted: number, tolerance: number) =>
  Math.abs(given - wanted) <= tolerance + (tolerance && Number.EPSILON * Math.max(Math.abs(wanted), tolerance) * 4);
