/** Replays 41 models' real outcomes through the search. The table's costs are made up. */
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { mean, range, replay, seeded, shuffled, sum, withTasks } from "../support/replay.ts";

const SHUFFLES = 100;
/** A full run's pick at each bar. */
const PICKS = new Map([
  [0.7, "command-r-plus"],
  [0.8, "gemma-2-27b-it@together"],
  [0.85, "gemma-2-27b-it@together"],
  [0.9, "deepseek-chat"],
  [0.93, "claude-3-5-sonnet-20240620"],
  [0.95, "gpt-4o-2024-08-06"],
]);

function readTable() {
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

/** Prints and returns the figures. The floor is the pick's own share of the full cost. */
export function replaySearch(report) {
  const table = readTable();
  const fullCost = sum(table.map(({ costs }) => sum(costs)));
  const bars = [...PICKS].map(([bar, name]) => {
    const expected = table.findIndex((model) => model.name === name);
    const floor = sum(table[expected].costs) / fullCost;
    const runs = range(SHUFFLES).map((seed) => {
      const order = shuffled(range(table[0].rates.length), seeded(seed));
      const { pick, spent } = replay(withTasks(table, order), { bar, concurrency: 8, seed: SHUFFLES + seed });
      return { found: Number(pick === expected), share: spent / fullCost, floor };
    });
    const figures = averageOf(runs);
    report(`the pick at a bar of ${bar}`, show(figures));
    return { bar, ...figures };
  });
  const average = averageOf(bars);
  report("the pick, on average", show(average));
  return { bars, average };
}
