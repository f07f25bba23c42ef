import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { byName, jsonLines, passing, pickFields, recordsOf, rounded } from "../../support/results.ts";
import { judged, numberIn, questions, replyTo, ruling } from "../../support/reviewing.ts";
import { isJudge, scripted } from "../../support/scripted.ts";
import { failure, standIn } from "../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../support/workspace.ts";

const files = workspace({
  "all.jsonl": jsonLines(recordsOf("m", passing(28, 28))),
  "six-lost.jsonl": jsonLines(recordsOf("m", passing(22, 28))),
  "six-lost-and-an-error.jsonl": jsonLines(recordsOf("m", `E ${passing(21, 27)}`)),
  "partial-credit.jsonl": jsonLines(recordsOf("m", "F F F", { score: 0.7 })),
  "one-low.jsonl": jsonLines(recordsOf("high", "P P"), recordsOf("low", "P F")),
  "unscored.jsonl": jsonLines(recordsOf("m", "U U")),
  "before.jsonl": jsonLines(
    recordsOf("m", `${"PPP ".repeat(6)} PFF PFF ${"PPP ".repeat(20)} FFF`),
    recordsOf("old", "P"),
  ),
  "after.jsonl": jsonLines(
    recordsOf("m", `${"PFF ".repeat(6)} PPF PPF ${"PPP ".repeat(20)}`, { timestamp: "2026-02-01T00:00:00.000Z" }),
    recordsOf("new", passing(28, 28)),
  ),
});

describe("show's exit code", { concurrency: 2 }, () => {
  const cases = [
    [0, "a model is under the bar, which is no gate", "six-lost.jsonl --bar 0.99"],
    [0, "the score, not the pass rate, is exactly --fail-under", "partial-credit.jsonl --fail-under 0.7"],
    [
      1,
      "one model of two is under --fail-under",
      "one-low.jsonl --fail-under 0.6",
      /^Gate failed: low scores 0\.5.*\n$/,
    ],
    [1, "--fail-under has no score to go by", "unscored.jsonl --fail-under 0.1", /m scores nothing/],
    [1, "a model is distinguishably worse", "six-lost.jsonl --baseline all.jsonl", /m is worse.*-21\.4/],
    [0, "a model is distinguishably better", "all.jsonl --baseline six-lost.jsonl"],
    [2, "the baseline has no model in common", "all.jsonl --baseline one-low.jsonl", /--baseline.*in common/],
    [2, "the baseline has no scored task in common", "all.jsonl --baseline unscored.jsonl", /--baseline.*in common/],
    [2, "the bar is given as a percentage", "all.jsonl --bar 90", /--bar/],
    [2, "--fail-under is no number", "all.jsonl --fail-under high", /--fail-under/],
    [
      3,
      "there is an error, though both gates fail too",
      "six-lost-and-an-error.jsonl --baseline all.jsonl --fail-under 0.9",
      /under --fail-under.*\n.*is worse/,
    ],
  ];
  for (const [wanted, when, args, notice = /^$/] of cases) {
    test(`is ${wanted} when ${when}`, async () => {
      const { code, stderr } = await files.cli("show", ...args.split(" "));
      assert.equal(code, wanted, stderr);
      assert.match(stderr, notice);
    });
  }
});

test("a baseline pairs each model with itself on shared tasks, and a doubtful drop passes the gate", async () => {
  const { code, stdout, stderr } = await files.cli("show", "after.jsonl", "--baseline", "before.jsonl", "--json");
  const [{ difference, ci, ...rest }, ...others] = JSON.parse(stdout).baseline.models;
  assert.equal(code, 0);
  assert.deepEqual(others, []);
  assert.match(stderr, /not compared: new/);
  // Six tasks lose 2/3 and two gain 1/3.
  assert.deepEqual(rounded([difference, ...ci]), [-0.119, -0.25, 0.0278]);
  const wanted = {
    ...{ name: "m", tasks: 28, verdict: "not distinguishable", tasks_to_settle: 56, same_answers: 0 },
    ...{ newly_failing: ["t01", "t02", "t03", "t04", "t05", "t06"], newly_passing: ["t07", "t08"] },
  };
  assert.deepEqual(pickFields(rest, Object.keys(wanted)), wanted);
});

