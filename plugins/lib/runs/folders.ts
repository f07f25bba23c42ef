/** The workspace's stored runs: finding and opening them. */

import fs from "node:fs";
import path from "node:path";
import { sort } from "d3-array";
import { z } from "zod";
import type { Notify, Run, RunTask, Task } from "../../../eval.ts";
import {
  CACHE,
  displayPath,
  InputError,
  isDict,
  listFolder,
  listSome,
  parseJson,
  quote,
  RUNS,
  RunInfoSchema,
  readRecords,
  readSpan,
  toRunTask,
  validate,
} from "../../../eval.ts";

const RunFileSchema = RunInfoSchema.extend({
  tasks: z.array(z.custom<Task>((task) => isDict(task) && typeof task.id === "string")),
});

/** Of a task that only records tell of. */
export function inferTask(known: Pick<RunTask, "id" | "hash" | "category"> & Partial<RunTask>): RunTask {
  const { id, hash, category, unit = id, is_graded = true, is_refusal_neutral = false } = known;
  return { id, hash, category, unit, is_graded, is_refusal_neutral };
}

export const isRunFolder = (location: string) => fs.existsSync(path.join(location, "run.json"));

export function openRun(location: string, notify: Notify): Run {
  const file = path.join(location, "run.json");
  const source = { value: parseJson(fs.readFileSync(file, "utf8")) ?? null, place: () => displayPath(file) };
  const { tasks, ...info } = validate(RunFileSchema, source);
  return {
    info,
    tasks: tasks.map((task) => (task.file ? toRunTask(task) : inferTask(task))),
    records: () => readRecords(path.join(location, "results.jsonl"), notify),
    locations: [location],
  };
}

/** Enough for the options and the models of any run. */
const HEAD_BYTES = 256 * 1024;

/** What stands before a run's many tasks, unparsed, since most runs are only passed over. */
export const headOf = (folder: string, length = HEAD_BYTES) =>
  readSpan({ file: path.join(folder, "run.json"), offset: 0, length }).split('\n  "judges"')[0];

export const startTimeOf = (folder: string) => /"started_at":\s*"(.*?)"/.exec(headOf(folder, 4096))?.[1] ?? "";

/** The hashes of a run's tasks, found without parsing them. */
export function taskHashesOf(folder: string): Set<string> {
  const text = fs.readFileSync(path.join(folder, "run.json"), "utf8");
  return new Set(Array.from(text.matchAll(/"hash":\s*"([\da-f]+)"/g), ([, hash]) => hash));
}

/** The workspace's run folders, oldest first. */
export function listRunFolders(): string[] {
  const folders = listFolder(RUNS).map((name) => path.join(RUNS, name));
  return sort(folders.filter(isRunFolder), (folder) => `${startTimeOf(folder)} ${folder}`);
}

/** By folder, the results file in it, `latest`, id or unique prefix of an id. */
export function findRun(name: string, notify: Notify): Run {
  const folder = path.basename(name) === "results.jsonl" ? path.dirname(name) : name;
  if (isRunFolder(folder)) return openRun(folder, notify);
  const folders = listRunFolders();
  const exact = folders.filter((folder) => path.basename(folder) === name);
  const begun = exact.length > 0 ? exact : folders.filter((folder) => path.basename(folder).startsWith(name));
  const matches = name === "latest" ? folders.slice(-1) : begun;
  if (matches.length === 1) return openRun(matches[0], notify);
  if (matches.length > 1) throw new InputError(`${quote(name)} fits several runs: ${listSome(matches)}`);
  throw new InputError(
    `no run ${quote(name)}. ${folders.length === 0 ? "runs/ has none yet." : "`list` shows the runs."}`,
  );
}

/** Where the answers that a run paid for are: its part of the cache, and its records. */
export const answerFilesOf = ({ info, locations: [location] }: Run) => [
  path.join(CACHE, `${info.run_id}.jsonl`),
  isRunFolder(location) ? path.join(location, "results.jsonl") : location,
];
