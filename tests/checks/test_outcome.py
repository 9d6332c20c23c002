"""Calling a student's function, and the plain data that comes back."""

import collections
import gc
import sys
import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from course_lib.checks import call_kernel, local_runner
from course_lib.checks.plain import NotPlain, plain_copy, same


def call(source, *arguments, **options):
    namespace = {"np": np}
    exec(source, namespace)
    return local_runner(namespace)("f", arguments, **options)


def test_a_kernel_works_on_copies_and_its_changes_are_reported():
    X, rng = np.zeros(2), np.random.default_rng(5)
    outcome = call("def f(X, rng):\n X += 1\n return rng.random()", X, rng)
    assert (X.tolist(), outcome.arguments[0].tolist()) == ([0, 0], [1, 1])
    assert outcome.value == rng.random()


def test_the_traceback_holds_only_the_students_lines():
    def helper(X):
        return np.linalg.inv(X)

    def kernel(X):
        return helper(X)

    outcome = call_kernel(kernel, [np.zeros((2, 2))])
    lines = outcome.error.splitlines()
    assert [line.split(",")[0] for line in lines[:4:2]] == ["in kernel", "in helper"]
    assert lines[3:] == ["    return np.linalg.inv(X)", "numpy.linalg.LinAlgError: Singular matrix"]
    assert outcome.called == ["helper", "kernel"]


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        ("def f(): raise NotImplementedError", "not_started"),
        ("def g(): raise NotImplementedError\ndef f(): g()", "raised"),
        ("def f(): raise SystemExit", "raised"),
        ("def f(): f()", "raised"),
        ("def f(): return f", "unreadable"),
        ("def f(): return (i for i in [1])", "unreadable"),
        ("def f(): return range(10**15)", "unreadable"),
        ("def f():\n a = []\n a.append(a)\n return a", "unreadable"),
        ("f = 3", "missing"),
        ("def f():\n import scipy.linalg\n return 1", "returned"),
    ],
)
def test_endings(source, ending):
    assert call(source).ending == ending
    assert sys.getprofile() is None


@pytest.mark.parametrize(
    "source",
    [
        "from course_lib.reduction import covariance as f",
        "from course_lib.reduction import covariance as g\ndef f(X): return g(X)",
        "def f(X):\n import sklearn.decomposition\n return X",
        "import course_lib.reduction as r\ndef f(X):\n try: r.covariance(X)\n except: return 1",
    ],
)
def test_handing_the_work_over_is_refused_under_any_name(source):
    outcome = call(source, np.eye(2))
    assert outcome.ending == "refused"
    assert "earns nothing" in outcome.error


def test_collecting_the_librarys_garbage_is_not_handing_over():
    def kernel():
        gc.collect()
        return 1

    library = {"__name__": "course_lib.litter"}
    exec("class Litter:\n def __del__(self): pass", library)
    cycle = library["Litter"]()
    cycle.itself = cycle
    del cycle
    assert call_kernel(kernel, []).ending == "returned"


def test_an_interrupt_reaches_the_person_who_pressed_the_key_with_what_was_printed(capsys):
    with pytest.raises(KeyboardInterrupt):
        call("def f():\n print('a clue')\n raise KeyboardInterrupt")
    assert capsys.readouterr().out == "a clue\n"


def test_printing_and_warnings_are_kept_short_and_cost_nothing(capsys):
    with warnings.catch_warnings(action="error"):
        outcome = call("def f():\n np.ones(1) / 0\n print('x' * 10**6)\n return 1")
    assert outcome.value == 1
    assert outcome.printed.startswith("warning: divide by zero") and len(outcome.printed) == 2000
    assert capsys.readouterr().out == ""


def test_peak_memory_counts_what_was_freed_again_but_not_the_arguments():
    source = "def f(X): return np.ones(250_000).sum()"
    assert 2e6 <= call(source, np.ones(10**6), measure_memory=True).peak_bytes < 2.1e6
    assert call(source, 0).peak_bytes is None


def test_near_relatives_of_plain_data_are_converted():
    pair = collections.namedtuple("pair", "a b")(np.True_, np.float32(0.5))
    table = collections.defaultdict(list, {(np.int64(1),): {2}})
    assert same(plain_copy([pair, table, range(2)]), [(True, 0.5), {(1,): [2]}, [0, 1]])
    assert same(plain_copy(scipy.sparse.eye_array(2)), np.eye(2))
    with pytest.raises(NotPlain, match="more than 16 MB"):
        plain_copy(scipy.sparse.eye_array(10**5))


@given(
    st.recursive(
        st.none()
        | st.integers()
        | st.floats()
        | st.sampled_from(["", "é"])
        | st.builds(np.arange, st.integers(0, 5)),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
        max_leaves=8,
    )
)
def test_plain_data_is_the_same_as_its_copy(value):
    assert same(value, plain_copy(value))
    assert not same([value], [value, value])
