/** Fills a whole task from a row. Where a list, an object or a number can stand, a lone `{{ … }}` gives it as it is. */

import escapeRegExp from "escape-string-regexp";
import { mapValues } from "radashi";
import type { Check, Dict, Source } from "../../../eval.ts";
import { asText, collect, foldCase, isDict, isEmpty, parseJson, quote } from "../../../eval.ts";
import { untype } from "../../lib/expected.ts";
import { fromCell } from "../../lib/tables/cells.ts";
import { readSureNumber } from "../../lib/templates/arithmetic.ts";
import { Derived, hasTemplate, isLone } from "../../lib/templates/syntax.ts";
import { compileTemplate, isMarkedText, isStructure, printValue } from "../../lib/templates/templates.ts";
import { type AnswerContext, fitAnswer, isAnswerList, listInCell } from "./answers.ts";

export interface Filling extends AnswerContext {
  source: Source;
  dataFolder: string;
  /** Gets the name of each variable that is used. */
  variables: Set<string>;
}

type Fill = (row: Dict) => unknown;

/** Chooses what stands in a place, from a lone value and from its text. `holder` is the object that has the place. */
type Fit = (value: unknown, text: string, filling: Filling, holder: Dict) => unknown;

const isListOf = (value: unknown, fits: (item: Dict) => boolean): value is Dict[] =>
  Array.isArray(value) && value.length > 0 && value.every((item) => isDict(item) && fits(item));

/** In OpenAI's shape, or in another, which is then refused. */
const isChat = (value: unknown) =>
  isListOf(value, (turn) => "role" in turn || ("from" in turn && "value" in turn)) &&
  value.some((turn) => ["content", "parts", "text", "value"].some((key) => key in turn));

const inCell = (value: unknown, { isTable }: Filling) => (isTable ? fromCell(value) : value);

/** A text cannot stand here, so it is read as JSON. */
const asSetting: Fit = (value) =>
  typeof value === "string"
    ? (parseJson(value.replace(/^(TRUE|FALSE)$/, foldCase)) ?? readSureNumber(value) ?? value)
    : untype(value, "number");

const asAnyValue: Fit = (value, _, filling) => untype(inCell(value, filling), "number");

const asStructure: Fit = (value, text) => (isStructure(value) ? untype(value, "number") : text);

/** An empty cell is no item, and a lone item is a list of one. */
const asList: Fit = (value, text) => {
  const items = fromCell(value);
  return isEmpty(items) ? [] : [isStructure(items) ? untype(items, "number") : text].flat();
};

const asTerms: Fit = (value, text) => [fromCell(value)].find(Array.isArray) ?? text;

/** Only a text that could hold a chat is worth parsing. */
const chatIn = (value: unknown) => (typeof value === "string" && /"(role|from)"/.test(value) ? fromCell(value) : value);

function noteChat(written: unknown, filling: Filling): void {
  const value = chatIn(written);
  if (!isChat(isDict(value) ? value.messages : value)) return;
  filling.note(`a row's chat is sent as JSON text. To send it as a chat, write "messages": "{{ name }}".`);
}

const asChat: Fit = (value, text, filling) => {
  const chat = filling.isTable ? chatIn(value) : value;
  return isChat(chat) ? untype(chat, "number") : text;
};

const asParts: Fit = (value, text, filling) => {
  const parts = inCell(value, filling);
  return isListOf(parts, (part) => /^(text|image_url|file)$/.test(String(part.type)) && String(part.type) in part)
    ? untype(parts, "number")
    : text;
};

/** Whether a cell's 4 is a number or a text is for the schema's own `type` to say. */
const asConstant: Fit = (value, text, filling, holder) =>
  (/^(number|integer|boolean|null)$/.test(String(holder.type)) ? asSetting : asAnyValue)(value, text, filling, holder);

const asCheckValue: Fit = (value, text, filling, holder) =>
  fitAnswer(isStructure(value) ? value : text, [holder as Check], filling, true);

const PATTERN = /^checker\.(schema\.(.*\.)?)?pattern$/;

/** The first that matches a place counts. Any other place takes text. */
const FITS: [place: RegExp, fit: Fit][] = [
  [/^prompt$/, asChat],
  [/^(messages|tools|follow_ups|images|files)(\.\d+)?$|^rubric\.criteria$|^examples\.(pass|fail)$/, asList],
  [/^messages\.\d+\.content$/, asParts],
  [/^(checker|rubric|examples)$|^tools\.\d+\.(parameters|results)$/, asSetting],
  [/^expected$/, (value, text) => (isStructure(value) ? value : text)],
  [/^checker\.value$/, asCheckValue],
  [/^checker\.values$|^(expected|checker\.values?)\.\d+$/, asTerms],
  [/^checker\.schema\.(.*\.)?(const|enum\.\d+)$/, asConstant],
  [/^checker\.schema\.(.*\.)?(enum|required|(exclusiveM|m)(in|ax)(imum|[A-Z]\w+)|multipleOf)$/, asSetting],
  [/^checker\.fields\./, asSetting],
  [
    /^(expected|tools|state\.args|checker\.(value|args|schema|calls\.\d+\.args))\.|^checker\.calls\.\d+\.args$/,
    asAnyValue,
  ],
];

