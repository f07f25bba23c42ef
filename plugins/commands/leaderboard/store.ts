/** A board's record on disk: board.jsonl and results/. Each line stands alone, so that git can merge them. */

import fs from "node:fs";
import path from "node:path";
import { group } from "d3-array";
import type { Dict, Source } from "../../../eval.ts";
import {
  digest,
  displayPath,
  InputError,
  inNaturalOrder,
  isDict,
  isFile,
  LIMITS,
  listFolder,
  parseJson,
  readText,
  validate,
  writeFile,
} from "../../../eval.ts";
import { DEFAULT_BAR } from "../../lib/requirements.ts";
import { BOARD_FORMAT, Board, isRemovedBy, type Model, ModelSchema, SettingSchema } from "./board.ts";
import { addResult, ResultSchema } from "./results.ts";

export const SETTINGS_FILE = "board.jsonl";
export const RESULTS_FOLDER = "results";

/** A board's files, by their names within its folder. */
export type Files = Map<string, string>;

/** Safe in a path and in a link, and distinct for each name even on a disk that ignores case. */
export function fileNameOf(name: string): string {
  const slug = name
    .toLowerCase()
    .replace(/[^a-z\d.]+/g, "-")
    .slice(0, 80);
  return slug === name ? slug : `${slug}-${digest(name).slice(0, 6)}`;
}

/** A leading dot would hide the file, and Windows keeps some names for devices. */
export const resultsFileOf = ({ name }: Model) =>
  `${RESULTS_FOLDER}/${fileNameOf(name).replace(/^(?=[.-]|$|(con|prn|aux|nul|com\d|lpt\d)(\.|$))/, "_")}.jsonl`;

/** Both sides of every conflict, without the common ancestor that git can show between them. */
function readLines(file: string): (Source & { value: Dict })[] {
  let isAncestor = false;
  const lines = readText(file, LIMITS.allTasksBytes).split("\n");
  return lines.flatMap((text, index) => {
    const marker = /^([<|=>])\1{6}/.exec(text)?.[1];
    if (marker) isAncestor = marker === "|";
    if (marker || isAncestor || text.trim() === "") return [];
    const [value, place] = [parseJson(text), () => `${displayPath(file)}:${index + 1}`];
    if (!isDict(value)) throw new InputError(`${place()}: is not a line of a leaderboard. Restore it, or delete it.`);
    if (Number(value.format) > BOARD_FORMAT) {
      throw new InputError(`${place()}: this leaderboard is from a newer quillbench. Upgrade to open it.`);
    }
    return { value, place };
  });
}

const LineSchema = ResultSchema.extend({ settings: ModelSchema.shape.settings });

function readModels(file: string): Model[] {
  const lines = readLines(file);
  const models = lines
    .filter(({ value }) => "format" in value)
    .map((line): Model => ({ ...validate(ModelSchema, line), results: new Map() }));
  if (models.length === 0) {
    throw new InputError(`${displayPath(file)}: has no line that names its model. Restore the file, or move it away.`);
  }
  for (const line of lines.filter(({ value }) => !("format" in value))) {
    const { settings, ...result } = validate(LineSchema, line);
    // A merge can keep one side's results while it takes the other side's first line.
    if (!models.some((model) => model.settings === settings))
      models.push({ ...models[0], settings, results: new Map() });
    addResult((models.find((model) => model.settings === settings) as Model).results, result);
  }
  return models;
}

const filesIn = (folder: string, name: string, pattern: RegExp) =>
  listFolder(path.join(folder, name)).flatMap((each) => (pattern.test(each) ? `${name}/${each}` : []));
const resultsFilesIn = (folder: string) => filesIn(folder, RESULTS_FOLDER, /^[^.].*\.jsonl$/);

/** Empty if the folder holds none. */
export function readBoard(folder: string): Board {
  const [board, file] = [new Board(), path.join(folder, SETTINGS_FILE)];
  for (const line of isFile(file) ? readLines(file) : []) board.set(validate(SettingSchema, line));
  for (const model of resultsFilesIn(folder).flatMap((name) => readModels(path.join(folder, name)))) {
    // A merge brings back the file of a removed model if the other side has changed it.
    const removal = board.removalOf(model, { byNameToo: true });
    for (const [key, result] of model.results) if (isRemovedBy(removal, result)) model.results.delete(key);
    board.add(model);
  }
  board.models = board.models.filter(({ results }) => results.size > 0);
  return board;
}

const toLine = (value: unknown) => `${JSON.stringify(value, (_, part) => part ?? undefined)}\n`;

function linesOf(model: Model): string[] {
  const results = inNaturalOrder(
    [...model.results.values()],
    ({ task, task_hash, prompt_hash, copy, trial }) => `${task} ${task_hash} ${prompt_hash} ${copy} ${trial}`,
  );
  return [
    toLine({ format: BOARD_FORMAT, ...ModelSchema.parse(model) }),
    ...results.map((result) => toLine({ ...ResultSchema.parse(result), settings: model.settings })),
  ];
}

export function recordOf(board: Board): Files {
  const models = inNaturalOrder(board.models, ({ name, settings }) => `${name} ${settings}`);
  const files: Files = new Map();
  for (const [name, own] of group(models, resultsFileOf)) files.set(name, own.flatMap(linesOf).join(""));
  const settings = new Map([["bar", { bar: DEFAULT_BAR }], ...board.settings]);
  settings.delete("format");
  const lines = inNaturalOrder([...settings], ([key]) => key).map(([, setting]) => SettingSchema.parse(setting));
  return files.set(SETTINGS_FILE, [{ format: BOARD_FORMAT }, ...lines].map(toLine).join(""));
}

/** Returns whether any file changed. Deletes last, so that a crash loses no result. */
export function writeBoard(folder: string, files: Files): boolean {
  const at = (name: string) => path.join(folder, name);
  const isSame = ([name, text]: [string, string]) =>
    isFile(at(name)) && fs.readFileSync(at(name), "utf8").replaceAll("\r\n", "\n") === text;
  const changed = [...files].filter((file) => !isSame(file));
  // On a disk that ignores case, a file that was renamed by hand is the one that is about to be written.
  const gone = [...resultsFilesIn(folder), ...filesIn(folder, "okf", /^model-.*\.md$/)].filter(
    (name) => !files.has(name.toLowerCase()),
  );
  for (const [name, text] of changed) writeFile(at(name), text);
  for (const name of gone) fs.rmSync(at(name));
  return changed.length + gone.length > 0;
}
