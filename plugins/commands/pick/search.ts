/**
 * Finds a full run's pick with few calls: it asks the model with the best hope, until a complete one beats every hope.
 * Who is out follows from the answers alone, not from their order, so a search that starts from them again is over.
 */

import { least, range } from "d3-array";
import type { Level } from "../../lib/decision.ts";
import { LEVELS } from "../../lib/decision.ts";
import type { SearchState } from "../../lib/runs/origins.ts";
import type { Evidence, Outcome } from "./evidence.ts";
import type { Hurdle } from "./progress.ts";
import { Progress, withHardness } from "./progress.ts";
import type { TaskOrder } from "./task-order.ts";

interface SearchOptions {
  bar: number;
  /** The requirements beside that bar on all tasks. */
  others?: Hurdle[];
  /** How many. Their indexes must be in a random order. */
  tasks: number;
  trials?: number;
  /** USD per trial, as a guess and at the least. A tie in both cost and rate goes to the earlier model. */
  models: { listPrice?: number; leastCost?: number }[];
  /** A full run's word on a model that has been asked every task. Its errors count as 0. */
  judge(model: number): { level: Level; cost?: number | null };
}

export interface Standing extends SearchState {
  /** The best that it can still do. For a complete model, what it did. */
  level: Level;
  /** The requirement that allows no better, as 0 for the bar and then the others, and how its tasks went. */
  weakest: { index: number; passed: number; of: number };
  errors: number;
  /** USD: the mean of its answers, or else a guess from its list price. */
  costPerTrial: number | null;
  /** USD per trial that it costs at the least. */
  leastCost: number;
}

const ERRORS_IN_A_ROW = 5;

/** A way for a model to end. The pick has the best level, and then the lowest cost. */
type Result = { level: Level; cost: number };

const compareLevels = (a: Level, b: Level) => LEVELS.indexOf(a) - LEVELS.indexOf(b);
const compareResults = (a: Result, b: Result) => compareLevels(a.level, b.level) || a.cost - b.cost;

interface Model {
  readonly index: number;
  readonly listPrice?: number;
  readonly leastCost?: number;
  readonly progress: Progress;
  /** Those of all tasks together. */
  readonly evidence: Evidence;
  readonly order: TaskOrder;
  errorsInARow: number;
  hasAnswered?: boolean;
  isUnserved?: boolean;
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
  least(
    outlooks.filter(({ likely }) => likely.level !== "below"),
    byLikely,
  );

/** Calls in flight are wasted when a model goes out, so it gets more at once only as it lasts. */
const mostInFlight = (answered: number) => (answered === 0 ? 1 : Math.max(2, answered / 3));

export class Search {
  private readonly models: Model[];

  constructor(private readonly options: SearchOptions) {
    const { bar, others = [], tasks, trials = 1, models } = options;
    const hurdles = [{ bar, tasks: range(tasks) }, ...others].map(withHardness);
    this.models = models.map(({ listPrice, leastCost }, index) => {
      const progress = new Progress(hurdles, trials);
      const [{ evidence, order }] = progress.tracks;
      return { index, listPrice, leastCost, progress, evidence, order, errorsInARow: 0 };
    });
  }

  /** Takes a stored answer, or the outcome of a call from `next`. */
  record(index: number, task: number, outcome: Outcome): void {
    const model = this.models[index];
    model.progress.add(task, outcome);
    model.hasAnswered ||= "rate" in outcome && !outcome.isRejected;
    model.errorsInARow = "error" in outcome || !model.hasAnswered ? model.errorsInARow + 1 : 0;
    model.outlook = undefined;
  }

  /** It is asked nothing more, and cannot be the pick. */
  markUnserved(index: number): void {
    Object.assign(this.models[index], { isUnserved: true, outlook: undefined });
  }

  /** The next call, which is then in flight. With none to give and none in flight, the search is over. */
  next(): { model: number; task: number } | undefined {
    const askable = this.outlooks().filter(canBeAsked);
    const [leader, leaderOnceResumed] = [leaderOf(askable.filter(canBePick)), leaderOf(askable)];
    const rivalOf = (outlook: Outlook) => (canBePick(outlook) ? leader : leaderOnceResumed);
    const chosen = least(
      askable.filter((outlook) => this.isWorthAsking(outlook, rivalOf(outlook))),
      byHope,
    );
    if (!chosen) return undefined;
    const [{ model, hope, likely }, rival] = [chosen, rivalOf(chosen)];
    // Only the sample can show that it costs more.
    const looksDearer = rival && compareResults({ level: hope.level, cost: likely.cost }, rival.likely) > 0;
    return {
      model: model.index,
      task: looksDearer ? model.progress.takeInOrder() : model.progress.takeTelling(hope.level),
    };
  }

