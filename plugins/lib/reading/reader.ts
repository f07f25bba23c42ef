/**
 * The one reader behind `short_answer`, `numeric` and `choice`. An answer is read if the reply is only that answer, or
 * marks it. Otherwise it is guessed, and the verdict says so.
 */

import { unique } from "radashi";
import { z } from "zod";
import type { CheckContext, TextSpan, Verdict } from "../../../eval.ts";
import { foldText, messagesFor, textOf, verdict } from "../../../eval.ts";
import { unfoldSpan } from "../verdicts.ts";
import { countWords, type Denial, denialAt } from "./denial.ts";
import { findAnswerField, findMarks, isOneOfSeveral, type Mark, readable, SENTENCE_END, undecorated } from "./marks.ts";

export const STRICT_KEY = { strict: z.boolean().optional() };

/** With no value, what stands there is no single answer of the kind. */
export type Found<Value> = { value?: Value; span: TextSpan };

/** A text to guess from. It `isMarked` if it follows a cue such as "Answer:". */
export type Prose = { text: string; prompt: string; denial(span: TextSpan): Denial; isMarked?: boolean };

/** A kind of answer, such as a number. */
export interface Kind<Value> {
  /** What a piece gives, if it is an answer and nothing else. */
  read(piece: string, isMarked?: boolean): Value | undefined;
  guess(prose: Prose): Found<Value> | undefined;
  /** It comes at the end of its working, where other kinds come first and are then explained. */
  isWorkedOut?: boolean;
  /** Any short phrase may be one. */
  isOpen?: boolean;
}

/** `source` says where it was found, and `other` is a short answer that is not of the kind. */
type Reading<Value> = Partial<Found<Value>> & { source: string; isGuess?: boolean; other?: string };

/** What the model was asked, folded. */
export function promptOf({ task, author }: CheckContext): string {
  const messages = task?.messages ? messagesFor(task, author?.variant ?? null) : [];
  return foldText(readable(messages.map(textOf).join("\n")));
}

