"""Points by class, tiled images and the edges of a graph. Each draws into the axes it is given."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike
from scipy import sparse

from course_lib.core.backend import to_host
from course_lib.plots.style import COLORS, INK, MARKERS, RULE

LEGEND_PLACES: dict[str, dict[str, Any]] = {
    "right": {"loc": "center left", "bbox_to_anchor": (1, 0.5)},
    "below": {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4, "columnspacing": 1},
}


def bare(ax: Axes) -> None:
    """Give both axes one scale and remove ticks and frame, for pictures of distances alone."""
    ax.set_aspect("equal")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def panel(ax: Axes) -> None:
    """Like `bare`, but with a faint frame, for when neighbouring pictures would run together."""
    bare(ax)
    ax.spines[:].set(visible=True, color=RULE)


def class_scatter(
    ax: Axes,
    points: ArrayLike,
    labels: ArrayLike,
    names: Sequence[str] | None = None,
    legend: Literal["right", "below", "on"] | None = "right",
    **style: Any,
) -> None:
    """Draw the first two columns of ``points``, with a colour and a marker for each class.

    Parameters
    ----------
    ax : Axes
    points : array of shape (n, 2) or wider
    labels : integers of shape (n,)
        Class ``c`` takes ``COLORS[c]`` in every figure, whichever other classes are present.
    names : sequence of str, optional
        ``names[c]`` names class ``c``. Without names there is no legend.
    legend : {"right", "below", "on", None}
        Where the names go. ``"on"`` writes each at the median of its class.
    **style
        Passed to ``Axes.scatter``.
    """
    xy = np.asarray(to_host(points))[:, :2]
    classes = np.asarray(to_host(labels)).astype(int)
    size = float(np.clip(6000 / len(xy), 2, 30))
    # Snapped to whole pixels, a small plus sign has arms of no width, and its class vanishes.
    style = {"s": size, "linewidths": 0, "alpha": 0.85, "snap": False, **style}
    for c in np.unique(classes):
        members = xy[classes == c]
        look = {"color": COLORS[c % len(COLORS)], "marker": MARKERS[c % len(MARKERS)], **style}
        name = None if names is None else str(names[c])
        ax.scatter(members[:, 0], members[:, 1], label=name, **look)
        if name is not None and legend == "on":
            x, y = np.median(members, axis=0)
            halo = [withStroke(linewidth=3, foreground="white")]
            ax.text(x, y, name, ha="center", va="center", size=10, weight="bold", path_effects=halo)
    if names is not None and legend not in ("on", None):
        scale = math.sqrt(45 / np.mean(style["s"]))
        ax.legend(markerscale=scale, handletextpad=0.1, **LEGEND_PLACES[str(legend)])
    bare(ax)


def image_grid(
    ax: Axes,
    images: ArrayLike,
    columns: int = 10,
    row_names: Sequence[str] | None = None,
    **style: Any,
) -> None:
    """Tile images in rows of ``columns``, all on one scale of ink.

    ``images`` has shape (n, height, width), or (n, side²) for flattened squares. ``style`` is
    passed to ``Axes.imshow``.
    """
    tiles = np.asarray(to_host(images), dtype=float)
    if tiles.ndim == 2:
        side = math.isqrt(tiles.shape[1])
        if side * side != tiles.shape[1]:
            raise ValueError(f"rows of {tiles.shape[1]} pixels are not square images")
        tiles = tiles.reshape(-1, side, side)
    n, height, width = tiles.shape
    columns = min(columns, n)
    rows = math.ceil(n / columns)
    sheet = np.full((rows * columns, height + 1, width + 1), np.nan)  # NaN is left blank
    sheet[:n, :height, :width] = tiles
    sheet = sheet.reshape(rows, columns, height + 1, width + 1).swapaxes(1, 2)
    style = {"cmap": "gray_r", "interpolation": "nearest", **style}
    ax.imshow(sheet.reshape(rows * (height + 1), -1)[:-1, :-1], **style)
    bare(ax)
    if row_names is not None:
        ax.set_yticks(np.arange(rows) * (height + 1) + (height - 1) / 2, row_names)
        ax.tick_params(length=0)


def graph_edges(ax: Axes, points: ArrayLike, weights: Any, **style: Any) -> None:
    """Join ``points[i]`` to ``points[j]`` wherever ``weights`` links them, in either direction.

    ``weights`` is a dense or sparse (n, n) matrix, and heavier edges are thicker. ``style`` is
    passed to ``LineCollection``.
    """
    xy = np.asarray(to_host(points))[:, :2]
    matrix = sparse.csr_array(weights if sparse.issparse(weights) else to_host(weights))
    edges = sparse.triu(matrix.maximum(matrix.T), k=1).astype(float)
    segments = np.stack([xy[edges.row], xy[edges.col]], axis=1)
    if not {"lw", "linewidth", "linewidths"} & style.keys():
        style["linewidths"] = 1.2 * edges.data / edges.data.max(initial=0)
    style = {"color": INK, "alpha": 0.35, "zorder": 0, **style}
    ax.add_collection(LineCollection(list(segments), **style))
    ax.autoscale_view()
