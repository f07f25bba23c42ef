/**
 * Runs inside the confinement, as CommonJS: loads the solution, runs the tests and reports, as runner.py does.
 * Standard output carries the failure, or else the token from standard input. What the code prints goes to standard error.
 */

const assert = require("node:assert");
const fs = require("node:fs");
const { format } = require("node:util");
const vm = require("node:vm");

/** @type {{ solution: string, tests: string, names: string[] }} */
const job = JSON.parse(fs.readFileSync("run.json", "utf8"));
const token = fs.readFileSync(0, "utf8");
const [{ writeSync }, { reallyExit }] = [
  fs,
  /** @type {{ reallyExit(code: number): never }} */ (/** @type {unknown} */ (process)),
];
const [startTimer, OwnError] = [setInterval, Error];
const KEPT_NAMES = ["assert", "console", "require", "module", "exports", "process", "arguments", "globalThis", "eval"];
/** How long the answer's own timers may go on once the tests are done. */
const GRACE_MS = 1000;

/** What the tests have started and not waited for, by id. */
const pending = new Map();
let stage = "loading";
let loadingFault = "";

// ── Reporting ──

/** @type {(failure?: string) => never} */
function end(failure) {
  writeSync(1, failure === undefined ? token : (loadingFault + failure).slice(0, 4000));
  return reallyExit(failure === undefined ? 0 : 1);
}

/** The error, with the statement of the tests at which it was thrown. */
function describe(/** @type {unknown} */ error) {
  if (!(error instanceof OwnError)) return format("threw %O", error);
  const line = /\btests\.[cm]js:(\d+)/.exec(error.stack ?? "")?.[1];
  const statement =
    line &&
    /.*?(;$|$(?![\s\S]))/ms.exec(
      job.tests
        .split("\n")
        .slice(Number(line) - 1)
        .join("\n"),
    )?.[0];
  const words = `${error.name}: ${error.message.split("\nRequire stack")[0]}`;
  return (statement ? `${words} (at: ${statement.trim().slice(0, 300)})` : words).replace(/\s+/g, " ");
}

/** Who called, from the nearest outwards: "tests", "answer", or the name of one of the language's own functions. */
function callers() {
  const { prepareStackTrace, stackTraceLimit } = OwnError;
  Object.assign(OwnError, {
    prepareStackTrace: (/** @type {Error} */ _, /** @type {unknown} */ sites) => sites,
    stackTraceLimit: 30,
  });
  const sites = /** @type {(NodeJS.CallSite & { isAsync(): boolean })[]} */ (
    /** @type {unknown} */ (new OwnError().stack)
  );
  Object.assign(OwnError, { prepareStackTrace, stackTraceLimit });
  return sites.flatMap((site) => {
    const file = site.getFileName();
    return site.isAsync() ? [] : ((file ? /(tests|answer)\.[cm]js$/.exec(file)?.[1] : site.getFunctionName()) ?? []);
  });
}

function conclude(/** @type {unknown} */ status) {
  if (status) return end(`the tests exited with ${status}`);
  const isWaiting = stage !== "done" || [...pending.values()].includes("PROMISE");
  return end(isWaiting ? "the tests never finished: they wait for a promise that nothing will settle" : undefined);
}

/** This file is also the reporter of node:test, whose own would bury the first failure in its stack. */
module.exports = async function* (/** @type {AsyncIterable<import("node:test/reporters").TestEvent>} */ events) {
  for await (const { type, data } of events) {
    if (type === "test:fail" && !data.todo) yield end(`${data.name}: ${describe(data.details.error.cause)}`);
  }
};

// ── Watching ──

/** An async test that nobody awaits would otherwise pass an answer that never replies. */
function watchUnawaited() {
  const forget = (/** @type {number} */ id) => pending.delete(id);
  const init = (/** @type {number} */ id, /** @type {string} */ type) => {
    const all = type === "PROMISE" || type === "Timeout" ? callers() : [];
    const isChained = stage === "testing" && /^then,(catch,)?tests$/.test(all.join());
    if ((all[0] === "tests" || isChained) && !all.includes("answer")) pending.set(id, type);
  };
  require("node:async_hooks")
    .createHook({ init, destroy: (id) => pending.get(id) === "Timeout" && forget(id), promiseResolve: forget })
    .enable();
}

