/** Real reply bodies, replayed over HTTP and compared with what each body itself says. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { play } from "../support/cases.ts";
import { outside } from "../support/outside.ts";

const read = (name) => fs.readFileSync(outside("replies", name), "utf8");
const textOf = (content) =>
  Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");

/** A reading of a body that shares no code with the harness's. */
function readBody(file, status) {
  const body = read(file);
  const events = file.endsWith(".json")
    ? [JSON.parse(body)]
    : [...body.matchAll(/^data: ?(\{.*)$/gm)].map(([, json]) => JSON.parse(json));
  if (status !== 200) return { status: "error", error: new RegExp(`HTTP ${status}: ${events[0].error.message}`) };
  const choices = events.flatMap((event) => event.choices ?? []);
  const deltas = choices.map((choice) => choice.delta ?? choice.message);
  const calls = [];
  for (const delta of deltas) {
    for (const [position, piece] of (delta.tool_calls ?? []).entries()) {
      calls[piece.index ?? position] ??= { name: piece.function.name, arguments: "" };
      calls[piece.index ?? position].arguments += piece.function.arguments ?? "";
    }
  }
  const usage = events.map((event) => event.usage ?? event.x_groq?.usage).findLast(Boolean);
  const upstream = usage?.is_byok ? usage.cost_details.upstream_inference_cost : 0;
  const isBotched = events.some((event) => event.error?.code === "tool_use_failed");
  return {
    calls: 1,
    answered: true,
    refusal: false,
    text: deltas.map((delta) => textOf(delta.content)).join(""),
    tool_calls: calls.map((call) => ({ name: call.name, arguments: JSON.parse(call.arguments) })),
    truncated: choices.some((choice) => choice.finish_reason === "length"),
    malformed: isBotched || undefined,
    input_tokens: usage?.prompt_tokens ?? null,
    output_tokens: usage ? usage.total_tokens - usage.prompt_tokens : null,
    cost_usd: usage?.cost === undefined ? null : Number((usage.cost + upstream).toPrecision(12)),
  };
}

test("each of the 43 bodies gives the text, calls, tokens, cost and ending that it holds", async (t) => {
  const index = JSON.parse(read("index.json"));
  assert.equal(index.length, 43);
  const cases = index.map(({ file, status }) => {
    const type = file.endsWith(".json") ? "application/json" : "text/event-stream";
    const reply = (response) => response.writeHead(status, { "content-type": type }).end(read(file));
    return [file, { replies: [reply], want: readBody(file, status) }];
  });
  await play(t, Object.fromEntries(cases), { args: ["--retries", "0"], entry: { provider_order: [] } });
});
