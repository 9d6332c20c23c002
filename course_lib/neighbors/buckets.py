"""Reading hash tables with no loop: a table is a sorted array, and a bucket is a run in it."""

from course_lib.core.backend import Array, namespace


def run_numbers(sizes: Array) -> Array:
    """0 repeated ``sizes[0]`` times, then 1 repeated ``sizes[1]`` times, and so on."""
    xp = namespace(sizes)
    ends = xp.cumsum(sizes)
    return xp.searchsorted(ends, xp.arange(int(ends[-1])), side="right")


def places_in_runs(owners: Array, n_owners: int) -> Array:
    """0, 1, 2, ... along each run of equal values in the sorted array `owners`."""
    xp = namespace(owners)
    return xp.arange(len(owners)) - xp.searchsorted(owners, xp.arange(n_owners))[owners]


def read_buckets(entries: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """List ``entries[start : start + size]`` for every bucket of every query, in order.

    `starts` and `sizes` have one row a query. Returns, for each entry read, its query and itself.
    """
    buckets = run_numbers(sizes.ravel())
    positions = starts.ravel()[buckets] + places_in_runs(buckets, sizes.size)
    return buckets // sizes.shape[1], entries[positions]
