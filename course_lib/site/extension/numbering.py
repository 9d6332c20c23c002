"""Numbers such as "Lemma 3.2" and "Lemma A.1", which must agree with those of ``site.labels``."""

from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config

from course_lib.site.labels import APPENDIX_LETTER, COUNTED_AS


def configure(app: Sphinx, config: Config) -> None:
    config.numfig_format |= {"figure": "Figure %s", "problem": "Problem %s"}
    config.prf_realtyp_to_countertyp = dict(COUNTED_AS)


def letter_the_appendix(app: Sphinx, env: Any) -> list[str]:
    """Sphinx counts on through the pages that have no chapter number, but gives no prefix."""
    for page, counters in env.toc_fignumbers.items():
        if Path(page).parent.name == "appendix":
            for numbers in counters.values():
                numbers |= {name: (APPENDIX_LETTER, n[-1]) for name, n in numbers.items()}
    return []


def setup(app: Sphinx) -> None:
    app.connect("config-inited", configure, priority=900)
    app.connect("env-get-updated", letter_the_appendix, priority=900)
