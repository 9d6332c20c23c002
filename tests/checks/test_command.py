"""`course check`, after the slips that students make."""

import shutil

import pytest

from course_lib.cli import main
from course_lib.site.pages import ROOT


@pytest.mark.slow
def test_a_script_gets_a_word_on_what_it_holds_and_one_line_on_the_rest(tmp_path, capsys):
    script = "def covarience(X):\n    return X\ndef deflate(C, value, vector)\n    return C\n"
    (tmp_path / "mine.py").write_text(script)
    assert main(["check", str(tmp_path / "mine.py")]) == 1
    printed = capsys.readouterr().out
    assert "no `covariance`, but there is `covarience`" in printed and "expected ':'" in printed
    assert printed.count("power_method ") == 2 and "no function called" not in printed


def test_a_folder_of_several_assignments_is_not_taken_for_one_of_them(tmp_path, capsys):
    for name in ("hw1_pca", "hw3_metric"):
        shutil.copy(ROOT / f"exercises/{name}.ipynb", tmp_path)
    assert main(["check", str(tmp_path)]) == 2
    assert "holds hw1_pca, hw3_metric" in capsys.readouterr().err