  /** Holds at any moment. There is a "pick" only once no model is "open". */
  standings(): Standing[] {
    const outlooks = this.outlooks();
    const contenders = outlooks.filter((outlook) => canBePick(outlook) && outlook.hope.level !== "below");
    const winner = leaderOf(contenders.filter(({ model }) => this.isComplete(model)));
    const bestLevel = least(contenders, byHope)?.hope.level ?? "reaches";
    const states = outlooks.map((outlook) => this.stateOf(outlook, bestLevel, winner));
    if (winner && !states.includes("open")) states[winner.model.index] = "pick";

    const leader = leaderOf(contenders);
    const ratios = outlooks.flatMap(({ priceRatio }) => priceRatio ?? []).sort((a, b) => a - b);
    const medianRatio = ratios.at(Math.floor(ratios.length / 2)) ?? 1;
    return outlooks.map(({ model, hope, fault }, index) => ({
      state: states[index],
      ...(states[index] === "undecided" && { reason: fault }),
      level: hope.level,
      weakest: model.progress.weakest(),
      leastCost: hope.cost,
      leads: model === leader?.model,
      answered: model.hasAnswered ? model.evidence.answered : 0,
      errors: model.evidence.all.errors,
      costPerTrial:
        model.evidence.all.meanCost ?? (model.listPrice === undefined ? null : model.listPrice * medianRatio),
    }));
  }

  /** Errors leave nothing open for a model that clears in spite of them. */
  private isComplete({ index, evidence: { all }, hasAnswered }: Model): boolean {
    if (all.tasks < this.options.tasks || !hasAnswered) return false;
    return all.errors === 0 || this.options.judge(index).level === "clears";
  }

  private faultOf(model: Model): Standing["reason"] {
    const { evidence, errorsInARow, progress, isUnserved } = model;
    if (isUnserved) return "cannot be served";
    if (evidence.isCostUnknown()) return "cost unknown";
    if (this.isComplete(model)) return undefined;
    if (errorsInARow >= ERRORS_IN_A_ROW) return "keeps failing";
    if (evidence.all.tasks === this.options.tasks) return "errors";
    const isHeldBack = evidence.all.errors > 0 && !progress.mayClearWithErrors();
    return isHeldBack ? "errors" : undefined;
  }

  /** A free slot goes only to a model that has to be asked even if the leader holds. */
  private isWorthAsking({ model: { evidence, order }, hope }: Outlook, leader?: Outlook): boolean {
    const mayWin = hope.level !== "below" && (!leader || compareResults(hope, leader.likely) <= 0);
    return mayWin && order.hasTasksLeft && order.inFlight < mostInFlight(evidence.answered);
  }

  private outlooks(): Outlook[] {
    return this.models.map((model) => {
      model.outlook ??= this.outlookOf(model);
      return model.outlook;
    });
  }

  private outlookOf(model: Model): Outlook {
    const { index, evidence, progress, hasAnswered, listPrice, leastCost = 0 } = model;
    const cost = evidence.likelyCost();
    const common = { model, fault: this.faultOf(model), priceRatio: cost && listPrice ? cost / listPrice : undefined };
    if (this.isComplete(model)) {
      const judged = this.options.judge(index);
      const result = { level: judged.level, cost: judged.cost ?? evidence.all.meanCost ?? Number.MAX_VALUE };
      return { ...common, hope: result, likely: result };
    }
    // The rejections of a model that has answered nothing may all have one cause, which can be mended.
    const level = hasAnswered ? progress.bestLevel() : progress.levelAtStart;
    const hope = { level, cost: evidence.all.tasks > 0 ? evidence.lowestCost() : leastCost };
    const likely: Result = {
      level: hasAnswered ? progress.likelyLevel() : "below",
      cost: Math.max(hope.cost, cost ?? Number.MAX_VALUE),
    };
    return { ...common, hope, likely };
  }

  private stateOf({ model, hope, fault }: Outlook, bestLevel: Level, winner?: Outlook): Standing["state"] {
    if (this.isComplete(model)) return fault ? "undecided" : "complete";
    if (fault === "cannot be served") return "undecided";
    if (compareLevels(hope.level, bestLevel) > 0) return "cannot clear";
    if (fault === "cost unknown") return "undecided";
    if (winner && compareResults(hope, winner.hope) > 0) return "costs more";
    return fault ? "undecided" : "open";
  }
}
