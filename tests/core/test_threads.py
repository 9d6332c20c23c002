import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from course_lib.core import threads
from course_lib.core.blocks import map_blocks
from course_lib.core.threads import map_on_threads, own_threads

PATIENCE = 20


def blas_threads():
    return {library.num_threads for library in threads._blas()}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        yield


def test_blocks_run_side_by_side_and_come_back_in_order():
    second_is_done = threading.Event()

    def work(block):
        if block == 0:
            assert second_is_done.wait(PATIENCE)
        second_is_done.set()
        return block

    assert list(map_blocks(work, range(5), None)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("n_threads", [1, 2, 8])
def test_every_block_is_done_once(n_threads):
    done = []
    results = map_on_threads(lambda block: done.append(block) or -block, range(500), n_threads)
    assert list(results) == [-block for block in range(500)]
    assert sorted(done) == list(range(500))


@pytest.mark.parametrize("in_the_caller", [True, False])
def test_an_error_in_either_thread_reaches_the_caller_and_frees_blas(in_the_caller):
    caller, both_began = threading.current_thread(), threading.Barrier(2)

    def work(_):
        both_began.wait(PATIENCE)
        if (threading.current_thread() is caller) == in_the_caller:
            raise KeyError("a block failed")

    with pytest.raises(KeyError, match="a block failed"):
        list(map_blocks(work, range(2), None))
    assert blas_threads() == {2}


def test_holds_nest_and_a_block_gets_no_threads_of_its_own():
    def allowed(_):
        with own_threads() as n_threads:
            return n_threads

    with own_threads() as outer:
        assert (outer, allowed(None), blas_threads()) == (2, 2, {1})
        assert list(map_blocks(allowed, range(4), None)) == [1] * 4
    assert blas_threads() == {2}


def test_callers_on_several_threads_leave_blas_as_they_found_it():
    def total(n):
        return sum(map_blocks(int, range(n), None))

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(total, range(60))) == [n * (n - 1) // 2 for n in range(60)]
    assert blas_threads() == {2}


def test_every_thread_sees_the_callers_error_settings():
    both_began = threading.Barrier(2)

    def setting(_):
        both_began.wait(PATIENCE)
        return np.geterr()["over"]

    with np.errstate(over="raise"):
        assert list(map_blocks(setting, range(2), None)) == ["raise", "raise"]


def test_the_last_hold_frees_blas_even_if_another_thread_opened_the_first():
    second = own_threads()
    with ThreadPoolExecutor(1) as other:
        with own_threads():
            assert other.submit(second.__enter__).result() == 2
        assert blas_threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}
        with threadpool_limits(1):
            assert blas_threads() == {1}


@pytest.mark.parametrize("while_holding", [True, False])
def test_ctrl_c_while_blas_is_being_set_leaves_it_as_it_was(monkeypatch, while_holding):
    set_threads = threads._set_blas_threads

    def interrupted_once(counts):
        if (set(counts) == {1}) != while_holding:
            return set_threads(counts)
        monkeypatch.undo()
        set_threads([1] * len(counts))
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "_set_blas_threads", interrupted_once)
    with pytest.raises(KeyboardInterrupt), own_threads():
        pass
    assert blas_threads() == {2}


@pytest.mark.slow
def test_a_thread_may_go_on_working_after_the_script_has_ended():
    script = """
import threading
from course_lib.core.threads import map_on_threads
def work():
    threading.main_thread().join()
    print(sum(map_on_threads(int, range(10), 2)))
threading.Thread(target=work).start()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.strip() == "45", run.stderr
