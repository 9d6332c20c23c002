"""A tiny book whose one page is made of the examples in docs/writing-chapters.md."""

import re
import shutil

from course_lib.site.pages import ROOT

REFERENCES = r"""
@article{hotelling1933analysis,
  author = {Hotelling, Harold},
  title = {Analysis of a complex of statistical variables into principal components},
  journal = {Journal of Educational Psychology},
  year = {1933},
}
"""
LINKS = """
## Links

See {prf:ref}`pca-trace`, {eq}`pca-trace-formula`, {numref}`pca-stretch`,
{numref}`pca-problem-shift`, {ref}`pca-power-method`, {ref}`a later chapter <ch-tsne>`,
{func}`~course_lib.plots.slider` and {cite:t}`hotelling1933analysis`
{cite:p}`hotelling1933analysis`.
"""
LINES = r"""
$$
\begin{aligned}
a &< \operatorname{tr} C \\
  &= \bigl\lceil b \bigr\rceil
\end{aligned}
$$
"""


def write_sample(root):
    guide = (ROOT / "docs/writing-chapters.md").read_text(encoding="utf-8")
    examples = [text for _, text in re.findall(r"(?ms)^(`{3,})markdown\n(.*?)^\1$", guide)]
    chapter = root / "book/01_pca"
    chapter.mkdir(parents=True)
    (chapter / "index.md").write_text("(ch-pca)=\n# A chapter\n", encoding="utf-8")
    (chapter / "1_sample.md").write_text("\n".join([*examples, LINKS, LINES]), encoding="utf-8")
    (chapter / "references.bib").write_text(REFERENCES, encoding="utf-8")
    for name in ("_config.yml", "_toc.yml", "book/bibliography.md"):
        shutil.copy(ROOT / name, root / name)
    return chapter
