/** What tests of a user's application share. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { filesFor } from "./input.ts";

/** A task for each name, with that name as its prompt. */
export const tasksNamed = (cases) =>
  filesFor(cases, (name) => ({
    [`tasks/${name}.json`]: { prompt: name, checker: { type: "contains", value: "pong" } },
  }));

/** Everything that a workspace's runs have stored, as one text. */
export const storedIn = (space) =>
  fs
    .readdirSync(space.at("runs"), { recursive: true })
    .map((name) => space.at("runs", name))
    .filter((file) => fs.statSync(file).isFile())
    .map((file) => fs.readFileSync(file, "utf8"))
    .join("\n");

export async function eventually(holds, what) {
  for (let tries = 0; tries < 400 && !holds(); tries++) await sleep(50);
  assert.ok(holds(), what);
}

/** A process that has ended but that nobody has waited for still has its number. */
function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** A script that starts a child, notes both their numbers in `pids`, and then does `last`. */
export const forking = (last) => `sleep 300 & echo $$ $! >> pids; ${last}`;

export async function assertNoneLeft(space) {
  const pids = space.read("pids").trim().split(/\s+/).map(Number);
  await eventually(() => !pids.some(isRunning), `still running: ${pids.filter(isRunning)}`);
}
