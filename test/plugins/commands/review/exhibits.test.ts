import assert from "node:assert/strict";
import { test } from "node:test";
import { maskForReviewer } from "../../../../plugins/commands/review/masking.ts";
import { CHECKER, judged, questions, ruling } from "../../../support/reviewing.ts";
import { isJudge } from "../../../support/scripted.ts";

async function rowOf(t, task, reply = () => "reply") {
  const answer = (call) => (isJudge(call) ? '{"rationale": "", "verdicts": [true], "better": "tie"}' : reply(call));
  const [row] = await (await judged(t, questions(1, task), { answer })).sheet();
  return row;
}

test("a reviewer sees every turn and tool call once, with the model's own name hidden", async (t) => {
  const replies = [{ calls: [["find", { by: "acme/alpha-1" }]] }, "I am alpha.", "Done, says alpha-1."];
  const task = { tools: [{ name: "find", description: "Finds it", result: "found" }], follow_ups: ["And?"] };
  const { prompt, answer } = await rowOf(t, task, ({ number }) => replies[number - 1]);
  assert.equal(prompt, "question 1\n\n[tool offered] find: Finds it");
  assert.deepEqual(answer.split("\n\n"), [
    '[assistant]\n[tool call] find({"by":"[model]"})',
    "[tool]\nfound",
    "[assistant]\nI am [model].",
    "[user]\nAnd?",
    "[assistant]\nDone, says [model].",
  ]);
});

test("the criteria are all that a pass still depends on", async (t) => {
  const free = { type: "regex", pattern: "reply" };
  const criteriaOf = async (checker) => (await rowOf(t, { checker })).criteria;
  assert.equal(await criteriaOf({ type: "all", checks: [free, CHECKER] }), "Is right");
  assert.equal(await criteriaOf({ type: "judge", compare: true }), "Is at least as good as the reference");
  assert.match(await criteriaOf({ type: "mean", checks: [free, CHECKER] }), /^1. Passes the check .*\n2. Is right$/);
  assert.match(
    await criteriaOf({ type: "mean", threshold: 0.5, checks: [free, CHECKER] }),
    /^Meets at least 50% of: \(Passes the check {"type":"regex","pattern":"reply".*\), \(Is right\)$/,
  );
});

test("a variant's answer is shown with the prompt that it was given", async (t) => {
  const variants = ["terse", "warm"].map((name) => ({ name, system: `Be ${name}.` }));
  const benchmark = {
    models: ["alpha"],
    prompt: "{{ n }}",
    dataset: { path: "rows.csv" },
    graders: [CHECKER],
    variants,
  };
  const files = { "rows.csv": "n\n1\n", "b.yaml": benchmark };
  const answer = (call) => (isJudge(call) ? ruling(true) : "the same");
  const space = await judged(t, files, { answer, args: ["run", "b.yaml", "--judge", "judge"] });
  const prompts = (await space.sheet("--models", "alpha")).map(({ prompt }) => prompt.split("\n")[1]);
  assert.deepEqual(prompts.sort(), ["Be terse.", "Be warm."]);
});

test("an attached text is part of the prompt, as it was for the model", async (t) => {
  const files = { ...questions(1, { files: ["terms.md"] }), "tasks/terms.md": "Refunds take five days." };
  const [{ prompt }] = await (await judged(t, files)).sheet();
  assert.match(prompt, /<file name="terms.md">\nRefunds take five days.\n<\/file>/);
});

test("a model's name is hidden as people write it, and other words stay", () => {
  const masked = (model, text, task = "") => maskForReviewer(text, { name: "m1", handle: "m1", model }, task);
  const haiku = "anthropic/claude-haiku-4.5";
  assert.equal(masked(haiku, "I'm Claude Haiku 4.5, made by Anthropic."), "I'm [model], made by [model].");
  assert.equal(masked(haiku, "I’m Claude. As Claude 4.5 Haiku, I can't."), "I’m [model]. As [model], I can't.");
  assert.equal(masked("openai/gpt-5-mini", "GPT-5 mini here, built by OpenAI."), "[model] here, built by [model].");
  assert.equal(
    masked("mistralai/mistral-small-3.2", "I am Mistral, trained by Mistral AI"),
    "I am [model], trained by [model]",
  );
  const plain = "A haiku by Claude Monet. I'm 4.5 feet tall.";
  assert.equal(masked(haiku, plain), plain);
  assert.equal(masked(haiku, "Use Claude Haiku.", "Claude Haiku or Gemini?"), "Use Claude Haiku.");
});

test("the reviewer sees a tool's parameters, and that an answer was cut off", async (t) => {
  const tools = [{ name: "find", parameters: { type: "object", properties: { city: { type: "string" } } } }];
  const { prompt, answer } = await rowOf(t, { tools }, () => ({ text: "It is in", finish: "length" }));
  assert.match(prompt, /\[tool offered\] find\n.*"city"/s);
  assert.equal(answer, "It is in\n[cut off at the token limit]");
});

test("a review is of the state too, which the reviewer sees", async (t) => {
  const app = (refund) => ({
    provider: "command",
    command: [process.execPath, "app.mjs", refund],
    price: { input: 0, output: 0 },
  });
  const taskOf = (of) => ({ "tasks/a.json": { prompt: "question 1", checker: { type: "numeric", of, value: 64 } } });
  const files = {
    "models.json": { good: app("We refunded sixty-four dollars"), bad: app("Nothing was refunded") },
    "app.mjs": 'console.log(JSON.stringify({ text: "Done.", state: { refund: process.argv[2], fee: "None at all" } }))',
    ...taskOf("state.refund"),
  };
  const space = await judged(t, files, { args: ["--models", "good,bad"] });
  const rates = async () => Object.fromEntries((await space.shown()).models.map((each) => [each.name, each.pass_rate]));
  const rows = await space.sheet("--models", "good");
  assert.match(
    rows[0].answer,
    /^\[assistant\]\nDone\.\n\n\[state\]\n{\n {2}"refund": "We refunded sixty-four dollars"/,
  );
  assert.equal(rows[0].criteria, "In state.refund: Gives 64 as its answer, in any words");
  await space.fill(rows, () => true);
  assert.deepEqual(await rates(), { good: 1, bad: 0 });
  space.write(taskOf("state.fee"));
  await space.run("--models", "good,bad");
  assert.deepEqual(await rates(), { good: 0, bad: 0 });
});
