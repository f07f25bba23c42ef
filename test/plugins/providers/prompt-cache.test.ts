import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { madeUpCatalog, onCatalog, pricing } from "../../support/catalog-stand-in.ts";
import { pingRows } from "../../support/workspace.ts";

const CACHED = { pricing: pricing(1, 5, { read: 0.1, write: 1.25 }) };
const CATALOG = madeUpCatalog({ "anthropic/c": CACHED, "acme/a": CACHED });
const using = (model, more = {}) => ({
  "models.json": { m: { model, provider_order: [model.split("/")[0]], ...more } },
});
const MANUAL = "Follow the manual.\n".repeat(1264);
const marked = (text) => ({ type: "text", text, cache_control: { type: "ephemeral" } });

test("marking a system prompt of 6,000 tokens cuts the bill by over 80%, and changes no request's identity", async (t) => {
  const files = { ...pingRows(20, { system: MANUAL }), ...using("anthropic/c", { prompt_cache: false }) };
  const space = await onCatalog(t, files, CATALOG);
  const plain = await space.run();
  assert.equal(plain.calls[0].body.messages[0].content, MANUAL);
  space.write(using("anthropic/c"));
  assert.equal((await space.run()).calls.length, 0);
  const { calls, billed } = await space.run("--no-cache");
  assert.deepEqual(
    calls[0].body.messages.map(({ content }) => content),
    [[marked(MANUAL)], "question 1"],
  );
  assert.ok(billed < plain.billed * 0.2, `${billed} against ${plain.billed}`);

  space.write(using("anthropic/c", { prompt_cache: false }));
  await space.run();
  assert.equal(space.summary().models[0].cost_per_trial_usd.toFixed(4), "0.0060");
});

test("a document in the prompt is marked where it ends, after the system prompt that more tasks share", async (t) => {
  const task = (document, question) => ({ system: MANUAL, prompt: `${document.repeat(500)}\n${question}` });
  const tasks = [task("one ", "Why?"), task("one ", "When?"), task("two ", "Why?")];
  const files = Object.fromEntries(tasks.map((each, index) => [`tasks/t${index}.json`, each]));
  const space = await onCatalog(t, { ...files, ...using("anthropic/c") }, CATALOG);
  const { calls } = await space.run("--concurrency", "1");
  const document = marked(`${"one ".repeat(500)}\n`);
  assert.deepEqual(
    calls.map(({ body }) => body.messages[1].content),
    [[document, { type: "text", text: "Why?" }], [document, { type: "text", text: "When?" }], tasks[2].prompt],
  );
  for (const { body } of calls) assert.deepEqual(body.messages[0].content, [marked(MANUAL)]);
});

test("nothing is marked that is short, that no other task shares, or that is cached by itself", async (t) => {
  for (const files of [
    { ...pingRows(3, { system: "Be brief.\n".repeat(100) }), ...using("anthropic/c") },
    { ...pingRows(3, { prompt: `{{ n }}\n${MANUAL}` }), ...using("anthropic/c") },
    { ...pingRows(3, { system: MANUAL }), ...using("acme/a") },
  ]) {
    const { calls } = await (await onCatalog(t, files, CATALOG)).run("--trials", "2");
    assert.equal(calls.length, 6);
    assert.doesNotMatch(JSON.stringify(calls.map(({ body }) => body)), /cache_control/);
  }
});

test("the first call with a prefix goes alone, the others go together, and a budget stops those that wait", async (t) => {
  const [inFlight, ended] = [[], { count: 0 }];
  const answer = async ({ number }) => {
    inFlight.push(number - ended.count);
    await sleep(150);
    ended.count++;
    return "pong";
  };
  const space = await onCatalog(t, { ...pingRows(5, { system: MANUAL }), ...using("acme/a") }, CATALOG, answer);
  await space.run();
  assert.deepEqual(inFlight.slice(0, 2), [1, 1]);
  assert.ok(Math.max(...inFlight) > 1);
  assert.equal((await space.exits(3, ["--no-cache", "--max-cost", "0.0001"])).calls.length, 1);
});
