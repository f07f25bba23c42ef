/** The run's judges decide what a checker could only guess. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFields } from "../../support/cases.ts";
import { byTask } from "../../support/results.ts";
import { isJudge, scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { numberOf, pingTasks } from "../../support/workspace.ts";

const CITY = { checker: { type: "short_answer" }, expected: "New York" };
const ANSWERS = ["New York", "NYC", "Boston is north of New York.", "I would say New York, of course."];
const ruling = (verdict) => ({ text: JSON.stringify({ rationale: "Because.", verdicts: [verdict] }), cost: 0.002 });
const answering = (call) => (isJudge(call) ? ruling(!call.prompt.includes("Boston")) : ANSWERS[numberOf(call) - 1]);
const outcomes = (space) =>
  space
    .records()
    .sort((a, b) => a.task.localeCompare(b.task))
    .map(({ status, guessed, rulings }) =>
      [status, guessed && "guessed", rulings && "ruled"].filter(Boolean).join(" "),
    );
const GUESSED = ["pass", "fail guessed", "pass guessed", "pass guessed"];
const RULED = ["pass", "pass guessed ruled", "fail guessed ruled", "pass guessed ruled"];

test("a judge decides only the guesses, by the expected value, and is estimated and cached", async (t) => {
  const space = await scripted(t, pingTasks(4, CITY), answering);
  const estimated = async () => {
    const { models } = JSON.parse((await space.run("--judge", "judge", "--dry-run", "--json")).stdout);
    return models.map(({ calls, cached_calls }) => [calls, cached_calls]).at(-1);
  };
  assert.deepEqual(await estimated(), [4, 0]);
  await space.run();
  assert.deepEqual(outcomes(space), GUESSED);
  assert.deepEqual(await estimated(), [3, 0]);

  const { calls } = await space.run("--judge", "judge");
  assert.deepEqual(
    calls.map(({ prompt }) => /<reference-\w+>\n(.*)/.exec(prompt)?.[1]),
    Array(3).fill("New York"),
  );
  assert.deepEqual(outcomes(space), RULED);
  assertFields(byTask(space.records()).t02, {
    check_detail: /guessed "nyc".*judge: right\. Because\./,
    judge_cost_usd: 0.002,
    facts: { label: { expected: "new york", read: "new york" }, votes: { judge: true } },
  });
  assert.equal((await space.run("--judge", "judge")).calls.length, 0);
});

test("a judge that fails leaves an error and not the guess, and is asked again", async (t) => {
  const space = await scripted(t, pingTasks(4, CITY), (call) => (isJudge(call) ? failure(500) : answering(call)));
  await space.exits(3, ["--judge", "judge", "--retries", "0"]);
  assert.deepEqual(outcomes(space), ["pass", "error ruled", "error ruled", "error ruled"]);
  space.server.answer = answering;
  assert.deepEqual((await space.run("--judge", "judge")).calls.map(isJudge), [true, true, true]);
  assert.deepEqual(outcomes(space), RULED);
});

test("rescore has a judge decide stored guesses, and keeps its rulings without one", async (t) => {
  const space = await scripted(t, pingTasks(4, CITY), answering);
  await space.run();
  const rescored = async (...flags) => {
    const before = space.server.calls.length;
    const { code, stderr } = await space.cli("rescore", "latest", ...flags);
    assert.equal(code, 0, stderr);
    return [space.server.calls.slice(before).map(isJudge), outcomes(space)];
  };
  assert.deepEqual(await rescored(), [[], GUESSED]);
  assert.deepEqual(await rescored("--judge", "judge"), [[true, true, true], RULED]);
  assert.deepEqual(await rescored(), [[], RULED]);
});

test("no judge is paid under strict, or once a free check has failed", async (t) => {
  const checks = [{ type: "short_answer" }, { type: "contains", value: "Albany" }];
  for (const checker of [
    { type: "short_answer", strict: true },
    { type: "all", checks },
  ]) {
    const space = await scripted(t, pingTasks(4, { ...CITY, checker }), answering);
    assert.equal((await space.run("--judge", "judge")).calls.filter(isJudge).length, 0);
  }
});

test("a judge's reply may hold maths, a raw line break, or its verdict in quotes", async (t) => {
  const replies = [
    String.raw`{"rationale": "So \(x=2\).", "verdicts": [true]}`,
    '{"rationale": "One.\nTwo.", "verdicts": [true]}',
    '{"rationale": "Yes.", "verdicts": ["true"],}',
    '{"rationale": "No.", "verdicts": ["False"]}',
  ];
  const judged = { checker: { type: "judge", criteria: ["Is right"] } };
  const space = await scripted(t, pingTasks(4, judged), (call) => (isJudge(call) ? replies[numberOf(call) - 1] : "2"));
  await space.run("--judge", "judge");
  assert.deepEqual(outcomes(space), ["pass ruled", "pass ruled", "pass ruled", "fail ruled"]);
});
