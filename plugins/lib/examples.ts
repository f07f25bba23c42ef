/** A task's sample answers, which a dry run checks and a simulated model chooses among. */

import { z } from "zod";
import type { Task } from "../../eval.ts";
import { strict } from "../../eval.ts";

const ExampleSchema = z.preprocess(
  (example) => (typeof example === "string" ? { text: example } : example),
  strict({
    text: z.string().default(""),
    tool_calls: z.array(strict({ name: z.string(), arguments: z.unknown().default({}) })).default([]),
    state: z.unknown().optional(),
  }),
);

export const ExamplesSchema = strict({
  pass: z.array(ExampleSchema).default([]),
  fail: z.array(ExampleSchema).default([]),
});

export type Examples = z.infer<typeof ExamplesSchema>;

export const examplesOf = ({ examples }: Task) => examples as Examples | undefined;
