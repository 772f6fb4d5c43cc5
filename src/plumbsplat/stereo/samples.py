"""Random pixels of the charts, each with what is known of its surface."""

from dataclasses import dataclass

import numpy as np

from plumbsplat.points import Rows
from plumbsplat.stereo.cells import Cells
from plumbsplat.stereo.charts import Charts
from plumbsplat.stereo.labels import Kind, Labels
from plumbsplat.stereo.layout import Chart

_LIKE = 0.06
"""Colours whose channels are all this close are taken for one surface's."""


@dataclass(frozen=True, eq=False)
class PixelSamples(Rows):
    """A row for each pixel drawn."""

    origins: np.ndarray
    directions: np.ndarray
    colours: np.ndarray
    """From 0 to 1."""
    ranges: np.ndarray
    normals: np.ndarray
    """Of its plane, or zero."""
    kinds: np.ndarray

    @property
    def points(self) -> np.ndarray:
        return self.origins + self.ranges[:, None] * self.directions


def draw_pixels(charts: Charts, cells: Cells, labels: Labels, count: int, rng: np.random.Generator) -> PixelSamples:
    """At most `count`."""
    rows = rng.integers(max(len(cells), 1), size=count * bool(len(cells)))
    places = (cells.pixels[rows] // Chart.CELL + rng.random((len(rows), 2))) * Chart.CELL
    at = cells.chart[rows], *places.astype(int).T[::-1]
    rows, places, colours = (each[charts.valid[at]] for each in (rows, places, charts.colours[at] / 255))
    directions, rows = (
        charts.directions(cells.chart[rows], places),
        _bare_neighbours(cells, labels.kinds, rows, colours),
    )
    planes, kinds = labels.planes[rows], labels.kinds[rows]
    inverses = np.vecdot(planes, directions).clip(*np.outer([0.6, 1.6], np.vecdot(planes, cells.directions[rows])))
    is_flat = (kinds == Kind.BARE_PLANE) | (kinds == Kind.TEXTURED_PLANE)
    normals = is_flat[:, None] * planes / np.linalg.norm(planes, axis=1, keepdims=True)
    return PixelSamples(cells.origins[rows], directions, colours, 1 / inverses, normals, kinds)


def _bare_neighbours(cells: Cells, kinds: np.ndarray, rows: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Give the pixels beside an edge to the bare wall or the sky nearby, if they have its colour."""
    chosen = rows.copy()
    is_edge = np.flatnonzero(kinds[rows] <= Kind.MATCHED)
    for reach in (2, 1):
        for others in cells.neighbours(reach):
            other = others[rows[is_edge]]
            is_like = (kinds[other] >= Kind.BARE_PLANE) & (
                np.abs(cells.colours[other] - colours[is_edge]).max(axis=1) < _LIKE
            )
            chosen[is_edge[is_like]] = other[is_like]
    return chosen
