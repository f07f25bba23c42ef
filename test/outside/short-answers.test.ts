import assert from "node:assert/strict";
import { test } from "node:test";
import { extent, group, mean } from "d3-array";
import { checkAsked } from "../support/asking.ts";
import { outside } from "../support/outside.ts";
import { standIn } from "../support/stand-in.ts";
import { readJsonLines, workspace } from "../support/workspace.ts";

const ROWS = readJsonLines(outside("short-answers/triviaqa.jsonl"));
const share = (rows, holds) => mean(rows, (row) => Number(holds(row)));

test("short_answer agrees with people on TriviaQA, and a judge that rescores its guesses closes the gap", async (t) => {
  const questions = [...group(ROWS, ({ question }) => question.trim())];
  const rowsOf = new Map(questions);
  const server = await standIn(t, ({ model, prompt }) => {
    if (model !== "people") return rowsOf.get(prompt.trim()).find((row) => row.model === model).text;
    const quoted = (tag) => new RegExp(`<${tag}-(\\w+)>\\n(.*)\\n</${tag}-\\1>`, "s").exec(prompt)[2].trim();
    const row = rowsOf
      .get(quoted("task").replace("[user]\n", "").trim())
      .find(({ text }) => text.trim() === quoted("answer"));
    return JSON.stringify({ rationale: "As labelled.", verdicts: [row.correct] });
  });
  const entry = (model) => [
    model,
    { provider: "openai_compat", model, base_url: server.url, enabled: model !== "people" },
  ];
  const space = workspace({
    "models.json": Object.fromEntries([...new Set(ROWS.map(({ model }) => model)), "people"].map(entry)),
    "rows.jsonl": questions
      .map(([question, [{ aliases }]], id) => JSON.stringify({ id: `q${id}`, question, expected: aliases }))
      .join("\n"),
    "trivia.yaml":
      'models: [fid, gpt35, chatgpt, gpt4, newbing]\nprompt: "{{ question }}"\ndataset: {path: rows.jsonl}\ngraders: [{type: short_answer}]\n',
  });
  const graded = async (...args) => {
    const { code, stderr } = await space.cli(...args);
    assert.equal(code, 0, stderr);
    const rowFor = ({ task, model }) => questions[Number(/\d+$/.exec(task)[0])][1].find((row) => row.model === model);
    return space.records().map((record) => ({ ...rowFor(record), passed: record.passed }));
  };
  const agrees = ({ passed, correct }) => passed === correct;

  const guessed = await graded("run", "trivia.yaml", "--concurrency", "8");
  const offsets = [...group(guessed, ({ model }) => model).values()].map((own) =>
    mean(own, (row) => row.passed - row.correct),
  );
  const [[least, most], wronglyPassed] = [extent(offsets), share(guessed, ({ passed, correct }) => passed && !correct)];
  t.diagnostic(`agrees ${share(guessed, agrees)}, wrongly passed ${wronglyPassed}, off by ${offsets}`);
  assert.equal(guessed.length, 2000);
  assert.ok(share(guessed, agrees) >= 0.9 && wronglyPassed < 0.01 && most - least <= 0.04);

  const answered = server.calls.length;
  const ruled = await graded("rescore", "latest", "--judge", "people");
  t.diagnostic(`agrees ${share(ruled, agrees)} after ${server.calls.length - answered} calls to the judge`);
  assert.ok(server.calls.slice(answered).every(({ model }) => model === "people"));
  assert.ok(share(ruled, agrees) >= 0.97);
});

test("o1-mini loses its points on MATH to invalid JSON, and not to wrong answers", async () => {
  const rows = readJsonLines(outside("json-answers/math.jsonl")).filter(({ model }) => model.startsWith("o1-mini"));
  for (const { text, answer } of rows) {
    const { passed, unreadable, repairable } = await checkAsked({ type: "json_fields", value: { answer } }, text);
    const json = text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1);
    if (unreadable) assert.throws(() => JSON.parse(json), text);
    // The field can be seen without parsing the JSON around it.
    if (json.includes(`"answer": "${answer}"`)) assert.ok(passed || repairable, text);
  }
  assert.equal(rows.length, 100);
});
