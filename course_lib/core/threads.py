"""Using every core from Python.

NumPy spreads only its matrix products over the cores, through BLAS. But it releases Python's lock
for most other work too, so one thread a core, each with blocks of its own, speeds up all of it.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import Any, TypeVar

Block = TypeVar("Block")
Result = TypeVar("Result")

# More threads than this lose more in waiting for Python's lock than they gain.
MAX_THREADS = 8

_inside_a_block = ContextVar("inside_a_block", default=False)
# One entry for each `own_threads` that is open: the threads that each BLAS had before the first.
_holds: list[list[int]] = []
_holds_lock = Lock()


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS at one thread, and give the number of threads that we may run in its place.

    That is as many as BLAS had, so ``OMP_NUM_THREADS`` and threadpoolctl limit us too.

    After a product of its own, BLAS's threads spin for a while, and take the cores from ours. So
    a fit that does its heavy work in blocks should hold this throughout. It nests, and it works
    as a decorator.
    """
    with _holds_lock:
        before = _holds[0] if _holds else [library.num_threads for library in _blas()]
        if not _holds:
            _set_blas_threads([1] * len(before))
        _holds.append(before)
    try:
        yield 1 if _inside_a_block.get() else min(min(before, default=1), MAX_THREADS)
    finally:
        with _holds_lock:
            _holds.pop()
            if not _holds:
                _set_blas_threads(before)


def map_on_threads(
    function: Callable[[Block], Result], blocks: Sequence[Block], n_threads: int
) -> Generator[Result, None, None]:
    """Yield ``function(block)`` for each block, in order. The caller is one of the threads."""
    waiting, results = deque(enumerate(blocks)), dict[int, Result]()
    context = copy_context()
    context.run(_inside_a_block.set, True)

    def do_next_block() -> bool:
        try:
            position, block = waiting.popleft()
        except IndexError:
            return False
        results[position] = context.copy().run(function, block)
        return True

    def keep_working() -> None:
        try:
            while do_next_block():
                pass
        finally:
            waiting.clear()

    def finish() -> None:
        """Drop the blocks not yet begun, wait for the others, and raise any error of theirs."""
        waiting.clear()
        while workers:
            if not (worker := workers.pop()).cancel():
                worker.result()

    workers = [_pool(os.getpid()).submit(keep_working) for _ in range(n_threads - 1)]
    try:
        for position in range(len(blocks)):
            while position not in results and do_next_block():
                pass
            if position not in results:
                finish()
            yield results.pop(position)
    finally:
        finish()


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        library.set_num_threads(count)


@cache
def _blas() -> list[Any]:
    """The BLAS libraries in this process. Python in a web page has no threads to control."""
    if sys.platform == "emscripten":
        return []
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(process_id: int) -> Any:
    """One pool a process: a forked child inherits its parent's pool, but not its threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_THREADS - 1)
