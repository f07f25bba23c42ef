/** Each model's rate over time, from the runs that really measured it. */

import { group } from "d3-array";
import { asText, count, describeRate, inNaturalOrder, percent } from "../../../eval.ts";
import { labelled } from "../../lib/wording.ts";
import type { Overview } from "./overviews.ts";

type Model = Overview["models"][number];

export interface Point {
  run: string;
  time: string;
  rate: number;
  ci: [number, number];
  /** Points are joined only if this is the same. */
  measure: string;
  tasks: number;
  percent: string;
  label: string;
}

export interface Trend {
  model: string;
  benchmark: string;
  points: Point[];
}

/** Its answers were given for this run, or for unfinished runs that it resumes. Older ones say nothing of this day. */
function isFresh({ name, oldest_reused }: Model, run: Overview, earlier: Overview[]): boolean {
  if (oldest_reused === undefined) return true;
  let first = run;
  for (const each of earlier.toReversed()) {
    if (each.name === first.parent && each.models.some((own) => own.name === name && own.incomplete)) first = each;
  }
  return oldest_reused >= first.started_at;
}

/** `runs` are oldest first. */
export function trendsOf(runs: Overview[]): { trends: Trend[]; leftOut: number } {
  const all = runs.flatMap((run, index) => run.models.map((model) => ({ run, model, index })));
  const seen = new Set<string>();
  const measured = all.flatMap(({ run, model, index }) => {
    const { pass_rate: rate, ci, measure, incomplete, tasks, trials } = model;
    if (rate === null || !ci || incomplete) return [];
    // Stored answers say something new under a changed checker, or together with answers to new tasks.
    const work = asText([run.benchmark, model.name, measure, trials]);
    if (seen.has(work) && !isFresh(model, run, runs.slice(0, index))) return [];
    seen.add(work);
    const label = `${run.name}: ${describeRate(model)} on ${count(model.tasks, "task")}`;
    const point = { run: run.name, time: run.started_at, rate, ci, measure, tasks, percent: percent(rate), label };
    return { model: labelled(model), benchmark: run.benchmark, point };
  });
  const groups = inNaturalOrder(
    [...group(measured, ({ model, benchmark }) => asText([benchmark, model]))],
    ([key]) => key,
  );
  const trends = groups.map(([, own]) => ({
    model: own[0].model,
    benchmark: own[0].benchmark,
    points: own.map(({ point }) => point),
  }));
  return { trends, leftOut: all.length - measured.length };
}
