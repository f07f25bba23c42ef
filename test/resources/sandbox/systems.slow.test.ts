/** Systems other than this one, as far as a patched Python can stand in for them. */
import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import { test } from "node:test";
import { withCases } from "../../support/cases.ts";
import { ADDS, attempts, LINUX_ONLY, patchedPython, RIGHT, WRONG } from "../../support/python.ts";

const SUMS = { right: { checker: ADDS, reply: RIGHT }, wrong: { checker: ADDS, reply: WRONG } };
const VERDICTS = { right: "pass", wrong: "fail" };
const deny = (...names) => `import resource, subprocess
def denied(*arguments, **options): raise PermissionError(1, "Operation not permitted")
${names.join(" = ")} = denied`;

const SYSTEMS = {
  "nice and setrlimit are denied": deny("os.nice", "resource.setrlimit"),
  "other processes cannot be looked at or signalled": deny("usage.list_group", "os.killpg", "os.pread"),
  "there can be no broker": `restrict = confine.restrict_system_calls
confine.restrict_system_calls = lambda version, has_broker: os.close(-1) if has_broker else restrict(version, False)`,
};

for (const [system, patch] of Object.entries(SYSTEMS)) {
  test(`checks work, and sockets stay closed, where ${system}`, LINUX_ONLY, async (t) => {
    const others = attempts({
      copy: "import shutil\nshutil.copy2('solution.py', 'copy')",
      socket: "import socket\nsocket.socket()",
    });
    const { run, space } = await withCases(t, { ...SUMS, ...others });
    const { statuses, stderr } = await run([], patchedPython(space, patch));
    assert.deepEqual(statuses, { ...VERDICTS, copy: "pass", socket: "error" }, stderr);
  });
}

test("the macOS path starts Python under a profile, and holds it to its limits", LINUX_ONLY, async (t) => {
  const forks = `import os, time\nfor _ in range(${120 + os.cpus().length}): os.fork() or (time.sleep(20), os._exit(0))`;
  const { run, space } = await withCases(t, { ...SUMS, ...attempts({ forks }) });
  // In place of sandbox-exec: keeps the profile, and confines with Landlock once the parts are imported.
  const standIn = `import os, sys
sys.path.insert(0, os.path.dirname(sys.argv[-2]))
from sandboxing import confine, runner
open(${JSON.stringify(space.at("profile"))}, "w").write(sys.argv[2])
assert sys.argv[1] == "-p" and sys.argv[-1] == "inside"
${deny("os.nice", "resource.setrlimit")}
confine.libc("prctl", confine.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
confine.restrict_files(confine.landlock_version(), sys.executable)
runner.run_job()`;
  space.write({ "stand-in.py": standIn });
  fs.writeFileSync(space.at("sandbox-exec"), `#!/bin/sh\nexec "$3" -B '${space.at("stand-in.py")}' "$@"`, {
    mode: 0o755,
  });
  const patch = `import subprocess\nsys.platform = "darwin"\nconfine.SANDBOX_EXEC = "${space.at("sandbox-exec")}"`;
  const { statuses, records, stderr } = await run([], patchedPython(space, patch));
  assert.deepEqual(statuses, { ...VERDICTS, forks: "fail" }, stderr);
  assert.match(records.forks.check_detail, /too many processes/);

  const profile = space.read("profile");
  assert.equal(profile.split("(").length, profile.split(")").length);
  const needs = ["system-sched", "ipc-posix-sem", "opendirectoryd", "/usr/local/Cellar", "/opt/local/lib"];
  for (const need of needs) assert.ok(profile.includes(need), need);
  assert.doesNotMatch(profile, /network/);
});
