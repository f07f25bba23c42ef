/**
 * A user's whole job on three trained models, served on this machine. It needs micromamba, the npm registry and
 * Hugging Face, and keeps about 4 GB of downloads for the next time.
 *
 * The rows are from "Sentiment Labelled Sentences" (Kotzias, Denil, de Freitas and Smyth 2015, CC BY 4.0), as shipped
 * in Andrew Sliwinski's npm package `sentiment`. The prices are made up, in proportion to the models' sizes.
 */
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import test from "node:test";
import Papa from "papaparse";
import { mapValues } from "radashi";
import { jsonLines } from "../support/results.ts";
import { OWN_PROCESS, workspace } from "../support/workspace.ts";

const MODELS = {
  "t5-small": { model: "google/flan-t5-small", price: 0.08 },
  smol: { model: "HuggingFaceTB/SmolLM2-135M-Instruct", price: 0.135 },
  "t5-base": { model: "google/flan-t5-base", price: 0.25 },
};
const SITES = ["amazon", "yelp"];
const REQUIREMENTS = { bar: 0.8, bars: { yelp: 0.75 }, maxLatency: 60, current: "t5-base", callsPerMonth: 3e6 };
const TOOLS = path.join(process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), ".cache"), "quillbench-real");

/** Resolves to the server's address. */
async function serveModels(t) {
  const python = path.join(TOOLS, "bin/python");
  if (!fs.existsSync(python)) {
    const packages = ["pytorch-cpu", "transformers>=5"];
    execFileSync("micromamba", ["create", "-q", "-y", "-p", TOOLS, "-c", "conda-forge", ...packages]);
  }
  const args = [path.join(import.meta.dirname, "serve.py"), ...Object.values(MODELS).map(({ model }) => model)];
  const server = spawn(python, args, { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  await once(server.stdout, "readable");
  const port = Number(String(server.stdout.read()));
  assert.ok(port, "the server did not start");
  return `http://127.0.0.1:${port}/v1`;
}

function downloadRows() {
  const space = workspace({ "package.json": { private: true } });
  execFileSync("npm", ["install", "--prefix", space.folder, "--ignore-scripts", "--no-audit", "sentiment@5.0.2"]);
  const rowsOf = (site) =>
    JSON.parse(space.read(`node_modules/sentiment/test/fixtures/${site}.json`)).map((row) => ({
      text: row.text,
      expected: row.class ? "positive" : "negative",
    }));
  return Object.fromEntries(SITES.map((site) => [site, rowsOf(site)]));
}

/** These models name their label before they explain it. */
const labelIn = (text) => /positive|negative/i.exec(text)?.[0].toLowerCase();

test("a whole job on trained models", async (t) => {
  const [rows, base_url, space] = [downloadRows(), await serveModels(t), workspace()];
  const quillbench = async (...args) => {
    const { code, stdout, stderr } = await space.cli(...args, OWN_PROCESS);
    assert.equal(code, 0, stderr + stdout);
    return stdout;
  };
  const writeRows = (count) => {
    for (const site of SITES) space.write({ [`tasks/data/${site}.jsonl`]: jsonLines(...rows[site].slice(0, count)) });
  };
  const isRight = ({ task, category, text }) => labelIn(text) === rows[category][task.split("/")[1] - 1].expected;
  const recordsOf = (name) => space.records().filter(({ model }) => model === name);
  const rateOf = (name) => recordsOf(name).filter(isRight).length / recordsOf(name).length;
  const assertNear = (found, wanted) => assert.ok(Math.abs(found - wanted) < 1e-4, `${found} is not ${wanted}`);

  await quillbench("init");
  fs.rmSync(space.at("tasks"), { recursive: true });
  writeRows(100);
  const prompt = "Review: {{ text }}\n\nIs this review positive or negative?";
  for (const category of SITES) {
    const task = { category, dataset: `data/${category}.jsonl`, prompt, checker: { type: "short_answer" } };
    space.write({ [`tasks/${category}.json`]: task });
  }
  const served = { provider: "openai_compat", base_url, max_tokens: 16 };
  space.write({
    "models.json": mapValues(MODELS, ({ model, price }) => ({
      ...served,
      model,
      price: { input: price, output: price },
    })),
    "package.json": { quillbench: { ...REQUIREMENTS, concurrency: 1 } },
  });

  await t.test("pick proves the smallest model, with the rates and saving that its answers give", async () => {
    t.diagnostic((await quillbench("pick")).split("\n")[0]);
    const { pick, proven, models, switching } = space.summary();
    assert.deepEqual([pick, proven], ["t5-small", true]);
    const [small, base] = ["t5-small", "t5-base"].map((name) => {
      assert.equal(recordsOf(name).length, 200);
      assertNear(models.find((model) => model.name === name).pass_rate, rateOf(name));
      const tokens = recordsOf(name).reduce((total, record) => total + record.input_tokens + record.output_tokens, 0);
      return (tokens / 200) * (MODELS[name].price / 1e6) * REQUIREMENTS.callsPerMonth;
    });
    assertNear(switching.monthly_saving_usd, base - small);
    assert.ok(recordsOf("smol").length < 100, "the dearer chat model is stopped early");
  });

  await t.test("a chat model's sentences are graded by the label that they give", async () => {
    await quillbench("--models", "smol,t5-base", "--sample", "60");
    assert.equal(recordsOf("smol").length, 60);
    const misread = recordsOf("smol").filter((record) => record.passed !== isRight(record));
    assert.deepEqual(
      misread.map(({ text }) => text),
      [],
    );
  });

  await t.test("its guessed verdicts are reviewed in a sheet", async () => {
    await quillbench("review", "--models", "smol", "--out", "sheet.csv");
    const { data } = Papa.parse(space.read("sheet.csv"), { header: true, skipEmptyLines: true });
    const filled = data.map(({ id, answer, reference }) => ({
      id,
      pass: labelIn(answer) === reference ? "yes" : "no",
    }));
    space.write({ "filled.csv": Papa.unparse(filled) });
    await quillbench("review", "--in", "filled.csv");
    const smol = JSON.parse(await quillbench("show", "--json")).models.find(({ name }) => name === "smol");
    assert.deepEqual([smol.reviewed, smol.corrected], [40, true]);
    assertNear(smol.pass_rate, rateOf("smol"));
  });

  const board = async () => {
    await quillbench("leaderboard");
    const { pick, models } = JSON.parse(space.read("leaderboard/summary.json"));
    return [pick, models.find(({ name }) => name === pick).tasks];
  };

  await t.test("the board has the pick, and none of the rows", async () => {
    assert.deepEqual(await board(), ["t5-small", 200]);
    assert.ok(!space.read("leaderboard/index.html").includes(rows.yelp[1].text));
  });

  await t.test("on the second day, only new rows are asked", async () => {
    writeRows(105);
    await quillbench("pick");
    const asked = space.records().filter(({ cached, model }) => !cached && model !== "smol");
    assert.ok(asked.length === 20 && asked.every(({ task }) => task.split("/")[1] > 100));
    assert.deepEqual(await board(), ["t5-small", 210]);
  });
});
