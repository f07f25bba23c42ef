/** A board as a run, so that its figures are computed where a run's are, and what a board has to say beyond them. */

import { sum } from "d3-array";
import { unique } from "radashi";
import type {
  Interval,
  ModelSummary,
  Ranked,
  Report,
  Run,
  RunTask,
  Study,
  Summary,
  Table,
  TrialRecord,
} from "../../../eval.ts";
import { isPresent, listSome, newRunInfo, percent, summarize, tidy } from "../../../eval.ts";
import { correctRun } from "../../lib/reviews/correction.ts";
import { BOARD_RUN_ID, namesOf } from "./board.ts";
import { toRecord, UNDATED } from "./results.ts";
import type { Row } from "./rows.ts";
import { groupsFor } from "./samples.ts";
import type { Listing, Today } from "./today.ts";

declare module "../../../eval.ts" {
  interface ModelSummary {
    /** On a leaderboard: the days of its first and last answer that count, and its tasks that are out of date. */
    answered_on?: [first: string, last: string];
    out_of_date?: number;
    listing?: Listing;
    /** Of a partial model, which has no `pass_rate` there. */
    possible_pass_rate?: Interval;
  }
}

const countedIn = ({ counted }: Row) => [...counted.values()].flat();

function timesOf(rows: Row[]): string[] {
  const times = rows.flatMap(countedIn).map(({ timestamp }) => timestamp);
  return times.filter((time) => time !== UNDATED).sort();
}

function daysOf(rows: Row[]): ModelSummary["answered_on"] {
  const days = timesOf(rows).map((time) => time.slice(0, 10));
  return days.length > 0 ? [days[0], days[days.length - 1]] : undefined;
}

const describeDays = (days: ModelSummary["answered_on"]) => (days ? unique(days).join(" to ") : "–");

export function describeDates(rows: Row[]): string {
  const days = daysOf(rows);
  return days ? `Answers given: ${describeDays(days)}.` : "";
}

function* recordsOf(row: Row): Generator<TrialRecord> {
  for (const [task, results] of row.counted) {
    for (const result of results) yield toRecord({ ...result, task }, row.name, row.model.variant);
  }
}

/** No task has its definition, so that no study can publish a part of one. A model needs each task once. */
function toRun(rows: Row[], tasks: RunTask[]): Run {
  const info = newRunInfo({
    goals: rows.map(({ name }) => ({ model: name, trials: 1 })),
    run_id: BOARD_RUN_ID,
    started_at: timesOf(rows).at(-1) ?? "",
    contestants: rows.map(({ name, model }) => ({ ...namesOf(model), name, unpinned: model.unpinned })),
  });
  function* records() {
    for (const row of rows) yield* recordsOf(row);
  }
  return { info, tasks: tasks.map((task) => ({ ...task, definition: undefined })), records, locations: [] };
}

const NO_SCORE = {
  ...{ pass_rate: null, uncorrected_pass_rate: null, ci: null, tasks_to_clear: null },
  ...{ score: null, score_ci: null, rubric_mean: null },
};

/** The stored figures, while carried results are all that the model has. Their times are averages, which have no tail. */
function carriedFigures(row: Row): Partial<ModelSummary> {
  const results = countedIn(row);
  const carried = results.filter((result) => result.carried).length;
  if (carried === 0) return {};
  const isWhole = carried === results.length && carried === row.model.carried?.trials;
  return isWhole ? { ...row.model.carried?.figures } : { latency_p99_s: null };
}

/** The rate on all tasks, if every missing one were to fail or to pass. */
function possibleRate({ tally }: Ranked, tasks: RunTask[]): Interval | undefined {
  const shares = tasks.map(({ id }) => tally.shareOn(id, "credit")?.[0]).filter(isPresent);
  const open = tasks.filter(({ id, is_graded }) => is_graded && !tally.cells.has(id)).length;
  const rateWith = (passes: number) => tidy((sum(shares) + passes) / (shares.length + open));
  return shares.length > 0 ? [rateWith(0), rateWith(open)] : undefined;
}

