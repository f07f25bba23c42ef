import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { pickFields } from "../support/results.ts";
import { isJudge, numbered, promptsOf, RUBRIC, scripted } from "../support/scripted.ts";
import { chunk, failure } from "../support/stand-in.ts";
import { catalog, KEY, pingTasks, ROOT } from "../support/workspace.ts";

const RECORD_FIELDS = `run_id task task_hash model trial timestamp text tool_calls passed check_detail refusal
  refusal_category stop_reason latency_s wall_clock_s input_tokens output_tokens cost_usd sampling_sent rubric
  rubric_mean judge_cost_usd error status score variant category request_hash cached truncated attempts reasoning
  served_by served_model system_fingerprint`.split(/\s+/);
const MODEL_FIELDS = `name tasks trials passed failed errors refusals truncated pass_rate ci score score_ci verdict
  behind_best rubric_mean cost_usd cost_per_trial_usd judge_cost_usd ttft_p50_s latency_p50_s latency_p99_s
  input_tokens output_tokens`.split(/\s+/);

const lacking = (object, fields) => fields.filter((field) => !(field in object));

function contentsOf(folder) {
  const names = fs.readdirSync(folder, { recursive: true }).sort();
  const files = names.filter((name) => fs.statSync(path.join(folder, name)).isFile());
  return Object.fromEntries(files.map((name) => [name, fs.readFileSync(path.join(folder, name), "utf8")]));
}

test("a run's folder has the promised files and fields, and is written as the run goes", async (t) => {
  const models = { alpha: { ...catalog("alpha").alpha, sampling: { seed: 7 } } };
  let midway;
  const space = await scripted(t, { ...pingTasks(2, { category: "ping" }), "models.json": models }, ({ number }) => {
    if (number === 1) return { text: "pong", reasoning: "Hm." };
    midway = { info: JSON.parse(space.readRun("run.json")), records: space.records() };
    return failure(400);
  });
  const git = (...args) =>
    execFileSync("git", args, { cwd: space.folder, env: { PATH: process.env.PATH }, encoding: "utf8" }).trim();
  git("init", "--quiet");
  git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--quiet", "--allow-empty", "-m", "Start");
  const { stdout } = await space.exits(3, ["--concurrency", "1", "--json"], { env: { TZ: "Asia/Tokyo" } });

  const [id] = space.runs();
  const files = ["report.html", "results.jsonl", "run.json", "summary.json", "summary.md"];
  assert.deepEqual(fs.readdirSync(space.at("runs", id)).sort(), files);
  const { info, records } = midway;
  assert.match(id, /^\d{8}T\d{6}Z-[\da-f]{4}$/);
  assert.equal(id.slice(0, 15), new Date(info.started_at).toISOString().replace(/[-:]/g, "").slice(0, 15));
  const about = { format: 1, run_id: id, parent: null, git_commit: git("rev-parse", "HEAD"), sandbox: null };
  assert.deepEqual(pickFields(info, Object.keys(about)), about);
  assert.match(info.config_hash, /^[\da-f]+$/);
  assert.deepEqual(
    [info.options.concurrency, info.versions.node, info.contestants[0].model, info.tasks[1].messages[0].content],
    [1, process.versions.node, "acme/alpha-1", "question 2"],
  );

  const wanted = {
    ...{ run_id: id, task: "t01", category: "ping", model: "alpha", variant: null, trial: 1 },
    ...{ status: "pass", passed: true, score: 1, text: "pong", reasoning: "Hm.", tool_calls: [], error: null },
    ...{ stop_reason: "stop", input_tokens: 10, output_tokens: 5, cost_usd: 0.001, sampling_sent: { seed: 7 } },
    ...{ cached: false, truncated: false, refusal: false, attempts: 1, served_by: "Together" },
  };
  assert.deepEqual(
    records.map((record) => pickFields(record, Object.keys(wanted))),
    [wanted],
  );
  assert.deepEqual(
    space.records().map((record) => lacking(record, RECORD_FIELDS)),
    [[], []],
  );
  assert.deepEqual(JSON.parse(stdout), space.summary());
  assert.deepEqual(lacking(space.summary(), ["run_id", "spent_usd", "bar", "pick"]), []);
  assert.deepEqual(lacking(space.summary().models[0], MODEL_FIELDS), []);
});

