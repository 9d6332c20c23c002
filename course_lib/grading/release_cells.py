"""Turn the cells of a solution file into the cells of a student's notebook.

Each cell gets one tag, ``course-<role>``, and those of an exercise also get its name, as
``metadata["course"]["exercise"]``. The roles:

``setup``      finds or installs the package
``text``       Markdown that belongs to no exercise
``given``      code that is handed over as it is, such as imports
``statement``  the Markdown just above an exercise
``stub``       the function to fill in
``check``      the call of ``check``
``demo``       runs the student's functions, once they pass
``progress``   the score so far
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from course_lib.checks import Assignment, Exercise
from course_lib.core.errors import CourseError
from course_lib.grading.names import mentioned, same_scope

DEMO_GUARD = "__name__ == '__main__'"
LINE_LENGTH = 100

INSTRUCTIONS = """\
**How to work.** There are {count} exercises, worth {points:g} points. In each, replace
`raise NotImplementedError` with your code, run the cell, and run the `check` below it. The grader
makes the same checks on other inputs. To hand in, save this notebook and submit the file.

- Keep each function's name and arguments, and leave the arrays that it is given unchanged.
- Use NumPy, your earlier functions and helpers of your own. Handing the work to `course_lib` or
  scikit-learn earns nothing.

Run the cells in order. If the course is not installed, as in Colab, the first says what to do."""

SETUP = """\
try:
    from course_lib.checks import {names}
except ModuleNotFoundError:
    import importlib
    import pathlib
    import subprocess
    import sys

    wheels = sorted(pathlib.Path().glob("unsupervised_learning_course-*-any.whl"))
    if not wheels:
        raise RuntimeError(
            "The course is not installed. Download its .whl file from the course website, put it "
            "beside this notebook (in Colab, drop it on the Files pane), and run this cell again."
        ) from None
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", wheels[-1]], check=True)
    importlib.invalidate_caches()
    from course_lib.checks import {names}"""

CLOSING = """\
## Your score

Before you hand in, restart the kernel and run every cell: the grader sees only what is saved."""


class Cell(NamedTuple):
    """A cell of the student's notebook."""

    role: str
    source: str
    exercise: str = ""

    @property
    def is_markdown(self) -> bool:
        return self.role in ("text", "statement")


def student_cells(
    assignment: Assignment,
    cells: list[tuple[str, str]],
    checks_file: str | None,
    checkable: set[str],
    *,
    solved: bool = False,
) -> list[Cell]:
    """The notebook for a solution file's ``(cell type, source)`` pairs.

    ``checkable`` names the exercises that a student can check, and ``checks_file`` holds their
    checks unless they are built in. With ``solved``, the functions keep their bodies.
    """
    writer = _Writer(assignment, checks_file, checkable, solved)
    body: list[Cell] = []
    for kind, source in cells:
        if kind == "markdown":
            body.append(Cell("text", _fold_hints(source)))
        elif kind == "code" and source.strip():
            for cell in writer.code_cells(source):
                if cell.role == "stub":
                    body.append(writer.statement(_take_statement(body), assignment[cell.exercise]))
                body.append(cell)
    _require_every_exercise(assignment, [cell.exercise for cell in body if cell.role == "stub"])
    has_title = body[0].role == "text" and body[0].source.startswith("# ")
    title = body.pop(0) if has_title else Cell("text", f"# {assignment.title}")
    if not checkable:
        return [title, *body]
    return [title, *writer.opening(), *body, *writer.closing()]


