"""Tiny books, built for real."""

import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest

from course_lib.core.errors import CourseError
from course_lib.site import build
from course_lib.site.pages import LIBRARY, ROOT
from course_lib.site.preview import preview_contents
from tests.book.browser import PHONE, faults_of, visit
from tests.site.sample import write_sample

PCA_PAGE = """\
# A page

```{code-cell} python
import numpy as np
from course_lib.core import squared_distances

assert np.isclose(squared_distances(np.eye(2), np.eye(2))[0, 1], 2)
```
"""
BAD_PAGE = """\
# A page

{func}`course_lib.core.no_such_function` {cite:p}`nobody` $\\nonsense$

:::{quiz}
Why?

- [x] No explanation follows.
:::

```{code-cell} python
from IPython.display import Image
from matplotlib.cbook import get_sample_data
Image(get_sample_data("logo2.png", asfileobj=False))
```
"""


@pytest.fixture(scope="module")
def sample_page(tmp_path_factory):
    root = tmp_path_factory.mktemp("book").resolve()
    html = build.build_site(root / "out", [write_sample(root)], root).parent
    return html / "book/01_pca/1_sample.html"


@pytest.mark.slow
def test_the_guides_examples_render_without_fault(browser, sample_page):
    assert faults_of(browser, sample_page.as_uri()) == []
    text = re.sub(r"<[^>]+>", "", sample_page.read_text(encoding="utf-8"))
    assert "See Theorem 1.1, (1.1), Figure 1.2,\nProblem 1.1, The power method," in text
    assert "Hotelling (1933)\n(Hotelling, 1933)" in text
    assert "over 200 points" in text


@pytest.mark.slow
def test_the_slider_moves_by_keyboard(browser, sample_page):
    with browser.new_page() as tab:
        visit(tab, sample_page.as_uri())
        tab.get_by_role("slider").press("ArrowRight")
        assert tab.locator(".frame-slider output").inner_text() == "stretch = 3"
        frame = tab.locator(".frame-slider img:visible")
        assert frame.get_attribute("data-label") == "stretch = 3"
        assert frame.get_attribute("alt").startswith("A round cloud that becomes")


@pytest.mark.slow
def test_quizzes_and_solutions_open_by_keyboard_without_javascript(browser, sample_page):
    with browser.new_page(java_script_enabled=False) as tab:
        tab.goto(sample_page.as_uri())
        for fold, text in [
            ("wrong", "Not quite."),
            ("right", "Right."),
            ("solution", "mean moves"),
        ]:
            inside = tab.locator(f"details.{fold}").get_by_text(text)
            assert not inside.is_visible()
            tab.locator(f"details.{fold} > summary").press("Enter")
            assert inside.is_visible()


@pytest.mark.slow
@pytest.mark.parametrize("javascript", [False, True])
def test_each_formula_is_drawn_once_and_never_as_tex(browser, sample_page, javascript):
    with browser.new_page(java_script_enabled=javascript, viewport=PHONE) as tab:
        visit(tab, sample_page.as_uri())
        drawn = [tab.locator(f"{way}:visible").count() for way in ("noscript > math", "mjx-math")]
        assert drawn[javascript] == sum(drawn) == tab.locator(".math:visible").count() > 5
        assert "\\" not in tab.locator("article").inner_text()
        assert tab.get_by_text("(1.1)").first.is_visible()
        assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.slow
def test_lines_of_a_formula_align_without_javascript(browser, sample_page):
    with browser.new_page(java_script_enabled=False) as tab:
        tab.goto(sample_page.as_uri())
        formula = tab.locator("math").last
        less, equal = (formula.get_by_text(sign).bounding_box() for sign in "<=")
    assert less["x"] == pytest.approx(equal["x"], abs=1) and less["y"] < equal["y"]


@pytest.mark.slow
def test_a_phone_without_javascript_has_the_contents_and_no_dead_menu(browser, sample_page):
    with browser.new_page(java_script_enabled=False, viewport=PHONE) as tab:
        tab.goto(sample_page.as_uri())
        assert tab.locator(".sidebar-toggle:visible").count() == 0
        tab.locator(".bd-docs-nav").get_by_role("link", name="A chapter").click()
        tab.wait_for_url("**/01_pca/index.html")


