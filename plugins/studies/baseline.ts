/** --baseline: each model against itself in an earlier run. */

import { noop } from "radashi";
import type {
  Notify,
  Plan,
  Plugin,
  Plugins,
  Profile,
  Run,
  RunTask,
  Study,
  Summary,
  Table,
  Tally,
  TrialRecord,
} from "../../eval.ts";
import {
  count,
  describeRun,
  displayPath,
  hash,
  InputError,
  listSome,
  revise,
  Text,
  tallyRun,
  withoutUnset,
} from "../../eval.ts";
import type { Comparison } from "../lib/comparison.ts";
import { basisOf, compare, describeVerdict, points, shareOn } from "../lib/comparison.ts";
import { barOf } from "../lib/decision.ts";
import { findGaps, goalsOf, isRanked } from "../lib/runs/coverage.ts";
import { type Identity, identify, identifyModel, isSameSettings, matchTasks } from "../lib/runs/identity.ts";
import { findAnyRun } from "../lib/runs/results-files.ts";
import { taskList } from "../lib/wording.ts";

interface BaselineModel extends Comparison {
  name: string;
  verdict: "worse" | "better" | "not distinguishable";
  newly_failing: string[];
  newly_passing: string[];
  /** Tasks whose rate fell through errors alone, which says nothing of the model's answers. */
  newly_errored: string[];
  same_answers: number;
  baseline_errors: number;
}

declare module "../../eval.ts" {
  interface RunOptions {
    baseline?: string;
  }
  interface Summary {
    baseline: { run_id: string; changed_tasks: number; models: BaselineModel[] } | null;
  }
}

/** A reused answer keeps its timestamp, which tells it from a second answer to the same request. */
const answerIdentity = ({ model, task, trial, timestamp, request_hash }: TrialRecord) =>
  hash([trial, timestamp, request_hash ?? [model, task]]);

async function openBaseline(name: string, plugins: Plugins, notify: Notify) {
  const run = await revise(findAnyRun(name, notify), plugins, { notify });
  const [answers, errors] = [new Set<string>(), new Map<string, number>()];
  // As a 0, an error there would hide a fall here.
  function* records() {
    for (const record of run.records()) {
      if (record.status === "error") errors.set(record.model, (errors.get(record.model) ?? 0) + 1);
      else yield record;
    }
  }
  const { tallies } = tallyRun({ ...run, records }, (record) => answers.add(answerIdentity(record)));
  // A model that a search stopped was asked a few hard tasks, which are nothing to compare with.
  const bar = barOf(run);
  const isSearched = (tally: Tally) =>
    goalsOf(run).some(({ model, stopped_early }) => model === tally.profile.name && stopped_early);
  for (const [model, tally] of tallies) if (isSearched(tally) && !isRanked(findGaps(tally, bar))) tallies.delete(model);
  /** By its name, or else by its settings, which a renamed handle keeps. */
  const tallyOf = ({ name, settings_hash, variant }: Profile) =>
    tallies.get(name) ??
    [...tallies.values()].find(
      ({ profile }) =>
        isSameSettings({ settings: settings_hash }, identifyModel(profile)) && profile.variant === variant,
    );
  return { run, tallyOf, answers, errors };
}
type Baseline = Awaited<ReturnType<typeof openBaseline>>;

/** By a task's id, the one that this model has scored in the baseline. Only records know a lone file's prompts. */
function partnersIn(
  { run, tallyOf }: Baseline,
  profile: Profile,
  tasks: RunTask[],
  tally?: Tally,
): Map<string, Identity> {
  const earlier = tallyOf(profile);
  const identities = (list: RunTask[], of?: Tally) =>
    list.map((task) => ({
      ...identify(task, profile.variant),
      ...withoutUnset({ prompt: of?.cells.get(task.id)?.promptHash }),
    }));
  const partners = matchTasks(
    identities(
      tasks.filter(({ is_graded }) => is_graded),
      tally,
    ),
    identities(run.tasks, earlier),
  );
  return new Map([...partners].filter(([, { id }]) => earlier?.shareOn(id, "passed")));
}

/** A baseline with nothing in common would be a gate that cannot fail. */
function checkOverlap(
  baseline: Baseline,
  profiles: Profile[],
  sharesTasks: (profile: Profile) => boolean,
  notify: Notify,
): void {
  const lacking = profiles.filter((profile) => !sharesTasks(profile)).map(({ name }) => name);
  if (lacking.length === profiles.length) {
    throw new InputError(
      `--baseline: ${baseline.run.info.run_id} has no model and scored task in common with this run`,
    );
  }
  if (lacking.length > 0) notify(`Not in the baseline, so not compared: ${listSome(lacking)}.`);
}

/** Before any spend. The baseline is then named by its place, since "latest" moves on. */
async function pinBaseline(plan: Plan): Promise<Plan | undefined> {
  const { settings, plugins, notify } = plan;
  if (!settings.baseline) return undefined;
  const [opened, { info, tasks }] = [await openBaseline(settings.baseline, plugins, notify), describeRun(plan)];
  checkOverlap(opened, info.contestants, (profile) => partnersIn(opened, profile, tasks).size > 0, notify);
  return { ...plan, settings: { ...settings, baseline: displayPath(opened.run.locations[0]) } };
}

