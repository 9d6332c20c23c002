"""What each label and citation key of the book reads as, worked out without Sphinx."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode
from pybtex.database import Entry
from pybtex.richtext import Text

from course_lib.site.bibliography import read_references
from course_lib.site.markup import walk
from course_lib.site.pages import chapter_pages, figure_of, read_page

EQUATION_LABEL = re.compile(r"\$\$[ \t]*\(([\w:-]+)\)[ \t]*$", re.MULTILINE)
HEADING_LABEL = re.compile(r"^\(([\w:-]+)\)=\s*\n#+ +(.+)", re.MULTILINE)

APPENDIX_LETTER = "A"

# Statements that are proved share one counter.
COUNTED_AS = dict.fromkeys(["lemma", "proposition", "corollary"], "theorem")


@dataclass(frozen=True)
class Target:
    """Something that a page can link to."""

    kind: str = ""
    number: str = ""
    title: str = ""

    @property
    def name(self) -> str:
        return f"{self.kind.capitalize()} {self.number}" if self.number else self.title


def numbered_things(page: NotebookNode) -> Iterator[tuple[str, str, str]]:
    """The kind, label and title of everything on a page that gets a number, in order."""
    for cell in page.cells:
        if cell.cell_type == "code":
            if figure := figure_of(cell):
                yield "figure", figure.get("name", ""), ""
            continue
        for block in walk(cell.source):
            if not block.name and not block.is_listing:
                yield from (("equation", name, "") for name in EQUATION_LABEL.findall(block.body))
            elif label := block.options.get("label"):
                yield block.name.removeprefix("prf:"), label, block.argument


def read_targets(folders: Sequence[Path]) -> dict[str, Target]:
    """Every label of these chapters, with the number that the site gives it."""
    targets = {}
    for folder in folders:
        prefix = int(folder.name[:2]) if folder.name[:2].isdigit() else APPENDIX_LETTER
        counts: Counter[str] = Counter()
        for path in chapter_pages(folder):
            page = read_page(path)
            prose = "\n".join(cell.source for cell in page.cells if cell.cell_type == "markdown")
            for label, title in HEADING_LABEL.findall(prose):
                targets[label] = Target(title=title)
            for kind, label, title in numbered_things(page):
                counter = COUNTED_AS.get(kind, kind)
                counts[counter] += 1
                targets[label] = Target(kind, f"{prefix}.{counts[counter]}", title)
    return targets


def authors_of(entry: Entry) -> str:
    """Surnames as a citation gives them: "A", "A and B" or "A et al."."""
    people = entry.persons.get("author") or entry.persons.get("editor", [])
    names = [" ".join(person.prelast_names + person.last_names) for person in people]
    names = [Text.from_latex(name).render_as("text") for name in names]
    return f"{names[0]} et al." if len(names) > 2 else " and ".join(names)


def read_citations(folders: Sequence[Path]) -> dict[str, tuple[str, str]]:
    """The authors and the year for each citation key."""
    entries = read_references(folders).entries
    return {
        key: (authors_of(entry), entry.fields.get("year", "")) for key, entry in entries.items()
    }
