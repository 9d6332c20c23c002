"""The look of the book's figures, and the few drawings that every chapter needs."""

from course_lib.plots.drawings import bare, class_scatter, graph_edges, image_grid, panel
from course_lib.plots.frames import Slider, slider
from course_lib.plots.style import BLUE, COLORS, GRAY, INK, MARKERS, ORANGE, PURPLE, RED, use_style

__all__ = [
    "BLUE",
    "COLORS",
    "GRAY",
    "INK",
    "MARKERS",
    "ORANGE",
    "PURPLE",
    "RED",
    "Slider",
    "bare",
    "class_scatter",
    "graph_edges",
    "image_grid",
    "panel",
    "slider",
    "use_style",
]
