"""Assignments, their exercises and the properties that an answer must have; and finding them."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from course_lib.checks import assignments
from course_lib.checks.kernel import Kernel
from course_lib.core.errors import CourseError

# The files of an instructor's own assignment.
SOLUTION_FILE, CHECKS_FILE, HIDDEN_CHECKS_FILE = "solution.py", "checks.py", "hidden_checks.py"

Check = Callable[[Kernel, np.random.Generator], None]


@dataclass
class Property:
    """One thing that an answer must do. It earns its share of the points, or none of it."""

    title: str
    check: Check
    weight: float
    hidden: bool


@dataclass
class Exercise:
    """One function for the student to write."""

    name: str
    parameters: tuple[str, ...]
    points: float
    earlier: tuple["Exercise", ...] = field(default=(), repr=False)  # those that it may call
    properties: list[Property] = field(default_factory=list, repr=False)

    def must(
        self, title: str, weight: float = 1, *, hidden: bool = False
    ) -> Callable[[Check], Check]:
        """Decorate ``check(kernel, rng)`` to add it as a property. ``title`` follows "It must"."""
        if not weight > 0:
            raise CourseError(f"the property {title!r} of {self.name} needs a weight above 0")

        def add(check: Check) -> Check:
            self.properties.append(Property(title, check, weight, hidden))
            return check

        return add


@dataclass
class Assignment:
    """Exercises in the order in which a student meets them."""

    name: str
    title: str
    exercises: list[Exercise] = field(default_factory=list)
    source: Path | None = None  # an instructor's folder or checks file; None if built in

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]*", self.name):
            raise CourseError(f"{self.name!r} names files: use only letters, digits, _ and -")

    @property
    def points(self) -> float:
        return sum(exercise.points for exercise in self.exercises)

    def exercise(self, signature: str, points: float) -> Exercise:
        """Add an exercise, given a signature such as ``"pca(X, k)"``."""
        match = re.fullmatch(r"(\w+)\(([\w, ]*)\)", signature)
        if not match:
            raise CourseError(
                f"write a signature as 'name(a, b)', with no defaults or types, not {signature!r}"
            )
        if not points > 0:
            raise CourseError(f"{match[1]} must be worth more than 0 points, not {points}")
        if any(match[1] == other.name for other in self.exercises):
            raise CourseError(f"{self.name} has two exercises called {match[1]}")
        parameters = tuple(re.findall(r"\w+", match[2]))
        self.exercises.append(Exercise(match[1], parameters, points, tuple(self.exercises)))
        return self.exercises[-1]

    def __getitem__(self, name: str) -> Exercise:
        return {exercise.name: exercise for exercise in self.exercises}[name]


def builtin_names() -> list[str]:
    """The names of the course's own assignments, in order."""
    modules = pkgutil.iter_modules(assignments.__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def load_assignment(which: str | Path, *, hidden: bool = True) -> Assignment:
    """A built-in assignment by name, or an instructor's own by its folder or its checks file.

    A folder holds ``checks.py``, which students get, or ``hidden_checks.py``, which they do not,
    or both. The second continues the first, with the same variables, and every property that it
    adds is hidden. With ``hidden=False`` it is not read.
    """
    if which in builtin_names():
        module = import_module(f"{assignments.__name__}.{which}")
        for part in pkgutil.iter_modules(getattr(module, "__path__", [])):  # in order of name
            import_module(f"{module.__name__}.{part.name}")
        return module.assignment
    source = Path(which)
    names = [CHECKS_FILE, HIDDEN_CHECKS_FILE] if hidden else [CHECKS_FILE]
    candidates = [source] if source.suffix == ".py" else [source / name for name in names]
    files = [file for file in candidates if file.is_file()]
    if not files:
        raise CourseError(
            f"there is no assignment {str(which)!r}: give one of {', '.join(builtin_names())}, "
            f"or a folder that holds {' or '.join(names)}"
        )
    assignment = _run_checks_files(files)
    assignment.source = source.resolve()
    unchecked = [exercise.name for exercise in assignment.exercises if not exercise.properties]
    if unchecked and hidden and source.is_dir():
        raise CourseError(f"{unchecked[0]} has no property: give it one with `must`")
    # A student's copy leaves out the exercises whose properties are all hidden.
    assignment.exercises = [e for e in assignment.exercises if e.properties]
    for exercise in assignment.exercises:
        exercise.earlier = tuple(earlier for earlier in exercise.earlier if earlier.properties)
    return assignment


def _run_checks_files(files: list[Path]) -> Assignment:
    namespace: dict[str, Any] = {"__name__": "own_checks"}
    seen: list[Property] = []
    for file in files:
        namespace["__file__"] = str(file)
        try:
            exec(compile(file.read_bytes(), file, "exec"), namespace)
        except Exception as error:
            raise CourseError(f"{file} does not run: {type(error).__name__}: {error}") from error
        assignment = namespace.get("assignment")
        if not isinstance(assignment, Assignment) or not assignment.exercises:
            raise CourseError(f"{file} must set `assignment = Assignment(...)` and add exercises")
        properties = [p for exercise in assignment.exercises for p in exercise.properties]
        if file.name == HIDDEN_CHECKS_FILE:
            for added in properties:
                added.hidden = added.hidden or added not in seen
        seen = properties
    return namespace["assignment"]
