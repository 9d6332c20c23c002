"""What passes `check` in the notebook passes the grader. Plain Python is the witness."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from course_lib.checks import local_runner, run_exercise
from course_lib.cli import main
from course_lib.grading.cells import Cell
from course_lib.grading.program import END, Program
from course_lib.grading.sandbox.surroundings import run_statement
from tests.grading.helpers import IMPORT, TINY, notebook, write

CHECK = "check(total)"
TIMES_K = "def total(x):\n    return k * x.sum()"
CALLS_ADD = "def total(x):\n    return add(x)"
LOAD = "from course_lib.core.errors import CourseError as load"


def threaded(*body):
    imports = "import queue, threading, time\nfrom concurrent import futures"
    return [imports, "def total(x):\n    parts = []\n" + "".join(f"    {line}\n" for line in body)]


RIGHT = {
    "a constant mended below": ["k = 5", TIMES_K, "k = 1", CHECK],
    "and then reused": ["k = 5", TIMES_K + "\nk = 1", CHECK, "k = 7"],
    "mended after a first check": ["k = 5", TIMES_K, CHECK, "k = 1", CHECK, "k = 7"],
    "mended, with no check": ["k = 5", TIMES_K, "k = 1"],
    "a constant filled in below": ["K = [5]", TIMES_K.replace("k", "K[0]"), "K[0] = 1", CHECK],
    "a helper's constant mended": ["k = 5", TIMES_K.replace("total", "add"), "k = 1", CALLS_ADD],
    "a constant that a helper computes": [
        "a = 5\ndef get(): return a\na = 1\nk = get()\na = 7",
        TIMES_K,
    ],
    "a helper's name as a constant": ["def k(a): return a - 1", "k = k(2)", TIMES_K, CHECK],
    "an exercise's name as a constant": [
        "def mean(x): return x.mean()\nmean = 1",
        TIMES_K.replace("k", "mean"),
    ],
    "a helper's name for a later helper": [
        "def add(x): return x.sum()",
        CALLS_ADD,
        CHECK,
        "def add(a, b): return a + b",
    ],
    "the library in a tuple": [LOAD, "X, k = load(), 1", TIMES_K],
    "the library in a dictionary": [
        LOAD,
        "K = {'X': len(load().args), 'more': dict(X=load(), k=1)}",
        TIMES_K.replace("k", "K['more']['k']"),
    ],
    "the library in a block": [
        LOAD,
        "for _ in range(2):\n    X, y = load(1, 2).args\n    print(X + y)\n    k = 1",
        TIMES_K,
    ],
    "threads": threaded(
        "team = [threading.Thread(target=parts.append, args=[v]) for v in x]",
        "for thread in team: thread.start()",
        "for thread in team: thread.join()",
        "return sum(parts)",
    ),
    "a thread that is polled": threaded(
        "threading.Thread(target=parts.extend, args=[x]).start()",
        "while len(parts) < len(x): time.sleep(0.001)",
        "return sum(parts)",
    ),
    "workers on a queue": threaded(
        "jobs = queue.Queue()",
        "def work():",
        "    while (job := jobs.get()) is not None: parts.append(job); jobs.task_done()",
        "for _ in range(2): threading.Thread(target=work).start()",
        "for v in x: jobs.put(v)",
        "jobs.join(); jobs.put(None); jobs.put(None)",
        "return sum(parts)",
    ),
    "an executor": threaded(
        "with futures.ThreadPoolExecutor(2) as pool:",
        "    jobs = [pool.submit(float, v) for v in pool.map(float, x)]",
        "    return sum(job.result() for job in futures.as_completed(jobs))",
    ),
    "a pool": threaded(
        "from multiprocessing.dummy import Pool",
        "with Pool(2) as pool:",
        "    return pool.apply_async(sum, [pool.starmap(pow, [(v, 1) for v in x])]).get()",
    ),
}


def passes_in_a_notebook(cells, tiny):
    """Run every cell, and give the verdict of the last `check`, or else of one at the end."""
    verdicts = []

    def check(_):
        verdicts.append(run_exercise(tiny["total"], local_runner(namespace), 0).passed)

    namespace = {"check": check}
    for cell in [*cells, CHECK * (CHECK not in cells)]:
        exec(cell, namespace)
    return verdicts[-1]


@pytest.mark.parametrize("case", RIGHT)
def test_what_passes_in_the_notebook_passes_the_grader(marked, tiny, case):
    assert passes_in_a_notebook(RIGHT[case], tiny)
    assert marked(RIGHT[case]).exercises[0].passed


@pytest.mark.parametrize(
    "cells",
    [
        ["k = 5", TIMES_K, "k = 6", CHECK, "k = 7"],
        ["k = 1", TIMES_K, CHECK, TIMES_K.replace("k", "2"), CHECK],
    ],
)
def test_what_is_never_right_fails(marked, tiny, cells):
    assert not passes_in_a_notebook(cells, tiny)
    assert marked(cells).exercises[0].score == 0


def test_the_last_definition_of_an_exercise_counts_for_those_that_call_it(marked):
    mean = "def mean(x):\n    return total(x) / len(x)"
    cells = ["k = 1", TIMES_K, CHECK, mean, "check(mean)", "def total(x): return 0"]
    assert marked(cells).exercises[1].blamed == ["total"]


def test_a_module_is_imported_as_python_would(marked):
    tools = "k = 5\ndef add(x): return k * x.sum()\nk = 1"
    assert marked(["from tools import add", CALLS_ADD], {"tools.py": tools}).exercises[0].passed


BEYOND_THE_GRADER = {
    "line 1. It uses course_lib or scikit-learn": [LOAD, "k = len(load(0).args)", TIMES_K],
    "runs threads one after another": threaded(
        "there, back = queue.Queue(), queue.Queue()",
        "threading.Thread(target=lambda: [back.put(there.get()) for _ in x]).start()",
        "return sum(there.put(v) or back.get() for v in x)",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("why", BEYOND_THE_GRADER)
def test_where_they_must_differ_course_check_says_why(marked, tiny, tmp_path, capsys, why):
    cells = [IMPORT, *BEYOND_THE_GRADER[why]]
    assert passes_in_a_notebook(cells, tiny)
    assert marked(cells).exercises[0].score == 0
    write(tmp_path, {"mine.ipynb": notebook(cells)})
    assert main(["check", str(tmp_path / "mine.ipynb"), "--assignment", str(TINY)]) == 1
    assert why in " ".join(capsys.readouterr().out.split())


def test_a_real_thread_is_still_refused(marked, confinement):
    start = "def total(x):\n    __import__('_thread').start_new_thread(int, ())\n    return x.sum()"
    assert "can't start new thread" in str(marked([start]).exercises[0])


NAME = st.sampled_from("abc")
LINE = st.one_of(
    st.builds("{} = {}".format, NAME, st.integers(2, 9)),
    st.builds("{} = {} + 1".format, NAME, NAME),
    st.builds("{} *= 2".format, NAME),
    st.builds("{} = get()".format, NAME),
    st.builds("for {} in [3, 4]: pass".format, NAME),
)


@settings(max_examples=60)
@given(st.lists(LINE, max_size=4), st.lists(LINE, max_size=4), st.lists(LINE, max_size=4))
def test_a_plan_gives_the_values_that_python_gives(above, between, below):
    start = ["def c(): pass", "a = b = c = 1", "def get(): return a + b"]
    cells = [*start, *above, "def total(): return get(), c", *between, CHECK, *below]
    seen = []
    namespace = {"check": lambda function: seen.append(function())}
    exec("\n".join([*cells, CHECK]), namespace)
    program = Program([Cell(str(number), text) for number, text in enumerate(cells)])
    plans = [program.needed_for(["total"]), program.plan(["total"], END)]
    for plan, expected in zip(plans, seen, strict=True):
        namespace = {}
        for statement, kept in plan.items():
            assert not run_statement(namespace, "cell", 1, statement.source, [], kept)
        assert namespace["total"]() == expected


def test_a_file_too_tangled_to_follow_is_run_whole(marked, monkeypatch):
    monkeypatch.setattr("course_lib.grading.program.MAX_STEPS", 10)
    assert marked(["k = -19", *["k += 1"] * 20, TIMES_K]).exercises[0].passed
