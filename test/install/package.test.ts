/** The package as its users get it. This needs git and the npm registry, so `npm test` leaves it out. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { pathToFileURL } from "node:url";
import { promisify, stripVTControlCharacters } from "node:util";
import { sum } from "d3-array";
import { loadBuiltIns } from "../../eval.ts";
import { ROOT, workspace } from "../support/workspace.ts";

// npm's own configuration is kept. Keys are not, nor what would point npm, git or Node back at this checkout.
const DROPPED =
  /_API_KEY$|^OPENROUTER_|^GIT_|^NODE_(TEST_CONTEXT|PATH)$|^npm_(package_|lifecycle_|config_local_prefix)/i;
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !DROPPED.test(name)));

async function sh(cwd, program, ...args) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) =>
    assert.fail(`${error.message}\n${error.stdout}`),
  );
  return stdout;
}
const npm = (cwd, ...args) => sh(cwd, "npm", ...args, "--no-audit", "--no-fund", "--prefer-offline");

/** A repository of the tracked files as they are now, so that uncommitted edits are tested and nothing is built here. */
async function copyOfCheckout() {
  const { folder } = workspace();
  const tracked = (await sh(ROOT, "git", "ls-files", "-z")).split("\0").filter(Boolean);
  for (const name of tracked.filter((each) => fs.existsSync(path.join(ROOT, each)))) {
    fs.cpSync(path.join(ROOT, name), path.join(folder, name));
  }
  const settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"];
  await sh(folder, "git", "init", "--quiet");
  await sh(folder, "git", "add", "--all", "--force");
  await sh(folder, "git", ...settings.flatMap((each) => ["-c", each]), "commit", "--quiet", "--message", "Copy");
  return folder;
}

const repository = await copyOfCheckout();
await npm(repository, "ci");
const [packed] = JSON.parse(await npm(repository, "pack", "--json"));

const USER_FILES = {
  "plain.mjs": `import { benchmark, run } from "quillbench";
    const { passedCount } = await benchmark({ target: (n) => n * 2, cases: [{ input: 2, expected: 4 }], evaluators: [{ type: "numeric" }] });
    const result = await run({ benchmark: "benchmark.yaml", models: ["demo-small"], limit: 2 });
    console.log(passedCount, result.toRecords().length, result.summary().models[0].name);`,
  "typed.mts": `import { benchmark, type PluginChecker, run } from "quillbench";
    const report = await benchmark({
      target: async (input: string) => ({ size: input.length }),
      cases: [{ input: "four", expected: 4 }],
      evaluators: [(response, testCase) => response.size === testCase.expected],
    });
    // @ts-expect-error The response has the target's type.
    report.results[0].response?.length;
    // @ts-expect-error Options are typed.
    export const wrong = () => run({ trials: "3" });
    export const checker: PluginChecker = (_check, answer) => answer.text.length > 0;
    const name: string = (await run({ models: ["demo-small"] })).summary().models[0].name;
    console.log(report.passedCount, name);`,
  "house.mjs": `import { benchmark } from "quillbench";
    export const providers = { parrot: ({ messages }) => messages.at(-1).content };
    export const checkers = { two_words: (_check, { text }) => Boolean(benchmark) && text.split(" ").length === 2 };`,
  "code.ts": `import { InputError, type PluginChecker, type PluginProvider } from "quillbench";
    import { Size } from "./size.ts";
    export const providers: Record<string, PluginProvider> = { parrot: ({ messages }) => String(messages[0].content) };
    export const checkers: Record<string, PluginChecker> = {
      two_words: (_check, { text }) => Boolean(InputError) && text.split(" ").length === Size.Short,
    };`,
  // Node cannot run an enum by stripping its types.
  "size.ts": "export enum Size { Short = 2 }",
  "bench.test.ts": `import { estimate, rescore, run } from "quillbench";
    import { expect, test } from "vitest";
    test("in the current folder", async () => {
      const result = await run({ plugins: ["./code.ts"], tasks: ["own-long", "own-short"] });
      expect(result.summary().models[0].pass_rate).toBe(0.5);
    });
    test("in two others at once", async () => {
      const options = ["one", "two"].map((cwd) => ({ cwd, plugins: ["../code.ts"] }));
      expect((await estimate(options[0])).calls).toBe(1);
      const results = await Promise.all(options.map((each) => run(each)));
      const outcomes = results.map((result) => result.toRecords().map(({ text, status }) => [text, status]));
      expect(outcomes).toEqual([[["one", "fail"]], [["two words", "pass"]]]);
      expect((await rescore("latest", options[1])).summary().models[0].passed).toBe(1);
    });`,
  "one/models.json": { polly: { provider: "parrot" } },
  "one/tasks/say.json": { prompt: "one", checker: { type: "two_words" } },
  "two/models.json": { polly: { provider: "parrot" } },
  "two/tasks/say.json": { prompt: "two words", checker: { type: "two_words" } },
};

