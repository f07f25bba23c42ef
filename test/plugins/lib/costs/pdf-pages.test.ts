import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync } from "node:zlib";
import { countPages } from "../../../../plugins/lib/costs/pdf-pages.ts";
import { workspace } from "../../../support/workspace.ts";

const packed = (objects) =>
  Buffer.concat([
    Buffer.from("<< /Type /ObjStm /Filter /FlateDecode >>\nstream\n"),
    deflateSync(objects),
    Buffer.from("\nendstream"),
  ]);

for (const [name, content, pages] of [
  ["with a tree of pages", "<< /Type /Pages /Kids [2 0 R] /Count 7 >> << /Count 3 /Type/Pages >>", 7],
  ["with compressed objects", packed("<< /Count 12 /Kids [2 0 R] /Type /Pages >>"), 12],
  [
    "with an outline, and an edited page",
    "<</Type/Outlines/Count 40>> <</Type/Pages/Count 1>> <</Type/Page>> <</Type/Page>>",
    1,
  ],
  ["that cannot be read", `<< /Type /ObjStm >>\nstream\n${"x".repeat(140_000)}`, 3],
]) {
  test(`the pages of a PDF ${name}`, () => {
    assert.equal(countPages(workspace({ "a.pdf": content }).at("a.pdf")), pages);
  });
}
