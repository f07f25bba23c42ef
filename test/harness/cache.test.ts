import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { byTask, pickFields } from "../support/results.ts";
import { byTrial, isJudge, judges, numbered, promptsOf, RUBRIC, scripted, trialOf } from "../support/scripted.ts";
import { chunk, failure, standIn } from "../support/stand-in.ts";
import { catalog, LIBRARY_URL, pingTasks, workspace } from "../support/workspace.ts";

const PONG = { type: "contains", value: "pong" };
const texts = (space) => byTrial(space.records(), ({ text }) => text);

test("an unchanged rerun asks nobody, spends $0, and keeps each answer's cost, latency and scores", async (t) => {
  const space = await scripted(t, pingTasks(3, RUBRIC));
  const kept = ["text", "cost_usd", "latency_s", "wall_clock_s", "timestamp", "rubric", "judge_cost_usd", "passed"];
  const answers = () => byTrial(space.records(), (record) => pickFields(record, kept));
  const cached = () => space.records().map((record) => record.cached);

  assert.equal((await space.run("--judge", "judge")).calls.length, 6);
  assert.equal(space.summary().spent_usd, 0.009);
  assert.deepEqual(cached(), [false, false, false]);
  const first = answers();

  const again = await space.run("--judge", "judge");
  assert.equal(again.calls.length, 0);
  assert.deepEqual(answers(), first);
  assert.deepEqual(cached(), [true, true, true]);
  const { spent_usd, models } = space.summary();
  assert.deepEqual([spent_usd, models[0].cost_usd, models[0].judge_cost_usd], [0, 0.003, 0.006]);
  assert.match(again.stdout, /Reused 3 answers.* minutes? old/);
  assert.equal(space.read("runs/.cache/.gitignore").trim(), "*");
});

test("each trial has an answer of its own, and one more trial costs one call", async (t) => {
  const colours = ["red", "green", "blue", "black"];
  const space = await scripted(t, pingTasks(1), ({ number }) => colours[number - 1]);
  assert.equal((await space.run("--trials", "3")).calls.length, 3);
  const three = texts(space);
  assert.deepEqual(Object.values(three).sort(), ["blue", "green", "red"]);
  assert.equal((await space.run("--trials", "4")).calls.length, 1);
  assert.deepEqual(texts(space), { ...three, "alpha t01 4": "black" });
});

test("a task is asked again only if what it sends has changed, and judged again if its rubric has", async (t) => {
  const gif = (ending) => Buffer.from(`GIF89a\x01\0\x01\0\0\0\0${ending};`, "latin1");
  const changes = {
    prompt: [{}, { prompt: "prompt, reworded" }],
    system: [{ system: "Be brief." }, { system: "Be briefer." }],
    parameter: [{ params: { temperature: 0 } }, { params: { temperature: 0.5 } }],
    tool: [{ tools: [{ name: "find" }] }, { tools: [{ name: "find", description: "Finds." }] }],
    image: [{ images: ["dot.gif"] }, { images: ["dot.gif"] }],
    checker: [{}, { checker: { type: "contains", value: "absent" } }],
    labels: [{}, { id: "renamed", category: "other", description: "New." }],
    order: [{ params: { seed: 1, top_p: 1 } }, { params: { top_p: 1, seed: 1 } }],
    rubric: [RUBRIC, { rubric: { criteria: ["Is terse"] } }],
    "same-rubric": [RUBRIC, { ...RUBRIC, checker: { type: "contains", value: "po" } }],
  };
  const version = (at) => ({
    "tasks/dot.gif": gif(at),
    ...Object.fromEntries(
      Object.entries(changes).map(([id, pair]) => [`tasks/${id}.json`, { prompt: id, checker: PONG, ...pair[at] }]),
    ),
  });
  const space = await scripted(t, version(0));
  await space.run("--judge", "judge");
  space.write(version(1));
  const { calls } = await space.run("--judge", "judge");

  const asked = promptsOf(calls.filter((call) => !isJudge(call)));
  assert.deepEqual(asked, ["image", "parameter", "prompt, reworded", "system", "tool"]);
  assert.deepEqual(
    calls.filter(isJudge).map(({ prompt }) => prompt.includes("Is terse")),
    [true],
  );
  const { checker } = byTask(space.records());
  assert.deepEqual([checker.status, checker.cached], ["fail", true]);
});

test("a model is asked again if its slug, pin, address or a parameter changes, but not its handle or key", async (t) => {
  const elsewhere = await standIn(t);
  const space = await scripted(t, pingTasks(1));
  const before = catalog("slug", "pin", "address", "sampling", "tokens", "effort", "quantization", "handle", "same");
  space.write({ "models.json": before });
  await space.run();

  const { handle, ...rest } = before;
  const edits = {
    slug: { model: "acme/slug-2" },
    pin: { provider_order: [] },
    address: { base_url: elsewhere.url },
    sampling: { sampling: { seed: 7 } },
    tokens: { max_tokens: 100 },
    effort: { effort: "low" },
    quantization: { quantizations: ["fp8"] },
  };
  const after = Object.entries(rest).map(([name, entry]) => [name, { ...entry, ...edits[name] }]);
  space.write({ "models.json": { ...Object.fromEntries(after), renamed: handle } });
  const { calls } = await space.exits(0, [], { env: { OPENROUTER_API_KEY: "sk-or-test-another" } });

  assert.deepEqual([calls.length, elsewhere.calls.length], [6, 1]);
  const reused = space.records().filter(({ cached }) => cached);
  assert.deepEqual(reused.map(({ model }) => model).sort(), ["renamed", "same"]);
});

