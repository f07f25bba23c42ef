/** Sums and comparisons in templates. A table's cells are texts, which JavaScript would join or compare by letter. */

import { type Dict, isPresent, parseNumber, quote } from "../../../eval.ts";
import { lazyPackage } from "../packages.ts";

export interface TemplateNode extends Dict {
  typename: string;
  fields: string[];
}
type NodeClass = new (line: number, column: number, ...fields: unknown[]) => TemplateNode;

const looksNumeric = (value: unknown) =>
  typeof value === "string" ? /\d/.test(value) && !/\p{L}/u.test(value) : typeof value?.valueOf() === "number";

/** A number as people type it, unless it can be read in two ways, as 1,234 and 5% can. */
export const readSureNumber = (text: string) =>
  /%|^\D*[1-9]\d{0,2},\d{3}\D*$/.test(text) ? undefined : parseNumber(text);

function toNumber(value: unknown): number {
  const number = typeof value === "string" ? readSureNumber(value) : value;
  if (isPresent(number)) return Number(number);
  throw new Error(`cannot calculate with ${quote(value)}. Write a number as 1234.5, or join texts with ~.`);
}

/** Adds numbers, also those in cells, and joins any other texts. */
function plus(left: string, right: string): unknown {
  const sides: unknown[] = [left, right];
  const isSum = sides.some(looksNumeric) && sides.every((side) => looksNumeric(side) || side === "" || side === null);
  if (!isSum) return left + right;
  const code = sides.find((side) => typeof side === "string" && /^0\d/.test(side));
  if (code) throw new Error(`${quote(code)} may be a code or a number. Join texts with ~, or add "| int".`);
  return toNumber(left) + toNumber(right);
}

/** The filters that `withArithmetic` puts in a template. Their names are not among those that it may use itself. */
export const ARITHMETIC_FILTERS = {
  plus,
  number: toNumber,
  comparable: (value: unknown) => (typeof value === "string" ? (readSureNumber(value) ?? value) : value),
  numbers: (values: unknown) => (Array.isArray(values) && values.every(looksNumeric) ? values.map(toNumber) : values),
  // `int` and `float` would read 1,234 as 1.
  ungrouped: (value: unknown) => (typeof value === "string" && /\d[,'’\s]\d/.test(value) ? toNumber(value) : value),
};

const nunjucks = lazyPackage<{ nodes: Record<string, NodeClass> }>("nunjucks");

export function through(
  filter: keyof typeof ARITHMETIC_FILTERS | "items" | "itemsOrText",
  ...operands: unknown[]
): TemplateNode {
  const { nodes } = nunjucks();
  return new nodes.Filter(0, 0, new nodes.Symbol(0, 0, filter), new nodes.NodeList(0, 0, operands));
}

export const isNode = (value: unknown): value is TemplateNode => Boolean((value as TemplateNode | undefined)?.typename);
const CALCULATIONS = new Set(["Sub", "Mul", "Div", "FloorDiv", "Mod", "Neg"]);

/** Whether an operand is a literal of this type, or a sum that has one. */
function hasLiteral(node: TemplateNode, type: string): boolean {
  if (node.typename === "Add") return [node.left, node.right].some((side) => hasLiteral(side as TemplateNode, type));
  return node.typename === "Literal" && typeof node.value === type;
}

/** A calculation is left bare: nunjucks writes a chain of them without brackets, and JavaScript sets their order. */
const asNumber = (node: unknown) => (isNode(node) && CALCULATIONS.has(node.typename) ? node : through("number", node));

function rewriteComparison(node: TemplateNode, operations: TemplateNode[]): void {
  if (!operations.every(({ type }) => /^[<>]/.test(String(type)))) return;
  const holders = [node, ...operations];
  const beside = (type: string) => holders.some(({ expr }) => hasLiteral(expr as TemplateNode, type));
  const filter = beside("number") ? "number" : "comparable";
  for (const holder of beside("string") ? [] : holders) holder.expr = through(filter, holder.expr);
}

/** Rewrites a parsed template, in place, so that what it calculates with are numbers. */
export function withArithmetic(node: TemplateNode): TemplateNode {
  const [joinsTexts, addsNumber] = [hasLiteral(node, "string"), hasLiteral(node, "number")];
  const rewrite = (child: unknown): unknown =>
    Array.isArray(child) ? child.map(rewrite) : isNode(child) ? withArithmetic(child) : child;
  for (const field of node.fields) node[field] = rewrite(node[field]);

  if (node.typename === "Add" && !joinsTexts && !addsNumber) return through("plus", node.left, node.right);
  if (CALCULATIONS.has(node.typename) || (node.typename === "Add" && !joinsTexts)) {
    for (const field of node.fields) node[field] = asNumber(node[field]);
  }
  if (node.typename === "Compare") rewriteComparison(node, node.ops as TemplateNode[]);
  if (node.typename === "Filter") {
    const [filter, operands] = [String((node.name as Dict).value), (node.args as Dict).children as unknown[]];
    if (/^(int|float)$/.test(filter)) operands[0] = through("ungrouped", operands[0]);
    if (/^(abs|round)$/.test(filter)) operands[0] = through("number", operands[0]);
    if (filter === "sum") operands[0] = through("numbers", operands[0]);
  }
  return node;
}
