/** The workspace as it is today: the board's tasks, and the models that a run could name. */

import { isDeepStrictEqual } from "node:util";
import { group } from "d3-array";
import memoize from "memoize";
import { noop, pick, unique } from "radashi";
import type {
  Catalog,
  ModelEntry,
  Notify,
  Plugins,
  Profile,
  Run,
  RunOptions,
  RunTask,
  Workspace,
} from "../../../eval.ts";
import { asText, collect, inNaturalOrder, loadPlan, loadWorkspace, throwIfAny, toRunTask } from "../../../eval.ts";
import { addUsersPlugins } from "../../inputs/user-plugins.ts";
import { isOptional } from "../../lib/rulings.ts";
import { countsAs } from "../../lib/runs/identity.ts";
import { oldestFirst } from "../../lib/runs/merging.ts";
import { type Board, type Model, namesOf, settingsOf, TASK_FOLDER } from "./board.ts";
import { byVersion } from "./results.ts";

/** The options that give a run variants of its own. */
type VariantOptions = Pick<RunOptions, "variants" | "system">;

/** A model under a variant, as a run would make it today. */
export interface Listed {
  profile: Profile;
  entry: ModelEntry;
  /** The board's tasks, with their prompts under its variant. */
  tasks: RunTask[];
  options: VariantOptions;
}

export interface Today {
  plugins: Plugins;
  catalog: Catalog;
  tasks: RunTask[];
  /** Those of the catalog come before slugs with no entry. */
  listed: Listed[];
}

export const optionsFor = (source?: string): RunOptions =>
  source === undefined || source === TASK_FOLDER ? {} : { benchmark: source };

/** The plug-ins that runs were made with, as far as they still load. Tasks that need a lost one will say so. */
export async function findPlugins(users: { plugins?: string[] }[], builtIns: Plugins): Promise<string[]> {
  const found: string[] = [];
  for (const name of unique(users.flatMap(({ plugins }) => plugins ?? []))) {
    if (await collect([], () => addUsersPlugins({ options: { plugins: [name] }, plugins: builtIns, notify: noop })))
      found.push(name);
  }
  return found;
}

/**
 * Files go apart, so that a deleted one does not take the others with it. The last used come first, since the first
 * variant with a name is today's.
 */
function variantOptionsOf(board: Board, runs: Run[]): VariantOptions[] {
  const lastAnswer = ({ results }: Model) => byVersion(results.values())[0]?.[0].timestamp ?? "";
  const models = inNaturalOrder(
    board.models.filter(({ system }) => system),
    lastAnswer,
  );
  const users: VariantOptions[] = [...models, ...oldestFirst(runs).map(({ info }) => info.options)];
  const all = users
    .reverse()
    .flatMap(({ system = [], variants }): VariantOptions[] => [
      ...(variants ? [{ variants }] : []),
      ...system.map((file) => ({ system: [file] })),
    ]);
  return [...new Map(all.map((options) => [asText(options), options])).values()];
}

function listModels({ catalog, params, variants }: Workspace, slugs: string[]) {
  return unique([...catalog.keys(), ...slugs]).flatMap((handle) =>
    (variants.length > 0 ? variants : [undefined]).flatMap((variant) => {
      const made = collect([], () => catalog.contestant(handle, "", params, variant));
      return made && !made.profile.simulated ? pick(made, ["profile", "entry"]) : [];
    }),
  );
}

/** With no source, the tasks are those that the board lists. Of two ids for one task, the newer counts. */
function listedTasks({ settings }: Board): RunTask[] {
  const lines = [...settings.values()].sort((a, b) => Date.parse(a.at ?? "0") - Date.parse(b.at ?? "0"));
  const tasks = lines.flatMap(({ task }) => task ?? []);
  return [...new Map(tasks.map((task) => [`${task.hash} ${task.copy}`, task])).values()];
}

