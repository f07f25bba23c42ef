/** The rubric scores of each task, by criterion, with the reason for the lowest. */

import { getOrInsertComputed } from "radashi";
import type { Ranked, Report, Run, Study, Table, TaskSummary } from "../../eval.ts";
import { clip, fixed, impartialJudgements, mean } from "../../eval.ts";

declare module "../../eval.ts" {
  interface TaskSummary {
    criteria?: string[];
  }
  interface CellSummary {
    rubric?: { mean: number | null; by_criterion: (number | null)[]; lowest_rationale: string | null };
  }
}

/** One model's judgements on one task. */
type Judged = { scores: number[][]; lowest: ReturnType<typeof impartialJudgements>[number] };

function criteriaTable({ summary: { tasks, models } }: Report): Table {
  const rows = tasks.flatMap(({ id, criteria = [], cells }) => {
    const indexes = [...(cells.find((cell) => cell?.rubric)?.rubric?.by_criterion.keys() ?? [])];
    const scoresOf = (at: number) => cells.map((cell) => fixed(cell?.rubric?.by_criterion[at], 1));
    return indexes.map((at) => [id, criteria[at] ?? `${at + 1}`, ...scoresOf(at)]);
  });
  return {
    title: "Scores by criterion",
    head: ["Task", "Criterion", ...models.map(({ name }) => name)],
    rows,
    place: "text",
  };
}

function rationaleTable({ summary: { tasks, models } }: Report): Table {
  const rows = tasks.flatMap(({ id, cells }) =>
    cells.flatMap((cell, at) => {
      const { mean: score, lowest_rationale } = cell?.rubric ?? {};
      return cell?.rubric ? [[id, models[at].name, fixed(score, 1), clip(lowest_rationale ?? "", 400)]] : [];
    }),
  );
  return {
    title: "Rationales",
    head: ["Task", "Model", "Rubric", "Rationale of the lowest score"],
    rows,
    place: "text",
  };
}

export function studyRubrics(run: Run): Study {
  const byTask = new Map<string, Map<string, Judged>>();
  const withRubric = (task: TaskSummary, at: number, ranking: Ranked[]): TaskSummary => {
    const byModel = byTask.get(task.id);
    if (!byModel) return task;
    const cells = ranking.map(({ model, tally }, index) => {
      const [cell, judged] = [task.cells[index], byModel.get(model.name)];
      if (!cell || !judged) return cell;
      const by_criterion = judged.scores[0].map((_, each) =>
        mean(judged.scores.flatMap((scores) => scores[each] ?? [])),
      );
      const overall = mean(tally.cells.get(task.id)?.rubricMeans ?? []);
      return { ...cell, rubric: { mean: overall, by_criterion, lowest_rationale: judged.lowest.rationale } };
    });
    return { ...task, criteria: run.tasks[at].definition?.rubric?.criteria ?? [], cells };
  };
  return {
    add(record) {
      for (const judgement of impartialJudgements(record)) {
        const byModel = getOrInsertComputed(byTask, record.task, () => new Map<string, Judged>());
        const judged = getOrInsertComputed(byModel, record.model, (): Judged => ({ scores: [], lowest: judgement }));
        judged.scores.push(judgement.scores ?? []);
        if (Number(judgement.score) < Number(judged.lowest.score)) judged.lowest = judgement;
      }
    },
    conclude(ranking, { summary }) {
      const tasks = summary.tasks.map((task, at) => withRubric(task, at, ranking));
      return { fields: { tasks }, tables: [criteriaTable, rationaleTable] };
    },
  };
}
