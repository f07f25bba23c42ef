/** Several runs as one. docs/runs.md gives the rules. */

import path from "node:path";
import { group, max, sort } from "d3-array";
import memoize from "memoize";
import { pick } from "radashi";
import type { Dict, Profile, Report, Run, RunInfo, RunTask, Terminal, TrialRecord } from "../../../eval.ts";
import { asText, count, isPresent, promptHash, summarize } from "../../../eval.ts";
import { runOptionsIn } from "../plans.ts";
import { isServedIn, UNSERVED } from "../unserved.ts";
import type { Claim } from "./claims.ts";
import { contextIn, ofNewestEdition, prevailing, timeOf, trialsMade, withoutLeftOvers } from "./claims.ts";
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

/** One of the runs that are merged. */
interface Part {
  run: Run;
  partners: Partners;
  /** The names of its models that have the newest settings and edition. */
  current: Set<string>;
}

/** A run's goals in the merged run. An edited task stays listed, with no trials, so the model shows as incomplete. */
function mergeGoals({ run, partners, current }: Part, cutTo: Map<string, number>): Goal[] {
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
    const upToDate = unchanged.filter((id) => goal.trials <= (cutTo.get(asText([goal.model, id])) ?? Infinity));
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

/** A run that never came to ask an application tells of no newer edition. */
function isUnasked({ info, records }: Run, { name }: Profile): boolean {
  if (!info.editions?.[name]) return false;
  for (const { model } of records()) if (model === name) return false;
  return true;
}

export function oldestFirst(runs: Run[]): Run[] {
  const distinct = new Map(runs.map((run) => [path.resolve(run.locations[0]), run]));
  return sort(
    [...distinct.values()],
    ({ info }) => timeOf(info.started_at),
    ({ info }) => info.run_id,
  );
}

export function mergeRuns(unordered: Run[]): Run {
  const runs = oldestFirst(unordered);
  if (runs.length === 1) return runs[0];
  const { tasks, partners } = mergeTasks(runs.toReversed());
  const profiles = mergeProfiles(runs);
  const isCurrent = (own: Profile) => countsAs(identifyModel(own), identifyModel(profiles.get(own.name) as Profile));
  const entries = runs.flatMap((run) =>
    run.info.contestants
      .filter((profile) => isCurrent(profile) && !isUnasked(run, profile))
      .map(({ name }) => ({ run, name, edition: run.info.editions?.[name], timestamp: run.info.started_at })),
  );
  const current = [...group(entries, ({ name }) => name).values()].flatMap(ofNewestEdition);
  const parts = runs.map((run): Part => {
    const names = current.flatMap((each) => (each.run === run ? each.name : []));
    return { run, partners: partners.get(run) as Partners, current: new Set(names) };
  });
  const { kept, outdated, spentUsd, cutTo, tuned } = chooseRecords(parts);
  function* records() {
    let position = 0;
    for (const part of parts) {
      for (const [record, task] of candidatesIn(part))
        if (kept.has(position++) && task) yield { ...record, task: task.id };
    }
  }
  const unserved = [...profiles.values()].filter(
    ({ name, portable_hash }) => runs.map((run) => isServedIn(run, portable_hash, name)).findLast(isPresent) === false,
  );
  const infos = runs.map(({ info }) => info);
  const newest = infos[infos.length - 1];
  const note = `Left out ${count(outdated, "record")} of an older version of a task, a model's settings or an application.`;
  const info: RunInfo = {
    ...pick(newest, ["format", "name", "started_at", "parent", "config_hash", "versions", "git_commit", "judges"]),
    run_id: infos.map(({ run_id }) => run_id).join("+"),
    options: { ...newest.options, shard: undefined },
    sandbox: infos.some(({ sandbox }) => sandbox === "none") ? "none" : newest.sandbox,
    contestants: [...profiles.values()],
    scope: mergeScopes(runs, tasks.length),
    goals: [
      ...parts.flatMap((part) => mergeGoals(part, cutTo)),
      ...unserved.map(({ name }) => ({ model: name, trials: 0, stopped_early: UNSERVED })),
    ],
    editions: Object.fromEntries(current.flatMap(({ name, edition }) => (edition ? [[name, edition]] : []))),
    tried: max(infos, ({ tried }) => tried),
    tuned,
    stops: [],
    notes: outdated > 0 ? [note] : [],
    spent_usd: spentUsd,
  };
  return { info, tasks, records, locations: runs.flatMap((run) => run.locations) };
}

/** Every record, with its merged task unless it is out of date. */
function* candidatesIn({ run, current, partners }: Part): Generator<[TrialRecord, RunTask | undefined]> {
  for (const record of run.records()) {
    const task = current.has(record.model) ? partners.get(record.task) : undefined;
    yield [record, task && isOfVersion(record, task, record.variant) ? task : undefined];
  }
}

/** A record's claim and where it is, since whole records would not fit in memory. A cell is a model and a task. */
type Placed = Claim & { cell: string; position: number };

/** The positions of the records that count, one for each trial, and the trials left in each cell that lost some. */
function chooseRecords(parts: Part[]) {
  const winners = new Map<string, Placed>();
  let [position, outdated, spentUsd] = [-1, 0, 0];
  for (const part of parts) {
    const [contextOf, claims, made] = [contextIn(part.run), [] as Placed[], new Map<string, number>()];
    for (const [record, task] of candidatesIn(part)) {
      position++;
      spentUsd += record.spent_usd;
      outdated += Number(!task);
      if (!task) continue;
      const { model, trial, timestamp, status, passed, score, stale } = record;
      const [cell, rubric, review] = [asText([model, task.id]), Boolean(record.rubric), Boolean(record.review)];
      claims.push({
        cell,
        position,
        trial,
        timestamp,
        status,
        passed,
        score,
        stale,
        rubric,
        review,
        ...contextOf(record),
      });
      made.set(cell, Math.max(trial, made.get(cell) ?? 0));
    }
    for (const claim of claims) {
      const key = claim.cell + claim.trial;
      claim.trials = trialsMade(claim.trial, Number(made.get(claim.cell)));
      winners.set(key, prevailing(claim, winners.get(key)));
    }
  }
  const [kept, cutTo] = [new Set<number>(), new Map<string, number>()];
  for (const [cell, claims] of group(winners.values(), ({ cell }) => cell)) {
    const counted = withoutLeftOvers(claims);
    for (const claim of counted) kept.add(claim.position);
    if (counted.length < claims.length) cutTo.set(cell, counted.length);
  }
  const tuned = [...winners.values()].some((claim) => claim.dev || claim.tuned) || undefined;
  return { kept, cutTo, outdated, spentUsd, tuned };
}

/** The runs as one report, by their own bar unless another is given. */
export function reportOnRuns(runs: Run[], flags: Dict, { plugins, notify }: Terminal): Promise<Report> {
  return summarize(mergeRuns(runs), plugins, { ...runOptionsIn(flags, plugins), notify });
}
