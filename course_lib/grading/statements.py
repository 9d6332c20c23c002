"""Cut cells into top-level statements, and note the global names that each one touches."""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from course_lib.grading.cells import Block, Cell, parse_cell
from course_lib.grading.names import FUNCTIONS, changed, global_names, in_annotations, mentioned
from course_lib.grading.uploads import Unreadable

MAX_STATEMENTS = 3000

_DEMO_GUARDS = {"__name__", "ready"}  # `if __name__ == "__main__":` and `if ready(pca):`

Kind = Literal["definition", "stub", "import", "branch", "data", "broken"]


@dataclass(eq=False)
class Statement:
    """One top-level statement, and the global names that it touches."""

    cell: Cell
    line: int
    kind: Kind
    source: str  # for a broken statement, its syntax error
    node: ast.stmt | None = None
    binds: set[str] = field(default_factory=set)
    uses: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)  # in place, as in `TABLE[0] = 1`
    reuses: set[str] = field(default_factory=set)  # functions that it would overwrite with data
    position: int = 0
    is_demo: bool = False  # under one of `_DEMO_GUARDS`


def read_statements(cells: list[Cell]) -> list[Statement]:
    """The statements in order, without the guarded demonstrations; or `Unreadable`."""
    found = (s for c in cells for b in parse_cell(c) for s in _statements(c, b, b.statements))
    statements = list(itertools.islice(found, MAX_STATEMENTS + 1))
    if len(statements) > MAX_STATEMENTS:
        raise Unreadable(f"refused: over {MAX_STATEMENTS:,} statements outside functions")
    statements = _without_demos(statements)
    for position, statement in enumerate(statements):
        statement.position = position
    return statements


def _without_demos(statements: list[Statement]) -> list[Statement]:
    """Of a demonstration, keep only what gives a name that nothing else gives."""
    given = {n for s in statements if not s.is_demo and s.kind != "stub" for n in s.binds} | {"*"}
    return [s for s in statements if not s.is_demo or (s.binds and not s.binds & given)]


def _statements(cell: Cell, block: Block, nodes: list[ast.stmt]) -> Iterator[Statement]:
    if block.error:
        yield _broken(cell, block.first_line, block.lines[0], block.error)
    for node in nodes:
        if isinstance(node, ast.If) and mentioned(node.test) & _DEMO_GUARDS:
            for statement in _statements(cell, block, node.body):
                yield replace(statement, is_demo=True, changes=set())
            continue
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        line = block.first_line + first - 1
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from _imports(cell, line, node)
            continue
        if isinstance(node, ast.Delete):
            continue
        source = _source(block.lines, first, node)
        try:
            binds, uses = global_names(source)
        except (SyntaxError, RecursionError, MemoryError) as error:
            yield _broken(cell, line, source, f"line {line}: {getattr(error, 'msg', error)}")
            continue
        if isinstance(node, ast.AugAssign):
            uses |= binds
        if getattr(node, "decorator_list", None):
            uses |= in_annotations(node)  # which `dataclass` and `singledispatch` read
        yield Statement(cell, line, _kind(node), source, node, binds, uses, changed(node))


def _broken(cell: Cell, line: int, text: str, error: str) -> Statement:
    return Statement(cell, line, "broken", error, binds=set(re.findall(r"\Adef\s+(\w+)", text)))


def _imports(cell: Cell, line: int, node: ast.Import | ast.ImportFrom) -> Iterator[Statement]:
    """One statement a name, so that a missing module does not take a good one with it."""
    for alias in node.names:
        single: ast.stmt = ast.Import([alias])
        if isinstance(node, ast.ImportFrom):
            single = ast.ImportFrom(node.module, [alias], node.level)
        name = alias.asname or alias.name.partition(".")[0]
        yield Statement(cell, line, "import", ast.unparse(single), single, {name})


def _source(lines: list[str], first: int, node: ast.stmt) -> str:
    """A statement's own text. Columns count bytes."""
    own = [line.encode() for line in lines[first - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    margin = own[0][: node.col_offset]
    own = (
        [line.removeprefix(margin) for line in own]
        if margin.isspace()
        else [own[0][node.col_offset :], *own[1:]]
    )
    return b"\n".join(own).decode()


def _kind(node: ast.stmt) -> Kind:
    if isinstance(node, FUNCTIONS):
        *before, last = node.body
        is_stub = isinstance(last, ast.Raise) and "NotImplementedError" in mentioned(last)
        only_text = all(isinstance(getattr(part, "value", None), ast.Constant) for part in before)
        return "stub" if is_stub and only_text else "definition"
    if isinstance(node, ast.ClassDef):
        return "definition"
    return "branch" if hasattr(node, "body") else "data"
