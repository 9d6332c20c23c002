"""The slips that instructors make cost nobody a mark."""

import nbformat
import numpy as np
import pytest

from course_lib.cli import main
from tests.grading.helpers import RIGHT, TINY, WRONG, script, write, zipped

GOOD, BAD = script(RIGHT), script(WRONG)
CHECKS = (TINY / "checks.py").read_text()
EXPORT = "Student,ID,SIS Login ID,Section,Tiny (9)\nAnn,1,ann,A,{}\nBo,2,bo,A,{}\n"
DOWNLOADS = {
    "canvas": {"ann_1_11_hw.py": GOOD, "bo_2_12_hw.py": BAD},
    "moodle": {"A_1_assignsubmission_file/a.py": GOOD, "B_2_assignsubmission_file/a.py": BAD},
    "blackboard": {
        "hw_ann_attempt_2027-01-01-10-00-00_a.py": GOOD,
        "hw_bo_attempt_2027-01-03-10-00-00_a.py": BAD,
    },
}


def column(rows, name="score"):
    return [row[name] for row in rows.values()]


@pytest.mark.parametrize("platform", DOWNLOADS)
def test_the_folder_around_a_download_stands_for_the_download(grade, tmp_path, platform):
    folder = write(tmp_path / "in", {"all.zip": zipped(DOWNLOADS[platform]), "export.csv": EXPORT})
    assert column(grade(folder, "--gradebook", folder / "export.csv")) == ["10", "8"]


@pytest.mark.parametrize("platform", DOWNLOADS)
def test_downloads_side_by_side_are_never_taken_for_students(grade, tmp_path, platform):
    files = DOWNLOADS[platform]
    folder = write(tmp_path / "in", {"monday.zip": zipped(files)})
    write(folder, {"cy/run_1_2_a.py": GOOD, "cy/run_3_4_a.py": GOOD})
    write(folder / "friday", files)
    rows = grade(folder)
    assert column(rows) == ["10", "", ""]
    assert all("a whole class's download" in status for status in column(rows, "status")[1:])


def test_a_notebook_by_mail_stands_in_for_a_pdf_and_renews_the_gradebook(grade, tmp_path, capsys):
    write(tmp_path, {"export.csv": EXPORT.format("", ""), "bo.py": BAD})
    export, filled = ("--gradebook", tmp_path / "export.csv"), tmp_path / "out/gradebook.csv"
    grade(write(tmp_path / "in", {"ann_1_11_hw.py": GOOD, "bo_2_12_hw.pdf": "%PDF"}), *export)
    grade(tmp_path / "bo.py")
    assert not filled.exists() and "out of date" in capsys.readouterr().out
    assert (tmp_path / "out/earlier/gradebook-1.csv").read_text() == EXPORT.format("10.00", "")
    grade(tmp_path / "bo.py", *export)
    assert filled.read_text() == EXPORT.format("10.00", "8.00")


def test_a_later_run_remembers_the_time_limit_and_who_was_late(grade, tmp_path):
    folder = write(tmp_path / "in", DOWNLOADS["blackboard"])
    rows = grade(folder, "--due", "2027-01-02", "--time-limit", 7)
    assert column(rows, "status") == ["graded", "graded, late"]
    assert grade(folder) == rows
    assert "with 7 seconds" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_options_that_do_nothing_say_so(grade, tmp_path, capsys):
    write(tmp_path, {"export.csv": EXPORT.format("", ""), "cy.py": GOOD})
    grade(tmp_path / "cy.py", "--due", "2027-01-02", "--gradebook", tmp_path / "export.csv")
    printed = capsys.readouterr().out
    assert "--due marks nobody late" in printed and "Nobody matched" in printed


def test_a_wrong_path_is_named(grade, tmp_path, capsys):
    work = write(tmp_path, {"ann.py": GOOD}) / "ann.py"
    grade(work, "--gradebook", tmp_path / "absent.csv", status=2)
    assert capsys.readouterr().err.startswith(f"course: {tmp_path / 'absent.csv'}: ")
    write(tmp_path, {"out": "my marks"})
    grade(work, status=2)
    assert "--out takes a folder" in capsys.readouterr().err


def test_naming_the_checks_file_keeps_the_hidden_checks_and_their_data(grade, tmp_path):
    hidden = f"""
import numpy as np
@mean.must("match the table")
def _(kernel, rng):
    kernel([1.0]).equals(np.load({str(tmp_path / "own/table.npy")!r}))
"""
    own = write(tmp_path / "own", {"checks.py": CHECKS, "hidden_checks.py": hidden})
    work = write(tmp_path / "in", {"ann.py": GOOD})
    for value, score in [(2.0, "8.5"), (1.0, "10")]:
        np.save(own / "table.npy", value)
        assert column(grade(work, assignment=own / "checks.py")) == [score]


def test_a_cell_that_tries_the_solution_waits_for_the_student(tmp_path, monkeypatch, capsys):
    trial = "x = np.ones(3)\nprint('three is', total(x))"
    solution = "\n\n# %%\n".join(["", *RIGHT, trial])
    write(tmp_path, {"checks.py": CHECKS, "solution.py": solution})
    assert main(["release", str(tmp_path / "solution.py")]) == 0
    assert "three is" not in capsys.readouterr().out
    monkeypatch.chdir(tmp_path / "release")
    cells = nbformat.read("tiny.ipynb", as_version=4).cells
    exec("\n".join(cell.source for cell in cells if cell.cell_type == "code"), {})
    assert "runs once these pass their checks: total" in capsys.readouterr().out


def test_a_broken_check_is_not_blamed_on_the_solution(tmp_path, capsys):
    write(tmp_path, {"checks.py": CHECKS.replace("x.mean()", "x.typo()"), "solution.py": GOOD})
    assert main(["release", str(tmp_path)]) == 2
    assert "a check of mean does not run: AttributeError" in capsys.readouterr().err
