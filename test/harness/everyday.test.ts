import assert from "node:assert/strict";
import test from "node:test";
import { scripted } from "../support/scripted.ts";
import { catalog, KEY, pingTasks } from "../support/workspace.ts";

test("a line of spaces or an indented comment in .env hides no key", async (t) => {
  for (const above of ["   \n", "  # ours\n", "A=1\n\t\n  # ours\n"]) {
    const space = await scripted(t, { ...pingTasks(1), ".env": `${above}OPENROUTER_API_KEY=${KEY}\n` });
    const { calls } = await space.exits(0, [], { env: { OPENROUTER_API_KEY: undefined } });
    assert.equal(calls[0].headers.authorization, `Bearer ${KEY}`);
  }
});

test("prompts that differ only in where a space is are two pieces of evidence", async (t) => {
  const checker = { type: "contains", value: "pong" };
  const files = { "tasks/a.json": { prompt: "Sum: 1 23", checker }, "tasks/b.json": { prompt: "Sum: 12 3", checker } };
  const space = await scripted(t, files);
  await space.run();
  // Wilson's lower bound for 2 of 2 is 2 / (2 + 1.96²).
  assert.equal(space.summary().models[0].ci[0].toFixed(3), "0.342");
});

test("a task's extra_body adds to the model's, and keeps its zdr", async (t) => {
  const alpha = { ...catalog("alpha").alpha, params: { extra_body: { provider: { zdr: true }, user: "us" } } };
  const tasks = pingTasks(1, { params: { extra_body: { provider: { sort: "price" }, tag: "a" } } });
  const space = await scripted(t, { "models.json": { alpha }, ...tasks }, undefined, { lookUps: false });
  const { provider, user, tag } = (await space.run()).calls[0].body;
  assert.deepEqual(
    [provider.zdr, provider.sort, provider.allow_fallbacks, user, tag],
    [true, "price", false, "us", "a"],
  );
});

test("a task with an unknown checker stops only a run that selects it", async (t) => {
  const broken = { prompt: "p", category: "draft", checker: { type: "ours" } };
  const space = await scripted(t, { ...pingTasks(1), "tasks/broken.json": broken });
  for (const args of [
    ["--tasks", "t01"],
    ["--categories", "general"],
    ["--tasks", "!broken"],
  ]) {
    await space.run(...args);
  }
  for (const args of [[], ["--tasks", "b*"]]) assert.match((await space.exits(2, args)).stderr, /unknown checker type/);
});
