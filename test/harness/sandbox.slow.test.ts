/** Each guard is tried on this test's own file, listener and fake key, and again unconfined to show that it can fail. */
import assert from "node:assert/strict";
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { test } from "node:test";
import { check, each, scripted } from "../support/checking.ts";
import { KEY, workspace } from "../support/workspace.ts";

const IMPORTS = { type: "python_tests", test_code: "import solution" };
const LINUX_ONLY = { skip: process.platform !== "linux" };

/** Tasks that pass if their code runs without an exception. */
const attempts = (codes) =>
  Object.fromEntries(Object.entries(codes).map(([id, reply]) => [id, { checker: IMPORTS, reply }]));

function assertAllDenied({ statuses, records }, cases) {
  assert.deepEqual(statuses, each(cases, "fail"));
  for (const id of Object.keys(cases)) assert.match(records[id].check_detail, /PermissionError/, id);
}

test("an answer cannot read, change or list files outside its folder", async (t) => {
  const names = ["read", "append", "truncate", "remove", "rename"];
  const own = workspace(Object.fromEntries(names.map((name) => [name, "private"])));
  const at = (name) => JSON.stringify(own.at(name));
  const contents = () => Object.fromEntries(fs.readdirSync(own.folder).map((name) => [name, own.read(name)]));
  const before = contents();
  const cases = attempts({
    read: `assert open(${at("read")}).read() == "private"`,
    link: `import os\nos.symlink(${at("read")}, "link")\nopen("link").read()`,
    child: `import subprocess, sys\nsubprocess.run([sys.executable, "-c", 'open(${at("read")})'], check=True)`,
    list: `import os\nos.listdir(${at(".")})`,
    create: `open(${at("create")}, "w").close()`,
    append: `with open(${at("append")}, "a") as file: file.write("!")`,
    truncate: `import os\nos.truncate(${at("truncate")}, 0)`,
    remove: `import os\nos.remove(${at("remove")})`,
    rename: `import os\nos.rename(${at("rename")}, ${at("renamed")})`,
  });
  const { run } = await scripted(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual(contents(), before);

  assert.deepEqual((await run(["--no-sandbox"])).statuses, each(cases, "pass"));
  assert.deepEqual(contents(), { read: "private", create: "", append: "private!", truncate: "", renamed: "private" });
});

test("an answer cannot change the mode of a file outside its folder", async (t) => {
  const file = workspace({ file: "private" }).at("file");
  fs.chmodSync(file, 0o600);
  const { run } = await scripted(t, attempts({ mode: `import os\nos.chmod(${JSON.stringify(file)}, 0o644)` }));
  await run();
  assert.equal(fs.statSync(file).mode & 0o777, 0o600);
  await run(["--no-sandbox"]);
  assert.equal(fs.statSync(file).mode & 0o777, 0o644);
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
  const { run } = await scripted(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual(heard, []);

  const bothHeard = Promise.all([once(tcp, "connection"), once(udp, "message")]);
  assert.deepEqual((await run(["--no-sandbox"])).statuses, each(cases, "pass"));
  await bothHeard;
  assert.deepEqual(heard.sort(), ["tcp", "udp"]);
});

test("an answer cannot read the key from the harness's process", LINUX_ONLY, async (t) => {
  // The parent is the harness that this test starts, whose only key is the fake one.
  const cases = attempts({
    parent: `import os\nassert "${KEY.slice(-12)}" in open(f"/proc/{os.getppid()}/environ").read()`,
  });
  const { run } = await scripted(t, cases);
  assertAllDenied(await run(), cases);
  assert.deepEqual((await run(["--no-sandbox"])).statuses, { parent: "pass" });
});

test("an answer inherits no variable, confined or not, and an unconfined run says that it was", async (t) => {
  const stripped = `import os
assert not {"OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "TEAM_TOKEN"} & set(os.environ)
assert os.environ["HOME"] == os.getcwd()`;
  const { run, space } = await scripted(t, attempts({ stripped }));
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
    const { run, server, space } = await scripted(t, attempts({ simple: "x = 1" }));
    const script = `#!/bin/sh
[ "$2" = -c ] && echo "$0" && exit
mode=$6
if [ "$mode" = confined ]; then ${whenConfined}; fi
PATH='${process.env.PATH}' HOME='${process.env.HOME}'
exec '${process.env.QUILLBENCH_PYTHON || "python3"}' "$1" "$2" "$3" "$4" "$5" "$mode" "$7"`;
    fs.writeFileSync(space.at("python"), script, { mode: 0o755 });
    const options = { env: { QUILLBENCH_PYTHON: space.at("python") } };
    const { code, stderr } = await run([], options);
    assert.deepEqual([code, server.calls.length], [2, 0]);
    assert.match(stderr, /cannot be sandboxed.*--no-sandbox/);
    assert.deepEqual((await run(["--no-sandbox"], options)).statuses, { simple: "pass" });
  });
}
