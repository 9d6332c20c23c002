r"""The power method, with a better polynomial than a power.

Multiplying a vector by p(L) scales its part along each eigenvector by p(λ). We want p small on the
unwanted eigenvalues, from some `cut` up to the top of the spectrum, and large below. Of all
polynomials of degree m that stay within [-1, 1] on an interval, Chebyshev's :math:`T_m` grows the
fastest outside it. Across a gap g it needs about :math:`1/\sqrt g` products, and a power
:math:`1/g`.

Only the speed of the eigensolver depends on this module: it checks its answer against L itself.
"""

import math
from collections.abc import Callable

from course_lib.core.backend import Array, is_sparse, namespace, on_gpu
from course_lib.core.blocks import for_each_block

# No eigenvalue of a Laplacian exceeds twice its largest entry, which we scale to 1.
TOP = 2.0
VECTORS_AT_ONCE = 8


def growth_rate(value: float, cut: float) -> float:
    """Each degree multiplies the part at the eigenvalue `value` by about e to this power."""
    return math.acosh(max((TOP + cut - 2 * value) / (TOP - cut), 1))


def chebyshev_filter(L: Array, V: Array, cut: float, degree: int) -> Array:
    r"""Multiply each row of `V` by :math:`T_m(M)`, in the precision of `L`.

    M is L, shifted and scaled to take the eigenvalues in [cut, TOP] onto [-1, 1]. The recurrence
    is :math:`T_{j+1} = 2 M T_j - T_{j-1}`, from :math:`T_0 = I` and :math:`T_1 = M`.
    """
    middle, radius = (TOP + cut) / 2, (TOP - cut) / 2

    def recur(L: Array, older: Array) -> Array:
        newer = (L @ older - middle * older) / radius
        for _ in range(degree - 1):
            product = L @ newer
            product -= middle * newer
            product *= 2 / radius
            product -= older
            older, newer = newer, product
        return newer

    return on_rows(recur, L, V)


def on_rows(operator: Callable[[Array, Array], Array], L: Array, V: Array) -> Array:
    """Apply ``operator(L, columns)`` to the rows of `V`, in the precision of `L`.

    SciPy's sparse product has one thread, so each of ours takes a few of the vectors.
    """
    xp, step = namespace(V), len(V) or 1
    if is_sparse(L) and not on_gpu(L):
        # L is symmetric, and SciPy's product is faster by columns than by rows.
        L, step = L.T, VECTORS_AT_ONCE
    result = xp.empty(V.shape)

    def apply(rows: slice) -> None:
        result[rows] = operator(L, xp.ascontiguousarray(V[rows].T, dtype=L.dtype)).T

    for_each_block(apply, [slice(start, start + step) for start in range(0, len(V), step)], V)
    return result
