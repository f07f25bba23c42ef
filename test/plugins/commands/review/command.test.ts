import assert from "node:assert/strict";
import { test } from "node:test";
import { judged, numberIn, questions, replyTo, ruling } from "../../../support/reviewing.ts";
import { isJudge, scripted } from "../../../support/scripted.ts";
import { pingTasks } from "../../../support/workspace.ts";

const endingsOf = (rows) => [...new Set(rows.map(({ answer }) => answer.at(-1)))].sort().join("");
const faultOf = async (space, ...flags) => (await space.exits(2, ["review", "--out", "s.csv", ...flags])).stderr.trim();

test("review", async (t) => {
  const space = await judged(t, questions(45), { models: ["alpha", "beta"] });
  const rows = await space.sheet();

  await t.test("takes 40 answers of the pick, or of each model named", async () => {
    assert.deepEqual([rows.length, endingsOf(rows)], [40, "."]);
    const both = await space.sheet("--models", "beta,alpha", "--count", "10");
    assert.deepEqual([both.length, endingsOf(both)], [20, "!."]);
    assert.deepEqual(await space.sheet("--models", "all", "--count", "10"), both);
  });

  await t.test("finishes a sample that has moved the pick, and only then goes on to the new pick", async () => {
    await space.fill(rows.slice(0, 20), () => false);
    assert.equal((await space.shown()).pick, "beta");
    assert.match((await space.shown()).decision, / 20 of the 40 reviews of alpha remain: run `.* review \d\S+`\.$/);
    assert.equal(endingsOf(await space.sheet()), ".");
    await space.fill(rows, () => false);
    assert.match((await space.shown()).decision, /review --models beta /);
    const second = await space.sheet();
    assert.equal(endingsOf(second), "!");
    await space.fill(second.slice(0, 5));
    assert.deepEqual(
      (await space.sheet()).map(({ id }) => id),
      second.map(({ id }) => id),
    );
  });

  await t.test("names the fault in a flag", async () => {
    assert.equal(
      await faultOf(space, "--models", "alpah"),
      '--models: this run has no model "alpah". Did you mean "alpha"?',
    );
    assert.match(await faultOf(space, "--count", "1"), /^--count: "count" must be at least 2/);
    assert.match(await faultOf(space, "--count", "many"), /^--count: .*expected number/);
    assert.equal(await faultOf(space, "--in", "s.csv"), "--in and --out cannot be used together");
  });

  await t.test("says that an export has no prompts to show", async () => {
    await space.run("export", "latest", "--format", "jsonl", "--out", "out.jsonl");
    assert.match(await faultOf(space, "out.jsonl", "--models", "beta"), /holds no prompts to show/);
  });
});

test("with no pick, review says which models can be named", async (t) => {
  const space = await judged(t, questions(5), { models: ["alpha", "beta"], args: ["--judge", "judge"] });
  assert.equal(await faultOf(space), "This run has no pick. Name the models to review: --models alpha,beta");
});

test("a run that no judge decided has nothing to sample", async (t) => {
  const space = await scripted(t, pingTasks(1));
  await space.run();
  assert.match(await faultOf(space), /no trial was decided by a `judge` checker.*`serve`/);
});

test("shards are reviewed as one run", async (t) => {
  const space = await judged(t, questions(10), { args: ["--judge", "judge", "--bar", "0.7", "--shard", "1/2"] });
  await space.again("--shard", "2/2");
  assert.ok((await space.shown(...space.runs())).decision.includes(`review ${space.runs().join(" ")}\``));
  assert.equal((await space.sheet(...space.runs())).length, 10);
});

test("a model that a search stopped has no rate to correct", async (t) => {
  const answer = (call) => (isJudge(call) ? ruling(call.prompt.includes(`${numberIn(call.prompt)}!`)) : replyTo(call));
  const space = await judged(t, questions(40), {
    models: ["alpha", "beta"],
    answer,
    args: ["pick", "--judge", "judge"],
  });
  assert.match(await faultOf(space, "--models", "alpha"), /alpha has no rate to correct, as the search stopped it/);
  const stopped = space.summary().models.find(({ name }) => name === "alpha");
  assert.deepEqual([stopped.stopped_early, stopped.uncorrected_pass_rate], ["cannot clear", null]);
  const { stderr } = await space.run("review", "--models", "all", "--out", "all.csv");
  assert.match(stderr, /Skipped: alpha has no rate to correct, as the search stopped it/);
});
