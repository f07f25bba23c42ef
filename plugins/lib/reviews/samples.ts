/**
 * Each model's random sample. It keeps the groups that it was drawn from when new criteria or another judge change the
 * verdicts: it is random only within those, and a judge that was tuned on it would look better on it than it is.
 */

import { max, sum } from "d3-array";
import memoize from "memoize";
import { getOrInsertComputed, noop } from "radashi";
import type { Profile, Run, TrialRecord } from "../../../eval.ts";
import { openRun } from "../runs/folders.ts";
import { judgesVerdict } from "./correction.ts";
import { runsHolding } from "./questions.ts";
import type { Earlier, Groups } from "./sampling.ts";
import { DEFAULT_COUNT, drawnFor, drawSample, findGroups, randomSampleOf } from "./sampling.ts";
import { answerKey, type Review, type Reviews, subjectOf } from "./store.ts";

/** How many runs before a review are searched for the one that it was drawn from. */
const RUNS_SEARCHED = 10;

export interface Sample {
  groups: Groups;
  /** The reviews that were drawn for it, and by group the answers whose reviews are a random sample today. */
  drawn: Review[];
  counted: Set<string>[];
}

const keyOf = (record: TrialRecord, profile?: Profile) => `${profile?.model} ${answerKey("", record)}`;
const sizeOf = ({ counted }: Sample) => sum(counted, ({ size }) => size);

/** A stored run's judged answers. A judge may have both passed and failed one. */
const verdictsIn = memoize(
  (folder: string) => {
    const { info, records } = openRun(folder, noop);
    const verdicts = new Map<string, { answer: string; given: Set<boolean> }>();
    for (const record of records()) {
      const [was, profile] = [judgesVerdict(record), info.contestants.find(({ name }) => name === record.model)];
      const start = () => ({ answer: subjectOf(record).answer, given: new Set<boolean>() });
      if (was !== null) getOrInsertComputed(verdicts, keyOf(record, profile), start).given.add(was);
    }
    return verdicts;
  },
  { maxAge: 60_000 },
);

/** The first of these runs that holds an answer tells its verdict. Shards each hold a part. */
const asIn =
  (folders: string[]): Earlier =>
  (record, profile) => {
    const [key, was] = [keyOf(record, profile), judgesVerdict(record) === true];
    const found = folders.map((folder) => verdictsIn(folder).get(key)).find(Boolean);
    return found && { answer: found.answer, was: found.given.has(was) ? was : !was };
  };

/** For each model that has a judged or guessed trial. */
export function findSamples(run: Run, reviews: Reviews): Map<string, Sample> {
  const sampleOf = (groups: Groups): Sample => ({
    groups,
    // A review stays with its answer, which may have gone over to the other group.
    drawn: groups.flatMap(({ seed }) => groups.flatMap(({ answers }) => drawnFor({ seed, answers }, reviews))),
    counted: groups.map((group) => randomSampleOf(group, reviews)),
  });
  const samples = new Map(Array.from(findGroups(run), ([model, groups]) => [model, sampleOf(groups)]));
  const isBroken = (sample: Sample) => sizeOf(sample) < new Set(sample.drawn.map(({ answer }) => answer)).size;
  const lines = [...samples.values()].filter(isBroken).flatMap(({ drawn }) => drawn);
  const lastReview = max(lines, ({ date }) => Date.parse(date));
  const folders = runsHolding(new Set(lines.map(({ task }) => task)), lastReview).slice(0, RUNS_SEARCHED);
  for (let depth = 1; depth <= folders.length && [...samples.values()].some(isBroken); depth++) {
    for (const [model, groups] of findGroups(run, asIn(folders.slice(0, depth).reverse()))) {
      const sample = sampleOf(groups);
      if (sizeOf(sample) > sizeOf(samples.get(model) as Sample)) samples.set(model, sample);
    }
  }
  return samples;
}

/** How far a model's review has come, if it was begun. `isStated` says that the reviewer chose its size. */
export function progressOf(model: string, sample: Sample, reviews: Reviews, most = Number.POSITIVE_INFINITY) {
  if (sizeOf(sample) === 0) return undefined;
  const stated = max(sample.drawn, ({ of }) => of);
  const count = Math.min(most, stated ?? DEFAULT_COUNT);
  const draws = drawSample(new Map([[model, sample.groups]]), count, reviews);
  const left = draws.filter(({ answer }) => !reviews.has(answer)).length;
  return { count, size: draws.length, left, isStated: stated !== undefined };
}
export type Progress = NonNullable<ReturnType<typeof progressOf>>;
