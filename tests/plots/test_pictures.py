import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from course_lib.plots.pictures import image_tag


@pytest.mark.parametrize(("budget", "stored"), [(10**6, (200, 120)), (5_000, (100, 60))])
def test_a_busy_picture_loses_pixels_but_not_its_size_on_the_page(budget, stored):
    png = io.BytesIO()
    noise = np.random.default_rng(0).integers(0, 256, (120, 200), dtype=np.uint8)
    Image.fromarray(noise).save(png, "PNG")
    tag = image_tag(png.getvalue(), '"noise"', budget=budget)
    webp = base64.b64decode(re.search(r'base64,([^"]+)', tag)[1])
    assert len(webp) <= budget and Image.open(io.BytesIO(webp)).size == stored
    assert 'alt="&quot;noise&quot;" width="100" height="60"' in tag
