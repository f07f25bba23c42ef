/** The fixtures are what real libraries logged of the four calls in test/real/logs/make.py. */
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { byName, jsonLines } from "../../../support/results.ts";
import { isJudge, scripted } from "../../../support/scripted.ts";
import { endpoint } from "../../../support/stand-in.ts";
import { readJsonLines } from "../../../support/workspace.ts";

const fixture = (name) =>
  fs.readFileSync(path.join(import.meta.dirname, `../../../fixtures/logs/${name}.jsonl`), "utf8");
const schema = (key, type) => ({
  type: "object",
  properties: { [key]: { type } },
  required: [key],
  additionalProperties: false,
});
const TOOL = { name: "find_order", description: "Finds an order.", parameters: schema("id", "string") };
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });

async function importing(t, log, ...flags) {
  const space = await scripted(t, { "log.jsonl": typeof log === "string" ? log : jsonLines(log) });
  const printed = await space.run("import", "log.jsonl", ...flags);
  return { ...printed, rows: readJsonLines(space.at("tasks/data/log.jsonl")) };
}

/** Does as the logged model did, but only if it is sent the tool, its result and the format. */
function reply(call) {
  const { messages, tools, response_format } = call.body;
  assert.deepEqual(messages[0], { role: "system", content: "You work for a shop." });
  if (messages[1].content === "Do you ship to Norway?") return { text: "Yes, for $9." };
  if (messages[1].content === "Rate this: great!") {
    assert.deepEqual(response_format.json_schema.schema, schema("stars", "integer"));
    return { text: '{"stars": 5}' };
  }
  assert.deepEqual(tools, [{ type: "function", function: TOOL }]);
  if (messages.length === 2) return { calls: [["find_order", { id: "A-17" }]] };
  const [{ id, function: made }] = messages[2].tool_calls;
  assert.deepEqual([id, made.name, JSON.parse(made.arguments)], ["call_1", "find_order", { id: "A-17" }]);
  assert.deepEqual(messages.slice(3), [{ role: "tool", tool_call_id: "call_1", content: '{"state": "sent"}' }]);
  return { text: "It was sent." };
}

const TIE = JSON.stringify({ rationale: "Alike.", better: "tie" });
const answer = (call) => (isJudge(call) ? TIE : { ...reply(call), cost: 0.000002 });

/** Whether the log names a cost and a time, and the rows whose tools or format the library does not log. */
const LIBRARIES = {
  "openai-chat": {},
  "openai-responses": {},
  anthropic: {},
  litellm: { hasCost: true, hasTime: true },
  langfuse: { hasCost: true, hasTime: true },
  "langfuse-responses": { hasCost: true, hasTime: true, lacking: [4] },
  langsmith: { hasCost: true, hasTime: true },
  "langsmith-langchain": { hasCost: true, hasTime: true },
  openllmetry: { hasTime: true },
  openinference: { hasTime: true },
  opentelemetry: { hasTime: true, lacking: [3, 4], refused: 1 },
};

