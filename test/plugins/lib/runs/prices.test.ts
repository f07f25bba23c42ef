import assert from "node:assert/strict";
import { test } from "node:test";
import { byName } from "../../../support/results.ts";
import { judgement, RUBRIC, scripted } from "../../../support/scripted.ts";
import { pingTasks } from "../../../support/workspace.ts";

test("a corrected price holds for stored answers and judgements wherever they are read, and a bill stays", async (t) => {
  const space = await scripted(t, pingTasks(2, RUBRIC), ({ model }) => ({
    text: model === "judge" ? judgement(8) : "pong",
    cost: model === "billed" ? 0.0001 : null,
  }));
  const catalogAt = (input) => {
    const entry = (model) => ({
      provider: "openai_compat",
      model,
      base_url: space.server.url,
      price: { input, output: 0 },
    });
    return {
      "models.json": {
        priced: entry("priced"),
        billed: entry("billed"),
        judge: { ...entry("judge"), enabled: false, judge: true },
      },
    };
  };
  space.write(catalogAt(0.15));
  await space.run();
  const [first] = space.runs();
  assert.equal(space.summary().pick, "priced");
  await space.run("export", first, "--format", "jsonl", "--out", "r.jsonl");

  space.write(catalogAt(15));
  for (const args of [["show", first], ["rescore", first], [], ["--resume", first], ["show", "r.jsonl"]]) {
    const { stdout, calls } = await space.run(...args, "--json");
    const { pick, models } = JSON.parse(stdout);
    const { priced, billed } = byName(models);
    // Ten tokens at $15 a million.
    const figures = [calls.length, pick, priced.cost_per_trial_usd, billed.cost_per_trial_usd, priced.judge_cost_usd];
    assert.deepEqual(figures, [0, "billed", 0.00015, 0.0001, 0.0003], args.join(" "));
  }
});
