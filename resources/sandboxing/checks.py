"""What a task's test code checks, and what it needs of the solution."""

from __future__ import annotations

import ast
from functools import cached_property

from .syntax import (
    EXITS,
    FUNCTIONS,
    IMPORTS,
    binds,
    calls,
    changes,
    is_main_guard,
    is_named_test,
    name_of,
    reach,
    reads,
    words,
)

TESTS = "run_tests.py"
SOLUTION = "solution.py"


def is_assertion(node: ast.AST) -> bool:
    """`assert`, or a call such as self.assertEqual(), self.fail() or pytest.raises()."""
    if isinstance(node, ast.Call):
        return name_of(node).startswith("assert") or (
            isinstance(node.func, ast.Attribute) and node.func.attr in ("fail", "raises")
        )
    return isinstance(node, ast.Assert)


def is_presence_check(node: ast.AST) -> bool:
    """`assert callable(f)` and the like, which say nothing about what f does."""
    if not isinstance(node, ast.Assert):
        return False
    return isinstance(node.test, ast.Name) or name_of(node.test) in ("callable", "hasattr")


def is_failing_exit(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or name_of(node) not in EXITS or not node.args:
        return False
    return not isinstance(node.args[0], ast.Constant) or bool(node.args[0].value)


def has_parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    required = [*function.args.posonlyargs, *function.args.args][: -len(function.args.defaults) or None]
    return bool(function.args.vararg) or any(each.arg not in ("self", "cls") for each in required)


def imports_solution(node: ast.AST) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name == "solution" for alias in node.names)
    return isinstance(node, ast.ImportFrom) and node.module == "solution"


