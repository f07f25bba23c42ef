/** Each model against the best, and the interval of its score. */

import { pick } from "radashi";
import type { Interval, ModelSummary, Ranked, Run, RunTask, Study, Units } from "../../eval.ts";
import { clampInterval, percentile, wilsonInterval } from "../../eval.ts";
import type { Comparison } from "../lib/comparison.ts";
import { compare, quantileForBestOf } from "../lib/comparison.ts";
import { correctionOf, realIfAny } from "../lib/decision.ts";
import { isRanked } from "../lib/runs/coverage.ts";

const METHOD =
  "A model is behind the best only if the paired difference on shared tasks excludes zero, allowing for the number of models. Not distinguishable does not mean equal.";
const BOOTSTRAP_RESAMPLES = 2000;

/** A padded percentile bootstrap. The seed is fixed and the units sorted, so equal input gives equal output. */
export function bootstrapInterval({ list, weight: total }: Units): Interval {
  const padding = [0, 1].map((value) => ({ value, weight: total / list.length }));
  const sorted = [...list, ...padding].sort((a, b) => a.value - b.value || a.weight - b.weight);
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

/** Corrected scores vary less than the verdicts behind them, so a bootstrap of them would be too narrow. */
function scoreInterval({ model, tally }: Ranked, tasks: RunTask[]): Interval | null {
  if (model.score === null) return null;
  const correction = correctionOf(tally);
  return correction ? wilsonInterval(model.score, correction.size) : bootstrapInterval(tally.units(tasks, "scoreSum"));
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
    return {
      fields: { best: best?.model.name ?? null },
      models,
      columns: { "Against the best": standing },
      method: [METHOD],
    };
  },
});
