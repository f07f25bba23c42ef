/** Makes one task of each row of a dataset. */

import path from "node:path";
import { greatest } from "d3-array";
import { getOrInsertComputed, pick, shake } from "radashi";
import { z } from "zod";
import type { Dict, Draft, Loader, Message, Params, Plugins, Source, Task } from "../../../eval.ts";
import {
  asText,
  collect,
  count,
  digest,
  displayPath,
  HARNESS,
  InputError,
  isDict,
  isEmpty,
  LIMITS,
  parseJson,
  quote,
  validate,
  within,
} from "../../../eval.ts";
import { fillExpected, untype } from "../../lib/expected.ts";
import type { Variant } from "../../lib/input-shapes.ts";
import { DatasetSchema } from "../../lib/input-shapes.ts";
import { fromCell } from "../../lib/tables/cells.ts";
import { readDataset } from "../../lib/tables/rows.ts";
import { hasTemplate } from "../../lib/templates/syntax.ts";
import { lookUp } from "../../lib/templates/templates.ts";
import { findFile, isFileName } from "../../lib/workspace-files.ts";
import { fitExpected, gatherExpected } from "./answers.ts";
import { addOptions } from "./labels.ts";
import { noteCells, settleExpectedNumbers } from "./numbers.ts";
import { compileTask, type Filling } from "./shapes.ts";

const TEMPLATED_KEYS =
  "category system prompt messages images files tools state follow_ups checker expected rubric examples".split(" ");

const RowParamsSchema = z.object({ params: HARNESS.taskKeys.params });

function readParams(row: Source): Params | undefined {
  const given = lookUp(row.value, "params");
  if (isEmpty(given)) return undefined;
  const params = typeof given === "string" ? (parseJson(given) ?? given) : untype(given, "number");
  return validate(RowParamsSchema, { value: { params }, place: () => row.place() }).params;
}

