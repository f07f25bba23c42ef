/** The `import` command: logged chat completions become a dataset and a task. */

import fs from "node:fs";
import path from "node:path";
import { sort, sum } from "d3-array";
import type { Command, Source } from "../../../eval.ts";
import {
  collect,
  count,
  decodeText,
  digest,
  displayPath,
  EXIT,
  InputError,
  isDict,
  MB,
  PROGRAM,
  parseJsonSource,
  printable,
  throwIfAny,
  writeFile,
} from "../../../eval.ts";
import { untype } from "../../lib/expected.ts";
import { keepOutOfGit } from "../../lib/git.ts";
import { HIDDEN, secretsIn } from "../../lib/secrets.ts";
import { DATASET_BYTES } from "../../lib/tables/dataset.ts";
import { isJsonList, jsonLinesOf, parseJsonList, readUnpacked } from "../../lib/tables/rows.ts";
import { rowOfCall } from "./calls.ts";
import { maskKeys } from "./masking.ts";

/** Each logged call, to be read when its turn comes, with the number of its line or its place in a list. */
function* callsIn(location: string, mask: (json: string) => string): Generator<[read: () => Source, number: number]> {
  const [file, bytes] = [displayPath(location), readUnpacked(location)];
  // A line that was torn inside a character spoils no other.
  const decoded = collect([], () => decodeText(bytes, location));
  const text = decoded ?? new TextDecoder().decode(bytes);
  const checked = (source: Source): Source => {
    if (decoded !== undefined || !JSON.stringify(source.value).includes("\ufffd")) return source;
    throw new InputError(`${source.place()}: is not valid UTF-8`);
  };
  if (isJsonList(text)) {
    for (const [index, { value, place }] of parseJsonList(mask(text), file).entries()) {
      yield [() => checked({ value: untype(value, "number"), place: () => place() }), index + 1];
    }
    return;
  }
  for (const [line, number] of jsonLinesOf(text, file)) {
    const place = () => `${file}:${number}`;
    yield [() => checked({ value: parseJsonSource(mask(line), file, undefined, number).value, place }), number];
  }
}

function readLog(location: string) {
  const log = {
    lines: [] as string[],
    texts: 0,
    repeats: 0,
    keys: 0,
    faults: [] as string[],
    leftOut: new Set<string>(),
  };
  const known = secretsIn(process.env, []).inAnswers.filter((secret) => !/["\\]/.test(secret));
  // Before a line is parsed, since its faults quote it.
  const mask = (json: string) => {
    const [masked, keys] = maskKeys(json, known);
    log.keys += keys;
    return masked;
  };
  const seen = new Set<string>();
  // The order of an object's keys does not make another call.
  const sorted = (_: string, value: unknown) =>
    isDict(value) ? Object.fromEntries(sort(Object.entries(value), ([key]) => key)) : value;
  for (const [read, id] of callsIn(location, mask)) {
    const faults: string[] = [];
    const call = collect(faults, () => rowOfCall(read()));
    if (!call) {
      log.faults.push(faults[0]);
    } else if (seen.size === seen.add(digest(JSON.stringify(call.row, sorted))).size) {
      log.repeats++;
    } else {
      log.lines.push(`${JSON.stringify({ id, ...call.row })}\n`);
      log.texts += Number(call.row.kind === "text");
      for (const name of call.leftOut) log.leftOut.add(name);
    }
  }
  return log;
}
type Log = ReturnType<typeof readLog>;

function describeImport(
  { lines, texts, repeats, keys, faults, leftOut }: Log,
  name: string,
  files: string[],
): string[] {
  const tasks = fs.readdirSync("tasks").filter((each) => each.endsWith(".json")).length > 1 ? ` --tasks ${name}` : "";
  return [
    `Imported ${count(lines.length, "call")}: ${count(texts, "text")} and ${count(lines.length - texts, "tool call")}.`,
    `Dropped ${count(repeats, "exact repeat")} and ${count(faults.length, "bad line")}.`,
    ...(leftOut.size > 0 ? [`Left out, so that each model uses its own: ${[...leftOut].join(", ")}.`] : []),
    ...(keys > 0 ? [`Replaced ${count(keys, "key")} with ${HIDDEN}.`] : []),
    `Wrote ${files.join(" and ")}.`,
    "They hold your users' data, which a run sends to each model and judge. Check that before you run them.",
    "Git ignores the dataset. To commit it, delete its line in tasks/data/.gitignore.",
    `Next: ${PROGRAM}${tasks} --models vendor/a,vendor/b${texts > 0 ? " --judge vendor/c" : ""} --dry-run`,
  ];
}

export const importCommand: Command["action"] = async ([location], _, { print, notify }) => {
  const name =
    path
      .parse(path.basename(location).replace(/\.gz$/i, ""))
      .name.replace(/[^\p{L}\d_.-]+/gu, "-")
      .replace(/^[.-]+/, "") || "logs";
  const files = [`tasks/${name}.json`, `tasks/data/${name}.jsonl`];
  const taken = files.filter((file) => fs.lstatSync(file, { throwIfNoEntry: false }));
  throwIfAny(taken.map((file) => `${file}: exists already. Delete it, or give the log another name.`));

  const log = readLog(location);
  const file = displayPath(location);
  if (log.lines.length === 0) throw new InputError([`${file}: has no call that can be used`, ...log.faults]);
  if (sum(log.lines.map((line) => Buffer.byteLength(line))) > DATASET_BYTES) {
    throw new InputError(`${file}: its dataset would pass the limit of ${DATASET_BYTES / MB} MB. Split the log.`);
  }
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
  return EXIT.done;
};
