"""Keeping to NumPy: one verdict in a notebook and in the page. tests/book adds the grader."""

import json
import subprocess
import sys

import pytest

from course_lib.checks import Assignment, load_assignment, local_runner, run_exercise

DEFLATE = "import numpy as np\n{}\ndef deflate(C, a, v):\n    {}\n    return C - a * np.outer(v, v)"
USES = [
    ("import scipy.special", "scipy.special.erf(1)"),
    ("import scipy.special as sp", "sp.erf(1)"),
    ("from scipy.special import erf as f", "f(1)"),
    ("from scipy.linalg import norm", "[norm(v) for _ in v]"),
    ("from scipy.special import erf\ndef helper(): return erf(1)", "helper()"),
    ("try:\n    from scipy.special import erf\nexcept ImportError:\n    erf = abs", "erf(1)"),
    ("", "from scipy.special import erf"),
]
INNOCENT = [
    ("import scipy.linalg", ""),
    ("from scipy import linalg", "np.linalg.norm(v)"),
    ("import math\nfrom scipy.special import erf", "math.erf(1)"),
    ("from scipy.special import erf\ndef unused(): return erf(1)", ""),
    ("from numpy import exp", "exp(1)"),
]
SOURCES = [DEFLATE.format(*parts) for parts in USES + INNOCENT]
VERDICTS = ["refused"] * len(USES) + ["passed"] * len(INNOCENT)

AS_IN_THE_PAGE = """
import json, sys
from course_lib.checks import load_assignment
from course_lib.site.browser.checking import check

sys.modules["scipy"] = None
assignment = load_assignment("hw1_pca")
for source in json.load(sys.stdin):
    cell = {"cell_type": "code", "source": source, "metadata": {"tags": []}}
    print(check(assignment, json.dumps({"cells": [cell]}), "deflate")["status"])
"""


def result_of(exercise, source):
    namespace = {}
    exec(source, namespace)
    return run_exercise(exercise, local_runner(namespace), seed=0)


@pytest.mark.parametrize(("source", "verdict"), list(zip(SOURCES, VERDICTS, strict=True)))
def test_using_scipy_is_refused_and_only_importing_it_is_not(source, verdict):
    result = result_of(load_assignment("hw1_pca")["deflate"], source)
    assert (result.status, "SciPy" in result.message) == (verdict, verdict == "refused")


@pytest.mark.slow
def test_the_page_gives_the_same_verdicts_with_no_scipy():
    command = [sys.executable, "-c", AS_IN_THE_PAGE]
    assert (
        subprocess.check_output(command, input=json.dumps(SOURCES), text=True).split() == VERDICTS
    )


def test_an_instructors_own_assignment_allows_scipy():
    exercise = Assignment("own", "Own").exercise("f(x)", points=1)
    exercise.must("be odd")(lambda kernel, rng: kernel(0).equals(0))
    assert result_of(exercise, "from scipy.special import erf\ndef f(x): return erf(x)").passed
