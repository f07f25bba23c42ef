/** A run as its reviews have it. What is stored never changes. */

import { getOrInsertComputed, shake } from "radashi";
import { type Notify, type Run, readLines, type TrialRecord } from "../../../eval.ts";
import { correctRun, judgesVerdict } from "./correction.ts";
import { historyOf } from "./questions.ts";
import { findSamples, type Progress, progressOf, type Sample } from "./samples.ts";
import { type Review, type Reviews, standing, subjectOf, versionOf } from "./store.ts";

declare module "../../../eval.ts" {
  interface Run {
    /** By model: a review that was begun, and has answers left. */
    underReview?: Map<string, Progress>;
    /** The models that a search ruled out, on misses of which reviews have since passed some. */
    reopened?: string[];
  }
}

export const OVERRULED = "Overruled in review. ";

export const checkersVerdict = ({ review, passed }: { review?: { was: boolean }; passed?: boolean | null }) =>
  review?.was ?? passed === true;

function withVerdict(record: TrialRecord, passed: boolean, review: TrialRecord["review"]): TrialRecord {
  if (passed === record.passed) return { ...record, review };
  const detail = record.check_detail ?? "";
  return {
    ...record,
    review,
    passed,
    status: record.refusal ? record.status : passed ? "pass" : "fail",
    score: Number(passed),
    check_detail: passed === checkersVerdict(record) ? detail.replace(OVERRULED, "") : OVERRULED + detail,
  };
}

/** Whoever stood in for a judge did not see a free check that was added later, and so has not overruled it. */
function isInForce({ passed, sample, task }: Review, record: TrialRecord): boolean {
  const failsOutright = judgesVerdict(record) === null && !checkersVerdict(record);
  return passed !== null && !(failsOutright && sample && task !== versionOf(record));
}

/** `lines` are those of reviews.jsonl on this answer. An exported record may bring a review of its own. */
function withReview(record: TrialRecord, [line]: Review[], is_sampled: boolean): TrialRecord {
  if (!line) return record.review ? { ...record, review: { ...record.review, is_sampled } } : record;
  const was = checkersVerdict(record);
  if (!isInForce(line, record)) return withVerdict(record, was, undefined);
  const criteria_changed = line.task !== versionOf(record) || undefined;
  return withVerdict(record, line.passed === true, shake({ was, is_sampled, note: line.note, criteria_changed }));
}

/** Which of its sample's groups a record is in, and whether its review is a part of that sample. */
function placeIn({ groups, counted }: Sample, answer: string, was: boolean) {
  const group = groups[Number(was)].answers.has(answer) ? was : !was;
  return { drawn_as: group === was ? undefined : group, isSampled: counted[Number(group)].has(answer) };
}

/** An export's sample stands for its own run's trials, and not for those that a merge has added. */
function findOutgrown({ locations, records }: Run): Set<string> {
  const [models, runs] = [new Set<string>(), new Map<string, string>()];
  for (const record of locations.length > 1 ? records() : []) {
    const { model, review, credit, run_id } = record;
    if (judgesVerdict(record) === null || review?.is_sampled === false) continue;
    if ((!review && credit === undefined) || getOrInsertComputed(runs, model, () => run_id) !== run_id)
      models.add(model);
  }
  return models;
}

/** A search knew the reviews that were there when it ran. A rescore and a merge do not tell when that was. */
function reopen(run: Run, reviews: Reviews): Run {
  const { goals, started_at, changes } = run.info;
  const ruledOut = new Set(
    goals?.filter((goal) => goal.stopped_early?.reason === "cannot clear").map(({ model }) => model),
  );
  const searchedAt = changes || run.locations.length > 1 ? 0 : Date.parse(started_at);
  const reopened = new Set<string>();
  for (const record of ruledOut.size > 0 ? run.records() : []) {
    const line = ruledOut.has(record.model) && record.passed && reviews.get(subjectOf(record).answer)?.[0];
    if (line && !checkersVerdict(record) && Date.parse(line.date) > searchedAt) reopened.add(record.model);
  }
  if (reopened.size === 0) return run;
  const open = goals?.map((goal) => (reopened.has(goal.model) ? { ...goal, stopped_early: undefined } : goal));
  return { ...run, info: { ...run.info, goals: open }, reopened: [...reopened] };
}

export function applyReviews(run: Run, history: Reviews): Run {
  const [reviews, outgrown] = [standing(history), findOutgrown(run)];
  const all = reviews.size > 0 ? findSamples(run, reviews) : [];
  const samples = new Map([...all].filter(([, { drawn }]) => drawn.length > 0));
  const revised = (record: TrialRecord): TrialRecord => {
    if (record.passed === null) return record;
    const [{ answer }, was, sample] = [subjectOf(record), judgesVerdict(record), samples.get(record.model)];
    const isExported = record.review?.is_sampled === true && !outgrown.has(record.model);
    const { drawn_as, isSampled } =
      sample && was !== null ? placeIn(sample, answer, was) : { drawn_as: record.drawn_as, isSampled: isExported };
    const placed = drawn_as === record.drawn_as ? record : { ...record, drawn_as };
    return withReview(placed, history.get(answer) ?? [], was !== null && isSampled);
  };
  function* records(): Generator<TrialRecord> {
    for (const record of run.records()) yield revised(record);
  }
  const underReview = new Map<string, Progress>();
  for (const [model, sample] of samples) {
    const progress = progressOf(model, sample, reviews);
    if (progress?.left) underReview.set(model, progress);
  }
  return correctRun(reopen({ ...run, records, underReview }, reviews));
}

/** Parses no line, since nearly every file has none. */
function holdsReviews(location: string): boolean {
  for (const { text } of readLines(location)) if (/"review"\s*:\s*\{/.test(text)) return true;
  return false;
}

export function withReviews(run: Run, notify: Notify): Run {
  const history = historyOf(run, notify);
  return history.size > 0 || run.locations.some(holdsReviews) ? applyReviews(run, history) : run;
}
