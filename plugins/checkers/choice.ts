/** `choice`: the option letters that an answer gives. */

import { unique } from "radashi";
import { z } from "zod";
import { defineChecker, matchAt, verdict } from "../../eval.ts";
import { anyWord } from "../lib/reading/denial.ts";
import {
  ALTERNATIVE,
  either,
  findBold,
  findStatements,
  type Marked,
  marksAt,
  readable,
  undecorated,
} from "../lib/reading/marks.ts";

// ── Letters ──────────────────────────────────────────────────────────────────────────────────────────────────────────

/** Letters that are named together, as in "B and D". */
interface Letters {
  letters: string;
  start: number;
  end: number;
  /** Offered as alternatives, as in "B or D". */
  isHedged?: boolean;
  /** Probably English, unless it stands where an answer is due: "b", "BD", or the "A" of "A good question". */
  isFaint: boolean;
}

const OPEN = String.raw`(?:[*_\x60$"'(\[{]|\\[a-z]{2,8}\{|\\[(\[]){0,8}`;
const CLOSE = String.raw`(?:[*_\x60$"')\]}]|\\[)\]]){0,8}`;
const OPTION = "(?:(?:options?|choices?|letter|选项) ?)?";
/** Patterns for what leads up to a letter, and for what follows it. */
const before = (source: string) => new RegExp(`(?<=${source}${OPTION}${OPEN})`, "imy");
const after = (source: string) => new RegExp(CLOSE + source, "my");

const WORDY = String.raw`[\p{sc=Latn}\p{sc=Grek}\p{sc=Cyrl}\d]`;
const CANDIDATE = either(
  /[A-Z]|(?=[A-J]{2})A?B?C?D?E?F?G?H?I?J?/,
  /[a-z](?!-| (?!(?:and|or) \(?[a-z]\b)[^-—])/, // A small letter before a word is English.
);
const LETTER = new RegExp(
  String.raw`(?=[A-Za-z])(?<!${WORDY}['_-]?|\\|° ?|\b[A-Za-z]\.|(?:\bN|[a-z])/)${CANDIDATE}` +
    String.raw`(?![-.'_]?${WORDY}|/[a-z]|(?<=N)/A|\+\+|#)`,
  "gu",
);
const ENGLISH = new RegExp(
  `(?<![Oo]ption |choose |pick )[AI] (?!${anyWord("is because since as and or given based")})[a-z]`,
  "y",
);
const JOINER = new RegExp(
  `^(?:[,;、] ?)?(?:(?<hedge>${ALTERNATIVE})|and(?: also)?|as well as|[,;、&+和与])? ?${OPTION}$`,
  "i",
);
const JOINER_AFTER_TEXT = new RegExp(
  `^\\)[^\\n]{0,120}(?:,| (?:(?<hedge>${ALTERNATIVE})|and(?: also)?)) ${OPEN}$`,
  "i",
);
const OPENS_CLAUSE = after(` (?:${anyWord("is was would does has seems fails")}|(?:is|does)n't)`);
/** The A of "The answer is B, A and C are wrong". */
const OPENS_DISMISSAL =
  /(?<=(?:\bis|:) \W{0,3}[A-Z]\W{0,3}[,;] (?:and )?)[A-Z](?:, [A-Z]){0,8},? and [A-Z] are (?!correct|right|both)/y;
/** A line that goes on to judge its option: "B) Paris - correct". */
const JUDGED = /[^\n]{0,200}?(?:(?<right>(?<!not )\b[Cc]orrect|[✓✔✅])|[Ii]ncorrect|[Ww]rong|[✗❌])\W{0,4}$/my;
const OPENS_LINE = before("^[-*• ]{0,6}");
const ENDS_LINE = after(`\\.?${CLOSE}[ \\r]*$`);
const IS_LABEL = /[*_]{0,2}(?:\)|[.:][*_]{0,2} | [-—] )/y;

/** Whether two letters open consecutive lines of one list. */
function areListed(text: string, previous: Letters, next: Letters): boolean {
  const areAlike = [ENDS_LINE, IS_LABEL].some(
    (form) => matchAt(form, text, previous.end) && matchAt(form, text, next.end),
  );
  const openLines = matchAt(OPENS_LINE, text, previous.end - 1) && matchAt(OPENS_LINE, text, next.start);
  const lines = text.slice(previous.end, next.start).split(/\n\s*/);
  const isJudged = matchAt(JUDGED, text, previous.end) || matchAt(JUDGED, text, next.end);
  return Boolean(areAlike && openLines && !isJudged) && lines.length === 2 && next.letters > previous.letters.slice(-1);
}

