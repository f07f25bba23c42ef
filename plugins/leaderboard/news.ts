/** What the board's maintainer is told in the terminal: what has changed, what was left out, and what to run. */

import path from "node:path";
import { z } from "zod";
import {
  count,
  groupBy,
  isFile,
  LIMITS,
  listSome,
  type ModelSummary,
  PROGRAM,
  parseJson,
  percent,
  perThousand,
  readText,
  type Summary,
  unique,
} from "../../eval.ts";
import { shellWord } from "../review/study.ts";
import type { Reason } from "./intake.ts";
import type { Row } from "./rows.ts";
import { SETTINGS_FILE } from "./store.ts";
import { optionsFor, type Today } from "./today.ts";

const Figure = z.number().nullable();
const FiguresSchema = z.object({ name: z.string(), pass_rate: Figure, cost_per_trial_usd: Figure, missing: z.int() });
const DrawnSchema = z.object({ bar: z.number(), models: z.array(FiguresSchema) });

/** What visitors saw until now. A merge may have left it unreadable. */
export function readDrawn(folder: string) {
  const file = path.join(folder, "summary.json");
  return isFile(file) ? DrawnSchema.safeParse(parseJson(readText(file, LIMITS.allTasksBytes))).data : undefined;
}

/** The board before the command. */
export interface Before {
  drawn: ReturnType<typeof readDrawn>;
  /** By the name of each row: its results, as lines. */
  results: Map<string, Set<string>>;
  formerNames: Map<string, string>;
}

export const resultLinesOf = ({ model }: Row) =>
  new Set(Array.from(model.results, ([key, { timestamp, status }]) => `${key} ${timestamp} ${status}`));

const describeFigures = ({ missing, pass_rate, cost_per_trial_usd }: z.infer<typeof FiguresSchema>) =>
  missing > 0 ? "partial" : `${percent(pass_rate)} at ${perThousand(cost_per_trial_usd)} per 1,000 trials`;

function describeModel(model: ModelSummary, row: Row, { drawn, results, formerNames }: Before): string[] {
  const [known, former] = [results.get(row.name), formerNames.get(row.name)];
  const now =
    describeFigures(model) + (row.outdated.size > 0 ? `, ${count(row.outdated.size, "task")} out of date` : "");
  const shown = drawn?.models.find(({ name }) => name === (former ?? row.name));
  if (!known && !shown) return [`Added ${row.name}: ${now}.`];
  const added = [...resultLinesOf(row)].filter((line) => !known?.has(line)).length;
  const changes = [
    former && `renamed from ${former}`,
    added > 0 && count(added, "new result"),
    shown && describeFigures(shown) !== describeFigures(model) && `${describeFigures(shown)} → ${now}`,
  ].filter(Boolean);
  return changes.length > 0 ? [`${row.name}: ${changes.join("; ")}.`] : [];
}

export function describeChanges({ bar, models }: Summary, rows: Row[], before: Before, removed: string[]): string[] {
  const earlierBar = before.drawn?.bar ?? bar;
  return [
    ...rows.flatMap((row) => describeModel(models.find(({ name }) => name === row.name) as ModelSummary, row, before)),
    ...removed.map((name) => `Removed ${name}.`),
    ...(earlierBar === bar ? [] : [`Bar: ${percent(earlierBar)} → ${percent(bar)}.`]),
  ];
}

const REASONS: Record<Reason, string> = {
  "other tasks": "runs of other tasks",
  "other settings": "runs with other settings than today's",
  unlisted: "models that are not in today's list (name their run to add them)",
  removed: `answers of removed models (delete the "removed" line in ${SETTINGS_FILE} to take them back)`,
  errors: "errors, which are no score",
  simulated: "answers that a simulated model gave or a simulated judge decided",
};

export const describeLeftOut = (leftOut: Map<Reason, Set<string>>) =>
  Array.from(leftOut, ([reason, names]) => `Left out ${REASONS[reason]}: ${listSome([...names].sort())}.`);

const flag = (name: string, values: string[] = []) => (values.length > 0 ? [name, values.join()] : []);
const commandOf = (...words: string[]) => `\`${PROGRAM} ${words.map(shellWord).join(" ")}\``;

/** Only the tasks that are lacking are named, since this machine's cache may not hold the others' answers. */
function adviseOnPartial(rows: Row[], { tasks }: Today, source: string): string[] {
  const lackedBy = ({ counted }: Row) => tasks.flatMap(({ id }) => (counted.has(id) ? [] : id));
  const partial = rows.filter((row) => row.listing === "listed" && lackedBy(row).length > 0);
  const isRegraded = (row: Row) => lackedBy(row).every((id) => row.outdated.get(id)?.asksTheSame);
  const needs = (row: Row) => `${lackedBy(row)} ${row.model.system} ${isRegraded(row)} ${!row.model.imported_as}`;
  return Array.from(groupBy(partial, needs).values(), (group) => {
    const [[{ model }], lacked] = [group, lackedBy(group[0])];
    const command = commandOf(
      ...Object.values(optionsFor(source)),
      ...flag("--models", unique(group.map((row) => row.model.handle))),
      ...flag("--tasks", lacked.length <= 20 ? lacked : []),
      ...flag("--system", model.system),
      ...flag("--plugins", model.plugins),
    );
    const who = listSome(group.map(({ name }) => name));
    if (!isRegraded(group[0])) return `To complete ${who}, run ${command}.`;
    const fix = model.imported_as
      ? "`rescore` the file that they came from, which is free"
      : `Run again where they were run, and the cache makes it free: ${command}`;
    return `Only the grading of ${listSome(lacked)} has changed for ${who}. ${fix}.`;
  });
}

export function advise(rows: Row[], today: Today, source?: string): string[] {
  const gone = rows.flatMap(({ name, listing }) => (listing === "listed" ? [] : name));
  const sourceless = "Its tasks are those of its results. `leaderboard tasks/` or a benchmark file would replace them.";
  return [
    ...(source ? adviseOnPartial(rows, today, source) : [sourceless]),
    ...(gone.length > 0 ? [`Not today's, and kept until you pass --remove: ${listSome(gone, 15)}.`] : []),
  ];
}
