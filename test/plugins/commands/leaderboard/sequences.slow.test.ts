/** Random sequences of a team's commands in two clones, against a plain account of who was asked what, and when. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { greatest, group } from "d3-array";
import fc from "fast-check";
import { subjectOf } from "../../../../plugins/lib/reviews/store.ts";
import { commit, GIT_ENV, git } from "../../../support/git.ts";
import { jsonLines, pickFields } from "../../../support/results.ts";
import { failure, standIn } from "../../../support/stand-in.ts";
import { catalog, readJsonLines, workspace } from "../../../support/workspace.ts";

const { SEED = 21, SEQUENCES = 14 } = process.env;
const TASKS = ["t1", "t2", "t3", "t4"];
const MODELS = ["alpha", "beta", "app"];
const FAILURES = { outage: failure(503), lasting: failure(400, "This is past the maximum context length.") };

const some = (items) => fc.subarray(items, { minLength: 1 });
const often = (weight, arbitrary) => ({ weight, arbitrary });
const stepOf = (kind, keys = {}) => fc.record({ kind: fc.constant(kind), clone: fc.nat(1), at: fc.nat(20), ...keys });
/** What the calls of one command get, in turn. */
const replies = fc.array(fc.constantFrom("pong", "pong", "pong", "miss", "miss", "outage", "lasting"), {
  minLength: 1,
  maxLength: 5,
});
const asking = {
  replies,
  models: fc.oneof(fc.constant(MODELS), some(MODELS)),
  tasks: fc.oneof(fc.constant(TASKS), some(TASKS)),
  trials: fc.integer({ min: 1, max: 3 }),
  flags: fc.constantFrom([], [], ["--no-cache"], ["--no-cache", "--max-cost", "0.005"]),
};
const STEP = fc.oneof(
  often(5, stepOf("run", asking)),
  often(2, stepOf("pick", asking)),
  often(2, stepOf("resume", { replies, flag: fc.constantFrom("--resume", "--rerun-errored") })),
  often(2, stepOf("edit", { part: fc.constantFrom("prompt", "checker") })),
  often(2, stepOf("rescore")),
  often(2, stepOf("review")),
  often(4, stepOf("publish", { pulls: fc.boolean() })),
);

/** Each answer has the number of its call, so that it can be told from every other. */
function answerWith(replies) {
  return ({ model, number }) => {
    const reply = replies[number % replies.length];
    const text = `${reply} ${number}`;
    return FAILURES[reply] ?? (model ? text : { body: { text, cost_usd: 0.001 } });
  };
}

const readJson = (space, name) => JSON.parse(space.read(name));
const cellsOf = ({ models, tasks }) =>
  new Map(tasks.flatMap(({ id, cells }) => cells.map((cell, at) => [`${models[at].name} ${id}`, cell])));
const countsIn = (cell) => (cell ? pickFields(cell, ["passed", "scored", "errors"]) : null);

class Team {
  versions = Object.fromEntries(TASKS.map((id) => [id, { prompt: 0, checker: 0 }]));
  /** Every record of every run, with what the test knows of it. */
  records = [];
  /** By an answer's text, or an error's time: the order in which they came, and the run that paid. */
  origins = new Map();

  constructor(server) {
    const app = { provider: "http", url: server.url, price: { input: 0, output: 0 } };
    const files = {
      "models.json": { ...catalog("alpha", "beta"), app },
      ".gitignore": "/*\n!/leaderboard\n!.gitignore\n",
    };
    this.server = server;
    this.clones = [0, 1].map(() => ({ ...workspace(files, server), published: new Set(), overruled: new Set() }));
    for (const clone of this.clones) git(clone, "init", "--initial-branch", "main");
    commit(this.clones[0]);
    fs.rmSync(this.clones[1].at(".gitignore"));
    git(this.clones[1], "pull", this.clones[0].folder, "main");
    this.writeTasks();
  }

  wordFor = (id) => (this.versions[id].checker % 2 ? "miss" : "pong");
  versionOf = (id) => JSON.stringify(this.versions[id]);

  writeTasks() {
    for (const [id, { prompt, checker }] of Object.entries(this.versions)) {
      const task = {
        prompt: `${id} ${prompt}`,
        checker: { type: "regex", pattern: `${this.wordFor(id)}|v${checker}` },
      };
      for (const clone of this.clones) clone.write({ [`tasks/${id}.json`]: task });
    }
  }

  async cli(clone, ...args) {
    const result = await clone.cli(...args);
    assert.ok([0, 3].includes(result.code) && !/^\s+at /m.test(result.stderr), `${args.join(" ")}: ${result.stderr}`);
    return result;
  }

