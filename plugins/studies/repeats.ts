/** What is not new in a run: answers that were paid for before, and tasks that ask the same thing. */

import { sort, sum } from "d3-array";
import { getOrInsertComputed, unique } from "radashi";
import type { Findings, Run, RunTask, Study } from "../../eval.ts";
import { count, listSome } from "../../eval.ts";

declare module "../../eval.ts" {
  interface Findings {
    /** By model, the time of the oldest answer that it reused. */
    oldestReused?: Map<string, string>;
  }
}

function describeAge(timestamp: string, now: string): string {
  const minutes = Math.max(0, Math.round((Date.parse(now) - Date.parse(timestamp)) / 60_000)) || 0;
  if (minutes < 120) return minutes === 0 ? "under a minute" : count(minutes, "minute");
  return minutes < 48 * 60 ? count(Math.round(minutes / 60), "hour") : count(Math.round(minutes / 1440), "day");
}

function warnOfCopies(tasks: RunTask[]): string[] {
  const units = new Set<string>();
  const repeats = tasks.filter(({ unit, is_graded }) => is_graded && units.size === units.add(unit).size);
  const ids = listSome(repeats.map(({ id }) => id));
  return ids ? [`These ask the same as another task, so each group counts once in the intervals: ${ids}.`] : [];
}

/** Times from another day, or at another concurrency, are marked where they stand beside newer ones. */
function timingColumn(timed: Map<string, Set<string>>): Findings["columns"] {
  const runs = unique([...timed.values()].flatMap((own) => [...own]));
  const newest = sort(runs.filter((run) => run !== "reused")).at(-1);
  const describe = (own = new Set<string>()) => {
    if (own.size === 0) return "–";
    return !own.has(String(newest)) ? "earlier" : own.size > 1 ? "partly earlier" : "now";
  };
  const differ = unique(Array.from(timed.values(), (own) => describe(own))).length > 1;
  return differ ? { Timed: ({ name }) => describe(timed.get(name)) } : {};
}

export function studyRepeats({ info, tasks }: Run): Study {
  const oldestReused = new Map<string, string>();
  /** By model, the runs that timed its answers. */
  const timed = new Map<string, Set<string>>();
  return {
    add({ model, answered, cached, timestamp, run_id }) {
      if (answered) getOrInsertComputed(timed, model, () => new Set()).add(cached ? "reused" : run_id);
      if (answered && cached && timestamp < (oldestReused.get(model) ?? "9")) oldestReused.set(model, timestamp);
    },
    conclude(_, { summary }) {
      const reused = count(
        sum(summary.models, (model) => model.reused),
        "answer",
      );
      const ages = sort(oldestReused.values())
        .slice(0, 1)
        .map((oldest) => describeAge(oldest, info.started_at));
      const warnings = ages.map((age) => `Reused ${reused} already paid for; the oldest is ${age} old.`);
      return { oldestReused, columns: timingColumn(timed), warnings: [...warnings, ...warnOfCopies(tasks)] };
    },
  };
}
