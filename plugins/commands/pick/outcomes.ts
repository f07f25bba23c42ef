/** A task's records, as the search counts them. */

import type { Runner, TrialRecord } from "../../../eval.ts";
import { isPresent, isScored, mean } from "../../../eval.ts";
import { productionCosts } from "../../lib/costs/production.ts";
import { optionsOf } from "../../lib/requirements.ts";
import type { Outcome } from "./evidence.ts";

/** Gives the outcome of one model's trials of one task. */
export function outcomeReader({ run, plan }: Runner): (records: TrialRecord[]) => Outcome {
  const tasks = new Map(run.tasks.map((task) => [task.id, task]));
  const { maxLatency = Infinity } = optionsOf(run);
  const { bounds } = productionCosts(run, new Map(plan.contestants.map(({ profile, entry }) => [profile.name, entry])));
  return (records) => {
    if (records.some(({ status, lasting }) => status === "error" && !lasting)) return { error: true };
    const scored = records.filter((record) => isScored(record, tasks.get(record.task)));
    const answers = records.filter(({ answered }) => answered);
    const times = answers.map(({ wall_clock_s }) => wall_clock_s).filter(isPresent);
    // As in the summary, a refusal is left out of the cost if it names none, or is left out of the rate.
    const billed = answers.filter((each) => !each.refusal || (each.cost_usd !== null && scored.includes(each)));
    const costs = billed.map((record) => bounds(record)).filter(isPresent);
    return {
      rate: mean(scored.map(({ passed }) => Number(passed === true))),
      inTime: mean(times.map((seconds) => Number(seconds <= maxLatency))),
      cost: billed.length > 0 ? mean(costs.map(({ likely }) => likely)) : undefined,
      warmCost: mean(costs.map(({ least }) => least)) ?? undefined,
      isRejected: answers.length === 0,
    };
  };
}
