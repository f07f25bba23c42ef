/** --baseline: each model against itself in an earlier run. */

import { sort, sum } from "d3-array";
import { getOrInsertComputed, noop, shake, unique } from "radashi";
import { z } from "zod";
import type {
  Findings,
  Notify,
  Plan,
  Plugin,
  Plugins,
  Profile,
  Run,
  RunOptions,
  RunTask,
  Study,
  Summary,
  SummaryOptions,
  Table,
  TableCell,
  TrialRecord,
} from "../../eval.ts";
import {
  count,
  displayPath,
  fixed,
  hash,
  InputError,
  isPresent,
  listSome,
  mean,
  PROGRAM,
  percentile,
  revise,
  Tally,
  Text,
  tidy,
  toRunTask,
} from "../../eval.ts";
import type { Comparison } from "../lib/comparison.ts";
import { basisOf, compare, describeVerdict, points, shareOn } from "../lib/comparison.ts";
import { productionCosts } from "../lib/costs/production.ts";
import { reaches } from "../lib/decision.ts";
import { profilesOf } from "../lib/plans.ts";
import { describeRequirement, requirementsOf } from "../lib/requirements.ts";
import { findGaps, goalsOf, isRanked } from "../lib/runs/coverage.ts";
import { type Identity, identify, identifyModel, isSameSettings, matchTasks } from "../lib/runs/identity.ts";
import { findAnyRun } from "../lib/runs/results-files.ts";
import { shellWord, taskList } from "../lib/wording.ts";

interface BaselineModel extends Comparison {
  name: string;
  /** "other judge": its rates were decided by different judges, so the difference may be theirs. */
  verdict: "worse" | "better" | "not distinguishable" | "other judge";
  newly_failing: string[];
  newly_passing: string[];
  /** Tasks that passed and now have errors, which say nothing of the model's answers. */
  newly_errored: string[];
  /** Of the requirements beside the bar: those that it reached in the baseline, and misses now. */
  newly_missed: string[];
  same_answers: number;
  baseline_errors: number;
  /** As a share of the baseline's, on the tasks that both have answered. */
  cost_change: number | null;
  latency_change_s: number | null;
}

declare module "../../eval.ts" {
  interface RunOptions {
    baseline?: string;
    maxCostIncrease?: number;
  }
  interface Summary {
    baseline: { run_id: string; changed_tasks: number; models: BaselineModel[] } | null;
  }
}

/** A reused answer keeps its timestamp, which tells it from a second answer to the same request. */
const answerIdentity = ({ model, task, trial, timestamp, request_hash }: TrialRecord) =>
  hash([trial, timestamp, request_hash ?? [model, task]]);

/** What a comparison needs of one model's records, beside its tally. */
class Extras {
  readonly costs = new Map<string, number[]>();
  /** By task: the judges whose word decided it. */
  readonly judges = new Map<string, string>();
  /** By task, where the prompt cache is used: one answer's bill. */
  readonly cached = new Map<string, TrialRecord>();

  add(record: TrialRecord): void {
    const { task, answered, cost_usd, production_usd, production_cache, rulings, passed } = record;
    if (answered && cost_usd !== null) getOrInsertComputed(this.costs, task, () => []).push(production_usd ?? cost_usd);
    if (production_cache) this.cached.set(task, { ...record, text: "", reasoning: null, transcript: undefined });
    if (rulings && passed !== null)
      this.judges.set(task, sort(unique(rulings.map(({ judge }) => judge))).join(" and "));
  }
}
const extrasIn = (byModel: Map<string, Extras>, model: string) =>
  getOrInsertComputed(byModel, model, () => new Extras());

