/** `json_fields`: an answer's JSON against an expected one, field by field. */
import type * as zod from "zod";
import {
  type Checker,
  clip,
  type Dict,
  defineChecker,
  isDict,
  listSome,
  parseJson,
  parseNumber,
  Share,
  strict,
  sum,
  tidy,
  unique,
  z,
} from "../../eval.ts";
import { findJson, showJson } from "./reading.ts";
import { spelling } from "./short-answer.ts";

// ── What is expected ─────────────────────────────────────────────────────────────────────────────────────────────────

const Tolerance = z.number().min(0);
const Rule = strict({ tolerance: Tolerance, ordered: z.boolean(), ignore: z.boolean() }).partial();
type Rule = zod.infer<typeof Rule>;

/** JSON in which a whole number too long for a double is text, and so keeps its digits. */
const parseExactly = (json: string) =>
  parseJson(
    json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|[-\d][\d.eE+-]*/g, (token) =>
      /^-?\d{16,}$/.test(token) ? `"${token}"` : token,
    ),
  );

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
};
type Settings = zod.infer<zod.ZodObject<typeof KEYS>>;

/** A part of the expected value that is compared. One with no parts is a field. */
interface Expected {
  value: unknown;
  key: string | number;
  /** The same for every item of a list, as in `lines[].sku`. */
  path: string;
  /** As in `lines[2].sku`. */
  place: string;
  rule: Rule;
  parts: Expected[];
}

/** `lines[].sku`, `lines[*].sku`, `lines.*.sku`, `$.lines.sku` and `/lines/sku` are one path. */
const pathKey = (path: string) =>
  (path.startsWith("/") ? path.replaceAll("/", ".") : path.replace(/^\$(?=[.[]|$)/, ""))
    .split(/[.[\]]/)
    .filter((key) => key && key !== "*")
    .join(".");

/** The expected value without what is ignored. A rule holds for all that is below its path. */
function expectedOf(
  value: unknown,
  { tolerance, ordered }: Rule,
  fields: Settings["fields"] = {},
): Expected | undefined {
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
      return build({ value: part, key, path: step(node.path, ""), place: step(node.place, key), rule });
    });
    const path = Array.isArray(node.value) ? `${node.path}[]` : node.path;
    return (entries.length > 0 ? parts.length === 0 : rule.ignore) ? [] : [{ ...node, path, rule, parts }];
  };
  return build({ value, key: "", path: "", place: "", rule: { tolerance, ordered } })[0];
}

// ── Comparing ────────────────────────────────────────────────────────────────────────────────────────────────────────

/** A field's outcome. Extra items in a list are wrong `times` over. */
interface Field {
  expected: Expected;
  right: boolean;
  given?: unknown;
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
  return /^\s*(?:0\d|-?\d{16,}\s*$)/.test(value) ? undefined : parseNumber(value);
}

