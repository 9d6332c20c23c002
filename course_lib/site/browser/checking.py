"""Check the page's work, in Pyodide, with the grader's own runner.

The page sends the very notebook that it offers for download, so both get the same score. Only the
sandbox differs: the browser is one already, and it cannot start a process.
"""

import contextlib
import hashlib
import io
import json
import linecache
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from types import ModuleType
from typing import Any, NoReturn, cast

from course_lib.checks import PRACTICE_SEED, Assignment, local_runner, render_html
from course_lib.checks.rules import too_slow
from course_lib.grading.cells import Cell, read_cells
from course_lib.grading.program import Program
from course_lib.grading.runner import ChildRunner
from course_lib.grading.sandbox import surroundings
from course_lib.grading.sandbox.process import Sandbox, Stopped

SECONDS = 10.0  # more than the grader allows: Python is slower in a browser, and on a phone
MOST_OUTPUT = 20_000  # characters
ONLY_NUMPY = (
    "SciPy and other packages cannot be loaded here, and NumPy is all that an exercise needs.\n"
    "The grader does accept SciPy. To check such an answer, download your notebook and run it."
)
IMPORTERS = list(sys.meta_path)


class InProcess:
    """Stands in for the grader's sandbox and its child, and answers the same requests."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {}
        self.printed: dict[str, str] = {}  # by the first call of each function that printed
        self.printed_until_stopped = io.StringIO()

    @contextlib.contextmanager
    def child(self, preload: Sequence[str]) -> Iterator["InProcess"]:
        yield self

    def ask(self, *request: Any) -> Any:
        match request:
            case "start", cells, helpers:
                for name, text in cells.items():
                    linecache.cache[name] = (len(text), None, text.split("\n"), name)
                sys.meta_path[:] = IMPORTERS
                surroundings.arrange(helpers, CLOCK)
                sys.modules["submission"] = ModuleType("submission")
                self.namespace = vars(sys.modules["submission"])
                CLOCK.restart()
            case "run", statement:
                with timed():
                    return surroundings.run_statement(self.namespace, *statement)
            case "ready", _:
                CLOCK.restart()
            case "call", name, arguments, memory:
                with timed(), contextlib.redirect_stdout(self.printed_until_stopped):
                    outcome = local_runner(self.namespace)(name, arguments, measure_memory=memory)
                self.printed[name] = self.printed.get(name) or outcome.printed
                return vars(outcome)
        return ""


def interrupt(where: str) -> NoReturn:
    OVERRUNS.append(where)
    raise KeyboardInterrupt


CLOCK = surroundings.Clock(SECONDS, interrupt)
OVERRUNS: list[str] = []  # a record, since the student's code may swallow the exception


@contextlib.contextmanager
def timed() -> Iterator[None]:
    """Stop code that outlasts the clock. The worker raises SIGINT many times a second."""
    OVERRUNS.clear()
    signal.signal(signal.SIGINT, CLOCK.tick)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if OVERRUNS:
        running = f" It was in `{OVERRUNS[0]}`." if OVERRUNS[0].isidentifier() else ""
        raise Stopped("timed_out", f"The limit in the page is {SECONDS:g} s.{running}")


@lru_cache(maxsize=1)
def read_program(notebook: str) -> tuple[Program, dict[Cell, str]]:
    """The notebook's code, and the exercise in whose editor each of the student's cells is."""
    stored = [cell for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code"]
    cells = []
    owners: dict[Cell, str] = {}
    for cell, original in zip(read_cells("page.ipynb", notebook.encode()), stored, strict=True):
        if "course-stub" in original["metadata"]["tags"]:
            owner = original["metadata"]["course"]["exercise"]
            parts = list(owners.values()).count(owner)
            cell = Cell(f"the editor of `{owner}`" + f", cell {parts + 1}" * bool(parts), cell.text)
            owners[cell] = owner
        cells.append(cell)
    return Program(cells), owners


def digests(assignment: Assignment, notebook: str) -> dict[str, str]:
    """For each exercise, a text that changes when any code that it depends on does."""
    program, _ = read_program(notebook)
    found = {}
    for exercise in assignment.exercises:
        sources = [
            [statement.source for statement in plan] for plan in program.plans(exercise.name)
        ]
        found[exercise.name] = hashlib.sha256(ascii(sources).encode()).hexdigest()[:16]
    return found


def check(assignment: Assignment, notebook: str, name: str) -> dict[str, Any]:
    """The score of one exercise, and its feedback as HTML."""
    program, owners = read_program(notebook)
    sandbox, started = InProcess(), time.monotonic()
    with ChildRunner(cast(Sandbox, sandbox), program, {}) as runner:
        result = runner.result(assignment[name], PRACTICE_SEED)
    if result.passed:
        result.message = too_slow(time.monotonic() - started)
    notes = [f"{s.cell.name}, line {s.line}: {error}" for s, error in runner.failures.items()]
    html = render_html(result) + panel("Did not run", "\n".join(notes))
    if not result.passed and "ModuleNotFoundError" in html:
        html = panel("The page has only NumPy", ONLY_NUMPY) + html
    definition = program.definition(name)
    if definition and owners.get(definition.cell, name) != name:
        html += panel("The last definition counts", f"It is in {definition.cell.name}.")
    if printed := sandbox.printed_until_stopped.getvalue():
        html += panel("Printed before it was stopped", printed)
    elif not any("printed" in prop.details for prop in result.properties):
        html += panel("Printed during a check", sandbox.printed.get(name, ""))
    return {"status": result.status, "score": result.score or 0, "html": html}


def experiments(assignment: Assignment, notebook: str, name: str) -> str:
    """Run the rest of one editor, such as a call of ``print``, which the grader leaves out."""
    program, owners = read_program(notebook)
    own = [statement for statement in program.statements if owners.get(statement.cell) == name]
    needed = program.needed_for(set().union(*(statement.uses for statement in own)))
    sandbox, output, errors = InProcess(), io.StringIO(), []
    sandbox.ask("start", {}, {})
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            for s in sorted({*own, *needed}, key=lambda statement: statement.position):
                if s.kind != "broken":
                    error = sandbox.ask("run", (s.cell.name, s.line, s.source, [], []))
                    errors += [f"line {s.line}: {error}"] if error and s in own else []
                elif s is not program.definition(name):  # which the feedback reports
                    errors.append(s.source)
    except Stopped as stop:
        errors.append(f"It ran out of time. {stop}")
    text = "\n".join([output.getvalue()[:MOST_OUTPUT].rstrip(), *errors])
    return panel("Output", text.strip("\n"))


def panel(heading: str, text: str) -> str:
    if not text:
        return ""
    return f'<div class="printed"><b>{heading}</b><pre tabindex="0">{escape(text)}</pre></div>'
