/** The `show` command. */

import { pick } from "radashi";
import type { Command, Report, Run } from "../../eval.ts";
import { clip, failureTest, printReport } from "../../eval.ts";
import { reportOnRuns } from "../lib/runs/merging.ts";
import { findAnyRun } from "../lib/runs/results-files.ts";
import { reasonFor } from "../lib/wording.ts";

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
    head: ["Task", "Model", "Trial", "Status", "Why"],
    rows:
      failures.length > 0 ? failures.map((failure) => Object.values(failure).map(String)) : [["None.", "", "", "", ""]],
    isBrief: true,
  };
  return {
    ...report,
    summary: Object.assign({ failures }, report.summary),
    findings: [...report.findings, { tables: [table] }],
  };
}

export const showCommand: Command["action"] = async (names, { json, failures, ...flags }, terminal) => {
  const runs = (names.length > 0 ? names : ["latest"]).map((name) => findAnyRun(name, terminal.notify));
  const report = await reportOnRuns(runs, flags, terminal);
  return printReport(terminal, failures ? withFailures(report) : report, json === true);
};