async function openBaseline(name: string, plugins: Plugins, notify: Notify) {
  // It is read under its own requirements, as a search stopped its models for those.
  const run = await revise(findAnyRun(name, notify), plugins, { notify });
  const [answers, extras] = [new Set<string>(), new Map<string, Extras>()];
  const { tallies } = Tally.of(run, (record) => {
    if (record.status !== "error") answers.add(answerIdentity(record));
    extrasIn(extras, record.model).add(record);
  });
  // A model that a search stopped was asked a few hard tasks, which are nothing to compare with.
  const isSearched = ({ profile }: Tally) =>
    goalsOf(run).some(({ model, stopped_early }) => model === profile.name && stopped_early);
  for (const [model, tally] of tallies) if (isSearched(tally) && !isRanked(findGaps(tally))) tallies.delete(model);
  /** By its name, or else by its settings, which a renamed handle keeps. */
  const tallyOf = ({ name, settings_hash: settings, variant }: Profile) =>
    tallies.get(name) ??
    [...tallies.values()].find(
      ({ profile }) => isSameSettings({ settings }, identifyModel(profile)) && profile.variant === variant,
    );
  return { run, tallyOf, answers, extras };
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
      ...shake({ prompt: of?.cells.get(task.id)?.promptHash }),
    }));
  const partners = matchTasks(
    identities(
      tasks.filter(({ is_graded }) => is_graded),
      tally,
    ),
    identities(run.tasks, earlier),
  );
  return new Map([...partners].filter(([, { id }]) => earlier && shareOn(earlier, id, "passed")));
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

function checkGate({ baseline, maxCostIncrease }: RunOptions): void {
  if (maxCostIncrease !== undefined && !baseline)
    throw new InputError("--max-cost-increase: needs a --baseline to compare with");
}

/** Before any spend. The baseline is then named by its place, since "latest" moves on. */
async function pinBaseline(plan: Plan): Promise<Plan | undefined> {
  const { settings, plugins, notify, inFull = [] } = plan;
  checkGate(settings);
  if (!settings.baseline) return undefined;
  const opened = await openBaseline(settings.baseline, plugins, notify);
  const [profiles, tasks] = [profilesOf(plan), plan.stored?.tasks ?? plan.tasks.map(toRunTask)];
  checkOverlap(opened, profiles, (profile) => partnersIn(opened, profile, tasks).size > 0, notify);
  const compared = profiles.filter(opened.tallyOf).map(({ name }) => name);
  const baseline = displayPath(opened.run.locations[0]);
  return { ...plan, settings: { ...settings, baseline }, inFull: [...inFull, ...compared] };
}

type ShareOn = (task: string) => number | undefined;

function findMoved({ run, cells }: Tally, now: ShareOn, before: ShareOn) {
  const moved = { newly_failing: [] as string[], newly_passing: [] as string[], newly_errored: [] as string[] };
  for (const { id } of run.tasks) {
    const [own, earlier] = [now(id), before(id)];
    if (earlier === undefined) continue;
    if (own !== undefined && own !== earlier) moved[own > earlier ? "newly_passing" : "newly_failing"].push(id);
    else if (earlier > 0 && cells.get(id)?.errors) moved.newly_errored.push(id);
  }
  return moved;
}

function costChange(now: Extras, before: Extras, partners: Map<string, Identity>, { run }: Baseline): number | null {
  const { revise: price } = productionCosts({ ...run, tasks: [] }, new Map());
  // Fewer tasks bear more of a shared prefix's first call, so runs of different sizes are priced at the same hit rate.
  const earlierCosts = (id: string, partner: string) => {
    const [bill, production_cache] = [before.cached.get(partner), now.cached.get(id)?.production_cache];
    const differs = bill && production_cache && now.costs.size !== before.costs.size;
    const repriced = differs ? price({ ...bill, production_cache })?.production_usd : undefined;
    return repriced ? [repriced] : before.costs.get(partner);
  };
  const pairs = [...partners].map(([id, partner]) => [now.costs.get(id), earlierCosts(id, partner.id)]);
  const shared = pairs.filter((pair) => pair.every(isPresent));
  const [own, earlier] = [0, 1].map((side) => sum(shared, (pair) => mean(pair[side] ?? [])));
  if (shared.length === 0 || (earlier === 0 && own > 0)) return null;
  return own === earlier ? 0 : Number((own / earlier - 1).toFixed(9));
}

