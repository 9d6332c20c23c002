import subprocess
import sys

import nbformat
import pytest

from course_lib.core.errors import CourseError
from course_lib.site.execution import run_cells
from course_lib.site.plain import PlainMarkdown
from course_lib.site.start import write_notebooks
from tests.site.sample import write_sample


@pytest.fixture
def root(tmp_path):
    write_sample(tmp_path / "root")
    (tmp_path / "root/exercises").mkdir()
    link = nbformat.v4.new_markdown_cell("[Read](../book/01_pca/1_sample.md)")
    nbformat.write(
        nbformat.v4.new_notebook(cells=[link]), tmp_path / "root/exercises/hw1_pca.ipynb"
    )
    return tmp_path / "root"


@pytest.mark.parametrize(
    ("myst", "plain"),
    [
        ("{prf:ref}`pca-trace`, {eq}`pca-trace-formula`", "Theorem 1.1, (1.1)"),
        ("{numref}`pca-stretch` in {ref}`ch-pca`", "Figure 1.2 in A chapter"),
        ("{ref}`the first chapter <ch-pca>`", "the first chapter"),
        ("{cite:t}`hotelling1933analysis`", "Hotelling (1933)"),
        ("{class}`~course_lib.PCA` and [a guide](../x.md)", "`PCA` and a guide"),
        ("$$\nx\n$$ (pca-trace-formula)", "$$\nx\n\\tag{1.1}\n$$"),
        (
            ":::{prf:proof} of {prf:ref}`pca-trace`\nSo.\n:::",
            "**Proof of Theorem 1.1**\n\nSo.\n\n∎",
        ),
        ("::::{idea}\n:::{note}\nIn.\n:::\n::::", "**The idea**\n\n**Note**\n\nIn."),
        ("```python\n% {eq}`x`\n\n:::\n```", "```python\n% {eq}`x`\n\n:::\n```"),
    ],
)
def test_myst_becomes_plain_markdown(root, myst, plain):
    assert PlainMarkdown([root / "book/01_pca"]).text(myst) == plain


def test_start_never_replaces_a_students_work(root, tmp_path):
    written, kept = write_notebooks(tmp_path / "mine", root)
    assert [path.name for path in written] == ["hw1_pca.ipynb", "index.ipynb", "1_sample.ipynb"]
    assert kept == []
    assert "[Read](book/01_pca/1_sample.ipynb)" in written[0].read_text()
    written[0].write_text("my answers")
    written[2].unlink()
    assert write_notebooks(tmp_path / "mine", root) == (written[2:], written[:2])
    assert written[0].read_text() == "my answers"
    with pytest.raises(CourseError, match="is a file"):
        write_notebooks(written[0], root)


@pytest.mark.slow
def test_a_started_notebook_runs_and_shows_its_numbers(root, tmp_path):
    path = write_notebooks(tmp_path / "mine", root)[0][-1]
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert "{eval}" not in path.read_text(encoding="utf-8")
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    run_cells(code, path)
    shown = [out.get("data", {}).get("text/markdown", "") for cell in code for out in cell.outputs]
    assert any("over 200 points" in text and r"\operatorname{tr}" in text for text in shown)


@pytest.mark.slow
def test_start_needs_nothing_from_the_book_extra():
    absent = "sphinx", "docutils", "nbclient", "IPython", "hatchling"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import course_lib.site.start"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
