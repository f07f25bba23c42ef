/** What one model's answers so far show about its result in a full run. */

import { isPresent, tidy, Z_95 } from "../../../eval.ts";
import type { Level } from "../../lib/decision.ts";
import { LEVELS } from "../../lib/decision.ts";

/** One task, over all its trials. */
export type Outcome = { error: true } | Answered;

interface Answered {
  /** The share that passed, or null if the task counts in no rate. */
  rate: number | null;
  /** The share that came within the time limit. */
  inTime?: number | null;
  /** USD per trial in production: null if unknown, and unset if the task is left out of the cost. */
  cost?: number | null;
  /** The same, had all that could be cached been cached. */
  warmCost?: number;
  /** Every request failed, and would again. That is a miss only for a model that answers others. */
  isRejected?: boolean;
}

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
  warmCost = 0;
  warmSquares = 0;

  add(outcome: Outcome): void {
    this.tasks++;
    if ("error" in outcome) {
      this.errors++;
      this.scored++;
      return;
    }
    const { rate, cost, warmCost = cost ?? 0 } = outcome;
    if (rate !== null) {
      this.scored++;
      this.misses += 1 - rate;
    }
    if (isPresent(cost)) {
      this.priced++;
      this.cost += cost;
      this.warmCost += warmCost;
      this.warmSquares += warmCost ** 2;
    } else if (cost === null && rate !== null) this.unpriced++;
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

/** For one requirement. Its tasks are numbered in the random order. */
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

  /** `ofErrors` is 1 to count each error as a miss. */
  mayEndAt(level: Level, ofErrors = 0): boolean {
    const { all, sample, scorable } = this;
    const allowed = this.allowedMisses(level);
    const [inAll, inSample] = [all, sample].map(({ misses, errors }) => misses + ofErrors * errors);
    return inAll <= allowed && !showsMoreThan(allowed, scorable, inSample, sample.scored);
  }

  bestLevel(): Level {
    return LEVELS.find((level) => this.mayEndAt(level)) ?? "below";
  }

  /** About how many more of its tasks would put it out. It starts from an imaginary miss, so that each gets a try. */
  tasksToFail(level: Level): number {
    const { all, sample, scorable } = this;
    const allowed = this.allowedMisses(level);
    const [share, missRate] = [allowed / scorable, (sample.misses + 1) / (sample.scored + 4)];
    const bySample = missRate > share ? DECISIVE / divergence(missRate, share) - sample.scored : Infinity;
    return Math.min(bySample, (allowed + 1 - all.misses) / missRate);
  }

  /** Where it ends if it goes on as it began. Hard tasks make a model look worse, so the kinder rate counts. */
  likelyLevel(): Level {
    const misses = Math.min(this.sample.missRate, this.all.missRate) * this.scorable;
    return LEVELS.find((level) => this.mayEndAt(level) && misses <= this.allowedMisses(level)) ?? "below";
  }

  /** What its cold calls so far add to each trial of a full run. A random order has most of them at its start. */
  private get coldShare(): number {
    return (this.all.cost - this.all.warmCost) / this.tasks;
  }

  /** A lower bound of its cost per trial, in which every call to come is warm. The margin is a factor, as costs are skewed. */
  lowestCost(): number {
    const { priced, warmCost, warmSquares } = this.sample;
    const ifTheRestIsFree = this.all.cost / this.tasks;
    if (warmCost === 0) return ifTheRestIsFree;
    const mean = warmCost / priced;
    const relativeVariance = (warmSquares / mean ** 2 - priced + COST_DOUBT) / priced;
    const error = Math.sqrt((relativeVariance / priced) * (1 - priced / this.tasks));
    return Math.max(ifTheRestIsFree, this.coldShare + mean * Math.exp(-COST_ERRORS * error));
  }

  likelyCost(): number | null {
    const { priced, warmCost } = this.sample.priced > 0 ? this.sample : this.all;
    return priced > 0 ? tidy(this.coldShare + warmCost / priced) : null;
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
