/** `npm run bench [start] [throughput] [scale] [latency] [inputs] [agents] [search]`. docs/performance.md has the method. Needs GNU time. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { pathToFileURL } from "node:url";

import { CHROMIUM, launchBrowser } from "../support/browser.ts";
import { ROOT, workspace } from "../support/workspace.ts";
import { benchAgents } from "./agents.ts";
import { benchInputs } from "./inputs.ts";
import { replaySearch } from "./search.ts";

const TSX = [process.execPath, path.join(ROOT, "node_modules/tsx/dist/cli.mjs")];
const [HARNESS, BARE] = ["eval.ts", "test/bench/bare.ts"].map((file) => path.join(ROOT, file));
const NUMBER_CHECKS = { type: "all", checks: [{ type: "numeric" }, { type: "regex", pattern: "\\btotal\\b" }] };

const serverProcess = spawn(process.execPath, ["--import", "tsx", path.join(import.meta.dirname, "server.ts")]);
process.on("exit", () => serverProcess.kill());
const server = { url: String((await once(serverProcess.stdout, "data"))[0]).trim() };

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const times = (ratio) => `${ratio.toFixed(2)}×`;
const show = ({ cpu, wall, megabytes }) => `${cpu.toFixed(1)} s CPU, ${wall.toFixed(1)} s wall, ${megabytes} MB`;
const report = (name, figures) => console.log(`${name.padEnd(44)} ${figures}`);

/** Every trial is a dataset row of its own, the costliest shape. One row in twenty fails. */
function benchWorkspace(rows, model = "prose-0", checker = NUMBER_CHECKS) {
  const row = (number) =>
    `{"id": ${number}, "question": "question ${number}", "expected": ${number % 20 === 19 ? 7 : 42}}\n`;
  const files = {
    "models.json": { model: { model: `acme/${model}`, provider_order: ["acme"] } },
    "tasks/sum.json": { prompt: "{{ question }}", dataset: "../rows.jsonl", checker },
    "rows.jsonl": Array.from({ length: rows }, (_, number) => row(number)).join(""),
  };
  return workspace(files, server);
}

async function measure(space, ...args) {
  const started = performance.now();
  const { code, stderr } = await space.start(args, { command: ["/usr/bin/time", "-f", "%U %S %M", ...TSX] }).ended;
  assert.equal(code, 0, stderr);
  const [user, system, kilobytes] = stderr.trim().split("\n").at(-1).split(" ").map(Number);
  return { cpu: user + system, wall: (performance.now() - started) / 1000, megabytes: Math.round(kilobytes / 1024) };
}

async function measureRun(rows) {
  const space = benchWorkspace(rows);
  const figures = await measure(space, HARNESS, "--concurrency", "32");
  assert.equal(space.summary().models[0].passed, rows - Math.floor(rows / 20));
  return { space, ...figures };
}

/** From opening the file until a filter has been applied, a cell has opened and the next failure is shown. */
async function secondsUntilUsable(space) {
  const browser = await launchBrowser();
  const page = await browser.newPage();
  const started = performance.now();
  await page.goto(pathToFileURL(space.at("runs", space.runs()[0], "report.html")).href);
  await page.selectOption("[name=outcome]", "fail");
  await page.locator("#grid button").first().click();
  await page.keyboard.press("j");
  await page.locator("dialog[open] #position", { hasText: /^2 of/ }).waitFor();
  const seconds = (performance.now() - started) / 1000;
  await browser.close();
  return seconds;
}

async function measurePage(space) {
  if (!CHROMIUM) return "not measured: no Chromium";
  const waits = [];
  for (let round = 0; round < 5; round++) waits.push(await secondsUntilUsable(space));
  return `${median(waits).toFixed(2)} s at the median, ${Math.max(...waits).toFixed(2)} s at worst`;
}

async function measureCommands({ space }) {
  const [id] = space.runs();
  return {
    show: await measure(space, HARNESS, "show", id),
    export: await measure(space, HARNESS, "export", id, "--format", "csv", "--out", "all.csv"),
    rescore: await measure(space, HARNESS, "rescore", id),
    "--resume": await measure(space, HARNESS, "--resume", id),
  };
}

async function latencyError(model, checker) {
  const space = benchWorkspace(640, model, checker);
  await measure(space, HARNESS, "--concurrency", "64");
  const truth = await (await fetch(`${server.url}/truth`)).json();
  const errors = space
    .records()
    .map(({ task, wall_clock_s }) => wall_clock_s - truth[`question ${task.split("/")[1]}`]);
  return `+${(median(errors) * 1000).toFixed(1)} ms at the median`;
}

const PARTS = {
  async start() {
    const commands = { installed: [process.execPath, path.join(ROOT, "dist/eval.js")], "under tsx": [...TSX, HARNESS] };
    for (const [name, command] of Object.entries(commands)) {
      const walls = [];
      for (let round = 0; round < 11; round++) {
        const [space, started] = [benchWorkspace(1), performance.now()];
        assert.equal((await space.start([], { command }).ended).code, 0);
        walls.push((performance.now() - started) / 1000);
      }
      report(`1 trial, start to exit, ${name}`, `${median(walls).toFixed(2)} s wall`);
    }
  },

  async throughput() {
    const client = await measure(workspace({}, server), BARE, "client", "20000");
    report("20,000 calls, bare openai client", show(client));
    report("20,000 calls, bare node:http", show(await measure(workspace({}, server), BARE, "http", "20000")));
    const ours = await measureRun(20_000);
    report("20,000 trials", `${show(ours)}: ${times(ours.cpu / client.cpu)} the client's CPU`);
    report("its page, usable after", await measurePage(ours.space));
  },

  async scale() {
    const [small, large] = [await measureRun(20_000), await measureRun(200_000)];
    const growth = (before, after) => `${show(after)}: ${times(after.cpu / before.cpu)} the CPU of 20,000`;
    report("200,000 trials", growth(small, large));
    report("its page, usable after", await measurePage(large.space));
    const [before, after] = [await measureCommands(small), await measureCommands(large)];
    for (const name of Object.keys(after)) report(`${name} of 200,000`, growth(before[name], after[name]));
  },

  async latency() {
    report("latency error, 500 ms, 64 at once", await latencyError("prose-500", NUMBER_CHECKS));
    const tests = { type: "python_tests", test_code: "from solution import answer\nassert answer() == 42" };
    report("the same while Python checks run", await latencyError("code-500", tests));
  },

  inputs: () => benchInputs(report),
  agents: () => benchAgents(report),
  search: () => replaySearch(report),
};

const chosen = process.argv.slice(2);
for (const name of chosen.length > 0 ? chosen : Object.keys(PARTS)) await PARTS[name]();
process.exit();
