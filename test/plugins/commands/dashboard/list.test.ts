import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { heldRun } from "../../../support/dashboard.ts";
import { scripted } from "../../../support/scripted.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

const rowsOf = async (space, ...flags) =>
  (await space.run("list", ...flags)).stdout
    .trim()
    .split("\n")
    .slice(2)
    .map((row) => row.trim().split(/ {2,}/));
const statesOf = async (space) => (await rowsOf(space)).map((row) => row[2]);

test("gives runs newest first, with rates, pick, spend and their own gates", async (t) => {
  const space = await scripted(t, pingTasks(2));
  assert.equal((await space.run("list")).stdout, "No runs yet.\n");
  await space.run();
  space.server.answer = ({ prompt }) => (prompt === "question 1" ? "no" : "pong");
  await space.exits(1, ["--no-cache", "--fail-under", "0.9"]);
  const [first, second] = space.runs();
  assert.deepEqual(await rowsOf(space), [
    [second, "tasks/", "gate failed", "alpha 50%", "2", "2", "none", "$0.002"],
    [first, "tasks/", "complete", "alpha 100%", "2", "2", "alpha", "$0.002"],
  ]);
  assert.match((await space.run("list", "--limit", "1")).stdout, /newest 1 of 2/);
});

test("tells a running run from a killed one, and from one that was resumed", async (t) => {
  const space = await scripted(t, pingTasks(2));
  const run = await heldRun(t, space);
  await run.answer("pong");
  assert.deepEqual((await rowsOf(space))[0].slice(2, 4), ["running", "alpha partial"]);
  await run.kill();
  assert.deepEqual(await statesOf(space), ["stopped"]);
  await space.run("--resume", run.id);
  assert.deepEqual(await statesOf(space), ["complete", "resumed"]);
});

test("follows a corrected price, and reads a run again only when a file has changed", async (t) => {
  const priced = (alpha) => {
    const entry = (name, input) => ({ ...catalog(name)[name], price: { input, output: 0 } });
    return { "models.json": { alpha: entry("alpha", alpha), beta: entry("beta", 2) } };
  };
  const space = await scripted(t, { ...priced(1), ...pingTasks(2) }, () => ({ text: "pong", cost: null }));
  await space.run();
  const pick = async () => (await rowsOf(space))[0][6];
  assert.equal(await pick(), "alpha");
  const kept = `runs/.cache/overviews/${space.runs()[0]}.json`;
  space.write({ [kept]: space.read(kept).replace('"pick":"alpha"', '"pick":"remembered"') });
  assert.equal(await pick(), "remembered");
  space.write(priced(100));
  assert.equal(await pick(), "beta");
});

test("a damaged run hides no other, and a damaged summary does no harm", async (t) => {
  const space = await scripted(t, pingTasks(1));
  await space.run();
  fs.writeFileSync(space.at("runs", space.runs()[0], "summary.json"), "{");
  space.write({ "runs/damaged/run.json": "{" });
  assert.equal((await statesOf(space))[0], "complete");
  const { stdout, stderr } = await space.run("list");
  assert.match(stdout, /damaged +unreadable/);
  assert.match(stderr, /runs\/damaged\/run\.json/);
});
