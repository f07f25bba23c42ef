/** Whether a model meets the requirements, and which is the pick. It is all data: studies/headline.ts words it. */

import type { ModelSummary, Ranked, Report, Run, RunOptions, Tally } from "../../eval.ts";
import { byCost, effectiveSize, meanOf, tidy, toUnits, wilsonInterval, Z_95 } from "../../eval.ts";
import type { Gaps } from "./runs/coverage.ts";
import { findGaps, goalsOf } from "./runs/coverage.ts";
import { moreTasks, quantileForPickOf } from "./statistics.ts";

export const DEFAULT_BAR = 0.9;

declare module "../../eval.ts" {
  interface RunOptions {
    bar?: number;
    failUnder?: number;
  }
  interface ModelSummary extends Pick<Gaps, "stopped_early"> {
    stale: number;
    of_unfinished_run: number;
    verdict: "clears" | "below" | "unproven" | null;
    tasks_to_clear: number | null;
  }
  interface Summary {
    bar: number;
    pick: string | null;
  }
  interface Run {
    /** By model, once reviews have corrected its rate: its effective size, and the variance that the correction adds. */
    corrections?: Map<string, { size: number; variance: number }>;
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

export const barOf = ({ info }: Run, { bar }: RunOptions = {}) => bar ?? info.options.bar ?? DEFAULT_BAR;
export const correctionOf = ({ run, profile }: Tally) => run.corrections?.get(profile.name);

/** A rate, its effective size, and the number of units behind it. */
type RateEstimate = { rate: number; size: number; units: number };

export function estimateOf(tally: Tally, units = tally.units(tally.run.tasks)): RateEstimate | undefined {
  if (units.length === 0) return undefined;
  return { rate: tidy(meanOf(units)), size: correctionOf(tally)?.size ?? effectiveSize(units), units: units.length };
}

/** About how many more tasks would lift the interval over the bar, if the rate holds. */
function tasksToClearBar({ rate, size, units }: RateEstimate, bar: number, quantile = Z_95): number | null {
  return rate - bar < 1e-9 ? null : moreTasks(units, (quantile ** 2 * bar * (1 - bar)) / (rate - bar) ** 2 / size);
}

function verdictAt(bar: number, estimate?: RateEstimate): ModelSummary["verdict"] {
  if (!estimate) return null;
  const [low, high] = wilsonInterval(estimate.rate, estimate.size);
  return low >= bar ? "clears" : high < bar ? "below" : "unproven";
}

/** The verdict that holds whether the trials which have no answer would all have passed or all have failed. */
function sureVerdict(tally: Tally, gaps: Gaps, bar: number): ModelSummary["verdict"] {
  const [worst, best] = [0, 1].map((outcome) => {
    const units = toUnits(tally.run.tasks, ({ id, is_graded }) => {
      const { credit = 0, scored = 0, errors = 0 } = tally.cells.get(id) ?? {};
      const missing = gaps.missingOn(id);
      return is_graded && scored + missing > 0
        ? [(credit + outcome * (errors + missing)) / (scored + missing), scored + missing]
        : undefined;
    });
    return verdictAt(bar, estimateOf(tally, units));
  });
  return worst === best && gaps.isAllListed ? worst : null;
}

/** Where a model stands against the requirements. `stale` counts its answers that are under an old verdict. */
export function standingOf(tally: Tally, bar: number, stale = 0) {
  const gaps = findGaps(tally, bar);
  const { missing, stopped_early } = gaps;
  const incomplete = !stopped_early && tally.counts.errors + missing + stale > 0;
  const estimate = stopped_early ? undefined : estimateOf(tally); // A few trials, chosen by a search, are no score.
  const sure = () => (stale > 0 ? null : sureVerdict(tally, gaps, bar));
  const verdict = estimate && incomplete ? sure() : verdictAt(bar, estimate);
  return {
    ...{ missing, incomplete, stopped_early, verdict },
    ...(stopped_early && { score: null, rubric_mean: null }),
    pass_rate: estimate?.rate ?? null,
    ci: estimate ? wilsonInterval(estimate.rate, estimate.size) : null,
    tasks_to_clear: estimate && verdict === "unproven" ? tasksToClearBar(estimate, bar) : null,
  };
}

/** Best first: its interval is above the bar, or only its rate is, or neither. */
export const LEVELS = ["clears", "reaches", "below"] as const;
export type Level = (typeof LEVELS)[number];

export const levelOf = ({ verdict, pass_rate }: Pick<ModelSummary, "verdict" | "pass_rate">, bar: number): Level =>
  verdict === "clears" ? "clears" : (pass_rate ?? -1) >= bar ? "reaches" : "below";

/** Made-up figures never outrank measured ones. */
export function realIfAny(ranking: Ranked[]): Ranked[] {
  const real = ranking.filter(({ model }) => !model.simulated);
  return real.length > 0 ? real : ranking;
}

/** The cheapest complete model that clears the bar, else the cheapest whose rate reaches it. */
export function choosePick(ranking: Ranked[], bar: number) {
  const complete = realIfAny(ranking).filter(({ model }) => !model.incomplete && model.ci);
  const reaching = complete
    .filter(({ model }) => levelOf(model, bar) !== "below")
    .sort((a, b) => byCost(a.model, b.model));
  const priced = reaching.filter(({ model }) => model.cost_per_trial_usd !== null);
  return { complete, reaching, pick: priced.find(({ model }) => model.verdict === "clears") ?? priced.at(0) };
}

export const pickIn = (ranking: Ranked[], { summary }: Report) =>
  ranking.find(({ model }) => model.name === summary.pick);

/** What a pick's own figures lack for a proof, once the number of its rivals is allowed for. */
export function shortfallOf({ tally }: Ranked, ranking: Ranked[], bar: number) {
  const [estimate, rivals] = [estimateOf(tally), realIfAny(ranking).length];
  const quantile = quantileForPickOf(rivals);
  if (!estimate || wilsonInterval(estimate.rate, estimate.size, quantile)[0] >= bar) return undefined;
  return { rivals, moreTasks: correctionOf(tally)?.variance ? null : tasksToClearBar(estimate, bar, quantile) };
}

/** "Costs more" was found against the pick of that day. A review or a corrected price may since have changed it. */
export function isReopened({ model, tally }: Ranked, pick?: ModelSummary): boolean {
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
  return realIfAny(ranking).filter((each) => (isOpen(each.model) && mayWin(each.model)) || isReopened(each, pick));
}
