import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, scripted } from "../support/checking.ts";

const calling = (...calls) => ({ tool_calls: calls.map(([name, given]) => ({ name, arguments: given })) });
const lookUp = (given) => calling(["lookup", given]);
const cities = (...names) => names.map((city) => lookUp({ city }));

/** tool_not_called must be the exact opposite of tool_called. */
async function assertMatches(options, { pass, fail }) {
  await assertVerdicts({ type: "tool_called", tool: "lookup", ...options }, { pass, fail });
  await assertVerdicts({ type: "tool_not_called", tool: "lookup", ...options }, { pass: fail, fail: pass });
}

test("only a real call of that very tool counts", async () => {
  await assertMatches(
    {},
    {
      pass: [lookUp({}), calling(["search", {}], ["lookup", { city: "Bern" }])],
      fail: ['I would call lookup({"city": "Bern"}).', calling(["lookup_all", {}])],
    },
  );
});

test("arguments match as substrings by default, ignoring case", async () => {
  await assertMatches(
    { args: { city: "Bern" } },
    {
      pass: [...cities("BERN, Switzerland", "Berne", ["Oslo", "Bern"]), lookUp({ city: "Bern", units: "C" })],
      fail: [...cities("Ber", "", null), lookUp({ town: "Bern" })],
    },
  );
});

test("arg_match word needs the whole word", async () => {
  await assertMatches(
    { args: { city: "Bern" }, arg_match: "word" },
    { pass: cities("bern", "Bern, CH", "New Bern"), fail: cities("Berne", "Bernè") },
  );
});

test("arg_match exact needs the whole value", async () => {
  await assertMatches(
    { args: { city: "Bern" }, arg_match: "exact" },
    { pass: cities("BERN"), fail: cities("Bern, CH") },
  );
});

test("one call must match all the arguments", async () => {
  await assertMatches(
    { args: { from: "Bern", to: "Oslo" } },
    {
      pass: [calling(["lookup", { from: "Rome", to: "Oslo" }], ["lookup", { to: "Oslo", from: "Bern" }])],
      fail: [calling(["lookup", { from: "Bern", to: "Rome" }], ["lookup", { from: "Rome", to: "Oslo" }])],
    },
  );
});

test("numbers and booleans match by value", async () => {
  const given = (...pairs) => pairs.map(([days, dry]) => lookUp({ days, dry }));
  await assertMatches(
    { args: { days: 5, dry: false } },
    { pass: given([5, false], ["5.0", "False"]), fail: given([50, false], [-5, false], [0.5, false], [5, true]) },
  );
});

test("an object argument matches whatever the order of its keys", async () => {
  await assertMatches(
    { args: { near: { lat: 47, lon: 7 } }, arg_match: "exact" },
    { pass: [lookUp({ near: { lon: 7, lat: 47 } })], fail: [lookUp({ near: { lat: 7, lon: 47 } })] },
  );
});

test("arguments that are not an object match nothing", async () => {
  await assertVerdicts(
    { type: "tool_called", tool: "lookup", args: { city: "Bern" } },
    { fail: ['{"city": "Bern', null, ["Bern"]].map(lookUp) },
  );
});

test("a failure shows the calls that were made", async () => {
  const checker = { type: "tool_called", tool: "lookup", args: { city: "Bern" } };
  assert.match((await check(checker, lookUp({ city: "Oslo" }))).check_detail, /Bern.*Oslo/);
});

const tools = [{ name: "lookup", description: "Finds a city.", parameters: { type: "object" } }];

test("a streamed call with reasoning and no text is graded on the call alone", async (t) => {
  const checks = [
    { type: "tool_called", tool: "lookup", args: { city: "Bern" } },
    { type: "not_contains", value: "Oslo" },
  ];
  const task = { tools, checker: { type: "all", checks } };
  const { run } = await scripted(t, {
    right: { ...task, reply: { reasoning: "maybe Oslo", calls: [["lookup", { city: "Bern" }]] } },
    wrong: { ...task, reply: { reasoning: "maybe Bern", calls: [["lookup", { city: "Rome" }]] } },
  });
  assert.deepEqual((await run()).statuses, { right: "pass", wrong: "fail" });
});

test("a checker that names a tool the task does not offer is refused", async (t) => {
  const { run, server } = await scripted(t, { typo: { tools, checker: { type: "tool_not_called", tool: "lokup" } } });
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  assert.match(stderr, /tasks\/typo\.json.*lokup/);
});
