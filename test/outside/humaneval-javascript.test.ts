import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { fenced } from "../support/checking.ts";
import { outside } from "../support/outside.ts";
import { scripted } from "../support/scripted.ts";
import { readJsonLines } from "../support/workspace.ts";

const file = outside("humaneval/javascript.jsonl");
const problems = new Map(readJsonLines(file).map((problem) => [problem.prompt, problem]));
const BODIES = {
  solves: ({ canonical_solution }) => canonical_solution,
  stub: () => "return undefined }",
  exits: () => "process.exit(0) }",
};

test("161 published solutions pass, and neither a stub nor an early exit passes any", async (t) => {
  const files = {
    "models.json": Object.fromEntries(Object.keys(BODIES).map((name) => [name, { model: `acme/${name}` }])),
    "tasks/js.json": {
      dataset: "js.jsonl",
      prompt: "{{ prompt }}",
      checker: { type: "js_tests", test_code: "{{ test }}" },
    },
    "tasks/js.jsonl": fs.readFileSync(file),
  };
  const answer = ({ prompt, model }) => fenced(prompt + BODIES[model.slice(5)](problems.get(prompt)), "javascript");
  const space = await scripted(t, files, answer);
  await space.run();
  const of = (name) => space.records().filter(({ model }) => model === name);
  const failed = of("solves").flatMap(({ task, status }) =>
    status === "pass" ? [] : `${task.slice(3) - 1} ${status}`,
  );
  assert.deepEqual([of("solves").length, failed.sort()], [164, ["112 fail", "155 fail", "162 fail"]]);
  for (const { status, check_detail } of of("stub"))
    assert.match(`${status} ${check_detail}`, /^fail (Assertion|Type)Error/);
  for (const { check_detail } of of("exits")) assert.match(check_detail, /exited before the tests finished/);
});
