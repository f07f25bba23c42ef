/** Paired comparisons: of each model with the best, and for other plug-ins, of any two. */

import { pick } from "radashi";
import type { Interval, ModelSummary, Ranked, Run, RunTask, Study, Tally, Unit } from "../../eval.ts";
import {
  clampInterval,
  count,
  isRanked,
  meanOf,
  moreTasks,
  paddedMoments,
  percentile,
  realIfAny,
  totalOf,
  toUnits,
  upperQuantile,
  weightOf,
  wilsonInterval,
  Z_95,
} from "../../eval.ts";

const Z_POWER_80 = 0.8416;
const BOOTSTRAP_RESAMPLES = 2000;

/** The best is chosen after the fact, so every ordered pair counts as a comparison. */
export const quantileForBestOf = (models: number) => upperQuantile(0.05 / (models * (models - 1)));

/** Bonett and Price's interval for a mean of paired differences, which may have a `further` variance. */
export function differenceInterval(differences: Unit[], quantile = Z_95, further = 0): Interval {
  const { size, center, variance } = paddedMoments(differences, -1);
  const margin = quantile * Math.sqrt(variance / (size + 2) + further);
  return clampInterval(center - margin, center + margin, -1);
}

/** About how many more tasks would show a difference, if the gap is real. */
export function tasksToSettleDifference(differences: Unit[], quantile = Z_95): number | null {
  const [gap, [low, high]] = [meanOf(differences), differenceInterval(differences, quantile)];
  if (low > 0 || high < 0 || Math.abs(gap) < 1e-9) return null;
  const { size, variance } = paddedMoments(differences, -1);
  return moreTasks(differences.length, ((quantile + Z_POWER_80) ** 2 * variance) / gap ** 2 / size);
}

/** A padded percentile bootstrap. The seed is fixed and the units sorted, so equal input gives equal output. */
export function bootstrapInterval(units: Unit[]): Interval {
  const padding = [0, 1].map((value) => ({ value, weight: weightOf(units) / units.length }));
  const sorted = [...units, ...padding].sort((a, b) => a.value - b.value || a.weight - b.weight);
  const [values, weights] = [
    Float64Array.from(sorted, ({ value }) => value),
    Float64Array.from(sorted, ({ weight }) => weight),
  ];
  let state = 0x2545f491;
  const means = Array.from({ length: BOOTSTRAP_RESAMPLES }, () => {
    let [total, weight, bits] = [0, 0, state];
    for (let draw = 0; draw < values.length; draw++) {
      bits ^= bits << 13; // Marsaglia's xorshift.
      bits ^= bits >>> 17;
      bits ^= bits << 5;
      const index = Math.floor(((bits >>> 0) / 2 ** 32) * values.length);
      total += values[index] * weights[index];
      weight += weights[index];
    }
    state = bits;
    return total / weight;
  });
  return clampInterval(percentile(means, 0.025) ?? 0, percentile(means, 0.975) ?? 1, 0);
}

export interface Comparison {
  tasks: number;
  difference: number;
  ci: Interval;
  tasks_to_settle: number | null;
}

/** A corrected rate beside an uncorrected one would show the judge's bias as a difference between the two. */
export function basisOf(...pair: [Tally, Tally]) {
  const corrected = pair.filter(({ correction }) => correction).length;
  return (["passed", "asJudged", "credit"] as const)[corrected];
}

/** The first less the second, on the tasks that both have scored. `partnerOf` gives a task's id in the second. */
export function compare(
  tasks: RunTask[],
  first: Tally,
  second: Tally,
  quantile = Z_95,
  partnerOf = (id: string): string | undefined => id,
): Comparison | undefined {
  const variance = totalOf([first.correction?.variance ?? null, second.correction?.variance ?? null]);
  const of = basisOf(first, second);
  const differences = toUnits(tasks, ({ id }) => {
    const [one, other] = [first.shareOn(id, of), second.shareOn(partnerOf(id), of)];
    return one && other && [one[0] - other[0], 1];
  });
  if (differences.length === 0) return undefined;
  return {
    tasks: weightOf(differences),
    difference: Number(meanOf(differences).toFixed(12)),
    ci: differenceInterval(differences, quantile, variance ?? 0),
    tasks_to_settle: tasksToSettleDifference(differences, quantile),
  };
}

/** Corrected scores vary less than the verdicts behind them, so a bootstrap of them would be too narrow. */
function scoreInterval({ model, tally }: Ranked, tasks: RunTask[]): Interval | null {
  if (model.score === null) return null;
  return tally.correction
    ? wilsonInterval(model.score, tally.correction.size)
    : bootstrapInterval(tally.units(tasks, "scoreSum"));
}

declare module "../../eval.ts" {
  interface Summary {
    best: string | null;
  }
  interface ModelSummary {
    score_ci: Interval | null;
    behind_best: boolean;
    gap_to_best: Omit<Comparison, "tasks"> | null;
  }
}

export const compareWithBest = ({ tasks }: Run): Study => ({
  conclude(ranking) {
    const eligible = realIfAny(ranking).filter(({ model }) => model.ci && isRanked(model));
    // Errors count as 0, so a model that has some is the best only by beating one that has none, and is never behind.
    const best = eligible.some(({ model }) => !model.incomplete) ? eligible[0] : undefined;
    const models = ranking.map((each) => {
      const isCompared = best && each !== best && eligible.includes(each) && !each.model.incomplete;
      const gap = isCompared ? compare(tasks, best.tally, each.tally, quantileForBestOf(eligible.length)) : undefined;
      const gap_to_best = gap ? pick(gap, ["difference", "ci", "tasks_to_settle"]) : null;
      return { score_ci: scoreInterval(each, tasks), behind_best: gap !== undefined && gap.ci[0] > 0, gap_to_best };
    });
    const standing = ({ name, gap_to_best, behind_best }: ModelSummary) => {
      if (name === best?.model.name && ranking.length > 1) return "best";
      return gap_to_best ? (behind_best ? "behind" : "not distinguishable") : "–";
    };
    return { fields: { best: best?.model.name ?? null }, models, columns: { "Against the best": standing } };
  },
});

export const points = (share: number) => `${share > 0 ? "+" : ""}${(share * 100).toFixed(1)}`;

export const describeVerdict = ({ verdict, tasks_to_settle }: Comparison & { verdict: string }) =>
  verdict + (tasks_to_settle ? ` (about ${count(tasks_to_settle, "more task")} if the gap is real)` : "");
