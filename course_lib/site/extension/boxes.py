"""The boxes of a page: goals, ideas, proofs, mistakes, quizzes, problems and solutions.

Whatever folds is a ``<details>`` element, so it works by keyboard and without JavaScript.
"""

from typing import Any, ClassVar

from docutils import nodes
from docutils.parsers.rst import directives
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective
from sphinx.writers.html5 import HTML5Translator

from course_lib.site.pages import VERDICTS, box_title


class details(nodes.General, nodes.Element):
    """Folded content. Its first child is a ``summary``."""


class summary(nodes.General, nodes.TextElement):
    """The line of a ``details`` that always shows."""


class problem(nodes.Admonition, nodes.Element):
    """A numbered problem."""


class Box(SphinxDirective):
    """A titled box, whose kind is the name of the directive."""

    has_content = True
    optional_arguments = 1
    final_argument_whitespace = True

    def title(self) -> list[nodes.Node]:
        text = box_title(self.name, "".join(self.arguments))
        return self.state.inline_text(text, self.lineno)[0]

    def body(self) -> list[nodes.Node]:
        self.assert_has_content()
        holder = nodes.Element()
        self.state.nested_parse(self.content, self.content_offset, holder)
        return list(holder.children)

    def run(self) -> list[nodes.Node]:
        title = nodes.title("", "", *self.title())
        kind = self.name.replace(":", "-")
        return [nodes.admonition("", title, *self.body(), classes=[kind])]


class Solution(Box):
    def run(self) -> list[nodes.Node]:
        title = summary("", "", *self.title())
        return [details("", title, *self.body(), classes=["solution"])]


class Problem(Box):
    option_spec: ClassVar[dict[str, Any]] = {"label": directives.unchanged_required}

    def run(self) -> list[nodes.Node]:
        if "label" not in self.options:
            raise self.error("a problem needs a :label:")
        box = problem("", nodes.title("", "", *self.title()), *self.body(), classes=["problem"])
        self.options["name"] = self.options["label"]
        self.add_name(box)
        return [box]


class Quiz(Box):
    """A question, then a list of answers marked ``[x]`` or ``[ ]``, each with its explanation."""

    def answer(self, item: nodes.Element) -> details:
        choice, *explanation = item.children
        mark, rest = choice[0].astext()[:3], choice[0].astext()[3:]
        if mark not in VERDICTS or not explanation:
            raise self.error("an answer starts with [x] or [ ], and has a paragraph of explanation")
        verdict = nodes.paragraph("", VERDICTS[mark], classes=["verdict"])
        line = summary("", "", nodes.Text(rest.lstrip()), *choice.children[1:])
        kind = "right" if mark == "[x]" else "wrong"
        return details("", line, verdict, *explanation, classes=["answer", kind])

    def run(self) -> list[nodes.Node]:
        *question, choices = self.body()
        if not isinstance(choices, nodes.bullet_list):
            raise self.error("a quiz ends with a list of answers")
        answers = [self.answer(item) for item in choices.children]
        if not any("right" in answer["classes"] for answer in answers):
            raise self.error("a quiz needs an answer marked [x]")
        title = nodes.title("", "", *self.title())
        return [nodes.admonition("", title, *question, *answers, classes=["quiz"])]


def add_element(app: Sphinx, kind: type[nodes.Element], tag: str, **attributes: Any) -> None:
    def visit(writer: HTML5Translator, node: nodes.Element) -> None:
        writer.body.append(writer.starttag(node, tag, "", **attributes))

    def depart(writer: HTML5Translator, node: nodes.Element) -> None:
        writer.body.append(f"</{tag}>\n")

    app.add_node(kind, override=True, html=(visit, depart))


def drop_repeated_ids(app: Sphinx, document: nodes.document) -> None:
    """sphinx-proof makes the body of every statement a section with one and the same id."""
    for section in list(document.findall(nodes.section)):
        if section["ids"] == ["proof-content"]:
            section.parent.replace(section, section.children)


def setup(app: Sphinx) -> None:
    app.setup_extension("sphinx_proof")
    for name in ("goals", "idea", "mistake"):
        app.add_directive(name, Box)
    app.add_directive_to_domain("prf", "proof", Box, override=True)
    app.add_directive("problem", Problem)
    app.add_directive("solution", Solution)
    app.add_directive("quiz", Quiz)
    app.add_enumerable_node(problem, "problem")
    add_element(app, problem, "div", CLASS="admonition")
    add_element(app, details, "details")
    add_element(app, summary, "summary")
    app.connect("doctree-read", drop_repeated_ids, priority=100)
