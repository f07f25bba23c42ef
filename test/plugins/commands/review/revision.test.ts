import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { noop } from "radashi";
import { overrule } from "../../../../plugins/lib/reviews/overrule.ts";
import { findRun } from "../../../../plugins/lib/runs/folders.ts";
import { byName, byTask, pickFields } from "../../../support/results.ts";
import { CHECKER, judged, judgePasses, numberIn, questions, replyTo, ruling } from "../../../support/reviewing.ts";
import { isJudge, judges, scripted } from "../../../support/scripted.ts";
import { catalog, pingTasks, ROOT, readJsonLines, workspace } from "../../../support/workspace.ts";

const figuresOf = ({ models: [model] }) =>
  pickFields(model, ["pass_rate", "ci", "score", "reviewed", "corrected", "uncorrected_pass_rate"]);

function overruleIn(space, ...given) {
  process.chdir(space.folder);
  try {
    return overrule(findRun("latest", noop), ...given);
  } finally {
    process.chdir(ROOT);
  }
}

async function exported(space) {
  await space.run("export", "latest", "--format", "jsonl", "--out", "out.jsonl");
  return readJsonLines(space.at("out.jsonl"));
}

test("a reviewed run", async (t) => {
  const space = await judged(t, questions(50));
  const [first] = space.runs();
  const stored = ["results.jsonl", "summary.json"].map((name) => space.readRun(name));
  await space.run("export", "latest", "--format", "jsonl", "--out", "unreviewed.jsonl");
  // Of 15 that the judge passed the person fails 3, and of 5 that it failed the person passes 1.
  const toFlip = { true: 3, false: 1 };
  await space.fill(await space.sheet("--count", "20"), (n) => judgePasses(n) !== toFlip[judgePasses(n)]-- > 0);
  const figures = figuresOf(await space.shown());

  await t.test("is corrected in reports and gates, and what is stored stays as it was", async () => {
    assert.deepEqual(figures, {
      ...{ pass_rate: 0.68, ci: figures.ci, score: 0.68 }, // 0.8 × 12/15 + 0.2 × 1/5
      ...{ reviewed: 20, corrected: true, uncorrected_pass_rate: 0.8 },
    });
    assert.deepEqual((await space.shown()).categories[0].pass_rates, [0.68]);
    assert.match((await space.exits(1, ["show", "--fail-under", "0.75"])).stderr, /alpha scores 0.68/);
    assert.deepEqual(stored, [space.readRun("results.jsonl"), space.readRun("summary.json")]);
  });

  await t.test("gives the same figures from its export, with or without reviews.jsonl", async () => {
    await exported(space);
    assert.deepEqual(figuresOf(await space.shown("out.jsonl")), figures);
    assert.deepEqual(figuresOf(await space.shown("unreviewed.jsonl")), figures);
    const { stdout } = await workspace({ "out.jsonl": space.read("out.jsonl") }).cli("show", "out.jsonl", "--json");
    assert.deepEqual(figuresOf(JSON.parse(stdout)), figures);
  });

  await t.test("keeps its figures through a rerun, a rescore, new ids and a new handle", async () => {
    await space.again("--no-cache");
    assert.deepEqual(figuresOf(space.summary()), figures);
    await space.run("rescore", "latest");
    assert.deepEqual(figuresOf(space.summary()), figures);
    space.write({
      ...questions(50, { prefix: "new-" }),
      "models.json": { a: catalog("alpha").alpha, ...judges("judge") },
    });
    await space.again();
    assert.deepEqual(figuresOf(space.summary()), figures);
  });

  await t.test("says nothing of tasks that were added since, here or merged with its export", async () => {
    space.write({ ...questions(150, { first: 51 }), "models.json": { ...catalog("alpha"), ...judges("judge") } });
    await space.again();
    assert.equal(figuresOf(await space.shown(first, "latest")).corrected, false);
    fs.renameSync(space.at("reviews.jsonl"), space.at("aside.jsonl"));
    const { corrected, reviewed } = figuresOf(await space.shown("out.jsonl", "latest"));
    assert.deepEqual([corrected, reviewed], [false, 20]);
    fs.renameSync(space.at("aside.jsonl"), space.at("reviews.jsonl"));
  });

  await t.test("says nothing of another reference, or of another answer", async () => {
    space.write(questions(50, { checker: { ...CHECKER, value: "another fact" } }));
    await space.run("rescore", first, "--judge", "judge");
    assert.equal(figuresOf(space.summary()).reviewed, 0);
    space.write(questions(50));
    space.server.answer = (call) => (isJudge(call) ? replyTo(call) : { text: replyTo(call), calls: [["extra", {}]] });
    await space.again("--no-cache");
    assert.equal(figuresOf(space.summary()).reviewed, 0);
  });
});

test("another model's reviews of the same answers are known outcomes, and correct nothing", async (t) => {
  const answer = (call) => (isJudge(call) ? ruling(true) : `reply ${numberIn(call.prompt)}`);
  const space = await judged(t, questions(20), { models: ["alpha", "beta"], answer });
  await space.fill(await space.sheet("--models", "alpha", "--count", "4"), () => false);
  const { alpha, beta } = byName((await space.shown()).models);
  assert.deepEqual([alpha.pass_rate, alpha.corrected], [0, true]);
  assert.deepEqual([beta.pass_rate, beta.corrected, beta.reviewed], [0.8, false, 4]);
});

