"""Run all the pages before Sphinx reads the first, and hand each over as a finished notebook."""

import base64
import copy
import json
from html import escape
from importlib import import_module
from pathlib import Path
from weakref import WeakKeyDictionary

from nbformat import NotebookNode
from nbformat.v4 import new_output
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.errors import SphinxError
from sphinx.util.logging import getLogger

from course_lib.core.errors import CourseError
from course_lib.plots.frames import SLIDER_ALT
from course_lib.plots.pictures import image_tag
from course_lib.site.execution import Runner
from course_lib.site.pages import KERNEL, chapters, figure_of, image_of

logger = getLogger(__name__)

# The pages of each build, with their outputs. They are too large for Sphinx's environment.
EXECUTED: WeakKeyDictionary[Sphinx, dict[str, NotebookNode]] = WeakKeyDictionary()


class PageError(SphinxError):
    category = "A page failed"


def chapters_built(app: Sphinx) -> list[Path]:
    """The chapters that this build shows. A fault in any other must not stop a preview."""
    root = Path(app.srcdir)
    shown = {(root / page).parent for page in app.config.include_patterns}
    return [folder for folder in chapters(root) if folder in shown or not app.config.course_preview]


def cache_folder(app: Sphinx) -> Path:
    """Where builds keep what the next one can use again."""
    return Path(app.config.course_cache or Path(app.outdir).parent / "cache")


def picture_html(output: NotebookNode, alt: str) -> str | None:
    """A plot or a slider as compact HTML with its alt text, and ``None`` for any other output."""
    data = output.get("data", {})
    if "image/png" in data:
        return image_tag(base64.b64decode(data["image/png"]), alt)
    if SLIDER_ALT in data.get("text/html", ""):
        return data["text/html"].replace(SLIDER_ALT, escape(alt))
    return None


def present(cell: NotebookNode, location: tuple[str, int]) -> None:
    """Prepare the outputs of a code cell for the web page."""
    alt = " ".join(image_of(cell).get("alt", "").split())
    pictures = [html for output in cell.outputs if (html := picture_html(output, alt))]
    if pictures and not alt:
        logger.warning("a picture needs alt text", location=location)
    if figure_of(cell) and len(pictures) != 1:
        logger.warning(f"a figure's cell drew {len(pictures)} pictures, not 1", location=location)
    if pictures:
        # What else the cell returned is a plotting call's own value, such as "<Axes: >".
        cell.outputs = [output for output in cell.outputs if output.output_type == "stream"]
        cell.outputs += [new_output("display_data", {"text/html": html}) for html in pictures]


def run_pages(app: Sphinx, env: BuildEnvironment, names: list[str]) -> None:
    import_module("matplotlib.font_manager")  # builds the font cache once, not in each kernel
    names[:] = sorted(env.found_docs)  # any page may be out of date, since the library may be
    paths = {Path(env.doc2path(name)): name for name in names}
    runner = Runner(cache_folder(app))
    try:
        pages = runner.run_all(
            [path for path in paths if path.suffix == ".md"],
            done=lambda path: print(f"  {paths[path]}", flush=True),
        )
    except CourseError as error:
        raise PageError(str(error)) from None
    EXECUTED[app] = {paths[path]: page for path, page in pages.items()}


def hand_over(app: Sphinx, name: str, source: list[str]) -> None:
    if name not in EXECUTED[app]:
        return
    page = copy.deepcopy(EXECUTED[app][name])
    page.metadata.kernelspec = KERNEL
    page.metadata.pop("jupytext", None)
    for cell, line in zip(page.cells, page.metadata.source_map, strict=True):
        if cell.cell_type == "code":
            present(cell, (name, line))
    source[0] = json.dumps(page)


def setup(app: Sphinx) -> None:
    app.connect("env-before-read-docs", run_pages)
    app.connect("source-read", hand_over)
