import assert from "node:assert/strict";
import { test } from "node:test";
import { scripted } from "../../support/scripted.ts";
import { pingTasks } from "../../support/workspace.ts";

async function calling(t, tasks, answer = undefined) {
  const space = await scripted(t, tasks, answer);
  const use = (entry) => space.write({ "models.json": { own: { model: "m", base_url: space.server.url, ...entry } } });
  return { ...space, use };
}

test("OpenAI's newest models get tools only with no reasoning, which is said before any call", async (t) => {
  const space = await calling(t, pingTasks(1, { tools: [{ name: "look" }] }));
  for (const entry of [{ model: "gpt-5.6-luna" }, { model: "gpt-5.10", effort: "low" }, { model: "gpt-6" }]) {
    space.use({ provider: "openai", ...entry });
    assert.match((await space.exits(2, ["--dry-run"])).stderr, /own: .*refuse tools.*"effort": "none".*OpenRouter/);
  }
  for (const entry of [{ model: "gpt-5.6-luna", effort: "none" }, { model: "gpt-4o" }, { model: "gpt-5.2" }]) {
    space.use({ provider: "openai", ...entry });
    assert.equal((await space.run()).calls[0].body.reasoning_effort, entry.effort);
  }
  space.use({ provider: "openai", model: "gpt-5.6-luna" });
  space.write(pingTasks(1));
  await space.run();
});

test("a data policy that a service would not obey is refused", async (t) => {
  const space = await calling(t, pingTasks(1));
  space.use({ provider: "openai_compat", zdr: true, data_collection: "deny" });
  assert.match((await space.exits(2)).stderr, /only OpenRouter obeys "data_collection".*only OpenRouter obeys "zdr"/s);
});

test("Gemini's error in a list keeps its text and its wait", async (t) => {
  const details = [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "3600s" }];
  const error = { code: 429, message: "You exceeded your quota", status: "RESOURCE_EXHAUSTED", details };
  const space = await calling(t, pingTasks(1), () => ({ status: 429, body: [{ error }] }));
  space.use({ provider: "openai_compat" });
  assert.match((await space.exits(3)).stderr, /HTTP 429: You exceeded your quota .*wait of 3600 s/);
});

test("a PDF for Gemini's compatible endpoint is refused before any call", async (t) => {
  const space = await calling(t, { ...pingTasks(1, { files: ["a.pdf"] }), "tasks/a.pdf": "%PDF-1.4\n" });
  space.use({ provider: "openai_compat", base_url: space.server.url.replace("/api/v1", "/v1beta/openai/") });
  assert.match((await space.exits(2)).stderr, /own: Gemini.*PDF.*OpenRouter/);
});
