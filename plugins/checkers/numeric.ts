/** `numeric`: the number that an answer gives. */

import { z } from "zod";
import type { Checker, TextSpan } from "../../eval.ts";
import { defineChecker, matchAt, quote, UNSPACED, verdict } from "../../eval.ts";
import { formsOfCell, isNear, readAmount, SHOWN_KEY } from "../lib/reading/amounts.ts";
import { anyWord } from "../lib/reading/denial.ts";
import {
  ALTERNATIVE,
  CHECKING,
  either,
  findBold,
  findStatements,
  type Marked,
  marksAt,
  readable,
  undecorated,
} from "../lib/reading/marks.ts";

// ── One number ───────────────────────────────────────────────────────────────────────────────────────────────────────

/** A number as a text has it. `parts` are the groups of NUMBER. */
interface Written {
  start: number;
  end: number;
  parts: Record<string, string | undefined>;
}

const DIGITS = either(
  /[1-9]\d{0,2}(?:(?:\.\d{3}){1,8}|(?: \d{3}){1,8}),\d+/, // 1.234,5
  /[1-9]\d{0,2}(?:,\d\d){0,8}(?:(?:,\\!|\{,\}|\\[, ]|[,' _])\d{3}){1,12}(?!\d)(?:\.\d+)?/, // 1,234.5 and 1,23,456
  /[1-9]\d{0,2}(?:\.\d{3}){2,8}(?!\.?\d)/, // 1.250.000
  /(?<!\d,)(?:0(?:,|\{,\})\d+|\d+(?:,|\{,\})\d{1,2})(?![,.]?\d)/, // A decimal comma, unless it is part of a list.
  /\d+(?:\.\d+)?|(?<![\p{L}\d.])\.\d+/u,
);
const FRACTION = either(
  /\\[dtc]?frac ?(?<top>\{ ?-?\d[\d,.]{0,30} ?\}|\d) ?(?<bottom>\{ ?-?\d[\d,.]{0,30} ?\}|\d)/,
  /(?<slashed>\d{1,30}(?:\.\d{1,30})? ?[/⁄] ?\d{1,30}(?:,\d{3}){0,9}(?:\.\d{1,30})?|[¼-¾⅐-⅞])/,
);
const POWER = either(/(?:\^|\*\*) ?(?:\{ ?[-+]?\d{1,3} ?\}|\([-+]?\d{1,3}\)|[-+]?\d{1,3})/, /[⁻⁺]?[⁰¹²³⁴-⁹]{1,3}/);
const SCALES: Record<string, number> = {
  ...{ hundred: 2, thousand: 3, lakh: 5, million: 6, crore: 7, billion: 9, trillion: 12 },
  ...{ k: 3, K: 3, m: 6, M: 6, B: 9, bn: 9, 千: 3, 万: 4, 萬: 4, 亿: 8, 億: 8 },
};
const SCALE = either(
  /(?: ?\\text\{)?[ -]?(?:hundred|thousand|[mb]illion|trillion|lakh|crore)\b|k\b|[千万萬亿億]/,
  /(?<=\p{Sc}[\d.,]{1,12})(?:[KmMB]|bn)\b/u, // $2M. With no currency it may be a unit.
);
// A dash straight after a word or a number is a hyphen, a range or a subtraction.
const MINUS = String.raw`(?:(?<![\p{L}\d)}%-])|(?<=${UNSPACED}))-(?:(?<=\{-|= -) )?(?:\\?\p{Sc})?(?:\*\*)?`;
const TIMES_TEN = either(/ ?(?:\\times|\\cdot|[×x*·⋅]) ?10(?=\D)/, /[eE]/);
const MAGNITUDE = either(
  String.raw`(?:(?<whole>\d{1,3})(?: and | |\\[, ]|(?=[\\¼-¾⅐-⅞])))?${FRACTION}`,
  String.raw`10(?<power>${POWER})(?!\d)`,
  String.raw`(?<digits>${DIGITS})(?:${TIMES_TEN}(?<exponent>${POWER}|(?<=[eE])[-+]?\d{1,3})(?!\d))?`,
);
const NUMBER = new RegExp(String.raw`(?=[-\d.\\¼-¾⅐-⅞])(?<minus>${MINUS})?${MAGNITUDE}(?<scale>${SCALE})?`, "gu");
const IN_A_NAME = new RegExp(
  either(
    // CO2, but not USD54, \times2 or 3x18.
    /(?<=[A-Za-z\p{sc=Grek}])(?<!\b(?:USD|EUR|GBP|CHF|INR|JPY|CNY|RMB|Rs|RM)|\\[a-z]{2,12}|\dx)\d/u,
    /(?<=[\p{L}\d}]_\{?|[\p{L}}]\^[{(]?)|(?<=[A-Za-z]\/)\d+ ?[A-Za-z]/u, // x_1, cm^2 and L/100 km
  ),
  "uy",
);

function findNumbers(text: string): Written[] {
  const numbers: Written[] = [];
  for (const { 0: written, index: start, groups: parts = {} } of text.matchAll(NUMBER)) {
    if (matchAt(IN_A_NAME, text, start)) continue;
    const spoken = matchAt(/(?<=(\bminus |\bnegative |[负負]))/iy, text, start)?.[1];
    numbers.push({ start, end: start + written.length, parts: spoken ? { ...parts, minus: spoken } : parts });
  }
  return numbers;
}

function withoutSeparators(written: string): string {
  const digits = written.replace(/\\[,! ]|[{}' _]/g, "");
  const pointsGroup = /^0,|\..*[.,]|,(?:\d\d?|\d{4,})$/.test(digits);
  return pointsGroup ? digits.replaceAll(".", "").replace(",", ".") : digits.replaceAll(",", "");
}

/** As text, such as "-1.25e6", so that no digit of a long number is lost. */
function decimalOf({ parts: { minus, whole, top, bottom, slashed, power, digits, exponent, scale } }: Written): string {
  const sign = minus ? "-" : "";
  const raised = (power ?? exponent ?? "0").replace("⁻", "-").normalize("NFKC");
  const tens = Number(raised.replace(/[^\d-]/g, "")) + (scale ? SCALES[scale.replace(/\\text|[{ -]/g, "")] : 0);
  if (power || digits) return `${sign}${withoutSeparators(digits ?? "1")}${tens ? `e${tens}` : ""}`;
  const terms = slashed?.normalize("NFKC").split(/[/⁄]/) ?? [top ?? "", bottom ?? ""];
  const [above, below] = terms.map((term) => Number(withoutSeparators(term)));
  return String((Number(`${sign}1e${tens}`) * (Number(whole ?? 0) * below + above)) / below);
}

const sizeOf = (number: Written) => Number(decimalOf(number));

const OPERATOR = either(/[+×÷·⋅/^*x]/, /\\(?:times|cdot|div|over)\b/);
const OPENERS = String.raw`(?:\\?\p{Sc}|[({]|\*\*){0,3}`;
const OPERAND = String.raw`${OPENERS}(?:\.?\d|[π√]|\\(?:[dt]?frac|sqrt|pi|left))`;
const LEFT_OF_OPERAND = either(
  String.raw`[\d)}%π](?:\*\*)? ?(?:${OPERATOR}|-)`, // 3 ×
  /\b[a-z](?: ?[+^]|\/| -)|\p{L} [+×÷]|\\[a-z]{2,6} ?[-+/]/u, // x +, months ×, \pi /
  /\w [<>]|[≤≥±]|\\(?:pm|[lg]eq?)\b/, // A bound.
  /[√∛]|\}\{|(?:\\|\b)(?:sqrt(?:\[\d\])?|sin|cos|tan|ln|exp|binom|[dt]?frac|overline)|\\log(?:_\S{1,4})?|\blog\(/,
);
const PART_BEFORE = new RegExp(String.raw`(?<=${LEFT_OF_OPERAND} ?${OPENERS}|\d[:.(千万萬亿億])`, "uy");
const PART_AFTER = new RegExp(
  either(
    String.raw`(?:\\?%|[)}]|\*\*){0,2}(?: ?${OPERATOR} ?-?${OPERAND}|-${OPERAND}| - ${OPERAND}(?![\d,.]* \p{L}))`,
    /(?:\\,| )?(?:[π√]|\\(?:sqrt|pi|sin|cos|ln|log|[dt]?frac(?!\{\\(?:text|mathrm)))|pi\b|sqrt)|\.\\overline|\}\{/,
    /[⁰¹²³⁴-⁹]|\^(?!\{?\\circ)|![}$]|[:.(]\d|(?<=[千万萬亿億])\d/,
    /[abeinxyz]\b(?! \p{L})| [-+] [a-z]\b(?! \p{L})/u, // 2x and 2 + x, but not "2x faster".
  ),
  "uy",
);

/** Whether a number stands by itself, and is not a piece of a sum, a root, a range, a date or a time. */
const isWhole = (text: string, number: Written) =>
  !matchAt(PART_BEFORE, text, number.start) && !matchAt(PART_AFTER, text, number.end);

// ── Which number ─────────────────────────────────────────────────────────────────────────────────────────────────────

interface Reply {
  text: string;
  numbers: Written[];
  bold: Marked[];
}

const DENIED = /(?<=(?:\bnot|n't|\binstead of|\brather than) [*$\\]{0,3})/y;
/** The 9 of "November 9, 1989". */
const DAY = /(?<=\b(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z.]{0,6} )\d\d?, \d{4}\b/y;
const IN_PASSING = new RegExp(
  either(
    DENIED,
    DAY,
    /(?<=(?:^|[\s*])\([^()\n]{0,120})(?!(?<=\(\p{Sc}?)[-\d.,%\p{Sc}]{1,40}\))/u, // In a remark in brackets.
    /(?<=[A-Za-z]{2}-)|(?<=[\w.] ?\[)\d\d?\]|\d+(?:st|nd|rd|th)\b/, // GPT-4, a source [1], the 3rd.
    /(?<=^[ #*]{0,6})\d\d?[.)]\*{0,2} [*\p{L}]/u, // The number of a list's item.
    /\d{4}-\d\d-|(?<=\d{4}-(?:\d\d-)?)\d\d\b|\d\d?:\d\d\b|(?<=\d:)\d\d\b/, // A date or a time.
    /\d\d? (?:decimal|significant|d\.?p\b|s\.?f\b|sig )|(?<=\d ?(?:±|\\pm) ?)/, // A precision.
    /(?<=\d\**(?: (?:\p{L}{1,20} )?out)? of (?:an? (?:possible|total of|maximum of) |the )?\**)/u, // 4 out of 5
    /(?<=\bscale (?:of|from) (?:\d{1,3}(?: to |-))?)|(?:\d{1,3}(?:-| to ))?\d{1,3}(?:-point)? scale\b/,
    /(?<=\b[Cc]onfidence(?: level| score)?[*"]{0,2}:[* ]{1,3})/,
  ),
  "muy",
);
const CIRCUMSTANCE = new RegExp(`(?<=${anyWord("for in over after during within per on all each the")} \\**)`, "iy");
const APPROXIMATELY = /^(?:(?:about|around|approx\w*|roughly|exactly|minus|negative|[A-Z]{3}|Rs|\w ?=|\W) ?){0,3}$/;
const GIVES_RESULT = /(?:[=≈:]|approx|\b(?:is|are|be|equals|makes|gives|gets?|costs?|pays|owes|comes to|total of))$/;
const CONCLUDES = new RegExp(anyWord("so therefore thus hence total altogether in_all finally actually"), "i");
const EXPLAINS = new RegExp(
  `^\\W*${anyWord("explanation reason(?:ing)? because since this that here check verif\\w+ note breakdown")}`,
  "i",
);
const SENTENCE_END = /(?<!\b(?:approx|Rs|ca))[.!?][*_]*\s|[\n。]/;

const isMeant = ({ text }: Reply, { start }: Written) => !matchAt(IN_PASSING, text, start);
const isCircumstance = ({ text }: Reply, { start }: Written) => matchAt(CIRCUMSTANCE, text, start) !== null;
const within = ({ numbers }: Reply, from: number, to = Infinity) =>
  numbers.filter(({ start }) => start >= from && start < to);
const wordsBetween = ({ text }: Reply, from: number, to: number) =>
  undecorated(text.slice(Math.max(0, from, to - 200), to));
const isResult = (reply: Reply, { start }: Written) => GIVES_RESULT.test(wordsBetween(reply, start - 24, start));
const isInBold = ({ bold }: Reply, number: Written) =>
  bold.some(({ start, end }) => number.start >= start && number.start < end);

/** A statement that opens with a number gives it, unless it is a sentence such as "4 boxes hold 30 mugs each". */
function readOpener(reply: Reply, first: Written, inClause: Written[], isWeak = false): Written | undefined {
  const candidates = inClause.filter((each) => !isCircumstance(reply, each));
  const number = candidates.find((each) => isInBold(reply, each)) ?? first;
  const isSentence = candidates.length > 1 && /\p{L} \p{L}/u.test(reply.text.slice(first.end, candidates[1].start));
  if (!isWeak && !isSentence) return number;
  const concludes = matchAt(/[^.\n]{0,200}, so [^.\n]{0,60}\d/y, reply.text, number.end);
  return concludes || isOnlyAStep(reply, number, false) ? undefined : number;
}

/** The number that a statement gives, if it gives one. */
function readStatement(reply: Reply, { start, end: limit, isEnclosed, isWeak }: Marked): Written | undefined {
  const { text } = reply;
  const end = isEnclosed ? limit : start + `${text.slice(start, limit)}\n`.search(SENTENCE_END);
  const [first, ...others] = within(reply, start, end);
  if (!first || matchAt(/(?<=\n[ *]{0,6})1[.)] /y, text, first.start)) return undefined;
  const meant = [first, ...others].filter((number) => isMeant(reply, number));
  // In "3 months at $18 is $54" and "3 × 18 = 54", the first number is working.
  const clauseEnd =
    first.end + `${text.slice(first.end, end)};`.search(/, |[;—，]|\b(?:because|since|which|as|when|if)\b/);
  const inClause = meant.filter((each) => each.start < clauseEnd && isWhole(text, each));
  const result = inClause.findLast((each) => isResult(reply, each));
  const opens = APPROXIMATELY.test(wordsBetween(reply, start, first.start));
  if (isEnclosed) return result ?? first;
  if (opens && isWhole(text, first)) {
    return result && result !== first ? result : readOpener(reply, first, inClause, isWeak);
  }
  // "Answer:" can also head the whole working, of which this is only the first sentence.
  const goesOn = within(reply, end).some((number) => isMeant(reply, number));
  if (goesOn && !EXPLAINS.test(text.slice(end, end + 40))) return undefined;
  const inBold = meant.findLast((number) => matchAt(/(?<=\*\*\p{Sc}?)/uy, text, number.start));
  const main = meant.findLast((number) => !isCircumstance(reply, number)) ?? meant.at(-1);
  return inBold ?? result ?? (opens ? first : main);
}

/** Whether the working goes on from a number that stands out: it is calculated with, or a conclusion follows. */
function isOnlyAStep(reply: Reply, number: Written, isOneOfMany: boolean): boolean {
  const later = within(reply, number.end).filter((each) => isMeant(reply, each));
  const last = later.at(-1);
  const upToLast = reply.text.slice(number.end, last?.start ?? number.end);
  if (!last || isCircumstance(reply, last) || /\b(?:check|verif|note|confirm|if\b)/i.test(upToLast)) return false;
  const isOperand = (each: Written) => sizeOf(each) === sizeOf(number) && !isWhole(reply.text, each);
  if (upToLast.includes("=") && later.slice(0, 50).some(isOperand)) return true;
  const [sentence, earlier] = upToLast.slice(-400).split(SENTENCE_END).reverse();
  if (earlier !== undefined && CONCLUDES.test(sentence) && !/\b(?:this|that)\b/i.test(sentence)) return true;
  return isResult(reply, last) && (isOneOfMany || (earlier === undefined && !isResult(reply, number)));
}

/** The number in bold in the last sentence that has one. */
function readBold(reply: Reply): Written | undefined {
  const { text } = reply;
  const inBold = reply.bold.flatMap(({ start, end }) => {
    const meant = within(reply, start, end).filter((number) => isMeant(reply, number));
    const isHeading = matchAt(/(?<=^[#\d. ]{0,8}\*\*)\p{L}[^\n.!]*\*\*[ \r]*\n/muy, text, start);
    return meant.findLast((number) => isResult(reply, number)) ?? (isHeading ? [] : meant.slice(0, 1));
  });
  const inSentence = inBold.filter(({ end }) => !SENTENCE_END.test(text.slice(end, inBold[0].start)));
  const number =
    inSentence.find((each) => isResult(reply, each)) ?? inSentence.find((each) => !isCircumstance(reply, each));
  return number && !isOnlyAStep(reply, number, inBold.length > 1) ? number : undefined;
}

/** A number that is a paragraph of its own, with its explanation after it. */
function readOpening(reply: Reply): Written | undefined {
  const [first] = reply.numbers;
  const opens = first && /^\s*\p{Sc}?$/u.test(reply.text.slice(0, first.start));
  const isAlone = opens && matchAt(/%?[ \r]*\n\r?\n[^\n]{0,80}\p{L}/uy, reply.text, first.end);
  return isAlone && !isOnlyAStep(reply, first, false) ? first : undefined;
}

const IN_A_CHECK = new RegExp(
  `(?<=((?:${CHECKING}|\\bverification)(?: \\w+ answer)?\\**:\\**\\s{0,4}[^\\n]{0,100}= \\W{0,3}))`,
  "iy",
);

/** The last number, unless that only closes a check which calculates with the one before: "Check: 120 / 4 = 30". */
function readLast(reply: Reply): Written | undefined {
  const lastBefore = (end: number) => reply.numbers.findLast((each) => each.start < end && isMeant(reply, each));
  const last = lastBefore(Infinity);
  const check = last && matchAt(IN_A_CHECK, reply.text, last.start)?.[1];
  if (!check) return last ?? reply.numbers.at(-1);
  const checked = lastBefore(last.start - check.length);
  const operands: unknown[] = check.match(/\d+(?:[,.]\d+)*/g) ?? [];
  return operands.includes(checked?.parts.digits) ? checked : last;
}

function chooseNumber(reply: Reply): { number?: Written; source: string; isMarked?: boolean } {
  const [inBold, opening] = [readBold(reply), readOpening(reply)];
  for (const mark of findStatements(reply.text).filter(({ isWeak }) => !(isWeak && (inBold || opening)))) {
    const number = readStatement(reply, mark);
    if (number || mark.isEnclosed) return { number, source: mark.source, isMarked: true };
  }
  if (inBold) return { number: inBold, source: "in bold", isMarked: true };
  if (opening) return { number: opening, source: "on the first line", isMarked: true };
  const last = readLast(reply);
  return last && !matchAt(DENIED, reply.text, last.start)
    ? { number: last, source: "as the last number" }
    : { source: "" };
}

const UNIT = String.raw`[\p{L}%°]+`;
const SIDE_BY_SIDE = new RegExp(
  `^(?:(?<unit>${UNIT}) ?)??(?<comma>[,.] ?)?(?<word>${ALTERNATIVE}|and|to|&)?` +
    String.raw`(?: ?\p{Sc}| about| ?[a-z] ?=)?$`,
  "iu",
);

/** Whether two neighbours are both offered, as in "54 or 55". "90 minutes or 1.5 hours" is one answer. */
function areRivals(reply: Reply, first: Written, second: Written, isMarked = false): boolean {
  const { unit, comma, word } = SIDE_BY_SIDE.exec(wordsBetween(reply, first.end, second.start))?.groups ?? {};
  const nextUnit = matchAt(/[*}$]{0,3} ?(?!(?:or|and)\b)([\p{L}%°]+)/uy, reply.text, second.end)?.[1];
  if (!word) return comma?.startsWith(",") === true && !unit && !nextUnit && !matchAt(DAY, reply.text, first.start);
  const opener = matchAt(/(?<=\b(between|from) \W{0,3})/iy, reply.text, first.start)?.[1].toLowerCase();
  if (word === "to") return isMarked && opener !== "from" && (!unit || unit === nextUnit);
  if (opener === "between" || /maybe|perhaps|possibly|also/.test(word)) return true;
  const [isMoney, nextIsMoney] = [first, second].map(({ start }) => /\p{Sc}/u.test(reply.text.charAt(start - 1)));
  if (comma && isMoney !== nextIsMoney) return false; // "… times 0.40, or $20."
  return unit ? unit === nextUnit : !(nextUnit && (comma || word === "and"));
}

/** Whether two neighbours are one number in two forms, as in "1/3 ≈ 0.33" and "0.5 or 50%". */
function isRestated(reply: Reply, first: Written, second: Written): boolean {
  const gap = wordsBetween(reply, first.end, second.start);
  if (!/^[%, ]*(?:[=≈]|or|i\.e\.,?)? ?(?:about|approx\w*)?$/.test(gap)) return false;
  const [a, b] = [first, second].map((each) => sizeOf(each) / (matchAt(/\\?%/y, reply.text, each.end) ? 100 : 1));
  const [decimal, otherDecimal] = [first, second].flatMap(({ parts }) => parts.digits ?? []);
  const places = otherDecimal ? undefined : decimal?.split(".")[1]?.length;
  return Math.abs(a - b) <= (places ? 10 ** -places : Math.abs(a) * 1e-12);
}

const BOUND = /(?<=(?:\bis|:|\*\*) ?(?:(?:less|fewer|more|greater) than|not) \W{0,3})/iy;

const RATING = new RegExp(`(?<=${anyWord("rat(?:e|ed|ing) scored? grade give")}[^\\n\\d.=]{0,30})`, "iy");

/** "Rating: 4/5" also gives the 4. */
function pointsOf(text: string, number: Written): Written[] {
  const [, digits] = /^([\d.]+) ?\/ ?(?:5|10|100)$/.exec(text.slice(number.start, number.end)) ?? [];
  return digits && matchAt(RATING, text, number.start) ? [{ ...number, parts: { digits } }] : [];
}

/** The forms of the one number that a text gives, or what it gives instead. */
function readNumber(text: string): { forms: Written[]; source: string; span?: TextSpan; instead?: string } {
  const reply = { text, numbers: findNumbers(text), bold: findBold(text) };
  const { number, source, isMarked } = chooseNumber(reply);
  if (!number) return { forms: [], source, instead: "no number" };
  const span: TextSpan = [number.start, number.end];
  if (!isWhole(text, number) || !Number.isFinite(sizeOf(number))) {
    return { forms: [], source, span, instead: "an expression" };
  }
  if (isMarked && matchAt(BOUND, text, number.start)) return { forms: [], source, span, instead: "a bound" };
  const index = reply.numbers.lastIndexOf(number);
  const forms = [number, ...pointsOf(text, number)];
  for (const other of [reply.numbers[index - 1], reply.numbers[index + 1]].filter(Boolean)) {
    const [first, second] = other.start < number.start ? [other, number] : [number, other];
    if (second.start - first.end > 80 || !isWhole(text, other)) continue;
    if (isRestated(reply, first, second)) forms.push(other);
    else if (areRivals(reply, first, second, isMarked)) {
      return { forms: [], source, span: [first.start, second.end], instead: "several numbers" };
    }
  }
  return { forms, source, span };
}

// ── The checker ──────────────────────────────────────────────────────────────────────────────────────────────────────

const LONG_WHOLE_NUMBER = /^-?\d{16,}$/;

/** A number, a fraction, or a text that ends in its number. A whole number too long for a double stays text. */
function readExpected(typed: string): number | string {
  const digits = typed.replace(/[\s,']/g, "");
  if (LONG_WHOLE_NUMBER.test(digits) && !Number.isSafeInteger(Number(digits))) return digits;
  const plain = readAmount(typed);
  if (plain !== undefined) return plain;
  const text = readable(typed);
  const [number] = readNumber(text).forms;
  if (!number || !/^[\s.%*$}]*$/.test(text.slice(number.end))) return typed;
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

const checker = defineChecker(
  { value: Value, tolerance: z.number().min(0).default(0), ...SHOWN_KEY },
  ({ value, tolerance, shown }, answer) => {
    const text = readable(answer.text);
    const { forms, source, span, instead } = readNumber(text);
    const decimals = forms.map(decimalOf);
    const right = decimals.find((decimal) => isWithin(decimal, value, tolerance, shown));
    const decimal = right ?? decimals.at(0);
    const read = decimal && (LONG_WHOLE_NUMBER.test(decimal) ? decimal : String(Number(decimal)));
    const detail = `expected ${value}, read ${read ?? instead} ${source}`.trim();
    if (right || !span) return { ...verdict(right !== undefined, detail), read };
    const context = quote(text.slice(Math.max(0, span[0] - 20), span[1] + 20).trim());
    return { ...verdict(false, `${detail}: ${context}`), read, marks: marksAt(answer.text, span) };
  },
);

export const numeric: Checker = { ...checker, takesNumbers: true };
