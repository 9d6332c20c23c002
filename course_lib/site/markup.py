"""Split the Markdown of a page into paragraphs and directives, without Sphinx."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

FENCE = re.compile(r"\s*(:{3,}|`{3,}(?!.*`))(?:\{([\w:-]+)\})?(.*)")
OPTION = re.compile(r"\s*:([\w-]+):\s*(.*)")


@dataclass
class Block:
    """A directive, or else (with no ``name``) a paragraph or a listing."""

    body: str
    name: str = ""
    argument: str = ""
    options: dict[str, str] = field(default_factory=dict)

    @property
    def is_listing(self) -> bool:
        return not self.name and self.body.lstrip().startswith("```")


def fenced(opening: re.Match[str], lines: Iterator[str]) -> Block:
    """Read up to the fence that closes ``opening``."""
    fence, name, argument = opening.groups()
    inside = []
    for line in lines:
        if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
            break
        inside.append(line)
    if not name:
        return Block("\n".join([opening[0], *inside, opening[0][: opening.end(1)]]))
    options = {}
    while inside and (option := OPTION.match(inside[0])):
        options[option[1]] = option[2].strip()
        inside.pop(0)
    return Block(dedent("\n".join(inside)).strip("\n"), name, argument.strip(), options)


def split_blocks(text: str) -> list[Block]:
    """The top-level blocks of ``text``, in order."""
    blocks: list[Block] = []
    paragraph: list[str] = []
    lines = iter([*text.splitlines(), ""])
    for line in lines:
        opening = FENCE.match(line)
        if line.strip() and not opening:
            paragraph.append(line)
            continue
        if paragraph:
            blocks.append(Block("\n".join(paragraph)))
            paragraph = []
        if opening:
            blocks.append(fenced(opening, lines))
    return blocks


def walk(text: str) -> Iterator[Block]:
    """Every block of ``text``, each directive before the blocks inside it."""
    for block in split_blocks(text):
        yield block
        if block.name:
            yield from walk(block.body)
