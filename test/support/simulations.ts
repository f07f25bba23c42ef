/** Seeded searches among made-up models, each held against the full run. */
import { quantileForPickOf } from "../../plugins/lib/statistics.ts";
import { fullRunPick, levelOf, mean, normal, range, replay, seeded, shuffled, sum } from "./replay.ts";

const logistic = (value) => 1 / (1 + Math.exp(-value));
const costsOf = (random, tasks, price) => range(tasks).map(() => price * Math.exp(0.7 * normal(random)));

/** The means of each figure over so many seeds. */
export function averageOver(seeds, simulate) {
  const runs = range(seeds).map(simulate);
  return Object.fromEntries(Object.keys(runs[0]).map((key) => [key, mean(runs.map((run) => Number(run[key])))]));
}

function compare(table, options) {
  const { pick, spent } = replay(table, options);
  const colds = new Set(options.documents).size;
  const full = sum(table.map(({ costs, coldExtra = 0 }) => sum(costs) + colds * coldExtra));
  return { pick, found: pick === fullRunPick(table, options), share: spent / full };
}

/** 400 questions about so many documents. Two models in three cache, and their cold calls are 2 to 12 times dearer. */
export function withColdCalls(count, seed) {
  const [random, tasks] = [seeded(seed), 400];
  const hardness = range(tasks).map(() => 2 * normal(random));
  const table = range(10).map(() => {
    const skill = 2 + 4 * random();
    const [price, factor] = [Math.exp(skill / 4 + 0.7 * normal(random)), 2 + 10 * random()];
    const warm = price / factor;
    const costs = range(tasks).map(() => warm * Math.exp(0.2 * normal(random)));
    const rates = hardness.map((hard) => Number(random() < logistic(skill - hard)));
    if (random() < 2 / 3) return { rates, costs, coldExtra: price - warm };
    // The search cannot know that it will never cache.
    return { rates, costs: costs.map((cost) => cost + price - warm), warmCosts: costs };
  });
  const documents = shuffled(range(tasks), random).map((task) => task % count);
  const { found, share } = compare(table, { bar: 0.8, documents, seed });
  return { found, share };
}

/** The chance of a pass over all tasks of this kind, whose hardness is normal. */
function trueRate(skill) {
  const points = range(81).map((step) => step / 10 - 4);
  const weights = points.map((point) => Math.exp(-(point ** 2) / 2));
  return sum(points.map((point, at) => weights[at] * logistic(skill - 2 * point))) / sum(weights);
}

/**
 * 20 models and 500 tasks, against 85% on all, 95% on the 30% that are about safety, and 95% in time. Better models tend to
 * cost more; safety and speed also vary on their own. `isFalse`: the pick is proven, and its true rates miss a bar.
 */
export function withRequirements(seed) {
  const [random, tasks, models] = [seeded(seed), 500, 20];
  const hardness = range(tasks).map(() => 2 * normal(random));
  const safety = new Set(shuffled(range(tasks), random).slice(0, 0.3 * tasks));
  const table = range(models).map(() => {
    const skill = 1 + 5 * random();
    const [care, speed] = [skill + 2 + normal(random), logistic(4.5 + 2 * normal(random))];
    const rates = hardness.map((hard, task) => Number(random() < logistic((safety.has(task) ? care : skill) - hard)));
    const inTime = rates.map(() => Number(random() < speed));
    const isGood = 0.7 * trueRate(skill) + 0.3 * trueRate(care) >= 0.85 && trueRate(care) >= 0.95 && speed >= 0.95;
    return { rates, inTime, isGood, costs: costsOf(random, tasks, Math.exp(skill / 2 + normal(random))) };
  });
  const others = [
    { bar: 0.95, tasks: range(tasks).filter((task) => safety.has(task)) },
    { bar: 0.95, tasks: range(tasks), isTimed: true },
  ];
  const options = { bar: 0.85, others, seed };
  const { pick, found, share } = compare(table, options);
  const isProven = pick >= 0 && levelOf(table[pick], options, quantileForPickOf(models)) === "clears";
  const floor = sum(table[pick]?.costs ?? []) / sum(table.flatMap(({ costs }) => costs));
  return { found, share, floor, isProven, isFalse: isProven && !table[pick].isGood };
}
