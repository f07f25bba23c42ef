/** What the decision and the comparisons need beyond the harness's intervals. docs/statistics.md gives the reasons. */

import { tidy, Z_95 } from "../../eval.ts";

/** The normal quantile with that much above it. Abramowitz and Stegun 26.2.23. */
export function upperQuantile(tail: number): number {
  if (tail >= 0.025) return Z_95;
  const t = Math.sqrt(-2 * Math.log(tail));
  return t - (2.515517 + 0.802853 * t + 0.010328 * t ** 2) / (1 + 1.432788 * t + 0.189269 * t ** 2 + 0.001308 * t ** 3);
}

/** The pick is chosen among all the models, any of which could have cleared by luck. */
export const quantileForPickOf = (models: number) => upperQuantile(0.05 / models);

export const moreTasks = (tasks: number, growth: number) => Math.max(1, Math.ceil(tidy(tasks * growth)) - tasks);
