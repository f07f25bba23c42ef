/** A board's tasks and its bar. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { changedLines, NO_TASKS, team, wanting } from "../../../support/board.ts";
import { jsonLines, recordsOf } from "../../../support/results.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

const GRADER = { type: "contains", value: "pong" };
const benchmark = (fields = {}) => ({
  ...{ name: "tickets", models: ["alpha", "beta"], prompt: "question {{ n }}", dataset: "rows.csv", graders: [GRADER] },
  ...fields,
});
const ROWS = { "rows.csv": "id,n\nacme-corp,1\nglobex,3\n" };
const resultsOf = ({ files }) => [files["results/alpha.jsonl"], files["results/beta.jsonl"]];

test("a board follows the workspace's tasks", async (t) => {
  const space = await team(t, { ...ROWS, "b.yaml": benchmark() });
  await space.run();
  const first = await space.publish();

  await t.test("and ignores a run of a benchmark file, and its row ids", async () => {
    await space.run("b.yaml");
    const { files, stderr } = await space.publish();
    assert.deepEqual(files, first.files);
    assert.match(stderr, new RegExp(`Left out runs of other tasks: ${space.runs()[1]}`));
    assert.match(
      (await space.exits(2, ["leaderboard", "b.yaml"])).stderr,
      /this leaderboard is of tasks\/. Pass --out/,
    );
  });

  await t.test("so a deleted task stops counting, and comes back with its results and no run", async () => {
    const clone = await space.clone();
    clone.delete("tasks/t03.json");
    const without = await clone.publish();
    assert.deepEqual([without.scores, without.summary.pick], [{ alpha: "2/2", beta: "2/2" }, "alpha"]);
    clone.write(pingTasks(3));
    assert.deepEqual((await clone.publish()).files, first.files);
  });

  await t.test("so a result for an older version is out of date, and a cached run brings it up to date", async () => {
    space.write({ "tasks/t03.json": wanting("ping", "question 3") });
    const edited = await space.publish();
    const { trials, out_of_date, pass_rate } = edited.models.alpha;
    assert.deepEqual([trials, out_of_date, pass_rate, resultsOf(edited)], [2, 1, null, resultsOf(first)]);
    assert.match(edited.files["README.md"], /\| t03 \| out of date \| out of date \|/);
    assert.match(edited.stdout, /alpha: 66\.7% .* → partial, 1 task out of date/);
    const [, command] = /the cache makes it free: `npx tsx eval\.ts (.*)`/.exec(edited.stderr);
    assert.equal((await space.run(...command.split(" "))).calls.length, 0);
    assert.deepEqual((await space.publish()).scores, { alpha: "3/3", beta: "3/3" });
  });

  await t.test("so a rescore does not credit old answers to a new prompt, which is not called free", async () => {
    space.write({ "tasks/t01.json": wanting("other", "reworded") });
    await space.run("--models", "beta");
    await space.exits(3, ["rescore", space.runs()[0]]);
    const { scores, summary, stderr } = await space.publish();
    assert.deepEqual([scores, summary.best], [{ beta: "2/3", alpha: "2/2" }, "beta"]);
    assert.match(stderr, /To complete alpha, run `npx tsx eval\.ts --models alpha --tasks t01`/);
  });

  await t.test("and is left as it is when they are not there", async () => {
    space.delete("tasks");
    assert.match((await space.exits(2, ["leaderboard"])).stderr, /^tasks\/: this leaderboard's tasks are not there/);
  });
});

test("a first board shows a task edited after its run as out of date, without its earlier drafts", async (t) => {
  const space = await team(t, { "models.json": catalog("alpha") });
  for (const prompt of ["draft 1", "draft 2", "final"]) {
    await space.run();
    space.write({ "tasks/t01.json": wanting("pong", prompt) });
  }
  const { models, files } = await space.publish();
  assert.deepEqual([models.alpha.out_of_date, files["results/alpha.jsonl"].match(/"t01"/g).length], [1, 1]);
  assert.deepEqual((await space.publish()).files, files);
});

test("a row counts once when its number has shifted, and its line stays as it is", async (t) => {
  const task = { dataset: "../rows.csv", prompt: "question {{ n }}", checker: GRADER };
  const space = await team(t, { ...NO_TASKS, "tasks/t.json": task, "rows.csv": "n\n1\n2\n3\n3\n4\n" });
  await space.run();
  const before = await space.publish();
  space.write({ "rows.csv": "n\n2\n3\n3\n4\n" });
  await space.run();
  const after = await space.publish();
  assert.deepEqual([before.scores.alpha, after.scores.alpha, resultsOf(after)], ["3/5", "2/4", resultsOf(before)]);
});

test("a board of a benchmark file", async (t) => {
  const careful = { name: "careful", prompt: "question {{ n }}{{ hint }}" };
  const rows = (hint) => ({ "rows.csv": `id,n,hint\na,1,${hint}\nb,3,!\n` });
  const space = await team(t, { ...rows("?"), "b.yaml": benchmark({ variants: [careful] }) });
  await space.run("b.yaml");
  const first = await space.publish();

  await t.test("is what a first board of that file's runs is, and ignores later runs of tasks/", async () => {
    assert.deepEqual(first.scores, { "alpha@careful": "2/2", "beta@careful": "2/2" });
    await space.run();
    assert.deepEqual((await space.publish()).files, first.files);
    assert.deepEqual((await (await space.clone()).publish()).files, first.files);
  });

  await t.test("is made by naming the file, whatever else has run", async () => {
    assert.deepEqual((await space.publish("b.yaml", "--out", "named")).scores, first.scores);
    assert.deepEqual((await space.publish("--out", "plain")).scores, { alpha: "2/3", beta: "2/3" });
  });

  await t.test("keeps its variants' scores when another is added", async () => {
    space.write({ "b.yaml": benchmark({ variants: [careful, { name: "plain" }] }) });
    await space.run("b.yaml", "--models", "alpha");
    assert.deepEqual((await space.publish()).scores, { ...first.scores, "alpha@plain": "1/2" });
  });

  await t.test("sees a change in a column that only one variant's prompt uses", async () => {
    space.write(rows("??"));
    const { models } = await space.publish();
    assert.deepEqual([models["alpha@careful"].out_of_date, models["alpha@plain"].out_of_date], [1, 0]);
    space.write(rows("?"));
  });

  await t.test("follows the file when told where it has moved", async () => {
    const before = await space.publish();
    fs.renameSync(space.at("b.yaml"), space.at("moved.yaml"));
    assert.match((await space.exits(2, ["leaderboard"])).stderr, /^b\.yaml: .*name the new place/);
    assert.deepEqual(changedLines(before.files, (await space.publish("moved.yaml")).files), { "board.jsonl": 2 });
  });
});

test("a first board of two benchmark files' runs asks which is meant", async (t) => {
  const space = await team(t, { ...ROWS, "a.yaml": benchmark(), "b.yaml": benchmark({ name: "other" }) });
  for (const file of ["a.yaml", "b.yaml"]) await space.run(file);
  assert.match((await space.exits(2, ["leaderboard"])).stderr, /several benchmark files: a\.yaml, b\.yaml/);
});

test("a board of results files alone lists its own tasks, until it is given the workspace's", async (t) => {
  const files = { "a.jsonl": jsonLines(recordsOf("a", "P F")), "b.jsonl": jsonLines(recordsOf("b", "P P F")) };
  const space = await team(t, { ...NO_TASKS, ...files });
  await space.publish("a.jsonl");
  const { models } = await space.publish("b.jsonl");
  assert.deepEqual([models.a.missing, models.b.missing], [1, 0]);
  space.write(pingTasks(2));
  assert.deepEqual((await space.publish("tasks/")).scores, { b: "2/2", a: "1/2" });
});

test("a board's bar is its own, and changes only by its own --bar", async (t) => {
  const space = await team(t);
  await space.run("--bar", "0.5");
  assert.equal((await space.publish()).summary.bar, 0.9);
  assert.match((await space.publish("--bar", "0.6")).stdout, /Bar: 90% → 60%/);
  await space.run("--bar", "0.99");
  const { summary, files } = await space.publish();
  assert.deepEqual([summary.bar, summary.pick], [0.6, "alpha"]);
  assert.deepEqual((await space.publish("--bar", "0.6")).files, files);
  await space.exits(2, ["leaderboard", "--bar", "60"]);
});
