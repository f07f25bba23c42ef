/** A board as a run, so that its figures are computed where a run's are, and what a board has to say beyond them. */

import { rollup, sum } from "d3-array";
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
import { isPresent, listSome, percent, RunInfoSchema, summarize, tidy } from "../../../eval.ts";
import { furtherKeyOf, optionsOf } from "../../lib/requirements.ts";
import { correctRun } from "../../lib/reviews/correction.ts";
import { isInFuture, timeOf } from "../../lib/runs/claims.ts";
import type { Goal } from "../../lib/runs/coverage.ts";
import { isRanked } from "../../lib/runs/coverage.ts";
import { atProductionCost } from "../../lib/runs/prices.ts";
import { UNSERVED } from "../../lib/unserved.ts";
import type { Board } from "./board.ts";
import { BOARD_RUN_ID, namesOf } from "./board.ts";
import { searchBasis, toRecord } from "./results.ts";
import type { Row } from "./rows.ts";
import { groupsFor } from "./samples.ts";
import type { Listing, Today } from "./today.ts";
import { findListed } from "./today.ts";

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
  return times.filter((time) => timeOf(time) > 0).sort();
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

/** A model needs each task once, unless a search has found that the rest would change nothing. */
function goalOf(row: Row, run: Run): Goal {
  const [{ basis, stopped_early: stop, cost_bound } = {}, { bar }, further] = [
    row.model.stopped,
    optionsOf(run),
    furtherKeyOf(run),
  ];
  const goal = { model: row.name, trials: 1 };
  if (row.model.served?.is === false) return { ...goal, stopped_early: UNSERVED };
  if (!stop || basis !== searchBasis(countedIn(row), run.tasks)) return goal;
  // What cannot meet the search's requirements cannot meet harder ones, and a cost does not depend on them.
  const holds = stop.reason !== "cannot clear" || (stop.bar <= bar && (stop.further ?? further) === further);
  return holds ? { ...goal, stopped_early: { ...stop, bar, further }, cost_bound } : goal;
}

/** No task keeps its definition, so that no study can publish a part of one. */
function toRun(rows: Row[], today: Today, board: Board): Run {
  const { tasks } = today;
  const info = RunInfoSchema.parse({
    format: 1,
    options: board.requirements,
    tried: board.tried,
    run_id: BOARD_RUN_ID,
    started_at: timesOf(rows).at(-1) ?? "",
    contestants: rows.map(({ name, model }) => ({ ...namesOf(model), name, unpinned: model.unpinned })),
    prices: Object.fromEntries(
      rollup(
        rows,
        (own) => own.flatMap(({ model }) => model.prices ?? []),
        ({ model }) => model.model,
      ),
    ),
  });
  function* records() {
    for (const row of rows) yield* recordsOf(row);
  }
  const entries = new Map(
    rows.flatMap(({ name, model }) => {
      const entry = findListed(model, today)?.entry;
      return entry ? [[name, entry] as const] : [];
    }),
  );
  const priced = atProductionCost({ info, tasks, records, locations: [] }, entries);
  info.goals = rows.map((row) => goalOf(row, priced));
  return { ...priced, tasks: tasks.map((task) => ({ ...task, definition: undefined })) };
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
  "Dated in the future, by a wrong clock, so any other result replaces them": (row) =>
    countedIn(row).some(({ timestamp }) => isInFuture(timestamp)),
  "Not in today's list of models": ({ listing }) => listing === "unlisted",
  "Carried over from an earlier leaderboard, which kept only its date and each model's average cost and time": (row) =>
    countedIn(row).some(({ carried }) => carried),
};

const DOUBTS: Record<string, (row: Row) => boolean> = {
  "Its settings have changed since.": ({ listing }) => listing === "changed",
  "Its prompt may have been tuned to some of these tasks.": (row) =>
    countedIn(row).some(({ dev, tuned }) => dev || tuned),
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
        ...(!isRanked(ranking[index].model) && {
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

export async function reportOnBoard(rows: Row[], today: Today, board: Board): Promise<Report> {
  const { tasks, plugins } = today;
  // Prices and reviews are in the results already.
  const own = { ...plugins, revisions: [], studies: [...plugins.studies, () => studyBoard(rows, tasks)] };
  const groups = new Map(rows.map((row) => [row.name, groupsFor(countedIn(row))]));
  const run = correctRun(toRun(rows, today, board), (record, was) => groups.get(record.model)?.(record, was));
  const doubts = new Map(rows.map((row) => [row.name, Object.keys(DOUBTS).filter((doubt) => DOUBTS[doubt](row))]));
  const report = await summarize({ ...run, doubts }, own, { isPublic: true });
  return report.with({ summary: toPublicSummary(report.summary) });
}
