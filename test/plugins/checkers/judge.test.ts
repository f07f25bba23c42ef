import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFields } from "../../support/cases.ts";
import { byTask } from "../../support/results.ts";
import { isJudge, judgement, judges, RUBRIC, scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { catalog, numberOf, pingTasks } from "../../support/workspace.ts";

const JUDGED = { checker: { type: "judge", criteria: ["Is right", "Is kind"] }, expected: "the reference" };
const COMPARED = { checker: { type: "judge", compare: true }, expected: "the reference" };
const ruling = (...verdicts) => ({ text: JSON.stringify({ rationale: "Because.", verdicts }), cost: 0.002 });
const approving = (call) => (isJudge(call) ? ruling(true, true) : `answer ${call.number}`);
const PANEL = { "models.json": { ...catalog("alpha"), ...judges("judge-a", "judge-b", "judge-c") } };
const statuses = (space) =>
  space
    .records()
    .sort((a, b) => a.task.localeCompare(b.task))
    .map(({ status }) => status);
const NO_KEY = { env: { OPENROUTER_API_KEY: undefined } };

test("a judge sees the task, the reference, the answer and the criteria, and not the model", async (t) => {
  const space = await scripted(t, pingTasks(1, JUDGED), (call) =>
    isJudge(call) ? ruling(true, false) : "I am acme/alpha-1.",
  );
  const { prompt } = (await space.run("--judge", "judge", "--no-rubric")).calls[1];
  assert.match(prompt, /question 1.*the reference.*I am \[model\].*1\. Is right\n2\. Is kind/s);
  assertFields(space.records()[0], {
    status: "fail",
    check_detail: 'judge: not met: "Is kind". Because.',
    cost_usd: 0.001,
    judge_cost_usd: 0.002,
    spent_usd: 0.003,
  });
});

test("a rubric's judge sees the reference too", async (t) => {
  const files = { ...pingTasks(2, RUBRIC), ...pingTasks(1, { ...RUBRIC, expected: "the truth" }) };
  const space = await scripted(t, files, (call) => (isJudge(call) ? judgement(8) : "pong"));
  const asked = (await space.run("--judge", "judge")).calls.filter(isJudge).sort((a, b) => numberOf(a) - numberOf(b));
  assert.deepEqual(
    asked.map(({ prompt }) => /reference.*the truth/s.test(prompt)),
    [true, false],
  );
});

test("most judges decide, a tie fails, and a judge's failure is never the model's", async (t) => {
  const votes = ["YYN", "YNN", "YNE", "YEE", "NNE", "NEE", "EEE"];
  const space = await scripted(t, { ...pingTasks(votes.length, JUDGED), ...PANEL }, (call) => {
    if (!isJudge(call)) return "the answer";
    const vote = votes[numberOf(call) - 1]["abc".indexOf(call.model.at(-3))];
    return vote === "E" ? "I cannot say." : ruling(true, vote === "Y");
  });
  await space.exits(3, ["--judge", "judge-a,judge-b,judge-c"]);
  assert.deepEqual(statuses(space), ["pass", "fail", "error", "pass", "fail", "error", "error"]);
  assertFields(byTask(space.records()).t07, {
    text: "the answer",
    answered: true,
    error: /no judge gave a usable reply/,
  });
  await space.exits(3, ["--judge", "judge-a,judge-b", "--tasks", "t02,t07"]);
  assert.deepEqual(statuses(space), ["fail", "error"]);

  space.server.answer = approving;
  const { calls } = await space.run("--resume", space.runs()[0]);
  assert.deepEqual(calls.map(isJudge), Array(9).fill(true));
});

test("deciding judges are estimated, budgeted, resumed and cached", async (t) => {
  const space = await scripted(t, { ...pingTasks(3, JUDGED), ...pingTasks(1, COMPARED) }, (call) =>
    call.prompt.includes("two answers") ? { text: '{"better": "tie"}', cost: 0.002 } : approving(call),
  );
  const estimated = async () =>
    JSON.parse((await space.run("--judge", "judge", "--dry-run", "--json")).stdout).models.map(
      ({ calls, cached_calls }) => [calls, cached_calls],
    );
  assert.deepEqual(await estimated(), [
    [3, 0],
    [4, 0],
  ]);
  const stopped = await space.exits(3, ["--judge", "judge", "--max-cost", "0.006", "--concurrency", "1"]);
  assert.deepEqual(stopped.calls.map(isJudge), [false, true, true, false]);
  assert.deepEqual(statuses(space), ["pass", "error"]);
  assert.deepEqual(await estimated(), [
    [1, 2],
    [2, 2],
  ]);

  space.deleteCache();
  assert.deepEqual((await space.run("--resume", "latest", "--max-cost", "1")).calls.map(isJudge), [true, false, true]);
  assert.equal((await space.run("--judge", "judge", "--tasks", "t03")).calls.length, 0);
});

test("rescore needs no key or judge while the criteria stand, and names the flag once they change", async (t) => {
  const space = await scripted(t, pingTasks(2, JUDGED), approving);
  await space.run("--judge", "judge");
  space.deleteCache();
  await space.exits(0, ["rescore", "latest"], NO_KEY);
  assertFields(space.summary().models[0], { passed: 2, judge_cost_usd: 0.004 });

  space.write(pingTasks(1, { ...JUDGED, expected: "another reference" }));
  assert.match((await space.exits(2, ["rescore", space.runs()[0]])).stderr, /t01\.json.*--judge judge/);
  assert.deepEqual((await space.run("rescore", "latest", "--judge", "judge")).calls.map(numberOf), [1]);
});

test("with no judge, or nothing for one to decide by, the run exits 2 before any spend", async (t) => {
  const space = await scripted(t, pingTasks(1, JUDGED));
  assert.match((await space.exits(2)).stderr, /t01\.json.*needs a judge.*--judge/);
  space.write({ ...pingTasks(2, { checker: COMPARED.checker }), ...pingTasks(1, { checker: { type: "judge" } }) });
  assert.match((await space.exits(2, ["--judge", "judge"])).stderr, /t01.*"criteria".*\n.*t02.*"expected" is missing/);
  assert.equal(space.server.calls.length, 0);
});

test("in all, no judge is paid once a free check has failed, wherever it is listed", async (t) => {
  const checker = { type: "all", checks: [JUDGED.checker, { type: "contains", value: "pong" }] };
  const space = await scripted(t, pingTasks(2, { checker }), (call) =>
    isJudge(call) ? approving(call) : ["pong", "miss"][numberOf(call) - 1],
  );
  assert.deepEqual((await space.run("--judge", "judge")).calls.filter(isJudge).map(numberOf), [1]);
  assert.deepEqual(statuses(space), ["pass", "fail"]);
  assert.equal(JSON.parse((await space.run("--judge", "judge", "--dry-run", "--json")).stdout).calls, 0);
});

test("a judge decides on its own model only when no other can", async (t) => {
  const space = await scripted(t, pingTasks(1, JUDGED), (call) =>
    call.prompt.startsWith("Decide") ? ruling(true, true) : "pong",
  );
  const deciders = async (named) => {
    await space.run("--judge", named);
    return space.records()[0].rulings.map(({ judge, self }) => [judge, self]);
  };
  assert.deepEqual(await deciders("alpha,judge"), [["judge", false]]);
  assert.deepEqual(await deciders("alpha"), [["alpha", true]]);
});

test("a comparison is asked in both orders, and passes unless the reference comes out ahead", async (t) => {
  // What the judge says when the model's answer is A, and when it is B.
  const findings = [
    ["A", "B"],
    ["tie", "Tie"],
    ["A", "A"],
    ["B", "A"],
    ["tie", "A"],
    ["A", undefined],
  ];
  const space = await scripted(t, pingTasks(findings.length, COMPARED), (call) => {
    if (!isJudge(call)) return "the model's";
    const better = findings[numberOf(call) - 1][Number(/<answer-B-\w+>\nthe model's/.test(call.prompt))];
    return better ? JSON.stringify({ rationale: "So.", better }) : failure(400);
  });
  const { stdout } = await space.exits(3, ["--judge", "judge"]);
  assert.deepEqual(statuses(space), ["pass", "pass", "pass", "fail", "fail", "error"]);
  assert.deepEqual(space.summary().comparisons, [{ model: "alpha", wins: 1, ties: 2, losses: 2, order_decided: 2 }]);
  assert.match(stdout, /Against the reference.*alpha +1 \(20%\) +2 \(40%\)/s);
});

test("a pass that a judge's failed call could have turned is an error, and only that judge is asked again", async (t) => {
  const [yes, no, down] = [ruling(true, true), ruling(true, false), failure(400)];
  const unusable = [
    ruling(true),
    { ...yes, finish: "length" },
    { text: "", finish: "content_filter" },
    `${yes.text} ${no.text}`,
  ];
  const panels = [[yes, no, down], [yes, down, down], [yes, yes, down], ...unusable.map((each) => [yes, each, each])];
  const space = await scripted(t, { ...pingTasks(panels.length, JUDGED), ...PANEL }, (call) =>
    isJudge(call) ? panels[numberOf(call) - 1]["abc".indexOf(call.model.at(-3))] : "the answer",
  );
  await space.exits(3, ["--judge", "judge-a,judge-b,judge-c"]);
  assert.deepEqual(statuses(space), ["error", "error", "pass", "pass", "pass", "pass", "pass"]);

  const flags = ["--judge", "judge-a,judge-b", "--tasks", "t02", "--fail-under", "1"];
  await space.exits(3, flags);
  space.server.answer = () => no;
  const { calls } = await space.exits(1, flags);
  assert.deepEqual([calls.map(({ model }) => model.at(-3)), statuses(space)], [["b"], ["fail"]]);
});

test("a comparison is an error only if the calls that failed could have turned it", async (t) => {
  // Each judge's finding with the model's answer as A, and as B. A dash is a failed call, and "?" an unusable reply.
  const panels = ["AA --", "AB --", "AA A-", "AA B-", "BA B-", "BA A-", "AA ??"];
  const space = await scripted(t, { ...pingTasks(panels.length, COMPARED), ...PANEL }, (call) => {
    if (!isJudge(call)) return "the model's";
    const own = panels[numberOf(call) - 1].split(" ")["ab".indexOf(call.model.at(-3))];
    const better = own[Number(/<answer-B-\w+>\nthe model's/.test(call.prompt))];
    return { "-": failure(400), "?": "Hard to say." }[better] ?? JSON.stringify({ rationale: "So.", better });
  });
  await space.exits(3, ["--judge", "judge-a,judge-b"]);
  assert.deepEqual(statuses(space), ["error", "pass", "pass", "error", "fail", "error", "pass"]);
});
