import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import { assertFields, play } from "../support/cases.ts";
import { chunk, chunksOf, event, failure, standIn, usage } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
const ERROR = { status: "error", passed: null, text: "" };
const half = chunk({ content: "pong" });
const error = { code: 502, message: "upstream fell over" };
const availability = (status, fields) => ({
  status,
  body: { error: { message: "unavailable", availability: fields } },
});

/** Each with what its error must say. Most send the wanted word first, so that grading one would show as a pass. */
const PASSING_FAULTS = {
  "[DONE] with no finish reason": [{ chunks: [half] }, /no finish reason/],
  "a clean cut": [{ chunks: [half], ending: "cut" }, /no finish reason/],
  "a cut inside a line": [
    (response) => response.end(event(half) + event(chunk({}, "stop")).slice(0, -5)),
    /no finish reason/,
  ],
  "a reset in the stream": [{ chunks: [half], ending: "reset" }, /ECONNRESET/],
  "a reset before the headers": [(response) => response.destroy(), /ECONNRESET/],
  "a line that is not JSON": [{ chunks: [half, '{"choices": [', chunk({}, "stop")] }, /not JSON/],
  "an error chunk": [{ chunks: [half, chunk({}, "error", { error })] }, /upstream fell over/],
  "an error in the choice": [{ chunks: [half, chunk({}, "stop", {}, { error })] }, /upstream fell over/],
  "an error after the finish": [{ chunks: [half, chunk({}, "stop"), { error }] }, /upstream fell over/],
  "an error that is only a text": [{ chunks: [half, { error: "out of memory" }] }, /out of memory/],
  "a JSON error under 200": [{ body: { error } }, /upstream fell over/],
  "a web page under 200": [(response) => response.end("<html>pong</html>"), /./],
  "no body under 200": [(response) => response.end(), /./],
  "finish reason error": [{ text: "pong", finish: "error" }, /error/],
  ...Object.fromEntries(
    ["network_error", "insufficient_system_resource"].map((native) => [
      `native reason ${native}`,
      [{ text: "pong", native }, new RegExp(native)],
    ]),
  ),
  "an empty reply": ["", /empty/],
  "a reply of white space": [" \n", /empty/],
  "a reply of reasoning alone": [{ reasoning: "pong" }, /empty/],
  ...Object.fromEntries(
    [408, 429, 500, 502, 503, 504, 524, 529].map((status) => [
      `HTTP ${status}`,
      [failure(status, "try later"), new RegExp(`${status}.*try later`)],
    ]),
  ),
  "a gateway's web page": [(response) => response.writeHead(502).end("<h1>Bad Gateway</h1>"), /502.*Bad Gateway/],
  "a Retry-After that makes no sense": [failure(429, "slow down", { "retry-after": "soon" }), /slow down/],
  "a 404 that says it is retryable": [availability(404, { retryable: true }), /unavailable/],
};

test("a passing fault is retried, and the good reply is graded", async (t) => {
  const want = { status: "pass", text: "a whole pong", calls: 2, attempts: 2 };
  const { code } = await play(
    t,
    mapValues(PASSING_FAULTS, ([fault]) => ({ replies: [fault, want.text], want })),
  );
  assert.equal(code, 0);
});

test("a fault that lasts is an error: never graded and never cached", async (t) => {
  const cases = mapValues(PASSING_FAULTS, ([fault, error]) => ({
    replies: [fault],
    want: { ...ERROR, error, calls: 3, attempts: 3 },
  }));
  const { code, server, space } = await play(t, cases, { args: ["--retries", "2"] });
  assert.equal(code, 3);
  server.answer = () => "fresh";
  assert.equal((await space.cli()).code, 0);
  assert.deepEqual(
    space.records().map(({ text }) => text),
    Object.keys(cases).map(() => "fresh"),
  );
});

