/** reviews.jsonl: one line for each verdict that a person gave. Lines are only added, so two files merge by joining. */

import fs from "node:fs";
import { group } from "d3-array";
import { noop } from "radashi";
import { z } from "zod";
import type { Notify, Run, TrialRecord } from "../../../eval.ts";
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
  task: z.string(),
  answer: z.string(),
  passed: z.boolean(),
  note: z.string().optional(),
  /** The random sample that it was drawn for, with its round. An answer that was singled out has none. */
  sample: z
    .string()
    .regex(/^[\da-f]+-\d{1,3}$/, "is not a sample's name")
    .optional(),
  date: z.string().refine((date) => Date.parse(date) >= 0, "is not a date"),
});
export type Review = z.infer<typeof ReviewSchema>;

/** By answer, its reviews. The newest comes first, and counts. */
export type Reviews = Map<string, Review[]>;

/** Featherbench's records do not say which version of a task they answer. */
export const versionOf = ({ task, task_hash }: Pick<TrialRecord, "task" | "task_hash">) =>
  task_hash || hash(task).slice(0, 12);

/** What a review belongs to. No id, handle or judge is part of it, so it outlives a change to any of them. */
export function subjectOf(record: TrialRecord): Pick<Review, "task" | "answer"> {
  const { prompt_hash, text, tool_calls, earlier_turns = [] } = record;
  const task = versionOf(record);
  return { task, answer: hash([task, prompt_hash, text, tool_calls, earlier_turns]).slice(0, 20) };
}

export function indexReviews(lines: Review[]): Reviews {
  const newestFirst = lines.toReversed().sort((a, b) => Date.parse(b.date) - Date.parse(a.date));
  return group(newestFirst, ({ answer }) => answer);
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

export function readReviews(notify: Notify = noop): Reviews {
  const { bytes, isTorn } = readWholeLines();
  const lines = bytes.toString().split("\n");
  if (isTorn) notify(`${REVIEWS_FILE}:${lines.length}: skipped a torn last line`);
  const faults: string[] = [];
  const reviews = lines.flatMap((line, index) => {
    if (line.trim() === "" || CONFLICT_MARKER.test(line.trim())) return [];
    return collect(faults, () => parseReview(line.trim(), () => `${REVIEWS_FILE}:${index + 1}`)) ?? [];
  });
  throwIfAny(faults);
  return indexReviews(reviews);
}

/** Whether an earlier review already says all that this one does. */
export const repeats = (review: Omit<Review, "date">, earlier?: Review) =>
  earlier?.passed === review.passed && (earlier.note ?? "") === (review.note?.trim() ?? "");

/** Adds the reviews that say something new, and returns them. */
export function saveReviews(given: Omit<Review, "date">[]): Review[] {
  const known = readReviews();
  const added = given.flatMap((review): Review[] => {
    const { task, answer, passed, note, sample } = review;
    const earlier = known.get(answer) ?? [];
    if (repeats(review, earlier[0]) && (!sample || earlier.some((each) => each.sample === sample))) return [];
    // It must count even if the review that it changes came from a clock that is ahead.
    const date = new Date(Math.max(Date.now(), earlier[0] ? Date.parse(earlier[0].date) + 1 : 0)).toISOString();
    return [{ task, answer, passed, note: note?.trim() || undefined, sample, date }];
  });
  if (added.length === 0) return added;
  const { bytes, isTorn } = readWholeLines();
  if (isTorn) fs.truncateSync(REVIEWS_FILE, bytes.length);
  const opening = bytes.length > 0 && bytes.lastIndexOf("\n") < bytes.length - 1 ? "\n" : "";
  fs.appendFileSync(REVIEWS_FILE, opening + added.map((review) => `${JSON.stringify(review)}\n`).join(""));
  return added;
}

/** Gives one trial a person's verdict. It is a known outcome, and says nothing of the trials that were not reviewed. */
export function overrule(
  run: Run,
  { model, task, trial }: Pick<TrialRecord, "model" | "task" | "trial">,
  passed: boolean,
  note?: string,
): void {
  const named = `trial ${trial} of ${quote(task)} by ${quote(model)}`;
  for (const record of run.records()) {
    if (record.model !== model || record.task !== task || record.trial !== trial) continue;
    if (record.passed === null) throw new InputError(`${named} has no verdict to overrule (${record.status})`);
    saveReviews([{ ...subjectOf(record), passed, note }]);
    return;
  }
  throw new InputError(`${run.info.run_id} has no ${named}`);
}
