import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { FullReply } from "../../plugins/providers/dialects.ts";
import { assertFields, play } from "../support/cases.ts";
import { chunk, event, usage } from "../support/stand-in.ts";

const SEED = 20260801;

function split(whole, cuts) {
  const places = [0, ...cuts.map((cut) => cut % (whole.length + 1)).sort((a, b) => a - b), whole.length];
  return places.slice(1).map((end, index) => whole.slice(places[index], end));
}

const awkward = ["a", " ", "\n", "\r\n", "é", "語", "😀", "\u2028", '"', "\\", "data: [DONE]", ": ", "<think>", "<"];
const words = fc.array(fc.constantFrom(...awkward), { maxLength: 8 }).map((parts) => `w${parts.join("")}w`);
const cuts = (maxLength) => fc.array(fc.nat(100_000), { maxLength, size: "max" });
const replies = fc.record({
  text: words,
  reasoning: words,
  inTags: fc.boolean(),
  calls: fc.array(fc.record({ name: fc.constantFrom("lookup", "book"), arguments: fc.record({ q: words }) }), {
    maxLength: 3,
  }),
  textCuts: cuts(12),
  byteCuts: cuts(200),
  lineEnd: fc.constantFrom("\n", "\r\n"),
});

/** Texts are cut anywhere, even inside a tag or a surrogate pair, and the calls' fragments take turns. */
function chunksFor({ text, reasoning, inTags, calls, textCuts }) {
  const content = inTags ? `<think>${reasoning}</think>\n${text}` : text;
  const fragments = calls.map((call) => split(JSON.stringify(call.arguments), textCuts));
  const deltas = [
    ...split(inTags ? "" : reasoning, textCuts).map((part) => ({ reasoning: part })),
    ...split(content, textCuts).map((part) => ({ content: part })),
    ...calls.map(({ name }, index) => ({ tool_calls: [{ index, id: `id-${index}`, function: { name } }] })),
    ...(fragments[0] ?? []).flatMap((_, turn) =>
      fragments.map((parts, index) => ({ tool_calls: [{ index, function: { arguments: parts[turn] } }] })),
    ),
  ];
  return [...deltas.map((delta) => chunk(delta)), chunk({}, "stop"), { choices: [], ...usage(0.001) }];
}

const answerFor = ({ text, reasoning, calls }) => ({
  text,
  reasoning,
  tool_calls: JSON.parse(JSON.stringify(calls)), // fast-check makes some objects with no prototype.
  cost_usd: 0.001,
});

/** Each chunk comes a second after the one before. */
function fold(chunks) {
  const reply = new FullReply();
  for (const [second, each] of chunks.entries()) reply.add(each, second);
  return reply.conclude(chunks.length);
}

test("any split into chunks gives the same answer", () => {
  const property = fc.property(replies, (reply) => assertFields(fold(chunksFor(reply)), answerFor(reply)));
  fc.assert(property, { seed: SEED, numRuns: 500 });
});

test("a stream that ends anywhere before its finish reason gives no answer", () => {
  const property = fc.property(replies, fc.nat(), (reply, place) => {
    const chunks = chunksFor(reply);
    assert.throws(() => fold(chunks.slice(0, place % (chunks.length - 1))), /no finish reason/);
  });
  fc.assert(property, { seed: SEED, numRuns: 300 });
});

test("any split into bytes gives the same answer", async (t) => {
  const samples = fc.sample(replies, { seed: SEED, numRuns: 60 });
  const cases = samples.map((reply, index) => {
    const events = [...chunksFor(reply), "[DONE]"].map(event).join(": OPENROUTER PROCESSING\n\n");
    const bytes = Buffer.from(events.replaceAll("\n", reply.lineEnd));
    // Each write is an HTTP chunk, which the caller reads on its own. One cut always falls inside a character.
    const send = (response) => {
      const inCharacter = bytes.findIndex((byte) => byte > 127) + 1;
      for (const part of split(bytes, [...reply.byteCuts, inCharacter])) response.write(part);
      response.end();
    };
    return [`sample ${index}`, { replies: [send] }];
  });
  const { recordOf } = await play(t, Object.fromEntries(cases), { args: ["--retries", "0"] });
  for (const [index, reply] of samples.entries()) assertFields(recordOf(`sample ${index}`), answerFor(reply));
});

test("the first answer token is the first after all reasoning", () => {
  const contents = (...parts) => parts.map((content) => ({ content }));
  const cases = [
    [contents("", "po", "ng"), 1],
    [[{ reasoning: "a" }, { reasoning: "b" }, ...contents("po", "ng")], 2],
    [contents("<thi", "nk>a", "</think", ">", "\n\n", "po", "ng"), 5],
    [contents("<think>a", "</think>po", "ng"), 1],
    [[{ reasoning: "a" }, { tool_calls: [{ index: 0, function: { name: "lookup" } }] }], 1],
    [[{ reasoning: "a" }], null],
  ];
  for (const [deltas, second] of cases) {
    const { latency_s } = fold([...deltas.map((delta) => chunk(delta)), chunk({}, "length")]);
    assert.equal(latency_s, second, JSON.stringify(deltas));
  }
});

test("the limit on an answer's size counts every field that can grow", () => {
  const text = "x".repeat(100_000);
  const deltas = [
    { content: text },
    { reasoning: text },
    { refusal: text },
    { tool_calls: [{ index: 0, function: { name: "lookup", arguments: text } }] },
    { reasoning_details: [{ type: "reasoning.text", index: 0, text }] },
  ];
  for (const delta of deltas) {
    const chunks = [...Array(21).fill(chunk(delta)), chunk({}, "length")];
    assert.throws(() => fold(chunks), /limit of 2,000,000 characters/, Object.keys(delta)[0]);
  }
});
