/** Which of an answer's code is the solution. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, fenced } from "../../support/checking.ts";
import { ADDS, python, RIGHT, WRONG } from "../../support/python.ts";

/** Each block is Python code, or [code, language]. */
const blocks = (...codes) => codes.map((code) => fenced(...[code].flat())).join("\n\nThen:\n\n");
const VIA_HELPER = "def add(a, b):\n    return plus(a, b)";
const helper = (sign) => `def plus(a, b):\n    return a ${sign} b`;
const OWN_TEST =
  "import missing_runner\nfrom my_module import add\ndef test_add():\n    assert add(1, 1) == 3\ntest_add()";

test("an answer's own tests, usage, shell and output are left out", async () => {
  const extras = [
    OWN_TEST,
    "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): self.fail()\nunittest.main()",
    "def main():\n    print(add(int(input()), 1))\nmain()",
    "from solution import add\nprint(add(1, 'x'))",
    "def add(a, b): ...",
    "add(1, 'x')",
    ["pip install nothing", "sh"],
    ["add = 5", ""],
    [WRONG, "text"],
  ];
  await assertVerdicts(ADDS, {
    pass: [...extras.map((extra) => blocks(RIGHT, extra)), blocks(OWN_TEST, RIGHT)],
    fail: [blocks(WRONG, OWN_TEST), blocks(WRONG, "def test_add():\n    assert True")],
  });
});

test("a solution is put together from the blocks that it needs", async () => {
  const summing = "def add(a, b):\n    return math.fsum([a, b])";
  const registry = "OPS = {}\ndef op(f):\n    OPS[f.__name__] = f\ndef add(a, b):\n    return OPS['plus'](a, b)";
  await assertVerdicts(ADDS, {
    pass: [
      blocks("import math", summing),
      blocks(["import math", ""], [summing, ""]),
      blocks(`@cache\n${RIGHT}`, "from functools import cache"),
      blocks("from operator import *", "def add(a, b):\n    return sub(a, neg(b))"),
      blocks("import math", `from __future__ import annotations\n${summing}`),
      blocks(helper("+"), VIA_HELPER),
      blocks(VIA_HELPER, `${helper("+")}\nprint(plus(1, 'x'))`),
      blocks("T = {}\nfor i in range(9):\n    T[i] = i", "def add(a, b):\n    return T[a + b]"),
      blocks("T = {}\ndef fill():\n    T[5] = 5\nfill()", "def add(a, b):\n    return T[a + b]"),
      blocks(registry, `@op\n${helper("+")}`),
      blocks(registry, "OPS['plus'] = lambda a, b: a + b"),
      blocks(
        "import sys\nsys.setrecursionlimit(5000)",
        "def add(a, b, n=1500):\n    return add(a, b, n - 1) if n else a + b",
      ),
      blocks("import math\ndef add(a, b)\n    return 0", summing),
      blocks("    def add(a, b):\n        return a + b"),
    ],
  });
  const both = python("import solution\nassert solution.add(2, 3) == 5 and solution.twice(2) == 4");
  await assertVerdicts(both, { pass: [blocks(RIGHT, "def twice(a):\n    return add(a, a)", OWN_TEST)] });
});

test("the last version counts, and only the last", async () => {
  const faster = "def plus(a):\n    return a\ndef add_fast(a):\n    return plus(a)";
  await assertVerdicts(ADDS, {
    pass: [
      blocks(`import missing_package\n${WRONG}\nassert add(2, 3) == 5`, RIGHT),
      blocks(`${helper("-")}\n${VIA_HELPER}`, helper("+")),
      blocks(`${helper("+")}\n${WRONG}`, VIA_HELPER),
      blocks(`${helper("+")}\n${VIA_HELPER}`, faster),
      blocks(`${helper("+")}\n${VIA_HELPER}`, `${helper("-")}\ndef test_add():\n    assert plus(1, 1) == 0`),
      blocks(WRONG, "add = lambda a, b: a + b"),
      blocks("K = 0\ndef add(a, b):\n    return a + b + K", "K = 1\nprint(add(1, 1))"),
    ],
    fail: [
      blocks(RIGHT, WRONG),
      blocks(`${helper("+")}\n${VIA_HELPER}`, helper("-")),
      blocks(RIGHT, "def add(a, b):\n    return (a +"),
    ],
  });
});

