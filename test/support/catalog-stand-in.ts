/** A stand-in for OpenRouter that serves a catalog, routes by it, and bills by its prices and caching rules. */
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { json } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { chunksOf, endpoint, event, failure } from "./stand-in.ts";
import { workspace } from "./workspace.ts";

/** What the stand-in counts: four characters a token, and a fixed number for each image and PDF page. */
export const TOKENS = { characters: 4, image: 1000, nativePage: 1500, parsedPage: 500, leastCached: 1024, block: 128 };
export const OCR_USD_A_PAGE = 0.002;

/** A saved day of the real catalog: `{ generated, models: { data }, endpoints: { slug: { data } } }`. */
export const readCatalog = (file) => JSON.parse(gunzipSync(fs.readFileSync(file)));

/** A `pricing` from USD a million tokens. `more` is as the catalog has it: `overrides`, `request`, `image`. */
export function pricing(input, output, { read = undefined, write = undefined, ...more } = {}) {
  const perToken = (usd) => (usd === undefined ? undefined : (usd / 1e6).toFixed(14));
  const cache = { input_cache_read: perToken(read), input_cache_write: perToken(write) };
  return { prompt: perToken(input), completion: perToken(output), ...cache, ...more };
}

/**
 * A small catalog from { slug: { endpoints: [fields of `endpoint`], input_modalities, ...its row in /models } }.
 * With `pricing` and no `endpoints`, a model has one endpoint, named after its maker.
 */
export function madeUpCatalog(models) {
  const catalog = { models: { data: [] }, endpoints: {} };
  for (const [id, { endpoints: given, input_modalities = ["text", "image", "file"], ...row }] of Object.entries(
    models,
  )) {
    const endpoints = (given ?? [row.pricing ? { pricing: row.pricing } : {}]).map(
      ({ tag = id.split("/")[0], ...rest }) =>
        endpoint({ model_id: id, tag, provider_name: tag.split("/")[0], status: 0, ...rest }),
    );
    const architecture = { input_modalities, output_modalities: ["text"] };
    const { pricing, context_length, supported_parameters } = endpoints[0] ?? endpoint();
    catalog.models.data.push({
      id,
      name: id,
      created: 1,
      architecture,
      pricing,
      context_length,
      supported_parameters,
      ...row,
    });
    catalog.endpoints[id] = { data: { id, architecture, endpoints } };
  }
  return catalog;
}

const TODAY = Date.now();

/** The catalog's rows with their dates moved, so that the day on which it was saved is today. */
function rowsAsOfToday({ generated, models }) {
  const shift = generated ? TODAY - Date.parse(generated) : 0;
  const moved = (day) => day && new Date(Date.parse(day) + shift).toISOString().slice(0, 10);
  return models.data.map((row) => ({
    ...row,
    created: Math.round(row.created + shift / 1000),
    expiration_date: moved(row.expiration_date),
  }));
}

const tokensIn = (text) => Math.ceil(text.length / TOKENS.characters);
const digest = (text) => createHash("sha1").update(text).digest("hex");
const pagesOf = ({ file_data }) =>
  Buffer.from(file_data.split(",")[1] ?? "", "base64")
    .toString("latin1")
    .match(/\/Type\s*\/Page\b/g)?.length ?? 1;

/** The prompt in the order in which it is cached. Each piece has the name of the prefix that ends with it. */
function piecesOf({ tools, messages, plugins = [] }, { architecture }) {
  const named = plugins.find(({ id }) => id === "file-parser")?.pdf?.engine;
  const engine = named ?? (architecture.input_modalities.includes("file") ? "native" : "mistral-ocr");
  const size = TOKENS.block * TOKENS.characters;
  const split = (part) => {
    if (part.type === "image_url") return [{ text: part.image_url.url, tokens: TOKENS.image, images: 1 }];
    if (part.type === "file") {
      const pages = pagesOf(part.file);
      const tokens = pages * (engine === "native" ? TOKENS.nativePage : TOKENS.parsedPage);
      return [{ text: part.file.file_data, tokens, fee: engine === "mistral-ocr" ? pages * OCR_USD_A_PAGE : 0 }];
    }
    return Array.from({ length: Math.ceil(part.text.length / size) }, (_, at) => {
      const text = part.text.slice(at * size, (at + 1) * size);
      return { text, tokens: tokensIn(text) };
    });
  };
  const parts = messages.flatMap(({ content, tool_calls }) => [
    ...(Array.isArray(content) ? content : [{ text: content ?? "" }]),
    ...(tool_calls ? [{ text: JSON.stringify(tool_calls) }] : []),
  ]);
  let [prefix, upTo] = ["", 0];
  return [...(tools ? [{ text: JSON.stringify(tools) }] : []), ...parts].flatMap((part) =>
    split(part).map((piece, at, all) => {
      [prefix, upTo] = [digest(prefix + piece.text), upTo + piece.tokens];
      return { ...piece, prefix, upTo, isMarked: Boolean(part.cache_control) && at === all.length - 1 };
    }),
  );
}

