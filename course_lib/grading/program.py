"""Find the top-level statements that one exercise needs, without running any of them.

A notebook is mostly demonstrations, plots and experiments. None of that should slow grading or
cost points, so an exercise gets only its function and, in turn, the imports, helpers and
constants that those statements name.

The last definition of an exercise wins. Any other name may be set many times, and a saved file
does not tell in what order its cells were run. So a `Plan` takes the names as they stand at one
moment, and an exercise can have several plans: see `Program.plans`.
"""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable

from course_lib.grading.bindings import Bindings
from course_lib.grading.cells import Cell
from course_lib.grading.names import is_called, root
from course_lib.grading.statements import MAX_STATEMENTS, Statement, read_statements

# A moment is a position in the file. None stands for "wherever each function is defined".
Moment = int | None
END = MAX_STATEMENTS
MAX_MOMENTS = 8  # at which one function is followed, which keeps the search short
MAX_STEPS = 100_000  # A file more tangled than this is run whole, within its time limit.

# The statements to run, in order, each with the functions that it must not overwrite.
Plan = dict[Statement, set[str]]


class Program:
    """The statements of a notebook or a script, without its guarded demonstrations."""

    def __init__(self, cells: list[Cell]) -> None:
        self.cells = cells
        statements = read_statements(cells)
        self.statements = [statement for statement in statements if not statement.is_demo]
        self._names = Bindings(statements)

    def definition(self, name: str) -> Statement | None:
        """The statement that has the last word on `name`."""
        return self._names.last(name)

    def is_written(self, name: str) -> bool:
        """Whether the student has put something of their own under `name`."""
        statement = self.definition(name)
        return statement is not None and statement.kind != "stub"

    def words(self) -> set[str]:
        """Every word in the code: a cheap bound on what it may want from another module."""
        return {word for cell in self.cells for word in re.findall(r"\w+", cell.text)}

    def needed_for(self, names: Iterable[str]) -> Plan:
        """The plan for `names` as they stand when checked or, with no `check`, when defined."""
        names = [name for name in names if self.definition(name)]
        return self.plan(names, max((self._checked_at(name)[0] for name in names), default=None))

    def plans(self, name: str) -> list[Plan]:
        """The different plans for one exercise, starting with that of `needed_for`.

        They give the names that it reads the values that they have at its first and last `check`,
        where each function is defined, and at the end of the file. In most files these are one.
        """
        checks = self._checked_at(name)
        moments = dict.fromkeys([checks[0], checks[-1], None, END])
        found = [self.plan([name], moment) for moment in moments]
        return [plan for index, plan in enumerate(found) if plan not in found[:index]]

    def plan(self, names: Iterable[str], moment: Moment) -> Plan:
        """What to run to define `names`, for calls that are made at `moment`."""
        names = list(names)
        stars = self._names.binders.get("*", [])
        checks = {c.position for name in names for c in self._names.checkers.get(name, [])}
        search = _Search(self._names, moment, min(checks & {moment}, default=END))
        search.follow([*filter(None, map(self.definition, names)), *stars])
        needed = {*search.needed, *(self.statements if search.steps >= MAX_STEPS else [])}

        def can_go_first(statement: Statement) -> bool:
            """Cells are run in any order, so an import may be below a class that needs it."""
            binders = self._names.binders
            is_first = all(binders[name][:1] == [statement] for name in statement.binds)
            return statement.kind == "import" and is_first and not stars

        runnable = (statement for statement in needed if statement.kind != "broken")
        in_order = sorted(runnable, key=lambda s: (not can_go_first(s), s.position))
        return {statement: statement.reuses - search.as_data[statement] for statement in in_order}

    def _checked_at(self, name: str) -> list[int]:
        """Where the last definition of `name` is checked; failing that, where it is."""
        start = definition.position if (definition := self.definition(name)) else END
        checks = (check.position for check in self._names.checkers.get(name, []))
        return [position for position in checks if position > start] or [start]


