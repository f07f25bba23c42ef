/** `json_fields`: an answer's JSON against an expected one, field by field. */

import { sum } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { Check, Checker, Dict, Plugins, Verdict } from "../../eval.ts";
import { clip, defineChecker, isDict, listSome, quote, Share, strict, suggest, throwIfAny, tidy } from "../../eval.ts";
import { checksOf, parseExactly } from "../lib/expected.ts";
import { formsOfCell, isNear, readAmount, SHOWN_KEY } from "../lib/reading/amounts.ts";
import { checkJson, type Fault, showFaults } from "../lib/reading/json.ts";
import { type FoundJson, showJson } from "../lib/reading/marks.ts";
import { spelling } from "../lib/reading/spelling.ts";

// ── What is expected ─────────────────────────────────────────────────────────────────────────────────────────────────

const Tolerance = z.number().min(0);
const Rule = strict({ tolerance: Tolerance, ordered: z.boolean(), ignore: z.boolean() }).partial();
type Rule = z.infer<typeof Rule>;

const KEYS = {
  value: z.preprocess(
    (value) => (typeof value === "string" ? (parseExactly(value) ?? value) : value),
    z.custom<object>(
      (value) => isDict(value) || Array.isArray(value),
      "must be an object or a list, or valid JSON for one",
    ),
  ),
  threshold: Share.default(1),
  tolerance: Tolerance.default(0),
  ordered: z.boolean().default(false),
  fields: z
    .record(
      z.string(),
      z.preprocess((rule) => (rule === "ignore" ? { ignore: true } : rule), Rule),
    )
    .default({}),
  ...SHOWN_KEY,
};
type Settings = z.infer<z.ZodObject<typeof KEYS>>;

/** A part of the expected value that is compared. One with no parts is a field. */
interface Expected {
  value: unknown;
  /** The text of the table's cell that it comes from. */
  shown?: unknown;
  key: string | number;
  /** The same for every item of a list, as in `lines[].sku`. */
  path: string;
  /** As in `lines[2].sku`. */
  place: string;
  rule: Rule;
  /** For all fields, unlike a tolerance in the rule, which says that this one is a number. */
  looseTolerance?: number;
  parts: Expected[];
}

