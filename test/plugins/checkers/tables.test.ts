import assert from "node:assert/strict";
import { test } from "node:test";
import { readCsv } from "../../support/readers.ts";
import { scripted } from "../../support/scripted.ts";

const REFUSAL = { text: "No.", finish: "content_filter" };

/** A dataset of [expected, the model's reply], under a checker. */
function graded(t, checker, rows) {
  const lines = rows.map(([expected], row) => `${JSON.stringify({ row, expected })}\n`);
  const files = {
    "rows.jsonl": lines.join(""),
    "tasks/t.json": { dataset: "../rows.jsonl", prompt: "{{ row }}", checker },
  };
  return scripted(t, files, ({ prompt }) => rows[prompt][1]);
}

const TICKETS = [
  ["billing", "Billing."],
  ["billing", "**billing**"],
  ["billing", "Category: access"],
  ["access", "access"],
  ["access", "sales"],
];

test("labels get a confusion table with precision and recall, and the CSV has what was expected and read", async (t) => {
  const space = await graded(t, { type: "short_answer" }, TICKETS);
  await space.run();
  const [{ labels, counts, precision, recall }] = space.summary().confusion;
  assert.deepEqual(
    [labels, counts],
    [
      ["access", "billing"],
      [
        [1, 0, 1],
        [1, 2, 0],
      ],
    ],
  );
  assert.deepEqual(
    [precision, recall.map((share) => share.toFixed(3))],
    [
      [0.5, 1],
      ["0.500", "0.667"],
    ],
  );
  assert.match(space.readRun("summary.md"), /\| billing \| 1 \| 2 \| 0 \| 100% \| 66\.7% \|/);
  const rows = readCsv((await space.run("export", "latest", "--format", "csv")).stdout);
  assert.deepEqual(
    rows.filter(({ task }) => task === "t/3").map(({ expected, read }) => [expected, read]),
    [["billing", "access"]],
  );
});

test("a refusal lowers its label's recall, though no other answer to that task tells the label", async (t) => {
  const space = await graded(t, { type: "short_answer" }, [...TICKETS, ["access", REFUSAL]]);
  await space.run();
  assert.deepEqual(space.summary().confusion[0].counts[0], [1, 0, 2]);
});

test("answers that are all different are no labels", async (t) => {
  const space = await graded(t, { type: "short_answer" }, [
    ["Oslo", "Oslo"],
    ["Bern", "Rome"],
  ]);
  await space.run();
  assert.deepEqual(space.summary().confusion, []);
});

test("the summary counts what exact fails only for its decoration, and names short_answer", async (t) => {
  const space = await graded(t, { type: "exact" }, TICKETS);
  assert.match((await space.run()).stdout, /exact failed 2 answers only for decoration.*short_answer/);
});

test("each field has its rate, in which a refusal is wrong", async (t) => {
  const invoice = { total: 5, buyer: { name: "Ada" } };
  const replies = [invoice, { ...invoice, total: 6 }, { total: "5.00" }].map((each) => JSON.stringify(each));
  const space = await graded(
    t,
    { type: "json_fields" },
    [...replies, REFUSAL].map((reply) => [invoice, reply]),
  );
  await space.run();
  assert.deepEqual(
    space.summary().field_rates.map(({ field, rates }) => [field, rates.alpha]),
    [
      ["buyer.name", 0.5],
      ["total", 0.5],
    ],
  );
});
