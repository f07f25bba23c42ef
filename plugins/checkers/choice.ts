/** `choice`: the option letters that an answer gives. */

import { unique } from "radashi";
import { z } from "zod";
import type { TextSpan } from "../../eval.ts";
import { defineChecker, matchAt } from "../../eval.ts";
import { anyWord, either } from "../lib/reading/denial.ts";
import { ALTERNATIVE, isBold, SENTENCE_END, undecorated } from "../lib/reading/marks.ts";
import { type Kind, promptOf, readAnswer, STRICT_KEY, verdictOn } from "../lib/reading/reader.ts";

const spell = (letters: string) => unique(letters.toUpperCase().match(/[A-Z]/g) ?? []).sort();

const OPTION = "(?:(?:options?|choices?|letter|选项) ?)?";
const AND = either(anyWord("and und et y и"), /[,;、&+和与と]/);
const LISTED = new RegExp(
  `^(?:[-•] )?${OPTION}([a-z](?:(?: ?${AND}){0,2} ?(?<![a-z])[a-z])*)(?:选项|です|입니다)?[ .。!]*$`,
  "i",
);
const NO_TITLE = either(
  /.*\b[a-z]\)|.*[.;] .*(?<!')\b[b-h]\b|.*\b(?:wrong|incorrect|not)\b|\W*[a-z]\W*$/,
  `\\W*${either(ALTERNATIVE, AND, "is")} `,
);
/** "B) Paris", with no further option after it, and no verdict on it. */
const LABELLED = new RegExp(String.raw`^[-•*_ ]*${OPTION}\(?([a-z])[*_]*(?:\)|[.:](?=[*_]* ))(?!${NO_TITLE})`, "i");

function read(piece: string): string | undefined {
  const bare = undecorated(piece);
  const letters =
    /^(?=..)A?B?C?D?E?F?G?H?(?=\.?$)/.exec(bare)?.[0] ?? LISTED.exec(bare)?.[1] ?? LABELLED.exec(piece)?.[1];
  return spell(letters?.replace(/ (?:and|und|et|y) /gi, "") ?? "").join() || undefined;
}

const WORDY = String.raw`[\p{sc=Latn}\p{sc=Grek}\p{sc=Cyrl}\d]`;
/** A capital by itself, and not a unit, a variable, part of a name, or the word "A" or "I". */
const LETTER = new RegExp(
  String.raw`(?=[A-Z])(?<!${WORDY}['_-]?|\\|° ?|\d |\b[A-Za-z]\.|(?:\bN|[a-z])/|[Vv]itamin )` +
    String.raw`(?!(?:I|(?<![a-z,] )A) (?!${anyWord("is and or")})[a-z])[A-Z](?![-.'_]?${WORDY}|/[a-z]|(?<=N)/A|\+\+|#| ?=)`,
  "gu",
);
const CALLED_RIGHT =
  /[^\n.,;A-Z]{0,4}(?:(?<=\) )[^\n.,;]{1,60})?(?:\b(?:is|are) (?:also |the )?|- )(?:correct|right|best)|[^\n]{0,80}[✓✔✅]/y;
const JOINS = new RegExp(`^(?:${AND} ?){0,2}${OPTION}$|^[^.,;]{1,80} ${AND}$`, "i");

/** The letters called correct, else the one in bold, else those of the last sentence that offers any. */
const guess: Kind<string>["guess"] = ({ text, denial }) => {
  const spans = Array.from(text.matchAll(LETTER), ({ index }): TextSpan => [index, index + 1]).slice(-100);
  const offered = spans.filter((span) => !denial(span));
  const last = offered.at(-1);
  if (!last) return spans[0] && { span: spans[0] };
  const gap = (first: TextSpan, second: TextSpan) => text.slice(first[1], second[0]);
  const areJoined = (first: TextSpan, second?: TextSpan) =>
    second && JOINS.test(undecorated(gap(first, second).slice(0, 200)));
  const isRight = (at: number): boolean =>
    Boolean(
      matchAt(CALLED_RIGHT, text, offered[at][1]) || (areJoined(offered[at], offered[at + 1]) && isRight(at + 1)),
    );
  const right = offered.filter((_, at) => isRight(at));
  const bold = offered.filter(([start]) => isBold(text, start));
  const isList = (first: TextSpan) =>
    matchAt(/(?<=^\W{0,4})\w(?:[.)]|$)/my, text, first[0]) && matchAt(/(?<=^\W{0,4})/my, text, last[0]);
  const closing = offered.filter((span) => !SENTENCE_END.test(gap(span, last)) || isList(span));
  const lettersOf = (all: TextSpan[]) => spell(all.map(([start]) => text[start]).join(""));
  // "B) Paris", and then why the others are not it. A list of them all would start at A.
  const opening = offered.filter(([start]) => start < 3 && matchAt(/[B-Z][.)].*\n\s*\n/y, text, start));
  const given = [right, lettersOf(bold).length === 1 ? bold : [], opening].find(({ length }) => length > 0) ?? closing;
  const areAll = given === right || given.slice(1).every((span, at) => areJoined(given[at], span) || isList(given[at]));
  return { value: lettersOf(given).join(areAll ? "," : " or "), span: [given[0][0], given[given.length - 1][1]] };
};

const NOT_LETTERS = 'must be a letter, or several such as "B,D"';
const Value = z.string().regex(/^\W*[A-Za-z](?:(?:\W+and)?\W+[A-Za-z])*\W*$/, NOT_LETTERS);
const lettersIn = (value: unknown) => spell(String(value).replaceAll("and", "")).join();

export const choice = defineChecker(
  { value: z.union([Value, z.array(Value).min(1)], NOT_LETTERS), ...STRICT_KEY },
  ({ value, strict }, { text }, context) => {
    const [expected, reading] = [lettersIn(value), readAnswer(text, { read, guess }, promptOf(context))];
    const told = reading.value ?? "no letter";
    return verdictOn(reading, { passed: told === expected, expected, told, read: reading.value, strict });
  },
  { reference: ({ value }) => `Option ${lettersIn(value).replaceAll(",", " and ")}` },
);
