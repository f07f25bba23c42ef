/** Each judge's mean rubric score for each model, which shows a judge that favours its own kind. */

import { getOrInsertComputed, unique } from "radashi";
import type { Study, Summary, Table } from "../../eval.ts";
import { asText, fixed, inNaturalOrder, mean } from "../../eval.ts";

declare module "../../eval.ts" {
  interface Summary {
    judge_bias: { judge: string; model: string; mean: number | null; judgements: number; self: boolean }[];
  }
}

function biasTable(judge_bias: Summary["judge_bias"], models: string[]): Table {
  const judges = unique(judge_bias.map(({ judge }) => judge)).sort();
  const cell = (model: string, judge: string) => {
    const entry = judge_bias.find((each) => each.model === model && each.judge === judge);
    return fixed(entry?.mean, 1, entry?.self ? " (self)" : "");
  };
  return {
    title: "Judge bias",
    note: "Each judge's mean score for each model, from 1 to 10. A model's score of itself is not in its rubric mean.",
    head: ["Model", ...judges],
    rows: judges.length > 0 ? models.map((name) => [name, ...judges.map((judge) => cell(name, judge))]) : [],
  };
}

export function studyJudgeBias(): Study {
  const byModel = new Map<string, Map<string, { scores: number[]; self: boolean }>>();
  return {
    add({ rubric, model }) {
      for (const [judge, { score, self = judge === model }] of Object.entries(rubric ?? {})) {
        if (score !== null)
          getOrInsertComputed(
            getOrInsertComputed(byModel, model, () => new Map()),
            judge,
            () => ({ scores: [] as number[], self }),
          ).scores.push(score);
      }
    },
    conclude(ranking) {
      const models = ranking.filter(({ model }) => !model.stopped_early).map(({ model }) => model.name);
      const judge_bias = models.flatMap((model) =>
        inNaturalOrder([...(byModel.get(model) ?? [])], ([judge]) => judge).map(([judge, { scores, self }]) => ({
          judge,
          model,
          mean: mean(scores),
          judgements: scores.length,
          self,
        })),
      );
      const panels = unique(Array.from(byModel.values(), (judges) => asText([...judges.keys()].sort())));
      const warnings =
        panels.length > 1 ? ["The models had different judges, so their rubric means are not comparable."] : [];
      return { fields: { judge_bias }, tables: [biasTable(judge_bias, models)], warnings };
    },
  };
}
