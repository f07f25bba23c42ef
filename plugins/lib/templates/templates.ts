/** A string that is filled from a row, in nunjucks's syntax and with none of its means to run code. */

import { LRUCache } from "lru-cache";
import memoize from "memoize";
import type { Dict } from "../../../eval.ts";
import { describe, foldCase, InputError, isDict, isPresent, quote, suggest } from "../../../eval.ts";
import { TypedNumber } from "../expected.ts";
import { lazyPackage } from "../packages.ts";
import { fromCell } from "../tables/cells.ts";
import { ARITHMETIC_FILTERS, isNode, type TemplateNode, through, withArithmetic } from "./arithmetic.ts";

/** Parts of nunjucks that its published types leave out. */
interface NunjucksInternals {
  parser: { parse(text: string): TemplateNode };
  compiler: { Compiler: new () => { compile(root: TemplateNode): void; getCode(): string } };
  runtime: { Frame: new () => { lookup(name: string): unknown }; SafeString: new () => object };
}
type RenderFunction = (
  environment: unknown,
  context: Dict,
  frame: unknown,
  runtime: unknown,
  done: (error: Error | null, text: string) => void,
) => void;

const nunjucks = lazyPackage<typeof import("nunjucks") & NunjucksInternals>("nunjucks");

// nunjucks compiles a template to JavaScript, so only what is known to be inert is let through.
const TEMPLATE_NODES = new Set(
  `Root NodeList Output TemplateData Literal Symbol Group Array LookupVal Filter If InlineIf For In Or And Not
   Add Concat Sub Mul Div FloorDiv Mod Neg Compare CompareOperand`.split(/\s+/),
);
const TEMPLATE_FILTERS =
  `abs capitalize default dump escape first float indent int join last length list lower replace reverse round
   safe sort split string sum title trim truncate upper urlencode wordcount`.split(/\s+/);
const VARIABLE_NAME = /^[\p{L}_][\p{L}\d_]*$/u;

/** "First Name" in a header is `first_name` in a template. */
export const columnKey = memoize((name: string) => foldCase(name.trim()).replace(/[\s-]+/g, "_"), {
  cache: new LRUCache({ max: 1000 }),
});

export function lookUp(holder: unknown, name: string): unknown {
  if (!isPresent(holder)) return undefined;
  if (Object.hasOwn(holder as object, name)) return (holder as Dict)[name];
  if (!isDict(holder)) return undefined;
  const wanted = columnKey(String(name));
  const key = Object.keys(holder).find((each) => columnKey(each) === wanted);
  return key === undefined ? undefined : holder[key];
}

/** What a template is made of. */
interface TemplateFacts {
  variables: Set<string>;
  /** The variables that `default` makes optional. */
  optional: Set<unknown>;
  hasConditions: boolean;
  calculates: boolean;
}

/** Refuses anything that could run code, and notes the facts. */
function inspectTemplate(node: TemplateNode, facts: TemplateFacts): void {
  const { typename, value } = node;
  if (typename === "FunCall") throw new Error("a template cannot call a function");
  if (!TEMPLATE_NODES.has(typename) || value instanceof RegExp) {
    throw new Error(`a template has only variables, filters, if and for; found ${typename}`);
  }
  const name = node.name as TemplateNode;
  // nunjucks writes these into its code unescaped.
  const names = typename === "For" || typename === "Filter" ? ((name.children as TemplateNode[]) ?? [name]) : [];
  for (const each of typename === "Symbol" ? [node] : names) {
    const isName = each.typename === "Symbol" && VARIABLE_NAME.test(String(each.value));
    if (!isName) throw new Error(`${quote(each.value)} is not a variable's name`);
  }
  if (typename === "Symbol") facts.variables.add(columnKey(String(value)));
  facts.hasConditions ||= ["If", "InlineIf", "Or", "And", "Not"].includes(typename);
  facts.calculates ||= ["Add", "Sub", "Mul", "Div", "Mod"].includes(typename) || name?.value === "sum";
  let children = node.fields.flatMap((field) => node[field]);
  if (typename === "Filter") {
    const filter = String(name.value);
    if (!TEMPLATE_FILTERS.includes(filter)) {
      throw new Error(`unknown filter ${quote(filter)}. ${suggest(filter, TEMPLATE_FILTERS)}`);
    }
    children = (node.args as TemplateNode).children as TemplateNode[];
    const subject = children[0] as TemplateNode;
    if (filter === "default") facts.optional.add(subject.value ?? (subject.val as Dict | undefined)?.value);
  }
  for (const child of children) {
    if (isDict(child) && child.typename) inspectTemplate(child as TemplateNode, facts);
  }
}

