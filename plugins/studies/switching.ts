/** --current: what a switch from the model in use to the pick would save, and what it would lose. */

import { group, least, sort, sum } from "d3-array";
import { getOrInsertComputed, omit } from "radashi";
import type {
  ModelSummary,
  Ranked,
  Run,
  RunTask,
  Study,
  Summary,
  SummaryOptions,
  Table,
  TableCell,
} from "../../eval.ts";
import { asText, byCost, fixed, inNaturalOrder, mean, percent, tidy } from "../../eval.ts";
import type { Comparison } from "../lib/comparison.ts";
import { compare, points, shareOn } from "../lib/comparison.ts";
import { choosePick, clears, isReached, levelOf, pickIn } from "../lib/decision.ts";
import { appliesTo, findCurrent, optionsOf, requirementsOf } from "../lib/requirements.ts";
import { leadingTo, outcomeBehind } from "../lib/summary-tables.ts";
import { dollars, signedDollars, taskList, withCommas } from "../lib/wording.ts";

interface CategoryChange extends Omit<Comparison, "tasks_to_settle"> {
  name: string;
}

/** Each difference is the pick less the current model. */
export interface Switching extends Omit<Comparison, "tasks_to_settle"> {
  from: string;
  to: string;
  calls_per_month: number | null;
  saving_per_trial_usd: number | null;
  monthly_saving_usd: number | null;
  /** In the median. */
  latency_change_s: number | null;
  categories: CategoryChange[];
  lost: string[];
  gained: string[];
  /** If a model of its own for each category would save much more than the pick. */
  routing?: { models: Record<string, string>; cost_per_trial_usd: number; monthly_saving_usd: number | null };
}

declare module "../../eval.ts" {
  interface RunOptions {
    failOnSwitch?: boolean;
  }
  interface Summary {
    /** Null if there is a current model but no pick, or nothing to compare them on. */
    switching?: Switching | null;
  }
}

/** Routing is more work than one switch, so it is named only if it costs less than this share of the pick. */
const WORTH_ROUTING = 0.7;

const less = (one: number | null, other: number | null) => (one === null || other === null ? null : tidy(one - other));
const monthly = (perTrial: number | null, calls?: number) =>
  perTrial === null || !calls ? null : tidy(perTrial * calls);

function compareOn(tasks: RunTask[], pick: Ranked, current: Ranked) {
  const comparison = compare(tasks, pick.tally, current.tally);
  return comparison && omit(comparison, ["tasks_to_settle"]);
}

/** The tasks on which the pick passed less often, and more often. */
function findMoved(tasks: RunTask[], pick: Ranked, current: Ranked) {
  const change = ({ id }: RunTask) => {
    const [now, before] = [pick, current].map(({ tally }) => shareOn(tally, id, "passed")?.[0] ?? Number.NaN);
    return now - before;
  };
  const idsWhere = (holds: (change: number) => boolean) =>
    tasks.filter((task) => holds(change(task))).map(({ id }) => id);
  return { lost: idsWhere((change) => change < 0), gained: idsWhere((change) => change > 0) };
}

/** By model and category: the cost of each answer. */
type Costs = Map<string, number[]>;

/** Each category goes to the cheapest model that clears its bar there and is in time. Failing that, to the pick. */
function findRouting(run: Run, ranking: Ranked[], pick: Ranked, costs: Costs) {
  const [overall, ...others] = requirementsOf(run);
  const isInTime = ({ model }: Ranked) =>
    others.every(({ withinS }, at) => !withinS || isReached(model.requirements[at + 1]));
  const rivals = choosePick(ranking).complete.filter((each) => !each.model.incomplete && isInTime(each));
  const routes = [...group(run.tasks, ({ category }) => category)].map(([category, tasks]) => {
    const bar = Math.max(
      overall.bar,
      ...others.flatMap((each) => (each.category && appliesTo(each, { category }) ? each.bar : [])),
    );
    const costOf = ({ model }: Ranked) => mean(costs.get(asText([model.name, category])) ?? []) ?? Infinity;
    const able = rivals.filter(({ tally }) => clears(tally, { name: category, bar, category }));
    const chosen = least([pick, ...able], costOf) ?? pick;
    return { category, name: chosen.model.name, cost: (costOf(chosen) * tasks.length) / run.tasks.length };
  });
  const cost = tidy(sum(routes, (route) => route.cost));
  const models = Object.fromEntries(routes.map(({ category, name }) => [category, name]));
  return cost < WORTH_ROUTING * Number(pick.model.cost_per_trial_usd)
    ? { models, cost_per_trial_usd: cost }
    : undefined;
}

