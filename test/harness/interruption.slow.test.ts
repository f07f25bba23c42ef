import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { latch } from "../support/cases.ts";
import { byTrial, isJudge, judges, numbered, promptsOf, RUBRIC, scripted, trialOf } from "../support/scripted.ts";
import { chunk, failure } from "../support/stand-in.ts";
import { catalog, PROGRAM, pingTasks } from "../support/workspace.ts";

const NEEDS_POSIX = { skip: process.platform === "win32" && "needs POSIX signals and ulimit" };

/** Whole numbers under `limit`, by the Park-Miller generator. */
function seeded(seed) {
  let state = seed;
  return (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
}

/** Sends a signal once `moment` has come, and waits until the program has taken it in. */
async function interrupt({ child, output, ended }, moment, signal = "SIGINT") {
  const endedEarly = ended.then(() => assert.fail(`ended early\n${output.stderr}`));
  await Promise.race([moment, endedEarly]);
  child.kill(signal);
  while (!output.stderr.includes("in flight")) await Promise.race([once(child.stderr, "data"), endedEarly]);
}

for (const [seed, flags] of [
  [20261, []],
  [77003, ["--no-cache"]],
]) {
  const title = `kill -9, also of resumed runs, repeats at most the calls in flight ${flags}`.trim();
  test(title, NEEDS_POSIX, async (t) => {
    const [random, kills, concurrency] = [seeded(seed), 3, 3];
    const models = { ...catalog("alpha", "beta"), ...judges("judge") };
    const space = await scripted(t, { ...pingTasks(12, RUBRIC), "models.json": models });
    const recorded = {};
    let args = [...flags, "--judge", "judge", "--trials", "2", "--concurrency", String(concurrency)];
    for (let kill = 0; kill < kills; kill++) {
      const [fatal, delayMs] = [space.server.calls.length + 8 + random(16), random(8)];
      const { child, ended } = space.start(args);
      space.server.answer = (call) => {
        if (call.number === fatal) setTimeout(() => child.kill("SIGKILL"), delayMs);
        // Later calls hang, so that the run cannot finish before the signal lands.
        return call.number > fatal + 4 ? () => {} : numbered(call);
      };
      assert.equal((await ended).signal, "SIGKILL");
      const wholeLines = space.readRun("results.jsonl").split("\n").slice(0, -1);
      for (const record of wholeLines.map((line) => JSON.parse(line))) recorded[trialOf(record)] ??= record.text;
      args = ["--resume", "latest"];
    }
    space.server.answer = numbered;
    await space.run(...args);

    const records = space.records();
    assert.deepEqual([records.length, new Set(records.map(trialOf)).size], [48, 48]);
    assert.equal(new Set(records.map(({ text }) => text)).size, 48);
    assert.ok(records.every(({ passed, rubric_mean }) => passed && rubric_mean === 8));
    const final = byTrial(records, ({ text }) => text);
    assert.deepEqual({ ...final, ...recorded }, final);
    const repeated = space.server.calls.length - 2 * 48;
    assert.ok(repeated <= kills * concurrency, `${repeated} calls were repeated`);
  });
}

test("kill -9 during judging loses neither the answer nor a finished judgement", NEEDS_POSIX, async (t) => {
  const models = { ...catalog("alpha"), ...judges("judge", "judge-slow") };
  const space = await scripted(t, { ...pingTasks(1, RUBRIC), "models.json": models });
  const { child, ended } = space.start(["--judge", "judge,judge-slow", "--concurrency", "1", "--no-cache"]);
  space.server.answer = (call) => (call.number === 3 ? () => child.kill("SIGKILL") : numbered(call));
  assert.equal((await ended).signal, "SIGKILL");

  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(
    calls.map(({ model }) => model),
    [space.server.calls[2].model],
  );
  const [{ text, rubric }] = space.records();
  assert.deepEqual([text, rubric.judge.score, rubric["judge-slow"].score], ["pong 1", 8, 8]);
});

test("Ctrl-C starts no call, keeps those in flight, reports, and prints how to resume", NEEDS_POSIX, async (t) => {
  const [busy, release] = [latch(), latch()];
  const space = await scripted(t, pingTasks(6, RUBRIC), async (call) => {
    if (call.number === 3) busy.open();
    await release.opened;
    return numbered(call);
  });
  const running = space.start(["--judge", "judge", "--concurrency", "3", "--no-cache"]);
  await interrupt(running, busy.opened);
  release.open();
  const { code, stdout, stderr } = await running.ended;

  assert.deepEqual([code, space.server.calls.length], [130, 3]);
  const { spent_usd, pick, models } = space.summary();
  assert.deepEqual([spent_usd, pick, models[0].passed, models[0].errors, models[0].missing], [0.003, null, 3, 0, 3]);
  for (const report of [stdout, space.readRun("summary.md"), space.readRun("report.html")]) {
    assert.match(report, /Interrupted/);
  }

  space.deleteCache();
  const { calls } = await space.run(.../--resume \S+/.exec(stderr)[0].split(" "));
  assert.deepEqual(promptsOf(calls.filter((call) => !isJudge(call))), ["question 4", "question 5", "question 6"]);
  assert.equal(calls.filter(isJudge).length, 6);
  assert.deepEqual(
    space.records().map(({ rubric_mean }) => rubric_mean),
    Array(6).fill(8),
  );
});

test("a second signal gives up stalled calls and waiting retries, which are not failed", NEEDS_POSIX, async (t) => {
  const busy = latch();
  const replies = {
    "question 1": failure(429, "slow down", { "retry-after": "100" }),
    "question 2": "pong",
    "question 3": { chunks: [chunk({ content: "pong" })], ending: "stall" },
    "question 4": () => {},
  };
  const space = await scripted(t, pingTasks(5), ({ prompt }) => {
    if (space.server.calls.length === 4) busy.open();
    return replies[prompt];
  });
  const running = space.start(["--concurrency", "3"]);
  await interrupt(running, busy.opened, "SIGTERM");
  await sleep(300); // Signals that come together are one key press, relayed by npm.
  running.child.kill("SIGINT");
  assert.equal((await running.ended).code, 130);
  assert.deepEqual([space.server.calls.length, space.records().map(({ task }) => task)], [4, ["t02"]]);

  space.server.answer = numbered;
  const { calls } = await space.run("--resume", "latest");
  assert.deepEqual(promptsOf(calls), ["question 1", "question 3", "question 4", "question 5"]);
});

test("a full disk", NEEDS_POSIX, async (t) => {
  const space = await scripted(t, pingTasks(30), ({ number }) => `pong ${number} ${"x".repeat(8000)}`);
  // No file may pass 32 or 64 kB, by the shell's block size: at most 8 answers.
  const command = ["sh", "-c", 'ulimit -f 64 && exec "$@"', "sh", process.execPath, PROGRAM];
  const full = await space.exits(3, ["--concurrency", "2", "--json"], { command });
  const kept = space.records();

  await t.test("stops the spending with a clear message", () => {
    assert.match(full.stderr, /cannot write to runs\/.*Free some space/);
    assert.ok(kept.length > 0 && full.calls.length <= kept.length + 3, `${full.calls.length} calls`);
  });
  await t.test("does not hide the cost of answers that could not be recorded", () => {
    assert.equal(JSON.parse(full.stdout).spent_usd, full.calls.length / 1000);
  });
  await t.test("leaves a run that can be resumed", async () => {
    const { calls } = await space.run("--resume", "latest");
    assert.ok(calls.length <= 30 - kept.length);
    assert.deepEqual([space.records().length, space.summary().models[0].passed], [30, 30]);
  });
});

test("runs/ or a cache that cannot be written to is refused before any call", async (t) => {
  for (const blocked of ["runs", "runs/.cache"]) {
    const space = await scripted(t, { ...pingTasks(1), [blocked]: "a file where a folder should be" });
    const { calls, stderr } = await space.exits(2);
    assert.equal(calls.length, 0);
    assert.match(stderr, /cannot (write to|read) runs\//);
  }
});

test("a terminal that closes loses no call in flight", NEEDS_POSIX, async (t) => {
  const space = await scripted(t, pingTasks(3));
  const { child, output, ended } = space.start(["--concurrency", "1"]);
  space.server.answer = async () => {
    child.kill("SIGHUP");
    while (!output.stderr.includes("Interrupted")) await once(child.stderr, "data");
    return "pong";
  };
  await ended;
  assert.deepEqual([space.server.calls.length, space.summary().models[0].passed], [1, 1]);
});
