/** What the board's maintainer is told in the terminal: what has changed, what was left out, and what to run. */

import path from "node:path";
import { group } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { ModelSummary, Summary } from "../../../eval.ts";
import { count, isFile, LIMITS, listSome, PROGRAM, parseJson, percent, perThousand, readText } from "../../../eval.ts";
import { shellWord } from "../../lib/wording.ts";
import type { Model } from "./board.ts";
import type { Reason } from "./intake.ts";
import type { Row } from "./rows.ts";
import { SETTINGS_FILE } from "./store.ts";
import { optionsFor, type Today } from "./today.ts";

const FiguresSchema = z.object({
  name: z.string(),
  pass_rate: z.number().nullable(),
  cost_per_trial_usd: z.number().nullable(),
  missing: z.int(),
  out_of_date: z.int().optional(),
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

function describeFigures({ missing, out_of_date, pass_rate, cost_per_trial_usd }: z.infer<typeof FiguresSchema>) {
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
  return Array.from(group(partial, needs).values(), (group) => {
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
    ...(gone.length > 0
      ? [`Not in models.json with these settings, and kept until you pass --remove: ${listSome(gone, 15)}.`]
      : []),
  ];
}
