import assert from "node:assert/strict";
import test from "node:test";
import { echoed, refusalOf } from "../../support/input.ts";
import { jsonLines } from "../../support/results.ts";
import { failure, standIn } from "../../support/stand-in.ts";
import { catalog, workspace } from "../../support/workspace.ts";

const CASES = jsonLines({ id: "a", input: { question: "1 + 1" }, expected: 2 }, { question: "2 + 2", expected: "4" });
const HEAD = 'models: [alpha]\nprompt: "{{ question }}"\ndataset: { path: cases.jsonl }\n';

test("tourney's format runs with no catalog, its dataset beside it, and each model under each variant", async (t) => {
  const server = await standIn(t, ({ prompt }) => (prompt.startsWith("Work") ? "It is 2.0005" : "No idea"));
  const space = workspace({
    "bench/cases.jsonl": CASES,
    "bench/sums.yaml": `name: sums
models:
  - {provider: openai_compat, model: "llama3.1:8b", base_url: "${server.url}"}
defaults: {temperature: 0, max_tokens: 256, seed: 42}
prompt: {system: "End with the number.", user: "{{ question }}"}
dataset: {path: cases.jsonl}
graders: [{type: numeric, tolerance: 0.001}]
run: {concurrency: 8, retries: 3, timeout_s: 60}
variants: [{name: plain}, {name: careful, prompt: "Work step by step. {{ question }}"}]
`,
  });
  const { code, stderr } = await space.cli("run", "bench/sums.yaml");
  assert.equal(code, 0, stderr);
  assert.deepEqual(
    space
      .records()
      .map(({ model, variant, task, status }) => `${model} ${variant} ${task} ${status}`)
      .sort(),
    [
      "llama3.1:8b@careful careful sums/2 fail",
      "llama3.1:8b@careful careful sums/a pass",
      "llama3.1:8b@plain plain sums/2 fail",
      "llama3.1:8b@plain plain sums/a fail",
    ],
  );
  const { model, messages, temperature, max_tokens, seed } = server.calls.find(({ prompt }) =>
    prompt.endsWith(". 1 + 1"),
  ).body;
  assert.deepEqual([model, temperature, max_tokens, seed], ["llama3.1:8b", 0, 256, 42]);
  assert.deepEqual(messages, [
    { role: "system", content: "End with the number." },
    { role: "user", content: "Work step by step. 1 + 1" },
  ]);
});

test("parameters merge defaults < model < variant < row, and a variant's system replaces the file's", async (t) => {
  const files = {
    "models.json": { alpha: { model: "acme/alpha-1", enabled: false, sampling: { seed: 2, temperature: 0.2 } } },
    "cases.jsonl": jsonLines({ question: "own", params: { temperature: 0.4 } }, { question: "bare" }),
    "b.yml": `models: [alpha]
dataset: cases.jsonl
prompt: { system: usual, user: "{{ question }}" }
defaults: { max_tokens: 1, seed: 1, temperature: 0.1 }
variants: [{ name: hot, system: "on {{ question }}", params: { temperature: 0.3 } }, { name: plain }]
`,
  };
  const { server } = await echoed(t, files, "b.yml");
  const show = ({ prompt, body }) => [prompt, body.messages[0].content, body.max_tokens, body.seed, body.temperature];
  assert.deepEqual(server.calls.map(show).sort(), [
    ["bare", "on bare", 1, 2, 0.3],
    ["bare", "usual", 1, 2, 0.2],
    ["own", "on own", 1, 2, 0.4],
    ["own", "usual", 1, 2, 0.4],
  ]);
});

test("graders are averaged, and a trial passes at the threshold", async (t) => {
  const files = {
    "cases.jsonl": jsonLines(...["a b c d", "a b", "a"].map((question) => ({ question }))),
    "b.yaml": `${HEAD}threshold: 0.5\ngraders:\n${[..."abcd"].map((term) => `  - { type: contains, value: ${term} }\n`).join("")}`,
  };
  const { space } = await echoed(t, files, "b.yaml");
  assert.deepEqual(
    space
      .records()
      .map(({ task, score, passed }) => [task, score, passed])
      .sort(),
    [
      ["b/1", 1, true],
      ["b/2", 0.5, true],
      ["b/3", 0.25, false],
    ],
  );
});

test("a wanted value is not retyped by YAML", async (t) => {
  const graders = ["value: 007", "value: no", "value: 2024-01-05", "values: [007]", "value: [3.10]"];
  const files = {
    "cases.jsonl": jsonLines({ question: "007 no 2024-01-05 3.10" }, { question: "7 false 3.12" }),
    "b.yaml": `${HEAD}graders:\n${graders.map((wanted) => `  - { type: contains, ${wanted} }\n`).join("")}`,
  };
  const { space } = await echoed(t, files, "b.yaml");
  assert.deepEqual(
    space
      .records()
      .map(({ task, score }) => `${task} ${score}`)
      .sort(),
    ["b/1 1", "b/2 0"],
  );
});

test("the file's run settings hold until a flag overrides them", async (t) => {
  const server = await standIn(t, () => failure(500));
  const files = { "cases.jsonl": CASES, "b.yaml": `${HEAD}run: { retries: 0, trials: 2, timeout_s: 60 }\n` };
  const space = workspace({ ...files, "models.json": catalog("alpha", "beta") }, server);
  const asked = () => server.calls.splice(0).map(({ model }) => model);
  assert.equal((await space.cli("b.yaml")).code, 3);
  assert.deepEqual(asked(), Array(4).fill("acme/alpha-1"));
  assert.equal(JSON.parse(space.readRun("run.json")).options.timeout, 60);
  await space.cli("b.yaml", "--trials", "1", "--models", "beta", "--tasks", "b/a");
  assert.deepEqual(asked(), ["acme/beta-1"]);
});

test("a faulty benchmark file is refused by line and cause", async (t) => {
  const server = await standIn(t);
  const space = workspace({ "models.json": catalog("alpha"), "cases.jsonl": CASES }, server);
  for (const [text, ...causes] of [
    [undefined, /^b\.yaml: does not exist/],
    [`${HEAD}name: a\nname: b\n`, /^b\.yaml:5:1: invalid YAML/],
    [HEAD.replace('"{{ question }}"', "{{ question }}"), /^b\.yaml:2:.*needs quotes/],
    [
      "models: [alpha]\nprompt: p\ngrader: []\nrun: { timeout: 5 }\n",
      /b\.yaml:3:.*Did you mean "graders"\?/,
      /b\.yaml:4:.*Did you mean "timeout_s"\?/,
      /"dataset" is missing/,
    ],
    [
      `models:
  - alpah
  - { model: acme/x }
  - { model: acme/x }
prompt: "{{ question }}"
dataset: cases.jsonl
graders:
  - { type: numeric }
  - { type: numerc, value: 1 }
variants: [{ name: v }, { name: v }]
`,
      /b\.yaml:2:.*Did you mean "alpha"\?/,
      /b\.yaml:4:.*"acme\/x" is there twice/,
      /b\.yaml:9:.*Did you mean "numeric"\?/,
      /two variants have the same name/,
    ],
    [`${HEAD}variants:\n  - { name: v, prompt: "{{ qestion }}" }\n`, /cases\.jsonl:1: b\.yaml:5:.*"qestion"/],
  ]) {
    if (text) space.write({ "b.yaml": text });
    const stderr = await refusalOf(space, server, ["run", "b.yaml"]);
    for (const cause of causes) assert.match(stderr, cause);
  }
});
