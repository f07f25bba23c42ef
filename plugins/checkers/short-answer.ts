/** `short_answer`: the word or phrase that an answer settles on. */

import { unique } from "radashi";
import type { z } from "zod";
import type { Checker, TextSpan } from "../../eval.ts";
import { clip, defineChecker, findTerm, isDict, matchAt, quote, suggest, Terms, verdict } from "../../eval.ts";
import { anyWord, negationsIn } from "../lib/reading/denial.ts";
import { ALTERNATIVE, either, findBold, findJson, findStatements } from "../lib/reading/marks.ts";
import { canonical, fold, spelling } from "../lib/reading/spelling.ts";
import { unfoldSpan } from "../lib/verdicts.ts";

// ── Spelling ─────────────────────────────────────────────────────────────────────────────────────────────────────────

// ── A phrase ─────────────────────────────────────────────────────────────────────────────────────────────────────────

interface Reply {
  /** Folded. */
  text: string;
  /** The values and the options, in canonical spelling. */
  known: Set<string | null>;
  options: string[];
}

interface Reading {
  /** In canonical spelling; null where several are offered. */
  given: string | null;
  source: string;
  span?: TextSpan;
}

const foldReply = (reply: string) => fold(reply, /—/);
const wordsIn = (text: string | null) => text?.slice(0, 200).match(/[\p{L}\p{N}]+/gu)?.length ?? 0;

