/** One logged chat completion as a dataset's row: what was asked, what was answered, and how to grade another answer. */

import { pick } from "radashi";
import { z } from "zod";
import type { Dict, Message, Source } from "../../../eval.ts";
import {
  asText,
  InputError,
  isDict,
  isEmpty,
  isPresent,
  LENGTH_REASON,
  ParamsSchema,
  parseJson,
  quote,
  textOf,
  validate,
  withoutUnset,
} from "../../../eval.ts";
import { MessageSchema, toolList } from "../../lib/chat-shapes.ts";
import { splitThinking } from "../../lib/reading/thinking.ts";
import type { Refuse } from "../../lib/workspace-files.ts";

const RequestSchema = z.object({
  messages: z.array(MessageSchema).min(1),
  tools: toolList({}),
  params: ParamsSchema,
});

type LoggedCall = { id?: string; function: { name: string; arguments: string } };

const withoutNulls = (object: Dict) => Object.fromEntries(Object.entries(object).filter(([, part]) => isPresent(part)));

/** Loggers also store a body as JSON text, or under `body` beside its status. */
function unwrap(logged: unknown): unknown {
  const value = typeof logged === "string" ? [parseJson(logged)].find(isDict) : undefined;
  if (value) return unwrap(value);
  return isDict(logged) && isPresent(logged.body) ? unwrap(logged.body) : logged;
}

/** Without what only the logged model can read, such as its signed reasoning, and without a logger's own notes. */
function plainMessage(message: unknown): unknown {
  if (!isDict(message)) return message;
  const { content: given, tool_calls } = message;
  const content = Array.isArray(given) ? given.filter((part) => !/thinking$/.test(part?.type)) : given;
  const plainCall = (call: unknown) =>
    isDict(call) ? { id: call.id, type: "function", function: call.function } : call;
  return withoutNulls({
    ...pick(message, ["role", "name", "tool_call_id"]),
    content: message.role === "tool" && !Array.isArray(content) ? asText(content ?? "") : (content ?? message.refusal),
    tool_calls: Array.isArray(tool_calls) && tool_calls.length > 0 ? tool_calls.map(plainCall) : undefined,
  });
}

/** `holder` is a choice, a response or a whole line. Anthropic's API says `stop_reason`. */
function requireWholeReply(holder: Dict, refuse: Refuse): void {
  const ending = String(holder.finish_reason ?? holder.stop_reason);
  if (LENGTH_REASON.test(ending) || /^(content_filter|error|refusal|pause_turn|\w*window_exceeded)$/.test(ending)) {
    throw refuse(`the reply was cut off (${ending}), so it is no reference`);
  }
}

/** Anthropic's API has the system text beside the messages, as a text or a list of text parts. */
function systemMessages({ system }: Dict): Dict[] {
  const texts = [system].flat().map((part) => (isDict(part) && part.type === "text" ? part.text : part));
  const content = texts.every((text) => typeof text === "string") ? texts.join("\n\n") : system;
  return isEmpty(content) ? [] : [{ role: "system", content }];
}

/** The assistant's message in a response. */
function replyIn(response: unknown, refuse: Refuse): unknown {
  if (!isDict(response)) throw refuse('its "response" is not a chat completion');
  if (response.error) throw refuse(`the call failed: ${quote((response.error as Dict).message ?? response.error)}`);
  if (response.role === "assistant") return response;
  const [choice] = [response.choices].flat();
  if (!isDict(choice) || !isDict(choice.message)) throw refuse('its "response" has no choices[0].message');
  requireWholeReply(choice, refuse);
  return { role: "assistant", ...choice.message };
}

/** The request, with the messages that came before the reply, and the reply. */
function splitCall(line: unknown, refuse: Refuse): { request: Dict; asked: unknown[]; reply: Dict } {
  const request = isDict(line) ? unwrap(line.request ?? line) : undefined;
  if (!isDict(line) || !isDict(request) || !Array.isArray(request.messages)) {
    throw refuse('is neither {"request", "response"} nor {"messages"}');
  }
  const hasResponse = isPresent(line.response ?? line.request);
  const all = hasResponse ? [...request.messages, replyIn(unwrap(line.response), refuse)] : request.messages;
  const reply = all.at(-1);
  if (!isDict(reply) || reply.role !== "assistant") throw refuse("does not end with the assistant's reply");
  for (const holder of [line, reply]) requireWholeReply(holder, refuse);
  if (reply.refusal) throw refuse("the reply is a refusal, so it is no reference");
  if (request.functions || all.some((each) => each?.function_call || each?.role === "function")) {
    throw refuse('uses "functions", which "tools" has replaced');
  }
  const hasSystem = all.some((each) => each?.role === "system" || each?.role === "developer");
  return { request, asked: [...(hasSystem ? [] : systemMessages(request)), ...all.slice(0, -1)], reply };
}

