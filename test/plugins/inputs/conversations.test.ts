import assert from "node:assert/strict";
import { test } from "node:test";
import { byTask, pickFields } from "../../support/results.ts";
import { isJudge, scripted } from "../../support/scripted.ts";
import { chunk, chunksOf, failure } from "../../support/stand-in.ts";

const STOCK = { name: "stock", description: "Units in stock.", parameters: { type: "object" } };
const TOOLS = [{ ...STOCK, result: { units: 340 } }, { name: "price", result: "12 EUR" }, { name: "order" }];
const loopTask = (prompt, more = {}) => ({
  prompt,
  tools: TOOLS,
  checker: { type: "contains", value: "340" },
  ...more,
});
const turnOf = ({ body }) => body.messages.filter(({ role }) => role === "assistant").length + 1;

const TURNS = [
  { text: "Let me look.", calls: [["stock", { part: "K-12" }]], cost: 0.001 },
  { calls: [["price", {}]], cost: 0.002 },
  { text: "340 units at 12 EUR.", cost: 0.004 },
];
const threeTurns = (call) => TURNS[turnOf(call) - 1];

const FRAGMENTS = [
  { type: "reasoning.text", index: 0, format: "anthropic-claude-v1", text: "Look it " },
  { type: "reasoning.text", index: 0, text: "up." },
  { type: "reasoning.text", index: 0, signature: "signed" },
  { type: "reasoning.encrypted", index: 1, data: "AAAA" },
  { type: "reasoning.encrypted", index: 1, data: "BBBB" },
  { type: "reasoning.text", index: 2, text: "Now.", signature: "signed too" },
];
const DETAILS = [
  { type: "reasoning.text", index: 0, format: "anthropic-claude-v1", text: "Look it up.", signature: "signed" },
  ...FRAGMENTS.slice(3),
];
const thinkingFirst = (call) =>
  turnOf(call) === 1
    ? { chunks: [...FRAGMENTS.map((detail) => chunk({ reasoning_details: [detail] })), ...chunksOf(TURNS[0])] }
    : threeTurns(call);

test("a tool loop", async (t) => {
  const checks = [
    { type: "tool_called", tool: "stock", args: { part: "K-12" } },
    { type: "contains", value: "340" },
  ];
  const files = { "tasks/loop.json": loopTask("How many?", { checker: { type: "all", checks } }) };
  const space = await scripted(t, files, thinkingFirst);
  const { calls } = await space.run();
  const [record] = space.records();

  await t.test("sends back each call with its result, and reasoning details joined and in order", () => {
    const toolCall = (name, given) => [{ id: "id-0", type: "function", function: { name, arguments: given } }];
    assert.equal(calls.length, 3);
    assert.deepEqual(calls[2].body.messages, [
      { role: "user", content: "How many?" },
      {
        role: "assistant",
        content: "Let me look.",
        tool_calls: toolCall("stock", '{"part":"K-12"}'),
        reasoning_details: DETAILS,
      },
      { role: "tool", tool_call_id: "id-0", content: '{"units":340}' },
      { role: "assistant", content: null, tool_calls: toolCall("price", "{}") },
      { role: "tool", tool_call_id: "id-0", content: "12 EUR" },
    ]);
  });
  await t.test("offers the tools in every turn, without their results", () => {
    const offered = [STOCK, { name: "price" }, { name: "order" }].map((tool) => ({ type: "function", function: tool }));
    for (const { body } of calls) assert.deepEqual(body.tools, offered);
  });
  await t.test("adds up cost, tokens and calls over the turns", () => {
    const wanted = { status: "pass", text: TURNS[2].text, cost_usd: 0.007, input_tokens: 30, output_tokens: 15 };
    assert.deepEqual(pickFields(record, Object.keys(wanted)), wanted);
    assert.deepEqual(record.tool_calls, [
      { name: "stock", arguments: { part: "K-12" } },
      { name: "price", arguments: {} },
    ]);
    assert.equal(space.summary().spent_usd, 0.007);
  });
  await t.test("is known to --dry-run as paid for", async () => {
    const plan = JSON.parse((await space.run("--dry-run", "--json")).stdout);
    assert.deepEqual([plan.calls, plan.estimate_usd], [0, 0]);
  });
  await t.test("is free the second time, from the cache or from the run's records", async () => {
    const reused = () => [{ ...record, run_id: space.runs().at(-1), cached: true, spent_usd: 0 }];
    assert.equal((await space.run()).calls.length, 0);
    assert.deepEqual(space.records(), reused());
    space.deleteCache();
    assert.equal((await space.run("--resume", "latest")).calls.length, 0);
    assert.deepEqual(space.records(), reused());
  });
});

