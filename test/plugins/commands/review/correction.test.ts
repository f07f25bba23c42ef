import assert from "node:assert/strict";
import { test } from "node:test";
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
  assert.deepEqual(figuresOf(sampled), [0.76, 0.6392, 0.8498]);
  const { reviewed, corrected, uncorrected_pass_rate, score } = sampled.models[0];
  assert.deepEqual([reviewed, corrected, uncorrected_pass_rate, score], [40, true, 0.8, 0.76]);
  assert.deepEqual(figuresOf(await summaryOf(group(true, [100, 20, 20]))), [1, 0.5671, 1]);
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
  assert.deepEqual(figuresOf(summary), [0.76, 0.6392, 0.8498]);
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
