"""Sharing a batch between cores."""

from itertools import pairwise

from course_lib.core.backend import on_gpu
from course_lib.core.blocks import row_blocks

# Less work than this is done before a second thread has woken up.
FEWEST_ENTRIES_TO_SHARE = 2**16


def even_blocks(n_rows: int, width: int, like: object, min_rows: int = 1) -> list[slice]:
    """`row_blocks`, cut again into an even number of equal blocks.

    Each stage of a training step has only a few blocks, and waits for the last. An odd or a short
    one would leave a core idle.
    """
    blocks = row_blocks(n_rows, width, like, min_rows)
    if on_gpu(like) or n_rows * width < FEWEST_ENTRIES_TO_SHARE:
        return blocks
    count = min(len(blocks) + len(blocks) % 2, n_rows)
    return [slice(*ends) for ends in pairwise(n_rows * b // count for b in range(count + 1))]