test("gates on a run", async (t) => {
  const server = await standIn(t);
  const space = workspace({ "models.json": catalog("alpha", "beta", "gamma"), ...pingTasks(8) }, server);
  await space.cli("--models", "alpha,beta");
  const [first] = space.runs();
  server.answer = () => "no idea";

  await t.test("answers that are the baseline's own, from the cache, are counted", async () => {
    const { code, stdout } = await space.cli("--models", "alpha", "--trials", "2", "--baseline", "latest");
    assert.equal(code, 1);
    const { run_id, models } = space.summary().baseline;
    assert.deepEqual([run_id, models[0].same_answers, models[0].difference], [first, 8, -0.5]);
    assert.match(stdout, /Against the baseline[\s\S]*alpha +8 +-50\.0 .*worse .* 8\n/);
  });

  await t.test("a worse model is exit 1, and the reports are written all the same", async () => {
    server.answer = ({ model }) => (model.includes("beta") ? "no idea" : "pong");
    const { code, stdout, stderr } = await space.cli(
      "--models",
      "alpha,beta",
      "--no-cache",
      "--baseline",
      first,
      "--json",
    );
    assert.equal(code, 1);
    assert.match(stderr, /Gate failed: beta/);
    assert.doesNotMatch(stderr, /Gate failed: alpha/);
    assert.equal(stdout, space.readRun("summary.json"));
    const { alpha, beta } = byName(space.summary().baseline.models);
    assert.deepEqual([alpha.verdict, alpha.same_answers, beta.verdict], ["not distinguishable", 0, "worse"]);
    for (const name of ["summary.md", "report.html"]) assert.match(space.readRun(name), /Against the baseline/);
  });

  await t.test("rescore applies the gates too", async () => {
    const { code, stderr } = await space.cli("rescore", "latest", "--fail-under", "0.5");
    assert.equal(code, 1);
    assert.match(stderr, /Gate failed: beta scores 0,/);
  });

  await t.test("a baseline with nothing in common is exit 2 before any spend", async () => {
    const before = [server.calls.length, space.runs().length];
    assert.equal((await space.cli("--models", "gamma", "--baseline", first)).code, 2);
    assert.deepEqual([server.calls.length, space.runs().length], before);
  });

  await t.test("an error is exit 3, which outranks the failed gate", async () => {
    server.answer = ({ prompt }) => (prompt === "question 1" ? failure(400) : "no idea");
    const { code, stderr } = await space.cli("--models", "gamma", "--fail-under", "0.5");
    assert.equal(code, 3);
    assert.match(stderr, /Gate failed: gamma/);
    assert.match(space.readRun("summary.md"), /No pick/);
  });

  await t.test("an interrupt is exit 130, which outranks both", async () => {
    const args = ["--models", "gamma", "--no-cache", "--concurrency", "1", "--fail-under", "0.5"];
    const { child, output, ended } = space.start(args);
    server.answer = () =>
      new Promise((resolve) => {
        child.stderr.on("data", () => output.stderr.includes("Ctrl-C again") && resolve("no idea"));
        child.kill("SIGINT");
      });
    assert.equal((await ended).code, 130);
    assert.equal(space.summary().incomplete, true);
  });
});

test("an outage in the baseline hides no fall", async () => {
  const space = workspace({
    "before.jsonl": jsonLines(recordsOf("m", `${"P ".repeat(20)}${"E ".repeat(20)}`)),
    "after.jsonl": jsonLines(recordsOf("m", `${"F P ".repeat(20)}`)),
  });
  const { code, stdout } = await space.cli("show", "after.jsonl", "--baseline", "before.jsonl", "--json");
  const [model] = JSON.parse(stdout).baseline.models;
  assert.deepEqual([code, model.tasks, model.difference, model.baseline_errors], [1, 20, -0.5, 20]);
});

test("a renamed handle is compared with its old self", async (t) => {
  let reply = "pong";
  const answer = ({ model }) => (model.includes("beta") ? reply : "pong");
  const space = await scripted(t, { ...pingTasks(10), "models.json": catalog("alpha", "beta") }, answer);
  await space.run();
  reply = "miss";
  space.write({ "models.json": { ...catalog("alpha"), renamed: catalog("beta").beta } });
  assert.equal((await space.cli("--no-cache", "--baseline", "latest")).code, 1);
  assert.deepEqual(space.summary().failed_gates, ["renamed is worse than in the baseline (-100.0 points)."]);
});

test("a reviewed baseline and a run with no review are compared as the judge found them", async (t) => {
  // The judge passes everything, and after the edit three in four.
  const answer = (call) =>
    isJudge(call) ? ruling(!call.prompt.includes("Now") || numberIn(call.prompt) % 4 > 0) : replyTo(call);
  const space = await judged(t, questions(100), { answer });
  await space.fill(await space.sheet("--count", "50"), (number) => number % 2 === 0);
  space.write(questions(100, { prompt: "Now question {{ n }}" }));
  assert.equal((await space.cli("--judge", "judge", "--baseline", "latest")).code, 1);
  const [{ difference, newly_failing, newly_passing }] = space.summary().baseline.models;
  assert.deepEqual([difference, newly_failing.length, newly_passing], [-0.25, 25, []]);
});
