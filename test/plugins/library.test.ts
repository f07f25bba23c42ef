import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { benchmark, InputError } from "../../plugins/library.ts";
import { jsonLines } from "../support/results.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, LIBRARY_URL, pingTasks, workspace } from "../support/workspace.ts";

const casesOf = (...inputs) => inputs.map((input) => ({ input }));
const column = ({ results }, field) => results.map((result) => result[field]);
const same = (input) => input;

/** What a module of the user's prints as JSON. It must print nothing else, and end by itself. */
async function runScript(space, body) {
  space.write({ "script.mjs": `import * as quillbench from "${LIBRARY_URL}";\n${body}` });
  const { code, stdout, stderr } = await space.start(["script.mjs"], { command: [process.execPath] }).ended;
  assert.deepEqual([code, stderr], [0, ""]);
  return JSON.parse(stdout);
}

test("benchmark() hands any input and response over untouched, and with no evaluator a return scores 1", async () => {
  const circular = {};
  circular.self = circular;
  const inputs = [undefined, null, "", "<think>a</think> b ", 0, false, 10n, Symbol("s"), new Map(), same, circular];
  const report = await benchmark({ target: same, cases: casesOf(...inputs) });
  for (const [index, input] of inputs.entries()) assert.equal(report.results[index].response, input);
  assert.deepEqual([report.total, report.passedCount], [11, 11]);
  assert.deepEqual(column(report, "score"), Array(11).fill(1));
});

test("parameters merge global < variant < case, and a target that edits them changes nothing else", async () => {
  const given = () => ({
    params: { a: "global", b: "global", c: "global", deep: { list: [] } },
    variants: [{ name: "one", params: { b: "variant", c: "variant" } }, { name: "two" }],
    cases: [
      { name: "own", input: 1, params: { c: "case" } },
      { name: "bare", input: 1 },
    ],
  });
  const options = given();
  const target = (_, params) => {
    const seen = `${params.a} ${params.b} ${params.c} ${params.deep.list.push(1)}`;
    params.a = "edited";
    return seen;
  };
  const { results } = await benchmark({ ...options, target });
  assert.deepEqual(
    results.map(({ name, variant, response }) => `${name} ${variant}: ${response}`),
    [
      "own one: global variant case 1",
      "own two: global global case 1",
      "bare one: global variant variant 1",
      "bare two: global global global 1",
    ],
  );
  assert.deepEqual(options, given());
});

test("booleans, scores and checker specs are averaged against the threshold", async () => {
  const options = {
    target: async (input) => input,
    cases: [
      { input: { word: "yes", share: 1 }, expected: "yes" },
      { input: { word: "yes", share: 0.25 }, expected: "yes" },
      { input: { word: "no", share: 0.75 }, expected: "yes" },
    ],
    evaluators: [({ word }, { expected }) => word === expected, async ({ share }) => share, { type: "contains" }],
  };
  const strict = await benchmark(options);
  assert.deepEqual(column(strict, "score"), [1, 0.75, 0.25]);
  assert.deepEqual([column(strict, "passed"), strict.passedCount], [[true, false, false], 1]);
  assert.deepEqual(column(await benchmark({ ...options, threshold: 0.75 }), "passed"), [true, true, false]);
});

test("a mean that equals the threshold passes despite floating point", async () => {
  const evaluators = [() => 0.7, () => 0.7, () => 0.7];
  assert.equal((await benchmark({ target: same, cases: casesOf(1), evaluators, threshold: 0.7 })).passedCount, 1);
});

test("results keep case order when later cases end first", async () => {
  let release;
  const lastStarted = new Promise((resolve) => {
    release = resolve;
  });
  const ended = [];
  const target = async (input) => {
    if (input === "first") await lastStarted;
    if (input === "last") release();
    ended.push(input);
    return input;
  };
  const report = await benchmark({ target, cases: casesOf("first", "middle", "last"), concurrency: 2 });
  assert.deepEqual(ended, ["middle", "last", "first"]);
  assert.deepEqual(column(report, "response"), ["first", "middle", "last"]);
});

