import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertFields, PNG } from "../../support/cases.ts";
import { endpoint, standIn } from "../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../support/workspace.ts";

const zai = (tag, fields = {}) => endpoint({ tag, provider_name: "Z.AI", ...fields });
const MODELS = {
  "acme/large": {
    endpoints: [
      zai("z-ai/fp8", { supported_parameters: ["max_tokens", "reasoning"], max_completion_tokens: 4096 }),
      endpoint({ tag: "together" }),
      endpoint({ tag: "openai/flex", provider_name: "OpenAI" }),
    ],
    reasoning: { supported_efforts: ["low", "high"], mandatory: true },
  },
  "acme/blind": { input_modalities: ["text"] },
  "acme/retired": { endpoints: [] },
  "acme/free-thinker": { reasoning: { supported_efforts: null, mandatory: false } },
};
const large = (pins, fields = {}) => ({ model: "acme/large", provider_order: pins, ...fields });
const noKey = { env: { OPENROUTER_API_KEY: undefined } };

function assertNothingSpent({ code, stdout, stderr }, server, space) {
  assert.equal(code, 2, stderr);
  assert.equal(stdout, "");
  assert.deepEqual([server.calls, space.runs()], [[], []]);
}

test("routing faults are listed at once, each with its fix, before any paid call", async (t) => {
  const cases = {
    "wrong-pin": [large(["zai"]), /"zai".*z-ai\/fp8, together/],
    "display-name-as-pin": [large(["Z.AI"]), /"Z.AI".*z-ai\/fp8/],
    "wrong-variant": [large(["z-ai/int4"]), /"z-ai\/int4".*z-ai\/fp8/],
    "wrong-second-pin": [large(["together", "nobody"]), /"nobody"/],
    "pin-with-only-a-service-tier": [large(["openai"]), /"openai".*openai\/flex/],
    "unsupported-parameter": [large(["z-ai"], { sampling: { seed: 1 } }), /"seed".*max_tokens, reasoning/],
    "too-many-tokens": [large(["z-ai/fp8"], { max_tokens: 4097 }), /max_tokens.*4096/],
    "unsupported-effort": [large(["together"], { effort: "medium" }), /medium.*low, high/],
    "mandatory-reasoning": [large(["together"], { effort: "none" }), /none.*low, high/],
    "unknown-model": [{ model: "acme/lrage" }, /"acme\/lrage".*Did you mean "acme\/large"/],
    "model-with-no-endpoint": [{ model: "acme/retired" }, /no provider serves/],
    "judge-with-a-wrong-pin": [large(["zai"], { judge: true, enabled: false }), /"zai"/],
  };
  const server = await standIn(t, undefined, { models: MODELS });
  const entries = Object.entries(cases).map(([handle, [entry]]) => [handle, entry]);
  const models = { sound: large(["together"]), ...Object.fromEntries(entries) };
  const space = workspace({ "models.json": models, ...pingTasks(1, { rubric: { criteria: ["Is right."] } }) }, server);
  const result = await space.cli();
  assertNothingSpent(result, server, space);
  assert.doesNotMatch(result.stderr, /sound/);
  for (const [handle, [, fix]] of Object.entries(cases)) {
    const line = result.stderr.split("\n").find((each) => each.includes(`${handle}:`));
    await t.test(handle, () => assert.match(line ?? result.stderr, new RegExp(`${handle}:.*${fix.source}`)));
  }

  await t.test("--dry-run finds the same faults with no key", async () => {
    const dry = await space.cli("--dry-run", noKey);
    assertNothingSpent(dry, server, space);
    assert.deepEqual(dry.stderr.split("\n").sort(), result.stderr.split("\n").sort());
  });
});

test("what a task asks for is checked too: its parameters, tools and images", async (t) => {
  const server = await standIn(t, undefined, { models: MODELS });
  const files = {
    "models.json": { narrow: large(["z-ai"]), blind: { model: "acme/blind" } },
    "tasks/warm.json": { prompt: "a", params: { temperature: 1 } },
    "tasks/agent.json": { prompt: "b", tools: [{ name: "lookup" }] },
    "tasks/photo.json": { prompt: "c", images: ["dot.png"] },
    "tasks/plain.json": { prompt: "d" },
    "tasks/dot.png": PNG,
  };
  const space = workspace(files, server);
  const result = await space.cli();
  assertNothingSpent(result, server, space);
  for (const fault of [/narrow:.*"temperature"/, /narrow:.*"tools"/, /blind:.*images.*photo/]) {
    assert.match(result.stderr, fault);
  }
  assert.equal((await space.cli("--tasks", "plain", "--dry-run")).code, 0, "a task that is left out is no fault");
});

