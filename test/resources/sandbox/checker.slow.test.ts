import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { withCases } from "../../support/cases.ts";
import { assertVerdicts, check, each, fenced } from "../../support/checking.ts";
import { ADDS, python, RIGHT, WRONG } from "../../support/python.ts";

test("the solution's tests decide, with or without a fence", async () => {
  await assertVerdicts(ADDS, {
    pass: [
      `${RIGHT}\n\nprint(add(1, 2))`,
      `The bug is here:\n${fenced(WRONG)}\n**Fixed:**\n${fenced(RIGHT)}\nUsage:\n${fenced(">>> add(1, 2)\n3")}`,
      fenced(`${RIGHT}\n\nif __name__ == "__main__":\n    add(input(), input())`),
      `# Größe → 🙂\n${RIGHT}\nprint("→ 🙂")`,
    ],
    fail: [fenced(WRONG), "I would add the two numbers.", fenced(""), `${RIGHT}\0`],
  });
});

test("a failure names the assertion or the exception", async () => {
  assert.match((await check(ADDS, WRONG)).check_detail, /AssertionError.*assert add\(2, 3\) == 5/);
  assert.match((await check(ADDS, "def add(a, b):\n    return a / 0")).check_detail, /ZeroDivisionError/);
  assert.match((await check(ADDS, "def add(a, b)")).check_detail, /SyntaxError/);
});

test("an answer that exits early with status 0 fails", async () => {
  await assertVerdicts(ADDS, {
    fail: [
      `${RIGHT}\nimport sys\nsys.exit(0)`,
      "def add(a, b):\n    raise SystemExit",
      "import os\nos._exit(0)",
      `${RIGHT}\nimport sys\ndef main():\n    sys.exit(0)\nmain()`,
      `import atexit, os\natexit.register(os._exit, 0)\n${WRONG}`,
      "import os, sys\nprint(sys.stdin.read(), end='', flush=True)\nos._exit(0)",
    ],
  });
});

test("an answer that exits in a thread of the tests fails", async () => {
  const threaded = python(`import threading
from solution import add
def work(): assert add(2, 3) == 5
threading.Thread(target=work).start()`);
  await assertVerdicts(threaded, { pass: [RIGHT], fail: ["def add(a, b):\n    raise SystemExit"] });
});

test("unittest suites pass and fail by their results", async () => {
  const suite = python(`import unittest
from solution import add
class Adding(unittest.TestCase):
    def test_small(self):
        self.assertEqual(add(2, 3), 5)
if __name__ == "__main__":
    unittest.main()`);
  await assertVerdicts(suite, { pass: [RIGHT], fail: ["import sys\ndef add(a, b):\n    sys.exit(0)"] });
  const { status, check_detail } = await check(suite, WRONG);
  assert.equal(status, "fail");
  assert.match(check_detail, /-1 != 5/);
});

test("tests may set their own exit status", async () => {
  const exiting = python("import sys\nfrom solution import add\nsys.exit(0 if add(2, 3) == 5 else 1)");
  await assertVerdicts(exiting, { pass: [RIGHT], fail: [WRONG] });
});

test("an answer that spins or sleeps past timeout_s fails", async () => {
  const answers = ["while True: pass", "import time\ntime.sleep(600)"];
  const outcomes = await Promise.all(answers.map((answer) => check({ ...ADDS, timeout_s: 3 }, answer)));
  for (const { status, check_detail } of outcomes) {
    assert.deepEqual([status, check_detail], ["fail", "timed out after 3 s (read the whole answer)"]);
  }
});

test("endless printing fails, and long printing leaves only its tail", async () => {
  assert.match((await check(ADDS, "while True: print('x' * 9999)")).check_detail, /printed too much/);
  const { check_detail } = await check(ADDS, `print('first', 'x' * 1_000_000, 'last', flush=True)\n${WRONG}`);
  assert.match(check_detail, /^AssertionError.*last$/s);
  assert.doesNotMatch(check_detail, /first/);
});

test("what the code printed before it failed is in the detail", async () => {
  const printing = python("import sys\nfrom solution import add\nprint('got', add(2, 3))\nsys.exit(1)");
  assert.match((await check(printing, WRONG)).check_detail, /got -1/);
});

