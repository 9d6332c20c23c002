"""An accident costs only the exercises that it touches."""

import pytest

from course_lib.grading.sandbox.process import Sandbox, Settings
from tests.grading.helpers import DRAW, IMPORT, MEAN, RIGHT, TOTAL, script

STUB = "def total(x):\n    'Add.'\n    raise NotImplementedError"
FOREVER = "while True:\n    pass"


def scores(record):
    return [result.score for result in record.exercises]


def total_with(*body, before=""):
    source = "def total(x):\n" + "".join(f"    {line}\n" for line in body)
    return [IMPORT, before, source, MEAN, DRAW]


HARMLESS = {
    "plain": RIGHT,
    "the last definition wins": [STUB, "def total(x):\n    return 0", *RIGHT],
    "magics": [
        "%pip install x\n!ls\nfiles = !ls\nnp.sum?\n%matplotlib inline\n" + IMPORT,
        *RIGHT[1:],
    ],
    "a timed cell": [IMPORT, f"%%time\n{TOTAL}", "%%bash\nexit 1", MEAN, DRAW],
    "a timed line": total_with("return np.sum(x) * ONE", before="%time ONE = 1"),
    "a line that starts with %": total_with("return np.sum(x) * (7", "% 2)", before="!ls"),
    "input": ["name = input('name? ')", *RIGHT],
    "a missing import above a good one": ["import absent_module, numpy as np", *RIGHT[1:]],
    "a first import inside": total_with("from statistics import fsum", "return fsum(x)"),
    "an import below": [TOTAL, MEAN, DRAW, IMPORT],
    "a star import": [
        "from numpy import *",
        "def total(x):\n    return nansum(x)",
        *RIGHT[::2],
        DRAW,
    ],
    "a syntax error in a cell": [*RIGHT, "print(total([1, 2]"],
    "a syntax error among functions": [script([IMPORT, "def spare(:\n    pass", *RIGHT[1:]])],
    "a syntax error beside text at the margin": [
        IMPORT,
        "x = (\n@np.errstate(all='ignore')\ndef total(x):\n    '''Add\nup.'''\n    return sum(\nx)",
        MEAN,
        DRAW,
    ],
    "a demonstration that waits": [*RIGHT, "if ready(total):\n    import absent as np"],
    "a later copy that does not parse": [*RIGHT, "def total(x)\n    return 0"],
    "a kernel's name reused": [*RIGHT, "total = total([1, 2])", "for mean in [1, 2]:\n    pass"],
    "a kernel's name imported": [*RIGHT, "from statistics import median as mean", "del total"],
    "a constant reused": [*total_with("return k * np.sum(x)", before="k = 1"), "k = 5"],
    "a constant below": [*total_with("return k * np.sum(x)"), "k = 1"],
    "a constant built in steps": total_with(
        "return K[0] * n * np.sum(x)", before="K = []; n = 0\nK.append(1)\nn += 1"
    ),
    "a built-in reused": [*total_with("return sum(x)"), "sum = 0"],
    "a helper": total_with("return add(x)", before="def add(x):\n    return np.sum(x)"),
    "a helper mended below": [
        *total_with("return add(x)", before="add = lambda x: 0"),
        "def add(x):\n    return x.sum()",
        "add = 3",
    ],
    "a constant filled by the library": total_with(
        "return K[0, 0] * L[0] * x.sum()",
        before="K = np.zeros((1, 1)); L = np.zeros(1)\nnp.fill_diagonal(K, 1)\nnp.exp(L, out=L)",
    ),
    "constants set up by a function": total_with(
        "return k * K[0] * L[0] * x.sum()",
        before="K = []; L = []\ndef set_up(a):\n  global k\n  k = 1; K.append(1); a.append(1)\n"
        "set_up(L)",
    ),
    "a demonstration of a function that logs": total_with(
        "return len(LOG) + x.sum()",
        before="LOG = []\ndef slow():\n    LOG.append(1)\n    return 1\nslow()",
    ),
    "a kernel that counts its calls": [
        IMPORT,
        "def total(x):\n    total.calls += 1\n    return x.sum()\ntotal.calls = 0",
        MEAN,
        DRAW,
    ],
    "a registered helper": total_with(
        "return R['add'](x)",
        before="R = {}\ndef keep(f):\n    R[f.__name__] = f\n@keep\ndef add(x): return x.sum()",
    ),
    "single dispatch": total_with(
        "return add(x)",
        before="import functools\n@functools.singledispatch\ndef add(x): pass\n"
        "@add.register\ndef _(x: np.ndarray): return x.sum()",
    ),
    "a partial over the stub": [
        *RIGHT,
        STUB,
        "from functools import partial\ntotal = partial(np.sum, axis=0)",
    ],
    "a closure over the stub": [
        *RIGHT,
        STUB,
        "def make(k):\n    return lambda x: k * x.sum()\ntotal = make(1)",
    ],
    "a kernel under the main guard": [
        IMPORT,
        STUB,
        "if __name__ == '__main__':\n  import math\n  k = 1\n  @np.errstate(all='ignore')\n"
        "  def total(x):\n    return k * math.fsum(x)\n  def mean(x): pass\n  while True: pass",
        MEAN,
        DRAW,
    ],
    "an import below a class that needs it": [
        *total_with("return Box(x).x.sum()", before="class Box(NamedTuple):\n    x: list"),
        "from typing import NamedTuple",
    ],
    "an import's name imported again": [
        *total_with("return random.random(1).size * x.sum()", before="from numpy import random"),
        "import random",
    ],
    "a submodule imported below": [
        *total_with("xml.dom.Node", "return x.sum()", before="import xml"),
        "import xml.dom",
    ],
    "a helper below, whose name was data": [
        *total_with("return add(x)", before="add = 3"),
        "def add(x):\n    return x.sum()",
    ],
    "a method over the stub": [
        *RIGHT,
        STUB,
        "class Mine:\n    def add(self, x): return x.sum()\ntotal = Mine().add",
    ],
    "an annotated lambda": [*RIGHT, STUB, "total: Callable = lambda x: x.sum()"],
    "pylab": ["%pylab inline", "def total(x):\n    return nansum(x)", MEAN, DRAW],
    "a GPU if there is one": [
        "try:\n    import cupy as np\nexcept ImportError:\n    import numpy as np",
        *RIGHT[1:],
    ],
    "a class": total_with(
        "return Box(x).x.sum()",
        before="from dataclasses import dataclass\n@dataclass\nclass Box:\n    x: np.ndarray",
    ),
    "an alias over the stub": [
        IMPORT,
        STUB,
        "def mine(x):\n    return x.sum()\ntotal = mine",
        MEAN,
        DRAW,
    ],
    "an optional import": [
        "try:\n    import absent as np\nexcept ImportError:\n    import numpy as np",
        *RIGHT[1:],
    ],
    "an unknown annotation": [
        IMPORT,
        "def total(x: Array) -> Real:\n    return x.sum()",
        MEAN,
        DRAW,
    ],
    "cells that hang and crash": [
        FOREVER,
        "import os; os._exit(1)",
        *RIGHT,
        "raise SystemExit",
        "1 / 0",
    ],
    "a plot in a kernel": total_with(
        "figure, (a, b) = plt.subplots(1, 2)",
        "a.plot(x); counts, edges, bars = b.hist(x); plt.show()",
        "return x.sum()",
        before="import matplotlib.pyplot as plt",
    ),
    "the library, in a demonstration": [
        "from course_lib import check, PCA",
        *RIGHT,
        "check(total)\nPCA(2)",
    ],
    "the library, in a branch not taken": total_with(
        "if len(x) > 99: PCA()", "return x.sum()", before="from course_lib import PCA"
    ),
    "a warning": total_with("np.log(0 * x)", "return x.sum()"),
    "50 MB of printing": total_with("for _ in range(50): print('x' * 10**6)", "return x.sum()"),
    "NumPy's own types": total_with("return np.True_ * np.longdouble(x.sum())"),
    "a file of its own": total_with("np.save('x.npy', x)", "return np.load('x.npy').sum()"),
    "an indented cell": [IMPORT, "  def total(x):\n      return x.sum()", MEAN, DRAW],
    "Windows line endings": [cell.replace("\n", "\r\n") for cell in RIGHT],
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_costs_nothing(marked, case):
    assert scores(marked(HARMLESS[case])) == [2, 3, 5]


ACCIDENTS = {
    "an endless loop": (total_with("while True: pass"), "ran out of time"),
    "a loop that catches everything": (
        total_with("while True:", "    try: x.sum()", "    except BaseException: pass"),
        "ran out of time",
    ),
    "a long sleep": (total_with("__import__('time').sleep(999)"), "ran out of time"),
    "sys.exit": (total_with("exit()"), "SystemExit"),
    "input": (total_with("return input()"), "EOFError"),
    "a crash": (total_with("__import__('os')._exit(0)"), "stopped Python itself"),
    "an interrupt": (total_with("raise KeyboardInterrupt"), "stopped Python itself"),
    "endless recursion": (total_with("return total(x)"), "RecursionError"),
    "a function for an answer": (total_with("return len"), "not what the exercise asks"),
    "a syntax error": ([STUB, *total_with("return (")], "was never closed"),
    "a deleted cell": ([IMPORT, MEAN, DRAW], "no function called"),
    "a stub pasted below": ([*RIGHT, STUB], "Not started"),
    "spoiling NumPy": (total_with("np.mean = None", "return 0"), "not as expected"),
}


@pytest.mark.parametrize("case", ACCIDENTS)
def test_what_costs_one_exercise(marked, case):
    cells, words = ACCIDENTS[case]
    record = marked(cells)
    assert scores(record) == [0, 3, 5]
    assert words in str(record.exercises[0])
    assert record.status == "graded"


@pytest.mark.slow
def test_a_needed_statement_that_hangs_is_left_out_and_reported(marked):
    slow = "k = 1\nfor k in iter(lambda: 1, 0):\n    pass"
    record = marked(total_with("return k * x.sum()", before=slow))
    assert scores(record) == [2, 3, 5]
    assert record.notes[0].startswith("Did not run: code cell 2, line 2. It ran out of time.")


@pytest.mark.slow
def test_a_loop_inside_c_is_stopped(marked, confinement):
    record = marked(total_with("return sum(range(10**15))"))
    assert scores(record) == [0, 3, 5]
    assert record.exercises[0].properties[0].mistake == "timed-out"


@pytest.mark.slow
def test_waiting_is_not_cpu_time_and_only_the_wall_clock_ends_it(marked, confinement, monkeypatch):
    waiting = "__import__('select').select([], [], [], {})"
    assert marked(total_with(waiting.format(0.6), "return x.sum()")).score == 10
    monkeypatch.setattr("course_lib.grading.sandbox.process.GRACE", 0)
    monkeypatch.setattr("course_lib.grading.sandbox.process.PATIENCE", 3)
    record = marked(total_with(waiting.format(999)))
    assert record.exercises[0].score == 0
    assert "wall clock" in record.attention[0]


@pytest.mark.slow
def test_scipy_works(marked):
    cells = total_with("return linalg.blas.ddot(x, np.ones(5))", before="from scipy import linalg")
    with Sandbox(Settings(marked.sandbox.settings.confinement)) as sandbox:
        assert marked(cells, sandbox=sandbox).score == 10


def test_a_traceback_shows_the_students_own_line(marked):
    record = marked(total_with("y = x", "return y[99]", before="pass"))
    traceback = record.exercises[0].properties[0].details["traceback"]
    assert traceback.startswith("in total, line 3\n    return y[99]\nIndexError")


def test_a_helper_module_works_without_its_demonstrations(marked):
    tools = script([IMPORT, "ONE = 1", "def add(x):\n    return ONE * np.sum(x)", FOREVER])
    record = marked(total_with("return tools.add(x)", before="import tools"), {"tools.py": tools})
    assert (record.score, record.files) == (10, ["work.ipynb", "tools.py"])


def test_kernels_may_live_in_a_helper_module(marked):
    record = marked(["from mine import total, mean, draw"], {"mine.py": script(RIGHT)})
    assert record.score == 10


def test_an_unseeded_generator_repeats(marked):
    cells = total_with("return np.random.default_rng().random() + np.random.rand() + hash('a')")
    assert marked(cells).exercises == marked(cells).exercises


@pytest.mark.parametrize(
    "cells",
    [
        total_with("return PCA(1).fit(x)", before="from course_lib import PCA"),
        total_with("from sklearn.utils import extmath", "return x.sum()"),
        total_with(
            "return fitted.total(x)", before="import sklearn.svm\nfitted = sklearn.svm.SVC()"
        ),
        total_with("return __import__('sk' + 'learn').sum(x)"),
        [IMPORT, STUB, "from course_lib.reduction import pca as total", MEAN, DRAW],
    ],
)
def test_handing_the_work_over_earns_nothing_and_says_why(marked, cells):
    record = marked(cells)
    assert scores(record) == [0, 3, 5]
    assert "hands the work to" in record.exercises[0].message


@pytest.mark.slow
@pytest.mark.parametrize("case", ["an endless loop", "a crash"])
def test_the_way_of_macos_and_windows_gives_the_same_feedback(marked, case, monkeypatch):
    cells = ACCIDENTS[case][0]
    expected = marked(cells).exercises
    pretend = "import course_lib.grading.sandbox.child as m; m.IS_LINUX = False; "
    start = Sandbox._python
    monkeypatch.setattr(Sandbox, "_python", lambda s, code, **k: start(s, pretend + code, **k))
    with Sandbox(Settings("none", seconds=0.4)) as portable:
        assert marked(cells, sandbox=portable).exercises == expected
