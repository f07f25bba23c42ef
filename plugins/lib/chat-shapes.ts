/** Messages and tools in all the shapes that OpenAI's API has, as logs and datasets hold them. */

import { z } from "zod";
import type { Dict } from "../../eval.ts";
import { AnyDict, asText, HARNESS, isDict, strict, Text } from "../../eval.ts";

const PartSchema = z
  .looseObject({ type: z.enum(["text", "image_url", "file", "input_audio", "video_url", "refusal"]) })
  .refine(
    ({ type, ...rest }) => (/^(text|refusal)$/.test(type) ? typeof rest[type] === "string" : isDict(rest[type])),
    {
      error: ({ input }) => `must hold its content under "${(input as Dict).type}"`,
    },
  );
export const MessageSchema = strict({
  role: z.enum(["system", "developer", "user", "assistant", "tool", "function"]),
  content: z
    .union([z.string(), z.array(PartSchema)], "must be a text or a list of content parts")
    .nullable()
    .default(null),
  name: z.string().nullish(),
  tool_call_id: z.string().nullish(),
  tool_calls: z
    .array(
      z.looseObject({ function: z.looseObject({ name: z.string(), arguments: z.preprocess(asText, z.string()) }) }),
    )
    .nullish(),
  ...Object.fromEntries(
    "function_call refusal annotations audio reasoning reasoning_content reasoning_details extra_content"
      .split(" ")
      .map((key) => [key, z.unknown().optional()]),
  ),
}).refine(({ role, content }) => content !== null || role === "assistant", { path: ["content"], error: "is missing" });

/** A tool may also be written as OpenAI's API has it, under `function`. */
export function toolList(keys: z.ZodRawShape) {
  const unwrap = (tool: unknown) => {
    if (!isDict(tool) || !isDict(tool.function)) return tool;
    const { type: _, function: inner, ...rest } = tool;
    return { ...inner, ...rest };
  };
  return z.array(z.preprocess(unwrap, strict({ ...HARNESS.taskKeys.tools.element.shape, ...keys })));
}

/** A call as a task writes it. */
export const ToolCallSchema = strict({ tool: Text, args: AnyDict.default({}) });
