/** Figures across runs whose tasks were edited in between. */
import assert from "node:assert/strict";
import test from "node:test";
import { countsAs, isSameModel, isSameSettings } from "../../../../plugins/lib/runs/identity.ts";
import { standIn } from "../../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../../support/workspace.ts";

const numbersFrom = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const rows = (numbers) => ({ "rows.csv": `q\n${numbers.join("\n")}\n` });
const TASK = { dataset: "../rows.csv", prompt: "{{ q }}", checker: { type: "contains", value: "pong" } };

/** Ten numbered rows of which the even ones pass, run once. */
async function afterFirstRun(t) {
  const server = await standIn(t, ({ prompt }) => (prompt % 2 === 0 ? "pong" : "miss"));
  const files = { "models.json": catalog("alpha"), "tasks/t.json": TASK, ...rows(numbersFrom(1, 10)) };
  const space = workspace(files, server);
  await space.cli();
  return { server, space };
}

test("a baseline pairs rows by their prompts when their numbers have shifted", async (t) => {
  const { space } = await afterFirstRun(t);
  space.write(rows(numbersFrom(2, 10)));
  await space.cli("--baseline", "latest");
  const { changed_tasks, models } = space.summary().baseline;
  const { tasks, difference, newly_failing, newly_passing, same_answers } = models[0];
  assert.deepEqual([tasks, difference, newly_failing, newly_passing, same_answers], [9, 0, [], [], 9]);
  assert.equal(changed_tasks, 0);
});

test("copies of a row are each asked, once, and are pointed out", async (t) => {
  const { server, space } = await afterFirstRun(t);
  space.write(rows([20, 20, 20]));
  await space.cli();
  await space.cli();
  assert.equal(server.calls.length, 13);
  assert.match(space.summary().warnings.join("\n"), /ask the same as another task.*t\/2, t\/3/);
});

test("answers that rescore could not grade anew give no pick and pass no gate", async (t) => {
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(2) }, await standIn(t));
  await space.cli();
  space.write(pingTasks(1, { prompt: "another question" }));
  const { code } = await space.cli("rescore", "latest", "--fail-under", "0.9");
  assert.deepEqual([code, space.summary().pick], [3, null]);
});

test("when every id is renamed, a baseline pairs by prompt, and rescore grades under the new ids", async (t) => {
  const { space } = await afterFirstRun(t);
  const [first] = space.runs();
  await space.cli("export", first, "--format", "jsonl", "--out", "r.jsonl");
  space.write({ "tasks/t.json": { ...TASK, id: "renamed", checker: { type: "contains", value: "po" } } });
  for (const name of [first, "r.jsonl"]) {
    assert.equal((await space.cli("--baseline", name)).code, 0);
    assert.deepEqual(
      space.summary().baseline.models.map(({ tasks, difference }) => [tasks, difference]),
      [[10, 0]],
    );
  }
  assert.equal((await space.cli("rescore", first)).code, 0);
  assert.ok(space.records().every(({ task }) => task.startsWith("renamed/")));
});

const ALPHA = { name: "alpha", handle: "alpha", model: "acme/alpha", provider: "openrouter", settings: "abc" };

test("the same model may have another name and settings, but no other slug or provider", () => {
  const changes = [{ name: "renamed", settings: "def" }, { provider: null }, { provider: "mock" }, { model: "acme/b" }];
  const verdicts = changes.map((change) => isSameModel({ ...ALPHA, ...change }, ALPHA));
  assert.deepEqual(verdicts, [true, true, false, false]);
});

test("answers count by their settings, and imported ones by their name and any slug that they tell", () => {
  const imported = { ...ALPHA, settings: null };
  assert.equal(countsAs({ ...ALPHA, name: "renamed" }, ALPHA), true);
  assert.equal(countsAs({ ...ALPHA, settings: "def" }, ALPHA), false);
  assert.equal(countsAs({ ...imported, model: "alpha" }, ALPHA), true);
  assert.equal(countsAs({ ...imported, model: "acme/b" }, ALPHA), false);
  assert.equal(countsAs({ ...imported, name: "renamed" }, ALPHA), false);
  assert.equal(isSameSettings(imported, imported), false);
});