const describeRange = ({ possible_pass_rate: range }: Partial<ModelSummary>) =>
  range ? unique(range.map(percent)).join(" to ") : "–";

function coverageTable(rows: Row[], models: Partial<ModelSummary>[], tasks: number): Table {
  const isAnyPartial = rows.some(({ counted }) => counted.size < tasks);
  const width = isAnyPartial ? undefined : 2;
  const cells = rows.map(({ name, counted, outdated }, index) => [
    name,
    describeDays(models[index].answered_on),
    `${counted.size} of ${tasks}`,
    String(outdated.size || "–"),
    describeRange(models[index]),
  ]);
  const note = "A model that lacks a task has no rate yet. The range holds whether it fails or passes those it lacks.";
  return {
    title: isAnyPartial ? "Dates and partial results" : "Dates",
    note: isAnyPartial ? note : undefined,
    head: ["Model", "Answers given", "Tasks", "Out of date", "Possible pass rate"].slice(0, width),
    rows: cells.map((row) => row.slice(0, width)),
  };
}

const WARNINGS: Record<string, (row: Row) => boolean> = {
  "Some results are out of date, as their task has changed, and do not count": ({ outdated }) => outdated.size > 0,
  "Measured with settings that have changed since": ({ listing }) => listing === "changed",
  "Not in today's list of models": ({ listing }) => listing === "unlisted",
  "Carried over from an earlier leaderboard, which kept only its date and each model's average cost and time": (row) =>
    countedIn(row).some(({ carried }) => carried),
};

function studyBoard(all: Row[], tasks: RunTask[]): Study {
  const rowOf = ({ model }: Ranked) => all.find(({ name }) => name === model.name) as Row;
  const warnings = Object.entries(WARNINGS).flatMap(([warning, holds]) => {
    const names = all.filter(holds).map(({ name }) => name);
    return names.length > 0 ? `${warning}: ${listSome(names, 15)}.` : [];
  });
  return {
    conclude(ranking) {
      const rows = ranking.map(rowOf);
      const models = rows.map((row, index) => ({
        ...carriedFigures(row),
        ...(ranking[index].model.missing > 0 && {
          ...NO_SCORE,
          possible_pass_rate: possibleRate(ranking[index], tasks),
        }),
        answered_on: daysOf([row]),
        out_of_date: row.outdated.size,
        listing: row.listing,
      }));
      const columns = { "Possible pass rate": describeRange };
      return { models, columns, warnings, tables: [coverageTable(rows, models, tasks.length)] };
    },
  };
}

/** Without the criteria's scores, and without a rate in a category that a model has answered only in part. */
function toPublicSummary(summary: Summary): Summary {
  const isPartial = new Set(
    summary.tasks.flatMap(({ category, cells }) => cells.flatMap((cell, at) => (cell ? [] : `${at} ${category}`))),
  );
  return {
    ...summary,
    categories: summary.categories.map((category) => ({
      ...category,
      pass_rates: category.pass_rates.map((rate, at) => (isPartial.has(`${at} ${category.name}`) ? null : rate)),
    })),
    tasks: summary.tasks.map(({ id, category, cells }) => ({
      id,
      category,
      cells: cells.map((cell) => cell && { ...cell, rubric: undefined }),
    })),
  };
}

export async function reportOnBoard(rows: Row[], { tasks, plugins }: Today, bar: number): Promise<Report> {
  // Prices and reviews are in the results already.
  const own = { ...plugins, revisions: [], studies: [...plugins.studies, () => studyBoard(rows, tasks)] };
  const groups = new Map(rows.map((row) => [row.name, groupsFor(countedIn(row))]));
  const run = correctRun(toRun(rows, tasks), (record, was) => groups.get(record.model)?.(record, was));
  const changed = rows.filter(({ listing }) => listing === "changed");
  const doubts = new Map(changed.map(({ name }) => [name, ["Its settings have changed since."]]));
  const report = await summarize({ ...run, doubts }, own, { bar, isPublic: true });
  return { ...report, summary: toPublicSummary(report.summary) };
}
