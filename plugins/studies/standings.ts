/** Each model against the requirements, the pick, and the gate on scores. */

import { group } from "d3-array";
import { omit } from "radashi";
import type {
  Findings,
  ModelSummary,
  Ranked,
  Report,
  Run,
  RunTask,
  Study,
  Summary,
  SummaryOptions,
  Table,
  TableCell,
} from "../../eval.ts";
import { count, inNaturalOrder, isPresent, listSome, percent } from "../../eval.ts";
import type { RequirementResult } from "../lib/decision.ts";
import { choosePick, isReached, isReopened, realIfAny, standingOf } from "../lib/decision.ts";
import type { Requirement } from "../lib/requirements.ts";
import {
  checkRequirements,
  describeRequirement,
  optionsOf,
  requirementOptionsIn,
  requirementsOf,
} from "../lib/requirements.ts";
import { countUnlisted } from "../lib/runs/coverage.ts";
import { categoryTable, leadingTo, outcomeBehind, usageTable } from "../lib/summary-tables.ts";

declare module "../../eval.ts" {
  interface Summary {
    pareto: { cost: string[]; latency: string[] };
    /** Its rates are in the order of `models`. */
    categories: { name: string; tasks: number; pass_rates: (number | null)[] }[];
  }
}

const METHOD =
  "A model clears a bar if its whole interval is above it, is below if its whole interval is under it, and is unproven otherwise. It must clear every requirement. While the pick is not proven, a model that clears is only called likely.";

/** No row says "clears" under a headline that calls the pick unproven. */
function describeStanding(
  { stopped_early, missing, verdict, requirements }: ModelSummary,
  { proven }: Summary,
): string {
  if (stopped_early) return `stopped early: ${stopped_early === "cannot clear" ? "cannot be proven" : stopped_early}`;
  if (verdict === "clears") return proven ? "clears" : "likely";
  if (missing > 0) return "partial, unranked";
  const which = requirements.length > 1 ? requirements.filter((each) => each.verdict === verdict) : [];
  return verdict ? [verdict, listSome(which.map(({ name }) => name))].filter(Boolean).join(": ") : "–";
}

function requirementsTable({ run, summary: { models } }: Report): Table {
  const requirements = requirementsOf(run);
  const cell = (model: string, result: RequirementResult, { category, withinS }: Requirement): TableCell => {
    if (result.rate === null || !result.ci) return "–";
    const text = `${percent(result.rate)} (${result.ci.map(percent).join(" to ")})${isReached(result) ? "" : " missed"}`;
    const tone = !isReached(result) ? "bad" : result.verdict === "clears" ? "good" : undefined;
    const which = withinS ? { slower: String(withinS) } : { category, outcome: outcomeBehind(result.rate) };
    return leadingTo({ model, ...which }, { text, tone });
  };
  const rated = models.filter(({ pass_rate }) => pass_rate !== null && requirements.length > 1);
  return {
    title: "Requirements",
    note: "Each rate, with its 95% interval.",
    head: ["Model", ...requirements.map(describeRequirement)],
    rows: rated.map((model) => [
      model.name,
      ...model.requirements.map((each, at) => cell(model.name, each, requirements[at])),
    ]),
    isBrief: true,
  };
}

const WARNINGS = [
  ["Incomplete, with answers under an old verdict, as their task changed", ({ stale }) => stale],
  [
    "Requests that the model cannot take, which count as misses",
    ({ incomplete, stopped_early, errors }) => !incomplete && !stopped_early && errors,
  ],
] satisfies Findings["warnings"];

function warnOfShards(run: Run): string[] {
  const { shard } = run.info.options;
  if (shard) return [`This is shard ${shard} only. Merge the shards with \`show\`.`];
  const unlisted = Math.max(0, ...countUnlisted(run).values());
  return unlisted > 0
    ? [`Shards are missing, or the run was unfinished: at least ${count(unlisted, "task")} short.`]
    : [];
}

