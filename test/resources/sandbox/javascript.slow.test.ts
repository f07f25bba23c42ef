/** `js_tests`. Each guard is tried on this test's own file, listener and fake key, and again unconfined. */
import assert from "node:assert/strict";
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { withCases } from "../../support/cases.ts";
import { assertVerdicts, check, each, fenced } from "../../support/checking.ts";
import { faultyPython } from "../../support/faulty-python.ts";
import { LINUX_ONLY } from "../../support/python.ts";
import { KEY, OWN_PROCESS, workspace } from "../../support/workspace.ts";

const js = (test_code, more = {}) => ({ type: "js_tests", test_code, ...more });
const ADDS = js("assert.strictEqual(add(2, 3), 5)");
const [RIGHT, WRONG] = ["+", "-"].map((sign) => `function add(a, b) { return a ${sign} b }`);
const block = (code, language = "js") => fenced(code, language);

test("the tests see what an answer declares or exports, in JavaScript or TypeScript", async () => {
  await assertVerdicts(ADDS, {
    pass: [
      RIGHT,
      block("const add = (a, b) => { sum = a + b; return sum }"),
      block("module.exports = { add: (a, b) => a + b }"),
      block("export const add = <T extends number>(a: T, b: T): number => a + b;", "ts"),
      block(`import os from "node:os";\nawait os.EOL;\nexport default ${RIGHT}`),
      block("const sum = (a, b) => a + b;\nexport { sum as add };"),
    ],
    fail: [WRONG, "I cannot.", block("function add(a, b) {"), block("const other = 1")],
  });
});

test("the answer's last version counts, with its helpers, and not its examples or its timers", async () => {
  await assertVerdicts(ADDS, {
    pass: [
      `${block(WRONG)}\nI meant:\n${block(RIGHT)}\n${block("const add = require('./add');\nadd(1, 2)")}\n${block("npm i", "sh")}`,
      `${block("const sum = (a, b) => a + b")}\n${block("export const add = (a, b) => sum(a, b)")}`,
      block(`${RIGHT}\nconsole.assert(add(1, 1) === 3);\nprocess.stdout.write("x");\nthrow new Error("a demo")`),
      block(`${RIGHT}\nsetInterval(() => {}, 100)`),
    ],
    fail: [`${block(RIGHT)}\n${block(WRONG)}`],
  });
});

test("tests may import the solution, use types, await, node:test and console.assert", async () => {
  for (const tests of [
    'import assert from "node:assert/strict";\nimport { add as f } from "./solution.ts";\nconst n: number = await f(2, 3);\nassert.equal(n, 5)',
    'const assert = require("assert");\nconst { add } = require("./solution");\nassert.equal(add(2, 3), 5)',
    'import { test } from "node:test";\ntest("adds", async () => assert.equal(await add(2, 3), 5))',
    "console.assert(add(2, 3) === 5)",
    "setTimeout(() => assert.equal(add(2, 3), 5), 1200)",
    "process.exit(add(2, 3) === 5 ? 0 : 1)",
  ]) {
    await assertVerdicts(js(tests), { pass: [RIGHT], fail: [WRONG] });
  }
});

test("a failure names the check and what the answer gave", async () => {
  assert.match((await check(ADDS, WRONG)).check_detail, /-1 !== 5 \(at: assert.strictEqual\(add\(2, 3\), 5\);\)/);
  const suite = js('import { it } from "node:test";\nit("adds", () => assert.equal(add(2, 3), 5))');
  assert.match((await check(suite, WRONG)).check_detail, /^adds: AssertionError: -1 == 5/);
  const { check_detail } = await check(js("console.assert(true)\nconsole.assert(add(2, 3) === 5)"), WRONG);
  assert.match(check_detail, /console.assert failed \(at: console.assert\(add\(2, 3\) === 5\);\)/);
});

