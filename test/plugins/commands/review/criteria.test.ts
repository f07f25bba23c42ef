/** Reviews through a change of criteria. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { noop } from "radashi";
import { drawSample, findGroups } from "../../../../plugins/lib/reviews/sampling.ts";
import { subjectOf } from "../../../../plugins/lib/reviews/store.ts";
import { openRun } from "../../../../plugins/lib/runs/folders.ts";
import { byName, jsonLines, pickFields } from "../../../support/results.ts";
import { CHECKER, judged, numberIn, questions, replyTo, ruling } from "../../../support/reviewing.ts";
import { isJudge } from "../../../support/scripted.ts";
import { workspace } from "../../../support/workspace.ts";

const isRight = (n) => n % 3 !== 0;
const BETTER = { checker: { type: "judge", criteria: ["Is right, and exact"] } };
/** Under the better criteria, the judge is never wrong. */
const answer = (call) =>
  isJudge(call) && call.prompt.includes("exact") ? ruling(isRight(numberIn(call.prompt))) : replyTo(call);
const figuresOf = ({ models }) => pickFields(models[0], ["pass_rate", "ci", "reviewed", "corrected"]);
const removeRun = (space, id) => fs.rmSync(space.at("runs", id), { recursive: true });

test("review, improve the criteria, rescore", async (t) => {
  const space = await judged(t, questions(90), { answer });
  const rows = await space.sheet("--models", "alpha");
  await space.fill(rows, isRight);
  const before = await space.shown();
  space.write(questions(90, BETTER));
  await space.run("rescore", "latest", "--judge", "judge");
  const after = space.summary();

  await t.test("shows that the judge is better, with no second review, and says that the criteria changed", () => {
    const agreed = ({ agreement }) => agreement.with_reviews[0].agreed;
    assert.ok(agreed(before) < 30 && agreed(after) === 40);
    assert.deepEqual(before.warnings, []);
    assert.match(after.warnings.join(), /criteria have changed since the review of 40 answers/);
  });

  await t.test("keeps the corrected rate, since the person would still pass the same answers", () => {
    assert.deepEqual(figuresOf(after), { ...figuresOf(before), corrected: true });
  });

  await t.test("gives that rate from an export, here and elsewhere", async () => {
    await space.run("export", "latest", "--format", "jsonl", "--out", "out.jsonl");
    const { stdout } = await workspace({ "out.jsonl": space.read("out.jsonl") }).cli("show", "out.jsonl", "--json");
    assert.deepEqual(
      [JSON.parse(stdout), await space.shown("out.jsonl")].map(figuresOf),
      [after, after].map(figuresOf),
    );
  });

  await t.test("gives that rate on the leaderboard", async () => {
    await space.run("leaderboard");
    assert.deepEqual(figuresOf(JSON.parse(space.read("leaderboard/summary.json"))), figuresOf(after));
  });

  await t.test("extends the same sample", async () => {
    const more = await space.sheet("--count", "60");
    const open = more.filter(({ pass }) => !pass);
    assert.equal(open.length, 20);
    await space.fill(open, isRight);
    assert.deepEqual(pickFields((await space.shown()).models[0], ["reviewed", "corrected"]), {
      reviewed: 60,
      corrected: true,
    });
  });

  await t.test(
    "keeps the reviews, but claims no correction, once the groups that were sampled are unknown",
    async () => {
      removeRun(space, space.runs()[0]);
      const { reviewed, corrected } = figuresOf(await space.shown());
      assert.deepEqual([reviewed, corrected], [60, false]);
    },
  );
});

test("a full stop in a criterion changes nothing, also with the reviewed run deleted", async (t) => {
  const space = await judged(t, questions(60));
  await space.fill(await space.sheet(), isRight);
  const before = figuresOf(await space.shown());
  removeRun(space, space.runs()[0]);
  space.write(questions(60, { checker: { type: "judge", criteria: ["Is right."] } }));
  await space.again();
  assert.deepEqual(figuresOf(space.summary()), before);
});

