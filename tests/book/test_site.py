"""The built site, as a reader meets it."""

import re
from functools import cache
from html import unescape
from importlib import import_module
from urllib.parse import unquote, urlsplit

import nbformat
import pytest

from course_lib.site.labels import read_targets
from course_lib.site.pages import ROOT, chapter_pages, chapters
from course_lib.site.wheel import WHEEL_NAME
from tests.book.browser import (
    AXE,
    DESKTOP,
    NO_AXE,
    PHONE,
    barriers,
    faults_of_each,
    site_pages,
    visit,
)
from tests.support.requirements import require

pytestmark = pytest.mark.slow

PAGES = [page.relative_to(ROOT) for folder in chapters(ROOT) for page in chapter_pages(folder)]
WEIGH = "performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0)"


@cache
def text_of(page):
    return page.read_text(encoding="utf-8")


def test_no_page_has_a_fault_in_chromium(browser, site, address):
    names = [page.relative_to(site).as_posix() for page in site_pages(site)]
    assert {page.with_suffix(".html").as_posix() for page in PAGES} < set(names)
    faults = faults_of_each(browser, [address + name for name in names], with_axe=AXE.exists())
    assert {name: found for name, found in faults.items() if found} == {}


def test_every_formula_has_mathml_for_a_reader_without_javascript(site):
    for page in site_pages(site):
        html = text_of(page)
        assert html.count('class="math ') == html.count("<noscript><math"), page


def test_axe_itself_finds_faint_text(browser):
    require(AXE.exists(), NO_AXE)
    with browser.new_page() as tab:
        tab.set_content('<p style="color: #ddd">Faint</p>')
        assert any(found.startswith("color-contrast") for found in barriers(tab))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_page_of_each_kind_has_no_fault_on_a_desktop(browser, address, scheme):
    require(AXE.exists(), NO_AXE)
    sample = ["book/index", "book/01_pca/4_power_method", "book/api/core", "docs/students"]
    urls = [f"{address}{name}.html" for name in sample]
    faults = faults_of_each(browser, urls, with_axe=True, viewport=DESKTOP, color_scheme=scheme)
    assert {name: found for name, found in faults.items() if found} == {}


def test_the_heaviest_chapter_pages_weigh_under_three_megabytes(browser, site, address):
    names = [page.with_suffix(".html").as_posix() for page in PAGES]
    for name in sorted(names, key=lambda name: (site / name).stat().st_size)[-3:]:
        with browser.new_page() as tab:
            visit(tab, address + name)
            assert (site / name).stat().st_size < tab.evaluate(WEIGH) < 3_000_000, name


def test_the_phone_menu_opens_and_leads_on(browser, address):
    with browser.new_page(viewport=PHONE) as tab:
        tab.goto(address)
        tab.wait_for_url("**/book/index.html")
        link = tab.locator(".bd-docs-nav").get_by_role("link", name="Bibliography")
        tab.locator("button.primary-toggle").click()
        tab.locator("dialog[open] .bd-docs-nav").wait_for()
        link.click()
        tab.wait_for_url("**/bibliography.html")


def test_search_finds_a_page(browser, address):
    with browser.new_page() as tab:
        visit(tab, address + "book/index.html")
        tab.locator("button.search-button-field").click()
        tab.keyboard.type("power method\n")
        tab.locator("#search-results a[href*='power_method']").first.wait_for()


def test_search_quotes_the_text_and_not_menus_or_latex(browser, address):
    with browser.new_page() as tab:
        visit(tab, address + "search.html?q=jensen")
        found = tab.locator("#search-results .context")
        found.filter(has_text="Jensen").first.wait_for()
        tab.get_by_text("Search finished").wait_for()
        excerpts = found.all_inner_texts()
    assert not [excerpt for excerpt in excerpts if "\\(" in excerpt or "Contents" in excerpt]


def test_every_link_within_the_site_leads_somewhere(site):
    broken = []
    for page in site_pages(site):
        for link in set(re.findall(r'<a [^>]*?href="([^"]*)"', text_of(page))):
            parts = urlsplit(unescape(link))
            if parts.scheme:
                continue
            target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
            anchor = f'id="{unquote(parts.fragment)}"'
            if not target.is_file() or (parts.fragment and anchor not in text_of(target)):
                broken.append(f"{page.relative_to(site)}: {link}")
    assert broken == []


def test_every_page_downloads_as_a_notebook_with_no_myst_in_it(site):
    for page in PAGES:
        assert f'href="{page.stem}.ipynb"' in text_of(site / page.with_suffix(".html"))
        notebook = nbformat.read(site / page.with_suffix(".ipynb"), as_version=4)
        nbformat.validate(notebook)
        prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        myst = r"(?m)\{[a-z:]+\}`.*|^\s*(?::::|```\{|:label:|\(\S+\)=).*"
        assert re.findall(myst, prose) == [], page


def test_notebooks_number_things_as_the_site_does(site):
    for folder in chapters(ROOT):
        built = sorted((site / folder.relative_to(ROOT)).glob("*.html"))
        html = "".join(map(text_of, built))
        for label, target in read_targets([folder]).items():
            if label and target.number:
                anchor = re.sub(r"[^a-z0-9]+", "[-_:]", label.lower())
                shown = r'(?:caption-number">\w+ |eqno">\()([A\d.]+)'
                found = re.search(rf'(?si)id="(?:equation-)?{anchor}".*?{shown}', html)
                assert found and found[1] == target.number, label


def test_assignments_and_the_wheel_can_be_downloaded(site):
    for notebook in ROOT.glob("exercises/*.ipynb"):
        assert (site / "exercises" / notebook.name).read_bytes() == notebook.read_bytes()
    assert (site / WHEEL_NAME).is_file()
    assert f"pip install {WHEEL_NAME}" in text_of(ROOT / "book/index.md")


def test_the_api_reference_links_every_public_function_to_its_source(site):
    for page in ROOT.glob("book/api/*.md"):
        for package in re.findall(r"\{api\} (\S+)", text_of(page)):
            html, module = text_of(site / f"book/api/{page.stem}.html"), import_module(package)
            for name in module.__all__:
                if getattr(getattr(module, name), "__module__", "").startswith("course_lib"):
                    entry = re.search(rf'(?s)id="{package}\.{name}">.*?</dt>', html)
                    assert entry and "_modules/" in entry[0], name
            assert "<dd></dd>" not in html, f"an entry of {package} says nothing"


def test_the_site_holds_no_graded_solution(site):
    sources = [file for file in site.rglob("*") if file.suffix in (".html", ".ipynb", ".js")]
    assert not [file for file in sources if "solutions" in file.relative_to(site).parts]
    for page in site.glob("exercises/*.html"):
        assert "BEGIN SOLUTION" not in text_of(page) and "NotImplementedError" in text_of(page)
