"""Which global names a piece of code binds, reads, or changes in place."""

import ast
import symtable
import warnings
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
# Library functions that write into their first argument.
_IN_PLACE = {"at", "copyto", "fill_diagonal", "heapify", "heappush", "put", "setattr", "shuffle"}


def global_names(source: str) -> tuple[set[str], set[str]]:
    """The global names that a statement binds, and those that it reads at any depth."""
    with warnings.catch_warnings(action="ignore"):
        top = symtable.symtable(f"from __future__ import annotations\n{source}", "cell", "exec")
    binds = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    uses = {s.get_name() for s in top.get_symbols() if s.is_referenced()}
    scopes = top.get_children()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        uses |= {s.get_name() for s in scope.get_symbols() if s.is_global()}
    return binds - {"annotations"}, uses


def changed(statement: ast.AST) -> set[str]:
    """The names in `x[i] = ...`, `x.a = ...`, `x.method(...)`, `f(out=x)` and `@x.register`."""
    owners: list[ast.expr] = list(getattr(statement, "decorator_list", []))
    for node in same_scope(statement):
        match node:
            case ast.Expr(ast.Call(func=callee, args=arguments)):
                owners += [callee] if isinstance(callee, ast.Attribute) else []
                if getattr(callee, "attr", getattr(callee, "id", "")) in _IN_PLACE:
                    owners += arguments[:1]
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                owners.append(node)
            case ast.keyword(arg="out"):
                owners.append(node.value)
    return set(map(root, owners)) - {""}


def side_effects(function: ast.FunctionDef, arguments: list[ast.expr]) -> tuple[set[str], set[str]]:
    """The globals that a call of `function` binds, and those that it changes in place."""
    nodes = inside(function)
    binds = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    changes = set().union(*map(changed, function.body))
    parameters = [parameter.arg for parameter in function.args.args]
    passed = {root(a) for name, a in zip(parameters, arguments, strict=False) if name in changes}
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return binds & stored, (changes - stored - set(parameters)) | passed


def returned(function: ast.FunctionDef) -> list[ast.expr]:
    """What the function's `return` statements give."""
    return [node.value for node in inside(function) if isinstance(node, ast.Return) and node.value]


def makes_a_function(function: ast.FunctionDef) -> bool:
    """Whether it returns a lambda, or a function that it has defined."""
    inner = {node.name for node in inside(function) if isinstance(node, FUNCTIONS)}
    return any(
        isinstance(value, ast.Lambda) or getattr(value, "id", "") in inner
        for value in returned(function)
    )


def is_called(name: str, top: ast.AST) -> bool:
    """Whether `name(...)` is anywhere under `top`."""
    callees = (node.func for node in ast.walk(top) if isinstance(node, ast.Call))
    return any(isinstance(callee, ast.Name) and callee.id == name for callee in callees)


def checked(statement: ast.AST) -> set[str]:
    """The names in `check(name)`."""
    names = set()
    for node in same_scope(statement):
        match node:
            case ast.Call(ast.Name("check") | ast.Attribute(attr="check"), [ast.Name(name), *_]):
                names.add(name)
    return names


def in_annotations(top: ast.AST) -> set[str]:
    """The names in the annotations of parameters and fields."""
    annotations = (getattr(node, "annotation", None) for node in ast.walk(top))
    return {name for annotation in annotations if annotation for name in mentioned(annotation)}


def root(node: ast.expr) -> str:
    """The name that `x.a[0](...)` starts from, if there is one."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def inside(function: ast.FunctionDef) -> list[ast.AST]:
    """The nodes of a function's body, without those of the functions in it."""
    return [node for statement in function.body for node in same_scope(statement)]


def same_scope(top: ast.AST) -> Iterator[ast.AST]:
    """Every node under `top` that is not within a function or a class."""
    waiting = [top]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def mentioned(top: ast.AST) -> set[str]:
    """Every name under `top`."""
    return {node.id for node in ast.walk(top) if isinstance(node, ast.Name)}
