/** Verdicts of judges, and reviews of them, on a board. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { ignore, openRun } from "../../../eval.ts";
import { drawSample, findGroups } from "../../../plugins/review/sampling.ts";
import { subjectOf } from "../../../plugins/review/store.ts";
import { team } from "../../support/board.ts";
import { jsonLines, pickFields } from "../../support/results.ts";
import { isJudge, judges } from "../../support/scripted.ts";
import { catalog, pingTasks } from "../../support/workspace.ts";

const judged = (count) => pingTasks(count, { checker: { type: "judge", criteria: ["Is polite"] } });
const answer = (call) => (isJudge(call) ? '{"rationale": "Yes.", "verdicts": [true]}' : `answer ${call.number}`);

/** Reviews a random sample of the last run, and fails the first of it. */
function review(space, count) {
  const run = openRun(space.at("runs", space.runs().at(-1)), ignore);
  const subjects = [...run.records()].map(subjectOf);
  const lines = drawSample(findGroups(run), count, new Map()).map(({ answer, sample }, index) => ({
    ...subjects.find((subject) => subject.answer === answer),
    ...{ sample, passed: index > 0, note: "SECRET note", date: "2026-01-01" },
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
