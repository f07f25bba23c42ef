"""The names that a piece of code binds, reads, changes and calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
EXITS = {"exit", "_exit", "quit", "SystemExit"}


def walk_scope(*nodes: ast.AST) -> Iterator[ast.AST]:
    """Like ast.walk, but not into the inside of a function, a class or a comprehension."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, COMPREHENSIONS):
            waiting.append(node.generators[0].iter)
        elif isinstance(node, DEFINITIONS):
            waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
        else:
            waiting += ast.iter_child_nodes(node.args if isinstance(node, ast.Lambda) else node)


def binds(*nodes: ast.AST) -> set[str]:
    names = set()
    for node in walk_scope(*nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.split(".")[0])
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler)) and node.name:
            names.add(node.name)
    return names


def declared_global(*nodes: ast.AST) -> set[str]:
    return {name for node in walk_scope(*nodes) if isinstance(node, ast.Global) for name in node.names}


def reads(*nodes: ast.AST) -> set[str]:
    """The names that the code takes from its own scope, at once or when a function in it is called."""
    names = set()
    for node in walk_scope(*nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign):
            names |= binds(node.target)
        elif isinstance(node, ast.ClassDef):
            names |= reads(*node.body)
        elif isinstance(node, COMPREHENSIONS):
            names |= reads(*ast.iter_child_nodes(node)) - binds(*node.generators)
        elif isinstance(node, (*FUNCTIONS, ast.Lambda)):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = binds(*body) | {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            names |= (reads(*body) - own) | declared_global(*body)
    return names


def root_of(node: ast.AST) -> str:
    """`table` for `table[0].rows`, and "" if it does not start with a name."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def name_of(node: ast.AST | None) -> str:
    """`main` for `main`, `unittest.main` and `unittest.main()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def bare_calls(node: ast.AST) -> list[ast.Call]:
    """Calls whose result is not used, which are therefore made for their effect."""
    values = [each.value for each in ast.walk(node) if isinstance(each, ast.Expr)]
    return [value for value in values if isinstance(value, ast.Call)]


def changes(node: ast.AST) -> set[str]:
    """The names whose values the code changes in place, as in `table[0] = 1` and `rows.append(1)`."""
    names = {root_of(call.func) for call in bare_calls(node) if isinstance(call.func, ast.Attribute)}
    for each in ast.walk(node):
        if isinstance(each, (ast.Attribute, ast.Subscript)) and not isinstance(each.ctx, ast.Load):
            names.add(root_of(each))
        elif isinstance(each, ast.Global):
            names.update(each.names)
        elif isinstance(each, ast.Call) and name_of(each) == "setattr" and each.args:
            names.add(root_of(each.args[0]))
    return names - {""}


def calls(*nodes: ast.AST) -> set[str]:
    return {name_of(each) for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call)}


def words(*nodes: ast.AST) -> set[str]:
    """Every name in the code, and every attribute with its dot."""
    named = [each for node in nodes for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute))]
    return {each.id if isinstance(each, ast.Name) else f".{each.attr}" for each in named}


def reach(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    waiting = list(found)
    while waiting:
        more = set(neighbours(waiting.pop())) - found
        found |= more
        waiting += more
    return found


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__name__" in words(node.test)


def is_test_case(node: ast.AST) -> bool:
    return isinstance(node, ast.ClassDef) and any("TestCase" in name_of(base) for base in node.bases)


def is_named_test(node: ast.AST) -> bool:
    return isinstance(node, DEFINITIONS) and (node.name.lower().startswith("test") or is_test_case(node))


def fill_in(template: str, place: ast.AST, **bodies: list[ast.stmt]) -> ast.stmt:
    """A statement on the line of `place`. A block that is only a name from `bodies` becomes that body."""
    [statement] = ast.parse(template).body
    for node in list(ast.walk(statement)):
        ast.copy_location(node, place)
        body = getattr(node, "body", None)
        if isinstance(body, list) and isinstance(body[0], ast.Expr):
            body[:] = bodies.get(name_of(body[0].value), body)
    return statement
