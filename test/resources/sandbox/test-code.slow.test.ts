/** Test code that would pass any answer is graded by its failures, or refused. Sound test code is neither. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { withCases } from "../../support/cases.ts";
import { check, each } from "../../support/checking.ts";
import { python, RIGHT, WRONG } from "../../support/python.ts";

const MODULES = ["asyncio", "concurrent.futures", "doctest", "sys", "threading", "unittest"];
const ASSERT = "assert add(2, 3) == 5";
const CASE = "class A(unittest.TestCase):\n    def test_a(self): self.assertEqual(add(2, 3), 5)\n";
const RUN = "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(A))";
const WORK = `def work():\n    ${ASSERT}\n`;
const ASYNC = `async def work():\n    ${ASSERT}\n`;

/** Only the imports that the code uses, since each costs time. */
function complete(code) {
  const used = MODULES.filter((name) => code.includes(`${name}.`));
  return python(`${used.map((name) => `import ${name}\n`).join("")}from solution import add\n${code}`);
}
const tasksOf = (codes, reply) =>
  Object.fromEntries(Object.entries(codes).map(([id, code]) => [id, { checker: complete(code), reply }]));

async function assertGraded(t, codes) {
  const { run } = await withCases(t, tasksOf(codes, RIGHT));
  const { statuses, stderr, records } = await run();
  const details = Object.values(records).map(({ task, check_detail }) => `${task}: ${check_detail}`);
  assert.deepEqual(statuses, each(codes, "pass"), stderr + details.join("\n"));
  const wrong = Object.entries(codes).map(async ([id, code]) => [id, (await check(complete(code), WRONG)).status]);
  assert.deepEqual(Object.fromEntries(await Promise.all(wrong)), each(codes, "fail"));
}

test("a failure that the test code loses still fails the answer", (t) =>
  assertGraded(t, {
    runner: CASE + RUN,
    printed: `${CASE}result = ${RUN}\nprint(result.wasSuccessful())\nassert result.testsRun == 1`,
    "no-exit": `${CASE}unittest.main(exit=False)`,
    "caught-exit": `${CASE}try: unittest.main()\nexcept SystemExit: pass`,
    "sub-test": `class A(unittest.TestCase):\n    def test_a(self):\n        with self.subTest(): ${ASSERT}\n${RUN}`,
    doctest: 'def f():\n    """\n    >>> add(2, 3)\n    5\n    """\ndoctest.testmod()',
    thread: `${WORK}thread = threading.Thread(target=work)\nthread.start()\nthread.join()`,
    unjoined: `def work():\n    threading.Event().wait(0.1)\n    ${ASSERT}\nthreading.Thread(target=work).start()`,
    future: `${WORK}with concurrent.futures.ThreadPoolExecutor() as pool: pool.submit(lambda: work())`,
    task: `${ASYNC}async def main():\n    asyncio.create_task(work())\n    await asyncio.sleep(0)\nasyncio.run(main())`,
    handler: `assert callable(add)\ntry:\n    ${ASSERT}\nexcept Exception as error:\n    print("FAIL", error)`,
    "own-runner": `def test_a():\n    ${ASSERT}\nfor test in [test_a]:\n    try: test()\n    except Exception: print("no")`,
    counted: `failed = 0\ntry:\n    ${ASSERT}\nexcept AssertionError:\n    failed += 1\nprint(failed)`,
  }));

