/** Whether a model meets the requirements, and which is the pick. It is all data: studies/headline.ts words it. */

import { rollup, sum } from "d3-array";
import { pick } from "radashi";
import type { Interval, ModelSummary, Ranked, Report, Tally } from "../../eval.ts";
import { byCost, clampInterval, isPresent, Units, wilsonInterval, Z_95 } from "../../eval.ts";
import type { Requirement } from "./requirements.ts";
import { appliesTo, requirementsOf } from "./requirements.ts";
import type { Gaps } from "./runs/coverage.ts";
import { findGaps, goalsOf } from "./runs/coverage.ts";
import { moreTasks, quantileForPickOf } from "./statistics.ts";

type Standing = "clears" | "below" | "unproven" | null;

/** One model against one requirement. */
export interface RequirementResult extends Pick<Requirement, "name" | "bar"> {
  rate: number | null;
  ci: Interval | null;
  verdict: Standing;
}

/** How a random sample of reviews has corrected a model's rate. */
export interface Correction {
  /** The effective size of its verdicts, and the variance that the correction adds. */
  size: number;
  variance: number;
  /** Each group that is not reviewed in full: its share of the rate, the share that passed, and its sample's worth. */
  groups: { weight: number; share: number; size: number }[];
  /** Those groups' shares of the rate on some of the tasks. */
  weightsIn(tasks: Set<string>): number[];
}

declare module "../../eval.ts" {
  interface RunOptions {
    failUnder?: number;
  }
  interface RunInfo {
    /** How many models and variants have answered these tasks in the workspace. */
    tried?: number;
    /** The prompts were changed after a run on the dev split, which this run includes. */
    tuned?: boolean;
  }
  interface ModelSummary extends Pick<Gaps, "stopped_early"> {
    stale: number;
    of_unfinished_run: number;
    requirements: RequirementResult[];
    verdict: Standing;
    tasks_to_clear: number | null;
  }
  interface Summary {
    bar: number;
    pick: string | null;
  }
  interface Run {
    /** By model. */
    corrections?: Map<string, Correction>;
    /** By model and task: the passes that reviews of judges have added, less those that they took away. */
    overruled?: Map<string, number>;
    /** By model: why it could not be a proven pick, whatever its figures. */
    doubts?: Map<string, string[]>;
  }
  interface Plan {
    /** The models that answer every task, also in a search. */
    inFull?: string[];
  }
  interface Findings {
    /** Why the pick is not proven. */
    doubts?: string[];
  }
}

export const correctionOf = ({ run, profile }: Tally) => run.corrections?.get(profile.name);

/** A rate, its effective size, and the number of units behind it. */
type RateEstimate = { rate: number; size: number; units: number } & Partial<Pick<Correction, "groups">>;

/** Adds up the distances to each part's own Wilson limits: Zou and Donner's MOVER. */
export function intervalOf({ rate, size, groups = [] }: RateEstimate, quantile = Z_95): Interval {
  const parts = [{ weight: 1, share: rate, size }, ...groups];
  const [below, above] = [0, 1].map((side) =>
    Math.hypot(
      ...parts.map(({ weight, share, size }) => weight * (share - wilsonInterval(share, size, quantile)[side])),
    ),
  );
  return clampInterval(rate - below, rate + above, 0);
}

/** How to count what is not known. */
interface Counting {
  /** What a model lacks, with the outcome to assume for that and for its errors. */
  lacking?: { gaps: Gaps; outcome: 0 | 1 };
  /** A task's passes, in place of those that reviews have corrected. */
  creditOf?(task: string): number;
}

/** By task: its answers that came in time, and those whose time is known. */
function timesOf({ times }: Tally, withinS: number): Map<string, [good: number, all: number]> {
  const countOf = (own: Tally["times"]): [number, number] => [
    sum(own, ({ seconds, timed_out_s = 0 }) => Number(seconds + timed_out_s <= withinS)),
    own.length,
  ];
  return rollup(times, countOf, ({ task }) => task);
}

