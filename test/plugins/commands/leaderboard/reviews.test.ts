/** Verdicts of judges, and reviews of them, on a board. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { noop } from "radashi";
import { drawSample, findGroups } from "../../../../plugins/lib/reviews/sampling.ts";
import { subjectOf } from "../../../../plugins/lib/reviews/store.ts";
import { openRun } from "../../../../plugins/lib/runs/folders.ts";
import { team } from "../../../support/board.ts";
import { jsonLines, pickFields } from "../../../support/results.ts";
import { isJudge, judges } from "../../../support/scripted.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

const judged = (count) => pingTasks(count, { checker: { type: "judge", criteria: ["Is polite"] } });
const answer = (call) => (isJudge(call) ? '{"rationale": "Yes.", "verdicts": [true]}' : `answer ${call.number}`);

/** Reviews a random sample of the last run, and fails the first of it. */
function review(space, count, passes = (index) => index > 0) {
  const run = openRun(space.at("runs", space.runs().at(-1)), noop);
  const subjects = [...run.records()].map(subjectOf);
  const lines = drawSample(findGroups(run), count, new Map()).map(({ answer, sample }, index) => ({
    ...subjects.find((subject) => subject.answer === answer),
    ...{ sample, passed: passes(index), note: "SECRET note", date: "2026-01-01" },
  }));
  space.write({ "reviews.jsonl": jsonLines(lines) });
  return lines;
}

test("a board whose rates rest on a judge", async (t) => {
  const space = await team(t, { "models.json": { ...catalog("alpha"), ...judges("judge") }, ...judged(20) }, answer);
  await space.run("--judge", "judge", "--trials", "2");

  await t.test("has no proven pick before a review, and gives visitors no command", async () => {
    const { pick, proven, decision } = (await space.publish("--bar", "0.3")).summary;
    assert.deepEqual([pick, proven], ["alpha", false]);
    assert.match(decision, /rests on a judge, whose verdicts nobody has reviewed\.$/);
  });

  await t.test("shows the corrected rate, in a clone too, without a review's note or its answer's hash", async () => {
    const [{ answer }] = review(space, 10);
    const { models, summary, files } = await space.publish();
    const expected = { pass_rate: 0.9, uncorrected_pass_rate: 1, reviewed: 10 };
    assert.deepEqual([pickFields(models.alpha, Object.keys(expected)), summary.proven], [expected, true]);
    assert.deepEqual(models.alpha.ci, JSON.parse((await space.run("show", "--json")).stdout).models[0].ci);
    assert.doesNotMatch(JSON.stringify(files), new RegExp(`SECRET|${answer}`));
    assert.deepEqual((await (await space.clone()).publish()).files, files);
  });

  await t.test("keeps it when a later run reuses a few of the answers", async () => {
    const { files } = await space.publish();
    for (const task of ["t01", "t02", "t03", "t04"]) await space.run("--judge", "judge", "--tasks", task);
    assert.deepEqual((await space.publish()).files, files);
  });

  await t.test("does not stretch a sample over answers that it was not drawn from", async () => {
    space.write(judged(30));
    await space.run("--judge", "judge", "--tasks", "t2*,t30,!t20");
    const { models, summary } = await space.publish();
    assert.deepEqual([models.alpha.corrected, models.alpha.passed, summary.proven], [false, 49, false]);
  });
});

test("a teammate's one new answer keeps a published correction", async (t) => {
  const space = await team(t, { "models.json": { ...catalog("alpha"), ...judges("judge") }, ...judged(40) }, answer);
  await space.run("--judge", "judge");
  review(space, 20, (index) => index % 2 === 0);
  assert.equal((await space.publish()).models.alpha.pass_rate, 0.5);
  const mate = await space.clone();
  await mate.run("--judge", "judge", "--limit", "1");
  const { corrected, pass_rate } = (await mate.publish()).models.alpha;
  // The answer that it replaces may have had a review, which leaves 9 or 10 passes in 19.
  assert.ok(corrected && Math.abs(pass_rate - 0.5) < 0.03, String(pass_rate));
});

