/** `short_answer`: the word or phrase that an answer gives. */

import { group } from "d3-array";
import { LRUCache } from "lru-cache";
import memoize from "memoize";
import { fork, unique } from "radashi";
import type { z } from "zod";
import type { Checker, TextSpan } from "../../eval.ts";
import { clip, defineChecker, foldCase, HARNESS, listSome, matchAt, quote, suggest, UNSPACED } from "../../eval.ts";
import { either, isDenial, UNABLE } from "../lib/reading/denial.ts";
import { isBold, isOneOfSeveral, readable } from "../lib/reading/marks.ts";
import { isWhole } from "../lib/reading/numbers.ts";
import { type Found, type Prose, promptOf, readAnswer, STRICT_KEY, verdictOn } from "../lib/reading/reader.ts";
import { canonical, MATHS, spelling } from "../lib/reading/spelling.ts";

// ── Where a text names a value ──

/** A word keeps its signs, as in C++, -5 and .NET. Where no spaces part words, each character is one. */
const WORD = new RegExp(
  either(
    UNSPACED,
    /(?:(?<![\p{L}\d])[-.])?\d+(?:[.,]\d+)*(?:(?=(?:st|nd|rd|th)\b)|(?![\p{L}\d]))%?/u,
    String.raw`(?:(?<!\S)\.)?(?:(?!${UNSPACED})[\p{L}\p{N}\p{M}]){1,100}(?:\+\+?(?!\w)|#)?`,
    /\d+(?:[.,]\d+)*/,
  ),
  "gu",
);
const ACCENTS = /[\u0300-\u036f\u064b-\u0652]|,(?=\d{3})/g;
const SMALL_WORDS = new Set("the a an and le la les l el der das".split(" "));

