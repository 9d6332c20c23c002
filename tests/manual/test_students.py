"""docs/students.md, followed to the letter. tests/installed covers installing the wheel."""

import re
import shlex

import pytest

from course_lib.checks.rules import GRADER_SECONDS, OFF_LIMITS
from course_lib.cli import main
from course_lib.site.browser.checking import SECONDS
from course_lib.site.pages import ROOT
from course_lib.site.wheel import WHEEL_NAME

GUIDE = (ROOT / "docs/students.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", GUIDE)


@pytest.mark.slow
def test_its_commands_and_its_example_do_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert [main(shlex.split(command)[1:]) for command in blocks("bash")] == [0, 1]
    assert "0 of 100 points" in capsys.readouterr().out
    [example] = blocks("python")
    namespace = {"__name__": "student"}
    exec(example, namespace)
    assert "n-minus-one" in namespace["check"](namespace["covariance"]).mistakes


def test_it_names_todays_wheel_and_time_limit():
    assert f"pip install {WHEEL_NAME}" in GUIDE and f"after {SECONDS:g} seconds" in GUIDE


def test_it_states_the_graders_rules():
    assert all(library in GUIDE for library in OFF_LIMITS.values())
    assert f"exercise {GRADER_SECONDS:g} seconds" in GUIDE
