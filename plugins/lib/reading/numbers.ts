/** The numbers in a text, in any notation. */

import { matchAt, UNSPACED } from "../../../eval.ts";
import { either } from "./denial.ts";

/** A number as a text has it. `parts` are the groups of NUMBER. */
export interface Written {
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
/** The words for each power of ten. A longer word comes before one that it starts with. */
const SCALES: [tens: number, words: string][] = [
  [9, "billions?|milliard(?:s|en?)?|mil millones|bilh(?:ão|ões)|mrd|bn|млрд|миллиард(?:а|ов)?|miliar|مليار"],
  [12, "trillions?"],
  [8, "亿|億"],
  [7, "crores?|करोड़|কোটি"],
  [6, "million(?:s|en)?|mill(?:ón|ones)|milh(?:ão|ões)|mio|mn|млн|миллион(?:а|ов)?|juta|مليون|百万"],
  [5, "lakhs?|लाख|লাখ"],
  [4, "万|萬"],
  [3, "thousands?|tausend|тыс(?:яч[аи]?)?|ribu|千"],
  [2, "hundred"],
];
const SCALE_LETTERS: Record<string, number> = { k: 3, K: 3, m: 6, M: 6, B: 9 };
const SCALE_WORDS = SCALES.map(([tens, words]) => [tens, new RegExp(`(?<![a-z])(?:${words})(?![a-z])`, "i")] as const);

/** The powers of ten that a text names, as in "in USD millions". */
export const scalesIn = (text: string) => SCALE_WORDS.filter(([, words]) => words.test(text)).map(([tens]) => tens);
const SCALE = either(
  String.raw`(?: ?\\text\{)?[ -]?(?:${SCALES.map(([, words]) => words.replace(/\b[mbt](?=[a-z])/g, (first) => `[${first}${first.toUpperCase()}]`)).join("|")})(?![a-zà-ÿа-я])`,
  /k\b|(?<=\p{Sc}[\d.,]{1,12})[KmMB]\b/u, // $2M. With no currency it may be a unit.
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

export function findNumbers(text: string): Written[] {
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
export function decimalOf({
  parts: { minus, whole, top, bottom, slashed, power, digits, exponent, scale },
}: Pick<Written, "parts">): string {
  const sign = minus ? "-" : "";
  const raised = (power ?? exponent ?? "0").replace("⁻", "-").normalize("NFKC");
  const tens = Number(raised.replace(/[^\d-]/g, "")) + (scale ? (SCALE_LETTERS[scale] ?? scalesIn(scale)[0]) : 0);
  if (power || digits) return `${sign}${withoutSeparators(digits ?? "1")}${tens ? `e${tens}` : ""}`;
  const terms = slashed?.normalize("NFKC").split(/[/⁄]/) ?? [top ?? "", bottom ?? ""];
  const [above, below] = terms.map((term) => Number(withoutSeparators(term)));
  return String((Number(`${sign}1e${tens}`) * (Number(whole ?? 0) * below + above)) / below);
}

export const sizeOf = (number: Pick<Written, "parts">) => Number(decimalOf(number));

const OPERATOR = either(/[+×÷·⋅/^*x]/, /\\(?:times|cdot|div|over)\b/);
const OPENERS = String.raw`(?:\\?\p{Sc}|[({]|\*\*){0,3}`;
const OPERAND = String.raw`${OPENERS}(?:\.?\d|[π√]|\\(?:[dt]?frac|sqrt|pi|left))`;
const LEFT_OF_OPERAND = either(
  String.raw`[\d)}%π](?:\*\*)? ?(?:${OPERATOR}|-)`, // 3 ×
  /(?<!\p{L})[a-z](?: ?[+^]|\/| -)|\p{L} [+×÷]|\\[a-z]{2,6} ?[-+/]/u, // x +, months ×, \pi /
  /\w [<>]|[≤≥±]|\\(?:pm|[lg]eq?)\b/, // A bound.
  /[√∛]|\}\{|(?:\\|\b)(?:sqrt(?:\[\d\])?|sin|cos|tan|ln|exp|binom|[dt]?frac|overline)|\\log(?:_\S{1,4})?|\blog\(/,
);
const PART_BEFORE = new RegExp(String.raw`(?<=${LEFT_OF_OPERAND} ?${OPENERS}|\d[:.(千万萬亿億])`, "uy");
const PART_AFTER = new RegExp(
  either(
    String.raw`(?:\\?%|[)}]|\*\*){0,2}(?: ?${OPERATOR} ?-?${OPERAND}|-${OPERAND}| - ${OPERAND}(?![\d,.]* \p{L}))`,
    /(?:\\,| )?(?:[π√]|\\(?:sqrt|pi|sin|cos|ln|log|[dt]?frac(?!\{\\(?:text|mathrm)))|pi(?!\p{L})|sqrt)|\.\\overline|\}\{/u,
    /[⁰¹²³⁴-⁹]|\^(?!\{?\\circ)|![}$]|[:.(]\d|(?<=[千万萬亿億])\d/,
    /(?:[abeinyz]|(?<!\.\d{1,4})x)(?! ?\p{L})| [-+] [a-z](?! ?\p{L})/u, // 2x and 2 + x, but not "2x faster" or a ratio of 2.4x.
  ),
  "uy",
);

/** Whether a number stands by itself, and is not a piece of a sum, a root, a range, a date or a time. */
export const isWhole = (text: string, number: Pick<Written, "start" | "end">) =>
  !matchAt(PART_BEFORE, text, number.start) && !matchAt(PART_AFTER, text, number.end);