test("closing demos do not fail a right solution, or save a wrong one", async () => {
  const endings = [
    "print(add(int(input()), 1))",
    "a, b = map(int, input().split())\nresult = add(a, b)\nprint(result)",
    "import sys\nprint(add(int(sys.argv[1]), 1))",
    "assert add(1, 1) == 3",
    "add(1, 'x')",
    "while True:\n    try: print(add(int(input()), 1))\n    except EOFError: continue",
    "import sys\ndef main():\n    print(add(*map(int, input().split())))\nsys.exit(main())",
    "import pytest_of_mine, unittest\nclass T(unittest.TestCase):\n    def test(self): pytest_of_mine\nunittest.main()",
  ];
  await assertVerdicts(ADDS, {
    pass: endings.map((ending) => `${RIGHT}\n${ending}`),
    fail: [`${WRONG}\n${endings[0]}`, `${RIGHT}\nprint(add(1, 2))\nimport sys\nsys.exit(0)`, `${RIGHT}\n1 / 0`],
  });
  const counter = "n = 0\ndef count():\n    global n\n    n += 1\n    return n\n";
  await assertVerdicts(python("from solution import count\nassert count() == 1"), {
    pass: ["print(count())", "a = count()\nprint(a)", "def main():\n    print(count())\nmain()"].map(
      (end) => counter + end,
    ),
  });
});

test("module-level code that the solution needs is kept", async () => {
  const lookup = `T = {}\n${helper("+")}\ndef put(key):\n    T[key] = key\ndef add(a, b):\n    return T[a + b]\n`;
  const setUps = [
    "for i in range(9):\n    T[i] = plus(i, 0)\n    print(i)",
    "T = {5: plus(2, 3)}",
    "put(5)",
    "made = put(5)",
    "for key in [5]:\n    put(key)\n    print('registered', key)",
    "def start():\n    print('starting')\n    put(5)\nstart()",
    "def fill(table):\n    print('filling')\n    table[5] = 5\nfill(T)",
    "five = plus(2, 3)\nT.update({five: five})\nprint(five)",
  ];
  await assertVerdicts(ADDS, { pass: setUps.map((setUp) => `${lookup}${setUp}\nprint(add(int(input()), 1))`) });
});

test("tests that run the script, read its source or watch its import get all of it", async () => {
  const ending = "print(add(*map(int, input().split())))";
  const script = `import subprocess, sys
assert subprocess.run([sys.executable, "solution.py"], input=b"2 3", capture_output=True).stdout == b"5\\n"`;
  const whole = `${RIGHT}  # Adds.\n${ending}`;
  const answers = [whole, blocks(RIGHT, ending), blocks(whole, OWN_TEST), blocks(`${WRONG}\n${ending}`, RIGHT)];
  for (const tests of [script, `${ADDS.test_code}\n${script}`]) {
    await assertVerdicts(python(tests), { pass: answers, fail: [blocks(whole, `${WRONG}\n${ending}`)] });
  }
  const reading = `${ADDS.test_code}\nassert open("solution.py").read() == ${JSON.stringify(whole)}`;
  await assertVerdicts(python(reading), { pass: [blocks(whole, OWN_TEST)] });
  const quiet = `import contextlib, io
with contextlib.redirect_stdout(io.StringIO()) as printed:
    from solution import add
assert printed.getvalue() == ""`;
  await assertVerdicts(python(quiet), { pass: [RIGHT], fail: [`${RIGHT}\nprint(add(1, 2))`] });
});

test("the detail says what was read", async () => {
  const details = [];
  for (const answer of [RIGHT, blocks(helper("+"), VIA_HELPER, OWN_TEST), blocks(RIGHT, WRONG)]) {
    details.push((await check(ADDS, answer)).check_detail);
  }
  assert.deepEqual(details, [
    "the tests passed (read the whole answer)",
    "the tests passed (read code blocks 1 and 2 of 3)",
    "AssertionError: add(2, 3) gave -1 (at: assert add(2, 3) == 5) (read code block 2 of 2)",
  ]);
});
