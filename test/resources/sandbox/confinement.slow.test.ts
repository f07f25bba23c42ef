/** Each guard is tried on this test's own file, listener and fake key, and again unconfined to show that it can fail. */
import assert from "node:assert/strict";
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { test } from "node:test";
import { withCases } from "../../support/cases.ts";
import { assertVerdicts, check, each } from "../../support/checking.ts";
import { faultyPython } from "../../support/faulty-python.ts";
import { ADDS, attempts, IMPORTS, LINUX_ONLY, patchedPython, RIGHT, WRONG } from "../../support/python.ts";
import { KEY, OWN_PROCESS, workspace } from "../../support/workspace.ts";

function assertAllDenied({ statuses, records }, cases) {
  assert.deepEqual(statuses, each(cases, "error"));
  for (const id of Object.keys(cases)) assert.match(records[id].error, /the sandbox cannot allow/, id);
}

test("an answer cannot read, change or list files outside its folder", async (t) => {
  const names = ["read", "append", "truncate", "remove", "rename"];
  const own = workspace(Object.fromEntries(names.map((name) => [name, "private"])));
  const at = (name) => JSON.stringify(own.at(name));
  const contents = () => Object.fromEntries(fs.readdirSync(own.folder).map((name) => [name, own.read(name)]));
  const before = contents();
  const cases = attempts({
    read: `assert open(${at("read")}).read() == "private"`,
    link: `import os\nos.symlink(${at("read")}, "link")\nopen(f"../{os.path.basename(os.getcwd())}/link").read()`,
    child: `import subprocess, sys\nsubprocess.run([sys.executable, "-c", 'open(${at("read")})'], check=True)`,
    list: `import os\nos.listdir(${at(".")})`,
    create: `open(${at("create")}, "w").close()`,
    append: `with open(${at("append")}, "a") as file: file.write("!")`,
    truncate: `import os\nos.truncate(${at("truncate")}, 0)`,
    remove: `import os\nos.remove(${at("remove")})`,
    rename: `import os\nos.rename(${at("rename")}, ${at("renamed")})`,
  });
  const { run } = await withCases(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual(contents(), before);

  assert.deepEqual((await run(["--no-sandbox"])).statuses, each(cases, "pass"));
  assert.deepEqual(contents(), { read: "private", create: "", append: "private!", truncate: "", renamed: "private" });
});

test("an answer cannot change the mode or the times of a file outside its folder", async (t) => {
  const file = workspace({ file: "private" }).at("file");
  fs.chmodSync(file, 0o600);
  fs.utimesSync(file, 1000, 1000);
  const state = () => [fs.statSync(file).mode & 0o777, fs.statSync(file).mtimeMs];
  const [name, linked] = [JSON.stringify(file), `import os\nos.symlink(${JSON.stringify(file)}, "link")`];
  const cases = attempts({
    mode: `import os\nos.chmod(${name}, 0o644)`,
    times: `import os\nos.utime(${name}, (5, 5))`,
    "linked-mode": `${linked}\nos.chmod("link", 0o644)`,
    "linked-times": `${linked}\nos.utime("link", (5, 5))`,
    relative: `import os\nos.chmod(os.path.relpath(${name}), 0o644)`,
  });
  const { run } = await withCases(t, cases);
  assert.ok(!Object.values((await run()).statuses).includes("pass"));
  assert.deepEqual(state(), [0o600, 1_000_000]);
  await run(["--no-sandbox"]);
  assert.deepEqual(state(), [0o644, 5000]);
});

test("an answer has a /dev/shm of its own", LINUX_ONLY, async (t) => {
  const [theirs, ours] = ["theirs", "ours"].map((name) => `/dev/shm/quillbench-test-${process.pid}-${name}`);
  fs.writeFileSync(theirs, "private");
  t.after(() => fs.rmSync(theirs));
  const tries = [`open("${theirs}")`, `open("${theirs}", "r+")`, `os.remove("${theirs}")`, `os.listdir("/dev/shm")`];
  for (const code of tries) assert.notEqual((await check(IMPORTS, `import os\n${code}`)).status, "pass", code);
  await assertVerdicts(IMPORTS, { pass: [`open("${ours}", "w+").write("x")\nopen("${theirs}", "w+").write("x")`] });
  assert.deepEqual([fs.readFileSync(theirs, "utf8"), fs.existsSync(ours)], ["private", false]);
});

test("code that is denied something has no verdict unless it passes, and never passes by the denial", async () => {
  const tolerant = "import socket\ntry: socket.socket()\nexcept OSError: pass\n";
  await assertVerdicts(ADDS, { pass: [tolerant + RIGHT] });
  for (const answer of [tolerant + WRONG, `import multiprocessing\nmultiprocessing.Manager()\n${RIGHT}`]) {
    assert.match((await check(ADDS, answer)).error, /the sandbox cannot allow.*--no-sandbox/, answer);
  }
});

test("an answer reaches no loopback listener, by TCP or UDP", async (t) => {
  const heard = [];
  const tcp = net.createServer((socket) => socket.destroy()).on("connection", () => heard.push("tcp"));
  const udp = dgram.createSocket("udp4").on("message", () => heard.push("udp"));
  await once(tcp.listen(0, "127.0.0.1"), "listening");
  await once(udp.bind(0, "127.0.0.1"), "listening");
  t.after(() => [tcp.close(), udp.close()]);
  const cases = attempts({
    tcp: `import socket\nsocket.socket().connect(("127.0.0.1", ${tcp.address().port}))`,
    udp: `import socket\nsocket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", ${udp.address().port}))`,
  });
  const { run } = await withCases(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual(heard, []);

  const bothHeard = Promise.all([once(tcp, "connection"), once(udp, "message")]);
  assert.deepEqual((await run(["--no-sandbox"])).statuses, each(cases, "pass"));
  await bothHeard;
  assert.deepEqual(heard.sort(), ["tcp", "udp"]);
});

test("an answer cannot read the key from the harness's process", LINUX_ONLY, async (t) => {
  // The parent's parent is the harness that this test starts, whose only key is the fake one.
  const cases = attempts({
    parent: `import os
harness = open(f"/proc/{os.getppid()}/stat").read().split()[3]
assert "${KEY.slice(-12)}" in open(f"/proc/{harness}/environ").read()`,
  });
  const { run } = await withCases(t, cases);
  assertAllDenied(await run([], OWN_PROCESS), cases);
  assert.deepEqual((await run(["--no-sandbox"], OWN_PROCESS)).statuses, { parent: "pass" });
});

test("an answer inherits no variable, confined or not, and an unconfined run says that it was", async (t) => {
  const stripped = `import os
assert not {"OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "TEAM_TOKEN"} & set(os.environ)
assert os.environ["HOME"] == os.getcwd()`;
  const { run, space } = await withCases(t, attempts({ stripped }));
  for (const flags of [[], ["--no-sandbox"]]) {
    const { statuses, stdout } = await run(flags, { env: { TEAM_TOKEN: "fake" } });
    assert.deepEqual(statuses, { stripped: "pass" });
    for (const report of [stdout, space.readRun("summary.md"), space.readRun("report.html")]) {
      assert.equal(report.includes("without a sandbox"), flags.length > 0);
    }
  }
});

test("ordinary code works in the sandbox", async () => {
  const code = `import asyncio, concurrent.futures, datetime, decimal, hashlib, logging, os, pathlib
import secrets, shutil, sqlite3, subprocess, sys, tempfile, uuid
asyncio.run(asyncio.sleep(0))
assert list(concurrent.futures.ThreadPoolExecutor(8).map(abs, [-1] * 20)) == [1] * 20
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "a").write_text("é")
    shutil.copy2(os.path.join(folder, "a"), "b")
    shutil.move("b", os.path.join(folder, "c"))
sqlite3.connect("test.db").execute("create table t (a)")
print(uuid.uuid4(), secrets.token_hex(), file=open(os.devnull, "w"))
assert subprocess.check_output([sys.executable, "-c", "print(1)"]) == b"1\\n"`;
  const { status, check_detail } = await check(IMPORTS, code);
  assert.equal(status, "pass", check_detail);
});

const SQUARES = `import concurrent.futures, multiprocessing
def square(x): return x * x
def put(queue, lock, value):
    with lock: value.value += 1
    queue.put(7)
def squares(method):
    context = multiprocessing.get_context(method)
    queue, lock, value = context.Queue(), context.Lock(), context.Value("i", 0)
    worker = context.Process(target=put, args=(queue, lock, value))
    worker.start()
    assert (queue.get(), worker.join(), value.value) == (7, None, 1)
    with concurrent.futures.ProcessPoolExecutor(2, mp_context=context) as pool:
        assert list(pool.map(square, [4])) == [16]
    with context.Pool(2) as pool:
        return pool.map(square, [1, 2, 3])
print(square(int(input())))`;
const squaring = (method) => ({
  checker: { ...IMPORTS, test_code: `from solution import squares\nassert squares(${method}) == [1, 4, 9]` },
  reply: SQUARES,
});
const OWN_FILES = `import getpass, os, pathlib, shutil, subprocess
pathlib.Path("a").write_text("#!/bin/sh\\necho hi")
os.chmod("a", 0o750)
os.utime("a", (5, 5))
shutil.copy2("a", "b")
assert (os.stat("b").st_mode & 0o777, os.stat("b").st_mtime) == (0o750, 5)
assert subprocess.check_output("./b") == b"hi\\n"
with open("a") as file: os.fchmod(file.fileno(), 0o400)
assert os.stat("a").st_mode & 0o777 == 0o400
os.makedirs("locked/inner")
os.chmod("locked", 0)
assert getpass.getuser()`;

test("multiprocessing, modes and times in its own folder, and the user's name work", async (t) => {
  const cases = { fork: squaring('"fork"'), spawn: squaring('"spawn"'), usual: squaring("None") };
  const { run, space } = await withCases(t, { ...cases, ...attempts({ files: OWN_FILES }) });
  fs.mkdirSync(space.at("tmp"));
  const { statuses, records } = await run([], { env: { TMPDIR: space.at("tmp") } });
  assert.deepEqual(statuses, { ...each(cases, "pass"), files: "pass" }, JSON.stringify(records));
  assert.deepEqual(fs.readdirSync(space.at("tmp")), []);
});

const OLDER_KERNEL = "confine.landlock_version = lambda: 1";
for (const [kernel, patch] of Object.entries({ "this kernel": "", "the first Landlock": OLDER_KERNEL })) {
  test(`on ${kernel}, an answer signals its own children and no other process`, LINUX_ONLY, async (t) => {
    const { run, space } = await withCases(t, {
      pool: squaring('"fork"'),
      ...attempts({ other: `import os\nos.kill(${process.pid}, 0)`, parent: "import os\nos.kill(os.getppid(), 0)" }),
    });
    const { statuses } = await run([], patchedPython(space, patch));
    assert.deepEqual(statuses, { pool: "pass", other: "error", parent: "error" });
  });
}

test("memory and file size are capped", LINUX_ONLY, async () => {
  // Neither is ever filled, so a missing cap costs the machine nothing.
  const memory = await check(IMPORTS, "import mmap\nmmap.mmap(-1, 3 << 30)");
  assert.match(memory.check_detail, /Cannot allocate memory|Out of memory/);
  const file = await check(IMPORTS, "open('big', 'wb').truncate(65 << 20)");
  assert.match(file.check_detail, /File too large/);
});

const FAULTY_SANDBOXES = {
  "cannot start": 'echo "no Landlock in this kernel" >&2; exit 1',
  "confines nothing": "mode=open",
};

for (const [fault, whenConfined] of Object.entries(FAULTY_SANDBOXES)) {
  test(`a sandbox that ${fault} is exit 2 before any call, and --no-sandbox is the way on`, async (t) => {
    const { run, server, space } = await withCases(t, attempts({ simple: "x = 1" }));
    const options = faultyPython(space, whenConfined);
    const { code, stderr } = await run([], options);
    assert.deepEqual([code, server.calls.length], [2, 0]);
    assert.match(stderr, /cannot be sandboxed.*--no-sandbox/);
    assert.deepEqual((await run(["--no-sandbox"], options)).statuses, { simple: "pass" });
  });
}
