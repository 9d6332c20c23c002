"""Build the site, or a preview of some pages, with Jupyter Book."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from course_lib.core.errors import CourseError
from course_lib.site.pages import DISTRIBUTION, PACKAGED_SOURCES, ROOT
from course_lib.site.preview import preview_contents

# A checkout builds beside its sources, and an installed package in the current folder.
BUILD = (Path() if ROOT == PACKAGED_SOURCES else ROOT) / "_build"

# The file that marks a folder as a built site, which the next build may replace.
MARKER = ".course-site"


def default_folder(only: Sequence[Path]) -> Path:
    """``_build`` for the site, and a folder named after its first path for a preview."""
    if not only:
        return BUILD
    first = only[0].resolve()
    name = f"{first.parent.name}-{first.stem}" if first.suffix else first.name
    return BUILD / "preview" / name


@contextmanager
def replacing(html: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of the site in ``html`` if all goes well."""
    is_free = not html.exists() or (html.is_dir() and not any(html.iterdir()))
    if not is_free and not (html / MARKER).exists():
        raise CourseError(f"{html} is in the way, and is not a built site: choose another --out")
    html.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=html.parent) as scratch:
        draft = Path(scratch) / "html"
        draft.mkdir()
        yield draft
        (draft / MARKER).touch()
        if html.exists():
            html.rename(Path(scratch) / "previous")
        draft.rename(html)


def build_site(out: Path, only: Sequence[Path] = (), root: Path = ROOT) -> Path:
    """Build into ``out/html`` and return the page to open.

    Any warning fails the build, and a failed build leaves the previous site as it was.
    """
    if find_spec("jupyter_book") is None:
        raise CourseError(
            "building the book needs the 'book' extra: repeat the pip command that installed "
            f"{DISTRIBUTION}, with [book] after the name of the folder or wheel"
        )
    from jupyter_book.sphinx import build_sphinx
    from sphinx.util.console import color_terminal, nocolor

    if not color_terminal():
        nocolor()
    out = out.resolve()
    html = out / "html"
    settings: dict[str, Any] = {
        "external_toc_path": str(root / "_toc.yml"),
        "latex_individualpages": False,
        "course_cache": str(BUILD.resolve() / "cache"),
    }
    if only:
        contents, pages = preview_contents(root, only)
        toc = out / "preview_toc.yml"
        settings |= {
            "external_toc_path": str(toc),
            "include_patterns": [page + suffix for page in pages for suffix in (".md", ".ipynb")],
            "course_preview": True,
        }
        out.mkdir(parents=True, exist_ok=True)
        toc.write_text(yaml.safe_dump(contents), encoding="utf-8")
    with replacing(html) as draft:
        status = build_sphinx(
            root,
            draft,
            noconfig=True,
            path_config=root / "_config.yml",
            confoverrides=settings,
            freshenv=True,
            quiet=True,
            warningiserror=True,
            keep_going=True,
        )
        if isinstance(status, KeyboardInterrupt):
            raise status
        if status != 0:
            raise CourseError("the book did not build: see the messages above")
    return html / "index.html"
