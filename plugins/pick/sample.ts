/** A seeded random order of tasks, and --sample, which takes its start. */
import { compareText, digest, type Task } from "../../eval.ts";

/** By a hash of the id, so that editing a prompt or a checker, or adding tasks, moves no other task in the order. */
export function shuffled(tasks: Task[]): Task[] {
  const keyed = tasks.map((task) => ({ task, key: digest(task.id) }));
  return keyed.sort((a, b) => compareText(a.key, b.key)).map(({ task }) => task);
}

export function sampleOf(tasks: Task[], size: number): Task[] {
  const chosen = new Set(shuffled(tasks).slice(0, size));
  return tasks.filter((task) => chosen.has(task));
}
