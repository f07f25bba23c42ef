/**
 * The one reader behind `short_answer`, `numeric` and `choice`. An answer is read if the reply is only that answer, or
 * marks it. Otherwise it is guessed, and the verdict says so.
 */

import { unique } from "radashi";
import { z } from "zod";
import type { CheckContext, TextSpan, Verdict } from "../../../eval.ts";
import { foldText, messagesFor, textOf, verdict } from "../../../eval.ts";
import { unfoldSpan } from "../verdicts.ts";
import { anyWord, countWords, denialAt, either } from "./denial.ts";
import { findAnswerField, findMarks, isOneOfSeveral, type Mark, readable, SENTENCE_END, undecorated } from "./marks.ts";

export const STRICT_KEY = { strict: z.boolean().optional() };

/** With no value, what stands there is no single answer of the kind. */
export interface Found<Value> {
  value?: Value;
  span: TextSpan;
}

/** A text to guess from. */
export interface Prose {
  text: string;
  /** What the model was asked, folded. */
  prompt: string;
  denial(span: TextSpan): ReturnType<typeof denialAt>;
  /** It follows a mark such as "Answer:". */
  isMarked?: boolean;
}

/** A kind of answer, such as a number. */
export interface Kind<Value> {
  /** What a piece gives, if it is an answer and nothing else. */
  read(piece: string): Value | undefined;
  /** What a text that marks nothing most likely gives. */
  guess(prose: Prose): Found<Value> | undefined;
  /** It comes at the end of its working, where other kinds come first and are then explained. */
  isWorkedOut?: boolean;
  /** Any short phrase may be one. */
  isOpen?: boolean;
}

export interface Reading<Value> extends Partial<Found<Value>> {
  /** Where it was found, for a verdict's detail. */
  source: string;
  isGuess?: boolean;
  /** The text of a short answer that is not of the kind. */
  other?: string;
}

interface Reply<Value> {
  text: string;
  kind: Kind<Value>;
  /** Folded. */
  prompt: string;
}

/** What the model was asked. */
export const promptOf = ({ task, author }: CheckContext) =>
  task?.messages
    ? readable(
        messagesFor(task, author?.variant ?? null)
          .map(textOf)
          .join("\n"),
      )
    : "";