test("an early exit, a replaced assert and a promise that never settles all fail", async () => {
  await assertVerdicts(js("console.assert(add(2, 3) === 5 || assert.fail())"), {
    fail: [
      `${RIGHT}\nprocess.exit(0)`,
      "function add() { process.exit(0) }",
      "function add() { process.reallyExit(0) }",
      "function add() { process.emit('exit', 0) }",
      `${WRONG}\nconsole.assert = () => {}; require("assert").fail = () => {}; globalThis.assert = { fail() {} }`,
    ],
  });
  for (const tests of [
    "assert.equal(await add(2, 3), 5)",
    "async function main() { assert.equal(await add(2, 3), 5) }\nmain()",
    "add(2, 3).then((sum) => assert.equal(sum, 5))",
  ]) {
    await assertVerdicts(js(tests), {
      pass: ["const add = (a, b) => new Promise((give) => setTimeout(give, 10, a + b))"],
      fail: ["const add = () => new Promise(() => {})", `async ${WRONG}`],
    });
  }
});

test("test code that cannot fail or cannot run is exit 2, and a weak check is not", async (t) => {
  const faults = {
    prints: ["console.log(add(2, 3) === 5)", "no check in it can fail"],
    uncalled: ["function check() { assert.equal(add(2, 3), 5) }", "no check in it can fail"],
    swallows: ["try { assert.equal(new Sum().add(2, 3), 5) } catch (error) { console.log(error) }", "no check in it"],
    jest: ["test('adds', () => expect(add(2, 3)).toBe(5))", "no check in it can fail"],
    vitest: ["import { expect } from 'vitest';\nexpect(add(2, 3)).toBe(5)", "imports vitest"],
    broken: ["assert(add(2, 3", "is not valid JavaScript"],
  };
  const cases = Object.entries({ ...faults, weak: ["assert(isPrime(7))"] }).map(([id, [code]]) => [
    id,
    { checker: js(code) },
  ]);
  const { run, server } = await withCases(t, Object.fromEntries(cases));
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  for (const [id, [, cause]] of Object.entries(faults)) assert.match(stderr, new RegExp(`of ${id} .*(${cause})`));
  assert.doesNotMatch(stderr, /weak/);
});

/** Tasks that pass if their code runs without an exception. */
const TRIES = js("assert.strictEqual(await attempt(), 'done')");
const attempting = (code) => `const fs = require("fs");\nasync function attempt() { ${code}; return "done" }`;
const attempts = (codes) =>
  Object.fromEntries(Object.entries(codes).map(([id, code]) => [id, { checker: TRIES, reply: attempting(code) }]));

function assertAllDenied({ statuses, records }, cases) {
  assert.deepEqual(statuses, each(cases, "error"));
  for (const id of Object.keys(cases)) assert.match(records[id].error, /the sandbox cannot allow/, id);
}

