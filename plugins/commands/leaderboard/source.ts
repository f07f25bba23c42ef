/** Where a board's tasks are: in tasks/, in a benchmark file, or nowhere but in its own list. */

import { unique } from "radashi";
import type { Run, RunTask } from "../../../eval.ts";
import { digest, displayPath, InputError, isFile, listFolder, listSome, PROGRAM } from "../../../eval.ts";
import { type Board, TASK_FOLDER } from "./board.ts";
import { toTimestamp } from "./results.ts";

const isBenchmarkFile = (name: string) => /\.(ya?ml|json)$/i.test(name);
export const isSource = (operand: string) => isBenchmarkFile(operand) || displayPath(operand) === "tasks";

export const hasTasks = (source: string) =>
  source === TASK_FOLDER ? listFolder(source).some((name) => /\.json$/i.test(name)) : isFile(source);

export const sourceOf = ({ info }: Run) => info.options.benchmark ?? TASK_FOLDER;

/** A board keeps its first source for as long as that exists, since another would take every model's rank. */
export function giveSource(board: Board, operands: string[]): void {
  const [source, other] = unique(operands.map((name) => (isBenchmarkFile(name) ? displayPath(name) : TASK_FOLDER)));
  if (other) throw new InputError(`${source} and ${other}: a leaderboard has one source of tasks. Name one.`);
  if (source && board.source && source !== board.source && hasTasks(board.source)) {
    throw new InputError(`${source}: this leaderboard is of ${board.source}. Pass --out with another folder.`);
  }
  if (source && !hasTasks(source)) throw new InputError(`${source}: no tasks are there`);
  if (source) board.choose("source", source);
  if (board.source && !hasTasks(board.source)) {
    const fix = `If they have moved, name the new place: \`${PROGRAM} leaderboard benchmark.yaml\`.`;
    throw new InputError(`${board.source}: this leaderboard's tasks are not there. ${fix}`);
  }
}

/** The source of a first board. */
export function sourceOfRuns(runs: Run[]): string | undefined {
  const real = runs.filter(({ info }) => info.contestants.some(({ simulated }) => !simulated));
  const sources = unique(real.map(sourceOf)).filter(hasTasks);
  if (sources.includes(TASK_FOLDER)) return TASK_FOLDER;
  if (sources.length <= 1) return sources.at(0);
  const fix = `Name the one for this leaderboard: \`${PROGRAM} leaderboard ${sources[0]}\`.`;
  throw new InputError(`the runs are of several benchmark files: ${listSome(sources)}. ${fix}`);
}

/** For a board with no source. A task keeps its line while it is the same, whichever run holds it. */
export function listTasks(board: Board, tasks: RunTask[], time: string): void {
  for (const { definition: _, ...facts } of tasks) {
    const task = { ...facts, hash: facts.hash || digest(facts.id).slice(0, 12) };
    if (board.settings.get(`task ${task.id}`)?.task?.hash !== task.hash) board.set({ task, at: toTimestamp(time) });
  }
}
