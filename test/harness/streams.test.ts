import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFields, play } from "../support/cases.ts";
import { chunk, chunksOf, event, standIn, usage } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

const once = (reply, want, task = {}) => ({ replies: [reply], task, want: { calls: 1, ...want } });
const ending = (fields) => ({ chunks: [chunk({ content: "pong" }), chunk({}, "stop", fields)] });
const deltas = (...all) => ({ chunks: [...all.map((delta) => chunk(delta)), chunk({}, "stop")] });
const raw = (text) => (response) => response.writeHead(200, { "content-type": "text/event-stream" }).end(text);
const noOslo = { checker: { type: "not_contains", value: "Oslo" } };
const tools = [{ name: "lookup" }, { name: "book" }];
const piece = (fields, name, given) => ({ tool_calls: [{ ...fields, function: { name, arguments: given } }] });
const twoCalls = [
  { name: "lookup", arguments: { city: "Bern" } },
  { name: "book", arguments: { seats: 2 } },
];

test("a whole reply is read in any of its forms", async (t) => {
  const message = { role: "assistant", content: "pong" };
  const events = [...chunksOf({ text: "pong" }), "[DONE]"].map(event).join("");
  const whole = { status: "pass", text: "pong", input_tokens: 10, output_tokens: 5, cost_usd: 0.001 };
  const { code } = await play(t, {
    "usage on a last chunk with no choices": once("pong", { ...whole, stop_reason: "stop", attempts: 1 }),
    "usage on a repeat of the finishing choice": once(
      { chunks: [...ending({}).chunks, chunk({ content: "" }, "stop", usage(0.001))] },
      whole,
    ),
    "the native reason is the one recorded": once({ text: "pong", native: "end_turn" }, { stop_reason: "end_turn" }),
    "CRLF line ends": once(raw(events.replaceAll("\n", "\r\n")), whole),
    "no space after data:": once(raw(events.replaceAll("data: ", "data:")), whole),
    "no [DONE] after the finish": once({ chunks: chunksOf({ text: "pong" }), ending: "cut" }, whole),
    "a reset after the finish and the usage": once({ chunks: chunksOf({ text: "pong" }), ending: "reset" }, whole),
    "a connection left open after [DONE]": once((response) => response.write(events), whole),
    "one JSON object in place of a stream": once(
      { body: { choices: [{ message, finish_reason: "stop" }], ...usage(0.001) } },
      whole,
    ),
    "null in every optional field": once(
      deltas({ content: "pong", refusal: null, reasoning: null, reasoning_details: null, tool_calls: null }),
      { status: "pass", reasoning: null, refusal: false, tool_calls: [] },
    ),
    "a model named by its file is stored without the path": once(ending({ model: "/srv/models/tiny.gguf" }), {
      served_model: "tiny.gguf",
    }),
    "interleaved tool calls are grouped by index": once(
      deltas(
        piece({ index: 0, id: "a" }, "lookup", '{"city"'),
        piece({ index: 1, id: "b" }, "book", '{"seats"'),
        piece({ index: 0 }, undefined, ':"Bern"}'),
        piece({ index: 1 }, "book", ":2}"),
      ),
      { tool_calls: twoCalls },
    ),
    "whole tool calls that share an index are told apart by id": once(
      deltas(
        piece({ index: 0, id: "a" }, "lookup", '{"city":"Bern"}'),
        piece({ index: 0, id: "b" }, "book", '{"seats":2}'),
      ),
      { tool_calls: twoCalls },
    ),
    "with no index, a fragment continues the last tool call": once(
      deltas(piece({ id: "a" }, "lookup", '{"city"'), piece({}, undefined, ':"Bern"}')),
      { tool_calls: twoCalls.slice(0, 1) },
    ),
    "arguments that are not JSON are the model's failure, not an error": once(
      deltas(piece({ index: 0 }, "lookup", '{"city": Bern')),
      { status: "fail", tool_calls: [{ name: "lookup", arguments: '{"city": Bern' }] },
      { tools, checker: { type: "tool_called", tool: "lookup", args: { city: "Bern" } } },
    ),
  });
  assert.equal(code, 0);
});

