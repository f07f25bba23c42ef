import assert from "node:assert/strict";
import { test } from "node:test";
import { check } from "../support/checking.ts";
import { outside } from "../support/outside.ts";
import { readJsonLines } from "../support/workspace.ts";

/** By line: answers such as "The answer is (C) and (F).", of which MMLU-Pro's pattern keeps only the first letter. */
const SEVERAL = { 112: "C,F", 255: "A,B,C,D,E,F,G", 352: "G,I" };

test("choice reads MMLU-Pro's letter in all 500 answers, and the further letters that three of them give", async () => {
  const answers = readJsonLines(outside("mmlu-pro/answers.jsonl"));
  assert.equal(answers.length, 500);
  const wrong = [];
  for (const [index, { output, letter }] of answers.entries()) {
    const { read, passed, check_detail } = await check({ type: "choice", value: letter }, output);
    const several = SEVERAL[index + 1];
    const agrees = read?.[0] === letter && (several ? read === several && !passed : passed);
    if (!agrees) wrong.push(`line ${index + 1}: ${check_detail}`);
  }
  assert.deepEqual(wrong, []);
});