const LONGEST_LINE = 300;
/** Where a remark on an answer starts. */
const REMARK = new RegExp(
  either(
    /[.!;:,](?=[*_"']*(?:\s|$))|[,;](?=[^ -~])|[。、।—]| \(| - |<\w/,
    ` ${anyWord("because since as given and_not")}`,
  ),
  "g",
);

const isBrief = (piece: string) => countWords(undecorated(piece)) <= 3 && /[\p{L}\d]/u.test(piece);
const isSame = (first: unknown, second: unknown) => JSON.stringify(first) === JSON.stringify(second);
const mentions = <Value>({ kind }: Reply<Value>, piece: string) =>
  kind.guess({ text: piece, prompt: "", denial: () => undefined }) !== undefined;

function guessIn<Value>({ text, kind, prompt }: Reply<Value>, [start, end]: TextSpan, source: string): Reading<Value> {
  const part = text.slice(start, end);
  const denial = (place: TextSpan) => denialAt(part, place, prompt);
  const { value, span } = kind.guess({ text: part, prompt, denial, isMarked: source !== "" }) ?? {};
  return { value, span: span && [start + span[0], start + span[1]], source, isGuess: true };
}

/** The answer that opens a mark, where a remark may follow it but no second answer. */
function readMark<Value>(reply: Reply<Value>, mark: Mark): Reading<Value> | undefined {
  const [{ text, kind }, { source, isEnclosed, isHeading }, [start, end]] = [reply, mark, mark.span];
  const marked = text.slice(start, Math.min(end, start + LONGEST_LINE));
  const [line, nextLine = ""] = isEnclosed ? [marked] : marked.split("\n");
  const remarks = isEnclosed || isHeading ? [] : [...line.matchAll(REMARK)].slice(0, 6);
  const cuts = [...remarks.map(({ index }) => index), line.length];
  // A value can look as if it had a remark: "St. Louis, Missouri".
  const at = Math.max(
    0,
    cuts.findLastIndex((cut) => kind.read(line.slice(0, cut)) !== undefined),
  );
  const [piece, next] = [line.slice(0, cuts[at]), line.slice(cuts[at] + 1, cuts[at + 1]) || nextLine];
  const [value, second] = [piece, next.split(/ or /)[0]].map(kind.read);
  const span: TextSpan = [start, start + piece.trimEnd().length];
  if (value !== undefined) {
    const hasRival = second !== undefined && isBrief(next) && !isSame(second, value) && !/^\w\) /.test(next);
    return hasRival || isOneOfSeveral(text, [mark.cue[0], span[1]]) ? undefined : { value, span, source };
  }
  const isAll = !/[\p{L}\d]/u.test(text.slice(span[1], end));
  const leadsOn =
    !isAll && (isHeading || /:|\d,/.test(line.slice(0, cuts[at] + 1)) || (next[0] === "(" && second !== undefined));
  if (leadsOn || !(isEnclosed || isBrief(piece)) || mentions(reply, piece)) return undefined;
  return { other: piece, span, source, isGuess: !isAll };
}

/** A mark that does not open with an answer still says where the answer is. */
function guessAtMark<Value>(reply: Reply<Value>, { span: [start, end], cue, source, isHeading }: Mark): Reading<Value> {
  const { text, kind } = reply;
  if (isOneOfSeveral(text, [cue[0], text.length])) return guessIn(reply, [0, text.length], "");
  const sentenceEnd = Math.min(end, start + `${text.slice(start, end)}\n`.search(SENTENCE_END));
  const opening = kind.isWorkedOut || isHeading ? undefined : guessIn(reply, [start, sentenceEnd], source);
  // "The answer is not A. It is C."
  const settles =
    opening && (opening.value !== undefined || !opening.span) && !isOneOfSeveral(text, [start, sentenceEnd]);
  return settles ? opening : guessIn(reply, [start, end], source);
}

/** The answer on a line of its own, if no other line has another. */
function readOwnLine<Value>(reply: Reply<Value>, from: number): Reading<Value> | undefined {
  const { text, kind, prompt } = reply;
  const lines = [...text.slice(from).matchAll(/\S.*/g)];
  const found = unique([...lines.slice(0, 20), ...lines.slice(-20)]).flatMap(({ 0: line, index }) => {
    const span: TextSpan = [from + index, from + index + line.trimEnd().length];
    const value = line.length <= LONGEST_LINE && !line.endsWith(":") ? kind.read(line) : undefined;
    return value === undefined ? [] : { value, span, source: "on a line of its own" };
  });
  const last = found.at(-1);
  if (!last || found.some(({ value, span }) => !isSame(value, last.value) || isOneOfSeveral(text, span)))
    return undefined;
  // In the middle, it may be a step of the working.
  const isAtEdge = text.slice(0, found[0].span[0]).trim() === "" || !mentions(reply, text.slice(last.span[1]));
  return isAtEdge && !denialAt(text, last.span, prompt) ? last : undefined;
}

/** A reply of one line that is only its answer, or that after a label: "Team: billing", in any language. */
function readWhole<Value>({ text, kind, prompt }: Reply<Value>): Reading<Value> | undefined {
  if (text.length > LONGEST_LINE) return undefined;
  const label = /^[^:\d\n]{1,30}: ?/.exec(text)?.[0] ?? "";
  for (const start of isBrief(label) ? [0, label.length] : [0]) {
    const span: TextSpan = [start, text.length];
    const value = text.trim().includes("\n") ? undefined : kind.read(text.slice(start));
    const source = start > 0 ? `after "${undecorated(label)}"` : "as the whole answer";
    if (value !== undefined && !(start > 0 && denialAt(text, span, prompt))) return { value, span, source };
  }
}

function readMarked<Value>(reply: Reply<Value>): Reading<Value> | undefined {
  const { text, kind, prompt } = reply;
  for (const mark of findMarks(text)) {
    const reading = readMark(reply, mark);
    if (reading?.span && reading.value !== undefined) {
      // "Some say the answer is C, but that is wrong."
      if (!denialAt(text, [mark.cue[0], reading.span[1]], prompt)) return reading;
    } else if (!mark.isWeak || (reading && kind.isOpen && mark.source.includes(":"))) {
      const nextLine = mark.span[0] + text.slice(mark.span[0]).search(/\n|$/);
      return reading ?? (mark.isEnclosed ? undefined : readOwnLine(reply, nextLine)) ?? guessAtMark(reply, mark);
    }
  }
}

/** "Confidence: high" after an answer is no part of it. */
const CONFIDENCE = /(?<=\w\W{1,10})confidence(?: level| score)?[*_"]{0,2}:[*_" ]{1,5}[\w.]+/gi;

/** The answer that a reply gives. Its span is in the reply as it was written. */
export function readAnswer<Value>(written: string, kind: Kind<Value>, prompt: string): Reading<Value> {
  const field = findAnswerField(written);
  const text = readable(field?.value ?? written).replace(CONFIDENCE, ({ length }) => " ".repeat(length));
  const [reply, all]: [Reply<Value>, TextSpan] = [{ text, kind, prompt: foldText(prompt) }, [0, text.length]];
  let reading = readWhole(reply) ?? readMarked(reply) ?? readOwnLine(reply, 0) ?? guessIn(reply, all, "");
  if (!reading.span && (field || (text.length <= LONGEST_LINE && isBrief(text)))) {
    reading = { other: text, span: all, source: "as the whole answer", isGuess: !field };
  }
  if (field) return { ...reading, span: field.span, source: 'under the key "answer"' };
  return {
    ...reading,
    span: reading.span && (text === written ? reading.span : unfoldSpan(written, readable, reading.span)),
  };
}

interface Finding {
  passed: boolean;
  /** As a verdict's detail names them. */
  expected: string;
  told: string;
  read?: string;
}

/** The verdict on a reading. With `strict`, only an answer that was read can pass. */
export function verdictOn(reading: Reading<unknown>, finding: Finding, text: string, strict?: boolean): Verdict {
  const { span, source, isGuess } = reading;
  const { expected, told, read } = finding;
  const isRefused = Boolean(strict && isGuess);
  const passed = finding.passed && !isRefused;
  const found = `${isGuess ? "guessed" : "read"} ${told} ${source}`.trim();
  return {
    ...verdict(passed, `expected ${expected}, ${found}${isRefused ? ', but "strict" takes no guess' : ""}`),
    read,
    marks: passed || !span ? undefined : [span],
    guessed: (isGuess && !strict && text.trim() !== "") || undefined,
    unreadable: isRefused || !span || undefined,
  };
}
