/** Brings a board's models in line with today's names, tasks and prices. */

import path from "node:path";
import { displayPath, promptHash, type RunTask } from "../../../eval.ts";
import type { Prices } from "../../lib/costs/pricing.ts";
import { type Board, type Model, namesOf, newerPrices, settingsOf } from "./board.ts";
import { type Result, reprice, toResults } from "./results.ts";
import { findListed, type Listed, type Today } from "./today.ts";

const isInWorkspace = (name: string) => !path.isAbsolute(name) && !displayPath(name).startsWith("..");

/** A file outside the workspace is of no use to another clone, and its path is nobody's business. */
export function shareable(names: string[] = []): string[] | undefined {
  return names.some(isInWorkspace) ? names.filter(isInWorkspace) : undefined;
}

export function underTodaysName(model: Model, { profile, options }: Listed): Model {
  const system = shareable(options.system?.map(displayPath));
  return {
    ...model,
    ...namesOf(profile),
    settings: settingsOf(profile),
    system,
    is_scripted: options.variants && true,
  };
}

/** For a result that does not tell what it was asked. From then on it belongs to this version of the task. */
export function asAnswerTo({ hash, copy, definition }: RunTask, result: Result, variant: string | null): Result {
  return { ...result, task_hash: hash, copy, prompt_hash: definition ? promptHash(definition, variant) : null };
}

/** Returns the former name of each model that has been renamed. */
export function followToday(board: Board, today: Today): Map<string, string> {
  const formerNames = new Map<string, string>();
  for (const published of board.models.splice(0)) {
    const listed = findListed(published, today);
    const model = listed ? underTodaysName(published, listed) : published;
    if (model.name !== published.name) formerNames.set(model.name, published.name);
    const tasks = new Map((listed ?? today).tasks.map((task) => [task.id, task]));
    const results = Array.from(model.results.values(), (result) => {
      const task = tasks.get(result.task);
      const isUnbound = task && result.prompt_hash === null && (task.definition || result.task_hash === null);
      return reprice(isUnbound ? asAnswerTo(task, result, model.variant) : result, listed?.entry, today.catalog);
    });
    board.add({ ...model, results: toResults(results) });
  }
  return formerNames;
}

/** Keeps the newest prices that this workspace has seen, so that a clone with no runs shows the same costs. */
export function followPrices(model: Model, newest: (slug: string) => Prices[]): void {
  const tags = new Set(Array.from(model.results.values(), ({ prices }) => prices?.tag));
  model.prices = newerPrices(
    model.prices,
    newest(model.model).filter(({ tag }) => tags.has(tag)),
  );
}
