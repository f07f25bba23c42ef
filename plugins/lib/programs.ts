/** The user's own programs: what they get of the environment, and a start that none of them outlives. */

import { type ChildProcess, spawn } from "node:child_process";
import fs from "node:fs";
import { noop, tryit, unique } from "radashi";
import type { ModelEntry, Workspace } from "../../eval.ts";
import { HARNESS, isPresent, readKey } from "../../eval.ts";

/** A variable in a header's value. */
export const VARIABLE = /\$\{(\w+)\}/g;

export const variablesInHeaders = ({ headers = {} }: ModelEntry) =>
  Object.values(headers).flatMap((value) => Array.from(value.matchAll(VARIABLE), ([, name]) => name));

/** The variables that hold the keys of the catalog's models. */
export function keyVariablesOf({ catalog }: Workspace): string[] {
  const named = [...catalog.values()].flatMap((entry) => [catalog.keyNameOf(entry), ...variablesInHeaders(entry)]);
  return unique([HARNESS.providers.openrouter.service?.keyName, ...named].filter(isPresent));
}

/** The user's environment, less the `withheld` variables, plus the `named` ones, which may be in .env. */
export function environmentOf(named: string[], withheld: string[]): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !withheld.includes(name));
  return Object.fromEntries([...inherited, ...named.map((name) => [name, readKey(name)])]);
}

/** The end of what a program has printed, for its error. Hide the secrets first: a cut one is not found. */
export function lastWords(printed: string, env: NodeJS.ProcessEnv, withheld: string[]): string {
  const words = printed.trimEnd().slice(-700);
  const missed = withheld.find((name) => words.includes(name) && !(name in env));
  return missed ? `${words} (To pass ${missed} on, list it in the entry's "env".)` : words;
}

type Scratch = { folder: string; fill(): void };

const HAS_GROUPS = process.platform !== "win32";

/**
 * Starts a program in a process group of its own, beside a watcher that kills the group when our pipe to it closes.
 * So the program ends with us even if we are killed. Windows does that by itself. A `scratch` folder is made and
 * filled before the program starts, and goes when it does.
 */
export function startWatched([program, ...args]: string[], env: NodeJS.ProcessEnv, scratch?: Scratch) {
  const script = 'read group && { read _; kill -s KILL -- "-$group"; }; [ -z "$1" ] || rm -rf -- "$1"';
  const watcher = HAS_GROUPS
    ? spawn("/bin/sh", ["-c", script, "sh", scratch?.folder ?? ""], {
        detached: true,
        env: {},
        stdio: ["pipe", "ignore", "ignore"],
      })
    : undefined;
  watcher?.on("error", noop).stdin?.on("error", noop);
  const [fault, child] = tryit(() => {
    if (scratch) fs.mkdirSync(scratch.folder, { mode: 0o700 });
    scratch?.fill();
    return spawn(program, args, { env, detached: HAS_GROUPS, windowsHide: true });
  })();
  if (fault) {
    watcher?.stdin?.end();
    throw fault;
  }
  if (child.pid) watcher?.stdin?.write(`${child.pid}\n`);
  let isEnded = false;
  const end = () => {
    if (!isEnded) killGroup(child);
    isEnded = true; // Later, the group's number may be another's.
    watcher?.kill("SIGKILL");
    if (scratch) tryit(fs.rmSync)(scratch.folder, { recursive: true, force: true, maxRetries: 5 });
  };
  return { child, end };
}

function killGroup(child: ChildProcess): void {
  try {
    if (child.pid) process.kill(-child.pid, "SIGKILL");
  } catch {
    child.kill("SIGKILL"); // The group is gone already, or the platform has none.
  }
}
