/** The part of runs that can be public. */

import fs from "node:fs";
import path from "node:path";
import {
  type Command,
  categoryTable,
  count,
  describeRate,
  digest,
  EXIT,
  InputError,
  jsonPieces,
  listRunFolders,
  listSome,
  METHOD,
  markdownReport,
  markdownTable,
  markdownText,
  type Plugins,
  parseOptions,
  perThousand,
  printable,
  publicPage,
  type Report,
  type Run,
  rankingTable,
  sumKnown,
  summarize,
  type TrialRecord,
  terminalReport,
  usageTable,
  withRows,
  writeFile,
} from "../eval.ts";
import { yaml } from "./inputs/benchmark-file.ts";
import { mergeRuns } from "./runs/merging.ts";
import { findAnyRun } from "./runs/results-files.ts";

/** A run without its simulated models and judges, and without anything that a model or checker wrote. */
function publicPart(run: Run): Run {
  const contestants = run.info.contestants.filter(({ simulated }) => !simulated);
  function* records(): Generator<TrialRecord> {
    for (const record of run.records()) {
      if (!contestants.some(({ name }) => name === record.model)) continue;
      const real = Object.entries(record.rubric ?? {}).filter(([, { simulated }]) => !simulated);
      const rubric =
        real.length > 0 ? Object.fromEntries(real.map(([judge, each]) => [judge, { ...each, rationale: null }])) : null;
      const judge_cost_usd = sumKnown(real.map(([, { cost_usd }]) => cost_usd));
      yield { ...record, rubric, judge_cost_usd, error: null, cached: false };
    }
  }
  return { ...run, info: { ...run.info, contestants }, records };
}

async function summarizeLeaderboard(runs: Run[], plugins: Plugins, bar?: number): Promise<Report> {
  const real = runs.map(publicPart).filter(({ info }) => info.contestants.length > 0);
  if (real.length === 0) {
    throw new InputError("no run has a real model. Simulated models are left out of a leaderboard.");
  }
  const merged = mergeRuns(real);
  const goals = merged.info.contestants.map(({ name }) => ({ model: name, trials: 1 }));
  const report = await summarize({ ...merged, goals }, plugins, { bar, isPublic: true });
  const { summary } = report;
  const tasks = summary.tasks.map(({ id, category, cells }) => ({
    id,
    category,
    criteria: undefined,
    cells: cells.map((cell) => cell && { ...cell, rubric: undefined }),
  }));
  const lacking = tasks.filter(({ cells }) => cells.includes(null)).map(({ id }) => id);
  const fix = `Not every model has run ${listSome(lacking)}. Run them, or name the runs that should count.`;
  return {
    ...report,
    summary: { ...summary, tasks, warnings: lacking.length > 0 ? [...summary.warnings, fix] : summary.warnings },
  };
}

/** An Open Knowledge Format 0.2 bundle, as file names and their text. */
function okfBundle(report: Report): [string, string][] {
  const { summary } = report;
  const concept = (type: string, title: string, description: string, body: string) => {
    const frontMatter = yaml().stringify({ type, title, description }, { lineWidth: 0 });
    return { title, description, text: `---\n${frontMatter}---\n\n# ${markdownText(title)}\n\n${body}\n` };
  };
  const tables = withRows([rankingTable(report), usageTable(summary), categoryTable(summary)]);
  const models = summary.models.map((model, index) => {
    const work = `${count(model.tasks, "task")} at ${perThousand(model.cost_per_trial_usd)} per 1,000 trials`;
    const description = `Passes ${describeRate(model)} on ${work}${model.missing > 0 ? "; partial, unranked" : ""}.`;
    const body = tables.map((table) => markdownTable({ ...table, rows: [table.rows[index]] })).join("\n\n");
    const slug = model.name
      .toLowerCase()
      .replace(/[^a-z\d.]+/g, "-")
      .slice(0, 80);
    const file = `model-${slug === model.name ? slug : `${slug}-${digest(model.name).slice(0, 6)}`}.md`;
    return { file, ...concept("Model", printable(model.name), description, body) };
  });
  const method = {
    file: "method.md",
    ...concept("Method", "Method", "How the figures are computed.", METHOD.join("\n\n")),
  };
  const link = ({ title, file, description }: typeof method) =>
    `* [${markdownText(title)}](${file}) - ${markdownText(description)}`;
  const lists = `# Models\n\n${models.map(link).join("\n")}\n\n# Method\n\n${link(method)}`;
  const index = `---\nokf_version: "0.2"\n---\n\n${lists}\n`;
  return [["index.md", index], ...[...models, method].map(({ file, text }): [string, string] => [file, text])];
}

function writeLeaderboard(folder: string, report: Report): void {
  const { summary } = report;
  const at = (...names: string[]) => path.join(folder, ...names);
  const isOurs = fs.existsSync(at("okf", "index.md"));
  const inTheWay = ["README.md", "summary.json", "index.html"].find((name) => !isOurs && fs.existsSync(at(name)));
  if (inTheWay) throw new InputError(`--out: ${at(inTheWay)} is not a leaderboard's, and would be overwritten`);
  const bundle = okfBundle(report);
  for (const name of isOurs ? fs.readdirSync(at("okf")) : []) {
    if (/^model-.*\.md$/.test(name)) fs.rmSync(at("okf", name));
  }
  for (const [name, text] of bundle) writeFile(at("okf", name), text);
  writeFile(at("README.md"), markdownReport(report, "Leaderboard", `Newest run: ${summary.started_at.slice(0, 10)}.`));
  writeFile(at("summary.json"), jsonPieces(summary));
  writeFile(at("index.html"), publicPage(report, "Leaderboard"));
}

export const leaderboardCommand: Command["action"] = async (
  names,
  { out = "leaderboard", ...flags },
  { plugins, print, notify },
) => {
  const runs = (names.length > 0 ? names : listRunFolders()).map((name) => findAnyRun(name, notify));
  const report = await summarizeLeaderboard(runs, plugins, parseOptions(flags, plugins).bar);
  writeLeaderboard(String(out), report);
  await print(`${terminalReport(report)}Leaderboard: ${printable(path.join(String(out), "README.md"))}\n`);
  return EXIT.done;
};
