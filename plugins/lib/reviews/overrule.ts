/** A person's verdict on one answer that they singled out. It is a known outcome, and says nothing of the others. */

import { InputError, quote, type Run, type TrialRecord } from "../../../eval.ts";
import { historyOf, questionsOf } from "./questions.ts";
import { saveReviews, standing, subjectOf } from "./store.ts";

/** `timestamp` tells apart the records of a results file that share a trial's number. */
type Named = Pick<TrialRecord, "model" | "task" | "trial"> & { timestamp?: string };

function findTrial(run: Run, { model, task, trial, timestamp }: Named): TrialRecord {
  const named = `trial ${trial} of ${quote(task)} by ${quote(model)}`;
  for (const record of run.records()) {
    if (record.model !== model || record.task !== task || record.trial !== trial) continue;
    if (record.timestamp !== (timestamp ?? record.timestamp)) continue;
    if (record.passed === null) throw new InputError(`${named} has no verdict to overrule (${record.status})`);
    return record;
  }
  throw new InputError(`${run.info.run_id} has no ${named}`);
}

/**
 * Null undoes the last overrule or, if there is none, the review in a sample. So does turning an overrule back.
 * Returns the run's other trials that gave the same answer, and have turned with it.
 */
export function overrule(run: Run, trial: Named, passed: boolean | null, note?: string): Named[] {
  const [record, history] = [findTrial(run, trial), historyOf(run)];
  const subject = subjectOf(record);
  const lines = standing(history).get(subject.answer) ?? [];
  const sampled = lines.find(({ sample }) => sample);
  const before = sampled === lines[0] ? undefined : sampled;
  const isUndone = passed === null || (lines.length > 0 && passed === (sampled?.passed ?? record.passed));
  const verdict = isUndone ? { passed: null, ...(passed === null ? before : sampled) } : { passed };
  const question = questionsOf(run.tasks).get(subject.task);
  saveReviews([{ ...verdict, ...subject, question, ...(note && { note }) }], history);
  const turned: Named[] = [];
  for (const other of run.records()) {
    const isSame = other.passed !== null && subjectOf(other).answer === subject.answer;
    const hasTurned = (lines[0]?.passed ?? other.passed) !== (verdict.passed ?? other.passed);
    const isOwn = other.model === trial.model && other.task === trial.task && other.trial === trial.trial;
    if (isSame && hasTurned && !isOwn) turned.push({ model: other.model, task: other.task, trial: other.trial });
  }
  return turned;
}
