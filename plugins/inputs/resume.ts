/** --resume and --rerun-errored: a run that takes over an earlier one's options and answers. */

import path from "node:path";
import { noop, unique } from "radashi";
import type { Notify, Plan, Plugin, Run, RunOptions, Start, Trial } from "../../eval.ts";
import { asText, displayPath, InputError, isFile, RUNS, Text } from "../../eval.ts";
import { runOptionsIn } from "../lib/plans.ts";
import { answerFilesOf, findRun, isRunFolder, listRunFolders, openRun } from "../lib/runs/folders.ts";
import { isRunning } from "../lib/runs/heartbeat.ts";
import { withEditions } from "./editions.ts";

declare module "../../eval.ts" {
  interface RunOptions {
    resume?: string;
    rerunErrored?: string;
  }
}

/** The run that options continue, if any, without the tasks that today's replace: both could fill the memory. */
function findParent({ resume, rerunErrored }: RunOptions, notify: Notify): Run | undefined {
  if (resume && rerunErrored) throw new InputError("--resume and --rerun-errored cannot be used together");
  const name = resume ?? rerunErrored;
  if (!name) return undefined;
  const parent = isFile(name) && !isRunFolder(path.dirname(name)) ? undefined : findRun(name, notify);
  if (parent?.info.options.models) return { ...parent, tasks: [] };
  throw new InputError(`${name}: its requests were not stored, so it cannot be continued. \`rescore\` can grade it.`);
}

declare module "../../eval.ts" {
  interface Start {
    /** The run that is continued, and whether only its errors are asked again. */
    parent?: { run: Run; onlyErrors: boolean };
  }
}

function inheritOptions(start: Start): Start {
  const { resume: _, rerunErrored, ...given } = start.options;
  const run = findParent(start.options, start.notify);
  if (!run) return start;
  const models = unique([...(run.info.options.models ?? []), ...(given.models ?? [])]);
  const options = { ...run.info.options, ...(given.judge && { rubric: true }), ...given, models };
  return {
    ...start,
    options: runOptionsIn(options, start.plugins),
    parent: { run, onlyErrors: Boolean(rerunErrored) },
  };
}

/** A run and those it continues, oldest first: one that was killed may not have taken over every answer. */
function lineageOf(run: Run): Run[] {
  const lineage = [run];
  for (let { parent } = run.info; parent && !lineage.some(({ info }) => info.run_id === parent); ) {
    const folder = path.join(RUNS, parent);
    if (!isRunFolder(folder)) break;
    lineage.unshift({ ...openRun(folder, noop), tasks: [] });
    parent = lineage[0].info.parent;
  }
  return lineage;
}

/** The run itself may still be going, or another that continues it. Both would pay for the same trials. */
function checkHasEnded([first]: Run[]): void {
  for (const folder of listRunFolders().filter(isRunning)) {
    if (lineageOf(openRun(folder, noop))[0].info.run_id !== first.info.run_id) continue;
    throw new InputError(
      `${displayPath(folder)} is still going, and would be paid for twice. Wait for it, or stop it.`,
    );
  }
}

function takeOver(plan: Plan): Plan {
  const { run, onlyErrors } = plan.start.parent ?? {};
  if (!run) return withEditions(plan, []);
  const lineage = lineageOf(run);
  checkHasEnded(lineage);
  const errored = new Set<string>();
  for (const { status, model, task, trial } of onlyErrors ? run.records() : []) {
    if (status === "error") errored.add(asText([model, task, trial]));
  }
  const wasError = ({ profile, task, trial }: Trial) => errored.has(asText([profile.name, task.id, trial]));
  const info = { ...plan.info, parent: run.info.run_id };
  const [takesOver, mayAsk] = [lineage.flatMap(answerFilesOf), onlyErrors ? wasError : undefined];
  return withEditions({ ...plan, info, takesOver, mayAsk }, lineage);
}

export const resuming: Plugin = {
  optionKeys: { resume: Text, rerunErrored: Text },
  startSteps: [inheritOptions],
  planSteps: [takeOver],
};
