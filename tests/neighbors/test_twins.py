import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from course_lib.neighbors.twins import Twins, rows_worth_searching


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 1])))
def test_twins_agree_with_comparing_every_pair(X):
    equal = (X[:, None] == X).all(axis=2)
    assert Twins(X).first.tolist() == [*equal.argmax(axis=1), len(X)]
    kept = np.flatnonzero(np.tril(equal).sum(axis=1) <= 2)
    assert rows_worth_searching(X, 2).tolist() == kept.tolist()


def test_a_first_row_is_spelled_out_as_its_earliest_twins(backend):
    twins = Twins(backend.array([[7], [3], [7], [7], [5], [3]]))
    assert twins.exist and twins.distinct.tolist() == [0, 1, 4]
    lists = backend.array([[1, 0], [4, 6]], int)
    assert twins.spell_out(lists, 2).tolist() == [[1, 5, 0, 2], [4, 6, 6, 6]]