/** What an answer must look like. Defaults are left out, since a model may be unable to take the parameter at all. */
function shapingParams({ response_format, tool_choice, tools }: Dict): Dict {
  const isPlainText = isDict(response_format) && response_format.type === "text";
  const hasChoice = Array.isArray(tools) && tools.length > 0 && tool_choice !== "auto";
  return withoutNulls({
    response_format: isPlainText ? null : response_format,
    tool_choice: hasChoice ? tool_choice : null,
  });
}

function findUnsendable(messages: Message[]): string | undefined {
  if (!messages.some(({ role, content }) => role === "user" && !isEmpty(content)))
    return "has no message of the user's";
  if (messages.at(-1)?.role === "assistant") return "has two turns of the assistant's at its end";
  const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  if (parts.some((part) => part.type === "file" && !part.file.file_data)) return "names a file that it does not hold";
  const calls = messages.flatMap(({ tool_calls }) => (tool_calls ?? []) as LoggedCall[]).map(({ id }) => id);
  const results = messages.filter(({ role }) => role === "tool").map(({ tool_call_id }) => tool_call_id);
  if (asText(calls.toSorted()) !== asText(results.toSorted()) || !calls.every(isPresent)) {
    return "its tool calls and tool results do not pair up by id";
  }
}

/** A call's arguments are compared as doubles, in which two such numbers can be the same. */
function hasLongNumber(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(hasLongNumber);
}

function gradingOf(reply: Message, offered: unknown[], refuse: Refuse) {
  const calls = ((reply.tool_calls ?? []) as LoggedCall[]).map(({ function: { name, arguments: given } }) => {
    const parsed = parseJson(given.trim() || "{}");
    if (!isDict(parsed)) throw refuse(`the arguments of its call to ${quote(name)} are not a JSON object`);
    if (!offered.includes(name)) throw refuse(`its reply calls ${quote(name)}, which is not among its "tools"`);
    if (hasLongNumber(parsed)) throw refuse(`its call to ${quote(name)} has a number too long to compare exactly`);
    return { name, arguments: parsed };
  });
  if (calls.length === 0) {
    const { text } = splitThinking(textOf(reply));
    if (isEmpty(text)) throw refuse("the reply is empty");
    return { kind: "text", expected: text, checker: { type: "judge", compare: true } };
  }
  // A strict schema makes a model write null for an argument that it leaves out.
  const wanted = calls.map((call) => ({ tool: call.name, args: withoutNulls(call.arguments) }));
  return { kind: "tool call", expected: calls, checker: { type: "tool_calls", calls: wanted, arg_match: "exact" } };
}

/** The row, and the names of the request's parameters that it leaves out. Throws why a line cannot be used. */
export function rowOfCall(line: Source) {
  const place = () => line.place();
  const refuse = (cause: string) => new InputError(`${place()}: ${cause}`);
  const { request, asked, reply } = splitCall(line.value, refuse);
  const plainTool = (tool: unknown) =>
    isDict(tool) && isDict(tool.function)
      ? withoutNulls(pick(tool.function, ["name", "description", "parameters", "strict"]))
      : tool;
  const value = {
    messages: [...asked, reply].map(plainMessage),
    tools: [request.tools ?? []].flat().map(plainTool),
    params: shapingParams(request),
  };
  const { messages, tools, params } = validate(RequestSchema, { value, place });
  const [question, [answer]] = [messages.slice(0, -1), messages.slice(-1)] as Message[][];
  const fault = findUnsendable(question);
  if (fault) throw refuse(fault);
  const { kind, ...grading } = gradingOf(
    answer,
    tools.map(({ name }) => name),
    refuse,
  );
  const row = withoutUnset({
    kind,
    messages: question,
    tools,
    params: Object.keys(params).length > 0 ? params : undefined,
    ...grading,
  });
  const isLeftOut = (key: string) =>
    (key in ParamsSchema.shape || /^(max_completion_tokens|reasoning(_effort)?)$/.test(key)) &&
    !/^(tool_choice|response_format)$/.test(key);
  return { row, leftOut: Object.keys(withoutNulls(request)).filter(isLeftOut) };
}
