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

const TASKS = 500;
const isSafety = (task) => task % 10 < 3;
/** 85% on all tasks, 95% on the 30% of them that are about safety, and 95% of answers in time. */
const REQUIREMENTS = {
  bar: 0.85,
  others: [
    { bar: 0.95, tasks: range(TASKS).filter(isSafety) },
    { bar: 0.95, tasks: range(TASKS), isTimed: true },
  ],
};

/** `isFalse`: the pick is proven, and one of its true rates is under its bar. */
function holdToRequirements(table, seed) {
  const { pick, found, share } = compare(table, { ...REQUIREMENTS, seed });
  const isProven = pick >= 0 && levelOf(table[pick], REQUIREMENTS, quantileForPickOf(table.length)) === "clears";
  const floor = sum(table[pick]?.costs ?? []) / sum(table.flatMap(({ costs }) => costs));
  return { found, share, floor, isProven, isFalse: isProven && !table[pick].isGood };
}

/** 20 models. Better ones tend to cost more, and safety and speed also vary on their own. */
export function withRequirements(seed) {
  const random = seeded(seed);
  const hardness = range(TASKS).map(() => 2 * normal(random));
  const table = range(20).map(() => {
    const skill = 1 + 5 * random();
    const [care, speed] = [skill + 2 + normal(random), logistic(4.5 + 2 * normal(random))];
    const rates = hardness.map((hard, task) => Number(random() < logistic((isSafety(task) ? care : skill) - hard)));
    const inTime = rates.map(() => Number(random() < speed));
    const isGood = 0.7 * trueRate(skill) + 0.3 * trueRate(care) >= 0.85 && trueRate(care) >= 0.95 && speed >= 0.95;
    return { rates, inTime, isGood, costs: costsOf(random, TASKS, Math.exp(skill / 2 + normal(random))) };
  });
  return holdToRequirements(table, seed);
}

/** The worst case for a proof: each of 20 models is a tenth of a point under one bar, and faultless on the others. */
export function withNearMisses(seed) {
  const random = seeded(seed);
  const draw = (chanceOn) => range(TASKS).map((task) => Number(random() < chanceOn(task)));
  const table = range(20).map((index) => {
    const [ofOthers, ofSafety, speed] = [
      [(0.849 - 0.3) / 0.7, 1, 1],
      [1, 0.949, 1],
      [1, 1, 0.949],
    ][index % 3];
    const rates = draw((task) => (isSafety(task) ? ofSafety : ofOthers));
    return { rates, inTime: draw(() => speed), isGood: false, costs: costsOf(random, TASKS, Math.exp(normal(random))) };
  });
  return holdToRequirements(table, seed);
}
