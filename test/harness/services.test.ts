/** What particular services send, and what they need. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { latch, play } from "../support/cases.ts";
import { byName } from "../support/results.ts";
import { scripted } from "../support/scripted.ts";
import { chunk, chunksOf, endpoint, failure, usage } from "../support/stand-in.ts";
import { catalog, pingTasks } from "../support/workspace.ts";

const once = (reply, want, task = {}) => ({ replies: [reply, "pong"], task, want: { calls: 1, ...want } });
const half = chunk({ content: "pong" });
const callsTo = (calls, handle) => calls.filter(({ model }) => model === `acme/${handle}-1`).length;

test("an ending that is the model's own doing is asked for once", async (t) => {
  const botched = { code: "tool_use_failed", message: "Tool call validation failed", status_code: 400 };
  const tooLong = { code: 400, message: "Token limit reached" };
  const cut = { status: "pass", truncated: true, text: "pong" };
  const harmless = { checker: { type: "not_contains", value: "x" } };
  const { code } = await play(t, {
    "a malformed call": once({ text: "pong", finish: "error", native: "MALFORMED_FUNCTION_CALL" }, { status: "fail" }),
    "a malformed call, under a check of what is absent": once(
      { native: "MALFORMED_FUNCTION_CALL" },
      { status: "fail" },
      harmless,
    ),
    "tool_use_failed in the stream": once({ chunks: [half, { error: botched }] }, { status: "fail" }),
    "tool_use_failed as HTTP 400": once({ status: 400, body: { error: botched } }, { status: "fail" }),
    "a moderation 403": once(failure(403, "flagged", {}, { reasons: ["violence"], flagged_input: "…" }), {
      status: "refused",
    }),
    "a finish reason with its cause": once({ finish: "content_filter: PROHIBITED_CONTENT" }, { status: "refused" }),
    "the token limit, and then an error": once({ chunks: [half, chunk({}, "length"), { error: tooLong }] }, cut),
    max_tokens_exceeded: once(
      { chunks: [half, { error: { ...tooLong, metadata: { error_type: "max_tokens_exceeded" } } }] },
      cut,
    ),
  });
  assert.equal(code, 0);
});

test("usage and text are read as each service gives them", async (t) => {
  const tokens = { prompt_tokens: 35, completion_tokens: 12, total_tokens: 109 };
  const parts = [
    { type: "thinking", thinking: [{ type: "text", text: "Hm." }] },
    { type: "text", text: "pong" },
  ];
  await play(t, {
    "reasoning that only the total counts": once(
      { chunks: [chunk({ content: "pong" }, "stop", { usage: tokens })] },
      { output_tokens: 74 },
    ),
    "usage under x_groq": once(
      { chunks: [chunk({ content: "pong" }, "stop", { x_groq: usage() })] },
      { input_tokens: 10 },
    ),
    "content as parts": once({ chunks: [chunk({ content: parts }, "stop")] }, { text: "pong", reasoning: "Hm." }),
    "usage and [DONE] with no finish reason": once({ chunks: [half, usage()] }, { status: "pass", truncated: false }),
    "the same at max_tokens": once({ chunks: [half, usage()] }, { truncated: true }, { params: { max_tokens: 5 } }),
    "usage and then a cut, which is no whole answer": {
      replies: [{ chunks: [half, usage()], ending: "cut" }],
      want: { status: "error" },
    },
  });
});

test("a 402 for credit that our other calls hold is waited out, however few the retries", async (t) => {
  const held = failure(
    402,
    "in-flight budget",
    { "retry-after": "0.6" },
    { limit_source: "openrouter_in_flight_budget" },
  );
  const refusedThrice = latch();
  const space = await scripted(t, pingTasks(2), async ({ number }) => {
    if (number === 1) await refusedThrice.opened;
    if (number === 4) refusedThrice.open();
    return number > 1 && number < 5 ? held : "pong";
  });
  assert.equal((await space.run("--retries", "2")).calls.length, 5);
});

test("a stop reaches as far as its cause", async (t) => {
  const resetIn = (seconds) => String(Date.now() + seconds * 1000);
  const cases = [
    [
      "a 402 that cannot afford max_tokens",
      () => failure(402, "You requested 64000 tokens, but can only afford 900"),
      3,
    ],
    ["a reset in eight hours", () => failure(429, "daily limit", { "x-ratelimit-reset": resetIn(8 * 3600) }), 3],
    [
      "the same in the body",
      () => failure(429, "daily", {}, { headers: { "X-RateLimit-Reset": resetIn(8 * 3600) } }),
      3,
    ],
    [
      "a 403 for a spent key",
      () => failure(403, "Key limit exceeded", {}, { limit_source: "openrouter_key_limit" }),
      0,
    ],
  ];
  for (const [name, reply, othersCalls] of cases) {
    await t.test(name, async () => {
      const files = { ...pingTasks(3), "models.json": catalog("alpha", "beta") };
      const space = await scripted(t, files, ({ model }) => (model.includes("alpha") ? reply() : "pong"));
      const { calls } = await space.exits(3, ["--concurrency", "1"]);
      assert.deepEqual([callsTo(calls, "alpha"), callsTo(calls, "beta")], [1, othersCalls]);
    });
  }
});

test("a 429 is not tried again before its X-RateLimit-Reset", async (t) => {
  let resetAt;
  const space = await scripted(t, pingTasks(1), () => {
    resetAt ??= Date.now() + 1200;
    return Date.now() < resetAt ? failure(429, "slow down", { "x-ratelimit-reset": String(resetAt) }) : "pong";
  });
  assert.equal((await space.run()).calls.length, 2);
});

test("a parameter that would be ignored is exit 2", async (t) => {
  const space = await scripted(t, pingTasks(1));
  const direct = { provider: "anthropic", model: "m", base_url: space.server.url };
  const { alpha } = catalog("alpha");
  space.write({
    "models.json": {
      a: { ...direct, effort: "low" },
      b: { ...direct, params: { seed: 1 } },
      c: { ...alpha, params: { parallel_tool_calls: false } },
    },
  });
  const { stderr, calls } = await space.exits(2);
  for (const fault of [/a: .*ignore "effort"/, /b: .*ignore "seed"/, /c: .*"parallel_tool_calls"/])
    assert.match(stderr, fault);
  assert.equal(calls.length, 0);
});

test("aliases, presets and suffixes pass the preflight, and :online is not contradicted", async (t) => {
  const slugs = [
    "~acme/big-latest",
    "openrouter/auto",
    "@preset/mine",
    "acme/big@preset/mine",
    "acme/big:exacto",
    "acme/big:online",
  ];
  const tier = endpoint({ tag: "acme/priority", pricing: { prompt: "1", completion: "1" } });
  const models = {
    "acme/big": { endpoints: [endpoint(), tier] },
    "~acme/big-latest": { endpoints: [], alias_target: { slug: "acme/big" } },
    "openrouter/auto": { endpoints: [] },
  };
  const space = await scripted(t, { "tasks/t.json": { prompt: "abcd" } }, undefined, { models });
  const plan = JSON.parse((await space.run("--models", slugs.join(), "--dry-run", "--json")).stdout);
  // One token in and 1,000 out at $1 and $2 a million: the tier's price is left out.
  assert.equal(byName(plan.models)["~acme/big-latest"].estimate_usd, 0.002001);
  const { calls } = await space.run("--models", slugs.join());
  const switchesWebOff = ({ body }) => body.plugins.some(({ id }) => id === "web");
  assert.deepEqual(
    calls.filter((call) => !switchesWebOff(call)).map(({ model }) => model),
    ["acme/big:online"],
  );
});

test("Azure gets its address with the query last, its key and its name for the token limit", async (t) => {
  const space = await scripted(t, pingTasks(1));
  const entry = (route) => ({
    provider: "openai_compat",
    model: route,
    base_url: `${space.server.url}${route}?api-version=2024-12-01`,
    api_key_env: "AZURE_KEY",
    max_tokens: 9,
  });
  space.write({
    "models.json": { base: entry("/openai/deployments/x"), pasted: entry("/openai/deployments/x/chat/completions") },
  });
  const { calls } = await space.exits(0, [], { env: { AZURE_KEY: "azure-secret" } });
  assert.deepEqual(
    calls.map(({ url, headers, body }) => [url, headers["api-key"], body.max_completion_tokens, body.max_tokens]),
    Array(2).fill([
      "/api/v1/openai/deployments/x/chat/completions?api-version=2024-12-01",
      "azure-secret",
      9,
      undefined,
    ]),
  );
});

test("a tool loop sends back what came with the calls", async (t) => {
  const signature = { google: { thought_signature: "abc" } };
  const call = { index: 0, id: "a", function: { name: "find", arguments: "{}" } };
  const block = (fields) => chunk({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
  const calling = (...chunks) => ({
    replies: [{ chunks: [...chunks, chunk({}, "tool_calls")] }, "pong"],
    task: { tools: [{ name: "find", result: 1 }] },
  });
  const { callsFor } = await play(t, {
    gemini: calling(chunk({ tool_calls: [{ ...call, extra_content: signature }] })),
    deepseek: calling(
      chunk({ reasoning_content: "Let " }),
      chunk({ reasoning_content: "me." }),
      chunk({ tool_calls: [call] }),
    ),
    blocks: calling(
      ...[{ text: "One" }, { signature: "1" }, { text: "Tw" }, { text: "o" }, { signature: "2" }].map(block),
      ...chunksOf({ calls: [["find", {}]] }),
    ),
  });
  const sentBack = (name) => callsFor(name)[1].body.messages[1];
  assert.deepEqual(sentBack("gemini").tool_calls[0].extra_content, signature);
  assert.equal(sentBack("deepseek").reasoning_content, "Let me.");
  assert.deepEqual(
    sentBack("blocks").reasoning_details.map(({ text, signature }) => text + signature),
    ["One1", "Two2"],
  );
});