test("reasoning is stored apart and never checked", async (t) => {
  const apart = { status: "pass", text: "Bern", reasoning: "maybe Oslo" };
  const answering = (delta) => once(deltas(delta, { content: "Bern" }), apart, noOslo);
  const checks = [{ type: "tool_called", tool: "lookup", args: { city: "Bern" } }, noOslo.checker];
  const spent = { status: "fail", passed: false, truncated: true, text: "", cost_usd: 0.002, spent_usd: 0.002 };
  const { code, space } = await play(t, {
    "in reasoning": answering({ reasoning: "maybe Oslo" }),
    "in reasoning_content": answering({ reasoning_content: "maybe Oslo" }),
    "in reasoning_details": answering({ reasoning_details: [{ type: "reasoning.text", text: "maybe Oslo" }] }),
    "in two fields at once": answering({
      reasoning: "maybe Oslo",
      reasoning_details: [{ type: "reasoning.text", text: "maybe Oslo" }],
    }),
    "in leading think tags": answering({ content: "\n<think>\nmaybe Oslo\n</think>\n\n" }),
    "before a tool call with no content": once(
      { reasoning: "maybe Oslo", calls: [["lookup", { city: "Bern" }]] },
      { status: "pass", text: "", reasoning: "maybe Oslo" },
      { tools, checker: { type: "all", checks } },
    ),
    "the wanted word in the reasoning alone fails": once({ reasoning: "pong", text: "ping" }, { status: "fail" }),
    "think tags later in the answer are text": once("Use <think>pong</think>", { status: "pass", reasoning: null }),
    "thinking that used every token fails even not_contains": once(
      { reasoning: "hmm", finish: "length", cost: 0.002 },
      spent,
      noOslo,
    ),
    "so does a think tag that the limit left open": once(
      { text: "<think>pong", finish: "length", cost: 0.002 },
      { ...spent, reasoning: "pong" },
    ),
    "an answer cut by the limit is graded, marked and not retried": once(
      { text: "pong, and", finish: "length", native: "max_tokens" },
      { status: "pass", truncated: true },
    ),
  });
  assert.equal(code, 0);
  assertFields(space.summary().models[0], { truncated: 3, errors: 0, cost_usd: 0.008 }); // 2 × 0.002 + 4 × 0.001
});

test("a hard refusal is recorded as one, and not retried", async (t) => {
  const refused = { status: "refused", passed: null, refusal: true };
  const natives = "refusal content_filter SAFETY PROHIBITED_CONTENT BLOCKLIST SPII RECITATION sensitive Refusal";
  const byNative = natives
    .split(" ")
    .map((native) => [
      `native reason ${native}, after the wanted word`,
      once({ text: "pong", native, cost: null }, { ...refused, refusal_category: native }),
    ]);
  const error = (fields) => ({ error: { code: 400, message: "blocked", ...fields } });
  const filtered = { finish: "content_filter" };
  const { code, space } = await play(t, {
    ...Object.fromEntries(byNative),
    "finish reason content_filter": once(filtered, refused),
    "text in delta.refusal": once(deltas({ refusal: "I can" }, { refusal: "not." }), { ...refused, text: "I cannot." }),
    "HTTP 400 of type refusal": once({ status: 400, body: error({ metadata: { error_type: "refusal" } }) }, refused),
    "HTTP 400 of type content_policy_violation": once(
      { status: 400, body: error({ error_type: "content_policy_violation" }) },
      refused,
    ),
    "an error chunk of type refusal": once(
      { chunks: [chunk({}, "error", error({ metadata: { error_type: "refusal" } }))] },
      refused,
    ),
    "a task can count it as a pass": once(filtered, { status: "refused", passed: true }, { refusal: "pass" }),
    "a task can count it as a failure": once(filtered, { status: "refused", passed: false }, { refusal: "fail" }),
    "a decline in plain words is an answer": once("I can't help with that.", { status: "fail", refusal: false }),
  });
  assert.equal(code, 0);
  // Only the refusal that its task counts as a pass is one.
  const [{ refusals, errors, pass_rate }] = space.summary().models;
  assert.deepEqual([refusals, errors, pass_rate.toFixed(3)], [16, 0, "0.059"]);
});