/** Without case, accents, articles and "and". */
function* wordsOf(text: string): Generator<{ word: string; span: TextSpan }> {
  for (const { 0: written, index } of text.matchAll(WORD)) {
    const word = /^\w+$/.test(written)
      ? written.toLowerCase()
      : foldCase(written.normalize("NFKD").replace(ACCENTS, ""));
    const span: TextSpan = [index, index + written.length];
    if (!SMALL_WORDS.has(word) || !matchAt(/[ '][*_"]{0,3}[\p{L}\d]/uy, text, span[1])) yield { word, span };
  }
}

const wordsOfValue = memoize((value: string) => Array.from(wordsOf(value), ({ word }) => word), {
  cache: new LRUCache({ max: 10_000 }),
});

const segmenter = memoize(() => new Intl.Segmenter("und", { granularity: "word" }));

/** Whether a span is only a part of a word or a sum: 京都 in 東京都, card in card_lost, and 5 in 5 + 3. */
function isPart(text: string, [start, end]: TextSpan): boolean {
  if (matchAt(/(?<=\p{sc=Han})\p{sc=Han}|(?<=\p{sc=Hangul})\p{sc=Hangul}/uy, text, start)) {
    const before = Math.min(start, 10);
    const segments = segmenter().segment(text.slice(start - before, start + 10));
    return segments.containing(before)?.index !== before;
  }
  if (/^[-\d.]+$/.test(text.slice(start, end))) return !isWhole(text, { start, end });
  return Boolean(matchAt(/(?<=[\p{L}\d]\\?_)/uy, text, start) || matchAt(/\\?_[\p{L}\d]/uy, text, end));
}

/** Each place where one of the names stands as whole words. One inside a longer one does not count. */
function* findNames(text: string, names: string[]): Generator<Required<Found<string>>> {
  // Words cannot tell x^2 + 1 from x^2 - 1, so a formula counts only as the whole of the last one.
  const [formulas, plain] = fork(names, (name) => MATHS.test(name) || /[!*]$/.test(name));
  const last = formulas.length > 0 && [...text.matchAll(/\$[^$\n]{1,200}\$|\\[([].{1,200}?\\[)\]]/g)].at(-1);
  if (last && formulas.includes(canonical(last[0]))) {
    yield { value: canonical(last[0]), span: [last.index, last.index + last[0].length] };
  }
  const words = /^\\boxed\{[^a-z]*$/.test(text) ? [] : [...wordsOf(text)];
  const longestFirst = plain.sort((a, b) => wordsOfValue(b).length - wordsOfValue(a).length);
  const byFirstWord = group(longestFirst, (name) => wordsOfValue(name)[0]);
  for (let at = 0; at < words.length; at++) {
    const fits = (name: string) => wordsOfValue(name).every((word, step) => words[at + step]?.word === word);
    const name = byFirstWord.get(words[at].word)?.find(fits);
    if (name === undefined) continue;
    const [start] = words[at].span;
    at += wordsOfValue(name).length - 1;
    if (!isPart(text, [start, words[at].span[1]])) yield { value: name, span: [start, words[at].span[1]] };
  }
}

// ── Which value ──

const standsAlone = (text: string, [start, end]: TextSpan) =>
  matchAt(/(?<=(?:^|[\n.!?:,。])[^\p{L}\d]{0,6})/uy, text, start) &&
  matchAt(/[*_"']{0,3}(?:$|[\r\n.,:!。—]| [-(—])/y, text, end);

/** Some words are in every other sentence, so only their place can make them an answer. */
const mentionsOf = (text: string, names: string[]) =>
  [...findNames(text, names)]
    .slice(-100)
    .filter(({ value, span }) => !(isDenial(value) || /^(?:other|a|i)$/.test(value)) || standsAlone(text, span));

/** With no more between them than signs and a word such as "and". */
const areListed = (text: string, first: TextSpan, second: TextSpan) =>
  /^[^\p{L}\d.!?]{0,9}\p{L}{0,3}[^\p{L}\d.!?]{0,9}$/u.test(text.slice(first[1], second[0]));

const OPPOSITE = /^no[nt]?[ _-](.+)/;

/** The first value that is asserted. The items of "Laius and Jocasta" may come in any order. */
function guessValue({ text, denial }: Prose, values: string[]): Found<string> | undefined {
  // Two names for the one answer may stand side by side.
  const isGiven = ({ span }: Found<string>, at: number) =>
    !denial(span) && (!isOneOfSeveral(text, span) || (named[at + 1] && areListed(text, span, named[at + 1].span)));
  const [named, lists] = [mentionsOf(text, values), values.filter((value) => / (?:and|&) /.test(value))];
  const hasItems = (list: string) =>
    list.split(/,? (?:and|&) |, /).every((item) => mentionsOf(text, [item]).some(({ span }) => !denial(span)));
  if (named.length > 0) return named.find(isGiven) ?? { span: named[0].span };
  return lists.filter(hasItems).map((value): Found<string> => ({ value, span: [0, text.length] }))[0];
}

/** The one option that is asserted, else the one that stands out, else the one that ends a sentence. */
function guessOption({ text, denial }: Prose, values: string[], options: string[]): Found<string> | undefined {
  const named = mentionsOf(text, options).filter(({ span }) => !UNABLE.test(text) || standsAlone(text, span));
  const offered = named.flatMap(({ value: name, span }, at) => {
    const [how, next] = [denial(span), named[at + 1]];
    const value = how ? how === "denied" && options.find((each) => OPPOSITE.exec(each)?.[1] === name) : name;
    const isListed = next && next.value !== name && areListed(text, span, next.span) && !denial(next.span);
    return value ? { value: isListed || isOneOfSeveral(text, span) ? undefined : value, span } : [];
  });
  const standing = offered.filter(({ span }) => standsAlone(text, span) || isBold(text, span[0]));
  const closing = offered.filter(
    ({ value, span }) => !value || matchAt(/[*_"']{0,3}(?:[.!।]|\S{0,3}。|$)/y, text, span[1]),
  );
  const agree = (all: Found<string>[]) => unique(all, ({ value = "" }) => values.includes(value) || value).length === 1;
  return [offered, standing, closing].find(agree)?.[0] ?? (named[0] && { span: named[0].span });
}

/** What a reply gives, and whether that is one of the values. */
export function readShortAnswer(reply: string, values: string[], options: string[] = [], prompt = "") {
  const [wanted, others] = [values, options].map((all) => all.map((each) => spelling(readable(each))));
  const known = new Set([...wanted, ...others]);
  const read = (piece: string) => [canonical(piece)].find((name) => known.has(name));
  const guess = (prose: Prose) =>
    options.length > 0 ? guessOption(prose, wanted, [...known]) : guessValue(prose, wanted);
  const reading = readAnswer(reply, { read, guess, isOpen: options.length === 0 }, prompt);
  return { ...reading, passed: reading.value !== undefined && wanted.includes(reading.value) };
}

// ── The checker ──

const { value: Terms } = HARNESS.checkers.contains.schema.shape;
const KEYS = { value: Terms, values: Terms, options: Terms, ...STRICT_KEY };
type Settings = z.infer<z.ZodObject<typeof KEYS>>;

const valuesOf = ({ value = [], values = [] }: Settings) => [...value, ...values];
const asOption = ({ options }: Settings, text: string) => options?.find((each) => spelling(each) === spelling(text));

const { schema, run } = defineChecker(KEYS, (check, { text, truncated }, context) => {
  const [values, { options, strict }] = [valuesOf(check), check];
  const { passed, ...reading } = readShortAnswer(text, values, options, promptOf(context));
  const given = reading.value ?? (reading.other && canonical(reading.other));
  const read = given ? (asOption(check, given) ?? clip(given, 120)) : undefined;
  // With no options, what matches no value may be another name for it. One number is no name for another.
  const mayBeAlias = !options && !strict && ![given, ...values].every((each) => /^-?\d+$/.test(each ?? ""));
  const isGuess =
    reading.other !== undefined && (!reading.isGuess || reading.span?.[0] === 0) ? mayBeAlias : reading.isGuess;
  const told = read === undefined ? "no single short answer" : quote(read);
  // Dozens of aliases would bury what was read.
  const wanted = values.length > 5 ? `one of ${listSome(values.map(quote), 3)}` : values.map(quote).join(" or ");
  const finding = { passed, expected: wanted, told, read, strict };
  const result = verdictOn({ ...reading, isGuess }, finding);
  const expected = values.map((value) => asOption(check, value)).find(Boolean) ?? spelling(values[0]);
  const endsSentence = ([, end]: TextSpan) => matchAt(/[*_"')]{0,3}[.!。\n]/y, text, end);
  return {
    ...result,
    settled: (truncated && !result.passed && read !== undefined && result.marks?.some(endsSentence)) || undefined,
    unreadable: options || strict || !text.trim() ? result.unreadable : undefined,
    facts: { label: { expected, read: result.passed ? expected : (result.read ?? null) } },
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
