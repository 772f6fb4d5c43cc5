"""How alike a cell's patch looks in other charts, if it lies on a given plane.

A plane is written as seen from the cell's own origin: the vector a for which a ray d meets it at the range 1 / (a·d).
So a = 0 is the sky.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, download, floats, ints, kernel, upload
from plumbsplat.device.arrays import write
from plumbsplat.device.simd import Static, Value
from plumbsplat.device.teams import in_chunks
from plumbsplat.render.algebra import dot, minus, plus_scaled, times
from plumbsplat.stereo.cells import Cells
from plumbsplat.stereo.charts import Charts
from plumbsplat.stereo.layout import Chart, Patch, Sources

_INVALID = -1e6
"""The grey of a pixel that is not valid. Any patch that touches one matches nothing."""


@dataclass
class _Patches:
    greys: Floats
    """(V, side, side)."""
    cameras: Floats
    """(V, 13): chart from world, the position and the scale."""
    sources: Ints
    """(V, Sources.CANDIDATES), with -1 for none."""
    chart: Ints
    rays: Floats
    """(N, 3, 3): the directions of its middle sample, of the next across and of the next down."""
    samples: Floats
    """(N, Patch.SAMPLES), less the ramp that fits them best, and with a length of 1."""
    count: qd.i32


class Matcher:
    """For the cells in `rows`. Each chart's `sources` (V, Sources.CANDIDATES) are the others to look in."""

    def __init__(self, charts: Charts, greys: np.ndarray, cells: Cells, rows: np.ndarray, sources: np.ndarray) -> None:
        chart, pixels = cells.chart[rows], cells.pixels[rows]
        steps = Patch.STEP * np.arange(-Patch.RADIUS, Patch.RADIUS + 1)
        middles = (chart * Chart.SIDE + pixels[:, 1]) * Chart.SIDE + pixels[:, 0]
        samples = greys.ravel()[middles[:, None] + (steps[:, None] * Chart.SIDE + steps).ravel()]
        ramps = np.linalg.qr(
            np.column_stack([np.ones(Patch.SAMPLES), *np.reshape(np.meshgrid(steps, steps), (2, -1))])
        )[0]
        samples = samples - samples @ ramps @ ramps.T
        samples /= np.linalg.norm(samples, axis=1, keepdims=True) + 1e-6
        rays = [charts.directions(chart, pixels + 0.5 + step) for step in Patch.STEP * np.eye(3)[:, 1:]]
        cameras = np.column_stack([charts.rotations.mT.reshape(-1, 9), charts.positions, charts.scales])
        self._patches = _Patches(
            greys=upload(np.where(charts.valid, greys, np.float32(_INVALID))),
            cameras=upload(cameras),
            sources=upload(sources, ints),
            chart=upload(chart, ints),
            rays=upload(np.stack(rays, axis=1)),
            samples=upload(samples),
            count=len(rows),
        )
        self._planes, self._costs = floats(3 * len(rows)), floats(len(rows))

    def costs(self, planes: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
        """(N,) for planes (N, 3): 1 - the correlation, as a mean over the three best sources. 1 if not `wanted`."""
        write(self._planes, np.where(np.reshape(wanted, (-1, 1)), planes, 1e30))
        _compare(self._patches, self._planes, self._costs)
        return download(self._costs, len(planes))


@qd.func
def _read3(array: Floats, at: Value) -> Value:
    return [array[at + c] for c in qd.static(range(3))]


@qd.func
def _pixel(patches: _Patches, source: Value, direction: Static) -> Value:
    """Where a direction of any length lies in a chart, with whole numbers at the pixels' centres."""
    x, y, z = times([_read3(patches.cameras, 13 * source + 3 * i) for i in qd.static(range(3))], direction)
    length = qd.sqrt(x * x + y * y + z * z)
    scale = patches.cameras[13 * source + 12] * qd.rsqrt(0.5 * length * (length + z) + 1e-20)
    return x * scale + (Chart.SIDE - 1) / 2, y * scale + (Chart.SIDE - 1) / 2


@qd.func
def _mismatch(patches: _Patches, cell: Value, source: Value, middle: Static, across: Static, down: Static) -> Value:
    """1 - the correlation with a source's patch, up to 1, or -1 if that is not wholly valid."""
    reach = [Patch.RADIUS * (qd.abs(across[c]) + qd.abs(down[c])) for c in qd.static(range(2))]
    lowest, highest = (
        qd.min(middle[0] - reach[0], middle[1] - reach[1]),
        qd.max(middle[0] + reach[0], middle[1] + reach[1]),
    )
    result = -1.0
    if (lowest >= 0) & (highest < Chart.SIDE - 1):
        total, squares, products, first = 0.0, 0.0, 0.0, source * (Chart.SIDE * Chart.SIDE)
        slope_u, slope_v = 0.0, 0.0
        base = patches.greys[first + qd.i32(middle[1]) * Chart.SIDE + qd.i32(middle[0])]  # for the sums' precision
        if base >= 0:
            for k in range(Patch.SAMPLES):
                u, v = k % (2 * Patch.RADIUS + 1) - Patch.RADIUS, k // (2 * Patch.RADIUS + 1) - Patch.RADIUS
                x, y = middle[0] + u * across[0] + v * down[0], middle[1] + u * across[1] + v * down[1]
                at, right, below = first + qd.i32(y) * Chart.SIDE + qd.i32(x), x - qd.i32(x), y - qd.i32(y)
                upper = patches.greys[at] + right * (patches.greys[at + 1] - patches.greys[at])
                lower = patches.greys[at + Chart.SIDE] * (1 - right) + right * patches.greys[at + Chart.SIDE + 1]
                grey = upper + below * (lower - upper) - base
                total += grey
                slope_u += u * grey
                slope_v += v * grey
                squares += grey * grey
                products += grey * patches.samples[cell * Patch.SAMPLES + k]
            if squares < 1e6:
                ramp = (
                    total * total + (slope_u * slope_u + slope_v * slope_v) * 3 / (Patch.RADIUS * (Patch.RADIUS + 1))
                ) / Patch.SAMPLES
                result = qd.min(1 - products * qd.rsqrt(qd.max(squares - ramp, 0.0) + 0.3), 1.0)
    return result


@kernel
def _compare(patches: _Patches, planes: Floats, costs: Floats) -> None:
    in_chunks(512)
    for cell in range(patches.count):
        chart, plane = patches.chart[cell], _read3(planes, 3 * cell)
        rays = [_read3(patches.rays, 9 * cell + 3 * k) for k in qd.static(range(3))]
        best, compared = [1.0, 1.0, 1.0], 0
        for k in range(qd.select(plane[0] < 1e29, Sources.CANDIDATES, 0)):
            source = patches.sources[chart * Sources.CANDIDATES + k]
            if (source < 0) | (compared == Sources.COMPARED):
                break
            baseline = minus(_read3(patches.cameras, 13 * chart + 9), _read3(patches.cameras, 13 * source + 9))
            middle, right, below = [
                _pixel(patches, source, plus_scaled(ray, baseline, dot(plane, ray))) for ray in qd.static(rays)
            ]
            across, down = [right[0] - middle[0], right[1] - middle[1]], [below[0] - middle[0], below[1] - middle[1]]
            area = (across[0] * down[1] - across[1] * down[0]) * (1 / (Patch.STEP * Patch.STEP))
            if (area > 0.15) & (area < 6):  # else it sees the patch from behind, or at too unlike a size
                cost = _mismatch(patches, cell, source, middle, across, down)
                if cost > -0.5:
                    compared += 1
                    for rank in qd.static(range(3)):
                        best[rank], cost = qd.min(best[rank], cost), qd.max(best[rank], cost)
        costs[cell] = 0.4 * (best[0] + best[1]) + 0.2 * best[2]
