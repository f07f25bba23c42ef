/** The keys of an application's catalog entry. */

import { z } from "zod";
import type { ModelEntry } from "../../../eval.ts";
import { AnyDict, Text } from "../../../eval.ts";
import { variablesInHeaders } from "../../lib/programs.ts";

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

export const EntrySchema = z.object({ ...KEYS_OF.command, ...KEYS_OF.http }).partial();

declare module "../../../eval.ts" {
  interface ModelEntry extends z.infer<typeof EntrySchema> {
    /** The variables that hold the keys of the catalog's other models. */
    withheld?: string[];
  }
}

/** The variables that an entry names, beside its `api_key_env`. */
export const variablesOf = (entry: ModelEntry) => [...(entry.env ?? []), ...variablesInHeaders(entry)];