function compareModel(tasks: RunTask[], tally: Tally, earlier: Tally, partners: Map<string, Identity>) {
  const comparison = compare(tasks, tally, earlier, undefined, (id) => partners.get(id)?.id);
  const moved = { newly_failing: [] as string[], newly_passing: [] as string[], newly_errored: [] as string[] };
  const basis = basisOf(tally, earlier) === "asJudged" ? "asJudged" : "passed";
  for (const { id } of tasks) {
    const [cell, [before] = []] = [tally.cells.get(id), shareOn(earlier, partners.get(id)?.id, basis)];
    if (!cell?.scored || before === undefined) continue;
    const [now = 0] = shareOn(tally, id, basis) ?? [];
    const withoutErrors = (now * cell.scored) / (cell.scored - cell.errors);
    if (now > before) moved.newly_passing.push(id);
    if (now < before) moved[withoutErrors < before ? "newly_failing" : "newly_errored"].push(id);
  }
  if (!comparison) return undefined;
  const [low, high] = comparison.ci;
  const verdict: BaselineModel["verdict"] = high < 0 ? "worse" : low > 0 ? "better" : "not distinguishable";
  return { ...comparison, verdict, ...moved };
}

function baselineTable({ run_id, changed_tasks, models }: NonNullable<Summary["baseline"]>): Table {
  const flawed = models.filter((model) => model.baseline_errors > 0).map(({ name }) => name);
  const hasErrors = models.some(({ newly_errored }) => newly_errored.length > 0);
  return {
    title: "Against the baseline",
    isBrief: true,
    note: [
      `Paired task by task with ${run_id}, in percentage points.`,
      changed_tasks > 0 ? ` Changed since then: ${count(changed_tasks, "task")}.` : "",
      flawed.length > 0 ? ` Trials that were errors in the baseline are left out, for ${listSome(flawed)}.` : "",
    ].join(""),
    head: [
      "Model",
      "Tasks",
      "Change",
      "95% interval",
      "Verdict",
      "Newly failing",
      ...(hasErrors ? ["New errors"] : []),
      "Newly passing",
      "Baseline's own answers",
    ],
    rows: models.map((model) => [
      model.name,
      String(model.tasks),
      points(model.difference),
      model.ci.map(points).join(" to "),
      describeVerdict(model),
      ...[model.newly_failing, ...(hasErrors ? [model.newly_errored] : []), model.newly_passing].map((ids) =>
        taskList(ids, model.name),
      ),
      String(model.same_answers),
    ]),
  };
}

const NOTHING_SHARED = { text: "No model has scored a task that the baseline has." };
const gateOf = ({ name, difference, newly_failing, newly_errored }: BaselineModel) => ({
  text: `${name} is worse than in the baseline (${points(difference)} points).`,
  model: name,
  lists: { "Newly failing": newly_failing, "New errors, with no answer to grade": newly_errored },
});

async function studyBaseline(name: string, run: Run, plugins: Plugins, notify: Notify): Promise<Study> {
  const baseline = await openBaseline(name, plugins, notify);
  const shared = new Map<string, number>();
  return {
    add(record) {
      if (baseline.answers.has(answerIdentity(record))) shared.set(record.model, (shared.get(record.model) ?? 0) + 1);
    },
    conclude(ranking) {
      const partners = new Map(
        ranking.map(({ tally }) => [tally.profile, partnersIn(baseline, tally.profile, run.tasks, tally)]),
      );
      checkOverlap(baseline, [...partners.keys()], (profile) => Boolean(partners.get(profile)?.size), notify);
      const models = ranking.flatMap(({ model: { name, stopped_early }, tally }) => {
        const earlier = !stopped_early && baseline.tallyOf(tally.profile);
        const compared = earlier && compareModel(run.tasks, tally, earlier, partners.get(tally.profile) ?? new Map());
        if (!compared) return [];
        const baseline_errors = baseline.errors.get(earlier.profile.name) ?? 0;
        return { name, ...compared, baseline_errors, same_answers: shared.get(name) ?? 0 };
      });
      const before = matchTasks(run.tasks, baseline.run.tasks);
      const changed_tasks = run.tasks.filter(({ id, hash }) => (before.get(id)?.hash ?? hash) !== hash).length;
      const fields = { baseline: { run_id: baseline.run.info.run_id, changed_tasks, models } };
      const gates =
        models.length > 0 ? models.filter(({ verdict }) => verdict === "worse").map(gateOf) : [NOTHING_SHARED];
      return { fields, tables: [baselineTable(fields.baseline)], gates };
    },
  };
}

const NO_BASELINE: Study = { conclude: () => ({ fields: { baseline: null } }) };

export const baselines: Plugin = {
  optionKeys: { baseline: Text },
  planSteps: [pinBaseline],
  studies: [
    (run, { baseline, notify = noop }, plugins) =>
      baseline ? studyBaseline(baseline, run, plugins, notify) : NO_BASELINE,
  ],
};