@pytest.mark.slow
def test_a_search_excerpt_holds_a_simple_formula_once(browser, sample_page):
    with browser.new_page() as tab:
        visit(tab, (sample_page.parents[2] / "search.html").as_uri())
        text = tab.evaluate("html => Search.htmlToText(html)", sample_page.read_text("utf-8"))
    assert "the rows of X is the trace of their covariance C:" in text


@pytest.mark.slow
def test_the_browser_check_finds_faults(browser, sample_page):
    damage = (
        '<article class="bd-article"><script>missing()</script><p style="width:900px">$x$</p>'
        r'<span class="math">\(\nonsense\)</span>'
    )
    page = sample_page.with_name("damaged.html")
    html = sample_page.read_text(encoding="utf-8").replace('<article class="bd-article">', damage)
    page.write_text(html, encoding="utf-8")
    found = "\n".join(faults_of(browser, page.as_uri()))
    for fault in ("script error", "broken formula", "raw markup", "sideways scroll"):
        assert fault in found


@pytest.mark.slow
def test_the_download_keeps_its_outputs(sample_page):
    notebook = nbformat.read(sample_page.with_suffix(".ipynb"), as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
def test_a_warning_fails_even_a_preview_and_leaves_the_previous_site(tmp_path, capsys):
    page = write_sample(tmp_path) / "1_sample.md"
    page.write_text(BAD_PAGE, encoding="utf-8")
    with build.replacing(tmp_path / "out/html") as draft:
        (draft / "index.html").write_text("the previous site")
    with pytest.raises(CourseError, match="did not build"):
        build.build_site(tmp_path / "out", [page], tmp_path)
    messages = capsys.readouterr().err
    for cause in ("no_such_function", "nobody", "explanation", "alt text", "has no MathML"):
        assert cause in messages
    assert [page.read_text() for page in tmp_path.rglob("*.html")] == ["the previous site"]


@pytest.mark.slow
def test_breaking_the_library_fails_both_the_build_and_nbval(tmp_path):
    (write_sample(tmp_path) / "1_sample.md").write_text(PCA_PAGE, encoding="utf-8")
    shutil.copytree(LIBRARY, tmp_path / "course_lib", ignore=shutil.ignore_patterns("data"))
    shutil.copy(ROOT / "conftest.py", tmp_path)
    page = "book/01_pca/1_sample.md"

    def build_and_nbval():
        return [
            subprocess.run(
                [sys.executable, "-m", *command, page],
                cwd=tmp_path,
                env={**os.environ, "PYTHONPATH": str(tmp_path)},
                capture_output=True,
                text=True,
            )
            for command in (
                ["course_lib", "book", "--only"],
                ["pytest", "--rootdir=.", "--nbval-lax", "--nbval-current-env"],
            )
        ]

    for run in build_and_nbval():
        assert run.returncode == 0, run.stdout + run.stderr
    with (tmp_path / "course_lib/core/distances.py").open("a") as module:
        module.write("\nsquared_distances = lambda X, Y: X @ Y.T\n")
    for run in build_and_nbval():
        assert run.returncode != 0 and "AssertionError" in run.stdout + run.stderr


def test_a_folder_that_is_not_a_built_site_is_never_replaced(tmp_path):
    (tmp_path / "thesis.html").write_text("mine")
    (tmp_path / ".nojekyll").touch()
    for taken in (tmp_path, tmp_path / "thesis.html"):
        with pytest.raises(CourseError, match="not a built site"), build.replacing(taken):
            pass
    assert (tmp_path / "thesis.html").read_text() == "mine"


def test_a_new_site_keeps_no_stale_page(tmp_path):
    for name in ("old.html", "new.html"):
        with build.replacing(tmp_path / "html") as draft:
            (draft / name).touch()
    assert [page.name for page in tmp_path.rglob("*.html")] == ["new.html"]


def test_a_preview_holds_only_its_pages(tmp_path):
    chapter = write_sample(tmp_path)
    _, pages = preview_contents(tmp_path, [chapter / "1_sample.md"])
    assert pages == ["book/01_pca/1_sample", "book/bibliography"]
    with pytest.raises(CourseError, match="not a page"):
        preview_contents(tmp_path, [chapter / "2_absent.md"])