const LONGEST_LINE = 300;
const REMARK = /[.!;:,](?=[*_"']*(?:\s|$))|[,;](?=[^ -~])|[。、।—]| \(| - |<\w| (?:because|since|as|given|and not)\b/g;
const isBrief = (piece: string) => piece.length < 200 && /[\p{L}\d]/u.test(piece) && countWords(undecorated(piece)) < 4;
const isSame = (first: unknown, second: unknown) => JSON.stringify(first) === JSON.stringify(second);

class Reader<Value> {
  constructor(
    private readonly text: string,
    private readonly kind: Kind<Value>,
    private readonly prompt: string,
  ) {}

  private mentions = (text: string) => this.kind.guess({ text, prompt: "", denial: () => undefined }) !== undefined;

  guess([start, end]: TextSpan, source = ""): Reading<Value> {
    const [text, { prompt }] = [this.text.slice(start, end), this];
    const denial = (place: TextSpan) => denialAt(text, place, prompt);
    const { value, span } = this.kind.guess({ text, prompt, denial, isMarked: source !== "" }) ?? {};
    return { value, span: span && [start + span[0], start + span[1]], source, isGuess: true };
  }

  /** A reply that is only its answer, or that after a label in any language: "Team: billing". */
  whole(): Reading<Value> | undefined {
    const { text, kind, prompt } = this;
    if (text.length > LONGEST_LINE || text.trim().includes("\n")) return undefined;
    const label = kind.read(text) ? "" : (/^[^:\d]{1,30}: ?/.exec(text)?.[0] ?? "");
    const [value, span] = [kind.read(text.slice(label.length)), [label.length, text.length] as TextSpan];
    if (!value || (label && (!isBrief(label.replace(":", "")) || denialAt(text, span, prompt)))) return undefined;
    return { value, span, source: label ? `after "${undecorated(label)}"` : "as the whole answer" };
  }

  marked(): Reading<Value> | undefined {
    const { text, kind, prompt } = this;
    for (const mark of findMarks(text)) {
      const reading = this.opening(mark);
      if (reading?.span && reading.value) {
        // "Some say the answer is C, but that is wrong." The working that leads up to a box does not deny it.
        const from = mark.isEnclosed ? Math.max(0, mark.start - 5) : 0;
        if (!denialAt(text.slice(from), [mark.start - from, reading.span[1] - from], prompt)) return reading;
      } else if (!mark.isWeak || (reading && kind.isOpen && mark.source.includes(":"))) {
        return reading ?? this.within(mark);
      }
    }
  }

  /** The answer that opens a mark, where a remark may follow it but no second answer. */
  private opening({ span: [start, end], source, isEnclosed, isHeading, ...mark }: Mark): Reading<Value> | undefined {
    const { text, kind } = this;
    const marked = text.slice(start, Math.min(end, start + LONGEST_LINE));
    const [line, nextLine = ""] = isEnclosed ? [marked] : marked.split("\n");
    const remarks = isEnclosed || isHeading ? [] : [...line.matchAll(REMARK)].slice(0, 6);
    const cuts = [...remarks.map(({ index }) => index), line.length];
    // A value can look as if it had a remark: "St. Louis, Missouri".
    const cut = cuts.findLast((at) => kind.read(line.slice(0, at), !isHeading)) ?? cuts[0];
    const [piece, next] = [line.slice(0, cut), line.slice(cut + 1, cuts[cuts.indexOf(cut) + 1]) || nextLine];
    const [value, second] = [kind.read(piece, !isHeading), kind.read(next.split(" or ")[0])];
    const span: TextSpan = [start, start + piece.trimEnd().length];
    if (value) {
      const hasRival = second && isBrief(next) && !isSame(second, value) && !/^\w\) /.test(next);
      return hasRival || isOneOfSeveral(text, [mark.start, span[1]]) ? undefined : { value, span, source };
    }
    const goesOn = /[\p{L}\d]/u.test(text.slice(span[1], end));
    const leadsIn = goesOn && (isHeading || /:|\d,/.test(line.slice(0, cut + 1)) || (next[0] === "(" && second));
    if (leadsIn || !(isEnclosed || isBrief(piece)) || this.mentions(piece)) return undefined;
    return { other: piece, span, source, isGuess: goesOn };
  }

  /** A mark that does not open with an answer still says where it is: never in the working before it. */
  private within({ span: [start, end], source, isEnclosed, isHeading, ...mark }: Mark): Reading<Value> {
    const { text, kind } = this;
    if (isOneOfSeveral(text, [mark.start, text.length])) return this.guess([0, text.length]);
    const onLaterLine = !isEnclosed && this.ownLine(start + text.slice(start).search(/\n|$/));
    const sentence: TextSpan = [start, start + `${text.slice(start, end)}\n`.search(SENTENCE_END)];
    const first = kind.isWorkedOut || isHeading ? undefined : this.guess(sentence, source);
    // "The answer is not A. It is C."
    const settles = first && (first.value || !first.span) && !isOneOfSeveral(text, sentence);
    return onLaterLine || (settles ? first : this.guess([start, end], source));
  }

  /** The answer on a line of its own, if no other line has another. */
  ownLine(from: number): Reading<Value> | undefined {
    const { text, kind, prompt } = this;
    const lines = [...text.slice(from).matchAll(/\S.*/g)];
    const found = unique([...lines.slice(0, 20), ...lines.slice(-20)]).flatMap(({ 0: line, index }) => {
      const value = line.length <= LONGEST_LINE && !line.endsWith(":") && kind.read(line);
      return value ? { value, span: [from + index, from + index + line.trimEnd().length] as TextSpan } : [];
    });
    const last = found.at(-1);
    const isSole = last && found.every(({ value, span }) => isSame(value, last.value) && !isOneOfSeveral(text, span));
    if (!isSole || denialAt(text, last.span, prompt)) return undefined;
    // In the middle, it may be a step of the working.
    const isStep = text.slice(0, found[0].span[0]).trim() !== "" && this.mentions(text.slice(last.span[1]));
    return isStep ? undefined : { ...last, source: "on a line of its own" };
  }
}

/** "Confidence: high" after an answer is no part of it. */
const CONFIDENCE = /(?<=\w\W{1,10})confidence(?: level| score)?[*_"]{0,2}:[*_" ]{1,5}[\w.]+/gi;

/** The answer that a reply gives. Its span is in the reply as it was written. */
export function readAnswer<Value>(written: string, kind: Kind<Value>, prompt: string): Reading<Value> {
  if (written.trim() === "") return { source: "" };
  const field = findAnswerField(written);
  const text = readable(field?.value ?? written).replace(CONFIDENCE, ({ length }) => " ".repeat(length));
  const [reader, all] = [new Reader(text, kind, prompt), [0, text.length] as TextSpan];
  const reading = reader.whole() ?? reader.marked() ?? reader.ownLine(0) ?? reader.guess(all);
  const other = { other: text, span: all, source: "as the whole answer", isGuess: !field };
  const { span, ...found } = !reading.span && (field || isBrief(text)) ? other : reading;
  if (field) return { ...found, span: field.span, source: 'under the key "answer"' };
  return { ...found, span: span && text !== written ? unfoldSpan(written, readable, span) : span };
}

/** `expected` and `told` are as a verdict's detail names them. */
type Finding = Pick<Verdict, "passed" | "read"> & { expected: string; told: string; strict?: boolean };

/** The verdict on a reading. With `strict`, only an answer that was read can pass. */
export function verdictOn({ span, source, isGuess, other }: Reading<unknown>, finding: Finding): Verdict {
  const { expected, told, read, strict } = finding;
  const passed = finding.passed && !(strict && isGuess);
  const found = `${isGuess ? "guessed" : "read"} ${told} ${source}`.trim();
  return {
    ...verdict(passed, `expected ${expected}, ${found}${strict && isGuess ? ', but "strict" takes no guess' : ""}`),
    read: strict && isGuess ? undefined : read,
    marks: passed || !span ? undefined : [span],
    guessed: (isGuess && !strict) || undefined,
    unreadable: (strict && isGuess) || !span || (other !== undefined && !read) || undefined,
  };
}
