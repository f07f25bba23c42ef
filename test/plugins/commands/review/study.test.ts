import assert from "node:assert/strict";
import { test } from "node:test";
import { noop } from "radashi";
import { loadBuiltIns, summarize } from "../../../../eval.ts";
import { openRun } from "../../../../plugins/lib/runs/folders.ts";
import {
  judged,
  judgePasses,
  numberIn,
  parseSheet,
  questions,
  replyTo,
  ruling,
  toSheet,
} from "../../../support/reviewing.ts";
import { isJudge, scripted } from "../../../support/scripted.ts";
import { pingTasks } from "../../../support/workspace.ts";

test("a pick that rests on a judge", async (t) => {
  const space = await judged(t, questions(50), { args: ["--judge", "judge", "--bar", "0.6"] });
  const [id] = space.runs();

  await t.test("is unproven although it clears the bar, and the sentence gives the command", async () => {
    const { models, proven, decision } = space.summary();
    assert.deepEqual([models[0].verdict, proven], ["clears", false]);
    assert.ok(decision.endsWith(`whose verdicts nobody has reviewed: run \`npx tsx eval.ts review ${id}\`.`), decision);
    assert.match((await space.shown("--bar", "0.5")).decision, /review --models alpha /);
  });

  await t.test("comes with no command for visitors", async () => {
    const { summary } = await summarize(openRun(space.at("runs", id), noop), await loadBuiltIns(), {
      isPublic: true,
    });
    assert.match(summary.decision, /whose verdicts nobody has reviewed\.$/);
  });

  await t.test("asks for more reviews while they would narrow its interval, and is then proven", async () => {
    const few = await space.fill(await space.sheet("--count", "4"));
    assert.match(few.stdout, /unproven.* More reviews would narrow its interval: run `.* review --count 100 /);
    await space.fill(await space.sheet("--count", "100"));
    const { proven, decision } = await space.shown();
    assert.equal(proven, true);
    assert.doesNotMatch(decision, /review/);
    assert.doesNotMatch((await space.shown("--bar", "0.78")).decision, /More reviews/);
  });
});

test("without a judge, every model has the fields and no report has the columns", async (t) => {
  const space = await scripted(t, pingTasks(2));
  const { stdout } = await space.run();
  const [{ reviewed, corrected, uncorrected_pass_rate }] = space.summary().models;
  assert.deepEqual([reviewed, corrected, uncorrected_pass_rate], [0, false, 1]);
  assert.doesNotMatch(stdout + space.readRun("summary.md"), /Reviewed|Before review/);
});

test("each judge is compared with the reviews and with the other, down to the trials", async (t) => {
  // The second judge also fails 2. The person fails 3 as well as 10, and passes 5.
  const answer = (call) =>
    call.model === "acme/judge2-1" && numberIn(call.prompt) === 2 ? ruling(false) : replyTo(call);
  const space = await judged(t, questions(10), { answer, args: ["--judge", "judge,judge2", "--bar", "0.5"] });
  const { stdout } = await space.fill(await space.sheet(), (n) => n === 5 || (n !== 3 && judgePasses(n)));
  const at = (number, passed) => ({ task: `qa/q${number}`, trial: 1, passed });
  const common = { model: "alpha", compared: 10 };
  assert.deepEqual((await space.shown()).agreement, {
    with_reviews: [
      { judge: "judge", ...common, agreed: 8, differences: [at(3, true), at(5, false)] },
      { judge: "judge2", ...common, agreed: 7, differences: [at(2, false), at(3, true), at(5, false)] },
    ],
    between_judges: [{ judge: "judge", other: "judge2", ...common, agreed: 9, differences: [at(2, true)] }],
  });
  assert.match(stdout, /judge2 +alpha +7 of 10 \(70%\) +qa\/q3 +qa\/q2, qa\/q5\n/);
  assert.match(space.readRun("summary.md"), /\| judge and judge2 \| alpha \| 9 of 10 \(90%\) \| qa\/q2 \| none \|/);
});

test("the reports say when a judge decided on its own model, and which rates are corrected", async (t) => {
  const answer = (call) => (isJudge(call) || call.prompt.includes("Criteria") ? ruling(true) : replyTo(call));
  const space = await judged(t, questions(3), { models: ["alpha", "beta"], answer, args: ["--judge", "alpha"] });
  await space.fill(await space.sheet("--models", "beta"));
  assert.deepEqual((await space.shown()).warnings, [
    "A judge decided on its own model's answers, as there was no other judge: alpha.",
    "Corrected by reviews: beta. Still as the judges found: alpha.",
  ]);
});

test("guessed verdicts are sampled and corrected, and read ones count as they stand", async (t) => {
  // Of 100 replies, 50 are only the answer, 40 hold it in a sentence, and 10 give another name for it.
  const replyFor = (n) =>
    n <= 50 ? `fact ${n}` : n <= 90 ? `People say that fact ${n} is what you want.` : "the usual";
  const files = questions(100, { checker: { type: "short_answer" } });
  const space = await scripted(t, files, ({ prompt }) => replyFor(numberIn(prompt)));
  await space.run("--bar", "0.7");
  assert.match(space.summary().decision, /unproven.* rests on 40 guessed verdicts/);

  await space.run("review", "--count", "20", "--out", "sheet.csv");
  const rows = parseSheet(space.read("sheet.csv"));
  const number = numberIn(rows[0].prompt);
  assert.ok(rows.length === 20 && rows.every(({ prompt }) => numberIn(prompt) > 50));
  assert.deepEqual(
    [rows[0].reference, rows[0].criteria],
    [`fact ${number}`, `Gives fact ${number} as its answer, in any words`],
  );
  space.write({ "sheet.csv": toSheet(rows.map((row) => ({ ...row, pass: "yes" }))) });
  await space.run("review", "--in", "sheet.csv");
  const { proven, models } = JSON.parse((await space.run("show", "--json")).stdout);
  assert.deepEqual([proven, models[0].pass_rate, models[0].uncorrected_pass_rate], [true, 1, 0.9]);
});
