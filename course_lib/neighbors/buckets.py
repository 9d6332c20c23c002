"""Reading hash tables with no loop: a table is a sorted array, and a bucket is a run in it."""

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu


def repeat(values: Array, counts: Array) -> Array:
    """``np.repeat`` for 1-D integers. On a GPU it is a running sum of jumps."""
    if not on_gpu(values):
        return np.repeat(values, counts)
    xp = namespace(values)
    (kept,) = xp.nonzero(counts)
    values, counts = values[kept], counts[kept]
    jumps = xp.zeros(int(counts.sum()), dtype=values.dtype)
    jumps[:1] = values[:1]
    jumps[xp.cumsum(counts[:-1])] = values[1:] - values[:-1]
    return xp.cumsum(jumps, dtype=values.dtype)


def read_buckets(entries: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """List ``entries[start : start + size]`` for every bucket of every query, in order.

    `starts` and `sizes` have one row a query. Returns, for each entry read, its query and itself.
    """
    xp = namespace(entries)
    owners = repeat(xp.arange(len(sizes), dtype=entries.dtype), sizes.sum(axis=1))
    starts, sizes = starts.ravel(), sizes.ravel()
    read_before = xp.cumsum(sizes) - sizes
    positions = repeat(starts - read_before, sizes)
    positions += xp.arange(len(positions))
    return owners, entries.take(positions)


def places_in_runs(owners: Array, n_owners: int) -> Array:
    """0, 1, 2, ... along each run of equal values in the sorted array `owners`."""
    xp = namespace(owners)
    return xp.arange(len(owners)) - xp.searchsorted(owners, xp.arange(n_owners))[owners]
