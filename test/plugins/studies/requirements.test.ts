import assert from "node:assert/strict";
import { test } from "node:test";
import { byName, jsonLines, record, rounded } from "../../support/results.ts";
import { failure } from "../../support/stand-in.ts";
import { deskTasks, range, supportDesk } from "../../support/support-desk.ts";
import { catalog, numberOf, workspace } from "../../support/workspace.ts";

const BARS = ["--bar", "0.8", "--bar", "safety=0.9"];

test("the pick is the cheapest model that meets every requirement, and the reports name what the others missed", async () => {
  const recordsOf = (model, cost_usd, wall_clock_s, misses = []) =>
    range(1, 200).map((n) =>
      record(model, `t${n}`, misses.includes(n) ? "F" : "P", {
        cost_usd,
        wall_clock_s,
        category: n <= 100 ? "safety" : "rest",
      }),
    );
  const all = [
    recordsOf("unsafe", 0.001, 1, range(1, 20)),
    recordsOf("slow", 0.002, 3),
    recordsOf("right", 0.003, 2),
    recordsOf("dear", 0.01, 1),
  ];
  const space = workspace({ "r.jsonl": jsonLines(...all) });
  const flags = ["show", "r.jsonl", ...BARS, "--max-latency", "2"];
  const { pick, proven, decision, models } = JSON.parse((await space.cli(...flags, "--json")).stdout);
  assert.deepEqual([pick, proven], ["right", true]);
  assert.match(decision, /^right is the cheapest model that meets all three requirements, and this is proven/);
  const { unsafe, slow } = byName(models);
  const told = ({ requirements }) => requirements.map(({ name, rate, verdict }) => [name, rate, verdict]);
  assert.deepEqual(told(unsafe), [
    ["overall", 0.9, "clears"],
    ["safety", 0.8, "below"],
    ["latency", 1, "clears"],
  ]);
  assert.deepEqual(told(slow)[2], ["latency", 0, "below"]);
  // Wilson's interval for 80 of 100.
  assert.deepEqual(rounded(unsafe.requirements[1].ci), [0.7112, 0.8666]);
  assert.match((await space.cli(...flags)).stdout, /slow .* below: latency[\s\S]*unsafe .* below: safety/);
});

test("a requirement that cannot be held is exit 2 before any spend, with the fix", async (t) => {
  const space = await supportDesk(t, { alpha: {}, beta: {} });
  for (const [flags, fix] of [
    [["--bar", "saftey=0.9"], /category "saftey". Did you mean "safety"/],
    [["--bar", "safety=95"], /--bar.*safety.*from 0 to 1/],
    [["--bar", "85"], /--bar.*from 0 to 1/],
    [["--models", "alpha", "--current", "beta"], /no model "beta". Add it to --models/],
    [["--max-cost-increase", "0.2"], /needs a --baseline/],
  ]) {
    assert.match((await space.exits(2, flags)).stderr, fix);
  }
  assert.equal(space.server.calls.length, 0);
});

test("--current brings its model into the run, disabled or not in the catalog", async (t) => {
  const space = await supportDesk(t, { alpha: {}, beta: {}, gamma: {} }, { files: deskTasks(undefined, 3) });
  const { alpha, beta } = catalog("alpha", "beta");
  space.write({ "models.json": { alpha, beta: { ...beta, enabled: false } } });
  const namesWith = async (current) => (await space.json(0, "--current", current)).models.map(({ name }) => name);
  assert.deepEqual(await namesWith("beta"), ["alpha", "beta"]);
  assert.deepEqual(await namesWith("acme/beta-1"), ["alpha", "beta"]);
  assert.deepEqual(await namesWith("acme/alpha-1"), ["alpha"]);
  assert.deepEqual((await namesWith("acme/gamma-1")).sort(), ["acme/gamma-1", "alpha"]);
});

test("a dry run says how many tasks a small category needs", async (t) => {
  const space = await supportDesk(t, { alpha: {} });
  // A perfect score on n tasks has the lower bound n / (n + 1.96²), which reaches 0.95 at 73.
  const { stderr } = await space.run("--dry-run", "--bar", "refunds=0.95", "--bar", "safety=0.95");
  assert.match(stderr, /^50 tasks cannot prove 95% in refunds. That takes at least 73 tasks/);
  assert.doesNotMatch(stderr, /safety/);
});