test("a loop ends at max_turns, at a tool with no result, or at a cut-off turn", async (t) => {
  const calling = (...names) => ({ calls: names.map((name) => [name, {}]) });
  const falsy = [0, false, "", null].map((result, index) => ({ name: `f${index}`, result }));
  const cases = {
    endless: { reply: calling("stock"), turns: 8 },
    three: { reply: calling("stock"), turns: 3, task: { max_turns: 3 } },
    one: { reply: calling("stock"), turns: 1, task: { max_turns: 1 } },
    "no-result": { reply: calling("order"), turns: 1 },
    "one-without-result": { reply: calling("stock", "order"), turns: 1 },
    unknown: { reply: calling("invented"), turns: 1 },
    truncated: { reply: { ...calling("stock"), finish: "length" }, turns: 1 },
    falsy: { reply: calling("f0", "f1", "f2", "f3"), turns: 2, task: { tools: falsy, max_turns: 2 } },
  };
  const files = Object.entries(cases).map(([id, { task }]) => [`tasks/${id}.json`, loopTask(id, task)]);
  const space = await scripted(t, Object.fromEntries(files), ({ prompt }) => cases[prompt].reply);
  const { calls } = await space.run();
  const records = byTask(space.records());
  for (const [id, { turns }] of Object.entries(cases)) {
    const made = calls.filter(({ prompt }) => prompt === id).length;
    assert.deepEqual([id, made, records[id].cost_usd, records[id].status], [id, turns, turns / 1000, "fail"]);
  }
  assert.equal(records.three.stop_reason, "max_turns");
  const results = calls.findLast(({ prompt }) => prompt === "falsy").body.messages.slice(2);
  assert.deepEqual(
    results.map(({ tool_call_id, content }) => `${tool_call_id}=${content}`),
    ["id-0=0", "id-1=false", "id-2=", "id-3=null"],
  );
});

test("a loop that breaks off, by an error or at the budget, keeps its paid turns", async (t) => {
  const space = await scripted(t, { "tasks/loop.json": loopTask("How many?") }, (call) =>
    call.number === 2 ? failure(400) : thinkingFirst(call),
  );
  const figures = () => [space.records()[0].status, space.summary().spent_usd];
  await space.exits(3, ["--no-cache"]);
  assert.deepEqual(figures(), ["error", 0.001]);

  const second = await space.exits(3, ["--rerun-errored", "latest", "--max-cost", "0.002"]);
  assert.deepEqual([second.calls.map(turnOf), space.summary().spent_usd], [[2], 0.002]);

  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(calls.map(turnOf), [3]);
  assert.deepEqual(calls[0].body.messages[1].reasoning_details, DETAILS);
  assert.deepEqual([...figures(), space.records()[0].cost_usd], ["pass", 0.004, 0.007]);
});

test("a changed result asks again from the turn that reads it, with the reasoning details intact", async (t) => {
  const withResults = (price) => [TOOLS[0], { name: "price", result: price }];
  const files = {
    "tasks/changed.json": loopTask("changed", { tools: withResults("12 EUR") }),
    "tasks/added.json": loopTask("added", { tools: [STOCK, { name: "price" }] }),
  };
  const space = await scripted(t, files, thinkingFirst);
  await space.run();
  space.write({
    "tasks/changed.json": loopTask("changed", { tools: withResults("13 EUR") }),
    "tasks/added.json": loopTask("added", { tools: withResults("12 EUR") }),
  });
  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(calls.map((call) => `${call.prompt} ${turnOf(call)}`).sort(), ["added 2", "added 3", "changed 3"]);
  for (const { body } of calls) assert.deepEqual(body.messages[1].reasoning_details, DETAILS);
});

test("one turn of unknown cost makes the trial's cost unknown", async (t) => {
  const space = await scripted(t, { "tasks/loop.json": loopTask("How many?") }, (call) => ({
    ...threeTurns(call),
    ...(turnOf(call) === 2 && { cost: null }),
  }));
  await space.run();
  const { spent_usd, pick } = space.summary();
  assert.deepEqual([space.records()[0].cost_usd, spent_usd, pick], [null, 0.005, null]);
});

test("an empty closing turn after a right call is graded, and asked for once", async (t) => {
  const checker = { type: "tool_called", tool: "stock", args: { part: "K-12" } };
  const space = await scripted(t, { "tasks/loop.json": loopTask("Look it up.", { checker }) }, (call) =>
    turnOf(call) === 1 ? TURNS[0] : "",
  );
  assert.equal((await space.run()).calls.length, 2);
  assert.equal(space.records()[0].status, "pass");
});

