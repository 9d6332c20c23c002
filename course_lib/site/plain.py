"""Rewrite MyST as the plain Markdown that JupyterLab, VS Code and Colab all show.

It knows the markup of ``docs/writing-chapters.md``. Any other directive becomes a titled passage.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase
from textwrap import dedent

from course_lib.site.labels import EQUATION_LABEL, Target, read_citations, read_targets
from course_lib.site.markup import Block, split_blocks
from course_lib.site.pages import VERDICTS, box_title

ROLE = re.compile(r"\{(?!eval\})([a-z:]+)\}`([^`]+)`")
EXPLICIT_TITLE = re.compile(r"(.*?)\s*<([^<>]+)>", re.DOTALL)
LABEL_OR_COMMENT = re.compile(r"^(\([\w:-]+\)=|%.*)[ \t]*(\n|$)", re.MULTILINE)
SITE_LINK = re.compile(r"\[([^\[\]]+)\]\((?:#[\w-]+|[\w./-]+\.(?:md|ipynb)(?:#[\w-]+)?)\)")
ANSWER = re.compile(r"^[-*] (\[[ x]\]) ", re.MULTILINE)
PYTHON_ROLES = ("func", "class", "meth", "mod")


def folded(summary: str, body: str) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"


class PlainMarkdown:
    """Converts the pages of these chapters. It leaves ``{eval}`` roles as they are."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.targets = read_targets(folders)
        self.citations = read_citations(folders)

    def target(self, label: str) -> Target:
        return self.targets.get(label, Target(title=label))

    def citation(self, role: str, keys: str) -> str:
        works = [self.citations.get(key.strip(), (key, "")) for key in keys.split(",")]
        if role.startswith("cite:t"):
            return ", ".join(f"{authors} ({year})" for authors, year in works)
        return "(" + "; ".join(f"{authors}, {year}" for authors, year in works) + ")"

    def role(self, match: re.Match[str]) -> str:
        role, content = match.groups()
        if role.startswith("cite"):
            return self.citation(role, content)
        if explicit := EXPLICIT_TITLE.fullmatch(content):
            return explicit[1]
        if role in PYTHON_ROLES:
            return f"`{content.rpartition('.')[2] if content.startswith('~') else content}`"
        target = self.target(content)
        if role == "eq":
            return f"({target.number})"
        return target.title if role == "ref" and target.title else target.name

    def inline(self, text: str) -> str:
        text = LABEL_OR_COMMENT.sub("", text)
        text = EQUATION_LABEL.sub(lambda m: f"\\tag{{{self.target(m[1]).number}}}\n$$", text)
        return ROLE.sub(self.role, SITE_LINK.sub(r"\1", text))

    def heading(self, block: Block) -> str:
        label = block.options.get("label")
        argument = self.inline(block.argument)
        if label and self.target(label).number:
            return self.target(label).name + (f" ({argument})" if argument else "")
        return box_title(block.name, argument) or block.name.split(":")[-1].title()

    def quiz(self, body: str) -> str:
        question, *answers = ANSWER.split(body)
        parts = [self.text(question)]
        for letter, mark, answer in zip(ascii_uppercase, answers[::2], answers[1::2], strict=False):
            choice, _, explanation = self.text(dedent("  " + answer)).partition("\n\n")
            verdict = folded(f"Is it {letter}?", f"**{VERDICTS[mark]}** {explanation}")
            parts += [f"**{letter}.** {choice}", verdict]
        return "\n\n".join(parts)

    def block(self, block: Block) -> str:
        if not block.name:
            return block.body if block.is_listing else self.inline(block.body)
        body = self.quiz(block.body) if block.name == "quiz" else self.text(block.body)
        if block.name == "container":
            return body
        if block.name == "solution":
            return folded(self.heading(block), body)
        return f"**{self.heading(block)}**\n\n{body}" + ("\n\n∎" * (block.name == "prf:proof"))

    def text(self, myst: str) -> str:
        return "\n\n".join(filter(None, map(self.block, split_blocks(myst))))
