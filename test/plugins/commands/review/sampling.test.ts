import assert from "node:assert/strict";
import { test } from "node:test";
import { drawSample, randomSampleOf } from "../../../../plugins/lib/reviews/sampling.ts";
import { indexReviews } from "../../../../plugins/lib/reviews/store.ts";

const NONE = new Map();
const named = (prefix, size) => Array.from({ length: size }, (_, index) => `${prefix}${index}`);
const groupsOf = (failed, passed, seed = "a") =>
  [failed, passed].map((answers, was) => ({ seed: `${seed}${was}`, answers: new Set(answers) }));
const draw = (groups, count, reviews = NONE) => drawSample(new Map([["alpha", groups]]), count, reviews);
const reviewsOf = (...draws) => indexReviews(draws.flat().map((each) => ({ ...each, date: "2026-01-01" })));
const countOf = (draws, prefix) => draws.filter(({ answer }) => answer.startsWith(prefix)).length;
const sizesOf = (groups, reviews) => groups.map((group) => randomSampleOf(group, reviews).size);
const unreviewed = (draws, reviews) => draws.filter(({ answer }) => !reviews.has(answer));

const USUAL = groupsOf(named("f", 80), named("p", 320));

test("the groups share the reviews in proportion, with at least a quarter each, until one runs out", () => {
  const split = (failed, passed, count) => {
    const draws = draw(groupsOf(named("f", failed), named("p", passed)), count);
    return [countOf(draws, "f"), countOf(draws, "p")];
  };
  assert.deepEqual(split(80, 320, 40), [10, 30]);
  assert.deepEqual(split(160, 240, 40), [16, 24]);
  assert.deepEqual(split(380, 20, 40), [30, 10]);
  assert.deepEqual(split(3, 397, 40), [3, 37]);
  assert.deepEqual(split(0, 400, 40), [0, 40]);
  assert.deepEqual(split(5, 7, 40), [5, 7]);
  assert.deepEqual(split(1, 399, 2), [1, 1]);
});

test("the sample is the same whatever the records' order and however much is reviewed, and 100 extends 40", () => {
  const first = draw(USUAL, 40);
  assert.deepEqual(draw(groupsOf(named("f", 80).reverse(), named("p", 320).reverse()), 40), first);
  for (const done of [1, 17, 40]) assert.deepEqual(draw(USUAL, 40, reviewsOf(first.slice(0, done))), first);
  assert.deepEqual(draw(USUAL, 100, reviewsOf(first)).slice(0, 40), first);
});

test("every answer of a group is as likely to be drawn", () => {
  const times = new Map(named("p", 20).map((answer) => [answer, 0]));
  for (const seed of named("", 400)) {
    for (const { answer } of draw(groupsOf([], times.keys(), seed), 5)) times.set(answer, times.get(answer) + 1);
  }
  // 100 each, with a standard deviation of 8.7.
  assert.deepEqual(
    [...times.values()].filter((each) => Math.abs(each - 100) > 30),
    [],
  );
});

test("wherever a reviewer stops, every review so far counts, for each of two models that share answers", () => {
  const [alpha, beta] = ["a", "b"].map((seed) => groupsOf(named(`f${seed}`, 20), named("p", 90), seed));
  const both = new Map(Object.entries({ alpha, beta }));
  const draws = drawSample(both, 40, NONE);
  assert.equal(new Set(draws.map(({ answer }) => answer)).size, 80);
  for (let done = 0; done <= 80; done += 5) {
    const reviews = reviewsOf(draws.slice(0, done));
    const counted = [...alpha, ...beta].flatMap((group) => [...randomSampleOf(group, reviews)]);
    assert.deepEqual(counted.sort(), [...reviews.keys()].sort());
    assert.deepEqual(drawSample(both, 40, reviews), draws);
  }
});

test("an answer's place tells neither the judge's verdict nor the model", () => {
  const [fails, firsts] = [Array(80).fill(0), Array(80).fill(0)];
  for (const name of named("model-", 100)) {
    const other = groupsOf(named("fb", 20), named("pb", 60), "b");
    const byModel = new Map(
      Object.entries({ [name]: groupsOf(named("fa", 20), named("pa", 60)), [`${name}b`]: other }),
    );
    for (const [place, { model, answer }] of drawSample(byModel, 40, NONE).entries()) {
      fails[place] += Number(answer.startsWith("f"));
      firsts[place] += Number(model === name);
    }
  }
  assert.ok(fails.every((times) => Math.abs(times - 25) < 18) && firsts.every((times) => Math.abs(times - 50) < 20));
});

test("reviews for another model, and those singled out, are no part of a sample and are not asked for again", () => {
  const twin = groupsOf(named("f", 80), named("p", 320), "b");
  const [{ answer }] = draw(twin, 40);
  const reviews = reviewsOf(draw(USUAL, 40), { answer });
  assert.deepEqual(sizesOf(twin, reviews), [0, 0]);
  assert.equal(unreviewed(draw(twin, 40, reviews), reviews).length, 40);
});

test("an answer that the judge both passed and failed is shown once, and breaks neither sample", () => {
  const groups = groupsOf(named("p", 15), named("p", 100));
  const draws = draw(groups, 40);
  assert.deepEqual([draws.length, ...sizesOf(groups, reviewsOf(draws))], [40, 10, 30]);
});

test("a sample outlasts a few new tasks and any number of deleted ones", () => {
  const draws = draw(USUAL, 40);
  assert.deepEqual(sizesOf(groupsOf(named("f", 82), named("p", 328)), reviewsOf(draws)), [10, 30]);
  const kept = named("p", 160);
  const [, size] = sizesOf(groupsOf([], kept), reviewsOf(draws));
  assert.equal(size, draws.filter(({ answer }) => kept.includes(answer)).length);
});

test("a sample drawn before many tasks were added counts for nothing until the new ones have their share", () => {
  for (const [before, after] of [
    [320, 640],
    [40, 100],
    [40, 2000],
  ]) {
    const first = draw(groupsOf([], named("p", before)), 40);
    const grown = groupsOf([], named("p", after));
    assert.deepEqual(sizesOf(grown, reviewsOf(first)), [0, 0]);
    const second = draw(grown, 40, reviewsOf(first));
    assert.equal(unreviewed(second, reviewsOf(first)).length, 40);
    assert.deepEqual(draw(grown, 40, reviewsOf(first, second.slice(0, 9))), second);
    assert.deepEqual(sizesOf(grown, reviewsOf(first, second)), [0, 40]);
  }
});

test("after a tenth more tasks, only the new answers that fall into the sample are asked for", () => {
  const first = draw(groupsOf([], named("p", 400)), 40);
  const open = unreviewed(draw(groupsOf([], named("p", 440)), 40, reviewsOf(first)), reviewsOf(first));
  assert.ok(open.length < 10 && open.every(({ answer }) => Number(answer.slice(1)) >= 400));
});

test("a sample drawn under a lenient judge does not stand for a strict one's fails", () => {
  const strict = groupsOf([...named("f", 80), ...named("p", 200)], named("p", 320).slice(200));
  assert.equal(sizesOf(strict, reviewsOf(draw(USUAL, 40)))[0], 0);
});

test("a sample with every other answer skipped is not a random one", () => {
  const skipping = draw(groupsOf([], named("p", 320)), 40).filter((_, index) => index % 2 === 0);
  assert.deepEqual(sizesOf(USUAL, reviewsOf(skipping)), [0, 0]);
});
