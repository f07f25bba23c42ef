/** Migrates a board of 0.1.0. It has no results/, but its summary.json gives the outcomes and each model's totals. */

import path from "node:path";
import { noop, pick, unique } from "radashi";
import { z } from "zod";
import type { Plugins, Run } from "../../../eval.ts";
import {
  collect,
  displayPath,
  isDict,
  isFile,
  LIMITS,
  listFolder,
  loadPlan,
  parseJson,
  readText,
  Share,
  tidy,
  validate,
  withCost,
} from "../../../eval.ts";
import { inferTask } from "../../lib/runs/folders.ts";
import { oldestFirst } from "../../lib/runs/merging.ts";
import { BOARD_RUN_ID, type Board, type Model, TASK_FOLDER } from "./board.ts";
import { type Result, ResultSchema, toResults, toTimestamp } from "./results.ts";
import { hasTasks, listTasks, sourceOf } from "./source.ts";
import { findListed, optionsFor, settingsInRun, type Today } from "./today.ts";

const Figure = z.number().nullable();
const CellSchema = z.object({ passed: z.int(), scored: z.int(), errors: z.int() });
const OldModelSchema = z.object({
  ...{ name: z.string(), model: z.string(), variant: z.string().nullable(), unpinned: z.boolean() },
  ...{ refusals: z.int(), truncated: z.int(), pass_rate: Figure, score: Figure, rubric_mean: Figure },
  ...{
    cost_usd: Figure,
    cost_per_trial_usd: Figure,
    judge_cost_usd: Figure,
    input_tokens: Figure,
    output_tokens: Figure,
  },
  ...{ ttft_p50_s: Figure, latency_p50_s: Figure, latency_p99_s: Figure },
});
const OldBoardSchema = z.object({
  run_id: z.string(),
  started_at: z.string(),
  bar: Share,
  models: z.array(OldModelSchema),
  judge_bias: z.array(
    z.object({ judge: z.string(), model: z.string(), mean: z.number(), judgements: z.int(), self: z.boolean() }),
  ),
  tasks: z.array(z.object({ id: z.string(), category: z.string(), cells: z.array(CellSchema.nullable()) })),
});
type OldBoard = z.infer<typeof OldBoardSchema>;
type OldModel = z.infer<typeof OldModelSchema>;

export function readOldBoard(folder: string): OldBoard | undefined {
  const file = path.join(folder, "summary.json");
  if (!isFile(file) || !isFile(path.join(folder, "okf", "index.md"))) return undefined;
  const value = parseJson(readText(file, LIMITS.allTasksBytes));
  if (!isDict(value) || value.run_id === BOARD_RUN_ID) return undefined;
  return validate(OldBoardSchema, { value, place: () => displayPath(file) });
}

const isGraded = ({ cells }: OldBoard["tasks"][number]) => cells.some((cell) => cell?.scored);

/** It does not say where its tasks are, so they are looked for by their ids. */
async function findSource(old: OldBoard, runs: Run[], plugins: string[], builtIns: Plugins) {
  const ids = new Set(old.tasks.map(({ id }) => id));
  const nearby = listFolder(".").filter((name) => /\.ya?ml$/i.test(name));
  for (const source of unique([TASK_FOLDER, ...runs.map(sourceOf), ...nearby]).filter(hasTasks)) {
    const loading = loadPlan({ ...optionsFor(source), plugins }, builtIns, noop, false);
    // Any YAML file may lie nearby, but a fault in tasks/ is the user's to fix.
    const plan = await (source === TASK_FOLDER ? loading : collect([], () => loading));
    if (plan?.tasks.some(({ id }) => ids.has(id))) return source;
  }
  return undefined;
}

/** Its bar, and the source of its tasks or else their list. */
export async function carrySettings(old: OldBoard, board: Board, runs: Run[], plugins: string[], builtIns: Plugins) {
  board.set({ bar: old.bar });
  if (board.source) return;
  const source = await findSource(old, runs, plugins, builtIns);
  const tasks = old.tasks.map((task) => ({ ...pick(task, ["id", "category"]), hash: "", is_graded: isGraded(task) }));
  if (source) board.set({ source });
  else listTasks(board, tasks.map(inferTask), "");
}

