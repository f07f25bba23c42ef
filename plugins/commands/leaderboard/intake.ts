/** Adds what runs know to a board. */

import { group } from "d3-array";
import { getOrInsertComputed, pick } from "radashi";
import type { Notify, Profile, Run, RunTask } from "../../../eval.ts";
import { revise, withCost } from "../../../eval.ts";
import { newestPrices } from "../../lib/costs/seen.ts";
import { readReviews, subjectOf } from "../../lib/reviews/store.ts";
import { contextIn, isInFuture, timeOf, trialsMade } from "../../lib/runs/claims.ts";
import type { Goal } from "../../lib/runs/coverage.ts";
import { goalsOf } from "../../lib/runs/coverage.ts";
import { isRunFolder } from "../../lib/runs/folders.ts";
import type { Identity } from "../../lib/runs/identity.ts";
import { countsAs, identify, matchTasks } from "../../lib/runs/identity.ts";
import { isOfVersion, oldestFirst } from "../../lib/runs/merging.ts";
import { isServedIn, UNSERVED } from "../../lib/unserved.ts";
import { type Board, isRemovedBy, type Model, namesOf } from "./board.ts";
import { revertedAt } from "./folder.ts";
import { asAnswerTo, followPrices, shareable, underTodaysName } from "./follow.ts";
import {
  addResult,
  byVersion,
  coverageOf,
  keyOf,
  type Result,
  type Results,
  reprice,
  searchBasis,
  toResult,
  withVerdict,
} from "./results.ts";
import { followReviews, sealerFor } from "./reviews.ts";
import { withSample } from "./samples.ts";
import { sourceOf } from "./source.ts";
import { findListed, settingsInRun, type Today, tasksFor } from "./today.ts";

/** Why something that runs hold is not on the board. */
export type Reason = "other tasks" | "other settings" | "unlisted" | "removed" | "reverted" | "errors" | "simulated";

interface Intake {
  board: Board;
  folder: string;
  today: Today;
  /** Whoever names a run vouches for its models, whether or not this workspace has them. */
  areNamed: boolean;
  notify: Notify;
  leaveOut(reason: Reason, name: string): void;
}

/** The board's model that a run's is, which may be a new one. */
function modelFor(profile: Profile, { info }: Run, { board, today, areNamed }: Intake): Model | Reason {
  if (profile.simulated) return "simulated";
  const settings = settingsInRun(profile, today);
  const own: Model = {
    ...namesOf(profile),
    settings,
    unpinned: profile.unpinned || undefined,
    plugins: shareable(info.options.plugins),
    imported_as: settings === null ? profile.name : undefined,
    results: new Map(),
  };
  const imported = board.models.find(({ imported_as: name, model }) => name && countsAs(own, { name, model }));
  if (settings === null && imported) return imported;
  const listed = findListed(own, today);
  if (listed) return board.add(underTodaysName(own, listed));
  const published = board.models.find((each) => countsAs(each, own));
  if (published) return Object.assign(published, { settings });
  if (today.listed.some((each) => each.profile.name === profile.name)) return "other settings";
  return areNamed || settings === null ? board.add(own) : "unlisted";
}

/** The results of one model's trials of one task in one run. */
function resultsOfTrials(trials: Trial[]): Result[] {
  const made = trials.reduce((most, { trial }) => Math.max(most, trial), 1);
  const inOrder = trials.toSorted((a, b) => a.trial - b.trial);
  return trials.flatMap(({ result, answer }) => {
    if (!result) return [];
    const first = result.review && inOrder.find((each) => each.answer === answer);
    const review = result.review && { ...result.review, answer: first?.trial ?? result.trial };
    return { ...result, review, trials: trialsMade(result.trial, made) };
  });
}
type Trial = { trial: number; result?: Result; answer?: string };

