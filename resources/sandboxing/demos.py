"""Tells a solution from the module-level lines that only show it off, such as `print(f(int(input())))`."""

from __future__ import annotations

import ast

from .syntax import (
    DEFINITIONS,
    EXITS,
    IMPORTS,
    bare_calls,
    binds,
    calls,
    changes,
    fill_in,
    is_main_guard,
    is_named_test,
    name_of,
    reach,
    reads,
    root_of,
    words,
)

# What an import does with a statement. TRY is for one that may be either: it runs, and may raise.
RUN = "BODY"
SKIP = "if __name__ == '__main__': BODY"
TRY = "try: BODY\nexcept Exception:\n if __name__ == '__main__': raise"

DEMO_NAMES = ("main", "demo", "example", "test", "run")
INPUT_WORDS = {"input", "stdin", ".stdin", "argv", ".argv", ".parse_args", "fileinput"}
OUTPUT_WORDS = {"print", "pprint", ".pprint", ".stdout"}
TOOL_WORDS = {"unittest", "doctest", "pytest", "timeit", "cProfile"}


def takes_input(node: ast.AST) -> bool:
    is_file_zero = any(
        isinstance(each, ast.Call) and name_of(each) == "open" and [*map(ast.unparse, each.args[:1])] == ["0"]
        for each in ast.walk(node)
    )
    found = words(node) & INPUT_WORDS
    return is_file_zero or bool(found - {"input"}) or "input" in calls(node)  # Not a variable of that name.


def shows(node: ast.AST) -> bool:
    has_assert = any(isinstance(each, ast.Assert) for each in ast.walk(node))
    return has_assert or bool(words(node) & (OUTPUT_WORDS | TOOL_WORDS))


def is_plain_demo(node: ast.stmt) -> bool:
    """What can be told from the statement alone."""
    if isinstance(node, DEFINITIONS):
        return is_named_test(node)
    return is_main_guard(node) or takes_input(node) or shows(node)


class Module:
    def __init__(self, body: list[ast.stmt], wanted: set[str]) -> None:
        self.body, self.wanted = body, wanted
        self.definitions = {node.name: node for node in body if isinstance(node, DEFINITIONS)}
        self.uses = {name: reads(node) for name, node in self.definitions.items()}
        self.imported = binds(*(node for node in body if isinstance(node, IMPORTS)))
        self.variables = binds(*body) - self.imported
        used = reach(wanted, lambda name: self.uses.get(name, ()))
        self.own_tests = {name for name, node in self.definitions.items() if is_named_test(node)} - used
        spare = self.own_tests | ({"main"} - used)
        # The names that the solution needs, and those that demos read. Both grow in find_roles.
        self.needed = wanted.union(*(names for name, names in self.uses.items() if name not in spare))
        self.shown: set[str] = set()

    def functions_behind(self, names: set[str], leave_out: set[str]) -> list[ast.stmt]:
        found = reach(names, lambda name: self.uses.get(name, set()) - leave_out)
        return [self.definitions[name] for name in found if name in self.definitions]

    def find_suspects(self) -> set[ast.stmt]:
        """Statements that use the solution or take input, and those that use their results."""
        suspects, results = set(), set[str]()
        callable_names = set(self.definitions) | (self.wanted & self.variables)
        for node in self.body:
            if isinstance(node, (*DEFINITIONS, *IMPORTS)):
                continue
            names = reads(node)
            called = {root_of(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)}
            uses_solution = called & callable_names or (shows(node) and names & callable_names)
            if uses_solution or names & (results | TOOL_WORDS) or takes_input(node) or is_main_guard(node):
                suspects.add(node)
                results |= binds(node)
        return suspects

    def sets_up(self, node: ast.stmt) -> bool:
        """Whether it changes what the solution needs, by itself or through a function that it calls."""
        state = self.needed & self.variables
        effects = [call for call in bare_calls(node) if name_of(call) in self.definitions]
        handed_over = {each.id for call in effects for each in call.args if isinstance(each, ast.Name)}
        called = {name_of(call) for call in effects}
        # A main() that calls the functions under test is a demo, whatever those change.
        is_demo = all(name.lower().lstrip("_").startswith(DEMO_NAMES) for name in called)
        behind = self.functions_behind(called, self.wanted if is_demo else set())
        changed = changes(node).union(*(changes(each) & reads(each) for each in behind))
        return bool(state & (changed | (handed_over - set(self.definitions))))

    def judge(self, node: ast.stmt) -> str:
        if isinstance(node, ast.If) and is_main_guard(node):
            is_usual = ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse
            return SKIP if is_usual else RUN
        if binds(node) & self.needed:
            return RUN
        behind = self.functions_behind(reads(node), set())
        if takes_input(node):
            return SKIP
        if self.sets_up(node):
            return SKIP if any("input" in calls(each) for each in behind) else TRY
        if shows(node) or binds(node) & self.shown or calls(node) & EXITS:
            return SKIP
        is_loud = any(takes_input(each) or shows(each) for each in behind)
        return SKIP if is_loud and not binds(node) and "setattr" not in calls(node) else TRY

    def find_roles(self) -> dict[ast.stmt, str]:
        """Goes backwards, since what a statement needs is made by those before it."""
        suspects, roles = self.find_suspects(), dict[ast.stmt, str]()
        for node in reversed(self.body):
            if isinstance(node, DEFINITIONS):
                roles[node] = SKIP if node.name in self.own_tests - self.needed else RUN
            elif isinstance(node, IMPORTS):
                roles[node] = SKIP if binds(node) <= self.shown - self.needed else RUN
            else:
                roles[node] = self.judge(node) if node in suspects else RUN
            if roles[node] == SKIP:
                self.shown |= reads(node)
            elif not isinstance(node, DEFINITIONS):
                names = reach(reads(node), lambda name: self.uses.get(name, ()))
                self.shown -= names
                # What a TRY reads must be made, but may be a demo's too, so it may raise as well.
                self.needed |= names if roles[node] == RUN else names & (self.imported | self.own_tests)
        return roles


def guard_demos(tree: ast.Module, wanted: set[str]) -> bool:
    """Rewrites the module so that its demos run only when it is a script. Returns whether it has any."""
    roles = Module(tree.body, wanted).find_roles()
    demos = {node for node, role in roles.items() if role != RUN and not is_main_guard(node)}
    tree.body = [fill_in(roles[node], node, BODY=[node]) if node in demos else node for node in tree.body]
    return bool(demos)
