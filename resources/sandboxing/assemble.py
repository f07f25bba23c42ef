"""Makes solution.py from an answer's code blocks, by what the tests need. Nothing is run to choose, so an
answer that gives several versions gets one try, with its last."""

from __future__ import annotations

import ast
import builtins
import contextlib
import marshal
import os
import re

from .checks import SOLUTION, TestCode
from .demos import guard_demos, is_plain_demo, takes_input
from .syntax import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    UNPARSABLE,
    bare_calls,
    binds,
    calls,
    changes,
    is_main_guard,
    is_named_test,
    name_of,
    reads,
)

PYC_CHECKED_BY_HASH = b"\x03\0\0\0"


def parse(code: str) -> ast.Module | None:
    with contextlib.suppress(*UNPARSABLE):
        return ast.parse(code)
    return None


def is_stub(node: ast.stmt) -> bool:
    """A signature that is only quoted, with `...` or `pass` for a body."""
    return isinstance(node, FUNCTIONS) and all(
        isinstance(each, ast.Pass) or (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
        for each in node.body
    )


class Statement:
    def __init__(self, node: ast.stmt, text: str, wanted: set[str]) -> None:
        self.node, self.text = node, text
        self.reads, self.binds = reads(node), binds(node)
        self.is_definition, self.is_import = isinstance(node, DEFINITIONS), isinstance(node, IMPORTS)
        self.changes = set() if self.is_definition else changes(node)
        if isinstance(node, (ast.Assign, ast.AugAssign)):  # `f = cache(f)` needs the earlier f.
            self.changes |= self.binds & self.reads
            self.binds -= self.reads
        is_usage = isinstance(node, ast.Expr) and name_of(node.value) in wanted
        is_needed = (self.binds | self.changes) & wanted and not is_main_guard(node)
        self.is_demo = is_usage or (is_plain_demo(node) and not is_needed)

    def extends(self, names: set[str]) -> bool:
        """Whether it adds to one of these, as a registration or an entry in a table does."""
        if isinstance(self.node, DEFINITIONS):
            return bool(reads(*self.node.decorator_list, *getattr(self.node, "bases", [])) & names)
        return bool((self.changes | {name_of(call) for call in bare_calls(self.node)}) & names)


class Block:
    def __init__(self, number: int, language: str, code: str, wanted: set[str]) -> None:
        self.number, self.language, self.code = number, language, code
        self.is_python = bool(re.fullmatch(r"i?py(thon)?[\d.]*", language))
        tree = parse(code)
        if tree is None and code.lstrip("\n")[:1].isspace():
            import textwrap

            if tree := parse(textwrap.dedent(code)):
                self.code = textwrap.dedent(code)
        self.is_broken = tree is None
        # A later block may repeat only the function that was broken, and rely on these imports.
        usable = self.code if tree else "\n".join(re.findall(r"^(?:import|from) [\w., *]+$", code, re.M))
        self.statements = split_statements(usable, tree or parse(usable), wanted)
        own = [each for each in self.statements if not each.is_demo]
        self.definitions = {name for each in own if each.is_definition for name in each.binds}
        if self.is_broken and "\n" in code.strip():
            self.definitions = set(re.findall(r"^(?:async def|def|class) (\w+)", code, re.M)) & wanted
        self.binds = self.definitions.union(*(each.binds for each in self.statements))
        # Not the answer's own tests, its usage or its output.
        is_code = self.is_python or bool(self.definitions) or any(each.is_import for each in own)
        self.is_plain = is_code and len(own) == len(self.statements) and not self.is_broken
        self.has_solution = bool(self.definitions - {"main"})

    def claim(self, name: str) -> tuple[bool, bool, bool]:
        """How surely this block means to give the solution that name."""
        binders = [each for each in self.statements if name in each.binds]
        is_real = not binders or any(not each.is_demo and not is_stub(each.node) for each in binders)
        is_made_here = not binders or not all(each.is_import for each in binders)
        return self.is_python or not self.language, is_real, is_made_here and self.is_code_for(name)

    def is_code_for(self, name: str) -> bool:
        return self.is_plain or self.has_solution or name in self.definitions

    def is_alternative(self, known: set[str]) -> bool:
        """Whether it defines something new that nothing uses, so that its helpers are its own."""
        used = set[str]().union(*(each.reads - each.binds for each in self.statements if not each.is_demo))
        return bool(self.definitions - known - used) or any(is_named_test(e.node) for e in self.statements)


def split_statements(code: str, tree: ast.Module | None, wanted: set[str]) -> list[Statement]:
    """Each keeps the comments above it. Imports of the solution itself are left out."""
    lines, body, statements, start = re.split(r"\r\n?|\n", code), tree.body if tree else [], [], 0
    for node, following in zip(body, [*body[1:], None]):
        shares_line = node.lineno <= start or (following and following.lineno == node.end_lineno)
        text = ast.unparse(node) if shares_line else "\n".join(lines[start : node.end_lineno])
        start = node.end_lineno or start
        if not (isinstance(node, ast.ImportFrom) and node.module == "solution"):
            statements.append(Statement(node, text, wanted))
    return statements


def choose_main_blocks(blocks: list[Block], tests: TestCode) -> list[Block]:
    """The blocks that are taken whole: those with the last version of what the tests use."""
    main = []
    for name in tests.wanted:
        rivals = [block for block in blocks if name in block.binds]
        if rivals:
            best = max(rivals, key=lambda block: (block.claim(name), block.number))
            is_imported = any(each.is_import and name in each.binds for each in best.statements)
            main += [] if is_imported else [best]
    python = [block for block in blocks if block.is_python]
    code = python or [block for block in blocks if not block.language and not block.is_broken]
    if tests.runs_script or not main:
        programs = [block for block in code if is_program(block)]
        main += programs[-1:]
    defining = [
        block
        for block in code
        if block.definitions or (block.is_broken and re.search(r"^\s*(def|class) ", block.code, re.M))
    ]
    longest = max(reversed(blocks), key=lambda block: len(block.code))
    return main or defining[-1:] or python[-1:] or [longest]


def is_program(block: Block) -> bool:
    """Whether it does something when run as a script, other than run its own tests."""
    nodes = [each.node for each in block.statements]
    started = calls(*(node for node in nodes if not isinstance(node, DEFINITIONS)))
    running = [node for node in nodes if not isinstance(node, DEFINITIONS) or node.name in started]
    has_tests = any(map(is_named_test, nodes))
    return not has_tests and any(takes_input(node) or is_main_guard(node) for node in running)


class Choice:
    """The main blocks, and from the others the statements that those need."""

    def __init__(self, blocks: list[Block], main: list[Block], wanted: set[str]) -> None:
        self.main, self.taken = main, {each for block in main for each in block.statements}
        self.blocks = [block for block in blocks if block.is_python or not block.language or block in main]
        self.known = set[str]().union(*(block.binds for block in main))
        self.owners: dict[str, Block | None] = {}
        first = min(block.number for block in main)
        for block in self.blocks:  # Settings, such as a recursion limit beside its import.
            if block.number < first and block.is_plain and not block.definitions:
                self.taken |= {each for each in block.statements if is_setting(each, block)}
        while missing := wanted.union(*(each.reads for each in self.taken)) - self.owners.keys():
            for name in sorted(missing):
                self.take(name)

    def find_owner(self, name: str) -> Block | None:
        rivals = [block for block in self.blocks if name in block.binds]
        own = [block for block in rivals if block in self.main]
        if not own:
            return max(rivals, key=lambda block: (block.claim(name), block.number), default=None)
        later = [block for block in rivals if block.number > own[-1].number and all(block.claim(name))]
        return [own[-1], *(block for block in later if not block.is_alternative(self.known))][-1]

    def take(self, name: str) -> None:
        owner = self.owners[name] = self.find_owner(name)
        if owner is None:
            if not hasattr(builtins, name) and "*" not in self.owners:
                self.take("*")
            return
        is_module = any(each.is_import and name in each.binds for each in owner.statements)
        self.taken |= {each for each in owner.statements if name in each.binds and not each.is_demo}
        # What adds to it: `TABLE["a"] = 1`, or a use of a function that does, such as fill() or @register.
        fillers = [each for each in owner.statements if each.is_definition and name in changes(each.node)]
        names = {name}.union(*(each.binds for each in fillers))
        for block in self.blocks:
            is_later = block.number > owner.number and block.is_plain and name not in block.binds
            if block is owner or (is_later and not is_module):
                self.taken |= {each for each in block.statements if not each.is_demo and each.extends(names)}

    def by_block(self) -> dict[Block, list[Statement]]:
        parts = {block: [each for each in block.statements if each in self.taken] for block in self.blocks}
        return {block: part for block, part in parts.items() if part or block in self.main}


def is_setting(statement: Statement, block: Block) -> bool:
    imported = {name for each in block.statements if each.is_import for name in each.binds}
    return not statement.binds and bool(statement.reads & imported)


def join_parts(parts: list[list[Statement]]) -> str:
    """In the answer's order, except that a part which earlier code uses goes in as early as it can."""
    placed: list[Statement] = []
    for part in parts:
        if any(each.is_demo and not each.is_definition for each in part):  # A script has one ending.
            used = set[str]().union(*(each.reads for each in part))
            placed = [each for each in placed if not is_ending(each) or each.binds & used]
        bound = set[str]().union(*(each.binds for each in part))
        related = bound.union(*(each.reads for each in part), {"*"})
        position = len(placed)
        if any(each.reads & bound for each in placed) or "*" in bound:
            after = [at for at, each in enumerate(placed) if (each.binds | each.changes) & related]
            position = max(after, default=-1) + 1
        placed[position:position] = part
    placed.sort(key=lambda each: getattr(each.node, "module", None) != "__future__")
    return "\n".join(each.text for each in placed) + "\n"


def is_ending(statement: Statement) -> bool:
    node = statement.node
    is_call_of_main = isinstance(node, ast.Expr) and name_of(node.value) == "main"
    return is_main_guard(node) or is_call_of_main or (statement.is_demo and isinstance(node, ast.Expr))


def assemble(fences: list[dict[str, str]], text: str, tests: TestCode) -> tuple[str, str]:
    """The solution, and where in the answer it was found."""
    if not fences:
        return text, "the whole answer"
    if len(fences) == 1 and not fences[0]["code"].lstrip("\n")[:1].isspace():
        return fences[0]["code"], "code block 1 of 1"
    blocks = [Block(at + 1, each["language"], each["code"], tests.wanted) for at, each in enumerate(fences)]
    main = choose_main_blocks(blocks, tests)
    broken = [block for block in main if block.is_broken]
    parts = {broken[0]: []} if broken else Choice(blocks, main, tests.wanted).by_block()
    *others, last = parts
    if not others:
        return last.code, f"code block {last.number} of {len(blocks)}"
    numbers = ", ".join(str(block.number) for block in others[:20]) + (", …" if others[20:] else "")
    return join_parts(list(parts.values())), f"code blocks {numbers} and {last.number} of {len(blocks)}"


def write_solution(source: str, tests: TestCode) -> None:
    """The file holds all the code, for tests that run or read it. An import, in any process, gets the
    compiled form beside it, in which the demos do not run."""
    content = source.encode(errors="replace")
    with open(SOLUTION, "wb") as file:
        file.write(content)
    tree = None if tests.watches_import else parse(source)
    if not tree or not binds(tree) & tests.wanted or not guard_demos(tree, tests.wanted):
        return
    from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash

    with contextlib.suppress(*UNPARSABLE):  # The import then reports it.
        code = compile(tree, os.path.abspath(SOLUTION), "exec", dont_inherit=True)
        os.mkdir("__pycache__")
        with open(cache_from_source(SOLUTION), "wb") as file:
            file.write(MAGIC_NUMBER + PYC_CHECKED_BY_HASH + source_hash(content) + marshal.dumps(code))