/** JSON in which every number is as it was typed. */
export function printJson(value: unknown): string {
  if (value instanceof TypedNumber) return String(value);
  if (Array.isArray(value)) return `[${value.map(printJson)}]`;
  if (!isDict(value)) return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, part]) => `${JSON.stringify(key)}:${printJson(part)}`)}}`;
}

/** So that a filter or operator which makes text of an object gives JSON too. */
function printingAsJson(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(printingAsJson);
  if (!isDict(value) || value instanceof TypedNumber) return value;
  return Object.setPrototypeOf({ ...value }, Object.defineProperty({}, "toString", { value: () => printJson(value) }));
}

/** A list or an object, as opposed to a text or a number in any of their forms. */
export const isStructure = (value: unknown): value is unknown[] | Dict =>
  Array.isArray(value) || (isDict(value) && !(value instanceof TypedNumber) && !isMarkedText(value));

/** What `safe` gives: a text that stays one. */
export const isMarkedText = (value: unknown) => value instanceof nunjucks().runtime.SafeString;

export function printValue(value: unknown): string {
  if (value === null) return "";
  return typeof value === "string" || isMarkedText(value) ? String(value) : printJson(value);
}

/** A cell that only looks like a list would be taken letter by letter. */
function itemsOf(cell: unknown): unknown {
  const value = cell === "" ? [] : fromCell(cell);
  if (typeof value !== "string" || !/^\s*(\[.*\]|\{.*\})\s*$/s.test(value)) return printingAsJson(value);
  throw new Error(`${quote(cell)} is not a list or an object. Write it as JSON, such as ["a", "b"].`);
}

/** Rewrites a parsed template, in place, so that a cell which is used as a list or an object is one. */
function withStructures(node: TemplateNode): TemplateNode {
  for (const child of node.fields.flatMap((field) => node[field])) if (isNode(child)) withStructures(child);
  const filterOf = ({ typename, name }: TemplateNode) => (typename === "Filter" ? String((name as Dict).value) : "");
  const read = (holder: unknown, key: string | number, filter: "items" | "itemsOrText") => {
    const operand = (holder as Dict)[key] as TemplateNode;
    // What `string` or `safe` gives is meant as a text.
    if (!/^(string|safe|dump)$/.test(filterOf(operand))) (holder as Dict)[key] = through(filter, operand);
  };
  if (node.typename === "LookupVal") read(node, "target", "items");
  if (node.typename === "For") read(node, "arr", "items");
  if (node.typename === "In") read(node, "right", "itemsOrText");
  if (/^(join|sort|sum)$/.test(filterOf(node))) read((node.args as Dict).children, 0, "items");
  if (/^(first|last|length|list|reverse)$/.test(filterOf(node))) read((node.args as Dict).children, 0, "itemsOrText");
  return node;
}

/** The items of a cell such as "NYC | New York". */
const split = (cell: unknown, separator = ",") =>
  printValue(cell)
    .split(separator)
    .map((item) => item.trim())
    .filter(Boolean);

const environmentOf = memoize((library: ReturnType<typeof nunjucks>) => {
  const environment = new library.Environment([], { autoescape: false }).addFilter("dump", printJson);
  const own = {
    ...ARITHMETIC_FILTERS,
    split,
    items: itemsOf,
    itemsOrText: (cell: unknown) => printingAsJson(fromCell(cell)),
  };
  for (const [name, filter] of Object.entries(own)) environment.addFilter(name, filter);
  return environment;
});

/** Our own runtime shows a template only the row's data. */
function confineRuntime({ hasConditions, optional }: TemplateFacts) {
  const member = (holder: unknown, name: string) => {
    const value = holder instanceof TypedNumber ? undefined : lookUp(holder, name);
    if (value instanceof TypedNumber && hasConditions && Number(value) === 0) return 0; // Or 0.0 would be true.
    if (value !== undefined || optional.has(name)) return printingAsJson(value);
    throw new Error(`no variable ${quote(name)}. ${suggest(String(name), Object.keys(holder ?? {}))}`);
  };
  return {
    ...nunjucks().runtime,
    memberLookup: member,
    contextOrFrameLookup: ({ row }: Dict, frame: { lookup(name: string): unknown }, name: string) =>
      (name === "loop" && frame.lookup(name)) || member(row, name),
  };
}

/** Gives a template's fault its place. */
function explained<T>(place: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw new InputError(`${place}: ${describe(error).replace(/^.*\n\s*|^\w*Error: /gs, "")}`);
  }
}

/** So that 1.1 + 2.2 is 3.3. A number that is only passed on keeps its digits. */
const withoutDust = (value: unknown) =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(15)) : value;

/** Gives its text for a row, and the last value that it wrote. */
type Template = (row: Dict) => { text: string; value: unknown };

/** Adds the names that the template uses to `variables`. */
export function compileTemplate(
  text: string,
  place: string,
  variables: Set<string>,
  { print = printValue, isTable = false } = {},
): Template {
  const { parser, compiler, runtime } = nunjucks();
  const facts = { variables, optional: new Set<unknown>(), hasConditions: false, calculates: false };
  const root = explained(place, () => parser.parse(text));
  const render: RenderFunction = explained(place, () => {
    inspectTemplate(root, facts);
    const generator = new compiler.Compiler();
    generator.compile(withArithmetic(isTable ? withStructures(root) : root));
    return new Function(generator.getCode())().root;
  });
  let value: unknown;
  const suppressValue = (written: unknown) => {
    if (written === undefined || Number.isNaN(written) || written === Infinity || written === -Infinity) {
      throw new Error("an expression has no value");
    }
    value = facts.calculates ? withoutDust(written) : written;
    return print(value);
  };
  const [env, confined] = [environmentOf(nunjucks()), { ...confineRuntime(facts), suppressValue }];
  const fill = (row: Dict) => {
    let rendered = "";
    render(env, { env, row }, new runtime.Frame(), confined, (error, result) => {
      if (error) throw error;
      rendered = result;
    });
    return { text: rendered, value };
  };
  return (row) => explained(place, () => fill(row));
}
