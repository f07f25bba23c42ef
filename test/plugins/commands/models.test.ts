import assert from "node:assert/strict";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import { mapValues } from "radashi";
import { madeUpCatalog, onCatalog } from "../../support/catalog-stand-in.ts";
import { scripted } from "../../support/scripted.ts";
import { endpoint } from "../../support/stand-in.ts";
import { pingTasks } from "../../support/workspace.ts";

const pricing = (usd) => ({ prompt: String(usd / 1e6), completion: String((2 * usd) / 1e6) });
const at = (tag, usd, quantization = null, more = {}) =>
  endpoint({ tag, pricing: pricing(usd), quantization, ...more });
const listed = (usd, endpoints, more = {}) => ({
  pricing: pricing(usd),
  endpoints,
  supported_parameters: ["tools"],
  ...more,
});
const models = {
  "x-ai/grand": listed(3, [at("cloud", 1), at("xai/priority", 0.5), at("xai", 3)], {
    name: "Grand Two",
    architecture: { input_modalities: ["text", "image"] },
  }),
  "open/medium": listed(0.5, [at("tiny/int4", 0.1, "int4"), at("dear/fp8", 0.9, "fp8"), at("fair/fp8", 0.5, "fp8")]),
  "open/small": listed(0.1, [at("host", 0.2, "bf16"), at("host/fp4", 0.1, "fp4")], { supported_parameters: [] }),
  "open/gone": listed(0.2, []),
  "~x-ai/grand-latest": listed(3, [], { alias_target: { slug: "x-ai/grand" } }),
  "openrouter/auto": listed(-1e6, []),
};

test("models lists what can be pinned, cheapest first, by words, price and needs, with no key", async (t) => {
  const space = await scripted(t, {}, undefined, { models });
  const ids = async (...args) =>
    JSON.parse(
      (await space.exits(0, ["models", ...args, "--json"], { env: { OPENROUTER_API_KEY: undefined } })).stdout,
    ).map(({ id }) => id);
  assert.deepEqual(await ids(), ["open/small", "open/medium", "x-ai/grand"]);
  assert.deepEqual(await ids("TWO", "grand"), ["x-ai/grand"]);
  assert.deepEqual(await ids("--max-price", "0.5", "--needs", "tools"), ["open/medium"]);
  assert.deepEqual(await ids("--needs", "tools,image"), ["x-ai/grand"]);
  assert.match((await space.run("models", "medium")).stdout, /open\/medium +\$0\.50 +\$1\.00/);
  assert.match((await space.exits(2, ["models", "--needs", "tols"])).stderr, /Did you mean "tools"/);
  assert.match((await space.exits(2, ["models", "--add", "open/smal"])).stderr, /Did you mean "open\/small"/);
});

test("models --add writes pins that pass the preflight, and keeps every character of the catalog", async (t) => {
  const own =
    '{\r\n\t// Ours, with a } in it.\r\n\t"small": { "model": "open/medium", "enabled": false } // Last, for now.\r\n}\r\n';
  const space = await scripted(t, { ...pingTasks(1), "models.json": own }, undefined, { models });
  const { stderr } = await space.run("models", "--add");
  assert.match(stderr, /Kept small/);
  const text = space.read("models.json");
  assert.equal(text.replace(/\t"(open-small|grand)".*\r\n/g, "").replace("}, //", "} //"), own);
  assert.deepEqual(parse(text), {
    small: { model: "open/medium", enabled: false },
    "open-small": { model: "open/small", provider_order: ["host"], quantizations: ["bf16"] },
    grand: { model: "x-ai/grand", provider_order: ["xai"] },
  });
  assert.equal((await space.run()).calls.length, 2);
  assert.match((await space.run("models", "--add", "open/gone,open/small")).stderr, /Left out open\/gone/);
  assert.equal(space.read("models.json"), text);
});

test("models --add takes the cheapest endpoint that is not quantized below the others, in a new or empty catalog", async (t) => {
  for (const catalog of ["{}", '{ "a": { "provider": "mock" }, }']) {
    const space = await scripted(t, { "models.json": catalog }, undefined, { models });
    await space.run("models", "--add", "open/medium,x-ai/grand");
    const errors = [];
    assert.deepEqual(parse(space.read("models.json"), errors).medium.provider_order, ["fair/fp8"]);
    assert.deepEqual(errors, []);
  }
});

const priced = (usd, more = {}) => ({ pricing: pricing(usd), ...more });
const rated = (usd, intelligence_index) => priced(usd, { benchmarks: { artificial_analysis: { intelligence_index } } });
const inDays = (days) => new Date(Date.now() + days * 86_400_000);
const listOf = async (space, ...args) => JSON.parse((await space.run("models", ...args, "--json")).stdout);
const idsOf = async (space, ...args) => (await listOf(space, ...args)).map(({ id }) => id);

