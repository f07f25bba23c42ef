/** A check's time, processes and disk, whatever happens to the harness. Every answer here limits itself too. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { withCases } from "../../support/cases.ts";
import { check } from "../../support/checking.ts";
import { IMPORTS, LINUX_ONLY, python } from "../../support/python.ts";

async function until(find) {
  for (let tries = 0; tries < 1500; tries++) {
    const found = find();
    if (found) return found;
    await sleep(20);
  }
  assert.fail(`never true: ${find}`);
}

const isRunning = (pid) =>
  execFileSync("ps", ["-A", "-o", "pid=", "-o", "stat="], { encoding: "utf8" }).match(`(^|\n) *${pid} +[^Z ]`);

/** Starts a run whose answer forks, and waits for a file named "go". Resolves once the answer runs. */
async function startWaiting(t, timeout_s) {
  const reply = `import os, time
child = os.fork()
if child:
    with open("new", "w") as file: print(os.getppid(), os.getpid(), child, file=file)
    os.rename("new", "pids")
else:
    try: os.setsid()
    except OSError: pass
for _ in range(3000):
    if os.path.exists("go"): break
    time.sleep(0.02)`;
  const { space } = await withCases(t, { waits: { checker: python("import solution", { timeout_s }), reply } });
  fs.mkdirSync(space.at("tmp"));
  const { child, ended } = space.start([], { env: { TMPDIR: space.at("tmp") } });
  const folders = () => fs.readdirSync(space.at("tmp"));
  const folder = await until(() => folders().find((name) => fs.existsSync(space.at("tmp", name, "work/pids"))));
  const pids = space.read(`tmp/${folder}/work/pids`).split(" ").map(Number);
  return { space, harness: child, ended, pids, folders, go: () => space.write({ [`tmp/${folder}/work/go`]: "" }) };
}

test("when the harness is killed, a check's processes end and its folder is removed", LINUX_ONLY, async (t) => {
  const { harness, pids, folders } = await startWaiting(t, 60);
  harness.kill("SIGKILL");
  await until(() => !pids.some(isRunning));
  assert.deepEqual(folders(), []);
});

test("when sandbox.py is killed, the same holds and the trial is an error", LINUX_ONLY, async (t) => {
  const { space, ended, pids, folders } = await startWaiting(t, 60);
  process.kill(pids[0], "SIGKILL");
  await ended;
  await until(() => !pids.some(isRunning));
  assert.deepEqual([folders(), space.records()[0].status], [[], "error"]);
});

test("a pause of everything, longer than timeout_s, does not fail right code", LINUX_ONLY, async (t) => {
  const { space, harness, ended, pids, go } = await startWaiting(t, 2);
  for (const pid of [harness.pid, ...pids]) process.kill(pid, "SIGSTOP");
  await sleep(2200);
  for (const pid of [harness.pid, ...pids]) process.kill(pid, "SIGCONT");
  await sleep(100);
  go();
  await ended;
  assert.equal(space.records()[0].status, "pass");
});

test("the number of processes is limited", async () => {
  const forks = `import os, time
for _ in range(${120 + os.cpus().length}):
    if os.fork() == 0:
        time.sleep(20)
        os._exit(0)`;
  assert.match((await check(IMPORTS, forks)).check_detail, /^started too many processes/);
});

test("the size of all files is limited, named or not", LINUX_ONLY, async () => {
  // The files are empty space, so a missing limit costs the machine nothing.
  for (const file of ["open(str(n), 'w')", "tempfile.TemporaryFile()", "open(f'/dev/shm/quillbench-{n}', 'w+')"]) {
    const code = `import tempfile, time
files = [${file} for n in range(5)]
for file in files: file.truncate(60 << 20)
time.sleep(20)`;
    assert.match((await check(IMPORTS, code)).check_detail, /^wrote more than 256 MB/, file);
  }
});
