import assert from "node:assert/strict";
import test from "node:test";
import { readDataset } from "../../plugins/lib/tables/rows.ts";
import { outside } from "../support/outside.ts";

test("a workbook with comments, as Excel saves it, opens", async () => {
  const reading = { wanted: new Set(["q"]), columns: ["q"], sheet: "Sheet2", notify: assert.fail };
  const { rows } = await readDataset(outside("workbooks", "comments.xlsx"), reading);
  assert.deepEqual(
    rows.map(({ value }) => value.q),
    ["Blah blah blah"],
  );
});
