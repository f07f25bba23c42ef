import assert from "node:assert/strict";
import { test } from "node:test";
import { sort } from "d3-array";
import { summarize } from "../../../../eval.ts";
import { correctRun } from "../../../../plugins/lib/reviews/correction.ts";
import { inferTask } from "../../../../plugins/lib/runs/folders.ts";
import { studyStandings } from "../../../../plugins/studies/standings.ts";
import { seeded } from "../../../support/lehmer.ts";
import { byName, jsonLines, record, rounded } from "../../../support/results.ts";
import { workspace } from "../../../support/workspace.ts";

const RULED = { rulings: [{ judge: "judge", question_hash: "q" }] };

/** `size` tasks on which the judge found `was`. The first `reviewed` have a review, and `passed` of those pass. */
function group(was, [size, reviewed, passed], { model = "alpha", is_sampled = true, trials = 1, name = "" } = {}) {
  return Array.from({ length: size * trials }, (_, at) => {
    const index = at % size;
    const review = index < reviewed ? { was, is_sampled } : undefined;
    const outcome = (review ? index < passed : was) ? "P" : "F";
    return record(model, `${name}${was}-${index}`, outcome, { ...RULED, review, trial: 1 + Math.floor(at / size) });
  });
}

async function summaryOf(...records) {
  const { stdout, stderr } = await workspace({ "r.jsonl": jsonLines(...records) }).cli("show", "r.jsonl", "--json");
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}
const figuresOf = ({ models: [{ pass_rate, ci }] }) => rounded([pass_rate, ...ci]);

test("the rate and its interval are those worked out by hand", async () => {
  const sampled = await summaryOf(group(true, [320, 30, 27]), group(false, [80, 10, 2]));
  assert.deepEqual(figuresOf(sampled), [0.76, 0.6314, 0.8466]);
  const { reviewed, corrected, uncorrected_pass_rate, score } = sampled.models[0];
  assert.deepEqual([reviewed, corrected, uncorrected_pass_rate, score], [40, true, 0.8, 0.76]);
  assert.deepEqual(figuresOf(await summaryOf(group(true, [100, 20, 20]))), [1, 0.8618, 1]);
  assert.deepEqual(figuresOf(await summaryOf(group(true, [400, 40, 40]))), [1, 0.9199, 1]);
  const faultless = await summaryOf(group(true, [380, 30, 30]), group(false, [20, 10, 0]));
  assert.deepEqual(figuresOf(faultless), [0.95, 0.8465, 0.9692]);
});

test("turning a review from pass to fail never raises the lower bound", async () => {
  const [random, plugins] = [seeded(21), { revisions: [], studies: [studyStandings] }];
  const upTo = (most) => 1 + Math.floor(random() * most);
  for (let round = 0; round < 25; round++) {
    const [size, trials, leniency] = [4 + upTo(80), upTo(3), 0.5 + random() / 2];
    const tasks = Array.from({ length: size }, (_, id) => inferTask({ id: `t${id}`, hash: "h", category: "all" }));
    const reviewedShare = random();
    const records = tasks.flatMap(({ id }, at) =>
      Array.from({ length: trials }, (_, trial) => {
        // Each group has a review, so that the rate is a corrected one.
        const was = at < 2 ? at === 0 : random() < leniency;
        const review = at < 2 || random() < reviewedShare ? { was, is_sampled: true } : undefined;
        return { ...RULED, model: "m", task: id, trial, review, passed: was || Boolean(review) };
      }),
    );
    const info = { contestants: [{ name: "m" }], options: {}, stops: [], notes: [] };
    const lowerBound = async () =>
      (await summarize(correctRun({ info, tasks, locations: [], records: () => records }), plugins)).summary.models[0]
        .ci[0];
    let before = await lowerBound();
    for (const record of sort(
      records.filter(({ review }) => review).map((each) => [random(), each]),
      ([at]) => at,
    )) {
      record[1].passed = false;
      const after = await lowerBound();
      // With several trials, a fail can raise the effective size a little, as it can for any rate.
      assert.ok(
        after <= before + (trials > 1 ? 0.005 : 1e-9),
        `round ${round}, at ${trials} trials: ${before} rose to ${after}`,
      );
      before = after;
    }
  }
});

