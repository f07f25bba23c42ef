import assert from "node:assert/strict";
import test from "node:test";
import { datasetTask, echoed, refused } from "../../../support/input.ts";
import { byTask } from "../../../support/results.ts";
import { scripted } from "../../../support/scripted.ts";

const SHORT = { checker: { type: "short_answer" } };
const rowsOf = (labels) => `q,expected\n${labels.map((label, index) => `ticket ${index},${label}`).join("\n")}\n`;

test("a few recurring values are the options, unless the task has its own", async (t) => {
  const labels = rowsOf(["billing", "Billing", "shipping", "shipping", "returns"]);
  const own = ["billing", "shipping", "returns", "other"];
  const { tasks } = await echoed(t, {
    ...datasetTask("labels", "csv", labels, SHORT),
    ...datasetTask("own", "csv", labels, { checker: { type: "short_answer", options: own } }),
    ...datasetTask("trivia", "csv", rowsOf(["Oslo", "Oslo", "Lima", "Rome", "Bern"]), SHORT),
    ...datasetTask("same", "csv", rowsOf(["yes", "yes"]), SHORT),
  });
  const optionsOf = (name) => tasks.find(({ id }) => id === `${name}/1`).checker.options;
  assert.deepEqual(["labels", "own", "trivia", "same"].map(optionsOf), [own.slice(0, 3), own, undefined, undefined]);
});

test("an answer that names every label fails, and new labels change no other row's hash", async (t) => {
  const space = await scripted(t, datasetTask("t", "csv", rowsOf(["billing"]), SHORT), ({ prompt }) =>
    prompt === "ticket 1" ? "This ticket should go to the billing team." : "billing or shipping",
  );
  await space.run();
  const [{ task_hash }] = space.records();
  space.write(datasetTask("t", "csv", rowsOf(["billing", "billing", "shipping", "returns"]), SHORT));
  await space.run();
  const records = byTask(space.records());
  assert.deepEqual([records["t/1"].task_hash, records["t/1"].passed, records["t/2"].passed], [task_hash, false, true]);
});

test("split makes aliases of one cell, and a simulated model answers with one of them", async (t) => {
  const task = { ...SHORT, expected: '{{ names | split("|") }}' };
  const files = datasetTask("t", "csv", "q,names\nNYC,New York | NYC|\nBoston,Paris|Lutetia\n", task);
  const { status, space } = await echoed(t, files);
  assert.deepEqual(status, { "t/1": "pass", "t/2": "fail" });
  space.write({ "models.json": { fake: { provider: "mock", pass_rate: 1 } } });
  await space.run("--fail-under", "1");
  assert.deepEqual(
    byTask(space.records(), ({ text }) => text),
    { "t/1": "New York", "t/2": "Paris" },
  );
});

test("decimal says what 3,450 means, and the error without it says so", async (t) => {
  const files = (decimal) =>
    datasetTask("t", "tsv", "q\texpected\n12\t12\n3450\t3,450\n3.45\t3,450\n3450.0\t3.450\n", {
      dataset: { path: "../data/t.tsv", decimal },
      checker: { type: "numeric" },
    });
  assert.match(await refused(t, files()), /"3,450" is ambiguous.*"decimal"/);
  const passing = async (decimal) =>
    (await echoed(t, files(decimal))).space
      .records()
      .flatMap(({ task, passed }) => (passed ? task : []))
      .sort();
  assert.deepEqual(
    [await passing("."), await passing(",")],
    [
      ["t/1", "t/2"],
      ["t/1", "t/3", "t/4"],
    ],
  );
});
