import assert from "node:assert/strict";
import test from "node:test";
import { gzipSync } from "node:zlib";
import { datasetTask, echoed, refused } from "../../../support/input.ts";
import { byTask, jsonLines } from "../../../support/results.ts";
import { scripted } from "../../../support/scripted.ts";

const HEADLESS = 'What is the capital of Norway?\tOslo\n"Hi," she said. In which language?\tEnglish\n';

test("files in the shapes that datasets are published in run unedited", async (t) => {
  const chat = (content) => [
    { role: "system", content: "Be brief." },
    { role: "user", content },
  ];
  const replies = {
    "Which is a fruit? (A) leek (B) pear": "The answer is B.",
    "Which is a tree? (A) oak (B) moss": "The answer is B.",
    "2 + 2?": "It is 4.",
    "Half of 2,400?": "1200",
    "3 + 3?": "It is 3.",
    "Largest US city?": "NYC",
    "Smallest US state?": "Texas",
    "What is the capital of Norway?": "Oslo",
    '"Hi," she said. In which language?': "French",
  };
  const examples = [
    { input: "Which is a fruit? (A) leek (B) pear", target: "(B)" },
    { input: "Which is a tree? (A) oak (B) moss", target: "(A)" },
  ];
  const sums = jsonLines(
    { question: "2 + 2?", answer: "2 + 2 = <<2+2=4>>4\n#### 4" },
    { question: "Half of 2,400?", answer: "2,400 / 2\n#### 1,200" },
    { question: "3 + 3?", answer: "3 and 3 more.\n#### 6" },
  );
  const chats = jsonLines(
    { input: chat("Largest US city?"), ideal: ["New York", "NYC"] },
    { input: chat("Smallest US state?"), ideal: ["Rhode Island"] },
  );
  const task = (prompt, expected, type) => ({ prompt, expected, checker: { type } });
  const files = {
    ...datasetTask(
      "choices",
      "json",
      { canary: "Do not train.", examples },
      task("{{ input }}", "{{ target }}", "choice"),
    ),
    ...datasetTask("sums", "jsonl.gz", gzipSync(sums), task("{{ question }}", "{{ answer }}", "numeric")),
    ...datasetTask("chats", "jsonl", chats, {
      ...task(undefined, "{{ ideal }}", "short_answer"),
      messages: "{{ input }}",
    }),
    ...datasetTask("bare", "tsv", HEADLESS, {
      dataset: { path: "data/bare.tsv", columns: ["q", "expected"] },
      checker: { type: "exact" },
    }),
  };
  const space = await scripted(t, files, ({ prompt }) => replies[prompt]);
  const { calls } = await space.run();
  assert.deepEqual(
    byTask(space.records(), ({ status }) => status),
    {
      ...{ "choices/1": "pass", "choices/2": "fail", "sums/1": "pass", "sums/2": "pass", "sums/3": "fail" },
      ...{ "chats/1": "pass", "chats/2": "fail", "bare/1": "pass", "bare/2": "fail" },
    },
  );
  assert.deepEqual(calls.find(({ prompt }) => prompt === "Largest US city?").body.messages, chat("Largest US city?"));
});

test("without columns, the error for a table with no header says that it seems to be missing", async (t) => {
  for (const content of [HEADLESS, "Oslo\tOslo\nBern\tBern\n"]) {
    const stderr = await refused(t, datasetTask("bare", "tsv", content, { checker: { type: "exact" } }));
    assert.match(stderr, /^data\/bare\.tsv: the header seems to be missing.*"columns"/);
  }
});

test("columns name the cells under any delimiter, and a header that repeats them is no row", async (t) => {
  const named = (name, content, columns) =>
    datasetTask(name, "csv", content, { dataset: { path: `data/${name}.csv`, columns } });
  const { sent } = await echoed(t, {
    ...named("semicolons", "a, b;1\nc;2\n", ["q", "n"]),
    ...named("headed", "Q,N\nd,1\n", ["q", "n"]),
    ...named("lines", "e, f\n", ["q"]),
  });
  assert.deepEqual(sent, { "semicolons/1": "a, b", "semicolons/2": "c", "headed/1": "d", "lines/1": "e, f" });
});

test("a quote that opens a TSV's cell does not swallow the rows below it", async (t) => {
  const { sent } = await echoed(t, datasetTask("quotes", "tsv", 'n\tq\n1\t"Never\n2\tagain"\n3\t"say ""no"""\n'));
  assert.deepEqual(sent, { "quotes/1": '"Never', "quotes/2": 'again"', "quotes/3": 'say "no"' });
});