test("an answer that came in three trials is shown once, and its review holds for all three", async (t) => {
  const space = await judged(t, questions(5), { args: ["--judge", "judge", "--trials", "3", "--bar", "0.7"] });
  const rows = await space.sheet();
  await space.fill(rows, () => true);
  const [{ passed, reviewed }] = (await space.shown()).models;
  assert.deepEqual([rows.length, passed, reviewed], [5, 15, 5]);
});

test("any one verdict can be overruled, and restored", async (t) => {
  const files = { ...pingTasks(2), "tasks/open.json": { prompt: "anything" } };
  const space = await scripted(t, files, () => "pong");
  await space.run();
  const trial = { model: "alpha", task: "t01", trial: 1 };
  const outcome = async () =>
    pickFields(byTask(await exported(space)).t01, ["passed", "status", "score", "check_detail", "review"]);

  overruleIn(space, trial, false, " Only an echo. ");
  assert.deepEqual(await outcome(), {
    ...{ passed: false, status: "fail", score: 0, check_detail: 'Overruled in review. found "pong"' },
    review: { was: true, is_sampled: false, note: "Only an echo." },
  });
  assert.match((await space.run("show")).stdout, /Reviewed +Before review.*\n +alpha +50% .* 1 +100% /);

  overruleIn(space, trial, true);
  assert.deepEqual(await outcome(), {
    ...{ passed: true, status: "pass", score: 1, check_detail: 'found "pong"' },
    review: undefined,
  });
  assert.throws(() => overruleIn(space, { ...trial, task: "open" }, true), /has no verdict to overrule \(unscored\)/);
  assert.throws(() => overruleIn(space, { ...trial, trial: 2 }, true), /has no trial 2 of "t01" by "alpha"/);
});

test("an overrule names the other trials that it turns, and its undo binds no later checker", async (t) => {
  const space = await scripted(t, { "models.json": catalog("alpha", "beta"), ...pingTasks(1) }, () => "pong");
  await space.run("--trials", "2");
  const trial = { model: "alpha", task: "t01", trial: 1 };
  const names = (turned) => turned.map(({ model, trial }) => `${model} ${trial}`).sort();
  assert.deepEqual(names(overruleIn(space, trial, false, "An echo.")), ["alpha 2", "beta 1", "beta 2"]);
  assert.deepEqual(names(overruleIn(space, trial, null)), ["alpha 2", "beta 1", "beta 2"]);
  space.write(pingTasks(1, { checker: { type: "not_contains", value: "pong" } }));
  await space.run("rescore", "latest");
  assert.deepEqual(pickFields(space.summary().models[0], ["pass_rate", "reviewed"]), { pass_rate: 0, reviewed: 0 });
  assert.match(space.read("reviews.jsonl"), /An echo/);
});

test("turning an overrule back leaves a corrected rate as it was, and a sampled review with its note", async (t) => {
  const space = await judged(t, questions(30));
  const rows = (await space.sheet("--count", "8")).map((row) => ({ ...row, note: "Mine." }));
  await space.fill(rows, (n) => n % 2 === 0);
  const figures = figuresOf(await space.shown());
  const drawn = rows.map(({ prompt }) => numberIn(prompt));
  const other = [1, 2, 3, 4, 6, 7, 8, 9, 11].find((n) => !drawn.includes(n));
  const trialOf = (n) => ({ model: "alpha", task: `qa/q${n}`, trial: 1 });
  overruleIn(space, trialOf(other), false, "A slip.");
  overruleIn(space, trialOf(drawn[0]), drawn[0] % 2 !== 0, "A slip.");
  assert.notDeepEqual(figuresOf(await space.shown()), figures);
  overruleIn(space, trialOf(other), true, "It was right.");
  overruleIn(space, trialOf(drawn[0]), null);
  assert.deepEqual(figuresOf(await space.shown()), figures);
  assert.equal(byTask(await exported(space))[`qa/q${drawn[0]}`].review.note, "Mine.");
});

test("overruling the misses of a model that a search stopped reopens it", async (t) => {
  const answer = ({ model }) =>
    model.includes("alpha") ? { text: "Pong!", cost: 0.001 } : { text: "pong", cost: 0.1 };
  const tasks = pingTasks(40, { checker: { type: "regex", pattern: "pong" } });
  const space = await scripted(t, { "models.json": catalog("alpha", "beta"), ...tasks }, answer);
  await space.run("pick", "--bar", "0.8");
  assert.equal(byName(space.summary().models).alpha.stopped_early, "cannot clear");
  for (const miss of space.records().filter(({ passed }) => !passed)) overruleIn(space, miss, true, "Right.");
  const { decision, warnings, incomplete } = JSON.parse((await space.cli("show", "--json")).stdout);
  assert.match(decision, /alpha \(cheaper\)\. To finish it, run .*--resume/);
  assert.ok(incomplete && warnings.some((warning) => /^Reopened, .*: alpha\.$/.test(warning)));
});
