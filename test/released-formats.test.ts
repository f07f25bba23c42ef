import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { byName, byTask, pickFields } from "./support/results.ts";
import { byTrial, scripted, trialOf } from "./support/scripted.ts";
import { OWN_PROCESS, pingTasks, ROOT, readJsonLines, workspace } from "./support/workspace.ts";

// Each holds the same run: alpha passes three tasks; beta passes one, fails one and errors on one.
// Five answers and four judgements of 7 cost $0.001 each; the two equal answers to t01 share a judgement.
const FIXTURES = path.join(import.meta.dirname, "fixtures");

for (const format of fs.readdirSync(FIXTURES).filter((name) => name.startsWith("format-"))) {
  const run = path.join(FIXTURES, format);

  test(`a run in ${format} gives its figures`, async () => {
    const { models, spent_usd } = JSON.parse((await workspace().cli("show", run, "--json")).stdout);
    const figures = models.map((model) => [model.name, model.passed, model.failed, model.errors, model.rubric_mean]);
    assert.deepEqual(figures, [
      ["alpha", 3, 0, 0, 7],
      ["beta", 1, 1, 1, 7],
    ]);
    assert.equal(spent_usd, 0.009);
  });

  test(`a run in ${format} loses no field`, async () => {
    const space = workspace();
    await space.cli("export", run, "--format", "jsonl", "--out", "all.jsonl");
    assert.deepEqual(readJsonLines(space.at("all.jsonl")), readJsonLines(path.join(run, "results.jsonl")));
  });

  test(`a run in ${format} is known to answer the same prompts, and is graded again`, async () => {
    const space = workspace(pingTasks(3, { checker: { type: "contains", value: "miss" } }));
    const { changes } = JSON.parse((await space.cli("rescore", run, "--json")).stdout);
    assert.equal(changes.length, 5);
  });
}

/** A copy of a release's workspace. Addresses are part of the cache's keys, so they are fixed, with the stand-in as proxy. */
async function releasedWorkspace(t, version) {
  const space = await scripted(t, {});
  fs.cpSync(path.join(FIXTURES, `workspace-${version}`), space.folder, { recursive: true });
  const env = { OPENROUTER_BASE_URL: "http://router.invalid/api/v1", HTTP_PROXY: new URL(space.server.url).origin };
  // A process of its own, since a process keeps the proxy that it first used for an address.
  const run = (...args) => space.exits(0, args, { env, ...OWN_PROCESS });
  return { ...space, run };
}
const figuresOf = ({ models }) => models.map((model) => [model.name, model.passed, model.rubric_mean, model.cost_usd]);
// Seven calls each: $0.001, $0.003, and 10 tokens at $10 with 5 at $20 a million.
const FIGURES = [
  ["local", 6, 7, 0.0014],
  ["alpha", 6, 7, 0.007],
  ["beta", 4, 7, 0.021],
];

// A run of tasks/ with a judge, an image and a tool loop; its leaderboard; and a run of sums.yaml.
// alpha and local pass all six tasks, and beta fails both sums.
test("a workspace of 0.1.0", async (t) => {
  const space = await releasedWorkspace(t, "0.1.0");
  const [first, second] = space.runs();

  await t.test("shows its run whole", async () => {
    assert.deepEqual(figuresOf(JSON.parse((await space.run("show", first, "--json")).stdout)), FIGURES);
  });

  await t.test("runs again from its cache with no call, to a model or a judge", async () => {
    assert.equal((await space.run()).calls.length, 0);
    assert.deepEqual(figuresOf(space.summary()), FIGURES);
    await space.run("sums.yaml");
    assert.deepEqual([space.server.calls.length, space.records().filter(({ cached }) => cached).length], [0, 8]);
  });

  await t.test("keeps its tasks' versions, but for a checker whose default has changed", () => {
    const versions = (id) => byTask(space.records(id), ({ task_hash }) => task_hash);
    const [before, after] = [versions(first), versions(space.runs()[2])];
    assert.deepEqual({ ...after, stock: "" }, { ...before, stock: "" });
    assert.deepEqual(versions(space.runs()[3]), versions(second));
  });

  await t.test("takes up a corrected price, though its cache holds the old cost", async () => {
    space.write({ "models.json": space.read("models.json").replace('"input": 10', '"input": 100') });
    assert.equal((await space.run()).calls.length, 0);
    assert.equal(byName(space.summary().models).local.cost_usd, 0.0077);
  });

  await t.test("resumes from its records alone with no call", async () => {
    space.deleteCache();
    assert.equal((await space.run("--resume", first)).calls.length, 0);
  });
});

