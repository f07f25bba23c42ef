/** Tasks worth a look, and the verdicts that a rescore changed. */

import { pick } from "radashi";
import type { CellSummary, Run, Study, SummaryOptions, Table, TableCell } from "../../eval.ts";
import { clip, count, listSome, quote, rubricMean } from "../../eval.ts";
import type { Change } from "../lib/runs/origins.ts";
import type { Suspect } from "../lib/suspects.ts";
import { Suspects } from "../lib/suspects.ts";
import { taskList } from "../lib/wording.ts";

declare module "../../eval.ts" {
  interface Summary {
    notable_tasks: Record<keyof typeof REASONS, string[]> & { passed_by_all: number };
    changes?: Change[];
  }
}

const REASONS = {
  failed_by_all: "Failed by every model",
  failed_yet_judged_well: "Failed by the checker, yet judged 8 or more",
  flaky: "Flaky between trials",
};

function changesTable(changes: Change[]): Table {
  const word = (passed: boolean | null, status: string) => (passed === null ? status : passed ? "pass" : "fail");
  const rows = changes.map(({ task, model, trial, was, now, was_status, now_status, detail }) => [
    { text: task, tasks: [task], answers: [{ model, trial }] },
    model,
    String(trial),
    word(was, was_status),
    word(now, now_status),
    clip(detail ?? "", 100),
  ]);
  return { title: "Changed verdicts", head: ["Task", "Model", "Trial", "Was", "Now", "Why"], rows, isBrief: true };
}

export const studyChanges = ({ info: { changes } }: Run): Study | undefined =>
  changes && { conclude: () => ({ fields: { changes }, tables: [changesTable(changes)] }) };

const MOST_SUSPECTS = 25;

const suspectRow = ({ task, expected, answer, models, answered }: Suspect): TableCell[] => [
  `${models.length} of ${answered} models answer ${quote(answer)}${expected && `; the label is ${quote(expected)}`}`,
  taskList([task]),
];

const noteOn = ({ length }: Suspect[]) =>
  `${count(length, "label")} may be wrong. "export --format suspects" lists ${length > 1 ? "them all" : "it"}.`;

export function studyNotableTasks({ tasks }: Run, { isPublic }: SummaryOptions): Study {
  const labels = new Suspects();
  const judgedWell = new Map<string, { model: string; trial: number }>();
  const failures = ({ scored, passed, errors }: CellSummary) => scored - passed - errors; // An outage says nothing of a task.
  const isFlaky = (cell?: CellSummary) => cell && cell.passed > 0 && failures(cell) > 0;
  return {
    add(record, task) {
      if (!isPublic) labels.add(record, task);
      if (record.status === "fail" && (rubricMean(record) ?? 0) >= 8)
        judgedWell.set(record.task, pick(record, ["model", "trial"]));
    },
    conclude(ranking) {
      const hasFullModel = ranking.some(({ model }) => !model.stopped_early);
      // A model that a search stopped has a say on the tasks that it answered.
      const cellsOf = (id: string) =>
        ranking.flatMap(({ model, tally }) => tally.cells.get(id) ?? (model.stopped_early ? [] : [undefined]));
      const where = (holds: (cells: (CellSummary | undefined)[]) => boolean) =>
        tasks.map(({ id }) => id).filter((id) => hasFullModel && holds(cellsOf(id)));
      const notable = {
        failed_by_all: where(
          (cells) => cells.length > 1 && cells.every((cell) => cell?.passed === 0 && failures(cell) > 0),
        ),
        failed_yet_judged_well: tasks.map(({ id }) => id).filter((id) => judgedWell.has(id)),
        flaky: where((cells) => cells.some(isFlaky)),
        passed_by_all: where((cells) => cells.every((cell) => cell?.scored && cell.passed === cell.scored)).length,
      };
      const flakyOn = (id: string) => ranking.filter(({ tally }) => isFlaky(tally.cells.get(id)))[0].model.name;
      const answers = {
        failed_by_all: undefined,
        failed_yet_judged_well: notable.failed_yet_judged_well.flatMap((id) => judgedWell.get(id) ?? []),
        flaky: notable.flaky.map((id) => ({ model: flakyOn(id) })),
      };
      const lists = (Object.entries(REASONS) as [keyof typeof REASONS, string][]).filter(
        ([key]) => notable[key].length > 0,
      );
      const suspects = labels.among(tasks);
      const rows = [
        ...suspects.slice(0, MOST_SUSPECTS).map(suspectRow),
        ...lists.map(([key, reason]) => [
          reason,
          { text: listSome(notable[key], 20), tasks: notable[key], answers: answers[key] },
        ]),
        ["Passed by every model", count(notable.passed_by_all, "task")],
      ];
      return {
        fields: { notable_tasks: notable, suspects },
        tables: [
          {
            title: "Tasks worth a look",
            note: suspects.length > 0 ? noteOn(suspects) : undefined,
            head: ["Why", "Tasks"],
            rows,
          },
        ],
      };
    },
  };
}
