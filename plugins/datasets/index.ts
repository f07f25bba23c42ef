/** One task for each row of a dataset. */

import path from "node:path";
import { z } from "zod";
import {
  asText,
  type Check,
  count,
  type Dict,
  type Draft,
  displayPath,
  fillExpected,
  flattenCheck,
  getOrAdd,
  InputError,
  isDict,
  isEmpty,
  LIMITS,
  only,
  ParamsSchema,
  type Plugin,
  type Plugins,
  parseJson,
  quote,
  type Source,
  strict,
  type Task,
  Text,
  throwIfAny,
  untype,
  type Variant,
  validate,
  within,
  withoutUnset,
} from "../../eval.ts";
import { readDataset } from "./rows.ts";
import { compileStrings, lookUp } from "./templates.ts";

/** A row's id, its own settings, and the variables that templates see. */
function readRow(row: Source, number: number) {
  if (!isDict(row.value)) throw new InputError(`${row.place()}: a row must be an object`);
  const [id, input, given, params] = ["id", "input", "expected", "params"].map((name) => lookUp(row.value, name));
  const expected = typeof given === "string" ? given.trim() : given;
  const settings = typeof params === "string" ? (parseJson(params) ?? params) : untype(params, "number");
  const paramsSource = { value: { params: settings }, place: () => row.place() };
  return {
    id: isEmpty(id) ? String(number) : asText(untype(id, "text")).trim(),
    expected,
    params: isEmpty(params) ? undefined : validate(z.object({ params: ParamsSchema }), paramsSource).params,
    variables: { ...row.value, ...(isDict(input) && input), ...withoutUnset<Dict>({ expected }) } as Dict,
  };
}

/** "1,234" and "1.234" mean what the rest of their column shows. Returns each number respelled, or null. */
function settleSeparators(numbers: string[], delimiter?: string): (string | null)[] {
  const bare = numbers.map((number) => number.replace(/[^\d.,]/g, ""));
  const isAmbiguous = (number: string) => /^[1-9]\d{0,2}[.,]\d{3}$/.test(number);
  const evidence = bare.filter((number) => !isAmbiguous(number));
  const usesComma = evidence.some((number) => /^[\d.]+,\d+$|^\d+(\.\d{3}){2,}$/.test(number));
  const usesPoint = evidence.some((number) => /^[\d,]*\.\d+$|^\d+(,\d{3}){2,}$/.test(number));
  return numbers.map((number, index) => {
    if (!isAmbiguous(bare[index]) || (usesPoint && !usesComma)) return number;
    if (number.includes(".")) return usesComma || delimiter === ";" ? null : number;
    if (usesComma) return usesPoint ? null : number.replace(",", ".");
    return delimiter ? null : number;
  });
}

function settleExpectedNumbers(drafts: Map<Source, Draft>, delimiter?: string): string[] {
  const numbers = [...drafts].flatMap(([row, { source }]) =>
    flattenCheck(source.value.checker as Check)
      .filter(({ type, value }) => type === "numeric" && typeof value === "string" && !/[\n#/]|\p{L}{4}/u.test(value))
      .map((check) => ({ row, check, typed: String(check.value) })),
  );
  const settled = settleSeparators(
    numbers.map(({ typed }) => typed),
    delimiter,
  );
  return numbers.flatMap(({ row, check, typed }, index) => {
    check.value = settled[index] ?? typed;
    if (settled[index] !== null) return [];
    const [whole, decimal] = [typed.replace(/[.,]/, ""), typed.replace(/[.,](\d+)/, ".$10")];
    return [`${row.place()}: the number ${quote(typed)} is ambiguous. Write ${whole} or ${decimal}.`];
  });
}

/** A fault that many rows share is reported once, with the rows that have it. */
function describeRowFault([fault, [first, ...others]]: [string, Source[]]): string {
  const where = fault.startsWith(first.place()) ? "" : `${first.place()}: `;
  const some = others.slice(0, 3).map((row) => row.place());
  const also = others.length > 0 ? ` (and in ${count(others.length, "more row")}: ${some.join(", ")})` : "";
  return where + fault + also;
}

const TEMPLATED_KEYS = [
  "category",
  "system",
  "prompt",
  "messages",
  "images",
  "checker",
  "expected",
  "rubric",
  "examples",
];

export const DatasetSchema = z.preprocess(
  (path) => (typeof path === "string" ? { path } : path),
  strict({ path: Text }),
);

const expandDataset: Plugins["taskSteps"][number] = async (draft, loader, next) => {
  const { source, file, variants } = draft;
  if (!source.value.dataset) return next(draft);
  const { dataset, ...written } = source.value;
  const { id: name = path.parse(file).name, params: ownParams } = validate(loader.schema, source) as Partial<Task>;
  const wanted = new Set(["id", "expected"]);
  const fill = compileStrings(withoutUnset({ ...only(written, ...TEMPLATED_KEYS), variants }), source, wanted);
  const location = path.resolve(path.dirname(file), DatasetSchema.parse(dataset).path);
  if (displayPath(location) !== file) loader.dataFiles.add(displayPath(location));
  const { rows, delimiter } = readDataset(location, wanted, loader.notify);

  const rowsByFault = new Map<string, Source[]>();
  const forRow = async <T>(row: Source, step: () => T | Promise<T>): Promise<T | undefined> => {
    if (rowsByFault.size > 100 || loader.bytes > LIMITS.allTasksBytes) return undefined;
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      for (const fault of error.faults) getOrAdd(rowsByFault, fault, () => []).push(row);
    }
  };
  const drafts = new Map<Source, Draft>();
  const rowsById = new Map<string, Source>();
  for (const [index, row] of rows.entries()) {
    await forRow(row, () => {
      const { id, expected, params, variables } = readRow(row, index + 1);
      const first = getOrAdd(rowsById, id, () => row);
      if (first !== row) throw new InputError(`the id ${quote(id)} is repeated; it is first at ${first.place()}`);
      const { variants: reworded, ...filled } = fill({ expected: written.expected, ...variables }) as Dict;
      const value: Dict = { ...written, ...filled, id: `${name}/${id}` };
      if (!isEmpty(expected)) value.expected = expected;
      if (params) value.params = { ...ownParams, ...params };
      value.checker = fillExpected(within(source, ["checker"], value.checker), value.expected, loader.plugins.checkers);
      drafts.set(row, { ...draft, source: { value, place: source.place }, variants: reworded as Variant[] });
    });
  }
  const ambiguous = settleExpectedNumbers(drafts, delimiter);
  const tasks: Task[] = [];
  for (const [row, each] of drafts) tasks.push(...((await forRow(row, () => next(each))) ?? []));
  throwIfAny([...Array.from(rowsByFault, describeRowFault), ...ambiguous]);
  return tasks;
};

export const datasets: Plugin = { taskKeys: { dataset: DatasetSchema }, taskSteps: [expandDataset] };
