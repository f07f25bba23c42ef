/** What a board holds: its settings, and its models with their results. */

import { isDeepStrictEqual } from "node:util";
import { sort } from "d3-array";
import { shake, unique } from "radashi";
import { z } from "zod";
import type { Profile } from "../../../eval.ts";
import { hash } from "../../../eval.ts";
import type { Prices } from "../../lib/costs/pricing.ts";
import { PricesSchema } from "../../lib/costs/pricing.ts";
import {
  DEFAULT_BAR,
  REQUIREMENT_KEYS,
  type RequirementOptions,
  requirementOptionsIn,
} from "../../lib/requirements.ts";
import { timeOf } from "../../lib/runs/claims.ts";
import { GoalSchema } from "../../lib/runs/coverage.ts";
import { countsAs } from "../../lib/runs/identity.ts";
import { TaskFactsSchema } from "../../lib/runs/results-files.ts";
import type { Result } from "./results.ts";
import { addResult, type Results } from "./results.ts";

/** Format 2 only added keys, and the status "error", so a line of format 1 reads as it is. */
export const BOARD_FORMAT = 2;
export const BOARD_RUN_ID = "leaderboard";
export const TASK_FOLDER = "tasks/";

/** A model under one variant and one set of settings. Its parameters stay out, since they can hold any text. */
export const ModelSchema = z.object({
  name: z.string(),
  handle: z.string(),
  model: z.string(),
  variant: z.string().nullable().default(null),
  /** Its profile's portable hash. Null while only imported records tell of it. */
  settings: z.string().nullable().default(null),
  unpinned: z.boolean().optional(),
  /** The options without which another clone could not load it or its tasks. */
  plugins: z.array(z.string()).optional(),
  system: z.array(z.string()).optional(),
  /** Its variant was given to the library, so no file tells whether it still exists. */
  is_scripted: z.boolean().optional(),
  /** The name in imported records, which do not tell their settings and must not be credited to later ones. */
  imported_as: z.string().optional(),
  /** The newest that anyone has seen, of the endpoints that answered. */
  prices: z.array(PricesSchema).optional(),
  /** Whether it can be served, and since when. Unset until a search finds that it cannot. */
  served: z.object({ is: z.boolean(), at: z.string() }).optional(),
  /** Why a search stopped asking it. That holds while its tasks and results have the hash `basis`. */
  stopped: GoalSchema.pick({ stopped_early: true, cost_bound: true }).extend({ basis: z.string() }).optional(),
  /** Of its `carried` results: the runs behind them, and the figures that averages cannot give back. */
  carried: z
    .object({ runs: z.array(z.string()), trials: z.int(), figures: z.record(z.string(), z.number().nullable()) })
    .optional(),
});
export type Model = z.infer<typeof ModelSchema> & { results: Results };

/** One line of board.jsonl. Of two that set one thing, the later `at` holds. A default has none. */
export const SettingSchema = z.strictObject({
  format: z.int().optional(),
  ...z.object(REQUIREMENT_KEYS).partial().shape,
  /** How many models were tried on its tasks, if more than it shows. Of two such lines, the higher holds. */
  tried: z.int().optional(),
  /** The folder or the benchmark file that its tasks are in. */
  source: z.string().optional(),
  /** A board with no source lists its tasks itself. */
  task: TaskFactsSchema.optional(),
  /** By hashes, so that the name is gone too. The model's answers until `at` stay off the board. */
  removed: z.object({ name: z.string(), settings: z.string().nullable() }).optional(),
  at: z.iso.datetime().optional(),
});
type Setting = z.infer<typeof SettingSchema>;

export const concealed = ({ name, settings }: Model) => ({ name: hash(name).slice(0, 12), settings });

export const isRemovedBy = (removal: Setting | undefined, { timestamp }: Result) =>
  removal !== undefined && timeOf(timestamp) <= Date.parse(removal.at ?? "");

