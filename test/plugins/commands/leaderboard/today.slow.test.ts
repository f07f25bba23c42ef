/** A board's models follow models.json, and leave only when they are removed. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { team, wanting } from "../../../support/board.ts";
import { jsonLines, recordsOf } from "../../../support/results.ts";
import { isJudge, judgement, RUBRIC } from "../../../support/scripted.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

const { alpha, beta } = catalog("alpha", "beta");
const BOTH = { alpha: "2/3", beta: "2/3" };

async function published(t, files = {}) {
  const space = await team(t, files);
  await space.run();
  return { space, first: await space.publish() };
}

test("a trial run with other settings replaces nothing", async (t) => {
  const { space, first } = await published(t);
  space.server.answer = () => "miss";
  for (const settings of [{ max_tokens: 5 }, { model: "acme/alpha-2" }, { quantizations: ["unknown"] }]) {
    space.write({ "models.json": { alpha: { ...alpha, ...settings }, beta } });
    await space.run("--models", "alpha");
  }
  space.write({ "models.json": { alpha, beta } });
  const { files, stderr } = await space.publish();
  assert.deepEqual(files, first.files);
  assert.match(stderr, /Left out runs with other settings than today's: alpha/);
});

test("a model whose settings have changed", async (t) => {
  const space = await team(t, { "models.json": { alpha } }, () => "pong");
  await space.run();
  const first = await space.publish("--bar", "0.3");
  space.write({ "models.json": { alpha: { ...alpha, model: "acme/alpha-2" } } });

  await t.test("stays, marked, and is no proven pick", async () => {
    const { scores, summary, files } = await space.publish();
    assert.deepEqual([scores, first.summary.proven, summary.proven], [{ alpha: "3/3" }, true, false]);
    for (const name of ["README.md", "index.html"])
      assert.match(files[name], /settings that have changed since: alpha/);
  });

  await t.test("is not blended with its new results, which take its name", async () => {
    space.server.answer = () => "miss";
    await space.run();
    await space.run("rescore", space.runs()[0]);
    const { summary, stdout } = await space.publish();
    const [old, current] = summary.models;
    assert.match(stdout, /^Added alpha: 0% .*\nalpha~\w+: renamed from alpha\.$/m);
    assert.match(old.name, /^alpha~[\da-f]{6}$/);
    assert.deepEqual([old.passed, current.name, current.model, current.passed], [3, "alpha", "acme/alpha-2", 0]);
    assert.deepEqual((await space.publish("--remove", old.name)).scores, { alpha: "0/3" });
    assert.deepEqual((await space.publish()).scores, { alpha: "0/3" });
  });
});

test("a renamed handle is one model, under today's name", async (t) => {
  const { space } = await published(t);
  space.write({ "models.json": { first: alpha, beta } });
  const clone = await space.clone();
  await space.run();
  const { scores, files, stdout } = await space.publish();
  assert.deepEqual(scores, { beta: "2/3", first: "2/3" });
  assert.match(stdout, /^first: renamed from alpha\.$/m);
  assert.doesNotMatch(Object.keys(files).join(), /alpha/);
  assert.deepEqual((await clone.publish()).files, files);
});

test("a slug with no entry is a model, and the same one once it has an entry", async (t) => {
  const space = await team(t);
  await space.run("--models", "acme/new-1");
  await space.publish();
  const clone = await space.clone();
  const { listing, unpinned } = (await clone.publish()).models["acme/new-1"];
  assert.deepEqual([listing, unpinned], ["listed", true]);
  space.write({ "models.json": { latest: { model: "acme/new-1" } } });
  assert.deepEqual((await space.publish()).scores, { latest: "2/3" });
});

test("another OPENROUTER_BASE_URL, or none, neither loses nor splits a model", async (t) => {
  const space = await team(t);
  await space.run();
  const first = await space.publish({ env: { OPENROUTER_BASE_URL: undefined } });
  assert.deepEqual([first.scores, (await space.publish()).files], [BOTH, first.files]);
  const clone = await space.clone();
  clone.server.answer = () => "pong";
  await clone.run("--models", "alpha", "--tasks", "t03");
  assert.deepEqual((await clone.publish()).scores, { ...BOTH, alpha: "3/3" });
});

test("a model not in models.json stays, marked and ranked, and is added only if its run is named", async (t) => {
  const { space, first } = await published(t, { "models.json": catalog("alpha", "beta") });
  space.write({ "models.json": catalog("alpha", "gamma") });
  await space.run("--models", "gamma");
  space.write({ "models.json": { alpha } });
  const { models, scores, files, stderr } = await space.publish();
  assert.deepEqual([scores, models.beta.ci], [BOTH, first.models.beta.ci]);
  assert.match(files["README.md"], /Not in today's list of models: beta/);
  assert.match(stderr, /name their run to add them\): gamma[\s\S]*--remove: beta/);
  assert.equal((await space.publish("latest")).scores.gamma, "2/3");
});

test("--remove", async (t) => {
  const { space } = await published(t);

  await t.test("names the nearest model when it has no such one", async () => {
    assert.match((await space.exits(2, ["leaderboard", "--remove", "betta"])).stderr, /Did you mean "beta"/);
  });

  await t.test("takes a model out of every file, although runs and the cache still hold it", async () => {
    const { files, stdout } = await space.publish("--remove", "beta");
    assert.match(stdout, /^Removed beta\.$/m);
    assert.doesNotMatch(JSON.stringify(files), /beta/);
    await space.run();
    await space.run("rescore", "latest");
    assert.deepEqual((await space.publish(...space.runs())).files, files);
  });

  await t.test("lets new answers bring it back", async () => {
    await space.run("--models", "beta", "--no-cache");
    assert.deepEqual((await space.publish()).scores, BOTH);
  });

  await t.test("can leave a board empty, and is undone by deleting its lines", async () => {
    const { scores, files } = await space.publish("--remove", "alpha,beta");
    assert.deepEqual(scores, {});
    space.write({ "leaderboard/board.jsonl": files["board.jsonl"].replace(/.*"removed".*\n/g, "") });
    assert.deepEqual((await space.publish()).scores, BOTH);
  });
});

test("a corrected price corrects the board with no run and no call", async (t) => {
  const space = await team(t, pingTasks(3, RUBRIC), (call) => ({
    text: isJudge(call) ? judgement(7) : "pong",
    cost: null,
  }));
  const priced = (model, input) => ({
    model,
    provider: "openai_compat",
    base_url: space.server.url,
    price: { input, output: 0 },
  });
  const models = (input) => ({
    own: priced("own", input),
    judge: { ...priced("acme/judge", 2 * input), enabled: false },
  });
  space.write({ "models.json": models(100) });
  await space.run("--judge", "judge");
  const costs = ({ models: { own } }) => [own.cost_per_trial_usd, own.judge_cost_usd];
  // Each call has 10 tokens in.
  assert.deepEqual(costs(await space.publish()), [0.001, 0.006]);
  space.write({ "models.json": models(1000) });
  const clone = await space.clone();
  const corrected = await clone.publish();
  assert.deepEqual([costs(corrected), corrected.calls], [[0.01, 0.06], []]);
  assert.deepEqual((await space.publish()).files, corrected.files);
  space.write({ "models.json": { alpha } });
  assert.equal((await space.publish()).models.own.cost_per_trial_usd, 0.01);
});

test("a user's plug-in that a run named is loaded again, also in a clone", async (t) => {
  const space = await team(t, {
    "mine.mjs": `export const providers = { app: () => "pong" };
      export const checkers = { short: (_, { text }) => text.length < 5 };`,
    "models.json": { app: { provider: "app" } },
    "tasks/t03.json": { prompt: "question 3", checker: { type: "short" } },
  });
  await space.run("--plugin", "./mine.mjs");
  const { files, scores, models } = await space.publish();
  assert.deepEqual([scores, models.app.listing], [{ app: "3/3" }, "listed"]);
  assert.deepEqual((await (await space.clone()).publish()).files, files);
});

test("each --system file is a variant", async (t) => {
  const prompts = { "terse.md": "SECRET terse", "p/v1.md": "SECRET one", "p/v2.md": "SECRET two" };
  const space = await team(t, { "models.json": { alpha }, ...prompts });
  await space.run("--system", Object.keys(prompts).join());
  const first = await space.publish();
  const clone = await space.clone();

  await t.test("that a clone knows too, and whose text stays private", async () => {
    assert.deepEqual(Object.keys(first.scores), ["alpha@terse", "alpha@v1", "alpha@v2"]);
    assert.doesNotMatch(JSON.stringify(first.files), /SECRET/);
    assert.deepEqual((await clone.publish()).files, first.files);
  });

  await t.test("that keeps its score, marked, when its file is edited or deleted", async () => {
    clone.write({ "p/v2.md": "other" });
    clone.delete("terse.md");
    const { scores, summary } = await clone.publish();
    assert.deepEqual(
      [scores, summary.models.map(({ listing }) => listing)],
      [first.scores, ["unlisted", "listed", "changed"]],
    );
  });
});

for (const [way, command] of [
  ["named", []],
  ["rescored", ["rescore"]],
]) {
  test(`imported records that are ${way}`, async (t) => {
    const space = await team(t, {
      "r.jsonl": jsonLines(recordsOf("alpha", "P F F", { text: "pong", task_hash: "foreign" })),
    });
    const operands = command.length > 0 ? [] : ["r.jsonl"];
    if (command.length > 0) await space.run(...command, "r.jsonl");
    const { passed } = (await space.publish(...operands)).models.alpha;

    await t.test("keep their other answers when one task is run again", async () => {
      space.server.answer = () => "miss";
      await space.run("--models", "alpha", "--tasks", "t01");
      assert.deepEqual((await space.publish()).scores, { alpha: `${passed - 1}/3` });
    });

    await t.test("are not credited to an edited task or to later settings by importing them again", async () => {
      space.write({ "tasks/t02.json": wanting("pong", "new"), "models.json": { alpha: { ...alpha, max_tokens: 9 } } });
      const { summary } = await space.publish(...operands);
      const view = ({ trials, out_of_date, listing }) => [trials, out_of_date, listing];
      assert.deepEqual(summary.models.map(view), [[2, 1, "changed"]]);
    });
  });
}
