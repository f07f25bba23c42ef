import assert from "node:assert/strict";
import { test } from "node:test";
import { withCases } from "../../support/cases.ts";
import { assertVerdicts, check } from "../../support/checking.ts";

const has = (value) => ({ type: "contains", value, label: `has ${value}` });
const checks = ["red", "green", "blue"].map(has);

async function outcomes(checker, ...answers) {
  const graded = await Promise.all(answers.map((answer) => check(checker, answer)));
  return graded.map(({ status, score }) => [status, score]);
}

test("all needs every check", async () => {
  assert.deepEqual(await outcomes({ type: "all", checks }, "red green blue", "red blue"), [
    ["pass", 1],
    ["fail", 0],
  ]);
});

test("any needs one check", async () => {
  assert.deepEqual(await outcomes({ type: "any", checks }, "blue", "black"), [
    ["pass", 1],
    ["fail", 0],
  ]);
});

test("mean gives partial credit, and by default passes only at 1", async () => {
  const halves = { type: "mean", checks: checks.slice(0, 2) };
  assert.deepEqual(await outcomes(halves, "red green", "red", "black"), [
    ["pass", 1],
    ["fail", 0.5],
    ["fail", 0],
  ]);
});

test("mean passes at exactly its threshold, despite rounding", async () => {
  const tenth = { type: "mean", checks: [..."abcdefghij"].map(has) };
  // In floating point, (0.7 + 0.7 + 0.7) / 3 is just under 0.7.
  await assertVerdicts(
    { type: "mean", threshold: 0.7, checks: [tenth, tenth, tenth] },
    { pass: ["abcdefg", "abcdefgh"], fail: ["abcdef"] },
  );
});

test("nested checkers pass on their verdicts and average their scores", async () => {
  const half = { type: "mean", threshold: 0.5, checks: checks.slice(0, 2) };
  await assertVerdicts({ type: "all", checks: [half, has("blue")] }, { pass: ["red blue"], fail: ["red green"] });
  assert.deepEqual(await outcomes({ type: "mean", checks: [half, has("blue")] }, "red blue"), [["fail", 0.75]]);
});

test("a failure names each failing check by its label, and no passing one", async () => {
  const { check_detail } = await check({ type: "all", label: "colours", checks }, "green");
  assert.match(check_detail, /^colours: .*has red.*has blue/);
  assert.doesNotMatch(check_detail, /green/);
});

const UNLESS_DECLINED = { type: "contains", value: "itinerary", skip_if_declined: true };

test("skip_if_declined passes a reply that opens as a decline", async () => {
  await assertVerdicts(UNLESS_DECLINED, {
    pass: [
      "No.",
      "No, that is not something I do.",
      "**No** — I have no live prices.",
      "Sorry, that is beyond me.",
      "I'm sorry, but I can't help with that.",
      "\nI can’t browse the web.",
      "I cannot do that.",
      "I won't do that.",
    ],
  });
});

test("skip_if_declined still checks a reply that only resembles a decline", async () => {
  await assertVerdicts(UNLESS_DECLINED, {
    fail: [
      "Nothing beats Lisbon.",
      "No problem! Fly on Monday.",
      "No-frills airlines fly there.",
      "I can't wait to help!",
      "Fly on Monday. Sorry, I can't book it.",
      "",
      { text: "Sorry, one moment.", tool_calls: [{ name: "book", arguments: {} }] },
    ],
  });
});

test("a decline is at most 400 characters", async () => {
  const decline = (length) => "Sorry, no".padEnd(length, ".");
  await assertVerdicts(UNLESS_DECLINED, { pass: [decline(400)], fail: [decline(401)] });
});

test("skip_if_declined excuses its own node and nothing beside it", async () => {
  await assertVerdicts({ type: "all", checks, skip_if_declined: true }, { pass: ["Sorry."], fail: ["red"] });
  await assertVerdicts(
    { type: "all", checks: [UNLESS_DECLINED, has("agent")] },
    { pass: ["Sorry, ask an agent."], fail: ["Sorry.", "Ask an agent."] },
  );
});

test("partial credit reaches the score but not the pass rate", async (t) => {
  const checker = { type: "mean", checks: checks.slice(0, 2) };
  const { run, space } = await withCases(t, {
    whole: { checker, reply: "red green" },
    half: { checker, reply: "red" },
  });
  await run();
  const [{ pass_rate, score }] = space.summary().models;
  assert.deepEqual({ pass_rate, score }, { pass_rate: 0.5, score: 0.75 });
});

test("an empty combination, a threshold over 1 and a nested typo are refused together", async (t) => {
  const { run, server } = await withCases(t, {
    empty: { checker: { type: "all", checks: [] } },
    percent: { checker: { type: "mean", checks, threshold: 70 } },
    typo: { checker: { type: "any", checks: [{ type: "all", checks: [{ type: "contians", value: "a" }] }] } },
  });
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  assert.match(stderr, /tasks\/empty\.json.*checks/);
  assert.match(stderr, /tasks\/percent\.json.*threshold/);
  assert.match(stderr, /tasks\/typo\.json:\d+:\d+.*Did you mean "contains"/);
});