const KIND = anyWord("answer category label class classification intent sentiment verdict result decision prediction");
const SURELY = `(?: ${anyWord("clearly definitely probably most likely")})*`;
const LEAD_IN = new RegExp(
  String.raw`^[*_]*(?:(?!if |unless )[^\n.!?]{1,80}?[,;] )??` +
    `(?:${anyWord("so but thus therefore hence overall")} ){0,2}` +
    either(
      /(?:i (?:think|believe) (?:that )?)?(?:it|this|that)(?:'s| is| would be)/,
      `(?:the|my) (?:${anyWord("correct right best final overall most appropriate likely")} )*${KIND}` +
        String.raw`(?: (?:for|of|here)\b[\w ]{0,40}?)? (?:is|would be)`,
      /i(?:'d| would|'ll)? (?:say|think|choose|pick|go with|(?:classify|label|categori[sz]e) [\w ]{1,30}? as)/,
      `(?<=^[*_]*)(?:${KIND}[*_]*(?::| [-=—])|(?:sure|okay),|probably|definitely)`,
    ) +
    `:?${SURELY} `,
);
const SUBJECT = new RegExp(
  `^[^,;:\\n]{1,100}? (?:is|are|was|were|equals|as|under)${SURELY}(?: about| \\w+ by)? (?!.* (?:is|as) )`,
);
const DOUBT = new RegExp(
  `n't|${anyWord(`not no never nothing neither cannot wrong incorrect unlikely least if whether unless unsure unclear
    rejected excluded ruled possible possibilities options alternatives? runner secondary another`)}`,
);
const COURTESY = new RegExp(
  either(
    /^\W*(?:(?:sure|certainly|of course|okay)\W*$|here\b|(?:i )?hope|let me|thank)/,
    /^[^\p{L}\p{N}]*$|^```|:\W*$/u,
  ),
  "u",
);
const REMARK_STARTS = new RegExp(
  either(
    /[.!;:](?=[*_"']* )|。| \(| - |—|,? (?=because\b|since\b)/,
    /, (?=(?:as|it|the|this|that|there|they|which|with|i|not)\b)|(?<=^(?:yes|no|true|false)[*_]{0,2}),/,
  ),
  "g",
);
const EMPHASIS = new RegExp(anyWord("definitely absolutely certainly indeed clearly exactly unfortunately sorry"));
const OFFERED_BEFORE = /(?<=(?:\bor|[\w*"]\/|[}*]\W{0,3} and) ?(?:[*_"'$]|\\boxed\{){0,4})/y;
const OFFERED_AFTER = /\W{0,4} or\b|\/\w|[^.\n]{0,40} but also\b| and no\b(?! \w)/y;
const OFFERS_MORE = new RegExp(
  either(
    String.raw`^[^\w/]*(?:${ALTERNATIVE}|and|also|but also|no\W+\w+\W*$)(?!\w)`,
    /\b(?:wait|actually|on second thought|correction)[,:]|\b(?:could|might|may) also be\b|\bor (?:maybe|possibly)\b/,
  ),
);

/** Whether the line after a phrase is another such phrase, so that they form a list. */
function isListed(given: string, rest: string): boolean {
  const [, next = ""] = rest.split(/\n\s*/);
  return wordsIn(next) <= 2 && !/:|^</.test(next) && !COURTESY.test(next) && canonical(next) !== given;
}

/** The phrase that opens a span, without a lead-in before it or a remark after it. */
function readPhrase({ text, known }: Reply, [start, end]: TextSpan, source: string): Reading {
  const [line] = text.slice(start, Math.min(end, start + 2000)).split("\n", 1);
  const remarks = [...line.matchAll(REMARK_STARTS)].map(({ index }) => index).slice(0, 8);
  const isRemark = (rest: string) => wordsIn(rest.replace("%", " percent")) > 1 || EMPHASIS.test(rest);
  const ends = [...remarks.filter((at) => isRemark(line.slice(at))), line.length];
  // A value can look as if it had a lead-in or a remark: "It's complicated", "St. Louis, Missouri".
  const knownEnd = (from: number) => ends.findLast((to) => known.has(canonical(line.slice(from, to))));
  const from = knownEnd(0) ? 0 : (LEAD_IN.exec(line)?.[0].length ?? 0);
  const to = knownEnd(from) ?? ends.find((at) => at > from) ?? line.length;
  const [given, rest] = [canonical(line.slice(from, to)), text.slice(start + to, start + to + 300)];
  const isHedged = matchAt(OFFERED_BEFORE, text, start) || OFFERS_MORE.test(rest);
  const isOneOfSeveral = isHedged || (to === line.length && isListed(given, rest));
  return { given: isOneOfSeveral ? null : given, source, span: [start + from, start + to] };
}

/** Several readings as one. They must agree. */
function agreed(readings: Reading[]): Reading | undefined {
  const last = readings.at(-1);
  return last && readings.some(({ given }) => given !== last.given) ? { ...last, given: null } : last;
}

const DISMISSED = new RegExp(
  `[*_"']{0,3}${either(
    /\? no\b|: (?:no|false)\W{0,3}$/,
    / (?:is|are|was|were|has|does|would|can)(?: ?not|n?'t)/,
    / (?:is|was|seems|appears) (?:\w+ly |very )?(?:wrong|incorrect|unlikely|low\b|ruled out)/,
  )}`,
  "my",
);
const RULED_OUT =
  /(?<=\b(?:(?:any|every)thing but|except|other than|not:|(?:wrong|incorrect|least likely) \w+ is) \W{0,3})/y;
const CLAUSE_END = new RegExp(`[.!?,;:()\\n—→]| [-=]>? |${anyWord("and but so because since therefore hence makes")}`);
/** These deny nothing: an aside after "not", "a parcel that never came", and turns of speech. */
const HARMLESS = new RegExp(
  either(
    /(?<=not|n't|never), [\w ]{1,30},/,
    /(?<=\b(?:an?|the) \w+) (?:that|which|who) [\w' ]{1,50}?(?= (?:is|should|belongs|goes)\b)/,
    /\b(?:no|without|beyond)(?: an?y?)? (?:doubt|question)|\bnot (?:only|just)|\bno(?:thing|ne)? other(?: \w+)? than/,
    /\b(?:may|might|could) (?:best )?be (?:best )?(?:classif|categor|label|describ)/,
  ),
  "g",
);
const DENIES = new RegExp(
  `n't|${anyWord(String.raw`not no never nothing neither nor none cannot unable without unlikely hardly doubt\w* lack\w*
    insufficient little_(?:evidence|sign|reason) far_from rul\w+_out`)}`,
);
const UNSURE = new RegExp(
  either(
    anyWord("whether if unsure uncertain not_sure unclear (?:can't|cannot|hard_to|difficult_to)_(?:tell|say)"),
    anyWord("(?<!in_)may might could possibly perhaps maybe"),
    /\bsome \W{0,3}$/,
  ),
);

/** What leads up to a place, in its own clause. */
function clauseBefore(text: string, at: number): string {
  const before = text.slice(Math.max(0, at - 160), at);
  return before.replace(HARMLESS, "").split(CLAUSE_END).at(-1) ?? "";
}

const isDoubted = (clause: string) => DENIES.test(clause) || UNSURE.test(clause);

/** The options that a span names with no denial or doubt. One inside a longer one is not named. */
function readMentions({ text, options }: Reply, [start, end]: TextSpan, source: string): Reading | undefined {
  const part = text.slice(start, end);
  const taken = new Uint8Array(part.length);
  const readings: Reading[] = [];
  const negated = negationsIn(part);
  // These are in every other sentence, so only their place can make them an answer.
  const telling = options.filter((option) => !/^(?:no|none|other|a|i)$/.test(option));
  for (const option of telling.sort((a, b) => b.length - a.length)) {
    for (const { span, isJoined } of findTerm(option, part, { whole_word: true })) {
      const [from, to] = span;
      if (taken[from] || isJoined) continue;
      taken.fill(1, from, to);
      const clause = clauseBefore(part, from);
      const isDenied =
        negated(span) || DENIES.test(clause) || matchAt(RULED_OUT, part, from) || matchAt(DISMISSED, part, to);
      const given = isDenied ? options.find((each) => /^no[nt]?[ _-](.+)/.exec(each)?.[1] === option) : option;
      if (given === undefined || matchAt(/ confidence\b/y, part, to)) continue;
      const isHedged = matchAt(OFFERED_BEFORE, part, from) || UNSURE.test(clause) || matchAt(OFFERED_AFTER, part, to);
      readings.push({ given: isHedged ? null : given, source, span: [start + from, start + to] });
    }
  }
  return agreed(readings);
}

/** A phrase where an answer is due. It may be a sentence: "The capital is Oslo", or one that names an option. */
function readStated(reply: Reply, span: TextSpan, source: string): Reading {
  const phrase = readPhrase(reply, span, source);
  if (phrase.given === null || reply.known.has(phrase.given) || !phrase.span) return phrase;
  const [, named] = /^([^,;]{1,100}?) is the [^,;]+$/.exec(phrase.given) ?? []; // "Oslo is the capital."
  if (reply.known.has(named) && !DOUBT.test(phrase.given)) return { ...phrase, given: named };
  const subject = SUBJECT.exec(reply.text.slice(...phrase.span))?.[0];
  const isAsserted = subject && !DOUBT.test(subject) && !isDoubted(clauseBefore(subject, subject.length));
  const predicate = isAsserted ? readPhrase(reply, [phrase.span[0] + subject.length, span[1]], source) : phrase;
  return reply.known.has(predicate.given) ? predicate : (readMentions(reply, phrase.span, source) ?? predicate);
}

// ── Which phrase ─────────────────────────────────────────────────────────────────────────────────────────────────────

const NAMES_ANSWER = new RegExp(KIND);
const NAMES_REMARK = new RegExp(
  anyWord("reason(?:ing)? rationale explanation justification why confidence note analysis"),
);
const LABEL = new RegExp(
  either(
    /(?<=^|[.!?] )[-#>*_ ]{0,8}(\p{L}[^\n:.!?*]{0,60})[*_]{0,2}:(?!\/\/)[*_]{0,2}\s{0,20}/u,
    String.raw`^[#* ]{2,8}(${KIND})[* \r]{0,4}\n\s{0,20}`,
  ),
  "gmu",
);
const LEADS_UP = either(/^\s*/, /(?:\b(?:is|are|was|be|as|under|to|into)|'s|:)(?: the| an?| clearly)? "?/);
const boldAfter = (words: string) => new RegExp(String.raw`(?<=${words}[*_]{2})(?![^.\n]{0,200}\bbut\b)`, "y");
const BOLD_IS_DUE = boldAfter(LEADS_UP);
/** "It was written by **Jane Austen**". Beside another phrase in bold, such a one is a detail. */
const BOLD_MAY_BE_DUE = boldAfter(`${anyWord("by in at on from called named")}(?: the)? "?`);

/** An object's only text, or the one under a key that names an answer. */
function readJson({ text, known, options }: Reply): Reading | undefined {
  const value = /^\s*(?:```\w*\s*)?\{/.test(text) ? findJson(text, "object")?.value : undefined;
  const entries = Object.entries(isDict(value) ? value : {}).filter(([key]) => !NAMES_REMARK.test(key));
  const telling = entries.filter(([key]) => NAMES_ANSWER.test(key.replaceAll("_", " ")));
  const readings = (telling.length > 0 ? telling : entries).map(([key, part]) => ({
    given: typeof part === "object" ? null : canonical(String(part)),
    source: `under the key ${quote(key)}`,
  }));
  const recognised = readings.filter(({ given }) => known.has(given));
  return agreed(recognised.length > 0 && telling.length + options.length > 0 ? recognised : readings);
}

/** Whether a phrase is short, and only labelled remarks follow it. Then it is the answer, even if it is no option. */
function isAllButRemarks({ text }: Reply, { given, span }: Reading): boolean {
  if (!given || !span || wordsIn(given) > 2) return false;
  const [rest, ...lines] = text.slice(span[1]).split("\n", 20);
  const isRemark = (line: string) => NAMES_REMARK.test(/^[^:]{1,40}:/.exec(line)?.[0] ?? "");
  return wordsIn(rest) === 0 && lines.every((line) => wordsIn(line) === 0 || isRemark(line));
}

/** "Category: billing". A label that names an answer comes first, and any other counts only if it is alone. */
function readLabelled(reply: Reply): Reading | undefined {
  const { text, known } = reply;
  const labels = [...text.matchAll(LABEL)]
    .slice(-20)
    .map(({ 0: label, 1: name, 2: heading, index }) => ({ name: name ?? heading, index, start: index + label.length }))
    .filter(({ name }) => !known.has(name) && !DOUBT.test(name) && !NAMES_REMARK.test(name));
  const read = ({ name, start }: (typeof labels)[number]) => readStated(reply, [start, Infinity], `after "${name}:"`);
  const telling = labels.filter(({ name }) => NAMES_ANSWER.test(name));
  if (telling.length === 0) {
    const isAlone = labels.length === 1 && (labels[0].index === 0 || !text.trimEnd().includes("\n", labels[0].start));
    const reading = isAlone ? read(labels[0]) : undefined;
    return reading && (isAnswer(reply, reading) || isAllButRemarks(reply, reading)) ? reading : undefined;
  }
  const final = telling.filter(({ name }) => /final|correct|revised|overall/.test(name));
  const lastOfEach = new Map((final.length > 0 ? final : telling).map((label) => [label.name, label]));
  const readings = [...lastOfEach.values()].map(read);
  return agreed(readings.filter(({ given }) => known.has(given))) ?? readings[0];
}

/** Whether a phrase that nothing marks is an answer at all, right or wrong. */
const isAnswer = ({ known, options }: Reply, { given }: Reading) =>
  known.has(given) || (given !== null && options.length === 0 && wordsIn(given) <= 2);

function readBold(reply: Reply): Reading | undefined {
  const { text } = reply;
  const leadUp = (at: number) => /[^.!?,;\n]*$/.exec(text.slice(Math.max(0, at - 100), at))?.[0] ?? "";
  const bold = findBold(text);
  const isOnlyLead = bold.length === 1 && reply.options.length === 0;
  const readings = bold
    .filter(({ start }) => matchAt(BOLD_IS_DUE, text, start) || (isOnlyLead && matchAt(BOLD_MAY_BE_DUE, text, start)))
    .filter(({ start }) => !DOUBT.test(leadUp(start)) && !isDoubted(clauseBefore(text, start)))
    .filter(({ end }) => !matchAt(DISMISSED, text, end))
    .map(({ start, end, source }) => readPhrase(reply, [start, end], source));
  return agreed(readings.filter((reading) => reading.given === null || isAnswer(reply, reading)));
}

const SMALL_TALK = new RegExp(
  anyWord(`hm+ ah oh well ok alright right yes no sorry hi hello great understood interesting tricky easy simple clear
    obvious straightforward`),
);

/** Whether a reply opens with a word of its own in place of an option: "Mixed.", "The sentiment is mixed, …". */
function isOwnAnswer({ text }: Reply, { given, span }: Reading): boolean {
  if (!given || !span || !/^\p{L}+$/u.test(given) || SMALL_TALK.test(given)) return false;
  const [before, phrase] = [text.slice(0, span[0]), text.slice(span[0], span[1] + 3)];
  return NAMES_ANSWER.test(before) || (wordsIn(before) === 0 && /^\W*\p{L}+\W{0,3}[.—]/u.test(phrase));
}

/** A phrase that the reply closes with, opens with or sets in bold. */
function readProminent(reply: Reply): Reading | undefined {
  const sentences = [...reply.text.matchAll(/\S(?:[^\n.!?]|[.!?](?![*_"']{0,3}\s)){0,2000}[.!?]?/g)].filter(
    ([sentence]) => !COURTESY.test(sentence.slice(0, 200)),
  );
  const [first, last] = [sentences.at(0), sentences.at(-1)];
  if (!first || !last) return undefined;
  if (first === last) {
    const only = readStated(reply, [first.index, Infinity], "as the whole answer");
    return reply.known.has(only.given) ? only : (readBold(reply) ?? only);
  }
  const staysOnIt = /^it\b/.test(sentences[1][0]); // "The capital is Paris. It lies on the Seine."
  const opening = (staysOnIt ? readStated : readPhrase)(reply, [first.index, Infinity], "at the start");
  const closing = readPhrase(reply, [last.index, Infinity], "at the end");
  const endsList = wordsIn(sentences[sentences.length - 2][0]) <= 2 && opening.given !== closing.given;
  if (isAnswer(reply, closing) && !endsList) return closing;
  if (reply.known.has(opening.given)) return opening;
  const isGiven = opening.given === null || isAnswer(reply, opening) || isOwnAnswer(reply, opening);
  return readBold(reply) ?? (isGiven ? opening : undefined);
}

/** "Confidence: high" after an answer is no part of it. */
const withoutConfidence = (text: string) =>
  text.replace(/(?<=\w\W{0,4}[\n(,.|]\W{0,6})confidence(?: level)?[*_]{0,2}:[*_ ]{1,5}\w+/g, (remark) =>
    remark.replace(/\w+$/, (level) => "?".repeat(level.length)),
  );

function readReply(reply: Reply): Reading | undefined {
  const { text, known } = reply;
  const whole = canonical(text);
  if (known.has(whole)) return { given: whole, source: "as the whole answer" };
  const json = readJson(reply);
  if (json) return json;
  const [mark] = findStatements(text);
  const stated = mark && readStated(reply, [mark.start, mark.end], mark.source);
  const prominent = mark?.isWeak ? readProminent(reply) : undefined;
  if (prominent && known.has(prominent.given)) return prominent;
  if (stated && (known.has(stated.given) || wordsIn(stated.given) <= 3)) return stated;
  // A long phrase after "Answer:" opens the working, and the answer comes later.
  const rest = { ...reply, text: text.slice(mark?.start).padStart(text.length) };
  return readLabelled(rest) ?? readProminent(rest) ?? readMentions(rest, [0, text.length], "as the option named");
}

/** What a reply settles on, and whether that is one of the values. */
export function readShortAnswer(reply: string, values: string[], options: string[] = []) {
  const wanted = values.map(spelling);
  const known = unique([...wanted, ...options.map(spelling)]);
  const text = withoutConfidence(foldReply(reply));
  const reading = readReply({ text, known: new Set(known), options: options.length > 0 ? known : [] });
  const { given = null, source = "", span } = reading ?? {};
  const isShort = given && (known.includes(given) || wordsIn(given) <= 6);
  return { given: isShort ? given : null, source, span, passed: given !== null && wanted.includes(given) };
}

// ── The checker ──────────────────────────────────────────────────────────────────────────────────────────────────────

const KEYS = { value: Terms.optional(), values: Terms.optional(), options: Terms.optional() };
type Settings = z.infer<z.ZodObject<typeof KEYS>>;

const valuesOf = ({ value = [], values = [] }: Settings) => [...value, ...values];
const asOption = ({ options }: Settings, text: string) => options?.find((each) => spelling(each) === spelling(text));

const { schema, run } = defineChecker(KEYS, (check, answer) => {
  const values = valuesOf(check);
  const { passed, given, source, span } = readShortAnswer(answer.text, values, check.options);
  const expected = values.map((value) => asOption(check, value)).find(Boolean) ?? spelling(values[0]);
  const read = given === null ? undefined : (asOption(check, given) ?? clip(given, 120));
  const told = read === undefined ? "no single short answer" : quote(read);
  return {
    ...verdict(passed, `expected ${values.map(quote).join(" or ")}, read ${told} ${source}`.trim()),
    read,
    marks: passed || !span ? undefined : [unfoldSpan(answer.text, foldReply, span)],
    facts: { label: { expected, read: passed ? expected : (read ?? null) } },
  };
});

function requireValueAmongOptions(check: Settings, context: z.RefinementCtx): void {
  const values = valuesOf(check);
  if (!check.options || values.length === 0 || values.some((value) => asOption(check, value))) return;
  const message = `must include the expected ${quote(values[0])}. ${suggest(values[0], check.options)}`;
  context.addIssue({ code: "custom", path: ["options"], message });
}

export const shortAnswer: Checker = { run, schema: schema.superRefine(requireValueAmongOptions) };
