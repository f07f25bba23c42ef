import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { madeUpCatalog, onCatalog, pricing } from "../../../support/catalog-stand-in.ts";
import { scripted } from "../../../support/scripted.ts";
import { chunk } from "../../../support/stand-in.ts";
import { pingRows, readJsonLines, workspace } from "../../../support/workspace.ts";

const entry = (model, more = {}) => ({ model, provider_order: [model.split("/")[0]], ...more });
const ONE = { "models.json": { a: entry("acme/a") } };
const listing = (...prices) => madeUpCatalog({ "acme/a": { pricing: pricing(...prices) } });
const costsIn = ({ models }) => Object.fromEntries(models.map((each) => [each.name, each.cost_per_trial_usd]));
const shown = async (space, ...runs) => JSON.parse((await space.cli("show", ...runs, "--json")).stdout);
const assertNear = (actual, wanted, share = 0.01) =>
  assert.ok(Math.abs(actual / wanted - 1) < share, `${actual}, not about ${wanted}`);

// "question 1" is 3 tokens, and each answer is 997.
const thousandTokens = () => ({ text: "pong", output_tokens: 997 });

test("stored answers follow a change of prices, once", async (t) => {
  const day = (a, b) => madeUpCatalog({ "acme/a": { pricing: pricing(a, a) }, "acme/b": { pricing: pricing(b, b) } });
  const files = { ...pingRows(9), "models.json": { a: entry("acme/a"), b: entry("acme/b") } };
  const space = await onCatalog(t, files, day(1, 2), thousandTokens);
  await space.run("--bar", "0.5");
  assert.deepEqual(costsIn(space.summary()), { a: 0.001, b: 0.002 });
  assert.doesNotMatch(space.summary().warnings.join(), /not the bill/);
  const [first] = space.runs();
  space.write({ "first.jsonl": (await space.run("export", first, "--format", "jsonl")).stdout });

  space.server.catalog = day(5, 0.2);
  const { calls, stdout } = await space.run("--bar", "0.5");
  const [today, { models, spent_usd }] = [{ a: 0.005, b: 0.0002 }, space.summary()];
  assert.deepEqual([calls.length, spent_usd, costsIn({ models })], [0, 0, today]);
  assert.deepEqual(
    models.map(({ name, cost_usd }) => [name, cost_usd]),
    [
      ["b", 0.018],
      ["a", 0.009],
    ],
  );
  assert.match(stdout, /a \(input from \$1\.00 to \$5\.00, output from .*: \$5\.00 per 1,000 trials, billed \$1\.00\)/);

  await t.test("in commands that make no call", async () => {
    await space.run("rescore", first);
    await space.run("rescore", "latest");
    for (const runs of [[first], ["latest"], space.runs(), ["first.jsonl"]])
      assert.deepEqual(costsIn(await shown(space, ...runs)), today);
  });
  await t.test("in an export, here and elsewhere, and on a third day", async () => {
    const exported = { "second.jsonl": (await space.run("export", "latest", "--format", "jsonl")).stdout };
    assert.deepEqual(costsIn(await shown(workspace(exported), "second.jsonl")), today);
    space.write(exported);
    space.server.catalog = day(1, 3);
    await space.run();
    for (const name of ["second.jsonl", ...space.runs()])
      assert.deepEqual(costsIn(await shown(space, name)), { a: 0.001, b: 0.003 });
  });
});

test("a fee that tokens do not explain stays", async (t) => {
  const pdf = `%PDF-1.4\n${"<< /Type /Page >>\n".repeat(2)}`;
  const models = { "models.json": { a: entry("acme/a", { pdf_engine: "mistral-ocr" }) } };
  const files = { ...pingRows(1, { files: ["../a.pdf"] }), "a.pdf": pdf, ...models };
  const space = await onCatalog(t, files, listing(1, 1), thousandTokens);
  await space.run();
  space.server.catalog = listing(10, 10);
  await space.run();
  // 2,000 tokens, and two pages at $0.002.
  assert.equal(costsIn(space.summary()).a, 0.024);
});

