/** reviews.jsonl: one line for each verdict that a person gave. Lines are only added, so two files merge by joining. */

import fs from "node:fs";
import { group } from "d3-array";
import { noop } from "radashi";
import { z } from "zod";
import type { Notify, TrialRecord } from "../../../eval.ts";
import {
  collect,
  hash,
  InputError,
  isDict,
  isFile,
  MB,
  parseJson,
  quote,
  readBytes,
  throwIfAny,
  validate,
} from "../../../eval.ts";

export const REVIEWS_FILE = "reviews.jsonl";
const FILE_BYTES = 100 * MB;
const CONFLICT_MARKER = /^(<{7}|={7}|>{7}|\|{7})/;

const ReviewSchema = z.object({
  /** The task's version, criteria included, and the answer to that version. */
  task: z.string(),
  answer: z.string(),
  /** What the task's versions have in common. 0.2.0 did not store it. */
  question: z.string().optional(),
  /** Null takes back every earlier verdict, or keeps a note on an answer that has none. */
  passed: z.boolean().nullable(),
  note: z.string().optional(),
  /** The random sample that it was drawn for, with its round. An answer that was singled out has none. */
  sample: z
    .string()
    .regex(/^[\da-f]+-\d{1,3}$/, "is not a sample's name")
    .optional(),
  /** How many of the model's answers the reviewer set out to review. */
  of: z.int().positive().optional(),
  date: z.string().refine((date) => Date.parse(date) >= 0, "is not a date"),
});
export type Review = z.infer<typeof ReviewSchema>;
export type NewReview = Omit<Review, "date">;

/** By answer, its reviews. The newest comes first, and counts. */
export type Reviews = Map<string, Review[]>;

/** Featherbench's records do not say which version of a task they answer. */
export const versionOf = ({ task, task_hash }: Pick<TrialRecord, "task" | "task_hash">) =>
  task_hash || hash(task).slice(0, 12);

/** An answer to one version of its task. No id, handle or judge is part of it, so it outlives a change to those. */
export function answerKey(version: string, { prompt_hash, text, tool_calls, earlier_turns = [], state }: TrialRecord) {
  // An answer with no state keeps the key that 0.2.0 stored.
  const left = state === undefined ? [] : [state];
  return hash([version, prompt_hash, text, tool_calls, earlier_turns, ...left]).slice(0, 20);
}

export const subjectOf = (record: TrialRecord) => ({
  task: versionOf(record),
  answer: answerKey(versionOf(record), record),
});

export const newestFirst = (lines: Review[]) =>
  lines.toReversed().sort((a, b) => Date.parse(b.date) - Date.parse(a.date));

export const indexReviews = (lines: Review[]): Reviews => group(newestFirst(lines), ({ answer }) => answer);

/** Only the verdicts that have not been taken back. */
export function standing(history: Reviews): Reviews {
  const reviews: Reviews = new Map();
  for (const [answer, lines] of history) {
    const end = lines.findIndex(({ passed }) => passed === null);
    if (end !== 0) reviews.set(answer, end < 0 ? lines : lines.slice(0, end));
  }
  return reviews;
}

/** The file, apart from what a crash left of its last line. */
function readWholeLines(): { bytes: Buffer; isTorn: boolean } {
  const bytes = isFile(REVIEWS_FILE) ? readBytes(REVIEWS_FILE, FILE_BYTES) : Buffer.alloc(0);
  const end = bytes.lastIndexOf("\n") + 1;
  const last = bytes.toString("utf8", end).trim();
  const isTorn = last.startsWith("{") && !last.endsWith("}");
  return { bytes: isTorn ? bytes.subarray(0, end) : bytes, isTorn };
}

function parseReview(line: string, place: () => string): Review {
  const value = parseJson(line);
  if (isDict(value)) return validate(ReviewSchema, { value, place });
  throw new InputError(`${place()}: ${quote(line)} is not a review, which is one JSON object. Fix or delete the line.`);
}

export function readReviews(notify: Notify = noop): Review[] {
  const { bytes, isTorn } = readWholeLines();
  const lines = bytes.toString().split("\n");
  if (isTorn) notify(`${REVIEWS_FILE}:${lines.length}: skipped a torn last line`);
  const faults: string[] = [];
  const reviews = lines.flatMap((line, index) => {
    if (line.trim() === "" || CONFLICT_MARKER.test(line.trim())) return [];
    return collect(faults, () => parseReview(line.trim(), () => `${REVIEWS_FILE}:${index + 1}`)) ?? [];
  });
  throwIfAny(faults);
  return reviews;
}

/** Two notes on one answer, of which neither may be lost. */
export function joinNotes(first = "", second = ""): string {
  return first.includes(second) ? first : second.includes(first) ? second : `${first} / ${second}`;
}

/** Whether an earlier line already says all that this one does. */
export const repeats = (review: NewReview, earlier?: Review) =>
  (earlier?.passed ?? null) === review.passed && (earlier?.note ?? "") === (review.note?.trim() ?? "");

/** Adds the reviews that say something new, and returns them. */
export function saveReviews(given: NewReview[], history: Reviews): Review[] {
  const added = given.flatMap(({ task, answer, question, passed, note, sample, of }): Review[] => {
    const earlier = history.get(answer) ?? [];
    const isKnown = earlier[0]?.task === task && (!sample || earlier.some((each) => each.sample === sample));
    if (repeats({ task, answer, passed, note }, earlier[0]) && (isKnown || passed === null)) return [];
    // It must count even if the review that it changes came from a clock that is ahead.
    const date = new Date(Math.max(Date.now(), earlier[0] ? Date.parse(earlier[0].date) + 1 : 0)).toISOString();
    return [{ task, answer, question, passed, note: note?.trim() || undefined, sample, of, date }];
  });
  if (added.length === 0) return added;
  const { bytes, isTorn } = readWholeLines();
  if (isTorn) fs.truncateSync(REVIEWS_FILE, bytes.length);
  const opening = bytes.length > 0 && bytes.lastIndexOf("\n") < bytes.length - 1 ? "\n" : "";
  const text = opening + added.map((review) => `${JSON.stringify(review)}\n`).join("");
  fs.appendFileSync(REVIEWS_FILE, text, { flush: true });
  return added;
}