/** Each model's results, under today's ids. `models` and `partners` lead from the run's names and ids to ours. */
function readResults(run: Run, models: Map<string, Model>, partners: Map<string, Identity>, intake: Intake) {
  const { board, today, leaveOut } = intake;
  const entries = new Map([...models].map(([name, model]) => [name, findListed(model, today)?.entry]));
  const sealers = new Map([...models].map(([name, model]) => [name, sealerFor(model, today)]));
  const judges = new Map(run.info.judges.map(({ name, model }) => [name, model]));
  const copies = new Map(run.tasks.map(({ id, copy }) => [id, copy]));
  const contextOf = contextIn(run);
  const found = new Map<Model, Map<string, Trial[]>>();
  for (const record of run.records()) {
    const [model, task, entry] = [models.get(record.model), partners.get(record.task)?.id, entries.get(record.model)];
    if (!model || task === undefined) continue;
    // A record of 0.1.0 has no charges of its own. An imported one keeps the cost that it names.
    const own = toResult(entry && record.settings_hash ? withCost(record, entry) : record, judges);
    if (!own) leaveOut("simulated", record.model);
    const result = own && {
      ...reprice(own, entry, today.catalog),
      ...contextOf(record),
      // Where the prompts are known, what production would cache is worked out from them.
      production_cache: board.source ? undefined : record.production_cache,
      task,
      copy: copies.get(record.task),
      seal: record.passed === null ? undefined : sealers.get(record.model)?.(subjectOf(record)),
    };
    // A published review stands against a run that knows of none, but not against one where it was taken back.
    const published = result && "review" in record && !record.review ? model.results.get(keyOf(result)) : undefined;
    if (published?.review && published.timestamp === result?.timestamp) model.results.delete(keyOf(published));
    else if (published?.seal && published.seal === result?.seal)
      model.results.set(keyOf(published), withVerdict(published, null));
    const byTask = getOrInsertComputed(found, model, () => new Map<string, Trial[]>());
    getOrInsertComputed(byTask, task, () => []).push({
      trial: record.trial,
      result,
      answer: record.review && subjectOf(record).answer,
    });
  }
  return Array.from(found, ([model, byTask]) => ({ model, all: [...byTask.values()].flatMap(resultsOfTrials) }));
}

/** Sorts a run's results for one model into those for today's version of their task, and those for another. */
function sortByVersion(results: Result[], model: Model, tasks: Map<string, RunTask>, drafts: Results) {
  const published = group([...model.results.values(), ...drafts.values()], ({ task }) => task);
  const [current, older]: Result[][] = [[], []];
  for (const result of results) {
    const task = tasks.get(result.task) as RunTask;
    // A rescore takes an imported answer for one to today's prompt, although it may be known to answer another.
    const twins = model.imported_as
      ? published.get(task.id)?.filter(({ timestamp }) => timestamp === result.timestamp)
      : [];
    const prompts = twins?.flatMap(({ prompt_hash }) => prompt_hash ?? []) ?? [];
    if (result.prompt_hash !== null && prompts.length > 0 && !prompts.includes(result.prompt_hash)) continue;
    if (result.prompt_hash !== null) {
      (isOfVersion(result, task, model.variant) ? current : older).push(result);
      continue;
    }
    // An imported answer does not tell its version, so importing it again must not credit it to an edited task.
    const precedesEdit = ({ task_hash, timestamp }: Result) => task_hash !== task.hash && timestamp >= result.timestamp;
    if (!published.get(task.id)?.some(precedesEdit)) current.push(asAnswerTo(task, result, model.variant));
  }
  return { current, older };
}

/** The run behind a carried result knows better than its averages. */
function dropCarried({ results }: Model, hashes: Set<string | undefined>): void {
  for (const [key, { carried, task_hash }] of results) if (carried && hashes.has(task_hash ?? "")) results.delete(key);
}

const isAnswer = ({ answered }: Result) => answered !== false;

const isReverted = (model: Model, { info }: Run, { folder, areNamed }: Intake) =>
  !areNamed && model.results.size === 0 && timeOf(info.started_at) < revertedAt(folder, model);

/** A search's reason for stopping a model, with what it had seen of it. */
function noteStop(
  model: Model,
  goal: Goal | undefined,
  results: Result[],
  tasks: RunTask[],
  partners: Map<string, Identity>,
): void {
  const searched = new Set(
    goal?.tasks?.map((id) => partners.get(id)?.id) ?? Array.from(partners.values(), ({ id }) => id),
  );
  if (
    !goal?.stopped_early ||
    goal.stopped_early.reason === UNSERVED.reason ||
    !tasks.every(({ id }) => searched.has(id))
  )
    return;
  model.stopped = { ...pick(goal, ["stopped_early", "cost_bound"]), basis: searchBasis(results, tasks) };
}

