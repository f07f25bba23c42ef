import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { assertFields } from "../support/cases.ts";
import { chunk, failure, standIn } from "../support/stand-in.ts";
import { catalog, workspace } from "../support/workspace.ts";

const [TRIALS, ATTEMPTS, SEED] = [5000, 3, "soak-1"];

/** Drawn from the trial and the attempt, so that the order in which calls arrive changes nothing. */
const draw = (...about) =>
  createHash("sha256")
    .update([SEED, ...about].join())
    .digest()
    .readUInt32BE() /
  2 ** 32;

// Every fault that can holds the wanted word, so that grading one would show as a pass.
const half = chunk({ content: "pong, but only half" });
const error = { code: 502, message: "pong" };
const FAULTS = {
  cut: { chunks: [half], ending: "cut" },
  reset: { chunks: [half], ending: "reset" },
  stall: { chunks: [half], ending: "stall" },
  noFinish: { chunks: [half] },
  noHeaders: (response) => response.destroy(),
  badLine: { chunks: [half, "{", chunk({}, "stop")] },
  errorChunk: { chunks: [half, chunk({}, "error", { error })] },
  errorInChoice: { chunks: [half, chunk({}, "stop", {}, { error })] },
  errorUnder200: { body: { error } },
  empty: { cost: null },
  rateLimit: failure(429, "pong", { "retry-after": "0" }),
  serverError: failure(500, "pong"),
  overloaded: failure(529, "pong"),
};
const KINDS = Object.keys(FAULTS);
const faultAt = (row, attempt) =>
  draw("whether", row, attempt) < 0.2 ? KINDS[Math.floor(draw("which", row, attempt) * KINDS.length)] : undefined;

/** A row's whole reply, and the record it must give. */
function outcomeOf(row) {
  const [right, wrong] = [`pong ${row}`, `miss ${row}`];
  const rare = [
    [{ text: wrong }, { status: "fail", truncated: false }],
    [
      { text: right, finish: "length" },
      { status: "pass", truncated: true },
    ],
    [
      { text: "", reasoning: right, finish: "length" },
      { status: "fail", truncated: true },
    ],
    [
      { text: right, finish: "content_filter" },
      { status: "refused", passed: null },
    ],
  ];
  const [reply, want] = rare[row % 20] ?? [{ text: right }, { status: "pass", truncated: false }];
  return { reply, want: { ...want, text: reply.text } };
}

test("5,000 trials with a fifth of the calls faulted: each is recorded once, and no fault is scored", async (t) => {
  const rows = Array.from({ length: TRIALS }, (_, row) => row);
  const asked = rows.map(() => 0);
  const met = new Set();
  const server = await standIn(t, ({ prompt: row }) => {
    const fault = faultAt(row, ++asked[row]);
    if (fault) met.add(fault);
    return fault ? FAULTS[fault] : outcomeOf(row).reply;
  });
  const files = {
    "models.json": catalog("alpha"),
    "tasks/soak.json": { dataset: "rows.jsonl", prompt: "{{ n }}", checker: { type: "contains", value: "pong" } },
    "tasks/rows.jsonl": rows.map((row) => JSON.stringify({ id: `r${row}`, n: row })).join("\n"),
  };
  const space = workspace(files, server);
  const { code, stderr } = await space.cli("--concurrency", "200", "--retries", `${ATTEMPTS - 1}`, "--timeout", "2");
  assert.equal(code, 3, stderr);
  assert.doesNotMatch(stderr, /Warning/);
  assert.deepEqual([...met].sort(), KINDS.toSorted());

  const rowOf = ({ task }) => Number(task.replace("soak/r", ""));
  const readRecords = () => {
    const records = space.records().sort((a, b) => rowOf(a) - rowOf(b));
    assert.deepEqual(records.map(rowOf), rows);
    return records;
  };
  // A busy machine can time a good reply out. That may add an attempt or an error, but never a wrong record.
  const records = readRecords();
  for (const [row, record] of records.entries()) {
    const isDoomed = [1, 2, 3].every((attempt) => faultAt(row, attempt));
    const failed = { status: "error", passed: null, text: "", attempts: ATTEMPTS };
    assertFields(record, isDoomed || record.status === "error" ? failed : outcomeOf(row).want);
    assert.ok(asked[row] <= record.attempts, `row ${row} made a call that its record does not count`);
  }
  const counted = (wanted) => records.filter(({ status }) => status === wanted).length;
  const [passed, errors] = [counted("pass"), counted("error")];
  assert.ok(errors < TRIALS / 10, `${errors} errors, where 0.2³ of the trials is 40`);
  const { models, spent_usd } = space.summary();
  assertFields(models[0], { trials: TRIALS, passed, errors, failed: counted("fail"), refusals: counted("refused") });
  assert.ok(Math.abs(models[0].pass_rate - passed / TRIALS) < 1e-9);
  assert.equal(spent_usd, records.filter(({ cost_usd }) => cost_usd === 0.001).length / 1000);

  await t.test("a second run asks for exactly the trials that were errors", async () => {
    const before = server.calls.length;
    server.answer = ({ prompt: row }) => outcomeOf(row).reply;
    assert.equal((await space.cli()).code, 0);
    assert.equal(server.calls.length - before, errors);
    for (const [row, record] of readRecords().entries()) assertFields(record, outcomeOf(row).want);
  });
});
