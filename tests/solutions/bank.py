"""Answers, right and wrong, that put an assignment's checks to the test."""

import inspect
import os
import runpy
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from course_lib.checks import load_assignment, local_runner, run_exercise

ROOT = Path(__file__).parents[2]
SEEDS = range(1, 1 + int(os.environ.get("CHECK_SEEDS", "2")))


class Wrong(NamedTuple):
    function: object
    mistake: str | None  # the id that the feedback must give first; None if it cannot be recognised


class Bank:
    """Filled in by ``banks/<assignment>.py``. Each list is keyed by the kernel's name."""

    def __init__(self, name):
        self.assignment = load_assignment(name)
        self.solution = runpy.run_path(str(ROOT / "solutions" / f"{name}.py"))
        self.wrong_versions = defaultdict(list)
        self.right_versions = defaultdict(list)
        self.comparisons = defaultdict(list)

    def edit(self, kernel, mistake, *replacements):
        """Add a wrong version: the solution, with each ``old, new`` pair of strings replaced."""
        source = self.source(kernel)
        head, quotes, body = source.rpartition('"""')
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert body.count(old) == 1, f"{old!r} must occur once in the body of {kernel}"
            body = body.replace(old, new)
        self.wrong(kernel, mistake)(self.define(kernel, head + quotes + body))

    def wrong(self, kernel, mistake):
        """Decorate a wrong version."""
        return lambda function: self.wrong_versions[kernel].append(Wrong(function, mistake))

    def right(self, kernel):
        """Decorate a right version that is written another way."""
        return self.right_versions[kernel].append

    def agrees(self, kernel):
        """Decorate ``compare(solution, rng)``, which holds the solution against course_lib."""
        return self.comparisons[kernel].append

    def source(self, kernel):
        return inspect.getsource(self.solution[kernel])

    def define(self, kernel, source):
        namespace = {**self.solution, "__name__": "student"}
        exec(source, namespace)
        return namespace[kernel]

    def run(self, kernel, function, seed):
        """The result for a student who wrote ``function``, and the solution everywhere else."""
        runner = local_runner({**self.solution, kernel: function})
        return run_exercise(self.assignment[kernel], runner, seed)


@cache
def bank_of(name):
    return import_module(f"tests.solutions.banks.{name}").bank
