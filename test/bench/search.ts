/** Replays 41 models' real outcomes through the search, with made-up costs, and then simulates further cases. */
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { likelyShares } from "../../plugins/lib/forecast/search-cost.ts";
import { mean, range, replay, seeded, shuffled, sum, withTasks } from "../support/replay.ts";
import { averageOver, withColdCalls, withNearMisses, withRequirements } from "../support/simulations.ts";

const SHUFFLES = 100;
const SIMULATIONS = 1000;
/** A full run's pick at each bar. */
const PICKS = new Map([
  [0.7, "command-r-plus"],
  [0.8, "gemma-2-27b-it@together"],
  [0.85, "gemma-2-27b-it@together"],
  [0.9, "deepseek-chat"],
  [0.93, "claude-3-5-sonnet-20240620"],
  [0.95, "gpt-4o-2024-08-06"],
]);

export function readTable() {
  const folder = process.env.QUILLBENCH_DATA;
  assert.ok(folder, "Set QUILLBENCH_DATA to the folder that holds outcomes/.");
  const lines = fs.readFileSync(path.join(folder, "outcomes/gsm8k-41-models.jsonl"), "utf8").trim().split("\n");
  return lines.map((line) => {
    const { model, correct, cost_micro_usd } = JSON.parse(line);
    return { name: model, rates: [...correct].map(Number), costs: cost_micro_usd.map((cost) => cost / 1e6) };
  });
}

const percent = (share) => `${(share * 100).toFixed(2)}%`;
const show = ({ found, share, floor }) =>
  `found ${percent(found)} of the time, for ${percent(share)} of the full cost (floor ${percent(floor)})`;
const averageOf = (rows) =>
  Object.fromEntries(["found", "share", "floor"].map((key) => [key, mean(rows.map((row) => row[key]))]));

/** What the dry run would say, if it knew what a full run costs. */
export function likelyCostOf(table, bar) {
  const costs = table.map((model) => sum(model.costs)).sort((a, b) => a - b);
  return sum(likelyShares(table.length, table[0].rates.length, bar).map((share, place) => share * costs[place]));
}

/** Prints and returns the figures. The floor is the pick's own share of the full cost. */
export function replayOutcomes(report, shuffles = SHUFFLES) {
  const table = readTable();
  const fullCost = sum(table.map(({ costs }) => sum(costs)));
  const bars = [...PICKS].map(([bar, name]) => {
    const expected = table.findIndex((model) => model.name === name);
    const floor = sum(table[expected].costs) / fullCost;
    const runs = range(shuffles).map((seed) => {
      const order = shuffled(range(table[0].rates.length), seeded(seed));
      const { pick, spent } = replay(withTasks(table, order), { bar, concurrency: 8, seed: SHUFFLES + seed });
      return { found: Number(pick === expected), share: spent / fullCost, floor };
    });
    const [figures, likely] = [averageOf(runs), likelyCostOf(table, bar) / fullCost];
    report(`the pick at a bar of ${bar}`, `${show(figures)}; the dry run says ${percent(likely)}`);
    return { bar, likely, ...figures };
  });
  const average = averageOf(bars);
  report("the pick, on average", show(average));
  return { bars, average };
}

function simulateSearch(report) {
  for (const documents of [1, 5, 20]) {
    const { found, share } = averageOver(SIMULATIONS, (seed) => withColdCalls(documents, seed));
    report(
      `shared documents: ${documents}`,
      `found ${percent(found)} of the time, for ${percent(share)} of the full cost`,
    );
  }
  const cases = { "three requirements": withRequirements, "every model just under a bar": withNearMisses };
  for (const [name, simulate] of Object.entries(cases)) {
    const figures = averageOver(SIMULATIONS, simulate);
    report(name, `${show(figures)}; proven ${percent(figures.isProven)}, falsely ${percent(figures.isFalse)}`);
  }
}

export function replaySearch(report) {
  simulateSearch(report);
  replayOutcomes(report);
}
