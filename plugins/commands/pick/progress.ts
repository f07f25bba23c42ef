/** One model's way through a search: what it has shown on each requirement, and which task tells most next. */

import { least } from "d3-array";
import { tidy } from "../../../eval.ts";
import type { Level } from "../../lib/decision.ts";
import { LEVELS } from "../../lib/decision.ts";
import type { Outcome } from "./evidence.ts";
import { Evidence } from "./evidence.ts";
import { Hardness, TaskOrder } from "./task-order.ts";

/** A rate with a bar. */
export interface Hurdle {
  bar: number;
  /** Those that it covers, in ascending order. */
  tasks: number[];
  /** Its rate is of answers in time, and not of passes. */
  isTimed?: boolean;
}

/** What all models share of a requirement: each task's place among its own, and how hard it has been. */
export const withHardness = (hurdle: Hurdle) => ({
  ...hurdle,
  places: new Map(hurdle.tasks.map((task, place) => [task, place])),
  hardness: new Hardness(hurdle.tasks.length, hurdle.bar),
});

type Track = ReturnType<typeof withHardness> & { evidence: Evidence; order: TaskOrder };

const worstOf = (levels: Level[]) => LEVELS.findLast((level) => levels.includes(level)) as Level;

/** Whether the hardest tasks would put a model out sooner than a larger sample. */
function shouldTryHardest({ evidence, order }: Track, level: Level): boolean {
  // Counting cannot put it out in fewer tasks than it may miss, and a sample can.
  if (evidence.sample.tasks < evidence.allowedMisses(level)) return false;
  return order.missRateOnHard > 2 * evidence.sample.missRate;
}

export class Progress {
  /** One for each requirement. The first covers all tasks, so it also tells the cost. */
  readonly tracks: Track[];
  /** The best that so many tasks can show. */
  readonly levelAtStart: Level;

  constructor(hurdles: ReturnType<typeof withHardness>[], trials: number) {
    this.tracks = hurdles.map((hurdle) => ({
      ...hurdle,
      evidence: new Evidence(hurdle.bar, hurdle.tasks.length, trials),
      order: new TaskOrder(hurdle.hardness),
    }));
    this.levelAtStart = this.bestLevel();
  }

  bestLevel = () => worstOf(this.tracks.map(({ evidence }) => evidence.bestLevel()));
  likelyLevel = () => worstOf(this.tracks.map(({ evidence }) => evidence.likelyLevel()));
  mayClearWithErrors = () => this.tracks.every(({ evidence }) => evidence.mayEndAt("clears", 1));

  weakest() {
    const level = this.bestLevel();
    const index = this.tracks.findIndex(({ evidence }) => evidence.bestLevel() === level);
    const { scored, errors, misses } = this.tracks[index].evidence.all;
    return { index, passed: tidy(scored - errors - misses), of: scored - errors };
  }

  add(task: number, outcome: Outcome): void {
    for (const { places, isTimed, evidence, order, hardness } of this.tracks) {
      const place = places.get(task);
      if (place === undefined) continue;
      const own = isTimed && "rate" in outcome ? { rate: outcome.inTime ?? null } : outcome;
      const rate = "rate" in own ? own.rate : null;
      order.markReturned(place, rate);
      evidence.add(place, own);
      if (rate !== null) hardness.add(place, rate);
    }
  }

  /** The next of all tasks, which adds to the sample of its costs. */
  takeInOrder(): number {
    return this.taken(this.tracks[0], this.tracks[0].order.takeInOrder());
  }

  /** A task of the requirement that would soonest keep it from this level, such as a small category with a high bar. */
  takeTelling(level: Level): number {
    const open = this.tracks.filter(({ order }) => order.hasTasksLeft);
    const track = least(open, ({ evidence }) => evidence.tasksToFail(level)) ?? open[0];
    return this.taken(track, shouldTryHardest(track, level) ? track.order.takeHardest() : track.order.takeInOrder());
  }

  private taken(from: Track, place: number): number {
    const task = from.tasks[place];
    for (const track of this.tracks) {
      const own = track.places.get(task);
      if (track !== from && own !== undefined) track.order.take(own);
    }
    return task;
  }
}
