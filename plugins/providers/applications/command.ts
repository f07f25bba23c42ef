/** The provider `command`: a program that reads a request on standard input and prints its answer. */

import { isUtf8 } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { noop } from "radashi";
import type { ModelEntry, Provider } from "../../../eval.ts";
import { isPresent, LIMITS, MB, readKey, startTimer } from "../../../eval.ts";
import { askApplication, hiding, hidingIn, inputOf, readOutput, SECRET_NAME } from "./replies.ts";

const HAS_GROUPS = process.platform !== "win32";
const KEPT_CHARACTERS = 20_000;
const SHOWN_CHARACTERS = 700;

/** The user's environment, less the keys of the catalog's other models, plus the variables that the entry names. */
function environmentOf({ env = [], api_key_env, withheld = [] }: ModelEntry): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !withheld.includes(name));
  const named = [...env, api_key_env].filter(isPresent).map((name) => [name, readKey(name)]);
  return Object.fromEntries([...inherited, ...named]);
}

/** An answer keeps what may be a plain word, such as a desktop session's name: to hide it would change the grade. */
function secretsOf({ env: named = [], api_key_env }: ModelEntry, env: NodeJS.ProcessEnv) {
  const valuesOf = (isSecret: (value: string) => boolean) =>
    Object.entries(env).flatMap(([name, value = ""]) =>
      value.length >= 8 && ([...named, api_key_env].includes(name) || (SECRET_NAME.test(name) && isSecret(value)))
        ? value
        : [],
    );
  return {
    inErrors: hiding(valuesOf(() => true)),
    inAnswers: hiding(valuesOf((value) => /^(?=.*\d)[^\s/]\S{11,}$/.test(value))),
  };
}

/**
 * Starts a program in a process group of its own, beside a watcher that kills the group when our pipe to it closes.
 * So the program ends with us even if we are killed. Windows does that by itself.
 */
function startWatched([program, ...args]: string[], env: NodeJS.ProcessEnv) {
  const script = 'read group && { read _; kill -s KILL -- "-$group"; }';
  const watcher = HAS_GROUPS
    ? spawn("/bin/sh", ["-c", script], { detached: true, env: {}, stdio: ["pipe", "ignore", "ignore"] })
    : undefined;
  watcher?.on("error", noop).stdin?.on("error", noop);
  const child = spawn(program, args, { env, detached: HAS_GROUPS, windowsHide: true });
  if (child.pid) watcher?.stdin?.write(`${child.pid}\n`);
  let isEnded = false;
  const end = () => {
    if (!isEnded) killGroup(child);
    isEnded = true; // Later, the group's number may be another's.
    watcher?.kill("SIGKILL");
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

/** What a program has printed so far. Of standard error, the end is kept. */
type Printed = { output: Buffer[]; bytes: number; errors: string };

async function runProgram(
  command: string[],
  env: NodeJS.ProcessEnv,
  input: string,
  printed: Printed,
  signal: AbortSignal,
) {
  signal.throwIfAborted();
  const { child, end } = startWatched(command, env);
  const stop = () => {
    end();
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
  };
  let cancelTimer: () => void = noop;
  signal.addEventListener("abort", stop);
  child.on("exit", () => {
    end();
    cancelTimer = startTimer(1, stop); // A daemon that has left the group could hold the pipes open.
  });
  child.stdout.on("data", (piece: Buffer) => {
    printed.bytes += piece.length;
    if (printed.bytes > LIMITS.eventBytes) stop();
    else printed.output.push(piece);
  });
  child.stderr.setEncoding("utf8").on("data", (text) => {
    printed.errors = (printed.errors + text).slice(-KEPT_CHARACTERS);
  });
  child.stdin.on("error", noop).end(input);
  const [status, killedBy] = await once(child, "close").finally(() => {
    cancelTimer();
    stop();
  });
  if (printed.bytes > LIMITS.eventBytes)
    throw new Error(`the command printed over the limit of ${LIMITS.eventBytes / MB} MB`);
  if (status !== 0)
    throw new Error(killedBy ? `the command was killed by ${killedBy}` : `the command exited with ${status}`);
  const output = Buffer.concat(printed.output);
  if (!isUtf8(output)) throw new Error("the reply is not UTF-8 text");
  return output.toString();
}

export const askCommand: Provider["ask"] = ({ entry }, request, signal) => {
  const { command = [], withheld = [] } = entry;
  const env = environmentOf(entry);
  const { inErrors, inAnswers } = secretsOf(entry, env);
  const printed: Printed = { output: [], bytes: 0, errors: "" };
  const work = async () => {
    const output = await runProgram(command, env, `${JSON.stringify(inputOf(request))}\n`, printed, signal);
    return hidingIn(readOutput(output), inAnswers);
  };
  const ownWords = () => {
    const output = printed.errors.trim() || Buffer.concat(printed.output.slice(-2)).toString();
    const words = inErrors(output).trimEnd().slice(-SHOWN_CHARACTERS);
    const missed = withheld.find((name) => words.includes(name) && !(name in env));
    return missed ? `${words} (To pass ${missed} on, list it in the entry's "env".)` : words;
  };
  return askApplication(request, signal, work, ownWords);
};
