/** The protocol's reference servers as they are published, and a small one of our own that can be made to go wrong. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { byTask } from "../../support/results.ts";
import { scripted } from "../../support/scripted.ts";
import { KEY, ROOT } from "../../support/workspace.ts";

const variable = (name) => `\${${name}}`;
const SCRATCH = variable("SCRATCH");
const reference = (name) => path.join(ROOT, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
const MEMORY = { command: ["node", reference("memory")], env: { MEMORY_FILE_PATH: `${SCRATCH}/memory.jsonl` } };
const FILES = { command: ["node", reference("filesystem"), SCRATCH] };

const OWN_SERVER = `import fs from "node:fs";
import { spawn } from "node:child_process";
import readline from "node:readline";
const [folder] = process.argv.slice(2);
let count = 0;
const TOOLS = {
  "count.up": () => String(++count),
  env: ({ name }) => process.env[name] ?? "unset",
  die: () => { console.error("out of cheese in " + folder, process.env.SHOP_TOKEN); process.exit(3); },
  hang: () => {
    const child = spawn("sleep", ["60"]);
    fs.writeFileSync("pids", process.pid + " " + child.pid);
    console.error("thinking hard");
    return new Promise(() => {});
  },
  order: () => '{"id": 1234567890123456789}',
  refuse: () => { throw new Error("not today"); },
};
console.log("Listening.\\n" + JSON.stringify({ level: 30 }));
readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const reply = (fields) => id === undefined || console.log(JSON.stringify({ jsonrpc: "2.0", id, ...fields }));
  const serverInfo = { name: "own", version: "1" };
  if (method === "initialize") return reply({ result: { ...params, capabilities: { tools: {} }, serverInfo } });
  const tools = Object.keys(TOOLS).map((name) => ({ name, inputSchema: { type: "object" } }));
  if (method !== "tools/call") return reply({ result: { tools } });
  try {
    reply({ result: { content: [{ type: "text", text: await TOOLS[params.name](params.arguments) }] } });
  } catch ({ message }) {
    reply({ error: { code: -32602, message } });
  }
});`;
const OWN = { command: ["node", "own.mjs", SCRATCH] };

/** `cases` is { id: { turns, ...the task's keys } }. The model gives the turns in order, and then says "Done." */
async function withAgents(t, cases, files = {}) {
  const tasks = Object.entries(cases).map(([id, { turns, ...task }]) => [`tasks/${id}.json`, { prompt: id, ...task }]);
  const answer = ({ body: { messages } }) => {
    const turn = cases[messages[0].content].turns?.[messages.filter(({ role }) => role === "assistant").length];
    return Array.isArray(turn) ? { calls: turn } : (turn ?? "Done.");
  };
  const space = await scripted(t, { ...Object.fromEntries(tasks), "own.mjs": OWN_SERVER, ...files }, answer);
  fs.mkdirSync(space.at("tmp"));
  const env = { TMPDIR: space.at("tmp") };
  const run = async (code, flags = [], more = {}) => {
    const result = await space.exits(code, flags, { env: { ...env, ...more } });
    assert.deepEqual(fs.readdirSync(space.at("tmp")), []);
    return { ...result, records: space.runs().length === 0 ? {} : byTask(space.records()) };
  };
  return { space, run, env };
}
const resultsIn = ({ transcript }) => transcript.flatMap(({ role, content }) => (role === "tool" ? content : []));

test("on the memory server, an agent that acts passes, one that only says so fails, and trials share nothing", async (t) => {
  const ada = { name: "Ada", entityType: "person", observations: ["likes tea"] };
  const task = {
    mcp: { ...MEMORY, only: ["create_entities"] },
    state: { tool: "read_graph" },
    checker: { type: "contains", value: "likes tea", of: "state.entities[0].observations" },
  };
  const { space, run } = await withAgents(t, {
    acts: { ...task, turns: [[["create_entities", { entities: [ada] }]]] },
    says: { ...task, turns: ["Saved: Ada likes tea."] },
  });
  const { calls } = await run(0, ["--trials", "2", "--concurrency", "1"]);
  assert.deepEqual(
    calls[0].body.tools.map((tool) => tool.function.name),
    ["create_entities"],
  );
  assert.equal(space.records().length, 4);
  for (const record of space.records()) {
    const acted = record.task === "acts";
    assert.deepEqual([record.passed, record.state], [acted, { entities: acted ? [ada] : [], relations: [] }]);
    // The server answers with the entities that were new to it.
    if (acted) assert.deepEqual(JSON.parse(resultsIn(record)[0]), [ada]);
  }
});

