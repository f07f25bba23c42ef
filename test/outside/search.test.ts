import assert from "node:assert/strict";
import { test } from "node:test";
import { replayOutcomes } from "../bench/search.ts";

test("on 41 models' real results, a search finds the pick for a small part of the cost, as its dry run says", () => {
  const { bars, average } = replayOutcomes(() => {}, 20);
  assert.ok(average.found >= 0.99 && average.share <= 0.07, JSON.stringify(average));
  for (const { bar, likely, share } of bars) assert.ok(likely < 3 * share && share < 3 * likely, `at ${bar}`);
});