function pricesFor({ overrides = [], ...base }, promptTokens) {
  const now = new Date().getUTCHours() * 100 + new Date().getUTCMinutes();
  const applies = ({ min_prompt_tokens = -1, utc_start: from, utc_end: to }) =>
    promptTokens > min_prompt_tokens &&
    (from === undefined || (from < to ? now >= from && now < to : now >= from || now < to));
  return Object.assign(base, ...overrides.filter(applies));
}

/** Claude, and Alibaba where it has a write price, cache only what is marked. Gemini writes for free by itself. */
function useCache(pieces, { model_id, tag, pricing }, cache) {
  if (pricing.input_cache_read === undefined) return { read: 0, written: 0 };
  const needsMark = model_id.startsWith("anthropic/") || (tag.startsWith("alibaba") && pricing.input_cache_write);
  const ends = pieces.filter(({ upTo, isMarked }) => upTo >= TOKENS.leastCached && (isMarked || !needsMark));
  const keyOf = ({ prefix }) => `${model_id} ${tag} ${prefix}`;
  const read = ends.findLast((piece) => cache.has(keyOf(piece)))?.upTo ?? 0;
  for (const piece of ends) cache.add(keyOf(piece));
  const paysToWrite = Number(pricing.input_cache_write) > 0 && !model_id.startsWith("google/");
  return { read, written: paysToWrite ? (ends.at(-1)?.upTo ?? 0) - read : 0 };
}

function bill(pieces, chosen, completion_tokens, cache) {
  const prompt_tokens = pieces.at(-1)?.upTo ?? 0;
  const prices = pricesFor(chosen.pricing, prompt_tokens);
  const at = (name) => Number(prices[name] ?? 0);
  const { read, written } = useCache(pieces, chosen, cache);
  const fees = pieces.reduce((sum, { fee = 0, images = 0 }) => sum + fee + images * at("image"), at("request"));
  const input = (prompt_tokens - read - written) * at("prompt") + read * at("input_cache_read");
  const cost = input + written * at("input_cache_write") + completion_tokens * at("completion") + fees;
  return {
    ...{ prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens },
    prompt_tokens_details: { cached_tokens: read, cache_write_tokens: written },
    cost: Number(cost.toPrecision(12)),
  };
}

/** How many of a stream's last chunks each ending leaves out. */
const ENDS_BEFORE = { cut: -2, stall: -2, "before usage": -1 };
const NO_PARAMETERS = ["model", "service_tier", "messages", "stream", "provider", "plugins"];

/** The endpoint that serves a request, or the failure that OpenRouter would answer with. */
function route(body, { catalog, trains, keeps }) {
  const { provider = {}, response_format, max_tokens = 0 } = body;
  const model = body.model.replace(/:(floor|nitro)$/, "");
  const listing = catalog.endpoints[model]?.data;
  if (!listing?.endpoints.length || model.endsWith(":batch")) return failure(404, `No endpoints found for ${model}.`);
  const isTier = (tag) => /\/(flex|priority|fast|ultrafast)$/.test(tag);
  const covers = (pin, { tag }) => tag === pin || (tag.startsWith(`${pin}/`) && !isTier(tag));
  const bestFirst = listing.endpoints.toSorted((a, b) => b.status - a.status || a.pricing.prompt - b.pricing.prompt);
  const pinned = (
    provider.order?.flatMap((pin) => bestFirst.filter((each) => covers(pin, each))) ??
    bestFirst.filter(({ tag }) => !isTier(tag))
  ).filter(({ quantization }) => provider.quantizations?.includes(quantization ?? "unknown") !== false);
  if (pinned.length === 0) return failure(404, `No endpoints found for ${model}.`);

  const sent = Object.keys(body).filter((name) => !NO_PARAMETERS.includes(name));
  if (response_format?.type === "json_schema") sent[sent.indexOf("response_format")] = "structured_outputs";
  const required = provider.require_parameters ? sent : sent.filter((name) => name === "tools");
  const able = pinned.filter(
    ({ supported_parameters, max_completion_tokens: cap }) =>
      required.every((name) => supported_parameters.includes(name)) &&
      (body.max_completion_tokens ?? max_tokens) <= (cap ?? Infinity),
  );
  if (able.length === 0) return failure(404, "No endpoints found that can handle the requested parameters.");

  const isBarred = (each) =>
    (provider.data_collection === "deny" && trains(each)) || (provider.zdr && (trains(each) || keeps(each)));
  const usual = able.find((each) => !isBarred(each));
  const tier = body.service_tier ?? { floor: "flex", nitro: "priority" }[body.model.split(":").at(-1)];
  const chosen = listing.endpoints.find(({ tag }) => tag === `${usual?.tag}/${tier}`) ?? usual;
  if (!chosen) return failure(404, "No endpoints found matching your data policy (Paid model training).");

  const pieces = piecesOf(body, listing);
  const [asked, most] = [
    (pieces.at(-1)?.upTo ?? 0) + (body.max_completion_tokens ?? max_tokens),
    chosen.context_length,
  ];
  if (pieces.filter(({ isMarked }) => isMarked).length > 4) return failure(400, "At most 4 blocks with cache_control.");
  if (asked <= most) return { chosen, pieces };
  const message = `This endpoint's maximum context length is ${most} tokens. However, you requested about ${asked} tokens.`;
  return failure(400, message, {}, { error_type: "context_length_exceeded" });
}

