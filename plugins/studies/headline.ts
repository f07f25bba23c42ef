/** The sentences that open every report, written from the decision. */

import { greatest } from "d3-array";
import { unique } from "radashi";
import type { ModelSummary, Ranked, Run, Study, Summary, SummaryOptions } from "../../eval.ts";
import { byCost, count, describeRate, listSome, PROGRAM, percent, perThousand } from "../../eval.ts";
import { points } from "../lib/comparison.ts";
import { choosePick, findOpen, isReached, realIfAny, shortfallOf } from "../lib/decision.ts";
import { appliesTo, describeRequirement, requirementsOf, untestedIn } from "../lib/requirements.ts";
import { scopeOf } from "../lib/runs/coverage.ts";
import { commandFor, dollars, labelled, withCommas } from "../lib/wording.ts";
import type { Switching } from "./switching.ts";

declare module "../../eval.ts" {
  interface Summary {
    proven: boolean;
    decision: string;
  }
}

interface Evidence {
  run: Run;
  summary: Summary;
  ranking: Ranked[];
  /** For visitors, who cannot run a command. */
  isPublic?: boolean;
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

function describeScope(run: Run): string {
  const [scope, { options }] = [scopeOf(run), run.info];
  if (options.shard) return ` on shard ${options.shard}`;
  if (!scope) return "";
  const tasks = scope.of ? `${withCommas(scope.tasks)} of ${count(scope.of, "task")}` : count(scope.tasks, "task");
  if (scope.by)
    return scope.by === "tasks" ? ` on the ${tasks} that --tasks chose` : ` on the ${scope.by} split, ${tasks}`;
  return ` on ${scope.is_random ? "a random sample of" : "the first"} ${tasks}`;
}

const NUMBERS = ["", "", "both", "all three", "all four", "all five", "all six"];

function describeGoal(run: Run): string {
  const { length, 0: overall } = requirementsOf(run);
  const goal = length === 1 ? `the ${percent(overall.bar)} bar` : `${NUMBERS[length] ?? `all ${length}`} requirements`;
  return goal + describeScope(run);
}

function describeClaim({ model }: Ranked, run: Run, isProven: boolean): string {
  const meets = requirementsOf(run).length > 1 ? "meets" : "clears";
  if (isProven) return `${meets} ${describeGoal(run)}, and this is proven`;
  return `${model.verdict === "clears" ? `likely ${meets}` : "reaches"} ${describeGoal(run)}, but this is unproven`;
}

function describeFigures({ model, tally }: Ranked, run: Run): string {
  const graded = run.tasks.filter(({ is_graded }) => is_graded).length;
  const hasLeftOut = model.refusals > 0 && model.tasks < graded && !model.incomplete;
  const unrefused = hasLeftOut ? ` of the ${model.tasks} in ${graded} tasks that it did not refuse,` : "";
  const known = count(tally.costs.perTrial.length, "answer");
  const basis = model.cost_unknown > 0 ? ` (from the ${known} of ${model.trials} that named a cost)` : "";
  return `${describeRate(model)}${unrefused} at ${perThousand(model.cost_per_trial_usd)} per 1,000 trials${basis}`;
}

/** A category with a bar of its own has been held to that. */
function describeWeakness(pick: Ranked, { run, summary, ranking }: Evidence): string[] {
  const own = requirementsOf(run).filter(({ category }) => category !== undefined);
  const weak = summary.categories.flatMap(({ name, pass_rates }) => {
    const rate = pass_rates[ranking.indexOf(pick)];
    const isWeak = rate !== null && rate < summary.bar && !own.some((each) => appliesTo(each, { category: name }));
    return isWeak ? `${name} (${percent(rate)})` : [];
  });
  const lacking = pick.model.incomplete ? ["It has errors, and clears even with those counted as misses."] : [];
  return [...(weak.length > 0 ? [`It is below the bar in ${listSome(weak, 20)}.`] : []), ...lacking];
}

function describeMisses({ model }: Ranked, run: Run): string {
  const missed = requirementsOf(run).flatMap((requirement, at) => {
    const result = model.requirements[at];
    return isReached(result) ? [] : `${describeRequirement(requirement)} (it has ${percent(result.rate)})`;
  });
  return listSome(missed);
}

function describeSaving({ monthly_saving_usd: monthly, saving_per_trial_usd: each }: Switching): string {
  if (each === null) return "pay an unknown amount more or less";
  const amount =
    monthly === null ? `${perThousand(Math.abs(each))} per 1,000 calls` : `${dollars(Math.abs(monthly))} a month`;
  return each >= 0 ? `save ${amount}` : `pay a further ${amount}`;
}

function describeQuality({ difference, ci, tasks, categories }: Switching): string {
  if (difference === 0) return `keep the same pass rate (${ci.map(points).join(" to ")} points)`;
  const sign = Math.sign(difference);
  const size = (share: number) => (share * sign * 100).toFixed(1);
  const main = categories.length > 1 && greatest(categories, (each) => each.difference * each.tasks * sign);
  const where =
    main && main.difference * main.tasks * sign > (difference * tasks * sign) / 2 ? `, mostly in ${main.name}` : "";
  return `${sign < 0 ? "lose" : "gain"} ${size(difference)} points (${(sign < 0 ? ci.toReversed() : ci).map(size).join(" to ")})${where}`;
}

function describeRouting({ routing }: Switching): string[] {
  if (!routing) return [];
  const { models, cost_per_trial_usd: cost, monthly_saving_usd: monthly } = routing;
  const gain =
    monthly === null || monthly <= 0 ? `cost ${perThousand(cost)} per 1,000 calls` : `save ${dollars(monthly)} a month`;
  const routes = listSome(Object.entries(models).map(([category, model]) => `${category} to ${model}`));
  return [`Sending each category to its own cheapest model would ${gain}: ${routes}.`];
}

/** Where a model's own answers are the reference it cannot fail, and a rival's pass rate hides its better answers. */
function findRivalOf(reference: string, { comparisons = [] }: Summary, among?: string) {
  const own = comparisons.find(({ model }) => model === reference);
  if (!own?.ties || own.wins + own.losses > 0) return undefined;
  const rivals = comparisons.filter((each) => each !== own && each.model === (among ?? each.model));
  const best = greatest(rivals, ({ wins, losses }) => wins - losses);
  return (
    best && `${best.model} was judged better in ${count(best.wins, "trial")} and worse in ${withCommas(best.losses)}`
  );
}

function doubtTheReference({ model }: Ranked, { summary }: Evidence): string[] {
  const rival = summary.switching?.from === model.name && findRivalOf(model.name, summary);
  return rival ? [`Its own answers are the reference, so it cannot fail. Against them, ${rival}.`] : [];
}

function describeSwitch(switching: Switching, pick: Ranked, evidence: Evidence, isProven: boolean): string[] {
  const [{ from, to }, { run, ranking, summary }] = [switching, evidence];
  const claim = describeClaim(pick, run, isProven);
  if (from === to) {
    return [
      `Keep ${labelled(pick.model)}.`,
      `It is the cheapest model that ${claim}.`,
      `It passes ${describeFigures(pick, run)}.`,
    ];
  }
  const current = ranking.find(({ model }) => model.name === from) as Ranked;
  const missed = current.model.incomplete ? "" : describeMisses(current, run);
  const judged = findRivalOf(from, summary, to);
  const quality = judged ? `. Against the answers of ${from}, ${judged}` : `, and ${describeQuality(switching)}`;
  return [
    `${isProven ? "Switch" : "Consider a switch"} from ${labelled(current.model)} to ${labelled(pick.model)}.`,
    `It ${claim}.`,
    `You would ${describeSaving(switching)}${quality}.`,
    ...(missed ? [`${from} falls short of ${missed}.`] : []),
  ];
}

function explainNoPick({ complete, reaching }: ReturnType<typeof choosePick>, { run, ranking }: Evidence): string {
  const goal = describeGoal(run);
  const some = realIfAny(ranking).some(({ model }) => model.incomplete) ? "complete " : "";
  const [cheapest, best] = [reaching[0]?.model, complete[0]];
  if (cheapest) return `${labelled(cheapest)} reaches ${goal} with ${describeRate(cheapest)}, but its cost is unknown`;
  if (ranking.some(({ model }) => model.stopped_early)) return `no ${some}model of known cost reaches ${goal}`;
  if (!best) return some ? "no model completed its trials" : "no trial was scored";
  const result =
    requirementsOf(run).length > 1
      ? `falls short of ${describeMisses(best, run)}`
      : `passes ${describeRate(best.model)}`;
  return `no ${some}model reaches ${goal}; the best, ${labelled(best.model)}, ${result}`;
}

function doubtTheTasks(run: Run): string[] {
  const scope = scopeOf(run);
  const untested = untestedIn(run).map((each) => `None of its tasks tests ${describeRequirement(each)}.`);
  if (scope?.by === "test" && run.info.tuned)
    return ["The prompt was changed after a look at these tasks.", ...untested];
  if (scope?.by === "dev" || run.info.tuned) {
    return ["A prompt can be tuned to the dev split, so confirm it with --split test.", ...untested];
  }
  return scope?.is_random === false || run.info.options.shard ? ["The other tasks may differ.", ...untested] : untested;
}

/** Why a pick's own figures do not prove it. */
function doubtTheFigures(pick: Ranked, { run, ranking }: Evidence): string[] {
  const { rivals, unproven = [] } = shortfallOf(pick, ranking) ?? {};
  const isLucky = rivals && pick.model.verdict === "clears";
  const isAlone = requirementsOf(run).length === 1;
  const ways = unproven.map(({ requirement, moreTasks: more }) => {
    const subject = isAlone ? "it" : describeRequirement(requirement);
    const tasks = count(Number(more), "more task") + (requirement.category ? " there" : "");
    return more
      ? `About ${tasks} would settle ${subject} if that rate holds.`
      : `${isAlone ? "It" : subject} is too close to call.`;
  });
  return [...(isLucky ? [`Among ${rivals} models, one can get that far by luck.`] : []), ...ways];
}

function writeHeadline(evidence: Evidence, otherDoubts: string[]): { headline: string[]; proven: boolean } {
  const { run, summary, ranking } = evidence;
  const choice = choosePick(ranking);
  const { pick, reaching } = choice;
  const unfinished = describeUnfinished(pick?.model, evidence);
  if (!pick) return { proven: false, headline: [`No pick: ${explainNoPick(choice, evidence)}.`, ...unfinished] };
  const doubts = [
    ...doubtTheTasks(run),
    ...doubtTheFigures(pick, evidence),
    ...doubtTheReference(pick, evidence),
    ...otherDoubts,
    ...(run.doubts?.get(pick.model.name) ?? []),
  ];
  const [proven, { switching }] = [doubts.length === 0, summary];
  const isAnyUnpriced = reaching.some(({ model }) => model.cost_per_trial_usd === null);
  const kind = `${unfinished.length > 0 ? "complete " : ""}${isAnyUnpriced ? "priced " : ""}`;
  const opening = switching
    ? describeSwitch(switching, pick, evidence, proven)
    : [
        `${labelled(pick.model)} is the cheapest ${kind}model that ${describeClaim(pick, run, proven)}: it passes ${describeFigures(pick, run)}.`,
      ];
  const routing = switching ? describeRouting(switching) : [];
  return { proven, headline: [...opening, ...doubts, ...describeWeakness(pick, evidence), ...routing, ...unfinished] };
}

const METHOD =
  "The pick is the cheapest model that clears every requirement, or else the cheapest whose rates reach them. It is proven only if it still clears after allowing for the number of models tried on these tasks. Cost per trial leaves out judges.";

export const studyHeadline = (run: Run, { isPublic }: SummaryOptions): Study => ({
  conclude(ranking, { summary, findings }) {
    const doubts = findings.flatMap((each) => each.doubts ?? []);
    const { headline, proven } = writeHeadline({ run, summary, ranking, isPublic }, doubts);
    return { headline, fields: { proven, decision: headline.join(" ") }, method: [METHOD] };
  },
});
