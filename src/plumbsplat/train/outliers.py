"""Taking the weight off what a photo shows and the others do not, such as a passer-by.

The scene holds what most views agree on, so such a patch stays the wrong colour even when blurred, whereas missing
detail averages out. Adam scales each Gaussian's steps to its own gradients, so a place that is wrong in *every* view
is learnt as fast as ever: only the views' shares change.
"""

import quadrants as qd

from plumbsplat.device import Lanes
from plumbsplat.device.simd import filled, load, pieces, store
from plumbsplat.device.totals import Sums, Totals, add_to_share
from plumbsplat.train.canvas import Canvas, get
from plumbsplat.train.layout import Plane

_LEAST_ERROR = 0.36
"""That can be suspect, summed over the channels."""


class Outliers:
    """A pixel keeps half its weight where its blurred error is `tolerance` times the usual one."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance, self._usual, self._totals = tolerance, 1.0, Totals()

    def discount(self, canvas: Canvas, planes: Lanes, by_picture: Lanes) -> None:
        if self._tolerance:
            scale = max(self._tolerance * self._usual, _LEAST_ERROR)
            _discount(canvas, planes, by_picture, 1 / scale, self._totals.clear(canvas.packets, 1))
            errors, weights = self._totals.read()[:2]
            self._usual += 0.3 * (float(errors / max(weights, 1)) - self._usual)


@qd.kernel(fastcache=True)
def _discount(canvas: Canvas, planes: Lanes, by_picture: Lanes, inverse_scale: qd.f32, sums: Sums) -> None:
    qd.loop_config(block_dim=64)
    for piece in range(canvas.packets * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        error = get(canvas, planes, Plane.ERROR, at)
        square = error * error * (inverse_scale * inverse_scale)
        weight = get(canvas, planes, Plane.VALID, at) / (1 + square * square)
        for c in qd.static(range(3)):
            store(by_picture, 4 * at[0] + c, at[1], weight * load(by_picture, 4 * at[0] + c, at[1]))
        terms = [filled(planes, 0.0) for _ in qd.static(range(16))]
        terms[0], terms[1] = weight * error, weight
        add_to_share(sums, at[0], 1, 0, terms)
