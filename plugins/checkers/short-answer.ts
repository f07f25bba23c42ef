/** `short_answer`: the word or phrase that an answer gives. */

import { group } from "d3-array";
import { LRUCache } from "lru-cache";
import memoize from "memoize";
import { unique } from "radashi";
import type { z } from "zod";
import type { Checker, TextSpan } from "../../eval.ts";
import { clip, defineChecker, foldCase, matchAt, quote, suggest, Terms, UNSPACED } from "../../eval.ts";
import { either, isDenial, UNABLE } from "../lib/reading/denial.ts";
import { isBold, isOneOfSeveral, readable } from "../lib/reading/marks.ts";
import { isWhole } from "../lib/reading/numbers.ts";
import { type Kind, promptOf, readAnswer, STRICT_KEY, verdictOn } from "../lib/reading/reader.ts";
import { canonical, MATHS, spelling } from "../lib/reading/spelling.ts";

// ── Where a text names a value ──

/** A word keeps its signs, as in C++, -5 and .NET. Where no spaces part words, each character is one. */
const WORD = new RegExp(
  either(
    UNSPACED,
    /(?:(?<![\p{L}\d])[-.])?\d+(?:[.,]\d+)*(?:(?=(?:st|nd|rd|th)\b)|(?![\p{L}\d]))[%⁰¹²³⁴-⁹]?/u,
    String.raw`(?:(?<!\S)\.)?(?:(?!${UNSPACED})[\p{L}\p{N}\p{M}]){1,100}(?:\+\+?(?!\w)|#)?`,
    /\d+(?:[.,]\d+)*/,
  ),
  "gu",
);
const SMALL_WORDS = new Set("the a an and le la les l el der das".split(" "));

