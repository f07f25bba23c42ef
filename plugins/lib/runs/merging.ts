/** Several runs as one. docs/runs.md gives the rules. */

import path from "node:path";
import { group, sort } from "d3-array";
import memoize from "memoize";
import { pick } from "radashi";
import type { Goal, Profile, Run, RunInfo, RunTask, Scope, TrialRecord } from "../../../eval.ts";
import { asText, count, promptHash } from "../../../eval.ts";
import { matchTasks } from "./identity.ts";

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

/** Imported records do not say what their settings were, and are taken to have today's. */
export const hasSettingsOf = (own: Profile, today?: Profile) =>
  own.simulated === today?.simulated && (own.settings_hash === null || own.settings_hash === today.settings_hash);

export function isOfVersion({ task_hash, prompt_hash, variant }: TrialRecord, { hash, definition }: RunTask): boolean {
  if ((task_hash ?? "") !== hash) return false;
  const isReworded = definition?.reworded?.some((each) => each.variant === variant);
  return !definition || !isReworded || prompt_hash === promptHash(definition, variant);
}

type Claim = Pick<TrialRecord, "timestamp" | "status" | "answered" | "score" | "stale"> & { isJudged: boolean };

export function claimOf(record: TrialRecord): Claim {
  return { ...pick(record, ["timestamp", "status", "answered", "score", "stale"]), isJudged: record.rubric !== null };
}

/**
 * Whether a later run's record of a trial takes an earlier one's place. The newest answer counts, under its newest
 * verdict and its newest judgement, and an error never replaces an answer.
 */
export function replaces(later: Claim, earlier: Claim): boolean {
  const worth = ({ status, answered }: Claim) => Number(answered) + Number(status !== "error");
  const lead = worth(later) - worth(earlier) || Date.parse(later.timestamp) - Date.parse(earlier.timestamp);
  if (lead) return lead > 0;
  return !later.stale && !(earlier.isJudged && !later.isJudged && earlier.score === later.score);
}

/** Whether a later run has asked this task again with fewer trials. The old further ones would outvote its answers. */
type IsLeftOver = (model: string, task: string, trial: number) => boolean;

/** A run's goals in the merged run. What is out of date is still listed, as a part of its selection, with no trial. */
function mergeGoals({ goals, tasks }: Run, partners: Partners, current: Set<string>, isLeftOver: IsLeftOver): Goal[] {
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
    const upToDate = unchanged.filter((id) => !isLeftOver(goal.model, id, goal.trials));
    const listed = { model: goal.model, trials: 0, tasks: all, whole: goal.whole };
    if (!current.has(goal.model)) return listed;
    return [...(upToDate.length < all.length ? [listed] : []), { ...goal, tasks: upToDate }];
  });
}

/** The widest limit that the merged tasks have not outgrown. */
function mergeScopes(runs: Run[], tasks: number): Scope | undefined {
  const scopes = runs.flatMap(({ info }) => info.scope ?? []).filter(({ of, tasks: own }) => tasks < (of ?? own + 1));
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
  const parts = runs.map((run) => {
    const current = run.info.contestants.filter((own) => hasSettingsOf(own, profiles.get(own.name)));
    return { run, partners: partners.get(run) as Partners, current: new Set(current.map(({ name }) => name)) };
  });
  /** Every record, with its merged task unless it is out of date. */
  function* candidates(): Generator<Candidate> {
    for (const { run, partners, current } of parts) {
      for (const record of run.records()) {
        const task = partners.get(record.task);
        yield [record, task && current.has(record.model) && isOfVersion(record, task) ? task : undefined, run];
      }
    }
  }
  const { kept, outdated, spentUsd, leftOverIn } = chooseRecords(candidates(), runs);
  function* records() {
    let position = 0;
    for (const [record, task] of candidates()) if (kept.has(position++) && task) yield { ...record, task: task.id };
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
    stops: [],
    notes: outdated > 0 ? [note] : [],
    spent_usd: spentUsd,
  };
  const goals = parts.flatMap(({ run, partners, current }) => mergeGoals(run, partners, current, leftOverIn(run)));
  return { info, tasks, goals, records, locations: runs.flatMap((run) => run.locations) };
}

type Winner = Claim & Pick<TrialRecord, "model" | "task" | "trial"> & { position: number; run: Run };
type Candidate = [record: TrialRecord, mergedTask: RunTask | undefined, from: Run];

function trialsPlannedIn({ goals }: Run): Map<string, number> {
  const byModel = [...group(goals, ({ model }) => model)];
  return new Map(byModel.map(([model, own]) => [model, Math.max(...own.map(({ trials }) => trials))]));
}

/** The positions of the records that count: one for each trial. */
function chooseRecords(candidates: Iterable<Candidate>, runs: Run[]) {
  const winners = new Map<string, Winner>();
  /** By model and task, the last run that replaced its first trial's answer. */
  const askedAgain = new Map<string, Run>();
  let [position, outdated, spentUsd] = [0, 0, 0];
  for (const [record, task, run] of candidates) {
    const { model, trial } = record;
    const claim = { ...claimOf(record), model, task: task?.id ?? "", trial, position: position++, run };
    spentUsd += record.spent_usd;
    outdated += Number(!task);
    const key = asText([model, claim.task, trial]);
    const earlier = winners.get(key);
    if (!task || (earlier && !replaces(claim, earlier))) continue;
    winners.set(key, claim);
    if (trial === 1 && earlier?.answered && earlier.timestamp !== claim.timestamp)
      askedAgain.set(asText([model, task.id]), run);
  }
  const planned = memoize(trialsPlannedIn);
  const leftOverIn =
    (run: Run): IsLeftOver =>
    (model, task, trial) => {
      const later = trial > 1 && askedAgain.get(asText([model, task]));
      return later ? runs.indexOf(later) > runs.indexOf(run) && trial > Number(planned(later).get(model)) : false;
    };
  const counted = [...winners.values()].filter(({ run, model, task, trial }) => !leftOverIn(run)(model, task, trial));
  return { kept: new Set(counted.map((winner) => winner.position)), outdated, spentUsd, leftOverIn };
}
