/** The files that visitors read. They are drawn from a board's report alone, so a merge can leave anything in them. */

import yaml from "yaml";
import type { ModelSummary, Report, Summary, Table } from "../../../eval.ts";
import {
  count,
  describeRate,
  inNaturalOrder,
  markdownReport,
  markdownTable,
  markdownText,
  perThousand,
  printable,
  reportPage,
} from "../../../eval.ts";
import { isRanked } from "../../lib/runs/coverage.ts";
import { categoryTable, gridTable, usageTable } from "../../lib/summary-tables.ts";
import { describeDates } from "./report.ts";
import type { Row } from "./rows.ts";
import { type Files, fileNameOf } from "./store.ts";

const TITLE = "Leaderboard";

/** Its columns go by name, or a change of rank would rewrite every line. */
function taskTable(report: Report, rows: Row[]): Table {
  const { summary } = report;
  const order = inNaturalOrder([...summary.models.keys()], (index) => summary.models[index].name);
  const models = order.map((index) => summary.models[index]);
  const tasks = summary.tasks.map((task) => ({ ...task, cells: order.map((index) => task.cells[index]) }));
  const table = gridTable(report.with({ summary: { ...summary, models, tasks } }));
  const mark = ([id, ...cells]: Table["rows"][number]) => [
    id,
    ...cells.map((cell, index) => (rows[index].outdated.has(String(id)) ? "out of date" : cell)),
  ];
  return { ...table, rows: table.rows.map(mark) };
}

function readme(report: Report, rows: Row[]): string {
  const findings = [...report.findings, { tables: [taskTable(report, rows)] }];
  const shown = report.with({ summary: { ...report.summary, tasks: [] }, findings });
  return markdownReport(shown, { title: TITLE, footer: describeDates(rows) });
}

/** A line for each model, and one for each other field, since their lists follow the order of the ranks. */
function summaryFile({ models, ...rest }: Summary): string {
  const fields = Object.entries(rest).map(([key, value]) => `  "${key}": ${JSON.stringify(value ?? null)},\n`);
  const lines = models.map((model) => `    ${JSON.stringify(model)}`);
  return `{\n${fields.join("")}  "models": [\n${lines.join(",\n")}\n  ]\n}\n`;
}

function describeModel(model: ModelSummary): string {
  const work = `${count(model.tasks, "task")} at ${perThousand(model.cost_per_trial_usd)} per 1,000 trials`;
  const marks = { listed: "", unlisted: " It is not in today's list.", changed: " Its settings have changed since." };
  const standing = model.stopped_early ? `stopped early: ${model.stopped_early}` : "partial, unranked";
  const errors = model.errors > 0 ? `, with ${count(model.errors, "error")}` : "";
  const figures = isRanked(model) ? `Passes ${describeRate(model)} on ${work}${errors}.` : `Has ${work}; ${standing}.`;
  return figures + marks[model.listing ?? "listed"];
}

/** An Open Knowledge Format 0.2 bundle. */
function okfBundle(report: Report): [string, string][] {
  const { summary } = report;
  const concept = (file: string, type: string, title: string, description: string, body: string) => {
    const frontMatter = yaml.stringify({ type, title, description }, { lineWidth: 0 });
    const link = `* [${markdownText(title)}](${file}) - ${markdownText(description)}`;
    return { file, link, text: `---\n${frontMatter}---\n\n# ${markdownText(title)}\n\n${body}\n` };
  };
  const tables = [report.ranking(), usageTable(report), categoryTable(report)].filter(({ rows }) => rows.length > 0);
  const models = summary.models.map((model, index) => {
    const body = tables.map((table) => markdownTable({ ...table, rows: [table.rows[index]] })).join("\n\n");
    return concept(`model-${fileNameOf(model.name)}.md`, "Model", printable(model.name), describeModel(model), body);
  });
  const paragraphs = report.all("method");
  const method = concept("method.md", "Method", "Method", "How the figures are computed.", paragraphs.join("\n\n"));
  const lists = `# Models\n\n${models.map(({ link }) => link).join("\n")}\n\n# Method\n\n${method.link}`;
  const index = { file: "index.md", text: `---\nokf_version: "0.2"\n---\n\n${lists}\n` };
  return [index, ...models, method].map(({ file, text }) => [`okf/${file}`, text]);
}

export function drawBoard(report: Report, rows: Row[]): Files {
  return new Map([
    ["README.md", readme(report, rows)],
    ["summary.json", summaryFile(report.summary)],
    ["index.html", reportPage(report, { isPublic: true, title: TITLE })],
    ...okfBundle(report),
  ]);
}
