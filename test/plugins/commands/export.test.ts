import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { querySqlite, readCsv, readXml } from "../../support/readers.ts";
import { pickFields } from "../../support/results.ts";
import { failure, standIn } from "../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../support/workspace.ts";

const TEXT = 'pong, "quoted"\r\nand a second line: é 🙂';
const REPLIES = {
  "question 1": TEXT,
  "question 2": "no idea",
  "question 3": failure(400, "cannot do that"),
  "question 4": { finish: "content_filter" },
  "question 5": { finish: "content_filter" },
};

test("export", async (t) => {
  const server = await standIn(t, ({ prompt }) => REPLIES[prompt]);
  const models = { ...catalog("alpha"), fake: { provider: "mock", enabled: false } };
  const tasks = { ...pingTasks(5, { refusal: "fail" }), ...pingTasks(4) };
  const space = workspace({ "models.json": models, ...tasks }, server);
  await space.cli("--concurrency", "1");
  await space.cli("--models", "fake", "--limit", "2");
  const [real, simulated] = space.runs();
  const exported = async (format, ...args) => {
    const { code, stdout, stderr } = await space.cli("export", "--format", format, ...args);
    assert.equal(code, 0, stderr);
    return stdout;
  };

  await t.test("jsonl gives the records, which show reads back to the same figures", async () => {
    assert.equal(await exported("jsonl", real, "--out", "out/copy.jsonl"), "");
    assert.deepEqual(space.read("out/copy.jsonl").trim().split("\n").map(JSON.parse), space.records(real));
    const { stdout } = await space.cli("show", "out/copy.jsonl", "--json");
    const figures = ({ models, spent_usd }) => [spent_usd, models.map((model) => ({ ...model, model: "" }))];
    assert.deepEqual(figures(JSON.parse(stdout)), figures(space.summary(real)));
  });

  await t.test("md and html give the run's own reports", async () => {
    assert.equal(await exported("md", real), space.readRun("summary.md", real));
    assert.equal(await exported("html", real), space.readRun("report.html", real));
  });

  await t.test("csv has a row a trial, with text intact and unknowns empty", async () => {
    const rows = readCsv(await exported("csv", real));
    assert.deepEqual(
      rows.map(({ task, status, passed }) => `${task} ${status} ${passed}`),
      ["t01 pass true", "t02 fail false", "t03 error ", "t04 refused ", "t05 refused false"],
    );
    assert.deepEqual([rows[0].text, rows[0].cost_usd, rows[2].cost_usd], [TEXT, "0.001", ""]);
  });

  await t.test("junit tells failures, errors and skips apart, and its counts are those of its cases", async () => {
    const [suite, ...others] = readXml(await exported("junit", real)).children;
    const wanted = { name: "alpha", tests: "5", failures: "3", errors: "1", skipped: "0" };
    assert.deepEqual([pickFields(suite, Object.keys(wanted)), ...others], [wanted]);
    assert.deepEqual(
      suite.children.map(({ name, children }) => `${name} ${children[0]?.tag ?? "passes"}`),
      ["t01 passes", "t02 failure", "t03 error", "t04 failure", "t05 failure"],
    );
    assert.match(suite.children[1].children[0].message, /pong/);
    assert.match(suite.children[2].children[0].message, /cannot do that/);
    assert.match(await exported("junit", real), /<failure message="([^"]+)">\1\n\nno idea</, "GitLab shows the text");
  });

  await t.test("sqlite opens in Python with runs and trials, and replaces an earlier export", async () => {
    await exported("sqlite", real, "--out", "db/runs.sqlite");
    await exported("sqlite", real, simulated, "--out", "db/runs.sqlite");
    const [integrity, runs, totals, first] = querySqlite(
      space.at("db/runs.sqlite"),
      "PRAGMA integrity_check",
      "SELECT run_id, count(*) FROM runs JOIN trials USING (run_id) GROUP BY run_id ORDER BY started_at",
      "SELECT sum(passed), count(passed), round(sum(cost_usd), 6) FROM trials WHERE model = 'alpha'",
      "SELECT text, trial, simulated FROM trials WHERE model = 'alpha' AND task = 't01' AND trial = 1",
    );
    assert.deepEqual(integrity, [["ok"]]);
    assert.deepEqual(runs.flat(), [real, 5, simulated, 2]);
    assert.deepEqual(
      [totals[0], first[0].slice(0, 2)],
      [
        [1, 3, 0.004],
        [TEXT, 1],
      ],
    );
  });

  await t.test("every text format labels a simulated model", async () => {
    const formats = ["jsonl", "csv", "md", "html", "junit"];
    const [jsonl, csv, ...reports] = await Promise.all(formats.map((format) => exported(format, simulated)));
    assert.match(jsonl, /"simulated":true/);
    assert.equal(readCsv(csv)[0].simulated, "true");
    for (const report of reports) assert.match(report, /fake \(simulated|Simulated.*fake/);
  });

  await t.test("junit of a run that stopped early is not all green", async () => {
    server.answer = () => "pong";
    const { code } = await space.cli("--no-cache", "--concurrency", "1", "--max-cost", "0.001");
    assert.equal(code, 3);
    const [{ tests, errors, skipped }] = readXml(await exported("junit", "latest")).children;
    assert.deepEqual([Number(tests), Number(errors) + Number(skipped)], [5, 4]);
  });

  await t.test("bad usage is exit 2, names its cause, and overwrites no run", async () => {
    const results = `runs/${real}/results.jsonl`;
    const before = space.read(results);
    const cases = [
      [[real], /--format.*jsonl, csv, md, html, junit, .*sqlite/],
      [["nonesuch", "--format", "csv"], /no run "nonesuch"/],
      [[real, "--format", "csv", "--out", results], /--out/],
      [[real, "--format", "csv", "--out", "tasks"], /--out.*tasks/],
    ];
    const outcomes = await Promise.all(cases.map(([args]) => space.cli("export", ...args)));
    assert.equal(space.read(results), before);
    assert.equal(fs.readdirSync(space.at("tasks")).length, 5);
    for (const [index, { code, stderr }] of outcomes.entries()) {
      assert.equal(code, 2, stderr);
      assert.match(stderr, cases[index][1]);
    }
  });
});
