/** What a user's own functions are given, and how what they give back is read. */

import { once } from "node:events";
import { z } from "zod";
import type { Answer, Check, Dict, ModelRequest, Task, Verdict } from "../../eval.ts";
import { asText, CallError, describe, isDict, newAnswer, Share, unlessEmpty } from "../../eval.ts";
import { withThinkingApart } from "./reading/thinking.ts";

declare module "../../eval.ts" {
  interface Checker {
    /** It may block this process at any time. */
    isUsersCode?: boolean;
  }
}

/** Throw an error with `retry: true` to have the call tried again. */
export type PluginProvider = (
  request: ModelRequest & { model: string; options: Dict; signal: AbortSignal },
) => string | Partial<Answer> | Promise<string | Partial<Answer>>;

/** Holds a user's function to the timeout, even if it ignores the signal. */
export function unlessAborted<T>(signal: AbortSignal, work: () => T | Promise<T>): Promise<T> {
  const aborted = once(signal, "abort").then(() => {
    throw new CallError(describe(signal.reason), { retry: true });
  });
  return Promise.race([aborted, (async () => work())()]);
}

/** Times a user's own code, and makes an answer of the text or the fields that it gives. */
export async function askUsersCode(request: ModelRequest, signal: AbortSignal, work: () => ReturnType<PluginProvider>) {
  const started = performance.now();
  const result = await unlessAborted(signal, work);
  const fields = typeof result === "string" ? { text: result } : result;
  const answer = newAnswer({ wall_clock_s: (performance.now() - started) / 1000, ...fields });
  return unlessEmpty(withThinkingApart(answer), request);
}

export type Grade = boolean | number | Partial<Verdict>;
export type PluginChecker = (check: Check, answer: Answer, task: Task) => Grade | Promise<Grade>;

/** A verdict from whatever a user's own function, called `name`, has returned. */
export function readGrade(grade: Grade, name: string): Verdict {
  const given: Dict = isDict(grade) ? grade : { score: grade };
  const raw = given.score ?? given.passed;
  const score = Share.safeParse(typeof raw === "boolean" ? Number(raw) : raw).data;
  if (score === undefined) throw new Error(`got ${String(raw)}, not true, false or a score from 0 to 1`);
  const passed = typeof given.passed === "boolean" ? given.passed : score === 1;
  return { score, passed, detail: asText(given.detail ?? `${name} scored ${score}`) };
}

export const aFunction = <Type>() => z.custom<Type>((value) => typeof value === "function", "must be a function");