function compareModel(tally: Tally, extras: Extras, baseline: Baseline, partners: Map<string, Identity>) {
  const earlier = baseline.tallyOf(tally.profile);
  const comparison = earlier && compare(tally.run.tasks, tally, earlier, undefined, (id) => partners.get(id)?.id);
  if (!comparison) return undefined;
  const before = extrasIn(baseline.extras, earlier.profile.name);
  const basis = basisOf(tally, earlier) === "asJudged" ? "asJudged" : "passed";
  const hasOtherJudge = [...extras.judges].some(
    ([id, judges]) => (before.judges.get(partners.get(id)?.id ?? "") ?? judges) !== judges,
  );
  const hasErrors = sum(tally.cells.values(), (cell) => tally.openErrorsIn(cell)) > 0;
  const [low, high] = comparison.ci;
  const verdict = high < 0 ? "worse" : low > 0 ? "better" : "not distinguishable";
  const [seconds, earlierSeconds] = [tally, earlier].map((each) => percentile(each.seconds, 0.5));
  return {
    ...comparison,
    verdict: hasOtherJudge && basisOf(tally, earlier) !== "credit" ? ("other judge" as const) : verdict,
    ...findMoved(
      tally,
      (id) => shareOn(tally, id, basis)?.[0],
      (id) => shareOn(earlier, partners.get(id)?.id, basis)?.[0],
    ),
    newly_missed: requirementsOf(tally.run)
      .slice(1)
      .filter((each) => !hasErrors && reaches(earlier, each) && !reaches(tally, each))
      .map(describeRequirement),
    baseline_errors: sum(earlier.cells.values(), (cell) => earlier.openErrorsIn(cell)),
    cost_change: costChange(extras, before, partners, baseline),
    latency_change_s: seconds === null || earlierSeconds === null ? null : tidy(seconds - earlierSeconds),
  } satisfies Partial<BaselineModel>;
}

const signed = (text: string, change: number) => (change > 0 ? `+${text}` : text);
const describeCostChange = (change: number | null) =>
  change === null ? "–" : signed(`${(change * 100).toFixed(0)}%`, change);

function baselineTable({ run_id, changed_tasks, models }: NonNullable<Summary["baseline"]>): Table {
  const flawed = models.filter((model) => model.baseline_errors > 0).map(({ name }) => name);
  const hasErrors = models.some(({ newly_errored }) => newly_errored.length > 0);
  const columns: Record<string, (model: BaselineModel) => TableCell> = {
    Model: ({ name }) => name,
    Tasks: ({ tasks }) => String(tasks),
    Change: ({ difference }) => points(difference),
    "95% interval": ({ ci }) => ci.map(points).join(" to "),
    Verdict: describeVerdict,
    "Newly failing": (model) => taskList(model.newly_failing, model.name),
    ...(hasErrors && { "New errors": (model: BaselineModel) => taskList(model.newly_errored, model.name) }),
    "Newly passing": (model) => taskList(model.newly_passing, model.name),
    Cost: (model) => describeCostChange(model.cost_change),
    Latency: ({ latency_change_s: change }) => signed(fixed(change, 2, " s"), Number(change)),
    "Baseline's own answers": (model) => String(model.same_answers),
  };
  return {
    title: "Against the baseline",
    isBrief: true,
    note: [
      `Paired task by task with ${run_id}, in percentage points.`,
      changed_tasks > 0 ? ` Changed since then: ${count(changed_tasks, "task")}.` : "",
      flawed.length > 0 ? ` Trials that were errors in the baseline are left out, for ${listSome(flawed)}.` : "",
      hasErrors ? " New errors are left out." : "",
    ].join(""),
    head: Object.keys(columns),
    rows: models.map((model) => Object.values(columns).map((cell) => cell(model))),
  };
}

