/** What one model's answers so far show about its result in a full run. */

import { tidy, Z_95 } from "../../../eval.ts";
import type { Level } from "../../lib/decision.ts";
import { LEVELS } from "../../lib/decision.ts";

/**
 * One task, over all its trials. `rate` is the share that passed, or null if the task counts in no rate. `cost` is USD
 * per trial, or null if unknown. With both null, as for a refusal, the task is left out of the cost too.
 */
export type Outcome = { rate: number | null; cost: number | null } | { error: true };

/** A sample rules a share out when another share explains it 200 times better. */
const DECISIVE = Math.log(200);
const COST_ERRORS = 3.1;
/** Added to the costs' squared relative deviations, since a few answers can agree by chance. */
const COST_DOUBT = 2;
const UNPRICED_SHARE = 0.05;
/** Bills can go missing a few in a row, so fewer than this say nothing about the rest. */
const FEWEST_UNPRICED = 5;

/** Sums over some tasks. An error is no evidence against a model, so it counts as a pass. */
class Totals {
  tasks = 0;
  errors = 0;
  scored = 0;
  misses = 0;
  priced = 0;
  unpriced = 0;
  cost = 0;
  costSquares = 0;

  add(outcome: Outcome): void {
    this.tasks++;
    if ("error" in outcome) {
      this.errors++;
      this.scored++;
      return;
    }
    const { rate, cost } = outcome;
    if (rate !== null) {
      this.scored++;
      this.misses += 1 - rate;
    }
    if (cost !== null) {
      this.priced++;
      this.cost += cost;
      this.costSquares += cost ** 2;
    } else if (rate !== null) this.unpriced++;
  }

  get missRate(): number {
    return this.misses / Math.max(1, this.scored);
  }

  /** Rounded, so that equal costs tie in whatever order they were added. */
  get meanCost(): number | null {
    return this.priced > 0 ? tidy(this.cost / this.priced) : null;
  }
}

/** Kullback and Leibler's divergence of one share from another. */
function divergence(share: number, from: number): number {
  const term = (one: number, other: number) => (one > 0 ? one * Math.log(one / other) : 0);
  return term(share, from) + term(1 - share, 1 - from);
}

/**
 * Whether `found` in a random sample of `size` shows more than `allowed` in the `total`. It is a likelihood ratio test,
 * as Wilson's bound is too sure of itself after a few answers.
 */
function showsMoreThan(allowed: number, total: number, found: number, size: number): boolean {
  const [share, rest] = [allowed / total, total - size];
  if (found <= share * size) return false;
  return size * divergence(found / size, share) + rest * divergence((allowed - found) / rest, share) > DECISIVE;
}

export class Evidence {
  /** Exact knowledge, however the tasks were chosen. */
  readonly all = new Totals();
  /** Tasks 0, 1, 2 and so on, up to the first gap. Only these are a random sample. */
  readonly sample = new Totals();
  private readonly pastTheGap = new Map<number, Outcome>();

  constructor(
    private readonly bar: number,
    private readonly tasks: number,
    private readonly trials: number,
  ) {}

  add(task: number, outcome: Outcome): void {
    const { all, sample, pastTheGap } = this;
    all.add(outcome);
    pastTheGap.set(task, outcome);
    for (let next = pastTheGap.get(sample.tasks); next; next = pastTheGap.get(sample.tasks)) {
      pastTheGap.delete(sample.tasks);
      sample.add(next);
    }
  }

  get answered(): number {
    return this.all.tasks - this.all.errors;
  }

  /** The most tasks that can end up in its rate. */
  private get scorable(): number {
    return this.all.scored + this.tasks - this.all.tasks;
  }

  /** Negative if no result has that level. Every trial is taken as independent, which is the kindest case. */
  allowedMisses(level: Level): number {
    const { bar, scorable, trials } = this;
    if (scorable === 0 || (level === "clears" && bar === 1)) return -1;
    // Wilson's lower bound is at the bar when the rate is this far above it.
    const margin = level === "clears" ? Z_95 * Math.sqrt((bar * (1 - bar)) / (scorable * trials)) : 0;
    return scorable * (1 - bar - margin + 1e-9);
  }

  private mayEndAt(level: Level): boolean {
    const { all, sample, scorable } = this;
    const allowed = this.allowedMisses(level);
    return all.misses <= allowed && !showsMoreThan(allowed, scorable, sample.misses, sample.scored);
  }

  bestLevel(): Level {
    return LEVELS.find((level) => this.mayEndAt(level)) ?? "below";
  }

  /** Where it ends if it goes on as it began. Hard tasks make a model look worse, so the kinder rate counts. */
  likelyLevel(): Level {
    if (this.answered === 0) return "below";
    const misses = Math.min(this.sample.missRate, this.all.missRate) * this.scorable;
    return LEVELS.find((level) => this.mayEndAt(level) && misses <= this.allowedMisses(level)) ?? "below";
  }

  /** A lower bound of its cost per trial. The margin is a factor, as costs are skewed. */
  lowestCost(): number {
    const { priced, cost, costSquares } = this.sample;
    const ifTheRestIsFree = this.all.cost / this.tasks;
    if (cost === 0) return ifTheRestIsFree;
    const mean = cost / priced;
    const relativeVariance = (costSquares / mean ** 2 - priced + COST_DOUBT) / priced;
    const error = Math.sqrt((relativeVariance / priced) * (1 - priced / this.tasks));
    return Math.max(ifTheRestIsFree, mean * Math.exp(-COST_ERRORS * error));
  }

  likelyCost(): number | null {
    return this.sample.meanCost ?? this.all.meanCost;
  }

  isCostUnknown(): boolean {
    const { all, sample } = this;
    const total = all.priced + all.unpriced + this.tasks - this.answered;
    const allowed = UNPRICED_SHARE * total;
    if (all.unpriced > allowed) return true;
    const size = sample.priced + sample.unpriced;
    return sample.unpriced >= FEWEST_UNPRICED && showsMoreThan(allowed, total, sample.unpriced, size);
  }
}