test("models lists only what a chat call can use, and free models when asked", async (t) => {
  const catalog = madeUpCatalog({
    "a/plain": priced(1),
    "a/plain:batch": priced(0.5),
    "a/plain:free": priced(0),
    "a/stealth": priced(0),
    "a/music": priced(0, { architecture: { output_modalities: ["text", "audio"] } }),
    "a/expiring": priced(1, { expiration_date: inDays(20).toISOString().slice(0, 10) }),
    "a/staying": priced(2, { expiration_date: inDays(60).toISOString().slice(0, 10) }),
    "a/failing": { endpoints: [{ status: -2 }] },
  });
  const space = await onCatalog(t, {}, catalog);
  assert.deepEqual(await idsOf(space), ["a/plain", "a/staying"]);
  assert.deepEqual(await idsOf(space, "--free"), ["a/plain:free", "a/stealth", "a/plain", "a/staying"]);
  assert.deepEqual(await idsOf(space, "a/plain:free"), ["a/plain:free"]);
  assert.match((await space.exits(2, ["models", "--add", "a/plain:batch"])).stderr, /no chat model/);
});

test("each row is the endpoint that would be pinned, and the filters apply to it", async (t) => {
  const row = { context_length: 128000, supported_parameters: ["tools", "seed"], pricing: pricing(1) };
  const good = at("good", 2);
  const cases = {
    healthy: [[at("a", 1, null, { status: -5 }), at("flaky", 1, null, { uptime_last_1d: 60 }), good], "good", 2],
    tools: [[at("a", 1, null, { supported_parameters: ["seed"] }), good], "good", 2],
    context: [[at("a", 1, null, { context_length: 64000 }), good], "good", 2],
    declared: [[at("vague", 1, "unknown"), at("open/fp8", 2, "fp8")], "open/fp8", 2],
    region: [[at("cloud", 1), at("cloud/eu", 3), at("cloud/us", 1.5)], "cloud/us", 1.5],
    // Its bare name lets in the dearer region, so that is the price.
    maker: [[at("a", 1), at("a/eu", 4), at("cheap", 1)], "a", 4],
  };
  const models = Object.entries(cases).map(([name, [endpoints]]) => [`a/${name}`, { ...row, endpoints }]);
  const space = await onCatalog(t, {}, madeUpCatalog(Object.fromEntries(models)));
  const shown = (await listOf(space)).map(({ id, pin, price }) => [id.slice(2), [...pin.provider_order, price.input]]);
  assert.deepEqual(
    Object.fromEntries(shown),
    mapValues(cases, ([, ...wanted]) => wanted),
  );
  assert.deepEqual(await idsOf(space, "--max-price", "1.5"), ["a/region"]);

  const { stdout } = await space.run("models", "a/healthy", "--endpoints");
  assert.match(stdout, /3 endpoints.*\$1\.00.* a \(failing\).*flaky \(failing\).*\$2\.00.*good /s);
  await space.exits(2, ["models", "a/healthy", "--endpoints", "--add"]);
});

test("the shortlist has the models that no cheaper one beats, and --add makes all of them run", async (t) => {
  const catalog = madeUpCatalog({
    "a/small": rated(1, 20),
    "a/twin": rated(1, 19),
    "a/beaten": rated(2, 20),
    "a/unrated": priced(0.5),
    "a/middle": rated(3, 40),
    "a/dearer-when-pinned": { ...rated(0.1, 30), endpoints: [at("a", 4)] },
    "a/best": rated(9, 60),
    ...Object.fromEntries(Array.from({ length: 40 }, (_, number) => [`a/dear-${number}`, rated(100, 50)])),
  });
  const own = '{\n  "mine": { "enabled": false, "model": "a/middle" } // Mine.\n}\n';
  const space = await onCatalog(t, { "models.json": own, ...pingTasks(1) }, catalog);
  assert.deepEqual(await idsOf(space, "--shortlist"), ["a/small", "a/middle", "a/best"]);
  assert.ok(space.server.lookUps.length < 15, "a model that is far too dear is not looked up");
  assert.match((await space.run("models", "--shortlist", "--add")).stderr, /Enabled mine/);
  assert.match(space.read("models.json"), /"mine": \{ "enabled": true, "model": "a\/middle" \}, \/\/ Mine/);
  assert.deepEqual((await space.run()).calls.map(({ model }) => model).sort(), ["a/best", "a/middle", "a/small"]);
});

test("--newer-than finds new models, and a week with none is no failure", async (t) => {
  const aged = (days) => priced(1, { created: inDays(-days).getTime() / 1000 });
  const space = await onCatalog(t, { "models.json": "{}" }, madeUpCatalog({ "a/new": aged(8), "a/old": aged(40) }));
  assert.deepEqual(await idsOf(space, "--newer-than", "9"), ["a/new"]);
  assert.deepEqual(await listOf(space, "--newer-than", "7", "--add"), []);
  assert.equal(space.read("models.json"), "{}");
  for (const _ of ["added", "kept"]) assert.equal((await listOf(space, "--newer-than", "9", "--add"))[0].handle, "new");
  await space.exits(2, ["models", "nothing", "--add"]);
});
