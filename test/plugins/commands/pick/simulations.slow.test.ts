import assert from "node:assert/strict";
import { test } from "node:test";
import { averageOver, withColdCalls, withNearMisses, withRequirements } from "../../../support/simulations.ts";

for (const documents of [1, 5, 20]) {
  test(`with ${documents} shared documents and dear cold calls, a search finds the full run's pick`, () => {
    const { found } = averageOver(300, (seed) => withColdCalls(documents, seed));
    assert.ok(found >= 0.99, `${found}`);
  });
}

test("with three requirements, a search finds the full run's pick cheaply, and seldom proves a wrong one", () => {
  const figures = averageOver(200, withRequirements);
  const { found, share, isProven, isFalse } = figures;
  assert.ok(found >= 0.99 && share <= 0.15 && isProven > 0.2 && isFalse < 0.05, JSON.stringify(figures));
});

test("where every model is just under one of three bars, a search seldom proves any", () => {
  const { isFalse } = averageOver(100, withNearMisses);
  assert.ok(isFalse < 0.05, `${isFalse}`);
});
