"""Doing the exercises in the page, in real Chromium with real Pyodide."""

import csv
import inspect
import json
import re
import runpy
import shutil
import string
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect

from course_lib.checks import PRACTICE_SEED, builtin_names, load_assignment
from course_lib.cli import main
from course_lib.grading.release import find_releases
from course_lib.site.pages import ROOT
from tests.book.assignment_page import PATIENCE, AssignmentPage
from tests.book.browser import AXE, DESKTOP, NO_AXE, barriers
from tests.solutions.bank import Bank
from tests.support.requirements import require

pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE)

RIGHT = "def covariance(X):\n    X = X - X.mean(axis=0)\n    return X.T @ X / len(X)"
WRONG = "def covariance(X):\n    return np.cov(X.T)"
PCA = """\
def pca(X, k):
    values, vectors = np.linalg.eigh(covariance(X))
    return vectors.T[::-1][:k], values[::-1][:k]"""
KEY = "course/hw1_pca/covariance"


@pytest.fixture
def context(browser):
    require(shutil.which("npm"), "npm is not installed, so the site has no editors")
    with browser.new_context(viewport=DESKTOP) as context:
        yield context


@pytest.fixture
def page(context, address):
    page = AssignmentPage(context, address)
    yield page
    assert page.errors == []
    assert {urlsplit(url).netloc for url in page.requests} - {""} == {urlsplit(address).netloc}


def graded(notebook):
    marks = notebook.parent / "marks"
    assert main(["grade", "hw1_pca", str(notebook), "--out", str(marks)]) == 0
    with (marks / "grades.csv").open(encoding="utf-8-sig") as file:
        return float(next(csv.DictReader(file))["score"])


def test_a_student_goes_from_a_wrong_answer_to_a_graded_notebook(page, tmp_path):
    assert [url for url in page.requests if "/in-page-" in url and "page.js" not in url] == []
    assert "not started" in page.check("covariance")
    assert "not right yet" in page.check("covariance", WRONG)
    assert "This calls covariance" in page.check("pca", PCA)

    # Mending the earlier kernel mends the later one's score too.
    assert "passed" in page.check("covariance", RIGHT)
    assert "Passed" in page.box("pca").locator(".state").inner_text()
    score = page.score()

    feedback = page.check("deflate", "def deflate(*_):\n    print('a clue')\n    while True: pass")
    assert "ran out of time" in feedback and "a clue" in feedback
    assert "line 2" in page.check("jl_dimension", "def jl_dimension(n, eps, delta):\n    1 +")
    borrowed = "from course_lib import reduction\ndef reconstruct(*a):\n    return reduction.f(*a)"
    assert "library not allowed" in page.check("reconstruct", borrowed)
    assert page.score() == score > 0

    page.tab.reload()
    assert (page.code("covariance"), page.score()) == (RIGHT, score)
    page.press("deflate", "Reset")
    notebook = page.download(tmp_path)
    nbformat.validate(nbformat.read(notebook, as_version=4))
    assert graded(notebook) == score


def test_the_page_says_that_it_lacks_scipy_which_the_grader_accepts(page, tmp_path):
    answers = {
        "covariance": f"import scipy.linalg  # and does not use it\n{RIGHT}",
        "pca": "from scipy.linalg import eigh\n" + PCA.replace("np.linalg.eigh", "eigh"),
        "deflate": "def deflate(C, a, v):\n    import scipy\n    return C - a * np.outer(v, v)",
    }
    told = [name for name, code in answers.items() if "only NumPy" in page.check(name, code)]
    assert told == ["pca", "deflate"]
    worth = sum(load_assignment("hw1_pca")[name].points for name in answers)
    assert (page.score(), graded(page.download(tmp_path))) == (8, worth)


def test_a_constant_that_is_set_again_lower_down_earns_the_same_in_both(page, tmp_path):
    page.write("pca", "POWER = 1")
    assert "passed" in page.check("covariance", f"POWER = 2\n{RIGHT} ** POWER")
    assert page.score() == graded(page.download(tmp_path)) == 8


def test_printing_stays_text_and_code_that_python_cannot_interrupt_is_stopped(page):
    markup = "<img src=x onerror=alert(1)> $x$"
    code = RIGHT.replace("    return", f"    print('in', {markup!r})\n    return")
    feedback = page.check("covariance", f"{code}\n\nprint('top', {markup!r})\n1 / 0")
    assert f"in {markup}" in feedback and f"top {markup}" in feedback
    assert "passed" in feedback and "line 7: ZeroDivisionError" in feedback
    assert page.box("covariance").locator("img, mjx-container").count() == 0
    assert "RecursionError" in page.check("pca", "def pca(X, k):\n    return pca(X, k)")

    page.write("pca", "def pca(X, k):\n    any(iter(int, 1))")
    page.editor("pca").press("Shift+Enter")
    page.press("pca", "Stop")
    assert "stopped" in page.feedback("pca")
    assert "passed" in page.check("pca", PCA)

    require(AXE.exists(), NO_AXE)
    page.check("jl_dimension", "def jl_dimension(n, eps, delta):\n    return 1  # no")
    for theme in ("light", "dark"):
        page.tab.evaluate(f"document.documentElement.dataset.theme = '{theme}'")
        assert barriers(page.tab) == [], theme


def test_the_editor_indents_highlights_and_lets_the_keyboard_out(page):
    page.write("covariance", "def covariance(X):")
    page.tab.keyboard.type("\nreturn X")
    page.tab.keyboard.press("Tab")
    assert page.code("covariance") == "def covariance(X):\n        return X"
    expect(page.box("covariance").locator(".tok-keyword")).to_have_text(["def", "return"])
    page.tab.keyboard.press("Escape")
    page.tab.keyboard.press("Tab")
    expect(page.box("covariance").get_by_role("button", name="Check")).to_be_focused()


