import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { byName, jsonLines, passing, pickFields, recordsOf, rounded } from "../../support/results.ts";
import { standIn } from "../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../support/workspace.ts";

async function summarize(records, ...flags) {
  const { stdout, stderr } = await workspace({ "r.jsonl": jsonLines(...records) }).cli(
    "show",
    "r.jsonl",
    "--json",
    ...flags,
  );
  assert.ok(stdout, stderr);
  return JSON.parse(stdout);
}
const model = (name, tasks, cost_usd, fields = {}) => recordsOf(name, tasks, { cost_usd, ...fields });

// Textbook Wilson intervals of 40 tasks: 40 pass, 91.2% to 100%; 38, 83.5% to 98.6%; 36, 76.9% to 96.0%;
// 35, 73.9% to 94.5%; 30, 59.8% to 85.8%.
describe("the pick", { concurrency: 2 }, () => {
  test("is the cheapest model that clears the bar, though cheaper ones are unproven, incomplete or simulated", async () => {
    const { pick, bar, decision, models } = await summarize([
      model("dear", passing(40, 40), 0.05),
      model("fair", passing(40, 40), 0.02),
      model("unproven", passing(38, 40), 0.01),
      model("weak", passing(30, 40), 0.001),
      model("unpriced", passing(40, 40), null),
      model("partial", passing(39, 39), 0.001),
      model("errored", `${"P ".repeat(39)} E`, 0.001),
      model("made-up", passing(40, 40), 0.001, { simulated: true }),
    ]);
    const verdicts = Object.fromEntries(models.map(({ name, verdict }) => [name, verdict]));
    assert.deepEqual(verdicts, {
      ...{ dear: "clears", fair: "clears", unproven: "unproven", weak: "below", unpriced: "clears" },
      ...{ partial: null, errored: null, "made-up": "clears" },
    });
    assert.deepEqual([pick, bar], ["fair", 0.9]);
    assert.match(decision, /^fair .* 90% bar.* 100% .*91\.2% to 100%.* \$20\.00 per 1,000 trials\./);
  });

  test("is else the cheapest whose rate reaches the bar, said as unproven, with the tasks that would settle it", async () => {
    const { pick, decision } = await summarize([
      model("best", passing(39, 40), 0.05),
      model("enough", passing(38, 40), 0.02),
      model("short", passing(35, 40), 0.001),
    ]);
    assert.equal(pick, "enough");
    // Among three models z is 2.128, and at a rate of 0.95 the lower bound first passes 0.9 at 164 tasks.
    assert.match(decision, /unproven.*83\.5% to 98\.6%.*About 124 more tasks/);
  });

  test("may stand exactly on the bar, where no number of tasks would settle it", async () => {
    const { pick, decision } = await summarize([model("exact", "PPPPPPPPPF ".repeat(7), 0.01)]);
    assert.equal(pick, "exact");
    assert.match(decision, /unproven/);
    assert.doesNotMatch(decision, /more task/);
  });

  test("follows --bar, and may be free", async () => {
    const { pick, bar, decision } = await summarize(
      [model("paid", passing(40, 40), 0.01), model("free", passing(30, 40), 0)],
      ...["--bar", "0.55"],
    );
    assert.deepEqual([pick, bar], ["free", 0.55]);
    assert.match(decision, /clears the 55% bar.* \$0 per 1,000 trials/);
  });

  const none = [
    ["no rate reaches the bar", model("short", passing(35, 40), 0.01), /no model reaches the 90% bar.*short.*87\.5%/],
    ["the only good model's cost is unknown", model("local", passing(40, 40), null), /local.*cost is unknown/],
    ["the only good model has an error", model("flaky", `${passing(39, 39)} E`, 0.01), /no model completed/],
    ["nothing was scored", model("chatty", "U U U", 0.01), /no trial was scored/],
  ];
  for (const [reason, records, wanted] of none) {
    test(`is none when ${reason}`, async () => {
      const { pick, decision } = await summarize([records]);
      assert.equal(pick, null);
      assert.match(decision, /^No pick/);
      assert.match(decision, wanted);
    });
  }
});

