/** Which records count when several runs become one, or join a leaderboard. docs/runs.md gives the rules. */

import path from "node:path";
import { rollup, sort } from "d3-array";
import memoize from "memoize";
import { pick } from "radashi";
import type { Dict, Profile, Report, Run, RunInfo, RunTask, Terminal, TrialRecord } from "../../../eval.ts";
import { asText, count, parseOptions, promptHash, summarize } from "../../../eval.ts";
import type { Goal, Scope } from "./coverage.ts";
import { goalsOf, scopeOf } from "./coverage.ts";
import { countsAs, identifyModel, matchTasks } from "./identity.ts";

/** By its id in one run, the merged task that a task is. One that has been replaced by another of its id has none. */
type Partners = Map<string, RunTask>;

/** The ids of the tasks that a rescore could not bring up to date. */
function findOutdated({ info, records }: Run): Set<string> {
  const [stale, fresh] = [new Set<string>(), new Set<string>()];
  for (const record of info.changes ? records() : []) (record.stale ? stale : fresh).add(record.task);
  return new Set([...stale].filter((id) => !fresh.has(id)));
}

/** The newest version of every task. Runs may hold different tasks with one prompt, so prompts do not tell here. */
function mergeTasks(newestFirst: Run[]): { tasks: RunTask[]; partners: Map<Run, Partners> } {
  const merged = new Map<string, RunTask>();
  const partners = new Map(newestFirst.map((run) => [run, new Map() as Partners]));
  const outdated = new Map(newestFirst.map((run) => [run, findOutdated(run)]));
  for (const isOutdated of [false, true]) {
    for (const run of newestFirst) {
      const tasks = run.tasks.filter(({ id }) => outdated.get(run)?.has(id) === isOutdated);
      const known = matchTasks(tasks, [...merged.values()]);
      for (const task of tasks) {
        const partner = known.get(task.id) ?? (merged.has(task.id) ? undefined : task);
        if (partner === task) merged.set(task.id, task);
        if (partner) partners.get(run)?.set(task.id, partner);
      }
    }
  }
  return { tasks: [...merged.values()], partners };
}

/** The newest settings of every model. A rescore is new, but the settings that it repeats may not be. */
function mergeProfiles(oldestFirst: Run[]): Map<string, Profile> {
  const profiles = new Map<string, Profile>();
  for (const { info } of oldestFirst) {
    for (const profile of info.contestants) {
      const known = profiles.get(profile.name);
      if (!known?.settings_hash || (profile.settings_hash && !info.changes)) profiles.set(profile.name, profile);
    }
  }
  return profiles;
}

/** A variant's wording is no part of the task's hash, so the prompt has to match too. */
export function isOfVersion(answer: Version, { hash, definition }: RunTask, variant: string | null): boolean {
  if ((answer.task_hash ?? "") !== hash) return false;
  const isReworded = definition?.reworded?.some((each) => each.variant === variant);
  return !definition || !isReworded || answer.prompt_hash === promptHash(definition, variant);
}
type Version = Pick<TrialRecord, "task_hash" | "prompt_hash">;

/** What a run's record and a board's result both tell. Of `rubric`, it matters only whether there is one. */
type Claim = Pick<TrialRecord, "timestamp" | "status" | "passed"> &
  Partial<Pick<TrialRecord, "answered" | "score" | "stale">> & { rubric?: unknown };

/**
 * Whether a later run's record of a trial takes an earlier one's place. The newest answer counts, under its newest
 * verdict and its newest judgement, and an error never replaces an answer.
 */
export function replaces(later: Claim, earlier: Claim): boolean {
  const worth = ({ status, answered = true }: Claim) => Number(answered) + Number(status !== "error");
  const scoreOf = ({ passed, score = Number(passed) }: Claim) => score;
  const lead = worth(later) - worth(earlier) || Date.parse(later.timestamp) - Date.parse(earlier.timestamp);
  if (lead) return lead > 0;
  return !later.stale && !(earlier.rubric && !later.rubric && scoreOf(earlier) === scoreOf(later));
}

/** The last time that a model was asked a task, and for how many trials. `at` is anything that grows with time. */
type Asking = { at: number; trials?: number };

/** When a task is asked again with fewer trials, the old further ones would outvote the new answers. */
export const isLeftOver = (trial: number, at: number, last?: Asking) =>
  last !== undefined && at < last.at && trial > (last.trials ?? 1);

/** One of the runs that are merged. */
interface Part {
  run: Run;
  /** Its place among them, from the oldest. */
  at: number;
  partners: Partners;
  /** The names of its models that have the newest settings. */
  current: Set<string>;
}

/** By model and task, the last run that replaced its first trial's answer. */
type Askings = Map<string, Asking>;

/** A run's goals in the merged run. An edited task stays listed, with no trials, so the model shows as incomplete. */
function mergeGoals({ run, at, partners, current }: Part, askings: Askings): Goal[] {
  const [goals, { tasks }] = [goalsOf(run), run];
  const idOf = ({ id }: RunTask) => partners.get(id)?.id ?? `${id} (replaced)`;
  const split = memoize((ids?: string[]) => {
    const own = ids && new Set(ids);
    const planned = tasks.filter(({ id }) => own?.has(id) !== false);
    return {
      all: planned.map(idOf),
      unchanged: planned.filter(({ id, hash }) => partners.get(id)?.hash === hash).map(idOf),
    };
  });
  return goals.flatMap((goal) => {
    const { all, unchanged } = split(goal.tasks);
    const upToDate = unchanged.filter((id) => !isLeftOver(goal.trials, at, askings.get(asText([goal.model, id]))));
    const listed = { model: goal.model, trials: 0, tasks: all, whole: goal.whole };
    if (!current.has(goal.model)) return listed;
    return [...(upToDate.length < all.length ? [listed] : []), { ...goal, tasks: upToDate }];
  });
}