test("samples from different tasks each stand for their own", async (t) => {
  const space = await team(t, { "models.json": { ...catalog("alpha"), ...judges("judge") }, ...judged(50) }, answer);
  await space.run("--judge", "judge", "--limit", "40");
  const first = review(space, 10, (index) => index % 2 === 0);
  await space.run("--judge", "judge", "--tasks", "t4*,t50,!t40");
  space.write({
    "reviews.jsonl": jsonLines(
      first,
      review(space, 10, () => true),
    ),
  });
  // Half of 40, and all of 10. Pooled, the reviews would say 15 of 20.
  const { models, files } = await space.publish();
  assert.equal(models.alpha.pass_rate, 0.6);
  assert.deepEqual((await space.publish()).files, files);
});

test("a published review stands against a workspace that lacks it, until it is taken back", async (t) => {
  const space = await team(t, { "models.json": catalog("alpha") }, () => "pong");
  await space.run();
  const line = (passed, date) => ({ ...subjectOf(space.records()[0]), passed, date });
  space.write({ "reviews.jsonl": jsonLines(line(false, "2026-01-01")) });
  await space.publish();
  space.delete("reviews.jsonl");
  assert.deepEqual((await space.publish()).scores, { alpha: "2/3" });
  space.write({ "reviews.jsonl": jsonLines(line(false, "2026-01-01"), line(null, "2026-01-02")) });
  assert.deepEqual((await space.publish()).scores, { alpha: "3/3" });
});

test("a board says when its models were decided by different judges", async (t) => {
  const entries = { ...catalog("alpha", "beta"), ...judges("judge", "judge2") };
  const space = await team(t, { "models.json": entries, ...judged(2) }, answer);
  await space.run("--models", "alpha", "--judge", "judge");
  await space.run("--models", "beta", "--judge", "judge2");
  assert.match((await space.publish()).summary.warnings.join(), /different judges.*alpha by judge, beta by judge2/);
});

test("results follow reviews.jsonl in every clone, when a teammate's same answers are newer", async (t) => {
  const same = (call) => (isJudge(call) ? answer(call) : `reply to ${call.prompt}`);
  const space = await team(t, { "models.json": { ...catalog("alpha"), ...judges("judge") }, ...judged(20) }, same);
  const [mate, visitor] = [await space.clone(), await space.clone()];
  const pull = (to, from, name) => fs.cpSync(from.at(name), to.at(name), { recursive: true });
  const figuresIn = async (clone) =>
    Object.values(pickFields((await clone.publish()).models.alpha, ["pass_rate", "reviewed", "corrected"]));
  for (const each of [space, mate]) await each.run("--judge", "judge");
  await mate.publish();
  pull(space, mate, "leaderboard");
  const lines = review(space, 10);

  await t.test("a sample of the older run corrects them", async () => {
    assert.deepEqual(await figuresIn(space), [0.9, 10, true]);
    for (const name of ["leaderboard", "reviews.jsonl"]) pull(mate, space, name);
    assert.deepEqual((await mate.publish()).files, (await space.publish()).files);
  });

  for (const [name, passed, figures] of [
    ["reversed", false, [0, 10, true]],
    ["taken back", null, [1, 0, false]],
  ]) {
    await t.test(`verdicts that are ${name} count, with either run or with none`, async () => {
      const later = lines.map((line) => ({ ...line, passed, date: "2026-01-02" }));
      for (const each of [space, visitor]) pull(each, mate, "leaderboard");
      for (const each of [space, visitor, mate]) {
        each.write({ "reviews.jsonl": jsonLines(lines, later) });
        assert.deepEqual(await figuresIn(each), figures);
      }
    });
  }

  await t.test("but a newer answer that differs takes over no review", async () => {
    space.write({ "reviews.jsonl": jsonLines(lines) });
    await space.publish();
    space.server.answer = answer;
    await space.run("--judge", "judge", "--no-cache");
    assert.deepEqual(await figuresIn(space), [1, 0, false]);
  });
});