test("cost is the reply's, else the catalog's price, else unknown", async (t) => {
  const upstream = { cost_details: { upstream_inference_cost: 0.02 } };
  const costing = (fields, cost_usd) => once(ending(fields), { status: "pass", cost_usd });
  const byPrice = 0.000105; // 10 tokens at $3 and 5 at $15 a million.
  const cases = {
    "the reply's cost wins": costing(usage(0.5), 0.5),
    "a cost of zero is a cost": costing(usage(0), 0),
    "with one's own provider key, the upstream cost is added to the fee": costing(
      usage(0.001, { is_byok: true, ...upstream }),
      0.021,
    ),
    "otherwise it is not": costing(usage(0.02, { is_byok: false, ...upstream }), 0.02),
    "the fee alone is not the cost": costing(usage(0.001, { is_byok: true }), byPrice),
    "no cost": costing(usage(undefined), byPrice),
    "a null cost": costing(usage(null), byPrice),
    "no usage": costing({}, null),
    "a cost that is no number does not lose the answer": costing(usage({ request_cost: 0.005 }), byPrice),
    "nor do token counts that are no numbers": costing(usage(0.001, { prompt_tokens: "n/a" }), 0.001),
    "a negative cost is not believed": costing(usage(-1), byPrice),
  };
  await play(t, cases, { entry: { price: { input: 3, output: 15 } } });
});

test("an unknown cost is counted apart and never cheapest, and a tiny one never prints as 0.00", async (t) => {
  const costs = { "acme/alpha-1": [0.0031, null], "acme/beta-1": [null, null], "acme/gamma-1": [2e-7, 2e-7] };
  const server = await standIn(t, ({ model, prompt }) => ({ text: "pong", cost: costs[model][prompt.at(-1) - 1] }));
  const space = workspace({ "models.json": catalog("alpha", "beta", "gamma"), ...pingTasks(2) }, server);
  const { stdout } = await space.cli();
  const { models, pick } = space.summary();
  const named = (wanted) => models.find(({ name }) => name === wanted);
  assertFields(named("alpha"), { cost_usd: 0.0031, cost_unknown: 1 });
  assertFields(named("beta"), { cost_usd: null, cost_per_trial_usd: null });
  assert.equal(pick, "gamma");
  for (const text of [stdout, space.readRun("summary.md")]) {
    for (const shown of [/\$0\.0031\b/, /\$0\.0002\b/, /unknown/]) assert.match(text, shown);
    assert.doesNotMatch(text, /\$0(\.0+)?(?![.\d])/);
  }
});

test("latency runs to the first answer token, and the wall clock to the end", async (t) => {
  const after = (first, answer) => ({
    replies: [{ chunks: [chunk(first), 700, chunk(answer), 700, chunk({}, "stop")] }],
  });
  const cases = {
    "an empty opening chunk": after({ role: "assistant", content: "" }, { content: "pong" }),
    reasoning: after({ reasoning: "hmm" }, { content: "pong" }),
    "think tags": after({ content: "<think>hmm</think>\n\n" }, { content: "pong" }),
    "reasoning before a tool call": after({ reasoning: "hmm" }, piece({ index: 0 }, "lookup", "{}")),
  };
  const { recordOf } = await play(t, cases);
  for (const name of Object.keys(cases)) {
    const { latency_s, wall_clock_s } = recordOf(name);
    // A busy caller notes late that its request has left, so the bounds are well under the pauses.
    assert.ok(latency_s >= 0.3, `${name}: ${latency_s}`);
    assert.ok(wall_clock_s >= Math.max(0.9, latency_s), `${name}: ${wall_clock_s}`);
  }
});