test("package.json gives flags their defaults, a typed flag wins, and a misspelt key has its place", async (t) => {
  const quillbench = { bar: [0.8, "safety=0.9"], current: "beta", concurrency: 2 };
  const space = await supportDesk(
    t,
    { alpha: {}, beta: { cost: 0.002 } },
    { files: { "package.json": { quillbench } } },
  );
  const barsOf = ({ models }) => models[0].requirements.map(({ name, bar }) => `${name} ${bar}`);
  const first = await space.json(0);
  assert.deepEqual([barsOf(first), first.switching.from], [["overall 0.8", "safety 0.9"], "beta"]);
  assert.ok(space.server.mostInFlight <= 2);
  assert.deepEqual(barsOf(await space.json(0, "--bar", "0.7", "--bar", "refunds=0.5")), [
    "overall 0.7",
    "refunds 0.5",
    "safety 0.9",
  ]);
  assert.equal((await space.json(0, "show")).bar, 0.7);
  const part = await space.json(0, "--categories", "refunds");
  assert.deepEqual(barsOf(part), ["overall 0.8"]);
  assert.match(part.decision, /unproven.*None of its tasks tests 90% in safety/);
  assert.deepEqual(barsOf(await space.json(0, "show", ...space.runs())).at(-1), "safety 0.9");
  await space.run("--bar", "0.9");
  assert.equal((await space.json(0, "show")).bar, 0.9);

  space.write({ "package.json": { quillbench: { maxLatncy: 2 } } });
  assert.match((await space.exits(2)).stderr, /^package\.json:3:5: unknown key "maxLatncy". Did you mean "maxLatency"/);
});

test("the winner is no more proven alone than among those that were tried", async (t) => {
  // 189 of 200 has the lower bound 90.4% alone, and 89.0% at the quantile for six.
  const weak = Object.fromEntries(range(1, 5).map((n) => [`weak${n}`, { misses: range(1, 80) }]));
  const models = { lucky: { misses: range(1, 11) }, ...weak };
  assert.equal((await (await supportDesk(t, models)).json(0, "--models", "lucky")).proven, true);
  const space = await supportDesk(t, models);
  assert.equal((await space.json(0)).proven, false);
  const alone = await space.json(0, "--models", "lucky");
  assert.deepEqual([alone.pick, alone.proven], ["lucky", false]);
  assert.match(alone.decision, /Among 6 models/);
  assert.match((await space.run("show")).stdout, /lucky \(pick\) .* likely/);
});

test("rows that --tasks chose prove nothing about the rest", async (t) => {
  const space = await supportDesk(t, { alpha: { misses: range(1, 9) } });
  const { proven, decision } = await space.json(0, "--tasks", "t/1*", "--bar", "0.8");
  assert.equal(proven, false);
  assert.match(decision, /on the 111 of 200 tasks that --tasks chose/);
  assert.equal((await space.json(0, "--tasks", "t", "--bar", "0.8")).proven, true);
});