  /** Makes a run, and holds its calls against what was stored before it. */
  async makeRun(clone, args, replies = ["pong"], parent = undefined) {
    this.server.answer = answerWith(replies);
    const [before, stored] = [this.server.calls.length, this.records.filter((each) => each.clone === clone)];
    await this.cli(clone, ...args, "--retries", "0", "--concurrency", "1");
    const [records, info] = [clone.records(), JSON.parse(clone.readRun("run.json"))];
    const answered = this.server.calls
      .slice(before)
      .filter(({ number }) => !FAILURES[replies[number % replies.length]]);
    const paid = records.filter((record) => record.answered && !this.origins.has(record.text));
    assert.equal(answered.length, paid.length, "every answer is stored");

    const inherited = stored.filter(({ run_id }) => run_id === parent);
    const appHadFailed = inherited.some(({ model, answered }) => model === "app" && !answered);
    for (const { model, request_hash } of paid) {
      const reusable = model === "app" ? (appHadFailed ? [] : inherited) : info.options.cache ? stored : inherited;
      assert.ok(!reusable.some((each) => each.answered && each.request_hash === request_hash), "nothing is paid twice");
    }
    const state = info.editions?.app?.at;
    for (const record of records) {
      const name = record.answered ? record.text : `${record.model} ${record.timestamp}`;
      if (!this.origins.has(name)) this.origins.set(name, { order: this.origins.size, run: records, state });
      if (record.model === "app") assert.equal(this.origins.get(name).state, state, "a run has one state of the app");
      const version = record.stale ? undefined : this.versionOf(record.task);
      this.records.push({ ...record, clone, version, fellows: records, ...this.origins.get(name) });
    }
    if (records.some((record) => record.answered) && !records.some(({ stale }) => stale)) await this.checkRun(clone);
  }

  run({ kind, replies, models, tasks, trials, flags }, clone) {
    const selection = ["--models", models.join(), "--tasks", tasks.join(), "--trials", String(trials)];
    return this.makeRun(clone, [kind, ...selection, "--bar", "0.3", ...flags], replies);
  }

  pick = this.run;

  async resume({ at, flag, replies }, clone) {
    const id = clone.runs().at(at % clone.runs().length);
    if (id) await this.makeRun(clone, [flag, id], replies, id);
  }

  async rescore({ at }, clone) {
    const id = clone.runs().at(at % clone.runs().length);
    if (id) await this.makeRun(clone, ["rescore", id]);
  }

  edit({ at, part }) {
    this.versions[TASKS[at % TASKS.length]][part]++;
    this.writeTasks();
  }

  review({ at }, clone) {
    const passes = this.records.filter((each) => each.clone === clone && each.passed && this.isCurrent(each));
    const record = passes.at(at % passes.length);
    if (!record) return;
    // `state` here is this test's own, and was not in the answer.
    const line = { ...subjectOf({ ...record, state: undefined }), passed: false, date: new Date().toISOString() };
    fs.appendFileSync(clone.at("reviews.jsonl"), jsonLines(line));
    clone.overruled.add(record);
  }

  async publish({ pulls }, clone) {
    const other = this.clones.find((each) => each !== clone);
    if (pulls) {
      spawnSync("git", ["pull", "--no-rebase", "--no-edit", other.folder, "main"], { cwd: clone.folder, env: GIT_ENV });
      clone.published = new Set([...clone.published, ...other.published]);
    }
    const own = this.records.filter((each) => each.clone === clone && this.isCurrent(each));
    if (![...clone.published, ...own].some(({ answered }) => answered)) return;
    await this.cli(clone, "leaderboard", "--bar", "0.3");
    const board = readJson(clone, "leaderboard/summary.json");
    const isShown = ({ model }) => board.models.some(({ name }) => name === model);
    for (const record of own) {
      const isReplaced = record.model === "app" && record.state < greatest(own, ({ state }) => state).state;
      assert.ok(isShown(record) || !record.answered || isReplaced, "every model that answered is there");
      if (isShown(record)) clone.published.add(record);
      record.isOverruled ||= [...clone.overruled].some((each) => isSameAnswer(each, record));
    }
    // An answer to a task that has since been edited may also have told the board of a newer state of the app.
    const lines = isShown({ model: "app" }) ? readJsonLines(clone.at("leaderboard/results/app.jsonl")) : [];
    const states = lines.map(({ edition }) => ({ model: "app", state: edition?.at }));
    this.checkEvidence(board, [...clone.published, ...states], (each) => each.isOverruled);
    assert.match((await this.cli(clone, "leaderboard")).stdout, /Nothing changed/);
    if (git(clone, "status", "--porcelain") || fs.existsSync(clone.at(".git/MERGE_HEAD"))) commit(clone);
  }

  isCurrent = (record) => record.version === this.versionOf(record.task);

