/** The package as its users get it. This needs git and the npm registry, so `npm test` leaves it out. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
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
};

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
      const tsc = path.join(repository, "node_modules/.bin/tsc");
      await here(tsc, "--strict", "--module", "nodenext", "--target", "es2022", "typed.mts");
      assert.equal(await here(process.execPath, "typed.mjs"), "1 demo-small\n");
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
  });
}
