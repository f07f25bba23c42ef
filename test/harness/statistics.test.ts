import assert from "node:assert/strict";
import { test } from "node:test";
import { Units, wilsonInterval } from "../../eval.ts";
import * as comparison from "../../plugins/lib/comparison.ts";
import * as best from "../../plugins/studies/comparison.ts";
import { rounded } from "../support/results.ts";

const { quantileForBestOf } = comparison;
const unitsOf = (values, trials = []) =>
  new Units(values.map((value, index) => ({ value, weight: 1, trials: trials[index] ?? 1e9 })));
const rateInterval = (means, trials) => wilsonInterval(unitsOf(means).mean, unitsOf(means, trials).effectiveSize());
const differenceInterval = (differences, quantile) => comparison.differenceInterval(unitsOf(differences), quantile);
const tasksToSettleDifference = (differences) => comparison.tasksToSettleDifference(unitsOf(differences));
const bootstrapInterval = (scores) => best.bootstrapInterval(unitsOf(scores));

const times = (value, count) => Array(count).fill(value);
const mean = (numbers) => numbers.reduce((total, number) => total + number, 0) / numbers.length;
const MIXED_DIFFERENCES = [...times(2 / 3, 6), ...times(-1 / 3, 2), ...times(0, 20)];

test("a pass rate's interval matches the reference values", () => {
  const cases = [
    // With one trial a task, or a rate of 0 or 1, these are textbook Wilson intervals.
    [[...times(1, 27), 0], times(1, 28), [0.8229, 0.9937]],
    [times(1, 28), times(3, 28), [0.8794, 1]],
    [times(0, 10), times(5, 10), [0, 0.2775]],
    [[...times(1, 20), ...times(2 / 3, 4), ...times(1 / 3, 2), 0, 0], times(3, 28), [0.6888, 0.9186]],
    [[0.7], [10], [0.1345, 0.9722]],
    [
      [1, 0.5, 0, 0.8],
      [3, 2, 1, 5],
      [0.2262, 0.8623],
    ],
    [times(0.8, 10), undefined, [0.6401, 0.9]],
  ];
  for (const [means, trials, wanted] of cases) assert.deepEqual(rounded(rateInterval(means, trials)), wanted);
});

test("one failure in 28 tasks of two trials gives a wider interval than pooling the trials would", () => {
  assert.deepEqual(rounded(rateInterval([...times(1, 27), 0.5], times(2, 28))), [0.8685, 0.9978]);
  assert.deepEqual(rounded(rateInterval([...times(1, 55), 0], times(1, 56))), [0.9055, 0.9968]);
});

test("repeating tasks that always pass adds no certainty", () => {
  assert.deepEqual(rateInterval(times(1, 28), times(10, 28)), rateInterval(times(1, 28), times(1, 28)));
});

test("one failed trial in 280 lifts the lower bound only from 0.879 to 0.882", () => {
  const lowest = (means) => rateInterval(means, times(10, 28))[0];
  assert.deepEqual(rounded([lowest(times(1, 28)), lowest([...times(1, 27), 0.9])], 3), [0.879, 0.882]);
});

test("a difference's interval matches the reference values, and mirrors when the models swap", () => {
  const cases = [
    [times(0, 28), [-0.0924, 0.0924]],
    [
      [...times(1, 6), ...times(0, 22)],
      [0.0296, 0.3704],
    ],
    [MIXED_DIFFERENCES, [-0.0278, 0.25]],
  ];
  for (const [differences, [low, high]] of cases) {
    assert.deepEqual(rounded(differenceInterval(differences)), [low, high]);
    assert.deepEqual(rounded(differenceInterval(differences.map((each) => -each))), [-high, -low]);
  }
});

test("a difference's interval stays between -1 and 1", () => {
  assert.equal(differenceInterval([1, 1])[1], 1);
  assert.equal(differenceInterval([-1, -1])[0], -1);
});

test("more tasks are proposed only for a gap that is neither settled nor zero", () => {
  assert.equal(tasksToSettleDifference(MIXED_DIFFERENCES), 56);
  assert.equal(tasksToSettleDifference(MIXED_DIFFERENCES.map((each) => -each)), 56);
  assert.equal(tasksToSettleDifference([...times(1, 6), ...times(0, 22)]), null);
  assert.equal(tasksToSettleDifference(times(0, 28)), null);
  assert.equal(tasksToSettleDifference([0.1, 0.2, -0.3]), null, "floating-point dust is no gap");
});

test("the quantile for the best of several models allows for every ordered pair", () => {
  // The normal quantiles of upper tail 0.05 / 2, 0.05 / 6 and 0.05 / 156.
  assert.deepEqual(rounded([2, 3, 13].map(quantileForBestOf), 3), [1.96, 2.394, 3.414]);
});

