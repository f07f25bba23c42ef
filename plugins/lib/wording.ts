/** Phrases that several reports and commands share. */

import path from "node:path";
import type { Run, TableCell, TrialRecord } from "../../eval.ts";
import { listSome, money, PROGRAM } from "../../eval.ts";
import { isRunFolder } from "./runs/folders.ts";

export const withCommas = (whole: number) => whole.toLocaleString("en-US");

export const labelled = ({ name, simulated }: { name: string; simulated: boolean }) =>
  simulated ? `${name} (simulated)` : name;

/** A command to suggest, with the run's id if it is a run of this workspace. */
export function commandFor({ info, locations }: Run, command: string): string | undefined {
  return locations.length === 1 && isRunFolder(locations[0]) ? `\`${PROGRAM} ${command} ${info.run_id}\`` : undefined;
}

export const shellWord = (text: string) => (/^[\w@/.:+,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Also for merged runs, which are reviewed together. An export holds no prompts, so its own run must be named. */
export function commandOn(run: Run, command: string): string {
  const names = run.locations.every(isRunFolder) ? run.locations.map((folder) => path.basename(folder)) : ["RUN"];
  return commandFor(run, command) ?? `\`${PROGRAM} ${command} ${names.join(" ")}\``;
}

/** A cell that names tasks. The page links to each, and to that model's answer. */
export const taskList = (tasks: string[], model?: string): TableCell => ({
  text: listSome(tasks) || "none",
  tasks,
  model,
});

export const reasonFor = (record: TrialRecord) => record.error ?? record.check_detail ?? record.status;

/** A large sum has no use for its cents. */
export const dollars = (usd: number | null) =>
  usd !== null && usd >= 100 ? `$${withCommas(Math.round(usd))}` : money(usd);
export const signedDollars = (usd: number | null) =>
  usd ? `${usd > 0 ? "+" : "-"}${dollars(Math.abs(usd))}` : dollars(usd);
