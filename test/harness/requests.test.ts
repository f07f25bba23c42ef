import assert from "node:assert/strict";
import { test } from "node:test";
import { PNG, play } from "../support/cases.ts";
import { chunk, chunksOf, endpoint, standIn, usage } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

const PIN = { order: ["acme"], allow_fallbacks: false, require_parameters: true, data_collection: "deny" };
const messages = [{ role: "user", content: "question 1" }];

test("each provider gets its own shape of request", async (t) => {
  const server = await standIn(t);
  const settings = { effort: "high", max_tokens: 500, sampling: { temperature: 0, seed: 7 } };
  const direct = (provider) => ({ provider, model: provider, base_url: `${server.url}/`, ...settings });
  const models = {
    full: { model: "acme/full", provider_order: ["acme"], ...settings },
    bare: { model: "acme/bare" },
    quantized: { model: "acme/quantized", provider_order: ["acme"], quantizations: ["fp8"] },
    ...Object.fromEntries(["openai", "anthropic", "openai_compat"].map((name) => [name, direct(name)])),
    anthropic: { ...direct("anthropic"), effort: undefined, sampling: { temperature: 0 } },
    extra: { ...direct("openai_compat"), model: "extra", params: { extra_body: { mirostat: 2, stream: false } } },
  };
  const space = workspace({ "models.json": models, ...pingTasks(1) }, server);
  const { code, stdout, stderr } = await space.cli("--models", "all");
  assert.equal(code, 0, stderr);
  const callTo = (model) => server.calls.find((call) => call.model === model);
  const common = { messages, stream: true, temperature: 0, seed: 7 };

  await t.test("OpenRouter gets the pin, max_tokens and reasoning.effort", () => {
    const { plugins: _, ...body } = callTo("acme/full").body;
    const own = { model: "acme/full", max_tokens: 500, reasoning: { effort: "high" }, provider: PIN };
    assert.deepEqual(body, { ...common, ...own });
  });
  await t.test("a parameter that was not declared is not sent", () => {
    assert.deepEqual(Object.keys(callTo("acme/bare").body).sort(), [
      "messages",
      "model",
      "plugins",
      "provider",
      "stream",
    ]);
  });
  await t.test("only the model with no pin is shown as unpinned", () => {
    const lines = stdout.split("\n").filter((line) => /unpinned/i.test(line));
    assert.match(lines.join("\n"), /bare/);
    assert.doesNotMatch(lines.join("\n"), /quantized|openai|anthropic/);
  });
  await t.test("quantizations go beside the pin", () => {
    assert.deepEqual(callTo("acme/quantized").body.provider, { ...PIN, quantizations: ["fp8"] });
  });
  await t.test("OpenRouter's silent rewrites are off, with or without a pin", () => {
    const off = ["context-compression", "response-healing", "web"].map((id) => ({ id, enabled: false }));
    for (const { body, headers } of [callTo("acme/full"), callTo("acme/bare")]) {
      assert.deepEqual(
        body.plugins.toSorted((a, b) => a.id.localeCompare(b.id)),
        off,
      );
      assert.equal(headers["x-openrouter-cache"], "false");
      assert.equal(headers["x-openrouter-metadata"], "enabled");
      assert.equal(headers["http-referer"], undefined, "it would create a public page");
    }
  });
  await t.test("anthropic gets max_tokens and no routing field", () => {
    const own = { model: "anthropic", max_tokens: 500, stream_options: { include_usage: true } };
    assert.deepEqual(callTo("anthropic").body, { messages, stream: true, temperature: 0, ...own });
  });
  const limitNames = { openai: "max_completion_tokens", openai_compat: "max_tokens" };
  for (const [model, limit] of Object.entries(limitNames)) {
    await t.test(`${model} gets ${limit}, reasoning_effort and no routing field`, () => {
      const { body, headers } = callTo(model);
      const own = { model, [limit]: 500, reasoning_effort: "high", stream_options: { include_usage: true } };
      assert.deepEqual(body, { ...common, ...own });
      assert.doesNotMatch(Object.keys(headers).join(), /openrouter/);
    });
  }
  await t.test("extra_body is sent, but cannot switch streaming off", () => {
    const { mirostat, stream } = callTo("extra").body;
    assert.deepEqual({ mirostat, stream }, { mirostat: 2, stream: true });
  });
  await t.test("all share one path, whether or not the address ends in a slash", () => {
    assert.deepEqual(
      server.calls.map(({ url }) => url),
      Array(7).fill("/api/v1/chat/completions"),
    );
  });
  await t.test("a record names the sampling that was sent", () => {
    const { sampling_sent } = space.records().find(({ model }) => model === "full");
    assert.deepEqual(sampling_sent, { temperature: 0, seed: 7 });
  });
});

test("a vendor/slug runs with no catalog entry", async (t) => {
  const server = await standIn(t);
  const { code, stdout, stderr } = await workspace(pingTasks(1), server).cli("--models", "acme/new-1");
  assert.equal(code, 0, stderr);
  assert.deepEqual(
    server.calls.map(({ model, body }) => [model, body.provider]),
    [["acme/new-1", { data_collection: "deny" }]],
  );
  assert.match(stdout, /unpinned/i);
});