export async function loadToday(board: Board, runs: Run[], named: string[], builtIns: Plugins, notify: Notify) {
  const common = { ...optionsFor(board.source), plugins: named };
  const { plugins } = await addUsersPlugins({ options: common, plugins: builtIns, notify });
  const handles = [...board.models, ...runs.flatMap(({ info }) => info.contestants)].map(({ handle }) => handle);
  const slugs = handles.filter((handle) => handle.includes("/"));
  const load = async (options: VariantOptions, notify: Notify): Promise<Today> => {
    const all = { ...common, ...options };
    const plan = board.source && (await loadPlan(all, builtIns, notify, false));
    const workspace = await loadWorkspace(all, plugins);
    throwIfAny(workspace.faults);
    const tasks = plan ? plan.tasks.map(toRunTask) : listedTasks(board);
    const listed = listModels(workspace, slugs).map((each) => ({ ...each, tasks, options }));
    return { plugins, catalog: workspace.catalog, tasks, listed };
  };
  const today = await load({}, notify);
  const listed = [...today.listed];
  for (const options of variantOptionsOf(board, runs)) {
    listed.push(...((await collect([], () => load(options, noop)))?.listed ?? []));
  }
  return { ...today, listed: Array.from(group(listed, ({ profile }) => profile.name).values(), ([first]) => first) };
}

/** What a model of the board is today. Of several, the one with its name, unless that slug has since got an entry. */
export function findListed(model: Model, { listed, catalog }: Today): Listed | undefined {
  const fitting = listed.filter(({ profile }) =>
    countsAs(model, { ...namesOf(profile), settings: settingsOf(profile) }),
  );
  return fitting.find(({ profile }) => profile.name === model.name && catalog.has(profile.handle)) ?? fitting.at(0);
}

/** A run of 0.1.0 has only a hash that includes OPENROUTER_BASE_URL, so what its profile shows has to tell. */
function looksLike(own: Profile, { profile, entry }: Listed): boolean {
  const shown = (each: Profile) => pick(each, ["provider", "model", "variant", "pins", "params"]);
  const hasMore = entry.base_url || entry.quantizations || entry.options;
  return own.provider === "openrouter" && !hasMore && isDeepStrictEqual(shown(own), shown(profile));
}

/** The settings of a run's model, by the hash that the board knows them by. */
export function settingsInRun(own: Profile, { listed }: Today): string | null {
  if (own.portable_hash || own.settings_hash === null) return settingsOf(own);
  const same =
    listed.find(({ profile }) => [profile.settings_hash, profile.portable_hash].includes(own.settings_hash ?? "")) ??
    listed.find((each) => looksLike(own, each));
  return settingsOf(same?.profile ?? own);
}

/** The tasks that a model's results are held against. The prompts of a variant that has changed or gone are unknown. */
export function tasksFor(model: Model, today: Today): RunTask[] {
  const { tasks } = findListed(model, today) ?? {};
  return tasks ?? (model.variant ? today.tasks.map((task) => ({ ...task, definition: undefined })) : today.tasks);
}

export type Listing = "listed" | "unlisted" | "changed";

export function listingOf(model: Model, today: Today): Listing {
  if (findListed(model, today)) return "listed";
  if (today.listed.some(({ profile }) => profile.name === model.name)) return "changed";
  const cannotTell = today.listed.length === 0 || (model.is_scripted && today.catalog.has(model.handle));
  return cannotTell ? "listed" : "unlisted";
}

/** A task that runs only where there is a judge counts once any model has a result for it. */
export function withoutUnusedOptional(today: Today, { models }: Board): Today {
  const answered = new Set(models.flatMap(({ results }) => Array.from(results.values(), ({ task_hash }) => task_hash)));
  const used = memoize((tasks: RunTask[]) =>
    tasks.filter(({ hash, definition }) => answered.has(hash) || !definition || !isOptional(definition)),
  );
  return {
    ...today,
    tasks: used(today.tasks),
    listed: today.listed.map((each) => ({ ...each, tasks: used(each.tasks) })),
  };
}
