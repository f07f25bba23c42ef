/** Gathers one kind of fact from the records, for the studies that count them. */

import { group } from "d3-array";
import { getOrInsertComputed } from "radashi";
import type { Checker, Dict, Findings, RunTask, Study, Verdict } from "../../../eval.ts";
import { flattenCheck, inNaturalOrder, isScored, newAnswer, tidy } from "../../../eval.ts";

export interface Sighting<Fact> {
  model: string;
  /** What the checker found. A trial that counts but was never checked, such as a refusal, has none. */
  fact?: Fact;
  /** What it finds in some answer to the same task, which tells what was wanted. */
  example: Fact;
}

/** The rows of a dataset belong together, and other tasks go by their category. */
const groupOf = ({ id, category }: RunTask) => (id.includes("/") ? id.slice(0, id.indexOf("/")) : category);

/** What a task's check of that type finds in an empty answer, which tells what it wants. */
export function factsOfNoAnswer({ definition }: RunTask, type: string, checker: Checker): Dict | undefined {
  const check = flattenCheck(definition?.checker).find((each) => each.type === type);
  return check && (checker.run(check, newAnswer({}), { checkers: {}, sandbox: true }) as Verdict).facts;
}

/** A study that hands `conclude` each dataset's sightings, of the models that have a score. */
export function studyOfFacts<Fact>(
  name: string,
  ifUnchecked: (task: RunTask) => Dict | undefined,
  conclude: (byDataset: [string, Sighting<Fact>[]][], models: string[]) => Findings,
): Study {
  const trials: { model: string; task: RunTask; fact?: Fact }[] = [];
  const examples = new Map<RunTask, Fact | undefined>();
  return {
    add(record, task) {
      const fact = record.facts?.[name] as Fact | undefined;
      if (fact) examples.set(task, fact);
      if (fact || (isScored(record, task) && !record.passed)) trials.push({ model: record.model, task, fact });
    },
    conclude(ranking) {
      const models = ranking
        .filter(({ model }) => !model.stopped_early && model.errors < model.trials)
        .map(({ model }) => model.name);
      for (const { task } of trials)
        getOrInsertComputed(examples, task, () => ifUnchecked(task)?.[name] as Fact | undefined);
      const seen = trials.filter(({ task, model }) => examples.get(task) && models.includes(model));
      const byDataset = inNaturalOrder([...group(seen, ({ task }) => groupOf(task))], ([dataset]) => dataset);
      const sighting = ({ model, task, fact }: (typeof trials)[number]) => ({
        model,
        fact,
        example: examples.get(task) as Fact,
      });
      return seen.length > 0
        ? conclude(
            byDataset.map(([dataset, own]) => [dataset, own.map(sighting)]),
            models,
          )
        : {};
    },
  };
}

export const shareOf = (part: number, whole: number) => (whole > 0 ? tidy(part / whole) : null);
