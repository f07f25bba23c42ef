/**
 * Finds a full run's pick with few calls: it asks the model with the best hope, until a complete one beats every hope.
 * Who is out follows from the answers alone, not from their order, so a search that starts from them again is over.
 */

import type { Level } from "../../lib/decision.ts";
import { LEVELS } from "../../lib/decision.ts";
import type { SearchState } from "../../lib/runs/origins.ts";
import type { Outcome } from "./evidence.ts";
import { Evidence } from "./evidence.ts";
import { Hardness, TaskOrder } from "./task-order.ts";

export interface SearchOptions {
  bar: number;
  /** How many. Their indexes must be in a random order. */
  tasks: number;
  trials?: number;
  /** USD per trial, as a guess and at the least. A tie in both cost and rate goes to the earlier model. */
  models: { listPrice?: number; leastCost?: number }[];
  /** A full run's word on a model that has answered every task. */
  judge(model: number): Level;
}

export interface Standing extends SearchState {
  /** The best that it can still do. For a complete model, what it did. */
  level: Level;
  errors: number;
  /** USD: the mean of its answers, or else a guess from its list price. */
  costPerTrial: number | null;
  /** USD per trial that it costs at the least. */
  leastCost: number;
  /** About what its unanswered tasks would cost, in USD. */
  costOfRest: number | null;
}

const ERRORS_IN_A_ROW = 5;

/** A way for a model to end. The pick has the best level, and then the lowest cost. */
type Result = { level: Level; cost: number };

const compareLevels = (a: Level, b: Level) => LEVELS.indexOf(a) - LEVELS.indexOf(b);
const compareResults = (a: Result, b: Result) => compareLevels(a.level, b.level) || a.cost - b.cost;

/** The first of the best. */
function bestOf<Item>(items: Item[], compare: (a: Item, b: Item) => number): Item | undefined {
  return items.length > 0 ? items.reduce((best, item) => (compare(item, best) < 0 ? item : best)) : undefined;
}

interface Model {
  readonly index: number;
  readonly listPrice?: number;
  readonly leastCost?: number;
  readonly evidence: Evidence;
  readonly order: TaskOrder;
  errorsInARow: number;
  /** Kept until its next outcome. */
  outlook?: Outlook;
}

interface Outlook {
  model: Model;
  /** The best result that its answers leave possible. */
  hope: Result;
  likely: Result;
  /** Its measured cost over its list price. */
  priceRatio?: number;
  /** What keeps it from being the pick in this run. */
  fault?: Standing["reason"];
}

const byHope = (a: Outlook, b: Outlook) => compareResults(a.hope, b.hope);
const byLikely = (a: Outlook, b: Outlook) =>
  compareResults(a.likely, b.likely) || a.model.evidence.all.missRate - b.model.evidence.all.missRate;

const canBePick = ({ fault }: Outlook) => !fault;
/** A resumed run may make the pick of a model with errors, so its answers are still worth having. */
const canBeAsked = ({ fault }: Outlook) => !fault || fault === "errors";
const leaderOf = (outlooks: Outlook[]) =>
  bestOf(
    outlooks.filter(({ likely }) => likely.level !== "below"),
    byLikely,
  );

function faultOf({ evidence, errorsInARow }: Model): Standing["reason"] {
  if (evidence.isCostUnknown()) return "cost unknown";
  if (errorsInARow >= ERRORS_IN_A_ROW) return "keeps failing";
  return evidence.all.errors > 0 ? "errors" : undefined;
}

/** Calls in flight are wasted when a model goes out, so it gets more at once only as it lasts. */
const mostInFlight = (answered: number) => (answered === 0 ? 1 : Math.max(2, answered / 3));

/** Whether the hardest tasks would put a model out sooner than a larger sample. */
function shouldTryHardest({ model: { evidence, order }, hope, likely }: Outlook, leader?: Outlook): boolean {
  // Only the sample can show that it costs more.
  if (leader && compareResults({ level: hope.level, cost: likely.cost }, leader.likely) > 0) return false;
  // Counting cannot put it out in fewer tasks than it may miss, and a sample can.
  if (evidence.sample.tasks < evidence.allowedMisses(hope.level)) return false;
  return order.missRateOnHard > 2 * evidence.sample.missRate;
}

export class Search {
  private readonly models: Model[];
  private readonly hardness: Hardness;

  constructor(private readonly options: SearchOptions) {
    const { bar, tasks, trials = 1, models } = options;
    this.hardness = new Hardness(tasks, bar);
    this.models = models.map(({ listPrice, leastCost }, index) => ({
      index,
      listPrice,
      leastCost,
      evidence: new Evidence(bar, tasks, trials),
      order: new TaskOrder(this.hardness),
      errorsInARow: 0,
    }));
  }

