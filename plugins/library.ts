/** What the package exports. scripts/link-types.ts adds the plug-ins' fields to these types. */

import path from "node:path";
import { noop } from "radashi";
import type { Dict, RunOptions as Options, Plan, Summary, TrialRecord } from "../eval.ts";
import {
  asset,
  checkPlan,
  describe,
  execute,
  InputError,
  isDict,
  isEntryPoint,
  loadBuiltIns,
  loadPlan,
  readRecords,
} from "../eval.ts";
import type { Estimate } from "./commands/estimate.ts";
import { estimateRun } from "./commands/estimate.ts";
import { prepareRescore } from "./commands/rescore.ts";
import { keyOf, withDefaults } from "./lib/defaults.ts";
import type { Hooks } from "./lib/other-folder.ts";
import { answerParent, askChild } from "./lib/other-folder.ts";
import { REQUIREMENT_KEYS } from "./lib/requirements.ts";

export type { Answer, Check, Message, ModelSummary, Params, Summary, Task, TrialRecord, Verdict } from "../eval.ts";
export { InputError } from "../eval.ts";
export {
  type BenchmarkCase,
  type BenchmarkOptions,
  benchmark,
  type CaseResult,
} from "./commands/benchmark-function.ts";
export type { Estimate } from "./commands/estimate.ts";
export type { Hooks, Progress } from "./lib/other-folder.ts";
export type { Grade, PluginChecker, PluginProvider } from "./lib/user-code.ts";

export interface RunOptions extends Options {
  /** The workspace, if it is not the current folder. Other paths start from it. */
  cwd?: string;
}

export interface RunResult {
  folder: string;
  summary(): Summary;
  toRecords(): TrialRecord[];
  /** Why a gate such as `failUnder` or `baseline` is not met; empty if all are. */
  failedGates: string[];
}

type Stored = { folder: string; summary: Summary };
type Call = { name: "run" | "estimate" | "rescore"; options: Dict; runName?: string };

/** An observer that throws stops the run, as Ctrl-C would. */
async function executeWith(plan: Plan, { onProgress, signal, abandonSignal }: Hooks): Promise<Stored> {
  const errors: unknown[] = [];
  const { run: made, summary } = await execute(plan, (runner) => {
    const report = () => {
      try {
        if (errors.length === 0) onProgress?.(runner.progress());
      } catch (error) {
        errors.push(error);
        runner.interrupt(`Stopped: onProgress threw an error (${describe(error)}).`);
      }
    };
    const listening = new AbortController();
    if (signal?.aborted) runner.interrupt("Interrupted.");
    signal?.addEventListener("abort", () => runner.interrupt("Interrupted."), listening);
    abandonSignal?.addEventListener("abort", () => runner.caller.abandonCalls(), listening);
    runner.onRecord = report;
    queueMicrotask(report); // Once a search has said where it stands.
    return () => listening.abort();
  });
  if (errors.length > 0) throw errors[0];
  return { folder: made.locations[0], summary };
}

async function performHere({ name, options: given, runName = "" }: Call, hooks: Hooks): Promise<Stored | Estimate> {
  const [plugins, { notify = noop }] = [await loadBuiltIns(), hooks];
  // As with the command, a stored run keeps its own models, tasks and requirements.
  const rescoreTakes = (key: string) =>
    plugins.commands.rescore.flags.map(keyOf).includes(key) && !(key in REQUIREMENT_KEYS);
  const takes = (key: string) => key in plugins.optionKeys && (name !== "rescore" || rescoreTakes(key));
  const options = withDefaults(given, plugins, takes);
  if (name === "estimate") return estimateRun(options, plugins, notify);
  if (name === "rescore") return executeWith((await prepareRescore(runName, options, plugins, notify)).plan, hooks);
  return executeWith(await checkPlan(await loadPlan(options, plugins, notify)), hooks);
}

function perform<Result>(call: Omit<Call, "options">, target: string | RunOptions, hooks: Hooks): Promise<Result> {
  const given = typeof target === "string" ? { benchmark: target } : target;
  if (!isDict(given)) throw new InputError("options: must be an object, or the path of a benchmark file");
  const { cwd, ...options } = given as RunOptions;
  if (cwd === undefined) return performHere({ ...call, options }, hooks) as Promise<Result>;
  return askChild(asset("dist/plugins/library.js"), cwd, { ...call, options }, hooks);
}

async function makeRun(call: Omit<Call, "options">, target: string | RunOptions, hooks: Hooks): Promise<RunResult> {
  const { folder: inside, summary } = await perform<Stored>(call, target, hooks);
  const { cwd } = target as RunOptions;
  const folder = cwd === undefined ? inside : path.resolve(cwd, inside);
  const file = path.resolve(folder, "results.jsonl");
  const toRecords = () => [...readRecords(file, hooks.notify ?? noop)];
  return { folder, summary: () => summary, toRecords, failedGates: summary.failed_gates };
}

/** Runs a benchmark.yaml, or the workspace's tasks, and stores the run in runs/. */
export const run = (target: string | RunOptions = {}, hooks: Hooks = {}) => makeRun({ name: "run" }, target, hooks);

/** Validates everything and says what a run would call and cost. It needs no key and writes nothing. */
export const estimate = async (target: string | RunOptions = {}, hooks: Hooks = {}) =>
  perform<Estimate>({ name: "estimate" }, target, hooks);

/** Grades a run's answers by today's checkers and the named judges, as a new run. It calls no contestant. */
export const rescore = (runName: string, options: RunOptions = {}, hooks: Hooks = {}) =>
  makeRun({ name: "rescore", runName }, options, hooks);

if (isEntryPoint(import.meta)) answerParent(performHere);