function fitAt(place: string, holder: Dict, { checkers }: Filling): Fit | undefined {
  const fit = FITS.find(([pattern]) => pattern.test(place))?.[1];
  if (fit || !/^checker\.\w+$/.test(place)) return fit;
  const setting = checkers[String(holder.type)]?.schema.shape[place.slice("checker.".length)];
  if (!setting) return place === "checker.type" ? undefined : asStructure;
  return setting.safeParse("a text").success ? undefined : asSetting;
}

/** Literal in both dialects, and inside a set too. A list of values matches any of them. */
function printInPattern(written: unknown, filling: Filling): string {
  const escaped = (value: unknown) => escapeRegExp(printValue(value)).replaceAll("-", "\\x2d");
  const value = filling.isTable ? listInCell(written, []) : written;
  return isAnswerList(value) ? `(?:${value.map(escaped).join("|")})` : escaped(written);
}

function printerAt(place: string, template: string, filling: Filling): typeof printValue {
  if (PATTERN.test(place)) return (value) => printInPattern(value, filling);
  const isSentAsText = /^(variants\.\d+\.)?(prompt|system)$|^messages\.\d+\.content/.test(place);
  if (!isSentAsText || /\|\s*dump\b/.test(template)) return printValue;
  const takesChat = place === "prompt" && isLone(template);
  return (value) => {
    if (!takesChat || typeof asChat(value, "", filling, {}) === "string") noteChat(value, filling);
    return printValue(value);
  };
}

/** Any checker, at any depth, is "checker". */
const placeOf = (keys: PropertyKey[]) =>
  keys.join(".").replace(/^(follow_ups\.\d+\.)?checker(\.checks\.\d+)*/, "checker");

function compileString(text: string, keys: PropertyKey[], holder: Dict, filling: Filling): Fill {
  const place = placeOf(keys);
  const fit = isLone(text) && !PATTERN.test(place) ? fitAt(place, holder, filling) : undefined;
  const print = printerAt(place, text, filling);
  const template = compileTemplate(text, filling.source.place(keys), filling.variables, { ...filling, print });
  return (row) => {
    const { text, value } = template(row);
    return !fit || isMarkedText(value) ? text : fit(value, text, filling, holder);
  };
}

/** Tools often speak of templates of their own, so braces that no row can fill stay as they are. */
function compileInTool(text: string, keys: PropertyKey[], holder: Dict, filling: Filling): Fill {
  if (!isLone(text) && !/^results?$/.test(String(keys[2]))) return () => text;
  const fill = collect([], () => compileString(text, keys, holder, filling));
  return (row) => {
    const faults: string[] = [];
    const filled = fill && collect(faults, () => fill(row));
    if (filled === undefined) filling.note(`${quote(text)} stays as it is written. ${faults.join(" ")}`.trim());
    return filled === undefined ? text : filled;
  };
}

/** In these lists, an item that gives a list gives all its items. */
const FLAT_LISTS = /^(messages|tools|follow_ups|images|files|expected|checker\.values?)$/;

/** Compiles every string once. The result fills them from a row, and shares what is constant. */
export function compileTask(value: unknown, filling: Filling, keys: PropertyKey[] = [], holder: Dict = {}): Fill {
  if (!hasTemplate(asText(value))) return () => value;
  if (value instanceof Derived) {
    const template = compileTemplate(value.template, filling.source.place(keys), filling.variables, filling);
    return (row) => value.derive(template(row).text, filling.dataFolder);
  }
  if (Array.isArray(value)) {
    const items = value.map((item, index) => compileTask(item, filling, [...keys, index], holder));
    if (FLAT_LISTS.test(placeOf(keys))) return (row) => items.flatMap((fill) => fill(row));
    return (row) => items.map((fill) => fill(row));
  }
  if (isDict(value)) {
    const parts = mapValues(value, (part, key) => compileTask(part, filling, [...keys, key], value));
    return (row) => mapValues(parts, (fill) => fill(row));
  }
  const compile = keys[0] === "tools" && keys.length > 2 ? compileInTool : compileString;
  return compile(String(value), keys, holder, filling);
}