/** Each model's results for other versions of today's tasks go to `drafts`. Returns whether it has an answer for us. */
async function addRun(
  stored: Run,
  identities: Identity[],
  drafts: Map<Model, Results>,
  intake: Intake,
): Promise<boolean> {
  const { board, today, notify, leaveOut } = intake;
  // Another benchmark may have the same prompts or ids, but only a task that is the same in all is one of ours.
  const isOwn = sourceOf(stored) === board.source || !isRunFolder(stored.locations[0]);
  const own = stored.tasks.map((task) => identify(task));
  const partners = matchTasks(own, identities);
  for (const { id, hash } of isOwn ? [] : own) if (partners.get(id)?.hash !== hash) partners.delete(id);
  if (partners.size === 0) {
    leaveOut("other tasks", stored.info.run_id);
    return false;
  }
  const models = new Map<string, Model>();
  for (const profile of stored.info.contestants) {
    const model = modelFor(profile, stored, intake);
    if (typeof model === "string") leaveOut(model, profile.name);
    else if (isReverted(model, stored, intake)) leaveOut("reverted", model.name);
    else models.set(profile.name, model);
  }
  for (const model of board.models) {
    const is = isServedIn(
      stored,
      model.settings,
      [...models.keys()].find((name) => models.get(name) === model),
    );
    const [known, at] = [model.served, stored.info.started_at];
    if (is === !(known?.is ?? true) && timeOf(at) > timeOf(known?.at)) model.served = { is, at };
  }
  if (models.size === 0) return false;
  const run = await revise(stored, today.plugins, { notify });
  const corrected = new Set(Array.from(run.corrections?.keys() ?? [], (name) => models.get(name)));
  const found = readResults(run, models, partners, intake);
  for (const { model, all } of found) {
    const removal = board.removalOf(model);
    const results = all.filter((result) => !isRemovedBy(removal, result));
    if (all.some(({ timestamp }) => isInFuture(timestamp)))
      notify(`${stored.info.run_id} is dated in the future, so it replaces nothing. Is a clock wrong?`);
    if (results.length < all.length && model.results.size === 0) leaveOut("removed", model.name);
    const tasks = new Map(tasksFor(model, today).map((task) => [task.id, task]));
    const ownDrafts = getOrInsertComputed(drafts, model, (): Results => new Map());
    const { current, older } = sortByVersion(results, model, tasks, ownDrafts);
    if (model.carried?.runs.includes(stored.info.run_id)) {
      dropCarried(model, new Set(results.map(({ task }) => tasks.get(task)?.hash)));
    }
    const published = () => [...coverageOf(model.results, [...tasks.values()], model.variant).counted.values()].flat();
    for (const result of corrected.has(model) ? withSample(current, published()) : current)
      addResult(model.results, result);
    for (const result of older) addResult(ownDrafts, result);
    const goal = goalsOf(run).findLast((each) => models.get(each.model) === model);
    noteStop(model, goal, current, [...tasks.values()], partners);
  }
  return found.some(({ all }) => all.some(isAnswer));
}

/** Drafts of a task are not worth publishing. The last one is, where it shows that a task is out of date. */
function addWhereLacking(model: Model, older: Results, today: Today): void {
  const { counted, outdated } = coverageOf(model.results, tasksFor(model, today), model.variant);
  for (const [task, [newest]] of group(byVersion(older.values()), ([{ task }]) => task)) {
    for (const result of counted.has(task) || outdated.has(task) ? [] : newest) addResult(model.results, result);
  }
}

export async function addRuns(runs: Run[], intake: Intake): Promise<void> {
  const { board, today } = intake;
  const identities = today.tasks.map((task) => identify(task));
  const [drafts, published] = [new Map<Model, Results>(), new Set(board.models)];
  const reviews = readReviews();
  for (const model of board.models) followReviews(model, reviews, today);
  let tried = 0;
  for (const run of oldestFirst(runs)) {
    if (await addRun(run, identities, drafts, intake)) tried = Math.max(tried, run.info.tried ?? 0);
  }
  for (const [model, results] of drafts) addWhereLacking(model, results, today);
  const newest = newestPrices({ info: {}, locations: runs.flatMap(({ locations }) => locations) });
  for (const model of board.models) followPrices(model, newest);
  board.models = board.models.filter((model) => {
    const isKept = published.has(model) || [...model.results.values()].some(isAnswer);
    if (!isKept && model.results.size > 0) intake.leaveOut("errors", model.name);
    return isKept;
  });
  if (tried > board.tried) board.set({ tried });
}
