/** A lone file of records as a run: Featherbench's, or one that `export` wrote. */

import path from "node:path";
import { group, max } from "d3-array";
import { getOrInsertComputed, isEmpty } from "radashi";
import { z } from "zod";
import type { Dict, Notify, Report, Run, RunTask, TrialRecord } from "../../../eval.ts";
import {
  digest,
  displayPath,
  InputError,
  isFile,
  isPresent,
  LENGTH_REASON,
  listSome,
  RunInfoSchema,
  readRecords,
  validate,
} from "../../../eval.ts";
import { DEFAULT_BAR, optionsOf, REQUIREMENT_KEYS, requirementOptionsIn } from "../requirements.ts";
import { EditionSchema, startOf } from "./claims.ts";
import { GoalSchema, goalsOf, isRanked, ScopeSchema, scopeOf } from "./coverage.ts";
import { findRun, inferTask, isRunFolder } from "./folders.ts";

export const TaskFactsSchema = z.object({
  id: z.string(),
  hash: z.string(),
  copy: z.int().optional(),
  category: z.string(),
  unit: z.string(),
  is_graded: z.boolean(),
  is_refusal_neutral: z.boolean(),
});
/** `of_run`, on an export's first record: what the records alone could not tell. */
const ContextSchema = z.object({
  goals: z.array(GoalSchema),
  ...z.object(REQUIREMENT_KEYS).partial().shape,
  tried: z.int().optional(),
  tuned: z.boolean().optional(),
  scope: ScopeSchema.optional(),
  editions: z.record(z.string(), EditionSchema).optional(),
  tasks: z.array(TaskFactsSchema),
});

/** Works out the fields that a Featherbench record lacks. */
function completeRecord(line: Dict): Dict {
  if (line.status !== undefined) return line;
  const graded = isPresent(line.passed) ? (line.passed ? "pass" : "fail") : "unscored";
  const passed = line.error ? null : line.passed;
  return {
    timestamp: "",
    ...line,
    text: line.text ?? "",
    tool_calls: line.tool_calls ?? [],
    passed,
    status: line.error ? "error" : line.refusal ? "refused" : graded,
    score: isPresent(passed) ? Number(passed) : null,
    refusal: Boolean(line.refusal),
    truncated: LENGTH_REASON.test(String(line.stop_reason)),
    answered: !line.error,
    spent_usd: Number(line.cost_usd ?? 0) + Number(line.judge_cost_usd ?? 0),
  };
}

/** What a pass over the records finds. */
function survey(records: Iterable<TrialRecord & { of_run?: unknown }>, file: string) {
  const [tasks, profiles] = [new Map<string, { task: RunTask; at: string }>(), new Map<string, Dict>()];
  const [blended, unfinished] = [new Set<string>(), new Set<string>()];
  const contexts: z.infer<typeof ContextSchema>[] = [];
  let newest = "";
  for (const record of records) {
    const { task: id, model, slug, variant, simulated, settings_hash, timestamp: at } = record;
    const task = inferTask({
      id,
      hash: record.task_hash ?? "",
      category: record.category ?? "general",
      unit: record.prompt_hash ?? id,
    });
    const seen = getOrInsertComputed(tasks, id, () => ({ task, at }));
    if (seen.task.hash !== task.hash) blended.add(id);
    if (at > seen.at) Object.assign(seen, { at, task: seen.task.hash === task.hash ? seen.task : task });
    const handle = variant && model.endsWith(`@${variant}`) ? model.slice(0, -variant.length - 1) : model;
    profiles.set(model, { name: model, handle, model: slug ?? model, variant, simulated, settings_hash });
    if (record.of_unfinished_run) unfinished.add(model);
    if (record.of_run) contexts.push(validate(ContextSchema, { value: record.of_run, place: () => displayPath(file) }));
    for (const time of [at, startOf(record.run_id)]) if (time > newest) newest = time;
  }
  return {
    tasks: new Map([...tasks].map(([id, { task }]) => [id, task])),
    profiles,
    blended,
    unfinished,
    contexts,
    newest,
  };
}

