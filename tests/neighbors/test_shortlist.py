import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from course_lib.neighbors.shortlist import Candidates, Shortlist, nearest_of


def test_only_candidates_count_and_ties_go_to_the_earlier_row(backend):
    X, Q = backend.array([[-2.0], [1], [2], [5]]), backend.array([[0], [5]])
    owners, points = backend.array([[0, 0, 1, 0, 1, 0], [3, 2, 0, 1, 2, 0]], int)
    squared, indices = nearest_of(X, Q, owners, points, 2)
    assert indices.tolist() == [[1, 0], [2, 0]]
    assert squared.tolist() == [[1, 4], [9, 49]]


@given(arrays(int, (12, 2), elements=st.integers(-2, 2)), st.permutations(range(27)))
def test_the_order_of_the_candidates_does_not_matter(grid, pairs):
    X, Q = np.split(grid.astype(float), [9])
    expected = np.square(Q[:, None] - X).sum(axis=2).argsort(axis=1, kind="stable")[:, :4]
    assert nearest_of(X, Q, *np.divmod(pairs, 9), 4)[1].tolist() == expected.tolist()


@given(st.permutations(range(30)), st.integers(1, 10))
def test_a_shortlist_cut_at_its_kth_scores_keeps_the_k_best_of_each_owner(scores, k):
    owners, held = np.arange(30) % 3, Shortlist()
    for part in np.split(np.array([owners, np.arange(30), scores]), [7], axis=1):
        held.add(Candidates(*part))
    cuts = held.kth_scores(3, k)
    assert cuts.tolist() == [sorted(scores[owner::3])[k - 1] for owner in range(3)]
    assert (held.size, held.thin_out(cuts)) == (30, 3 * k)
