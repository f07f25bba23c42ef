/** Two writers of a board at once, and an older one after a newer one. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { filesIn, NO_TASKS, team, wanting } from "../../../support/board.ts";
import { latch } from "../../../support/cases.ts";
import { commit, git, twoClones } from "../../../support/git.ts";
import { jsonLines, recordsOf } from "../../../support/results.ts";
import { isJudge, judges } from "../../../support/scripted.ts";
import { catalog, OWN_PROCESS, pingTasks } from "../../../support/workspace.ts";

test("commands at once lose no model", async (t) => {
  const names = ["a", "b", "c", "d"];
  const files = names.map((name) => [`${name}.jsonl`, jsonLines(recordsOf(name, "P F ".repeat(500)))]);
  const space = await team(t, { ...NO_TASKS, ...Object.fromEntries(files) });
  await Promise.all(names.map((name) => space.exits(0, ["leaderboard", `${name}.jsonl`], OWN_PROCESS)));
  const { models } = JSON.parse(space.read("leaderboard/summary.json"));
  assert.deepEqual(models.map(({ name }) => name).sort(), names);
  assert.deepEqual(fs.readdirSync(space.at("leaderboard/results")), Object.keys(Object.fromEntries(files)));
});

test("what a killed command left holds nobody up, and is cleared away", async (t) => {
  const space = await team(t);
  await space.run();
  const { files } = await space.publish();
  const { pid } = spawnSync("true");
  for (const name of ["board.lock", "README.md", "results/alpha.jsonl", "okf/index.md"]) {
    space.write({ [`leaderboard/${name}.${pid}.tmp`]: "half" });
  }
  assert.deepEqual((await space.publish()).files, files);
});

test("an old run does not undo a teammate's rescore by another judge", async (t) => {
  const tasks = pingTasks(3, { checker: { type: "judge", criteria: ["Is polite"] } });
  const models = { ...catalog("alpha"), ...judges("judge", "judge-strict") };
  const space = await team(t, { "models.json": models, ...tasks }, (call) =>
    isJudge(call) ? JSON.stringify({ rationale: "So.", verdicts: [!call.model.includes("strict")] }) : "pong",
  );
  await space.run("--judge", "judge");
  await space.run("--judge", "judge");
  await space.run("export", "latest", "--format", "jsonl", "--out", "run.jsonl");
  assert.deepEqual((await space.publish()).scores, { alpha: "3/3" });
  const mate = await space.clone();
  await mate.run("rescore", space.at("runs", space.runs()[0]), "--judge", "judge-strict");
  const { files, scores } = await mate.publish();
  assert.deepEqual(scores, { alpha: "0/3" });

  fs.cpSync(mate.at("leaderboard"), space.at("leaderboard"), { recursive: true });
  assert.deepEqual((await space.publish()).scores, scores);
  assert.equal((await space.publish("run.jsonl")).files["results/alpha.jsonl"], files["results/alpha.jsonl"]);
  await space.run("rescore", "latest", "--judge", "judge");
  assert.deepEqual((await space.publish()).scores, { alpha: "3/3" }, "a newer rescore does");
});

test("a result that is dated in the future is named, and freezes nothing", async (t) => {
  const space = await team(t, {
    "future.jsonl": jsonLines(recordsOf("m", "P P P", { timestamp: "2099-01-01T00:00:00.000Z" })),
    "past.jsonl": jsonLines(recordsOf("m", "P F F", { timestamp: "2020-01-01T00:00:00.000Z" })),
  });
  const { summary, stderr } = await space.publish("future.jsonl");
  for (const text of [summary.warnings.join(), stderr]) assert.match(text, /ated in the future/);
  assert.deepEqual((await space.publish("past.jsonl")).scores, { m: "1/3" });
  assert.deepEqual((await space.publish("future.jsonl")).scores, { m: "1/3" });
  assert.equal(
    JSON.parse((await space.run("show", "future.jsonl", "past.jsonl", "--json")).stdout).models[0].passed,
    1,
  );

  await space.publish("future.jsonl", "--out", "other");
  assert.doesNotMatch((await space.publish("--remove", "m", "--out", "other")).files["board.jsonl"], /2099/);
});

test("a rescore after an edit does not credit imported answers to the new prompt", async (t) => {
  const space = await team(t, { "results.jsonl": jsonLines(recordsOf("m", "P P P", { text: "pong" })) });
  await space.run("rescore", "results.jsonl");
  await space.publish("results.jsonl");
  space.write({ "tasks/t01.json": wanting("pong", "reworded"), "tasks/t02.json": wanting("ping", "question 2") });
  await space.cli("rescore", "results.jsonl");
  for (const args of [[], ["--out", "new"]]) {
    const { scores, models } = await space.publish(...args);
    assert.deepEqual([scores.m, models.m.out_of_date], ["1/2", 1]);
  }
});

test("a board is not put among the tasks or the runs", async (t) => {
  const space = await team(t);
  await space.run();
  const tasks = filesIn(space.at("tasks"));
  for (const out of ["tasks", "./tasks/", space.at("tasks"), "tasks/board", "runs"]) {
    assert.match((await space.exits(2, ["leaderboard", "--out", out])).stderr, /^--out: /);
  }
  assert.deepEqual([filesIn(space.at("tasks")), fs.existsSync(space.at("tasks/board"))], [tasks, false]);
});

test("a model that a commit took back stays off, until its run is named", async (t) => {
  const [space] = await twoClones(t);
  await space.run("--models", "beta");
  await space.publish();
  commit(space);
  git(space, "revert", "--no-edit", "HEAD");
  const { scores, stderr } = await space.publish();
  assert.deepEqual(scores, { alpha: "2/3" });
  assert.match(stderr, /a commit took off the board.*: beta/);
  assert.deepEqual((await space.publish("latest")).scores, { alpha: "2/3", beta: "2/3" });

  await t.test("while deleting a removal's line is still enough", async () => {
    commit(space);
    await space.publish("--remove", "beta");
    commit(space);
    space.write({ "leaderboard/board.jsonl": space.read("leaderboard/board.jsonl").replace(/.*"removed".*\n/, "") });
    assert.equal((await space.publish()).scores.beta, "2/3");
  });
});

test("a run that is still going cannot be resumed, nor can the run that it continues", async (t) => {
  const space = await team(t, { "models.json": catalog("alpha") });
  await space.run("--limit", "1");
  const [asked, mayAnswer] = [latch(), latch()];
  space.server.answer = () => {
    asked.open();
    return mayAnswer.opened.then(() => "pong");
  };
  const { ended } = space.start(["--resume", "latest", "--limit", "3"]);
  await asked.opened;
  for (const id of space.runs()) {
    for (const flag of ["--resume", "--rerun-errored"])
      assert.match((await space.exits(2, [flag, id])).stderr, /still going/);
  }
  mayAnswer.open();
  assert.equal((await ended).code, 0);
  await space.run("--resume", "latest");
  assert.equal(space.server.calls.length, 3);
});
