/** `numeric`: the number that an answer gives. */

import { greatest } from "d3-array";
import { z } from "zod";
import type { Checker } from "../../eval.ts";
import { defineChecker, matchAt, quote } from "../../eval.ts";
import { formsOfCell, isNear, readAmount, SHOWN_KEY } from "../lib/reading/amounts.ts";
import { countWords, denialAt, either } from "../lib/reading/denial.ts";
import { ALTERNATIVE, isBold, readable, SENTENCE_END, undecorated } from "../lib/reading/marks.ts";
import { decimalOf, findNumbers, isWhole, scalesIn, sizeOf, type Written } from "../lib/reading/numbers.ts";
import { type Found, type Prose, promptOf, readAnswer, STRICT_KEY, verdictOn } from "../lib/reading/reader.ts";

// ── Which number ──

/** One number, in each form in which it is given. */
type Forms = Written["parts"][];

const between = (text: string, first: Written, second: Written) =>
  undecorated(text.slice(first.end, Math.min(second.start, first.end + 100)));

/** Whether two neighbours are one number in two forms, as in "1/3 ≈ 0.33" and "0.5 or 50%". */
function isRestated(text: string, first: Written, second: Written): boolean {
  if (!/^[%, ]*(?:[=≈]|or)? ?(?:about|approx\w*)?$/.test(between(text, first, second))) return false;
  const [a, b] = [first, second].map((each) => sizeOf(each) / (matchAt(/\\?%/y, text, each.end) ? 100 : 1));
  const [decimal, otherDecimal] = [first, second].flatMap(({ parts }) => parts.digits ?? []);
  const places = otherDecimal ? undefined : decimal?.split(".")[1]?.length;
  return Math.abs(a - b) <= (places ? 10 ** -places : Math.abs(a) * 1e-12);
}

const SIDE_BY_SIDE = new RegExp(
  String.raw`^(?:(?<unit>[\p{L}%°]+) ?)??(?<comma>, ?)?(?<word>${ALTERNATIVE}|and|to)?(?: ?\p{Sc}| ?[a-z] ?=)?$`,
  "u",
);

/** Whether two neighbours are both offered, as in "54 or 55". "90 minutes or 1.5 hours" is one answer. */
function areRivals(text: string, first: Written, second: Written): boolean {
  const { unit, comma, word } = SIDE_BY_SIDE.exec(between(text, first, second))?.groups ?? {};
  const nextUnit = matchAt(/[*}$]{0,3} ?(?!(?:or|and)\b)([\p{L}%°]+)/uy, text, second.end)?.[1];
  if (matchAt(/(?<=\bfrom \W{0,3})/iy, text, first.start) || matchAt(DATE, text, first.start)) return false;
  if (!word) return Boolean(comma) && !unit && !nextUnit;
  const areAlike = !matchAt(MONEY, text, first.start) === !matchAt(MONEY, text, second.start);
  return unit ? unit === nextUnit : !comma || (areAlike && !nextUnit);
}

const isNumber = (text: string, number: Written) => isWhole(text, number) && Number.isFinite(sizeOf(number));
const digitsOf = ({ parts }: Written) => parts.digits?.replaceAll(",", "");

