/**
 * Which answers to review, and which reviews are a random sample. A group's answers stand in a seeded order, and its
 * sample is the start of that order. Answers that join the group later fall anywhere in it, so they show up as gaps.
 */

import { sort } from "d3-array";
import { getOrInsertComputed, unique } from "radashi";
import type { Profile, Run, TrialRecord } from "../../../eval.ts";
import { digest, hash } from "../../../eval.ts";
import { judgesVerdict } from "./correction.ts";
import { answerKey, type Review, type Reviews, subjectOf } from "./store.ts";

export const DEFAULT_COUNT = 40;
/** Each group gets at least this share of the reviews. */
const LEAST_SHARE = 1 / 4;
/** A sample is a random one only if this share of it stands at the start of the order. */
const UNBROKEN_SHARE = 4 / 5;
/** The order of showing is shuffled within this many answers a model, so that any start of it holds every group. */
const BLOCK = 20;

/** The distinct answers of one model that the judges passed, or those that they failed. */
export interface Group {
  seed: string;
  answers: Set<string>;
  /** What each answer is ordered by: a name that outlasts its task's version, and the one that 0.2.0 used. */
  names?: Map<string, string[]>;
}
export type Groups = [failed: Group, passed: Group];

/** From the model's slug, which a new handle, another machine and an export all leave as it is. */
export const seedOf = ({ model }: Profile, was: boolean) => hash([model, was]).slice(0, 12);

/** An answer's verdict and its key in an earlier run, if it was there. */
export type Earlier = (record: TrialRecord, profile: Profile) => { was: boolean; answer: string } | undefined;

/** By name, each model that has a judged or guessed trial. */
export function findGroups({ info, records }: Run, earlier?: Earlier): Map<string, Groups> {
  const profiles = new Map(info.contestants.map((profile) => [profile.name, profile]));
  const newGroups = (profile: Profile) =>
    [false, true].map((was): Group => ({ seed: seedOf(profile, was), answers: new Set(), names: new Map() })) as Groups;
  const byModel = new Map<string, Groups>();
  for (const record of records()) {
    const [was, profile] = [judgesVerdict(record), profiles.get(record.model)];
    if (was === null || !profile) continue;
    const { answer } = subjectOf(record);
    const drawn = earlier?.(record, profile) ?? { was, answer };
    const { answers, names } = getOrInsertComputed(byModel, profile.name, () => newGroups(profile))[Number(drawn.was)];
    answers.add(answer);
    names?.set(answer, [answerKey("", record), drawn.answer]);
  }
  return byModel;
}

export const sampleName = (seed: string, round: number) => `${seed}-${round}`;
export const roundOf = ({ sample }: Review) => (sample ? Number(sample.split("-")[1]) : -1);

const inSeededOrder = <Item>(items: Item[], nameOf: (item: Item) => string) =>
  sort(items, (item) => digest(nameOf(item)));

/**
 * The reviewed answers at the start of an order, or none if too many lie beyond its gaps. The few gaps that are
 * allowed can move a share by no more than about its largest standard error.
 */
function unbrokenStart(order: string[], isReviewed: (answer: string, position: number) => boolean): string[] {
  const reviewed: string[] = [];
  let length = 0;
  for (const [position, answer] of order.entries()) {
    if (!isReviewed(answer, position)) continue;
    const gaps = position + 1 - reviewed.push(answer);
    if (gaps <= Math.round(Math.sqrt(reviewed.length) / 2)) length = reviewed.length;
  }
  return length >= UNBROKEN_SHARE * reviewed.length ? reviewed.slice(0, length) : [];
}

/** One attempt to sample a group. Answers that were reviewed for any other reason are known, and no part of it. */
function openRound(group: Group, round: number, reviews: Reviews, naming = 0) {
  const sample = sampleName(group.seed, round);
  const isOpen = (answer: string) => reviews.get(answer)?.some((review) => review.sample === sample) !== false;
  const nameOf = (answer: string) => sample + (group.names?.get(answer)?.[naming] ?? answer);
  const order = inSeededOrder([...group.answers].filter(isOpen), nameOf);
  return { sample, order, counted: unbrokenStart(order, (answer) => reviews.has(answer)) };
}

/** The reviews of a group's answers that were drawn for its sample. */
export const drawnFor = ({ seed, answers }: Group, reviews: Reviews) =>
  [...answers].flatMap((answer) => reviews.get(answer) ?? []).filter(({ sample }) => sample?.startsWith(seed));

/** Newest first. */
const roundsBegun = (group: Group, reviews: Reviews) =>
  unique(drawnFor(group, reviews).map(roundOf)).sort((a, b) => b - a);

const bestRound = (group: Group, reviews: Reviews) =>
  roundsBegun(group, reviews)
    .flatMap((round) => [0, 1].map((naming) => openRound(group, round, reviews, naming)))
    .sort((a, b) => b.counted.length - a.counted.length)
    .at(0);

/** The answers whose reviews are a random sample of the group as it is today. */
export const randomSampleOf = (group: Group, reviews: Reviews) => new Set(bestRound(group, reviews)?.counted);

/** The round under way, unless the group has changed so much that this many answers would not close its gaps. */
function roundToDraw(group: Group, quota: number, reviews: Reviews) {
  const best = bestRound(group, reviews);
  const isDone = (answer: string, position: number) => position < quota || reviews.has(answer);
  if (best && unbrokenStart(best.order, isDone).length > 0) return best;
  return openRound(group, (roundsBegun(group, reviews).at(0) ?? -1) + 1, reviews);
}

/** A model's places in the sample. Each is for one group, or for the other once that has run out. */
function placesFor(model: string, groups: Groups, count: number, reviews: Reviews) {
  const [smaller, larger] = groups.toSorted((a, b) => a.answers.size - b.answers.size);
  const total = smaller.answers.size + larger.answers.size;
  const quotaOf = (places: number) =>
    Math.ceil(Math.max(places * LEAST_SHARE, (places * smaller.answers.size) / total));
  const queues = [
    roundToDraw(smaller, quotaOf(count), reviews),
    roundToDraw(larger, count - quotaOf(count), reviews),
  ].map(({ sample, order }) => ({ sample, rest: order.toReversed() }));
  return Array.from({ length: Math.min(count, total) }, (_, index) => ({
    model,
    name: `${model} ${index}`,
    block: Math.floor(index / BLOCK),
    queues: quotaOf(index + 1) > quotaOf(index) ? queues : queues.toReversed(),
  }));
}

/** An answer to review, and what it was drawn for. */
export interface Draw {
  model: string;
  answer: string;
  sample: string;
}

/** Up to `count` answers of each model, with those already reviewed for it, in the order in which to show them. */
export function drawSample(byModel: Map<string, Groups>, count: number, reviews: Reviews): Draw[] {
  const places = [...byModel].flatMap(([model, groups]) => placesFor(model, groups, count, reviews));
  const draws = new Map<string, Draw>();
  for (const { model, queues } of inSeededOrder(places, ({ name }) => name).sort((a, b) => a.block - b.block)) {
    for (const { sample, rest } of queues) {
      // An answer that two models gave, or that a judge both passed and failed, is shown once.
      const isTaken = (answer: string) => (draws.get(answer)?.sample ?? sample) !== sample;
      while (rest.length > 0 && isTaken(rest[rest.length - 1])) rest.pop();
      const answer = rest.pop();
      if (answer === undefined) continue;
      draws.set(answer, { model, answer, sample });
      break;
    }
  }
  return [...draws.values()];
}
