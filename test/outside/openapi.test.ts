import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { dereference, validate } from "@cfworker/json-schema";
import { PNG } from "../support/cases.ts";
import { loggedCall } from "../support/logs.ts";
import { outside } from "../support/outside.ts";
import { jsonLines } from "../support/results.ts";
import { chunk, chunksOf, failure, standIn } from "../support/stand-in.ts";
import { catalog, workspace } from "../support/workspace.ts";

// The validator would take the "id" in an example for a schema's address.
const withoutExamples = (key, value) => (key === "example" || key === "examples" ? undefined : value);
const { components } = JSON.parse(fs.readFileSync(outside("openrouter-openapi.json"), "utf8"), withoutExamples);
const parts = dereference({ components });

/** The value is checked as it is sent, with no key that is undefined. */
const check = (name, value) => validate(JSON.parse(JSON.stringify(value)), components.schemas[name], "2020-12", parts);

function assertFits(name, value) {
  const { valid, errors } = check(name, value);
  const faults = errors.map(({ instanceLocation, error }) => `${instanceLocation}: ${error}`);
  assert.ok(valid, `${name}: ${faults.join("\n")}\n${JSON.stringify(value)}`);
}

test("the schemas refuse what is wrong, so that fitting them means something", () => {
  const request = { model: "a/b", messages: [{ role: "user", content: "hello" }] };
  assertFits("ChatRequest", request);
  const faults = [
    { messages: [{ role: "tool", content: "no id" }] },
    { provider: { order: "acme" } },
    { plugins: [{ id: "no-such-plug-in" }] },
    { tools: [{ name: "bare" }] },
  ];
  for (const fault of faults) assert.ok(!check("ChatRequest", { ...request, ...fault }).valid, JSON.stringify(fault));
  assert.ok(!check("ChatStreamChunk", chunk({ content: 1 })).valid);
});

test("the harness's requests fit OpenRouter's ChatRequest", async (t) => {
  const reasoning_details = [
    { type: "reasoning.text", index: 0, text: "Look it up.", signature: "sig" },
    { type: "reasoning.summary", index: 1, summary: "A look-up." },
    { type: "reasoning.encrypted", index: 2, data: "AAA" },
  ];
  const calling = { chunks: [chunk({ reasoning_details }), ...chunksOf({ calls: [["lookup", { city: "Bern" }]] })] };
  const answer = ({ model, prompt, body }) => {
    if (model === "acme/judge-1") return '{"scores": [8], "rationale": "Fine."}';
    return prompt === "loop" && body.messages.length === 1 ? calling : "pong";
  };
  // With no look-up, no parameter is refused before it is sent.
  const server = await standIn(t, answer, { lookUps: false });
  const params = {
    ...{ temperature: 0, top_p: 0.9, top_k: 40, top_a: 0.1, min_p: 0.05, seed: 7, stop: ["END"] },
    ...{ frequency_penalty: 0.1, presence_penalty: 0.1, repetition_penalty: 1.1, logit_bias: { 42: -1 } },
    response_format: { type: "json_schema", json_schema: { name: "a", strict: true, schema: { type: "object" } } },
  };
  const tool = { name: "lookup", description: "Finds.", parameters: { type: "object" } };
  const talk = ["system", "user", "assistant", "user"].map((role) => ({ role, content: "talk" }));
  const { alpha, judge } = catalog("alpha", "judge");
  const files = {
    "models.json": { alpha: { ...alpha, effort: "high", max_tokens: 500, quantizations: ["fp8"] }, judge },
    "tasks/plain.json": { prompt: "plain", system: "Be brief.", rubric: { criteria: ["Is brief."] } },
    "tasks/params.json": { prompt: "params", params },
    "tasks/talk.json": { messages: talk },
    "tasks/tools.json": {
      prompt: "tools",
      tools: [tool, { name: "bare" }],
      params: { tool_choice: "required", parallel_tool_calls: false },
    },
    "tasks/loop.json": { prompt: "loop", tools: [{ ...tool, result: { weather: "sunny" } }] },
    "tasks/images.json": { prompt: "images", images: ["dot.png"], rubric: { criteria: ["Sees the dot."] } },
    "tasks/dot.png": PNG,
    "tasks/files.json": { prompt: "files", files: ["a.pdf", "a.txt"], rubric: { criteria: ["Reads both."] } },
    "tasks/a.pdf": "%PDF-1.4",
    "tasks/a.txt": "Notes",
  };
  const { code, stderr } = await workspace(files, server).cli("--models", "alpha", "--judge", "judge");
  assert.equal(code, 0, stderr);
  const kinds = server.calls.map(({ model, prompt }) => (model === "acme/judge-1" ? "judge" : prompt));
  assert.deepEqual(kinds.sort(), "files images judge judge judge loop loop params plain talk tools".split(" "));
  for (const { body } of server.calls) {
    assertFits("ChatRequest", body);
    // The schema lets unknown keys through, and OpenRouter would ignore them.
    const unknown = Object.keys(body).filter((key) => !(key in components.schemas.ChatRequest.properties));
    assert.deepEqual(unknown, []);
  }
});

