/** What becomes of a model that cannot be served. */

import { unique } from "radashi";
import type { Contestant, Plan, Run } from "../../eval.ts";
import { calledIn, withNotes } from "./plans.ts";

declare module "../../eval.ts" {
  interface RunInfo {
    /** The portable hashes of the models that a search set aside before any call. */
    unserved?: string[];
  }
  interface Contestant {
    /** Why it cannot be served, with the fix, once a call has shown that. Asking again will not help. */
    unserved?(): string | undefined;
  }
}

/** Each cause is a fault of the plan. But a search goes on without those models, if it has others and can spare them. */
export function withoutUnserved(plan: Plan, causes: Map<Contestant, string[]>): Plan {
  const unserved = calledIn(plan).filter((each) => causes.get(each)?.length);
  const left = plan.contestants.filter((each) => !unserved.includes(each));
  const isNeeded = (each: Contestant) => plan.judges.includes(each) || plan.inFull?.includes(each.profile.name);
  const goesOn = plan.settings.pick && left.some(({ profile }) => !profile.simulated) && !unserved.some(isNeeded);
  const messages = unserved.map(
    (each) => `${goesOn ? "Set aside" : "model"} ${each.profile.handle}: ${causes.get(each)?.join(" ")}`,
  );
  if (!goesOn) return { ...plan, faults: [...(plan.faults ?? []), ...messages] };
  const goals = plan.info.goals?.filter(({ model }) => !unserved.some(({ profile }) => profile.name === model));
  const hashes = [...(plan.info.unserved ?? []), ...unserved.flatMap(({ profile }) => profile.portable_hash ?? [])];
  const info = { ...plan.info, goals, unserved: hashes.length > 0 ? hashes : undefined };
  return withNotes({ ...plan, contestants: left, info }, unique(messages));
}

/** It holds at any bar. */
export const UNSERVED = { reason: "cannot be served", bar: 0 } as const;

/** What a run found of a model, if anything. `name` is the run's for it. A rescore asks nobody. */
export function isServedIn({ info }: Run, settings?: string | null, name?: string): boolean | undefined {
  if (info.changes) return undefined;
  if (settings && info.unserved?.includes(settings)) return false;
  if (!info.contestants.some((own) => own.name === name)) return undefined;
  return info.goals?.findLast(({ model }) => model === name)?.stopped_early?.reason !== UNSERVED.reason;
}
