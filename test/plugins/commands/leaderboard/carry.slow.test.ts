/** Boards that earlier releases wrote. */
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { NO_TASKS, team, wanting } from "../../../support/board.ts";
import { pickFields } from "../../../support/results.ts";
import { ROOT } from "../../../support/workspace.ts";

const FIXTURES = path.join(ROOT, "test/fixtures");
const FIGURES = [
  ...["name", "model", "trials", "passed", "failed", "pass_rate", "ci", "score", "score_ci", "rubric_mean", "cost_usd"],
  ...["cost_per_trial_usd", "judge_cost_usd", "ttft_p50_s", "latency_p50_s", "latency_p99_s", "input_tokens"],
];
const figuresOf = ({ models }) => models.map((model) => pickFields(model, FIGURES));
const SCORES = { local: "6/6", alpha: "6/6", beta: "4/6" };

/** A copy of a fixture, and what its board said when it was written. */
async function open(t, fixture, ...without) {
  const space = await team(t, NO_TASKS);
  fs.cpSync(path.join(FIXTURES, fixture), space.folder, { recursive: true });
  for (const name of without) space.delete(name);
  return { space, written: JSON.parse(space.read("leaderboard/summary.json")) };
}

test("a board of 0.1.0 in a fresh clone", async (t) => {
  const { space, written } = await open(t, "workspace-0.1.0", "runs");
  space.write({ "leaderboard/summary.json": { ...written, bar: 0.8 } });
  const first = await space.publish();

  await t.test("keeps its models, their figures, its bar and its date", async () => {
    assert.deepEqual(figuresOf(first.summary), figuresOf(written));
    const { judge_bias, started_at, bar } = first.summary;
    assert.deepEqual([judge_bias, started_at, bar], [written.judge_bias, written.started_at, 0.8]);
    assert.deepEqual((await space.publish()).files, first.files);
  });

  await t.test("takes up a corrected price", async () => {
    space.write({ "models.json": space.read("models.json").replace('"input": 10', '"input": 100') });
    // 70 tokens at $100 and 35 at $20 a million.
    assert.equal((await space.publish()).models.local.cost_usd.toFixed(8), "0.00770000");
  });

  await t.test("is not credited to a task that is edited later, and takes new answers one by one", async () => {
    space.write({ "tasks/ping.json": wanting("absent", "ping") });
    await space.run("--models", "alpha", "--tasks", "ping", "--no-rubric");
    const { scores, models } = await space.publish();
    assert.deepEqual([scores, models.beta.out_of_date], [{ alpha: "5/6", local: "5/5", beta: "3/5" }, 1]);
  });
});

for (const isCarriedFirst of [false, true]) {
  test(`its runs refine a board of 0.1.0${isCarriedFirst ? " that a clone has carried over" : ""}`, async (t) => {
    const { space } = await open(t, "workspace-0.1.0", "runs");
    if (isCarriedFirst) await space.publish();
    fs.cpSync(path.join(FIXTURES, "workspace-0.1.0/runs"), space.at("runs"), { recursive: true });
    const { scores, models, files, stderr } = await space.publish();
    // The default of `arg_match` has changed, and with it the version of the task "stock".
    assert.deepEqual([scores, models.alpha.out_of_date], [{ local: "5/5", alpha: "5/5", beta: "3/5" }, 1]);
    assert.match(
      stderr,
      /grading of stock has changed.*the cache makes it free: `.* --models alpha,beta,local --tasks stock`/,
    );
    assert.doesNotMatch(JSON.stringify(files), /Carried over|"carried\\":true|yaml\//);
    assert.deepEqual((await space.publish()).files, files);

    space.write({
      "tasks/stock.json": space.read("tasks/stock.json").replace('"tool":', '"arg_match": "substring", "tool":'),
    });
    assert.deepEqual((await space.publish()).scores, SCORES);
  });
}

test("a board of 0.1.0 keeps a model that has left models.json or changed its slug", async (t) => {
  const { space } = await open(t, "workspace-0.1.0", "runs");
  space.write({ "models.json": { alpha: { model: "acme/alpha-2" } } });
  const { scores, models } = await space.publish();
  assert.deepEqual([scores, models.alpha.listing, models.beta.listing], [SCORES, "changed", "unlisted"]);
});

test("a board of 0.1.0 keeps its figures in a repository that has no tasks", async (t) => {
  const { space, written } = await open(t, "workspace-0.1.0", "runs", "tasks", "models.json");
  await space.publish();
  assert.deepEqual(figuresOf((await space.publish()).summary), figuresOf(written));
});

test("a board of 0.1.0 finds its benchmark file, and keeps partial credit and repeated trials", async (t) => {
  const { space, written } = await open(t, "board-0.1.0");
  const { summary, files } = await space.publish();
  const rates = ({ models }) =>
    models.map((model) => pickFields(model, ["name", "trials", "pass_rate", "ci", "score"]));
  assert.deepEqual(rates(summary), rates(written));
  assert.match(files["board.jsonl"], /"source":"b\.yaml"/);
});

for (const fixture of fs.readdirSync(FIXTURES).filter((name) => name.startsWith("board-format-"))) {
  test(`a ${fixture} gives the figures that it was written with, and loses no line`, async (t) => {
    const { space, written } = await open(t, fixture);
    const results = space.read("leaderboard/results/alpha.jsonl");
    const { summary, files } = await space.publish();
    assert.deepEqual([figuresOf(summary), summary.bar], [figuresOf(written), 0.6]);
    assert.deepEqual(
      [files["results/alpha.jsonl"], summary.models.map(({ listing }) => listing)],
      [results.replace(/"format":\d+/, '"format":2'), ["listed", "listed"]],
    );
  });
}
