/** Tells a run in progress from one that was killed: while it runs, a file holds its process id and is kept fresh. */

import fs from "node:fs";
import path from "node:path";
import type { Plan } from "../../../eval.ts";
import { readLines, writeFile } from "../../../eval.ts";

const BEAT_S = 2;
const heartbeatOf = (folder: string) => path.join(folder, "running");

export const withHeartbeat = (plan: Plan): Plan => ({
  ...plan,
  perform(runner) {
    const file = heartbeatOf(runner.run.locations[0]);
    const beat = () => runner.storeOrHalt(() => writeFile(file, String(process.pid)));
    const timer = setInterval(beat, BEAT_S * 1000).unref();
    beat();
    return plan.perform(runner).finally(() => {
      clearInterval(timer);
      fs.rmSync(file, { force: true });
    });
  },
});

/** Whether that process still runs, and has touched its file within that time. */
export function isAlive(pid: number, file: string, withinMs: number): boolean {
  try {
    return Date.now() - fs.statSync(file).mtimeMs < withinMs && process.kill(pid, 0);
  } catch {
    return false; // No file, or no such process.
  }
}

export function isRunning(folder: string): boolean {
  const file = heartbeatOf(folder);
  const [line] = readLines(file);
  return line !== undefined && isAlive(Number(line.text), file, 10 * BEAT_S * 1000);
}