test("errors and half answers are never cached; truncated and refused answers are", async (t) => {
  const replies = {
    "question 1": failure(500),
    "question 2": { chunks: [chunk({ content: "pong" })], ending: "cut" },
    "question 3": { text: "" },
    "question 4": { chunks: [chunk({ content: "pong" }, "stop", { provider: "Elsewhere" })] },
    "question 5": { text: "po", finish: "length" },
    "question 6": { text: "No.", finish: "content_filter" },
  };
  const space = await scripted(t, pingTasks(6), ({ prompt }) => replies[prompt]);
  await space.exits(3, ["--retries", "0"]);
  space.server.answer = numbered;
  const { calls } = await space.run();
  assert.deepEqual(promptsOf(calls), ["question 1", "question 2", "question 3", "question 4"]);
  const { t05, t06 } = byTask(space.records());
  assert.deepEqual([t05.status, t05.truncated, t06.status], ["fail", true, "refused"]);
});

test("an answer cached while its pin could not be checked does not score once it can be", async (t) => {
  const models = { "acme/alpha-1": { endpoints: "unreadable" } };
  const server = await standIn(t, () => ({ chunks: [chunk({ content: "pong" }, "stop", { provider: "Elsewhere" })] }), {
    models,
  });
  const space = workspace({ ...pingTasks(1), "models.json": catalog("alpha") }, server);
  assert.match((await space.cli()).stderr, /unchecked/);
  models["acme/alpha-1"] = {};
  await space.cli();
  assert.deepEqual([space.runs().length, space.records()[0].status], [2, "error"]);
});

test("a damaged entry is a miss that spoils no other, and is replaced", async (t) => {
  const space = await scripted(t, pingTasks(5));
  await space.run("--concurrency", "1");
  const journal = `runs/.cache/${space.runs()[0]}.jsonl`;
  const lines = space.read(journal).trimEnd().split("\n");
  const wrongType = JSON.stringify({ ...JSON.parse(lines[1]), text: 7 });
  space.write({
    [journal]: ["\0".repeat(50), wrongType, "null", lines[2], lines[3], lines[4].slice(0, 90)].join("\n"),
    "runs/.cache/noise.jsonl": Buffer.from([0xff, 0xfe, 0, 10, 0x7b]),
  });
  fs.mkdirSync(space.at("runs/.cache/folder.jsonl"));

  assert.deepEqual(promptsOf((await space.run()).calls), ["question 1", "question 2", "question 5"]);
  assert.equal(space.summary().models[0].passed, 5);
  assert.equal((await space.run()).calls.length, 0);
});

test("two processes write to one cache at once, and a third finds all their answers", async (t) => {
  let bothAsk;
  const bothHaveAsked = new Promise((resolve) => {
    bothAsk = resolve;
  });
  const models = { ...catalog("alpha", "beta"), ...judges("judge") };
  const space = await scripted(t, { ...pingTasks(20), "models.json": models }, async (call) => {
    if (new Set(space.server.calls.map(({ model }) => model)).size === 2) bothAsk();
    await bothHaveAsked;
    return numbered(call);
  });
  await Promise.all(["alpha", "beta"].map((model) => space.start(["--models", model]).ended));
  const paid = space.runs().flatMap((id) => space.records(id));
  assert.equal(new Set(paid.map(trialOf)).size, 40);

  assert.equal((await space.run()).calls.length, 0);
  assert.deepEqual(
    texts(space),
    byTrial(paid, ({ text }) => text),
  );
});

test("--no-cache asks contestants and judges afresh, and still stores what it gets", async (t) => {
  const space = await scripted(t, pingTasks(2, RUBRIC), (call) => (isJudge(call) ? numbered(call) : "pong"));
  await space.run("--judge", "judge", "--limit", "1");
  assert.equal((await space.run("--judge", "judge", "--no-cache")).calls.length, 4);
  assert.equal(space.summary().spent_usd, 0.006);
  assert.equal((await space.run("--judge", "judge")).calls.length, 0);
});

test("the newest answer to a request is the one reused, also among runs of the same second", async (t) => {
  const script = `
    import { run } from ${JSON.stringify(LIBRARY_URL)};
    const answer = async (options) => (await run(options)).toRecords()[0].text;
    for (let round = 0; round < 8; round++) console.log(await answer({ cache: false }), "=", await answer({}));`;
  const space = await scripted(t, { ...pingTasks(1), "rounds.mjs": script });
  const { stdout } = await space.exits(0, [], { command: [process.execPath, "rounds.mjs"] });
  assert.deepEqual(
    stdout.trim().split("\n"),
    [1, 2, 3, 4, 5, 6, 7, 8].map((number) => `pong ${number} = pong ${number}`),
  );
});

test("two tasks with the very same prompt pay once, and each is graded by its own checker", async (t) => {
  const space = await scripted(t, {
    "tasks/a.json": { prompt: "twin", checker: PONG },
    "tasks/b.json": { prompt: "twin", checker: { ...PONG, type: "not_contains" } },
  });
  assert.equal((await space.run("--trials", "2")).calls.length, 2);
  assert.deepEqual(
    byTrial(space.records(), ({ status }) => status),
    { "alpha a 1": "pass", "alpha a 2": "pass", "alpha b 1": "fail", "alpha b 2": "fail" },
  );
  assert.equal(space.summary().spent_usd, 0.002);
});