test("a target that throws, rejects or hangs is that case's error, and is not retried", async () => {
  let calls = 0;
  const cases = casesOf(
    () => assert.fail("thrown"),
    () => Promise.reject(Object.assign(new Error("rejected"), { retry: true })),
    () => Promise.reject({ status: 429, message: "plain object" }),
    () => Promise.reject(null),
    () => new Promise(() => {}),
    () => "fine",
  );
  const target = (input) => {
    calls++;
    return input();
  };
  const report = await benchmark({ target, cases, threshold: 0, timeout: 0.05 });
  assert.deepEqual([calls, report.passedCount, column(report, "score")], [6, 1, [0, 0, 0, 0, 0, 1]]);
  const errors = column(report, "error");
  assert.equal(errors.pop(), null);
  for (const [index, cause] of [/thrown/, /rejected/, /plain object/, /null/, /timed out/].entries()) {
    assert.match(errors[index], cause);
  }
  assert.ok(report.results[4].durationS > 0, "a call that timed out took time");
});

test("an evaluator that throws or gives no score from 0 to 1 is that case's error, and the response is kept", async () => {
  const wrong = [1.5, -0.1, Number.NaN, "1", undefined, null, {}, "throw"];
  const evaluators = [() => true, (response) => (response === "throw" ? assert.fail("broken") : response)];
  const report = await benchmark({ target: same, cases: casesOf(...wrong, 1), evaluators, threshold: 0 });
  assert.deepEqual(column(report, "response"), [...wrong, 1]);
  assert.deepEqual(
    report.results.map(({ passed, score, error }) => [passed, score, error !== null]),
    [...wrong.map(() => [false, 0, true]), [true, 1, false]],
  );
  assert.match(report.results[7].error, /broken/);
});

test("benchmark() refuses bad options by name, before any call", async () => {
  let calls = 0;
  const good = { target: () => calls++, cases: casesOf(1) };
  for (const [options, cause] of [
    [{ threshold: 80 }, /threshold/],
    [{ evaluators: [{ type: "contians", value: "a" }] }, /evaluators\[0\].*Did you mean "contains"\?/],
    [{ evaluators: [{ type: "exact" }] }, /"expected" is missing/],
    [{ evaluator: [() => false] }, /"evaluator".*Did you mean "evaluators"\?/],
    [{ evaluators: [undefined] }, /evaluators/],
    [{ cases: undefined }, /cases/],
    [{ target: undefined }, /target/],
  ]) {
    const isRefusal = (error) => error instanceof InputError && cause.test(error.message);
    await assert.rejects(benchmark({ ...good, ...options }), isRefusal, String(cause));
  }
  assert.equal(calls, 0);
});

test("importing the package and calling benchmark() print nothing, write nothing and handle no signal", async () => {
  const space = workspace();
  const printed = await runScript(
    space,
    `const { passedCount } = await quillbench.benchmark({ target: () => 1, cases: Array(30).fill({ input: 1 }) });
     console.log(JSON.stringify([passedCount, process.listenerCount("SIGINT"), process.listenerCount("SIGTERM")]));`,
  );
  assert.deepEqual(printed, [30, 0, 0]);
  assert.deepEqual(fs.readdirSync(space.folder), ["script.mjs"]);
});

