/** What the package exports. */

import { noop } from "radashi";
import type { Dict, Notify, Plan, Plugins, RunOptions, Summary, TrialRecord } from "../eval.ts";
import { checkPlan, describe, execute, InputError, isDict, loadBuiltIns, loadPlan, OPTION_KEYS } from "../eval.ts";
import type { Estimate } from "./commands/estimate.ts";
import { estimateRun } from "./commands/estimate.ts";
import { prepareRescore } from "./commands/rescore.ts";
import { withDefaults } from "./lib/defaults.ts";

/// <reference types="node" preserve="true" />

export type {
  Answer,
  Check,
  Message,
  ModelSummary,
  Params,
  RunOptions,
  Summary,
  Task,
  TrialRecord,
  Verdict,
} from "../eval.ts";
export { InputError } from "../eval.ts";
export {
  type BenchmarkCase,
  type BenchmarkOptions,
  benchmark,
  type CaseResult,
} from "./commands/benchmark-function.ts";
export type { Estimate } from "./commands/estimate.ts";
// The plug-ins add their fields to the types above.
export type {} from "./index.ts";
export type { Grade, PluginChecker, PluginProvider } from "./lib/user-code.ts";

export interface Progress {
  done: number;
  total: number;
  passed: number;
  reused: number;
  spentUsd: number;
  /** The model or judge whose call has been open the longest, and for how long. */
  waiting?: { name: string; seconds: number };
  /** Of a search: where it stands. */
  status?: string;
}

export interface Hooks {
  notify?: Notify;
  /** Called once before the first trial, and after each. If it throws, the run stops and rejects with that error. */
  onProgress?(progress: Progress): void;
  /** Starts no new call; those in flight finish and are kept. */
  signal?: AbortSignal;
  /** Gives up the calls in flight too. */
  abandonSignal?: AbortSignal;
}

export interface RunResult {
  folder: string;
  summary(): Summary;
  toRecords(): TrialRecord[];
  /** Why `failUnder` or `baseline` is not met; empty if both are. */
  failedGates: string[];
}

/** An observer that throws stops the run, as Ctrl-C would. */
async function executeWith(plan: Plan, { onProgress, signal, abandonSignal }: Hooks): Promise<RunResult> {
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
    runner.listeners.push(report);
    queueMicrotask(report); // Once a search has said where it stands.
    return () => listening.abort();
  });
  if (errors.length > 0) throw errors[0];
  const [folder] = made.locations;
  return { folder, summary: () => summary, toRecords: () => [...made.records()], failedGates: summary.failed_gates };
}

function optionsOf(target: string | RunOptions, plugins: Plugins): Dict {
  const given = typeof target === "string" ? { benchmark: target } : target;
  if (!isDict(given)) throw new InputError("options: must be an object, or the path of a benchmark file");
  return withDefaults(given, plugins, (key) => key in OPTION_KEYS || key in plugins.optionKeys);
}

/** Runs a benchmark.yaml, or the workspace in the current folder, and stores the run in runs/. */
export async function run(target: string | RunOptions = {}, hooks: Hooks = {}): Promise<RunResult> {
  const plugins = await loadBuiltIns();
  const plan = await loadPlan(optionsOf(target, plugins), plugins, hooks.notify ?? noop);
  return executeWith(await checkPlan(plan), hooks);
}

/** Validates everything and says what a run would call and cost. It needs no key and writes nothing. */
export async function estimate(target: string | RunOptions = {}, { notify }: Hooks = {}): Promise<Estimate> {
  const plugins = await loadBuiltIns();
  return estimateRun(optionsOf(target, plugins), plugins, notify);
}

/** Grades a run's answers by today's checkers and the named judges, as a new run. It calls no contestant. */
export async function rescore(name: string, options: RunOptions = {}, hooks: Hooks = {}): Promise<RunResult> {
  const { plan } = await prepareRescore(name, options, await loadBuiltIns(), hooks.notify);
  return executeWith(plan, hooks);
}
