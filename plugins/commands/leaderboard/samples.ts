/** A random sample of reviews stands only for the results that it was drawn from. A board may hold several. */

import { group } from "d3-array";
import type { TrialRecord } from "../../../eval.ts";
import { hash } from "../../../eval.ts";
import { keyOf, type Result } from "./results.ts";

const isJudged = ({ rulings, guessed, passed }: Result) => Boolean(rulings || guessed) && passed !== null;

/**
 * Names the sample on the results of a run that reviews have corrected. It takes over the name of a published sample
 * that it covers, so that few lines change, and leaves alone one of which it only reuses a part.
 */
export function withSample(results: Result[], published: Result[]): Result[] {
  const own = new Map(results.filter(isJudged).map((result) => [keyOf(result), result]));
  const named = published.filter(({ sample }) => sample);
  const samples = [...group(named, ({ sample }) => sample).values()].sort((a, b) => b.length - a.length);
  const isReused = (result: Result) => own.get(keyOf(result))?.timestamp === result.timestamp;
  if (samples.some((members) => members.length > own.size && members.filter(isReused).length === own.size)) {
    return results;
  }
  const covered = samples.find((members) => members.every((result) => own.has(keyOf(result))));
  const sample =
    covered?.[0].sample ?? hash([...own].map(([key, { timestamp }]) => key + timestamp).sort()).slice(0, 8);
  return results.map((result) => (isJudged(result) ? { ...result, sample } : result));
}

/**
 * For one model, the group of each judged result. Those that no sample was drawn from join the largest one, while
 * they are as few as the gaps that a run's sample may have. With more, they form a group with no review.
 */
export function groupsFor(results: Result[]): (record: TrialRecord, was: boolean) => string | undefined {
  const judged = results.filter(isJudged);
  const nameOf = ({ sample }: { sample?: string }, was: unknown) => `${sample} ${was}`;
  const groupOf = (result: Result) => nameOf(result, result.drawn_as ?? result.review?.was ?? result.passed);
  const sampled = judged.filter(({ review }) => review?.is_sampled);
  const drawnFrom = group(sampled, groupOf);
  const others = judged.filter((result) => !result.review && !drawnFrom.has(groupOf(result)));
  const areFew = sampled.length > 0 && others.length <= judged.length / (2 * Math.sqrt(sampled.length));
  const [largest] = [...group(sampled, ({ sample }) => sample).values()].sort((a, b) => b.length - a.length);
  return (record, was) => {
    const own = nameOf(record as { sample?: string }, was);
    return areFew ? [own, nameOf(largest[0], was)].find((name) => drawnFrom.has(name)) : own;
  };
}