export function studyStandings(run: Run, options: SummaryOptions): Study {
  const { bar } = optionsOf(run);
  if (!options.shard && !options.isPublic)
    checkRequirements(
      { ...requirementOptionsIn(options), bars: omit(options.bars ?? {}, Object.keys(run.info.options.bars ?? {})) },
      run.tasks,
      run.info.contestants,
    );
  const counts = new Map(run.info.contestants.map(({ name }) => [name, { stale: 0, of_unfinished_run: 0 }]));
  return {
    add({ model, stale, of_unfinished_run }) {
      const own = counts.get(model);
      if (own && stale) own.stale++;
      if (own && of_unfinished_run) own.of_unfinished_run++;
    },
    conclude(ranking, { summary }) {
      const models = ranking.map(({ model: { name }, tally }) => {
        const { stale = 0, of_unfinished_run = 0 } = counts.get(name) ?? {};
        const standing = standingOf(tally, stale);
        return { name, stale, of_unfinished_run: standing.missing > 0 ? of_unfinished_run : 0, ...standing };
      });
      return {
        fields: { bar },
        models,
        ranks: true,
        columns: { Bar: (model) => describeStanding(model, summary) },
        tables: [requirementsTable],
        warnings: [...WARNINGS, ...warnOfShards(run)],
        method: [METHOD],
      };
    },
  };
}

/** The complete models that no other beats on both the rate and this figure, from the lowest figure up. */
function paretoFront(models: ModelSummary[], figure: "cost_per_trial_usd" | "latency_p50_s"): string[] {
  const points = models.flatMap(({ name, incomplete, pass_rate: rate, [figure]: value }) =>
    incomplete || rate === null || value === null ? [] : [{ name, rate, value }],
  );
  const isBeaten = ({ rate, value }: (typeof points)[number]) =>
    points.some((other) => other.value <= value && other.rate >= rate && (other.value < value || other.rate > rate));
  return points
    .filter((point) => !isBeaten(point))
    .sort((a, b) => a.value - b.value)
    .map(({ name }) => name);
}

function summarizeCategories(tasks: RunTask[], ranking: Ranked[]): Summary["categories"] {
  return inNaturalOrder([...group(tasks, ({ category }) => category)], ([name]) => name).map(([name, own]) => {
    const units = ranking.map(({ model, tally }) =>
      tally.units(model.stopped_early || model.errors === model.trials ? [] : own),
    );
    return { name, tasks: own.length, pass_rates: units.map(({ rate }) => rate) };
  });
}

/** A search has a score for its pick alone. A gate with no score at all must fail. */
function findLowScores(models: ModelSummary[], failUnder?: number): Findings["gates"] {
  if (failUnder === undefined) return [];
  if (models.length === 0) return [{ text: `There is no pick to hold to --fail-under ${failUnder}.` }];
  return models
    .filter(({ score }) => (score ?? -1) < failUnder)
    .map(({ name, score }) => ({
      text: `${name} scores ${score === null ? "nothing" : Number(score.toFixed(4))}, under --fail-under ${failUnder}.`,
      model: name,
    }));
}

/** Needs the models in their final order, which their standings decide. */
export const studyPick = ({ tasks, info }: Run, { failUnder }: SummaryOptions): Study => ({
  conclude(ranking, { summary }) {
    const { models } = summary;
    const pick = choosePick(ranking).pick?.model;
    const categories = summarizeCategories(tasks, ranking);
    const real = realIfAny(ranking).map(({ model }) => model);
    const pareto = { cost: paretoFront(real, "cost_per_trial_usd"), latency: paretoFront(real, "latency_p50_s") };
    const isSearch = info.search || models.some(({ stopped_early }) => stopped_early);
    const incomplete = ranking.some((each) => isReopened(each, pick));
    return {
      fields: { pick: pick?.name ?? null, incomplete, pareto, categories },
      flags: { pick: ({ name }) => name === pick?.name },
      tables: [usageTable, categoryTable],
      gates: findLowScores(isSearch ? [pick].filter(isPresent) : models, failUnder),
    };
  },
});