/** `lines[].sku`, `lines[*].sku`, `lines.*.sku`, `$.lines.sku` and `/lines/sku` are one path. */
const pathKey = (path: string) =>
  (path.startsWith("/") ? path.replaceAll("/", ".") : path.replace(/^\$(?=[.[]|$)/, ""))
    .split(/[.[\]]/)
    .filter((key) => key && key !== "*")
    .join(".");

/** The expected value without what is ignored. A rule holds for all that is below its path. */
function expectedOf(value: unknown, settings: Partial<Settings>): Expected | undefined {
  const { tolerance: looseTolerance, ordered, shown, fields = {} } = settings;
  const rules = new Map(Object.entries(fields).map(([path, rule]) => [pathKey(path), rule]));
  const build = (node: Omit<Expected, "parts">): Expected[] => {
    const rule = { ...node.rule, ...rules.get(pathKey(node.path)), ...rules.get(pathKey(node.place)) };
    const entries = Array.isArray(node.value)
      ? [...node.value.entries()]
      : isDict(node.value)
        ? Object.entries(node.value)
        : [];
    const parts = entries.flatMap(([key, part]) => {
      const step = (from: string, index: unknown) =>
        typeof key === "number" ? `${from}[${index}]` : from ? `${from}.${key}` : key;
      const [path, place] = [step(node.path, ""), step(node.place, key)];
      return build({ value: part, shown: (node.shown as Dict | undefined)?.[key], key, path, place, rule });
    });
    const path = Array.isArray(node.value) ? `${node.path}[]` : node.path;
    return (entries.length > 0 ? parts.length === 0 : rule.ignore)
      ? []
      : [{ ...node, path, rule, looseTolerance, parts }];
  };
  return build({ value, shown, key: "", path: "", place: "", rule: { ordered } })[0];
}

/** A fault for each path in `fields` that none of these checks' values has. One row may well lack a field. */
function findUnknownPaths(checks: Check[]): string[] {
  const ruled = checks.filter(({ type, fields }) => type === "json_fields" && Object.keys(fields ?? {}).length > 0);
  const [paths, keys] = [new Set<string>(), new Set<string>()];
  const visit = ({ path, place, parts }: Expected) => {
    if (path) paths.add(path);
    keys.add(pathKey(path)).add(pathKey(place));
    for (const part of parts) visit(part);
  };
  for (const { value } of ruled) visit(expectedOf(value, {}) as Expected);
  return unique(ruled.flatMap(({ fields }) => Object.keys(fields as Dict)))
    .filter((path) => !keys.has(pathKey(path)))
    .map((path) => `"fields" names ${quote(path)}, which is not in what is expected. ${suggest(path, [...paths])}`);
}

// ── Comparing ────────────────────────────────────────────────────────────────────────────────────────────────────────

/** A field's outcome. Extra items in a list are wrong `times` over. */
interface Field {
  expected: Expected;
  right: boolean;
  given?: unknown;
  /** Where that is in the answer's JSON. */
  at: Fault["path"];
  times?: number;
}

const BOOLEANS = new Map([
  ["yes", "true"],
  ["no", "false"],
  ["1", "true"],
  ["0", "false"],
]);

/** A spreadsheet gives every value as text. One with a leading zero, or too long for a double, is a name. */
function asNumber(value: unknown): number | undefined {
  if (typeof value !== "string") return typeof value === "number" ? value : undefined;
  return /^\s*(?:0\d|-?\d{16,}\s*$)/.test(value) ? undefined : readAmount(value);
}

/** Two texts that look like numbers may be ids or versions, which neither a tolerance nor a closing zero reaches. */
function areNames({ value, shown, rule }: Expected, given: unknown): boolean {
  const texts = [shown ?? value, given];
  if (rule.tolerance !== undefined || !texts.every((text) => typeof text === "string")) return false;
  // A table has only texts, so there it is the form that tells.
  return shown === undefined || texts.every((text) => /^\+?[\d ]+$/.test(text));
}

function isSameNumber(expected: Expected, given: unknown, wanted: number, found: number): boolean {
  const { value, shown, rule, looseTolerance } = expected;
  const texts = [shown ?? value, given].map(String);
  if (unique(texts.flatMap((text) => text.match(/\p{Sc}/gu) ?? [])).length > 1) return false;
  if (areNames(expected, given)) {
    // 3.10 may be a version, but 4820.0, 4820.50 and $3.10 are amounts.
    const isAmount = Number.isInteger(wanted) || Math.abs(wanted) >= 100 || /\p{Sc}/u.test(texts.join());
    const [first, second] = texts.map((text) => text.replace(isAmount ? /[^+%e]/g : /[^\d.+%]/g, ""));
    return wanted === found ? first === second : texts[0] === texts[1];
  }
  const forms = formsOfCell(wanted, typeof value === "number" && shown, rule.tolerance ?? looseTolerance);
  return forms.some((form) => isNear(found, ...form));
}

function isSame(expected: Expected, given: unknown): boolean {
  const { value, shown, rule, looseTolerance } = expected;
  if (given === undefined) return false;
  if (Array.isArray(value)) return Array.isArray(given) && given.length === 0;
  if (isDict(value)) return isDict(given);
  if (typeof given === "object" && given !== null) {
    // A cell can hold a list or an object.
    const inner = typeof value === "string" && /^\s*[[{]/.test(value) ? parseExactly(value) : undefined;
    const whole = inner && expectedOf(inner, { tolerance: looseTolerance, ...rule });
    return Boolean(whole) && isRight(whole as Expected, given);
  }
  const [wantedNumber, foundNumber] = [asNumber(value), asNumber(given)];
  if (wantedNumber !== undefined && foundNumber !== undefined) {
    return isSameNumber(expected, given, wantedNumber, foundNumber);
  }
  const [wanted, found] = [value, given].map((each) => spelling(String(each ?? "")));
  if (wanted === found || (typeof shown === "string" && spelling(shown) === found)) return true;
  if (given === null) return wanted === "null";
  return typeof given === "boolean" && typeof value === "string" && BOOLEANS.get(wanted) === found;
}

const isRight = (expected: Expected, given: unknown) => compare(expected, given).every(({ right }) => right);

/** By its index, the expected item that each given one is wholly right for, for as many as can be. */
function pairRightItems(items: Expected[], given: unknown[]): Map<number, Expected> {
  const owners = new Map<number, Expected>();
  const tried = new Set<number>();
  const place = (item: Expected): boolean => {
    const free = given.findIndex((each, index) => !owners.has(index) && isRight(item, each));
    const index = free >= 0 ? free : given.findIndex((each, at) => !tried.has(at) && isRight(item, each) && vacate(at));
    if (index >= 0) owners.set(index, item);
    return index >= 0;
  };
  // Within a tolerance an item can fit several, so one that is in the way moves to another that it fits.
  const vacate = (index: number) => {
    tried.add(index);
    return place(owners.get(index) as Expected);
  };
  for (const item of items) if (place(item)) tried.clear();
  return owners;
}

/** For each expected item, the index of the given one that it is compared with. The best matches are made first. */
function pairItems(items: Expected[], given: unknown[]): Map<Expected, number> {
  const owners = pairRightItems(items, given);
  const pairs = new Map([...owners].map(([index, item]) => [item, index]));
  const free = [...given.keys()].filter((index) => !owners.has(index));
  const rightIn = (item: Expected, index: number) => compare(item, given[index]).filter(({ right }) => right).length;
  const candidates = items
    .filter((item) => !pairs.has(item))
    .flatMap((item) => free.map((index) => ({ item, index, score: rightIn(item, index) })));
  for (const { item, index } of candidates.sort((a, b) => b.score - a.score)) {
    if (pairs.has(item) || owners.has(index)) continue;
    pairs.set(item, index);
    owners.set(index, item);
  }
  return pairs;
}

function compareLists(list: Expected, given: unknown[], at: Fault["path"]): Field[] {
  // A list that runs on without end costs no more than a long one.
  const pairs = list.rule.ordered ? undefined : pairItems(list.parts, given.slice(0, list.parts.length + 1000));
  const fields = list.parts.flatMap((item) => {
    const index = pairs ? (pairs.get(item) ?? given.length) : Number(item.key);
    return compare(item, given[index], [...at, index]);
  });
  const times = given.length - (list.value as unknown[]).length;
  if (times <= 0) return fields;
  // An extra item is wrong in each field that the items have.
  const paths = unique(fields.map(({ expected }) => expected.path));
  return [...fields, ...paths.map((path) => ({ expected: { ...list, path }, right: false, times, at }))];
}

function compare(expected: Expected, given: unknown, at: Fault["path"] = []): Field[] {
  if (expected.parts.length === 0) return [{ expected, given, at, right: isSame(expected, given) }];
  if (Array.isArray(expected.value)) return compareLists(expected, Array.isArray(given) ? given : [], at);
  const under = (key: string | number) => (isDict(given) && Object.hasOwn(given, key) ? given[key] : undefined);
  return expected.parts.flatMap((part) => compare(part, under(part.key), [...at, part.key]));
}

// ── The checker ──────────────────────────────────────────────────────────────────────────────────────────────────────

function show(value: unknown): string {
  if (Array.isArray(value)) return `a list of ${value.length}`;
  return isDict(value) ? "an object" : clip(JSON.stringify(value) ?? "nothing", 80);
}

function explain({ expected: { place, value }, given, times }: Field): string {
  return `${place || "the list"}: ${times ? `${times} too many` : `expected ${show(value)}, read ${show(given)}`}`;
}

function checkFields(check: Settings, text: string, found?: FoundJson): Verdict {
  const fields = compare(expectedOf(check.value, check) as Expected, found && parseExactly(found.json));
  const wrong = fields.filter(({ right }) => !right);
  const [right, total] = [fields.length - wrong.length, sum(fields.map(({ times = 1 }) => times))];
  const byPath: Dict = Object.fromEntries([...fields, ...wrong].map((field) => [field.expected.path, field.right]));
  const faults = unique(
    wrong.map((field) => ({ detail: explain(field), path: field.at })),
    ({ detail }) => detail,
  );
  const passed = found !== undefined && tidy(right / total) >= tidy(check.threshold);
  const some =
    wrong.length > 0
      ? `; ${listSome(
          faults.map(({ detail }) => detail),
          3,
        )}`
      : "";
  return {
    passed,
    score: right / total,
    detail: `${right} of ${total} fields right in the JSON in ${found?.source}${some}`,
    read: found && showJson(found),
    facts: { fields: byPath },
    ...(found && !passed && showFaults(text, found, faults)),
  };
}

const { schema, run } = defineChecker(KEYS, (check, { text }) =>
  checkJson(text, Array.isArray(check.value) ? "array" : "object", (found) => checkFields(check, text, found)),
);

function requireField(check: Dict, context: z.RefinementCtx): void {
  const { value, fields } = check as Settings;
  const expected = expectedOf(value, { fields });
  if (expected && (expected.parts.length > 0 || Array.isArray(value))) return;
  context.addIssue({
    code: "custom",
    path: ["value"],
    message: "has no field to compare. Give one that is not ignored.",
  });
}

export const jsonFields: Checker = { run, schema: schema.superRefine(requireField), takesNumbers: true };

/** Only all the rows together can tell that a path is mistyped. */
export const requireKnownPaths: Plugins["taskSteps"][number] = async (draft, _, next) => {
  const tasks = await next(draft);
  throwIfAny(findUnknownPaths(tasks.flatMap(checksOf)).map((fault) => `${draft.source.place(["checker"])}: ${fault}`));
  return tasks;
};
