import assert from "node:assert/strict";
import { test } from "node:test";
import { madeUpCatalog, onCatalog, pricing } from "../../support/catalog-stand-in.ts";
import { pingTasks } from "../../support/workspace.ts";

// "question 1" is 3 tokens at $1,000 a million, and 100 tokens of output are at $2,000: $0.203 a call.
const CATALOG = madeUpCatalog({ "acme/a": { pricing: pricing(1000, 2000) } });
const FILES = { "models.json": { a: { model: "acme/a", provider_order: ["acme"] } }, ...pingTasks(1) };
const firstEnding = (ending) => (call) => ({ text: "pong", output_tokens: 100, ending: call.number === 1 && ending });

test("a stream that is cut or timed out costs what OpenRouter says it billed", async (t) => {
  for (const [ending, cost] of [
    ["cut", 0.406],
    ["stall", 0.406],
    ["before usage", 0.203],
  ]) {
    const space = await onCatalog(t, FILES, CATALOG, firstEnding(ending));
    await space.run("--timeout", ending === "stall" ? "1" : "60");
    const [{ status, cost_usd, spent_usd }] = space.records();
    assert.deepEqual([status, cost_usd, spent_usd], ["pass", cost, cost], ending);
  }
});

test("cut streams count against the budget", async (t) => {
  const space = await onCatalog(t, FILES, CATALOG, firstEnding("cut"));
  assert.equal((await space.exits(3, ["--max-cost", "0.2"])).calls.length, 1);
});