test("on the filesystem server, each trial has a copy of the folder, and a rerun pays for no turn", async (t) => {
  const task = {
    mcp: { ...FILES, scratch: "seed" },
    state: { tool: "read_text_file", args: { path: "/scratch/total.txt" } },
    checker: { type: "contains", value: "total", of: "state" },
  };
  const turns = [
    [
      ["list_allowed_directories", {}],
      ["read_text_file", { path: "/scratch/notes/a.txt" }],
    ],
    [["write_file", { path: "/scratch/total.txt", content: "total: 5" }]],
  ];
  const { space, run } = await withAgents(t, { acts: { ...task, turns }, says: task }, { "seed/notes/a.txt": "2 + 3" });
  const { records, calls } = await run(0);
  assert.deepEqual([records.acts.passed, records.acts.state, records.says.passed], [true, "total: 5", false]);
  assert.match(records.says.check_detail, /the state could not be read: .*ENOENT/);
  assert.match(resultsIn(records.acts).join("|"), /\n\/scratch\|2 \+ 3\|.* \/scratch\/total.txt$/);
  assert.deepEqual([calls.length, records.acts.cost_usd, fs.readdirSync(space.at("seed"))], [4, 0.003, ["notes"]]);

  const again = await run(0);
  assert.deepEqual([again.calls.length, again.records.acts.passed, again.records.acts.cost_usd], [0, true, 0.003]);

  space.write({ "seed/notes/a.txt": "2 + 4" });
  const changed = await run(0);
  assert.equal(changed.calls.length, 2, "only the turns after the changed result");
  assert.notEqual(changed.records.acts.task_hash, records.acts.task_hash);
});

test("one server lasts through the follow-ups, and rescore uses the stored state", async (t) => {
  const up = [["count_up", {}]];
  const task = {
    prompt: "talk",
    mcp: OWN,
    follow_ups: [{ prompt: "Again.", checker: { type: "tool_calls", calls: [{ tool: "count_up" }] } }],
    state: { tool: "count.up" },
    checker: { type: "numeric", value: 4, of: "state" },
  };
  const { space, run } = await withAgents(t, { talk: { ...task, turns: [up, "One.", up] } });
  const { talk } = (await run(0)).records;
  assert.deepEqual([resultsIn(talk), talk.state, talk.passed], [["1", "2"], "3", false]);

  space.write({
    "tasks/talk.json": { ...task, checker: { ...task.checker, value: 3 } },
    "own.mjs": OWN_SERVER.replace("count = 0", "count = 70"),
  });
  const { records, calls } = await run(0, ["rescore", space.runs()[0]]);
  assert.deepEqual([records.talk.passed, records.talk.state, calls], [true, "3", []]);
});

test("a long id in the state keeps its digits", async (t) => {
  const { run } = await withAgents(t, { a: { mcp: OWN, state: { tool: "order" } } });
  assert.deepEqual((await run(0)).records.a.state, { id: "1234567890123456789" });
});

test("a call that is refused, or to a tool that is not offered, goes back to the model as an error", async (t) => {
  const turns = [
    [
      ["refuse", {}],
      ["die", {}],
      ["refuse", "x"],
      ["weather", {}],
    ],
  ];
  const tools = [{ name: "weather", result: "rain" }];
  const { run } = await withAgents(t, { a: { mcp: { ...OWN, only: ["refuse"] }, tools, turns } });
  const results = resultsIn((await run(0)).records.a).join("|");
  assert.match(
    results,
    /not today\|Error: there is no tool "die".\|Error: the arguments are not a JSON object.\|rain$/,
  );
});

test("a server gets no model's key, gets the variables that it names, and no secret is stored", async (t) => {
  const token = "tok-5f2a9c81d7e3";
  const mcp = { ...OWN, env: { SHOP_TOKEN: variable("TOKEN_IN_FILE") } };
  const turns = [["OPENROUTER_API_KEY", "SHOP_TOKEN"].map((name) => ["env", { name }])];
  const cases = { reads: { mcp, turns }, dies: { mcp, turns: [[["die", {}]]] } };
  const { space, run } = await withAgents(t, cases, { ".env": `TOKEN_IN_FILE=${token}` });
  const { calls } = await run(3);
  const sent = calls.findLast(({ prompt }) => prompt === "reads").body.messages;
  assert.deepEqual(resultsIn({ transcript: sent }), ["unset", token]);
  for (const name of fs.readdirSync(space.at("runs"), { recursive: true })) {
    const text = fs.statSync(space.at("runs", name)).isFile() ? space.read(`runs/${name}`) : "";
    assert.ok(!text.includes(token) && !text.includes(KEY), name);
  }
});