function openResultsFile(file: string, notify: Notify): Run {
  const read = () => readRecords(file, notify, completeRecord);
  const { tasks, profiles, blended, unfinished, contexts, newest } = survey(read(), file);
  if (tasks.size === 0) throw new InputError(`${displayPath(file)}: holds no records`);
  for (const task of contexts.flatMap((each) => each.tasks)) tasks.set(task.id, task);
  const told = group(
    contexts.flatMap(({ goals }) => goals),
    ({ model }) => model,
  );
  for (const name of told.keys()) getOrInsertComputed(profiles, name, () => ({ name, handle: name, model: name }));
  // Records that say no more than that their run was unfinished lack at least one task.
  const whole = { selection: digest(file).slice(0, 12), tasks: tasks.size + 1 };
  const goalsOfModel = (model: string) =>
    told.get(model) ?? { model, trials: 1, whole: unfinished.has(model) ? whole : undefined };
  const info = RunInfoSchema.parse({
    format: 1,
    goals: [...profiles.keys()].flatMap(goalsOfModel),
    run_id: path.parse(file).name,
    started_at: newest,
    options: requirementOptionsIn({ ...contexts.at(0), tasks: undefined }),
    tried: max(contexts, ({ tried }) => tried),
    tuned: contexts.some(({ tuned, scope }) => tuned || scope?.by === "dev") || undefined,
    contestants: [...profiles.values()],
    scope: contexts.find(({ scope }) => scope)?.scope,
    editions: Object.assign({}, ...contexts.map(({ editions }) => editions)),
    notes: blended.size > 0 ? [`The records span more than one version of ${listSome([...blended])}.`] : [],
  });
  function* records() {
    for (const record of read()) yield "of_run" in record ? { ...record, of_run: undefined } : record;
  }
  return { info, tasks: [...tasks.values()], records, locations: [file] };
}

/** A run as the harness finds it, or a lone results file. */
export function findAnyRun(name: string, notify: Notify): Run {
  const isInRun = path.basename(name) === "results.jsonl" && isRunFolder(path.dirname(name));
  return isFile(name) && !isInRun ? openResultsFile(name, notify) : findRun(name, notify);
}

/** Undefined if a file of the run's records would read as the run does. */
function contextOf({ run, summary }: Report): z.infer<typeof ContextSchema> | undefined {
  const shared = group(run.tasks, ({ unit }) => unit);
  const unrecorded = new Set(summary.tasks.filter(({ cells }) => !cells.some(Boolean)).map(({ id }) => id));
  const isSpecial = ({ id, unit, copy, is_graded, is_refusal_neutral }: RunTask) =>
    copy || !is_graded || is_refusal_neutral || unrecorded.has(id) || Number(shared.get(unit)?.length) > 1;
  const tasks = run.tasks.filter(isSpecial).map(({ definition: _, ...facts }) => facts);
  const [{ bar, ...further }, { editions, tuned, tried = 0 }] = [optionsOf(run), run.info];
  const told = {
    ...further,
    scope: scopeOf(run),
    editions,
    tuned,
    tried: tried > summary.models.length ? tried : undefined,
    tasks,
  };
  const isPlain = !tuned && Object.values(told).every(isEmpty) && bar === DEFAULT_BAR && summary.models.every(isRanked);
  return isPlain ? undefined : { goals: goalsOf(run), bar, ...told };
}

/** The lines of a results file that cannot pass for more than the run is. */
export function* resultsFileOf(report: Report): Generator<string> {
  const unfinished = new Set(report.summary.models.filter((model) => !isRanked(model)).map(({ name }) => name));
  let of_run = contextOf(report);
  for (const record of report.run.records()) {
    yield `${JSON.stringify({ ...record, of_unfinished_run: unfinished.has(record.model) || undefined, of_run })}\n`;
    of_run = undefined;
  }
}