/** The widest limit that the merged tasks have not outgrown. */
function mergeScopes(runs: Run[], tasks: number): Scope | undefined {
  const scopes = runs.flatMap((run) => scopeOf(run) ?? []).filter(({ of, tasks: own }) => tasks < (of ?? own + 1));
  const widest = scopes.sort((a, b) => b.tasks - a.tasks).at(0);
  return (
    widest && { ...widest, tasks: Math.max(tasks, widest.tasks), is_random: widest.is_random && tasks <= widest.tasks }
  );
}

export function oldestFirst(runs: Run[]): Run[] {
  const distinct = new Map(runs.map((run) => [path.resolve(run.locations[0]), run]));
  return sort([...distinct.values()], ({ info }) => `${info.started_at} ${info.run_id}`);
}

export function mergeRuns(unordered: Run[]): Run {
  const runs = oldestFirst(unordered);
  if (runs.length === 1) return runs[0];
  const { tasks, partners } = mergeTasks(runs.toReversed());
  const profiles = mergeProfiles(runs);
  const isCurrent = (own: Profile) => countsAs(identifyModel(own), identifyModel(profiles.get(own.name) as Profile));
  const parts = runs.map((run, at): Part => {
    const current = run.info.contestants.filter(isCurrent);
    return { run, at, partners: partners.get(run) as Partners, current: new Set(current.map(({ name }) => name)) };
  });
  const { kept, outdated, spentUsd, askings } = chooseRecords(parts);
  function* records() {
    let position = 0;
    for (const [record, task] of candidatesIn(parts))
      if (kept.has(position++) && task) yield { ...record, task: task.id };
  }
  const infos = runs.map(({ info }) => info);
  const newest = infos[infos.length - 1];
  const note = `Left out ${count(outdated, "record")} of an older version of a task or older settings of a model.`;
  const info: RunInfo = {
    ...pick(newest, ["format", "name", "started_at", "parent", "config_hash", "versions", "git_commit", "judges"]),
    run_id: infos.map(({ run_id }) => run_id).join("+"),
    options: { ...newest.options, shard: undefined },
    sandbox: infos.some(({ sandbox }) => sandbox === "none") ? "none" : newest.sandbox,
    contestants: [...profiles.values()],
    scope: mergeScopes(runs, tasks.length),
    goals: parts.flatMap((part) => mergeGoals(part, askings)),
    stops: [],
    notes: outdated > 0 ? [note] : [],
    spent_usd: spentUsd,
  };
  return { info, tasks, records, locations: runs.flatMap((run) => run.locations) };
}

/** Every record, with its merged task unless it is out of date. */
function* candidatesIn(parts: Part[]): Generator<[TrialRecord, RunTask | undefined, Part]> {
  for (const part of parts) {
    for (const record of part.run.records()) {
      const task = part.current.has(record.model) ? part.partners.get(record.task) : undefined;
      yield [record, task && isOfVersion(record, task, record.variant) ? task : undefined, part];
    }
  }
}

const mostTrials = (goals: Goal[]) => Math.max(1, ...goals.map(({ trials }) => trials));

/** The positions of the records that count: one for each trial. */
function chooseRecords(parts: Part[]) {
  const planned = parts.map(({ run }) => rollup(goalsOf(run), mostTrials, ({ model }) => model));
  const winners = new Map<string, Claim & { cell: string; trial: number; at: number; position: number }>();
  const askings: Askings = new Map();
  let [position, outdated, spentUsd] = [-1, 0, 0];
  for (const [record, task, { at }] of candidatesIn(parts)) {
    position++;
    spentUsd += record.spent_usd;
    outdated += Number(!task);
    const cell = asText([record.model, task?.id]);
    const earlier = winners.get(cell + record.trial);
    if (!task || (earlier && !replaces(record, earlier))) continue;
    // Whole records would not fit in memory.
    const claim = pick(record, ["trial", "timestamp", "status", "passed", "answered", "score"]);
    winners.set(cell + record.trial, { ...claim, rubric: record.rubric !== null, cell, at, position });
    if (record.trial === 1 && earlier?.answered && earlier.timestamp !== record.timestamp)
      askings.set(cell, { at, trials: planned[at].get(record.model) ?? Infinity });
  }
  const counted = [...winners.values()].filter(({ cell, trial, at }) => !isLeftOver(trial, at, askings.get(cell)));
  return { kept: new Set(counted.map((winner) => winner.position)), outdated, spentUsd, askings };
}

/** The runs as one report, by their own bar unless another is given. */
export function reportOnRuns(runs: Run[], flags: Dict, { plugins, notify }: Terminal): Promise<Report> {
  return summarize(mergeRuns(runs), plugins, { ...parseOptions(flags, plugins), notify });
}
