"""A picture as HTML that holds its own pixels, so a page or a notebook needs no other file."""

import base64
import io
from html import escape

from PIL import Image

from course_lib.plots.style import PIXEL_RATIO

FIGURE_BYTES = 160_000


def image_tag(
    png: bytes, alt: str, attributes: str = "", quality: int = 85, budget: int = FIGURE_BYTES
) -> str:
    """An ``<img>`` element with the picture compressed as WebP.

    A busy picture that takes over `budget` bytes gives up some of its sharpness.
    """
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    width, height = (side / PIXEL_RATIO for side in picture.size)
    for ratio, level in [(PIXEL_RATIO, quality), (1.5, quality), (1, quality), (1, quality // 2)]:
        webp = io.BytesIO()
        size = round(width * ratio), round(height * ratio)
        picture.resize(size).save(webp, "WEBP", quality=level)
        if webp.tell() <= budget:
            break
    data = base64.b64encode(webp.getvalue()).decode()
    return (
        f'<img alt="{escape(alt)}" width="{int(width)}" height="{int(height)}" {attributes}'
        f' src="data:image/webp;base64,{data}">'
    )
