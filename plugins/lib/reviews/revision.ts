/** A run as its reviews have it. What is stored never changes. */

import { getOrAdd, type Notify, type Run, readLines, type TrialRecord, withoutUnset } from "../../../eval.ts";
import { correctRun, judgesVerdict } from "./correction.ts";
import { findGroups, randomSampleOf, roundsBegun } from "./sampling.ts";
import { type Review, type Reviews, readReviews, subjectOf, versionOf } from "./store.ts";

const OVERRULED = "Overruled in review. ";

const tasksOf = (reviews: Reviews) => new Set(Array.from(reviews.values(), ([{ task }]) => task));

function withVerdict(record: TrialRecord, { passed, note }: Pick<Review, "passed" | "note">, is_sampled: boolean) {
  const was = record.review?.was ?? record.passed === true;
  const review = withoutUnset({ was, is_sampled, note });
  if (passed === record.passed) return { ...record, review };
  const detail = record.check_detail ?? "";
  return {
    ...record,
    review,
    passed,
    status: record.refusal ? record.status : passed ? "pass" : "fail",
    score: Number(passed),
    check_detail: passed === was ? detail.replace(OVERRULED, "") : OVERRULED + detail,
  } satisfies TrialRecord;
}

/** By model, the random samples of its failed and its passed answers, if this workspace has begun either. */
function findSamples(run: Run, reviews: Reviews): Map<string, Set<string>[]> {
  const begun = [...(reviews.size > 0 ? findGroups(run) : [])].filter(([, groups]) =>
    groups.some((group) => roundsBegun(group, reviews).length > 0),
  );
  return new Map(begun.map(([model, groups]) => [model, groups.map((group) => randomSampleOf(group, reviews))]));
}

/** An export's sample stands for its own run's trials, and not for those that a merge has added. */
function findOutgrown({ locations, records }: Run): Set<string> {
  const [models, runs] = [new Set<string>(), new Map<string, string>()];
  for (const record of locations.length > 1 ? records() : []) {
    const { model, review, credit, run_id } = record;
    if (judgesVerdict(record) === null || review?.is_sampled === false) continue;
    if ((!review && credit === undefined) || getOrAdd(runs, model, () => run_id) !== run_id) models.add(model);
  }
  return models;
}

export function applyReviews(run: Run, reviews: Reviews): Run {
  const [samples, outgrown] = [findSamples(run, reviews), findOutgrown(run)];
  const reviewedTasks = tasksOf(reviews);
  const revised = (record: TrialRecord): TrialRecord => {
    if (record.passed === null || !(record.review || reviewedTasks.has(versionOf(record)))) return record;
    const { answer } = subjectOf(record);
    const verdict = reviews.get(answer)?.[0] ?? (record.review && { passed: record.passed, note: record.review.note });
    if (!verdict) return record;
    const [was, own] = [judgesVerdict(record), samples.get(record.model)];
    const isSampled = own ? own[Number(was)].has(answer) : record.review?.is_sampled && !outgrown.has(record.model);
    return withVerdict(record, verdict, was !== null && isSampled === true);
  };
  function* records(): Generator<TrialRecord> {
    for (const record of run.records()) yield revised(record);
  }
  return correctRun({ ...run, records });
}

/** Parses no line, since nearly every file has none. */
function holdsReviews(location: string): boolean {
  for (const { text } of readLines(location)) if (/"review"\s*:\s*\{/.test(text)) return true;
  return false;
}

export function withReviews(run: Run, notify: Notify): Run {
  const reviews = readReviews(notify);
  const reviewedTasks = tasksOf(reviews);
  const mayApply = run.tasks.some(({ id, hash }) => reviewedTasks.has(versionOf({ task: id, task_hash: hash })));
  return mayApply || run.locations.some(holdsReviews) ? applyReviews(run, reviews) : run;
}