test("run() takes a file or options, returns what it stores, and rejects bad input without exiting", async (t) => {
  const server = await standIn(t, ({ body }) => (body.messages[0].content === "Say no." ? "no" : "pong"));
  const space = workspace(
    {
      ...pingTasks(2),
      "models.json": catalog("alpha", "beta"),
      "cases.jsonl": jsonLines({ q: "a", expected: "pong" }),
      "benchmark.yaml": 'models: [alpha]\nprompt: "{{ q }}"\ndataset: cases.jsonl\ngraders: [{ type: exact }]\n',
    },
    server,
  );
  const { file, options, faults, handlers } = await runScript(
    space,
    `const { run, InputError } = quillbench;
     const view = (result) => ({ summary: result.summary(), records: result.toRecords(), gates: result.failedGates });
     const file = view(await run("benchmark.yaml"));
     const variants = [{ name: "plain" }, { name: "no", system: "Say no." }];
     const options = view(await run({ models: ["beta"], variants, failUnder: 0.5 }));
     const faults = [];
     for (const bad of ["lost.yaml", { modles: ["beta"] }]) {
       await run(bad).catch((error) => faults.push(error instanceof InputError && error.faults.join()));
     }
     console.log(JSON.stringify({ file, options, faults, handlers: process.listenerCount("SIGINT") }));`,
  );
  for (const { summary, records } of [file, options]) {
    assert.deepEqual(summary, space.summary(summary.run_id));
    assert.deepEqual(records, space.records(summary.run_id));
  }
  const rates = ({ summary }) => Object.fromEntries(summary.models.map(({ name, pass_rate }) => [name, pass_rate]));
  assert.deepEqual([rates(file), rates(options)], [{ alpha: 1 }, { "beta@plain": 1, "beta@no": 0 }]);
  assert.match(options.gates.join("\n"), /^beta@no[^\n]*$/);
  assert.match(faults[0], /lost\.yaml: does not exist/);
  assert.match(faults[1], /Did you mean "models"\?/);
  assert.deepEqual([handlers, server.calls.length], [0, 5]);
});

test("one run's plug-ins are not the next one's, and a throwing onProgress is its own error and loses nothing", async (t) => {
  const files = {
    "models.json": catalog("alpha"),
    "house.mjs": "export const checkers = { own: () => true };",
    ...pingTasks(3, { checker: { type: "own" } }),
  };
  const space = workspace(files, await standIn(t));
  const script = `
    const options = { plugins: ["./house.mjs"], concurrency: 1 };
    const onProgress = ({ done }) => { if (done === 1) throw new Error("my bug"); };
    const thrown = await quillbench.run(options, { onProgress }).catch((error) => error.message);
    const { reused, passed } = (await quillbench.run(options)).summary().models[0];
    const without = await quillbench.run().catch((error) => error.faults[0]);
    console.log(JSON.stringify([thrown, reused, passed, without, Object.keys(quillbench)]));`;
  const [thrown, reused, passed, without, exported] = await runScript(space, script);
  assert.deepEqual([thrown, reused, passed], ["my bug", 1, 3]);
  assert.match(without, /unknown checker type "own"/);
  assert.match(space.summary(space.runs()[0]).warnings[0], /onProgress threw an error \(my bug\)/);
  assert.deepEqual(exported, ["InputError", "benchmark", "estimate", "rescore", "run"]);
});

test("run() searches among variants with pick: true, and tells who is still in", async (t) => {
  const server = await standIn(t, ({ body }) => (body.messages[0].content === "Be right." ? "pong" : "miss"));
  const script = `
    const statuses = new Set();
    const variants = [{ name: "lazy", system: "Guess." }, { name: "keen", system: "Be right." }];
    const result = await quillbench.run({ pick: true, variants, bar: 0.7 }, { onProgress: ({ status }) => statuses.add(status) });
    console.log(JSON.stringify([result.summary().pick, [...statuses]]));`;
  const [pick, statuses] = await runScript(
    workspace({ "models.json": catalog("alpha"), ...pingTasks(30) }, server),
    script,
  );
  assert.deepEqual([pick, statuses.at(-1)], ["alpha@keen", "1 of 2 still in: alpha@keen"]);
  assert.match(statuses[0], /^2 of 2 still in/);
});