def test_every_key_types_its_character_and_no_shortcut_of_the_site_takes_it(page):
    page.write("covariance", "# ")
    line = string.punctuation + string.ascii_letters + string.digits
    page.tab.keyboard.type(line)
    assert page.code("covariance") == f"# {line}"


def test_work_survives_a_second_tab_a_reset_and_a_new_site(page, context, address):
    other = AssignmentPage(context, address)
    other.write("pca", PCA)
    page.write("covariance", RIGHT)
    expect(other.editor("covariance")).to_contain_text("len(X)")
    other.tab.close()

    page.press("covariance", "Reset")
    assert "NotImplementedError" in page.code("covariance")

    def reword(route):
        route.fulfill(content_type="text/html", body=route.fetch().text().replace("The ", "A new "))

    page.tab.route("**/hw1_pca.html", reword)
    page.tab.reload()
    assert page.code("pca") == PCA and "A new " in page.code("jl_dimension")
    page.box("covariance").get_by_label("Earlier versions").select_option(index=1)
    assert page.code("covariance") == RIGHT


@pytest.mark.parametrize(
    "fault",
    [
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }",
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('blocked') }})",
        f"""localStorage.setItem('{KEY}', '{{"format": 2}}')""",
    ],
    ids=["full", "blocked", "later format"],
)
def test_when_work_cannot_be_saved_the_page_says_so_and_still_downloads(
    context, address, tmp_path, fault
):
    context.add_init_script(fault)
    page = AssignmentPage(context, address)
    page.write("covariance", RIGHT)
    expect(page.tab.get_by_role("alert").filter(has_text="not saving")).to_be_visible()
    assert RIGHT in [cell.source for cell in nbformat.read(page.download(tmp_path), 4).cells]
    if "format" in fault:
        assert json.loads(page.tab.evaluate(f"localStorage['{KEY}']")) == {"format": 2}


def test_a_notebook_loads_with_its_helpers_and_a_bad_file_changes_nothing(page, tmp_path):
    page.write("covariance", WRONG)
    (tmp_path / "broken.ipynb").write_text('{"cells": [')
    assert "not a valid notebook" in page.load(tmp_path / "broken.ipynb")
    assert "no function of this" in page.load(ROOT / "exercises/hw2_lsh.ipynb")
    assert "unsaved copy" in page.load(ROOT / "exercises/hw1_pca.ipynb")
    assert page.code("covariance") == WRONG

    helper = "def center(X):\n    return X - X.mean(axis=0)"
    mine = [helper, "%time print(1)", RIGHT.replace("X - X.mean(axis=0)", "center(X)")]
    notebook = nbformat.read(ROOT / "exercises/hw1_pca.ipynb", as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, mine)
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    assert "Loaded 1 of" in page.load(tmp_path / "mine.ipynb")
    saved = page.download(tmp_path)
    assert set(mine) < {cell.source for cell in nbformat.read(saved, as_version=4).cells}
    assert page.score() == graded(saved) > 0
    page.box("covariance").get_by_label("Earlier versions").select_option(index=1)
    assert page.code("covariance") == WRONG


def too_greedy(name, monkeypatch):
    """For each kernel that is judged by memory, a wrong version of its bank that takes too much."""
    sources, define = {}, Bank.define

    def remember(bank, kernel, source):
        sources[function := define(bank, kernel, source)] = source
        return function

    monkeypatch.setattr(Bank, "define", remember)
    bank = runpy.run_path(str(ROOT / f"tests/solutions/banks/{name}.py"))["bank"]
    for exercise in bank.assignment.exercises:
        if not any("fits_in" in inspect.getsource(prop.check) for prop in exercise.properties):
            continue
        for function, _ in bank.wrong_versions[exercise.name]:
            source = sources.get(function) or inspect.getsource(function)
            source = re.sub(r"(?s)\A.*?def \w+", f"def {exercise.name}", source, count=1)
            result = bank.run(exercise.name, bank.define(exercise.name, source), PRACTICE_SEED)
            if any(" MB" in prop.message for prop in result.properties):
                yield source, result
                break
        else:
            pytest.fail(f"no wrong version of {exercise.name} takes too much memory")


@pytest.mark.parametrize("name", builtin_names())
def test_every_solution_passes_and_greed_for_memory_does_not(
    context, address, tmp_path, monkeypatch, name
):
    [release] = find_releases(ROOT, name)
    (tmp_path / "solved.ipynb").write_text(release.notebook(solved=True), encoding="utf-8")
    page = AssignmentPage(context, address, name)
    assert "Loaded" in page.load(tmp_path / "solved.ipynb")
    for exercise in release.assignment.exercises:
        state = page.box(exercise.name).get_attribute("data-state")
        assert state == "passed", page.check(exercise.name)
    assert page.score() == release.assignment.points
    for source, result in too_greedy(name, monkeypatch):
        feedback = page.check(result.name, source)
        assert " MB" in feedback and f"{result.score:g} of {result.max_score:g} points" in feedback


@pytest.mark.parametrize("javascript", [False, True], ids=["no JavaScript", "as a file"])
def test_a_page_that_cannot_run_says_how_to_go_on(browser, site, address, javascript):
    with browser.new_context(java_script_enabled=javascript) as context:
        page = AssignmentPage(context, f"{site.as_uri()}/" if javascript else address)
        page.tab.locator("mjx-math" if javascript else "noscript > math").first.wait_for()
        text = page.tab.locator("article").inner_text()
    assert "\\(" not in text
    assert "Download the notebook" in text and "course book --serve" in text
    assert "def covariance(X)" in text and "Do it right here" not in text and page.errors == []