function describeSwitch(run: Run, ranking: Ranked[], [pick, current]: Ranked[], costs: Costs): Switching | null {
  const overall = compareOn(run.tasks, pick, current);
  if (!overall) return null;
  const { callsPerMonth } = optionsOf(run);
  const savingAt = (cost: number | null) => less(current.model.cost_per_trial_usd, cost);
  const byCategory = inNaturalOrder([...group(run.tasks, ({ category }) => category)], ([name]) => name);
  const categories = byCategory.flatMap(([name, tasks]) => {
    const change = compareOn(tasks, pick, current);
    return change ? { name, ...change } : [];
  });
  const routing = findRouting(run, ranking, pick, costs);
  return {
    from: current.model.name,
    to: pick.model.name,
    calls_per_month: callsPerMonth ?? null,
    saving_per_trial_usd: savingAt(pick.model.cost_per_trial_usd),
    monthly_saving_usd: monthly(savingAt(pick.model.cost_per_trial_usd), callsPerMonth),
    ...overall,
    latency_change_s: less(pick.model.latency_p50_s, current.model.latency_p50_s),
    categories,
    ...findMoved(run.tasks, pick, current),
    routing: routing && {
      ...routing,
      monthly_saving_usd: monthly(savingAt(routing.cost_per_trial_usd), callsPerMonth),
    },
  };
}

const describeChange = ({ difference, ci }: Pick<Comparison, "difference" | "ci">) =>
  `${points(difference)} points (${ci.map(points).join(" to ")})`;
const toned = (text: string, gain: number | null): TableCell => ({
  text,
  tone: !gain ? undefined : gain > 0 ? "good" : "bad",
});

function switchTable(switching: Switching, { models, categories: rates }: Summary): Table {
  const {
    from,
    to,
    calls_per_month: calls,
    saving_per_trial_usd: saving,
    latency_change_s: slower,
    lost,
    gained,
  } = switching;
  const places = [from, to].map((name) => models.findIndex((model) => model.name === name));
  const row = (name: string, show: (model: ModelSummary, at: number) => TableCell, change: TableCell) => [
    name,
    ...places.map((at) => show(models[at], at)),
    change,
  ];
  const costRow = (name: string, times: number) =>
    row(
      name,
      (model) => dollars(monthly(model.cost_per_trial_usd, times)),
      toned(signedDollars(monthly(saving && -saving, times)), saving),
    );
  const rateCell = ({ name: model }: ModelSummary, rate: number | null, category?: string) =>
    leadingTo({ model, category, outcome: outcomeBehind(rate) }, percent(rate));
  const categoryRow = (change: CategoryChange) => {
    const own = rates.find(({ name }) => name === change.name)?.pass_rates ?? [];
    return row(
      `In ${change.name} (${change.tasks})`,
      (model, at) => rateCell(model, own[at] ?? null, change.name),
      toned(describeChange(change), change.difference),
    );
  };
  const rows = [
    calls ? costRow(`Cost of ${withCommas(calls)} calls a month`, calls) : costRow("Cost per 1,000 calls", 1000),
    row(
      "Median latency",
      (model) => fixed(model.latency_p50_s, 2, " s"),
      toned(`${Number(slower) > 0 ? "+" : ""}${fixed(slower, 2, " s")}`, slower && -slower),
    ),
    row(
      "Pass rate",
      (model) => rateCell(model, model.pass_rate),
      toned(describeChange(switching), switching.difference),
    ),
    // Those that lose the most, so that it fits one sheet.
    ...(switching.categories.length > 1
      ? sort(switching.categories, (each) => each.difference)
          .filter(({ difference }) => difference !== 0)
          .slice(0, 8)
          .map(categoryRow)
      : []),
    [`Tasks lost: ${lost.length}`, "", "", taskList(lost, to)],
    [`Tasks gained: ${gained.length}`, "", "", taskList(gained, to)],
  ];
  const note = "Changes are paired task by task, with their 95% intervals.";
  return { title: "The switch", note, head: ["", from, to, "Change"], rows: from === to ? [] : rows, isBrief: true };
}

/** A dearer model beats only one that misses a requirement. */
const isBetter = (pick: ModelSummary, current: ModelSummary) =>
  byCost(pick, current) < 0 || levelOf(current) === "below";

export function studySwitch(run: Run, { failOnSwitch }: SummaryOptions): Study | undefined {
  const profile = findCurrent(run.info.contestants, optionsOf(run).current);
  if (!profile) return undefined;
  const costs: Costs = new Map();
  return {
    add({ model, answered, cost_usd, production_usd }, { category }) {
      if (answered && cost_usd !== null)
        getOrInsertComputed(costs, asText([model, category]), () => []).push(production_usd ?? cost_usd);
    },
    conclude(ranking, report) {
      const [pick, current] = [pickIn(ranking, report), ranking.find(({ tally }) => tally.profile === profile)];
      const switching = pick && current?.model.ci ? describeSwitch(run, ranking, [pick, current], costs) : null;
      const isBeaten =
        failOnSwitch && pick?.model.verdict === "clears" && current && isBetter(pick.model, current.model);
      return {
        fields: { switching },
        isChange: true,
        flags: { current: ({ name }) => name === profile.name },
        tables: switching ? [({ summary }) => switchTable(switching, summary)] : [],
        gates: isBeaten
          ? [{ text: `${pick.model.name} beats the current model, ${profile.name} (--fail-on-switch).` }]
          : [],
      };
    },
  };
}