test("a score's bootstrap is repeatable, ignores order, and never has zero width", () => {
  const scores = [0.2, 0.9, 0.4, 1, 0.75, 0.5, 0.6];
  assert.deepEqual(bootstrapInterval(scores.toReversed()), bootstrapInterval(scores));
  // Padded, one score of 0.5 resamples {0, 0.5, 1}: all zeros has the chance 1/27, which is over 2.5%.
  assert.deepEqual(bootstrapInterval([0.5]), [0, 1]);
  // 28 ones and the padding resample Binomial(30, 1/30) zeros, whose 97.5th percentile is 3.
  assert.deepEqual(bootstrapInterval(times(1, 28)), [0.9, 1]);
});

test("a score's bootstrap agrees with the normal interval on many tasks", () => {
  const [low, high] = bootstrapInterval([...times(1, 199), ...times(0, 199)]);
  const margin = 1.96 * Math.sqrt(0.25 / 400);
  assert.ok(Math.abs(low - (0.5 - margin)) < 0.006 && Math.abs(high - (0.5 + margin)) < 0.006, `${low} to ${high}`);
});

/** Mulberry32. */
function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** A new task, as a function that gives its mean over more trials. Pólya's urn draws a beta-binomial exactly. */
function drawTask(random, rate, correlation) {
  let all = 1 / correlation - 1;
  let passes = rate * all;
  return (trials) => {
    const before = passes;
    for (let trial = 0; trial < trials; trial++) passes += Number(random() < passes / all++);
    return Math.round(passes - before) / trials;
  };
}

const shareOf = (runs, happens) => mean(Array.from({ length: runs }, () => Number(happens())));
const asPercent = (share) => `${(share * 100).toFixed(2)}%`;
const overTasks = (draw) => Array.from({ length: 28 }, draw);

test("the interval covers the true rate at least 93% of the time: 28 tasks, 5 trials, rate 0.8, correlation 0.7", (t) => {
  const random = seeded(1);
  const samples = Array.from({ length: 20_000 }, () => overTasks(() => drawTask(random, 0.8, 0.7)(5)));
  const coverage = (intervalOf) =>
    mean(samples.map(intervalOf).map(([low, high]) => Number(low <= 0.8 && high >= 0.8)));
  const ours = coverage((means) => rateInterval(means, times(5, 28)));
  const pooled = coverage((means) => rateInterval(times(mean(means), 140), times(1, 140)));
  t.diagnostic(`coverage ${asPercent(ours)} of 20,000; with trials pooled, ${asPercent(pooled)}`);
  assert.ok(ours >= 0.93 && ours <= 0.98, `coverage is ${ours}`);
  assert.ok(pooled < 0.8, "the simulated trials must be correlated enough to fool a pooled interval");
});

test("a baseline raises a false alarm in at most 6% of equal pairs", (t) => {
  const random = seeded(2);
  const differenceOn = {
    "the same tasks are hard in both runs": (trials) => {
      const task = drawTask(random, 0.8, 0.7);
      return task(trials) - task(trials);
    },
    "other tasks are hard in each run": (trials) =>
      drawTask(random, 0.8, 0.7)(trials) - drawTask(random, 0.8, 0.7)(trials),
  };
  for (const [name, difference] of Object.entries(differenceOn)) {
    for (const trials of [1, 5]) {
      const intervals = Array.from({ length: 10_000 }, () => differenceInterval(overTasks(() => difference(trials))));
      const worse = mean(intervals.map(([, high]) => Number(high < 0)));
      const either = worse + mean(intervals.map(([low]) => Number(low > 0)));
      t.diagnostic(`${name}, trials ${trials}: worse ${asPercent(worse)}, worse or better ${asPercent(either)}`);
      assert.ok(either <= 0.06, `${name}: ${either}`);
    }
  }
});

test("a real drop of 20 points on 28 tasks is found more often than not", (t) => {
  const random = seeded(3);
  const difference = () => {
    const task = drawTask(random, 0.8, 0.7);
    return (random() < 0.25 ? 0 : task(5)) - task(5);
  };
  const power = shareOf(2000, () => differenceInterval(overTasks(difference))[1] < 0);
  t.diagnostic(`found in ${asPercent(power)} of 2,000`);
  assert.ok(power > 0.5, `power is ${power}`);
});

test("of 13 equal models, any is marked behind the best in at most 5% of runs", (t) => {
  const random = seeded(4);
  const alarms = shareOf(2000, () => {
    const models = Array.from({ length: 13 }, () => overTasks(() => drawTask(random, 0.5, 0.3)(3)));
    const [best, ...others] = models.sort((a, b) => mean(b) - mean(a));
    const gap = (model) => best.map((rate, task) => rate - model[task]);
    return others.some((model) => differenceInterval(gap(model), quantileForBestOf(13))[0] > 0);
  });
  t.diagnostic(`marked in ${asPercent(alarms)} of 2,000`);
  assert.ok(alarms <= 0.05, `false alarms are ${alarms}`);
});

test("units that weigh more make a smaller sample", () => {
  // Kish: 5² / (4² + 1²) = 1.47 units.
  const size = new Units([
    { value: 1, weight: 4, trials: 1 },
    { value: 1, weight: 1, trials: 1 },
  ]).effectiveSize();
  assert.deepEqual(rounded([size], 2), [1.47]);
});
