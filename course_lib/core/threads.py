"""Using every core from Python.

NumPy spreads only its matrix products over the cores, through BLAS. But it releases Python's lock
for most other work too, so one thread a core, each with blocks of its own, speeds up all of it.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from threading import RLock
from typing import Any, TypeVar

Block = TypeVar("Block")
Result = TypeVar("Result")

# More threads than this lose more in waiting for Python's lock than they gain.
MAX_THREADS = 8

_inside_a_block = ContextVar("inside_a_block", default=False)
# Each `own_threads` that is open, and the threads that each BLAS had before the first of them.
_holds: set[object] = set()
_threads_before: list[int] = []
_holds_lock = RLock()


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS at one thread, and give the number of threads that we may run in its place.

    That is as many as BLAS had, so ``OMP_NUM_THREADS`` and threadpoolctl limit us too.

    After a product of its own, BLAS's threads spin for a while, and take the cores from ours. So
    a fit that does its heavy work in blocks should hold this throughout. It nests, and it works
    as a decorator.
    """
    hold = object()
    try:
        with _holds_lock:
            _holds.add(hold)
            if not _threads_before:
                _threads_before[:] = [library.num_threads for library in _blas()]
                _set_blas_threads([1] * len(_threads_before))
            allowed = min(min(_threads_before, default=1), MAX_THREADS)
        yield 1 if _inside_a_block.get() else allowed
    finally:
        try:
            _release(hold)
        except KeyboardInterrupt:
            # Cut short, it would leave every later product in this process on one core.
            _release(hold)
            raise


def _release(hold: object) -> None:
    """Give BLAS its threads back, if this was the last hold. It does no harm to call it twice."""
    with _holds_lock:
        _holds.discard(hold)
        if _threads_before and not _holds:
            _set_blas_threads(_threads_before)
            _threads_before.clear()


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

    workers: list[Any] = []
    try:
        # Once the main thread has ended, the pool refuses work, and the caller does it all.
        with suppress(RuntimeError):
            workers.extend(_pool(os.getpid()).submit(keep_working) for _ in range(n_threads - 1))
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
        # threadpoolctl 3.8 ignores every thread but the first to set OpenBLAS, until that one lets
        # go. The last hold to close may be another thread's.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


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
