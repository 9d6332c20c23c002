"""Run a top-level statement so that a library that is off limits spoils only what it touches.

In ``X, k = load_digits(), 5`` the grader has no value for ``X``, but ``k`` owes the library
nothing. So each entry of a tuple, list or dictionary, and each simple statement of a block, is
tried by itself, and one that uses such a library leaves a `Refusal` in its place.
"""

import __future__

import ast
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from course_lib.checks.rules import OFF_LIMITS, HandedOver
from course_lib.grading.sandbox.stand_ins import Refusal

LIBRARIES = " or ".join(OFF_LIMITS.values())
_ATTEMPT = "__attempt__"  # the global through which rewritten code reaches its `Attempt`


class Attempt:
    """One run of a statement. Afterwards, `was_refused` says whether any of it was left out."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace, self.was_refused = namespace, False

    def run(self, source: str, filename: str, binds: Iterable[str]) -> None:
        tree = _Rewriter().visit(ast.parse(source, filename))
        self.namespace[_ATTEMPT] = self
        with self.setting(binds):
            # Annotations are not evaluated, so a forgotten import costs nothing there.
            code = compile(tree, filename, "exec", __future__.annotations.compiler_flag)
            exec(code, self.namespace)

    @contextlib.contextmanager
    def setting(self, names: Iterable[str]) -> Iterator[None]:
        try:
            yield
        except HandedOver:
            self.was_refused = True
            self.namespace.update(dict.fromkeys(names, Refusal(LIBRARIES)))

    def value(self, compute: Callable[[], Any]) -> Any:
        with self.setting([]):
            return compute()
        return Refusal(LIBRARIES)


class _Rewriter(ast.NodeTransformer):
    """Puts simple statements under `Attempt.setting`, and entries under `Attempt.value`."""

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Expr():
                if node.value:
                    _spare_entries(node.value)
                block = _parse_at(node, f"with {_ATTEMPT}.setting({_targets(node)!r}): pass")
                block.body = [node]
                return block
        return self.generic_visit(node)


def _targets(node: ast.stmt) -> list[str]:
    """The names on the left of an assignment."""
    sides = [node.target] if hasattr(node, "target") else getattr(node, "targets", [])
    names = (part for side in sides for part in ast.walk(side) if isinstance(part, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _spare_entries(node: ast.expr) -> None:
    if isinstance(node, ast.Tuple | ast.List):
        node.elts = list(map(_spared, node.elts))
    elif isinstance(node, ast.Dict):
        node.values = list(map(_spared, node.values))
    elif isinstance(node, ast.Call):  # as in `dict(k=5, X=load_digits())`
        for keyword in node.keywords:
            keyword.value = _spared(keyword.value)


def _spared(entry: ast.expr) -> ast.expr:
    kinds = set(map(type, ast.walk(entry)))
    if ast.Call not in kinds or ast.NamedExpr in kinds or isinstance(entry, ast.Starred):
        return entry  # It calls nothing, or would mean something else inside a lambda.
    _spare_entries(entry)
    call = _parse_at(entry, f"{_ATTEMPT}.value(lambda: 0)").value
    call.args[0].body = entry
    return call


def _parse_at(place: ast.AST, source: str) -> Any:
    """A statement that tracebacks show at `place`."""
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement
