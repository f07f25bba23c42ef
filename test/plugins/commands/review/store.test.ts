import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { judged, questions } from "../../../support/reviewing.ts";

test("reviews.jsonl", async (t) => {
  const space = await judged(t, questions(10));
  const rows = await space.sheet();
  const linesAfter = async (part, passes) => {
    fs.rmSync(space.at("reviews.jsonl"), { force: true });
    await space.fill(part, passes);
    return space.read("reviews.jsonl");
  };
  const ours = await linesAfter(rows.slice(0, 6), () => true);
  const theirs = (await linesAfter(rows.slice(4), () => false)).replace(/"date":"\d+/g, '"date":"2999');
  const figuresWith = async (content) => {
    if (content) space.write({ "reviews.jsonl": content });
    const [{ reviewed, pass_rate }] = (await space.shown()).models;
    return [reviewed, pass_rate];
  };

  await t.test("holds hashes, verdicts and dates, and no prompt, answer, id or model", () => {
    assert.deepEqual(Object.keys(JSON.parse(ours.split("\n")[0])), [
      "task",
      "answer",
      "question",
      "passed",
      "sample",
      "date",
    ]);
    assert.doesNotMatch(ours, /question \d|reply|fact|alpha|acme|qa/);
  });

  await t.test("merges by keeping both sides' lines, and the newest counts in either order", async () => {
    assert.deepEqual(await figuresWith(ours + theirs), [10, 0.4]);
    assert.deepEqual(await figuresWith(theirs + ours), [10, 0.4]);
  });

  await t.test("loses no review to conflict markers, CRLF or a byte-order mark", async () => {
    const conflicted = `\ufeff<<<<<<< HEAD\n${ours}||||||| base\n=======\n${theirs}\n>>>>>>> theirs\n`;
    assert.deepEqual(await figuresWith(conflicted.replaceAll("\n", "\r\n")), [10, 0.4]);
  });

  await t.test("takes a new verdict over one from a clock that is ahead", async () => {
    space.write({ "reviews.jsonl": theirs });
    await space.fill(rows, () => true);
    assert.deepEqual(await figuresWith(), [10, 1]);
  });

  await t.test("loses no review to a last line that is torn or has no end, also once more are added", async () => {
    const torn = Buffer.from(`${ours}{"task":"a","note":"é`).subarray(0, -1);
    for (const content of [torn, ours.trimEnd()]) {
      assert.equal((await figuresWith(content))[0], 6);
      await space.fill(rows.slice(6), () => true);
      assert.deepEqual(await figuresWith(), [10, 1]);
    }
  });

  await t.test("stops a run before any spend if a line is broken, and names it", async () => {
    space.write({ "reviews.jsonl": `{oops\n${ours.replace("true", '"yes"')}` });
    for (const args of [["--judge", "judge", "--no-cache"], ["rescore", "latest"], ["show"], ["review"]]) {
      const { stderr, calls } = await space.exits(2, args);
      assert.match(stderr, /^reviews.jsonl:1: "{oops" is not a review.*\nreviews.jsonl:2: "passed": expected boolean/);
      assert.deepEqual([calls.length, space.runs().length], [0, 1]);
    }
  });
});
