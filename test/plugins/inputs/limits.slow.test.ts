import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import test from "node:test";
import { gzipSync } from "node:zlib";
import { strToU8, unzipSync, zipSync } from "fflate";
import { assertFaults, datasetTask, refusalOf } from "../../support/input.ts";
import { scripted } from "../../support/scripted.ts";
import { xlsx } from "../../support/sheets.ts";
import { standIn } from "../../support/stand-in.ts";
import { catalog, OWN_PROCESS, PROGRAM, pingTasks, workspace } from "../../support/workspace.ts";

const MB = 1024 * 1024;
const SHEET = "xl/worksheets/sheet0.xml";

/** Under a heap too small for what is refused. `sizes` stretches files with holes, which take no disk. */
async function refusedInSmallHeap(t, files, { sizes = {}, args = [] } = {}) {
  const space = await scripted(t, files);
  for (const [name, size] of Object.entries(sizes)) fs.truncateSync(space.at(name), size);
  return refusalOf(space, space.server, args, { command: [process.execPath, "--max-old-space-size=256", PROGRAM] });
}

/** A workbook whose one sheet is this XML. */
const withSheet = (xml) => Buffer.from(zipSync({ [SHEET]: strToU8(xml), ...withoutSheet }, { level: 1 }));
const { [SHEET]: _, ...withoutSheet } = unzipSync(xlsx({ Rows: [] }));

/** Five gigabytes in five megabytes, as gzip reads one member after another. */
const GIGABYTES = Buffer.concat(Array(500).fill(gzipSync(Buffer.alloc(10 * MB, "\n"))));

test("a packed dataset is refused by its unpacked size, its rows or its cells", async (t) => {
  const large = withSheet(" ".repeat(100 * MB + 1));
  const understated = Buffer.from(large);
  understated.writeUInt32LE(1000, understated.lastIndexOf(SHEET) - 22); // Its size in the archive's directory.
  const stderr = await refusedInSmallHeap(t, {
    ...datasetTask("bytes", "jsonl.gz", GIGABYTES),
    ...datasetTask("rows", "csv.gz", gzipSync("q\n".repeat(4_000_000))),
    ...datasetTask("inner", "json", `{"rows": [${'{"q":1},'.repeat(2_000_000)}{"q":1}]}`),
    ...datasetTask("large", "xlsx", large),
    ...datasetTask("understated", "xlsx", understated),
    ...datasetTask(
      "cells",
      "xlsx",
      withSheet(`<worksheet><sheetData><row>${"<c/>".repeat(500_001)}</row></sheetData></worksheet>`),
    ),
    ...datasetTask("elements", "xlsx", withSheet("<a/>".repeat(20_000_000))),
  });
  assertFaults(stderr, {
    bytes: [/unpacks to more than the limit of 100 MB/],
    rows: [/limit of 250,000 rows/],
    inner: [/limit of 250,000 rows/],
    large: [/unpacks to more than the limit of 100 MB/],
    understated: [/cannot be read as a workbook|has no rows/],
    cells: [/limit of 500,000 cells/],
    elements: [/limit of 500,000 cells/],
  });
});

test("a log is refused by its size, packed or not, and by its lines", async (t) => {
  for (const [name, content, cause, size] of [
    ["a.jsonl", "", /larger than the limit of 100 MB/, 5000 * MB],
    ["b.jsonl.gz", GIGABYTES, /unpacks to more than the limit of 100 MB/],
    ["c.jsonl", "{}\n".repeat(250_001), /limit of 250,000 rows/],
  ]) {
    const sizes = size ? { [name]: size } : {};
    assert.match(await refusedInSmallHeap(t, { [name]: content }, { sizes, args: ["import", name] }), cause);
  }
});

test("a prompt file or an attachment past its limit is refused", async (t) => {
  const files = {
    ...{ "a.md": "a", "a.pdf": "%PDF-", "b.pdf": "%PDF-", "a.txt": "a" },
    "tasks/prompt.json": { prompt: { file: "a.md" } },
    "tasks/pdf.json": { prompt: "p", files: ["a.pdf"] },
    "tasks/text.json": { prompt: "p", files: ["a.txt"] },
    "tasks/many.json": { prompt: "p", files: Array(6).fill("b.pdf") },
  };
  const sizes = { "a.md": 10 * MB + 1, "a.pdf": 5000 * MB, "a.txt": 10 * MB + 1, "b.pdf": 20 * MB };
  assertFaults(await refusedInSmallHeap(t, files, { sizes }), {
    prompt: [/limit of 10 MB/],
    pdf: [/limit of 20 MB/],
    text: [/limit of 10 MB/],
    many: [/together pass the limit of 100 MB/],
  });
});

test("a 2 MB image and 300 trials fit a 256 MB heap, and the image is not stored per trial", async (t) => {
  const bytes = Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), randomBytes(2 * MB)]);
  const url = `data:image/png;base64,${bytes.toString("base64")}`;
  const server = await standIn(t, ({ body }) => {
    const [{ content }] = body.messages.splice(0); // Or the stand-in would hold 800 MB.
    return content[1].image_url.url === url ? "pong" : "another image";
  });
  const files = { "models.json": catalog("alpha"), ...pingTasks(1, { images: ["big.png"] }), "tasks/big.png": bytes };
  const space = workspace(files, server);
  const env = { NODE_OPTIONS: "--max-old-space-size=256" };
  const { code, stderr } = await space.cli("--trials", "300", { ...OWN_PROCESS, env });
  assert.equal(code, 0, stderr);
  assert.equal(space.summary().models[0].passed, 300);
  assert.match(space.readRun("report.html"), /<\/html>\s*$/);
  // One copy as a file, one in base64 in the self-contained page, and the records.
  const sizes = fs
    .readdirSync(space.at("runs"), { recursive: true })
    .map((name) => fs.statSync(space.at("runs", name)).size);
  const stored = sizes.reduce((total, size) => total + size);
  assert.ok(stored < 3.5 * bytes.length, `${stored} bytes`);
});
