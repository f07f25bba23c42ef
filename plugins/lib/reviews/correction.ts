/** Corrects each model's judged and guessed verdicts by its own random sample of reviews. */

import { group, sum } from "d3-array";
import { getOrInsertComputed } from "radashi";
import type { Run, RunTask, TrialRecord } from "../../../eval.ts";
import { asText, Tally } from "../../../eval.ts";
import type { Correction } from "../decision.ts";

declare module "../../../eval.ts" {
  interface TrialRecord {
    /** `passed`, `status` and `score` are then the person's. `was` is the checker's verdict. */
    review?: { was: boolean; is_sampled: boolean; note?: string; criteria_changed?: boolean };
    /** The checker's verdict when the model's sample was drawn, if it has changed since. */
    drawn_as?: boolean;
  }
}

/** The verdict before any review, if a judge or a guess had a part in it. */
export const judgesVerdict = ({ rulings, guessed, review, passed }: TrialRecord) =>
  rulings || guessed ? (review?.was ?? passed) : null;

/** A trial that was judged or guessed. */
interface Judged {
  task: RunTask;
  group?: string;
  passed: boolean;
  /** Unset without a review. */
  isSampled?: boolean;
}

/** What a group's sample tells: the share that a person passes, and the effective size of that share. */
function estimateGroup(members: Judged[], weigh: (trials: Judged[]) => number) {
  const sampled = members.filter(({ isSampled }) => isSampled);
  if (sampled.length === 0) return undefined;
  const [weight, sampledWeight] = [weigh(members), weigh(sampled)];
  const share = weigh(sampled.filter(({ passed }) => passed)) / sampledWeight;
  // Answers to one question are often alike or the same, so together they are one review. This is Kish's size.
  const questions = [...group(sampled, ({ task }) => task.unit).values()];
  const reviews = sampledWeight ** 2 / sum(questions.map((trials) => weigh(trials) ** 2));
  const size = reviews / (1 - sampledWeight / weight);
  const padded = (share * reviews + 0.5) / (reviews + 1);
  return { members, weight, share, size, variance: (weight ** 2 * padded * (1 - padded)) / size };
}

/** Undefined while a group has trials that nobody has reviewed and no sample. */
function correctModel(judged: Judged[], tally: Tally, tasks: RunTask[]) {
  const scored = [...tally.cells].filter(([, cell]) => cell.scored > 0).map(([id]) => id);
  const weigh = (trials: Judged[], among = scored.length) =>
    sum(trials, ({ task }) => 1 / Number(tally.cells.get(task.id)?.scored)) / among;
  const shares = new Map<string | undefined, number>();
  const open: NonNullable<ReturnType<typeof estimateGroup>>[] = [];
  const inGroups = judged.filter(({ group, isSampled }) => group !== undefined && isSampled !== false);
  for (const [name, members] of group(inGroups, (trial) => trial.group)) {
    const estimate = estimateGroup(members, weigh);
    if (!estimate) return undefined;
    shares.set(name, estimate.share);
    if (members.some(({ isSampled }) => !isSampled)) open.push(estimate);
  }
  const correction: Correction = {
    // From the verdicts, since shares vary less and would make repeated trials look like new evidence.
    size: tally.units(tasks, "passed").effectiveSize(),
    variance: sum(open, ({ variance }) => variance),
    groups: open.map(({ weight, share, size }) => ({ weight, share, size })),
    weightsIn(taskIds) {
      const among = scored.filter((id) => taskIds.has(id)).length || 1;
      const isIn = ({ task }: Judged) => taskIds.has(task.id);
      return open.map(({ members }) => weigh(members.filter(isIn), among));
    },
  };
  return { shares, correction };
}

/**
 * Sets `credit` and `corrections`, whatever they were. Of a record's outcome it reads only `passed`, `review`,
 * `drawn_as`, `guessed` and whether there are `rulings`, so it serves for results that hold no text. `groupOf` names the trials that one
 * sample stands for. A trial with no group counts as it stands.
 */
export function correctRun(run: Run, groupOf = (_: TrialRecord, was: boolean): string | undefined => String(was)): Run {
  const [judged, overruled] = [new Map<string, Judged[]>(), new Map<string, number>()];
  const { tallies } = Tally.of(run, (record, task) => {
    const was = judgesVerdict(record);
    if (was === null) return;
    const trial = {
      task,
      group: groupOf(record, record.drawn_as ?? was),
      passed: record.passed === true,
      isSampled: record.review?.is_sampled,
    };
    const key = asText([record.model, task.id]);
    if (trial.passed !== was) overruled.set(key, (overruled.get(key) ?? 0) + (was ? -1 : 1));
    getOrInsertComputed(judged, record.model, () => []).push(trial);
  });
  const [shares, corrections] = [new Map<string, Map<string | undefined, number>>(), new Map<string, Correction>()];
  for (const [model, trials] of judged) {
    const corrected = correctModel(trials, tallies.get(model) as Tally, run.tasks);
    if (!corrected) continue;
    shares.set(model, corrected.shares);
    corrections.set(model, corrected.correction);
  }
  function* records(): Generator<TrialRecord> {
    for (const record of run.records()) {
      const was = record.review ? null : judgesVerdict(record);
      const credit = was === null ? undefined : shares.get(record.model)?.get(groupOf(record, record.drawn_as ?? was));
      yield credit === record.credit ? record : { ...record, credit };
    }
  }
  return { ...run, records, corrections, overruled };
}
