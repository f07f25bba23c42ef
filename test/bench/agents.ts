/** The CPU that an MCP trial or a check adds to a trial, beside a bare start of the program that it needs. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import path from "node:path";
import { PROGRAM, ROOT, workspace } from "../support/workspace.ts";

const [FEW, MANY] = [10, 110];
const MEMORY_SERVER = path.join(ROOT, "node_modules/@modelcontextprotocol/server-memory/dist/index.js");
const SQLITE = path.join(ROOT, "node_modules/node-sqlite3-wasm");
const [CODE, TESTS] = ["const add = (a, b) => a + b;", "assert.equal(add(2, 3), 5)"];
const SCRIPT = `CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000) SELECT i FROM n`;
const QUERY = "SELECT i % 10, sum(i) FROM t GROUP BY 1";
const CALL = { name: "create_entities", arguments: { entities: [{ name: "Ada", entityType: "a", observations: [] }] } };

/** Each has a task, its right answer, and the arguments of Node that do the same with no harness. */
const KINDS = {
  "an MCP trial": {
    task: {
      mcp: { command: [process.execPath, MEMORY_SERVER], env: { MEMORY_FILE_PATH: `\${SCRATCH}/memory.jsonl` } },
      state: { tool: "read_graph" },
      checker: { type: "contains", value: "Ada", of: "state" },
    },
    answer: { text: "Done.", tool_calls: [CALL] },
    bare: [MEMORY_SERVER],
  },
  js_tests: { task: { checker: { type: "js_tests", test_code: TESTS } }, answer: CODE, bare: ["-e", CODE + TESTS] },
  sql: {
    task: { checker: { type: "sql", database: SCRIPT, value: QUERY } },
    answer: QUERY,
    bare: ["-e", `const db = new (require("${SQLITE}").Database)(); db.exec("${SCRIPT}"); db.all("${QUERY}")`],
  },
  tool_calls: {
    task: { tools: [{ name: CALL.name }], checker: { type: "tool_calls", calls: [{ tool: CALL.name }] } },
    answer: { tool_calls: [CALL] },
  },
};

async function cpuMs(space, ...command) {
  const { code, stderr } = await space.start(command, { command: ["/usr/bin/time", "-f", "%U %S"] }).ended;
  assert.equal(code, 0, stderr);
  const [user, system] = stderr.trim().split("\n").at(-1).split(" ").map(Number);
  return (user + system) * 1000;
}

/** Two sizes, so that what a run does only once drops out. The rest of a simulated trial stays in. */
async function perTrial({ task, answer }) {
  const files = { "tasks/a.json": { prompt: "Go.", ...task, examples: { pass: [answer] } } };
  const space = workspace({ "models.json": { model: { provider: "mock" } }, ...files });
  const run = (trials) => cpuMs(space, process.execPath, PROGRAM, "--no-cache", "--trials", String(trials));
  const [few, many] = [await run(FEW), await run(MANY)];
  assert.equal(space.summary().models[0].passed, MANY);
  return (many - few) / (MANY - FEW);
}

async function perStart(args, program = process.execPath, starts = 40) {
  const loop = `for _ in $(seq ${starts}); do "$@" || exit; done`;
  return (await cpuMs(workspace(), "sh", "-c", loop, "sh", program, ...args)) / starts;
}

export async function benchAgents(report) {
  for (const [name, kind] of Object.entries(KINDS)) {
    const [ours, bare] = [await perTrial(kind), kind.bare && (await perStart(kind.bare))];
    const beside = bare ? `: ${(ours / bare).toFixed(2)}× a bare start's ${bare.toFixed(0)} ms` : "";
    report(name, `${ours.toFixed(0)} ms CPU${beside}`);
  }
  const python = execFileSync("python3", ["-c", "import sys; print(sys.executable, end='')"], { encoding: "utf8" });
  report("a bare start of the sandbox's Python", `${(await perStart(["-Ic", "pass"], python)).toFixed(0)} ms CPU`);
}
