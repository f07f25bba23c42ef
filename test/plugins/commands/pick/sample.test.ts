import assert from "node:assert/strict";
import { test } from "node:test";
import { scripted } from "../../../support/scripted.ts";
import { numberOf, pingRows } from "../../../support/workspace.ts";

test("--sample is spread over the tasks, is contained in a larger one, outlives an edit, and can prove a pick", async (t) => {
  const space = await scripted(t, pingRows(200));
  const numbers = (await space.run("--sample", "20")).calls.map(numberOf).sort();
  assert.ok(numbers.length === 20 && numbers.some((number) => number <= 50) && numbers.some((number) => number > 150));
  assert.equal((await space.run("--sample", "40")).calls.length, 20);
  assert.match(
    space.summary().decision,
    /clears the 90% bar on a random sample of 40 of 200 tasks, and this is proven/,
  );
  space.write(pingRows(200, { system: "Be brief." }));
  assert.deepEqual((await space.run("--sample", "20")).calls.map(numberOf).sort(), numbers);
});
