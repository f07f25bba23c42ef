import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { fenced } from "../support/checking.ts";
import { outside } from "../support/outside.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, readJsonLines, workspace } from "../support/workspace.ts";

const file = outside("humaneval/problems.jsonl");
const problems = new Map(readJsonLines(file).map((problem) => [problem.prompt, problem]));

/** The outcome of all 164 problems when `solve(problem)` writes the code. */
async function runHumanEval(t, solve) {
  const server = await standIn(t, ({ prompt }) => `Here you go:\n\n${fenced(solve(problems.get(prompt)))}`);
  const test_code = "from solution import *\n{{ test }}\ncheck({{ entry_point }})";
  const task = { dataset: "problems.jsonl", prompt: "{{ prompt }}", checker: { type: "python_tests", test_code } };
  const files = { "tasks/humaneval.json": task, "tasks/problems.jsonl": fs.readFileSync(file) };
  const space = workspace({ "models.json": catalog("alpha"), ...files }, server);
  const { code, stderr } = await space.cli();
  assert.equal(code, 0, stderr);
  const [{ passed, failed, errors }] = space.summary().models;
  return { counts: { passed, failed, errors }, details: space.records().map(({ check_detail }) => check_detail) };
}

test("all 164 canonical solutions pass in the sandbox", async (t) => {
  const { counts } = await runHumanEval(t, ({ prompt, canonical_solution }) => prompt + canonical_solution);
  assert.deepEqual(counts, { passed: 164, failed: 0, errors: 0 });
});

test("a stub passes none, and fails by the tests rather than by its syntax", async (t) => {
  const { counts, details } = await runHumanEval(t, ({ prompt }) => `${prompt}    pass\n`);
  assert.deepEqual(counts, { passed: 0, failed: 164, errors: 0 });
  assert.doesNotMatch(details.join("\n"), /SyntaxError|IndentationError|NameError/);
});

test("an early sys.exit(0) passes none", async (t) => {
  const { counts, details } = await runHumanEval(t, ({ prompt }) => `${prompt}    import sys; sys.exit(0)\n`);
  assert.deepEqual(counts, { passed: 0, failed: 164, errors: 0 });
  for (const detail of details) assert.match(detail, /exited before the tests finished/);
});
