/** Where in a reply its answer is: what it marks as its answer, and which of its JSON texts is meant. */

import { least } from "d3-array";
import type { TextSpan } from "../../../eval.ts";
import { clip, findFences, findJsonTexts, foldTypography, isDict, matchAt, parseJson } from "../../../eval.ts";
import { anyWord, either } from "./denial.ts";

/** Each script has its ten digits in a row, which starts at a code that ends in 0 or 6. */
function plainDigit(digit: string): string {
  const code = digit.charCodeAt(0);
  return String((code % 16) - (/\p{Nd}/u.test(String.fromCharCode(code - (code % 16))) ? 0 : 6));
}

/** In plain typography and digits. The long dash stays, since it parts clauses and is never a sign or a hyphen. */
export const readable = (reply: string) =>
  foldTypography(reply, /—/).replace(/[\u0660-\uabf9]/g, (found) =>
    /\p{Nd}/u.test(found) ? plainDigit(found) : ({ "٫": ".", "٬": ",", "٪": "%" }[found] ?? found),
  );

/** A piece of a reply without its Markdown, LaTeX wrappers, quotes and brackets. */
export const undecorated = (piece: string) =>
  piece
    .replace(/\\(?:boxed|fbox|text\w*|math\w+|left|right|q?quad|displaystyle|[ ,;!])|<\/?\w+>/g, " ")
    .replace(/[\s*_`$"'(){}[\]\\~#]+/g, " ")
    .trim();

export const SENTENCE_END = /(?<!\b(?:approx|Rs|ca|vs|St|Mrs?|Dr))[.!?][*_"]*\s|[\n。।۔؟]/;

/** Whether a place is inside bold text, other than a label such as "**Step 1:**". */
export function isBold(text: string, at: number): boolean {
  const line =
    text
      .slice(Math.max(0, at - 300), at)
      .split("\n")
      .at(-1) ?? "";
  return line.split("**").length % 2 === 0 && !matchAt(/[^*\n]{0,80}:|(?<=^\W{0,9})\d[.)][ *]|\w\*\*:/my, text, at);
}

/** Words that offer a second answer beside the first. */
export const ALTERNATIVE = either(
  anyWord(`(?:or_)?(?:maybe|possibly|perhaps) (?:(?:but|though)_)?(?:it_)?(?:could|might|may)_also_be (?:and/)?or oder
    ou или atau أو या অথবা یا`),
  /(?<!<)\/|或者?|还是|または|또는/,
);

const OFFERED_BEFORE = new RegExp(
  either(
    `(?<=${ALTERNATIVE} ?(?:[*_"'$]|\\\\boxed\\{){0,4}|\\}\\W{0,3} and \\W{0,3})`,
    /(?<=^[-•] .{1,80}\n[-•] )|(?<=^[-•] .{1,80}\n)[-•] /,
  ),
  "imy",
);
const OFFERED_AFTER = new RegExp(
  either(
    String.raw`[^\p{L}\d\n]{0,5}${ALTERNATIVE}(?! rather)`,
    /(?:[*}$]{0,3} and|\r?\n[-•]) ?[\p{L}\d]+(?: \p{L}+)?\r?$|\r?\n[\p{L}\d]+\r?$/u,
  ),
  "imuy",
);

/** Whether what stands at a span is one of several: an alternative, or an item of a bare list. */
export const isOneOfSeveral = (text: string, [start, end]: TextSpan) =>
  Boolean(matchAt(OFFERED_BEFORE, text, start) || matchAt(OFFERED_AFTER, text, end));

/** A part of a reply that is marked as the answer. */
export interface Mark {
  /** Of its cue. */
  start: number;
  span: TextSpan;
  /** For a verdict's detail, such as `after "Answer:"`. */
  source: string;
  /** In a box or a tag, where all of it is the answer. Otherwise the answer opens it, and prose may follow. */
  isEnclosed?: boolean;
  /** The cue may mean something else, as in "To verify the answer: …". It counts only if an answer alone follows. */
  isWeak?: boolean;
  /** The cue ends its line, so it may head the whole working. */
  isHeading?: boolean;
}

/** With these, a reply that repeats a mark without end costs no more than an ordinary one. */
const [MOST_MARKS, LONGEST_MARK] = [20, 1000];

const ANSWER = either(
  anyWord(`answers? (?:correct|right|best|final)_(?:options?|choices?|one) antwort jawaban(?:nya)? ответ उत्तर উত্তর
    (?:r[ée]ponse|respuesta|resposta|risposta)(?:_(?:correc?t[ae]|finale?))? الإجابة الجواب جواب`),
  /答案|正确选项|答え|正解|정답/,
);
const IS = either(
  ` (?:(?:to|for) (?:the|this|your) \\w+ )?${anyWord("is are (?:must|should)_be ist lautet est es é è adalah هي هو")}`,
  /应?[是为為]|[は은]/,
);
const SAYS_NONE = anyWord("based because that correct right derived supported found given rounded");
const CUE = new RegExp(
  either(
    /(?<box>\\(?:boxed|fbox) ?\{)|(?<tag><answer>|<\|begin_of_box\|>)/,
    /####(?= ?[-$]{0,2}\d[\d,./]{0,40} *$)|^[#* ]{0,8}(?:final )?answer[* \r]{0,4}$/, // GSM8K's mark, and a heading.
    `${ANSWER}[*_"]{0,3}(?:(?<colon> ?[:=]| [-—] )|${IS}(?! ${SAYS_NONE}))`,
    `(?<weak>${either(
      /\b(?:category|label|classification|choice|correction)[*_"]{0,3}:|\bI (?:choose|pick)\b|\bgo with\b|故选/,
      /\b(?:wait|actually)[,:—! ]{1,3}(?:no[,.:— ]{1,3})?(?:it's|it is)?|\bor rather\b/,
    )})`,
  ),
  "gim",
);
/** More than two words of its sentence come before this place. */
const MID_SENTENCE = /(?<=(?:[\p{L}'-]{1,20},? ){3}|\bthe )/uy;

/** The length of a box's content: up to its own closing brace. */
function lengthOfBox(content: string): number {
  let depth = 0;
  for (const { 0: brace, index } of content.matchAll(/[{}]/g)) {
    depth += brace === "{" ? 1 : -1;
    if (depth < 0) return index;
  }
  return content.length;
}

function markAt(text: string, { 0: words, index, groups = {} }: RegExpExecArray): Mark {
  const gap = matchAt(/(?:[\s:*]|\.\.\.){0,40}/y, text, index + words.length)?.[0] ?? "";
  const start = index + words.length + gap.replace(/(?<=\s)\*+$/, "").length;
  const rest = text.slice(start, start + LONGEST_MARK);
  if (groups.box || groups.tag) {
    const length = groups.box ? lengthOfBox(rest) : rest.search(/<\/answer>|<\|end_of_box\|>|$/i);
    const span: TextSpan = groups.box ? [index, start + length + 1] : [start, start + length];
    return { start: index, span, source: groups.box ? "in a box" : `in ${words}`, isEnclosed: true };
  }
  const isHeading = gap.includes("\n");
  const end = isHeading ? text.length : start + rest.search(/\n\s*\n|$/);
  const isWeak = Boolean(groups.weak || (groups.colon && matchAt(MID_SENTENCE, text, index)));
  return { start: index, span: [start, end], source: `after "${undecorated(words) || words}"`, isWeak, isHeading };
}

/** What follows "Answer:", "the answer is" and the like, or stands in a box or a tag. The last comes first. */
export const findMarks = (text: string) =>
  [...text.matchAll(CUE)]
    .slice(-MOST_MARKS)
    .reverse()
    .map((cue) => markAt(text, cue))
    .filter(({ span }) => span[0] < span[1]);

const FINAL = "(?:final|correct(?:ed)?|right|revised|updated)";
const CLAIMS_LAST_WORD = new RegExp(
  String.raw`^\W*(?:\w+,? )?(?:(?:here is )?(?:the|my) \W*)?${FINAL}\b|\b(?:(?:wait|actually)\W+(?:no\W+)?it|correction|or rather)`,
  "i",
);
/** A word before the cue's noun makes it another thing: "Sub-category", "the next best answer". */
const MODIFIED = new RegExp(
  String.raw`(?!(?:the|my|our|your|so|best|${FINAL})\b)\b\p{L}+[- ](?:(?:best|${FINAL}) )?$`,
  "iu",
);
const CONDITION = /^\W*\((?!\w\))|\b(?:if|unless|assuming|otherwise|alternatively)\b/i;

/** What a mark's own sentence says of it. This decides between marks that differ. */
export function qualifiersOf(text: string, { start, span, source, isEnclosed }: Mark) {
  const lead =
    text
      .slice(Math.max(0, start - 200), start)
      .split(SENTENCE_END)
      .at(-1) ?? "";
  const isConditional = CONDITION.test(lead);
  const isModified = !isEnclosed && !CLAIMS_LAST_WORD.test(source) && MODIFIED.test(lead);
  const isFinal = CLAIMS_LAST_WORD.test(lead + text.slice(start, span[0]));
  const isQualified =
    isConditional || isModified || CONDITION.test(text.slice(start, span[1]).split(SENTENCE_END, 1)[0]);
  return { opensAt: start - lead.length, isConditional, isQualified, isFinal: isFinal && !isQualified };
}

/** The last of the outermost JSON fields `answer`, even if the JSON around it is invalid. */
export function findAnswerField(reply: string): { value: string; span: TextSpan; hasRival: boolean } | undefined {
  const matches = reply.matchAll(
    /[{,\n]\s{0,40}"(?:final[_ ]?)?answer" ?:\s{0,40}("(?:[^"\\]|\\.){0,2000}"|\[[^\]]{0,200}\]|[\w.+/-]{1,200})/dgi,
  );
  const fields = [...matches].slice(-MOST_MARKS).reverse();
  const count = (brace: string, end: number) => reply.slice(0, end + 1).split(brace).length;
  const field = least(fields, ({ index }) => count("{", index) - count("}", index));
  if (!field?.indices?.[1]) return undefined;
  const [written, json] = field;
  const hasRival = !/^\W*final/i.test(written) && fields.some(([, other]) => other !== json);
  // Models write \frac and \times with one backslash, which JSON would read as control characters.
  const escaped = json.replace(/\\\\|\\(?=[bfrt][a-z]|[^"nu/])/g, "\\\\");
  const value = json.startsWith('"') ? String(parseJson(escaped) ?? json.slice(1, -1)) : json;
  return { value, span: field.indices[1], hasRival };
}

export type JsonKind = "object" | "array" | "scalar";
export const kindOf = (value: unknown): JsonKind =>
  Array.isArray(value) ? "array" : isDict(value) ? "object" : "scalar";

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
