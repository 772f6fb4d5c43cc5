"""Small copies of the photos, all in one projection, so that stereo need not know any lens.

A *chart* is Lambert's equal-area map about the lens's axis: the direction (x, y, z) lies at (x, y)·√(2 / (1 + z)).
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.sparse import csr_array

from plumbsplat.capture import Photo
from plumbsplat.sensors import Lens
from plumbsplat.stereo.layout import Chart

_WIDEST_DEGREES, _HALF_DEGREES = 115, 100
"""A lens that sees further off its axis than the first gets two charts, back to back, that reach the second."""
_BACKWARDS = np.diag([-1.0, 1, -1])
_READ_SIDE = 300
"""Photos are read with about so many pixels across each chart."""


@dataclass(frozen=True, eq=False)
class Charts:
    colours: np.ndarray
    """(V, side, side, 3) in uint8."""
    valid: np.ndarray
    """(V, side, side)."""
    positions: np.ndarray
    """(V, 3)."""
    rotations: np.ndarray
    """(V, 3, 3): world from chart."""
    scales: np.ndarray
    """(V,): pixels for each radian on the axis."""

    def __len__(self) -> int:
        return len(self.scales)

    def directions(self, charts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """The world's unit directions (N, 3) of pixels (N, 2), each an x and a y in one of the `charts` (N,)."""
        local = _unmapped((pixels - Chart.SIDE / 2) / self.scales[charts, None])
        return np.einsum("nij,nj->ni", self.rotations[charts], local)

    def pixels(self, chart: int, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whole pixels (N, 2) of one chart in the world's unit directions (N, 3), and which (N,) are valid."""
        local = directions @ self.rotations[chart]
        places = local[:, :2] * (self.scales[chart] * np.sqrt(2 / (1 + local[:, 2:]).clip(1e-6))) + Chart.SIDE / 2
        pixels = places.clip(0, Chart.SIDE - 1).astype(np.int32)  # the outermost pixels are never valid
        return pixels, self.valid[chart, pixels[:, 1], pixels[:, 0]]


def read_charts(photos: Sequence[Photo]) -> Charts:
    """One chart for each photo, or two for a panorama."""
    resamplers = cache(_resamplers)

    def read(photo: Photo) -> list[tuple]:
        lens, scale, faces = resamplers(photo.camera.lens)
        rgb, usable = photo.through(lens).read()
        values = np.dstack([rgb, usable]).reshape(-1, 4).astype(np.float32)
        charts = []
        for turn, weights in faces:
            chart = (weights @ values).reshape(Chart.SIDE, Chart.SIDE, 4)
            valid = minimum_filter(chart[..., 3] > 0.999, 5, mode="constant")
            colours = (chart[..., :3] + 0.5).astype(np.uint8)
            charts.append((colours, valid, photo.camera.position, photo.camera.rotation @ turn, scale))
        return charts

    with ThreadPoolExecutor(4) as threads:
        rows = [chart for charts in threads.map(read, photos) for chart in charts]
    return Charts(*map(np.array, zip(*rows, strict=True)))


def _resamplers(lens: Lens) -> tuple[Lens, float, list[tuple[np.ndarray, csr_array]]]:
    """The lens to read a photo through, its charts' scale, and for each its rotation and its bilinear weights."""
    directions, valid = lens.with_longer_side(64).rays()
    seen = directions[valid] if valid.any() else np.array([[1.0, 0, 0]])
    if seen[:, 2].min() < math.cos(math.radians(_WIDEST_DEGREES)):
        turns, reach = [np.eye(3), _BACKWARDS], 2 * math.sin(math.radians(_HALF_DEGREES) / 2)
    else:
        turns, reach = [np.eye(3)], 1.02 * float(np.abs(seen[:, :2] * np.sqrt(2 / (1 + seen[:, 2:]))).max())
    lens, scale = lens.with_longer_side(_READ_SIDE * len(turns)), Chart.SIDE / 2 / reach
    steps = (np.arange(Chart.SIDE) + 0.5 - Chart.SIDE / 2) / scale
    local = _unmapped(np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2))
    return lens, scale, [(turn, _bilinear_weights(lens, local @ turn.T)) for turn in turns]


def _bilinear_weights(lens: Lens, directions: np.ndarray) -> csr_array:
    """(N, pixels), with a row of zeros for a direction that the lens does not see."""
    pixels, ok = lens.project(directions)
    ok &= lens.contains(pixels)
    last = np.array([lens.width, lens.height]) - 1
    places = (pixels - 0.5).clip(0, last)
    corners = places.astype(int)[:, None] + np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    weights = (1 - np.abs(corners - places[:, None])).prod(axis=2) * ok[:, None]
    columns = np.minimum(corners, last) @ (1, lens.width)
    entries = weights.astype(np.float32).ravel(), columns.ravel(), 4 * np.arange(len(directions) + 1)
    return csr_array(entries, shape=(len(directions), lens.width * lens.height))


def _unmapped(places: np.ndarray) -> np.ndarray:
    radii2 = np.vecdot(places, places).clip(max=4)[:, None]
    return np.hstack([places * np.sqrt(1 - radii2 / 4), 1 - radii2 / 2])
