/** For `json_fields`: how often each model gets each field right. */

import { group } from "d3-array";
import { getOrInsertComputed } from "radashi";
import type { TableCell } from "../../../eval.ts";
import { inNaturalOrder, percent } from "../../../eval.ts";
import { leadingTo } from "../../lib/summary-tables.ts";
import { jsonFields } from "../json-fields.ts";
import { factsOfNoAnswer, type Sighting, shareOf, studyOfFacts } from "./facts.ts";

interface FieldRate {
  dataset: string;
  field: string;
  /** By model. */
  rates: Record<string, number | null>;
}

declare module "../../../eval.ts" {
  interface Summary {
    field_rates?: FieldRate[];
  }
}

type Fields = Record<string, boolean>;

/** By field and then by model. A trial with no answer to check has every field wrong. */
function countFields(sightings: Sighting<Fields>[]) {
  const counts = new Map<string, Map<string, { right: number; all: number }>>();
  for (const { model, fact, example } of sightings) {
    for (const field of Object.keys(fact ?? example)) {
      const own = getOrInsertComputed(
        getOrInsertComputed(counts, field, () => new Map()),
        model,
        () => ({ right: 0, all: 0 }),
      );
      own.right += Number(fact?.[field] === true);
      own.all++;
    }
  }
  return inNaturalOrder([...counts], ([field]) => field);
}

export const studyFields = () =>
  studyOfFacts<Fields>(
    "fields",
    (task) => factsOfNoAnswer(task, "json_fields", jsonFields),
    (byDataset, models) => {
      const field_rates = byDataset.flatMap(([dataset, sightings]) =>
        countFields(sightings).map(([field, byModel]) => {
          const rates = models.map((model) => shareOf(byModel.get(model)?.right ?? 0, byModel.get(model)?.all ?? 0));
          return { dataset, field, rates: Object.fromEntries(models.map((model, index) => [model, rates[index]])) };
        }),
      );
      const cell = ({ dataset, field, rates }: FieldRate, model: string): TableCell => {
        const share = rates[model];
        if (share === null) return "–";
        return leadingTo({ model, dataset, field: share < 1 ? field : undefined }, { text: percent(share), share });
      };
      const tables = [...group(field_rates, ({ dataset }) => dataset)].map(([dataset, own]) => ({
        group: "Fields",
        title: `Fields in ${dataset}`,
        note: "The share of trials in which the field was right.",
        head: ["Field", ...models],
        rows: own.map((each) => [each.field, ...models.map((model) => cell(each, model))]),
      }));
      return { fields: { field_rates }, tables };
    },
  );
