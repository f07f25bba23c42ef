/** A board in git, shared by a team. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { team } from "../../../support/board.ts";
import { commit, GIT_ENV, git, twoClones } from "../../../support/git.ts";
import { catalog } from "../../../support/workspace.ts";

/** Commits both, merges theirs into ours, and runs `leaderboard` once with no runs/. */
async function merge(ours, theirs, style = "merge") {
  for (const clone of [ours, theirs]) commit(clone);
  const pull = ["-c", `merge.conflictStyle=${style}`, "pull", "--no-rebase", theirs.folder, "main"];
  spawnSync("git", pull, { cwd: ours.folder, env: GIT_ENV });
  const conflicts = git(ours, "diff", "--name-only", "--diff-filter=U").trim().split("\n");
  git(ours, "clean", "-dfX");
  const board = await ours.publish();
  for (const [name, text] of Object.entries(board.files)) assert.doesNotMatch(text, /^([<|=>])\1{6}/m, name);
  commit(ours);
  await ours.publish();
  assert.equal(git(ours, "status", "--porcelain"), "");
  return { ...board, conflicts: conflicts.map((name) => name.replace("leaderboard/", "")) };
}

test("two fresh clones each add a model; a merge and one command leave all models and no conflict", async (t) => {
  const [ours, theirs] = await twoClones(t);
  for (const [clone, model] of [
    [ours, "beta"],
    [theirs, "gamma"],
  ]) {
    await clone.run("--models", model);
    const { scores, stdout } = await clone.publish();
    assert.deepEqual(scores, { alpha: "2/3", [model]: "2/3" });
    assert.match(stdout, new RegExp(`\n\nAdded ${model}: 66\\.7% at \\$1\\.00 per 1,000 trials\\.\nLeaderboard: `));
    const record = git(clone, "status", "--porcelain", "leaderboard/results", "leaderboard/board.jsonl");
    assert.equal(record, `?? leaderboard/results/${model}.jsonl\n`);
  }
  const { scores, conflicts } = await merge(ours, theirs);
  assert.deepEqual(scores, { alpha: "2/3", beta: "2/3", gamma: "2/3" });
  assert.deepEqual(conflicts, ["README.md", "index.html", "okf/index.md", "summary.json"]);
});

for (const style of ["merge", "diff3"]) {
  test(`when both update one model and the bar, the newest of each counts, in git's ${style} style`, async (t) => {
    const [ours, theirs] = await twoClones(t);
    [ours.server.answer, theirs.server.answer] = [() => "miss", () => "pong"];
    await theirs.run("--models", "alpha", "--tasks", "t02,t03");
    await ours.run("--models", "alpha", "--tasks", "t01,t02");
    await ours.publish("--bar", "0.7");
    await theirs.publish("--bar", "0.8");
    const { summary, conflicts } = await merge(ours, theirs, style);
    assert.ok(conflicts.includes("results/alpha.jsonl") && conflicts.includes("board.jsonl"));
    assert.deepEqual([summary.tasks.map(({ cells }) => cells[0].passed), summary.bar], [[0, 0, 1], 0.8]);
  });
}

test("two first boards merge, and the one's old trials do not outvote the other's new one", async (t) => {
  const [ours, theirs] = await twoClones(t, { hasBoard: false });
  await theirs.run("--models", "alpha,beta", "--trials", "3");
  await theirs.publish("--bar", "0.5");
  ours.server.answer = () => "miss";
  await ours.run("--models", "alpha");
  await ours.publish();
  const { scores, summary } = await merge(ours, theirs);
  assert.deepEqual([scores, summary.bar], [{ beta: "6/9", alpha: "0/3" }, 0.5]);
});

test("a model that one side removes stays removed, although the other side has changed its file", async (t) => {
  const [ours, theirs] = await twoClones(t);
  await theirs.run("--models", "alpha,beta");
  await theirs.publish();
  await ours.publish("--remove", "alpha");
  assert.deepEqual((await merge(ours, theirs)).scores, { beta: "2/3" });
});

test("a model that one side renames takes the other side's new results", async (t) => {
  const [ours, theirs] = await twoClones(t);
  theirs.server.answer = () => "pong";
  await theirs.run("--models", "alpha");
  await theirs.publish();
  ours.write({ "models.json": { first: catalog("alpha").alpha } });
  await ours.publish();
  assert.deepEqual((await merge(ours, theirs)).scores, { first: "3/3" });
});

test("a board's record", async (t) => {
  const space = await team(t);
  await space.run();
  const { files } = await space.publish();
  const refuses = async (name, text, message) => {
    space.write({ [`leaderboard/${name}`]: text });
    assert.match((await space.exits(2, ["leaderboard"])).stderr, message);
    assert.equal(space.read(`leaderboard/${name}`), text);
    space.write({ [`leaderboard/${name}`]: files[name] });
  };

  await t.test("is refused if any file of it is of a newer format", async () => {
    for (const name of ["board.jsonl", "results/beta.jsonl"]) {
      await refuses(
        name,
        files[name].replace('"format":2', '"format":3,"new":1'),
        /jsonl:1: .* newer quillbench. Upgrade/,
      );
    }
  });

  await t.test("is refused, with the place, if a line is damaged", async () => {
    const text = files["results/beta.jsonl"];
    await refuses("results/beta.jsonl", text.slice(0, -9), /^leaderboard\/results\/beta\.jsonl:4: /);
    await refuses("results/beta.jsonl", text.replace('"fail"', '"lost"'), /beta\.jsonl:4: "status"/);
  });

  await t.test("reads the same with Windows line ends, and is not written again for those", async () => {
    for (const [name, text] of Object.entries(files))
      space.write({ [`leaderboard/${name}`]: text.replaceAll("\n", "\r\n") });
    assert.match((await space.publish()).stdout, /Nothing changed/);
  });
});
