import assert from "node:assert/strict";
import { test } from "node:test";
import { readCsv } from "../../support/readers.ts";
import { scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { catalog, numberOf, pingRows } from "../../support/workspace.ts";

test("each miss is counted once, by its earliest cause, in every report in a results file and on a board", async (t) => {
  const replies = [
    '{"total": 5}',
    '{"total": 6}',
    '{"total": 7}',
    '{"total": 5, "why": "\\(x\\)"}',
    "I do not write JSON.",
    { text: '{"total": ', finish: "length" },
    { finish: "content_filter" },
    failure(400, "cannot do that"),
  ];
  const files = pingRows(8, { checker: { type: "json_fields", value: { total: 5 } }, refusal: "fail" });
  const space = await scripted(t, files, (call) => replies[numberOf(call) - 1]);
  const { stdout } = await space.cli();
  const wanted = { wrong: 2, unreadable: 2, cut_off: 1, refused: 1, error: 1 };
  const [{ failed_by, repairable, passed }] = space.summary().models;
  assert.deepEqual([passed, failed_by, repairable], [1, wanted, 1]);
  for (const report of [stdout, space.readRun("summary.md"), space.readRun("report.html")]) {
    assert.ok(report.includes("2 wrong, 2 unreadable (1 right but invalid JSON), 1 cut off, 1 refused, 1 error"));
  }
  await space.cli("export", "latest", "--format", "jsonl", "--out", "copy.jsonl");
  assert.deepEqual(JSON.parse((await space.cli("show", "copy.jsonl", "--json")).stdout).models[0].failed_by, wanted);
  await space.cli("leaderboard");
  const [published] = JSON.parse(space.read("leaderboard/summary.json")).models;
  assert.deepEqual([published.failed_by, published.repairable], [wanted, 1]);
});

test("a neutral refusal is no miss, and guesses are counted whether they pass or fail", async (t) => {
  const replies = [
    "Norway",
    "That cheese comes from Norway.",
    "That cheese comes from Peru.",
    { finish: "content_filter" },
  ];
  const files = pingRows(4, { checker: { type: "short_answer", value: "Norway" }, refusal: "neutral" });
  const space = await scripted(t, files, (call) => replies[numberOf(call) - 1]);
  assert.match((await space.run()).stdout, /Misses +Guessed/);
  const [{ failed_by, guessed }] = space.summary().models;
  assert.deepEqual([guessed, failed_by.refused, failed_by.wrong + failed_by.unreadable], [2, 0, 1]);
  const rows = readCsv((await space.run("export", "latest", "--format", "csv")).stdout);
  assert.deepEqual(rows.flatMap(({ task, guessed }) => (guessed ? task : [])).sort(), ["t/2", "t/3"]);
});

const LABELS = ["billing", "shipping", "returns", "account"];
const MODELS = ["m0", "m1", "m2", "m3", "m4"];
const indexOf = ({ model }) => Number(/m(\d)/.exec(model)[1]);

test("of 300 rows and five models, the suspects are the 20 wrong labels, with the answer agreed on", async (t) => {
  const numbers = Array.from({ length: 300 }, (_, index) => index + 1);
  const labelOf = (number) => LABELS[(number + Number(number % 15 === 0)) % 4];
  const files = {
    ...pingRows(300, { checker: { type: "short_answer" } }),
    "t.csv": `n,expected\n${numbers.map((number) => `${number},${labelOf(number)}`).join("\n")}\n`,
    "models.json": catalog(...MODELS),
  };
  const styles = [(a) => a, (a) => `**${a.toUpperCase()}**`, (a) => `Answer: ${a}`, (a) => `It is for ${a}.`, (a) => a];
  // Each model errs on one row in seven, and two neighbours make the same mistake.
  const space = await scripted(t, files, (call) => {
    const errs = (numberOf(call) + (indexOf(call) >> 1)) % 7 === 0;
    return styles[indexOf(call)](LABELS[(numberOf(call) + (errs ? 2 : 0)) % 4]);
  });
  await space.run();
  const rows = readCsv((await space.run("export", "latest", "--format", "suspects")).stdout);
  assert.deepEqual(
    rows.map(({ task, expected, answer, prompt }) => [task, expected, answer, prompt]),
    numbers.filter((n) => n % 15 === 0).map((n) => [`t/${n}`, labelOf(n), LABELS[n % 4], `question ${n}`]),
  );
  assert.match(space.readRun("summary.md"), /5 of 5 models answer "account"; the label is "billing" \| t\/15 /);
});

test("no label is suspect for one model's trials or variants, or for a right value that fails another check", async (t) => {
  const checker = { type: "all", checks: [{ type: "numeric" }, { type: "contains", value: "because" }] };
  const files = {
    "tasks/right.json": { prompt: "a", expected: 7, checker },
    "tasks/wrong.json": { prompt: "b", expected: 8, checker },
    "models.json": catalog("alpha", "beta"),
    "a.md": "Be brief.",
    "b.md": "Be kind.",
  };
  const space = await scripted(t, files, () => "Answer: $7.00");
  await space.run("--models", "alpha", "--trials", "3", "--system", "a.md,b.md");
  assert.deepEqual(space.summary().suspects, []);
  await space.run("--models", "alpha");
  assert.deepEqual(space.summary().notable_tasks.failed_by_all, [], "one model is not every model");
  await space.run();
  assert.deepEqual(
    space.summary().suspects.map(({ task }) => task),
    ["wrong"],
  );
  assert.deepEqual(space.summary().notable_tasks.failed_by_all, ["right", "wrong"]);
});

test("models that give other reasons in their JSON agree by the label's fields", async (t) => {
  const files = {
    ...pingRows(1, { checker: { type: "json_fields", value: { total: 5 } } }),
    "models.json": catalog("m0", "m1"),
  };
  const space = await scripted(t, files, ({ model }) => JSON.stringify({ why: `says ${model}`, total: 6 }));
  await space.run();
  const suspect = { task: "t/1", expected: '{"total":5}', answer: '{"total":6}', models: ["m0", "m1"], answered: 2 };
  assert.deepEqual(space.summary().suspects, [suspect]);
});

test("a wrong label in a finished sentence is wrong, though the limit cut its explanation", async (t) => {
  const replies = [
    "This review is negative. The reviewer expresses dissatisfaction with the",
    "Based on the review, it appears that the phone is not very durable and may",
    "The word negative comes to mind at first, but",
    "This review is positive. The reviewer praises the",
  ];
  const files = pingRows(4, {
    checker: { type: "short_answer", value: "positive", options: ["positive", "negative"] },
  });
  const space = await scripted(t, files, (call) => ({ text: replies[numberOf(call) - 1], finish: "length" }));
  await space.cli();
  await space.cli("leaderboard");
  for (const { models } of [space.summary(), JSON.parse(space.read("leaderboard/summary.json"))]) {
    assert.deepEqual(models[0].failed_by, { wrong: 1, unreadable: 0, cut_off: 2, refused: 0, error: 0 });
  }
});
