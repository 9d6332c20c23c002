import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib.neighbors.probing import BalancedTables


@given(st.integers(1, 70), st.integers(1, 4), st.integers(1, 3), st.sampled_from([1, 2, 1000]))
def test_each_table_holds_each_point_once_in_equal_buckets(n, d, n_tables, n_values):
    rng = np.random.default_rng(n)
    tables = BalancedTables(rng.integers(n_values, size=(n, d)).astype(float), n_tables, None, rng)
    assert tables.entries.shape == (n_tables * 2**tables.n_bits, -(-n // 2**tables.n_bits))
    for table in tables.entries.reshape(n_tables, -1):
        assert sorted(table[table != n]) == list(range(n))


def test_a_point_probes_its_own_bucket_first(backend):
    rng = np.random.default_rng(0)
    points = backend.array(rng.standard_normal((256, 3)))
    tables = BalancedTables(points, 2, 5, rng)
    read = backend.host(tables.entries[tables.probe(points, 1)])
    assert (read == np.arange(256)[:, None, None]).any(axis=2).all()


@pytest.mark.parametrize("seed", range(4))
def test_probes_cross_the_closest_hyperplanes_first(seed):
    # The hyperplanes are at 1.5, 3.5 and 5.5, whichever way the normals point. From 3.6, reaching
    # {2, 3} costs 0.1^2, {6, 7} costs 1.9^2, and {0, 1} costs 0.1^2 + 2.1^2.
    tables = BalancedTables(np.arange(8.0)[:, None], 1, 2, np.random.default_rng(seed))
    for n_probes, expected in [(1, {4, 5}), (2, {2, 3, 4, 5}), (3, {2, 3, 4, 5, 6, 7})]:
        assert set(tables.entries[tables.probe(np.array([[3.6]]), n_probes)].ravel()) == expected
