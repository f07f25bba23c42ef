/** The provider `command`: a program that reads a request on standard input and prints its answer. */

import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { noop } from "radashi";
import type { ModelEntry, Provider } from "../../../eval.ts";
import { isPresent, LIMITS, MB, startTimer } from "../../../eval.ts";
import { environmentOf, lastWords, startWatched } from "../../lib/programs.ts";
import { hiding, secretsIn } from "../../lib/secrets.ts";
import { askApplication, inputOf, readOutput } from "./replies.ts";

const KEPT_CHARACTERS = 20_000;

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

const namedBy = ({ env = [], api_key_env }: ModelEntry) => [...env, api_key_env].filter(isPresent);

export const secretsOfCommand = (entry: ModelEntry) =>
  secretsIn(environmentOf(namedBy(entry), entry.withheld ?? []), namedBy(entry));

export const askCommand: Provider["ask"] = ({ entry }, request, signal) => {
  const { command = [], withheld = [] } = entry;
  const env = environmentOf(namedBy(entry), withheld);
  const printed: Printed = { output: [], bytes: 0, errors: "" };
  const work = async () =>
    readOutput(await runProgram(command, env, `${JSON.stringify(inputOf(request))}\n`, printed, signal));
  const ownWords = () => {
    const output = printed.errors.trim() || Buffer.concat(printed.output.slice(-2)).toString();
    return lastWords(hiding(secretsOfCommand(entry).inErrors)(output), env, withheld);
  };
  return askApplication(request, signal, work, ownWords);
};
