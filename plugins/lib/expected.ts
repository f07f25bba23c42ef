/** What a task wants: numbers as they were typed, and `expected` in the checks that have no value. */

import { mapValues } from "radashi";
import { z } from "zod";
import type { Check, Checker, Plugins, Source } from "../../eval.ts";
import { flattenCheck, InputError, isDict, isEmpty, LIMITS, parseJson, validateCheck, within } from "../../eval.ts";

declare module "../../eval.ts" {
  interface Checker {
    /** Its `value` holds numbers. Other checkers get 3.10 as the text that was typed. */
    takesNumbers?: boolean;
  }
}

/** A number that JavaScript would spell otherwise, such as 3.10 or an id of 20 digits. */
export class TypedNumber {
  constructor(private readonly typed: string) {}
  toString = () => this.typed;
  toJSON = () => this.typed;
  valueOf = () => (/\d{16}/.test(this.typed) && !this.typed.includes(".") ? this.typed : Number(this.typed));
}

export const asTyped = (typed: string) => new TypedNumber(typed);

/** A copy in which each TypedNumber has become its text, or a number unless it has too many digits for one. */
export function untype(value: unknown, as: "text" | "number"): unknown {
  if (value instanceof TypedNumber) return as === "text" ? value.toString() : value.valueOf();
  if (Array.isArray(value)) return value.map((item) => untype(item, as));
  return isDict(value) ? mapValues(value, (part) => untype(part, as)) : value;
}

/** A copy of a checker in which every node that lacks a value has the expected one. */
export function fillExpected(source: Source, expected: unknown, checkers: Plugins["checkers"], depth = 1): unknown {
  if (!isDict(source.value)) return source.value;
  if (depth > LIMITS.checkerDepth) {
    throw new InputError(`${source.place()}: checkers nest deeper than the limit of ${LIMITS.checkerDepth}`);
  }
  const check = { ...source.value };
  if (Array.isArray(check.checks)) {
    const fill = (inner: unknown, index: number) =>
      fillExpected(within(source, ["checks", index], inner), expected, checkers, depth + 1);
    check.checks = check.checks.map(fill);
  }
  const checker: Checker | undefined = checkers[String(check.type)];
  const shape = checker?.schema.shape ?? {};
  if (shape.value && !("value" in check || "values" in check)) {
    // The schema will name a misspelt key, and a checker whose value can be anything may need none.
    const isExcused =
      Object.keys(check).some((key) => !(key in shape)) || shape.value.unwrap?.() instanceof z.ZodUnknown;
    if (!isEmpty(expected)) check.value = expected;
    else if (!isExcused) {
      throw new InputError(`${source.place()}: ${check.type} has no "value", and "expected" is missing or empty`);
    }
  }
  for (const key of ["value", "values"].filter((each) => each in check)) {
    check[key] = untype(check[key], checker?.takesNumbers ? "number" : "text");
  }
  return check;
}

/** A checker as it was written, with `expected` filled in and its settings validated. */
export const readCheck = (source: Source, expected: unknown, checkers: Plugins["checkers"]) =>
  validateCheck({ ...source, value: fillExpected(source, expected, checkers) }, undefined, checkers);

/** The checks of a task's last turn and of its follow-ups, with those nested in them. */
export const checksOf = ({ checker, follow_ups }: { checker?: unknown; follow_ups?: unknown }): Check[] =>
  [checker, ...[follow_ups].flat().map((turn) => (turn as { checker?: unknown } | undefined)?.checker)].flatMap(
    (each) => flattenCheck(each as Check),
  );

/** JSON in which a whole number too long for a double is text, and so keeps its digits. */
export const parseExactly = (json: string) =>
  parseJson(
    json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|[-\d][\d.eE+-]*/g, (token) =>
      /^-?\d{16,}$/.test(token) ? `"${token}"` : token,
    ),
  );
