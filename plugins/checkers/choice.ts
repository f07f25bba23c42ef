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

const OPENS_LINE = new RegExp(String.raw`(?<=^[-•*_#( ]*(?:\d\d?[.)][*_( ]+)?${OPTION}\(?)`, "imy");
const JOINED = new RegExp(String.raw`^.{2}[^\n.]*${AND}[*_( ]+${OPTION}\(?$`, "i");
/** What follows an item's letter. */
const CLOSER = /[*_]*(\)|[.:](?=[*_]* )| [-—(]|\r?$)/my;
/** A heading, or a line such as "Why not the others:". */
const NEW_SECTION = /\n(?!\W*[A-Z]\b)(?:#.*|.*:[*_ \r]*|\*\*.*\*\*\s?)$/m;
const VERDICT = /.\W*(?:is|are) |.*\b(?:wrong|incorrect)\b/y;

/** The places of the options that open a text and are labelled alike, on new lines or joined: "B) hot, and D) wet". */
function findItems(text: string): number[] {
  const letters = /^\W*[a-z][.)]/.test(text) ? /(?<![\w'.])[a-z](?=[.)])/g : LETTER;
  const places = Array.from(text.matchAll(letters), ({ index }) => index);
  const closerAt = (at: number) => matchAt(CLOSER, text, at + 1)?.[1];
  const items: number[] = [];
  for (const [nth, at] of places.entries()) {
    const isJoined = nth > 0 && items.at(-1) === places[nth - 1] && JOINED.test(text.slice(places[nth - 1], at));
    const isAlike = closerAt(at) !== undefined && closerAt(at) === closerAt(places[0]);
    if (isAlike && (isJoined || matchAt(OPENS_LINE, text, at)) && !matchAt(VERDICT, text, at)) items.push(at);
  }
  return items[0] === places[0] && !text.slice(0, items[0]).includes("\n") ? items : [];
}

const readList: Kind<string>["readList"] = (marked, opensLine) => {
  const [text] = marked.split(NEW_SECTION, 1);
  const items = findItems(text);
  const letters = items.map((at) => text[at].toUpperCase());
  if (unique(letters).length < 2) return undefined;
  const [value, last] = [spell(letters.join("")).join(), items[items.length - 1]];
  const end = last + text.slice(last).search(/$/m);
  const list = text.slice(0, end);
  // A walk through all the options starts at A, and comes to its answer afterwards.
  const isWalk = value.startsWith("A,B") && text.slice(end).search(LETTER) >= 0;
  // What follows "Answer: B) hot" on later lines may be the options that were not chosen.
  const doubts = [value !== letters.join(), !opensLine && list.includes("\n")].filter(Boolean).length;
  const isLoose = isWalk || list.split(/\s*\n/).length > items.length || doubts + Number(/\n\s*\n/.test(list)) > 1;
  return { value, span: [0, end], isLoose, isGuess: isLoose || doubts > 0 || /\b(?:not|or)\b|n't/.test(list) };
};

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
    const [expected, reading] = [lettersIn(value), readAnswer(text, { read, readList, guess }, promptOf(context))];
    const told = reading.value ?? "no letter";
    return verdictOn(reading, { passed: told === expected, expected, told, read: reading.value, strict });
  },
  { reference: ({ value }) => `Option ${lettersIn(value).replaceAll(",", " and ")}` },
);
