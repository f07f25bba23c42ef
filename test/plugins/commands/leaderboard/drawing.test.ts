/** The files that a board's visitors see. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { parse as parseYaml } from "yaml";
import { changedLines, NO_TASKS, team, wanting } from "../../../support/board.ts";
import { jsonLines, passing, recordsOf } from "../../../support/results.ts";
import { isJudge, judges } from "../../../support/scripted.ts";
import { failure } from "../../../support/stand-in.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

const frontMatter = (text) => parseYaml(/^---\n([\s\S]*?)\n---\n/.exec(text)[1]);

function secretAnswer(call) {
  if (isJudge(call)) return JSON.stringify({ scores: [8], verdicts: [true], rationale: "SECRET rationale" });
  if (call.model.includes("beta") && call.prompt.includes("two")) return failure(400, "SECRET error");
  const text = call.prompt.includes("label") ? "SECRET label" : '{"SECRET field": "SECRET answer, pong"}';
  return { text, reasoning: "SECRET reasoning", calls: [["look", { up: "SECRET argument" }]] };
}

const secretTask = (prompt, checker, expected = undefined) => ({
  ...{ prompt, system: "SECRET system", description: "SECRET description", meta: "SECRET meta", expected },
  ...{ checker: { ...checker, label: "SECRET name" }, rubric: { criteria: ["SECRET criterion"] } },
  tools: [{ name: "look", description: "SECRET tool" }],
});

test("a leaderboard's files", async (t) => {
  const { alpha, beta } = catalog("alpha", "beta");
  const setup = {
    ...NO_TASKS,
    "models.json": {
      ...{ alpha: { ...alpha, description: "SECRET", params: { stop: "SECRET" } }, beta, ...judges("judge") },
      ...{ pretend: { provider: "mock" }, pundit: { provider: "mock" } },
    },
    "tasks/one.json": secretTask("SECRET one", { type: "judge", criteria: ["SECRET demand"] }),
    "tasks/two.json": secretTask("SECRET two", { type: "contains", value: "SECRET value" }),
    "tasks/fields.json": secretTask("SECRET fields", { type: "json_fields" }, { "SECRET field": "SECRET" }),
    "tasks/sort.json": { ...secretTask("SECRET label {{ n }}", { type: "short_answer" }), dataset: "../SECRET.csv" },
    "SECRET.csv": "n,expected\n1,SECRET label\n2,SECRET label\n3,SECRET other\n4,SECRET other\n5,SECRET label\n",
  };
  const space = await team(t, setup, secretAnswer);
  await space.run("--models", "alpha,pretend", "--judge", "judge");
  const own = space.summary().models.find(({ name }) => name === "alpha");
  await space.run("--models", "alpha", "--judge", "judge,pundit");
  await space.exits(3, ["--models", "beta", "--judge", "judge"]);
  const { files, models, stderr } = await space.publish();

  await t.test("are its record, a README, a summary, a page and a bundle", () => {
    const bundle = ["okf/index.md", "okf/method.md", "okf/model-alpha.md", "okf/model-beta.md"];
    const results = ["results/alpha.jsonl", "results/beta.jsonl"];
    assert.deepEqual(Object.keys(files), [
      "README.md",
      "board.jsonl",
      "index.html",
      ...bundle,
      ...results,
      "summary.json",
    ]);
    assert.match(files["README.md"], /\| alpha \| 50% \|.*\$1\.00/);
  });

  await t.test("give a model the figures that its run gave it", () => {
    const fields = ["pass_rate", "ci", "score", "score_ci", "rubric_mean", "cost_usd", "judge_cost_usd", "ttft_p50_s"];
    for (const field of [...fields, "latency_p99_s", "output_tokens"])
      assert.deepEqual(models.alpha[field], own[field]);
  });

  await t.test("hold no prompt, answer, criterion, label, field, error, setting, address or path", () => {
    assert.match(space.readRun("summary.md", space.runs()[0]), /SECRET other[\s\S]*SECRET field/i);
    for (const [name, text] of Object.entries(files)) {
      for (const secret of ["secret", "127.0.0.1", space.folder]) assert.ok(!text.toLowerCase().includes(secret), name);
    }
  });

  await t.test("hold no note for the maintainer, who gets them in the terminal", () => {
    assert.match(stderr, /To complete beta, run `.* --models beta --tasks two`/);
    for (const [name, text] of Object.entries(files)) assert.doesNotMatch(text, /--models|npx |Left out errors/, name);
  });

  await t.test("leave out simulated models and judges", () => {
    for (const [name, text] of Object.entries(files)) assert.doesNotMatch(text, /pretend|pundit/, name);
    assert.equal(models.alpha.rubric_mean, 8);
  });

  await t.test("are the same bytes from the same runs, in any order and to any folder", async () => {
    assert.deepEqual((await space.publish(...space.runs().reverse(), "--out", "docs/board")).files, files);
  });

  await t.test(
    "are the same bytes when drawn again, after a run that reused every answer, and in a clone",
    async () => {
      await space.run("--models", "alpha", "--judge", "judge");
      const again = await space.publish();
      assert.deepEqual(again.files, files);
      assert.match(again.stdout, /Nothing changed/);
      const clone = await space.clone();
      for (const name of ["README.md", "index.html", "summary.json", "okf"]) clone.delete(`leaderboard/${name}`);
      assert.deepEqual((await clone.publish()).files, files);
    },
  );

  await t.test("include an Open Knowledge Format bundle whose index links each model and the method", () => {
    const index = files["okf/index.md"];
    assert.deepEqual(frontMatter(index), { okf_version: "0.2" });
    const links = [...index.matchAll(/^\* \[(.+)\]\((.+?)\) - (.+)$/gm)];
    assert.deepEqual(links.map(([, title]) => title).join(), "alpha,beta,Method");
    for (const [, title, file, description] of links) {
      const { type, ...rest } = frontMatter(files[`okf/${file}`]);
      assert.deepEqual(rest, { title, description });
      assert.match(type, /\w/);
    }
    assert.match(links[1][3], /^Passes 50% .* on 8 tasks .*, with 1 error/);
  });
});

test("a folder that is not a leaderboard is never written to", async (t) => {
  const space = await team(t);
  await space.run();
  for (const [index, name] of ["README.md", "index.html", "okf/index.md", "results/mine.jsonl"].entries()) {
    space.write({ [`out${index}/${name}`]: "mine" });
    assert.match((await space.exits(2, ["leaderboard", "--out", `out${index}`])).stderr, new RegExp(`^out${index}/`));
    assert.deepEqual([space.read(`out${index}/${name}`), fs.readdirSync(space.at(`out${index}`)).length], ["mine", 1]);
  }
});

test("results are dated by when the answers were given, and not by the run or by today", async (t) => {
  const [first, second] = recordsOf("m", "P F", { timestamp: "2025-03-04T23:00:00-02:00" });
  const space = await team(t, { "r.jsonl": jsonLines(first, { ...second, timestamp: "2025-06-01T00:00:00Z" }) });
  await space.run("rescore", "r.jsonl");
  const { files, models, summary } = await space.publish();
  assert.deepEqual(
    [models.m.answered_on, summary.started_at],
    [["2025-03-05", "2025-06-01"], "2025-06-01T00:00:00.000Z"],
  );
  assert.match(files["README.md"], /\| m \| 2025-03-05 to 2025-06-01 \|/);
  for (const text of Object.values(files)) assert.ok(!text.includes(new Date().toISOString().slice(0, 10)));
});

test("one new result changes few lines, even when it changes the ranks", async (t) => {
  const odd = recordsOf("odd", "P F ".repeat(100), { cost_usd: 0.02 });
  const others = [recordsOf("first", passing(100, 200)), recordsOf("best", passing(190, 200))];
  const newer = { ...odd[1], status: "pass", passed: true, score: 1, timestamp: "2026-01-01T01:00:00.000Z" };
  const space = await team(t, { ...NO_TASKS, "all.jsonl": jsonLines(odd, ...others), "one.jsonl": jsonLines(newer) });
  const [before, after] = [await space.publish("all.jsonl"), await space.publish("one.jsonl")];
  assert.deepEqual(
    [before, after].map(({ scores }) => Object.keys(scores).join()),
    ["best,first,odd", "best,odd,first"],
  );
  const changed = changedLines(before.files, after.files);
  const files = ["README.md", "index.html", "okf/index.md", "okf/model-odd.md", "results/odd.jsonl", "summary.json"];
  assert.deepEqual([Object.keys(changed), changed["results/odd.jsonl"]], [files, 2]);
  for (const [name, lines] of Object.entries(changed)) assert.ok(lines <= 16, `${lines} lines of ${name}`);
});

test("editing one checker and running again adds one line to each model's results", async (t) => {
  const space = await team(t, pingTasks(12));
  await space.run();
  const before = await space.publish();
  space.write({ "tasks/t01.json": wanting("ong", "question 1") });
  await space.run();
  const changed = changedLines(before.files, (await space.publish()).files);
  assert.deepEqual(changed, { "results/alpha.jsonl": 1, "results/beta.jsonl": 1 });
});

test("any names get files that are safe, and distinct on a disk that ignores case", async (t) => {
  const names = ["a/b", "a-b", "A-B", "a@b", "index", "../up", "title: yes", "con", "nul.x", ".hidden", "模型", "型"];
  const space = await team(t, { ...NO_TASKS, "r.jsonl": jsonLines(...names.map((name) => recordsOf(name, "P"))) });
  const { files } = await space.publish("r.jsonl");
  const pages = Object.keys(files).filter((name) => name.startsWith("okf/model-"));
  assert.deepEqual(pages.map((name) => frontMatter(files[name]).title).sort(), names.toSorted());
  const results = fs.readdirSync(space.at("leaderboard/results"));
  assert.equal(results.length, names.length);
  for (const name of results) assert.match(name, /^(?!(con|nul)\.)[a-z_][a-z\d.-]*\.jsonl$/);
  assert.deepEqual((await space.publish()).files, files);
});
