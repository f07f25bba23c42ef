import assert from "node:assert/strict";
import { test } from "node:test";
import { withCases } from "../../../support/cases.ts";
import { assertVerdicts, check, refusal } from "../../../support/checking.ts";

const made = (...calls) => ({ tool_calls: calls.map(([name, given = {}]) => ({ name, arguments: given })) });
const [LOOK, REFUND] = [
  ["get_order", { id: "A-1" }],
  ["refund", { id: "A-1", cents: 500 }],
];
const wanting = (calls, more = {}) => ({
  type: "tool_calls",
  calls: calls.map(([tool, args]) => ({ tool, args })),
  ...more,
});

test("each expected call needs a call of its own, and no other is allowed", async () => {
  await assertVerdicts(wanting([LOOK, REFUND]), {
    pass: [made(LOOK, REFUND), made(REFUND, LOOK)],
    fail: ["Refunded.", made(LOOK), made(LOOK, REFUND, REFUND), { ...made(LOOK, REFUND), truncated: true }],
  });
  await assertVerdicts(wanting([REFUND, REFUND]), { pass: [made(REFUND, REFUND)], fail: [made(REFUND)] });
  await assertVerdicts(wanting([]), { pass: ["Hello."], fail: [made(LOOK)] });
  await assertVerdicts(wanting([["refund"]]), { pass: [made(REFUND)], fail: [made(["refund", '{"id": '])] });
});

test("a loose call does not use up the only call that fits a strict one", async () => {
  await assertVerdicts(wanting([["refund"], REFUND]), { pass: [made(REFUND, ["refund", { id: "B-2" }])] });
});

test("ordered and allow_extra", async () => {
  await assertVerdicts(wanting([LOOK, REFUND], { ordered: true }), {
    pass: [made(LOOK, REFUND)],
    fail: [made(REFUND, LOOK), made(LOOK, LOOK, REFUND)],
  });
  await assertVerdicts(wanting([LOOK, REFUND], { ordered: true, allow_extra: true }), {
    pass: [made(["ping"], LOOK, LOOK, REFUND, ["ping"])],
    fail: [made(REFUND, ["ping"], LOOK)],
  });
  assert.match(refusal(wanting([], { allow_extra: true })), /cannot fail/);
});

test("a failure tells which calls are wrong, and which are missing", async () => {
  const other = ["refund", { id: "B-2", cents: 500 }];
  const missing = ['refund({"id":"A-1","cents":500})'];
  for (const [checker, answer, wrong_calls, missing_calls] of [
    [wanting([LOOK, REFUND]), made(LOOK, REFUND, REFUND), [2], []],
    [wanting([LOOK, REFUND], { ordered: true }), made(REFUND, LOOK), [0], []],
    [wanting([REFUND], { allow_extra: true }), made(LOOK, other), [1], missing],
    [{ type: "tool_called", tool: "refund", args: REFUND[1] }, made(LOOK, other), [1], missing],
    [{ type: "tool_not_called", tool: "refund", args: { id: "B-2" } }, made(REFUND, LOOK, other), [2], []],
  ]) {
    assert.deepEqual((await check(checker, answer)).facts, { wrong_calls, missing_calls });
  }
});

test("in a follow-up, a wrong call is counted from the start of the conversation", async (t) => {
  const tools = [LOOK, REFUND].map(([name]) => ({ name, result: "ok" }));
  const { run, server } = await withCases(t, {
    first: { tools, follow_ups: [{ prompt: "second", checker: wanting([REFUND]) }] },
  });
  const replies = [{ calls: [LOOK] }, "Found.", { calls: [REFUND, REFUND] }, "Done."];
  server.answer = ({ number }) => replies[number - 1];
  assert.deepEqual((await run()).records.first.facts.wrong_calls, [2]);
});

test("a call to a tool that is not offered is exit 2", async (t) => {
  const { run } = await withCases(t, { a: { tools: [{ name: "refunds" }], checker: wanting([REFUND]) } });
  const { code, stderr } = await run();
  assert.equal(code, 2);
  assert.match(stderr, /"refund" is not among the task's tools. Did you mean "refunds"/);
});
