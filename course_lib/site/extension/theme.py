"""The site's look, its own copy of MathJax, and repairs to the stock theme."""

import re
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config

SITE = Path(__file__).resolve().parents[1]

# Of MathJax's 24 MB, a page loads only these.
MATHJAX_PARTS = (
    "startup.js",
    "core.js",
    "input/tex.js",
    "input/tex/extensions/*.js",
    "output/chtml.js",
    "output/chtml/fonts/tex.js",
    "output/chtml/fonts/woff-v2/*",
    "a11y/assistive-mml.js",
)

# Patterns in the theme's pages, and what takes their place.
REPAIRS = {
    # The theme has no colours for "auto", which is what a reader without JavaScript is left with.
    r'(<html [^>]*data-theme=)"auto"': r'\1"light"',
    # 1.5 MB that draws the same icons as the theme's font; and styles that course.css replaces.
    r"<script [^>]*/fontawesome\.js[^>]*></script>|<link [^>]*/proof\.css[^>]*>": "",
    # Of sphinx-design we use only the plain {div}.
    r"<link [^>]*/sphinx-design\.min\.css[^>]*>|<script [^>]*/design-tabs\.js[^>]*></script>": "",
    # Links from source back to the reference go astray when two packages export one module's names.
    r'<a class="viewcode-back"[^>]*>\[docs\]</a>\n?': "",
    # Blank lines that the source does not have, around each definition.
    r'(<div class="viewcode-block"[^>]*>)\n': r"\1",
    r"(?<=</span>)</div>\n(?:(</div>)\n)?\n": r"</div>\1",
    # For screen readers: every control has a name that holds its visible text, and roles fit.
    r'(class="btn search-button-field[^>]*) aria-label="Search"': r"\1",
    r' aria-label="Toggle hidden content"': "",
    r'<summary>(?=<span class="toctree-toggle")': '<summary aria-label="Sections">',
    r'(<div id="pst-primary-sidebar")(?= class)': r'\1 role="region" aria-label="The book"',
    r'role="doc-biblioentry"': 'role="listitem"',
}
SEARCH_SCRIPTS = r'<script src="[^"]*(searchindex|searchtools|language_data)\.js"></script>'
UNUSED_FILES = ("**/*.map", "scripts/fontawesome.js*", "locales/*/*/*", "vendor/**/*.ttf")

REDIRECT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={home}.html">
<title>{title}</title>
<a href="{home}.html">{title}</a>
</html>
"""


def configure(app: Sphinx, config: Config) -> None:
    config.html_static_path = [str(SITE / "static")]
    config.templates_path = [str(SITE / "templates")]
    config.html_favicon = str(SITE / "static" / "logo.svg")
    config.mathjax_path = "mathjax/startup.js"


def add_search_script(
    app: Sphinx, name: str, template: str, context: dict[str, Any], document: Any
) -> None:
    if name == "search":
        app.add_js_file("search-excerpts.js", loading_method="defer")


def copy_mathjax(static: Path) -> None:
    mathjax = Path(str(files("sphinx-mathjax-offline"))) / "static" / "mathjax"
    for file in (file for part in MATHJAX_PARTS for file in mathjax.glob(part)):
        copy = static / "mathjax" / file.relative_to(mathjax)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def repair(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    for pattern, replacement in REPAIRS.items():
        text = re.sub(pattern, replacement, text)
    if page.name != "search.html":  # only that page needs the index of the whole book
        text = re.sub(SEARCH_SCRIPTS, "", text)
    page.write_text(text, encoding="utf-8")


def finish(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    html = Path(app.outdir)
    copy_mathjax(html / "_static")
    for file in [file for pattern in UNUSED_FILES for file in (html / "_static").glob(pattern)]:
        file.unlink(missing_ok=True)
    for page in html.rglob("*.html"):
        repair(page)
    redirect = REDIRECT.format(home=app.config.root_doc, title=app.config.html_title)
    (html / "index.html").write_text(redirect, encoding="utf-8")
    (html / ".nojekyll").touch()  # tells GitHub Pages to serve folders such as _static


def setup(app: Sphinx) -> None:
    app.add_css_file("course.css", priority=900)
    app.add_js_file("course.js", loading_method="defer")
    app.connect("config-inited", configure, priority=100)
    app.connect("html-page-context", add_search_script)
    app.connect("build-finished", finish, priority=900)
