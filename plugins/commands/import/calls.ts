/** One logged call as a dataset's row: what was asked, what was answered, and how to grade another answer. */

import { shake } from "radashi";
import { z } from "zod";
import type { Dict, Message, Source } from "../../../eval.ts";
import {
  asText,
  HARNESS,
  InputError,
  isDict,
  isEmpty,
  isPresent,
  LENGTH_REASON,
  parseJson,
  quote,
  textOf,
  validate,
} from "../../../eval.ts";
import { MessageSchema, toolList } from "../../lib/chat-shapes.ts";
import { splitThinking } from "../../lib/reading/thinking.ts";
import type { Refuse } from "../../lib/workspace-files.ts";
import { figuresIn, find, findCall, type Named, opened } from "./finding.ts";
import { plainChoice, plainFormat, plainMessages, plainSystem, plainTool, withoutNulls } from "./shapes.ts";

const RequestSchema = z.object({
  messages: z.array(MessageSchema).min(1),
  tools: toolList({}),
  params: HARNESS.taskKeys.params,
});

type LoggedCall = { id?: string; function: { name: string; arguments: string } };

type Found = ReturnType<typeof findCall>;

/** What loggers leave in place of a text that they hide or shorten. */
const REDACTED = /^\W*_*redacted(-by-\w+)?_*\W*$|litellm_truncated|^<truncated due to/i;

/** The messages, of which the last is the reply. A transcript may go on after the assistant's last turn. */
function messagesOf({ request, response, turns, reply, isTranscript, noReply }: Found, refuse: Refuse): unknown[] {
  const isReply = (turn: unknown) => (plainMessages([turn]).at(-1) as Dict | undefined)?.role === "assistant";
  const chat = isTranscript ? turns.slice(0, turns.findLastIndex(isReply) + 1) : turns;
  const last = (reply ?? chat).at(-1) as Dict;
  const ending = String(find([...response, last], "ending"));
  if (LENGTH_REASON.test(ending) || /^(content_filter|error|refusal|pause_turn|\w*window_exceeded)$/.test(ending)) {
    throw refuse(`the reply was cut off (${ending}), so it is no reference`);
  }
  if (!isReply(last)) throw noReply();
  if (last.refusal || [last.content].flat().some((part) => isDict(part) && part.refusal))
    throw refuse("the reply is a refusal, so it is no reference");
  if (last.weight === 0) throw refuse('the reply has "weight": 0, so it is no reference');
  const system = plainSystem(find([...request, ...response], "system"));
  const asked = plainMessages(chat);
  const isNew = system && !asked.some((each) => isDict(each) && each.role !== "user" && each.content === system);
  return [...(isNew ? [{ role: "system", content: system }] : []), ...asked, ...plainMessages(reply ?? []).slice(-1)];
}

/** What changes the answer besides the messages. A response may repeat what its logged request lacks. */
function settingsOf({ request, response }: Found, refuse: Refuse) {
  const setting = (name: "tools" | "format") => opened(find([...request, ...response], name));
  const tools = [setting("tools") ?? []].flat();
  const hosted = tools.find((tool) => isDict(tool) && tool.type && tool.type !== "function" && !tool.input_schema);
  const ofResponses = [...request, ...response].filter(
    (layer) => isDict(layer) && ("input" in layer || "output" in layer),
  );
  const unlogged = (hosted as Dict | undefined)?.type ?? find(request, "hosted") ?? find(ofResponses, "stored");
  if (unlogged) throw refuse(`needs ${quote(unlogged)}, which only the logged service has`);
  const tool_choice = tools.length > 0 ? plainChoice(opened(find(request, "choice"))) : null;
  return {
    tools: tools.map(plainTool),
    params: withoutNulls({ response_format: plainFormat(setting("format")), tool_choice }),
  };
}

function findUnsendable(messages: Message[]): string | undefined {
  if (!messages.some(({ role, content }) => role === "user" && !isEmpty(content)))
    return "has no message of the user's";
  if (messages.at(-1)?.role === "assistant") return "has two turns of the assistant's at its end";
  const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  const files = parts.flatMap((part) =>
    part.type === "file" ? [part.file?.file_data] : part.type === "image_url" ? [part.image_url.url] : [],
  );
  if (files.some((file) => !/^(https?:|(data:[^,]*,)?[\w+/=\s]+$)/.test(file ?? "")))
    return "names a file that it does not hold";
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
    if (!offered.includes(name))
      throw refuse(`its reply calls ${quote(name)}, which is not among its "tools". Log them too`);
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

/** The row, what was logged of its reply, and what the row leaves out or the log lacks. Throws why a call cannot be used. */
export function rowOfCall({ value: record, place }: Source, named: Named) {
  const refuse = (cause: string) => new InputError(`${place()}: ${cause}`);
  const found = findCall(record, named, refuse);
  const value = { messages: messagesOf(found, refuse), ...settingsOf(found, refuse) };
  const { messages, tools, params } = validate(RequestSchema, { value, place });
  const [question, [answer]] = [messages.slice(0, -1), messages.slice(-1)] as Message[][];
  const isRedacted = [...question, answer].some((message) => REDACTED.test(textOf(message)));
  const fault = isRedacted ? "its logger has redacted or shortened a message" : findUnsendable(question);
  if (fault) throw refuse(fault);
  const { kind, ...grading } = gradingOf(
    answer,
    tools.map(({ name }) => name),
    refuse,
  );
  const row = shake({
    kind,
    messages: question,
    tools,
    params: Object.keys(params).length > 0 ? params : undefined,
    ...grading,
  });
  // The figures of a whole chat are not those of its last reply.
  const isOneCall = found.reply || !question.some(({ role }) => role === "assistant");
  const logged = {
    answer: textOf(answer),
    tool_calls: kind === "text" ? null : row.expected,
    ...figuresIn(isOneCall ? [...found.response, ...(found.reply ?? [])] : []),
  };
  const isLeftOut = (key: string) =>
    (key in HARNESS.taskKeys.params.shape ||
      /^(max_(completion|output)_tokens|reasoning(_effort)?|thinking|stop_sequences)$/.test(key)) &&
    !/^(tool_choice|response_format)$/.test(key);
  const lacks = {
    tools: tools.length === 0 && question.some(({ tool_calls }) => tool_calls),
    "a response format":
      !params.response_format && isDict(parseJson(logged.answer)) && !/json|\{/i.test(question.map(textOf).join()),
  };
  return {
    row,
    logged,
    model: find([...found.request, ...found.response], "model"),
    leftOut: found.request.flatMap((layer) => Object.keys(withoutNulls(layer))).filter(isLeftOut),
    lacks: Object.entries(lacks).flatMap(([what, isLacking]) => (isLacking ? what : [])),
  };
}
