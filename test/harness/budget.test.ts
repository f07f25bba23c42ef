import assert from "node:assert/strict";
import { test } from "node:test";
import { isJudge, numbered, RUBRIC, scripted, trialOf } from "../support/scripted.ts";
import { chunk, usage } from "../support/stand-in.ts";
import { catalog, pingTasks } from "../support/workspace.ts";

test("--max-cost is overshot by at most the calls in flight, exits 3 and can be resumed", async (t) => {
  const space = await scripted(t, { ...pingTasks(15), "models.json": catalog("alpha", "beta") });
  const { calls, stdout, stderr } = await space.exits(3, ["--max-cost", "0.01", "--concurrency", "4", "--no-cache"]);
  // The tenth answer reaches the budget, with at most three other calls in flight.
  assert.ok(calls.length >= 10 && calls.length <= 13, `${calls.length} calls`);
  assert.match(stdout, /budget of \$0\.01/);
  assert.match(stderr, /--resume/);
  assert.equal(space.records().length, calls.length);
  assert.deepEqual([space.summary().spent_usd, space.summary().pick], [calls.length / 1000, null]);

  await space.run("--resume", "latest", "--max-cost", "1");
  assert.equal(space.server.calls.length, 30);
  assert.equal(new Set(space.records().map(trialOf)).size, 30);
});

test("a resumed run inherits the budget, which reused answers do not count against", async (t) => {
  const space = await scripted(t, pingTasks(6));
  // Three times 0.7 is under 2.1 in floating point.
  space.server.answer = () => ({ text: "pong", cost: 0.7 });
  assert.equal((await space.exits(3, ["--max-cost", "2.1", "--concurrency", "1"])).calls.length, 3);
  assert.equal((await space.exits(3, ["--resume", "latest", "--trials", "2"])).calls.length, 3);
  assert.equal((await space.run("--max-cost", "0")).calls.length, 0);
});

test("judges count against the budget, and an answer left unjudged is judged on resuming", async (t) => {
  const space = await scripted(t, pingTasks(2, RUBRIC));
  const stopped = await space.exits(3, ["--judge", "judge", "--max-cost", "0.004", "--concurrency", "1"]);
  assert.deepEqual(stopped.calls.map(isJudge), [false, true, false]);
  assert.deepEqual([space.summary().spent_usd, space.summary().models[0].passed], [0.004, 2]);

  // This call spends the whole budget, but nothing is left to ask.
  const { calls } = await space.run("--resume", "latest", "--max-cost", "0.002");
  assert.deepEqual(calls.map(isJudge), [true]);
  assert.deepEqual(
    space.records().map(({ rubric_mean }) => rubric_mean),
    [8, 8],
  );
});

test("billed failed attempts count against the budget", async (t) => {
  const billedFailure = { chunks: [chunk({ content: "po" }, "error", usage(0.003))] };
  const space = await scripted(t, pingTasks(3), () => billedFailure);
  const { calls } = await space.exits(3, ["--max-cost", "0.005", "--concurrency", "1"]);
  assert.deepEqual([calls.length, space.summary().spent_usd], [2, 0.006]);
});

test("a model whose cost cannot be known is refused, and held to the budget once it has a price", async (t) => {
  const space = await scripted(t, pingTasks(5), () => ({ text: "pong", cost: null }));
  const local = { provider: "openai_compat", model: "local", base_url: space.server.url };
  const args = ["--max-cost", "0.04", "--concurrency", "1"];
  space.write({ "models.json": { local } });
  const refused = await space.exits(2, args);
  assert.match(refused.stderr, /local.*"price"/);
  assert.equal(refused.calls.length, 0);

  // 10 tokens in and 5 out make $0.02 a call.
  space.write({ "models.json": { local: { ...local, price: { input: 1000, output: 2000 } } } });
  assert.equal((await space.exits(3, args)).calls.length, 2);
  assert.equal(space.summary().spent_usd, 0.04);
});

test("under a budget, a model whose reply names no cost is stopped, and the others go on", async (t) => {
  const space = await scripted(t, { ...pingTasks(4), "models.json": catalog("alpha", "silent") }, (call) =>
    call.model === "acme/silent-1" ? { text: "pong", cost: null } : numbered(call),
  );
  const { calls, stdout } = await space.exits(3, ["--max-cost", "1", "--concurrency", "1"]);
  assert.equal(calls.length, 4 + 1);
  assert.match(stdout, /silent.*no cost/);
  assert.equal(space.records().filter(({ passed }) => passed).length, 4 + 1);
});
