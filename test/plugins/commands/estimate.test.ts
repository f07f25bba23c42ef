import assert from "node:assert/strict";
import { test } from "node:test";
import { isJudge, judgement, RUBRIC, scripted } from "../../support/scripted.ts";
import { chunk } from "../../support/stand-in.ts";
import { pingRows } from "../../support/workspace.ts";

// At the listed $1 and $2 a million, an answer costs $0.00002 and a judgement $0.00024.
const using = (content, prompt_tokens, completion_tokens) => ({
  chunks: [
    chunk({ content }, "stop", {
      usage: { prompt_tokens, completion_tokens, cost: (prompt_tokens + 2 * completion_tokens) / 1e6 },
    }),
  ],
});

test("an estimate uses the tokens that the model really used, and is held against --max-cost", async (t) => {
  const space = await scripted(t, pingRows(9, RUBRIC), (call) =>
    isJudge(call) ? using(judgement(8), 200, 20) : using("pong", 10, 5),
  );
  const estimate = async (...flags) => JSON.parse((await space.run("--dry-run", "--json", ...flags)).stdout);
  const isNear = (actual, wanted) => assert.ok(Math.abs(actual / wanted - 1) < 0.5, `${actual}, not about ${wanted}`);
  assert.ok((await estimate()).estimate_usd > 0.018, "1,000 tokens an answer are assumed at first");
  await space.run("--limit", "3", "--judge", "judge");

  await t.test("for the same tasks again, and for the rest", async () => {
    assert.equal((await estimate("--no-cache", "--limit", "3")).estimate_usd, 0.00006);
    const { estimate_usd, assumption } = await estimate();
    assert.equal(estimate_usd, 0.00012);
    assert.match(assumption, /tokens that alpha really used/);
  });
  await t.test("for a judge, and after the prompt is edited", async () => {
    isNear((await estimate("--judge", "judge")).models[1].estimate_usd, 6 * 0.00024);
    space.write(pingRows(9, { prompt: "Answer this long question, number {{ n }}" }));
    isNear((await estimate()).estimate_usd, 9 * 0.00002);
  });
  await t.test("says whether the budget covers it", async () => {
    assert.match((await space.run("--dry-run", "--max-cost", "1")).stdout, /within the --max-cost of \$1\.00/);
    assert.match(
      (await space.run("--dry-run", "--max-cost", "0.0001")).stdout,
      /over the --max-cost of \$0\.0001, which covers about \d\d%/,
    );
  });
});

test("an attached text counts by its length", async (t) => {
  const task = { prompt: "Read", files: ["book.txt"] };
  const space = await scripted(t, { "tasks/book.json": task, "book.txt": "word ".repeat(80_000) });
  // 100,000 tokens in at $1 a million, and 1,000 out at $2.
  assert.equal(JSON.parse((await space.run("--dry-run", "--json")).stdout).estimate_usd.toFixed(3), "0.102");
});
