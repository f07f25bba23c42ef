/** Labels that may be wrong: most models agree on another answer. */

import { greatest, group } from "d3-array";
import { getOrInsertComputed, pick } from "radashi";
import type { Dict, RunTask, TrialRecord } from "../../eval.ts";
import { asText, flattenCheck, isDict } from "../../eval.ts";
import { findJson } from "./reading/marks.ts";
import { canonical } from "./reading/spelling.ts";

export interface Suspect {
  task: string;
  expected: string;
  answer: string;
  /** The models that give that answer, and the number that answered. */
  models: string[];
  answered: number;
}

declare module "../../eval.ts" {
  interface Summary {
    suspects?: Suspect[];
  }
}

/** A reply stands for its value where the checker read none, unless it is longer than this. */
const LONGEST_VALUE = 300;

/** A task's `expected`, or else the value of its one check that has a value to match. */
export function wantedBy({ definition }: RunTask): unknown {
  const checks = flattenCheck(definition?.checker);
  const valued = checks.filter(({ type, value }) => value !== undefined && !type.startsWith("not_"));
  const value = valued.length === 1 ? valued[0].value : undefined;
  return definition?.expected ?? (Array.isArray(value) && value.length === 1 ? value[0] : value);
}

/** One answer. It has a `value` if it was whole, readable and wrong. */
type Vote = { model: string; value?: string; spelt?: string };

/** Of JSON, only the fields that the label has: the others, such as a model's reasons, never agree. */
function valueIn({ read, text }: TrialRecord, wanted: unknown): string {
  if (!isDict(wanted)) return (read ?? text).trim();
  const given = findJson(text, "object")?.value;
  const fields = Object.keys(wanted).filter((key) => isDict(given) && Object.hasOwn(given, key));
  return fields.length > 0 ? asText(pick(given as Dict, fields)) : "";
}

function voteOf(record: TrialRecord, task: RunTask): Vote {
  const { model, variant, status, truncated, unreadable } = record;
  const value = status === "fail" && !truncated && !unreadable ? valueIn(record, wantedBy(task)) : "";
  // A model's variants would agree with each other for no good reason.
  const voter = { model: variant ? model.slice(0, -variant.length - 1) : model };
  return value && value.length <= LONGEST_VALUE ? { ...voter, value, spelt: canonical(value) } : voter;
}

/** Those that give one value, if they are over half of `among`. */
function majorityOf(votes: Vote[], among: number): Vote[] {
  const valued = votes.filter(({ value }) => value);
  const most = greatest(group(valued, ({ spelt }) => spelt).values(), ({ length }) => length) ?? [];
  return most.length * 2 > among ? most : [];
}

function suspectOf(task: RunTask, votes: Vote[]): Suspect | undefined {
  if (votes.filter(({ value }) => value).length < 2) return undefined;
  const byModel = [...group(votes, ({ model }) => model).values()];
  const usual = byModel.flatMap((own) => majorityOf(own, own.length).slice(0, 1));
  const agreeing = majorityOf(usual, byModel.length);
  if (agreeing.length < 2) return undefined;
  const [{ value = "", spelt }, wanted] = [agreeing[0], wantedBy(task)];
  if (task.definition && wanted === undefined) return undefined;
  // The value was right, and another check failed.
  if ([wanted].flat().some((each) => canonical(asText(each)) === spelt)) return undefined;
  const models = agreeing.map(({ model }) => model).sort();
  return { task: task.id, expected: asText(wanted), answer: value, models, answered: byModel.length };
}

export class Suspects {
  private readonly votes = new Map<string, Vote[]>();

  add(record: TrialRecord, task: RunTask): void {
    if (record.status === "pass" || record.status === "fail") {
      getOrInsertComputed(this.votes, record.task, () => []).push(voteOf(record, task));
    }
  }

  among(tasks: RunTask[]): Suspect[] {
    return tasks.flatMap((task) => suspectOf(task, this.votes.get(task.id) ?? []) ?? []);
  }
}
