"""The commands that the README and the manual print."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "book/index.md", *(f"docs/{p.name}" for p in sorted(ROOT.glob("docs/*.md")))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def commands(page):
    """Each line of the page's shell blocks, without its comment."""
    blocks = re.findall(r"(?s)```(?:bash|bat|sh|console|shell)\n(.*?)```", text(page))
    return [re.sub(r"\s+#.*", "", line) for block in blocks for line in block.splitlines() if line]


def arguments(command, program):
    """What follows `program` in a command, or None if the command is another program's."""
    if command == program or command.startswith(f"{program} "):
        return shlex.split(command.removeprefix(program))
    return None
