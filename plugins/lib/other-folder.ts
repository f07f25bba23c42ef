/** A process has only one current folder. So a library call in another folder gets a process of its own. */

import { fork } from "node:child_process";
import { on } from "node:events";
import { noop } from "radashi";
import type { Notify } from "../../eval.ts";
import { asText, InputError } from "../../eval.ts";
import { isFolder } from "./workspace-files.ts";

export interface Progress {
  done: number;
  total: number;
  passed: number;
  reused: number;
  spentUsd: number;
  /** The model or judge whose call has been open the longest, and for how long. */
  waiting?: { name: string; seconds: number };
  /** Of a search: where it stands. */
  status?: string;
}

export interface Hooks {
  notify?: Notify;
  /** Called once before the first trial, and after each. If it throws, the run stops and rejects with that error. */
  onProgress?(progress: Progress): void;
  /** Starts no new call; those in flight finish and are kept. */
  signal?: AbortSignal;
  /** Gives up the calls in flight too. */
  abandonSignal?: AbortSignal;
}

type Stop = "signal" | "abandonSignal";

/** Starts `program` in that folder, where it must call `answerParent`. */
export async function askChild<Result>(program: string, cwd: string, call: object, hooks: Hooks): Promise<Result> {
  if (typeof cwd !== "string" || !isFolder(cwd)) throw new InputError(`cwd: ${asText(cwd)} is not a folder`);
  const child = fork(program, { cwd, execArgv: [], serialization: "advanced" });
  const listening = new AbortController();
  const stop = (name: Stop) => child.send(name, noop);
  const errors: unknown[] = [];
  try {
    for (const name of ["signal", "abandonSignal"] as const) {
      if (hooks[name]?.aborted) stop(name);
      hooks[name]?.addEventListener("abort", () => stop(name), listening);
    }
    child.send(call);
    for await (const [{ notice, progress, result, error, faults }] of on(child, "message", { close: ["close"] })) {
      if (result && errors.length === 0) return result;
      if (result || error) throw errors[0] ?? (faults ? new InputError(faults) : error);
      try {
        if (errors.length === 0) progress ? hooks.onProgress?.(progress) : hooks.notify?.(notice);
      } catch (thrown) {
        errors.push(thrown);
        stop("signal");
      }
    }
    throw new Error(`The process in ${cwd} ended early (${child.signalCode ?? child.exitCode}). Its answers are kept.`);
  } finally {
    listening.abort();
    if (child.connected) child.disconnect();
  }
}

/** If the parent goes, the calls in flight still finish and are kept. What Ctrl-C means is for the parent to say. */
export function answerParent<Call>(perform: (call: Call, hooks: Hooks) => Promise<unknown>): void {
  const stops = { signal: new AbortController(), abandonSignal: new AbortController() };
  const send = (message: object, then: () => void = noop) => process.send?.(message, then);
  const hooks: Hooks = {
    notify: (notice) => send({ notice }),
    onProgress: (progress) => send({ progress }),
    signal: stops.signal.signal,
    abandonSignal: stops.abandonSignal.signal,
  };
  process.on("SIGINT", noop).on("disconnect", () => stops.signal.abort());
  process.on("message", async (message: Stop | Call) => {
    if (typeof message === "string") return stops[message as Stop].abort();
    const outcome = await perform(message, hooks).then(
      (result) => ({ result }),
      (error) => ({ error, faults: error?.faults }),
    );
    send(outcome, () => process.exit());
  });
}
