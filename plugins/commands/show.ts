/** The `show` command. */

import { pick } from "radashi";
import type { Command, Dict, Report, Run, Terminal } from "../../eval.ts";
import { clip, failureTest, parseOptions, printReport, reasonFor, summarize } from "../../eval.ts";
import { mergeRuns } from "../lib/runs/merging.ts";
import { findAnyRun } from "../lib/runs/results-files.ts";

/** The runs as one report, by their own bar unless another is given. */
export function reportOn(runs: Run[], flags: Dict, { plugins, notify }: Terminal): Promise<Report> {
  return summarize(mergeRuns(runs), plugins, { ...parseOptions(flags, plugins), notify });
}

function listFailures(run: Run) {
  const isFailure = failureTest(run);
  const failures = [];
  for (const record of run.records()) {
    if (isFailure(record))
      failures.push({ ...pick(record, ["task", "model", "trial", "status"]), why: clip(reasonFor(record), 200) });
  }
  return failures;
}

function withFailures(report: Report): Report {
  const failures = listFailures(report.run);
  const table = {
    title: "Failures",
    note: failures.length === 0 ? "None." : undefined,
    head: ["Task", "Model", "Trial", "Status", "Why"],
    rows: failures.map((failure) => Object.values(failure).map(String)),
    isBrief: true,
  };
  return { ...report, summary: Object.assign({ failures }, report.summary), tables: [...report.tables, table] };
}

export const showCommand: Command["action"] = async (names, { json, failures, ...flags }, terminal) => {
  const runs = (names.length > 0 ? names : ["latest"]).map((name) => findAnyRun(name, terminal.notify));
  const report = await reportOn(runs, flags, terminal);
  return printReport(terminal, failures ? withFailures(report) : report, json === true);
};
