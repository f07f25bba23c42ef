/** A text as it is compared with another. */

import { LRUCache } from "lru-cache";
import memoize from "memoize";
import { foldText } from "../../../eval.ts";
import { withPlainSign } from "./amounts.ts";
import { either } from "./marks.ts";

export const EMOJI =
  /[\p{Extended_Pictographic}\p{Regional_Indicator}\u{e0020}-\u{e007f}]|\p{Emoji_Modifier}|\ufe0f|\u200d/u;

const OPENING = new RegExp(`^${either(/[\s*_`"'「『¿¡]|[-•→] |> (?!\d)|#+ |1[.)] |the /, EMOJI)}{1,40}`, "u");

const CLOSING = new RegExp(`${either(/[\s*_`"'」』.,;:!?。]/, EMOJI)}+$`, "u");

const WRAPPED = new RegExp(
  `^${either(
    /\(([^()]*)\)|\[([^[\]]*)\]|<\w+>([^<>]*)<\/\w+>/,
    /\$+([^$]+)\$+|\\[([](.*)\\[)\]]|\\(?:boxed|text\w*|math\w+)\{(.*)\}/,
  )}$`,
);

/** 1,200.50 is 1200.5, but 007 is a name. */
const PLAIN_NUMBER = /^-?(?:0|[1-9]\d{0,40}|[1-9]\d{0,2}(?:,\d{3}){1,12})(?:\.\d{1,40})?$/;

/** Also without Markdown's escapes, and with the digits of H₂O and m² as plain ones. Those of 10² stay. */
export const fold = (text: string, kept?: RegExp) =>
  foldText(text, kept)
    .replace(/\\(?=[_*#&])/g, "")
    .replace(/(?<=[\p{L})])[₀-₉]+|(?<=\p{L})[²³]/gu, (digits) => digits.normalize("NFKC"));

/** A text without its case, typography, quotes, emphasis and closing punctuation. Signs, as in -5 and C++, stay. */
export function canonical(text: string): string {
  const folded = fold(text).replace(/\s+/g, " ").trim();
  let bare = folded.replace(/^```\w* |\*\*/g, "");
  const star = /^[^*]*\w\*[^*\w]*$/.test(bare) ? "*" : ""; // One that closes no emphasis, as in A*.
  for (let layer = 0; layer < 4; layer++) {
    bare = bare.replace(OPENING, "");
    bare = bare.slice(0, -40) + bare.slice(-40).replace(CLOSING, "");
    if (/[.,%\p{Sc}]/u.test(bare)) bare = withPlainSign(bare); // (2) is more often an option than an amount.
    const inner = WRAPPED.exec(bare)?.findLast(Boolean);
    if (!inner) break;
    bare = inner;
  }
  if (PLAIN_NUMBER.test(bare)) bare = bare.replaceAll(",", "").replace(/(\.\d*[1-9])0+$|\.0+$/, "$1");
  return bare ? bare + star : folded;
}

/** For values and options, which come again with every answer. */
export const spelling = memoize(canonical, { cache: new LRUCache({ max: 1000 }) });
