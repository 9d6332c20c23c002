"""`check`, `ready` and `progress`, as a student's script calls them."""

import time

import numpy as np
import pytest

from course_lib import check
from course_lib.checks import progress, ready
from course_lib.core.errors import CourseError
from solutions.hw1_pca import deflate


def covariance(X):
    return np.cov(X.T)


def pca(X, k):
    values, vectors = np.linalg.eigh(covariance(X))
    return vectors.T[::-1][:k], values[::-1][:k]


def test_check_prints_the_mistake_and_the_kernel_that_caused_it(capsys):
    result = check(pca)
    assert not result and (result.score, result.blamed) == (6, ["covariance"])
    printed = capsys.readouterr().out
    assert "This calls `covariance`" in printed and "n - 1" in printed


def test_a_lambda_is_known_by_its_name_in_the_notebook():
    notebook = {"check": check, "ready": ready, "np": np}
    exec("deflate = lambda C, value, v: C - value * np.outer(v, v)", notebook)
    assert eval("check(deflate).passed and ready(deflate)", notebook)


def test_a_table_counts_as_its_array():
    class Table:
        def __init__(self, X):
            self.X = X

        def to_numpy(self):
            return np.atleast_2d(np.cov(self.X.T, bias=True))

    def covariance(X):
        return Table(X)

    assert check(covariance)


def test_ready_names_what_it_waits_for(capsys):
    assert ready(deflate) and capsys.readouterr().out == ""
    assert not ready(deflate, pca) and capsys.readouterr().out.endswith(": pca.\n")


def test_progress_checks_what_the_caller_has_defined(capsys):
    progress("hw1_pca")
    assert "14 of 100 points. 10 of 11 exercises to go." in capsys.readouterr().out


def test_check_warns_of_an_answer_that_the_grader_would_stop(monkeypatch, capsys):
    assert check(deflate) and "grader stops" not in capsys.readouterr().out
    monkeypatch.setattr(time, "thread_time", iter([1, 5]).__next__)
    assert check(deflate) and "took 4.0 s" in capsys.readouterr().out


def covarience(X):
    pass


@pytest.mark.parametrize(
    ("thing", "message"),
    [("pca", "the function itself"), (len, "called len"), (covarience, "mean covariance")],
)
def test_check_of_something_else_says_what_to_give(thing, message):
    with pytest.raises(CourseError, match=message):
        check(thing)
