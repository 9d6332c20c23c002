import pickle

import numpy as np
import pytest

from course_lib import LSHIndex
from course_lib.datasets import load_digits, load_fashion_mnist
from course_lib.neighbors import nearest_neighbors, recall


@pytest.mark.slow
def test_lsh_searches_exactly_where_a_scan_is_cheaper(backend):
    X = backend.array(load_digits().data[:800])
    index = LSHIndex(random_state=0).fit(X)
    assert (index.n_probes_, index.n_candidates_) == (0, len(X))
    assert recall(index.kneighbors()[1], nearest_neighbors(X, 5)[1]) == 1


@pytest.mark.slow
def test_lsh_keeps_its_recall_for_any_k_and_after_pickling(backend):
    Q, X = map(backend.array, np.split(load_fashion_mnist().data, [400]))
    index = pickle.loads(pickle.dumps(LSHIndex(random_state=0).fit(X)))
    assert index.n_probes_ > 0 and index.n_candidates_ < len(X) / 10
    for k in (1, 10, 40):
        assert recall(index.kneighbors(Q, k)[1], nearest_neighbors(X, k, Q)[1]) >= 0.9


@pytest.mark.slow
def test_lsh_keeps_its_recall_on_classes_that_it_has_not_seen():
    fashion = load_fashion_mnist()
    X, Q = fashion.data[fashion.target < 5], fashion.data[fashion.target >= 5][:300]
    index = LSHIndex(10, random_state=0).fit(X)
    assert index.n_probes_ > 0
    assert recall(index.kneighbors(Q)[1], nearest_neighbors(X, 10, Q)[1]) >= 0.9


def test_a_missing_value_is_refused_by_fit():
    with pytest.raises(ValueError, match="NaN"):
        LSHIndex(1).fit([[0.0], [np.nan], [1]])