/** How a letter joins those before it, if it does. */
function joining(text: string, previous: Letters, next: Letters): "and" | "or" | undefined {
  const gap = text.slice(previous.end, next.start);
  const isSameCase = /[a-z]/.test(previous.letters) === /[a-z]/.test(next.letters);
  if (gap.length > 300 || !isSameCase || matchAt(ENGLISH, text, next.start)) return undefined;
  const words = undecorated(gap);
  const areLabels = text[next.end] === ")" && !/\b(?:not|than|unlike)\b|\. /.test(gap); // (B) Paris and (D) Rome
  const joiner = JOINER.exec(words) ?? (areLabels ? JOINER_AFTER_TEXT.exec(gap) : null);
  if (joiner?.groups?.hedge) return "or";
  if (matchAt(OPENS_CLAUSE, text, next.end) || matchAt(OPENS_DISMISSAL, text, next.start)) return undefined;
  const isJoined = joiner && (words !== "" || /^(?: |\) ?\()$/.test(gap));
  return isJoined || (gap.includes("\n") && areListed(text, previous, next)) ? "and" : undefined;
}

const join = (first: Letters, second: Letters, isHedged: boolean): Letters => ({
  ...first,
  letters: unique([...first.letters, ...second.letters]).join(""),
  end: second.end,
  isHedged: first.isHedged || isHedged,
});

function findLetters(text: string): Letters[] {
  const groups: Letters[] = [];
  for (const { 0: letters, index: start } of text.matchAll(LETTER)) {
    const isFaint = !/^[A-Z]$/.test(letters) || matchAt(ENGLISH, text, start) !== null;
    const next = { letters, start, end: start + letters.length, isFaint };
    const previous = groups.at(-1);
    const how = previous && joining(text, previous, next);
    if (how) groups[groups.length - 1] = join(previous, next, how === "or");
    else groups.push(next);
  }
  return groups;
}

// ── Which letters ────────────────────────────────────────────────────────────────────────────────────────────────────

const DISMISSED_BEFORE = before(
  `(?:${anyWord("not than unlike neither nor except rul(?:es?|ing)_out eliminat\\w+ instead_of")}|n't(?: be)?) `,
);
const DISMISSED_AFTER = after(
  ` (?:(?:is|are|would be) ${anyWord("wrong incorrect false not too")}|(?:is|are|does|do)n't|does not|cannot|fails?)`,
);
/** A unit, a variable or part of a name: "300 K", "C = 5", "vitamin C". */
const NOT_AN_OPTION = new RegExp(`(?<=\\d |${anyWord("vitamin plan type class grade group point")} )|. ?=`, "iy");
const SURELY = anyWord("either both clearly definitely probably most likely therefore thus indeed the only actually");
const OPENS_STATEMENT = new RegExp(`^(?:(?:${SURELY}|[-•.,:—]) ?)*${OPTION}$`, "i");
const CHOSEN = before(String.raw`(?:\bI(?:'\w+| \w+)? (?:choose|pick|select|say|prefer)|\bgo(?:ing)? with|选择?):? ?`);
const CONCLUDED = before(`${anyWord("so but thus therefore hence leaves leaving")},? (?:it's |it is )?`);
const ARRIVED_AT = before(`${anyWord("is be matches corresponds_to")} `);
const CALLED_RIGHT = after(
  String.raw`(?:(?<=\)[*_]{0,2}) [^\n.(),]{1,60}?)? (?:is|are) (?:both |all )?(?:the )?(?:correct|right|best|answer)`,
);
const ALSO_RIGHT = after(" (?:(?:is|are) also|(?<hedge>could|may|might) also be) (?:correct|right)");
const SECOND_GUESS = before(String.raw`(?:(?:could|might|may) also be|\bor (?:maybe|possibly|perhaps)) `);
const SENTENCE_END = /[.!?]\s|\n/;

const isOffered = (text: string, { start, end, isFaint }: Letters) =>
  !isFaint &&
  !matchAt(DISMISSED_BEFORE, text, start) &&
  !matchAt(DISMISSED_AFTER, text, end) &&
  !matchAt(NOT_AN_OPTION, text, start);

