/** Grades a run's answers by today's checkers, as a new run. It calls no contestant. */

import { ascending } from "d3-array";
import { noop, pick, shake } from "radashi";
import type {
  Command,
  Dict,
  Notify,
  Plan,
  Plugins,
  Question,
  Run,
  Runner,
  RunOptions,
  RunTask,
  Task,
  TrialRecord,
} from "../../eval.ts";
import {
  AnswerSchema,
  asText,
  checkPlan,
  count,
  DEFAULTS,
  hash,
  InputError,
  listSome,
  loadPlan,
  promptHash,
  scoreRubric,
  toRunTask,
} from "../../eval.ts";
import { Concealer } from "../lib/concealing.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { REQUIREMENT_KEYS } from "../lib/requirements.ts";
import type { Consult } from "../lib/rulings.ts";
import { asksJudges, consulting, gradeWithRulings } from "../lib/rulings.ts";
import { goalsOf, scopeOf } from "../lib/runs/coverage.ts";
import { answerFilesOf } from "../lib/runs/folders.ts";
import { identify, identifyToday, matchTasks } from "../lib/runs/identity.ts";
import type { Change } from "../lib/runs/origins.ts";
import { atEntryPrices } from "../lib/runs/prices.ts";
import { findAnyRun } from "../lib/runs/results-files.ts";
import { reasonFor } from "../lib/wording.ts";

const LANE = "rescore";
/** What a rescore takes from its run, to load the same tasks. */
const INHERITED = [
  "benchmark",
  "variants",
  "params",
  "system",
  "plugins",
  "shard",
  "split",
  ...Object.keys(REQUIREMENT_KEYS),
];

/** One of the run's tasks, today's version of it if there is one, and what the new run calls it. */
type Pairing = { before: RunTask; today?: Task; id: string };

function pairTasks(stored: RunTask[], tasks: Task[]): Map<string, Pairing> {
  const today = tasks.map(identifyToday);
  const partners = matchTasks(
    stored.map((task) => identify(task)),
    today,
  );
  const taken = new Set(Array.from(partners.values(), ({ id }) => id));
  const pair = (before: RunTask): Pairing => {
    const today = partners.get(before.id)?.task;
    // One copy of an unchanged task is enough to keep in memory.
    const kept = today?.hash === before.hash && before.definition ? { ...before, definition: today } : before;
    return { before: kept, today, id: today?.id ?? (taken.has(before.id) ? `${before.id} (removed)` : before.id) };
  };
  return new Map(stored.map((task) => [task.id, pair(task)]));
}

/** A stored answer can be graded only by a task that still asks what it was asked. */
function gradableBy({ prompt_hash, variant }: TrialRecord, today?: Task): Task | undefined {
  return today && (prompt_hash === null || prompt_hash === promptHash(today, variant)) ? today : undefined;
}

/** With no judge to ask, what the run's judges found stands wherever the question is still the same. */
function storedRubric(record: TrialRecord, { before, today }: Pairing): TrialRecord["rubric"] {
  const asked = (task?: Task) => asText([task?.rubric, task?.expected]);
  return !before.definition || asked(before.definition) === asked(today) ? record.rubric : null;
}

const storedRulings = ({ rulings = [] }: TrialRecord, { messages }: Question) =>
  rulings.filter(({ question_hash }) => question_hash === hash(messages));

function* withPairings({ info, records }: Run, pairings: Map<string, Pairing>) {
  for (const record of records()) {
    const [pairing, profile] = [pairings.get(record.task), info.contestants.find(({ name }) => name === record.model)];
    if (pairing && profile) yield { record, pairing, profile, task: gradableBy(record, pairing.today) };
  }
}
type Stored = ReturnType<typeof withPairings> extends Generator<infer Item> ? Item : never;

const answerIn = (record: TrialRecord) => withThinkingApart(AnswerSchema.parse(record));

async function gradeAgain(runner: Runner, { record, pairing, profile, task }: Stored): Promise<TrialRecord> {
  const [runId, { plan }] = [runner.run.info.run_id, runner];
  const concealer = new Concealer(plan.secretsOf?.(profile));
  const said = concealer.reveal(answerIn(record), record);
  if (!said) plan.notify(`${profile.name}: answers that hold a secret which is not set here were not graded again.`);
  const stands = task && (said || task.hash === record.task_hash);
  if (!task || !record.answered || !said)
    return {
      ...record,
      run_id: runId,
      task: pairing.id,
      spent_usd: 0,
      stale: !stands || undefined,
      task_hash: stands ? task.hash : record.task_hash,
    };
  const [trial, answer] = [{ task, profile, trial: record.trial }, said];
  const [judges, hasJudges] = [runner.judgesFor(trial, LANE), plan.judges.length > 0];
  const ask = concealer.asking(judges.ask, trial, answer);
  const rubric =
    hasJudges && plan.settings.rubric ? await scoreRubric(plan, trial, answer, ask) : storedRubric(record, pairing);
  const consult: Consult = hasJudges
    ? consulting(plan, trial, ask)
    : async (question) => storedRulings(record, question);
  const outcome = await gradeWithRulings(plan, trial, answer, consult);
  const origin = { ...pick(record, ["sampling_sent", "request_hash"]), answered: true, cached: true };
  const assessment = Object.assign(outcome, { rubric });
  return concealer.conceal(runner.recordOf(trial, answer, { ...origin, spent_usd: judges.spentUsd() }, assessment));
}

