/** Runs that a script made, on a board. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { team } from "../../../support/board.ts";
import { LIBRARY_URL } from "../../../support/workspace.ts";

test("a variant that was given to the library is a model, in a clone too, and its text stays private", async (t) => {
  const script = `import { run } from "${LIBRARY_URL}";
    await run({ models: ["alpha"], variants: [{ name: "terse", system: "SECRET system" }] });`;
  const space = await team(t, { "script.mjs": script });
  await space.exits(0, ["script.mjs"], { command: [process.execPath] });
  const { files, scores } = await space.publish();
  assert.deepEqual(scores, { "alpha@terse": "2/3" });
  assert.doesNotMatch(JSON.stringify(files), /SECRET/);
  assert.deepEqual((await (await space.clone()).publish()).files, files);
});