test("a fault that a retry cannot fix costs one call, and stops no other trial", async (t) => {
  const final = (reply, error) => ({ replies: [reply, "pong"], want: { ...ERROR, error, calls: 1 } });
  const byStatus = [400, 403, 404, 412, 413, 422].map((status) => [
    `HTTP ${status}`,
    final(failure(status, "will not do"), new RegExp(`${status}.*will not do`)),
  ]);
  const cases = {
    ...Object.fromEntries(byStatus),
    "the upstream detail is kept": final(failure(400, "Provider error", {}, { raw: "too long" }), /too long/),
    "a 503 that says it is not retryable": final(availability(503, { retryable: false }), /unavailable/),
    "a server's plain error is told once": final(
      { status: 404, body: { error: "no such model" } },
      /^HTTP 404: "?no such model"?$/,
    ),
    "a later trial": { replies: [failure(500), "pong"], want: { status: "pass" } },
  };
  assert.equal((await play(t, cases)).code, 3);
});

test("a failed attempt that was billed counts as spent", async (t) => {
  const failed = chunk({}, "error", { error });
  const cases = {
    "an empty reply, then an answer": {
      replies: [{ cost: 0.004 }, "pong"],
      want: { status: "pass", cost_usd: 0.005, spent_usd: 0.005 },
    },
    "usage that follows an error chunk": {
      replies: [{ chunks: [half, failed, { choices: [], ...usage(0.01) }] }],
      want: { status: "error", spent_usd: 0.02 },
    },
    "an unbilled failure has no cost": { replies: [failure(500)], want: { status: "error", cost_usd: null } },
  };
  assert.equal((await play(t, cases)).space.summary().spent_usd, 0.025);
});

test("a stall is ended by --timeout, wherever it comes", async (t) => {
  const stalling = (reply) => ({ replies: [reply], want: { ...ERROR, error: /timed out/, attempts: 2 } });
  const cases = {
    "before the headers": stalling(() => {}),
    "after the wanted word": stalling({ chunks: [half], ending: "stall" }),
    "behind comments that keep the line alive": stalling((response) => {
      const timer = setInterval(() => response.write(": OPENROUTER PROCESSING\n\n"), 50);
      response.on("close", () => clearInterval(timer));
    }),
    "in the body of an error": {
      replies: [(response) => response.writeHead(500).write("{")],
      want: { ...ERROR, attempts: 2 },
    },
    "after the finish, where the paid answer is kept": {
      replies: [{ chunks: chunksOf({ text: "pong" }), ending: "stall" }],
      want: { status: "pass", cost_usd: 0.001 },
    },
  };
  assert.equal((await play(t, cases, { args: ["--retries", "1", "--timeout", "1"] })).code, 3);
});

test("an endless stream costs one trial", async (t) => {
  function* forever(text) {
    while (true) yield text;
  }
  const endless = (text, status = 200) => [(response) => Readable.from(forever(text)).pipe(response.writeHead(status))];
  const filler = "pong ".repeat(10_000);
  const want = { ...ERROR, error: /limit/, calls: 1 };
  const { code } = await play(t, {
    "of text": { replies: endless(event(chunk({ content: filler }))), want },
    "of one line": { replies: endless(filler), want },
    "of comments": { replies: endless(`: ${filler}\n\n`), want },
    "of an error's body": { replies: endless(filler, 400), want: { ...ERROR, error: /^HTTP 400.{0,1100}$/, calls: 1 } },
    "and not its neighbour": { replies: ["pong"], want: { status: "pass" } },
  });
  assert.equal(code, 3);
});

test("an outage does not flatter: 3 passes and 27 errors are 10%, incomplete", async (t) => {
  const server = await standIn(t, ({ number }) => (number <= 3 ? "pong" : failure(503)));
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(30) }, server);
  const { code, stdout } = await space.cli("--retries", "0", "--bar", "0.11", "--fail-under", "0.5");
  assert.equal(code, 3, "incomplete outranks the failed gate");
  const { models, pick } = space.summary();
  assertFields(models[0], { passed: 3, errors: 27, pass_rate: 0.1, score: 0.1, incomplete: true });
  assert.equal(pick, null);
  assert.match(stdout, /\b10(\.0)?%/);
  assert.match(stdout, /incomplete/i);
});
