"""Mark a whole class, on every core.

Each worker process has the checks and a sandbox of its own, and reads its students' files
itself. So the main process holds only names and results, whatever the size of the class.
"""

import atexit
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from threadpoolctl import threadpool_limits

from course_lib.checks import load_assignment
from course_lib.core.errors import CourseError
from course_lib.grading.marking import checks_digest, mark
from course_lib.grading.results import Record, Results
from course_lib.grading.sandbox.process import Sandbox, Settings
from course_lib.grading.submissions import Submission
from course_lib.grading.uploads import printable
from course_lib.grading.work import read_work


@dataclass(frozen=True)
class Plan:
    """What every worker needs to know."""

    assignment: str  # a name or a path
    seed: int
    settings: Settings


def mark_class(
    plan: Plan, submissions: list[Submission], results: Results, jobs: int | None = None
) -> Iterator[Record | None]:
    """Mark and store each submission. Yield its record, or None if the stored one stands."""
    tasks = [(one, _summary(results.records.get(one.key))) for one in submissions]
    jobs = min(jobs or _cores(), len(tasks))
    for record in _in_parallel(plan, tasks, jobs) if jobs > 1 else _in_turn(plan, tasks):
        if record:
            results.add(record)
        yield record


def _summary(record: Record | None) -> Record | None:
    """Enough of a stored record to tell whether it stands. A grader's error never does."""
    if record is None or record.is_grader_error:
        return None
    return replace(record, exercises=[], fingerprints={})


def _stands(stored: Record, new: Record) -> bool:
    """Whether marking again could change nothing."""
    is_same = stored.digest == new.digest and stored.conditions == new.conditions
    return is_same and stored.late >= new.late


Task = tuple[Submission, Record | None]


class Marker:
    """Marks submissions, one at a time. Use it in a ``with`` block."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.assignment = load_assignment(plan.assignment)
        self.checks = checks_digest(self.assignment)
        self.sandbox: Sandbox | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.sandbox:
            self.sandbox.__exit__()
        self.sandbox = None

    def __call__(self, submission: Submission, stored: Record | None) -> Record | None:
        record = Record(
            submission.key,
            submission.student,
            self.plan.seed,
            self.checks,
            self.plan.settings.seconds,
            attempt=max(sender.attempt for sender, _ in submission.files),
            late=submission.late or all(sender.late for sender, _ in submission.files),
            marked_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        if stored and stored.attempt > record.attempt > 0:
            return None  # This download is older than one that was marked before.
        try:
            work = read_work(submission)
            record.digest = work.digest()
            if stored and _stands(stored, record):
                return None
            self.sandbox = self.sandbox or Sandbox(self.plan.settings)
            mark(work, self.assignment, self.sandbox, record)
        except Exception as error:  # One submission must not end the run, or pass for a zero.
            record.problem = printable(f"grader error: {type(error).__name__}: {error}")
        if record.is_grader_error:
            self.__exit__()  # The next student gets a new sandbox, in case this one is the cause.
        return record


def _in_turn(plan: Plan, tasks: list[Task]) -> Iterator[Record | None]:
    with Marker(plan) as marker, threadpool_limits(1):
        for task in tasks:
            yield marker(*task)


def _in_parallel(plan: Plan, tasks: list[Task], jobs: int) -> Iterator[Record | None]:
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, spawn, _start_worker, (plan,))
    try:
        for future in as_completed([pool.submit(_mark_in_worker, *task) for task in tasks]):
            yield future.result()
    except BrokenProcessPool as error:
        raise CourseError(
            "a grading process was killed, perhaps for lack of memory. The results so far are "
            "saved: run the same command to go on, with --jobs 1 if it happens again."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


_marker: Marker  # of this worker process


def _start_worker(plan: Plan) -> None:
    global _marker
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # End quietly: the main process reports it.
    _marker = Marker(plan)
    threadpool_limits(1)
    atexit.register(_marker.__exit__)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _mark_in_worker(submission: Submission, stored: Record | None) -> Record | None:
    return _marker(submission, stored)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
