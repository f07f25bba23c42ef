/** Costs on two real days of OpenRouter's catalog. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { onCatalog, readCatalog } from "../support/catalog-stand-in.ts";
import { outside } from "../support/outside.ts";
import { pingRows } from "../support/workspace.ts";

const [JULY, AUGUST] = ["2026-07-23", "2026-08-22"].map((day) => readCatalog(outside(`catalog/${day}.json.gz`)));
const pin = (model, tag, more = {}) => ({ model, provider_order: [tag], ...more });
const [LUNA, HAIKU] = [pin("openai/gpt-5.6-luna", "openai"), pin("anthropic/claude-haiku-4.5", "anthropic")];
const MANUAL = "Follow the manual.\n".repeat(1264);
const answer = () => ({ text: "pong", output_tokens: 1000 });
const assertWithin = (share, actual, wanted, what = "") =>
  assert.ok(Math.abs(actual / wanted - 1) <= share, `${what} ${actual}, not about ${wanted}`);

test("the pick follows gpt-5.6-luna's fall to a fifth, and says what changed", async (t) => {
  const space = await onCatalog(t, { ...pingRows(40), "models.json": { luna: LUNA, haiku: HAIKU } }, JULY, answer);
  const first = await space.run("pick", "--bar", "0.8");
  assert.equal(space.summary().models.find(({ name }) => name === "haiku").trials, 40);
  assert.match(first.stdout, /^haiku /);
  space.server.catalog = AUGUST;
  const second = await space.run("pick", "--bar", "0.8");
  assert.match(second.stdout, /^luna .*luna \(input from \$1\.00 to \$0\.20, output from \$6\.00 to \$1\.20/s);
  const lacking = 40 - first.calls.filter(({ model }) => model === LUNA.model).length;
  assert.deepEqual(
    second.calls.map(({ model }) => model),
    Array(lacking).fill(LUNA.model),
  );
  assertWithin(0.001, space.summary().models.find(({ name }) => name === "luna").cost_per_trial_usd, 0.0012006);
});

test("on each endpoint whose price moved, July's answers cost what August's do", async (t) => {
  const endpointsOf = (day, slug) => day.endpoints[slug]?.data?.endpoints ?? [];
  const moved = Object.keys(JULY.endpoints).flatMap((slug) =>
    endpointsOf(JULY, slug).flatMap(({ tag, pricing }) => {
      const later = endpointsOf(AUGUST, slug).filter((each) => each.tag === tag);
      const hasMoved = later.length === 1 && JSON.stringify(later[0].pricing) !== JSON.stringify(pricing);
      return hasMoved && later[0].context_length > 8000 && !slug.includes(":")
        ? [[`${slug} ${tag}`, pin(slug, tag)]]
        : [];
    }),
  );
  assert.ok(moved.length > 100);
  const files = { ...pingRows(3, { system: MANUAL }), "models.json": Object.fromEntries(moved) };
  const space = await onCatalog(t, files, JULY, answer);
  const costs = () => new Map(space.summary().models.map((each) => [each.name, each.cost_per_trial_usd]));
  await space.run();
  space.server.catalog = AUGUST;
  space.server.cache.clear();
  assert.equal((await space.run()).calls.length, 0);
  const repriced = costs();
  await space.run("--no-cache");
  const wrong = [...costs()].filter(([name, cost]) => Math.abs(repriced.get(name) - cost) > cost * 0.05);
  assert.deepEqual(
    wrong.map(([name, cost]) => `${name} ${repriced.get(name)} ${cost}`),
    [],
  );
  t.diagnostic(`${moved.length} endpoints`);
});

const PDF = { ...pingRows(4, { files: ["../a.pdf"] }), "a.pdf": `%PDF-1.4\n${"<< /Type /Page >>\n".repeat(200)}` };
for (const [name, files, model] of [
  ["200 pages through OCR", PDF, { ...LUNA, pdf_engine: "mistral-ocr" }],
  ["200 pages read by the model", PDF, LUNA],
  ["a prompt of 300,000 tokens", pingRows(2, { prompt: `{{ n }} ${"word ".repeat(240_000)}` }), LUNA],
  ["the flex tier", pingRows(4), pin(LUNA.model, "openai/flex")],
  ["a marked system prompt", pingRows(20, { system: MANUAL }), HAIKU],
]) {
  test(`the estimate for ${name} is within 25% of the bill`, async (t) => {
    const space = await onCatalog(t, { ...files, "models.json": { model } }, AUGUST, answer);
    const { estimate_usd } = JSON.parse((await space.run("--dry-run", "--json")).stdout);
    const { billed } = await space.run();
    assertWithin(0.25, estimate_usd, billed);
    t.diagnostic(`${estimate_usd} estimated, ${billed} billed`);
  });
}
