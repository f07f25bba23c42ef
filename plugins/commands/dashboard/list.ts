/** The `list` command. */

import { sum } from "d3-array";
import type { Command, Table } from "../../../eval.ts";
import { listSome, money, percent, rateToShow, terminalTable } from "../../../eval.ts";
import { runOptionsIn } from "../../lib/plans.ts";
import { listRunFolders } from "../../lib/runs/folders.ts";
import { type Overview, overviewsOf } from "./overviews.ts";

/** A model that has not done all its trials has no rate to set beside the others'. */
function describeModel(model: Overview["models"][number]): string {
  const { name, stopped_early, missing, simulated } = model;
  const rate = stopped_early ? "stopped early" : missing > 0 ? "partial" : percent(rateToShow(model));
  return `${name} ${rate}${simulated ? " (simulated)" : ""}`;
}

export function runsTable(runs: Overview[]): Table {
  const rows = runs.map(({ name, benchmark, state, failed_gates, models, tasks, pick, spent_usd }) => [
    name,
    benchmark,
    failed_gates.length > 0 && state === "complete" ? "gate failed" : state,
    listSome(models.map(describeModel), 4),
    String(tasks),
    String(sum(models.map(({ trials }) => trials))),
    pick ?? "none",
    money(spent_usd),
  ]);
  return { title: "Runs", head: ["Run", "Benchmark", "State", "Models", "Tasks", "Trials", "Pick", "Spent"], rows };
}

export const listCommand: Command["action"] = async (_, { json, limit = 20 }, { plugins, print, notify }) => {
  const folders = listRunFolders().reverse();
  const { runs } = await overviewsOf(folders.slice(0, runOptionsIn({ limit }, plugins).limit), plugins);
  for (const { fault } of runs) if (fault) notify(fault);
  const note = folders.length > runs.length ? `The newest ${runs.length} of ${folders.length}.` : undefined;
  const text = runs.length > 0 ? terminalTable({ ...runsTable(runs), note }) : "No runs yet.";
  await print(`${json ? JSON.stringify(runs, null, 2) : text}\n`);
};