class _Writer:
    def __init__(
        self, assignment: Assignment, checks_file: str | None, checkable: set[str], solved: bool
    ) -> None:
        self.assignment, self.checks_file = assignment, checks_file
        self.checkable, self.solved = checkable, solved
        self.names = [exercise.name for exercise in assignment.exercises]
        self.where = [f'assignment="{checks_file}"'] if checks_file else []
        self.waits = False

    def opening(self) -> list[Cell]:
        text = INSTRUCTIONS.format(count=len(self.names), points=self.assignment.points)
        if self.checks_file:
            text += f" Keep `{self.checks_file}` beside this notebook. It holds the checks that"
            text += " you can run; the grader may have more."
        names = "check, progress, ready" if self.waits else "check, progress"
        return [Cell("text", text), Cell("setup", SETUP.format(names=names))]

    def closing(self) -> list[Cell]:
        call = f'progress("{self.checks_file or self.assignment.name}")'
        return [Cell("text", CLOSING), Cell("progress", call)]

    def statement(self, text: str, exercise: Exercise) -> Cell:
        """Number the heading and add the points, making a heading if there is none."""
        heading = re.match(r"(#{2,}) +(.*)\n*", text)
        level, title = heading.groups() if heading else ("##", f"`{exercise.name}`")
        points = f"{exercise.points:g} point{'' if exercise.points == 1 else 's'}"
        line = f"{level} Exercise {self.names.index(exercise.name) + 1}. {title} ({points})"
        rest = text[heading.end() :] if heading else text
        return Cell("statement", f"{line}\n\n{rest}".strip(), exercise.name)

    def code_cells(self, source: str) -> Iterator[Cell]:
        nodes = ast.parse(source).body
        functions = [n for n in nodes if isinstance(n, ast.FunctionDef) and n.name in self.names]
        if not functions:
            if self.solved or not any(map(_is_private_helper, nodes)):
                yield self.other_code(source, nodes)
            return
        # Anything else in an exercise's cell may be part of the answer, so only imports stay.
        imports = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
        if imports:
            yield Cell("given", "\n".join(imports))
        for function in functions:
            stub = _stub(source, function, self.assignment[function.name])
            yield Cell("stub", source if self.solved else stub, function.name)
            if function.name in self.checkable:
                call = f"check({', '.join([function.name, *self.where])})"
                yield Cell("check", call, function.name)

    def other_code(self, source: str, nodes: list[ast.stmt]) -> Cell:
        """A cell with no exercise. If it calls one, it would stop "Run All" on a blank notebook."""
        if _is_demo(nodes):
            return self.demo(source, nodes[0])
        at_once = (part for node in nodes for part in same_scope(node))
        if any(isinstance(part, ast.Name) and part.id in self.checkable for part in at_once):
            source = f"if {DEMO_GUARD}:\n{textwrap.indent(source, '    ')}"
            return self.demo(source, ast.parse(source).body[0])
        return Cell("given", source)

    def demo(self, source: str, guard: ast.stmt) -> Cell:
        """Make the block wait for the functions that it uses."""
        used = mentioned(guard)
        needed = [name for name in self.names if name in used & self.checkable]
        if not needed:
            return Cell("demo", source)
        self.waits = True
        lines, arguments = source.splitlines(), needed + self.where
        line = f"if ready({', '.join(arguments)}):"
        if len(line) > LINE_LENGTH:
            line = "if ready(\n" + "".join(f"    {name},\n" for name in arguments) + "):"
        lines[guard.lineno - 1] = line
        return Cell("demo", "\n".join(lines))


def _take_statement(body: list[Cell]) -> str:
    """Remove and return the Markdown above a stub, looking past given code but not the title."""
    above = next((cell for cell in reversed(body) if cell.role != "given"), None)
    if above is None or above.role != "text" or above.source.startswith("# "):
        return ""
    return body.pop(len(body) - 1 - body[::-1].index(above)).source


def _is_private_helper(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and node.name.startswith("_")


def _is_demo(nodes: list[ast.stmt]) -> bool:
    first = nodes[0] if len(nodes) == 1 else None
    return isinstance(first, ast.If) and ast.unparse(first.test) == DEMO_GUARD


def _stub(source: str, function: ast.FunctionDef, exercise: Exercise) -> str:
    """The signature and the docstring, rebuilt so that no comment or line of the body survives."""
    parameters = tuple(a.arg for a in function.args.posonlyargs + function.args.args)
    if parameters != exercise.parameters:
        raise CourseError(
            f"{function.name} takes ({', '.join(parameters)}) in the solution, "
            f"but ({', '.join(exercise.parameters)}) in the checks"
        )
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    lines = [f"def {function.name}({ast.unparse(function.args)}){returns}:"]
    if ast.get_docstring(function):
        lines.append(f"    {ast.get_source_segment(source, function.body[0])}")
    return "\n".join([*lines, "    raise NotImplementedError"])


def _fold_hints(text: str) -> str:
    """Fold away each paragraph that starts with ``Hint:``."""
    paragraphs = text.split("\n\n")
    hints = [i for i, paragraph in enumerate(paragraphs) if paragraph.startswith("Hint:")]
    for number, i in enumerate(hints, start=1):
        label = f"Hint {number}" if len(hints) > 1 else "Hint"
        hint = paragraphs[i].removeprefix("Hint:").strip()
        paragraphs[i] = f"<details>\n<summary>{label}</summary>\n\n{hint}\n\n</details>"
    return "\n\n".join(paragraphs)


def _require_every_exercise(assignment: Assignment, defined: list[str]) -> None:
    wanted = [exercise.name for exercise in assignment.exercises]
    if defined != wanted:
        raise CourseError(
            f"the solution must define {', '.join(wanted)}, once each and in that order, "
            f"but it defines {', '.join(defined) or 'none of them'}"
        )
