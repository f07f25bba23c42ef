/** A row's values in a task's strings. */
import {
  asText,
  type Dict,
  describe,
  escapeRegExp,
  foldCase,
  InputError,
  isDict,
  isPresent,
  type KeyPath,
  mapValues,
  memoize,
  nunjucks,
  quote,
  type Source,
  suggest,
  TypedNumber,
} from "../../eval.ts";

interface TemplateNode extends Dict {
  typename: string;
  fields: string[];
}

/** Parts of nunjucks that its published types leave out. */
interface NunjucksInternals {
  parser: { parse(text: string): TemplateNode };
  runtime: { Frame: new () => { lookup(name: string): unknown }; SafeString: new () => object };
}
type RenderFunction = (
  environment: unknown,
  context: Dict,
  frame: unknown,
  runtime: unknown,
  done: (error: Error | null, text: string) => void,
) => void;

// nunjucks compiles a template to JavaScript, so only what is known to be inert is let through.
const TEMPLATE_NODES = new Set(
  `Root NodeList Output TemplateData Literal Symbol Group Array LookupVal Filter If InlineIf For In Or And Not
   Add Concat Sub Mul Div FloorDiv Mod Neg Compare CompareOperand`.split(/\s+/),
);
const TEMPLATE_FILTERS =
  `abs capitalize default dump escape first float indent int join last length list lower replace reverse round
   safe sort string sum title trim truncate upper urlencode wordcount`.split(/\s+/);
const VARIABLE_NAME = /^[\p{L}_][\p{L}\d_]*$/u;

/** "First Name" in a header is `first_name` in a template. */
export const columnKey = memoize((name: string) => foldCase(name.trim()).replace(/[\s-]+/g, "_"));

export function lookUp(holder: unknown, name: string): unknown {
  if (!isPresent(holder)) return undefined;
  if (Object.hasOwn(holder as object, name)) return (holder as Dict)[name];
  if (!isDict(holder)) return undefined;
  return Object.entries(holder).find(([key]) => columnKey(key) === columnKey(String(name)))?.[1];
}

/** What a template is made of. */
interface TemplateFacts {
  variables: Set<string>;
  /** The variables that `default` makes optional. */
  optional: Set<unknown>;
  hasConditions: boolean;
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
function printJson(value: unknown): string {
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

/** `protect` is applied to each value that is written. Our own runtime shows the template only the row's data. */
function compileTemplate(text: string, variables: Set<string>, protect: (text: string) => string) {
  const { Environment, Template } = nunjucks();
  const { parser, runtime } = nunjucks() as unknown as NunjucksInternals;
  const facts = { variables, optional: new Set<unknown>(), hasConditions: false };
  inspectTemplate(parser.parse(text), facts);
  const env = new Environment([], { autoescape: false }).addFilter("dump", printJson);
  const template = new Template(text, env, undefined, true);
  const { rootRenderFunc: render } = template as unknown as { rootRenderFunc: RenderFunction };
  const member = (holder: unknown, name: string) => {
    const value = holder instanceof TypedNumber ? undefined : lookUp(holder, name);
    if (value instanceof TypedNumber && facts.hasConditions && Number(value) === 0) return 0; // Or 0.0 would be true.
    if (value !== undefined || facts.optional.has(name)) return printingAsJson(value);
    throw new Error(`no variable ${quote(name)}. ${suggest(String(name), Object.keys(holder ?? {}))}`);
  };
  const confined = {
    ...runtime,
    memberLookup: member,
    contextOrFrameLookup: ({ row }: Dict, frame: { lookup(name: string): unknown }, name: string) =>
      (name === "loop" && frame.lookup(name)) || member(row, name),
    suppressValue(value: unknown) {
      if (value === undefined || Number.isNaN(value)) throw new Error("an expression has no value");
      const isText = typeof value === "string" || value instanceof runtime.SafeString;
      return value === null ? "" : protect(isText ? String(value) : printJson(value));
    },
  };
  return (row: Dict): string => {
    let rendered = "";
    render(env, { env, row }, new runtime.Frame(), confined, (error, result) => {
      if (error) throw error;
      rendered = result;
    });
    return rendered;
  };
}

/** Literal in both dialects, and inside a set too. */
const escapePattern = (text: string) => escapeRegExp(text).replaceAll("-", "\\x2d");

/** Compiles every string of a task once. The result fills them from a row, and shares what is constant. */
export function compileStrings(
  value: unknown,
  source: Source,
  variables: Set<string>,
  keys: KeyPath = [],
): (row: Dict) => unknown {
  if (!/\{[{%]/.test(asText(value))) return () => value;
  const compilePart = (part: unknown, key: PropertyKey) => compileStrings(part, source, variables, [...keys, key]);
  if (Array.isArray(value)) {
    const items = value.map(compilePart);
    return (row) => items.map((fill) => fill(row));
  }
  if (isDict(value)) {
    const parts = mapValues(value, compilePart);
    return (row) => mapValues(parts, (fill) => fill(row));
  }
  const place = source.place(keys);
  const explained = <T>(step: () => T): T => {
    try {
      return step();
    } catch (error) {
      throw new InputError(`${place}: ${describe(error).replace(/^.*\n\s*|^\w*Error: /gs, "")}`);
    }
  };
  const isPattern = keys[0] === "checker" && keys.at(-1) === "pattern" && !keys.includes("args");
  const render = explained(() => compileTemplate(String(value), variables, isPattern ? escapePattern : String));
  return (row) => explained(() => render(row));
}
