/** Adds what runs know to a board. */

import { group } from "d3-array";
import type { Notify, Profile, Run, RunTask } from "../../../eval.ts";
import { getOrAdd, revise, withCost } from "../../../eval.ts";
import { subjectOf } from "../../lib/reviews/store.ts";
import { isRunFolder } from "../../lib/runs/folders.ts";
import type { Identity } from "../../lib/runs/identity.ts";
import { countsAs, identify, matchTasks } from "../../lib/runs/identity.ts";
import { isOfVersion, oldestFirst } from "../../lib/runs/merging.ts";
import { type Board, type Model, namesOf } from "./board.ts";
import { asAnswerTo, shareable, underTodaysName } from "./follow.ts";
import { addResult, byVersion, coverageOf, type Result, type Results, reprice, toResult } from "./results.ts";
import { withSample } from "./samples.ts";
import { sourceOf } from "./source.ts";
import { findListed, settingsInRun, type Today, tasksFor } from "./today.ts";

/** Why something that runs hold is not on the board. */
export type Reason = "other tasks" | "other settings" | "unlisted" | "removed" | "errors" | "simulated";

export interface Intake {
  board: Board;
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
    return { ...result, review, trials: result.trial === 1 && made > 1 ? made : undefined };
  });
}
type Trial = { trial: number; result?: Result; answer?: string };

/** Each model's results, under today's ids. `models` and `partners` lead from the run's names and ids to ours. */
function readResults(run: Run, models: Map<string, Model>, partners: Map<string, Identity>, intake: Intake) {
  const { today, leaveOut } = intake;
  const entries = new Map([...models].map(([name, model]) => [name, findListed(model, today)?.entry]));
  const judges = new Map(run.info.judges.map(({ name, model }) => [name, model]));
  const copies = new Map(run.tasks.map(({ id, copy }) => [id, copy]));
  const found = new Map<Model, Map<string, Trial[]>>();
  for (const record of run.records()) {
    const [model, task, entry] = [models.get(record.model), partners.get(record.task)?.id, entries.get(record.model)];
    if (!model || task === undefined) continue;
    // A record of 0.1.0 has no charges of its own. An imported one keeps the cost that it names.
    const own = toResult(entry && record.settings_hash ? withCost(record, entry) : record, judges);
    if (!own) leaveOut(record.status === "error" ? "errors" : "simulated", record.model);
    const result = own && { ...reprice(own, entry, today.catalog), task, copy: copies.get(record.task) };
    const byTask = getOrAdd(found, model, () => new Map<string, Trial[]>());
    getOrAdd(byTask, task, () => []).push({
      trial: record.trial,
      result,
      answer: record.review && subjectOf(record).answer,
    });
  }
  return Array.from(found, ([model, byTask]) => ({ model, all: [...byTask.values()].flatMap(resultsOfTrials) }));
}

/** Sorts a run's results for one model into those for today's version of their task, and those for another. */
function sortByVersion(results: Result[], model: Model, tasks: Map<string, RunTask>) {
  const published = group(model.results.values(), ({ task }) => task);
  const [current, older]: Result[][] = [[], []];
  for (const result of results) {
    const task = tasks.get(result.task) as RunTask;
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

/** Returns, for each model, the run's results for other versions of today's tasks. */
async function addRun(stored: Run, identities: Identity[], intake: Intake): Promise<[Model, Result[]][]> {
  const { board, today, notify, leaveOut } = intake;
  // Another benchmark may have the same prompts or ids, but only a task that is the same in all is one of ours.
  const isOwn = sourceOf(stored) === board.source || !isRunFolder(stored.locations[0]);
  const own = stored.tasks.map((task) => identify(task));
  const partners = matchTasks(own, identities);
  for (const { id, hash } of isOwn ? [] : own) if (partners.get(id)?.hash !== hash) partners.delete(id);
  if (partners.size === 0) {
    leaveOut("other tasks", stored.info.run_id);
    return [];
  }
  const models = new Map<string, Model>();
  for (const profile of stored.info.contestants) {
    const model = modelFor(profile, stored, intake);
    if (typeof model === "string") leaveOut(model, profile.name);
    else models.set(profile.name, model);
  }
  if (models.size === 0) return [];
  const run = await revise(stored, today.plugins, { notify });
  const corrected = new Set(Array.from(run.corrections?.keys() ?? [], (name) => models.get(name)));
  return readResults(run, models, partners, intake).map(({ model, all }) => {
    const removedAt = board.removalOf(model)?.at ?? "";
    const results = all.filter(({ timestamp }) => timestamp > removedAt);
    if (results.length < all.length && model.results.size === 0) leaveOut("removed", model.name);
    const tasks = new Map(tasksFor(model, today).map((task) => [task.id, task]));
    const { current, older } = sortByVersion(results, model, tasks);
    if (model.carried?.runs.includes(stored.info.run_id)) {
      dropCarried(model, new Set(results.map(({ task }) => tasks.get(task)?.hash)));
    }
    const published = () => [...coverageOf(model.results, [...tasks.values()], model.variant).counted.values()].flat();
    for (const result of corrected.has(model) ? withSample(current, published()) : current)
      addResult(model.results, result);
    return [model, older];
  });
}

/** Drafts of a task are not worth publishing. The last one is, where it shows that a task is out of date. */
function addWhereLacking(model: Model, older: Results, today: Today): void {
  const { counted, outdated } = coverageOf(model.results, tasksFor(model, today), model.variant);
  for (const [task, [newest]] of group(byVersion(older), ([{ task }]) => task)) {
    for (const result of counted.has(task) || outdated.has(task) ? [] : newest) addResult(model.results, result);
  }
}

export async function addRuns(runs: Run[], intake: Intake): Promise<void> {
  const { board, today } = intake;
  const identities = today.tasks.map((task) => identify(task));
  const older = new Map<Model, Results>();
  for (const run of oldestFirst(runs)) {
    for (const [model, results] of await addRun(run, identities, intake)) {
      const known = getOrAdd(older, model, (): Results => new Map());
      for (const result of results) addResult(known, result);
    }
  }
  for (const [model, results] of older) addWhereLacking(model, results, today);
  board.models = board.models.filter(({ results }) => results.size > 0);
}
