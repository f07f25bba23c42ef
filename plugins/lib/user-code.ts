/** A user's own providers and checkers. */

import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { mapValues, unique } from "radashi";
import { z } from "zod";
import type {
  Answer,
  Check,
  Checker,
  Dict,
  ModelRequest,
  Plugin,
  Plugins,
  Provider,
  RunOptions,
  Task,
  Verdict,
} from "../../eval.ts";
import {
  asText,
  CallError,
  COMMON_KEYS,
  describe,
  displayPath,
  InputError,
  isDict,
  isFile,
  joinPlugins,
  newAnswer,
  quote,
  readJson,
  Share,
  strict,
  Text,
  throwIfAny,
  unlessEmpty,
  validate,
  withThinkingApart,
} from "../../eval.ts";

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

const adaptProvider = (plugin: PluginProvider): Provider => ({
  isUsersCode: true,
  ask: ({ entry, profile }, request, signal) =>
    askUsersCode(request, signal, () =>
      plugin({ ...structuredClone(request), model: profile.model, options: entry.options ?? {}, signal }),
    ),
});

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

const adaptChecker = (plugin: PluginChecker): Checker => ({
  schema: z.looseObject({ ...COMMON_KEYS, value: z.unknown().optional() }),
  takesNumbers: true,
  run: async (check, answer, { task }) =>
    readGrade(await plugin(check, structuredClone(answer), task as Task), check.type),
});

export const aFunction = <Type>() => z.custom<Type>((value) => typeof value === "function", "must be a function");
const PluginSchema = z.object({
  providers: z.record(z.string(), aFunction<PluginProvider>()).optional(),
  checkers: z.record(z.string(), aFunction<PluginChecker>()).optional(),
});
/** Plain words that a user's plug-in may well have taken for itself. There, it wins. */
const REPLACEABLE = ["judge", "short_answer", "json_fields", "turn", "http", "command"];
const ManifestSchema = z.object({ quillbench: strict({ plugins: z.array(Text) }).optional() });

async function importPlugin(name: string): Promise<Dict> {
  const { resolve } = await import("import-meta-resolve"); // A package is the workspace's, wherever we are installed.
  const toUrl = (file: string) => pathToFileURL(file).href;
  try {
    const module = await import(isFile(name) ? toUrl(name) : resolve(name, toUrl("package.json")));
    return { ...module.default, ...module };
  } catch (error) {
    throw new InputError(`plug-in ${name}: cannot be loaded: ${describe(error).replace(/ imported from .*/, "")}`);
  }
}

/** Adds the user's plug-ins: those in the workspace's package.json, and those named. */
async function extend(builtIns: Plugins, { plugins: named = [] }: RunOptions): Promise<Plugins> {
  const manifest = fs.existsSync("package.json") ? validate(ManifestSchema, readJson("package.json")) : {};
  const plugins: Plugin[] = [builtIns];
  for (const name of unique([...(manifest.quillbench?.plugins ?? []), ...named])) {
    const place = () => `plug-in ${name}`;
    const { providers = {}, checkers = {} } = validate(PluginSchema, { value: await importPlugin(name), place });
    if (Object.keys({ ...providers, ...checkers }).length === 0) {
      throw new InputError(`${place()}: exports neither "providers" nor "checkers"`);
    }
    const taken = [
      ...Object.keys(providers).filter((key) => key in builtIns.providers && !REPLACEABLE.includes(key)),
      ...Object.keys(checkers).filter((key) => key in builtIns.checkers && !REPLACEABLE.includes(key)),
    ];
    throwIfAny(taken.map((key) => `${place()}: the name ${quote(key)} is built in. Choose another.`));
    plugins.push({ providers: mapValues(providers, adaptProvider), checkers: mapValues(checkers, adaptChecker) });
  }
  return joinPlugins(plugins);
}

declare module "../../eval.ts" {
  interface RunOptions {
    plugins?: string[];
  }
}

export const userCode: Plugin = {
  optionKeys: { plugins: z.array(Text.transform((name) => (path.isAbsolute(name) ? `./${displayPath(name)}` : name))) },
  extend,
};