test("a sample of 0.2.0, whose lines name only a version, follows its tasks by way of a stored run", async (t) => {
  const space = await judged(t, questions(30), { answer });
  const run = openRun(space.at("runs", space.runs()[0]), noop);
  const records = new Map([...run.records()].map((record) => [subjectOf(record).answer, record]));
  // 0.2.0 ordered a group by its answers' keys.
  const groups = findGroups(run)
    .get("alpha")
    .map(({ seed, answers }) => ({ seed, answers }));
  const lines = drawSample(new Map([["alpha", groups]]), 12, new Map()).map(({ answer, sample }) => {
    const { task_hash: task, text } = records.get(answer);
    return { task, answer, passed: isRight(parseInt(text.slice(6), 10)), sample, date: new Date().toISOString() };
  });
  space.write({ "reviews.jsonl": jsonLines(lines) });
  const before = figuresOf(await space.shown());
  assert.deepEqual([before.reviewed, before.corrected], [12, true]);
  space.write(questions(30, BETTER));
  await space.again();
  assert.deepEqual(figuresOf(space.summary()), before);
});

test("a review is not put on another task that differs in its criteria alone", async (t) => {
  const taskOf = (criterion) => ({ prompt: "question 1", checker: { type: "judge", criteria: [criterion] } });
  const space = await judged(t, { "tasks/tone.json": taskOf("Is kind"), "tasks/truth.json": taskOf("Is true") });
  await space.fill(
    (await space.sheet()).filter(({ criteria }) => criteria === "Is kind"),
    () => false,
  );
  await space.again("--tasks", "truth");
  assert.equal(space.summary().models[0].reviewed, 0);
  space.write({ "tasks/tone.json": taskOf("Is kind.") });
  await space.again();
  assert.deepEqual(
    space.summary().tasks.map(({ cells }) => cells[0].passed),
    [0, 1],
  );
});

test("a review in a judge's place does not overrule a free check that is added later", async (t) => {
  const space = await judged(t, questions(4));
  await space.fill(await space.sheet(), () => true);
  space.write(questions(4, { checker: { type: "all", checks: [{ type: "not_contains", value: "3" }, CHECKER] } }));
  await space.again();
  const { passed, reviewed } = byName(space.summary().models).alpha;
  assert.deepEqual([passed, reviewed], [3, 3]);
});

test("`values` are the reference, so a review ends when they are corrected", async (t) => {
  const taskOf = (...values) => ({
    "tasks/a.json": { prompt: "question 1", checker: { type: "short_answer", values } },
  });
  const options = { answer: () => "It is the city of Sydney, I think.", args: ["--models", "alpha"] };
  const space = await judged(t, taskOf("Sydney", "Sydney NSW"), options);
  const rows = await space.sheet("--models", "alpha");
  assert.deepEqual(pickFields(rows[0], ["reference", "criteria"]), {
    reference: "Sydney\n\nSydney NSW",
    criteria: "Gives Sydney or Sydney NSW as its answer, in any words",
  });
  await space.fill(rows, () => true);
  space.write(taskOf("Canberra", "Canberra ACT"));
  assert.equal((await space.cli("--models", "alpha", "--fail-under", "1")).code, 1);
  assert.equal(space.summary().models[0].pass_rate, 0);
});

test("an overrule ends when a checker with no `value` looks for something else", async (t) => {
  for (const checkOf of [(word) => ({ type: "contains", values: [word] }), (pattern) => ({ type: "regex", pattern })]) {
    const taskOf = (word, label) => ({
      "tasks/a.json": { prompt: "question 1", checker: { ...checkOf(word), label } },
    });
    const space = await judged(t, taskOf("Sydney"));
    space.write({ "reviews.jsonl": jsonLines({ ...subjectOf(space.records()[0]), passed: true, date: "2026-01-01" }) });
    for (const [word, rate] of Object.entries({ Sydney: 1, Canberra: 0 })) {
      space.write(taskOf(word, "names the city"));
      await space.again();
      assert.equal(space.summary().models[0].pass_rate, rate);
    }
  }
});
