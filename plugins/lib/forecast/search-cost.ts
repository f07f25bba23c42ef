/** What a search will likely cost, before any pass rate is known. docs/pick.md says how near it comes. */

import { isDeepStrictEqual } from "node:util";
import { max, sort, sum } from "d3-array";
import { noop } from "radashi";
import type { Plan } from "../../../eval.ts";
import { collect, tidy, Z_95 } from "../../../eval.ts";
import { requirementsIn } from "../requirements.ts";
import { listRunFolders, openRun } from "../runs/folders.ts";
import type { Forecast } from "./forecast.ts";

/** Fitted to searches on real results: what a model cheaper than the pick answers, and what a dearer one does. */
const LOSERS = { cheaperShare: 0.3, cheaperTasks: 20, dearerTasks: 3 };
/** Fitted likewise: the pick's place among the prices, from 0 to 1. The fewer misses it may have, the dearer it is. */
const placeOfPick = (missRate: number) => Math.min(1, Math.max(0, 0.042 / missRate - 0.15));

/** The share of its tasks that each model is likely to be asked, from the cheapest model up. */
export function likelyShares(models: number, tasks: number, bar: number): number[] {
  const toClear = 1 - bar - Z_95 * Math.sqrt((bar * (1 - bar)) / tasks);
  const pick = Math.round((models - 1) * placeOfPick(toClear > 0 ? toClear : 1 - bar));
  const [cheaper, dearer] = [Math.max(LOSERS.cheaperShare, LOSERS.cheaperTasks / tasks), LOSERS.dearerTasks / tasks];
  return Array.from({ length: models }, (_, place) => Math.min(1, place < pick ? cheaper : place > pick ? dearer : 1));
}

/** A model's or a judge's part of a full run that is not yet paid for. */
type Unpaid = { name: string; calls: number; estimate_usd: number | null };

/** The models that the last search has settled, if its requirements and its pick's answers still hold. */
function findSettled(plan: Plan, unpaid: Unpaid[], forecast: Forecast): string[] {
  const last = listRunFolders().at(-1);
  const info = last ? collect([], () => openRun(last, noop).info) : undefined;
  const pick = info?.search?.models.find(({ state }) => state === "pick")?.name;
  if (!info?.search || !isDeepStrictEqual(requirementsIn(info.options), requirementsIn(plan.settings))) return [];
  if (!unpaid.some(({ name, calls }) => name === pick && calls === 0)) return [];
  const prices = new Map(
    plan.contestants.map((each) => [each.profile.name, forecast.listCosts(each, plan.tasks.slice(0, 20)).listPrice]),
  );
  const isDearer = (name: string) => Number(prices.get(name)) > Number(prices.get(String(pick)));
  return info.search.models.flatMap(({ name, state }) =>
    state === "cannot clear" || (state === "costs more" && isDearer(name)) ? name : [],
  );
}

/** In USD. `unpaid` has the plan's contestants, and then its judges. */
export function likelySearchCost(plan: Plan, unpaid: Unpaid[], forecast: Forecast): number {
  const [models, judges] = [unpaid.slice(0, plan.contestants.length), unpaid.slice(plan.contestants.length)];
  const settled = findSettled(plan, models, forecast);
  const asked = models.filter(({ calls }) => calls > 0);
  const given = asked.filter(({ name }) => plan.mayAsk || plan.inFull?.includes(name));
  const searched = sort(
    asked.filter((each) => !given.includes(each) && !settled.includes(each.name)),
    ({ estimate_usd, calls }) => (estimate_usd ?? Infinity) / calls,
  );
  const bar = max(requirementsIn(plan.settings), ({ bar, withinS }) => (withinS ? 0 : bar)) ?? 0;
  const shares = likelyShares(searched.length, plan.tasks.length, bar);
  const likely = (of: "calls" | "estimate_usd") =>
    sum(given, (each) => each[of]) + sum(searched, (each, place) => (each[of] ?? 0) * shares[place]);
  const judged = asked.length > 0 ? likely("calls") / sum(asked, ({ calls }) => calls) : 1;
  return tidy(likely("estimate_usd") + judged * sum(judges, ({ estimate_usd }) => estimate_usd));
}
