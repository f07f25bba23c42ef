import assert from "node:assert/strict";
import { test } from "node:test";
import { parse } from "jsonc-parser";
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
  assert.deepEqual(await ids(), ["open/small", "open/gone", "open/medium", "x-ai/grand"]);
  assert.deepEqual(await ids("TWO", "grand"), ["x-ai/grand"]);
  assert.deepEqual(await ids("--max-price", "0.5", "--needs", "tools"), ["open/gone", "open/medium"]);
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
  assert.match(stderr, /Left out open\/gone.*Kept small/s);
  const text = space.read("models.json");
  assert.equal(text.replace(/\t"(open-small|grand)".*\r\n/g, "").replace("}, //", "} //"), own);
  assert.deepEqual(parse(text), {
    small: { model: "open/medium", enabled: false },
    "open-small": { model: "open/small", provider_order: ["host"], quantizations: ["bf16"] },
    grand: { model: "x-ai/grand", provider_order: ["xai"] },
  });
  assert.equal((await space.run()).calls.length, 2);
  await space.run("models", "--add");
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
