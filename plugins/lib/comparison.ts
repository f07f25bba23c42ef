/** Paired comparisons of two models, or of one model in two runs. */

import type { Interval, RunTask, Tally } from "../../eval.ts";
import { asText, clampInterval, count, totalOf, Units, Z_95 } from "../../eval.ts";
import { correctionOf } from "./decision.ts";
import { moreTasks, upperQuantile } from "./statistics.ts";

const Z_POWER_80 = 0.8416;

/** The best is chosen after the fact, so every ordered pair counts as a comparison. */
export const quantileForBestOf = (models: number) => upperQuantile(0.05 / (models * (models - 1)));

/** Bonett and Price's interval for a mean of paired differences, which may have a `further` variance. */
export function differenceInterval(differences: Units, quantile = Z_95, further = 0): Interval {
  const { size, center, variance } = differences.paddedMoments(-1);
  const margin = quantile * Math.sqrt(variance / (size + 2) + further);
  return clampInterval(center - margin, center + margin, -1);
}

/** About how many more tasks would show a difference, if the gap is real. */
export function tasksToSettleDifference(differences: Units, quantile = Z_95): number | null {
  const [gap, [low, high]] = [differences.mean, differenceInterval(differences, quantile)];
  if (low > 0 || high < 0 || Math.abs(gap) < 1e-9) return null;
  const { size, variance } = differences.paddedMoments(-1);
  return moreTasks(differences.list.length, ((quantile + Z_POWER_80) ** 2 * variance) / gap ** 2 / size);
}

export interface Comparison {
  tasks: number;
  difference: number;
  ci: Interval;
  tasks_to_settle: number | null;
}

/** A corrected rate beside an uncorrected one would show the judge's bias as a difference between the two. */
export function basisOf(...pair: [Tally, Tally]) {
  const corrected = pair.filter(correctionOf).length;
  return (["passed", "asJudged", "credit"] as const)[corrected];
}

/**
 * A task's share of passes on that basis. "asJudged" has each judge's verdict as it was before any review. Errors that
 * may go away say nothing of a model, and are left out.
 */
export function shareOn(
  tally: Tally,
  task: string | undefined,
  basis: ReturnType<typeof basisOf>,
): [share: number, trials: number] | undefined {
  const cell = task === undefined ? undefined : tally.cells.get(task);
  const trials = cell ? cell.scored - tally.openErrorsIn(cell) : 0;
  if (!cell || trials <= 0) return undefined;
  const gained = basis === "asJudged" ? tally.run.overruled?.get(asText([tally.profile.name, task])) : 0;
  return [((basis === "credit" ? cell.credit : cell.passed) - (gained ?? 0)) / trials, trials];
}

/** The first less the second, on the tasks that both have scored. `partnerOf` gives a task's id in the second. */
export function compare(
  tasks: RunTask[],
  first: Tally,
  second: Tally,
  quantile = Z_95,
  partnerOf = (id: string): string | undefined => id,
): Comparison | undefined {
  const variance = totalOf([correctionOf(first)?.variance ?? null, correctionOf(second)?.variance ?? null]);
  const of = basisOf(first, second);
  const differences = Units.of(tasks, ({ id }) => {
    const [one, other] = [shareOn(first, id, of), shareOn(second, partnerOf(id), of)];
    return one && other && [one[0] - other[0], 1];
  });
  if (differences.list.length === 0) return undefined;
  return {
    tasks: differences.weight,
    difference: Number(differences.mean.toFixed(12)),
    ci: differenceInterval(differences, quantile, variance ?? 0),
    tasks_to_settle: tasksToSettleDifference(differences, quantile),
  };
}

export const points = (share: number) => `${share > 0 ? "+" : ""}${(share * 100).toFixed(1)}`;

export const describeVerdict = ({ verdict, tasks_to_settle }: Comparison & { verdict: string }) =>
  verdict + (tasks_to_settle ? ` (about ${count(tasks_to_settle, "more task")} if the gap is real)` : "");