class TestCode:
    def __init__(self, source: str) -> None:
        self.source, self.tree = source, ast.parse(source, TESTS)
        self.nodes = list(ast.walk(self.tree))
        self.functions = [node for node in self.nodes if isinstance(node, FUNCTIONS)]
        self.imports = [node for node in self.nodes if isinstance(node, IMPORTS) and imports_solution(node)]
        constants = [node.value for node in self.nodes if isinstance(node, ast.Constant)]
        self.texts = {value for value in constants if isinstance(value, str)}
        self.words = {name_of(node) for node in self.nodes if isinstance(node, (ast.Name, ast.Attribute))}

    @cached_property
    def wanted(self) -> set[str]:
        """The names that the tests may take from the solution."""
        names = {
            each.name for node in self.imports if isinstance(node, ast.ImportFrom) for each in node.names
        }
        modules = binds(*(each for node in self.imports for each in node.names if each.name == "solution"))
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and (name_of(node.value) in modules or not self.imports):
                names.add(node.attr)
        if "*" in names or not self.imports:
            names |= reads(self.tree) - binds(self.tree)
        if self.words & {"getattr", "hasattr", "vars", "__dict__"} or not self.imports:
            names |= {text for text in self.texts if text.isidentifier()}
        return names - {"*"}

    @property
    def runs_script(self) -> bool:
        return bool(self.words & {"subprocess", "runpy", "run_path", "run_module", "executable", "system"})

    @property
    def watches_import(self) -> bool:
        """Whether the tests may feed the import its input or read its output, so that it must run whole."""
        is_once = self.imports and "reload" not in self.words
        end = max(node.lineno for node in self.imports) - 1 if is_once else None
        before = "\n".join(self.source.split("\n")[:end])
        return any(word in before for word in ("stdout(", ".stdout =", ".stdin", "sys.stdout", "builtins."))

    def uses_solution(self, node: ast.AST) -> bool:
        return bool({word.lstrip(".") for word in words(node)} & {"candidate", "solution", *self.wanted})

    @cached_property
    def checking(self) -> set[str]:
        """The functions that can fail the tests, by themselves or through others. Not a fake that raises."""
        names, callers = set(), dict[str, set[str]]()
        for function in self.functions:
            nodes = list(ast.walk(function))
            raised = {name_of(node.exc) for node in nodes if isinstance(node, ast.Raise)}
            is_verdict = "AssertionError" in raised or (raised and self.uses_solution(function))
            if is_verdict or any(is_assertion(node) or is_failing_exit(node) for node in nodes):
                names.add(function.name)
            for node in nodes:
                if isinstance(node, ast.Call):
                    callers.setdefault(name_of(node), set()).add(function.name)
        return reach(names, lambda name: callers.get(name, ()))

    @property
    def named_tests(self) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        named = [each for each in self.functions if is_named_test(each) and not has_parameters(each)]
        return [each for each in named if each.name in self.checking]

    def can_fail(self, *nodes: ast.AST) -> bool:
        return bool(calls(*nodes) & self.checking) or any(
            is_assertion(each) or is_failing_exit(each) or isinstance(each, ast.Raise)
            for node in nodes
            for each in ast.walk(node)
        )

    @cached_property
    def compares(self) -> bool:
        return any(isinstance(node, ast.Compare) and "__name__" not in words(node) for node in self.nodes)

    def conditions(self, node: ast.AST) -> list[ast.AST]:
        """What this node decides on, if it can fail the tests."""
        if isinstance(node, (ast.If, ast.While)):
            return [node.test] if not is_main_guard(node) and self.can_fail(*node.body, *node.orelse) else []
        is_helper = isinstance(node, ast.Call) and name_of(node) in self.checking
        if isinstance(node, ast.Call) and (is_helper or is_assertion(node) or is_failing_exit(node)):
            return [*node.args, *node.keywords]
        return [node.test] if isinstance(node, ast.Assert) else []

    def heeded(self, leave_out: ast.AST | None = None) -> set[str]:
        """The words that a verdict may depend on, directly or through variables and returned values."""
        left_out = set(ast.walk(leave_out)) if leave_out else set()
        nodes = [node for node in self.nodes if node not in left_out]
        sources: dict[str, set[str]] = {}
        for node in nodes:
            if isinstance(node, FUNCTIONS):
                deciding = [each for each in ast.walk(node) if isinstance(each, (ast.Return, ast.If))]
                for word in (node.name, f".{node.name}"):
                    sources.setdefault(word, set()).update(words(*deciding))
            elif (
                isinstance(node, ast.stmt) and not isinstance(node, ast.ClassDef) and not is_main_guard(node)
            ):
                for name in binds(node) | (changes(node) - self.modules):
                    sources.setdefault(name, set()).update(words(node))
        decisive = words(*(condition for node in nodes for condition in self.conditions(node)))
        return reach(decisive, lambda word: sources.get(word, ()))

    @cached_property
    def modules(self) -> set[str]:
        return binds(*(node for node in self.nodes if isinstance(node, ast.Import)))

    def silent_handlers(self) -> list[tuple[ast.Try, ast.ExceptHandler]]:
        """`except` clauses that catch a failed check and leave no trace of it that a verdict depends on."""
        found = []
        own_functions = {function.name for function in self.functions}
        loop_names = binds(*(node.target for node in self.nodes if isinstance(node, ast.For)))
        for node in self.nodes:
            if not isinstance(node, ast.Try) or self.can_fail(*node.orelse):
                continue
            # The second is `for test in tests: test()`.
            if not self.can_fail(*node.body) and not (calls(*node.body) & loop_names and self.named_tests):
                continue
            if any(isinstance(each, (ast.Return, ast.Break, ast.Continue)) for each in ast.walk(node)):
                continue  # A retry, or a failure that is expected.
            if (binds(node) | changes(node)) - self.modules & self.heeded(leave_out=node):
                continue
            for handler in node.handlers:
                caught = words(handler.type) if handler.type else {"Exception"}
                is_silent = not self.can_fail(handler) and not calls(handler) & own_functions
                if is_silent and caught & {"AssertionError", "Exception", "BaseException"}:
                    found.append((node, handler))
        return found
