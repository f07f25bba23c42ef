/** What a board holds: its settings, and its models with their results. */

import { unique } from "radashi";
import { z } from "zod";
import type { Profile } from "../../../eval.ts";
import { hash, Share } from "../../../eval.ts";
import { DEFAULT_BAR } from "../../lib/decision.ts";
import { countsAs } from "../../lib/runs/identity.ts";
import { TaskFactsSchema } from "../../lib/runs/results-files.ts";
import { addResult, type Results } from "./results.ts";

export const BOARD_FORMAT = 1;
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
  /** Of its `carried` results: the runs behind them, and the figures that averages cannot give back. */
  carried: z
    .object({ runs: z.array(z.string()), trials: z.int(), figures: z.record(z.string(), z.number().nullable()) })
    .optional(),
});
export type Model = z.infer<typeof ModelSchema> & { results: Results };

/** One line of board.jsonl. Of two that set one thing, the later `at` holds. A default has none. */
export const SettingSchema = z.strictObject({
  format: z.int().optional(),
  bar: Share.optional(),
  /** The folder or the benchmark file that its tasks are in. */
  source: z.string().optional(),
  /** A board with no source lists its tasks itself. */
  task: TaskFactsSchema.optional(),
  /** By hashes, so that the name is gone too. The model's answers until `at` stay off the board. */
  removed: z.object({ name: z.string(), settings: z.string().nullable() }).optional(),
  at: z.iso.datetime().optional(),
});
export type Setting = z.infer<typeof SettingSchema>;

const concealed = ({ name, settings }: Model) => ({ name: hash(name).slice(0, 12), settings });

export class Board {
  readonly settings = new Map<string, Setting>();
  models: Model[] = [];

  set(setting: Setting): void {
    const { at = "", task, removed, ...plain } = setting;
    const key = task ? `task ${task.id}` : removed ? `removed ${hash(removed)}` : Object.keys(plain).join();
    if (at >= (this.settings.get(key)?.at ?? "")) this.settings.set(key, setting);
  }

  /** Holds even against a setting from a machine whose clock is ahead. */
  choose(key: "bar" | "source", value: Setting[typeof key]): void {
    const earlier = this.settings.get(key);
    const at = new Date(Math.max(Date.now(), Date.parse(earlier?.at ?? "") + 1 || 0)).toISOString();
    if (earlier?.[key] !== value) this.set({ [key]: value, at });
  }

  get bar(): number {
    return this.settings.get("bar")?.bar ?? DEFAULT_BAR;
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
    return known;
  }

  remove(model: Model): void {
    const times = Array.from(model.results.values(), ({ timestamp }) => timestamp);
    const at = [...times, new Date().toISOString()].sort().at(-1);
    this.set({ removed: concealed(model), at });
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
