import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { scripted } from "../support/scripted.ts";
import { chunk, failure, standIn } from "../support/stand-in.ts";
import { catalog, KEY, OWN_PROCESS, pingTasks, workspace } from "../support/workspace.ts";

const OWN_KEY = "own-key-0123456789";
const everyRequest = (server) => [...server.calls, ...server.lookUps];

test("a key goes only to its own address, whatever OPENAI_* variables say", async (t) => {
  const [router, other, decoy] = await Promise.all([standIn(t), standIn(t), standIn(t)]);
  const providers = ["openrouter", "openai", "anthropic", "openai_compat"];
  const moved = providers.flatMap((provider) => [
    [`${provider}-keyless`, { provider, model: `keyless/${provider}`, base_url: other.url }],
    [`${provider}-keyed`, { provider, model: `keyed/${provider}`, base_url: other.url, api_key_env: "OWN_KEY" }],
  ]);
  const models = {
    ...catalog("alpha"),
    second: { model: "acme/second", api_key_env: "SECOND_KEY" },
    ...Object.fromEntries(moved),
  };
  const env = {
    OWN_KEY,
    SECOND_KEY: " second-key-0123456789\n",
    ANTHROPIC_API_KEY: "leak-anthropic",
    OPENAI_API_KEY: "leak-key",
    OPENAI_ADMIN_KEY: "leak-admin",
    OPENAI_ORG_ID: "leak-org",
    OPENAI_PROJECT_ID: "leak-project",
    OPENAI_CUSTOM_HEADERS: "Authorization: Bearer leak-header\nX-Team: leak-team",
    OPENAI_BASE_URL: decoy.url,
    OPENAI_LOG: "debug",
  };
  const space = workspace({ "models.json": models, ...pingTasks(1) }, router);
  const { code, stdout, stderr } = await space.cli("--json", { ...OWN_PROCESS, env });
  assert.equal(code, 0, stderr);
  const keysAt = (server) =>
    Object.fromEntries(server.calls.map(({ model, headers }) => [model, headers.authorization]));

  await t.test("OpenRouter gets its key, or the one an entry names, trimmed", () => {
    const wanted = { "acme/alpha-1": `Bearer ${KEY}`, "acme/second": "Bearer second-key-0123456789" };
    assert.deepEqual(keysAt(router), wanted);
  });
  await t.test("an entry's own address gets the key it names, or none", () => {
    const wanted = providers.flatMap((provider) => [
      [`keyless/${provider}`, undefined],
      [`keyed/${provider}`, `Bearer ${OWN_KEY}`],
    ]);
    assert.deepEqual(keysAt(other), Object.fromEntries(wanted));
  });
  await t.test("look-ups keep to the same rule", () => {
    assert.ok(other.lookUps.length > 0 && router.lookUps.length > 0);
    assert.ok(!JSON.stringify(other.lookUps).includes(KEY));
    assert.ok(!JSON.stringify(router.lookUps).includes(OWN_KEY));
  });
  await t.test("no OPENAI_* variable adds a header, moves a call or logs a request", () => {
    assert.doesNotMatch(JSON.stringify([router, other].flatMap(everyRequest)), /leak-/);
    assert.deepEqual(everyRequest(decoy), []);
    assert.doesNotMatch(stdout + stderr, /chat\/completions/);
  });
});

test("a redirect is not followed, so the key and the prompt stay at their address", async (t) => {
  const elsewhere = await standIn(t);
  const server = await standIn(t, () => failure(307, "moved", { location: `${elsewhere.url}/chat/completions` }));
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(1) }, server);
  assert.equal((await space.cli()).code, 3);
  assert.match(space.records()[0].error, /307/);
  assert.deepEqual(everyRequest(elsewhere), []);
});

test("a key or an address that a server repeats in its errors reaches no file and no message", async (t) => {
  const server = await standIn(t, ({ prompt, headers }) => {
    const echo = `rejected ${headers.authorization} at ${headers.host}`;
    return {
      "question 1": "pong",
      "question 2": failure(400, echo),
      "question 3": failure(500, "upstream", {}, { raw: { echo } }),
      "question 4": { chunks: [chunk({}, "error", { error: { code: 502, message: echo } })] },
      "question 5": (response) => response.writeHead(502).end(`<html>${echo}</html>`),
      // The key lies across the place where a long message is cut.
      "question 6": failure(400, `${"x".repeat(955)} ${echo}`),
      "question 7": failure(401, echo),
    }[prompt];
  });
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(7) }, server);
  const { code, stdout, stderr } = await space.cli("--retries", "0", "--concurrency", "1");
  assert.equal(code, 3);
  assert.equal(space.records().filter(({ error }) => /rejected Bearer/.test(error)).length, 6);

  const files = fs.readdirSync(space.folder, { recursive: true }).filter((at) => fs.statSync(space.at(at)).isFile());
  const texts = { stdout, stderr, ...Object.fromEntries(files.map((name) => [name, space.read(name)])) };
  for (const [name, text] of Object.entries(texts)) {
    assert.ok(!text.includes(KEY.slice(0, 12)), `${name} holds the key`);
    assert.ok(!text.includes(new URL(server.url).host), `${name} holds the address`);
  }
});