function estimateOf(
  tally: Tally,
  requirement: Requirement,
  { lacking, creditOf }: Counting = {},
): RateEstimate | undefined {
  const tasks = tally.run.tasks.filter((task) => appliesTo(requirement, task));
  const times = requirement.withinS ? timesOf(tally, requirement.withinS) : undefined;
  const units = Units.of(tasks, ({ id, is_graded }) => {
    const cell = tally.cells.get(id);
    const [good, known] = times ? (times.get(id) ?? [0, 0]) : [creditOf?.(id) ?? cell?.credit ?? 0, cell?.scored ?? 0];
    const errors = lacking && cell ? tally.openErrorsIn(cell) : 0;
    const missing = lacking && (is_graded || times) ? lacking.gaps.missingOn(id) : 0;
    // An error is among the scored trials, but has no time.
    const all = known + missing + (times ? errors : 0);
    return all > 0 ? [(good + (lacking?.outcome ?? 0) * (errors + missing)) / all, all] : undefined;
  });
  if (units.rate === null) return undefined;
  const plain = { rate: units.rate, size: units.effectiveSize(), units: units.list.length };
  const correction = times || creditOf ? undefined : correctionOf(tally);
  if (!correction) return plain;
  if (requirement.category === undefined) return { ...plain, ...pick(correction, ["size", "groups"]) };
  const weights = correction.weightsIn(new Set(tasks.map(({ id }) => id)));
  const groups = correction.groups.map((each, index) => ({ ...each, weight: weights[index] }));
  return { ...plain, size: tally.units(tasks, "passed").effectiveSize(), groups };
}

/** About how many more tasks would lift the interval over the bar, if the rate holds. */
function tasksToClearBar({ rate, size, units }: RateEstimate, bar: number, quantile = Z_95): number | null {
  return rate - bar < 1e-9 ? null : moreTasks(units, (quantile ** 2 * bar * (1 - bar)) / (rate - bar) ** 2 / size);
}

function verdictAt(bar: number, estimate?: RateEstimate): Standing {
  if (!estimate) return null;
  const [low, high] = intervalOf(estimate);
  return low >= bar ? "clears" : high < bar ? "below" : "unproven";
}

export const reaches = (tally: Tally, requirement: Requirement) =>
  (estimateOf(tally, requirement)?.rate ?? -1) >= requirement.bar;

export const clears = (tally: Tally, requirement: Requirement) =>
  verdictAt(requirement.bar, estimateOf(tally, requirement)) === "clears";

/** The verdict that holds whether the trials which have no answer would all have passed or all have failed. */
function sureVerdict(tally: Tally, requirement: Requirement, gaps: Gaps): Standing {
  const [worst, best] = ([0, 1] as const).map((outcome) =>
    verdictAt(requirement.bar, estimateOf(tally, requirement, { lacking: { gaps, outcome } })),
  );
  return worst === best && gaps.isAllListed ? worst : null;
}

/** A model is as good as its worst requirement. */
const WORST_FIRST: Standing[] = ["below", null, "unproven", "clears"];

/** Where a model stands against the requirements. `stale` counts its answers that are under an old verdict. */
export function standingOf(tally: Tally, stale = 0) {
  const gaps = findGaps(tally);
  const { missing, stopped_early } = gaps;
  const errors = sum(tally.cells.values(), (cell) => tally.openErrorsIn(cell));
  const incomplete = !stopped_early && errors + missing + stale > 0;
  const needed: (number | null)[] = [];
  const requirements = requirementsOf(tally.run).map((requirement): RequirementResult => {
    const { name, bar } = requirement;
    // A few trials, chosen by a search, are no score.
    const estimate = stopped_early ? undefined : estimateOf(tally, requirement);
    if (!estimate) return { name, bar, rate: null, ci: null, verdict: null };
    const verdict = !incomplete ? verdictAt(bar, estimate) : stale > 0 ? null : sureVerdict(tally, requirement, gaps);
    if (verdict === "unproven") needed.push(tasksToClearBar(estimate, bar));
    return { name, bar, rate: estimate.rate, ci: intervalOf(estimate), verdict };
  });
  const verdict = WORST_FIRST.find((each) => requirements.some((own) => own.verdict === each)) ?? null;
  return {
    ...{ missing, incomplete, stopped_early, requirements, verdict },
    ...(stopped_early && { score: null, rubric_mean: null }),
    pass_rate: requirements[0].rate,
    ci: requirements[0].ci,
    tasks_to_clear: verdict === "unproven" && needed.every(isPresent) ? Math.max(...needed) : null,
  };
}

/** Best first: each interval is above its bar, or only each rate is, or neither. */
export const LEVELS = ["clears", "reaches", "below"] as const;
export type Level = (typeof LEVELS)[number];

export const isReached = ({ rate, bar }: RequirementResult) => rate !== null && rate >= bar;

