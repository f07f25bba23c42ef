"""Runs inside the confinement: writes the solution, runs the tests and reports.

Standard output carries "ready", what was read of the answer, and then the failure or else the token from
standard input. Whatever the code prints goes to standard error.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import json
import os
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder

from .assemble import assemble, write_solution
from .checks import SOLUTION, TESTS, TestCode
from .confine import limit_resources
from .failures import NOTHING_RAN, Watch, file_of, frames_of
from .syntax import DEFINITIONS, IMPORTS, binds, calls, is_main_guard, reads

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would slow every check down.
    from typing import Any, NoReturn

JOB = "job.json"
TOKEN_BYTES = 32
DEFINITIONS_FILE = ".definitions.py"


class FailedError(Exception):
    """A failure that is already put in words."""


class ImportWatcher:
    """Changes a module once it is imported. Importing them all for every check would be slow."""

    def __init__(self, changes: dict[str, Callable[[Any], None]]) -> None:
        self.changes = changes

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.changes else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_change(module: types.ModuleType) -> None:
                load(module)
                self.changes[name](module)

            vars(spec.loader)["exec_module"] = load_and_change
        return spec


def avoid_fork_server(context: types.ModuleType) -> None:
    """It is the default from Python 3.14, and needs a socket."""
    default = context._default_context
    if default._default_context.get_start_method() == "forkserver":
        default._default_context = default.get_context("fork")


def spare_workers(spawn: types.ModuleType, tests: TestCode) -> None:
    """A spawned worker imports the main file. It needs the definitions there, and must not run the tests."""
    body = tests.tree.body
    if any(map(is_main_guard, body)):
        return
    definitions = [node for node in body if isinstance(node, (*DEFINITIONS, *IMPORTS))]
    used, own = reads(*definitions), binds(*definitions) | tests.wanted
    kept = [node for node in body if node in definitions or (binds(node) & used and not calls(node) & own)]
    path, prepare = os.path.join(os.environ["HOME"], DEFINITIONS_FILE), spawn.get_preparation_data
    with open(path, "w", encoding="utf-8") as file:
        file.write("\n".join(map(ast.unparse, kept)))
    vars(spawn)["get_preparation_data"] = lambda name: {**prepare(name), "init_main_from_path": path}


def describe(error: BaseException, source: str) -> str:
    if isinstance(error, FailedError):
        return str(error)
    lines = [line for frame, line in frames_of(error) if frame.f_code.co_filename == TESTS]
    place = f" (at: {source.split(chr(10))[lines[-1] - 1].strip()})" if lines else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + place


def find_replaced_tool() -> str | None:
    """An answer that puts its own function in place of one that tests rely on has not passed them."""
    case = getattr(sys.modules.get("unittest"), "TestCase", object)
    for name, value in [*vars(builtins).items(), *vars(case).items(), ("exit", sys.exit)]:
        is_function = isinstance(value, types.FunctionType) and name not in ("print", "input", "_")
        if is_function and os.path.basename(value.__code__.co_filename) == SOLUTION:
            return f"the answer replaced {name}, which the tests rely on"
    return None


def run_tests(tests: TestCode, is_trial_run: bool) -> bytes:
    """Raises unless the tests pass. A trial run, on a wrong solution, passes only if nothing was checked."""
    watch = Watch(tests)
    changes = watch.on_imports()
    changes["multiprocessing.context"] = avoid_fork_server
    changes["multiprocessing.spawn"] = lambda module: spare_workers(module, tests)
    sys.meta_path.insert(0, ImportWatcher(changes))
    sys.path.insert(0, os.getcwd())
    sys.argv = [TESTS]
    module = sys.modules["__main__"] = types.ModuleType("__main__")  # unittest.main() looks here.
    vars(module).update(__file__=os.path.abspath(TESTS), __watch__=watch)
    status = None
    try:
        exec(compile(watch.instrument(is_trial_run), TESTS, "exec"), vars(module))
    except AssertionError as error:
        watch.explain(error)
        raise
    except SystemExit as ending:
        if any(file_of(frame) in (SOLUTION, "<string>") for frame, _ in frames_of(ending)):
            raise FailedError("the answer exited before the tests finished") from None
        status = ending.code
    if status in (0, None):
        watch.wait_for_threads()
    if lost := watch.find_lost_error():
        raise lost
    failure = watch.find_ignored_result() or find_replaced_tool()
    found_no_tests = status == 5 and (watch.pytests or watch.suites)  # How both runners say so.
    if found_no_tests or (watch.has_run_nothing() and (watch.pytests or not (failure or status))):
        raise FailedError(NOTHING_RAN)
    if failure or status not in (0, None):
        raise FailedError(failure or f"the tests exited with {status}")
    if is_trial_run and watch.has_checked():
        raise FailedError("the tests are weak, but they do check")
    return b""


def run_command(job: dict[str, Any]) -> NoReturn:
    """Tests in another language bring a runner of their own, which takes over this process."""
    limit_resources(job["cpu_seconds"], reserves_memory=True)
    for name, text in job["files"].items():
        with open(name, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    os.environ["OPENSSL_CONF"] = os.devnull  # The system's own is out of reach.
    if sys.platform == "win32":  # There, exec starts a new process and does not wait for it.
        import subprocess

        sys.exit(subprocess.call(job["command"]))
    os.execv(job["command"][0], job["command"])


def run_job() -> NoReturn:
    with open(JOB, encoding="utf-8") as file:
        job = json.load(file)
    os.remove(JOB)
    if "command" in job:
        run_command(job)
    limit_resources(job["cpu_seconds"])
    report, pid, leave, write, get_pid = os.dup(1), os.getpid(), os._exit, os.write, os.getpid
    os.dup2(2, 1)
    write(report, b"ready\n")
    with open(TESTS, "w", encoding="utf-8", errors="replace") as file:
        file.write(job["tests"])
    status = 1
    try:
        source = ""
        try:
            tests = TestCode(job["tests"])
            solution, source = assemble(job["blocks"], job["text"], tests)
            write_solution(solution, tests)
        finally:
            write(report, f"{source}\n".encode())
        # The token waits on the interpreter's own stack: no variable, frame or file holds it for the answer.
        write(
            report, (os.read(0, TOKEN_BYTES) + run_tests(tests, "is_trial_run" in job)) * (get_pid() == pid)
        )
        status = 0
    except BaseException as error:
        if get_pid() == pid:
            write(report, describe(error, job["tests"])[:4000].encode(errors="replace"))
        elif isinstance(error, SystemExit):  # A child that the code forked ends as it asks to.
            status = error.code if isinstance(error.code, int) else int(error.code is not None)
    finally:
        with contextlib.suppress(Exception):  # The answer may have closed or replaced it.
            sys.stdout.flush()
        leave(status)