test("nothing stored holds a key, an absolute path or a host name", async (t) => {
  const plugin = `
    import fs from "node:fs";
    import { fileURLToPath } from "node:url";
    export const checkers = { golden: () => fs.readFileSync(fileURLToPath(new URL("absent.txt", import.meta.url))) };`;
  const python = { type: "python_tests", test_code: "from solution import f\nassert f() == 1" };
  const files = {
    ...pingTasks(4, RUBRIC),
    "tasks/plugin.json": { prompt: "plugin", checker: { type: "golden" } },
    "tasks/python.json": { prompt: "python", checker: python },
    "golden.mjs": plugin,
  };
  const space = await scripted(t, files, (call) => {
    const echo = `${call.headers.authorization} is not valid at http://${call.headers.host}/api`;
    const replies = {
      "question 1": failure(400, echo, {}, { raw: echo }),
      "question 2": { chunks: [chunk({}, "error", { error: { code: 400, message: echo } })] },
      "question 3": { chunks: [chunk({ content: "pong" }, "stop", { model: space.at("weights.gguf") })] },
      "question 4": (response) => response.destroy(),
      python: "```python\nimport json\ndef f():\n    return json.loads('{')\n```",
    };
    return isJudge(call) ? failure(400, echo) : (replies[call.prompt] ?? "pong");
  });
  const local = { provider: "openai_compat", model: "local", base_url: space.server.url, api_key_env: "LOCAL_KEY" };
  space.write({ "models.json": { ...catalog("alpha"), local } });
  const env = { LOCAL_KEY: "local-secret-0123" };
  const args = ["--plugin", space.at("golden.mjs"), "--judge", "acme/judge-1", "--retries", "0", "--no-sandbox"];
  await space.exits(3, args, { env });
  const first = space.at("runs", space.runs()[0]);
  await space.exits(3, ["--resume", first, "--baseline", first], { env });

  assert.match(space.readRun("results.jsonl"), /is not valid at.*JSONDecodeError|JSONDecodeError.*is not valid at/s);
  const secrets = [KEY, env.LOCAL_KEY, "127.0.0.1", space.folder, `${os.tmpdir()}/`, `${ROOT}/`, "/lib/python"];
  // A short host name could be any word.
  if (os.hostname().length >= 10) secrets.push(os.hostname());
  const leaks = Object.entries(contentsOf(space.at("runs"))).flatMap(([name, text]) =>
    secrets.filter((secret) => text.includes(secret)).map((secret) => `${name}: ${secret}`),
  );
  assert.deepEqual(leaks, []);
});

test("a finished run never changes, whatever is done with it", async (t) => {
  const space = await scripted(t, pingTasks(2, RUBRIC), (call) => (call.number === 1 ? failure(400) : numbered(call)));
  await space.exits(3);
  const [id] = space.runs();
  const before = contentsOf(space.at("runs", id));
  space.write(pingTasks(1, { checker: { type: "contains", value: "absent" } }));
  await Promise.all([
    space.run("--resume", id, "--baseline", id),
    space.exits(3, ["rescore", id, "--judge", "judge"]),
    space.exits(3, ["show", id, "--bar", "0.1"]),
    space.exits(2, ["export", id, "--format", "md", "--out", `runs/${id}/summary.md`]),
    space.exits(2, ["leaderboard", id, "--out", `runs/${id}`]),
  ]);
  assert.deepEqual(contentsOf(space.at("runs", id)), before);
});

test("a torn last line is skipped with a notice, and its trial is asked again", async (t) => {
  const space = await scripted(t, pingTasks(3), () => "pong €");
  await space.run("--concurrency", "1");
  const file = space.at("runs", space.runs()[0], "results.jsonl");
  fs.truncateSync(file, fs.readFileSync(file).lastIndexOf("€") + 1);
  space.deleteCache();

  const { stdout, stderr } = await space.exits(3, ["show", "latest", "--json"]);
  assert.equal(stderr.match(/results\.jsonl:3: .*torn/g).length, 1);
  assert.deepEqual(pickFields(JSON.parse(stdout).models[0], ["trials", "missing"]), { trials: 2, missing: 1 });
  assert.deepEqual(promptsOf((await space.run("--resume", "latest")).calls), ["question 3"]);
});

test("a run is named by its id, a unique prefix, latest, its folder or a results file", async (t) => {
  const space = await scripted(t, pingTasks(1));
  await space.run();
  const [info, results] = [JSON.parse(space.readRun("run.json")), space.readRun("results.jsonl")];
  const copy = (folder, started_at) => ({
    [`${folder}/run.json`]: { ...info, run_id: path.basename(folder), started_at },
    [`${folder}/results.jsonl`]: results,
  });
  // The later of the two has the smaller name and the older files.
  const [later, earlier] = ["29990101T000000Z-0a0a", "29990101T000000Z-ffff"];
  space.write({
    ...copy(`runs/${later}`, "2999-01-01T00:00:00.900Z"),
    ...copy(`runs/${earlier}`, "2999-01-01T00:00:00.100Z"),
    ...copy("archive/moved", info.started_at),
    "runs/29990102T000000Z-dead/run.json.1.tmp": "{",
    "lone.jsonl": results,
  });
  const names = {
    [earlier]: earlier,
    "29990101T000000Z-f": earlier,
    latest: later,
    [`runs/${earlier}/`]: earlier,
    [space.at("archive/moved")]: "moved",
    [`runs/${earlier}/results.jsonl`]: earlier,
    "lone.jsonl": "lone",
  };
  const shown = async (name) => [name, JSON.parse((await space.run("show", name, "--json")).stdout).run_id];
  assert.deepEqual(Object.fromEntries(await Promise.all(Object.keys(names).map(shown))), names);
  assert.match((await space.exits(2, ["show", "2999"])).stderr, /several runs.*ffff/);
  assert.match((await space.exits(2, ["show", "1999"])).stderr, /no run "1999"/);
});

test("git adds nothing under runs/ in a workspace that was made without init", async (t) => {
  const space = await scripted(t, pingTasks(1));
  await space.run();
  const script = "git init -q . && git add . && git ls-files";
  assert.equal((await space.cli({ command: ["sh", "-c", script] })).stdout, "models.json\ntasks/t01.json\n");
});