test("a long prompt is priced again by its own rates, on the endpoint that served it", async (t) => {
  const day = (long) => {
    const overrides = [{ min_prompt_tokens: 500, ...pricing(long, 0) }];
    const endpoints = [
      { tag: "acme/eu", pricing: pricing(9, 9) },
      { tag: "acme/us", pricing: pricing(1, 0, { overrides }) },
    ];
    return madeUpCatalog({ "acme/a": { endpoints } });
  };
  const space = await onCatalog(t, { ...pingRows(1, { prompt: "word".repeat(1000) }), ...ONE }, day(2));
  await space.run();
  space.server.catalog = day(7);
  assert.match((await space.run()).stdout, /Prices have changed.*long prompts/);
  assert.equal(costsIn(space.summary()).a, 0.007);
});

test("the hour of a run does not decide its cost", async (t) => {
  const overrides = [{ utc_start: 1800, utc_end: 0, ...pricing(5, 5) }];
  const space = await onCatalog(t, { ...pingRows(1), ...ONE }, listing(1, 1, { overrides }), thousandTokens);
  assert.match((await space.run()).stdout, /depends on the hour/);
  // Six hours at $5, and eighteen at $1.
  assert.equal(costsIn(space.summary()).a, 0.002);
});

test("an earlier release's answer keeps its bill, with a notice if today's price is far from it", async (t) => {
  const space = await onCatalog(t, { ...pingRows(1), ...ONE }, listing(1, 1), thousandTokens);
  await space.run();
  const file = space.at("runs/.cache", `${space.runs()[0]}.jsonl`);
  const [{ prices, cached_tokens, reasoning_tokens, ...old }] = readJsonLines(file);
  fs.writeFileSync(file, `${JSON.stringify(old)}\n`);
  for (const [price, notices] of [
    [1.1, 0],
    [0.2, 1],
  ]) {
    space.server.catalog = listing(price, price);
    assert.equal((await space.run()).calls.length, 0);
    assert.equal(costsIn(space.summary()).a, 0.001);
    assert.equal(
      space.summary().warnings.filter((each) => /earlier release.*\$0\.0002 today/.test(each)).length,
      notices,
    );
  }
});

const MANUAL = "Follow the manual.\n".repeat(1264); // 6,004 tokens
const documents = (count, questions) => ({
  "tasks/t.json": {
    dataset: "../t.jsonl",
    prompt: "{{ text }}\n{{ question }}",
    checker: { type: "contains", value: "pong" },
  },
  "t.jsonl": Array.from({ length: count * questions }, (_, row) =>
    JSON.stringify({ text: `Document ${row % count}.\n${MANUAL}`, question: `question ${row}` }),
  ).join("\n"),
});
const CACHES = madeUpCatalog({
  "acme/free-writes": { pricing: pricing(1, 0, { read: 0.1 }) },
  "acme/paid-writes": { pricing: pricing(1, 0, { read: 0.1, write: 1.25 }) },
  "anthropic/marked": { pricing: pricing(1, 0, { read: 0.1, write: 1.25 }) },
  "acme/none": { pricing: pricing(1, 0) },
});
const ALL = { "models.json": Object.fromEntries(CACHES.models.data.map(({ id }) => [id.split("/")[1], entry(id)])) };

// As shares of the uncached price: one call in a group of n writes, and the others read at a tenth.
for (const [name, files, wanted] of [
  ["one system prompt", pingRows(10, { system: MANUAL }), { "free-writes": 0.19, "paid-writes": 0.215, marked: 0.215 }],
  ["documents with two questions", documents(4, 2), { "free-writes": 0.55, "paid-writes": 0.675, marked: 0.675 }],
  ["prompts that share nothing", documents(4, 1), { "free-writes": 1, "paid-writes": 1.25, marked: 1 }],
  ["copies of one prompt", pingRows(4, { prompt: MANUAL }), { "free-writes": 1, "paid-writes": 1.25, marked: 1 }],
]) {
  test(`the cost of ${name} is the same at one trial, at five, and on a warm cache`, async (t) => {
    const space = await onCatalog(t, { ...files, ...ALL }, CACHES);
    await space.run();
    const once = costsIn(space.summary());
    // The stand-in caches in blocks of 128 tokens.
    for (const [model, share] of Object.entries(wanted)) assertNear(once[model], share * once.none, 0.1);
    space.server.cache.clear();
    for (const trials of ["5", "1"]) {
      await space.run("--trials", trials, "--no-cache");
      for (const [model, cost] of Object.entries(costsIn(space.summary()))) assertNear(cost, once[model], 0.05);
    }
  });
}

