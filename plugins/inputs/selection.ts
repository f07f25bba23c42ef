/** --split, --limit, --sample and --shard: a part of the selected tasks, and what the run then sets out to do. */

import { group, sum } from "d3-array";
import { z } from "zod";
import type { Plan, Plugin, Plugins, Run, SummaryOptions, Task, Workspace } from "../../eval.ts";
import { digest, InputError } from "../../eval.ts";
import type { Scope } from "../lib/runs/coverage.ts";
import { goalsFor, goalsOf, shardOf } from "../lib/runs/coverage.ts";
import { sampleOf } from "../lib/sample.ts";

const DEV_SHARE = 0.7;

/** By what names it alone, so that no edit of a prompt and no new or deleted task moves it to the other side. */
function splitOf({ id }: Task, { stock }: Workspace): string {
  const name = stock?.contents?.get(id) ?? id;
  return Number.parseInt(digest(`split ${name}`).slice(0, 8), 16) / 2 ** 32 < DEV_SHARE ? "dev" : "test";
}

const withStock = (workspace: Workspace): Workspace => ({
  ...workspace,
  stock: { rows: new Map(), categories: new Set(), contents: workspace.options.split && new Map() },
});

const takeStock: Plugins["taskSteps"][number] = async (draft, { workspace }, next) => {
  const tasks = await next(draft);
  workspace.stock?.rows.set(draft.file, tasks.length);
  for (const { category, checker } of tasks) if (checker) workspace.stock?.categories.add(category);
  return tasks;
};

/** The rows that --tasks has left out of the datasets of which it took others. */
function countPassedOver({ tasks, settings, workspace }: Plan): number {
  const choosesRows = settings.tasks && (!settings.categories || settings.tasks.some((name) => /[/*]/.test(name)));
  const byFile = choosesRows ? [...group(tasks, ({ file }) => file)] : [];
  return sum(byFile, ([file, own]) => (workspace.stock?.rows.get(file) ?? own.length) - own.length);
}

function takePart(plan: Plan): Plan | undefined {
  const { tasks: matching, settings, contestants } = plan;
  if (contestants.length === 0) return undefined;
  const { split, limit, sample } = settings;
  const inSplit = split ? matching.filter((task) => splitOf(task, plan.workspace) === split) : matching;
  const first = inSplit.slice(0, limit);
  const chosen = sample ? sampleOf(first, sample) : first;
  const [index, shards] = shardOf(settings);
  const tasks = chosen.filter((_, position) => position % shards === index - 1);
  if (tasks.length === 0)
    throw new InputError(`no task is left by --tasks, --categories and ${split ? "--split" : "--shard"} together`);
  const [passedOver, isCut] = [countPassedOver(plan), first.length < inSplit.length];
  const by = split === "dev" ? split : isCut ? undefined : passedOver > 0 ? "tasks" : split;
  const is_random = !isCut && by !== "dev" && by !== "tasks";
  const part: Scope = {
    tasks: (isCut ? first : chosen).length,
    of: matching.length + passedOver,
    is_random,
    ...(by && { by }),
  };
  const goals = goalsFor(
    contestants.map(({ profile }) => profile),
    settings,
    chosen.length,
  );
  return {
    ...plan,
    tasks,
    info: { ...plan.info, goals, scope: by || chosen.length < matching.length ? part : undefined },
  };
}

/** A shard that has done its own part has succeeded. What the other shards hold is for `show` to miss. */
function ownPartOnly(run: Run, { shard }: SummaryOptions): Run {
  if (!shard) return run;
  return { ...run, info: { ...run.info, goals: goalsOf(run).map((goal) => ({ ...goal, whole: undefined })) } };
}

const Shard = z.string().refine((shard) => {
  const [, index, total] = /^(\d+)\/(\d+)$/.exec(shard) ?? [];
  return Number(index) >= 1 && Number(index) <= Number(total);
}, "must be i/n with i from 1 to n, such as 2/3");

export const selection: Plugin = {
  optionKeys: { limit: z.int().positive(), sample: z.int().positive(), shard: Shard, split: z.enum(["dev", "test"]) },
  workspaceSteps: [withStock],
  taskSteps: [takeStock],
  planSteps: [takePart],
  revisions: [ownPartOnly],
};