export const levelOf = (
  { verdict, requirements }: Pick<ModelSummary, "verdict" | "requirements">,
  _?: unknown,
): Level => (verdict === "clears" ? "clears" : requirements.every(isReached) ? "reaches" : "below");

/** Made-up figures never outrank measured ones. */
export function realIfAny(ranking: Ranked[]): Ranked[] {
  const real = ranking.filter(({ model }) => !model.simulated);
  return real.length > 0 ? real : ranking;
}

/**
 * The cheapest model that clears every requirement, else the cheapest complete one whose rates reach them. A model with
 * errors clears only if it does so with all of them counted as 0.
 */
export function choosePick(ranking: Ranked[]) {
  const complete = realIfAny(ranking).filter(
    ({ model }) => model.ci && (!model.incomplete || (model.missing === 0 && model.verdict === "clears")),
  );
  const reaching = complete.filter(({ model }) => levelOf(model) !== "below").sort((a, b) => byCost(a.model, b.model));
  const priced = reaching.filter(({ model }) => model.cost_per_trial_usd !== null);
  return { complete, reaching, pick: priced.find(({ model }) => model.verdict === "clears") ?? priced.at(0) };
}

export const pickIn = (ranking: Ranked[], { summary }: Report) =>
  ranking.find(({ model }) => model.name === summary.pick);

/** The pick is chosen among all that were tried, in this run or before it. */
const countRivals = (ranking: Ranked[]) => Math.max(realIfAny(ranking).length, ranking[0]?.tally.run.info.tried ?? 0);

/** The requirements that a model's figures do not prove, once the number of its rivals is allowed for. */
function findUnproven(tally: Tally, ranking: Ranked[], creditOf?: Counting["creditOf"]) {
  const [quantile, lacking] = [quantileForPickOf(countRivals(ranking)), { gaps: findGaps(tally), outcome: 0 as const }];
  return requirementsOf(tally.run).flatMap((requirement) => {
    const estimate = estimateOf(tally, requirement, { lacking, creditOf });
    if (estimate && intervalOf(estimate, quantile)[0] >= requirement.bar) return [];
    const needsReviews = !requirement.withinS && correctionOf(tally)?.variance;
    return {
      requirement,
      moreTasks: estimate && !needsReviews ? tasksToClearBar(estimate, requirement.bar, quantile) : null,
    };
  });
}

/** Whether its figures would prove it with only these passes, by task. */
export const isProvenOn = (tally: Tally, ranking: Ranked[], creditOf: (task: string) => number) =>
  findUnproven(tally, ranking, creditOf).length === 0;

/** What a pick's own figures lack for a proof, if anything. */
export function shortfallOf({ tally }: Ranked, ranking: Ranked[]) {
  const unproven = findUnproven(tally, ranking);
  return unproven.length > 0 ? { rivals: countRivals(ranking), unproven } : undefined;
}

/** A search stopped it against the pick of that day. A review or a new price may since have changed the pick. */
export function isReopened({ model, tally }: Ranked, pick?: ModelSummary): boolean {
  const searched = tally.run.info.search?.models.find(({ name }) => name === model.name);
  // One that may reach the bar is out only for as long as another clears it.
  if (model.stopped_early === "cannot clear")
    return searched?.ruled_out?.is_below === false && pick?.verdict !== "clears";
  if (model.stopped_early !== "costs more") return false;
  const bound = goalsOf(tally.run).findLast((goal) => goal.model === model.name && goal.cost_bound)?.cost_bound;
  const repricing =
    bound?.mean_usd && model.cost_per_trial_usd !== null ? model.cost_per_trial_usd / bound.mean_usd : 1;
  // The margin is for rounding, as the search takes its means task by task.
  return !pick || (bound !== undefined && 1.02 * bound.least_usd * repricing < Number(pick.cost_per_trial_usd));
}

/** The models that could still be the answer: not finished, not ruled out, and not known to cost more. */
export function findOpen(ranking: Ranked[], pick?: ModelSummary): Ranked[] {
  const isOpen = (model: ModelSummary) => model.incomplete && model.verdict !== "below";
  const mayWin = (model: ModelSummary) =>
    pick?.verdict !== "clears" || model.cost_per_trial_usd === null || byCost(model, pick) < 0;
  return realIfAny(ranking).filter(
    (each) => (each.model !== pick && isOpen(each.model) && mayWin(each.model)) || isReopened(each, pick),
  );
}
