/** What several steps on a plan need. */

import { unique } from "radashi";
import type { Contestant, Dict, ModelEntry, Plan, Plugins, RunOptions, Workspace } from "../../eval.ts";
import { Catalog, parseOptions, strict } from "../../eval.ts";

/** The contestants, and the judges if any task has a use for them. */
export const calledIn = (plan: Plan) => [...plan.contestants, ...(plan.tasks.some(plan.usesJudges) ? plan.judges : [])];

/** The plan with a change to each contestant and judge. */
export const withEach = (plan: Plan, change: (each: Contestant) => Contestant): Plan => ({
  ...plan,
  contestants: plan.contestants.map(change),
  judges: plan.judges.map(change),
});

export const withEntries = (workspace: Workspace, change: (entry: ModelEntry) => ModelEntry): Workspace => {
  const changed = (entries: Workspace["field"]) =>
    new Catalog(
      workspace.plugins,
      Array.from(entries, ([handle, entry]) => [handle, change(entry)]),
    );
  return { ...workspace, catalog: changed(workspace.catalog), field: changed(workspace.field) };
};

export const withNotes = (plan: Plan, notes: string[]): Plan => ({
  ...plan,
  info: { ...plan.info, notes: [...plan.info.notes, ...notes] },
});

/** Gives each distinct set of parameters that the tasks ask of a model. They ask none of a judge. */
export function paramSetsIn({ tasks, judges }: Plan): (contestant: Contestant) => Dict[] {
  const sets = unique(tasks.map(({ params, tools }) => JSON.stringify({ ...params, tools: tools && true })));
  return (contestant) => (judges.includes(contestant) ? [{}] : sets.map((set) => JSON.parse(set)));
}

declare module "../../eval.ts" {
  interface Workspace {
    /** Before any tasks are selected: each file's number of them, and the categories that have a checker. */
    stock?: {
      rows: Map<string, number>;
      categories: Set<string>;
      /** Under --split, by task id: a hash of each row whose id is only its number. */
      contents?: Map<string, string | undefined>;
    };
  }
}

/** The models of the run that a plan would make. */
export const profilesOf = ({ info, contestants }: Plan) =>
  info.contestants ?? contestants.map(({ profile }) => profile);

export const runOptionsIn = (given: unknown, { optionKeys }: Plugins): RunOptions =>
  parseOptions(strict(optionKeys).partial(), given);
