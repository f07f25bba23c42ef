/** The `show` command. */

import { pick } from "radashi";
import type { Command, Report } from "../../eval.ts";
import { clip } from "../../eval.ts";
import { reportOnRuns } from "../lib/runs/merging.ts";
import { findAnyRun } from "../lib/runs/results-files.ts";
import { reasonFor } from "../lib/wording.ts";

function listFailures(report: Report) {
  const isFailure = report.failureTest();
  const failures = [];
  for (const record of report.run.records()) {
    if (isFailure(record))
      failures.push({ ...pick(record, ["task", "model", "trial", "status"]), why: clip(reasonFor(record), 200) });
  }
  return failures;
}

function withFailures(report: Report): Report {
  const failures = listFailures(report);
  const table = {
    title: "Failures",
    head: ["Task", "Model", "Trial", "Status", "Why"],
    rows:
      failures.length > 0 ? failures.map((failure) => Object.values(failure).map(String)) : [["None.", "", "", "", ""]],
    isBrief: true,
  };
  return report.with({
    summary: Object.assign({ failures }, report.summary),
    findings: [...report.findings, { tables: [table] }],
  });
}

export const showCommand: Command["action"] = async (names, { json, failures, ...flags }, terminal) => {
  const runs = (names.length > 0 ? names : ["latest"]).map((name) => findAnyRun(name, terminal.notify));
  const report = await reportOnRuns(runs, flags, terminal);
  return terminal.printReport(failures ? withFailures(report) : report, json === true);
};
