/** The user's own application as a contestant: a program, or an HTTP endpoint. Their code is loaded on first use. */

import { unique } from "radashi";
import { z } from "zod";
import type { Catalog, Contestant, ModelEntry, Plugin, Plugins, Setup } from "../../../eval.ts";
import { AnyDict, isPresent, keyNameOf, readKey, SERVICES, Text } from "../../../eval.ts";

const Variable = z.string().regex(/^[A-Za-z_]\w*$/, "must be the name of an environment variable, not its value");

export const KEYS_OF = {
  command: {
    command: z.array(z.string(), 'must be a list of arguments, such as ["python3", "app.py"]').min(1),
    env: z.array(Variable, "must be a list of the names of environment variables"),
  },
  http: {
    url: z.url({ protocol: /^https?$/, error: "must be an http:// or https:// address" }),
    headers: z.record(z.string(), z.string()),
    body: z.union([AnyDict, z.array(z.unknown())], "must be a JSON object or list, whose texts are templates"),
    text_path: Text,
  },
};
const EntrySchema = z.object({ ...KEYS_OF.command, ...KEYS_OF.http }).partial();

declare module "../../../eval.ts" {
  interface ModelEntry extends z.infer<typeof EntrySchema> {
    /** The variables that hold the keys of the catalog's other models. */
    withheld?: string[];
  }
}

/** A variable in a header's value. */
export const VARIABLE = /\$\{(\w+)\}/g;

/** The variables that an entry names, beside its `api_key_env`. */
export const variablesOf = ({ env = [], headers = {} }: ModelEntry) => [
  ...env,
  ...Object.values(headers).flatMap((value) => Array.from(value.matchAll(VARIABLE), ([, name]) => name)),
];

function withholdKeys(setup: Setup): Setup {
  const entries = [...setup.catalog.values()];
  if (!entries.some(({ command }) => command)) return setup;
  const named = entries.flatMap((entry) => [keyNameOf(entry), ...variablesOf({ ...entry, env: [] })]);
  const withheld = unique([SERVICES.openrouter?.keyName, ...named].filter(isPresent));
  const told = (catalog: Catalog): Catalog =>
    new Map([...catalog].map(([handle, entry]) => [handle, entry.command ? { ...entry, withheld } : entry]));
  return { ...setup, catalog: told(setup.catalog), field: told(setup.field) };
}

const PROVIDERS: Plugins["providers"] = {
  command: {
    isUsersCode: true,
    identity: ({ command }) => command,
    ask: async (...call) => (await import("./command.ts")).askCommand(...call),
  },
  http: {
    isUsersCode: true,
    identity: ({ url, headers, body, text_path }) => [url, headers, body, text_path],
    ask: async (...call) => (await import("./http.ts")).askEndpoint(...call),
  },
};

/** Not by its provider's name, which a user's plug-in may have taken. */
const isApplication = ({ entry, provider }: Contestant) =>
  Object.values(PROVIDERS).includes(provider) || Object.keys(EntrySchema.shape).some((key) => key in entry);

export const applications: Plugin = {
  modelKeys: EntrySchema.shape,
  providers: PROVIDERS,
  setupSteps: [withholdKeys],
  workSteps: [
    async (work, notify) => {
      const own = [...work.plan.contestants, ...work.plan.judges].filter(isApplication);
      if (own.length > 0) (await import("./entries.ts")).checkEntries(own, work.plan, notify);
      return work;
    },
  ],
  preflights: [
    ({ contestants, judges }, _, isDryRun) =>
      [...contestants, ...judges].flatMap(({ entry, profile }) =>
        variablesOf(entry)
          .filter((name) => !isDryRun && !readKey(name))
          .map((name) => `model ${profile.handle}: ${name} is not set. Export it or put it in .env.`),
      ),
  ],
};