  /** Takes a stored answer, or the outcome of a call from `next`. */
  record(index: number, task: number, outcome: Outcome): void {
    const model = this.models[index];
    const rate = "error" in outcome ? null : outcome.rate;
    model.order.markReturned(task, rate);
    model.evidence.add(task, outcome);
    model.errorsInARow = "error" in outcome ? model.errorsInARow + 1 : 0;
    model.outlook = undefined;
    if (rate !== null) this.hardness.add(task, rate);
  }

  /** The next call, which is then in flight. With none to give and none in flight, the search is over. */
  next(): { model: number; task: number } | undefined {
    const askable = this.outlooks().filter(canBeAsked);
    const [leader, leaderOnceResumed] = [leaderOf(askable.filter(canBePick)), leaderOf(askable)];
    const rivalOf = (outlook: Outlook) => (canBePick(outlook) ? leader : leaderOnceResumed);
    const chosen = bestOf(
      askable.filter((outlook) => this.isWorthAsking(outlook, rivalOf(outlook))),
      byHope,
    );
    if (!chosen) return undefined;
    const { index, order } = chosen.model;
    const task = shouldTryHardest(chosen, rivalOf(chosen)) ? order.takeHardest() : order.takeInOrder();
    return { model: index, task };
  }

  /** Holds at any moment. There is a "pick" only once no model is "open". */
  standings(): Standing[] {
    const outlooks = this.outlooks();
    const contenders = outlooks.filter((outlook) => canBePick(outlook) && outlook.hope.level !== "below");
    const winner = leaderOf(contenders.filter(({ model }) => this.isComplete(model)));
    const bestLevel = bestOf(contenders, byHope)?.hope.level ?? "reaches";
    const states = outlooks.map((outlook) => this.stateOf(outlook, bestLevel, winner));
    if (winner && !states.includes("open")) states[winner.model.index] = "pick";

    const leader = leaderOf(contenders);
    const ratios = outlooks.flatMap(({ priceRatio }) => priceRatio ?? []).sort((a, b) => a - b);
    const medianRatio = ratios.at(Math.floor(ratios.length / 2)) ?? 1;
    return outlooks.map(({ model, hope, fault }, index) => ({
      state: states[index],
      ...(states[index] === "undecided" && { reason: fault }),
      level: hope.level,
      leastCost: hope.cost,
      leads: model === leader?.model,
      answered: model.evidence.answered,
      errors: model.evidence.all.errors,
      ...this.costsOf(model, medianRatio),
    }));
  }

  private isComplete({ evidence }: Model): boolean {
    return evidence.answered === this.options.tasks;
  }

  /** A free slot goes only to a model that has to be asked even if the leader holds. */
  private isWorthAsking({ model: { evidence, order }, hope }: Outlook, leader?: Outlook): boolean {
    const hasTasksLeft = evidence.all.tasks + order.inFlight < this.options.tasks;
    const mayWin = hope.level !== "below" && (!leader || compareResults(hope, leader.likely) <= 0);
    return mayWin && hasTasksLeft && order.inFlight < mostInFlight(evidence.answered);
  }

  private outlooks(): Outlook[] {
    return this.models.map((model) => {
      model.outlook ??= this.outlookOf(model);
      return model.outlook;
    });
  }

  private outlookOf(model: Model): Outlook {
    const { index, evidence, listPrice, leastCost = 0 } = model;
    const cost = evidence.likelyCost();
    const common = { model, fault: faultOf(model), priceRatio: cost && listPrice ? cost / listPrice : undefined };
    if (this.isComplete(model)) {
      const result = { level: this.options.judge(index), cost: cost ?? Number.MAX_VALUE };
      return { ...common, hope: result, likely: result };
    }
    const hope = { level: evidence.bestLevel(), cost: evidence.all.tasks > 0 ? evidence.lowestCost() : leastCost };
    const likely = { level: evidence.likelyLevel(), cost: Math.max(hope.cost, cost ?? Number.MAX_VALUE) };
    return { ...common, hope, likely };
  }

  private stateOf({ model, hope, fault }: Outlook, bestLevel: Level, winner?: Outlook): Standing["state"] {
    if (this.isComplete(model)) return fault ? "undecided" : "complete";
    if (compareLevels(hope.level, bestLevel) > 0) return "cannot clear";
    if (fault === "cost unknown") return "undecided";
    if (winner && compareResults(hope, winner.hope) > 0) return "costs more";
    return fault ? "undecided" : "open";
  }

  private costsOf({ evidence, listPrice }: Model, priceRatio: number) {
    const { tasks, trials = 1 } = this.options;
    const costPerTrial = evidence.all.meanCost ?? (listPrice === undefined ? null : listPrice * priceRatio);
    const costOfRest = costPerTrial === null ? null : costPerTrial * trials * (tasks - evidence.answered);
    return { costPerTrial, costOfRest };
  }
}