function isSame({ value, rule }: Expected, given: unknown): boolean {
  if (given === undefined) return false;
  if (Array.isArray(value)) return Array.isArray(given) && given.length === 0;
  if (isDict(value)) return isDict(given);
  if (typeof given === "object" && given !== null) {
    // A cell can hold a list or an object.
    const inner = typeof value === "string" && /^\s*[[{]/.test(value) ? parseExactly(value) : undefined;
    const expected = inner ? expectedOf(inner, rule) : undefined;
    return expected !== undefined && isRight(expected, given);
  }
  const [wanted, found] = [value, given].map((each) => spelling(String(each ?? "")));
  if (wanted === found) return true;
  if (given === null) return wanted === "null";
  if (typeof given === "boolean") return typeof value === "string" && BOOLEANS.get(wanted) === found;
  const { tolerance = 0 } = rule;
  // Two texts, such as phone numbers, are not read as numbers unless a tolerance says that they are.
  if (typeof value === "string" && typeof given === "string" && tolerance === 0) return false;
  const [a = Number.NaN, b = Number.NaN] = [asNumber(value), asNumber(given)];
  return Math.abs(a - b) <= tolerance + (tolerance && Number.EPSILON * Math.max(Math.abs(a), tolerance) * 4);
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

/** For each expected item, the given one that it is compared with. The best matches are made first. */
function pairItems(items: Expected[], given: unknown[]): Map<Expected, unknown> {
  const owners = pairRightItems(items, given);
  const pairs = new Map([...owners].map(([index, item]) => [item, given[index]]));
  const free = [...given.keys()].filter((index) => !owners.has(index));
  const rightIn = (item: Expected, index: number) => compare(item, given[index]).filter(({ right }) => right).length;
  const candidates = items
    .filter((item) => !pairs.has(item))
    .flatMap((item) => free.map((index) => ({ item, index, score: rightIn(item, index) })));
  for (const { item, index } of candidates.sort((a, b) => b.score - a.score)) {
    if (pairs.has(item) || owners.has(index)) continue;
    pairs.set(item, given[index]);
    owners.set(index, item);
  }
  return pairs;
}

function compareLists(list: Expected, given: unknown[]): Field[] {
  // A list that runs on without end costs no more than a long one.
  const pairs = list.rule.ordered ? undefined : pairItems(list.parts, given.slice(0, list.parts.length + 1000));
  const fields = list.parts.flatMap((item) => compare(item, pairs ? pairs.get(item) : given[Number(item.key)]));
  const times = given.length - (list.value as unknown[]).length;
  if (times <= 0) return fields;
  // An extra item is wrong in each field that the items have.
  const paths = unique(fields.map(({ expected }) => expected.path));
  return [...fields, ...paths.map((path) => ({ expected: { ...list, path }, right: false, times }))];
}

function compare(expected: Expected, given: unknown): Field[] {
  if (expected.parts.length === 0) return [{ expected, given, right: isSame(expected, given) }];
  if (Array.isArray(expected.value)) return compareLists(expected, Array.isArray(given) ? given : []);
  const under = (key: string | number) => (isDict(given) && Object.hasOwn(given, key) ? given[key] : undefined);
  return expected.parts.flatMap((part) => compare(part, under(part.key)));
}

// ── The checker ──────────────────────────────────────────────────────────────────────────────────────────────────────

function show(value: unknown): string {
  if (Array.isArray(value)) return `a list of ${value.length}`;
  return isDict(value) ? "an object" : clip(JSON.stringify(value) ?? "nothing", 80);
}

function explain({ expected: { place, value }, given, times }: Field): string {
  return `${place || "the list"}: ${times ? `${times} too many` : `expected ${show(value)}, read ${show(given)}`}`;
}

const { schema, run } = defineChecker(KEYS, (check, { text }) => {
  const found = findJson(text, Array.isArray(check.value) ? "array" : "object");
  const fields = compare(expectedOf(check.value, check, check.fields) as Expected, found && parseExactly(found.json));
  const wrong = fields.filter(({ right }) => !right);
  const [right, total] = [fields.length - wrong.length, sum(fields.map(({ times = 1 }) => times))];
  const byPath: Dict = Object.fromEntries([...fields, ...wrong].map((field) => [field.expected.path, field.right]));
  const faults = wrong.length > 0 ? `; ${listSome(unique(wrong.map(explain)), 10)}` : "";
  return {
    passed: found !== undefined && tidy(right / total) >= tidy(check.threshold),
    score: right / total,
    detail: found ? `${right} of ${total} fields right in the JSON in ${found.source}${faults}` : "found no valid JSON",
    read: found && showJson(found),
    facts: { fields: byPath },
  };
});

function requireField(check: Dict, context: zod.RefinementCtx): void {
  const { value, fields } = check as Settings;
  const expected = expectedOf(value, {}, fields);
  if (expected && (expected.parts.length > 0 || Array.isArray(value))) return;
  context.addIssue({
    code: "custom",
    path: ["value"],
    message: "has no field to compare. Give one that is not ignored.",
  });
}

export const jsonFields: Checker = { run, schema: schema.superRefine(requireField) };
