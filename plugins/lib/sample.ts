/** A seeded random order of tasks, and --sample, which takes its start. */

import { sort } from "d3-array";
import type { Task } from "../../eval.ts";
import { digest } from "../../eval.ts";

/** By a hash of the id, so that editing a prompt or a checker, or adding tasks, moves no other task in the order. */
export const shuffled = (tasks: Task[]) => sort(tasks, ({ id }) => digest(id));

export function sampleOf(tasks: Task[], size: number): Task[] {
  const chosen = new Set(shuffled(tasks).slice(0, size));
  return tasks.filter((task) => chosen.has(task));
}