const MONEY = /(?<=\p{Sc}\*{0,2})|-\p{Sc}/uy;
const YEAR = /(?<![\p{Sc}.]|= ?)(?:19|20)\d\d(?![\d%]|[.,]\d)/uy;
const DATE = /(?<=\p{L} )\d\d?,? (?:19|20)\d\d\b|\d\d?\.? \p{L}{3,10} (?:19|20)\d\d\b|\d\d?[月日]/uy;
const PRECISION = /\d\d? (?:decimal|significant)/y;
const IN_PASSING = new RegExp(
  either(
    DATE,
    /(?<=(?:^|[\s*])\([^()\n]{0,120})(?!(?<=\(\p{Sc}?)[-\d.,%\p{Sc}]{1,40}\))/u, // In a remark in brackets.
    /(?<=[A-Za-z]{2}-)|\d+(?:-?[A-Z]\b(?<!\p{Sc}\d+.)|-\p{L}|st|nd|rd|th)|(?<=[\w.] ?\[)\d\d?\]/u, // GPT-4, 10-K, the 3rd, [1].
    /(?<=^[ #*]{0,6})\d\d?[.)]\*{0,2} [*\p{L}]|(?<=\b(?:[Pp]age|p\.) )/u, // The number of a page, or of a list's item.
    /\d{4}-\d\d-|(?<=\d{4}-(?:\d\d-)?)\d\d\b|\d\d?:\d\d\b|(?<=\d:)\d\d\b/, // A date or a time.
    PRECISION,
    /(?<=\d ?(?:±|\\pm) ?|\d(?:(?: \w+)? out)? of (?:the |a possible )?)/, // 54 ± 2, and 4 out of 5.
  ),
  "muy",
);
const RESULT = /(?<=(?:[=≈]|\\approx)[\s*\\\p{Sc}]{0,5})/uy;
const OPENS = /(?<=^[\s*\p{Sc}]{0,4})/uy;
const OPENS_BOLD = /(?<=(?:\*\*|\*\*[^*\n]{1,60}[:=] )\p{Sc}?)/uy;
const COMPARED = /(?<=\b(?:from|than|compared (?:to|with)|vs\.?) \p{Sc}?)/uy;
const BOUND = /(?<=^\W{0,3}(?:less|fewer|more|greater) than \W{0,3})/iy;

/** A number with at most a currency before it, and a unit after it. */
function read(piece: string, isMarked = false): Forms | undefined {
  const numbers = findNumbers(piece);
  const [first, last] = [numbers.at(0), numbers.at(-1)];
  if (!first || !last || !numbers.every((number) => isNumber(piece, number))) return undefined;
  if (numbers.length > 2 || /\d.*=/.test(piece) || (first !== last && !isRestated(piece, first, last)))
    return undefined;
  const [before, after] = [piece.slice(0, first.start), piece.slice(last.end)].map(undecorated);
  const opens = /^(?:about|approx\w*|[A-Z]{3}|\w ?[=≈])?[-•+ \p{Sc}]*$/u.test(before);
  const isUnit = countWords(after.replace(/[^\p{L} ]/gu, "")) <= (isMarked ? 3 : 1) && !after.endsWith("?");
  return opens && isUnit && !(after && denialAt(piece, [first.start, last.end], ""))
    ? numbers.map((number) => inContext(piece, number, isMarked))
    : undefined;
}

/** Words that are themselves numbers or sums, and so no unit. */
const COUNTS =
  /\b(?:dozens?|half|halves|thirds?|quarters?|(?:four|fif|six|seven|eigh|nin|ten|hundred)ths?|squared|cubed)\b/i;

/** What stands around a number may change it: an accountant's brackets, a dash or "dozen". It is then `unsure`. */
function inContext(piece: string, { start, end, parts }: Written, isMarked: boolean): Written["parts"] {
  const [before, after] = [piece.slice(0, start), piece.slice(end)].map((side) => side.replace(/\\[()]|[*_\\]/g, ""));
  const isBracketed = /^\D*\([\p{Sc} ]*$/u.test(before) && after.includes(")");
  if (!parts.minus && (isBracketed || /-[\p{Sc} ]*$/u.test(before) || /^-\W*$/.test(after))) {
    // Brackets with no currency may be decoration, and a dash that opens a line may be a bullet.
    const isNegative = isBracketed ? /\p{Sc}/u.test(before) && !after.includes("$") : isMarked || after.startsWith("-");
    return { ...parts, minus: isNegative ? "-" : undefined, unsure: isNegative ? "amount" : "sign" };
  }
  if (/^ dozen/i.test(after)) return { digits: String(sizeOf({ parts }) * 12), unsure: "dozens" };
  return COUNTS.test(after.replace(/\b[a-z]+ (?:squared|cubed)/i, "")) ? { ...parts, unsure: "amount" } : parts;
}

const isSame = (first: Forms, second: Forms) =>
  first.some((parts) => second.some((other) => sizeOf({ parts }) === sizeOf({ parts: other })));

/** Whether a number is new, and not one that the prompt gives. One that the reply works out is new. */
function noveltyIn(text: string, numbers: Written[], prompt: string): (number: Written) => boolean {
  const given = new Set<string | undefined>(prompt.replace(/,(?=\d{3})/g, "").match(/\d+(?:\.\d+)?/g));
  for (const number of numbers) if (matchAt(RESULT, text, number.start)) given.delete(digitsOf(number));
  return (number) => !given.has(digitsOf(number));
}

/** A number with its restatement, or no value if it is only a part of what is offered. */
function withNeighbours(text: string, numbers: Written[], number: Written): Found<Forms> {
  const [at, forms] = [numbers.indexOf(number), [number.parts]];
  for (const other of [numbers[at - 1], numbers[at + 1]]) {
    if (!other || !isWhole(text, other) || matchAt(PRECISION, text, other.start)) continue;
    const [first, second] = other.start < number.start ? [other, number] : [number, other];
    if (isRestated(text, first, second)) forms.push(other.parts);
    else if (areRivals(text, first, second)) return { span: [first.start, second.end] };
  }
  const isGiven = isNumber(text, number) && !matchAt(BOUND, text, number.start);
  return { value: isGiven ? forms : undefined, span: [number.start, number.end] };
}

/** From the last sentence that has a number, or from one with a number in bold that the working does not go on from. */
function guess({ text, prompt, denial, isMarked }: Prose): Found<Forms> | undefined {
  const numbers = findNumbers(text).slice(-200);
  const isNew = noveltyIn(text, numbers, prompt);
  const is = (pattern: RegExp, { start }: Written) => matchAt(pattern, text, start) !== null;
  const meant = numbers.filter((number) => !is(IN_PASSING, number) && (isNew(number) || !is(YEAR, number)));
  const pool = meant.length > 0 ? meant : numbers;
  const isOffered = ({ start, end }: Written) => !denial([start, end]);
  const last = pool.findLast(isOffered);
  if (!last) return pool[0] && { span: [pool[0].start, pool[0].end] };

  const bold = pool.findLast((number) => is(OPENS_BOLD, number) && isBold(text, number.start) && isNew(number));
  const goesOn = (later: Written) =>
    (is(MONEY, later) && isNew(later)) || (digitsOf(later) === digitsOf(bold ?? later) && !isWhole(text, later));
  const anchor = bold && !pool.slice(pool.indexOf(bold) + 1).some(goesOn) ? bold : last;
  const isBeside = ({ start }: Written) =>
    !SENTENCE_END.test(text.slice(Math.min(start, anchor.start), Math.max(start, anchor.start) + 1));
  const isPercent = ({ end }: Written) => matchAt(/ ?%/y, text, end) !== null;
  // Each sign outweighs all those after it. Among equals, the last one counts.
  const signsOf = (number: Written) => [
    isWhole(text, number),
    isNew(number),
    !is(YEAR, number),
    !is(COMPARED, number),
    is(MONEY, number) || number.parts.scale !== undefined || (isPercent(number) && /%|per ?cent/i.test(prompt)),
    is(MONEY, number) || isPercent(number),
    isBold(text, number.start),
    isMarked === true && is(OPENS, number),
  ];
  const candidates = pool.filter((number) => isBeside(number) && (number === last || isOffered(number))).reverse();
  const best =
    candidates.length > 1 ? greatest(candidates, (number) => signsOf(number).map(Number).join("")) : candidates[0];
  return withNeighbours(text, numbers, best ?? last);
}

// ── The checker ──

const LONG_WHOLE_NUMBER = /^-?\d{16,}$/;

/** A number, a fraction, or a text that ends in its number. A whole number too long for a double stays text. */
function readExpected(typed: string): number | string {
  const digits = typed.replace(/[\s,']/g, "");
  if (LONG_WHOLE_NUMBER.test(digits) && !Number.isSafeInteger(Number(digits))) return digits;
  const text = readable(typed);
  const plain = /\d, +\d/.test(text) ? undefined : readAmount(text);
  if (plain !== undefined) return plain;
  const [number, previous] = findNumbers(text).reverse();
  if (!number || !/^[\s.%*$}]*$/.test(text.slice(number.end)) || !isWhole(text, number)) return typed;
  const followsWords = /(?:^|\p{L}{2}|[^ -~]|[:=#.>\n])[\s*{\\\p{Sc}]*$/u.test(text.slice(0, number.start).slice(-40));
  if (!followsWords || (previous && areRivals(text, previous, number))) return typed;
  return LONG_WHOLE_NUMBER.test(decimalOf(number)) ? readExpected(decimalOf(number)) : sizeOf(number);
}

function isWithin(decimal: string, value: number | string, tolerance: number, shown: unknown): boolean {
  if (typeof value === "number") {
    return formsOfCell(value, shown, tolerance).some((form) => isNear(Number(decimal), ...form));
  }
  if (!isNear(Number(decimal), Number(value), tolerance)) return false;
  // A double cannot tell such long numbers apart.
  const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:e\+?(\d+))?$/.exec(decimal) ?? [];
  if (!whole) return false;
  const point = Number(exponent);
  const difference = BigInt(whole + fraction.padEnd(point, "0").slice(0, point)) - BigInt(value);
  return Math.abs(Number(difference) + Math.sign(Number(whole)) * Number(`0.${fraction.slice(point)}`)) <= tolerance;
}

const Value = z.preprocess(
  (value) => (typeof value === "string" ? readExpected(value) : value),
  z.custom<number | string>(
    (value) => Number.isFinite(value) || (typeof value === "string" && LONG_WHOLE_NUMBER.test(value)),
    {
      error: ({ input }) => `${quote(input)} is not a number, and does not end in one`,
    },
  ),
);

/** What a number may also mean: 46.000 as 46000, $2 billion as 2 or 2000 (millions), and 4/5 as 4 on a scale to 5. */
function otherMeanings(parts: Written["parts"], prompt: string, isGuess = false): string[] {
  const asked = parts.scale ? scalesIn(prompt) : [];
  const isGrouped = /^[1-9]\d{0,2}\.\d{3}$/.test(parts.digits ?? "") && !/\d\.\d\d?(?![\d.])/.test(prompt);
  const [points, outOf] = parts.slashed?.split(/ ?\/ ?/) ?? [];
  const isRating =
    ["5", "10", "100"].includes(outOf) && new RegExp(`\\b[01]\\D{1,6}${outOf}\\b|out of ${outOf}\\b`).test(prompt);
  return [
    ...(isRating ? [points] : []),
    ...(parts.unsure === "sign" ? [`-${decimalOf({ parts })}`] : []),
    ...(parts.unsure === "dozens" && prompt.includes("dozen") ? [String(sizeOf({ parts }) / 12)] : []),
    ...(isGrouped ? [decimalOf({ parts: { ...parts, digits: parts.digits?.replace(".", "") } })] : []),
    ...(parts.scale && isGuess ? [decimalOf({ parts: { ...parts, scale: undefined } })] : []),
    ...asked.map((tens) => (sizeOf({ parts }) / 10 ** tens).toPrecision(15)),
  ];
}

const checker = defineChecker(
  { value: Value, tolerance: z.number().min(0).default(0), ...SHOWN_KEY, ...STRICT_KEY },
  ({ value, tolerance, shown, strict }, { text }, context) => {
    const prompt = promptOf(context);
    const reading = readAnswer(text, { read, guess, isSame, isWorkedOut: true }, prompt);
    const forms = reading.value ?? [];
    const fits = (decimal: string) => isWithin(decimal, value, tolerance, shown);
    const decimals = forms.map((parts) => decimalOf({ parts }));
    const meanings = (isGuess?: boolean) => forms.flatMap((parts) => otherMeanings(parts, prompt, isGuess));
    const right = decimals.find(fits) ?? meanings(reading.isGuess).find(fits);
    const isGuess =
      reading.isGuess || forms.some(({ unsure }) => unsure) || (!decimals.some(fits) && meanings(true).some(fits));
    const decimal = right ?? decimals.at(0);
    const number = decimal && (LONG_WHOLE_NUMBER.test(decimal) ? decimal : String(Number(decimal)));
    const told = number ?? (reading.span && reading.other === undefined ? "no single number" : "no number");
    const finding = { passed: right !== undefined, expected: String(value), told, read: number, strict };
    return verdictOn({ ...reading, isGuess }, finding);
  },
  { reference: ({ value, tolerance, shown }) => `${shown ?? value}${tolerance ? `, give or take ${tolerance}` : ""}` },
);

export const numeric: Checker = { ...checker, takesNumbers: true };
