import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { standIn } from "../support/stand-in.ts";
import { ROOT, workspace } from "../support/workspace.ts";

const readJson = (...names) => JSON.parse(fs.readFileSync(path.join(ROOT, ...names), "utf8"));
const files = fs.readdirSync(path.join(ROOT, "tasks")).filter((name) => name.endsWith(".json"));
const tasks = files.map((name) => ({ name, ...readJson("tasks", name) }));

function copyOfSamples(server = undefined) {
  const space = workspace({}, server);
  for (const name of ["tasks", "models.json"]) fs.cpSync(path.join(ROOT, name), space.at(name), { recursive: true });
  return space;
}

test("there are at least 24 samples, each with examples that pass and that fail", () => {
  assert.ok(tasks.length >= 24, `only ${tasks.length}`);
  const lacking = tasks.filter(
    ({ checker, examples }) => !(checker && examples?.pass?.length && examples.fail?.length),
  );
  assert.deepEqual(
    lacking.map(({ name }) => name),
    [],
  );
});

test("the samples show a dataset, an image, a tool loop and a rubric", () => {
  for (const key of ["dataset", "images", "rubric"]) {
    assert.ok(
      tasks.some((task) => task[key]),
      key,
    );
  }
  assert.ok(tasks.some(({ tools }) => tools?.some((tool) => "result" in tool)));
});

test("every sample's checker agrees with its examples, and --dry-run would say if not", async () => {
  const space = copyOfSamples();
  const dryRun = (...flags) => space.cli("--dry-run", "--models", "demo-small", ...flags);
  const { code, stderr } = await dryRun();
  assert.equal(code, 0, stderr);

  const { name, examples, ...task } = tasks.find(({ dataset }) => !dataset);
  space.write({ "tasks/swapped.json": { ...task, id: "swapped", examples: { pass: examples.fail } } });
  const swapped = await dryRun("--tasks", "swapped");
  assert.equal(swapped.code, 2);
  assert.match(swapped.stderr, /tasks\/swapped\.json.*examples/);
});

test("the demo needs no key and no network, and prints its page's path", async (t) => {
  const server = await standIn(t);
  const space = copyOfSamples(server);
  const [, flags] = readJson("package.json").scripts.demo.split("eval.ts ");
  const { code, stdout, stderr } = await space.start(flags.split(" "), { env: { OPENROUTER_API_KEY: undefined } })
    .ended;
  assert.equal(code, 0, stderr);
  assert.deepEqual([server.calls, server.lookUps], [[], []]);
  assert.match(stdout, /simulated/i);
  assert.match(space.read(/runs\/\S+\/report\.html/.exec(stdout + stderr)[0]), /simulated/i);

  const { models, pick, spent_usd, search, confusion, field_rates } = space.summary();
  const picked = models.find(({ name }) => name === pick);
  assert.deepEqual([models.length, picked.verdict, picked.errors], [12, "clears", 0]);
  assert.ok(picked.rubric_mean > 0 && confusion.length > 0 && field_rates.length > 0);
  assert.ok(space.records().some(({ rulings }) => rulings));
  // The current model, one of the dearest, answers every task.
  assert.ok(search.cost_usd < search.full_run_usd / 4, `${search.cost_usd} of ${search.full_run_usd}`);
  assert.equal(spent_usd, 0);
});
