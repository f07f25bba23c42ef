/** The example workflow's own script, against a local repository. */
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { parse as parseYaml } from "yaml";
import { commit, GIT_ENV, git, twoClones } from "../../../support/git.ts";
import { PROGRAM, ROOT } from "../../../support/workspace.ts";

const { steps } = parseYaml(fs.readFileSync(path.join(ROOT, "docs/examples/benchmark.yml"), "utf8")).jobs.publish;

test("the workflow adds its shards to the committed board, although a teammate pushes first", async (t) => {
  const [runner, teammate, origin] = await twoClones(t);
  git(origin, "config", "receive.denyCurrentBranch", "updateInstead");
  for (const shard of ["1/2", "2/2"]) await runner.run("--models", "beta", "--shard", shard);
  fs.renameSync(runner.at("runs"), runner.at("shards"));
  await teammate.run("--models", "gamma");
  await teammate.publish();
  commit(teammate);

  // The teammate's push lands between the step's fetch and its push.
  const push = `git -C "${teammate.folder}" push || true`;
  const npx = `npx() { shift; "${process.execPath}" "${PROGRAM}" "$@" && { ${push}; }; }`;
  const { run } = steps.find(({ name }) => name === "Add to the leaderboard");
  const env = { ...GIT_ENV, GITHUB_REF_NAME: "main", OPENROUTER_BASE_URL: undefined, OPENROUTER_API_KEY: undefined };
  const { stderr } = await runner.exits(0, [`${npx}\n${run}`], { command: ["bash", "-ec"], env });
  assert.match(stderr, /rejected/);
  const { models } = JSON.parse(git(origin, "show", "main:leaderboard/summary.json"));
  assert.deepEqual(models.map(({ name, trials }) => `${name} ${trials}`).join(), "alpha 3,beta 3,gamma 3");
  assert.doesNotMatch(git(origin, "ls-files"), /shards/);
});