function lookUp(url, { catalog, calls }) {
  const { pathname, searchParams } = new URL(url, "http://127.0.0.1");
  if (pathname.endsWith("/models")) return { body: { data: rowsAsOfToday(catalog) } };
  const call = pathname.endsWith("/generation") && calls.find(({ id }) => id === searchParams.get("id"));
  if (call?.usage) {
    const { cost, prompt_tokens, completion_tokens, prompt_tokens_details } = call.usage;
    const tokens = { native_tokens_prompt: prompt_tokens, native_tokens_completion: completion_tokens };
    const data = { id: call.id, total_cost: cost, is_byok: false, upstream_inference_cost: null, ...tokens };
    return { body: { data: { ...data, native_tokens_cached: prompt_tokens_details.cached_tokens } } };
  }
  const body = catalog.endpoints[/\/models\/(.*)\/endpoints$/.exec(pathname)?.[1]];
  return body?.data ? { body } : failure(404, "Not Found");
}

/**
 * Starts a server that closes with the test `t`. Set its `catalog` to change the day, and clear its `cache` to let
 * time pass. `answer(call)` may be async, and gives a text, a `failure`, or the fields of `chunksOf` with
 * `output_tokens` and an `ending` (cut, stall or "before usage": billed, but with no usage in the stream).
 * `trains(endpoint)` and `keeps(endpoint)` are the data policies. Each of `calls` has its `endpoint` and `usage`,
 * or else the `status` that it was refused with.
 */
export async function catalogStandIn(t, catalog, answer = () => "pong", policies = {}) {
  const { trains = ({ model_id }) => model_id.endsWith(":free"), keeps = () => false } = policies;
  const state = { url: "", catalog, answer, trains, keeps, calls: [], lookUps: [], cache: new Set() };
  state.billed = (calls = state.calls) => calls.reduce((sum, { usage }) => sum + (usage?.cost ?? 0), 0);
  const server = http.createServer(async (request, response) => {
    const send = ({ status = 200, headers = {}, body }) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
    if (request.method === "GET") {
      state.lookUps.push({ url: request.url, headers: request.headers });
      return send(lookUp(request.url, state));
    }
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    const { content } = body.messages.findLast(({ role }) => role === "user");
    const prompt = typeof content === "string" ? content : content.map(({ text = "" }) => text).join("");
    const call = { body, headers: request.headers, model: body.model, prompt, id: `gen-${state.calls.length + 1}` };
    call.number = state.calls.push(call);
    const routed = route(body, state);
    call.endpoint = routed.chosen;
    const given = routed.chosen ? await state.answer(call) : routed;
    call.status = given.status ?? 200;
    if (given.status) return send(given);

    const reply = typeof given === "string" ? { text: given } : given;
    const written = (reply.text ?? "") + (reply.reasoning ?? "") + (reply.calls ? JSON.stringify(reply.calls) : "");
    call.usage = bill(routed.pieces, routed.chosen, reply.output_tokens ?? tokensIn(written), state.cache);
    const about = { id: call.id, model: body.model, provider: routed.chosen.provider_name };
    response.writeHead(200, { "content-type": "text/event-stream", "x-generation-id": call.id });
    for (const each of chunksOf(reply).slice(0, ENDS_BEFORE[reply.ending]))
      response.write(event({ ...each, ...about, usage: each.usage && call.usage }));
    if (reply.ending !== "stall") response.end(reply.ending ? "" : event("[DONE]"));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  state.url = `http://127.0.0.1:${server.address().port}/api/v1`;
  return state;
}

/** A workspace beside that stand-in. `exits(code, args)` runs a command, and adds its `calls` and what they were `billed`. */
export async function onCatalog(t, files, catalog, answer = undefined, policies = undefined) {
  const server = await catalogStandIn(t, catalog, answer, policies);
  const space = workspace(files, server);
  const exits = async (code, args = []) => {
    const before = server.calls.length;
    const result = await space.cli(...args);
    if (result.code !== code)
      throw new Error(`${args.join(" ")} ended with ${result.code}\n${result.stdout}${result.stderr}`);
    const calls = server.calls.slice(before);
    return { ...result, calls, billed: server.billed(calls) };
  };
  return { ...space, server, exits, run: (...args) => exits(0, args) };
}