for (const [name, { hasCost, hasTime, lacking = [], refused = 0 }] of Object.entries(LIBRARIES)) {
  test(`a log of ${name} imports unaided and replays to a switch report`, async (t) => {
    const supported_parameters = ["tools", "response_format", "structured_outputs"];
    const models = { "acme/alpha": { endpoints: [endpoint({ supported_parameters })] }, "acme/judge": {} };
    const space = await scripted(t, { "log.jsonl": fixture(name) }, answer, { models });
    const { stdout } = await space.run("import", "log.jsonl");
    assert.match(stdout, new RegExp(`Imported ${4 - refused} calls.*\n.* ${refused} bad line`));
    assert.equal(stdout.match(/which the log lacks/g)?.length ?? 0, lacking.length);
    assert.equal(stdout.includes('a "price"'), !hasCost);

    const { logged } = JSON.parse(/^ {2}\{.*/m.exec(stdout)[0]);
    const price = hasCost ? undefined : { input: 0.15, output: 0.6 };
    fs.writeFileSync(space.at("models.json"), JSON.stringify({ logged: { ...logged, price } }));
    const tasks = ["log", ...lacking.map((id) => `!log/${id}`)].join();
    const flags = "--models logged,acme/alpha --current logged --judge acme/judge --bar 0.5 --calls-per-month 1000000";
    const { calls } = await space.run(...flags.split(" "), "--tasks", tasks);

    const { switching, models: ranked } = space.summary();
    const [own, alpha, rows] = [byName(ranked).logged, byName(ranked)["acme/alpha"], 4 - refused - lacking.length];
    assert.deepEqual([own.passed, alpha.passed], [rows, rows]);
    // 40 tokens in at $0.15 a million, and 10 out at $0.60. The server took 0.05 s.
    assert.equal(own.cost_per_trial_usd, 0.000012);
    assert.ok(hasTime ? own.latency_p50_s > 0.05 && own.latency_p50_s < 5 : own.latency_p50_s === null);
    assert.deepEqual([switching.from, switching.to], ["logged", "acme/alpha"]);
    assert.equal(switching.monthly_saving_usd, 10);
    assert.ok(space.records().every(({ model, spent_usd }) => model !== "logged" || spent_usd === 0));
    assert.ok(calls.filter(isJudge).every(({ prompt }) => /Yes, for|It was sent/.test(prompt)));
  });
}

test("what LiteLLM has redacted is not imported", async (t) => {
  const space = await scripted(t, { "log.jsonl": fixture("litellm-redacted") });
  assert.match((await space.exits(2, ["import", "log.jsonl"])).stderr, /log\.jsonl:1: its logger has redacted/);
});

test("indented spans and a page of an API are read, and a trace's other steps are passed over", async (t) => {
  const parsed = (name) => fixture(name).trim().split("\n").map(JSON.parse);
  const http = { kind: "SpanKind.CLIENT", attributes: { "http.method": "POST" } };
  const spans = [...parsed("openinference"), http].map((span) => JSON.stringify(span, null, 4)).join("\n");
  const [first, ...rest] = parsed("langfuse");
  const page = JSON.stringify({ data: [{ ...first, type: "AGENT" }, first, ...rest], meta: { page: 1 } });
  const runs = [{ ...parsed("langsmith")[0], run_type: "chain" }, ...parsed("langsmith")];
  for (const log of [spans, page, runs]) {
    assert.match(
      (await importing(t, log)).stdout,
      /Imported 4 calls.*\n.*0 exact repeats and 0 bad lines\.\nPassed over 1 step/,
    );
  }
});

test("a chat is found under any name, and a transcript ends at the assistant's last turn", async (t) => {
  const chat = [user("Hi"), assistant("Hello")];
  const { stdout, rows } = await importing(t, [
    { conversation: chat, model: "a" },
    { message: chat },
    { traj: [...chat, user("###STOP###")] },
    {
      conversations: [
        { from: "human", value: "Hi" },
        { from: "gpt", value: "Hello" },
      ],
    },
    { model: "a", input: "Hi", output: "Hello" },
  ]);
  assert.match(stdout, /4 exact repeats and 0 bad/);
  assert.deepEqual([rows[0].messages, rows[0].expected], [[user("Hi")], "Hello"]);
});

test("the older functions become tools", async (t) => {
  const called = { role: "assistant", content: null, function_call: { name: "find_order", arguments: '{"id": "A"}' } };
  const messages = [user("Hi"), called, { role: "function", name: "find_order", content: "lost" }, called];
  const [row] = (await importing(t, [{ messages, functions: [TOOL], function_call: { name: "find_order" } }])).rows;
  assert.deepEqual(row.tools, [TOOL]);
  assert.deepEqual(row.params, { tool_choice: { type: "function", function: { name: "find_order" } } });
  assert.deepEqual(row.messages[2], { role: "tool", tool_call_id: row.messages[1].tool_calls[0].id, content: "lost" });
  assert.deepEqual(row.checker.calls, [{ tool: "find_order", args: { id: "A" } }]);
});

test("Anthropic's images, forced tools and cached tokens, and calls made together in the Responses API", async (t) => {
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } };
  const tools = [{ name: TOOL.name, input_schema: TOOL.parameters }];
  const usage = { input_tokens: 5, cache_read_input_tokens: 100, cache_creation_input_tokens: 20, output_tokens: 7 };
  const call = (id) => ({ type: "function_call", call_id: id, name: TOOL.name, arguments: `{"id": "${id}"}` });
  const [claude, responses] = (
    await importing(t, [
      {
        request: { messages: [user([image])], tools, tool_choice: { type: "any" } },
        response: { ...assistant("A cat."), usage },
      },
      {
        request: { instructions: "One.", input: [{ role: "developer", content: "Two." }, user("Hi")], tools: [TOOL] },
        response: { output: [call("A"), call("B")] },
      },
    ])
  ).rows;
  assert.deepEqual(claude.messages, [user([{ type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } }])]);
  assert.deepEqual([claude.params, claude.input_tokens, claude.cached_tokens], [{ tool_choice: "required" }, 125, 100]);
  assert.deepEqual(
    responses.messages.map(({ content }) => content),
    ["One.", "Two.", "Hi"],
  );
  assert.deepEqual(
    responses.tool_calls.map((each) => each.arguments.id),
    ["A", "B"],
  );
});

test("--input and --output name what cannot be found", async (t) => {
  const log = [
    { event: { question: "Hi", results: [{ answer: '{"message": "Hello"}' }] }, duration_ms: 1500 },
    { event: { other: 1 } },
  ];
  const { rows, stderr } = await importing(t, log, "--input", "event.question", "--output", "event.results[0].answer");
  assert.deepEqual(
    [rows[0].messages, rows[0].expected, rows[0].latency_s],
    [[user("Hi")], '{"message": "Hello"}', 1.5],
  );
  assert.match(stderr, /log\.jsonl:2: has nothing at "event\.question"\. It has event\.other\. .*--input/);
});

test("a line that is nested without end spoils no other", async (t) => {
  const deep = `${'{"request":'.repeat(50_000)}1${"}".repeat(50_000)}\n`;
  assert.match((await importing(t, deep + fixture("anthropic"))).stderr, /^log\.jsonl:1: is nested too deep\n$/);
});
