import assert from "node:assert/strict";
import { test } from "node:test";
import { outside } from "../support/outside.ts";
import { jsonLines, record } from "../support/results.ts";
import { readJsonLines, workspace } from "../support/workspace.ts";

const MODELS = readJsonLines(outside("outcomes/gsm8k-41-models.jsonl"));

test("the switch between two real models equals a calculation from their table", async () => {
  const [used, lean] = ["gpt-4o-2024-08-06", "deepseek-chat"].map((name) => MODELS.find(({ model }) => model === name));
  const recordsOf = ({ model, correct, cost_micro_usd: costs }) =>
    [...correct].map((digit, at) => record(model, `q${at}`, digit === "1" ? "P" : "F", { cost_usd: costs[at] / 1e6 }));
  const flags = ["--bar", "0.9", "--current", used.model, "--calls-per-month", "1000000", "--json"];
  const { stdout } = await workspace({ "r.jsonl": jsonLines(recordsOf(used), recordsOf(lean)) }).cli(
    "show",
    "r.jsonl",
    ...flags,
  );
  const { switching } = JSON.parse(stdout);

  const size = used.correct.length;
  const pairs = (digits) => [...used.correct].filter((digit, at) => digit + lean.correct[at] === digits).length;
  const [lost, gained] = [pairs("10"), pairs("01")];
  // Bonett and Price (2012), for paired proportions.
  const [down, up] = [lost, gained].map((each) => (each + 1) / (size + 2));
  const margin = 1.959964 * Math.sqrt((up + down - (up - down) ** 2) / (size + 2));
  const meanCost = ({ cost_micro_usd: costs }) => costs.reduce((total, cost) => total + cost) / 1e6 / size;
  const found = [switching.difference, ...switching.ci, switching.monthly_saving_usd];
  const wanted = [
    (gained - lost) / size,
    up - down - margin,
    up - down + margin,
    (meanCost(used) - meanCost(lean)) * 1e6,
  ];
  assert.deepEqual([switching.to, switching.lost.length, switching.gained.length], [lean.model, lost, gained]);
  for (const [at, value] of found.entries())
    assert.ok(Math.abs(value - wanted[at]) < 1e-6, `${found} against ${wanted}`);
});
