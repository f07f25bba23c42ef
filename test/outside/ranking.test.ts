import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { byName, rounded } from "../support/results.ts";
import { workspace } from "../support/workspace.ts";

const { QUILLBENCH_DATA } = process.env;
assert.ok(QUILLBENCH_DATA, "set QUILLBENCH_DATA to the folder of outside data");

test("on Featherbench's 16 tasks, none of 13 models is proven or distinguishable from the best", async () => {
  const { stdout } = await workspace().cli(
    "show",
    path.resolve(QUILLBENCH_DATA, "featherbench/results.jsonl"),
    "--json",
  );
  const { models, tasks } = JSON.parse(stdout);
  assert.deepEqual([models.length, tasks.length], [13, 16]);
  assert.deepEqual(
    models.filter(({ behind_best, verdict }) => behind_best || verdict === "clears"),
    [],
  );
  // Textbook Wilson intervals of 16 and of 15 in 16. Each of glm's tasks has two records, which adds nothing.
  const figures = ["glm-5.2", "gpt-5.6-luna"].map((name) => rounded(byName(models)[name].ci, 3));
  assert.deepEqual(figures, [
    [0.806, 1],
    [0.717, 0.989],
  ]);
});
