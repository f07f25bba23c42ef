import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { pingTasks, readJsonLines, workspace } from "./support/workspace.ts";

// Each holds the same run: alpha passes three tasks; beta passes one, fails one and errors on one.
// Five answers and four judgements of 7 cost $0.001 each; the two equal answers to t01 share a judgement.
const FIXTURES = path.join(import.meta.dirname, "fixtures");

for (const format of fs.readdirSync(FIXTURES)) {
  const run = path.join(FIXTURES, format);

  test(`a run in ${format} gives its figures`, async () => {
    const { models, spent_usd } = JSON.parse((await workspace().cli("show", run, "--json")).stdout);
    const figures = models.map((model) => [model.name, model.passed, model.failed, model.errors, model.rubric_mean]);
    assert.deepEqual(figures, [
      ["alpha", 3, 0, 0, 7],
      ["beta", 1, 1, 1, 7],
    ]);
    assert.equal(spent_usd, 0.009);
  });

  test(`a run in ${format} loses no field`, async () => {
    const space = workspace();
    await space.cli("export", run, "--format", "jsonl", "--out", "all.jsonl");
    assert.deepEqual(readJsonLines(space.at("all.jsonl")), readJsonLines(path.join(run, "results.jsonl")));
  });

  test(`a run in ${format} is known to answer the same prompts, and is graded anew`, async () => {
    const space = workspace(pingTasks(3, { checker: { type: "contains", value: "miss" } }));
    const { changes } = JSON.parse((await space.cli("rescore", run, "--json")).stdout);
    assert.equal(changes.length, 5);
  });
}
