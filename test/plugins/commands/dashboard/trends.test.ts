import assert from "node:assert/strict";
import { test } from "node:test";
import { group } from "d3-array";
import { trendsOf } from "../../../../plugins/commands/dashboard/trends.ts";
import { NIGHTLY } from "../../../support/dashboard.ts";
import { scripted } from "../../../support/scripted.ts";
import { failure } from "../../../support/stand-in.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

/** By chart, its lines, each as the numbers of the runs that it joins. */
async function linesOf(space) {
  const runs = JSON.parse((await space.run("list", "--json")).stdout).reverse();
  const numberOf = ({ run }) => space.runs().indexOf(run) + 1;
  const lines = ({ points }) => [...group(points, ({ measure }) => measure).values()].map((own) => own.map(numberOf));
  return Object.fromEntries(trendsOf(runs).trends.map((trend) => [trend.benchmark, lines(trend)]));
}

test("a line joins only the same model with the same settings on the same versions of the same tasks", async (t) => {
  const space = await scripted(t, { ...pingTasks(2), ...NIGHTLY });
  const again = (...args) => space.run(...args, "--no-cache");
  await again();
  await again("--tasks", "t01");
  await again("b.yaml");
  await again("--trials", "2");
  space.write({ "models.json": { alpha: { ...catalog("alpha").alpha, model: "acme/alpha-2" } } });
  await again();
  space.write({ "models.json": { alpha: { ...catalog("alpha").alpha, max_tokens: 9 } } });
  await again();
  space.write({ "models.json": catalog("alpha") });
  await again();
  space.write(pingTasks(2, { checker: { type: "contains", value: "po" } }));
  await again();
  assert.deepEqual(await linesOf(space), { nightly: [[3]], "tasks/": [[1, 4, 7], [2], [5], [6], [8]] });
});

test("cached, rescored and incomplete runs are no points, and a resumed one is a point once", async (t) => {
  const space = await scripted(t, pingTasks(2));
  await space.run();
  await space.run();
  await space.run("rescore", "latest");
  space.server.answer = ({ prompt }) => (prompt === "question 1" ? failure(400) : "pong");
  await space.exits(3, ["--no-cache"]);
  space.server.answer = () => "pong";
  await space.run("--resume", "latest");
  await space.run("--resume", "latest");
  assert.deepEqual(await linesOf(space), { "tasks/": [[1, 5]] });
});
