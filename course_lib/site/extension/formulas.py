"""Formulas for a reader without JavaScript: beside the TeX that MathJax draws, a MathML copy."""

import re
from html import unescape
from typing import Any

from math_core import LatexError, LatexToMathML
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger

logger = getLogger(__name__)

CONVERTER = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)

# Sphinx writes \(TeX\) in a span, and \[TeX\] in a div, after the equation's number if it has one.
FORMULA = re.compile(
    r'(?P<opening><(?P<tag>span|div) class="math [^>]*>\s*(?:<span class="eqno">.*?</span>)?)'
    r"(?P<source>\\[(\[](?P<tex>[^<]*)\\[)\]])"
)


def with_mathml(formula: re.Match[str], page: str) -> str:
    # Sphinx wraps a formula of several lines in "split", which the converter knows as "aligned".
    tex = unescape(formula["tex"]).replace("{split}", "{aligned}")
    try:
        mathml = CONVERTER.convert_with_local_state(tex, displaystyle=formula["tag"] == "div")
    except LatexError as error:
        logger.warning(f"the formula {tex} has no MathML: {error}", location=page)
        return formula[0]
    source = f'<span class="tex">{formula["source"]}</span>'
    return f"{formula['opening']}{source}<noscript>{mathml}</noscript>"


def add_mathml(
    app: Sphinx, name: str, template: str, context: dict[str, Any], document: Any
) -> None:
    if "body" in context:
        context["body"] = FORMULA.sub(lambda found: with_mathml(found, name), context["body"])


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", add_mathml)