/**
 * The commands with which 0.2.0 wrote its workspace's runs, oldest first. Its answers and reviews are model-written.
 * Six of alpha's judged answers in the first run were then reviewed, one of local's was overruled, and the board was
 * drawn from all runs.
 */
const SHARDED = ["--models", "local", "--tasks", "price,ticket", "--system", "prompts/brief.md,prompts/careful.md"];
const COMMANDS = [
  { name: "tasks/", args: [] },
  { name: "variants at two trials", args: ["sums.yaml"], benchmark: ["sums.yaml"] },
  { name: "a pick", args: ["pick", "doubles.yaml", "--bar", "0.6", "--concurrency", "1"], benchmark: ["doubles.yaml"] },
  { name: "shard 1/2", args: [...SHARDED, "--shard", "1/2"] },
  { name: "shard 2/2", args: [...SHARDED, "--shard", "2/2"] },
];
/** By trial: the checker's verdict, the review's, and whether it was in the sample. */
const REVIEWS = {
  "alpha plans/1 1": [true, true, true],
  "alpha plans/2 1": [true, true, true],
  "alpha plans/3 1": [true, true, true],
  "alpha plans/4 1": [true, true, true],
  "alpha plans/5 1": [false, true, true],
  "alpha plans/6 1": [false, false, true],
  "local ticket 1": [false, true, false],
};
/** What those reviews change in the summary that the first run stored before them. */
const REVIEWED = {
  alpha: { passed: 16, failed: 1, pass_rate: 0.941176470588, reviewed: 6, corrected: true },
  local: { passed: 11, failed: 6, pass_rate: 0.647058823529, reviewed: 1, corrected: false },
};

const MODEL_FIGURES = `tasks trials passed failed errors missing incomplete stopped_early simulated pass_rate reviewed
  corrected rubric_mean cost_usd cost_per_trial_usd judge_cost_usd input_tokens output_tokens`.split(/\s+/);
const TRIAL_FACTS = `task_hash prompt_hash request_hash settings_hash text reasoning tool_calls timestamp cost_usd
  rubric_mean judge_cost_usd`.split(/\s+/);

const figuresByModel = ({ models }, changes = {}) =>
  Object.fromEntries(
    models.map((model) => [model.name, pickFields({ ...model, ...changes[model.name] }, MODEL_FIGURES)]),
  );
/** The task price and the model alpha both have an extra_body. Its request now holds both, under another hash. */
const hasSameRequest = ({ model, task }) => !(model.startsWith("alpha") && task.startsWith("price"));
const factsOf = (record) => TRIAL_FACTS.filter((fact) => fact !== "request_hash" || hasSameRequest(record));
const factsByTrial = (records) =>
  byTrial(records, (record) => pickFields(record, [...factsOf(record), "status", "score"]));

/** A fresh copy, with what 0.2.0 stored of each run. `json` and `free` run a command, which must make no call. */
async function workspaceOf020(t) {
  const space = await releasedWorkspace(t, "0.2.0");
  const ids = space.runs();
  assert.equal(ids.length, COMMANDS.length);
  const stored = ids.map((id, index) => ({
    ...COMMANDS[index],
    id,
    records: space.records(id),
    figures: figuresByModel(space.summary(id), index === 0 ? REVIEWED : {}),
  }));
  const free = async (...args) => {
    const { calls, stdout } = await space.run(...args);
    assert.deepEqual(calls, []);
    return stdout;
  };
  const json = async (...args) => JSON.parse(await free(...args, "--json"));
  const exported = async (id) => {
    await free("export", id, "--format", "jsonl", "--out", `${id}.jsonl`);
    return readJsonLines(space.at(`${id}.jsonl`));
  };
  return { ...space, stored, free, json, exported };
}

function reviewsIn(records) {
  const reviewed = records.filter(({ review }) => review);
  return byTrial(reviewed, ({ review, passed }) => [review.was, passed, review.is_sampled]);
}

