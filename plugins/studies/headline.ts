/** The sentences that open every report, written from the decision. */

import { unique } from "radashi";
import type { ModelSummary, Ranked, Run, Study, Summary, SummaryOptions } from "../../eval.ts";
import { byCost, count, describeRate, listSome, PROGRAM, percent, perThousand, withCommas } from "../../eval.ts";
import { choosePick, findOpen, realIfAny, shortfallOf } from "../lib/decision.ts";
import { scopeOf } from "../lib/runs/coverage.ts";
import { commandFor, labelled } from "../lib/wording.ts";

declare module "../../eval.ts" {
  interface Summary {
    proven: boolean;
    decision: string;
  }
}

interface Evidence {
  run: Run;
  bar: number;
  ranking: Ranked[];
  categories: Summary["categories"];
  /** For visitors, who cannot run a command. */
  isPublic?: boolean;
}

function describeScope(run: Run): string {
  const [scope, { options }] = [scopeOf(run), run.info];
  if (options.shard) return ` on shard ${options.shard}`;
  if (!scope) return "";
  const tasks = scope.of ? `${withCommas(scope.tasks)} of ${count(scope.of, "task")}` : count(scope.tasks, "task");
  return ` on ${scope.is_random ? "a random sample of" : "the first"} ${tasks}`;
}

/** Names the models that could still be the answer. */
function describeUnfinished(pick: ModelSummary | undefined, { run, ranking, isPublic }: Evidence): string[] {
  const open = findOpen(ranking, pick);
  if (open.length === 0) return [];
  const cheaper = ({ model }: Ranked) => (pick && byCost(model, pick) < 0 ? `${model.name} (cheaper)` : model.name);
  const handles = unique(open.map(({ tally }) => tally.profile.handle));
  const command = commandFor(run, "--resume") ?? `\`${PROGRAM} --models ${handles.join()}\``;
  const finish = isPublic ? "" : ` To finish ${open.length > 1 ? "them" : "it"}, run ${command}.`;
  return [`Set aside as incomplete: ${listSome(open.map(cheaper), 10)}.${finish}`];
}

function describePick(pick: Ranked, evidence: Evidence, kind: string, isProven: boolean): string[] {
  const { run, bar, ranking, categories } = evidence;
  const { model, tally } = pick;
  const graded = run.tasks.filter(({ is_graded }) => is_graded).length;
  const unrefused =
    model.refusals > 0 && model.tasks < graded
      ? ` of the ${model.tasks} in ${graded} tasks that it did not refuse,`
      : "";
  const known = tally.costs.perTrial.length;
  const basis =
    model.cost_unknown > 0 ? ` (from the ${count(known, "answer")} of ${model.trials} that named a cost)` : "";
  const theBar = `the ${percent(bar)} bar${describeScope(run)}`;
  const claim = isProven
    ? `that clears ${theBar}, and this is proven`
    : `${model.verdict === "clears" ? "whose interval is above" : "that reaches"} ${theBar}, but this is unproven`;
  const figures = `${describeRate(model)}${unrefused} at ${perThousand(model.cost_per_trial_usd)} per 1,000 trials${basis}`;
  const weak = categories.flatMap(({ name, pass_rates }) => {
    const rate = pass_rates[ranking.indexOf(pick)];
    return rate !== null && rate < bar ? `${name} (${percent(rate)})` : [];
  });
  return [
    `${labelled(model)} is the cheapest ${kind}model ${claim}: it passes ${figures}.`,
    ...(weak.length > 0 ? [`It is below the bar in ${listSome(weak, 20)}.`] : []),
  ];
}

function explainNoPick({ complete, reaching }: ReturnType<typeof choosePick>, { run, bar, ranking }: Evidence): string {
  const theBar = `the ${percent(bar)} bar${describeScope(run)}`;
  const some = realIfAny(ranking).some(({ model }) => model.incomplete) ? "complete " : "";
  const [cheapest, best] = [reaching[0]?.model, complete[0]?.model];
  if (cheapest)
    return `${labelled(cheapest)} reaches ${theBar} with ${describeRate(cheapest)}, but its cost is unknown`;
  if (ranking.some(({ model }) => model.stopped_early)) return `no ${some}model of known cost reaches ${theBar}`;
  if (best) return `no ${some}model reaches ${theBar}; the best, ${labelled(best)}, passes ${describeRate(best)}`;
  return some ? "no model completed its trials" : "no trial was scored";
}

/** Why a pick's own figures do not prove it. */
function findDoubts(pick: Ranked, { run, bar, ranking }: Evidence): string[] {
  const doubts = scopeOf(run)?.is_random === false || run.info.options.shard ? ["The other tasks may differ."] : [];
  const shortfall = shortfallOf(pick, ranking, bar);
  if (!shortfall) return doubts;
  const { rivals, moreTasks: more } = shortfall;
  if (pick.model.verdict === "clears") doubts.push(`Among ${rivals} models, one can get that far by luck.`);
  const way = more
    ? `About ${count(more, "more task")} would settle it if that rate holds.`
    : "It is too close to call.";
  return [...doubts, way];
}

function writeHeadline(evidence: Evidence, otherDoubts: string[]): { headline: string[]; proven: boolean } {
  const choice = choosePick(evidence.ranking, evidence.bar);
  const { pick, reaching } = choice;
  const unfinished = describeUnfinished(pick?.model, evidence);
  if (!pick) return { proven: false, headline: [`No pick: ${explainNoPick(choice, evidence)}.`, ...unfinished] };
  const doubts = [...findDoubts(pick, evidence), ...otherDoubts, ...(evidence.run.doubts?.get(pick.model.name) ?? [])];
  const isAnyUnpriced = reaching.some(({ model }) => model.cost_per_trial_usd === null);
  const kind = `${unfinished.length > 0 ? "complete " : ""}${isAnyUnpriced ? "priced " : ""}`;
  const [claim, ...weak] = describePick(pick, evidence, kind, doubts.length === 0);
  return { proven: doubts.length === 0, headline: [claim, ...doubts, ...weak, ...unfinished] };
}

const METHOD =
  "The pick is the cheapest complete model that clears the bar, or else the cheapest whose rate reaches it. It is proven only if it still clears after allowing for the number of models. Cost per trial leaves out judges.";

export const studyHeadline = (run: Run, { isPublic }: SummaryOptions): Study => ({
  conclude(ranking, { summary: { bar, categories }, findings }) {
    const doubts = findings.flatMap((each) => each.doubts ?? []);
    const { headline, proven } = writeHeadline({ run, bar, ranking, categories, isPublic }, doubts);
    return { headline, fields: { proven, decision: headline.join(" ") }, method: [METHOD] };
  },
});