test("a key in the wrong place or shape is refused without being repeated", async (t) => {
  const server = await standIn(t);
  const cases = [
    [{ api_key_env: "sk-or-secret-1" }, {}, /api_key_env.*name of an environment variable/],
    [{ api_key: "sk-or-secret-1" }, {}, /"api_key".*api_key_env/],
    [{}, { OPENROUTER_API_KEY: "sk-or-secret-1\nsecond line" }, /OPENROUTER_API_KEY/],
  ];
  for (const [fields, env, mend] of cases) {
    const space = workspace({ "models.json": { alpha: { model: "acme/a", ...fields } }, ...pingTasks(1) }, server);
    const { code, stdout, stderr } = await space.cli({ env });
    assert.equal(code, 2);
    assert.match(stderr, mend);
    assert.doesNotMatch(stdout + stderr, /secret/);
  }
  assert.deepEqual(everyRequest(server), []);
});

for (const [status, cause] of [
  [401, "User not found"],
  [402, "Insufficient credits"],
]) {
  test(`${status} stops every model on that key at once, with the cause, and no other`, async (t) => {
    const isOwn = ({ headers }) => headers.authorization === `Bearer ${OWN_KEY}`;
    const server = await standIn(t, (call) => (isOwn(call) ? "pong" : failure(status, cause)));
    const models = { ...catalog("alpha", "beta"), gamma: { model: "acme/gamma-1", api_key_env: "OWN_KEY" } };
    const space = workspace({ "models.json": models, ...pingTasks(4) }, server);
    const { code, stderr } = await space.cli("--concurrency", "1", { env: { OWN_KEY } });
    assert.equal(code, 3);
    assert.equal(server.calls.filter((call) => !isOwn(call)).length, 1);
    assert.match(stderr, new RegExp(`OPENROUTER_API_KEY.*${status}.*${cause}`));
    const passes = space.summary().models.map(({ name, passed, incomplete }) => [name, passed, incomplete]);
    assert.deepEqual(passes.sort(), [
      ["alpha", 0, true],
      ["beta", 0, true],
      ["gamma", 4, false],
    ]);
  });
}

test("a bad key or spent credit stops the calls however it is reported", async (t) => {
  const replies = {
    "in-stream": { chunks: [chunk({}, "error", { error: { code: 402, message: "no credit" } })] },
    "by-type": { body: { error: { message: "who?", metadata: { error_type: "authentication" } } } },
    "as-429": { status: 429, body: { error: { code: "insufficient_quota", message: "quota" } } },
    "as-text": (response) => response.writeHead(401).end("Unauthorized"),
  };
  const server = await standIn(t, ({ model }) => replies[model]);
  const models = Object.keys(replies).map((model) => [model, { provider: "openai", model, base_url: server.url }]);
  const space = workspace({ "models.json": Object.fromEntries(models), ...pingTasks(3) });
  assert.equal((await space.cli("--concurrency", "1")).code, 3);
  assert.deepEqual(server.calls.map(({ model }) => model).sort(), Object.keys(replies).sort());
});

test("a key comes from .env unless the environment has one, and nothing else does", async (t) => {
  const saved =
    '\ufeff# Keys\r\nexport OPENROUTER_API_KEY="sk-or-from-file"\r\nHTTP_PROXY=http://127.0.0.1:9\r\nOPENROUTER_BASE_URL=nonsense\r\n';
  const space = await scripted(t, { ...pingTasks(1), ".env": saved });
  await space.exits(0, [], { env: { OPENROUTER_API_KEY: undefined } });
  await space.exits(0, ["--no-cache"], { env: { OPENROUTER_API_KEY: "sk-or-exported" } });
  assert.deepEqual(
    space.server.calls.map(({ headers }) => headers.authorization),
    ["Bearer sk-or-from-file", "Bearer sk-or-exported"],
  );
});
