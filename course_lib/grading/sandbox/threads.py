"""Threads and pools that take turns on the one real thread that a child has.

The guards allow no second thread, since nothing could limit their number. So a pool does its work
at once, and a thread runs from start to end when something first waits: in a ``join``, a sleep, a
queue or an event. Work that is merely shared out gives the same answer, and gives it every time.
"""

import itertools
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any, Self


class Stuck(BaseException):
    """Ends a wait that nothing can answer. ``except Exception`` does not swallow it."""

    def __init__(self) -> None:
        super().__init__(
            "the grader runs threads one after another, so they cannot pass work back and forth. "
            "No exercise needs threads: use a plain loop."
        )


class Turns:
    """The threads that have been started, and have not run yet."""

    def __init__(self, sleep: Callable[[float], None]) -> None:
        self.started: deque[threading.Thread] = deque()
        self.depth = 0  # how many threads are part of the way through
        self._sleep = sleep

    def run_all(self) -> None:
        while self.started:
            self.depth += 1
            try:
                self.started.popleft().run()
            except (Exception, SystemExit, Stuck) as error:  # It ends only that thread.
                print("In a thread:", *traceback.format_exception_only(error), file=sys.stderr)
            finally:
                self.depth -= 1

    def sleep(self, seconds: float) -> None:
        if not self.depth:  # A thread may hold a lock that the next one wants.
            self.run_all()
        self._sleep(seconds)

    def wait(self, condition: threading.Condition, timeout: float | None = None) -> bool:
        """Queues, events, barriers and semaphores all wait on a condition."""
        if self.started:
            condition.release()
            try:
                self.run_all()
            finally:
                condition.acquire()
            return True
        if timeout is None:
            raise Stuck
        self._sleep(max(timeout, 0))
        return False


def at_once(function: Callable, arguments: Iterable, options: dict[str, Any]) -> Future:
    future: Future = Future()
    try:
        future.set_result(function(*arguments, **options))
    except Exception as error:
        future.set_exception(error)
    return future


class Pool:
    """In place of the pools of `multiprocessing`, with their names for the arguments."""

    def __init__(
        self, processes: object = None, initializer: Any = None, initargs: Iterable = (), *_: Any
    ) -> None:
        if initializer:
            initializer(*initargs)

    def __enter__(self) -> Self:
        return self

    def close(self, *error: object) -> None:
        pass

    __exit__ = join = terminate = close

    def imap(self, func: Callable, iterable: Iterable, chunksize: object = None) -> Iterator:
        return iter(self.map(func, iterable))

    imap_unordered = imap

    def map(self, func: Callable, iterable: Iterable, chunksize: object = None) -> list:
        return list(map(func, iterable))

    def starmap(self, func: Callable, iterable: Iterable, chunksize: object = None) -> list:
        return list(itertools.starmap(func, iterable))

    def apply_async(
        self, func: Callable, args: Iterable = (), kwds: dict | None = None, callback: Any = None
    ) -> SimpleNamespace:
        future = at_once(func, args, kwds or {})
        if callback and not future.exception():
            callback(future.result())
        return SimpleNamespace(get=future.result, wait=self.close, ready=future.done)


def take_turns(sleep: Callable[[float], None]) -> None:
    """Make this process's threads take turns. `sleep` is what really passes the time."""
    turns = Turns(sleep)

    def is_alive(thread: threading.Thread) -> bool:
        turns.run_all()
        return thread is threading.main_thread()

    def submit(pool: Any, function: Callable, /, *arguments: Any, **options: Any) -> Future:
        if initializer := vars(pool).pop("_initializer", None):
            initializer(*pool._initargs)
        return at_once(function, arguments, options)

    replacements: list[tuple[object, str, Callable]] = [
        (threading.Thread, "start", lambda thread: turns.started.append(thread)),
        (threading.Thread, "join", lambda thread, timeout=None: turns.run_all()),
        (threading.Thread, "is_alive", is_alive),
        (threading.Condition, "wait", lambda lock, timeout=None: turns.wait(lock, timeout)),
        (ThreadPoolExecutor, "submit", submit),
        (time, "sleep", turns.sleep),
    ]
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)
