"""Working through an n x n problem a few rows at a time, so that it is never held whole."""

import math
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np

from course_lib.core.backend import Array, on_gpu
from course_lib.core.progress import progress
from course_lib.core.threads import Block, Result, map_on_threads, own_threads

# A CPU is fastest on a block that stays in its cache, and a GPU on one that keeps it busy.
CPU_BLOCK_ENTRIES = 2**19
GPU_BLOCK_ENTRIES = 2**27
# Less work than this is done before a second thread has woken up.
FEWEST_ENTRIES_TO_SHARE = 2**16

if sys.platform == "linux":
    # glibc hands a freed block back to the system, and faults its pages in again for the next,
    # until it has once seen a larger array freed. This one is never touched, so it costs nothing.
    np.empty(30 * 2**20, dtype=np.uint8)


def row_blocks(n_rows: int, width: int, like: object, min_rows: int = 1) -> list[slice]:
    """Cut ``range(n_rows)`` into slices, for work that makes `width` numbers from each row.

    A matrix product wants a few hundred rows to run at full speed: ask for them with `min_rows`.
    """
    entries = GPU_BLOCK_ENTRIES if on_gpu(like) else CPU_BLOCK_ENTRIES
    step = max(min_rows, entries // max(width, 1), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def even_blocks(
    n_rows: int, width: int, like: object, min_rows: int = 1, multiple: int = 2
) -> list[slice]:
    """`row_blocks`, cut again into equal blocks whose number is divisible by `multiple`.

    This is for work that has only a few blocks, where an odd or a short one would idle a core.
    """
    blocks = row_blocks(n_rows, width, like, min_rows)
    if on_gpu(like) or n_rows * width < FEWEST_ENTRIES_TO_SHARE:
        return blocks
    count = min(multiple * math.ceil(len(blocks) / multiple), n_rows)
    return [slice(*ends) for ends in pairwise(n_rows * b // count for b in range(count + 1))]


def thread_shares(
    n_rows: int, width: int, like: object, min_rows: int = 1, merge: int = 1
) -> list[slice]:
    """`even_blocks`, the same number for each thread. Work that fits one block stays whole.

    The cuts depend on the number of threads, so use this only where they cannot change a result.
    A thread may wait for Python's lock between any two calls, so it can pay to `merge` a few
    blocks into one.
    """
    if on_gpu(like) or n_rows * width <= CPU_BLOCK_ENTRIES:
        return row_blocks(n_rows, width, like, min_rows)
    with own_threads() as n_threads:
        min_rows = merge * max(min_rows, CPU_BLOCK_ENTRIES // width)
        return even_blocks(n_rows, width, like, min_rows, n_threads)


def spread_sample(X: Array, size: int) -> Array:
    """At most `size` evenly spaced rows. Unlike a random sample, it needs no seed."""
    return X[:: math.ceil(len(X) / size)]


def map_blocks(
    function: Callable[[Block], Result], blocks: Sequence[Block], like: object
) -> Generator[Result, None, None]:
    """Yield ``function(block)`` for each block, in order, using every core.

    `function` must write to nothing that another block reads or writes. BLAS stays at one thread
    until the iterator is used up or closed, so wrap it in `closing` if you keep it in a variable.
    """
    if on_gpu(like) or len(blocks) < 2:
        yield from map(function, blocks)
        return
    with own_threads() as n_threads:
        yield from map_on_threads(function, blocks, min(n_threads, len(blocks)))


def for_each_block(
    function: Callable[[Block], object], blocks: Sequence[Block], like: object, title: str = ""
) -> None:
    """`map_blocks` for a `function` that writes its result into an array of the caller's.

    Work that has a `title` gets a progress bar.
    """
    # Closing the iterator drops the blocks that are still queued, so that Ctrl-C stops at once.
    with closing(map_blocks(function, blocks, like)) as done:
        for _ in progress(done, title, len(blocks)) if title and len(blocks) > 1 else done:
            pass