/** One for each endpoint. Seeing the same price again on the same day is no reason to change a file. */
export function newerPrices(known: Prices[] = [], seen: Prices[] = []): Prices[] | undefined {
  const newest = new Map<string, Prices>();
  const byDay = (prices?: Prices) => ({ ...prices, seen_at: prices?.seen_at?.slice(0, 10) });
  for (const prices of sort([...known, ...seen], ({ seen_at }) => timeOf(seen_at))) {
    if (!isDeepStrictEqual(byDay(prices), byDay(newest.get(prices.tag)))) newest.set(prices.tag, prices);
  }
  return newest.size > 0 ? sort(newest.values(), ({ tag }) => tag) : undefined;
}

export class Board {
  readonly settings = new Map<string, Setting>();
  models: Model[] = [];

  set(setting: Setting): void {
    const { at = "", task, removed, ...plain } = setting;
    const key = task ? `task ${task.id}` : removed ? `removed ${hash(removed)}` : Object.keys(plain).join();
    const known = this.settings.get(key);
    if (at >= (known?.at ?? "") && (plain.tried ?? 0) >= (known?.tried ?? 0)) this.settings.set(key, setting);
  }

  /** Holds even against a setting from a machine whose clock is ahead. */
  choose(key: keyof Setting, value: Setting[typeof key]): void {
    const earlier = this.settings.get(key);
    const at = new Date(Math.max(Date.now(), Date.parse(earlier?.at ?? "") + 1 || 0)).toISOString();
    if (!isDeepStrictEqual(earlier?.[key], value)) this.set({ [key]: value, at });
  }

  get requirements(): RequirementOptions & { bar: number } {
    return { bar: DEFAULT_BAR, ...requirementOptionsIn(Object.assign({}, ...this.settings.values())) };
  }

  /** A bar for one more category leaves the others. */
  require(given: RequirementOptions): void {
    const bars = given.bars && { ...this.requirements.bars, ...given.bars };
    for (const [key, value] of Object.entries(shake({ ...given, bars })))
      this.choose(key as keyof RequirementOptions, value);
  }

  get tried(): number {
    return Math.max(this.models.length, this.settings.get("tried")?.tried ?? 0);
  }

  get source(): string | undefined {
    return this.settings.get("source")?.source;
  }

  /** Joins it with the model of the same name and settings, if there is one, and returns the one that stays. */
  add(model: Model): Model {
    const known = this.models.find(({ name, settings }) => name === model.name && settings === model.settings);
    if (!known) {
      this.models.push(model);
      return model;
    }
    for (const result of model.results.values()) addResult(known.results, result);
    const plugins = unique([...(known.plugins ?? []), ...(model.plugins ?? [])]);
    known.plugins = plugins.length > 0 ? plugins : undefined;
    known.imported_as ??= model.imported_as;
    known.carried ??= model.carried;
    if (timeOf(model.served?.at) > timeOf(known.served?.at)) known.served = model.served;
    known.stopped ??= model.stopped;
    known.prices = newerPrices(known.prices, model.prices);
    return known;
  }

  remove(model: Model): void {
    const times = Array.from(model.results.values(), ({ timestamp }) => timestamp);
    const at = [...times.filter(timeOf), new Date().toISOString()].sort().at(-1);
    this.set({ removed: concealed(model), at });
    this.set({ tried: this.tried });
    this.models = this.models.filter((each) => each !== model);
  }

  /** The last removal of a model with these settings or, where either side does not tell them, with this name. */
  removalOf(model: Model, { byNameToo = false } = {}): Setting | undefined {
    const own = concealed(model);
    const isOfModel = ({ removed }: Setting) =>
      removed && (countsAs(own, removed) || countsAs(removed, own)) && (!byNameToo || removed.name === own.name);
    const removals = [...this.settings.values()].filter(isOfModel);
    return removals.sort((a, b) => Date.parse(a.at ?? "") - Date.parse(b.at ?? "")).at(-1);
  }
}

export const namesOf = ({ name, handle, model, variant }: Pick<Profile, "name" | "handle" | "model" | "variant">) => ({
  name,
  handle,
  model,
  variant,
});
export const settingsOf = ({ portable_hash, settings_hash }: Profile) => portable_hash ?? settings_hash;
