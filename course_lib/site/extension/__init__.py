"""The book's Sphinx extension. ``_config.yml`` loads it, and each module here does one job."""

from typing import Any

from sphinx.application import Sphinx

from course_lib.site.extension import (
    api,
    assignments,
    boxes,
    citations,
    downloads,
    formulas,
    links,
    numbering,
    reading,
    theme,
)

PARTS = (api, assignments, boxes, citations, downloads, formulas, links, numbering, reading, theme)


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_config_value("course_cache", "", "")
    app.add_config_value("course_preview", False, "env")
    for module in PARTS:
        module.setup(app)
    return {"parallel_read_safe": False, "parallel_write_safe": False}