/** The names in the first column of the table under a heading of docs/runs.md, or else in its list. */
function documented(heading, lines = /^\| (.*?) \|/gm) {
  const sections = fs.readFileSync(path.join(ROOT, "docs/runs.md"), "utf8").split(/^## /m);
  const cells = Array.from(sections.find((text) => text.startsWith(heading)).matchAll(lines), ([, cell]) => cell);
  const names = cells.join().match(/(?<=`)\w+(?=`)/g);
  assert.ok(names.length > 10, heading);
  return names;
}

/** A module that compiles only if the types hold every option that is taken, and every field documented or stored. */
async function everyName(space) {
  const keys = {
    RunOptions: Object.keys((await loadBuiltIns()).optionKeys),
    TrialRecord: documented("Records").filter((name) => name !== "of_run"), // Only an exported file has it.
    Summary: documented("summary.json"),
    ModelSummary: documented("summary.json", /^[- ] (.*)/gm),
  };
  const stored = space.runs().map((id) => [space.summary(id), space.records(id).slice(0, 20)]);
  return `import { type ModelSummary, type RunOptions, run, type Summary, type TrialRecord } from "quillbench";
    ${Object.entries(keys)
      .map(([type, names]) => `${JSON.stringify(names, null, 1)} satisfies (keyof ${type})[];`)
      .join("\n")}
    export const stored: [Summary, TrialRecord[]][] = ${JSON.stringify(stored, null, 1)};
    const result = await run({
      cwd: ".", pick: true, sample: 5, system: ["a.md"], split: "dev", bars: { safety: 0.95 }, maxLatency: 2,
      current: "a", callsPerMonth: 1e6, baseline: "latest", maxCostIncrease: 0.2, failOnSwitch: true,
    });
    const { baseline, switching, models: [model] } = result.summary();
    [switching?.monthly_saving_usd, model.requirements[0].rate, model.failed_by.cut_off, model.guessed] satisfies
      (number | null | undefined)[];
    baseline?.run_id satisfies string | undefined;
    result.toRecords()[0].guessed satisfies boolean | undefined;
    // @ts-expect-error The added fields have types too.
    run({ split: "train" });`;
}

/** A file with two names, such as esbuild's program, counts once. */
function bytesIn(folder) {
  const all = fs.readdirSync(folder, { recursive: true }).map((name) => fs.lstatSync(path.join(folder, name)));
  return sum(new Map(all.filter((stats) => stats.isFile()).map(({ ino, size }) => [ino, size])).values());
}

test("the tarball holds no tests and no runs", () => {
  assert.deepEqual(
    packed.files.filter((file) => /^(test|runs|\.ci)\//.test(file.path)),
    [],
  );
});

for (const [source, address] of Object.entries({
  "a tarball": path.join(repository, packed.filename),
  "a git URL": `git+${pathToFileURL(repository)}`,
})) {
  test(`installed from ${source}`, async (t) => {
    // Without a package.json, npm would install into any parent folder that has one.
    const space = workspace({ "package.json": { private: true } });
    const here = (...command) => sh(space.folder, ...command);
    const quillbench = (...args) => here("npx", "--no", "--", "quillbench", ...args);
    await npm(space.folder, "install", address);
    const tsc = (...args) =>
      here(path.join(repository, "node_modules/.bin/tsc"), "--strict", "--module", "nodenext", ...args);

    await t.test("it takes under 80 MB with all that it depends on", (t) => {
      const megabytes = bytesIn(space.at("node_modules")) / 1e6;
      t.diagnostic(`${megabytes.toFixed(1)} MB`);
      assert.ok(megabytes < 80, `${megabytes} MB`);
    });

    await t.test("init, a run and a benchmark work with no key", async () => {
      await quillbench("init");
      for (const args of [[], ["run", "benchmark.yaml"]]) {
        assert.match(await quillbench(...args), /simulated/i);
        assert.match(space.readRun("report.html"), /demo-small/);
      }
      assert.equal(space.runs().length, 2);
    });

    space.write(USER_FILES);
    await t.test("the library works from plain Node", async () => {
      assert.equal(await here(process.execPath, "plain.mjs"), "1 2 demo-small\n");
    });

    await t.test("the library works from strict TypeScript, with its types", async () => {
      await tsc("--target", "es2022", "typed.mts");
      assert.equal(await here(process.execPath, "typed.mjs"), "1 demo-small\n");
    });

    await t.test("the types hold every option and field, from whichever file declares it", async () => {
      const requirements = ["--bar", "0.5", "--max-latency", "9", "--current", "demo-large", "--calls-per-month", "9"];
      await quillbench("pick", ...requirements);
      await quillbench(...requirements, "--baseline", "latest", "--trials", "2");
      space.write({ "names.mts": await everyName(space) });
      await tsc("--noEmit", "names.mts");
      const reached = await tsc("--listFilesOnly", "names.mts");
      const declaring = (await sh(repository, "git", "grep", "-l", "declare module", "plugins")).trim().split("\n");
      assert.deepEqual(
        declaring.filter((file) => !reached.includes(`quillbench/dist/${file.replace(/ts$/, "d.ts")}`)),
        [],
      );
    });

    await t.test("a plug-in adds a provider and a checker, and Python checks find their sandbox", async () => {
      space.write({
        "models.json": { polly: { provider: "parrot" } },
        "tasks/own-long.json": { prompt: "one two three", checker: { type: "two_words" } },
        "tasks/own-short.json": { prompt: "one two", checker: { type: "two_words" } },
        "tasks/own-code.json": {
          prompt: "def one():\n    return 1",
          checker: { type: "python_tests", test_code: "from solution import one\nassert one() == 1" },
        },
      });
      await quillbench("--plugin", "./house.mjs", "--tasks", "own-*");
      const outcomes = space.records().map(({ task, status }) => `${task} ${status}`);
      assert.deepEqual(outcomes.sort(), ["own-code pass", "own-long fail", "own-short pass"]);
    });

    for (const type of ["commonjs", "module"]) {
      await t.test(`a plug-in may be TypeScript, in a project of the type ${type}`, async () => {
        await npm(space.folder, "pkg", "set", `type=${type}`);
        const before = space.runs().length;
        await quillbench("--plugin", "./code.ts", "--tasks", "own-long,own-short");
        assert.equal(space.runs().length, before + 1, "its import of quillbench starts no run of its own");
        const outcomes = space.records().map(({ task, status }) => `${task} ${status}`);
        assert.deepEqual(outcomes.sort(), ["own-long fail", "own-short pass"]);
      });
    }

    await t.test("the library and a TypeScript plug-in work under vitest", async () => {
      await npm(space.folder, "install", "--save-dev", "vitest");
      for (const pool of [[], ["--pool", "threads"]]) {
        const report = await here("npx", "--no", "--", "vitest", "run", "--testTimeout", "120000", ...pool);
        assert.match(stripVTControlCharacters(report), /Tests +2 passed \(2\)/);
      }
    });
  });
}