/** Without case, accents, articles and "and". */
function wordsOf(text: string): { word: string; span: TextSpan }[] {
  const words = Array.from(text.matchAll(WORD), ({ 0: written, index }) => ({
    word: /^\w+$/.test(written) ? written.toLowerCase() : plainWord(written),
    span: [index, index + written.length] as TextSpan,
  }));
  return words.filter(
    ({ word, span }) => !SMALL_WORDS.has(word) || !matchAt(/[ '][*_"]{0,3}[\p{L}\d]/uy, text, span[1]),
  );
}

const plainWord = (word: string) =>
  foldCase(word)
    .normalize("NFD")
    .replace(/[\u0300-\u036f\u064b-\u0652]|,(?=\d{3})/g, "")
    .replace(/[₀-₉]/g, (digit) => digit.normalize("NFKC"));

const wordsOfValue = memoize((value: string) => wordsOf(value).map(({ word }) => word), {
  cache: new LRUCache({ max: 1000 }),
});

const segmenter = memoize(() => new Intl.Segmenter("und", { granularity: "word" }));

/** 京都 is not in 東京都. */
function startsInsideWord(text: string, at: number): boolean {
  if (!matchAt(/(?<=\p{sc=Han})\p{sc=Han}|(?<=\p{sc=Hangul})\p{sc=Hangul}/uy, text, at)) return false;
  const from = Math.max(0, at - 10);
  return (
    segmenter()
      .segment(text.slice(from, at + 10))
      .containing(at - from)?.index !==
    at - from
  );
}

/** Words cannot tell x^2 + 1 from x^2 - 1, so a formula counts only whole. */
const isFormula = (name: string) => MATHS.test(name) || /[!*]$/.test(name);

const findFormulas = (text: string, names: string[]) =>
  (names.some(isFormula) ? [...text.matchAll(/\$[^$\n]{1,200}\$|\\[([].{1,200}?\\[)\]]/g)].slice(-1) : [])
    .map(({ 0: formula, index }) => ({ name: canonical(formula), span: [index, index + formula.length] as TextSpan }))
    .filter(({ name }) => names.includes(name));

/** Each place where one of the names stands as whole words. One inside a longer one does not count. */
function findNames(text: string, names: string[]): { name: string; span: TextSpan }[] {
  if (/^\\boxed\{[^a-z]*$/.test(text)) return [];
  const longestFirst = names
    .filter((name) => !isFormula(name))
    .sort((a, b) => wordsOfValue(b).length - wordsOfValue(a).length);
  const [words, byFirstWord] = [wordsOf(text), group(longestFirst, (name) => wordsOfValue(name)[0])];
  const found = [];
  for (let at = 0; at < words.length; at++) {
    const fits = (name: string) => wordsOfValue(name).every((word, step) => words[at + step]?.word === word);
    const name = byFirstWord.get(words[at].word)?.find(fits);
    if (name === undefined) continue;
    const [start, end] = [words[at].span[0], words[at + wordsOfValue(name).length - 1].span[1]];
    const isPart = /^[-\d.]+$/.test(name)
      ? !isWhole(text, { start, end })
      : matchAt(/(?<=[\p{L}\d]\\?_)/uy, text, start) || matchAt(/\\?_[\p{L}\d]/uy, text, end);
    if (isPart || startsInsideWord(text, start)) continue;
    found.push({ name, span: [start, end] as TextSpan });
    at += wordsOfValue(name).length - 1;
  }
  return found;
}

// ── Which value ──

const standsAlone = (text: string, [start, end]: TextSpan) =>
  matchAt(/(?<=(?:^|[\n.!?:,。])[^\p{L}\d]{0,6})/uy, text, start) &&
  matchAt(/[*_"']{0,3}(?:$|[\r\n.,:!。—]| [-(—])/y, text, end);

function kindOf(wanted: string[], options: string[]): Kind<string> {
  const known = unique([...wanted, ...options]);
  const guess: Kind<string>["guess"] = ({ text, denial }) => {
    const named = [...findNames(text, known), ...findFormulas(text, known)].slice(-100);
    const offered = named.flatMap(({ name, span }, at) => {
      const isAlone = standsAlone(text, span);
      // These are in every other sentence, so only their place can make them an answer.
      if (!isAlone && (isDenial(name) || /^(?:other|a|i)$/.test(name))) return [];
      if (!isAlone && options.length > 0 && UNABLE.test(text)) return [];
      const opposite = options.find((each) => /^no[nt]?[ _-](.+)/.exec(each)?.[1] === name);
      const how = denial(span);
      const value = how ? how === "denied" && opposite : name;
      const next = named[at + 1];
      const isListed =
        next &&
        options.length > 0 &&
        !wanted.includes(name) !== !wanted.includes(next.name) &&
        /^[^\p{L}\d.!?]*$/u.test(text.slice(span[1], next.span[0]));
      const isHedged = isListed || isOneOfSeveral(text, span);
      return value ? { value: isHedged ? undefined : value, span, standsOut: isAlone || isBold(text, span[0]) } : [];
    });
    const sole = (all: typeof offered) =>
      unique(all.map(({ value }) => (value && wanted.includes(value) ? wanted[0] : value))).length === 1
        ? all[0]
        : undefined;
    const [first] = named;
    // The items of "Laius and Jocasta" may come in any order.
    const isGiven = (item: string) => findNames(text, [item]).some(({ span }) => !denial(span));
    const lists = options.length > 0 ? [] : wanted.filter((name) => / (?:and|&) /.test(name));
    const list = first ? undefined : lists.find((name) => name.split(/,? (?:and|&) |, /).every(isGiven));
    if (list) return { value: list, span: [0, text.length] };
    const found =
      options.length > 0
        ? (sole(offered) ?? sole(offered.filter(({ standsOut }) => standsOut)))
        : offered.find(({ value }) => value);
    return found ?? (first && { span: first.span });
  };
  return { guess, isOpen: options.length === 0, read: (piece) => known.find((name) => name === canonical(piece)) };
}

/** What a reply gives, and whether that is one of the values. */
export function readShortAnswer(reply: string, values: string[], options: string[] = [], prompt = "") {
  const [wanted, others] = [values, options].map((all) => all.map((each) => spelling(readable(each))));
  const reading = readAnswer(reply, kindOf(wanted, others), prompt);
  return { ...reading, passed: reading.value !== undefined && wanted.includes(reading.value) };
}

// ── The checker ──

const KEYS = { value: Terms.optional(), values: Terms.optional(), options: Terms.optional(), ...STRICT_KEY };
type Settings = z.infer<z.ZodObject<typeof KEYS>>;

const valuesOf = ({ value = [], values = [] }: Settings) => [...value, ...values];
const asOption = ({ options }: Settings, text: string) => options?.find((each) => spelling(each) === spelling(text));

const { schema, run } = defineChecker(KEYS, (check, { text }, context) => {
  const [values, { options, strict }] = [valuesOf(check), check];
  const { passed, ...reading } = readShortAnswer(text, values, options, promptOf(context));
  const given = reading.value ?? (reading.other && canonical(reading.other));
  const read = given ? (asOption(check, given) ?? clip(given, 120)) : undefined;
  // With no options, what matches no value may be another name for it. One number is no name for another.
  const mayBeAlias = !options && !strict && ![given, ...values].every((each) => /^-?\d+$/.test(each ?? ""));
  const isGuess = reading.other === undefined ? reading.isGuess : mayBeAlias;
  const told = read === undefined ? "no single short answer" : quote(read);
  const finding = { passed, expected: values.map(quote).join(" or "), told, read };
  const result = verdictOn({ ...reading, isGuess }, finding, text, strict);
  const expected = values.map((value) => asOption(check, value)).find(Boolean) ?? spelling(values[0]);
  return {
    ...result,
    unreadable: options || strict || !text.trim() ? result.unreadable : undefined,
    facts: { label: { expected, read: result.passed ? expected : passed ? null : (read ?? null) } },
  };
});

function requireValueAmongOptions(check: Settings, context: z.RefinementCtx): void {
  const values = valuesOf(check);
  if (!check.options || values.length === 0 || values.some((value) => asOption(check, value))) return;
  const message = `must include the expected ${quote(values[0])}. ${suggest(values[0], check.options)}`;
  context.addIssue({ code: "custom", path: ["options"], message });
}

export const shortAnswer: Checker = {
  run,
  schema: schema.superRefine(requireValueAmongOptions),
  reference: (check) => valuesOf(check as Settings).join("\nor: "),
};