test("a workspace of 0.2.0 opens whole", async (t) => {
  const space = await workspaceOf020(t);
  const [first, variants, pick, ...shards] = space.stored;

  await t.test("every run is listed, with what it spent", async () => {
    const listed = (await space.json("list")).map(({ name, spent_usd }) => [name, spent_usd]);
    assert.deepEqual(
      listed.reverse(),
      space.stored.map(({ id }) => [id, space.summary(id).spent_usd]),
    );
  });

  await t.test("each run shows its figures and its pick", async () => {
    for (const [{ id, figures }, picked] of [
      [first, "alpha"],
      [variants, "alpha@careful"],
      [pick, "alpha"],
    ]) {
      const summary = await space.json("show", id);
      assert.deepEqual([figuresByModel(summary), summary.pick], [figures, picked]);
    }
  });

  await t.test("its shards merge into a complete run", async () => {
    const { models } = await space.json("show", ...shards.map(({ id }) => id));
    assert.deepEqual(
      models.map(({ name, trials, failed, incomplete, cost_usd }) => [name, trials, failed, incomplete, cost_usd]),
      [
        ["local@brief", 2, 2, false, 0.0004],
        ["local@careful", 2, 2, false, 0.0004],
      ],
    );
  });

  await t.test("an export loses no field of a record that has no review", async () => {
    for (const { id, records } of [first, variants, pick]) {
      const exported = byTrial(await space.exported(id), (record) => record);
      assert.equal(Object.keys(exported).length, records.length);
      for (const record of records.filter((each) => !(trialOf(each) in REVIEWS))) {
        assert.deepEqual(pickFields(exported[trialOf(record)], Object.keys(record)), record);
      }
    }
  });

  await t.test("its reviews apply to the same answers, with their notes", async () => {
    const records = await space.exported(first.id);
    assert.deepEqual(reviewsIn(records), REVIEWS);
    const notes = records.flatMap(({ review }) => review?.note || []);
    assert.deepEqual(notes.sort(), ["Shipping may take it too.", "The judge missed it."]);
  });
});

test("the board of 0.2.0 is drawn again with the same figures", async (t) => {
  const space = await workspaceOf020(t);
  const board = () => {
    const summary = JSON.parse(space.read("leaderboard/summary.json"));
    return [figuresByModel(summary), summary.pick, summary.bar];
  };
  const released = board();
  const assertRedrawn = async () => {
    fs.rmSync(space.at("leaderboard/summary.json"));
    await space.free("leaderboard");
    assert.deepEqual(board(), released);
  };

  await t.test("beside its runs", () => assertRedrawn());

  await t.test("in a clone, which has no runs", () => {
    fs.rmSync(space.at("runs"), { recursive: true });
    fs.cpSync(path.join(FIXTURES, "workspace-0.2.0/leaderboard"), space.at("leaderboard"), { recursive: true });
    return assertRedrawn();
  });
});

for (const [index, { name, args }] of COMMANDS.entries()) {
  /** The command's run must have the stored run's answers, versions, verdicts and figures. */
  const assertRepeats = async (space, command) => {
    const { records, figures } = space.stored[index];
    const summary = await space.json(...command);
    assert.deepEqual(factsByTrial(space.records(summary.run_id)), factsByTrial(records));
    assert.deepEqual([figuresByModel(summary), summary.spent_usd], [figures, 0]);
    if (index === 0) assert.deepEqual(reviewsIn(await space.exported(summary.run_id)), REVIEWS);
  };

  test(`0.2.0's run of ${name} is repeated from its cache alone, with no call`, async (t) => {
    const space = await workspaceOf020(t);
    for (const { id } of space.stored) fs.rmSync(space.at("runs", id), { recursive: true });
    await assertRepeats(space, args);
  });

  test(`0.2.0's run of ${name} resumes from its records alone, with no call`, async (t) => {
    const space = await workspaceOf020(t);
    space.deleteCache();
    await assertRepeats(space, ["--resume", space.stored[index].id]);
  });

  // A rescore of one shard is incomplete, as it lacks the other's trials.
  if (args.includes("--shard")) continue;

  test(`0.2.0's run of ${name} is rescored to the same verdicts, with no call`, async (t) => {
    const space = await workspaceOf020(t);
    const { id, benchmark = [] } = space.stored[index];
    space.deleteCache();
    await assertRepeats(space, ["rescore", id, ...benchmark]);
  });
}

test("a fresh clone has runs/, and git ignores all that the harness puts there", async () => {
  const space = workspace({ "models.json": { pretend: { provider: "mock" } }, ...pingTasks(1) });
  for (const name of [".gitignore", "runs/.gitignore"]) fs.cpSync(path.join(ROOT, name), space.at(name));
  assert.equal((await space.cli()).code, 0);
  assert.equal(space.runs().length, 1);
  const git = (...args) =>
    execFileSync("git", args, { cwd: space.folder, encoding: "utf8", env: { PATH: process.env.PATH } });
  git("init", "--quiet");
  assert.equal(git("ls-files", "--others", "--exclude-standard", "runs"), "runs/.gitignore\n");
});
