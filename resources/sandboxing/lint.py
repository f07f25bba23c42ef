"""Finds test code that would fail, or pass, whatever the answer: by reading it, then by trying it."""

from __future__ import annotations

import ast
import sys

from .checks import TestCode, has_parameters, is_assertion, is_presence_check
from .failures import NOTHING_RAN
from .syntax import (
    DEFINITIONS,
    EXITS,
    FUNCTIONS,
    UNPARSABLE,
    bare_calls,
    calls,
    is_named_test,
    is_test_case,
    name_of,
    words,
)
from .warden import run_check

TRIAL_RUNS = 100
TRIAL_TIMEOUT_S = 5
WRONG_FUNCTION = "def {}(*arguments, **options): return object()\n"
FINDS_ANY_TEST = {"globals", "locals", "vars", "dir", "getmembers", "modules", "eval", "__subclasses__"}
FINDS_TEST_CASES = {"main", "TestProgram", "discover", "loadTestsFromModule", "loadTestsFromName"}
MODULE_HOOKS = ("setUpModule", "tearDownModule", "load_tests")
CALLED_BY_UNITTEST = ("test", "setUp", "tearDown", "asyncSetUp", "asyncTearDown", "runTest", "run", "_")


def find_missing_package(tests: TestCode) -> str | None:
    from importlib.util import find_spec

    modules = [alias.name for node in tests.tree.body if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in tests.tree.body if isinstance(node, ast.ImportFrom)]
    for package in (module.split(".")[0] for module in modules):
        if package not in ("", "solution") and package not in sys.modules and not find_spec(package):
            return f"imports {package}, which is not installed. The answer is the module solution"
    return None


def is_whole_test(node: ast.stmt, tests: TestCode) -> bool:
    """Not a helper, which a dataset's shared code may define for other rows."""
    if isinstance(node, ast.ClassDef):
        is_used = tests.can_fail(node) or tests.uses_solution(node)
        return is_used and (is_named_test(node) or any(each in tests.named_tests for each in node.body))
    if not isinstance(node, FUNCTIONS):
        return False
    if is_named_test(node):
        return node.name in tests.checking or tests.uses_solution(node)
    parameters = [each.arg for each in node.args.args]
    takes_solution = len(parameters) == 1 and parameters[0] in calls(node)
    is_whole = takes_solution or (not has_parameters(node) and tests.uses_solution(node))
    return node.name in tests.checking and not node.decorator_list and is_whole


def find_unrun_test(tests: TestCode) -> str | None:
    if not tests.functions or tests.words & (FINDS_ANY_TEST | {"doctest"}):
        return None
    called = [ast.unparse(node.func) for node in tests.nodes if isinstance(node, ast.Call)]
    if "pytest.main" in called:
        return None
    only_named = {node.value for node in tests.nodes if isinstance(node, ast.Expr)}  # `test_a` with no call.
    mentions = [node for node in tests.nodes if not isinstance(node, ast.Call) and node not in only_named]
    used = {name_of(node) for node in mentions} | {text.split(".")[-1] for text in tests.texts}
    own = {node.name for node in tests.tree.body if isinstance(node, DEFINITIONS)}
    finds_cases = bool(tests.words & (FINDS_TEST_CASES - own)) or "unittest.main" in called
    for node in tests.tree.body:
        if not isinstance(node, DEFINITIONS):
            continue
        is_found = finds_cases and isinstance(node, ast.ClassDef) and bool(node.bases)
        is_registered = bool(words(*node.decorator_list) & own) or node.name in MODULE_HOOKS
        if not (node.name in used or is_found or is_registered) and is_whole_test(node, tests):
            fix = "End with unittest.main()" if is_test_case(node) else "Call it"
            return f"defines {node.name} but never runs it. {fix}"
        for method in node.body if is_test_case(node) else []:
            if not isinstance(method, FUNCTIONS) or method.name in used:
                continue
            if not method.name.startswith(CALLED_BY_UNITTEST) and is_whole_test(method, tests):
                return f"defines {method.name} but never runs it. Start its name with test"
    return None


