"""One sandbox for many tests."""

import pytest

from course_lib.checks import load_assignment
from course_lib.cli import main
from course_lib.grading.marking import mark
from course_lib.grading.results import Record
from course_lib.grading.sandbox.process import Sandbox, Settings
from course_lib.grading.work import read_own_work
from tests.grading.helpers import TINY, notebook, read_grades, write

QUICK = {"seconds": 0.4, "memory": 128 * 2**20}


@pytest.fixture(scope="session")
def sandbox(confinement_faults):
    """Confined where that can be had."""
    with Sandbox(Settings("none" if confinement_faults else "full", **QUICK)) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def tiny():
    return load_assignment(TINY)


@pytest.fixture
def marked(tmp_path, sandbox, tiny):
    """Mark a notebook with these cells, which has `beside` next to it."""

    def marked(cells, beside=None, sandbox=sandbox):
        write(tmp_path, {"work.ipynb": notebook(cells), **(beside or {})})
        return mark(read_own_work(tmp_path / "work.ipynb"), tiny, sandbox, Record("", "", 7))

    marked.sandbox = sandbox
    return marked


@pytest.fixture
def grade(tmp_path, monkeypatch, confinement_faults):
    """Run `course grade` on the small assignment, and return the rows of grades.csv."""
    monkeypatch.setattr("course_lib.grading.sandbox.selftest.faults", lambda _: confinement_faults)

    def grade(submissions, *options, assignment=TINY, status=0):
        arguments = [assignment, submissions, "--out", tmp_path / "out", "--jobs", 1, *options]
        assert main(["grade", "--unconfined", *map(str, arguments)]) == status
        return read_grades(tmp_path / "out") if status < 2 else None

    return grade
