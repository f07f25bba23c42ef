import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { NO_TASKS, team } from "../support/board.ts";
import { outside } from "../support/outside.ts";
import { readJsonLines } from "../support/workspace.ts";

const names = fs.readdirSync(outside("featherbench/tasks")).map((name) => `tasks/${name}`);
const files = Object.fromEntries(
  [...names, "models.json", "results.jsonl"].map((name) => [name, fs.readFileSync(outside("featherbench", name))]),
);

/** From the published verdicts: each model's newest answer to each of the 16 tasks. */
function publishedScores() {
  const records = readJsonLines(outside("featherbench/results.jsonl"));
  const newest = {};
  for (const { model, task, passed } of records.sort((a, b) => a.timestamp.localeCompare(b.timestamp))) {
    newest[model] = { ...newest[model], [task]: passed };
  }
  const score = (verdicts) => `${Object.values(verdicts).filter(Boolean).length}/16`;
  return Object.fromEntries(Object.entries(newest).map(([model, verdicts]) => [model, score(verdicts)]));
}

for (const way of ["leaderboard", "rescore"]) {
  test(`Featherbench's 13 models, imported by ${way}, keep their answers when one task is run again`, async (t) => {
    const space = await team(t, { ...NO_TASKS, ...files }, () => "a wrong answer", { lookUps: false });
    const expected = publishedScores();
    assert.deepEqual([Object.keys(expected).length, expected["gpt-5.6-sol"]], [13, "15/16"]);
    await space.run(way, "results.jsonl");
    assert.deepEqual((await space.publish()).scores, expected);

    for (const each of [await space.clone(), space]) {
      await each.run("--models", "gpt-5.6-sol", "--tasks", "tool-use-weather-basic", "--no-rubric");
      const { scores, summary } = await each.publish();
      assert.deepEqual([scores, summary.incomplete], [{ ...expected, "gpt-5.6-sol": "14/16" }, false]);
      assert.deepEqual((await each.publish("results.jsonl")).scores, scores);
    }
  });
}
