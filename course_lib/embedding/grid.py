r"""Sums over all pairs of points in the plane, through a grid, in O(n + grid log grid) time.

The kernel :math:`u = 1/(1+d^2)` depends only on the offset between two points. If the points sat
on a grid, the sum over all of them would be a convolution, which the FFT does at once. So we

1. *spread* each point over the 3 x 3 nodes around it, with quadratic B-spline weights,
2. *convolve* that density with the kernel, and
3. *gather* the result at each point, with the same weights.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, scipy_module, to_backend
from course_lib.embedding.plane import add_at, from_planes, to_planes

# The kernel is about one unit wide, and three nodes to the unit resolve it.
SPACING = 0.35
MIN_NODES = 32
MAX_NODES = 1536
# Room for the splines, and to keep the far side of the periodic kernel away from the points.
SPARE_NODES = 6
# Along a grid line every point would err the same way, so a 1-D map is laid at a slant.
LINE_TILT = 0.8 + 0.6j
WIDEST_FINE_MAP = SPACING * (MAX_NODES - SPARE_NODES)
# The near part of the kernel ends after this many nodes. The far part needs one node in eight.
NEAR_NODES, FAR_STRIDE = 56, 8


class Layout(NamedTuple):
    """A square grid of `nodes` by `nodes`, `spacing` apart."""

    nodes: int
    spacing: float


def layout_for(width: float, spacing: float = SPACING) -> Layout:
    """A grid that covers a map of this width, with at most `MAX_NODES` nodes a side.

    A tiny map gets a finer spacing and a huge one a coarser. Both numbers move in jumps, so that
    one transform of the kernel serves many steps of a growing map.
    """
    cells = max(width, 1e-12) / spacing
    if cells < MIN_NODES / 2:
        spacing /= 2 ** math.floor(math.log2(MIN_NODES / cells))
    elif cells > MAX_NODES - SPARE_NODES:
        spacing *= 1.25 ** math.ceil(math.log(cells / (MAX_NODES - SPARE_NODES), 1.25))
    eighth = math.ceil((width / spacing + SPARE_NODES) / 8)
    return Layout(8 * scipy_module("fft", None).next_fast_len(eighth, real=True), spacing)


class Grid:
    """The kernel's transforms on one `Layout`, in the precision and on the device of `like`.

    To sum only a part of the kernel, give its `share` as a function of the squared distance, and
    the number of nodes, `reach`, beyond which that is zero.
    """

    def __init__(
        self,
        layout: Layout,
        like: Array,
        share: Callable[[Array], Array] = lambda _: 1,
        reach: int = MAX_NODES,
    ) -> None:
        xp = namespace(like)
        self.layout, self.fft = layout, scipy_module("fft", like)
        # The FFT's convolution wraps around, so we pad the grid by as far as the kernel reaches.
        half = math.ceil((layout.nodes + min(reach, layout.nodes)) / 2)
        self.period = 2 * scipy_module("fft", None).next_fast_len(half, real=True)
        offsets = to_backend(np.fft.fftfreq(self.period) * self.period, like, like.dtype)
        x, y = layout.spacing * offsets[:, None], layout.spacing * offsets
        squares = x * x + y * y
        u = 1 / (1 + squares)
        part = u * share(squares)
        # Spreading and gathering each blur by one spline. Dividing by that blur undoes it.
        angles = offsets * (2 * math.pi / self.period)
        blur = (66 + 52 * xp.cos(angles) + 2 * xp.cos(2 * angles)) / 120
        sharpen = 1 / (blur[:, None] * blur[: self.period // 2 + 1])
        self.kernel = self.fft.rfft2(part).real * sharpen
        self.pushes = [self.fft.rfft2(part * u * axis) * sharpen for axis in (x, y)]
        self.nearby = self.fft.irfft2(self.kernel)[:3, :3].copy()
        # A real transform stores one of each pair of mirrored frequencies: count those twice.
        self.kernel[:, 1:-1] *= 2
        self.stencil = (layout.nodes * xp.arange(3)[:, None] + xp.arange(3)).reshape(9, 1)

    def repulsion(self, Z: Array) -> tuple[Array, Array]:
        """The forces and the normaliser of `exact_repulsion`, for a map that this grid covers."""
        xp, nodes = namespace(Z), self.layout.nodes
        tilt = LINE_TILT if Z.shape[1] == 1 else 1
        z = to_planes(Z)[0] * tilt
        cells, splines = _splines(xp.stack([z.real, z.imag]), self.layout.spacing)
        index = cells[0] * nodes + cells[1] + self.stencil
        weights = (splines[:, None, 0] * splines[None, :, 1]).reshape(9, -1)

        # An unpickled array's dtype would send NumPy's add.at down its slow path, so not Z's.
        density = xp.zeros(nodes * nodes, dtype=weights.dtype)
        add_at(density, index.ravel(), weights.ravel())
        spectrum = self.fft.rfft2(density.reshape(nodes, nodes), (self.period, self.period))
        field = xp.empty((nodes, nodes), dtype=z.dtype)
        field.real, field.imag = (
            self.fft.irfft2(spectrum * push)[:nodes, :nodes] for push in self.pushes
        )
        forces = (field.ravel().take(index) * weights).sum(axis=0) / tilt

        # By Parseval's identity, density . (kernel * density) needs no transform back.
        power = xp.square(spectrum.real) + xp.square(spectrum.imag)
        all_pairs = (power * self.kernel).sum().astype(np.float64) / self.period**2
        return from_planes(forces[None], Z.shape[1]), all_pairs - self._self_pairs(splines)

    def _self_pairs(self, splines: Array) -> Array:
        """What the grid counts for each point with itself. (Its push on itself cancels.)"""
        a, b, c = splines
        # Along each axis, the weight of the pairs of a point's own nodes 0, 1 and 2 apart.
        lags = namespace(a).stack([a * a + b * b + c * c, 2 * b * (a + c), 2 * a * c])
        return ((self.nearby @ lags[:, 1]) * lags[:, 0]).sum()


def near_and_far(layout: Layout, like: Array) -> tuple[Grid, Grid]:
    """Two cheap grids whose sums add up to those of ``Grid(layout, like)``.

    The kernel is sharp only nearby, so we fade it into two parts. The near part needs the fine
    spacing but hardly any padding. The far part needs all the padding, but is smooth.
    """
    radius = NEAR_NODES * layout.spacing

    def near(squares: Array) -> Array:
        return namespace(like).maximum(1 - (squares / radius**2) ** 2, 0) ** 3

    coarse = Layout(layout.nodes // FAR_STRIDE + SPARE_NODES, layout.spacing * FAR_STRIDE)
    return Grid(layout, like, near, NEAR_NODES), Grid(coarse, like, lambda s: 1 - near(s))


def _splines(coordinates: Array, spacing: float) -> tuple[Array, Array]:
    """From (2, n) coordinates, each point's first node (2, n) and its three weights (3, 2, n)."""
    xp = namespace(coordinates)
    scaled = (coordinates - coordinates.min(axis=1, keepdims=True)) / spacing
    first = xp.floor(scaled)
    t = scaled - first
    left, right = 0.5 * (1 - t) * (1 - t), 0.5 * t * t
    return first.astype(np.intp), xp.stack([left, 1 - left - right, right])
