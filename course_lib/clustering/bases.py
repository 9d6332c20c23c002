"""Growing an orthonormal basis, as both stages of the eigensolver do. Vectors are rows."""

import numpy as np

from course_lib.core.backend import Array, namespace

# A direction is dropped if its squared length is below this once the known ones are taken out.
DEPENDENT_BELOW = 1e-13


def new_directions(V: Array, *known: Array) -> Array:
    """An orthonormal basis for what the rows of `V` add to the orthonormal blocks `known`."""
    xp = namespace(V)
    # The second pass removes what rounding left behind in the first.
    for _ in range(2):
        for block in known:
            V = V - (V @ block.T).dot(block)
        gram = V @ V.T
        lengths = xp.sqrt(xp.maximum(gram.diagonal(), np.finfo(float).tiny))
        values, vectors = xp.linalg.eigh(gram / lengths / lengths[:, None])
        kept = xp.flatnonzero(values > DEPENDENT_BELOW)
        V = (vectors[:, kept] / lengths[:, None] / xp.sqrt(values[kept])).T @ V
    return V
