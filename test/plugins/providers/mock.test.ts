import assert from "node:assert/strict";
import { test } from "node:test";
import { ADDS } from "../../support/python.ts";
import { scripted } from "../../support/scripted.ts";
import { catalog, pingTasks } from "../../support/workspace.ts";

test("with no Python, a simulated run leaves its tasks out, says so and writes the page; a real run exits 2", async (t) => {
  const files = {
    ...pingTasks(1),
    "tasks/code.json": { prompt: "add", checker: ADDS },
    "models.json": { ...catalog("alpha"), pretend: { provider: "mock" } },
  };
  const space = await scripted(t, files);
  const noPython = { env: { QUILLBENCH_PYTHON: "no-such-python" } };
  const { stderr } = await space.exits(0, ["--models", "pretend"], noPython);
  assert.match(stderr, /leaves out 1 Python task: .*needs Python/);
  assert.deepEqual(
    space.records().map(({ task }) => task),
    ["t01"],
  );
  assert.match(space.readRun("report.html"), /pretend/);
  assert.equal((await space.exits(2, [], noPython)).calls.length, 0);
});

test("a simulated judge is no default for a real model, and only a task that is optional is then left out", async (t) => {
  const judged = (more) => ({ prompt: "judged", checker: { type: "judge", criteria: ["Is right"], ...more } });
  const models = {
    ...catalog("alpha"),
    pretend: { provider: "mock" },
    pundit: { provider: "mock", judge: true, enabled: false },
  };
  const space = await scripted(t, { ...pingTasks(1), "tasks/judged.json": judged(), "models.json": models });
  await space.run("--models", "pretend");
  assert.match((await space.exits(2)).stderr, /judged\.json.*needs a judge/);
  space.write({ "tasks/judged.json": judged({ optional: true }) });
  assert.match((await space.run()).stderr, /no judge: tasks\/judged\.json/);
  assert.deepEqual(
    space.summary().tasks.map(({ id }) => id),
    ["t01"],
  );
});
