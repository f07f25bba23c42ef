/** The `import` command: logged calls become a dataset and a task. */

import fs from "node:fs";
import path from "node:path";
import { sort } from "d3-array";
import { tryit } from "radashi";
import type { Command } from "../../../eval.ts";
import {
  clip,
  collect,
  count,
  digest,
  displayPath,
  InputError,
  isDict,
  LIMITS,
  listSome,
  MB,
  PROGRAM,
  parseJson,
  parseJsonSource,
  printable,
  throwIfAny,
  writeFile,
} from "../../../eval.ts";
import { keepOutOfGit } from "../../lib/git.ts";
import { HIDDEN, secretsIn } from "../../lib/secrets.ts";
import { DATASET_BYTES, rowCounter } from "../../lib/tables/dataset.ts";
import { rowOfCall } from "./calls.ts";
import { callsIn, isOtherStep, type Named } from "./finding.ts";
import { maskKeys } from "./masking.ts";
import { type LogRecord, recordsIn } from "./records.ts";
import { withoutNulls } from "./shapes.ts";

/** The order of an object's keys does not make another call. */
const sorted = (_: string, value: unknown) =>
  isDict(value) ? Object.fromEntries(sort(Object.entries(value), ([key]) => key)) : value;

/** What a log has given so far. */
class Log {
  readonly lines: string[] = [];
  readonly faults: string[] = [];
  readonly counts = { texts: 0, repeats: 0, steps: 0, keys: 0, bytes: 0, unpriced: 0 };
  readonly leftOut = new Set<string>();
  readonly models = new Set<string>();
  /** The columns of a logged reply that any row fills. */
  readonly columns = new Set<string>();
  readonly lacks = new Map<string, number>();
  private readonly seen = new Set<string>();
  private readonly secrets = secretsIn(process.env, []).inAnswers.filter((secret) => !/["\\]/.test(secret));

  constructor(
    private readonly file: string,
    private readonly named: Named,
  ) {}

  read({ text, number, line, place }: LogRecord): void {
    if (text === undefined) throw new InputError(`${place}: is not valid UTF-8`);
    // Before a record is parsed, since its faults quote it.
    const [masked, keys] = maskKeys(text, this.secrets);
    this.counts.keys += keys;
    // Only the slower parser names a fault's place.
    const calls = callsIn(parseJson(masked) ?? parseJsonSource(masked, this.file, undefined, line).value);
    for (const [index, value] of calls.entries()) {
      const [id, where] =
        calls.length > 1 ? [`${number}.${index + 1}`, `${place}, call ${index + 1}`] : [number, place];
      if (!this.named.input && isOtherStep(value)) this.counts.steps++;
      else collect(this.faults, () => this.add(id, rowOfCall({ value, place: () => where }, this.named)));
    }
  }

  private add(id: number | string, { row, logged, model, leftOut, lacks }: ReturnType<typeof rowOfCall>): void {
    const { counts, seen } = this;
    if (seen.size === seen.add(digest(JSON.stringify(row, sorted))).size) return void counts.repeats++;
    const line = `${JSON.stringify({ id, ...row, ...logged })}\n`;
    this.lines.push(line);
    counts.bytes += Buffer.byteLength(line);
    counts.texts += Number(row.kind === "text");
    counts.unpriced += Number(logged.cost_usd === null);
    if (typeof model === "string") this.models.add(clip(model, 60));
    for (const name of leftOut) this.leftOut.add(name);
    for (const column of Object.keys(withoutNulls(logged))) this.columns.add(column);
    for (const what of lacks) this.lacks.set(what, (this.lacks.get(what) ?? 0) + 1);
  }
}

async function readLog(location: string, named: Named): Promise<Log> {
  const file = displayPath(location);
  const [log, countRow] = [new Log(file, named), rowCounter(file)];
  for await (const record of recordsIn(location)) {
    countRow();
    const [error] = tryit(collect)(log.faults, () => log.read(record));
    if (error instanceof RangeError) log.faults.push(`${record.place}: is nested too deep`);
    else if (error) throw error;
    if (log.counts.bytes > DATASET_BYTES || log.lines.length > LIMITS.tasks) {
      throw new InputError(
        `${file}: its dataset would pass the limit of ${DATASET_BYTES / MB} MB or ${count(LIMITS.tasks, "row")}. Split the log.`,
      );
    }
  }
  if (log.lines.length > 0) return log;
  const steps = log.counts.steps > 0 ? ", only other steps of a trace. Name a step's input with --input PATH" : "";
  throw new InputError([`${file}: has no call that can be used${steps}`, ...log.faults]);
}

/** The entry that gives the logged replies as a model's. */
function describeEntry({ columns, models, counts }: Log): string[] {
  const templates = [...columns].map((column) => `"${column === "answer" ? "text" : column}": "{{ ${column} }}"`);
  const cached = columns.has("cached_tokens") ? ', "cached_input": …' : "";
  const fix = columns.has("input_tokens")
    ? ` Give the entry a "price": {"input": …, "output": …${cached}}, in dollars a million tokens.`
    : "";
  return [
    `To compare with what was logged${models.size > 0 ? ` (${listSome([...models])})` : ""}, put this in models.json:`,
    `  {"logged": {"provider": "recorded", ${templates.join(", ")}}}`,
    ...(counts.unpriced > 0 ? [`The log has no cost for ${count(counts.unpriced, "call")}.${fix}`] : []),
  ];
}

function describeImport(log: Log, name: string, files: string[]): string[] {
  const { lines, faults, leftOut, lacks } = log;
  const { texts, repeats, steps, keys } = log.counts;
  const tasks = fs.readdirSync("tasks").filter((each) => each.endsWith(".json")).length > 1 ? ` --tasks ${name}` : "";
  return [
    `Imported ${count(lines.length, "call")}: ${count(texts, "text")} and ${count(lines.length - texts, "tool call")}.`,
    `Dropped ${count(repeats, "exact repeat")} and ${count(faults.length, "bad line")}.`,
    ...(steps > 0 ? [`Passed over ${count(steps, "step")} that called no model.`] : []),
    ...(leftOut.size > 0 ? [`Left out, so that each model uses its own: ${[...leftOut].join(", ")}.`] : []),
    ...Array.from(
      lacks,
      ([what, calls]) =>
        `${count(calls, "call")} seemingly had ${what}, which the log lacks. Add that to the rows, or other models will do worse.`,
    ),
    ...(keys > 0 ? [`Replaced ${count(keys, "key")} with ${HIDDEN}.`] : []),
    `Wrote ${files.join(" and ")}.`,
    "They hold your users' data, which a run sends to each model and judge. Check that before you run them.",
    "Git ignores the dataset. To commit it, delete its line in tasks/data/.gitignore.",
    ...describeEntry(log),
    `Next: ${PROGRAM}${tasks} --models logged,vendor/a,vendor/b --current logged${texts > 0 ? " --judge vendor/c" : ""} --dry-run`,
  ];
}

export const importCommand: Command["action"] = async ([location], named, { print, notify }) => {
  const name =
    path
      .parse(path.basename(location).replace(/\.gz$/i, ""))
      .name.replace(/[^\p{L}\d_.-]+/gu, "-")
      .replace(/^[.-]+/, "") || "logs";
  const files = [`tasks/${name}.json`, `tasks/data/${name}.jsonl`];
  const taken = files.filter((file) => fs.lstatSync(file, { throwIfNoEntry: false }));
  throwIfAny(taken.map((file) => `${file}: exists already. Delete it, or give the log another name.`));

  const log = await readLog(location, named);
  const task = {
    description: `Calls logged in ${path.basename(location)}. Each row has its own checker.`,
    dataset: `data/${name}.jsonl`,
    category: `${name}/{{ kind }}`,
    messages: "{{ messages }}",
    tools: "{{ tools }}",
  };
  fs.mkdirSync(path.dirname(files[1]), { recursive: true });
  keepOutOfGit(files[1]);
  writeFile(files[1], log.lines);
  writeFile(files[0], `${JSON.stringify(task, null, 2)}\n`);
  for (const fault of log.faults.length > 0 ? new InputError(log.faults).message.split("\n") : []) notify(fault);
  await print(describeImport(log, name, files).map((line) => `${printable(line)}\n`));
};