/** Whether today's checker has a question about an answer that no judge has been asked. */
async function lacksRuling(plan: Plan, { record, profile, task }: Stored): Promise<boolean> {
  if (!task || !record.answered || plan.judges.length > 0 || !asksJudges(task.checker, plan.plugins.checkers))
    return false;
  if (record.hidden) return false; // Its question was about the answer as it was said.
  let isLacking = false;
  const consult = async (question: Question) => {
    const rulings = storedRulings(record, question);
    isLacking ||= rulings.length === 0 && question.guess === undefined;
    return rulings;
  };
  await gradeWithRulings(plan, { task, profile, trial: record.trial }, answerIn(record), consult);
  return isLacking;
}

/** What can be graded, and what the reader must be told of the rest. */
async function surveyRecords(plan: Plan, parent: Run, all: Iterable<Stored>) {
  const [stale, graded] = [new Set<string>(), new Set<Task>()];
  let [total, unverified] = [0, 0];
  for (const stored of all) {
    const { record, task } = stored;
    if (task) graded.add(task);
    else stale.add(record.variant ? `${record.task}@${record.variant}` : record.task);
    total++;
    unverified += Number(record.prompt_hash === null);
    if (!(await lacksRuling(plan, stored))) continue;
    const judges = parent.info.judges.map(({ handle }) => handle).join() || "a,b";
    throw new InputError(`${task?.file}: no judge has been asked what its checker asks now. Pass --judge ${judges}.`);
  }
  const notes: string[] = [];
  if (stale.size > 0)
    notes.push(`Not graded again, as the prompt has changed or the task is gone: ${listSome([...stale].sort(), 20)}.`);
  if (unverified > 0) notes.push(`${count(unverified, "record")} store no prompt, and were taken to answer today's.`);
  return { graded, total, notes };
}

function changeOf(was: TrialRecord, now: TrialRecord): Change {
  const verdicts = { was: was.passed, now: now.passed, was_status: was.status, now_status: now.status };
  return { ...pick(now, ["task", "model", "trial"]), ...verdicts, detail: reasonFor(now) };
}

/** The plan, and the run with its tasks paired to the plan's. */
async function loadRun(name: string, given: RunOptions, builtIns: Plugins, notify: Notify) {
  const found = findAnyRun(name, notify);
  const { tasks, ...stored } = found;
  const inherited = shake(pick(stored.info.options as Dict, INHERITED));
  const plan = await loadPlan(
    { ...inherited, ...given, ...(given.bars && { bars: { ...stored.info.options.bars, ...given.bars } }) },
    builtIns,
    notify,
    false,
  );
  const pairings = pairTasks(tasks, plan.tasks);
  if (![...pairings.values()].some(({ today }) => today)) {
    throw new InputError(`${name}: none of its tasks is here. If it ran a benchmark file, name that after the run.`);
  }
  const info = {
    ...stored.info,
    goals: goalsOf(found),
    scope: scopeOf(found),
    options: { ...stored.info.options, ...shake(pick(plan.settings, ["benchmark"])) },
  };
  return { plan, pairings, parent: await atEntryPrices({ ...stored, info, tasks: [] }, { notify }, plan.plugins) };
}

/** `changes` fills as the plan is performed. */
export async function prepareRescore(name: string, given: RunOptions, builtIns: Plugins, notify: Notify = noop) {
  const { plan, pairings, parent } = await loadRun(name, given, builtIns, notify);
  const { graded, total, notes } = await surveyRecords(plan, parent, withPairings(parent, pairings));
  const goals = goalsOf(parent).map((goal) => ({
    ...goal,
    tasks: goal.tasks?.map((id) => pairings.get(id)?.id ?? id),
  }));
  const changes: Change[] = [];
  const perform: Plan["perform"] = async (runner) => {
    await runner.runLane(LANE, withPairings(parent, pairings), async (stored) => {
      const record = await gradeAgain(runner, stored);
      runner.record(record);
      if (record.passed !== stored.record.passed) changes.push(changeOf(stored.record, record));
    });
    changes.sort((a, b) => ascending(a.task, b.task) || ascending(a.model, b.model) || a.trial - b.trial);
    // A search stopped its models for verdicts that may no longer hold.
    return {
      changes,
      goals: changes.length > 0 ? goals.map((goal) => ({ ...goal, stopped_early: undefined })) : goals,
    };
  };
  const asRun = ({ before, today, id }: Pairing): RunTask =>
    today && graded.has(today)
      ? toRunTask(today)
      : { ...before, id, definition: before.definition && { ...before.definition, id } };
  const checked = await checkPlan({
    ...plan,
    tasks: [...graded],
    stored: { tasks: Array.from(pairings.values(), asRun), trials: total },
    info: {
      ...pick(parent.info, ["contestants", "scope", "editions", "tried"]),
      parent: parent.info.run_id,
      goals,
      notes,
    },
    takesOver: plan.settings.cache && plan.judges.length > 0 ? answerFilesOf(parent) : [],
    perform,
  });
  const changed = pick(checked.settings, Object.keys(given) as (keyof RunOptions)[]);
  const options = { ...DEFAULTS, ...parent.info.options, baseline: undefined, ...changed };
  return { plan: { ...checked, info: { ...checked.info, options, tuned: parent.info.tuned } }, changes };
}

export const rescoreCommand: Command["action"] = async ([name, benchmark], { json, ...flags }, terminal) => {
  const { plan, changes } = await prepareRescore(
    name,
    shake({ ...flags, benchmark }),
    terminal.plugins,
    terminal.notify,
  );
  const code = await terminal.execute(plan, json === true);
  if (!json) await terminal.print(`${count(changes.length, "verdict")} changed.\n`);
  return code;
};
