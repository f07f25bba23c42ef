import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { byName, byTask, jsonLines } from "../../support/results.ts";
import { scripted } from "../../support/scripted.ts";

const OLD = { provider: "recorded", text: "{{ answer }}", cost_usd: "{{ usd }}", latency_s: "{{ ms / 1000 }}" };
const CSV = "question,expected,answer,usd,ms\n1+1,2,2,0.01,1000\n2+2,4,5,0.03,3000\n";
const TASK = { dataset: "a.csv", prompt: "{{ question }}", checker: { type: "numeric" } };
const workspace = (t, files) =>
  scripted(t, { "models.json": { old: OLD }, "tasks/t.json": TASK, "tasks/a.csv": CSV, ...files }, () => "2");
const statuses = (space) => byTask(space.records(), ({ status }) => status);

test("a row's own answer is graded, with its cost and time, and nothing is spent", async (t) => {
  const space = await workspace(t);
  assert.equal(JSON.parse((await space.run("--dry-run", "--json")).stdout).estimate_usd, 0);
  const { calls } = await space.run("--max-cost", "0");
  const [old] = space.summary().models;
  assert.deepEqual([calls.length, old.passed, old.failed, old.cost_per_trial_usd], [0, 1, 1, 0.02]);
  assert.deepEqual(
    byTask(space.records(), (each) => [each.spent_usd, each.wall_clock_s]),
    { "t/1": [0, 1], "t/2": [0, 3] },
  );
});

test("an edited answer is not taken from the cache, and changes no task's hash", async (t) => {
  const space = await workspace(t, { "models.json": {} });
  const hashes = () => byTask(space.records(), ({ task_hash }) => task_hash);
  await space.run("--models", "acme/alpha");
  const before = hashes();
  fs.writeFileSync(space.at("models.json"), JSON.stringify({ old: OLD }));
  await space.run();
  fs.writeFileSync(space.at("tasks/a.csv"), CSV.replace("4,5", "4,4"));
  await space.run();
  assert.deepEqual([statuses(space), hashes()], [{ "t/1": "pass", "t/2": "pass" }, before]);
  assert.equal((await space.run("--models", "acme/alpha")).calls.length, 0);
});

test("a blank answer is an error, and a blank cost is unknown", async (t) => {
  const space = await workspace(t, { "tasks/a.csv": CSV.replace("2,0.01", "2,").replace("4,5", "4,") });
  await space.cli([]);
  assert.deepEqual(
    byTask(space.records(), (each) => [each.status, each.cost_usd]),
    { "t/1": ["pass", null], "t/2": ["error", null] },
  );
});

test("tool calls are read in OpenAI's shape too", async (t) => {
  const row = (id) => ({
    calls: [{ type: "function", function: { name: "find", arguments: JSON.stringify({ id }) } }],
  });
  const checker = { type: "tool_calls", calls: [{ tool: "find", args: { id: 7 } }] };
  const space = await workspace(t, {
    "models.json": { old: { provider: "recorded", tool_calls: "{{ calls }}" } },
    "tasks/t.json": { dataset: "a.jsonl", prompt: "Find 7", tools: [{ name: "find" }], checker },
    "tasks/a.jsonl": jsonLines([row(7), row(8)]),
  });
  await space.run();
  assert.deepEqual(statuses(space), { "t/1": "pass", "t/2": "fail" });
});

test("it takes part once among variants, and can be the current model of a search", async (t) => {
  const space = await workspace(t, { "a.md": "A", "b.md": "B" });
  await space.run("pick", "--models", "old,acme/alpha", "--system", "a.md,b.md", "--current", "old", "--bar", "0.4");
  const { models, switching } = space.summary();
  assert.deepEqual(Object.keys(byName(models)).sort(), ["acme/alpha@a", "acme/alpha@b", "old"]);
  assert.deepEqual([switching.from, byName(models).old.trials], ["old", 2]);
});

test("answers that are their own reference prove nothing, and a switch from them tells its wins", async (t) => {
  const rows = Array.from({ length: 10 }, (_, n) => `q${n},old,old,0.5,1`);
  // The judge prefers the new answer, except on the questions 0 and 1.
  const answer = ({ model, prompt }) => {
    const isNewFirst = /<answer-A-\w+>\nnew/.test(prompt);
    const better = isNewFirst === /q[2-9]/.test(prompt) ? "A" : "B";
    return model === "acme/judge" ? JSON.stringify({ rationale: "So.", better }) : "new";
  };
  const files = {
    "models.json": { old: OLD },
    "tasks/t.json": { ...TASK, checker: { type: "judge", compare: true } },
    "tasks/a.csv": ["question,expected,answer,usd,ms", ...rows].join("\n"),
  };
  const space = await scripted(t, files, answer);
  const summaryAt = async (bar) => {
    await space.run("--models", "old,acme/alpha", "--current", "old", "--judge", "acme/judge", "--bar", bar);
    return space.summary();
  };
  const [kept, switched] = [await summaryAt("0.6"), await summaryAt("0.3")];
  assert.deepEqual([kept.pick, kept.proven, switched.pick], ["old", false, "acme/alpha"]);
  assert.match(kept.decision, /cannot fail\. Against them, acme\/alpha was judged better in 8 trials and worse in 2\./);
  assert.match(switched.decision, /Against the answers of old, acme\/alpha was judged better in 8 trials/);
  assert.doesNotMatch(switched.decision, /lose/);
});

test("what it cannot answer is refused before any spend", async (t) => {
  for (const [files, cause, ...flags] of [
    [{ "models.json": { old: { ...OLD, text: "{{ anser }}" } } }, /models\.json:\d+:\d+: .*anser.* \(in t\/1, t\/2\)/],
    [{ "models.json": { old: { provider: "recorded" } } }, /"text" is missing/],
    [{ "tasks/a.csv": CSV.replace("0.03", "much") }, /"cost_usd" must be a number \(in t\/2\)/],
    [{ "tasks/u.json": { prompt: "p" } }, /only a dataset's rows \(in u\)/],
    [{ "tasks/t.json": { ...TASK, follow_ups: ["More"] } }, /several turns/],
    [
      { "models.json": { old: { provider: "mock", latency_s: "{{ ms }}" } } },
      /"latency_s" is only for "provider": "recorded"/,
    ],
    [{}, /cannot judge/, "--judge", "old"],
  ]) {
    const { stderr, calls } = await (await workspace(t, files)).exits(2, ["--models", "old,acme/alpha", ...flags]);
    assert.match(stderr, cause);
    assert.equal(calls.length, 0);
  }
});
