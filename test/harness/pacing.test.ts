import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { latch, play } from "../support/cases.ts";
import { failure, standIn } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

const callsTo = (server, handle) => server.calls.filter(({ model }) => model === `acme/${handle}-1`);

test("a retry waits as long as the server asks, and the wait is not latency", async (t) => {
  const waiting = (fault) => ({ replies: [fault, "pong"] });
  const cases = {
    "Retry-After on 429": waiting(failure(429, "wait", { "retry-after": "1" })),
    "Retry-After on 503": waiting(failure(503, "wait", { "retry-after": "1" })),
    "Retry-After as a date": waiting((response) =>
      response.writeHead(429, { "retry-after": new Date(Date.now() + 2000).toUTCString() }).end(),
    ),
    "availability.retry_after": waiting({
      status: 503,
      body: { error: { message: "wait", availability: { retryable: true, retry_after: 1 } } },
    }),
  };
  const { callsFor, recordOf, endedAtMs } = await play(t, cases);
  for (const name of Object.keys(cases)) {
    const [first, second] = callsFor(name).map(({ atMs }) => atMs);
    assert.ok(second - first >= 990, `${name}: retried after ${second - first} ms`);
    // However slow the machine, the second attempt lies between the wait's end and the program's.
    const { status, latency_s, wall_clock_s } = recordOf(name);
    assert.equal(status, "pass");
    assert.ok(Math.max(latency_s, wall_clock_s) * 1000 <= endedAtMs - first - 990, name);
  }
});

test("a spent quota stops that model with the reason, and the run can be resumed", async (t) => {
  const spent = failure(429, "daily quota", { "retry-after": "86400" });
  const server = await standIn(t, ({ model }) => (model === "acme/alpha-1" ? spent : "pong"));
  const space = workspace({ "models.json": catalog("alpha", "beta"), ...pingTasks(4) }, server);
  const { code, stderr } = await space.cli("--concurrency", "1", "--no-cache");
  assert.equal(code, 3);
  assert.deepEqual([callsTo(server, "alpha").length, callsTo(server, "beta").length], [1, 4]);
  for (const text of [stderr, space.readRun("summary.md")]) assert.match(text, /alpha.*daily quota.*86,?400/);
  assert.match(stderr, /--resume/);

  server.answer = () => "pong";
  assert.equal((await space.cli("--resume", "latest")).code, 0);
  assert.deepEqual([callsTo(server, "alpha").length, callsTo(server, "beta").length], [5, 4]);
  assert.equal(space.records().filter(({ passed }) => passed).length, 8);
});

test("--concurrency is reached and never passed, by models, judges and retries together", async (t) => {
  const full = latch();
  const held = { now: 0, most: 0 };
  const server = await standIn(t, async ({ model, number }) => {
    held.most = Math.max(held.most, ++held.now);
    if (held.now === 5) full.open();
    await full.opened;
    await sleep(10); // Time for a call too many to arrive.
    held.now--;
    if (number === 7) return failure(500);
    return model === "acme/judge-1" ? '{"scores": [8]}' : `pong ${number}`;
  });
  const tasks = pingTasks(10, { rubric: { criteria: ["Is right."] } });
  const space = workspace({ "models.json": catalog("alpha", "beta", "gamma", "judge"), ...tasks }, server);
  const { code } = await space.cli("--models", "alpha,beta,gamma", "--judge", "judge", "--concurrency", "5");
  assert.deepEqual([code, held.most, server.calls.length], [0, 5, 61]);
});

/** Runs until the model "well" has been asked every task, which it must be while the others are held up. */
async function runBeside(t, others, trouble, concurrency) {
  const finished = latch();
  const server = await standIn(t, ({ model }) => {
    if (model !== "acme/well-1") return trouble();
    if (callsTo(server, "well").length === 12) finished.open();
    return "pong";
  });
  const space = workspace({ "models.json": catalog(...others, "well"), ...pingTasks(12) }, server);
  const { child, ended } = space.start(["--concurrency", String(concurrency)]);
  // The others are held up for longer than this, so it only ends a test that has failed.
  await Promise.race([finished.opened, ended, sleep(30_000, undefined, { ref: false })]);
  child.kill("SIGKILL");
  await ended;
  assert.equal(callsTo(server, "well").length, 12);
  for (const handle of others) assert.ok(callsTo(server, handle).length > 0, `${handle} was never asked`);
}

const stall = () => ({ chunks: [], ending: "stall" });

test("a stalled model does not hold up another", (t) => runBeside(t, ["stalled"], stall, 4));

test("two stalled models do not take every slot from a third", (t) => runBeside(t, ["one", "two"], stall, 4));

test("a rate-limited model gives up its slot while it waits", (t) =>
  runBeside(t, ["limited"], () => failure(429, "wait", { "retry-after": "110" }), 1));

test("equally fast models get equal shares of slots that do not divide among them", async (t) => {
  const [handles, held] = [["a", "b", "c", "d", "e"], []];
  // The oldest call ends whenever all 8 slots are taken, until 60 have been made.
  const server = await standIn(t, async ({ number }) => {
    const own = latch();
    held.push(own);
    for (const oldest of held.splice(0, number >= 60 ? held.length : held.length - 7)) oldest.open();
    await own.opened;
    return "pong";
  });
  const space = workspace({ "models.json": catalog(...handles), ...pingTasks(20) }, server);
  assert.equal((await space.cli("--concurrency", "8")).code, 0);
  const first = { calls: server.calls.slice(0, 60) };
  // 60 / 5 = 12 each. Fixed shares of 2, 2, 2, 1 and 1 would give 15 and 7.5.
  for (const handle of handles) assert.ok(Math.abs(callsTo(first, handle).length - 12) <= 2, handle);
});
