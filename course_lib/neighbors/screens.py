"""The forms in which a search compares points: whole, or as long or short sketches."""

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import for_each_block, row_blocks, spread_sample
from course_lib.core.threads import own_threads
from course_lib.neighbors.estimates import FLOAT32, Lifted, lift
from course_lib.neighbors.pruning import Sketcher
from course_lib.neighbors.sieve import SUBTRACTION_COST

# Points this wide are worth sketching. A sketch keeps a third of the width, up to a limit.
WIDE_FROM = 192
WIDEST_SKETCH = 160
SHORT_SKETCH = 48
ROWS_FOR_COMPONENTS = 2048
# Sketches are made only if, in a trial of this size, they leave few points to be measured.
ROWS_FOR_A_TRIAL, TRIAL_QUERIES = 1024, 64
MOST_NOT_RULED_OUT = 1 / SUBTRACTION_COST


class Screen:
    """The rows of `X` as `points` to estimate with: lifted in `dtype`, and perhaps sketched.

    `row_numbers` chooses some of the rows, and by default all.
    """

    def __init__(
        self,
        X: Array,
        center: Array,
        dtype: np.dtype,
        sketcher: Sketcher | None = None,
        row_numbers: Array = None,
    ) -> None:
        self.center, self.dtype, self.sketcher = center, dtype, sketcher
        self.is_sketch, self.n_rows = sketcher is not None, len(X)
        self.row_numbers = namespace(X).arange(len(X)) if row_numbers is None else row_numbers
        self.X = X if len(self.row_numbers) == len(X) else X[row_numbers]
        self.points = self.convert_all(self.X)

    def convert(self, X: Array) -> Lifted:
        """A few points, or one, in this screen's form."""
        lifted = lift(X, self.center, self.dtype)
        return self.sketcher(lifted) if self.sketcher else lifted

    def convert_all(self, X: Array) -> Lifted:
        """`convert` by blocks, so that sketches never need a second copy of wide points."""
        blocks = row_blocks(len(X), 2 * X.shape[1], X)
        if len(blocks) == 1:
            return self.convert(X)
        first, gamma = self.convert(X[0])
        rows = namespace(X).empty((len(X), len(first)), dtype=self.dtype)

        def fill(block: slice) -> None:
            rows[block] = self.convert(X[block]).rows

        for_each_block(fill, blocks, X)
        return Lifted(rows, gamma)


@own_threads()
def sketches_if_useful(X: Array, center: Array) -> Screen | None:
    """Sketches of `X`, if a sample shows that they would be much shorter and rule out much."""
    if X.shape[1] < WIDE_FROM:
        return None
    sketcher = sketcher_for(X, center, FLOAT32, min(X.shape[1] // 3, WIDEST_SKETCH))
    # Counting from the other end gives mostly other rows. The components would flatter their own.
    others = lift(spread_sample(X[::-1], ROWS_FOR_A_TRIAL), center, FLOAT32)
    if sketcher.share_not_ruled_out(others, TRIAL_QUERIES) > MOST_NOT_RULED_OUT:
        return None
    return Screen(X, center, FLOAT32, sketcher)


@own_threads()
def short_sketches(X: Array, center: Array) -> Screen:
    """Still shorter sketches of `X`, for single queries."""
    sketcher = sketcher_for(X, center, FLOAT32, min(X.shape[1] // 6, SHORT_SKETCH))
    screen = Screen(X, center, FLOAT32, sketcher)
    # A product with one vector is faster if each coordinate is stored in one long run.
    screen.points = screen.points._replace(rows=np.asfortranarray(screen.points.rows))
    return screen


def sketcher_for(X: Array, center: Array, dtype: np.dtype, width: int) -> Sketcher:
    """Makes sketches with `width` principal coordinates, which it learns from a sample of `X`."""
    return Sketcher(lift(spread_sample(X, ROWS_FOR_COMPONENTS), center, dtype), width)
