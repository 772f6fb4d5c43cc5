"""Taking the weight off what a photo shows and the others do not, such as a passer-by.

The scene holds what most views agree on, so such a patch stays the wrong colour even when blurred, whereas missing
detail averages out. A small patch is more often something yet to be learnt, such as a gap in foliage, which would never
be learnt without its weight. So a pixel is suspect only as far as a whole window round it is wrong.
"""

import quadrants as qd

from plumbsplat.device import Floats, Lanes, Pool, floats
from plumbsplat.device.simd import Static, Value, filled, lesser, load, peek, pieces, store
from plumbsplat.device.totals import Sums, Totals, add_to_share
from plumbsplat.train.canvas import Canvas, get, row_of_blocks
from plumbsplat.train.layout import Plane

_LEAST_ERROR = 0.36
"""That can be suspect, summed over the channels."""
_WINDOW = 0.12
"""Its side in radians, but no more than five packets."""


class Outliers:
    """A pixel keeps half its weight where its blurred error is `tolerance` times the usual one."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance, self._usual, self._totals, self._pool = tolerance, 1.0, Totals(), Pool()

    def discount(self, canvas: Canvas, focal: float, planes: Lanes, by_picture: Lanes) -> None:
        if self._tolerance:
            patches, spare = (self._pool(name, floats, canvas.packets + 1) for name in ("patches", "spare"))
            _find_patches(canvas, planes, patches, spare, *(min(int(_WINDOW * focal / (2 * n)), 2) for n in (8, 4)))
            scale = max(self._tolerance * self._usual, _LEAST_ERROR)
            _discount(canvas, planes, patches, by_picture, 1 / scale, self._totals.clear(canvas.packets, 1))
            errors, weights = self._totals.read()[:2]
            self._usual += 0.3 * (float(errors / max(weights, 1)) - self._usual)


@qd.kernel(fastcache=True)
def _find_patches(canvas: Canvas, planes: Lanes, patches: Floats, spare: Floats, across: qd.i32, down: qd.i32) -> None:
    """Each packet's error, as far as a window of packets that holds or borders it is that wrong all over."""
    qd.loop_config(block_dim=256)
    for packet in range(canvas.packets):
        error, count = 0.0, 1e-6
        for lane in range(32):
            valid = peek(planes, 32 * (Plane.VALID * (canvas.packets + 1) + packet) + lane)
            error += valid * peek(planes, 32 * (Plane.ERROR * (canvas.packets + 1) + packet) + lane)
            count += valid
        patches[packet] = error / count
    _spread(canvas, patches, spare, across, 0, True)
    _spread(canvas, spare, patches, down, 1, True)
    _spread(canvas, patches, spare, qd.min(across + 1, 2), 0, False)
    _spread(canvas, spare, patches, qd.min(down + 1, 2), 1, False)


@qd.func
def _spread(canvas: Canvas, values: Floats, results: Floats, reach: Value, down: Static, least: Static) -> None:
    """The least or the greatest within so many packets, along rows or `down` columns. Call at a kernel's top level."""
    qd.loop_config(block_dim=256)
    for packet in range(canvas.packets):
        around, result = row_of_blocks(canvas, 0, [packet, 0], down), values[packet]
        for k in qd.static(range(5)):
            if (qd.static(abs(k - 2)) <= reach) & (around[k] < canvas.packets):
                result = qd.min(result, values[around[k]]) if qd.static(least) else qd.max(result, values[around[k]])
        results[packet] = result


@qd.kernel(fastcache=True)
def _discount(
    canvas: Canvas, planes: Lanes, patches: Floats, by_picture: Lanes, inverse_scale: qd.f32, sums: Sums
) -> None:
    qd.loop_config(block_dim=64)
    for piece in range(canvas.packets * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        error = get(canvas, planes, Plane.ERROR, at)
        suspect = lesser(error, filled(planes, patches[at[0]])) * inverse_scale
        weight = get(canvas, planes, Plane.VALID, at) / (1 + suspect * suspect * suspect * suspect)
        for c in qd.static(range(3)):
            store(by_picture, 4 * at[0] + c, at[1], weight * load(by_picture, 4 * at[0] + c, at[1]))
        terms = [filled(planes, 0.0) for _ in qd.static(range(16))]
        terms[0], terms[1] = weight * error, weight
        add_to_share(sums, at[0], 1, 0, terms)
