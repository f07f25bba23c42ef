"""Notices the failures that test code would lose: in a runner whose result it ignores, in a thread, a future
or a task that nobody asks, or in an `except` that only prints. What the tests do look at is left to them."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
import time
import types
from collections.abc import Callable, Iterable

from .checks import SOLUTION, TESTS, TestCode, is_assertion, is_failing_exit, is_presence_check
from .syntax import DEFINITIONS, calls, fill_in, is_main_guard, name_of

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would slow every check down.
    from typing import Any

NOTHING_RAN = "none of the tests ran"
ESCAPES = "try: BODY\nexcept (Exception, SystemExit):\n __watch__.note_escape()\n raise"


def file_of(frame: types.FrameType) -> str:
    return os.path.basename(frame.f_code.co_filename)


def frames_of(error: BaseException) -> list[tuple[types.FrameType, int]]:
    """From where it was caught down to where it was raised, each with its line."""
    frames, link = [], error.__traceback__
    while link:
        frames.append((link.tb_frame, link.tb_lineno))
        link = link.tb_next
    return frames


def came_from_solution(error: BaseException) -> bool:
    return any(file_of(frame) == SOLUTION for frame, _ in frames_of(error))


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not error.code and not came_from_solution(error)


def callers(frame: types.FrameType | None) -> Iterable[types.FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def after_each_call(owner: object, name: str, note: Callable[[Any, Any], object]) -> None:
    """Passes on the first argument and the result of each call that the solution did not make."""
    original = getattr(owner, name)

    def watched(*arguments: object, **options: object) -> object:
        result = original(*arguments, **options)
        if all(file_of(frame) != SOLUTION for frame in callers(sys._getframe())):
            note(arguments[0] if arguments else None, result)
        return result

    setattr(owner, name, watched)


class Watch:
    """The test code calls this as `__watch__`."""

    def __init__(self, tests: TestCode) -> None:
        self.tests = tests
        self.entered = self.checked = False
        self.swallowed: list[BaseException] = []
        self.escaped: dict[int, tuple[BaseException, types.FrameType]] = {}
        self.suites: list[Any] = []
        self.doctests: list[Any] = []
        self.pytests: list[int] = []
        self.sides: list[tuple[tuple[int, int], str, object]] = []

    def on_imports(self) -> dict[str, Callable[[Any], None]]:
        return {
            "unittest": lambda module: after_each_call(
                module.TestResult, "__init__", lambda suite, _: self.suites.append(suite)
            ),
            "doctest": lambda module: after_each_call(
                module.DocTestRunner, "run", lambda _, result: self.doctests.append(result)
            ),
            "pytest": lambda module: after_each_call(
                module, "main", lambda _, code: self.pytests.append(code)
            ),
        }

    def instrument(self, mark_checks: bool) -> ast.Module:
        """The test code with calls of this object added, on the same lines."""
        tests, tree = self.tests, ast.parse(self.tests.source, TESTS)
        copy = dict(zip(tests.nodes, ast.walk(tree)))
        for attempt, handler in tests.silent_handlers():
            note = fill_in(f"__watch__.note_swallowed({expects_error(attempt)})", handler)
            body_of(copy[handler]).insert(0, note)
        if mark_checks:
            self.mark_checks(copy)
        for node in copy.values():
            if isinstance(node, ast.Assert) and isinstance(node.test, ast.Compare):
                self.note_sides(node, node.test)
        named = tests.named_tests
        for function in (each for each in tests.functions if each.name in tests.checking):
            body, start = body_of(copy[function]), int(ast.get_docstring(function) is not None)
            entry = [fill_in("__watch__.entered = True", function)] if function in named else []
            body[start:] = [*entry, fill_in(ESCAPES, function, BODY=body[start:] or [fill_in("0", function)])]
        return tree

    def note_sides(self, assertion: ast.Assert, test: ast.Compare) -> None:
        """Keeps what is compared until the assertion has held, so that a failure can tell it."""

        def noted(side: ast.expr) -> ast.expr:
            if not any(isinstance(each, (ast.Call, ast.Name)) for each in ast.walk(side)):
                return side
            lines = assertion.lineno, assertion.end_lineno
            call = expression(f"__watch__.note_side({lines}, {ast.unparse(side)!r})", side)
            call.args.append(side)
            return call

        test.left, *test.comparators = map(noted, [test.left, *test.comparators])
        held = ast.BoolOp(ast.And(), [test, expression("__watch__.note_held()", test)])
        assertion.test = ast.copy_location(held, test)

    def note_side(self, lines: tuple[int, int], source: str, value: object) -> object:
        self.sides.append((lines, source, value))
        return value

    def note_held(self) -> bool:
        self.sides.clear()
        return True

    def explain(self, error: AssertionError) -> None:
        """Adds the values to an assertion of the tests that has no message of its own."""
        frame, line = frames_of(error)[-1]
        sides = {source: value for (first, last), source, value in self.sides if first <= line <= last}
        if sides and file_of(frame) == TESTS and not error.args:
            with contextlib.suppress(Exception):  # The answer's own __repr__ may fail.
                error.args = (", ".join(f"{source} gave {value!r:.200}" for source, value in sides.items()),)

    def mark_checks(self, copy: dict[ast.AST, ast.AST]) -> None:
        """An assertion counts once it has held; any other check, once it is reached."""
        for parent in self.tests.nodes:
            for field in ("body", "orelse", "finalbody"):
                nodes = getattr(parent, field, None)
                for node in nodes if isinstance(nodes, list) else []:
                    place = self.place_of_mark(node)
                    if place is not None:
                        siblings = getattr(copy[parent], field)
                        mark = fill_in("__watch__.checked = True", node)
                        siblings.insert(siblings.index(copy[node]) + place, mark)

    def place_of_mark(self, node: ast.stmt) -> int | None:
        if isinstance(node, DEFINITIONS) or is_main_guard(node):
            return None
        if isinstance(node, (ast.If, ast.While)):
            raises = any(isinstance(each, ast.Raise) or is_failing_exit(each) for each in ast.walk(node))
            is_decided = raises or not isinstance(node.test, ast.Constant)
            return 0 if is_decided and self.tests.conditions(node) else None
        if isinstance(node, ast.Try):
            is_check = expects_error(node) or self.tests.can_fail(*node.handlers, *node.orelse)
            return 0 if is_check else None
        parts = [node] if not hasattr(node, "body") else getattr(node, "items", [])
        nodes = [each for part in parts for each in ast.walk(part)]
        if any(map(is_failing_exit, nodes)):
            return 0
        if is_presence_check(node) and self.tests.compares:
            return None
        is_constant = isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant)
        return 1 if any(map(is_assertion, nodes)) and not is_constant else None

    def note_escape(self) -> None:
        if error := sys.exc_info()[1]:
            is_skip = type(error).__name__ in ("SkipTest", "Skipped")
            if is_skip and came_from_solution(error):
                self.swallowed.append(error)  # An answer cannot excuse itself from a test.
            elif not is_skip and not is_clean_exit(error):
                self.escaped[id(error)] = error, sys._getframe(1)

    def note_swallowed(self, was_expected: bool) -> None:
        if error := sys.exc_info()[1]:
            is_own = isinstance(error, AssertionError) and file_of(frames_of(error)[-1][0]) != SOLUTION
            if is_own or not (was_expected or is_clean_exit(error)):
                self.swallowed.append(error)

    def wait_for_threads(self) -> None:
        """Those that are in the middle of a check. One that the answer left running must not hold us up."""
        import threading

        if threading.active_count() > 1 and self.tests.checking:
            time.sleep(0.02)  # One that was just started has not reached its function.
            for thread in threading.enumerate()[1:]:
                frames = callers(sys._current_frames().get(thread.ident or 0))
                if {each.f_code.co_name for each in frames if file_of(each) == TESTS} & self.tests.checking:
                    thread.join(1 if thread.daemon else None)

    def is_lost(self, error: BaseException, left: types.FrameType) -> bool:
        """Whether an error that left a checking function never reached the tests or the solution."""
        frames = frames_of(error)
        stack = [frame for frame, _ in frames]
        if left not in stack:  # unittest has dealt with it, and has cut its traceback.
            return False
        catchers = [frame for frame in stack[: stack.index(left)] if frame.f_code.co_name != "<lambda>"]
        if any(file_of(frame) in (TESTS, SOLUTION, "case.py", "async_case.py") for frame in catchers):
            return False
        if isinstance(error, AssertionError):
            return not is_in_test_case(left)
        last, line = frames[-1]
        is_raise = any(isinstance(node, ast.Raise) and node.lineno == line for node in self.tests.nodes)
        functions = [each for each in self.tests.functions if each.name == last.f_code.co_name]
        is_staged = file_of(last) == TESTS and is_raise and not any(map(self.tests.uses_solution, functions))
        return not is_staged and not self.tests.heeded() & {".exception", ".gather"}

    def find_lost_error(self) -> BaseException | None:
        lost = [error for error, left in list(self.escaped.values()) if self.is_lost(error, left)]
        return next(iter(self.swallowed + lost), None)

    def find_ignored_result(self) -> str | None:
        problems = [text for suite in self.suites for _, text in suite.failures + suite.errors]
        problems += ["an unexpected success" for suite in self.suites if suite.unexpectedSuccesses]
        if problems and not self.tests.heeded() & {".wasSuccessful", ".failures", ".errors"}:
            lines = [line for line in problems[0].splitlines() if not line.startswith((" ", "Traceback"))]
            return f"a test failed: {' '.join(lines).strip()[:1000]}"
        if any(result.failed for result in self.doctests):
            heeds = self.tests.heeded() & {"testmod", ".testmod", ".testfile", ".failed", ".failures"}
            return None if heeds else "a doctest failed"
        if any(self.pytests) and not self.tests.heeded() >= {"pytest", ".main"}:
            return f"pytest ended with {int(max(self.pytests))}"
        return None

    def has_run_nothing(self) -> bool:
        if self.pytests:  # It reads the file again, so that nothing is marked.
            return set(self.pytests) == {5}
        if self.tests.named_tests:
            return not self.entered
        counts = [suite.testsRun for suite in self.suites] + [result.attempted for result in self.doctests]
        has_runner = bool(self.suites) or "testmod" in self.tests.words
        return has_runner and not any(counts) and not calls(self.tests.tree) & self.tests.wanted

    def has_checked(self) -> bool:
        return self.checked or bool(self.pytests) or any(result.attempted for result in self.doctests)


def expression(call: str, place: ast.AST) -> ast.Call:
    made: ast.Call = vars(fill_in(call, place))["value"]
    return made


def is_in_test_case(frame: types.FrameType) -> bool:
    return hasattr(frame.f_locals.get("self"), "_testMethodName") and frame.f_code.co_name.startswith("test")


def body_of(node: ast.AST) -> list[ast.stmt]:
    body: list[ast.stmt] = vars(node)["body"]
    return body


def expects_error(attempt: ast.Try) -> bool:
    """Whether the `try` ends in a line that must not be reached, such as `assert False`."""
    last = attempt.body[-1]
    if isinstance(last, ast.Assert):
        return isinstance(last.test, ast.Constant)
    return isinstance(last, ast.Raise) or (
        isinstance(last, ast.Expr) and name_of(last.value) in ("fail", "exit")
    )