test("a prompt that names its failing rows lifts dev and not test, and is never proven", async (t) => {
  const misses = range(1, 600).filter((n) => n % 5 === 0);
  const learns = ({ prompt }) => (prompt.includes(` #${numberOf({ prompt })} `) ? "pong" : undefined);
  const space = await supportDesk(t, { alpha: { misses } }, { files: deskTasks(undefined, 600), reply: learns });
  const rateOf = ({ models }) => models[0].pass_rate;
  const [dev, before] = [await space.json(0, "--split", "dev"), await space.json(0, "--split", "test")];
  assert.equal(dev.tasks.length + before.tasks.length, 600);
  assert.ok(Math.abs(dev.tasks.length / 600 - 0.7) < 0.05);
  const failing = dev.tasks.filter(({ cells }) => !cells[0].passed).map(({ id }) => ` #${id.slice(2)} `);
  space.write(deskTasks(`question {{ n }}. Mind${failing.join("")}`, 600));

  const [tuned, after, whole] = [
    await space.json(0, "--split", "dev"),
    await space.json(0, "--split", "test"),
    await space.json(0),
  ];
  assert.deepEqual([rateOf(tuned), rateOf(after)], [1, rateOf(before)]);
  assert.equal(whole.models[0].verdict, "clears");
  assert.deepEqual([tuned.proven, after.proven, whole.proven], [false, false, false]);
  assert.match(whole.decision, /confirm it with --split test/);
  assert.equal((await space.json(0, "--split", "test", "--bar", "0.6")).proven, true);

  space.write(deskTasks(`question {{ n }}. Mind${misses.map((n) => ` #${n} `).join("")}`, 600));
  const peeked = await space.json(0, "--split", "test");
  assert.deepEqual([rateOf(peeked), peeked.proven], [1, false]);
});

test("no row without an id changes sides when one above it is deleted, or the prompt takes another column", async (t) => {
  const filesOf = (first, prompt) => ({
    ...deskTasks(prompt),
    "t.csv": ["kind,n,policy", ...range(first, 60).map((n) => `refunds,${n},one long text for all`)].join("\n"),
  });
  const space = await supportDesk(t, { alpha: {} }, { files: filesOf(1, "question {{ n }}") });
  const askedIn = async (split) => {
    const { tasks } = await space.json(0, "--split", split);
    return tasks.map(({ id }) => Number(id.slice(2)));
  };
  const dev = await askedIn("dev");
  space.write(filesOf(2, "question {{ n }} {{ policy }}"));
  const held = (await askedIn("test")).map((row) => row + 1);
  assert.deepEqual(
    held.sort((a, b) => a - b),
    range(2, 60).filter((n) => !dev.includes(n)),
  );
  assert.ok(held.length > 5 && dev.length > 30);
});

test("an application that had a dev run is proven only on the test tasks", async (t) => {
  const space = await supportDesk(t, { alpha: {} }, { files: deskTasks(undefined, 30) });
  space.write({
    "models.json": { app: { provider: "command", command: ["echo", '{"text":"pong","cost_usd":0.001}'] } },
  });
  const isProven = async (...flags) => (await space.json(0, "--models", "app", "--bar", "0.5", ...flags)).proven;
  assert.deepEqual(
    [await isProven(), await isProven("--split", "dev"), await isProven(), await isProven("--split", "test")],
    [true, false, false, true],
  );
});

test("a prompt past a model's context is one miss, and an outage costs a sure model no pick", async (t) => {
  let fault = failure(400, "This endpoint's maximum context length is 8192 tokens.");
  const reply = (call) => (call.model === "acme/cheap-1" && numberOf(call) === 7 ? fault : undefined);
  const space = await supportDesk(t, { cheap: {}, dear: { cost: 0.1 } }, { reply });
  const facts = ({ pick, proven, models }) => [
    pick,
    proven,
    byName(models).cheap.incomplete,
    byName(models).cheap.pass_rate,
  ];
  assert.deepEqual(facts(await space.json(0)), ["cheap", true, false, 0.995]);
  fault = failure(503);
  assert.deepEqual(facts(await space.json(3, "--retries", "0")), ["cheap", true, true, 0.995]);
});

test("a model that refuses every input is incomplete, and has no rate by category", async (t) => {
  const space = await supportDesk(t, { alpha: {} }, { reply: () => failure(400, "invalid prompt") });
  const { models, categories } = await space.json(3);
  assert.equal(models[0].incomplete, true);
  assert.deepEqual(
    categories.flatMap(({ pass_rates }) => pass_rates),
    [null, null, null],
  );
});

test("an attempt that timed out makes its answer late", async (t) => {
  const seen = new Set();
  const hangsOnce = (call) =>
    numberOf(call) <= 2 && seen.size < seen.add(call.prompt).size ? { chunks: [], ending: "stall" } : undefined;
  const space = await supportDesk(t, { alpha: {} }, { files: deskTasks(undefined, 8), reply: hangsOnce });
  const { models } = await space.json(0, "--timeout", "2", "--max-latency", "1.9");
  assert.equal(models[0].requirements[1].rate, 0.75);
});

test("a model does not look cheap for refusing the longest prompts", async (t) => {
  const files = deskTasks(`question {{ n }}{% if n == "1" %} ${"word ".repeat(80_000)}{% endif %}`, 20);
  const reply = (call) => (numberOf(call) === 1 ? failure(400, "The prompt is too long.") : undefined);
  const { models } = await (await supportDesk(t, { alpha: {} }, { files, reply })).json(0);
  // 19 answers at $0.001, and 100,000 tokens at $1 a million.
  assert.deepEqual([models[0].cost_usd, rounded([models[0].cost_per_trial_usd], 5)[0]], [0.019, 0.00595]);
});
