/** Five models' TriviaQA answers, with verdicts by people and by nine judges (Thakur et al. 2024). */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { group } from "d3-array";
import { count, mean, summarize, wilsonInterval } from "../../eval.ts";
import { applyReviews } from "../../plugins/lib/reviews/revision.ts";
import { drawSample, findGroups } from "../../plugins/lib/reviews/sampling.ts";
import { indexReviews, subjectOf } from "../../plugins/lib/reviews/store.ts";
import { inferTask } from "../../plugins/lib/runs/folders.ts";
import { studyStandings } from "../../plugins/studies/standings.ts";
import { seeded } from "../support/lehmer.ts";
import { outside } from "../support/outside.ts";

const PLUGINS = { revisions: [], studies: [studyStandings] };
const TASKS = 400;
/** The figures in docs/reviews.md are from 200, which takes minutes. */
const REPEATS = Number(process.env.REPEATS ?? 40);
const REVIEWS = Number(process.env.REVIEWS ?? 40);
const [header, ...rows] = fs
  .readFileSync(outside("judges/triviaqa.csv"), "utf8")
  .trim()
  .split(/\r?\n/)
  .map((line) => line.split(","));

/** Each pair of model and judge, as that model's answers with both verdicts. */
const PAIRS = [...group(rows, ([model]) => model).values()].flatMap((own) =>
  header
    .slice(3)
    .map((_, judge) =>
      own
        .filter((row) => row[2] !== "" && row[3 + judge] !== "")
        .map((row) => ({ isRight: row[2] === "1", was: row[3 + judge] === "1" })),
    ),
);

/** A later trial repeats a right first answer more often than a wrong one. Otherwise it is any answer of the model. */
const REPEATED = { true: 0.8, false: 0.3 };

function trueRate(answers, trials) {
  const first = mean(answers.map(({ isRight }) => Number(isRight)));
  const later = first * (REPEATED.true + (1 - REPEATED.true) * first) + (1 - first) * (1 - REPEATED.false) * first;
  return (first + (trials - 1) * later) / trials;
}

/** Tasks are drawn with replacement, so that an interval must allow for the tasks as well as for the judge. */
function simulatedRun(answers, trials, random) {
  const draw = () => ({ ...answers[Math.floor(random() * answers.length)], text: String(random()) });
  const tasks = Array.from({ length: TASKS }, (_, id) => inferTask({ id: `t${id}`, hash: `h${id}`, category: "all" }));
  const records = tasks.flatMap(({ id, hash }) => {
    const first = draw();
    return Array.from({ length: trials }, (_, at) => {
      const { isRight, was, text } = at === 0 || random() < REPEATED[first.isRight] ? first : draw();
      return { model: "m", task: id, task_hash: hash, trial: at + 1, text, isRight, passed: was, rulings: [] };
    });
  });
  const contestants = [{ name: "m", model: "m" }];
  const info = { contestants, options: {}, stops: [], notes: [] };
  return { info, tasks, locations: [], records: () => records };
}

async function intervalsOf(run) {
  const records = new Map(run.records().map((record) => [subjectOf(record).answer, record]));
  const lines = drawSample(findGroups(run), REVIEWS, new Map()).map(({ answer, sample }) => {
    const { task_hash: task, isRight: passed } = records.get(answer);
    return { task, answer, sample, passed, date: "2026-01-01" };
  });
  const { summary } = await summarize(applyReviews(run, indexReviews(lines)), PLUGINS);
  const firstTrials = run.records().filter(({ trial }) => trial === 1);
  const textbook = (passes) => wilsonInterval(mean(passes.map(Number)), passes.length);
  return {
    corrected: summary.models[0].ci,
    judge: textbook(firstTrials.map(({ passed }) => passed)),
    reviews: textbook(firstTrials.slice(0, REVIEWS).map(({ isRight }) => isRight)),
  };
}

const METHODS = ["corrected", "judge", "reviews"];

/** By method, how often its interval held the people's rate for one pair, and its mean width. */
async function measurePair(answers, trials, repeats, random) {
  const results = [];
  while (results.length < repeats) results.push(await intervalsOf(simulatedRun(answers, trials, random)));
  const figuresOf = (method) => {
    const truth = trueRate(answers, method === "corrected" ? trials : 1);
    const intervals = results.map((result) => result[method]);
    const coverage = mean(intervals.map(([low, high]) => Number(low <= truth && truth <= high)));
    return [method, { coverage, width: mean(intervals.map(([low, high]) => high - low)) }];
  };
  return { answers, ...Object.fromEntries(METHODS.map(figuresOf)) };
}

async function measure(trials) {
  const [random, repeats] = [seeded(2024), Math.ceil(REPEATS / trials)];
  const pairs = [];
  for (const answers of PAIRS) pairs.push(await measurePair(answers, trials, repeats, random));
  // The lowest of 45 noisy figures is too low, so the worst pairs are measured again, on five times as many new draws.
  const worst = [];
  for (const { answers } of pairs.toSorted((a, b) => a.corrected.coverage - b.corrected.coverage).slice(0, 3)) {
    worst.push((await measurePair(answers, trials, repeats * 5, random)).corrected.coverage);
  }
  const meanOf = (method, figure) => mean(pairs.map((pair) => pair[method][figure]));
  const means = METHODS.map((method) => [
    method,
    { coverage: meanOf(method, "coverage"), width: meanOf(method, "width") },
  ]);
  return { ...Object.fromEntries(means), worst };
}

for (const trials of [1, 3]) {
  test(`at ${count(trials, "trial")} a task, an interval corrected by ${REVIEWS} reviews holds the people's rate`, async (t) => {
    assert.equal(PAIRS.length, 45);
    const figures = await measure(trials);
    t.diagnostic(JSON.stringify(figures));
    const { corrected, judge, reviews, worst } = figures;
    assert.ok(corrected.coverage >= 0.95 && Math.min(...worst) >= 0.9, "it holds the rate too seldom");
    assert.ok(corrected.width < reviews.width, "the reviews alone would tell more");
    assert.ok(judge.coverage < 0.5, "these judges need no correction");
  });
}
