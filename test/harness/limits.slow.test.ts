import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { assertFaults, datasetTask, refusalOf } from "../support/input.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, OWN_PROCESS, pingTasks, workspace } from "../support/workspace.ts";

const MB = 1024 * 1024;

/** Under a heap too small for what is refused. `sizes` stretches files with holes, which take no disk. */
async function refusedInSmallHeap(t, files, { sizes = {}, args = [], heap = 256 } = {}) {
  const server = await standIn(t);
  const space = workspace({ "models.json": catalog("alpha"), ...files }, server);
  for (const [name, size] of Object.entries(sizes)) fs.truncateSync(space.at(name), size);
  return refusalOf(space, server, args, { ...OWN_PROCESS, env: { NODE_OPTIONS: `--max-old-space-size=${heap}` } });
}

/** As text, since JSON.stringify cannot go as deep. */
const nested = (depth, fields = "") =>
  `{${fields} "prompt": "p", "checker": ${'{"type": "all", "checks": ['.repeat(depth - 1)}` +
  `{"type": "contains", "value": "p"}${"]}".repeat(depth - 1)}}`;

test("a file past its size limit is refused unread", async (t) => {
  const files = {
    ...{ "tasks/task.json": "", "tasks/huge.json": "", "tasks/image.png": "" },
    "tasks/look.json": { prompt: "p", images: ["image.png"] },
    ...datasetTask("rows", "csv", ""),
  };
  const sizes = {
    "models.json": 10 * MB + 1,
    "tasks/task.json": 10 * MB + 1,
    "tasks/huge.json": 5000 * MB,
    "tasks/image.png": 20 * MB + 1,
    "data/rows.csv": 100 * MB + 1,
  };
  const stderr = await refusedInSmallHeap(t, files, { sizes });
  assertFaults(stderr, {
    task: [/of 10 MB/],
    huge: [/of 10 MB/],
    look: [/"image.png" .* of 20 MB/],
    rows: [/of 100 MB/],
  });
  assert.match(stderr, /^models\.json: .*limit of 10 MB/m);
});

test("a task file, an image and a checker that are exactly at their limits load", async () => {
  const space = workspace({
    "models.json": { sim: { provider: "mock" } },
    "tasks/full.json": '{"prompt": "p", "images": ["full.png"]}'.padEnd(10 * MB),
    "tasks/full.png": Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
    "tasks/deep.json": nested(20),
  });
  fs.truncateSync(space.at("tasks/full.png"), 20 * MB);
  const { code, stdout, stderr } = await space.cli("--dry-run", "--json");
  assert.equal(code, 0, stderr);
  assert.equal(JSON.parse(stdout).tasks, 2);
});

for (const [extension, rowsOf] of Object.entries({
  csv: (rows) => `q\n${"a\n".repeat(rows)}`,
  jsonl: (rows) => '{"q":1}\n'.repeat(rows),
  json: (rows) => `[${'{"q":1},'.repeat(rows - 1)}{"q":1}]`,
})) {
  test(`a .${extension} dataset of too many rows is refused, by one row or by millions`, async (t) => {
    const files = {
      ...datasetTask("one", extension, rowsOf(250_001)),
      ...datasetTask("millions", extension, rowsOf(4_000_000)),
    };
    const cause = [/limit of 250,000 rows/];
    assertFaults(await refusedInSmallHeap(t, files), { one: cause, millions: cause });
  });
}

test("a small dataset that would fill a long prompt in gigabytes of tasks is refused", async (t) => {
  const files = datasetTask("rows", "csv", `q\n${"a\n".repeat(3000)}`, { prompt: `{{ q }}${"x".repeat(MB)}` });
  assert.match(await refusedInSmallHeap(t, files, { heap: 512 }), /tasks\/rows\.json: .*limit of 300 MB/);
});

test("nesting is refused just past the limit, and at depths that would overflow the stack", async (t) => {
  const lists = (depth) => "[".repeat(depth) + "]".repeat(depth);
  const stderr = await refusedInSmallHeap(t, {
    "tasks/just.json": nested(21),
    "tasks/deep.json": nested(1000),
    "tasks/filled.json": nested(1000, '"dataset": "rows.csv",').replace('"value": "p"', '"value": "{{ q }}"'),
    "tasks/rows.csv": "q\na\n",
    "tasks/abyss.json": nested(100_000),
    ...datasetTask("row", "jsonl", `{"q": ${lists(100_000)}}`),
  });
  const cause = [/nest/];
  assertFaults(stderr, { just: [/limit of 20/], deep: cause, filled: cause, abyss: cause, row: cause });
});

test("a benchmark file whose aliases multiply is refused", async (t) => {
  const levels = Array.from({ length: 12 }, (_, at) => `l${at + 1}: &l${at + 1} [${Array(9).fill(`*l${at}`)}]\n`);
  const stderr = await refusedInSmallHeap(t, { "b.yaml": `l0: &l0 [a]\n${levels.join("")}` }, { args: ["b.yaml"] });
  assert.match(stderr, /^b\.yaml.*alias/);
});

test("tasks × models × trials past a million are refused", async (t) => {
  const files = { ...pingTasks(2), "models.json": catalog("alpha", "beta") };
  const stderr = await refusedInSmallHeap(t, files, { args: ["--trials", "250001"] });
  assert.match(stderr, /1,000,004 trials.*limit of 1,000,000/);
});