/** An answer that was not scored was a refusal, or else had no checker. */
function outcomesIn({ passed, scored, errors }: z.infer<typeof CellSchema>, isRefusal: boolean): Result["status"][] {
  if (scored + errors === 0) return [isRefusal ? "refused" : "unscored"];
  return [...Array(passed).fill("pass"), ...Array(Math.max(0, scored - passed - errors)).fill("fail")];
}

/** Partial credit is spread evenly, over the failures if the score is above the rate and else over the passes. */
function scoreOf(status: Result["status"], { score, pass_rate: rate }: OldModel): number | undefined {
  if (score === null || rate === null) return undefined;
  if (score > rate && status === "fail") return tidy((score - rate) / (1 - rate));
  return score < rate && status === "pass" ? tidy(score / rate) : undefined;
}

function resultsOf(old: OldBoard, model: OldModel): Result[] {
  const outcomes = old.tasks.flatMap((task) => {
    const cell = task.cells[old.models.indexOf(model)];
    const own = cell ? outcomesIn(cell, model.refusals > 0 && isGraded(task)) : [];
    const trials = own.length > 1 ? own.length : undefined;
    return own.map((status, at) => ({ task: task.id, trial: at + 1, status, trials: at === 0 ? trials : undefined }));
  });
  const share = (total: number | null) => (total === null ? null : total / outcomes.length);
  // The total has more digits, but it may include errors that were billed.
  const [cost, exactCost] = [model.cost_per_trial_usd, share(model.cost_usd)];
  return outcomes.map(({ status, ...trial }) =>
    ResultSchema.parse({
      ...trial,
      status,
      passed: status === "pass" || status === "fail" ? status === "pass" : null,
      score: scoreOf(status, model),
      timestamp: toTimestamp(old.started_at),
      cost_usd: exactCost !== null && tidy(exactCost) === cost ? exactCost : cost,
      input_tokens: share(model.input_tokens),
      output_tokens: share(model.output_tokens),
      latency_s: model.ttft_p50_s,
      wall_clock_s: model.latency_p50_s,
      carried: true,
    }),
  );
}

/** Each judge's mean goes to as many results as it judged. Failures come last, lest one seem to be judged well. */
function withJudgements(results: Result[], { judge_bias }: OldBoard, { name, judge_cost_usd }: OldModel): Result[] {
  const judges = judge_bias.filter(({ model }) => model === name);
  const total = judges.reduce((all, { judgements }) => all + Math.min(judgements, results.length), 0);
  const cost_usd = judge_cost_usd === null ? null : tidy(judge_cost_usd / total);
  const failuresLast = results.toSorted((a, b) => Number(a.passed === false) - Number(b.passed === false));
  return failuresLast.map((result, position) => {
    const own = judges.filter(({ judgements }) => position < judgements);
    const rubric = own.map(({ judge, mean, self }) => ({ judge, score: mean, self: self || undefined, cost_usd }));
    return rubric.length > 0 ? { ...result, rubric } : result;
  });
}

/** Its models. Only the runs that it was made from, if they are here, tell their settings. */
export function carryModels(old: OldBoard, runs: Run[], today: Today): Model[] {
  const ids = old.run_id.split("+");
  const profiles = oldestFirst(runs).flatMap(({ info }) => (ids.includes(info.run_id) ? info.contestants : []));
  return old.models.map((own) => {
    const profile = profiles.findLast(({ name, simulated }) => name === own.name && !simulated);
    const results = withJudgements(resultsOf(old, own), old, own);
    const figures = pick(own, ["refusals", "truncated", "rubric_mean", "latency_p99_s"]);
    const model: Model = {
      ...pick(own, ["name", "model", "variant"]),
      handle: own.variant ? own.name.slice(0, -own.variant.length - 1) : own.name,
      settings: profile ? settingsInRun(profile, today) : null,
      unpinned: own.unpinned || undefined,
      carried: { runs: ids, trials: results.length, figures },
      results: new Map(),
    };
    const entry = findListed(model, today)?.entry;
    const isPriced = entry?.price && entry.provider !== "openrouter";
    return { ...model, results: toResults(isPriced ? results.map((result) => withCost(result, entry)) : results) };
  });
}
