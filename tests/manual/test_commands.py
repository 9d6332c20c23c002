"""Every command that the README and the manual print is run, or is held to what it names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.library.__main__ import parse_arguments
from course_lib.cli import main
from course_lib.site.wheel import WHEEL_NAME
from tests.grading.helpers import read_grades, zipped
from tests.manual.pages import PAGES, ROOT, arguments, commands, text
from tests.support.requirements import require

# These pages need files that they print themselves, so each has a test of its own.
OWN_TEST = ["docs/students.md", "docs/own-assignments.md"]
# A test cannot run these as printed. The tests at the end of this file check each kind.
MAKE = r"make \S+$|pytest .* tests book exercises$"
SET_UP = r"py(thon)? -m venv |source |\.venv\\|pip install |course book --serve$"
LONG_BENCHMARK = r"python -m benchmarks\.library(?!\.| .*--quick --ours-only)"

SOURCES = ["benchmarks", "book", "course_lib", "docs", "exercises", "solutions", "tests"]


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project, with the files that an instructor would have downloaded."""
    for folder in SOURCES:
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in [
        "README.md",
        "LICENSE",
        "pyproject.toml",
        "conftest.py",
        "_config.yml",
        "_toc.yml",
    ]:
        shutil.copy(ROOT / name, tmp_path)
    solved, blank = (
        (ROOT / n).read_bytes() for n in ("solutions/hw1_pca.py", "exercises/hw1_pca.ipynb")
    )
    download = {"solved_11_901_hw1.py": solved, "blank_12_902_hw1.ipynb": blank}
    (tmp_path / "submissions.zip").write_bytes(zipped(download))
    (tmp_path / "export.csv").write_text(
        "Student,ID,SIS User ID,SIS Login ID,Section,hw1_pca (7)\n"
        "    Points Possible,,,,,100\nSolved,11,,,A,\nBlank,12,,,A,\n"
    )
    return tmp_path


def follow(page, folder):
    """Run the page's commands in turn, and return all that they printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "PYTHONPATH": str(folder)}
    printed = ""
    for command in commands(page):
        if re.match(f"{MAKE}|{SET_UP}|{LONG_BENCHMARK}", command):
            continue
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=settings, capture_output=True, text=True
        )
        checks_a_blank = command.startswith("course check my-course")
        assert done.returncode == checks_a_blank, f"{command}\n{done.stdout}{done.stderr}"
        printed += done.stdout
    return printed


def unchanged(folder, name):
    return (folder / name).read_bytes() == (ROOT / name).read_bytes()


def test_no_page_with_commands_is_left_out():
    followed = re.findall(r'follow\("(.+?)"', Path(__file__).read_text(encoding="utf-8"))
    assert {page for page in PAGES if commands(page)} == {*followed, *OWN_TEST}


@pytest.mark.slow
def test_the_front_page(checkout):
    follow("book/index.md", checkout)
    assert (checkout / "my-course/hw1_pca.ipynb").is_file()


@pytest.mark.slow
def test_the_readme(checkout, confinement):
    assert "0 of 100 points" in follow("README.md", checkout)
    assert sorted(float(row["score"]) for row in read_grades(checkout / "marks").values()) == [
        0,
        100,
    ]


@pytest.mark.slow
def test_the_instructors_guide(checkout, confinement):
    follow("docs/instructors.md", checkout)
    [filled] = [
        path for path in checkout.glob("marks/*.csv") if "Points Possible" in path.read_text()
    ]
    assert "Solved,11,,,A,100" in filled.read_text()
    assert (checkout / "hw1_pca-gradescope.zip").is_file()
    assert unchanged(checkout, "course_lib/grading/fingerprints.json")


@pytest.mark.slow
def test_the_guide_to_writing_chapters(checkout, browser):
    assert " passed" in follow("docs/writing-chapters.md", checkout)
    assert list(checkout.glob("_build/preview/*/look/*-figures.png"))


@pytest.mark.slow
def test_the_guide_to_writing_checks(checkout):
    printed = follow("docs/writing-checks.md", checkout)
    assert " passed" in printed and " mutants" in printed
    assert unchanged(checkout, "exercises/hw1_pca.ipynb")


@pytest.mark.slow
def test_the_benchmark_runs_and_its_page_shows_the_recorded_results(checkout, confinement):
    printed = follow("docs/benchmark.md", checkout)
    assert "digits" in printed and "course grade" in printed
    assert unchanged(checkout, "docs/benchmark.md")


def printed_commands(pattern):
    found = sorted({c for page in PAGES for c in commands(page) if re.match(pattern, c)})
    assert found
    return found


@pytest.mark.parametrize("command", printed_commands(LONG_BENCHMARK))
def test_the_long_benchmarks_accept_their_arguments(command):
    assert parse_arguments(arguments(command, "python -m benchmarks.library")).suite


def test_the_make_targets_exist_and_the_long_way_round_does_the_same():
    require(shutil.which("make"), "make is not installed")
    targets = {
        target for page in PAGES for target in re.findall(r"(?:`|\n)make ([\w-]+)", text(page))
    }
    assert {"book", "test", "quick"} <= targets
    plan = subprocess.check_output(["make", "-nB", *targets], cwd=ROOT, text=True)
    [tests], [install] = (
        printed_commands("pytest .* exercises$"),
        printed_commands("pip install -c"),
    )
    assert tests.removeprefix("pytest") in plan
    assert install.removeprefix("pip install") in plan


@pytest.mark.parametrize("command", printed_commands("pip install [^-]"))
def test_pip_is_given_the_checkout_or_todays_wheel(command):
    """tests/installed installs both, and tests/site serves the book."""
    assert arguments(command, "pip install")[0] in (".", WHEEL_NAME)


def test_every_option_that_the_prose_names_exists(capsys):
    prose = "\n".join(map(text, PAGES))
    named = set(re.findall(r"(?:`|\n)course ([a-z]+)([^`\n#]*)", prose))
    assert len(named) > 10
    for subcommand, rest in named:
        with pytest.raises(SystemExit, match="0"):
            main([subcommand, "--help"])
        assert set(re.findall(r"--[\w-]+", rest)) <= set(
            re.findall(r"--[\w-]+", capsys.readouterr().out)
        )
