/** What the package exports. */
/// <reference types="node" preserve="true" />

import { execute, type Hooks, loadBuiltIns, prepareRun, type RunOptions, type RunResult, resultOf } from "../eval.ts";
import { prepareRescore } from "./commands/rescore.ts";
import { type Estimate, estimateWork } from "./lib/forecast/estimate.ts";

export type {
  Answer,
  Check,
  Hooks,
  Message,
  ModelSummary,
  Params,
  Progress,
  RunOptions,
  RunResult,
  Summary,
  Task,
  TrialRecord,
  Verdict,
} from "../eval.ts";
export { InputError, run } from "../eval.ts";
export {
  type BenchmarkCase,
  type BenchmarkOptions,
  benchmark,
  type CaseResult,
} from "./commands/benchmark-function.ts";
// The plug-ins add their fields to the types above.
export type {} from "./index.ts";
export type { Estimate } from "./lib/forecast/estimate.ts";
export type { Grade, PluginChecker, PluginProvider } from "./lib/user-code.ts";

/** Validates everything and says what a run would call and cost. It needs no key and writes nothing. */
export async function estimate(target: string | RunOptions = {}, { notify }: Hooks = {}): Promise<Estimate> {
  return estimateWork(await prepareRun(target, await loadBuiltIns(), notify), notify);
}

/** Grades a run's answers by today's checkers and the named judges, as a new run. It calls no contestant. */
export async function rescore(name: string, options: RunOptions = {}, hooks: Hooks = {}): Promise<RunResult> {
  const { work } = await prepareRescore(name, options, await loadBuiltIns(), hooks.notify);
  return resultOf(await execute(work, hooks));
}
