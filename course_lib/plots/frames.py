"""A slider over frames drawn in advance. It needs no kernel, so it works on the static site."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from course_lib.plots.pictures import image_tag
from course_lib.plots.style import DOTS_PER_INCH, PIXEL_RATIO

SLIDER_ALT = "A figure that changes with the slider below it"
SLIDER_BYTES = 450_000

# An inline handler needs no id and no script element, so every notebook program runs it.
SHOW_FRAME = (
    "const box = this.closest('.frame-slider'), frames = box.querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? '' : 'none');"
    "const label = frames[this.value].dataset.label;"
    "box.querySelector('output').textContent = label;"
    "this.setAttribute('aria-valuetext', label);"
)


@dataclass(frozen=True, repr=False)
class Slider:
    """PNG frames and their labels. As the last value of a notebook cell, it shows itself."""

    frames: list[bytes]
    labels: list[str]
    start: int

    def __repr__(self) -> str:
        return f"<Slider of {len(self.frames)} frames>"

    def _repr_html_(self) -> str:
        images, budget = [], SLIDER_BYTES // len(self.frames)
        for i, (frame, label) in enumerate(zip(self.frames, self.labels, strict=True)):
            style = "max-width:100%;height:auto" + ("" if i == self.start else ";display:none")
            attributes = f'data-label="{escape(label)}" style="{style}"'
            images.append(image_tag(frame, SLIDER_ALT, attributes, quality=65, budget=budget))
        label = escape(self.labels[self.start])
        return (
            f'<div class="frame-slider">{"".join(images)}<div class="frame-controls">'
            f'<input type="range" min="0" max="{len(images) - 1}" value="{self.start}"'
            f' autocomplete="off" aria-label="Frame of the figure" aria-valuetext="{label}"'
            f' oninput="{SHOW_FRAME}"> <output>{label}</output></div></div>'
        )


def slider(
    draw: Callable[[Any], Figure],
    values: Iterable[Any],
    label: str | Callable[[Any], str] = "{}",
    start: int = 0,
) -> Slider:
    """Draw one frame for each value, and put a slider under them.

    Parameters
    ----------
    draw : callable
        ``draw(value)`` returns a figure. Fix its axis limits, so that only the data moves.
    values : iterable
    label : str or callable
        The plain text beside the slider: a format string such as ``"k = {}"``, or a function of
        the value.
    start : int
        The index of the frame shown first, which is all that a reader without JavaScript sees.
    """
    values = list(values)
    if not -len(values) <= start < len(values):
        raise ValueError(f"start={start} is not the index of one of the {len(values)} frames")
    describe = label.format if isinstance(label, str) else label
    frames = []
    for value in values:
        figure = draw(value)
        if not isinstance(figure, Figure):
            raise TypeError("draw(value) must return the figure that it drew")
        png = io.BytesIO()
        figure.savefig(png, dpi=DOTS_PER_INCH * PIXEL_RATIO, pil_kwargs={"compress_level": 1})
        plt.close(figure)
        frames.append(png.getvalue())
    return Slider(frames, [describe(value) for value in values], start % len(values))
