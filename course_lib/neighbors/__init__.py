r"""Nearest neighbours: finding them exactly, voting with them, and finding them by hashing.

`nearest_neighbors` is exact, and `knn_vote` turns its lists into a classifier. For one query q it
gives what these lines give::

    squared = ((X - q) ** 2).sum(axis=1)
    indices = np.argsort(squared, kind="stable")[:k]
    distances = np.sqrt(squared[indices])

It is faster because it runs them on only a few *candidates*, having proved that no other row can be
among the k nearest. Read its modules in this order. The first four are a complete search.

1. ``shortlist``: the three lines, for many queries and their candidates.
2. ``estimates``: all distances from one matrix product, with a bound on its rounding.
3. ``screens``: the points that go into that product. (Only 5 and 6 use its short sketches.)
4. ``sieve``: the candidates are the points that the bound cannot rule out.
5. ``cells``, then ``visits``: regions that a query need not meet, and a search that skips them.
6. ``single`` and ``tree``: short cuts for one query, and for points in a few dimensions.
7. ``search`` and ``exact``: try the cheapest of these, and pass on the queries that it leaves.

Locality-sensitive hashing trades certainty for time. In a `HashFamily` (`BitSampling`,
`Hyperplanes`, `PStable`), points within R collide with probability at least :math:`P_1`, and
points beyond cR with probability at most :math:`P_2`. Keys of k hashes in L tables sharpen that
gap into the S-curve `amplified_probability`. With the k and L of `lsh_parameters`,
`NearNeighborTables` checks only about :math:`n^\rho` points, where
:math:`\rho = \ln P_1 / \ln P_2 < 1`.

`MultiProbeIndex` is the practical relative, which looks for the k nearest points and needs no
radius. Its steps are ``probing`` (which buckets), ``ranking`` (which of their points) and ``trial``
(how many of each). `recall` says how many of the nearest points a search found.
"""

from course_lib.neighbors.exact import ExactIndex, Neighbors, nearest_neighbors
from course_lib.neighbors.families import (
    BitSampling,
    HashFamily,
    Hyperplanes,
    PStable,
    bit_sampling_hash,
    hyperplane_hash,
    p_stable_hash,
    rho,
)
from course_lib.neighbors.multiprobe import Effort, MultiProbeIndex, Work
from course_lib.neighbors.tables import (
    LSHParameters,
    NearNeighbor,
    NearNeighborTables,
    amplified_probability,
    lsh_parameters,
)
from course_lib.neighbors.vote import knn_vote, recall

__all__ = [
    "BitSampling",
    "Effort",
    "ExactIndex",
    "HashFamily",
    "Hyperplanes",
    "LSHParameters",
    "MultiProbeIndex",
    "NearNeighbor",
    "NearNeighborTables",
    "Neighbors",
    "PStable",
    "Work",
    "amplified_probability",
    "bit_sampling_hash",
    "hyperplane_hash",
    "knn_vote",
    "lsh_parameters",
    "nearest_neighbors",
    "p_stable_hash",
    "recall",
    "rho",
]