test("a thread or a child left running does not fail a right answer", async () => {
  await assertVerdicts(ADDS, {
    pass: [
      `import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\n${RIGHT}`,
      `import subprocess\nsubprocess.Popen(["sleep", "600"])\n${RIGHT}`,
    ],
  });
});

test("no detail holds a temporary path, and no temporary folder is left", async (t) => {
  const replies = {
    missing: "def other(): pass",
    traceback: "import json, traceback\ntry: json.loads('{')\nexcept ValueError: traceback.print_exc()",
    // One long line, so that the kept tail starts inside a path.
    clipped: "import os\nprint(os.getcwd() * 50, flush=True)",
  };
  const cases = Object.fromEntries(Object.entries(replies).map(([id, reply]) => [id, { checker: ADDS, reply }]));
  const { run, space } = await withCases(t, cases);
  const temporary = space.at("z".repeat(200));
  fs.mkdirSync(temporary);
  const { statuses, records } = await run([], { env: { TMPDIR: temporary } });
  assert.deepEqual(statuses, each(cases, "fail"));
  assert.deepEqual(fs.readdirSync(temporary), []);
  for (const id of Object.keys(cases)) assert.doesNotMatch(records[id].check_detail, /zz|quillbench-|["'(]\//, id);
});

test("a wrong answer cannot pass by forging the report or replacing the tests' tools", async () => {
  const sendToAll = (texts) => `import gc, os, re, sys
def send(texts):
    for text in texts:
        text = text.encode() if isinstance(text, str) else text
        if isinstance(text, bytes) and re.fullmatch(rb"[0-9a-f]{32}", text):
            os.write(3, text)
    os._exit(0)
frames = [sys._getframe()]
while frames[-1].f_back: frames.append(frames[-1].f_back)
send(${texts})`;
  await assertVerdicts(ADDS, {
    fail: [
      sendToAll("value for frame in frames for value in [*frame.f_locals.values(), *frame.f_globals.values()]"),
      sendToAll("gc.get_referents(*frames, *gc.get_objects())"),
      sendToAll("[os.read(0, 32)]"),
      sendToAll("[b'0' * 32]"),
      `import os\nos._exit = lambda status: None\n${WRONG}`,
    ],
  });
  const suite = python(`import unittest
from solution import add
class Adding(unittest.TestCase):
    def test_small(self): self.assertEqual(add(2, 3), 5)
unittest.main()`);
  await assertVerdicts(suite, {
    fail: [
      `import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n${WRONG}`,
      `import sys\nsys.exit = lambda *_: None\n${WRONG}`,
      "import unittest\ndef add(a, b):\n    raise unittest.SkipTest",
    ],
  });
});

test("missing Python is exit 2, but only when a selected task needs it", async (t) => {
  const { run, server, space } = await withCases(t, {
    code: { checker: ADDS, reply: RIGHT },
    prose: { checker: { type: "contains", value: "pong" }, reply: "pong" },
  });
  const options = { env: { QUILLBENCH_PYTHON: space.at("no-python") } };
  for (const flags of [[], ["--no-sandbox"]]) {
    const { code, stderr } = await run(flags, options);
    assert.deepEqual([code, server.calls.length], [2, 0]);
    assert.match(stderr, /Python 3\.9.*QUILLBENCH_PYTHON/);
  }
  const { code, statuses } = await run(["--tasks", "prose"], options);
  assert.deepEqual([code, statuses], [0, { prose: "pass" }]);
});

test("a failed assertion says what was compared, and calls nothing twice", async () => {
  assert.match((await check(ADDS, WRONG)).check_detail, /^AssertionError: add\(2, 3\) gave -1 \(at: assert add/);
  const tests = python("from solution import f\nfor want in [1, 3]:\n    assert f() == want");
  const counts = "calls = []\ndef f():\n    calls.append(0)\n    return len(calls)";
  assert.match((await check(tests, counts)).check_detail, /^AssertionError: f\(\) gave 2, want gave 3 /);
});