test("settings that some allowed endpoint takes are let through", async (t) => {
  const server = await standIn(t, undefined, { models: MODELS });
  const models = {
    "whole-provider": large(["z-ai"]),
    "at-the-cap": large(["z-ai/fp8"], { max_tokens: 4096, effort: "high" }),
    "second-pin-supports-it": large(["z-ai", "together"], { sampling: { seed: 1 }, max_tokens: 9000 }),
    "named-service-tier": large(["openai/flex"]),
    unpinned: large([], { sampling: { seed: 1 } }),
    "any-effort": { model: "acme/free-thinker", effort: "xhigh" },
    "no-effort": { model: "acme/free-thinker", effort: "none" },
    "not-routed": { provider: "openai_compat", model: "acme/unlisted", base_url: server.url },
    "not-selected": { model: "acme/unlisted", enabled: false, api_key_env: "UNSET_KEY" },
  };
  const { code, stderr } = await workspace({ "models.json": models, ...pingTasks(1) }, server).cli("--dry-run");
  assert.deepEqual({ code, stderr }, { code: 0, stderr: "" });
  assert.ok(!server.lookUps.some(({ url }) => url.includes("unlisted")));
});

test("a missing key is exit 2, and its variable is named", async (t) => {
  const server = await standIn(t);
  const own = (api_key_env) => ({ provider: "openai", model: "m", base_url: server.url, api_key_env });
  const models = { ...catalog("alpha", "beta"), unset: own("UNSET_KEY"), blank: own("BLANK_KEY") };
  const space = workspace({ "models.json": models, ...pingTasks(1) }, server);
  const result = await space.cli({ env: { ...noKey.env, BLANK_KEY: " ", OPENAI_API_KEY: "another" } });
  assertNothingSpent(result, server, space);
  assert.deepEqual(result.stderr.match(/\w+(?= is not set)/g).sort(), ["BLANK_KEY", "OPENROUTER_API_KEY", "UNSET_KEY"]);
});

test("a look-up that cannot be made is said, and the run goes on", async (t) => {
  const server = await standIn(t, undefined, { lookUps: false });
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(1) }, server);
  const { code, stderr } = await space.cli();
  assert.equal(code, 0);
  for (const text of [stderr, space.readRun("summary.md")]) assert.match(text, /503.*alpha.*unchecked/);
  assert.equal(space.records()[0].status, "pass");
});

test("--dry-run prints calls, cached calls and an estimate with its assumption", async (t) => {
  const server = await standIn(t);
  const local = (model, price) => ({ provider: "openai_compat", model, base_url: server.url, price });
  const files = {
    "models.json": {
      ...catalog("alpha"),
      capped: { ...local("capped", { input: 10, output: 20 }), max_tokens: 50 },
      unpriced: local("unpriced", undefined),
    },
    "tasks/a.json": { prompt: "a".repeat(400) },
    "tasks/b.json": { prompt: "b".repeat(400) },
  };
  const space = workspace(files, server);
  const dryRun = (...args) => space.cli("--dry-run", "--trials", "3", ...args, noKey);

  // A call is 100 tokens in. alpha: 1,000 out at the listed $1 and $2 a million, $0.0021. capped: 50 out, $0.002.
  const plan = JSON.parse((await dryRun("--json")).stdout);
  assertFields(plan, { tasks: 2, trials: 18, calls: 18, cached_calls: 0, estimate_usd: 0.0246 });
  const estimates = Object.fromEntries(plan.models.map(({ name, estimate_usd }) => [name, estimate_usd]));
  assert.deepEqual(estimates, { alpha: 0.0126, capped: 0.012, unpriced: null });
  assert.deepEqual(server.calls, []);
  assert.ok(!fs.existsSync(space.at("runs")), "a dry run writes nothing");

  await space.cli("--models", "alpha");
  const { code, stdout } = await dryRun();
  assert.equal(code, 0);
  assert.match(stdout, /alpha\s+contestant\s+4\s+2\s+\$0\.004\b/);
  assert.match(stdout, /unpriced\s+contestant\s+6\s+0\s+unknown/);
  assert.match(stdout, /16 calls to make, 2 cached.*\$0\.016.*unknown price/);
  assert.match(stdout, /assumes 4 characters a token.*1,?000 output tokens/);
  assertFields(JSON.parse((await dryRun("--json", "--no-cache")).stdout), { calls: 18, cached_calls: 0 });
  assert.equal(server.calls.length, 2);
});

test("--dry-run counts the judges' calls, for tasks with a rubric", async (t) => {
  const server = await standIn(t);
  const tasks = { ...pingTasks(3), ...pingTasks(2, { rubric: { criteria: ["Is right."] } }) };
  const space = workspace({ "models.json": catalog("alpha", "beta", "judge"), ...tasks }, server);
  const { stdout } = await space.cli("--dry-run", "--json", "--models", "alpha,beta", "--judge", "judge");
  const calls = Object.fromEntries(JSON.parse(stdout).models.map(({ name, calls }) => [name, calls]));
  assert.deepEqual(calls, { alpha: 3, beta: 3, judge: 4 });
});

test("--dry-run is exit 2 for each example that its checker disagrees with", async (t) => {
  const server = await standIn(t);
  const examples = { pass: ["pong", "ping"], fail: ["ping", "ping pong"] };
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(1, { examples }) }, server);
  const result = await space.cli("--dry-run");
  assertNothingSpent(result, server, space);
  assert.deepEqual(result.stderr.match(/examples\.\w+\[\d]/g), ["examples.pass[1]", "examples.fail[1]"]);
  assert.match(result.stderr, /tasks\/t01\.json/);
});