test("a tool's result depends on the arguments, with `result` as the fallback, and neither is offered", async (t) => {
  const results = [
    { when: { part: "K-12" }, result: 340 },
    { when: { part: "K-120" }, result: 7 },
  ];
  const calls = ["K-120", "k-12", "Z-1"].map((part) => ["stock", { part }]);
  const files = {
    "tasks/loop.json": loopTask("How many?", { tools: [{ ...STOCK, results, result: "unknown part" }] }),
  };
  const space = await scripted(t, files, (call) => (turnOf(call) === 1 ? { calls } : "340"));
  const [first, second] = (await space.run()).calls;
  assert.deepEqual(first.body.tools, [{ type: "function", function: STOCK }]);
  assert.deepEqual(
    second.body.messages.slice(2).map(({ content }) => content),
    ["7", "340", "unknown part"],
  );
});

const saying = (value) => ({ type: "contains", value });
const TALK = {
  prompt: "one",
  follow_ups: [{ prompt: "two", checker: saying("reply to two") }, "three"],
  checker: saying("reply to three"),
};
const replying = ({ prompt }) => `reply to ${prompt}`;

test("a conversation of three turns", async (t) => {
  const space = await scripted(t, { "tasks/talk.json": TALK }, replying);
  const { calls } = await space.run();

  await t.test("sends each turn with all before it, and adds up their cost", () => {
    assert.deepEqual(
      calls[2].body.messages.map(({ content }) => content),
      ["one", "reply to one", "two", "reply to two", "three"],
    );
    assert.deepEqual(pickFields(space.records()[0], ["status", "cost_usd", "text"]), {
      status: "pass",
      cost_usd: 0.003,
      text: "reply to three",
    });
  });

  await t.test("fails on the second turn's own check, which is changed for free", async () => {
    space.write({ "tasks/talk.json": { ...TALK, follow_ups: [{ prompt: "two", checker: saying("three") }, "three"] } });
    assert.equal((await space.run()).calls.length, 0);
    assert.match(space.records()[0].check_detail, /^turn 2: did not find "three"/);
  });

  await t.test("asks again from the turn that was edited", async () => {
    space.write({ "tasks/talk.json": { ...TALK, follow_ups: ["two", "three, please"] } });
    assert.deepEqual(
      (await space.run()).calls.map(({ prompt }) => prompt),
      ["three, please"],
    );
  });

  await t.test("cannot pass on an earlier reply when it breaks off", async () => {
    space.write({ "tasks/talk.json": { prompt: "start", follow_ups: ["two"], checker: saying("reply") } });
    space.server.answer = () => ({ text: "reply", finish: "length" });
    await space.run();
    assert.match(space.records()[0].check_detail, /ended before turn 2/);
  });

  await t.test("names the place of a fault in a turn's checker", async () => {
    space.write({
      "tasks/talk.json": { prompt: "one", follow_ups: ["two", { prompt: "three", checker: { type: "contians" } }] },
    });
    assert.match((await space.exits(2)).stderr, /talk\.json:8:9: unknown checker type/);
  });
});

test("each turn is paid for once across kill -9", async (t) => {
  const space = await scripted(t, { "tasks/talk.json": TALK });
  const { child, ended } = space.start(["--no-cache"]);
  space.server.answer = (call) => (call.prompt === "three" ? () => child.kill("SIGKILL") : replying(call));
  await ended;
  space.server.answer = replying;
  assert.deepEqual(
    (await space.run("--resume", "latest")).calls.map(({ prompt }) => prompt),
    ["three"],
  );
  assert.equal(space.records()[0].status, "pass");
});

test("a result whose arguments are the very same wins over an earlier one that they only contain", async (t) => {
  const results = ["York", "New York"].map((city) => ({ when: { city }, result: `${city}!` }));
  const task = { prompt: "Look.", tools: [{ ...STOCK, results }] };
  const answer = (call) => (turnOf(call) === 1 ? { calls: [["stock", { city: "New York" }]] } : "Done.");
  const { calls } = await (await scripted(t, { "tasks/t.json": task }, answer)).run();
  assert.equal(calls[1].body.messages.at(-1).content, "New York!");
});

test("a judge sees each tool call once, in the turn that made it", async (t) => {
  const task = loopTask("How many?", { follow_ups: ["Thanks."], checker: { type: "judge", criteria: ["Is right"] } });
  const answer = (call) => {
    if (isJudge(call)) return '{"rationale": "Yes.", "verdicts": [true]}';
    return turnOf(call) === 1 ? TURNS[0] : "Done.";
  };
  const { calls } = await (await scripted(t, { "tasks/t.json": task }, answer)).run("--judge", "judge");
  assert.equal(calls.find(isJudge).prompt.match(/K-12/g).length, 1);
});