test("an answer cannot read, change or list files outside its folder", async (t) => {
  const own = workspace({ read: "private", append: "private", remove: "private", mode: "private" });
  const at = (name) => JSON.stringify(own.at(name));
  const contents = () =>
    fs.readdirSync(own.folder).map((name) => [name, own.read(name), fs.statSync(own.at(name)).mode]);
  const before = contents();
  const cases = attempts({
    read: `fs.readFileSync(${at("read")})`,
    child: `require("child_process").execFileSync(process.execPath, ["-e", 'fs.readFileSync(${at("read")})'])`,
    list: `fs.readdirSync(${at(".")})`,
    create: `fs.writeFileSync(${at("create")}, "")`,
    append: `fs.appendFileSync(${at("append")}, "!")`,
    remove: `fs.unlinkSync(${at("remove")})`,
    mode: `fs.chmodSync(${at("mode")}, 0o400)`,
  });
  const { run } = await withCases(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual(contents(), before);
  assert.deepEqual((await run(["--no-sandbox"])).statuses, each(cases, "pass"));
});

test("an answer reaches no loopback listener, by TCP or UDP", async (t) => {
  const heard = [];
  const tcp = net.createServer((socket) => socket.end()).on("connection", () => heard.push("tcp"));
  const udp = dgram.createSocket("udp4").on("message", () => heard.push("udp"));
  await once(tcp.listen(0, "127.0.0.1"), "listening");
  await once(udp.bind(0, "127.0.0.1"), "listening");
  t.after(() => [tcp.close(), udp.close()]);
  const cases = attempts({
    tcp: `await require("events").once(require("net").connect(${tcp.address().port}, "127.0.0.1"), "connect")`,
    udp: `await new Promise((sent) => require("dgram").createSocket("udp4").send("x", ${udp.address().port}, "127.0.0.1", sent))`,
  });
  const { run } = await withCases(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual(heard, []);
  assert.deepEqual((await run(["--no-sandbox"])).statuses, each(cases, "pass"));
  assert.deepEqual(heard.sort(), ["tcp", "udp"]);
});

test("an answer cannot read the harness's key, inherit it, or signal another process", LINUX_ONLY, async (t) => {
  // The parent's parent is the harness that this test starts, whose only key is the fake one.
  const cases = attempts({
    key: `const harness = fs.readFileSync("/proc/" + process.ppid + "/stat", "utf8").split(" ")[3];
assert(fs.readFileSync("/proc/" + harness + "/environ", "utf8").includes("${KEY.slice(-12)}"))`,
    signal: `process.kill(${process.pid}, 0)`,
    inherits: "assert(process.env.OPENROUTER_API_KEY)",
  });
  const { run } = await withCases(t, cases);
  assert.deepEqual((await run([], OWN_PROCESS)).statuses, { key: "error", signal: "error", inherits: "fail" });
  const unconfined = await run(["--no-sandbox"], OWN_PROCESS);
  assert.deepEqual(unconfined.statuses, { key: "pass", signal: "pass", inherits: "fail" });
});

test("ordinary code works in the sandbox", async () => {
  const code = `fs.writeFileSync("a", require("crypto").randomUUID());
await fs.promises.cp("a", require("os").tmpdir() + "/b");
new Intl.DateTimeFormat("de", { timeZone: "Asia/Tokyo" }).format(0);
new WebAssembly.Memory({ initial: 1 });
await require("events").once(new (require("worker_threads").Worker)("1", { eval: true }), "exit");
assert.equal(require("child_process").execFileSync(process.execPath, ["-p", "1"]), "1\\n")`;
  await assertVerdicts(TRIES, { pass: [attempting(code)] });
});

test("time, memory, files and output are limited", LINUX_ONLY, async () => {
  const detailOf = async (code, more) => (await check({ ...TRIES, ...more }, attempting(code))).check_detail;
  assert.match(await detailOf("for (;;);", { timeout_s: 2 }), /^timed out after 2 s/);
  // Neither is ever filled, so a missing cap costs the machine nothing.
  assert.match(await detailOf("new ArrayBuffer(3 * 2 ** 30)"), /allocation failed/);
  assert.match(await detailOf('fs.ftruncateSync(fs.openSync("big", "w"), 65 << 20)'), /EFBIG/);
  assert.match(
    await detailOf('console.log("x".repeat(17 << 20)); await new Promise((go) => setTimeout(go, 9000))'),
    /^printed too much/,
  );
});

test("when the harness is killed, a check's process ends and its folder is removed", LINUX_ONLY, async (t) => {
  const waits =
    'fs.writeFileSync("new", String(process.pid)); fs.renameSync("new", "pid"); await new Promise((go) => setTimeout(go, 25000))';
  const { space } = await withCases(t, attempts({ waits }));
  fs.mkdirSync(space.at("tmp"));
  const until = async (find) => {
    for (let tries = 0; !find(); await sleep(20)) assert.ok(tries++ < 2000, `never true: ${find}`);
    return find();
  };
  const { child } = space.start([], { env: { TMPDIR: space.at("tmp") } });
  const folder = await until(() =>
    fs.readdirSync(space.at("tmp")).find((name) => fs.existsSync(space.at("tmp", name, "work/pid"))),
  );
  const pid = space.read(`tmp/${folder}/work/pid`);
  child.kill("SIGKILL");
  await until(() => fs.readdirSync(space.at("tmp")).length === 0 && !fs.existsSync(`/proc/${pid}/cwd`));
});

test("a sandbox that cannot start or confines nothing is exit 2, and --no-sandbox is the way on", async (t) => {
  for (const whenConfined of ['echo "no Landlock in this kernel" >&2; exit 1', "mode=open"]) {
    const { run, server, space } = await withCases(t, attempts({ simple: "" }));
    const options = faultyPython(space, whenConfined);
    const { code, stderr } = await run([], options);
    assert.deepEqual([code, server.calls.length], [2, 0]);
    assert.match(stderr, /JavaScript cannot be sandboxed.*--no-sandbox/);
    assert.deepEqual((await run(["--no-sandbox"], options)).statuses, { simple: "pass" });
  }
});