test("with everything reviewed, the interval is the textbook's", async () => {
  const summary = await summaryOf(group(true, [320, 320, 288]), group(false, [80, 80, 16]));
  assert.deepEqual(figuresOf(summary), [0.76, 0.7158, 0.7993]);
});

test("a group with no review gives no corrected rate, and its known verdicts still count", async () => {
  const { models, proven, decision } = await summaryOf(group(true, [390, 30, 28]), group(false, [10, 0, 0]));
  assert.deepEqual([models[0].pass_rate, models[0].corrected, proven], [388 / 400, false, false]);
  assert.match(decision, /rests on a judge, and its 30 reviewed answers are not yet a random sample/);
});

test("free checks, errors and singled-out reviews are known outcomes", async () => {
  const free = Array.from({ length: 40 }, (_, index) => record("alpha", `free-${index}`, index < 10 ? "P" : "F"));
  const errors = Array.from({ length: 10 }, (_, index) => record("alpha", `error-${index}`, "E", RULED));
  const singledOut = group(true, [50, 50, 5], { is_sampled: false, name: "out-" });
  const { models } = await summaryOf(group(true, [100, 20, 18]), free, errors, singledOut);
  assert.equal(models[0].pass_rate, (90 + 10 + 5) / 200);
  assert.equal(models[0].uncorrected_pass_rate, (100 + 10 + 50) / 200);
});

test("an answer that came in three trials is one review", async () => {
  const summary = await summaryOf(group(true, [320, 30, 27], { trials: 3 }), group(false, [80, 10, 2], { trials: 3 }));
  assert.deepEqual(figuresOf(summary), [0.76, 0.6314, 0.8466]);
  assert.equal(summary.models[0].reviewed, 40);
});

test("a trial weighs by its share of its task", async () => {
  // The sample holds a passing task of one trial, and one failing trial of a task that has four: 1 / (1 + 1/4).
  const trialOf = (task, trial, outcome, review) => record("alpha", task, outcome, { ...RULED, trial, review });
  const sampled = { was: true, is_sampled: true };
  const others = [2, 3, 4].map((trial) => trialOf("b", trial, "P"));
  const { models } = await summaryOf(trialOf("a", 1, "P", sampled), trialOf("b", 1, "F", sampled), others);
  assert.equal(models[0].pass_rate, 0.8);
});

test("two corrected models are compared with the doubt of both samples", async () => {
  const gapAt = async (reviewed) => {
    const own = (model, share) => group(true, [400, reviewed, reviewed * share], { model });
    return byName((await summaryOf(own("alpha", 0.9), own("beta", 0.8))).models).beta;
  };
  const [few, all] = [await gapAt(40), await gapAt(400)];
  assert.deepEqual([few.gap_to_best.difference, all.gap_to_best.difference], [0.1, 0.1]);
  assert.deepEqual([few.behind_best, all.behind_best], [false, true]);
});

test("forty faultless reviews leave the pick with a faultless model, and prove it", async () => {
  const dear = group(true, [200, 0, 0], { model: "dear" }).map((each) => ({ ...each, cost_usd: 0.1 }));
  const cheap = group(true, [200, 40, 40]).map((each) => ({ ...each, cost_usd: 0.001 }));
  const { pick, proven } = await summaryOf(cheap, dear);
  assert.deepEqual([pick, proven], ["alpha", true]);
});

test("a pick needs no review if it holds with every judged or guessed pass as a fail", async () => {
  const withUnsure = (size, ground) =>
    summaryOf(Array.from({ length: 400 }, (_, at) => record("alpha", `t${at}`, "P", at < size ? ground : {})));
  // Wilson's lower limit is 0.9007 at 372 of 400, and 0.8978 at 371.
  assert.equal((await withUnsure(28, RULED)).proven, true);
  assert.equal((await withUnsure(28, { guessed: true })).proven, true);
  assert.match((await withUnsure(29, RULED)).decision, /unproven.* rests on a judge/);
  assert.match(
    (await withUnsure(29, { guessed: true })).decision,
    /unproven.* rests on 29 guessed verdicts, so ask for a marked answer [^.]*, name a judge with --judge, or review a sample: run/,
  );
});
