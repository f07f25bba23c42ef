/** Scratch workspaces, and the command line run in them as a user would run it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import { main } from "../../eval.ts";

export const ROOT = path.resolve(import.meta.dirname, "../..");
export const KEY = "sk-or-test-0123456789abcdef";
/** Built by `npm test` first: the compiled program starts in half the time. */
export const PROGRAM = path.join(ROOT, "dist/eval.js");
export const OWN_PROCESS = { command: [process.execPath, PROGRAM] };
export const LIBRARY_URL = pathToFileURL(path.join(ROOT, "dist/plugins/library.js")).href;

const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "quillbench-test-")));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));

export const readJsonLines = (file) =>
  fs
    .readFileSync(file, "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** `count` task files, t01 and on, with the prompts "question 1" and on. They pass on "pong". */
export function pingTasks(count, extra = {}) {
  const task = (number) => ({ prompt: `question ${number}`, checker: { type: "contains", value: "pong" }, ...extra });
  const name = (number) => `tasks/t${String(number).padStart(2, "0")}.json`;
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [name(index + 1), task(index + 1)]));
}

/** A dataset of `count` rows, t/1 and on, with the prompts "question 1" and on. They pass on "pong". */
export const pingRows = (count, extra = {}, name = "t") => ({
  [`tasks/${name}.json`]: {
    dataset: `../${name}.csv`,
    prompt: "question {{ n }}",
    checker: { type: "contains", value: "pong" },
    ...extra,
  },
  [`${name}.csv`]: `n\n${Array.from({ length: count }, (_, index) => index + 1).join("\n")}\n`,
});
export const numberOf = ({ prompt }) => Number(/question (\d+)/.exec(prompt)[1]);

/** Catalog entries for the stand-in's models: alpha is acme/alpha-1, pinned to acme. */
export const catalog = (...handles) =>
  Object.fromEntries(handles.map((handle) => [handle, { model: `acme/${handle}-1`, provider_order: ["acme"] }]));

let lastCommand = Promise.resolve();

/** Runs a command in this process, which is ten times as quick. Commands take turns, as each needs its own folder. */
function runHere(folder, env, args) {
  const output = { stdout: "", stderr: "" };
  const capture = (name) =>
    new Writable({
      write(piece, _, written) {
        output[name] += piece;
        written();
      },
    });
  const useEnvironment = (wanted) => {
    for (const name of Object.keys(process.env)) delete process.env[name];
    for (const [name, value] of Object.entries(wanted)) if (value !== undefined) process.env[name] = value;
  };
  lastCommand = lastCommand.then(async () => {
    const own = { ...process.env };
    process.chdir(folder);
    useEnvironment(env);
    const code = await main(args, { stdout: capture("stdout"), stderr: capture("stderr") });
    useEnvironment(own);
    process.chdir(ROOT);
    return { code, ...output };
  });
  return lastCommand;
}

/** A folder of files (texts, buffers, or values to write as JSON) whose OpenRouter is `server`. */
export function workspace(files = {}, server = undefined) {
  const folder = fs.mkdtempSync(path.join(scratch, "workspace-"));
  const at = (...names) => path.join(folder, ...names);
  const write = (more) => {
    for (const [name, content] of Object.entries(more)) {
      fs.mkdirSync(path.dirname(at(name)), { recursive: true });
      const isRaw = typeof content === "string" || Buffer.isBuffer(content);
      fs.writeFileSync(at(name), isRaw ? content : JSON.stringify(content, null, 2));
    }
  };
  write(files);

  // Only what is named here is inherited, so no real key or proxy can reach a test.
  const { PATH, HOME, PYENV_VERSION, QUILLBENCH_PYTHON } = process.env;
  const inherited = { PATH, HOME, PYENV_VERSION, QUILLBENCH_PYTHON };
  const routing = server ? { OPENROUTER_BASE_URL: server.url, OPENROUTER_API_KEY: KEY } : {};

  /** `command` replaces `node dist/eval.js`. `ended` resolves to { code, signal, stdout, stderr }. */
  const start = (args, { env = {}, command = [process.execPath, PROGRAM] } = {}) => {
    const child = spawn(command[0], [...command.slice(1), ...args], {
      cwd: folder,
      env: { ...inherited, ...routing, ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"]) {
      child[stream].setEncoding("utf8").on("data", (text) => {
        output[stream] += text;
      });
    }
    return { child, output, ended: once(child, "close").then(([code, signal]) => ({ code, signal, ...output })) };
  };

  /** Run ids, oldest first. */
  const runs = () => {
    const names = fs.existsSync(at("runs")) ? fs.readdirSync(at("runs")) : [];
    const started = (id) => JSON.parse(fs.readFileSync(at("runs", id, "run.json"), "utf8")).started_at;
    const ids = names.filter((id) => fs.existsSync(at("runs", id, "run.json")));
    return ids.sort((a, b) => started(a).localeCompare(started(b)));
  };
  const readRun = (name, id = runs().at(-1)) => fs.readFileSync(at("runs", id, name), "utf8");

  return {
    folder,
    at,
    write,
    start,
    runs,
    readRun,
    read: (name) => fs.readFileSync(at(name), "utf8"),
    /** The command's result. A last argument may give its `env`, and a `command` to run as a process of its own. */
    cli(...args) {
      const options = typeof args.at(-1) === "object" ? args.pop() : {};
      return options.command
        ? start(args, options).ended
        : runHere(folder, { ...inherited, ...routing, ...options.env }, args);
    },
    records: (id = runs().at(-1)) => readJsonLines(at("runs", id, "results.jsonl")),
    summary: (id = runs().at(-1)) => JSON.parse(readRun("summary.json", id)),
  };
}