class _Search:
    """Gathers what calls at `start` need. A helper redefined after `horizon` stays as it was."""

    def __init__(self, names: Bindings, start: Moment, horizon: int) -> None:
        self.names, self.start, self.horizon = names, start, horizon
        self.needed: dict[Statement, set[Moment]] = {}  # with the moments at which it is used
        self.as_data: dict[Statement, set[str]] = defaultdict(set)  # of the names that it reuses
        self.steps = 0
        self._waiting: list[tuple[Statement, Moment]] = []

    def follow(self, statements: list[Statement]) -> None:
        for statement in statements:
            self._need(statement, self.start)
        while self._waiting and self.steps < MAX_STEPS:
            self._visit(*self._waiting.pop())

    def _need(self, statement: Statement, moment: Moment) -> None:
        seen = self.needed.setdefault(statement, set())
        if self.start is None or statement.kind != "definition" or len(seen) >= MAX_MOMENTS:
            moment = self.start
        if moment not in seen:
            seen.add(moment)
            self._waiting.append((statement, moment))

    def _visit(self, user: Statement, moment: Moment) -> None:
        # The body of a function reads a name when it is called, and all else does on the spot.
        places = [user.position]
        if moment is not None and re.search(r"\b(def|lambda)\b", user.source):
            places.append(moment)
        for name in sorted(user.uses):
            binders = self._binders(name, user)
            self.steps += len(binders) + len(self.names.changers[name])
            found = [s for at in places for s in self._providers(name, user, at, binders)]
            for statement in found:
                self._need(statement, moment)
                if statement.kind == "definition" and user.kind != "definition":
                    self._need(statement, user.position)
                if name in statement.reuses:
                    self.as_data[statement].add(name)
            for statement in self._own_attributes(name, user):
                self._need(statement, moment)

    def _binders(self, name: str, user: Statement) -> list[Statement]:
        """Data under a function's name counts only for a user that does not call it."""
        binders, reusers = self.names.binders[name], self.names.reusers[name]
        if not reusers or self.start is None or _calls(user, name):
            return binders
        return sorted(binders + reusers, key=lambda statement: statement.position)

    def _providers(
        self, name: str, user: Statement, at: int, binders: list[Statement]
    ) -> list[Statement]:
        """Of its `binders` and changers, those that give `name` its meaning at position `at`."""
        earlier = [binder for binder in binders if binder.position < at]
        later = [binder for binder in binders if binder.position > at]
        if not earlier:
            is_builtin = hasattr(builtins, name)
            earlier = [binder for binder in later if binder.kind != "data" or not is_builtin][:1]
        # A branch may not run, and `import scipy.linalg` adds to `import scipy.sparse`.
        sure = [i for i, binder in enumerate(earlier) if binder.kind not in ("branch", "import")]
        found = earlier[max(sure, default=0) :]
        if not found:
            return []
        live = found[-1]
        changers = self.names.changers[name]
        horizon = END if self.names.checkers.get(name) else self.horizon
        functions = [b for b in later if b.position < horizon and b in self.names.functions]
        if functions and _calls(user, name):
            found += functions
        if live.kind not in ("data", "branch") or live in self.names.functions:
            found += functions + [b for b in later if b.source.startswith(f"import {name}.")]
            if live.kind != "definition":
                return found
            # `f.calls = 0` and `@f.register` complete a definition, and `f.fit(X)` does not.
            changers = [c for c in changers if _completes(c, name)]
        last = max(live, user, key=lambda statement: statement.position)
        end = next((b.position for b in later if b.position > live.position), END)
        return found + [
            changer
            for changer in changers
            if live.position < changer.position < end
            and (changer.position < max(at, last.position) or changer.cell is last.cell)
        ]

    def _own_attributes(self, name: str, user: Statement) -> list[Statement]:
        """For a function that reads `f.calls` of itself, the statements that set it."""
        if user.kind != "definition" or name not in user.binds:
            return []
        changers = self.names.changers[name]
        return [c for c in changers if c.position > user.position and _completes(c, name)]


def _calls(statement: Statement, name: str) -> bool:
    return statement.node is not None and is_called(name, statement.node)


def _completes(statement: Statement, name: str) -> bool:
    """Whether a statement adds to the function or class called `name`."""
    decorators = getattr(statement.node, "decorator_list", [])
    methods = (getattr(decorator, "func", decorator) for decorator in decorators)
    registers = any(isinstance(part, ast.Attribute) and root(part) == name for part in methods)
    return registers or isinstance(statement.node, ast.Assign)
