/** Where in a reply its answer is: what it marks as its answer, and which of its JSON texts is meant. */

import type { TextSpan } from "../../../eval.ts";
import { clip, findFences, findJsonTexts, foldTypography, isDict, matchAt, parseJson } from "../../../eval.ts";
import { unfoldSpan } from "../verdicts.ts";
import { anyWord } from "./denial.ts";

/** The source of a pattern that matches any one of these. */
export const either = (...patterns: (RegExp | string)[]) =>
  `(?:${patterns.map((pattern) => (typeof pattern === "string" ? pattern : pattern.source)).join("|")})`;

/** A reply in plain typography. The long dash stays, since it parts clauses and is never a sign or a hyphen. */
export const readable = (reply: string) => foldTypography(reply, /—/);
/** A span of the readable text, as a verdict's marks. */
export const marksAt = (reply: string, span: TextSpan) => [unfoldSpan(reply, readable, span)];

/** A piece of a reply without its Markdown, LaTeX wrappers, quotes and brackets. */
export const undecorated = (piece: string) =>
  piece
    .replace(/\\(?:boxed|fbox|text\w*|math\w+|left|right|q?quad|displaystyle|[ ,;!])|<\/?answer>/g, " ")
    .replace(/[\s*_`$"'(){}[\]\\~]+/g, " ")
    .trim();

/** A part of a reply that is marked as the answer. */
export interface Marked {
  start: number;
  end: number;
  /** For a verdict's detail, such as `after "Answer:"`. */
  source: string;
  /** In a box or a tag, where all of it is the answer. Otherwise the answer opens it, and prose may follow. */
  isEnclosed?: boolean;
  /** After a sentence that only speaks of the answer: "Here is how to get the answer: …". Other marks come first. */
  isWeak?: boolean;
}

/** With these, a reply that repeats a mark without end costs no more than an ordinary one. */
const [MOST_MARKS, LONGEST_MARK] = [20, 1000];

const ANSWER = either(
  /\banswer|^answers|\banswers(?= are)|(?<=^\W{0,3})choice/,
  /\b(?:correct|right|best|final|my) (?:answers|options?|choices?|ones?|letter|result)/,
  /\b(?:antwort|r[ée]ponse|respuesta|resposta|risposta)(?: correcte| correcta| finale?)?/,
  /ответ|答案|正确选项|答え|正解|정답/,
);
const WHICH = "(?: (?:to|for) (?:the|this|your) \\w+| here| therefore| then)?";
const IS = either(/ (?:is|are|(?:would|must|should|will) be|ist|lautet|est|es)\b/, / [éè] |应?[是为為]|[は은]/);
const SAYS_NONE = anyWord("based because that due correct derived supported determined found given rounded");
const SECOND_THOUGHT =
  `${anyWord("wait actually sorry oops second_thoughts?")}[,:—! ]{1,3}(?:(?:no|I think)[,.:— ]{1,3})?` +
  `${anyWord("it's it_is (?:it|that)_should_be I_meant? make_that")}(?! ${anyWord("worth also not an? \\w+_to")})`;
const STATEMENT = new RegExp(
  either(
    /(?<box>\\(?:boxed|fbox) ?\{)|(?<tag><answer>|<\|begin_of_box\|>)/,
    /####(?= ?[-$]{0,2}\d[\d,./]{0,40} *$)/, // As in GSM8K, and not a heading.
    `${ANSWER}${WHICH}[*_"]{0,3}(?: ?[:=]| [-—] |${IS}(?! ${SAYS_NONE}))|故选`,
    /^[#* ]{0,8}(?:final )?answer[* \r]{0,4}$/,
    SECOND_THOUGHT,
    /\bor rather\b|\bcorrection[*_]{0,2}:/,
  ),
  "gim",
);
/** "A common wrong answer is", "check whether the answer is". */
const NOT_THE_REPLYS_OWN = new RegExp(
  `(?<=${anyWord("wrong incorrect mistaken tempting common naive previous initial your student's")} |` +
    `${anyWord("next second")}[ -]best |` +
    `${anyWord("if whether suppose assume m(?:ight|ay)_think don't_think (?:some|many|others)_\\w+")} ` +
    "(?:that )?(?:the )?(?:correct )?)",
  "iy",
);
/** What leads up to a check of an answer that was given before. */
export const CHECKING = anyWord("(?:re)?check(?:ing)? verify(?:ing)? confirm(?:ing)? validat(?:e|ing) test(?:ing)?");
const IS_CHECKED = new RegExp(`(?<=${CHECKING} (?:that )?(?:${anyWord("the this my our")} )?(?:final )?)`, "iy");
const CONCLUDING = anyWord("so thus therefore hence and but gives? giving yields? at (?<=leads_)to (?<=we_)get");
/** A word stands before "the answer:", and not one that concludes, as in "So the answer:" or "gives the answer:". */
const IN_A_SENTENCE = new RegExp(
  String.raw`(?<=\b(?!${CONCLUDING})\w{1,20} ` +
    String.raw`(?:${anyWord("the this that an? my our")} (?:[\w-]{1,20} ){0,2}|(?=my )))(?!final)`,
  "iy",
);
/** One or two words, and then the sentence ends. */
const BRIEF = /\S{1,40}(?: \S{1,40})?(?:(?<=[.!])\s|[ \r]*$)/my;
const AFTER_CUE = /(?:[\s:*]|\.\.\.){0,40}/y;

/** The length of a box's content: up to its own closing brace. */
function lengthOfBox(content: string): number {
  let depth = 0;
  for (const { 0: brace, index } of content.matchAll(/[{}]/g)) {
    depth += brace === "{" ? 1 : -1;
    if (depth < 0) return index;
  }
  return content.length;
}

/** What a cue marks, if it marks anything. */
function markedBy(text: string, { 0: cue, index, groups }: RegExpExecArray): Marked | undefined {
  if (matchAt(NOT_THE_REPLYS_OWN, text, index)) return undefined;
  const cueEnd = index + cue.length;
  const start = cueEnd + (matchAt(AFTER_CUE, text, cueEnd)?.[0].length ?? 0);
  const rest = text.slice(start, start + LONGEST_MARK);
  if (groups?.box) return { start, end: start + lengthOfBox(rest), source: "in a box", isEnclosed: true };
  const end = start + rest.search(groups?.tag ? /<\/answer>|<\|end_of_box\|>|$/i : /\n\s*\n|$/);
  if (groups?.tag) return { start, end, source: `in ${cue}`, isEnclosed: true };
  const [hasVerb, isChecked] = [!/[:=—-] ?$/.test(cue), matchAt(IS_CHECKED, text, index)];
  if (isChecked && !hasVerb) return undefined;
  const isSpokenOf = hasVerb ? isChecked : matchAt(IN_A_SENTENCE, text, index);
  const isWeak = Boolean(isSpokenOf) && !matchAt(BRIEF, text, start);
  return { start, end, source: `after "${undecorated(cue)}"`, isWeak };
}

/** What follows "Answer:", "the answer is" and the like, or stands in a box or a tag. The one that counts is first. */
export function findStatements(text: string): Marked[] {
  const cues = [...text.matchAll(STATEMENT)].slice(-MOST_MARKS).reverse();
  const rank = ({ isWeak, source }: Marked) => (isWeak ? 2 : Number(source.endsWith('would be"')));
  return cues.flatMap((cue) => markedBy(text, cue) ?? []).sort((a, b) => rank(a) - rank(b));
}

/** What is in bold, from the last, but for labels and numbered headings. */
export function findBold(text: string): Marked[] {
  return [...text.matchAll(/(?<![\w*])(\*\*|__)(?=\S)([^\n]{1,200}?)\1/g)]
    .filter(({ index }) => !matchAt(/(?<=^[-#*\d. ]{0,8})[*_]{2}[^\n*]{1,200}[*_]{2}:/my, text, index))
    .filter(([, , inner]) => !/:$|^(?:step|part|case|day|method) \d|^\d+[.)] /i.test(inner))
    .slice(-MOST_MARKS)
    .reverse()
    .map(({ 0: whole, index }) => ({ start: index + 2, end: index + whole.length - 2, source: "in bold" }));
}

/** Words between two values that offer both, once undecorated. */
export const ALTERNATIVE = either(
  /(?:or )?(?:maybe|possibly|perhaps|alternatively)|(?:but |though )?(?:it )?(?:could|might|may) also be/,
  /and\/or|or|\/|或者?|oder|ou/,
);

export type JsonKind = "object" | "array" | "scalar";
const kindOf = (value: unknown): JsonKind => (Array.isArray(value) ? "array" : isDict(value) ? "object" : "scalar");

export interface FoundJson {
  json: string;
  value: unknown;
  source: string;
}

const parseAll = (texts: string[], source: string): FoundJson[] =>
  texts.map((json) => ({ json, value: parseJson(json), source })).filter(({ value }) => value !== undefined);

/** A JSON text on one line, for a verdict. */
export const showJson = ({ json }: FoundJson) => clip(json.trim().replace(/\n\s*/g, " "), 1000);

/**
 * The whole reply, else its last fence that holds JSON, else the longest JSON in its prose. Only the kind that is asked
 * for is known here, so the choice cannot depend on which would pass.
 */
export function findJson(reply: string, kind?: JsonKind): FoundJson | undefined {
  const [whole] = parseAll([reply], "the whole answer");
  if (whole) return whole;
  const isAskedFor = ({ value }: FoundJson) => (kind ? kindOf(value) === kind : kindOf(value) !== "scalar");
  const fences = findFences(reply).map(({ code }) => code);
  const fenced = parseAll(fences, "a fence");
  if (fenced.some(isAskedFor)) return fenced.findLast(isAskedFor);
  const inProse = parseAll(findJsonTexts(reply), "the prose");
  return chooseInProse(inProse.filter(isAskedFor)) ?? fenced.at(-1) ?? chooseInProse(inProse);
}

/** The longest, unless a later object with the same keys corrects it. */
function chooseInProse(candidates: FoundJson[]): FoundJson | undefined {
  if (candidates.length === 0) return undefined;
  const longest = candidates.reduce((best, each) => (each.json.length >= best.json.length ? each : best));
  const keysOf = (value: unknown) => isDict(value) && Object.keys(value).sort().join();
  const keys = keysOf(longest.value);
  return candidates.findLast(({ value }) => keys && keysOf(value) === keys) ?? longest;
}