function guardTools() {
  const fix = (/** @type {object} */ holder, /** @type {string} */ name, /** @type {unknown} */ value) =>
    Object.defineProperty(holder, name, { get: () => value, set() {}, configurable: false });
  Object.defineProperty(process, "stdout", { get: () => process.stderr });
  fix(globalThis, "assert", Object.freeze(assert));
  Object.freeze(assert.strict);
  fix(globalThis, "console", console);
  fix(console, "assert", (/** @type {unknown} */ holds, /** @type {unknown[]} */ ...words) => {
    if (holds || callers()[0] === "answer") return;
    end(describe(Object.assign(new OwnError(format(...words) || "console.assert failed"), { name: "AssertionError" })));
  });
  process.exit = (status) => {
    const isOwn = callers().includes("tests") && !callers().includes("answer");
    if (!isOwn) return end("the answer exited before the tests finished");
    return end(status || process.exitCode ? `the tests exited with ${status || process.exitCode}` : undefined);
  };
  process.on("uncaughtException", (error) => stage === "loading" || end(describe(error)));
  process.on("exit", () => conclude(process.exitCode));
}

// ── Running ──

/** As a script where it can be one, since much code is not strict; otherwise as a module. */
async function load(/** @type {string} */ name, /** @type {string} */ code) {
  let script;
  try {
    script = new vm.Script(`(async function () {${code}\n})`, { filename: `${name}.cjs` });
  } catch {} // It imports or exports.
  if (script && !/\bimport\(/.test(code)) return script.runInThisContext()();
  fs.writeFileSync(`${name}.mjs`, code);
  return import(`./${name}.mjs`);
}

/**
 * What the answer declares or exports. An example of its use that throws, after it, does not undo that.
 * @returns {Promise<Record<string, unknown>>}
 */
async function loadSolution() {
  const own = { exports: /** @type {Record<string, unknown>} */ ({}) };
  let peek = (/** @type {string} */ _) => undefined;
  const lend = (/** @type {typeof peek} */ given) => (peek = given);
  Object.assign(globalThis, {
    module: own,
    exports: own.exports,
    require: (/** @type {string} */ id) => require(id),
    __lend: lend,
  });
  const lending = job.solution.replace(
    /^(#!.*)?(\s*"use strict";)?/,
    '$2__lend((__name) => eval("({" + __name + "})")[__name]);',
  );
  const exported = await load("answer", lending).catch((error) => {
    loadingFault = `as the answer loaded, ${describe(error)}; then `;
  });
  const declared = job.names.flatMap((name) => {
    try {
      return peek(name) === Reflect.get(globalThis, name) ? [] : [[name, peek(name)]];
    } catch {
      return []; // It is no name of the answer's.
    }
  });
  const main = exported?.default ?? own.exports;
  const all = {
    [main?.name]: main,
    ...(typeof main === "object" && main),
    ...Object.fromEntries(declared),
    ...own.exports,
    ...exported,
  };
  const names = Object.fromEntries(
    Object.entries(all).filter(([name]) => !["undefined", ...KEPT_NAMES].includes(name)),
  );
  return { ...names, default: typeof main === "function" ? main : names };
}

async function main() {
  fs.rmSync("run.json");
  writeSync(1, "ready\n\n");
  guardTools();
  const names = await loadSolution();
  for (const name of job.names.filter((each) => each in names)) Reflect.set(globalThis, name, names[name]);
  Object.assign(globalThis, { __solution: names });
  const exports = Object.keys(names).map(
    (name, at) => `const _${at} = __solution[${JSON.stringify(name)}]; export { _${at} as ${JSON.stringify(name)} };`,
  );
  fs.writeFileSync("solution.mjs", exports.join("\n"));
  fs.writeFileSync("solution.cjs", "module.exports = __solution;");
  const tests = job.tests.replace(/(require\()?"\.\/solution(\.[cm]?[jt]s)?"/g, (_, call) =>
    call ? `${call}"./solution.cjs"` : '"./solution.mjs"',
  );
  if (/\b(async|then|setTimeout|setInterval)\b/.test(tests)) watchUnawaited();
  stage = "testing";
  await load("tests", tests);
  stage = "done";
  startTimer(() => pending.size === 0 && conclude(process.exitCode), GRACE_MS).unref();
}

main().catch((error) => end(describe(error)));
