/** What a run set out to do, and what it lacks. */

import { group, sum } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { Dict, Profile, Run, RunOptions, Tally } from "../../../eval.ts";
import { hash, isPresent, Share } from "../../../eval.ts";
import { furtherKeyOf, optionsOf } from "../requirements.ts";

/** What one model was to answer in a run. */
export const GoalSchema = z.object({
  model: z.string(),
  trials: z.int(),
  /** All the run's tasks, unless given. */
  tasks: z.array(z.string()).optional(),
  /** The selection that those tasks come from, and its size. A shard holds a part of it. */
  whole: z.object({ selection: z.string(), tasks: z.int() }).optional(),
  /** A search found that the rest could not change the pick at this bar. */
  stopped_early: z
    .object({
      reason: z.enum(["cannot clear", "costs more", "cost unknown", "cannot be served"]),
      bar: Share,
      /** Of the search's other requirements, if it had any. */
      further: z.string().optional(),
    })
    .optional(),
  /** The least that the search found it to cost per trial, when its answers' mean was this. */
  cost_bound: z.object({ least_usd: z.number(), mean_usd: z.number().nullable().default(null) }).optional(),
});

export type Goal = z.infer<typeof GoalSchema>;

/** Says that a run's tasks are a part of more. */
export const ScopeSchema = z.object({
  tasks: z.int(),
  of: z.int().nullable().default(null),
  is_random: z.boolean(),
  /** What chose them, if neither --limit nor --sample. */
  by: z.enum(["tasks", "dev", "test"]).optional(),
});

export type Scope = z.infer<typeof ScopeSchema>;

declare module "../../../eval.ts" {
  interface RunOptions {
    limit?: number;
    sample?: number;
    shard?: string;
    split?: "dev" | "test";
  }
  interface RunInfo {
    goals?: Goal[];
    scope?: Scope;
  }
  interface TrialRecord {
    /** Carried over by `rescore` under its old verdict, since its task has changed or gone. */
    stale?: boolean;
    /** Set by `export`, since a file of records alone could not show that some are missing. */
    of_unfinished_run?: boolean;
  }
}

export const shardOf = ({ shard = "1/1" }: RunOptions) =>
  shard.split("/").map(Number) as [index: number, shards: number];

/** Every model on every task. `selected` counts the tasks of all shards together. */
export function goalsFor(contestants: Profile[], options: RunOptions, selected: number): Goal[] {
  const selection = hash(
    ["benchmark", "tasks", "categories", "limit", "sample", ...(options.split ? ["split"] : [])].map(
      (key) => (options as Dict)[key],
    ),
  );
  const whole = { selection: selection.slice(0, 12), tasks: selected };
  return contestants.map(({ name }) => ({ model: name, trials: options.trials ?? 1, whole }));
}

/** The size of a shard tells how many tasks there were at least. */
function leastSelected({ info, tasks }: Run): number {
  const [index, shards] = shardOf(info.options);
  return Math.max(shards, (tasks.length - 1) * shards + index);
}

/** Where none are stored, the options tell them. */
export const goalsOf = (run: Run) =>
  run.info.goals ?? goalsFor(run.info.contestants, run.info.options, leastSelected(run));

export function scopeOf(run: Run): Scope | undefined {
  const { goals, scope, options } = run.info;
  const isCut = !goals && options.limit && leastSelected(run) > options.limit - shardOf(options)[1];
  return isCut ? { tasks: Number(options.limit), of: null, is_random: false } : scope;
}

/** What a model was to answer and has not. */
export interface Gaps {
  missing: number;
  /** Of one of the run's tasks. Those of other shards are in `missing` alone. */
  missingOn(task: string): number;
  isAllListed: boolean;
  stopped_early?: NonNullable<Goal["stopped_early"]>["reason"];
}

/** How many tasks of each selection the run does not hold, because other shards do. */
export function countUnlisted(run: Run): Map<string | undefined, number> {
  const [goals, { tasks }] = [goalsOf(run), run];
  const bySelection = group(goals, ({ whole }) => whole?.selection);
  const unlisted = (own: Goal[]) => {
    const lists = unique(own.map((goal) => goal.tasks));
    const listed = lists.every(isPresent) ? new Set(lists.flat()).size : tasks.length;
    return Math.max(0, ...own.map(({ whole }) => (whole?.tasks ?? 0) - listed));
  };
  return new Map([...bySelection].map(([selection, own]) => [selection, unlisted(own)]));
}

/** The planned trials against the records. Models are compared on the same work, so each needs every task once. */
export function findGaps({ run, profile, cells }: Tally): Gaps {
  const [{ bar }, further] = [optionsOf(run), furtherKeyOf(run)];
  const unlisted = countUnlisted(run);
  const lacking = (goals: Goal[], atLeast: number): Gaps => {
    const planned = goals.map(({ trials, tasks }) => ({ trials, tasks: tasks && new Set(tasks) }));
    const plannedOn = (id: string) =>
      Math.max(atLeast, ...planned.map(({ trials, tasks }) => (tasks?.has(id) === false ? 0 : trials)));
    const missingOn = (id: string) => Math.max(0, plannedOn(id) - (cells.get(id)?.trials ?? 0));
    const elsewhere = Math.max(0, ...goals.map(({ whole, trials }) => (unlisted.get(whole?.selection) ?? 0) * trials));
    return {
      missing: sum(run.tasks.map(({ id }) => missingOn(id))) + elsewhere,
      missingOn,
      isAllListed: elsewhere === 0,
    };
  };
  const goals = goalsOf(run).filter(({ model }) => model === profile.name);
  const gaps = lacking(goals, 1);
  // Whatever it answered before, it cannot be the pick.
  if (goals.at(-1)?.stopped_early?.reason === "cannot be served") {
    return { ...gaps, missing: 0, stopped_early: "cannot be served" };
  }
  // A search's reason for stopping holds for its own requirements and tasks, and until a later run asks for more.
  const last = goals.findLastIndex(
    ({ stopped_early: stop, tasks = run.tasks }) =>
      stop?.reason === "cannot be served" ||
      (stop?.bar === bar && stop.further === further && tasks.length >= run.tasks.length),
  );
  if (gaps.missing === 0 || last < 0 || lacking(goals.slice(last + 1), 0).missing > 0) return gaps;
  return { ...gaps, missing: 0, stopped_early: goals[last].stopped_early?.reason };
}

export const isRanked = ({ missing, stopped_early }: Pick<Gaps, "missing" | "stopped_early">) =>
  missing === 0 && !stopped_early;