test("a server that dies or hangs costs that trial alone, with its own words, and its paid turn is kept", async (t) => {
  const checker = { type: "contains", value: "Done" };
  const { run } = await withAgents(t, {
    dies: { mcp: OWN, checker, turns: [[["die", {}]]] },
    hangs: { mcp: { ...OWN, timeout_s: 5 }, checker, turns: [[["hang", {}]]] },
    works: { mcp: OWN, checker },
  });
  const { dies, hangs, works } = (await run(3)).records;
  assert.match(dies.error, /^the MCP server exited with 3 in die: out of cheese in \/scratch/);
  assert.equal(hangs.error, "the MCP server gave no reply in 5 s in hang: thinking hard");
  assert.deepEqual([works.status, dies.spent_usd], ["pass", 0.001]);
  assert.deepEqual((await run(3, ["--tasks", "dies"])).calls, []);
});

test("when the harness is killed, the server and its children end, and its folder goes", async (t) => {
  const { space, env } = await withAgents(t, { a: { mcp: OWN, turns: [[["hang", {}]]] } });
  const until = async (holds) => {
    for (let tries = 0; !holds(); await sleep(20)) assert.ok(tries++ < 2000, `never true: ${holds}`);
  };
  const { child } = space.start([], { env });
  await until(() => fs.existsSync(space.at("pids")) && space.read("pids").includes(" "));
  assert.equal(fs.readdirSync(space.at("tmp")).length, 1);
  child.kill("SIGKILL");
  const running = new RegExp(`^ *(${space.read("pids").replace(" ", "|")}) +[^Z ]`, "m");
  await until(() => !running.test(execFileSync("ps", ["-A", "-o", "pid=", "-o", "stat="], { encoding: "utf8" })));
  await until(() => fs.readdirSync(space.at("tmp")).length === 0);
});

test("each row may ask for its own state, and a dry run acts out the examples", async (t) => {
  const write = (content) => ({
    tool_calls: [{ name: "write_file", arguments: { path: "/scratch/{{ name }}", content } }],
  });
  const task = {
    dataset: "../rows.csv",
    mcp: FILES,
    state: { tool: "read_text_file", args: { path: "/scratch/{{ name }}" } },
    checker: { type: "exact", value: "hi", of: "state" },
  };
  const { run } = await withAgents(
    t,
    { good: { ...task, examples: { pass: [write("hi")] } }, bad: { ...task, examples: { pass: [write("ho")] } } },
    { "rows.csv": "name\na.txt\n" },
  );
  await run(0, ["--dry-run", "--tasks", "good"]);
  assert.match((await run(2, ["--dry-run", "--tasks", "bad"])).stderr, /should pass but gets fail.*"ho"/);
});

test("what is wrong with a server or a state is exit 2 before any call", async (t) => {
  const ofState = { type: "contains", value: "x", of: "state" };
  const faults = [
    [{ mcp: { command: ["no-such-program"] } }, /the MCP server could not be started.*ENOENT/],
    [
      { mcp: { command: ["node", "-e", "console.error('no licence'); process.exit(1)"] } },
      /exited with 1 at its start: no licence/,
    ],
    [{ mcp: { ...OWN, only: ["refuze"] } }, /has no tool "refuze". Did you mean "refuse"/],
    [{ mcp: { ...OWN, env: ["NOT_THERE"] } }, /NOT_THERE is not set/],
    [{ mcp: { ...OWN, scratch: "lost" } }, /"lost" is not a folder/],
    [{ mcp: FILES, state: { tool: "read_text_file" } }, /read_text_file needs "path"/],
    [{ state: { tool: "read" } }, /"mcp" is missing/],
    [{ dataset: "../rows.csv", mcp: { command: ["{{ program }}"] } }, /a row may not choose the program/],
    [
      { mcp: OWN, state: { tool: "env" }, follow_ups: [{ prompt: "b", checker: ofState }, "c"] },
      /only after the last turn/,
    ],
  ];
  const cases = Object.fromEntries(faults.map(([task], index) => [`t${index}`, task]));
  const { run } = await withAgents(t, cases, { "rows.csv": "program\nnode\n" });
  const { stderr, calls } = await run(2);
  for (const [index, [, cause]] of faults.entries()) {
    assert.match(stderr, new RegExp(`tasks/t${index}.json:\\d+:\\d+: .*${cause.source}`));
  }
  assert.deepEqual(calls, []);
  const stateless = await withAgents(t, { a: { checker: ofState } });
  assert.match((await stateless.run(2)).stderr, /the task has no "state"/);
});
