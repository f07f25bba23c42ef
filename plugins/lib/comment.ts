/** A report that fits a pull request's comment: the decision, what changed, and the first few failures. */

import type { Report, Table } from "../../eval.ts";
import { clip, inNaturalOrder, markdownTable, markdownText } from "../../eval.ts";
import { reasonFor, withCommas } from "./wording.ts";

const MOST_FAILURES = 5;
const MOST_ROWS = 8;

/** Those that a baseline or a switch has brought, if there is either. Otherwise the pick's, or the best model's. */
function failuresToShow({ summary: { baseline, switching, pick, models, tasks } }: Report) {
  if (baseline)
    return { title: "New failures", wanted: new Map(baseline.models.map((each) => [each.name, each.newly_failing])) };
  if (switching?.lost.length) return { title: "Lost by the switch", wanted: new Map([[switching.to, switching.lost]]) };
  return { title: "Failures", wanted: new Map([[pick ?? models[0]?.name, tasks.map(({ id }) => id)]]) };
}

function failureTable(report: Report): Table {
  const { title, wanted } = failuresToShow(report);
  const [isFailure, ids] = [report.failureTest(), new Map([...wanted].map(([model, own]) => [model, new Set(own)]))];
  const rows: string[][] = [];
  for (const record of report.run.records()) {
    if (isFailure(record) && ids.get(record.model)?.delete(record.task))
      rows.push([record.task, record.model, clip(reasonFor(record), 160)]);
  }
  return firstRows(
    { title, head: ["Task", "Model", "Why"], rows: inNaturalOrder(rows, ([task]) => task) },
    MOST_FAILURES,
  );
}

function firstRows(table: Table, most: number): Table {
  const note = table.rows.length > most ? `The first ${most} of ${withCommas(table.rows.length)}.` : undefined;
  return { ...table, note, rows: table.rows.slice(0, most) };
}

export function commentOn(report: Report): string {
  const { summary, findings } = report;
  const changes = report.with({ findings: findings.filter(({ isChange }) => isChange) }).tables();
  const tables = [...(changes.length > 0 ? changes : [firstRows(report.ranking(), MOST_ROWS)]), failureTable(report)];
  const alarms = [
    ...summary.failed_gates.map((gate) => `Gate failed: ${gate}`),
    ...(summary.incomplete ? ["The run is incomplete."] : []),
  ];
  const parts = [
    `**${markdownText(summary.decision)}**`,
    alarms.map((alarm) => `- ${markdownText(alarm)}`).join("\n"),
    ...tables.filter(({ rows }) => rows.length > 0).map((table) => `#${markdownTable(table)}`),
  ];
  return `${parts.filter(Boolean).join("\n\n")}\n`;
}

declare module "../../eval.ts" {
  interface Findings {
    /** Its tables say what changed. */
    isChange?: boolean;
  }
}
