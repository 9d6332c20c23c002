"""The API reference: ``{api} package`` lists the package's ``__all__``, with links to source."""

import re
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective


class Api(SphinxDirective):
    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        # Docstrings are reStructuredText, so autodoc has to run inside eval-rst.
        return self.parse_text_to_nodes(
            f"```{{eval-rst}}\n.. automodule:: {self.arguments[0]}\n```"
        )


def skip_boilerplate(
    app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any
) -> bool | None:
    """Leave out the methods that scikit-learn adds to every estimator, and a tuple's fields.

    Members with no docstring are left out already: a class's own docstring explains its fields.
    """
    is_routing = name.startswith("set_") and name.endswith("_request")
    return True if is_routing or type(member).__name__ == "_tuplegetter" else None


def mend_fields(
    app: Sphinx, what: str, name: str, member: Any, options: Any, lines: list[str]
) -> None:
    """Protect two habits of NumPy-style docstrings from reStructuredText."""
    for i, line in enumerate(lines):
        if found := re.match(r":(ivar|type|vartype) (.+?):(.*)", line):
            field, names, text = found.groups()
            if field != "ivar":  # in the shape (n_components_, d), name_ would be a link
                text = re.sub(r"(?<=\w)_\b", r"\\_", text)
            # Of two attributes that share an entry, the first would be taken for a type.
            lines[i] = f":{field} {names.replace(', ', ',')}:{text}"


def setup(app: Sphinx) -> None:
    for extension in ("autodoc", "napoleon", "viewcode"):
        app.setup_extension(f"sphinx.ext.{extension}")
    app.add_directive("api", Api)
    app.connect("autodoc-process-docstring", mend_fields, priority=900)
    app.connect("autodoc-skip-member", skip_boilerplate)
