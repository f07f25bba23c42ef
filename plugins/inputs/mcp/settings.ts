/** A task's `mcp` and `state`, as they are written, and the program that they stand for. */

import fs from "node:fs";
import path from "node:path";
import { mapValues } from "radashi";
import { z } from "zod";
import type { Draft, Workspace } from "../../../eval.ts";
import { asText, digest, hash, InputError, isFile, MB, quote, readKey, strict, Text } from "../../../eval.ts";
import { environmentOf, keyVariablesOf, VARIABLE } from "../../lib/programs.ts";
import { secretsIn } from "../../lib/secrets.ts";
import { isFolder, readToSend } from "../../lib/workspace-files.ts";

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a task spells it.
export const SCRATCH = "${SCRATCH}";
const SEED_FILE_BYTES = 256 * MB;

export const McpSchema = strict({
  command: z.array(z.string(), 'must be a list of arguments, such as ["node", "server.mjs"]').min(1),
  env: z
    .union([z.array(Text), z.record(z.string(), z.string())], "must be a list of names, or an object of texts")
    .default([]),
  only: z.array(Text).min(1).optional(),
  scratch: Text.optional(),
  timeout_s: z.number().positive().max(86_400).default(60),
});
export type McpSettings = z.infer<typeof McpSchema>;

/** The folder whose files each trial starts with, and a hash of them. A model can read them all. */
function findSeed(name: string, { file, source }: Draft) {
  const refuse = (named: string) => (cause: string) =>
    new InputError(`${source.place(["mcp", "scratch"])}: ${quote(named)} ${cause}`);
  const folder = [path.resolve(path.dirname(file), name), path.resolve(name)].find(isFolder);
  if (!folder) throw refuse(name)("is not a folder");
  const hashes = (fs.readdirSync(folder, { recursive: true }) as string[]).sort().map((each) => {
    const location = path.join(folder, each);
    const isPlainFolder = !isFile(location) && fs.lstatSync(location).isDirectory();
    const content = isPlainFolder ? "" : readToSend(location, SEED_FILE_BYTES, refuse(path.join(name, each)));
    return [each.split(path.sep), digest(content)];
  });
  return { folder, hash: hash(hashes) };
}

export function readProgram(settings: McpSettings, draft: Draft, workspace: Workspace) {
  const { command, env: written, scratch, timeout_s } = settings;
  const refuse = (key: string, cause: string) => new InputError(`${draft.source.place(["mcp", key])}: ${cause}`);
  const [listed, values] = Array.isArray(written) ? [written, {}] : [[], written];
  const inValues = Object.values(values).flatMap((value) => [...value.matchAll(VARIABLE)]);
  const named = [...listed, ...inValues.flatMap(([whole, name]) => (whole === SCRATCH ? [] : name))];
  const unset = named.find((name) => !readKey(name));
  if (unset) throw refuse("env", `${unset} is not set. Export it or put it in .env.`);
  const usesScratch = asText([command, values]).includes(SCRATCH);
  if (scratch && !usesScratch)
    throw refuse("scratch", `the server cannot find it. Put ${SCRATCH} in "command" or "env".`);

  const withheld = keyVariablesOf(workspace);
  const expand = (value: string) =>
    value.replace(VARIABLE, (whole, name) => (whole === SCRATCH ? whole : String(readKey(name))));
  const env = { ...environmentOf(named, withheld), ...mapValues(values, expand) };
  const seed = scratch ? findSeed(scratch, draft) : undefined;
  const identity = hash([command, written, seed?.hash]);
  return {
    command,
    env,
    withheld,
    secrets: secretsIn(env, named),
    usesScratch,
    seed: seed?.folder,
    timeout_s,
    identity,
  };
}
export type Program = ReturnType<typeof readProgram>;