/** The letters that open a marked part, else an option that its first sentence names: "Paris (B)". */
function readMarked(text: string, groups: Letters[], { start, end }: Marked): Letters | undefined {
  const inside = groups.filter((group) => group.end > start && group.start < end);
  const [first] = inside;
  if (!first) return undefined;
  const isEnglish = matchAt(ENGLISH, text, first.start) && !matchAt(/(?<=(?:is|be) )A/y, text, first.start);
  if (!isEnglish && OPENS_STATEMENT.test(undecorated(text.slice(start, first.start)))) return first;
  const sentenceEnd = start + `${text.slice(start, end)}\n`.search(SENTENCE_END);
  const isNamed = (group: Letters) => matchAt(/(?<=\(|\b(?:option|choice) [*_]{0,2})/iy, text, group.start);
  return inside.find((group) => group.start < sentenceEnd && isNamed(group) && isOffered(text, group));
}

/** The letters in bold, if no others are, and they do not just label a list that the reply goes on from. */
function readBold(text: string, offered: Letters[]): Letters | undefined {
  const inBold = findBold(text).flatMap((mark) => readMarked(text, offered, mark) ?? []);
  if (unique(inBold.map(({ letters }) => letters)).length !== 1) return undefined;
  return inBold[0].letters.length === 1 || inBold[0] === offered.at(-1) ? inBold[0] : undefined;
}

function readLastSentence(text: string, offered: Letters[]): Letters | undefined {
  const last = offered.at(-1);
  const named = offered.slice(-20).filter(({ end }) => !SENTENCE_END.test(text.slice(end, last?.start)));
  const concluded = named.findLast(({ start }) => matchAt(CONCLUDED, text, start));
  // "…, which is option B. Option A is a port."
  const answered = offered.findLast(({ end }) => !matchAt(OPENS_CLAUSE, text, end));
  const isCommentedOn = answered !== last && answered && matchAt(ARRIVED_AT, text, answered.start);
  if (concluded || isCommentedOn) return concluded ?? answered;
  return last && named.reduce((all, each) => join(all, each, each.letters !== all.letters));
}

/** From the plainest way to give a choice to the faintest. */
function* readings(text: string, groups: Letters[]): Generator<[source: string, found: Letters | undefined]> {
  const alone = (group: Letters | undefined, from: number, to: number) => {
    const around = group && undecorated(text.slice(from, group.start) + text.slice(group.end, to));
    return /[\p{L}\d]/u.test(around?.replace(/^option/i, "") ?? "") ? undefined : group;
  };
  yield ["as the whole answer", alone(groups.at(0), 0, text.length)];
  const marks = findStatements(text);
  for (const mark of marks.filter(({ isWeak }) => !isWeak)) yield [mark.source, readMarked(text, groups, mark)];
  const offered = groups.filter((group) => isOffered(text, group));
  const [first, last] = [offered.at(0), offered.at(-1)];
  if (!first || !last) return;
  yield ["as the one chosen", offered.findLast(({ start }) => matchAt(CHOSEN, text, start))];
  yield ["on the last line", alone(last, text.lastIndexOf("\n", last.start) + 1, text.length)];
  yield ["on the first line", alone(first, 0, `${text}\n`.indexOf("\n", first.end))];
  yield ["as the one called correct", offered.findLast(({ end }) => matchAt(CALLED_RIGHT, text, end))];
  const ticked = offered.filter(
    ({ start, end }) => matchAt(OPENS_LINE, text, start) && matchAt(JUDGED, text, end)?.groups?.right,
  );
  if (ticked.length > 0) yield ["as the one called correct", ticked.reduce((all, each) => join(all, each, false))];
  if (first.letters.length === 1 && matchAt(IS_LABEL, text, first.end)) yield ["at the start", alone(first, 0, 0)];
  yield ["in bold", readBold(text, offered)];
  for (const mark of marks.filter(({ isWeak }) => isWeak)) yield [mark.source, readMarked(text, offered, mark)];
  yield ["in the last sentence that names one", readLastSentence(text, offered)];
}

function readChoice(text: string): { found: Letters; source: string } | undefined {
  const groups = findLetters(text);
  for (const [source, first] of readings(text, groups)) {
    if (!first) continue;
    let found = first;
    for (const later of groups.filter(({ start, isFaint }) => start > first.end && !isFaint)) {
      const [guess, also] = [matchAt(SECOND_GUESS, text, later.start), matchAt(ALSO_RIGHT, text, later.end)];
      if (guess || also) found = join(found, later, Boolean(guess ?? also?.groups?.hedge));
    }
    return { found, source };
  }
}

// ── The checker ──────────────────────────────────────────────────────────────────────────────────────────────────────

const spell = (letters: string) => unique(letters.toUpperCase().match(/[A-Z]/g) ?? []).sort();
const NOT_LETTERS = 'must be a letter, or several such as "B,D"';
const Value = z.string().regex(/^\W*[A-Za-z](?:(?:\W+and)?\W+[A-Za-z])*\W*$/, NOT_LETTERS);

export const choice = defineChecker(
  { value: z.union([Value, z.array(Value).min(1)], NOT_LETTERS) },
  ({ value }, answer) => {
    const wanted = spell(String(value).replaceAll("and", "")).join();
    const { found, source } = readChoice(readable(answer.text)) ?? {};
    if (!found) return verdict(false, `expected ${wanted}, read no letter`);
    const read = spell(found.letters).join(found.isHedged ? " or " : ",");
    const marks = read === wanted ? undefined : marksAt(answer.text, [found.start, found.end]);
    return { ...verdict(read === wanted, `expected ${wanted}, read ${read} ${source}`), read, marks };
  },
);