test("sound test code is neither refused nor overruled", (t) =>
  assertGraded(t, {
    candidate: "def check(candidate):\n    assert candidate(2, 3) == 5\ncheck(add)",
    "spare-helper": `def check(got, want):\n    assert got == want\n${ASSERT}`,
    raising: "if add(2, 3) != 5:\n    raise ValueError",
    discovered: `def test_a():\n    ${ASSERT}\nfor name in list(globals()):\n    if name[:4] == "test": globals()[name]()`,
    decorated: `def now(f): f()\n@now\ndef test_a():\n    ${ASSERT}`,
    heeded: `${CASE}    def test_b(self): self.fail()\nresult = ${RUN}\nassert len(result.failures) == 1`,
    expected: `${CASE}    @unittest.expectedFailure\n    def test_b(self): self.fail()
    @unittest.skip("later")\n    def test_c(self): self.fail()\nunittest.main()`,
    tolerant: `bad = 0\nfor want in (5, 6):\n    try: assert add(2, 3) == want\n    except AssertionError: bad += 1
sys.exit(bad > 1)`,
    "must-raise": `try:\n    add(1, "x")\n    assert False\nexcept Exception:\n    pass\n${ASSERT}`,
    "must-fail": `def same(a, b):\n    assert a == b\ntry: same(add(2, 3), -1)\nexcept AssertionError: pass
else: sys.exit(1)`,
    "dying-fake": `def fake():\n    raise OSError\nthreading.Thread(target=fake).start()\n${ASSERT}`,
    "empty-loop": "def check(x):\n    assert x\nfor x in range(5 - add(2, 3)): check(x)",
    fixture: `def setUpModule():\n    assert callable(add)\n${CASE}unittest.main()`,
    awaited: `${ASYNC}asyncio.run(work())`,
  }));

test("test code that only asks whether the solution is there, or runs, is accepted", async (t) => {
  const codes = { imported: "", present: "assert callable(add)", runs: "add(2, 3)" };
  const { run } = await withCases(t, tasksOf(codes, RIGHT));
  assert.deepEqual((await run()).statuses, each(codes, "pass"));
});

test("test code that could never judge an answer is refused before any call", async (t) => {
  const codes = {
    syntax: "assert add(2, 3) ==",
    package: `import not_installed\n${ASSERT}`,
    function: `def test_add():\n    ${ASSERT}`,
    candidate: "assert callable(add)\ndef check(candidate):\n    assert candidate(2, 3) == 5",
    "any-name": `${WORK}assert callable(add)`,
    "only-named": `${WORK}work`,
    "uncalled-main": `${WORK}def main():\n    work()`,
    suite: CASE,
    "beside-suite": `${CASE}def test_b():\n    ${ASSERT}\nunittest.main()`,
    "plain-class": `${CASE}class TestB:\n    def test_b(self): ${ASSERT}\nunittest.main()`,
    misnamed: `${CASE}    def verify(self): ${ASSERT}\nunittest.main()`,
    "empty-suite": "unittest.TextTestRunner().run(unittest.TestSuite())",
    "no-doctest": "doctest.testmod()",
    "wrong-guard": `${CASE}if __name__ == "main":\n    unittest.main()`,
    unawaited: `${ASYNC}work()`,
    "async-case": `${CASE}    async def test_b(self): ${ASSERT}\nunittest.main()`,
    generator: `def work():\n    yield\n    ${ASSERT}\nwork()`,
    tuple: 'assert (add(2, 3) == 5, "adds")',
    "only-printed": "print(add(2, 3) == 5)",
    "only-present": "assert callable(add)\nadd(2, 3) == 5",
    "heeded-nothing": "assert unittest.TextTestRunner().run(unittest.TestSuite()).wasSuccessful()",
    "own-doctests": "import os, solution\nassert doctest.testmod(solution).failed == 0",
    "only-told": 'if add(2, 3) != 5:\n    print("FAIL")',
    returned: "def check(candidate):\n    return candidate(2, 3) == 5\ncheck(add)",
    "early-exit": `sys.exit(0)\n${ASSERT}`,
    "final-exit": `try:\n    ${ASSERT}\nfinally:\n    sys.exit(0)`,
    timer: `${WORK}threading.Timer(60, work).start()`,
  };
  const { run, server } = await withCases(t, tasksOf(codes, WRONG));
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  const unreported = Object.keys(codes).filter((id) => !stderr.includes(`tasks/${id}.json`));
  assert.deepEqual(unreported, []);
});
