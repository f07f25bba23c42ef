/** A text as it is compared with another. */

import { LRUCache } from "lru-cache";
import memoize from "memoize";
import { foldText } from "../../../eval.ts";
import { withPlainSign } from "./amounts.ts";
import { either } from "./denial.ts";

const EMOJI = /[\p{Extended_Pictographic}\p{Regional_Indicator}\u{e0020}-\u{e007f}]|\p{Emoji_Modifier}|\ufe0f|\u200d/u;

const OPENING = new RegExp(`^${either(/[\s*_`"'「『¿¡]|[-•→] |> (?!\d)|#+ |1[.)] |the /, EMOJI)}{1,40}`, "u");

const CLOSING = new RegExp(`${either(/[\s*_`"'」』.,;:!?。।]/, EMOJI)}+$`, "u");

const WRAPPED = new RegExp(
  `^${either(
    /\(([^()]*)\)|\[([^[\]]*)\]|<\w+>([^<>]*)<\/\w+>/,
    /\$+([^$]+)\$+|\\[([](.*)\\[)\]]|\\(?:boxed|text\w*|math\w+)\{(.*)\}/,
  )}$`,
);

/** 1,200.50 is 1200.5, but 007 is a name. */
const PLAIN_NUMBER = /^-?(?:0|[1-9]\d{0,40}|[1-9]\d{0,2}(?:,\d{3}){1,12})(?:\.\d{1,40})?$/;

/** Also without Markdown's escapes, and with the digits of H₂O and m² as plain ones. Those of 10² stay. */
const fold = (text: string, kept?: RegExp) =>
  foldText(text, kept)
    .replace(/\\(?=[_*#&])/g, "")
    .replace(/(?<=[\p{L})])[₀-₉]+|(?<=\p{L})[²³]/gu, (digits) => digits.normalize("NFKC"));

export const MATHS =
  /\\[a-z]{2}|[\d)}a-z] ?[\^=<>] ?[-\d({a-z\\]|\d[a-z]? ?[-+*/] ?[\d(]|^[a-z] ?[-+] ?\d|^[([]-?[\d.]+, ?-?[\d.]+[)\]]$/;

/** One spelling for LaTeX that looks the same: \dfrac{\sqrt7}{2} is \frac{\sqrt{7}}{2}. */
function plainMaths(text: string): string {
  if (text.length > 300 || !MATHS.test(text) || /(?<![\\a-z{])[a-z]{4}/.test(text)) return text;
  return text
    .replace(/\\(?:left|right|displaystyle)(?![a-z])|\\[,;! ]|\$/g, "")
    .replace(/\\[dtc]frac/g, "\\frac")
    .replace(/\\(?:text|math)[a-z]*\{([^{}]*)\}/g, "$1")
    .replace(/\s|\{(\w|\\[a-z]+)\}/g, "$1")
    .replace(/^(-?)\\frac(\d|\{\d+\})(\d|\{\d+\})$/, (_, sign, top, bottom) =>
      `${sign}${top}/${bottom}`.replace(/[{}]/g, ""),
    );
}

/** A text without its case, typography, quotes, emphasis and closing punctuation. Signs, as in -5 and C++, stay. */
export function canonical(text: string): string {
  const folded = fold(text).replace(/\s+/g, " ").trim();
  let bare = folded.replace(/^```\w* |\*\*/g, "");
  const star = /^[^*]*\w\*[^*\w]*$/.test(bare) ? "*" : ""; // One that closes no emphasis, as in A*.
  for (let layer = 0; layer < 4; layer++) {
    bare = bare.replace(OPENING, "");
    if (/^\d+!$/.test(bare)) break; // A factorial.
    bare = bare.slice(0, -40) + bare.slice(-40).replace(CLOSING, "");
    if (/[.,%\p{Sc}]/u.test(bare)) bare = withPlainSign(bare); // (2) is more often an option than an amount.
    const inner = WRAPPED.exec(bare)?.findLast(Boolean);
    if (!inner || /^[([].*\d, ?-?\d/.test(bare)) break; // A pair or an interval keeps its brackets.
    bare = inner;
  }
  if (PLAIN_NUMBER.test(bare)) bare = bare.replaceAll(",", "").replace(/(\.\d*[1-9])0+$|\.0+$/, "$1");
  return bare ? plainMaths(bare) + star : folded;
}

/** For values and options, which come again with every answer. */
export const spelling = memoize(canonical, { cache: new LRUCache({ max: 1000 }) });
