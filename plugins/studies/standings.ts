/** Each model against the requirements, the pick, and the gate on scores. */

import { group } from "d3-array";
import type { Findings, ModelSummary, Ranked, Run, RunTask, Study, Summary, SummaryOptions } from "../../eval.ts";
import { count, inNaturalOrder, meanOf, tidy, warningOf } from "../../eval.ts";
import { barOf, choosePick, isReopened, standingOf } from "../lib/decision.ts";
import { countUnlisted } from "../lib/runs/coverage.ts";
import { categoryTable, usageTable } from "../lib/summary-tables.ts";

declare module "../../eval.ts" {
  interface Summary {
    pareto: { cost: string[]; latency: string[] };
    /** Its rates are in the order of `models`. */
    categories: { name: string; tasks: number; pass_rates: (number | null)[] }[];
  }
}

const METHOD =
  "A model clears the bar if its whole interval is above it, is below if its whole interval is under it, and is unproven otherwise.";

function describeStanding({ stopped_early, missing, verdict }: ModelSummary): string {
  if (stopped_early) return `stopped early: ${stopped_early}`;
  return missing > 0 ? "partial, unranked" : (verdict ?? "–");
}

function warnOfShards(run: Run): string[] {
  const { shard } = run.info.options;
  if (shard) return [`This is shard ${shard} only. Merge the shards with \`show\`.`];
  const unlisted = Math.max(0, ...countUnlisted(run).values());
  return unlisted > 0
    ? [`Shards are missing, or the run was unfinished: at least ${count(unlisted, "task")} short.`]
    : [];
}

export function studyStandings(run: Run, options: SummaryOptions): Study {
  const bar = barOf(run, options);
  const counts = new Map(run.info.contestants.map(({ name }) => [name, { stale: 0, of_unfinished_run: 0 }]));
  return {
    add({ model, stale, of_unfinished_run }) {
      const own = counts.get(model);
      if (own && stale) own.stale++;
      if (own && of_unfinished_run) own.of_unfinished_run++;
    },
    conclude(ranking) {
      const models = ranking.map(({ model: { name }, tally }) => {
        const { stale = 0, of_unfinished_run = 0 } = counts.get(name) ?? {};
        const standing = standingOf(tally, bar, stale);
        return { name, stale, of_unfinished_run: standing.missing > 0 ? of_unfinished_run : 0, ...standing };
      });
      const stale = warningOf("Incomplete, with answers under an old verdict, as their task changed", models, "stale");
      const warnings = [...stale, ...warnOfShards(run)];
      return { fields: { bar }, models, ranks: true, columns: { Bar: describeStanding }, warnings, method: [METHOD] };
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
    const units = ranking.map(({ model, tally }) => tally.units(model.stopped_early ? [] : own));
    return { name, tasks: own.length, pass_rates: units.map((each) => (each.length > 0 ? tidy(meanOf(each)) : null)) };
  });
}

/** A model that a search set aside has no score to gate on, but a gate with no score at all must fail. */
function findLowScores(models: ModelSummary[], failUnder?: number): Findings["gates"] {
  const finished = models.filter(({ stopped_early }) => !stopped_early);
  const isLow = ({ score }: ModelSummary) => failUnder !== undefined && (score ?? -1) < failUnder;
  return (finished.length > 0 ? finished : models).filter(isLow).map(({ name, score }) => ({
    text: `${name} scores ${score === null ? "nothing" : Number(score.toFixed(4))}, under --fail-under ${failUnder}.`,
    model: name,
  }));
}

/** Needs the models in their final order, which their standings decide. */
export const studyPick = ({ tasks }: Run, { failUnder }: SummaryOptions): Study => ({
  conclude(ranking, { summary }) {
    const { models, bar } = summary;
    const pick = choosePick(ranking, bar).pick?.model;
    const categories = summarizeCategories(tasks, ranking);
    const pareto = { cost: paretoFront(models, "cost_per_trial_usd"), latency: paretoFront(models, "latency_p50_s") };
    const incomplete = ranking.some((each) => isReopened(each, pick));
    return {
      fields: { pick: pick?.name ?? null, incomplete, pareto, categories },
      flags: { pick: ({ name }) => name === pick?.name },
      tables: [usageTable, categoryTable],
      gates: findLowScores(models, failUnder),
    };
  },
});