test("a task's parts reach the request", async (t) => {
  const server = await standIn(t);
  const parameters = { type: "object", properties: { city: { type: "string" } } };
  const linked = `${server.url}/picture.png`;
  const files = {
    "models.json": { alpha: { ...catalog("alpha").alpha, sampling: { temperature: 1, seed: 7 } } },
    "tasks/a.json": { prompt: "params", system: "Be brief.", params: { temperature: 0 } },
    "tasks/b.json": { prompt: "tools", tools: [{ name: "lookup", description: "Finds.", parameters, result: "x" }] },
    "tasks/c.json": { prompt: "images", images: ["dot.png", linked] },
    "tasks/d.json": { prompt: "routing", params: { extra_body: { provider: { data_collection: "allow" } } } },
    "tasks/dot.png": PNG,
  };
  const { code, stderr } = await workspace(files, server).cli("--concurrency", "1");
  assert.equal(code, 0, stderr);
  const bodyOf = (prompt) => server.calls.find((call) => call.prompt === prompt).body;

  await t.test("its parameters win over the model's, for that task alone", () => {
    assert.deepEqual([bodyOf("params").temperature, bodyOf("params").seed, bodyOf("tools").temperature], [0, 7, 1]);
  });
  await t.test("the system prompt comes first", () => {
    assert.deepEqual(bodyOf("params").messages[0], { role: "system", content: "Be brief." });
  });
  await t.test("tools go in OpenAI's shape, without their results", () => {
    const tool = { type: "function", function: { name: "lookup", description: "Finds.", parameters } };
    assert.deepEqual(bodyOf("tools").tools, [tool]);
  });
  await t.test("an image file goes as a data URL, and a URL as it is", () => {
    const urls = [`data:image/png;base64,${PNG.toString("base64")}`, linked];
    const parts = urls.map((url) => ({ type: "image_url", image_url: { url } }));
    assert.deepEqual(bodyOf("images").messages[0].content, [{ type: "text", text: "images" }, ...parts]);
  });
  await t.test("a routing preference in extra_body survives beside the pin", () => {
    assert.deepEqual(bodyOf("routing").provider, { ...PIN, data_collection: "allow" });
  });
});

test("a tool loop sends reasoning back in whole blocks, in order, with the late signature", async (t) => {
  const detail = (fields) => chunk({ reasoning_details: [fields] });
  const text = { type: "reasoning.text", index: 0 };
  const sealed = (data) => ({ type: "reasoning.encrypted", index: 1, data });
  const chunks = [
    ...[{ text: "Look " }, { text: "it up.", signature: "" }, { signature: "sig" }].map((each) =>
      detail({ ...text, ...each }),
    ),
    ...[sealed("AAA"), sealed("BBB")].map(detail),
    ...chunksOf({ calls: [["lookup", { city: "Bern" }]] }),
  ];
  const task = { tools: [{ name: "lookup", result: "sunny" }] };
  const { callsFor } = await play(t, { loop: { task, replies: [{ chunks }, "pong"] } });
  const [first, second] = callsFor("loop").map(({ body }) => body);
  const call = { id: "id-0", type: "function", function: { name: "lookup", arguments: '{"city":"Bern"}' } };
  const reasoning_details = [{ ...text, text: "Look it up.", signature: "sig" }, sealed("AAA"), sealed("BBB")];
  assert.deepEqual(second.messages.slice(1), [
    { role: "assistant", content: null, tool_calls: [call], reasoning_details },
    { role: "tool", tool_call_id: "id-0", content: "sunny" },
  ]);
  assert.deepEqual({ ...second, messages: [] }, { ...first, messages: [] });
});

const servedBy = (provider, fields = {}) => ({
  chunks: [chunk({ content: "pong" }, "stop", { provider, ...usage(0.002), ...fields })],
});

test("an answer is held against the pin", async (t) => {
  const endpoints = [
    endpoint({ tag: "google-vertex/global", provider_name: "Google" }),
    endpoint({ tag: "google-ai-studio", provider_name: "Google AI Studio" }),
  ];
  const selecting = (chosen) => ({
    openrouter_metadata: {
      endpoints: {
        available: ["Google", "Google AI Studio"].map((provider) => ({ provider, selected: provider === chosen })),
      },
    },
  });
  const outside = { status: "error", passed: null, error: /Google AI Studio.*google-vertex/, spent_usd: 0.002 };
  const cases = {
    "a display name is mapped to its slug by the endpoint list": {
      replies: [servedBy("Google")],
      want: { status: "pass", served_by: "Google" },
    },
    "another provider's answer is an error, and its cost counts": {
      replies: [servedBy("Google AI Studio")],
      want: outside,
    },
    "the routing metadata alone can show another provider": {
      replies: [servedBy(undefined, selecting("Google AI Studio"))],
      want: outside,
    },
    "an answer that names no provider is accepted": {
      replies: [servedBy(undefined)],
      want: { status: "pass", served_by: null },
    },
    "a dated slug is accepted and recorded": {
      replies: [servedBy("Google", { model: "acme/1-alpha-20251001", system_fingerprint: "fp_1" })],
      want: { status: "pass", served_model: "acme/1-alpha-20251001", system_fingerprint: "fp_1" },
    },
    guarded: { replies: [servedBy("Google", { openrouter_metadata: { pipeline: [{ name: "redact-emails" }] } })] },
  };
  const options = { entry: { provider_order: ["google-vertex"] }, models: { "acme/alpha-1": { endpoints } } };
  const { code, stdout } = await play(t, cases, options);
  assert.equal(code, 3);
  await t.test("a guardrail that ran all the same is reported", () => assert.match(stdout, /redact-emails/));
});

test("an answer from outside the pin, taken while the look-up was down, is no score once it is back", async (t) => {
  // The stand-in reads this at each look-up, and a list that makes no sense is a look-up that failed.
  const model = { endpoints: "down" };
  const server = await standIn(t, () => servedBy("Elsewhere"), { models: { "acme/alpha-1": model } });
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(1) }, server);
  assert.match((await space.cli()).stderr, /unchecked/);
  model.endpoints = [endpoint()];
  await space.cli();
  assert.equal(space.records()[0].status, "error");
});