/** A column of that name may also hold something else, such as the name of the person who checked the row. */
function readChecks(row: Source, { variables, checkers, note }: Filling): Dict[] {
  const given = variables.has("checker") ? undefined : fromCell(lookUp(row.value, "checker"));
  if (typeof given === "string" && /^[\s[]*\{/.test(given)) throw new InputError('"checker" is not valid JSON');
  if (typeof given === "string" && given in checkers)
    note(`a row's "checker" is not used. Write {"type": "${given}"}.`);
  const keepingValues = (check: Dict): Dict => ({
    ...(untype(check, "number") as Dict),
    ...shake(pick(check, ["value", "values"])),
    ...(Array.isArray(check.checks) && {
      checks: check.checks.map((each) => (isDict(each) ? keepingValues(each) : each)),
    }),
  });
  return given === undefined ? [] : [given].flat().filter(isDict).map(keepingValues);
}

function readId(row: Source, number: number): string {
  if (!isDict(row.value)) throw new InputError(`${row.place()}: a row must be an object`);
  const id = lookUp(row.value, "id");
  return isEmpty(id) ? String(number) : asText(untype(id, "text")).trim();
}

/** A row's number changes when one above it is deleted. Its cell in the most varied column does not. */
function readContents(rows: Source[]): (row: Source) => string | undefined {
  const cellOf = ({ value }: Source, column: string) => asText((isDict(value) && lookUp(value, column)) || "");
  const columns = Object.keys(rows[0]?.value ?? {}).filter((column) => !/^(expected|checker)$/i.test(column));
  const varied = greatest(columns, (column) => new Set(rows.map((row) => cellOf(row, column))).size);
  return (row) => (varied && !cellOf(row, "id") ? digest(cellOf(row, varied)) : undefined);
}

/** A row's own expected value, and the variables that templates see. */
function readValues(row: Dict) {
  const [input, given] = [lookUp(row, "input"), lookUp(row, "expected")];
  const trimmed = typeof given === "string" ? given.trim() : given;
  const expected = isEmpty(trimmed) ? (gatherExpected(row) ?? trimmed) : trimmed;
  return { expected, variables: { ...row, ...(isDict(input) && input), ...shake<Dict>({ expected }) } };
}

/** A prompt that is a row's chat becomes the messages. Such a chat must leave the last word to the model. */
function withChat(filled: Dict, written: Dict): Dict {
  const { prompt, messages } = filled;
  const chat = Array.isArray(prompt) ? prompt : typeof [written.messages].flat().at(-1) === "string" && messages;
  if (Array.isArray(chat) && (chat.at(-1) as Message | undefined)?.role === "assistant") {
    throw new InputError(
      "the chat ends with the assistant's reply, which the model would see. `import` makes a benchmark of such " +
        'chats. To send one as a text, write "prompt": "{{ name | dump }}".',
    );
  }
  return Array.isArray(prompt) && !messages ? { ...filled, prompt: undefined, messages: prompt } : filled;
}

/** The task's checker with the row's own checks, and the places of their parts. */
function withChecks({ value, place }: Draft["source"], checks: Dict[]): Draft["source"] {
  if (checks.length === 0) return { value, place };
  const all = value.checker ? [value.checker, ...checks] : checks;
  const placeAsWritten = (keys: PropertyKey[] = []) => {
    if (keys[0] !== "checker") return place(keys);
    return value.checker && keys[2] === 0 ? place(["checker", ...keys.slice(3)]) : "its checker";
  };
  return {
    value: { ...value, checker: all.length > 1 ? { type: "all", checks: all } : all[0] },
    place: placeAsWritten,
  };
}

/** Gives the row its own copy of each check, with the expected value in it. */
function fillChecks(source: Draft["source"], checkers: Plugins["checkers"]): void {
  const { value } = source;
  const fill = (keys: PropertyKey[], check: unknown) =>
    fillExpected(within(source, keys, check), value.expected, checkers);
  value.checker = fill(["checker"], value.checker);
  if (!Array.isArray(value.follow_ups)) return;
  value.follow_ups = value.follow_ups.map((turn, index) =>
    isDict(turn) && turn.checker ? { ...turn, checker: fill(["follow_ups", index, "checker"], turn.checker) } : turn,
  );
}

/** Compiles a task's templates, and gives the function that makes a row's draft of them. */
function compileDraft(draft: Draft, loader: Loader, filling: Filling): (row: Source, id: string) => Draft {
  const { dataset: _, ...written } = draft.source.value;
  const { checkers, dataFolder } = filling;
  const constant = Object.entries(written).filter(
    ([key, part]) => !TEMPLATED_KEYS.includes(key) || !hasTemplate(asText(part)),
  );
  const own = validate(loader.schema, { ...draft.source, value: Object.fromEntries(constant) }) as Partial<Task>;
  const name = own.id ?? path.parse(draft.file).name;
  const fill = compileTask(shake({ ...pick(written, TEMPLATED_KEYS), variants: draft.variants }), filling);
  const [isText, isTemplate] = [typeof written.expected === "string", hasTemplate(asText(written.expected))];
  const keepsRows = [...loader.workspace.catalog.values()].some(({ provider }) => provider === "recorded");

  return (row, id) => {
    const { expected, variables } = readValues(row.value as Dict);
    const { variants, ...filled } = fill({ expected: written.expected, ...variables }) as Dict;
    // A spread that adds keys would give each row's objects a hidden class of their own, which is slow and large.
    const merged: Dict = Object.assign({}, written, withChat(filled, written), { id: `${name}/${id}` });
    const source = withChecks({ value: merged, place: draft.source.place }, readChecks(row, filling));
    const [{ value }, params] = [source, readParams(row)];
    if (params) value.params = { ...own.params, ...params };
    // A task's plain value is a default for the rows, but its template says where theirs is.
    const isOwn = !isEmpty(expected) && (!isTemplate || isEmpty(value.expected));
    value.expected = fitExpected(isOwn ? expected : value.expected, value, filling, isText && !isOwn);
    fillChecks(source, checkers);
    const kept = keepsRows ? { shown: variables } : undefined;
    return Object.assign({}, draft, { source, variants: variants as Variant[], dataFolder, row: kept });
  };
}

/** A fault that many rows share is reported once, with the rows that have it. */
function describeRowFault([fault, [first, ...others]]: [string, Source[]]): string {
  const where = fault.startsWith(first.place()) ? "" : `${first.place()}: `;
  const some = others.slice(0, 3).map((row) => row.place());
  const also = others.length > 0 ? ` (and in ${count(others.length, "more row")}: ${some.join(", ")})` : "";
  return where + fault + also;
}

/** One row may well ask about a file's name. If all do, their texts were meant. */
function findPromptsThatAreNames(drafts: Draft[], { source }: Draft): string[] {
  const isName = ({ source, file, dataFolder }: Draft) => isFileName(source.value.prompt, file, dataFolder);
  if (drafts.length === 0 || !drafts.every(isName)) return [];
  const form = JSON.stringify({ file: source.value.prompt });
  return [`${source.place(["prompt"])}: each row's prompt is only a file's name. To send its text, write ${form}.`];
}

/** Compiles the task, which tells the columns that it uses, and then reads the rows. */
async function openDataset(draft: Draft, loader: Loader) {
  const { source, file } = draft;
  const { path: name, decimal, ...layout } = validate(DatasetSchema, within(source, ["dataset"], source.value.dataset));
  const location = findFile(name, file, source.place(["dataset"]));
  if (displayPath(location) !== file) loader.dataFiles.add(displayPath(location));
  const notes = new Set<string>();
  const filling: Filling = {
    source,
    checkers: loader.plugins.checkers,
    dataFolder: path.dirname(location),
    isTable: /\.([ct]sv|xlsx)(\.gz)?$/i.test(location),
    variables: new Set(),
    note: (text) => notes.size < notes.add(text).size && loader.notify(`${file}: ${text}`),
  };
  const draftOf = compileDraft(draft, loader, filling);
  const wanted = new Set(["id", "expected", "checker", ...filling.variables]);
  const dataset = await readDataset(location, { ...layout, wanted, notify: loader.notify });
  const draftOfCells = (row: Source, id: string) => {
    const [shown, numbers] = [draftOf(row, id), dataset.numbers?.get(row)];
    const exactRow = numbers && { ...row, value: { ...(row.value as Dict), ...numbers } };
    // A row that cannot be made from its numbers, such as one whose file is named after a cell, keeps what is shown.
    noteCells(shown, exactRow && collect([], () => draftOf(exactRow, id)));
    if (shown.row) shown.row.numbers = numbers;
    return shown;
  };
  return { draftOf: filling.isTable ? draftOfCells : draftOf, decimal, ...dataset };
}

export const expandDataset: Plugins["taskSteps"][number] = async (draft, loader, next) => {
  const { draftOf, rows, suspicion, ...separators } = await openDataset(draft, loader);
  const rowsByFault = new Map<string, Source[]>();
  const forRow = async <T>(row: Source, step: () => T | Promise<T>): Promise<T | undefined> => {
    if (rowsByFault.size > 100 || loader.bytes > LIMITS.allTasksBytes) return undefined;
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      for (const fault of error.faults) getOrInsertComputed(rowsByFault, fault, () => []).push(row);
    }
  };
  const drafts = new Map<Source, Draft>();
  const contents = loader.workspace.stock?.contents;
  const contentOf = contents && readContents(rows);
  const rowsById = new Map<string, Source>();
  for (const [index, row] of rows.entries()) {
    await forRow(row, () => {
      const id = readId(row, index + 1);
      const first = getOrInsertComputed(rowsById, id, () => row);
      if (first !== row) throw new InputError(`the id ${quote(id)} is repeated; it is first at ${first.place()}`);
      const made = draftOf(row, id);
      drafts.set(row, made);
      contents?.set(String(made.source.value.id), contentOf?.(row));
      row.value = undefined; // Only its place is still needed.
    });
  }
  const others = [
    ...settleExpectedNumbers(drafts, separators),
    ...findPromptsThatAreNames([...drafts.values()], draft),
  ];
  const tasks: Task[] = [];
  for (const [row, each] of drafts) {
    tasks.push(...((await forRow(row, () => next(each))) ?? []));
    drafts.delete(row);
  }
  const faults = [...Array.from(rowsByFault, describeRowFault), ...others];
  if (faults.length > 0) throw new InputError([suspicion ?? [], faults].flat());
  addOptions(tasks);
  return tasks;
};
