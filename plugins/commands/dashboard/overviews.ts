/** Stored runs as they read today, with today's reviews and prices, and a short account of each for lists. */

import fs from "node:fs";
import path from "node:path";
import { noop, pick, shake } from "radashi";
import type { ModelSummary, Plugins, Report, Run, RunInfo, RunOptions } from "../../../eval.ts";
import {
  asset,
  CACHE,
  clip,
  describe,
  hash,
  InputError,
  isFile,
  parseJson,
  summarize,
  writeFile,
} from "../../../eval.ts";
import { REVIEWS_FILE } from "../../lib/reviews/store.ts";
import { asksJudges } from "../../lib/rulings.ts";
import { openRun } from "../../lib/runs/folders.ts";
import { isRunning } from "../../lib/runs/heartbeat.ts";

export interface Overview {
  /** Of its folder. */
  name: string;
  state: "running" | "stopped" | "resumed" | "incomplete" | "complete" | "unreadable";
  /** Why it is unreadable. */
  fault?: string;
  benchmark: string;
  /** What made it, with the options that chose its work. */
  command: string;
  started_at: string;
  /** The run that it resumes or rescores. */
  parent: string | null;
  is_rescore: boolean;
  pick: string | null;
  failed_gates: string[];
  spent_usd: number | null;
  tasks: number;
  /** Two rates can be compared if their `measure` is the same. */
  models: (ModelSummary & { measure: string; oldest_reused?: string })[];
}

/** `sources` are the files that it was made from, and `stamp` is how they stood. */
type Stored = { sources: string[]; stamp: string; overview: Overview };

/** Changes when one of the files does, and when the run starts or stops running. */
function stampOf(folder: string, sources: string[]): string {
  const stats = sources.map((file) => fs.statSync(file, { throwIfNoEntry: false }));
  return hash([isRunning(folder), stats.map((each) => each && [each.mtimeMs, each.ctimeMs, each.size])]);
}

function sourcesOf(folder: string, { benchmark, baseline }: RunOptions = {}): string[] {
  const own = ["run.json", "results.jsonl", "summary.json"].map((name) => path.join(folder, name));
  const named = [benchmark ?? [], baseline ?? []].flat();
  return [...own, ...named, REVIEWS_FILE, "models.json", asset("package.json")];
}

/** With the run's own gates, once it has stopped. A baseline that can no longer be read is left out, and said so. */
export async function reportOn(run: Run, plugins: Plugins): Promise<Report> {
  const { failUnder, baseline } = isRunning(run.locations[0]) ? ({} as RunOptions) : run.info.options;
  try {
    return await summarize(run, plugins, { failUnder, baseline });
  } catch (error) {
    if (!baseline || !(error instanceof InputError)) throw error;
    const report = await summarize(run, plugins, { failUnder });
    const warnings = [`Not compared with its baseline: ${describe(error)}`, ...report.summary.warnings];
    return report.with({ summary: { ...report.summary, warnings } });
  }
}

/** A hash of all but chance that decides a model's rate: its settings, the tasks' versions and who decides on them. */
function measuresOf({ run: { info, tasks }, summary }: Report, { checkers }: Plugins): string[] {
  const isJudged = tasks.some(({ definition }) => asksJudges(definition?.checker, checkers));
  const judges = isJudged ? info.judges.map(({ settings_hash }) => settings_hash).sort() : [];
  const work = hash([tasks.map((task) => task.hash || task.id).sort(), judges]);
  return summary.models.map(({ name, model, corrected }) => {
    const settings = info.contestants.find((profile) => profile.name === name)?.settings_hash;
    return hash([work, model, settings, corrected]).slice(0, 12);
  });
}

function stateOf(folder: string, { summary }: Report): Overview["state"] {
  if (isRunning(folder)) return "running";
  if (!summary.incomplete) return "complete";
  return isFile(path.join(folder, "summary.json")) ? "incomplete" : "stopped";
}

function commandOf({ options, changes }: RunInfo): string {
  const { tasks, categories, limit, split, shard, current, baseline } = options;
  const flags = Object.entries(shake({ tasks, categories, limit, split, shard, current, baseline }));
  const name = changes ? "rescore" : options.pick ? "pick" : "run";
  return [name, ...flags.map(([flag, value]) => `--${flag} ${clip(String(value), 60)}`)].join(" ");
}

async function makeOverview(folder: string, run: Run, plugins: Plugins): Promise<Overview> {
  const report = await reportOn(run, plugins);
  const { oldestReused } = report.findings.find((each) => each.oldestReused) ?? {};
  const [{ summary }, { info }, measures] = [report, run, measuresOf(report, plugins)];
  return {
    name: path.basename(folder),
    state: stateOf(folder, report),
    benchmark: info.name ?? info.options.benchmark ?? "tasks/",
    command: commandOf(info),
    parent: info.parent,
    is_rescore: info.changes !== undefined,
    ...pick(summary, ["started_at", "pick", "failed_gates", "spent_usd"]),
    tasks: summary.tasks.length,
    models: summary.models.map((model, index) => ({
      ...model,
      measure: measures[index],
      oldest_reused: oldestReused?.get(model.name),
    })),
  };
}

/** Kept on disk, since summarizing every run again would make each list wait. */
async function readOverview(folder: string, plugins: Plugins): Promise<Stored> {
  const file = path.join(CACHE, "overviews", `${path.basename(folder)}.json`);
  const known = (isFile(file) ? parseJson(fs.readFileSync(file, "utf8")) : undefined) as Stored | undefined;
  if (known?.sources && known.stamp === stampOf(folder, known.sources)) return known;
  const run = openRun(folder, noop);
  const sources = sourcesOf(folder, run.info.options);
  const stored = { sources, stamp: stampOf(folder, sources), overview: await makeOverview(folder, run, plugins) };
  try {
    writeFile(file, JSON.stringify(stored));
  } catch {
    // Runs on a disk that takes no writes can still be listed.
  }
  return stored;
}

function unreadable(folder: string, error: unknown): Stored {
  const unknown = {
    benchmark: "",
    command: "",
    started_at: "",
    parent: null,
    is_rescore: false,
    pick: null,
    spent_usd: null,
  };
  const fault = describe(error);
  const name = path.basename(folder);
  const overview: Overview = { name, state: "unreadable", fault, ...unknown, failed_gates: [], tasks: 0, models: [] };
  return { sources: [], stamp: fault, overview };
}

export const resumerOf = (name: string, runs: Overview[]) =>
  runs.findLast(({ parent, is_rescore }) => parent === name && !is_rescore);

/** In the folders' order. `stamp` changes whenever that run's page would. One unreadable run hides no other. */
export async function overviewsOf(folders: string[], plugins: Plugins) {
  const stored: Stored[] = [];
  for (const folder of folders) {
    stored.push(await readOverview(folder, plugins).catch((error) => unreadable(folder, error)));
  }
  const found = stored.map(({ overview }) => overview);
  const runs = found.map((run): Overview => {
    const isResumed = ["stopped", "incomplete"].includes(run.state) && resumerOf(run.name, found);
    return isResumed ? { ...run, state: "resumed" } : run;
  });
  return { runs, stamps: stored.map(({ stamp }) => stamp) };
}
