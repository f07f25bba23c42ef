/** Loads a user's own providers and checkers. */

import path from "node:path";
import { pathToFileURL } from "node:url";
import { mapValues, unique } from "radashi";
import { z } from "zod";
import type { Checker, Dict, Plugin, Provider, Start, Task } from "../../eval.ts";
import { describe, displayPath, InputError, isFile, quote, Text, validate } from "../../eval.ts";
import { readManifest } from "../lib/defaults.ts";
import { joinPlugins } from "../lib/joining.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { SHARED_KEYS, withSharedRules } from "../lib/shared-keys.ts";
import type { PluginChecker, PluginProvider } from "../lib/user-code.ts";
import { aFunction, askUsersCode, readGrade } from "../lib/user-code.ts";

declare module "../../eval.ts" {
  interface RunOptions {
    plugins?: string[];
  }
}

const adaptProvider = (plugin: PluginProvider): Provider => ({
  isUsersCode: true,
  reread: withThinkingApart,
  ask: ({ entry, profile }, request, signal) =>
    askUsersCode(request, signal, () =>
      plugin({ ...structuredClone(request), model: profile.model, options: entry.options ?? {}, signal }),
    ),
});

const adaptChecker = (plugin: PluginChecker): Checker => ({
  schema: z.looseObject({
    type: z.string(),
    label: z.string().optional(),
    ...SHARED_KEYS,
    value: z.unknown().optional(),
  }),
  takesNumbers: true,
  isUsersCode: true,
  run: withSharedRules(async (check, answer, { task }) =>
    readGrade(await plugin(check, structuredClone(answer), task as Task), check.type),
  ),
});

const PluginSchema = z.object({
  providers: z.record(z.string(), aFunction<PluginProvider>()).optional(),
  checkers: z.record(z.string(), aFunction<PluginChecker>()).optional(),
});

const ManifestSchema = z.object({ plugins: z.array(Text).optional() });

async function importPlugin(name: string): Promise<Dict> {
  const { resolve } = await import("import-meta-resolve"); // A package is the workspace's, wherever we are installed.
  const toUrl = (file: string) => pathToFileURL(file).href;
  try {
    const url = isFile(name) ? toUrl(name) : resolve(name, toUrl("package.json"));
    // tsx loads a copy of each module, so JavaScript goes without it and can share state with the caller.
    const module = await (/\.[cm]?tsx?$/.test(url) ? (await import("tsx/esm/api")).tsImport(url, url) : import(url));
    return { ...module.default, ...module };
  } catch (error) {
    throw new InputError(`plug-in ${name}: cannot be loaded: ${describe(error).replace(/ imported from .*/, "")}`);
  }
}

/** Those in the workspace's package.json, and those named. Their names win over the built-in ones. */
export async function addUsersPlugins(start: Start): Promise<Start> {
  const { plugins: builtIns, options, notify } = start;
  const manifest = validate(ManifestSchema, readManifest());
  const added: Plugin[] = [];
  for (const name of unique([...(manifest.plugins ?? []), ...(options.plugins ?? [])])) {
    const place = () => `plug-in ${name}`;
    const { providers = {}, checkers = {} } = validate(PluginSchema, { value: await importPlugin(name), place });
    if (Object.keys({ ...providers, ...checkers }).length === 0) {
      throw new InputError(`${place()}: exports neither "providers" nor "checkers"`);
    }
    const taken = [
      ...Object.keys(providers).filter((key) => key in builtIns.providers),
      ...Object.keys(checkers).filter((key) => key in builtIns.checkers),
    ];
    for (const key of taken) notify(`The plug-in ${name} replaces the built-in ${quote(key)}.`);
    added.push({ providers: mapValues(providers, adaptProvider), checkers: mapValues(checkers, adaptChecker) });
  }
  return { ...start, plugins: joinPlugins(builtIns, added) };
}

export const usersPlugins: Plugin = {
  optionKeys: { plugins: z.array(Text.transform((name) => (path.isAbsolute(name) ? `./${displayPath(name)}` : name))) },
  startSteps: [addUsersPlugins],
};
