/** For `short_answer` on a dataset with few labels: each model's confusion table, with precision and recall. */

import { group, sum } from "d3-array";
import { unique } from "radashi";
import type { Study, Table, TableCell } from "../../../eval.ts";
import { count, inNaturalOrder, listSome, percent } from "../../../eval.ts";
import { leadingTo } from "../../lib/summary-tables.ts";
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

/** An error or a refusal gave no label at all, so it has a column of its own. */
function confusionTable(confusion: Confusion, sightings: Sighting<Label>[]): Table {
  const { dataset, model, labels, counts, precision, recall } = confusion;
  const unanswered = sightings.filter((each) => each.model === model && !each.fact);
  const given = [...labels, "(other)", ...(unanswered.length > 0 ? ["(no answer)"] : [])];
  const rows = labels.map((expected, row) => {
    const none = unanswered.filter(({ example }) => example.expected === expected).length;
    const trials = [...counts[row].with(-1, counts[row][labels.length] - none), none];
    const cells = given.map((read, at): TableCell => {
      const [share, tone] = [trials[at] / sum(trials), at === row ? "good" : "bad"] as const;
      return share ? leadingTo({ model, dataset, expected, read }, { text: String(trials[at]), share, tone }) : "0";
    });
    const rate = (share: number | null, side: string) =>
      share === null ? "–" : leadingTo({ model, dataset, [side]: expected }, percent(share));
    return [expected, ...cells, rate(precision[row], "read"), rate(recall[row], "expected")];
  });
  return {
    group: `Labels in ${dataset}`,
    title: `Labels in ${dataset}: ${model}`,
    note: "Trials, by the expected label (rows) and the answer (columns).",
    head: ["Expected", ...labels, "Other", ...(unanswered.length > 0 ? ["No answer"] : []), "Precision", "Recall"],
    rows,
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
      const tables = confusion.map((each) => confusionTable(each, new Map(byDataset).get(each.dataset) ?? []));
      return { fields: { confusion }, tables };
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
