"""What must hold for every assignment as a whole, and for its notebook."""

import re
import subprocess
import sys
from collections import Counter

import nbformat
import numpy as np
import pytest

from course_lib.checks import (
    builtin_names,
    load_assignment,
    local_runner,
    run_assignment,
)
from course_lib.grading.release import find_releases
from tests.solutions.bank import ROOT, bank_of

every_assignment = pytest.mark.parametrize("name", builtin_names())

ONLY_NUMPY = """
import runpy, sys

class OnlyNumPy:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "course_lib"}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, OnlyNumPy())
from course_lib.checks import *

name = sys.argv[1]
runner = local_runner(runpy.run_path(f"solutions/{name}.py"))
for result in run_assignment(load_assignment(name), runner, 0):
    assert result.passed, render_text(result)
"""


def notebook_of(name, solved=False):
    (release,) = find_releases(ROOT, name)
    return nbformat.reads(release.notebook(solved=solved), as_version=4)


def sources(notebook, *roles):
    tags = {f"course-{role}" for role in roles}
    return [cell.source for cell in notebook.cells if tags & set(cell.metadata.tags)]


def test_a_kernels_name_says_which_assignment_it_is_from():
    names = Counter(e.name for name in builtin_names() for e in load_assignment(name).exercises)
    assert [name for name, count in names.items() if count > 1] == []


@every_assignment
def test_its_checks_borrow_from_no_other_assignment(name):
    for file in (ROOT / "course_lib/checks/assignments" / name).glob("*.py"):
        assert set(re.findall(r"assignments\.(\w+)", file.read_text(encoding="utf-8"))) <= {name}


@pytest.mark.slow
def test_the_check_of_restarts_rests_on_the_true_odds_of_one_run():
    solution = bank_of("hw4_spectral").solution  # first, so that the parts load in their order
    from course_lib.checks.assignments.hw4_spectral.part3_cuts import treacherous_path

    A, truth = treacherous_path()
    rows, _ = solution["spectral_embedding"](A, 5, True)
    planted = sum(np.sum(np.var(rows[truth == c], axis=0)) * np.sum(truth == c) for c in range(5))
    rng = np.random.default_rng(0)
    runs = (solution["kmeans"](rows, 5, 1, rng)[0] for _ in range(2000))
    ratios = np.array([solution["kmeans_cost"](rows, centers) for centers in runs]) / planted
    assert ratios.min() == pytest.approx(1) and 0.4 < np.mean(ratios < 1 + 1e-9) < 0.5


@every_assignment
def test_it_is_worth_100_points(name):
    assert (load_assignment(name).name, load_assignment(name).points) == (name, 100)


@every_assignment
def test_nine_in_ten_wrong_answers_have_their_mistake_named(name):
    wrong = [w for versions in bank_of(name).wrong_versions.values() for w in versions]
    assert sum(version.mistake is not None for version in wrong) >= 0.9 * len(wrong)


@every_assignment
def test_the_committed_notebook_is_fresh(name):
    (release,) = find_releases(ROOT, name)
    committed = release.notebook_path.read_text(encoding="utf-8")
    assert committed == release.notebook(), "run `course release`"


@every_assignment
def test_the_blank_notebook_gets_zero(name):
    namespace = {}
    exec("\n".join(sources(notebook_of(name), "given", "stub")), namespace)
    results = run_assignment(load_assignment(name), local_runner(namespace), seed=1)
    assert {(result.status, result.score) for result in results} == {("not_started", 0)}


@every_assignment
def test_the_blank_notebook_holds_no_line_of_a_solution(name):
    bank, text = bank_of(name), "\n".join(cell.source for cell in notebook_of(name).cells)
    for exercise in bank.assignment.exercises:
        lines = map(str.strip, bank.source(exercise.name).rpartition('"""')[2].splitlines())
        assert not [line for line in lines if len(line) > 30 and line in text]


@every_assignment
def test_each_exercise_has_a_hint_and_a_link_to_its_section(name):
    for statement in sources(notebook_of(name), "statement"):
        assert "<summary>Hint" in statement
        links = re.findall(
            r"\[Section (\d)\.(\d)[^]]*\]\(\.\./(book/0\1_\w+/\2_\w+\.md)\)", statement
        )
        assert links, statement
        assert all((ROOT / path).is_file() for *_, path in links), links


@every_assignment
def test_the_checks_and_the_solutions_need_only_numpy(name):
    subprocess.run([sys.executable, "-c", ONLY_NUMPY, name], cwd=ROOT, check=True, timeout=60)


@pytest.mark.slow
@every_assignment
def test_the_blank_and_the_solved_notebook_run_under_nbval(name, tmp_path):
    for solved, status in [(False, "not_started"), (True, "passed")]:
        notebook = notebook_of(name, solved)
        assert sources(notebook, "demo"), "end with the student's functions at work"
        for cell in notebook.cells:
            if "course-check" in cell.metadata.tags:
                cell.source = f"assert {cell.source}.status == {status!r}"
        nbformat.write(notebook, tmp_path / f"{status}.ipynb")
    command = [sys.executable, "-m", "pytest", "-q", "--nbval-lax", "--nbval-current-env"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout[-5000:]
