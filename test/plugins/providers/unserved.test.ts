import assert from "node:assert/strict";
import { test } from "node:test";
import { PNG } from "../../support/cases.ts";
import { madeUpCatalog, onCatalog, pricing } from "../../support/catalog-stand-in.ts";
import { scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { pingRows, pingTasks } from "../../support/workspace.ts";

const entry = (name, more = {}) => ({ model: `acme/${name}`, provider_order: ["acme"], ...more });
const entries = (...names) => Object.fromEntries(names.map((name) => [name, entry(name)]));
const CATALOG = madeUpCatalog({
  "acme/good": { endpoints: [{ pricing: pricing(2, 2), quantization: "fp8" }] },
  "acme/good:batch": {},
  "acme/nosy": { pricing: pricing(1, 1) },
  "acme/toolless": { endpoints: [{ supported_parameters: ["response_format", "max_tokens"] }, { tag: "other" }] },
  "acme/short": { endpoints: [{ context_length: 1000 }] },
  "acme/strict": { endpoints: [{ supported_parameters: ["response_format", "structured_outputs"] }] },
  "acme/azure": { endpoints: [{ supported_parameters: ["max_completion_tokens"], max_completion_tokens: 100 }] },
});
const POLICIES = { trains: ({ model_id }) => model_id === "acme/nosy", keeps: () => true };
const start = (t, models, tasks) => onCatalog(t, { "models.json": models, ...tasks }, CATALOG, undefined, POLICIES);
const linesAbout = (name, text) => text.split("\n").filter((line) => line.includes(name));
const TOOLS = { tools: [{ name: "look" }] };

test("what the lists show is one message a model: exit 2 in a run, and set aside in a search", async (t) => {
  const fixes = {
    retired: /no model "acme\/retired".*remove it/,
    batch: /Remove ":batch"/,
    toolless: /does not support "tools".*pin one of other/,
    coarse: /"quantizations"/,
  };
  const models = {
    ...entries("good", "retired", "toolless"),
    batch: entry("good:batch"),
    coarse: entry("good", { quantizations: ["fp4"] }),
  };
  const space = await start(t, models, { ...pingRows(40, TOOLS), ...pingTasks(1, { ...TOOLS, params: { seed: 1 } }) });
  const [run, search] = [await space.exits(2), await space.run("pick", "--bar", "0.8")];
  for (const [handle, fix] of Object.entries(fixes)) {
    for (const { stderr } of [run, search]) {
      assert.equal(linesAbout(`${handle}: `, stderr).length, 1, stderr);
      assert.match(linesAbout(`${handle}: `, stderr)[0], fix);
    }
    assert.match(space.readRun("summary.md"), new RegExp(`Set aside ${handle}`));
  }
  assert.deepEqual([run.calls, new Set(search.calls.map(({ model }) => model))], [[], new Set(["acme/good"])]);
  assert.match(search.stdout, /^good is the cheapest/);
  await space.exits(2, ["pick", "--models", "retired,toolless"]);
});

test("a JSON schema needs structured_outputs, and a JSON object does not", async (t) => {
  const asking = (type) => pingTasks(1, { params: { response_format: { type } } });
  const space = await start(t, entries("strict", "toolless"), asking("json_schema"));
  assert.match((await space.exits(2)).stderr, /^[^\n]*toolless: acme does not support "structured_outputs"[^\n]*\n$/);
  await space.run("--models", "strict");
  space.write(asking("json_object"));
  await space.run();
});

test("the token limit goes to an endpoint by the name that it lists", async (t) => {
  const limited = (max_tokens) => ({ azure: entry("azure", { max_tokens }), good: entry("good", { max_tokens }) });
  const space = await start(t, limited(100), pingTasks(1));
  const sent = (await space.run()).calls.map(({ body }) => [body.model, body.max_tokens, body.max_completion_tokens]);
  assert.deepEqual(sent.sort(), [
    ["acme/azure", undefined, 100],
    ["acme/good", 100, undefined],
  ]);
  space.write({ "models.json": limited(101) });
  assert.match((await space.exits(2)).stderr, /azure: .*up to 100/);
});

test("some tasks past the context are a notice, and all of them are a fault", async (t) => {
  const long = { "tasks/long.json": { prompt: "word ".repeat(2000), checker: { type: "contains", value: "pong" } } };
  const space = await start(t, entries("short", "good"), { ...pingTasks(2), ...long });
  const { stderr } = await space.cli();
  assert.deepEqual(linesAbout("context of", stderr), [
    "short: 1 task may not fit in its context of 1,000 tokens (long). One that does not is a miss.",
  ]);
  const failed = space.records().filter(({ passed }) => !passed);
  assert.deepEqual(
    failed.map(({ model, task, lasting }) => [model, task, lasting]),
    [["short", "long", true]],
  );
  assert.match((await space.exits(2, ["--tasks", "long"])).stderr, /short: no task fits/);
  space.write({ "models.json": { short: entry("short", { max_tokens: 1000 }) } });
  assert.match((await space.exits(2)).stderr, /no task fits.*max_tokens/);
});

test("the data policy is deny unless the entry allows it, and is no part of a request's identity", async (t) => {
  const space = await start(t, entries("good", "nosy"), pingRows(30));
  const first = await space.exits(3, ["--concurrency", "2"]);
  assert.ok(first.calls.every(({ body }) => body.provider.data_collection === "deny" && !("zdr" in body.provider)));
  assert.ok(first.calls.filter(({ model }) => model === "acme/nosy").length <= 2);
  assert.equal(linesAbout("data policy", first.stderr).length, 1);
  assert.match(first.stderr, /Stopped nosy: .*"data_collection": "allow"/);

  space.write({
    "models.json": { good: entry("good", { zdr: true }), nosy: entry("nosy", { data_collection: "allow" }) },
  });
  const second = await space.run();
  const asked = new Set(second.calls.map(({ model, body }) => `${model} ${body.provider.data_collection}`));
  assert.deepEqual(asked, new Set(["acme/nosy allow"]));
  space.write({ "models.json": entries("good", "nosy") });
  assert.deepEqual((await space.run()).calls, []);

  space.write({ "models.json": { good: entry("good", { zdr: true }) } });
  const { calls, stderr } = await space.exits(3, ["--no-cache", "--concurrency", "1"]);
  assert.deepEqual([calls.length, calls[0].body.provider.zdr], [1, true]);
  assert.match(stderr, /Stopped good: .*data policy/);
});

test("a model is stopped by a refusal that is known to last, or by three 404s in a row", async (t) => {
  const cases = {
    "an unknown slug": [() => failure(400, "acme/alpha-1 is not a valid model ID"), 1],
    "a deployment that refuses tools": [
      () => failure(400, "Function tools with reasoning_effort are not supported for x. Use /v1/responses."),
      1,
    ],
    "an unknown 404": [() => failure(404, "The trial period has ended"), 3],
    "404s between answers": [({ number }) => (number % 3 ? failure(404, "Not this one") : "pong"), 9],
  };
  for (const [name, [answer, calls]] of Object.entries(cases)) {
    const space = await scripted(t, pingRows(9), answer);
    assert.equal((await space.exits(3, ["--concurrency", "1"])).calls.length, calls, name);
    assert.ok(!space.records().some(({ lasting }) => lasting), "none of that is a miss of the model's");
  }
});

test("a service tier is estimated at its own price, however it is asked for", async (t) => {
  const tiers = Object.entries({ acme: 2, "acme/flex": 1, "acme/priority": 4 });
  const catalog = madeUpCatalog({
    "acme/a": { endpoints: tiers.map(([tag, usd]) => ({ tag, pricing: pricing(usd, 0) })) },
  });
  const models = {
    usual: entry("a"),
    pinned: entry("a", { provider_order: ["acme/priority"] }),
    named: entry("a", { params: { extra_body: { service_tier: "flex" } } }),
    floor: entry("a:floor"),
  };
  const space = await onCatalog(t, { "models.json": models, "tasks/a.json": { prompt: "word".repeat(500) } }, catalog);
  const wanted = { usual: 0.001, pinned: 0.002, named: 0.0005, floor: 0.0005 };
  const estimates = JSON.parse((await space.run("--dry-run", "--json")).stdout).models;
  assert.deepEqual(Object.fromEntries(estimates.map(({ name, estimate_usd }) => [name, estimate_usd])), wanted);
  await space.run();
  assert.deepEqual(Object.fromEntries(space.records().map(({ model, cost_usd }) => [model, cost_usd])), wanted);
});

test("a search sets aside a model that only a call shows to be against the data policy", async (t) => {
  const space = await start(t, entries("good", "nosy"), pingRows(60));
  const { stdout, stderr, calls } = await space.run("pick", "--bar", "0.8");
  assert.match(stdout, /^good is the cheapest/);
  assert.equal(linesAbout("data policy", stderr).length, 1);
  assert.ok(calls.filter(({ model }) => model === "acme/nosy").length <= 8);
});

test("a search does not go on without the current model", async (t) => {
  const space = await start(t, entries("good", "retired"), pingRows(40));
  assert.match((await space.exits(2, ["pick", "--current", "retired"])).stderr, /model retired: /);
});

test("a search sets aside a model that takes no images", async (t) => {
  const catalog = madeUpCatalog({ "acme/good": {}, "acme/blind": { input_modalities: ["text"] } });
  const files = { "models.json": entries("good", "blind"), ...pingTasks(3, { images: ["a.png"] }), "tasks/a.png": PNG };
  assert.match((await (await onCatalog(t, files, catalog)).run("pick")).stderr, /Set aside blind: takes no images/);
});
