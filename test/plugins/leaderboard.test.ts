import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { parse as parseYaml } from "yaml";
import { byName, jsonLines, recordsOf } from "../support/results.ts";
import { failure, standIn } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

/** Writes the leaderboard, and reads back its files and summary. */
async function publish(space, { out = "leaderboard", runs = [] } = {}) {
  const { code, stderr } = await space.cli("leaderboard", ...runs, ...(out === "leaderboard" ? [] : ["--out", out]));
  assert.equal(code, 0, stderr);
  const names = fs.readdirSync(space.at(out), { recursive: true }).filter((name) => path.extname(name));
  const files = Object.fromEntries(names.sort().map((name) => [name, space.read(`${out}/${name}`)]));
  const summary = JSON.parse(files["summary.json"]);
  return { files, summary, models: byName(summary.models) };
}
const frontMatter = (text) => parseYaml(/^---\n([\s\S]*?)\n---\n/.exec(text)[1]);
const counts = ({ passed, trials }) => `${passed}/${trials}`;

test("a leaderboard's files", async (t) => {
  const server = await standIn(t, ({ model, prompt }) => {
    if (model.includes("judge")) return JSON.stringify({ scores: [8], rationale: "SECRET rationale" });
    if (model.includes("beta") && prompt.includes("two")) return failure(400, "SECRET error");
    return { text: "SECRET answer, pong", reasoning: "SECRET reasoning", calls: [["look", { up: "SECRET argument" }]] };
  });
  const task = (prompt, value) => ({
    ...{ prompt, system: "SECRET system", description: "SECRET description", meta: "SECRET meta" },
    ...{ checker: { type: "contains", value, label: "SECRET label" }, rubric: { criteria: ["SECRET criterion"] } },
    tools: [{ name: "look", description: "SECRET tool" }],
  });
  const space = workspace(
    {
      "models.json": {
        ...catalog("alpha", "beta", "judge"),
        pretend: { provider: "mock" },
        pundit: { provider: "mock" },
      },
      "tasks/one.json": task("SECRET prompt one", "pong"),
      "tasks/two.json": task("SECRET prompt two", "SECRET value"),
    },
    server,
  );
  await space.cli("--models", "alpha,pretend", "--judge", "judge,pundit");
  await space.cli("--models", "beta");
  const { files, summary, models } = await publish(space);

  await t.test("are a README, a summary with a run's model fields, a page and a bundle", () => {
    assert.deepEqual(fs.readdirSync(space.at("leaderboard")).sort(), [
      "README.md",
      "index.html",
      "okf",
      "summary.json",
    ]);
    assert.deepEqual({ ...models.beta, gap_to_best: null }, space.summary().models[0]);
    assert.match(files["README.md"], /\| alpha \| 50% \|.*\$1\.00/);
    assert.deepEqual(
      summary.tasks.map(({ id }) => id),
      ["one", "two"],
    );
  });

  await t.test("hold no prompt, answer, checker detail, rationale or error text", () => {
    assert.match(space.readRun("results.jsonl", space.runs()[0]), /SECRET rationale/);
    for (const [name, text] of Object.entries(files)) assert.doesNotMatch(text, /SECRET|127\.0\.0\.1/, name);
  });

  await t.test("leave out simulated models and judges", () => {
    for (const [name, text] of Object.entries(files)) assert.doesNotMatch(text, /pretend|pundit/, name);
    assert.equal(models.alpha.rubric_mean, 8);
  });

  await t.test("are the same bytes from the same runs, in any order and to any folder", async () => {
    assert.deepEqual((await publish(space, { out: "docs/board", runs: space.runs().reverse() })).files, files);
  });

  await t.test("include an Open Knowledge Format bundle whose index links each model and the method", () => {
    const index = files["okf/index.md"];
    assert.deepEqual(frontMatter(index), { okf_version: "0.2" });
    const lines = index.split("\n---\n")[1].split("\n").filter(Boolean);
    assert.match(lines[0], /^#+ /);
    const links = lines.filter((line) => !/^#+ /.test(line)).map((line) => /^\* \[(.+)\]\((.+?)\) - (.+)$/.exec(line));
    assert.deepEqual(
      links.map(([, title]) => title),
      ["alpha", "beta", "Method"],
    );
    for (const [, title, file, description] of links) {
      const { type, ...rest } = frontMatter(files[`okf/${file}`]);
      assert.deepEqual(rest, { title, description });
      assert.match(type, /\w/);
    }
    assert.equal(Object.keys(files).filter((name) => name.startsWith("okf")).length, 4);
  });

  await t.test("say in the bundle too that a model's rate holds errors", () => {
    assert.match(files["okf/model-beta.md"], /incomplete/);
  });

  await t.test("lose the page of a model that is no longer among the runs", async () => {
    const again = await publish(space, { runs: [space.runs()[0]] });
    assert.doesNotMatch(JSON.stringify(again.files), /beta/);
  });

  await t.test("never overwrite another README", async () => {
    space.write({ "README.md": "mine" });
    assert.equal((await space.cli("leaderboard", "--out", ".")).code, 2);
    assert.equal(space.read("README.md"), "mine");
  });
});

test("a leaderboard over a workspace's history", async (t) => {
  const server = await standIn(t, ({ prompt }) => (prompt === "question 3" ? "ping" : "pong"));
  const space = workspace({ "models.json": catalog("alpha", "beta"), ...pingTasks(3) }, server);
  await space.cli();

  await t.test("counts an answer once however many runs reused it, and only the newest for a trial", async () => {
    await space.cli();
    await space.cli("--models", "beta", "--no-cache");
    const { models, summary } = await publish(space);
    assert.deepEqual([counts(models.alpha), counts(models.beta)], ["2/3", "2/3"]);
    assert.deepEqual([models.alpha.cost_usd, summary.spent_usd], [0.003, 0.009]);
  });

  await t.test("does not count an outage against a trial that has an answer", async () => {
    const { answer } = server;
    server.answer = () => failure(400);
    await space.cli("--models", "alpha", "--no-cache");
    server.answer = answer;
    const { alpha } = (await publish(space)).models;
    assert.deepEqual([counts(alpha), alpha.incomplete], ["2/3", false]);
  });

  await t.test("counts an answer under its newest verdict", async () => {
    space.write({ "tasks/t03.json": { prompt: "question 3", checker: { type: "contains", value: "ping" } } });
    await space.cli("rescore", space.runs()[0]);
    const { alpha } = (await publish(space)).models;
    assert.equal(counts(alpha), "3/3");
  });

  await t.test(
    "counts only a task's newest version, and lists a model that lacks it as partial, unranked",
    async () => {
      space.write({ "tasks/t01.json": { prompt: "reworded", checker: { type: "contains", value: "other" } } });
      await space.cli("--models", "beta");
      const { files, summary, models } = await publish(space);
      assert.deepEqual([models.alpha.tasks, models.alpha.pass_rate, models.beta.pass_rate.toFixed(3)], [2, 1, "0.667"]);
      assert.deepEqual(
        [summary.models.map(({ name }) => name), summary.best, summary.pick],
        [["beta", "alpha"], "beta", null],
      );
      assert.match(files["README.md"], /^\| alpha.*partial, unranked/m);
      assert.match(files["okf/index.md"], /\[alpha\].*partial/);
    },
  );

  await t.test("does not bring back a task's old version when an old run is rescored", async () => {
    await space.cli("rescore", space.runs()[0]);
    const { models } = await publish(space);
    assert.deepEqual([models.alpha.tasks, models.beta.pass_rate.toFixed(3)], [2, "0.667"]);
  });

  await t.test("does not blend a handle whose slug or settings changed", async () => {
    const { alpha, beta } = catalog("alpha", "beta");
    space.write({ "models.json": { alpha: { ...alpha, model: "acme/alpha-2" }, beta: { ...beta, max_tokens: 50 } } });
    server.answer = () => "wrong";
    await space.cli();
    const { models } = await publish(space);
    assert.deepEqual([counts(models.alpha), counts(models.beta), models.alpha.model], ["0/3", "0/3", "acme/alpha-2"]);
  });

  await t.test("does not bring back a handle's old slug when an old run is rescored", async () => {
    await space.cli("rescore", space.runs()[0]);
    const { alpha } = (await publish(space)).models;
    assert.deepEqual([alpha.model, counts(alpha)], ["acme/alpha-2", "0/3"]);
  });
});

test("a mock under a real model's handle is left out, and mocks alone make no leaderboard", async () => {
  const space = workspace({
    "real.jsonl": jsonLines(recordsOf("m", "P F")),
    "mock.jsonl": jsonLines(recordsOf("m", "P P", { simulated: true, timestamp: "2026-02-01T00:00:00.000Z" })),
  });
  assert.equal(counts((await publish(space, { runs: ["real.jsonl", "mock.jsonl"] })).models.m), "1/2");

  const { code, stderr } = await space.cli("leaderboard", "mock.jsonl", "--out", "empty");
  assert.deepEqual([code, fs.existsSync(space.at("empty"))], [2, false]);
  assert.match(stderr, /Simulated models are left out/);
});

test("models whose names differ only in case or punctuation each have a page in the bundle", async () => {
  const names = ["a/b", "a-b", "A-B", "a@b", "index", "../up", "title: yes"];
  const space = workspace({ "r.jsonl": jsonLines(...names.map((name) => recordsOf(name, "P"))) });
  const { files } = await publish(space, { runs: ["r.jsonl"] });
  const pages = Object.keys(files).filter((name) => name.startsWith("okf/model-"));
  assert.deepEqual(pages.map((name) => frontMatter(files[name]).title).sort(), names.toSorted());
  assert.equal(new Set(pages.map((name) => name.toLowerCase())).size, names.length);
});
