/** A board's folder: where it may be, one writer at a time, and what git says has left it. */

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { displayPath, InputError, listFolder, type Notify, RUNS } from "../../../eval.ts";
import { isAlive } from "../../lib/runs/heartbeat.ts";
import { concealed, type Model } from "./board.ts";
import { RESULTS_FOLDER, resultsFileOf, SETTINGS_FILE } from "./store.ts";

/** After that, the number in a draft's name may be another process's. */
const LONGEST_TURN_MS = 10 * 60_000;

export function checkIsFree(folder: string): void {
  const [top] = displayPath(folder).toLowerCase().split("/");
  if (top === "tasks" || top === RUNS) throw new InputError(`--out: ${top}/ is for your ${top}. Name another folder.`);
  const files = ["README.md", "summary.json", "index.html", "okf"].map((name) => path.join(folder, name));
  const inTheWay = files.find((file) => fs.existsSync(file));
  if (!inTheWay) return;
  const fix = "Pass --out with another folder or, if it is one, restore its files from git.";
  throw new InputError(`${inTheWay}: would be overwritten, and ${folder} is not a leaderboard. ${fix}`);
}

/** Whether another process has a draft here. Those of a killed one are deleted. */
function hasOtherWriter(folder: string): boolean {
  const places = ["", RESULTS_FOLDER, "okf"].map((name) => path.join(folder, name));
  const files = places.flatMap((place) => listFolder(place).map((name) => path.join(place, name)));
  return files.some((file) => {
    const pid = Number(/\.(?:jsonl?|md|html|lock)\.(\d+)\.tmp$/.exec(file)?.[1]);
    if (!pid || pid === process.pid) return false;
    if (isAlive(pid, file, LONGEST_TURN_MS)) return true;
    fs.rmSync(file, { force: true });
    return false;
  });
}

/** Each writer leaves a mark and then looks for others, so two can both step back but never both go on. */
export async function inTurn<Result>(folder: string, notify: Notify, work: () => Promise<Result>): Promise<Result> {
  const [isNew, mark] = [!fs.existsSync(folder), path.join(folder, `board.lock.${process.pid}.tmp`)];
  try {
    for (;;) {
      fs.mkdirSync(folder, { recursive: true });
      fs.writeFileSync(mark, "");
      if (!hasOtherWriter(folder)) return await work();
      fs.rmSync(mark);
      notify(`Waiting for another command that writes ${folder}.`);
      await sleep(50 + Math.random() * 200);
    }
  } finally {
    fs.rmSync(mark, { force: true });
    if (isNew && listFolder(folder).length === 0) fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** When a commit, such as a revert, last took a model's file away. 0 if none did, or if `--remove` has charge of it. */
export function revertedAt(folder: string, model: Model): number {
  const lastCommit = (filter: string, file: string) =>
    Number(spawnSync("git", ["log", "-1", "--format=%ct", filter, "--", file], { cwd: folder }).stdout);
  const deleted = lastCommit("--diff-filter=D", resultsFileOf(model));
  return deleted > lastCommit(`-S${concealed(model).name}`, SETTINGS_FILE) ? (deleted + 1) * 1000 : 0;
}
