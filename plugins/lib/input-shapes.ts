/** How a dataset, a text in a file and a whole benchmark are written. */

import { z } from "zod";
import type { Workspace } from "../../eval.ts";
import { HARNESS, isDict, Share, strict, Text } from "../../eval.ts";

export const DatasetSchema = z.preprocess(
  (path) => (typeof path === "string" ? { path } : path),
  strict({
    path: Text,
    columns: z.array(Text).min(1).optional(),
    sheet: Text.optional(),
    decimal: z.enum([".", ","]).optional(),
  }),
);

export const FileSchema = strict({ file: Text });

export const orFile = (text: z.ZodString) => z.union([text, FileSchema], 'must be a text or {"file": "its path"}');

const TextOrFile = orFile(Text);

export const WrittenVariantSchema = strict({
  name: Text,
  params: HARNESS.taskKeys.params.optional(),
  system: TextOrFile.optional(),
  prompt: TextOrFile.optional(),
});

/** With its files read. */
export type Variant = Workspace["variants"][number];

const Attached = z.union([Text, z.array(Text)], "must be a list of files, or one variable");

export const BenchmarkSchema = strict({
  $schema: z.string().optional(),
  name: Text.optional(),
  description: z.string().optional(),
  models: z.array(z.unknown()).min(1),
  defaults: HARNESS.taskKeys.params.optional(),
  prompt: z.preprocess(
    (prompt) => (typeof prompt === "string" || (isDict(prompt) && "file" in prompt) ? { user: prompt } : prompt),
    strict({ system: TextOrFile.optional(), user: TextOrFile }),
  ),
  dataset: DatasetSchema,
  images: Attached.optional(),
  files: Attached.optional(),
  graders: z.array(HARNESS.taskKeys.checker).default([]),
  threshold: Share.optional(),
  rubric: HARNESS.taskKeys.rubric.optional(),
  run: strict({
    concurrency: HARNESS.optionKeys.concurrency,
    retries: HARNESS.optionKeys.retries,
    timeout_s: HARNESS.optionKeys.timeout,
    trials: HARNESS.optionKeys.trials,
  })
    .partial()
    .optional(),
  variants: z.array(WrittenVariantSchema).optional(),
});
