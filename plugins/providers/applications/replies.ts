import { z } from "zod";
import type { Answer, Dict, ModelRequest } from "../../../eval.ts";
import {
  AnswerSchema,
  asText,
  CallError,
  collect,
  count,
  describe,
  isDict,
  LIMITS,
  parseJson,
  parseJsonSource,
} from "../../../eval.ts";
import { asTyped, untype } from "../../lib/expected.ts";
import { isStructure } from "../../lib/templates/templates.ts";
import { askUsersCode } from "../../lib/user-code.ts";

const Figure = z.number().min(0).nullable();
const FieldsSchema = z
  .object({
    text: z
      .string()
      .nullable()
      .transform((text) => text ?? ""),
    tool_calls: AnswerSchema.shape.tool_calls,
    reasoning: z.string().nullable(),
    refusal: z.boolean(),
    truncated: z.boolean(),
    stop_reason: z.string().nullable(),
    input_tokens: Figure,
    output_tokens: Figure,
    cost_usd: Figure,
    latency_s: Figure,
    state: z.unknown(),
  })
  .partial();

/** What every application is given. */
export const inputOf = ({ messages, tools = [], params }: ModelRequest) => ({ messages, tools, params });

/** Fields that no answer would have of its own. */
const OWN_FIELDS = ["tool_calls", "cost_usd", "input_tokens", "output_tokens", "latency_s"];

/** Any other JSON, such as {"label": "spam", "text": "Buy now"}, is the answer itself. */
function hasFields(value: unknown): value is Dict {
  if (!isDict(value) || !("text" in value || "tool_calls" in value || value.refusal === true)) return false;
  const keys = Object.keys(value);
  const isKnown = (key: string) => key in AnswerSchema.shape || key === "error";
  return keys.every(isKnown) || keys.some((key) => OWN_FIELDS.includes(key)) || isStructure(value.state);
}

/** JSON in which a long id keeps its last digits, and 1.50 its zero. Undefined if it is not JSON. */
export function parseAsTyped(text: string): unknown {
  const value = parseJson(text);
  return value === undefined ? value : (collect([], () => parseJsonSource(text, "reply", asTyped).value) ?? value);
}

/** Many applications report a failure in their reply alone. `"error": null`, `""` or `{}` reports none. */
export function throwIfReportsError(value: unknown): void {
  if (isDict(value) && value.error && !/^(\{\}|\[\])$/.test(asText(value.error))) {
    throw new Error("the reply reports an error");
  }
}

/** Plain text, or a plug-in provider's fields as JSON. */
export function readOutput(output: string): Partial<Answer> {
  if (output.length > LIMITS.answerCharacters) {
    throw new Error(`the answer passed the limit of ${count(LIMITS.answerCharacters, "character")}`);
  }
  if (output.includes("\0")) throw new Error("the reply is not text");
  const text = output.replace(/^\ufeff/, "").trimEnd();
  const value = parseJson(text);
  if (value === undefined && /^\s*\{\s*"(text|tool_calls)"\s*:/.test(text)) throw new Error("the reply is broken JSON");
  throwIfReportsError(value);
  if (!hasFields(value)) return { text };
  const fields = FieldsSchema.safeParse(untype(parseAsTyped(text), "number"));
  if (!fields.success) throw new Error(`the reply's fields are wrong: ${describe(fields.error)}`);
  return fields.data;
}

/** A fault on the way to an application, which may pass. */
export class PassingFault extends CallError {}

/**
 * Any other failure is the application's own and is not tried again, which would flatter it and repeat what it does.
 * `ownWords` tells what it has said so far.
 */
export async function askApplication(
  request: ModelRequest,
  signal: AbortSignal,
  work: () => Promise<Partial<Answer>>,
  ownWords: () => string,
): Promise<Answer> {
  try {
    return await askUsersCode(request, signal, work);
  } catch (error) {
    const message = [describe(error), ownWords().trim()].filter(Boolean).join(": ");
    throw new CallError(describe(message), error instanceof PassingFault ? error.advice : {});
  }
}
