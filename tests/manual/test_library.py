"""The Python in the library's manual and in its docstrings runs as printed."""

import doctest
import re
from pathlib import Path

import pytest

from course_lib.reduction import projection


@pytest.mark.slow
def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert {"picture", "indices"} <= names.keys()


def test_the_docstring_example_holds():
    assert tuple(doctest.testmod(projection)) == (0, 1)