  /** The records that should count for a model on a task, by the rules as docs/runs.md words them. */
  newestEvidence(known, model, task) {
    const own = known.filter((each) => each.model === model);
    const state = greatest(own, (each) => each.state)?.state;
    const fitting = own.filter(
      (each) => each.task === task && this.isCurrent(each) && (model !== "app" || each.state === state),
    );
    const tells = ({ answered, lasting, run }) =>
      answered || (lasting && run.some((each) => each.model === model && each.answered));
    const newest = Array.from(group(fitting, ({ trial }) => trial).values(), (all) =>
      greatest(all.some(tells) ? all.filter(tells) : all, ({ order }) => order),
    );
    const first = newest.find((each) => each.trial === 1 && tells(each));
    const repeats = fitting.filter(({ order }) => order === first?.order);
    const askers = repeats.some(({ cached }) => !cached) ? [first.run] : repeats.map(({ fellows }) => fellows);
    const wasAskedFor = ({ trial }) =>
      askers.flat().some((each) => each.model === model && each.task === task && each.trial >= trial);
    return newest.filter((each) => !first || each.order > first.order || wasAskedFor(each));
  }

  checkEvidence(summary, known, isOverruled) {
    for (const [name, cell] of cellsOf(summary)) {
      const [model, task] = name.split(" ");
      const evidence = this.newestEvidence(known, model, task);
      const passes = evidence.filter((each) => each.text.includes(this.wordFor(task)) && !isOverruled(each));
      // A review may outlive an edit of the checker, and then takes one more pass away.
      const reviewed = this.clones.flatMap(({ overruled }) => [...overruled]);
      const doubtful = passes.filter(({ text }) => reviewed.some((each) => each.text === text));
      const { scored = 0, passed = 0 } = cell ?? {};
      assert.equal(scored, evidence.length, `${name} counts the newest trials`);
      assert.ok(passed <= passes.length && passed >= passes.length - doubtful.length, `${name} has their passes`);
    }
  }

  async boardOf(clone, ...runs) {
    fs.rmSync(clone.at("scratch"), { recursive: true, force: true });
    await this.cli(clone, "leaderboard", ...runs, "--out", "scratch", "--bar", "0.3");
    return readJson(clone, "scratch/summary.json");
  }

  /** A board of the last run alone says what that run says. */
  async checkRun(clone) {
    const [run, board] = [clone.summary(), await this.boardOf(clone, "latest")];
    const published = cellsOf(board);
    for (const [name, cell] of cellsOf(run)) {
      if (published.has(name)) assert.deepEqual(countsIn(published.get(name)), countsIn(cell), name);
    }
    const isWhole = run.tasks.length === TASKS.length && run.models.every(({ missing }) => missing === 0);
    if (!isWhole || board.models.length < run.models.length) return;
    const decisionOf = ({ pick, proven, models }) => [
      { pick, proven },
      models.map((model) =>
        pickFields(model, ["name", "pass_rate", "ci", "verdict", "stopped_early", "cost_per_trial_usd"]),
      ),
    ];
    assert.deepEqual(decisionOf(board), decisionOf(run));
  }

  /** A board of all of a clone's runs has the newest evidence, and so has their merge. */
  async checkClone(clone) {
    const own = this.records.filter((each) => each.clone === clone);
    if (!own.some((each) => each.answered && this.isCurrent(each))) return;
    const board = await this.boardOf(clone);
    this.checkEvidence(board, own, (record) => [...clone.overruled].some((each) => isSameAnswer(each, record)));
    await this.cli(clone, "export", ...clone.runs(), "--format", "jsonl", "--out", "merged.jsonl");
    const merged = group(readJsonLines(clone.at("merged.jsonl")), ({ model, task }) => `${model} ${task}`);
    const hashes = new Set(own.filter(this.isCurrent).map(({ task_hash }) => task_hash));
    for (const [name, cell] of cellsOf(board)) {
      const records = merged.get(name)?.filter(({ task_hash }) => hashes.has(task_hash)) ?? [];
      const counts = [records.filter(({ passed }) => passed).length, records.length];
      assert.deepEqual(counts, [cell?.passed ?? 0, cell?.scored ?? 0], `${name} is the same in a merge`);
    }
  }
}

const isSameAnswer = (one, other) => one.text === other.text && one.task_hash === other.task_hash;

test("whatever a team does, rates follow the newest evidence, runs and boards agree, and nothing is paid twice", async (t) => {
  const server = await standIn(t);
  const play = async (steps) => {
    server.calls.length = 0;
    const team = new Team(server);
    for (const step of steps) {
      const clone = team.clones[step.clone];
      await team[step.kind](step, clone);
      if (step.kind !== "publish") await team.checkClone(clone);
    }
    for (const clone of [...team.clones, team.clones[0]]) await team.publish({ pulls: true }, clone);
  };
  const steps = fc.array(STEP, { minLength: 8, maxLength: 16 });
  await fc.assert(fc.asyncProperty(steps, play), {
    seed: Number(SEED),
    numRuns: Number(SEQUENCES),
    endOnFailure: true,
  });
});