test("hits from variants do not count, the reports say so, and an export keeps the figure", async (t) => {
  const variants = [
    { name: "cold", params: { temperature: 0 } },
    { name: "warm", params: { temperature: 1 } },
  ];
  const benchmark = {
    models: [entry("acme/a")],
    prompt: { user: "{{ text }}" },
    dataset: { path: "t.jsonl" },
    graders: [{ type: "contains", value: "pong" }],
    variants,
  };
  const space = await onCatalog(
    t,
    { ...documents(2, 1), ...ONE, "benchmark.json": benchmark },
    listing(1, 0, { read: 0.1 }),
  );
  const { stdout } = await space.run("benchmark.json", "--trials", "2");
  const costs = costsIn(space.summary());
  for (const cost of Object.values(costs)) assertNear(cost, 0.00601);
  assert.match(stdout, /only for what a task shares with another task: .*\(0% of the input cached, against/);
  const exported = { "run.jsonl": (await space.run("export", "latest", "--format", "jsonl")).stdout };
  assert.deepEqual(costsIn(await shown(workspace(exported), "run.jsonl")), costs);
});

test("an endpoint that lists a price for hits and never has one gets no discount", async (t) => {
  const space = await onCatalog(t, { ...pingRows(5, { system: MANUAL }), ...ONE }, listing(1, 0, { read: 0.1 }));
  space.server.answer = () => {
    space.server.cache.clear();
    return "pong";
  };
  await space.run("--concurrency", "1");
  assertNear(costsIn(space.summary()).a, 0.006);
});

test("a conversation's later turn reads the one before it", async (t) => {
  const files = { ...pingRows(1, { prompt: MANUAL, follow_ups: ["And?"] }), ...ONE };
  const space = await onCatalog(t, files, listing(1, 0, { read: 0.1 }));
  await space.run("--trials", "5");
  assertNear(costsIn(space.summary()).a, 0.0066);
});

test("with a price in the entry, shared hits are charged at cached_input and repeats in full", async (t) => {
  const usage = { prompt_tokens: 6000, completion_tokens: 0, prompt_tokens_details: { cached_tokens: 5700 } };
  const space = await scripted(t, documents(2, 1), () => ({ chunks: [chunk({ content: "pong" }, "stop", { usage })] }));
  const price = { input: 1, output: 1, cached_input: 0.1 };
  space.write({ "models.json": { a: { provider: "openai_compat", base_url: space.server.url, model: "a", price } } });
  await space.run();
  assert.deepEqual([space.records()[0].cost_usd, costsIn(space.summary()).a], [0.00087, 0.006]);
  space.write(pingRows(100, { system: MANUAL }));
  await space.run();
  assertNear(costsIn(space.summary()).a, 0.00087);
});

test("an endpoint that has begun to cache is priced as it now would", async (t) => {
  const space = await onCatalog(t, { ...pingRows(10, { system: MANUAL }), ...ONE }, listing(1, 0));
  await space.run();
  space.server.catalog = listing(1, 0, { read: 0.1 });
  await space.run();
  assertNear(costsIn(space.summary()).a, 0.19 * 0.006);
});

test("a search does not drop a model for its cold calls", async (t) => {
  const catalog = madeUpCatalog({
    "acme/a": { pricing: pricing(1, 0, { read: 0.1 }) },
    "acme/b": { pricing: pricing(0.3, 0) },
  });
  const models = { "models.json": { a: entry("acme/a"), b: entry("acme/b") } };
  const space = await onCatalog(t, { ...documents(8, 8), ...models }, catalog);
  assert.match((await space.run("pick", "--bar", "0.8")).stdout, /^a is the cheapest/);
});

test("an earlier release's bill is held against today's price with caching", async (t) => {
  const space = await onCatalog(t, { ...pingRows(10, { system: MANUAL }), ...ONE }, listing(1, 0, { read: 0.1 }));
  await space.run();
  const file = space.at("runs/.cache", `${space.runs()[0]}.jsonl`);
  const asOld = ({ prices, cached_tokens, charges, ...old }) => `${JSON.stringify(old)}\n`;
  fs.writeFileSync(file, readJsonLines(file).map(asOld).join(""));
  assert.doesNotMatch((await space.run()).stdout, /earlier release/);
  space.server.catalog = listing(0.2, 0, { read: 0.02 });
  assert.match((await space.run()).stdout, /earlier release.*about \$0\.0022\d today/);
});
