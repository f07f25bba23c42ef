/** What the board's maintainer is told in the terminal: what has changed, what was left out, and what to run. */

import path from "node:path";
import { group, max } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { ModelSummary, Report, RunTask, Summary } from "../../../eval.ts";
import {
  asText,
  count,
  isFile,
  LIMITS,
  listSome,
  PROGRAM,
  parseJson,
  percent,
  perThousand,
  readText,
} from "../../../eval.ts";
import { appliesTo, findCurrent, optionsOf, requirementsOf } from "../../lib/requirements.ts";
import { shellWord } from "../../lib/wording.ts";
import type { Model } from "./board.ts";
import type { Reason } from "./intake.ts";
import type { Result } from "./results.ts";
import type { Row } from "./rows.ts";
import { SETTINGS_FILE } from "./store.ts";
import { optionsFor, type Today } from "./today.ts";

const FiguresSchema = z.object({
  name: z.string(),
  pass_rate: z.number().nullable(),
  cost_per_trial_usd: z.number().nullable(),
  missing: z.int(),
  out_of_date: z.int().optional(),
  stopped_early: z.string().optional(),
});
const DrawnSchema = z.object({ bar: z.number(), models: z.array(FiguresSchema) });

const resultsOf = ({ results }: Model) =>
  Array.from(results, ([key, each]) => `${key} ${each.timestamp} ${each.status}`);

/** The board before any run is added: its rows, and what visitors saw, unless a merge has left that unreadable. */
export function takeStock(folder: string, rows: Row[], formerNames: Map<string, string>) {
  const file = path.join(folder, "summary.json");
  const drawn = isFile(file) ? DrawnSchema.safeParse(parseJson(readText(file, LIMITS.allTasksBytes))).data : undefined;
  const stockOf = ({ name, model }: Row) => ({
    name: formerNames.get(name) ?? name,
    results: new Set(resultsOf(model)),
  });
  return { drawn, models: new Map(rows.map((row) => [row.model, stockOf(row)])) };
}
type Stock = ReturnType<typeof takeStock>;

function describeFigures(figures: z.infer<typeof FiguresSchema>): string {
  const { missing, out_of_date, stopped_early, pass_rate, cost_per_trial_usd } = figures;
  if (stopped_early) return `stopped early (${stopped_early})`;
  if (missing === 0) return `${percent(pass_rate)} at ${perThousand(cost_per_trial_usd)} per 1,000 trials`;
  return out_of_date ? `partial, ${count(out_of_date, "task")} out of date` : "partial";
}

function describeModel({ name, model }: Row, { models }: Summary, before: Stock): string[] {
  const [known, now] = [
    before.models.get(model),
    describeFigures(models.find((each) => each.name === name) as ModelSummary),
  ];
  if (!known) return [`Added ${name}: ${now}.`];
  const shown = before.drawn?.models.find((each) => each.name === known.name);
  const added = resultsOf(model).filter((result) => !known.results.has(result)).length;
  const changes = [
    known.name !== name && `renamed from ${known.name}`,
    added > 0 && count(added, "new result"),
    shown ? describeFigures(shown) !== now && `${describeFigures(shown)} → ${now}` : now,
  ].filter(Boolean);
  return changes.length > 0 ? [`${name}: ${changes.join("; ")}.`] : [];
}

export function describeChanges(summary: Summary, rows: Row[], removed: string[], before: Stock): string[] {
  const earlierBar = before.drawn?.bar ?? summary.bar;
  return [
    ...rows.flatMap((row) => describeModel(row, summary, before)),
    ...removed.map((name) => `Removed ${name}.`),
    ...(earlierBar === summary.bar ? [] : [`Bar: ${percent(earlierBar)} → ${percent(summary.bar)}.`]),
  ];
}

const REASONS: Record<Reason, string> = {
  "other tasks": "runs of other tasks",
  "other settings": "runs with other settings than today's",
  unlisted: "models that are not in today's list (name their run to add them)",
  removed: `answers of removed models (delete the "removed" line in ${SETTINGS_FILE} to take them back)`,
  reverted: "models that a commit took off the board (name their run to add them again)",
  errors: "models that never answered",
  simulated: "answers that a simulated model gave or a simulated judge decided",
};

export const describeLeftOut = (leftOut: Map<Reason, Set<string>>) =>
  Array.from(leftOut, ([reason, names]) => `Left out ${REASONS[reason]}: ${listSome([...names].sort())}.`);

const flag = (name: string, values: string[] = []) => (values.length > 0 ? [name, values.join()] : []);
const commandOf = (...words: string[]) => `\`${PROGRAM} ${words.map(shellWord).join(" ")}\``;

/** The tasks that a model has to be asked, and for how many trials. An application's count only if asked together. */
function workFor({ counted }: Row, tasks: RunTask[]) {
  const results = [...counted.values()].flat();
  const isError = ({ status, lasting }: Result) => status === "error" && !lasting;
  const isWhole = results.some(({ edition }) => edition);
  const lacked = tasks.flatMap(({ id }) => (isWhole || (counted.get(id)?.some(isError) ?? true) ? id : []));
  return { lacked, isWhole, trials: max(results.filter(isError), ({ trial }) => trial) ?? 1 };
}

/** Only the tasks that are lacking are named, since this machine's cache may not hold the others' answers. */
function adviseOnPartial(rows: Row[], { tasks }: Today, source: string, { models }: Summary): string[] {
  const lackedBy = (row: Row) => workFor(row, tasks).lacked;
  const unfinished = new Set(models.flatMap(({ name, incomplete }) => (incomplete ? name : [])));
  const partial = rows.filter((row) => row.listing === "listed" && unfinished.has(row.name));
  const isRegraded = (row: Row) =>
    lackedBy(row).length > 0 && lackedBy(row).every((id) => row.outdated.get(id)?.asksTheSame);
  const needs = (row: Row) =>
    `${asText(workFor(row, tasks))} ${row.model.system} ${isRegraded(row)} ${!row.model.imported_as}`;
  return Array.from(group(partial, needs).values(), (group) => {
    const [[{ model }], { lacked, isWhole, trials }] = [group, workFor(group[0], tasks)];
    const command = commandOf(
      ...Object.values(optionsFor(source)),
      ...flag("--models", unique(group.map((row) => row.model.handle))),
      ...flag("--tasks", lacked.length <= 20 && !isWhole ? lacked : []),
      ...flag("--trials", trials > 1 ? [String(trials)] : []),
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

export function advise(rows: Row[], today: Today, { run, summary }: Report, source?: string): string[] {
  const { current } = optionsOf(run);
  const idle = requirementsOf(run).filter((each) => !run.tasks.some((task) => appliesTo(each, task)));
  const gone = rows.flatMap(({ name, listing }) => (listing === "listed" ? [] : name));
  const sourceless = "Its tasks are those of its results. `leaderboard tasks/` or a benchmark file would replace them.";
  return [
    ...(source ? adviseOnPartial(rows, today, source, summary) : [sourceless]),
    ...idle.map(({ name }) => `No task is in ${name}, so no model can meet its bar. Delete it in ${SETTINGS_FILE}.`),
    ...(current && !findCurrent(run.info.contestants, current)
      ? [`The current model, ${current}, is not on the board.`]
      : []),
    ...(gone.length > 0
      ? [`Not in models.json with these settings, and kept until you pass --remove: ${listSome(gone, 15)}.`]
      : []),
  ];
}
