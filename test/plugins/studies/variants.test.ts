import assert from "node:assert/strict";
import test from "node:test";
import { scripted } from "../../support/scripted.ts";
import { pingRows } from "../../support/workspace.ts";

test("variants whose requests come out the same are named, and not compared", async (t) => {
  const files = { ...pingRows(4), "a.md": "Be brief.", "b.md": "Be brief.\n", "c.md": "Be kind." };
  const space = await scripted(t, files);
  const { stdout, calls } = await space.run("--system", "a.md,b.md,c.md");
  assert.match(stdout, /alpha@a and alpha@b sent the same requests/);
  assert.deepEqual(
    [calls.length, space.summary().variants.map(({ variant, best }) => [variant, best])],
    [8, [["c", "a"]]],
  );
});
