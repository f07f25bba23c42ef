import assert from "node:assert/strict";
import { test } from "node:test";
import { money, percent } from "../../eval.ts";
import { byName, jsonLines, pickFields, record, recordsOf, rounded } from "../support/results.ts";
import { failure, standIn } from "../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../support/workspace.ts";

const assertFields = (object, wanted) => assert.deepEqual(pickFields(object, Object.keys(wanted)), wanted);

/** The nth answer costs n cents, takes n seconds with its first token after a tenth, and has 10n and n tokens. */
const nth = (n) => ({
  ...{ cost_usd: n / 100, spent_usd: n / 100, wall_clock_s: n, latency_s: n / 10 },
  ...{ input_tokens: 10 * n, output_tokens: n },
});
const judged = (scores, judge_cost_usd) => ({
  judge_cost_usd,
  rubric: Object.fromEntries(Object.entries(scores).map(([judge, score]) => [judge, { score, self: judge === "m" }])),
});
const RECORDS = [
  record("m", "a", "P", { ...nth(1), category: "x", ...judged({ j: 9, m: 10 }, 0.002) }),
  record("m", "a", "P", { ...nth(2), category: "x", trial: 2, ...judged({ j: 7, k: 5 }, 0.003) }),
  record("m", "a", "F", { ...nth(3), category: "x", trial: 3, score: 0.4, truncated: true }),
  record("m", "b", "P", { ...nth(4), category: "x", ...judged({ j: 2, k: null }, 0.001) }),
  record("m", "b", "E", { category: "x", trial: 2 }),
  record("m", "c", "R", { ...nth(5), category: "y" }),
  record("m", "d", "N", { ...nth(6), category: "y" }),
  record("m", "e", "U", { ...nth(7), category: "y" }),
  record("m", "f", "P", { ...nth(8), category: "y" }),
  record("m", "f", "N", { ...nth(9), category: "y", trial: 2 }),
];

test("a summary's figures match a calculation by hand", async () => {
  const { stdout } = await workspace({ "r.jsonl": jsonLines(RECORDS) }).cli("show", "r.jsonl", "--json");
  const { models, categories, judge_bias, spent_usd } = JSON.parse(stdout);
  const [model] = models;
  assertFields(model, {
    ...{ name: "m", tasks: 5, trials: 10, passed: 4, failed: 2, errors: 1, refusals: 3, truncated: 1, unscored: 1 },
    ...{ cost_usd: 0.45, judge_cost_usd: 0.006, input_tokens: 450, output_tokens: 45 },
    ...{ ttft_p50_s: 0.5, latency_p50_s: 5, latency_p99_s: 8.92 },
    ...{ incomplete: true, behind_best: false, judge_errors: 1, verdict: "below" },
    cost_per_trial_usd: 0.05, // 45 cents over 9 answers.
    score: 0.36, // (0.8 + 0.5 + 0 + 0 + 0.5) / 5
    rubric_mean: 4.75, // ((9 + 6) / 2 + 2) / 2, without the model's 10 for itself.
  });
  // (2/3 + 1/2 + 0 + 0 + 1/2) / 5. The padded variance, 0.1327, makes the five tasks worth 8.9 trials, over their cap of 7.5.
  assert.deepEqual(rounded([model.pass_rate, ...model.ci], 3), [0.333, 0.11, 0.67]);
  assert.ok(model.score_ci[0] > 0.05 && model.score_ci[0] < 0.25 && model.score_ci[1] > 0.6 && model.score_ci[1] < 0.8);
  assert.equal(spent_usd, 0.45);
  assert.deepEqual(
    categories.map(({ name, pass_rates }) => [name, ...rounded(pass_rates)]),
    [
      ["x", 0.5833],
      ["y", 0.1667],
    ],
  );
  assert.deepEqual(
    judge_bias.map(({ judge, mean, self }) => `${judge} ${mean} ${self}`),
    ["j 6 false", "k 5 false", "m 10 true"],
  );
});

test("what is unknown is null, and is never shown as zero", async () => {
  const unknown = { cost_usd: null, wall_clock_s: null };
  const records = [
    recordsOf("unpriced", "P P", unknown),
    recordsOf("unscored", "U U"),
    [record("half-priced", "t01", "P"), record("half-priced", "t02", "P", unknown)],
  ];
  const space = workspace({ "r.jsonl": jsonLines(...records) });
  const [json, text] = await Promise.all([space.cli("show", "r.jsonl", "--json"), space.cli("show", "r.jsonl")]);
  const models = byName(JSON.parse(json.stdout).models);
  const nulls = (...names) => Object.fromEntries(names.map((name) => [name, null]));
  assertFields(models.unpriced, nulls("cost_usd", "cost_per_trial_usd", "latency_p50_s", "ttft_p50_s", "input_tokens"));
  assertFields(models.unscored, {
    tasks: 0,
    ...nulls("pass_rate", "ci", "score", "score_ci", "verdict", "rubric_mean"),
  });
  assertFields(models["half-priced"], { cost_per_trial_usd: null, cost_unknown: 1 });
  assert.match(text.stdout, /^ +unpriced .* unknown/m);
  assert.match(text.stdout, /plus unknown costs/);
  assert.doesNotMatch(text.stdout, /NaN|null|undefined/);
});

test("rounding never makes a cost free, or a rate all or nothing", () => {
  const costs = [null, 0, 0.000000123, 0.00456, 0.1, 0.9999, 12.3456];
  assert.deepEqual(costs.map(money), ["unknown", "$0", "$0.000000123", "$0.00456", "$0.10", "$1.00", "$12.35"]);
  const shares = [null, 0, 0.00001, 2 / 3, 0.9, 0.99999, 1];
  assert.deepEqual(shares.map(percent), ["–", "0%", "0.1%", "66.7%", "90%", "99.9%", "100%"]);
});

test("every report names what undermines the decision", async (t) => {
  const server = await standIn(t, ({ model, prompt }) => {
    if (model.includes("broken") && prompt === "question 1") return failure(400, "cannot do that");
    return { text: "pong", finish: model.includes("wordy") ? "length" : "stop" };
  });
  const models = { ...catalog("broken", "wordy"), loose: { model: "acme/loose-1" }, fake: { provider: "mock" } };
  const space = workspace({ "models.json": models, ...pingTasks(2) }, server);
  await space.cli("--models", "loose");
  const { stdout } = await space.cli();
  const wanted = [
    /Simulated.*fake/,
    /errors that count as 0: broken \(1\)/,
    /truncated.*wordy \(2\)/,
    /Unpinned.*loose/,
  ];
  for (const report of [stdout, space.readRun("summary.md"), space.readRun("report.html")]) {
    for (const warning of [...wanted, /Reused 2 answers.* old/]) assert.match(report, warning);
  }
  assert.equal(space.summary().spent_usd, 0.003, "reused and simulated answers are no spend");
});

test("show --failures lists failures, errors and refusals, and nothing else", async () => {
  const space = workspace({ "r.jsonl": jsonLines(RECORDS) });
  const { stdout } = await space.cli("show", "r.jsonl", "--failures");
  const rows = [...stdout.split("Failures")[1].matchAll(/^ +(\w) +m +(\d) +(\w+) +(.*)$/gm)];
  assert.deepEqual(
    rows.map((row) => row.slice(1).join(" ")),
    [
      "a 3 fail not what was asked",
      "b 2 error HTTP 500",
      "c 1 refused refused",
      "d 1 refused refused",
      "f 2 refused refused",
    ],
  );
});
