/** What is not new in a run: answers that were paid for before, and tasks that ask the same thing. */

import { sort, sum } from "d3-array";
import type { Run, RunTask, Study } from "../../eval.ts";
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

export function studyRepeats({ info, tasks }: Run): Study {
  const oldestReused = new Map<string, string>();
  return {
    add({ model, answered, cached, timestamp }) {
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
      return { oldestReused, warnings: [...warnings, ...warnOfCopies(tasks)] };
    },
  };
}
