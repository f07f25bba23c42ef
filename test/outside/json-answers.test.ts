import assert from "node:assert/strict";
import { test } from "node:test";
import { unique } from "radashi";
import { outside } from "../support/outside.ts";
import { scripted } from "../support/scripted.ts";
import { catalog, readJsonLines } from "../support/workspace.ts";

test("the ranking shows that o1-mini loses its points to invalid JSON, and Claude to wrong answers", async (t) => {
  const answers = readJsonLines(outside("json-answers", "math.jsonl"));
  const rows = unique(answers, ({ problem }) => problem).map(({ problem, answer }) => ({
    problem,
    expected: { answer },
  }));
  const files = {
    "models.json": catalog("o1", "claude", "gpt"),
    "rows.json": rows,
    "tasks/math.json": { dataset: "../rows.json", prompt: "{{ problem }}", checker: { type: "json_fields" } },
  };
  const replyTo = (call) =>
    answers.find(({ model, problem }) => problem === call.prompt && model.startsWith(/\/(\w+)/.exec(call.model)[1]))
      .text;
  const space = await scripted(t, files, replyTo);
  const { stdout } = await space.exits(3, ["--retries", "0"]); // One reply is empty.
  const { o1, claude } = Object.fromEntries(space.summary().models.map((model) => [model.name, model]));
  // Python's json module refuses 88 of o1-mini's replies and 5 of Claude's. A pattern finds the right answer in each.
  assert.deepEqual(o1.failed_by, { wrong: 1, unreadable: 88, cut_off: 0, refused: 0, error: 1 });
  assert.deepEqual(claude.failed_by, { wrong: 26, unreadable: 5, cut_off: 0, refused: 0, error: 0 });
  assert.deepEqual([o1.repairable, claude.repairable], [88, 5]);
  assert.match(stdout, /\n +o1 .* 88 unreadable \(88 right but invalid JSON\), 1 wrong/);
});
