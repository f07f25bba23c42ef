import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { outside } from "../support/outside.ts";
import { standIn } from "../support/stand-in.ts";
import { readJsonLines, workspace } from "../support/workspace.ts";

const PUBLISHED = { "6b_finetuning": 89, "6b_verification": 156, "175b_finetuning": 146, "175b_verification": 224 };

test("a benchmark file over GSM8K agrees with all 1,600 of OpenAI's labels", async (t) => {
  const ids = new Map(readJsonLines(outside("gsm8k/cases.jsonl")).map(({ id, input }) => [input.question, id]));
  const answers = readJsonLines(outside("gsm8k/answers.jsonl"));
  const texts = new Map(answers.map(({ id, model, text }) => [`${model} ${id}`, text]));
  const server = await standIn(t, ({ model, prompt }) => texts.get(`${model} ${ids.get(prompt)}`) ?? "unknown prompt");
  const models = Object.keys(PUBLISHED).map(
    (model) => `  - {provider: openai_compat, model: ${model}, base_url: "${server.url}"}`,
  );
  const space = workspace({
    "cases.jsonl": fs.readFileSync(outside("gsm8k/cases.jsonl")),
    "benchmark.yaml": `name: gsm8k
models:
${models.join("\n")}
defaults: {temperature: 0, max_tokens: 256, seed: 42}
prompt: {system: "End with the number.", user: "{{ question }}"}
dataset: {path: cases.jsonl}
graders: [{type: numeric, tolerance: 0.001}]
run: {concurrency: 8, retries: 3, timeout_s: 60}
`,
  });
  const { code, stdout, stderr } = await space.cli("run", "benchmark.yaml", "--json");
  assert.equal(code, 0, stderr);
  assert.equal(server.calls.length, 1600);
  assert.deepEqual(
    space
      .records()
      .map(({ task, model, passed }) => `${task} ${model} ${passed}`)
      .sort(),
    answers.map(({ id, model, is_correct }) => `gsm8k/${id} ${model} ${is_correct}`).sort(),
  );
  assert.deepEqual(Object.fromEntries(JSON.parse(stdout).models.map(({ name, passed }) => [name, passed])), PUBLISHED);
});
