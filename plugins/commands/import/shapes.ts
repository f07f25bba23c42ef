/** The messages, tools and formats of other APIs, as chat completions have them. What is unknown stays, and is refused. */

import { pick } from "radashi";
import type { Dict } from "../../../eval.ts";
import { asText, isDict, isPresent } from "../../../eval.ts";
import { opened } from "./finding.ts";

export const withoutNulls = (object: Dict) =>
  Object.fromEntries(Object.entries(object).filter(([, part]) => isPresent(part)));

const ROLES: Dict = { human: "user", ai: "assistant", gpt: "assistant" };
const ofType = (types: RegExp) => (part: unknown) => isDict(part) && types.test(String(part.type));
const isCall = ofType(/^(tool_use|tool_call|function_call)$/);
const isResult = ofType(/^(tool_result|tool_call_response|function_call_output)$/);
/** Only the logged model can read its signed reasoning. */
const isReasoning = ofType(/thinking$|^reasoning$/);

function plainPart(part: unknown): unknown {
  if (!isDict(part)) return { type: "text", text: part };
  const { type, source = {}, ...rest } = part as Dict & { source?: Dict };
  const url = source?.type === "base64" ? `data:${source.media_type};base64,${source.data}` : source?.url;
  if (/^(input_|output_)?text$/.test(String(type))) return { type: "text", text: rest.text ?? rest.content };
  if (type === "image" || type === "input_image")
    return { type: "image_url", image_url: { url: url ?? rest.image_url } };
  if (type !== "document" && type !== "input_file") return part;
  return { type: "file", file: { filename: rest.filename ?? "document.pdf", file_data: url ?? rest.file_data } };
}

function plainContent(given: unknown[]): unknown {
  const parts = given.map(plainPart);
  const [only] = parts;
  return parts.length <= 1 && (only as Dict | undefined)?.type === "text" ? asText((only as Dict).text) : only && parts;
}

function plainCall(call: Dict): Dict {
  const { name, arguments: given, input, args } = isDict(call.function) ? call.function : call;
  return { id: call.call_id ?? call.id, type: "function", function: { name, arguments: given ?? input ?? args ?? {} } };
}

function plainResult({ tool_call_id, tool_use_id, call_id, id, content, response, output }: Dict): Dict {
  const result = content ?? response ?? output ?? "";
  const hasParts = Array.isArray(result) && result.length > 0 && result.every((part) => /text|image/.test(part?.type));
  const plain = hasParts ? plainContent(result) : asText(result);
  return { role: "tool", tool_call_id: tool_call_id ?? tool_use_id ?? call_id ?? id, content: plain };
}

/** A turn may hold tools' results beside its own content. In the Responses API, a call or a result is a turn itself. */
function plainTurn(turn: unknown, index: number): unknown[] {
  if (!isDict(turn)) return [turn];
  if (isReasoning(turn)) return [];
  const given = String(isCall(turn) ? "assistant" : (turn.role ?? turn.from ?? turn.type));
  const content = turn.content ?? turn.parts ?? turn.value ?? turn.refusal;
  const parts = (isCall(turn) || isResult(turn) ? [turn] : [content ?? []].flat()).filter((part) => !isReasoning(part));
  // The older functions have no ids, and a result follows its call.
  if (given === "function") return [plainResult({ id: `call_${index - 1}`, content })];
  if (given === "tool" && !parts.some(isResult)) return [plainResult(turn)];
  const older = isDict(turn.function_call) ? [{ ...turn.function_call, id: `call_${index}` }] : [];
  const listed = [turn.tool_calls].flat().filter(isDict);
  const calls = (listed.length > 0 ? listed : [...older, ...parts.filter(isDict).filter(isCall)]).map(plainCall);
  const own = parts.filter((part) => !isCall(part) && !isResult(part) && (part !== "" || calls.length === 0));
  const results = parts.filter(isDict).filter(isResult).map(plainResult);
  if (results.length > 0 && own.length === 0) return results;
  const role = Object.hasOwn(ROLES, given) ? ROLES[given] : given;
  const tool_calls = calls.length > 0 ? calls : undefined;
  return [
    ...results,
    withoutNulls({ role, name: isCall(turn) ? null : turn.name, content: plainContent(own), tool_calls }),
  ];
}

export function plainMessages(turns: unknown[]): unknown[] {
  const messages: unknown[] = [];
  for (const message of turns.flatMap(plainTurn)) {
    const last = messages.at(-1);
    // Calls that were made together are one message.
    if (isDict(last) && last.role === "assistant" && isDict(message) && message.tool_calls && !message.content) {
      last.tool_calls = [last.tool_calls ?? [], message.tool_calls].flat();
    } else messages.push(message);
  }
  return messages;
}

/** A system text that stands beside the messages, as a text or as parts, which a span holds as JSON. */
export function plainSystem(system: unknown): string {
  const parts = [opened(system)].flat();
  const hasParts = parts.every(ofType(/text$/));
  return hasParts ? parts.map((part) => (plainPart(part) as Dict).text).join("\n\n") : asText(system);
}

export function plainTool(tool: unknown): unknown {
  if (!isDict(tool)) return tool;
  const {
    name,
    description,
    input_schema,
    parameters = input_schema,
    strict,
  } = isDict(tool.function) ? tool.function : tool;
  return withoutNulls({ name, description, parameters, strict });
}

/** Defaults are left out, since a model may be unable to take the parameter at all. */
export function plainChoice(choice: unknown): unknown {
  const { type, name } = isDict(choice) ? choice : { type: choice, name: undefined };
  if (name) return { type: "function", function: { name } };
  if (type === "auto") return undefined;
  return type === "any" ? "required" : type === "none" ? type : choice;
}

export function plainFormat(format: unknown): unknown {
  if (!isDict(format) || format.json_schema || format.type === "json_object") return format;
  if (format.type === "text") return undefined;
  const named =
    format.type === "json_schema" ? pick(format, ["name", "description", "schema", "strict"]) : { schema: format };
  return { type: "json_schema", json_schema: { name: "answer", ...withoutNulls(named) } };
}
