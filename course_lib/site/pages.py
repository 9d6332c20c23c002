"""Where the book's sources are, and how one page is read."""

from pathlib import Path

import yaml
from jupytext.myst import MystMetadataParsingError, myst_to_notebook
from nbformat import NotebookNode

from course_lib.core.errors import CourseError

LIBRARY = Path(__file__).resolve().parents[1]
DISTRIBUTION = "unsupervised-learning-course"

# A wheel carries a copy of the repository's book, docs and exercises in this folder.
PACKAGED_SOURCES = LIBRARY / "_sources"
ROOT = PACKAGED_SOURCES if PACKAGED_SOURCES.is_dir() else LIBRARY.parent

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
BOX_TITLES = {
    "goals": "What you will be able to do",
    "idea": "The idea",
    "prf:proof": "Proof",
    "mistake": "Common mistake",
    "quiz": "Check yourself",
    "solution": "Solution",
}
VERDICTS = {"[x]": "Right.", "[ ]": "Not quite."}


def box_title(kind: str, argument: str) -> str:
    """The heading of a box, such as "Common mistake: ..." or "Proof of ..."."""
    separator = " " if argument.startswith("of ") else ": "
    return separator.join(filter(None, [BOX_TITLES.get(kind), argument]))


def read_page(path: Path) -> NotebookNode:
    """A MyST page as a notebook. ``metadata.source_map`` holds the line of each cell."""
    try:
        return myst_to_notebook(path.read_text(encoding="utf-8"), add_source_map=True)
    except (MystMetadataParsingError, yaml.YAMLError) as error:
        raise CourseError(f"{path}: {error}") from error


def has_code(page: NotebookNode) -> bool:
    """Whether there is anything to run."""
    return any(cell.cell_type == "code" for cell in page.cells)


def figure_of(cell: NotebookNode) -> dict[str, str]:
    """The ``name`` and ``caption`` of the figure that a cell draws; empty for other cells."""
    return cell.metadata.get("mystnb", {}).get("figure", {})


def image_of(cell: NotebookNode) -> dict[str, str]:
    """The ``alt`` text of the picture that a cell draws; empty for other cells."""
    return cell.metadata.get("mystnb", {}).get("image", {})


def chapter_pages(folder: Path) -> list[Path]:
    """The pages of a chapter, in reading order."""
    return [*folder.glob("index.md"), *sorted(folder.glob("[0-9]*.md"))]


def chapters(root: Path) -> list[Path]:
    """The folders of the numbered chapters and then of the appendix."""
    return [*sorted(root.glob("book/[0-9]*/")), *root.glob("book/appendix/")]
