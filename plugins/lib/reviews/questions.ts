/** A review belongs to the question, the reference and the answer, so it follows a task through changes of criteria. */

import path from "node:path";
import { rollup } from "d3-array";
import memoize from "memoize";
import { getOrInsertComputed, noop, unique } from "radashi";
import type { Check, Notify, Run, RunTask, Task } from "../../../eval.ts";
import { asText, flattenCheck, hash, isEmpty, promptHash } from "../../../eval.ts";
import { listRunFolders, openRun, startTimeOf, taskHashesOf } from "../runs/folders.ts";
import { answerKey, indexReviews, newestFirst, type Reviews, readReviews, subjectOf, versionOf } from "./store.ts";

/** Whether a person may be asked in this checker's place. Stored keys depend on the list. */
export const isReviewed = ({ type }: Check) => ["judge", "short_answer", "numeric", "choice"].includes(type);

/** What a check looks for. One that takes no value, such as a pattern or a list of calls, is its own reference. */
export function valuesOf({ type, label, checks, ...settings }: Check): unknown[] {
  const { value, values } = settings;
  if (type === "judge") return [value];
  return checks || "value" in settings || values ? [value ?? [], values ?? []].flat() : [settings];
}

/** The right answer. Beside a checker that a person stands in for, what the others look for is a criterion. */
export function referencesOf({ checker }: Task): unknown[] {
  const checks = flattenCheck(checker);
  const own = checks.some(isReviewed) ? checks.filter(isReviewed) : checks;
  return unique(
    own.flatMap(valuesOf).filter((value) => !isEmpty(value)),
    asText,
  );
}

/** What is asked, what is right, and which parts of the state must show it. */
function questionOf(task: Task): string {
  const parts = unique(flattenCheck(task.checker).flatMap(({ of }) => of ?? []));
  return hash([promptHash(task, null), referencesOf(task).flat().map(asText), ...parts]);
}

/** By version, each task's question. Tasks that differ in their criteria alone are told apart by their ids. */
export const questionsOf = memoize(
  (tasks: RunTask[]): Map<string, string> => {
    const known = tasks.flatMap(({ id, hash: version, definition: task }) =>
      task ? { id, version, question: questionOf(task) } : [],
    );
    const versions = rollup(
      known,
      (own) => new Set(own.map(({ version }) => version)).size,
      ({ question }) => question,
    );
    const keyOf = (question: string, id: string) => (versions.get(question) === 1 ? question : hash([question, id]));
    return new Map(known.map(({ id, version, question }) => [version, keyOf(question, id).slice(0, 12)]));
  },
  { cache: new WeakMap() },
);

const glanceAt = memoize((folder: string) => ({
  versions: taskHashesOf(folder),
  startedAt: Date.parse(startTimeOf(folder)),
}));

/** The stored runs that hold one of these versions of a task and began by that time, newest first. */
export function runsHolding(versions: Iterable<string>, time = Number.POSITIVE_INFINITY): string[] {
  const wanted = [...versions];
  const folders = wanted.length > 0 ? listRunFolders().map((folder) => path.resolve(folder)) : [];
  const holds = (head: ReturnType<typeof glanceAt>) =>
    head.startedAt <= time && wanted.some((version) => head.versions.has(version));
  return folders.filter((folder) => holds(glanceAt(folder))).reverse();
}

const questionsIn = memoize((folder: string) => questionsOf(openRun(folder, noop).tasks));

/** Lines of 0.2.0 and files of results name only a version. A stored run may tell its question. */
function withStoredQuestions(known: Map<string, string>, versions: string[]): Map<string, string> {
  const [questions, open] = [new Map(known), new Set(versions.filter((version) => !known.has(version)))];
  for (const folder of runsHolding(open)) {
    for (const version of open) {
      const question = glanceAt(folder).versions.has(version) && questionsIn(folder).get(version);
      if (question && open.delete(version)) questions.set(version, question);
    }
  }
  return questions;
}

/** Every line of reviews.jsonl that is about an answer of this run, under that answer's key in this run. */
export function historyOf(run: Run, notify?: Notify): Reviews {
  const lines = readReviews(notify);
  const own = new Set(run.tasks.map((task) => versionOf({ task: task.id, task_hash: task.hash })));
  const reviewed = unique(lines.map(({ task }) => task));
  const byAnswer = indexReviews(lines);
  if (reviewed.every((version) => own.has(version))) return byAnswer;
  const told = lines.flatMap(({ task, question }): [string, string][] => (question ? [[task, question]] : []));
  const questions = withStoredQuestions(new Map([...told, ...questionsOf(run.tasks)]), [...reviewed, ...own]);
  const others = new Map<string | undefined, string[]>();
  for (const version of reviewed) {
    if (questions.has(version) && !own.has(version))
      getOrInsertComputed(others, questions.get(version), () => []).push(version);
  }
  const history = new Map([...byAnswer].filter(([, [{ task }]]) => own.has(task)));
  for (const record of [...own].some((version) => others.has(questions.get(version))) ? run.records() : []) {
    const { task, answer } = subjectOf(record);
    const versions = [...(others.get(questions.get(task)) ?? []), task];
    const found = versions.flatMap((version) => byAnswer.get(answerKey(version, record))?.toReversed() ?? []);
    if (found.length > 0) history.set(answer, newestFirst(found));
  }
  return history;
}