describe("standing against the best", { concurrency: 2 }, () => {
  const [best, other] = [model("best", passing(28, 28), 0.01), model("other", passing(22, 28), 0.01)];

  test("of two models, six tasks lost of 28 is behind", async () => {
    const summary = await summarize([other, best]);
    const [first, second] = summary.models;
    assert.deepEqual([summary.best, first.behind_best, second.behind_best], ["best", false, true]);
    assert.deepEqual(rounded([second.gap_to_best.difference, ...second.gap_to_best.ci]), [0.2143, 0.0296, 0.3704]);
  });

  test("of 13 models the same gap is not distinguishable, and its interval is the wider one", async () => {
    const crowd = Array.from({ length: 10 }, (_, index) => model(`m${index}`, passing(27, 28), 0.01));
    const { models } = await summarize([best, other, ...crowd, model("poor", passing(8, 28), 0.01)]);
    const behind = models.filter(({ behind_best }) => behind_best).map(({ name }) => name);
    assert.deepEqual(behind, ["poor"]);
    // 0.2 ± 3.414 × 0.0869.
    assert.deepEqual(rounded(byName(models).other.gap_to_best.ci, 3), [-0.097, 0.497]);
  });

  test("only tasks that both have scored are compared", async () => {
    const { models } = await summarize([model("best", "P P P F U", 0.01), model("other", "U F P F P", 0.01)]);
    assert.deepEqual(rounded([byName(models).other.gap_to_best.difference]), [0.3333]);
  });
});

test("tasks worth a look are those failed by all, judged well yet failed, or flaky; an outage is none of these", async () => {
  const judged = (score, self = false) => ({ rubric: { judge: { score, scores: [score], self } } });
  const rubrics = { t05: judged(8), t06: judged(7.9), t07: judged(10, true), t01: judged(10) };
  const { notable_tasks } = await summarize([
    model("a", "PP FF PF PE FF FF FF EE PP", 0.01).map((each) => ({ ...each, ...rubrics[each.task] })),
    model("b", "PP FR PP PP PP PP PP FF PP", 0.01),
  ]);
  assert.deepEqual(notable_tasks, {
    failed_by_all: ["t02"],
    failed_yet_judged_well: ["t05"],
    flaky: ["t03"],
    passed_by_all: 2,
  });
});

test("the terminal, summary.md and the page open with the decision, and never call two models equal", async (t) => {
  const server = await standIn(t, ({ model }) => ({ text: "pong", cost: model.includes("alpha") ? 0.002 : 0.001 }));
  const space = workspace({ "models.json": catalog("alpha", "beta"), ...pingTasks(4) }, server);
  const { stdout, code } = await space.cli("--bar", "0.5");
  const { decision, ...summary } = space.summary();
  assert.deepEqual(pickFields(summary, ["pick", "bar", "spent_usd"]), { pick: "beta", bar: 0.5, spent_usd: 0.012 });
  assert.equal(code, 0);
  assert.equal(stdout.split("\n")[0], decision);
  assert.equal(space.readRun("summary.md").split("\n\n")[1], `**${decision}**`);
  assert.equal(/<p[ >].*/.exec(space.readRun("report.html"))[0].replace(/<.*?>/g, ""), decision);
  assert.match(stdout, /alpha .*not distinguishable/);
  assert.doesNotMatch(stdout, /equal/);

  const shown = await space.cli("show", "latest", "--json");
  assert.equal(shown.stdout, space.readRun("summary.json"), "`show` keeps the run's own bar");
});

test("free refusals that are left out of the rate do not make a model cheap", async (t) => {
  const refusal = { text: "No.", finish: "content_filter", cost: 0 };
  const server = await standIn(t, ({ prompt }) => (prompt === "question 1" ? "pong" : refusal));
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(4, { refusal: "neutral" }) }, server);
  await space.cli();
  const { models, decision } = space.summary();
  assert.equal(models[0].cost_per_trial_usd, 0.001);
  assert.match(decision, /of the 1 in 4 tasks that it did not refuse/);
});
