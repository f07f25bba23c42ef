/**
 * Plays a table of outcomes through the search. A table has, for each model, `rates` and `costs` by task. It may have
 * `inTime` by task too, and `coldExtra`: what a call costs more if no call about its document has returned yet.
 */
import memoize from "memoize";
import { Search } from "../../plugins/commands/pick/search.ts";

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const mean = (numbers) => sum(numbers) / numbers.length;
export const range = (length) => Array.from({ length }, (_, index) => index);

/** Uniform numbers between 0 and 1 from a Weyl sequence, mixed by MurmurHash3's finalizer. */
export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x2545f491);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (((bits ^ (bits >>> 16)) >>> 0) + 0.5) / 2 ** 32;
  };
}

export const normal = (random) => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());

export function shuffled(items, random) {
  const keyed = items.map((item) => ({ item, key: random() }));
  return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
}

/** The table with these tasks, in this order. */
export const withTasks = (table, tasks) =>
  table.map((model) => ({
    ...model,
    rates: tasks.map((task) => model.rates[task]),
    costs: tasks.map((task) => model.costs[task]),
  }));

const known = (values) => values.filter((value) => value !== null);

/** A full run's verdict, by the formulas of docs/statistics.md. */
function levelAt(rates, bar, trials, quantile) {
  const scored = known(rates).map((rate) => (typeof rate === "string" ? 0 : rate));
  const [rate, padded] = [mean(scored), [...scored, 0, 1]];
  const center = mean(padded);
  const variance = mean(padded.map((value) => (value - center) ** 2));
  const size = scored.length * Math.min(trials, Math.max(1, (center * (1 - center)) / variance));
  const weight = quantile ** 2 / size;
  const low = (rate + weight / 2 - Math.sqrt(weight * rate * (1 - rate) + weight ** 2 / 4)) / (1 + weight);
  if (low >= bar - 1e-10) return "clears";
  return rate >= bar - 1e-10 ? "reaches" : "below";
}

/** The worst over the bar and the `others`, which are as the search takes them. */
export function levelOf({ rates, inTime }, { bar, others = [], trials = 1 }, quantile = 1.959964) {
  const levels = [{ bar, tasks: range(rates.length) }, ...others].map(({ bar, tasks, isTimed }) =>
    levelAt(
      tasks.map((task) => (isTimed ? inTime : rates)[task]),
      bar,
      trials,
      quantile,
    ),
  );
  return ["below", "reaches", "clears"].find((level) => levels.includes(level));
}

/** The index of a full run's pick, or -1. It makes one cold call for each document. */
export function fullRunPick(table, options) {
  const coldShare = new Set(options.documents).size / table[0].rates.length;
  const models = table.map((model, index) => ({
    index,
    level: levelOf(model, options),
    cost: mean(known(model.costs)) + coldShare * (model.coldExtra ?? 0),
    rate: mean(known(model.rates)),
  }));
  models.sort((a, b) => a.cost - b.cost || b.rate - a.rate);
  const cheapestThat = (level) => models.find((model) => model.level === level);
  return (cheapestThat("clears") ?? cheapestThat("reaches"))?.index ?? -1;
}

/** A rate of "error" stands for a call that fails, and "rejected" for one that always will. */
function outcomeOf({ rates, costs, warmCosts = costs, inTime, coldExtra = 0 }, task, isCold) {
  if (rates[task] === "error") return { error: true };
  if (rates[task] === "rejected") return { rate: 0, isRejected: true };
  const cost = isCold ? costs[task] + coldExtra : costs[task];
  return { rate: rates[task], inTime: inTime?.[task], cost, warmCost: warmCosts[task] ?? undefined };
}

/**
 * Searches with `concurrency` calls in flight, which take random times and so return out of order. `stored` lists the
 * calls whose answers are known at the start. `busy` is the share of the slots' time that was used.
 */
export function replay(table, options) {
  const { bar, others, trials, documents, concurrency = 8, seed = 0, stored = [], maxCalls = Infinity } = options;
  const judge = memoize((model) => ({ level: levelOf(table[model], options) }));
  const search = new Search({ bar, others, tasks: table[0].rates.length, trials, models: table, judge });
  const warm = table.map(() => new Set());
  const record = ({ model, task, outcome = outcomeOf(table[model], task) }) => {
    warm[model].add(documents?.[task]);
    search.record(model, task, outcome);
  };
  stored.forEach(record);

  const [random, calls, inFlight] = [seeded(seed), [], []];
  let [now, callTime, spent] = [0, 0, 0];
  for (;;) {
    const call = inFlight.length < concurrency && calls.length < maxCalls && search.next();
    if (call) {
      const seconds = Math.exp(0.5 * normal(random));
      callTime += seconds;
      calls.push(call);
      const outcome = outcomeOf(table[call.model], call.task, documents && !warm[call.model].has(documents[call.task]));
      spent += outcome.cost ?? 0;
      inFlight.push({ ...call, outcome, ends: now + seconds });
    } else if (inFlight.length > 0) {
      const returned = inFlight.sort((a, b) => b.ends - a.ends).pop();
      now = returned.ends;
      record(returned);
    } else break;
  }
  const standings = search.standings();
  return {
    calls,
    standings,
    pick: standings.findIndex(({ state }) => state === "pick"),
    spent,
    busy: callTime / (now * concurrency),
  };
}
