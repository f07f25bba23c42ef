/** How a dataset, a text in a file and a whole benchmark are written. */

import { z } from "zod";
import { isDict, OPTION_KEYS, ParamsSchema, Share, strict, TASK_KEYS, Text } from "../../eval.ts";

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

export const TextOrFile = orFile(Text);

export const WrittenVariantSchema = strict({
  name: Text,
  params: ParamsSchema.optional(),
  system: TextOrFile.optional(),
  prompt: TextOrFile.optional(),
});

const Attached = z.union([Text, z.array(Text)], "must be a list of files, or one variable");

export const BenchmarkSchema = strict({
  $schema: z.string().optional(),
  name: Text.optional(),
  description: z.string().optional(),
  models: z.array(z.unknown()).min(1),
  defaults: ParamsSchema.optional(),
  prompt: z.preprocess(
    (prompt) => (typeof prompt === "string" || (isDict(prompt) && "file" in prompt) ? { user: prompt } : prompt),
    strict({ system: TextOrFile.optional(), user: TextOrFile }),
  ),
  dataset: DatasetSchema,
  images: Attached.optional(),
  files: Attached.optional(),
  graders: z.array(TASK_KEYS.checker).default([]),
  threshold: Share.optional(),
  rubric: TASK_KEYS.rubric.optional(),
  run: strict({
    concurrency: OPTION_KEYS.concurrency,
    retries: OPTION_KEYS.retries,
    timeout_s: OPTION_KEYS.timeout,
    trials: OPTION_KEYS.trials,
  })
    .partial()
    .optional(),
  variants: z.array(WrittenVariantSchema).optional(),
});
