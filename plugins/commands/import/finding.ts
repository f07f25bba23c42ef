/** Finds a call in a log's record. Loggers wrap the same few things under different names, so the names are a table. */

import { sum } from "d3-array";
import type { Dict } from "../../../eval.ts";
import { asText, isDict, isEmpty, listSome, parseJson, quote } from "../../../eval.ts";
import type { Refuse } from "../../lib/workspace-files.ts";

/** Where each thing may stand. The first path that holds something counts. */
const PATHS = {
  // What holds the request, the reply or other records.
  request: "request body input inputs attributes input.value model_parameters modelParameters extra.invocation_params",
  reply:
    "response body output outputs completion attributes gen_ai.output.messages output.value choices generations message kwargs",
  text: "response output completion",
  batch: "resourceSpans scopeSpans spans data",
  step: "run_type openinference.span.kind gen_ai.operation.name",
  // In the request.
  chat: "messages gen_ai.input.messages input",
  system: "system instructions gen_ai.system_instructions",
  tools: "tools functions gen_ai.tool.definitions",
  choice: "tool_choice function_call",
  format:
    "response_format text.format output_config.format output_format metadata.response_format gen_ai.request.structured_output_schema",
  hosted: "web_search_options mcp_servers",
  stored: "previous_response_id conversation.id prompt.id",
  model: "model provided_model_name providedModelName gen_ai.request.model",
  // On the way to the reply.
  error: "error.message error error_str error.type status.description status.message",
  ending:
    "finish_reason stop_reason incomplete_details.reason response_metadata.finish_reason response_metadata.stop_reason",
  cost_usd: "cost_usd response_cost total_cost totalCost calculatedTotalCost usage.cost gen_ai.usage.cost",
  latency_s: "latency_s response_time",
  latency_ms: "latency_ms duration_ms",
  start: "start_time startTime startTimeUnixNano",
  end: "end_time endTime endTimeUnixNano",
  usage: "usage usage_metadata usage_details",
  // In its usage. Anthropic counts apart the tokens that its cache gave and took.
  input_tokens: "prompt_tokens input_tokens gen_ai.usage.input_tokens",
  output_tokens: "completion_tokens output_tokens gen_ai.usage.output_tokens",
  cached_tokens:
    "prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens input_token_details.cache_read cache_read_input_tokens gen_ai.usage.cache_read.input_tokens",
};
const LISTS = Object.fromEntries(Object.entries(PATHS).map(([name, paths]) => [name, paths.split(" ")]));