test("calls in different folders go on at once, each with its own files, and the caller's folder stays", async (t) => {
  // No answer comes until both runs have asked.
  const gate = new EventEmitter();
  const server = await standIn(t, async () => {
    if (!gate.emit("second")) await once(gate, "second");
    return "pong";
  });
  const [one, two] = ["alpha", "beta"].map((name) => workspace({ "models.json": catalog(name), ...pingTasks(1) }));
  const caller = workspace({}, server);
  const script = `
    const folders = ${JSON.stringify([one.folder, path.relative(caller.folder, two.folder)])};
    const seen = new Set();
    const onProgress = ({ total }) => seen.add(process.cwd() + total);
    const results = await Promise.all(folders.map((cwd) => quillbench.run({ cwd }, { onProgress })));
    const { cached_calls } = await quillbench.estimate({ cwd: folders[1] });
    const views = results.map((result) => [result.folder, result.summary(), result.toRecords()]);
    console.log(JSON.stringify({ views, seen: [...seen], cached_calls }));`;
  const { views, seen, cached_calls } = await runScript(caller, script);
  const stored = [one, two].map((space) => [space.at("runs", space.runs()[0]), space.summary(), space.records()]);
  assert.deepEqual(views, stored);
  assert.deepEqual([one.records()[0].model, two.records()[0].model], ["alpha", "beta"]);
  assert.deepEqual([seen, cached_calls, fs.readdirSync(caller.folder)], [[`${caller.folder}1`], 1, ["script.mjs"]]);
});

test("in another folder, bad input, notices, signals, a throwing hook and a crash all reach the caller", async (t) => {
  const server = await standIn(t);
  const space = workspace({
    "models.json": catalog("alpha"),
    "house.mjs": "export const checkers = { contains: () => true };",
    "crash.mjs": "process.exit(7);",
    ...pingTasks(3),
  });
  const script = `
    const { run, InputError } = quillbench;
    const [cwd, told] = [${JSON.stringify(space.folder)}, []];
    const tell = (error) => told.push((error instanceof InputError) + " " + error.message);
    await run({ cwd: "lost" }).catch(tell);
    await run({ cwd, modles: [] }).catch(tell);
    await run({ cwd, plugins: ["./crash.mjs"] }).catch(tell);
    const hooks = { signal: AbortSignal.abort(), notify: (text) => told.push(text) };
    const { missing } = (await run({ cwd, plugins: ["./house.mjs"] }, hooks)).summary().models[0];
    await run({ cwd }, { onProgress() { throw new Error("my bug"); } }).catch(tell);
    console.log(JSON.stringify([told.join("\\n"), missing]));`;
  const [told, missing] = await runScript(workspace({}, server), script);
  assert.match(told, /^true cwd: lost is not a folder\ntrue .*Did you mean "models"\?\nfalse .*ended early \(7\)/);
  assert.match(told, /replaces the built-in "contains".*\nfalse my bug$/s);
  assert.deepEqual([missing, space.records().length], [3, server.calls.length]);
});

test("when the caller is killed, the call in flight in another folder is kept and no other starts", async (t) => {
  const server = await standIn(t, async () => {
    caller.child.kill("SIGKILL");
    await once(caller.child, "exit");
    await setTimeout(200);
    return "pong";
  });
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(3) }, server);
  space.write({ "script.mjs": `(await import("${LIBRARY_URL}")).run({ cwd: ".", concurrency: 1 });` });
  const caller = space.start(["script.mjs"], { command: [process.execPath] });
  await caller.ended; // The other process holds the same output open until it ends.
  assert.deepEqual([space.records().map(({ status }) => status), server.calls.length], [["pass"], 1]);
});

test("rescore() takes requirements and package.json's defaults as the command does", async (t) => {
  const space = workspace(
    { "models.json": catalog("alpha"), ...pingTasks(4, { category: "safety" }) },
    await standIn(t),
  );
  await space.cli("--bar", "0.4");
  const defaults = { bar: 0.7, maxLatency: 60, failUnder: 0.5, limit: 1, models: ["gone"], json: true };
  space.write({
    "package.json": { quillbench: defaults },
    ...pingTasks(4, { category: "safety", checker: { type: "contains", value: "other" } }),
  });
  const [first] = space.runs();
  const script = `console.log(JSON.stringify((await quillbench.rescore("${first}", { bars: { safety: 0.3 } })).summary()));`;
  const summary = await runScript(space, script);
  const { requirements, trials } = summary.models[0];
  assert.deepEqual(
    [summary.bar, requirements.map(({ name }) => name), trials, summary.failed_gates.length],
    [0.4, ["overall", "safety", "latency"], 4, 1],
  );
  await space.cli("rescore", first, "--bar", "safety=0.3");
  assert.deepEqual([space.summary().models, space.summary().failed_gates], [summary.models, summary.failed_gates]);
});
