"""The charts cut into cells, each with one ray: through its sharpest detail, or through its middle if it has none."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import (
    binary_dilation,
    gaussian_filter1d,
    generate_binary_structure,
    label,
    minimum_filter,
    uniform_filter,
)

from plumbsplat.stereo.charts import Charts
from plumbsplat.stereo.layout import Chart, Patch

_FAINT, _PLAIN = 0.35, 1.2
"""In grey levels, of a pixel over its neighbours' mean. Detail that faint is matched, such as a white room's corner. A
cell with none over the second is plain."""
_REACH = Patch.RADIUS * Patch.STEP
_RING_BLUR = 1.5
_WITHIN_CHART = np.pad(generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])


@dataclass(frozen=True, eq=False)
class Cells:
    """A row for each cell whose pixel has a whole patch round it."""

    row_at: np.ndarray
    """(V, cells, cells): each cell's row, or -1."""
    chart: np.ndarray
    pixels: np.ndarray
    """(N, 2): the x and y of its pixel."""
    origins: np.ndarray
    directions: np.ndarray
    colours: np.ndarray
    """(N, 3): its mean, from 0 to 1."""
    detail: np.ndarray

    def __len__(self) -> int:
        return len(self.chart)

    @property
    def has_detail(self) -> np.ndarray:
        return self.detail > _FAINT

    @property
    def is_plain(self) -> np.ndarray:
        return self.detail < _PLAIN

    def regions(self, flags: np.ndarray) -> np.ndarray:
        """(N,): a number for each stretch of flagged (N,) cells within a chart, and 0 for the others."""
        return label(self._images(flags), _WITHIN_CHART)[0][self.row_at >= 0]

    def spread(self, flags: np.ndarray, *, through: np.ndarray, steps: int = 0) -> np.ndarray:
        """Flags (N,) with the cells that they reach `through` others (N,), in so many `steps` or in any number."""
        return binary_dilation(self._images(flags), _WITHIN_CHART, steps, self._images(through))[self.row_at >= 0]

    def _images(self, flags: np.ndarray) -> np.ndarray:
        """From (N,) to (V, cells, cells), with False where there is no cell."""
        return np.append(flags, False)[self.row_at]

    def neighbours(self, reach: int = 1) -> np.ndarray:
        """The rows (8, N) of the eight cells so far round each, or its own where there is none."""
        padded, side = np.pad(self.row_at, [(0, 0), (reach, reach), (reach, reach)], constant_values=-1), Chart.CELLS
        corners = [(y, x) for y in (0, reach, 2 * reach) for x in (0, reach, 2 * reach) if (y, x) != (reach, reach)]
        found = [padded[:, y : y + side, x : x + side][self.row_at >= 0] for y, x in corners]
        return np.where(np.less(found, 0), np.arange(len(self)), found)

    def rows_at(self, charts: np.ndarray | int, pixels: np.ndarray) -> np.ndarray:
        """The rows (N,) of the cells that hold whole pixels (N, 2), or -1."""
        x, y = pixels.clip(0, Chart.SIDE - 1).T // Chart.CELL
        return self.row_at[charts, y, x]


def rows_towards(charts: Charts, cells: Cells, chart: int, offsets: np.ndarray) -> np.ndarray:
    """The rows (N,) of a chart's cells in the directions of offsets (N, 3), or -1."""
    pixels, is_seen = charts.pixels(chart, offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-30))
    return np.where(is_seen, cells.rows_at(chart, pixels), -1)


def greys_of(charts: Charts) -> np.ndarray:
    """(V, side, side), slightly blurred, and without the darkening towards a lens's rim, which would match itself."""
    greys = charts.colours @ np.full(3, 1 / 3, np.float32)
    steps = np.arange(Chart.SIDE) + 0.5 - Chart.SIDE / 2
    radii = np.hypot(steps, steps[:, None])
    for scale in np.unique(charts.scales):
        same, rings = charts.scales == scale, radii.astype(int).ravel()
        sums, counts = (
            np.bincount(rings, each.sum(axis=0).ravel())
            for each in (greys[same] * charts.valid[same], charts.valid[same])
        )
        usual = sums.sum() / max(counts.sum(), 1) + 1
        means = gaussian_filter1d(sums + usual, _RING_BLUR) / gaussian_filter1d(counts + 1, _RING_BLUR)
        greys[same] *= np.interp(radii, np.arange(len(means)) + 0.5, (usual / means).clip(0.5, 3)).astype(np.float32)
    greys[:, 1:-1] = 0.5 * greys[:, 1:-1] + 0.25 * (greys[:, :-2] + greys[:, 2:])
    greys[..., 1:-1] = 0.5 * greys[..., 1:-1] + 0.25 * (greys[..., :-2] + greys[..., 2:])
    return greys


def find_cells(charts: Charts, greys: np.ndarray) -> Cells:
    has_patch = minimum_filter(charts.valid, 2 * _REACH + 1, mode="constant", axes=(1, 2))
    detail = _by_cell(np.where(has_patch, np.abs(greys - uniform_filter(greys, 3, axes=(1, 2))), -1))
    sharpest, most = detail.argmax(axis=-1), detail.max(axis=-1)
    middle = Chart.CELL // 2 * (Chart.CELL + 1)
    places = np.where((most > _FAINT) | (detail[..., middle] < 0), sharpest, middle)

    chart, row, column = at = np.nonzero(most >= 0)
    row_at = np.full(most.shape, -1)
    row_at[at] = np.arange(len(chart))
    pixels = np.column_stack([column, row]) * Chart.CELL + np.column_stack(np.divmod(places[at], Chart.CELL)[::-1])
    around = [charts.colours[chart, pixels[:, 1] + y, pixels[:, 0] + x] for y in (-1, 1) for x in (-1, 1)]
    directions, colours = charts.directions(chart, pixels + 0.5), np.mean(around, axis=0) / 255
    return Cells(row_at, chart, pixels, charts.positions[chart], directions, colours, most[at])


def _by_cell(images: np.ndarray) -> np.ndarray:
    """From (V, side, side) to (V, cells, cells, a cell's pixels)."""
    blocks = images.reshape(-1, Chart.CELLS, Chart.CELL, Chart.CELLS, Chart.CELL)
    return blocks.swapaxes(2, 3).reshape(-1, Chart.CELLS, Chart.CELLS, Chart.CELL**2)
