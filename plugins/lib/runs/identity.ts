/** Whether two tasks, or two models, are the same. Baselines, merging, rescoring and the leaderboard all ask here. */
import { group } from "d3-array";
import type { Profile, RunTask, Task } from "../../../eval.ts";
import { promptHash } from "../../../eval.ts";

export interface Identity extends Pick<RunTask, "id" | "hash"> {
  copy?: number;
  /** A hash of what it asks. Without one, a task is not recognised by its prompt. */
  prompt?: string | null;
}

/** From the surest sign to the faintest. An id comes last, since a row's number shifts when one above it is deleted. */
const SIGNS: ((task: Identity) => unknown)[] = [
  ({ id, hash }) => hash && `${hash} ${id}`,
  ({ hash, copy = 0 }) => hash && `${hash} ${copy}`,
  ({ id, prompt }) => prompt && `${prompt} ${id}`,
  ({ prompt }) => prompt,
  ({ id }) => id,
];

/** By each task's id, the one of `others` that it is. No two tasks have the same partner. */
export function matchTasks<Other extends Identity>(tasks: Identity[], others: Other[]): Map<string, Other> {
  const partners = new Map<string, Other>();
  const free = new Set(others);
  for (const signOf of SIGNS) {
    const unmatched = tasks.filter(({ id }) => !partners.has(id));
    if (unmatched.length === 0) break;
    const candidates = group([...free].reverse(), signOf);
    for (const task of unmatched) {
      const partner = signOf(task) ? candidates.get(signOf(task))?.pop() : undefined;
      if (!partner) continue;
      partners.set(task.id, partner);
      free.delete(partner);
    }
  }
  return partners;
}

/** A task with its prompt under a variant, if its definition is known. */
export function identify({ id, hash, copy, definition }: RunTask, variant: string | null = null): Identity {
  return { id, hash, copy, prompt: definition && promptHash(definition, variant) };
}

/** One of today's tasks, as a partner for those of a stored run. */
export function identifyToday(task: Task): Identity & { task: Task } {
  return { id: task.id, hash: task.hash, copy: task.copy, prompt: promptHash(task, null), task };
}

/** What is known of a model. A fact that either side lacks is not compared. */
interface ModelIdentity extends Partial<Pick<Profile, "name" | "handle" | "model" | "provider" | "simulated">> {
  /** A hash of its settings. Null for imported records, which do not tell them. */
  settings?: string | null;
}

/** A run's model, by its name and settings alone. */
export function identifyModel({ name, simulated, settings_hash }: Profile): ModelIdentity {
  return { name, simulated, settings: settings_hash };
}

function agreeOn(fact: keyof ModelIdentity, ...models: ModelIdentity[]): boolean {
  const [own, other] = models.map((model) => model[fact] ?? null);
  return own === null || other === null || own === other;
}

/** One slug at one provider, under any name and with any settings. */
export const isSameModel = (own: ModelIdentity, other: ModelIdentity) =>
  agreeOn("model", own, other) && agreeOn("provider", own, other) && agreeOn("simulated", own, other);

/** Under any name. The hash covers the slug and the provider too. */
export const isSameSettings = (own: ModelIdentity, other: ModelIdentity) =>
  typeof own.settings === "string" && own.settings === other.settings && agreeOn("simulated", own, other);

/** Whether its answers count for the other: by its settings or, if it does not tell them, by its name and model. */
export function countsAs(own: ModelIdentity, other: ModelIdentity): boolean {
  if (own.settings !== null) return isSameSettings(own, other);
  // Imported records with no slug have their handle in its place.
  const slug = own.model === own.handle ? undefined : own.model;
  return own.name === other.name && isSameModel({ ...own, model: slug }, other);
}
