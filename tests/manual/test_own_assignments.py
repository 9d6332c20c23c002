"""docs/own-assignments.md, followed to the letter."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from course_lib.cli import main
from tests.grading.helpers import ROOT, write


@pytest.mark.slow
def test_the_guide_goes_from_nothing_to_a_graded_class(tmp_path, confinement, capsys):
    guide = (ROOT / "docs/own-assignments.md").read_text(encoding="utf-8")
    write(tmp_path, dict(re.findall(r"`(\S+)`:\n\n```python\n(.*?)```", guide, re.DOTALL)))
    commands = "".join(re.findall(r"```bash\n(.*?)```", guide, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
    )

    ((name, content),) = re.findall(r"`(\S+)`:\n\n```text\n(.*?)```", guide, re.DOTALL)
    assert (tmp_path / name).read_text() == content
    assert (tmp_path / "scaling-gradescope.zip").is_file()
    released = {file.name: file.read_text() for file in (tmp_path / "scaling/release").iterdir()}
    assert set(released) == {"scaling.ipynb", "scaling_checks.py"}
    assert not re.search(r"np\.where|column_stack", "".join(released.values()))

    slip = "def standardize(X):\n    return (X - X.mean(axis=0)) / X.var(axis=0)"
    checks = tmp_path / "scaling/release/scaling_checks.py"
    write(tmp_path, {"mine.py": slip})
    assert main(["check", str(tmp_path / "mine.py"), "--assignment", str(checks)]) == 1
    assert "divided by the variance" in " ".join(capsys.readouterr().out.split())
