/** The user's own application as a contestant: a program, or an HTTP endpoint. Their code is loaded on first use. */

import type { Contestant, Plan, Plugin, Plugins, Workspace } from "../../../eval.ts";
import { readKey, throwIfAny } from "../../../eval.ts";
import { guardSecrets } from "../../lib/concealing.ts";
import { calledIn, withEntries } from "../../lib/plans.ts";
import { keyVariablesOf } from "../../lib/programs.ts";
import { withThinkingApart } from "../../lib/reading/thinking.ts";
import { withCookies } from "./cookies.ts";
import { EntrySchema, variablesOf } from "./keys.ts";

function withholdKeys(workspace: Workspace): Workspace {
  const withheld = keyVariablesOf(workspace);
  return withEntries(workspace, (entry) => (entry.command ? { ...entry, withheld } : entry));
}

const PROVIDERS: Plugins["providers"] = {
  command: {
    isUsersCode: true,
    reread: withThinkingApart,
    identity: ({ command }) => command,
    ask: async (...call) => (await import("./command.ts")).askCommand(...call),
  },
  http: {
    isUsersCode: true,
    reread: (answer, { sets_cookies }) => ({
      ...withThinkingApart(answer),
      ...(sets_cookies === true && { sets_cookies }),
    }),
    identity: ({ url, headers, body, text_path }) => [url, headers, body, text_path],
    ask: async (...call) => (await import("./http.ts")).askEndpoint(...call),
  },
};

/** Not by its provider's name, which a user's plug-in may have taken. */
const isApplication = ({ entry, provider }: Contestant) =>
  Object.values(PROVIDERS).includes(provider) || Object.keys(EntrySchema.shape).some((key) => key in entry);

function requireVariables(plan: Plan): undefined {
  const faults = calledIn(plan).flatMap(({ entry, profile }) =>
    variablesOf(entry)
      .filter((name) => !plan.isDryRun && !readKey(name))
      .map((name) => `model ${profile.handle}: ${name} is not set. Export it or put it in .env.`),
  );
  throwIfAny(faults);
}

/** By the catalog, since a rescore grades the answers of models that it does not call. */
async function hideSecrets(plan: Plan): Promise<Plan | undefined> {
  const { catalog } = plan.workspace;
  if (![...catalog.values()].some(({ command, url }) => command || url)) return undefined;
  const [{ secretsOfCommand }, { secretsOfEndpoint }] = [await import("./command.ts"), await import("./http.ts")];
  return guardSecrets(plan, ({ handle }) => {
    const entry = catalog.get(handle);
    if (entry?.command) return secretsOfCommand(entry).inAnswers;
    return entry?.url ? secretsOfEndpoint(entry).inAnswers : [];
  });
}

export const applications: Plugin = {
  modelKeys: EntrySchema.shape,
  providers: PROVIDERS,
  workspaceSteps: [withholdKeys],
  planSteps: [
    async (plan) => {
      const own = calledIn(plan).filter(isApplication);
      if (own.length > 0) (await import("./entries.ts")).checkEntries(own, plan);
      return plan;
    },
    requireVariables,
    withCookies,
    hideSecrets,
  ],
};
