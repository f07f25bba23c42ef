/** Two states of a user's application are never counted as one. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { counts, NO_TASKS, team } from "../../support/board.ts";
import { commit, git } from "../../support/git.ts";
import { pingTasks } from "../../support/workspace.ts";

/** A script whose cases are patterns of its input, such as `*question?1*) exit 1`. It passes the others. */
const script = (...cases) => `echo >> asked; case "$(cat)" in ${[...cases, "*) echo pong"].join(";; ")};; esac`;
const [FIRST_HALF, SECOND_HALF] = ["*question?[12]*)", "*question?[34]*)"];

async function withApp(t, source, entry = {}) {
  const app = { provider: "command", command: ["sh", "app.sh"], price: { input: 0, output: 0 }, ...entry };
  const space = await team(t, { ...NO_TASKS, ...pingTasks(4), "models.json": { app }, "app.sh": source });
  const shown = async (...runs) => JSON.parse((await space.cli("show", ...runs, "--json")).stdout).models[0];
  return { ...space, shown, asked: () => space.read("asked").length };
}

test("a version that crashes on half does not hide behind the one that passed all", async (t) => {
  const space = await withApp(t, script());
  await space.run();
  assert.equal((await space.publish("--bar", "0.3")).summary.proven, true);
  const clone = await space.clone();
  for (const each of [space, clone]) {
    each.write({ "app.sh": script(`${SECOND_HALF} exit 1`) });
    await each.exits(3);
    const { models, summary } = await each.publish();
    assert.deepEqual([models.app.pass_rate, models.app.errors, summary.proven], [0.5, 2, false]);
  }
  assert.equal((await space.shown(...space.runs())).pass_rate, 0.5);
  assert.equal((await space.publish(space.runs()[0])).models.app.pass_rate, 0.5);

  await t.test("nor does one that crashes on all", async () => {
    space.write({ "app.sh": "exit 1" });
    await space.exits(3);
    assert.deepEqual((await space.publish()).scores, { app: "0/4" });
  });
});

test("an application's crashes count also in runs of 0.2.0, which name no edition", async (t) => {
  const space = await withApp(t, script());
  await space.run();
  space.write({ "app.sh": script(`${SECOND_HALF} exit 1`) });
  await space.exits(3);
  for (const id of space.runs()) {
    space.write({ [`runs/${id}/run.json`]: { ...JSON.parse(space.readRun("run.json", id)), editions: undefined } });
  }
  assert.deepEqual((await space.publish()).scores, { app: "2/4" });
});

test("runs of different tasks do not add up, in a merge, in exports or on a board", async (t) => {
  const space = await withApp(t, script(`${SECOND_HALF} echo miss`));
  await space.run("--tasks", "t01,t02");
  space.write({ "app.sh": script(`${FIRST_HALF} echo miss`) });
  await space.run("--tasks", "t03,t04");
  const [first, second] = space.runs();
  for (const id of [first, second]) await space.run("export", id, "--format", "jsonl", "--out", `${id}.jsonl`);
  await space.run("rescore", first);
  const { models, stderr } = await space.publish();
  const merged = [await space.shown(...space.runs()), await space.shown(`${first}.jsonl`, `${second}.jsonl`)];
  for (const model of [models.app, ...merged]) assert.deepEqual([counts(model), model.missing], ["2/2", 2]);
  assert.match(stderr, /To complete app, run `.* --models app`/);
});

test("a run that never came to ask an application replaces nothing", async (t) => {
  const space = await withApp(t, script());
  await space.run();
  await space.exits(3, ["--max-cost", "0"]);
  assert.deepEqual([counts(await space.shown(...space.runs())), (await space.publish()).scores.app], ["4/4", "4/4"]);
});

test("shards of the same files add up, and so do the runs of an entry that says cache", async (t) => {
  const [sharded, cached] = [await withApp(t, script()), await withApp(t, script(), { cache: true })];
  for (const shard of ["1/2", "2/2"]) await sharded.run("--shard", shard);
  for (const tasks of ["t01", "!t01"]) await cached.run("--tasks", tasks);
  for (const space of [sharded, cached]) {
    assert.deepEqual([counts(await space.shown(...space.runs())), (await space.publish()).scores.app], ["4/4", "4/4"]);
  }
  sharded.write({ "app.sh": `${script()} # edited` });
  await sharded.run("--shard", "1/2");
  assert.equal((await sharded.publish()).models.app.missing, 2);
});

for (const flag of ["--resume", "--rerun-errored"]) {
  test(`${flag} does not join two versions that each pass half, even where no file shows the change`, async (t) => {
    const space = await withApp(t, ". ./elsewhere.sh");
    space.write({ "elsewhere.sh": script(`${SECOND_HALF} exit 1`) });
    await space.exits(3);
    space.write({ "elsewhere.sh": script(`${FIRST_HALF} echo miss`) });
    const { stderr } = await space.run(flag, "latest");
    assert.match(stderr, /app is asked every task again, as it failed/);
    await space.run("--resume", "latest");
    assert.deepEqual([counts(space.summary().models[0]), space.asked()], ["2/4", 8]);
    assert.deepEqual((await space.publish()).scores, { app: "2/4" });
  });
}

test("--resume keeps an application's answers until a file that git tracks changes", async (t) => {
  const space = await withApp(t, ". ./imported.sh");
  space.write({ "imported.sh": script(), ".gitignore": "asked" });
  git(space, "init");
  commit(space);
  await space.run("--limit", "2");
  await space.publish();
  commit(space);
  await space.run("--resume", "latest", "--limit", "3");
  assert.equal(space.asked(), 3);
  space.write({ "imported.sh": script(`${FIRST_HALF} echo miss`) });
  const { stderr } = await space.run("--resume", "latest", "--limit", "4");
  assert.match(stderr, /its files have changed/);
  assert.deepEqual([counts(space.summary().models[0]), space.asked()], ["2/4", 7]);
});
