import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { scripted } from "../../support/scripted.ts";
import { numberOf, OWN_PROCESS, pingRows, readJsonLines } from "../../support/workspace.ts";

const BLOCK_S = 0.5;
const BLOCK = `Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${BLOCK_S * 1000})`;

/** The latencies in the records and in the cache, of six calls that take under a tenth of a second. */
async function latencies(t, body) {
  const files = {
    ...pingRows(6, { checker: { type: "own" } }),
    "own.mjs": `let checks = 0; export const checkers = { own: async () => { ${body}; return true; } };`,
  };
  const space = await scripted(t, files, (call) => sleep(15 * numberOf(call), "pong"));
  await space.exits(0, ["--plugin", "own.mjs", "--concurrency", "3"], OWN_PROCESS);
  const cached = readJsonLines(space.at("runs/.cache", `${space.runs()[0]}.jsonl`));
  return [...space.records(), ...cached].flatMap(({ wall_clock_s, latency_s }) => [wall_clock_s, latency_s]);
}

for (const [name, body] of [
  ["at once", BLOCK],
  ["after a wait", `await new Promise((done) => setTimeout(done, 20)); ${BLOCK}`],
]) {
  test(`a checker that blocks ${name} is in no call's latency`, async (t) => {
    const times = await latencies(t, body);
    assert.ok(times.length === 24 && times.every((time) => time > 0 && time < BLOCK_S), String(times));
  });
}

test("where a checker blocks with no warning, a latency is right or unknown", async (t) => {
  const times = await latencies(t, `if (++checks === 4) ${BLOCK}`);
  assert.ok(
    times.every((time) => time === null || time < BLOCK_S),
    String(times),
  );
});