/** Loggers also store an object as JSON text. */
export const opened = (value: unknown) =>
  typeof value === "string" && /^\s*[[{]/.test(value) ? (parseJson(value) ?? value) : value;

const isText = (value: unknown) => typeof opened(value) === "string";

/** The value at a path. A key may hold dots itself, as a span's attributes do. */
function at(value: unknown, path: string): unknown {
  const holder = opened(value) as Dict;
  if (typeof holder !== "object" || holder === null) return undefined;
  if (Object.hasOwn(holder, path)) return holder[path];
  const dot = path.indexOf(".");
  return dot > 0 ? at(at(holder, path.slice(0, dot)), path.slice(dot + 1)) : undefined;
}

const isBlank = (value: unknown) =>
  isEmpty(value) || (typeof value === "object" && Object.keys(value as Dict).length === 0);
const findAll = (holders: unknown[], name: keyof typeof PATHS) =>
  holders.flatMap((holder) => LISTS[name].map((path) => at(holder, path))).filter((value) => !isBlank(value));
export const find = (holders: unknown[], name: keyof typeof PATHS): unknown => findAll(holders, name)[0];

/** The records in a batch of them. OTLP has a span's attributes as a list of typed values. */
export function callsIn(record: unknown): unknown[] {
  const batch = find([record], "batch");
  if (Array.isArray(batch) && !chatIn(batch)) return batch.flatMap(callsIn);
  if (!isDict(record) || !Array.isArray(record.attributes)) return [record];
  const entries = record.attributes.filter(isDict).map(({ key, value }) => [key, Object.values(value ?? {})[0]]);
  return [{ ...record, attributes: Object.fromEntries(entries) }];
}

/** A trace also holds the steps around a model's calls. Langfuse tells them by their `type`. */
export function isOtherStep(record: unknown): boolean {
  const { attributes, type } = isDict(record) ? record : ({} as Dict);
  const step = find([record, attributes], "step");
  if (step) return !/^(llm|chat|generate_content|text_completion)$/i.test(String(step));
  if (isDict(attributes) && "kind" in (record as Dict)) return !Object.keys(attributes).join().includes("gen_ai.");
  return /^(SPAN|EVENT|AGENT|TOOL|CHAIN|RETRIEVER|EVALUATOR|EMBEDDING|GUARDRAIL)$/.test(String(type));
}

const isTurn = (value: unknown): value is Dict =>
  isDict(value) &&
  ("role" in value ||
    ("from" in value && "value" in value) ||
    /^(human|ai|system|function_call(_output)?)$/.test(String(value.type)));

/** LangChain has a list of chats, and each message under `kwargs`. */
function chatIn(value: unknown): unknown[] | undefined {
  const list = opened(value);
  const turns = Array.isArray(list) ? list.flat().map((turn) => turn?.kwargs ?? turn) : [];
  return turns.some(isTurn) ? turns : undefined;
}

/** An object, and all those within it that may hold a part of the request. */
function requestLayers(value: unknown): Dict[] {
  const layer = opened(value);
  return isDict(layer) ? [layer, ...findAll([layer], "request").flatMap(requestLayers)] : [];
}

/** The layers on the way down to a reply, and last its turns. Undefined where no way leads to one. */
function wayToReply(value: unknown, asked: unknown): unknown[] | undefined {
  const layer = opened(value);
  const turns = isTurn(layer) ? [layer] : chatIn(layer);
  if (turns) return [turns];
  const within = Array.isArray(layer) ? layer.slice(0, 1) : findAll([layer], "reply");
  const way = within.map((each) => (each === asked ? undefined : wayToReply(each, asked))).find(Boolean);
  return way && [layer, ...way];
}

/** A chat under a known name, else the only one under any name, else a text that has a model beside it. */
function askedIn(request: Dict[]): unknown {
  const known = findAll(request, "chat");
  const hasUser = (value: unknown) =>
    chatIn(value)?.some((turn) => isDict(turn) && (turn.role === "user" || turn.from));
  const [only, second] = request.flatMap(Object.values).filter(hasUser);
  return known.find(chatIn) ?? (second ? undefined : only) ?? (find(request, "model") && known.find(isText));
}

function pathsIn(value: unknown, keys: string[] = []): string[] {
  const holder = opened(value);
  if (!isDict(holder) || keys.length > 2)
    return [`${keys.join(".") || "no object"}${chatIn(holder) ? " (a chat)" : ""}`];
  return Object.entries(holder).flatMap(([key, part]) => (isEmpty(part) ? [] : pathsIn(part, [...keys, key])));
}

/** The paths that the user has named. */
export type Named = { input?: string; output?: string };

/** The messages and the reply as they were logged, and the layers in which the rest can be found. */
export function findCall(record: unknown, named: Named, refuse: Refuse) {
  const lost = (cause: string, flags: string) =>
    refuse(`${cause}. It has ${listSome(pathsIn(record), 12) || "nothing"}. Name ${flags}.`);
  const [input, output] = (["input", "output"] as const).map((flag) => {
    const path = named[flag];
    const value = path && at(record, path.replace(/\[(\d+)\]/g, ".$1"));
    if (path && isEmpty(value)) throw lost(`has nothing at ${quote(path)}`, `another path with --${flag}`);
    return value;
  });
  const request = [...requestLayers(input), ...requestLayers(record)];
  const asked = input === undefined ? askedIn(request) : (askedIn(requestLayers(input)) ?? input);
  if (!asked) throw lost("found no request", "it with --input PATH, and its reply with --output PATH");
  const outer = [record, ...findAll([record], "reply")];
  const error = find([...outer, ...findAll(outer, "reply")], "error");
  if (error) throw refuse(`the call failed: ${quote(error)}`);

  const text = output ?? findAll([record], "text").find(isText);
  const way =
    wayToReply(output ?? record, asked) ?? (text === undefined ? [] : [[{ role: "assistant", content: asText(text) }]]);
  const [turns, reply] = [
    chatIn(asked) ?? [{ role: "user", content: asText(asked) }],
    way.pop() as unknown[] | undefined,
  ];
  return {
    request,
    /** The record, and the layers between it and the reply. */
    response: [record, ...way],
    turns,
    reply,
    /** No API has a request under that name, so it is a transcript. */
    isTranscript: !reply && !findAll(request, "chat").includes(asked),
    noReply: () => lost("found no reply of the assistant's", "it with --output PATH"),
  };
}

/** In seconds, from a date or from a count of seconds, milliseconds or smaller units since 1970. */
function timeOf(logged: unknown): number {
  const number = Number(logged);
  return number ? number / 1000 ** Math.floor(Math.log10(number / 1e8) / 3) : Date.parse(String(logged)) / 1000;
}

/** What the logged call cost and took. A logger writes 0 for a price that it does not know. */
export function figuresIn(response: unknown[]) {
  const usages = [...findAll(response, "usage"), ...response];
  const figure = (name: keyof typeof PATHS, holders = response) => Number(find(holders, name));
  const known = (number: number) => (number > 0 && number < Infinity ? Number(number.toPrecision(6)) : null);
  const [usage] = usages.filter((each) => find([each], "input_tokens"));
  const apart = at(usage, "prompt_tokens")
    ? []
    : ["read", "creation"].map((use) => at(usage, `cache_${use}_input_tokens`));
  const elapsed = timeOf(find(response, "end")) - timeOf(find(response, "start"));
  return {
    cost_usd: known(figure("cost_usd")),
    latency_s: known(figure("latency_s") || figure("latency_ms") / 1000 || Number(elapsed.toFixed(3))),
    input_tokens: figure("input_tokens", usages) + sum(apart, Number) || null,
    cached_tokens: figure("cached_tokens", usages) || null,
    output_tokens: figure("output_tokens", usages) || null,
  };
}