def find_unawaited_test(tests: TestCode) -> str | None:
    waiting = [each for each in tests.functions if isinstance(each, ast.AsyncFunctionDef)]
    plain = {each.name for each in tests.functions if each not in waiting or each.decorator_list}
    names = {each.name for each in waiting} & tests.checking - plain
    for call in bare_calls(tests.tree) if names else []:
        if isinstance(call.func, ast.Name) and call.func.id in names:
            return f"never awaits {call.func.id}, so it does not run. Use asyncio.run({call.func.id}())"
    for node in tests.nodes if names else []:
        if isinstance(node, ast.ClassDef) and [name_of(base) for base in node.bases] == ["TestCase"]:
            if any(
                is_named_test(each) and getattr(each, "name", "") in names - tests.words for each in node.body
            ):
                return f"never awaits the tests of {node.name}. Base it on unittest.IsolatedAsyncioTestCase"
    return None


def find_empty_assertion(tests: TestCode) -> str | None:
    for node in tests.nodes:
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) and node.test.elts:
            return f"asserts a tuple in line {node.lineno}, which is always true. Remove the outer brackets"
    return None


def is_in_doubt(tests: TestCode) -> bool:
    """Whether it means to check something, and does not plainly reach an assertion."""

    def asserts(node: ast.stmt) -> bool:
        is_real = isinstance(node, ast.Assert) and not isinstance(node.test, ast.Constant)
        return is_real and not is_presence_check(node)

    plain = {each.name for each in tests.functions if isinstance(each, ast.FunctionDef)}
    plain &= {each.name for each in tests.functions if any(map(asserts, each.body))}
    has_runner = bool(tests.words & {"unittest", "doctest", "testmod", "pytest"})
    if not has_runner and not tests.words & EXITS and "yield" not in tests.source:
        for node in tests.tree.body:
            if asserts(node) or (isinstance(node, ast.Expr) and name_of(node.value) in plain):
                return False
    return tests.compares or has_runner or bool(tests.checking) or any(map(is_assertion, tests.nodes))


def try_on_wrong_solution(tests: TestCode, folder: str, confined: bool) -> str | None:
    import builtins

    imported = {alias.name for node in tests.imports for alias in node.names}
    names = [name for name in tests.wanted if name in imported or not hasattr(builtins, name)]
    wrong = "".join(WRONG_FUNCTION.format(name) for name in names if is_definable(name))
    job = {"blocks": [], "text": wrong, "tests": tests.source, "timeout_s": TRIAL_TIMEOUT_S}
    result = run_check({**job, "is_trial_run": True}, folder, confined)
    if result["detail"].startswith(NOTHING_RAN):
        return "runs none of its tests. Call them, or end with unittest.main()"
    if result["status"] == "pass":
        return "passes a wrong solution, since no check in it can fail. Use assert, and let its error through"
    return None


def is_definable(name: str) -> bool:
    import keyword

    return not keyword.iskeyword(name) and not name.startswith("__")


def find_faults(sources: list[str], folder: str, confined: bool) -> list[str | None]:
    tried: list[str | None] = []
    working: set[tuple[str, ...]] = set()

    def find_fault(source: str) -> str | None:
        try:
            tests = TestCode(source)
        except UNPARSABLE as error:
            return f"is not valid Python: {error}"
        fault = find_missing_package(tests) or find_unrun_test(tests) or find_unawaited_test(tests)
        if fault := fault or find_empty_assertion(tests):
            return fault
        if not is_in_doubt(tests):
            return None
        # A dataset's rows often differ only in their values, and then one that works stands for all.
        statements = [type(node).__name__ for node in tests.nodes if isinstance(node, ast.stmt)]
        shape = (*statements, *sorted(tests.words))
        if shape in working or len(tried) >= TRIAL_RUNS:
            return None
        tried.append(try_on_wrong_solution(tests, folder, confined))
        working.update([] if tried[-1] else [shape])
        return tried[-1]

    return [find_fault(source) for source in sources]
