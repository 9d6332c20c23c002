"""Mistakes that feedback can name. These occur in many exercises; an assignment adds its own."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Mistake:
    """An ``id`` for class statistics, and ``advice`` that points to the cure without giving it."""

    id: str
    advice: str


class AnyOf:
    """The results of several variants of one mistake."""

    def __init__(self, *results: Any) -> None:
        self.results = results


def results_of(suspect: Any) -> tuple[Any, ...]:
    """What a mistake would give, from a value, an `AnyOf`, or a function that returns either."""
    suspect = suspect() if callable(suspect) else suspect
    return suspect.results if isinstance(suspect, AnyOf) else (suspect,)


# Recognised in every exercise, with no help from its checks.
RETURNED_NOTHING = Mistake("returned-nothing", "Is a `return` missing? Printing is not returning.")
CHANGED_INPUT = Mistake(
    "changed-input",
    "You changed the caller's data in place. `a -= b`, `a[i] = b` and `a.sort()` all write into "
    "`a`: make a new array, or work on a copy.",
)
NO_NUMPY = Mistake(
    "no-numpy", "NumPy is not imported. Run the cell with `import numpy as np`, or add that line."
)
WRONG_ARGUMENTS = Mistake(
    "wrong-arguments",
    "Its arguments are not those of the exercise. It must take the inputs shown, in that order.",
)
UNDEFINED_NAME = Mistake(
    "undefined-name",
    "A name is not defined. Check its spelling, and that the cell that defines or imports it ran.",
)
SHAPE_MISMATCH = Mistake(
    "shape-mismatch",
    "Two shapes do not fit. Points are rows: print the shapes on that line, and look for a "
    "missing transpose or a wrong axis.",
)
NOT_FINITE = Mistake(
    "not-finite",
    "Look for a division by zero, an overflow, or the root or logarithm of a number that is "
    "not positive.",
)
TRANSPOSED = Mistake("transposed", "Rows and columns are swapped: this is the transpose.")
WRONG_SIGN = Mistake("wrong-sign", "The sign is wrong: this is minus the answer.")
FACTOR_OF_TWO = Mistake("factor-of-two", "This is out by a factor of two.")
EXTRA_AXIS = Mistake("extra-axis", "There is a spare axis of length 1, perhaps from `keepdims`.")
SWAPPED_OUTPUTS = Mistake("swapped-outputs", "The two results are in the wrong order.")
TOO_SLOW = Mistake("timed-out", "Look for a loop that never ends.")

# Recognised where a check says what result they would give.
NOT_CENTERED = Mistake("not-centered", "You forgot to centre: subtract the mean point first.")
N_MINUS_ONE = Mistake(
    "n-minus-one", "You divided by n - 1, as `np.cov` does by default. This course divides by n."
)
ROWS_FOR_COLUMNS = Mistake(
    "rows-for-columns", "You took the columns for the points. Each row is a point."
)
SUM_FOR_MEAN = Mistake("sum-for-mean", "This is the sum, where the mean is wanted.")
MEAN_FOR_SUM = Mistake("mean-for-sum", "This is the mean, where the sum is wanted.")
NOT_SQUARED = Mistake("not-squared", "You used distances where squared distances are wanted.")
OWN_NEIGHBOR = Mistake("own-neighbor", "You counted a point as its own neighbour.")
NOT_EUCLIDEAN = Mistake("not-euclidean", "You added absolute differences, and not their squares.")
FARTHEST = Mistake("farthest", "You took the farthest points, where the nearest are wanted.")
LOG_BASE = Mistake("log-base", "The logarithm is the natural one.")
STEP_COUNT = Mistake("step-count", "The number of steps is out by one.")
ROWS_OF_EIGH = Mistake(
    "rows-of-eigh", "You took rows of the matrix that `eigh` returns. Its eigenvectors are columns."
)
TABLE_OF_PAIRS = Mistake(
    "table-of-pairs",
    "Something with an entry for every pair was made, or kept row by row: the distances, say, or "
    "the probabilities. Finish with each row before you turn to the next.",
)
FAVORS_FAR = Mistake("favors-far", "Far points get the most weight: a minus sign is missing.")
WRONG_TOTAL = Mistake(
    "wrong-total",
    "You normalised by the wrong total. Each row has its own: check the axis, and `keepdims`.",
)
SOFTMAX_OVERFLOW = Mistake(
    "softmax-overflow",
    "The exponentials overflow, or all round to zero. A softmax does not change when the same "
    "number is subtracted from a whole row: choose that number well.",
)
IGNORED_GENERATOR = Mistake(
    "ignored-generator",
    "Draw every random number from the `rng` that is passed in, not from `np.random` or from a "
    "generator of your own.",
)
