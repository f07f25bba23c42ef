/** An HTTP stand-in for OpenRouter on loopback. It records calls, and answers as a test tells it to. */
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const PARAMETERS = ["max_tokens", "temperature", "top_p", "seed", "stop", "tools", "reasoning", "response_format"];

/** An entry of a model's endpoint list. */
export const endpoint = (fields = {}) => ({
  name: "Acme",
  model_id: "acme/model",
  model_name: "Model",
  tag: "acme",
  provider_name: "Together",
  quantization: null,
  context_length: 128000,
  max_prompt_tokens: null,
  max_completion_tokens: null,
  supported_parameters: PARAMETERS,
  supports_implicit_caching: false,
  pricing: { prompt: "0.000001", completion: "0.000002" },
  uptime_last_5m: null,
  uptime_last_30m: null,
  uptime_last_1d: null,
  latency_last_30m: null,
  throughput_last_30m: null,
  ...fields,
});

export const chunk = (delta, finish_reason = null, fields = {}, choiceFields = {}) => ({
  id: "gen-1",
  object: "chat.completion.chunk",
  created: 1,
  model: "acme/model",
  provider: "Together",
  choices: [{ index: 0, delta, finish_reason, ...choiceFields }],
  ...fields,
});

export const usage = (cost, fields = {}) => ({
  usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15, cost, ...fields },
});

const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)].filter(Boolean);

/** The chunks of a well-formed answer. `calls` are [name, arguments] pairs; a `cost` of null names none. */
export function chunksOf({
  text = "",
  reasoning = "",
  calls = [],
  finish = undefined,
  native = undefined,
  cost = 0.001,
}) {
  const callChunks = calls.flatMap(([name, given], index) => [
    chunk({ tool_calls: [{ index, id: `id-${index}`, type: "function", function: { name, arguments: "" } }] }),
    ...halves(JSON.stringify(given)).map((part) => chunk({ tool_calls: [{ index, function: { arguments: part } }] })),
  ]);
  return [
    chunk({ role: "assistant", content: "" }),
    ...halves(reasoning).map((part) => chunk({ reasoning: part })),
    ...halves(text).map((content) => chunk({ content })),
    ...callChunks,
    chunk({}, finish ?? (calls.length > 0 ? "tool_calls" : "stop"), {}, { native_finish_reason: native }),
    chunk({}, null, { choices: [], ...usage(cost ?? undefined) }),
  ];
}

export const event = (data) => `data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
export const failure = (status, message = "it failed", headers = {}, metadata = undefined) => ({
  status,
  headers,
  body: { error: { code: status, message, metadata } },
});

function sendJson(response, { status = 200, headers = {}, body }) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

async function sendStream(response, { chunks, ending = "done" }) {
  response.writeHead(200, { "content-type": "text/event-stream" }).write(": OPENROUTER PROCESSING\n\n");
  for (const each of chunks) {
    if (typeof each === "number") await sleep(each);
    else response.write(event(each));
  }
  if (ending === "done") response.end(event("[DONE]"));
  if (ending === "cut") response.end();
  if (ending === "reset") response.write("", () => response.destroy());
}

function listing(id, endpoints, input_modalities = ["text", "image"]) {
  const architecture = { tokenizer: "Other", instruct_type: null, modality: null, output_modalities: ["text"] };
  return { id, name: id, created: 1, description: "", architecture: { ...architecture, input_modalities }, endpoints };
}

/**
 * Starts a server that closes with the test `t`. `answer(call)` may be async, and returns one of:
 *   a text, or the fields of `chunksOf`;
 *   { chunks, ending }, where a number among the chunks is a pause in ms, and the ending is done, cut, reset or stall;
 *   { status, headers, body }, as `failure` makes;
 *   a function, which is handed the raw response.
 * `models` is { slug: { endpoints, input_modalities, ...its row in /models } }; without it, every slug exists. `lookUps: false`
 * makes every GET fail.
 */
export async function standIn(t, answer = () => "pong", { models = undefined, lookUps = true } = {}) {
  const state = { url: "", answer, calls: [], lookUps: [], inFlight: 0, mostInFlight: 0 };
  const lookUp = (route) => {
    if (!lookUps) return failure(503);
    if (route.endsWith("/models")) {
      return {
        body: { data: Object.entries(models ?? {}).map(([id, { endpoints, ...listed }]) => ({ id, ...listed })) },
      };
    }
    const id = /\/models\/(.*)\/endpoints$/.exec(route)?.[1];
    const model = models ? models[id] : {};
    if (!id || !model) return failure(404, "Not Found");
    return { body: { data: listing(id, model.endpoints ?? [endpoint()], model.input_modalities) } };
  };
  const server = http.createServer(async (request, response) => {
    if (request.method === "GET") {
      state.lookUps.push({ url: request.url, headers: request.headers });
      return sendJson(response, lookUp(request.url));
    }
    const body = await json(request).catch(() => undefined);
    if (!body) return; // The caller was killed while sending.
    const { content } = body.messages.findLast(({ role }) => role === "user");
    const prompt = typeof content === "string" ? content : content[0].text;
    const call = { body, headers: request.headers, url: request.url, model: body.model, prompt };
    call.number = state.calls.push(call);
    state.mostInFlight = Math.max(state.mostInFlight, ++state.inFlight);
    response.on("close", () => state.inFlight--);
    const reply = await state.answer(call);
    if (typeof reply === "function") return reply(response);
    if (reply.status || reply.body) return sendJson(response, reply);
    await sendStream(
      response,
      reply.chunks ? reply : { chunks: chunksOf(typeof reply === "string" ? { text: reply } : reply) },
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  state.url = `http://127.0.0.1:${server.address().port}/api/v1`;
  return state;
}