test("the requests of imported logs fit ChatRequest", async (t) => {
  const server = await standIn(t, ({ model }) => (model === "acme/judge" ? '{"better": "tie"}' : "pong"));
  const space = workspace({ "logs.jsonl": jsonLines([0, 1, 2, 3, 4].map(loggedCall)) }, server);
  await space.cli("import", "logs.jsonl");
  const { code, stderr } = await space.cli("--models", "acme/alpha", "--judge", "acme/judge");
  assert.deepEqual([code, server.calls.length], [0, 5 + 4 * 2], stderr);
  for (const { body } of server.calls) assertFits("ChatRequest", body);
});

test("the stand-in's chunks fit ChatStreamChunk", async (t) => {
  const error = { code: 502, message: "it failed", metadata: { error_type: "provider_unavailable" } };
  const replies = [
    "pong",
    { reasoning: "hmm", finish: "length", cost: null },
    { calls: [["lookup", { city: "Bern" }]], native: "tool_use" },
    { finish: "content_filter", native: "SAFETY" },
    { chunks: [chunk({ refusal: "No." }), chunk({}, "error", { error })] },
  ];
  const server = await standIn(t, ({ number }) => replies[number - 1]);
  for (const _ of replies) {
    const body = JSON.stringify({ messages: [{ role: "user", content: "ping" }] });
    const stream = await (await fetch(`${server.url}/chat/completions`, { method: "POST", body })).text();
    const events = stream.match(/(?<=^data: ).*/gm);
    assert.equal(events.pop(), "[DONE]");
    assert.ok(events.length > 1);
    for (const data of events) assertFits("ChatStreamChunk", JSON.parse(data));
  }
});

test("the stand-in's errors fit the response of their status", () => {
  const names = {
    ...{ 400: "BadRequest", 401: "Unauthorized", 402: "PaymentRequired", 403: "Forbidden", 404: "NotFound" },
    ...{ 408: "RequestTimeout", 413: "PayloadTooLarge", 422: "UnprocessableEntity", 429: "TooManyRequests" },
    ...{ 500: "InternalServer", 502: "BadGateway", 503: "ServiceUnavailable", 524: "EdgeNetworkTimeout" },
    529: "ProviderOverloaded",
  };
  for (const [status, name] of Object.entries(names)) {
    assertFits(`${name}Response`, failure(Number(status)).body);
    assertFits(`${name}Response`, failure(Number(status), "it failed", {}, { raw: "detail" }).body);
  }
});

test("the stand-in's endpoint list, and its answer for an unknown model, fit their schemas", async (t) => {
  const server = await standIn(t, undefined, { models: { "acme/model": {} } });
  const lookUp = async (slug) => (await fetch(`${server.url}/models/${slug}/endpoints`)).json();
  const { data } = await lookUp("acme/model");
  assert.equal(data.endpoints.length, 1);
  assertFits("ListEndpointsResponse", data);
  assertFits("NotFoundResponse", await lookUp("acme/unknown"));
});
