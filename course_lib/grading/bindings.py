"""An index of a program's global names: which statements set, change or check each one."""

import ast
from collections import defaultdict

from course_lib.grading.names import (
    FUNCTIONS,
    checked,
    makes_a_function,
    returned,
    root,
    same_scope,
    side_effects,
)
from course_lib.grading.statements import Statement


class Bindings:
    """Each table gives, for a name, statements in the order of the file."""

    def __init__(self, statements: list[Statement]) -> None:
        self.binders: dict[str, list[Statement]] = defaultdict(list)
        self.reusers: dict[str, list[Statement]] = defaultdict(list)  # data over a function
        self.changers: dict[str, list[Statement]] = defaultdict(list)  # in place
        self.checkers: dict[str, list[Statement]] = defaultdict(list)  # `check(name)`
        for statement in statements:
            self._add(statement)
        self.functions = set(filter(self._is_function, statements))

    def last(self, name: str) -> Statement | None:
        """The statement that has the last word on `name`."""
        binders = self.binders.get(name)
        return binders[-1] if binders else None

    def _is_function(self, statement: Statement) -> bool:
        """Whether a statement makes a function: by ``def``, a lambda, an alias or a wrapper."""
        match statement.node:
            case ast.Assign(value=ast.Lambda()) | ast.AnnAssign(value=ast.Lambda()):
                return True
            case ast.Assign(value=ast.Name() as other):
                return self._is_defined(other)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func, arguments)):
                callee = getattr(func, "attr", getattr(func, "id", ""))
                factory = self._own_function(getattr(func, "id", ""))
                if callee in ("partial", "vectorize") or (factory and makes_a_function(factory)):
                    return True
                wrapped = [a for a in arguments[:1] if getattr(a, "id", "") == name]
                wraps = any(map(self._is_defined, wrapped))
                return wraps and callee != name and "check" not in callee
            case ast.If() | ast.Try() | ast.With() as branch:
                return any(isinstance(node, FUNCTIONS) for node in same_scope(branch))
        return statement.kind in ("definition", "stub")

    def _add(self, statement: Statement) -> None:
        self._follow_calls(statement)
        is_function = self._is_function(statement)
        for name in statement.binds:
            previous = self.last(name)
            if previous and previous.kind == "stub":
                is_method = isinstance(getattr(statement.node, "value", None), ast.Attribute)
                replaces = is_function or is_method or statement.kind in ("import", "broken")
            else:
                replaces = is_function or not previous or not self._is_function(previous)
            if replaces:
                self.binders[name].append(statement)
            else:
                self.reusers[name].append(statement)
                statement.reuses.add(name)
        for name in statement.changes:
            self.changers[name].append(statement)
        for name in checked(statement.node) if statement.node else ():
            self.checkers[name].append(statement)

    def _follow_calls(self, statement: Statement) -> None:
        """Credit `set_up()` or `@register` with what that function does to the globals."""
        decorators = getattr(statement.node, "decorator_list", [])
        calls: list[tuple[str, list[ast.expr]]] = [(root(part), []) for part in decorators]
        match statement.node:
            case ast.Expr(ast.Call(ast.Name(id=name), arguments)):
                function = self._own_function(name)
                # A call for the sake of its value is a demonstration.
                calls = [(name, arguments)] if function and not returned(function) else []
        for name, arguments in calls:
            if function := self._own_function(name):
                binds, changes = side_effects(function, arguments)
                statement.changes |= changes
                if binds and statement.kind == "data":
                    statement.binds, statement.kind = binds, "branch"

    def _own_function(self, name: str) -> ast.FunctionDef | None:
        node = found.node if (found := self.last(name)) else None
        return node if isinstance(node, ast.FunctionDef) else None

    def _is_defined(self, node: ast.expr) -> bool:
        found = self.binders.get(node.id, []) if isinstance(node, ast.Name) else []
        return any(binder.kind in ("definition", "stub", "import") for binder in found)
