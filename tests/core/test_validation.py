import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from course_lib.core.validation import (
    as_generator,
    as_labels,
    as_points,
    check_choice,
    check_count,
    check_number,
)

PLAIN = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize(
    "X",
    [
        np.asfortranarray(PLAIN),
        np.repeat(PLAIN, 2, axis=1)[:, ::2],
        PLAIN.tolist(),
        PLAIN.astype(np.uint8),
        PLAIN.astype(object),
        PLAIN.astype(">f8"),
        pd.DataFrame(PLAIN),
    ],
)
def test_every_layout_gives_the_plain_array(X):
    points = as_points(X)
    assert points.dtype == np.float64
    assert points.flags.c_contiguous
    assert_array_equal(points, PLAIN)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([[1, np.nan]], "contains NaN"),
        ([[1, -np.inf]], "contains infinity"),
        (np.full((2, 2), 1e30, np.float32), "overflow float32"),
        (np.full((2, 2), 1e-30, np.float32), "underflow float32"),
        (np.empty((0, 2)), "has 0 sample"),
        (np.empty((3, 0)), "has 0 feature"),
        ([1.0, 2.0], "must be a 2D array"),
        ([[1j, 2]], "Complex"),
        (PLAIN, "has 3 features .* must have 2"),
    ],
)
def test_bad_points_name_the_argument_and_the_cause(backend, X, cause):
    with pytest.raises(ValueError, match=f"^queries .*{cause}"):
        as_points(backend.array(X), "queries", like=backend.array(np.ones((1, 2))))


@pytest.mark.parametrize("at_once", [1000, 10**6], ids=["on threads", "in turn"])
def test_squares_that_overflow_only_once_the_parts_are_added_are_refused(monkeypatch, at_once):
    monkeypatch.setattr("course_lib.core.validation.ENTRIES_SCANNED_AT_ONCE", at_once)
    as_points(np.full((20_000, 1), 1e17, np.float32))
    with pytest.raises(ValueError, match="overflow float32"):
        as_points(np.full((40_000, 1), 1e17, np.float32))


@pytest.mark.parametrize("X", [[[1, 2], [3]], [["one", "two"]]])
def test_ragged_rows_and_words_are_refused(X):
    with pytest.raises(ValueError, match="X must be a rectangular array of real numbers"):
        as_points(X)


def test_devices_do_not_mix(strict_backend):
    with pytest.raises(ValueError, match=r"Y is on the CPU.*to_device\(Y, 'gpu'\)"):
        as_points(PLAIN, "Y", like=strict_backend.array(PLAIN))


@pytest.mark.parametrize(
    "y", [["b", "a", "b", "c"], [7, -1, 7, 40], [7.0, -1.0, 7.0, 40.0], [2, 0, 2, 3], [0, -1, 0, 1]]
)
def test_labels_come_back_from_their_codes(backend, y):
    classes, codes = as_labels(y, backend.array(PLAIN))
    assert backend.host(codes).tolist() == [1, 0, 1, 2]
    assert classes[[1, 0, 1, 2]].tolist() == y


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "is None"),
        ([1, 2], "each of the 4 points"),
        ([1, 2, np.nan, 1], "NaN"),
        ([0.5, 1, 2, 3], "continuous"),
        (["a", None, "b", "a"], "missing"),
    ],
)
def test_bad_labels_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        as_labels(y, PLAIN)


@pytest.mark.parametrize("value", [0, 4, 2.0, True, "2", None])
def test_a_count_is_a_whole_number_in_range(value):
    with pytest.raises(ValueError, match=r"k must be an integer from 1 to 3 \(the width\)"):
        check_count(value, "k", 1, 3, "the width")


@pytest.mark.parametrize("value", [0, 1, np.nan, "0.5"])
def test_a_number_lies_strictly_inside_its_range(value):
    with pytest.raises(ValueError, match="eps must be a number above 0 and below 1"):
        check_number(value, "eps", 0, 1)


def test_a_closed_range_takes_its_ends():
    assert check_number(np.float32(1), "mu", 0, 1, closed=True) == 1


def test_a_wrong_choice_lists_the_right_ones():
    with pytest.raises(ValueError, match="'a', 'b', not 'c'"):
        check_choice("c", "kind", ("a", "b"))


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_each_kind_of_seed_fixes_the_draws(seed):
    first, again, other = (as_generator(seed(n)).random() for n in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ma.masked_equal([[1.0], [-999.0]], -999), "X has masked entries"),
        (np.array([["2020-01-01"], ["NaT"]], dtype="datetime64[D]"), "X must.*dates"),
    ],
)
def test_a_hidden_missing_value_is_not_read_as_a_number(X, message):
    with pytest.raises(ValueError, match=message):
        as_points(X)


@pytest.mark.parametrize("y", [["a", np.nan, "b", "a"], ["1", 1, "2", 2]])
def test_a_list_of_words_does_not_swallow_other_labels(y):
    with pytest.raises(ValueError, match="y mixes kinds of label, or has missing ones"):
        as_labels(y, PLAIN)