/** A gate that cannot be tested has failed. */
function gatesOf(
  model: BaselineModel,
  { baseline, maxCostIncrease: limit }: RunOptions,
): NonNullable<Findings["gates"]> {
  const { name, verdict, difference, cost_change: change } = model;
  const lists = { "Newly failing": model.newly_failing, "New errors, with no answer to grade": model.newly_errored };
  const rescore = `Grade the baseline by today's judge first: \`${PROGRAM} rescore ${shellWord(String(baseline))} --judge …\`.`;
  const cost =
    change === null
      ? "cannot be compared with the baseline's"
      : `is ${describeCostChange(change)} against the baseline`;
  return [
    verdict === "worse" && {
      text: `${name} is worse than in the baseline (${points(difference)} points).`,
      model: name,
      lists,
    },
    model.newly_missed.length > 0 && {
      text: `${name} now misses ${listSome(model.newly_missed)}, which it met in the baseline.`,
      model: name,
      lists,
    },
    verdict === "other judge" && {
      text: `${name} had another judge in the baseline, so the two do not compare. ${rescore}`,
    },
    limit !== undefined &&
      (change ?? Infinity) > limit && { text: `The cost of ${name} ${cost}; --max-cost-increase is ${limit}.` },
  ].filter((gate) => gate !== false);
}

async function studyBaseline(run: Run, options: SummaryOptions, plugins: Plugins): Promise<Study> {
  const { notify = noop } = options;
  const baseline = await openBaseline(String(options.baseline), plugins, notify);
  const [shared, extras] = [new Map<string, number>(), new Map<string, Extras>()];
  return {
    add(record) {
      if (baseline.answers.has(answerIdentity(record))) shared.set(record.model, (shared.get(record.model) ?? 0) + 1);
      extrasIn(extras, record.model).add(record);
    },
    conclude(ranking) {
      const partners = new Map(
        ranking.map(({ tally }) => [tally.profile, partnersIn(baseline, tally.profile, run.tasks, tally)]),
      );
      checkOverlap(baseline, [...partners.keys()], (profile) => Boolean(partners.get(profile)?.size), notify);
      const models = ranking.flatMap(({ model: { name, stopped_early }, tally }) => {
        const compared =
          !stopped_early &&
          compareModel(tally, extrasIn(extras, name), baseline, partners.get(tally.profile) ?? new Map());
        return compared ? { name, ...compared, same_answers: shared.get(name) ?? 0 } : [];
      });
      const before = matchTasks(run.tasks, baseline.run.tasks);
      const changed_tasks = run.tasks.filter(({ id, hash }) => (before.get(id)?.hash ?? hash) !== hash).length;
      const fields = { baseline: { run_id: baseline.run.info.run_id, changed_tasks, models } };
      const stopped = ranking.filter(({ model, tally }) => model.stopped_early && baseline.tallyOf(tally.profile));
      const gates = [
        ...models.flatMap((model) => gatesOf(model, options)),
        ...stopped.map(({ model }) => ({
          text: `${model.name} is in the baseline, but was stopped early here. Run it in full.`,
        })),
        ...(models.length === 0 ? [{ text: "No model has scored a task that the baseline has." }] : []),
      ];
      return { fields, tables: [baselineTable(fields.baseline)], isChange: true, gates };
    },
  };
}

const NO_BASELINE: Study = { conclude: () => ({ fields: { baseline: null } }) };

export const baselines: Plugin = {
  optionKeys: { baseline: Text, maxCostIncrease: z.number().min(0) },
  planSteps: [pinBaseline],
  studies: [
    (run, options, plugins) => {
      checkGate(options);
      return options.baseline ? studyBaseline(run, options, plugins) : NO_BASELINE;
    },
  ],
};
