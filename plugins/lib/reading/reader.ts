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
import {
  findAnswerField,
  findMarks,
  isOneOfSeveral,
  type Mark,
  qualifiersOf,
  readable,
  SENTENCE_END,
  undecorated,
} from "./marks.ts";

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
  /** The several answers that open a text, if the kind allows several. Prose parts those that are `isLoose`. */
  readList?(text: string, opensLine: boolean): (Found<Value> & { isLoose: boolean; isGuess: boolean }) | undefined;
  /** For a kind whose values can be written in several ways. */
  isSame?(first: Value, second: Value): boolean;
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

const [LONGEST_LINE, LONGEST_LIST] = [300, 3000];
const RETRACTION = /\b(?:wait|oops|mistake|(?:that|this)(?:'s| is| was) (?:wrong|incorrect))\b/i;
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
    const [rest, span] = [text.slice(label.length), [label.length, text.length] as TextSpan];
    const value = kind.read(rest) && kind.read(rest, label !== ""); // Short as a bare answer, but read as a marked one.
    if (!value || (label && (!isBrief(label.replace(":", "")) || denialAt(text, span, prompt)))) return undefined;
    const source = label ? `after "${undecorated(label)}"` : "as the whole answer";
    return this.withList({ value, span, source }, span);
  }

  /** The last mark. If another differs, and was not plainly corrected, the last unqualified one is a guess. */
  marked(): Reading<Value> | undefined {
    const stated = this.statements();
    const last = stated.at(-1);
    if (!last) return undefined;
    const isAside = ({ isQualified, opensAt, mark }: typeof last, at: number) =>
      isQualified && !RETRACTION.test(this.text.slice(stated[at - 1]?.mark.start ?? opensAt, mark.start));
    const kept = stated.findLast((each, at) => !isAside(each, at)) ?? stated[0];
    const rival = stated.findLastIndex(({ reading }) => this.differ(reading, kept.reading));
    if (rival >= 0) {
      const isSettled = !stated[rival].isFinal && stated.slice(rival + 1).some(({ isFinal }) => isFinal);
      return isSettled ? last.reading : { ...kept.reading, isGuess: true };
    }
    if (!kept.isQualified) return last.reading;
    // An answer that stands alone is marked too: "Team: billing", and then "Sub-category: refunds".
    const before = new Reader(this.text.slice(0, kept.opensAt), this.kind, this.prompt);
    const alone = before.whole() ?? before.ownLine(0);
    if (alone && this.differ(alone, last.reading)) return { ...alone, isGuess: true };
    return kept.isConditional && !kept.mark.isEnclosed ? { ...last.reading, isGuess: true } : last.reading;
  }

  private differ = ({ value: first }: Reading<Value>, { value: second }: Reading<Value>) =>
    first && second ? !(this.kind.isSame ?? isSame)(first, second) : first !== second;

  /** The last mark that counts, and those before it that open with an answer, in the order of the text. */
  private statements() {
    const { text, kind, prompt } = this;
    const found: { mark: Mark; reading: Reading<Value> }[] = [];
    for (const mark of findMarks(text)) {
      const [opening, isLabel] = [this.opening(mark), mark.source.includes(":")];
      const add = (reading: Reading<Value>) =>
        found.unshift({
          mark,
          reading: this.withList(reading, [mark.span[0], mark.isEnclosed ? mark.span[1] : text.length]),
        });
      if (opening?.span && opening.value) {
        // "Some say the answer is C, but that is wrong." The working that leads up to a box does not deny it.
        const from = mark.isEnclosed ? Math.max(0, mark.start - 5) : 0;
        if (!denialAt(text.slice(from), [mark.start - from, opening.span[1] - from], prompt)) add(opening);
      } else if (opening && isLabel && (kind.isOpen || (found.length > 0 && !kind.isWorkedOut))) add(opening);
      else if (!mark.isWeak && found.length === 0) add(opening ?? this.within(mark));
    }
    return found.map((each) => ({ ...each, ...qualifiersOf(text, each.mark) }));
  }

  /** A marked list is read whole. A loose one may be a review of the other options, unless the cue is a plural. */
  private withList(reading: Reading<Value>, [start, end]: TextSpan): Reading<Value> {
    const list = this.kind.readList?.(
      this.text.slice(start, Math.min(end, start + LONGEST_LIST)),
      /\n\W*$/.test(this.text.slice(Math.max(0, start - 10), start)),
    );
    if (!list) return reading;
    if (list.isLoose && !/answers|options|choices/i.test(reading.source)) return { ...reading, isGuess: true };
    return { value: list.value, span: [start, start + list.span[1]], source: reading.source, isGuess: list.isGuess };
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
    return isStep ? undefined : this.withList({ ...last, source: "on a line of its own" }, [last.span[0], text.length]);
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
  if (field)
    return { ...found, span: field.span, source: 'under the key "answer"', isGuess: found.isGuess || field.hasRival };
  return { span: span && text !== written ? unfoldSpan(written, readable, span) : span, ...found };
}

/** `expected` and `told` are as a verdict's detail names them. */
type Finding = Pick<Verdict, "passed" | "read"> & { expected: string; told: string; strict?: boolean };

/** The verdict on a reading. With `strict`, only an answer that was read can pass. */
export function verdictOn({ span, source, isGuess, other }: Reading<unknown>, finding: Finding): Verdict {
  const { expected, told, read, strict } = finding;
  const passed = finding.passed && !(strict && isGuess);
  const found = `${isGuess ? "guessed" : "read"} ${told} ${source}`.trim();
  return Object.assign(
    verdict(passed, `expected ${expected}, ${found}${strict && isGuess ? ', but "strict" takes no guess' : ""}`),
    {
      read: strict && isGuess ? undefined : read,
      marks: passed || !span ? undefined : [span],
      guessed: (isGuess && !strict) || undefined,
      unreadable: (strict && isGuess) || !span || (other !== undefined && !read) || undefined,
    },
  );
}
