/** For `short_answer` on a dataset with few labels: each model's confusion table, with precision and recall. */

import { group, sum } from "d3-array";
import { unique } from "radashi";
import type { Study, Table, TableCell } from "../../../eval.ts";
import { count, inNaturalOrder, listSome, percent } from "../../../eval.ts";
import { shortAnswer } from "../short-answer.ts";
import { factsOfNoAnswer, type Sighting, shareOf, studyOfFacts } from "./facts.ts";

const MOST_LABELS = 25;

type Label = { expected: string; read: string | null };

interface Confusion {
  dataset: string;
  model: string;
  labels: string[];
  /** A row for each expected label. Its counts are by the label given, and last for any other answer or none. */
  counts: number[][];
  precision: (number | null)[];
  recall: (number | null)[];
}

declare module "../../../eval.ts" {
  interface Summary {
    confusion?: Confusion[];
  }
}

function confusionOf(dataset: string, model: string, labels: string[], sightings: Sighting<Label>[]): Confusion {
  const counts = labels.map(() => [...labels.map(() => 0), 0]);
  for (const { fact, example } of sightings) {
    const given = fact?.read ? labels.indexOf(fact.read) : -1;
    counts[labels.indexOf((fact ?? example).expected)][given < 0 ? labels.length : given]++;
  }
  const precision = labels.map((_, at) => shareOf(counts[at][at], sum(counts.map((row) => row[at]))));
  return { dataset, model, labels, counts, precision, recall: counts.map((row, at) => shareOf(row[at], sum(row))) };
}

function confusionTable({ dataset, model, labels, counts, precision, recall }: Confusion): Table {
  const cell = (trials: number, row: number, column: number): TableCell =>
    trials === 0
      ? "0"
      : { text: String(trials), share: trials / sum(counts[row]), tone: row === column ? "good" : "bad" };
  return {
    group: `Labels in ${dataset}`,
    title: `Labels in ${dataset}: ${model}`,
    note: "Trials, by the expected label (rows) and the answer (columns).",
    head: ["Expected", ...labels, "Other", "Precision", "Recall"],
    rows: labels.map((label, row) => [
      label,
      ...counts[row].map((trials, column) => cell(trials, row, column)),
      percent(precision[row]),
      percent(recall[row]),
    ]),
  };
}

export const studyLabels = () =>
  studyOfFacts<Label>(
    "label",
    (task) => factsOfNoAnswer(task, "short_answer", shortAnswer),
    (byDataset, models) => {
      const confusion = byDataset.flatMap(([dataset, sightings]) => {
        const labels = inNaturalOrder(
          unique(sightings.map(({ fact, example }) => (fact ?? example).expected)),
          (label) => label,
        );
        // Where no value recurs, they are answers and not labels.
        const tasks = new Set(sightings.map(({ example }) => example)).size;
        if (labels.length < 2 || labels.length > MOST_LABELS || labels.length >= tasks) return [];
        const byModel = group(sightings, ({ model }) => model);
        return models
          .filter((model) => byModel.has(model))
          .map((model) => confusionOf(dataset, model, labels, byModel.get(model) ?? []));
      });
      return { fields: { confusion }, tables: confusion.map(confusionTable) };
    },
  );

/** Says when `exact` has failed answers that are right but for their decoration. */
export function studyDecoration(): Study {
  const byModel = new Map<string, number>();
  return {
    add({ model, passed, facts, checks = [] }) {
      const isSoleFault = checks.filter((check) => !check.passed).length <= 1;
      if (passed === false && facts?.decorated && isSoleFault) byModel.set(model, (byModel.get(model) ?? 0) + 1);
    },
    conclude() {
      const who = listSome(
        inNaturalOrder([...byModel], ([model]) => model).map(([model, answers]) => `${model} (${answers})`),
        15,
      );
      const cause = `exact failed ${count(sum([...byModel.values()]), "answer")} only for decoration, such as case, bold or a full stop`;
      return { warnings: who ? [`${cause}: ${who}. The checker short_answer would pass them.`] : [] };
    },
  };
}
