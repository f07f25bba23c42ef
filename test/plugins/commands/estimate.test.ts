import assert from "node:assert/strict";
import { test } from "node:test";
import { madeUpCatalog, onCatalog, pricing } from "../../support/catalog-stand-in.ts";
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

const pinned = (model, pin, more = {}) => ({ "models.json": { m: { model, provider_order: [pin], ...more } } });
const CATALOG = madeUpCatalog({
  "acme/a": {
    endpoints: [
      {
        context_length: 1e6,
        pricing: pricing(1, 2, { overrides: [{ min_prompt_tokens: 100_000, ...pricing(3, 6) }] }),
      },
      { tag: "acme/flex", pricing: pricing(0.5, 1) },
      { tag: "dear", pricing: pricing(10, 20) },
      { tag: "caching", pricing: pricing(1, 2, { read: 0.1, write: 1.25 }) },
    ].map((each) => ({ context_length: 1e6, ...each })),
  },
  "anthropic/c": { pricing: pricing(1, 5, { read: 0.1, write: 1.25 }) },
});
const AS_ASSUMED = () => ({ text: "pong", output_tokens: 1000 });
const pdfOf = (pages) => `%PDF-1.4\n${"1 0 obj << /Type /Page >> endobj\n".repeat(pages)}`;
const withPdf = { ...pingRows(4, { files: ["../a.pdf"] }), "a.pdf": pdfOf(200) };
const manual = pingRows(10, { system: "Follow the manual. ".repeat(4000) });

async function assertNearBill(space, ...flags) {
  const { estimate_usd } = JSON.parse((await space.run("--dry-run", "--json", ...flags)).stdout);
  const { billed } = await space.run(...flags);
  assert.ok(Math.abs(estimate_usd / billed - 1) < 0.05, `${estimate_usd} estimated, ${billed} billed`);
}

for (const [name, files, ...flags] of [
  ["a PDF that the model reads", { ...withPdf, ...pinned("acme/a", "acme") }],
  ["a PDF through OCR", { ...withPdf, ...pinned("acme/a", "acme", { pdf_engine: "mistral-ocr" }) }],
  ["a long prompt", { ...pingRows(2, { prompt: `{{ n }} ${"word ".repeat(100_000)}` }), ...pinned("acme/a", "acme") }],
  ["a tier", { ...pingRows(2), ...pinned("acme/a", "acme/flex") }],
  ["a prefix that is cached by itself", { ...manual, ...pinned("acme/a", "caching") }, "--trials", "3"],
  ["a prefix that is marked", { ...manual, ...pinned("anthropic/c", "anthropic") }, "--trials", "3"],
  ["a prefix that is not marked", { ...manual, ...pinned("anthropic/c", "anthropic", { prompt_cache: false }) }],
]) {
  test(`the estimate is near the bill for ${name}`, async (t) => {
    await assertNearBill(await onCatalog(t, files, CATALOG, AS_ASSUMED), ...flags);
  });
}

test("measured tokens are estimated at a new pin's price, and not under another PDF engine", async (t) => {
  const space = await onCatalog(t, { ...pingRows(3), ...pinned("acme/a", "acme") }, CATALOG);
  await space.run();
  space.write(pinned("acme/a", "dear"));
  await assertNearBill(space);
  space.write(withPdf);
  await space.run();
  space.write(pinned("acme/a", "dear", { pdf_engine: "mistral-ocr" }));
  await assertNearBill(space);
  await assertNearBill(space, "--no-cache");
});
