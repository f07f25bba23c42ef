import assert from "node:assert/strict";
import { test } from "node:test";
import { replayOutcomes } from "../bench/search.ts";
import { onCatalog, readCatalog } from "../support/catalog-stand-in.ts";
import { outside } from "../support/outside.ts";
import { range } from "../support/replay.ts";
import { numberOf, pingRows } from "../support/workspace.ts";

test("on 41 models' real results, a search finds the pick for a small part of the cost, as its dry run says", () => {
  const { bars, average } = replayOutcomes(() => {}, 20);
  assert.ok(average.found >= 0.99 && average.share <= 0.07, JSON.stringify(average));
  for (const { bar, likely, share } of bars) assert.ok(likely < 3 * share && share < 3 * likely, `at ${bar}`);
});

test("on two days of the real catalog, with shared documents, a search has the full run's pick and asks nothing twice", async (t) => {
  const catalogOf = (day) => readCatalog(outside("catalog", `${day}.json.gz`));
  const rows = range(100).map((n) => JSON.stringify({ n, document: `Document ${n % 5}. `.repeat(800) }));
  const task = pingRows(0, { dataset: "../t.jsonl", prompt: "{{ document }}\nquestion {{ n }}" });
  const answer = (call) => ({
    text: numberOf(call) % (call.model.length % 2 ? 2 : 25) ? "pong" : "miss",
    output_tokens: 200,
  });
  const [searched, full] = await Promise.all(
    range(2).map(() => onCatalog(t, { ...task, "t.jsonl": rows.join("\n") }, catalogOf("2026-07-23"), answer)),
  );
  await searched.run("models", "--shortlist", "--add");
  full.write({ "models.json": searched.read("models.json") });
  for (const day of ["2026-07-23", "2026-08-22"]) {
    for (const { server } of [searched, full]) server.catalog = catalogOf(day);
    await searched.run("pick", "--bar", "0.8");
    await full.run(
      "--bar",
      "0.8",
      "--models",
      searched
        .summary()
        .models.map(({ name }) => name)
        .join(),
    );
    assert.ok(full.summary().pick);
    assert.equal(searched.summary().pick, full.summary().pick);
  }
  const asked = searched.server.calls.map(({ model, prompt }) => model + prompt);
  assert.equal(new Set(asked).size, asked.length);
  assert.ok(searched.server.billed() < full.server.billed() / 5);
});
