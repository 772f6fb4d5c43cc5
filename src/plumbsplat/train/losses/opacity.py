"""A weak prior on each pixel's opacity: sky is clear, and all else is opaque. `sky` says why."""

import quadrants as qd

from plumbsplat.device import Floats, Lanes, Pending, kernel
from plumbsplat.device.simd import filled, zeros
from plumbsplat.device.teams import in_teams, run_count, run_length, run_piece, team_add
from plumbsplat.render import Frame, Outputs
from plumbsplat.train.parts import Loss, LossValue, mean_of
from plumbsplat.train.sources.target import PhotoTarget, Pixels, counts, load_sky


class OpacityPrior(Loss):
    """weight · (p · opacity + (1 - p) · (1 - opacity)), where p is the pixel's probability of being sky.

    Where that is certain, it is ten times as strong, since clouds that moved between photos call for Gaussians.
    """

    name = "opacity"

    def __init__(self, weight: float) -> None:
        self._weight = weight

    def is_due(self, step: int, progress: float) -> bool:
        return self._weight > 0

    def __call__(self, frame: Frame, target: PhotoTarget, grad_outputs: Outputs) -> LossValue:
        packets, totals = frame.rays.bundle.packets.count, Pending(2)
        _compare(
            target.pixels, packets, frame.outputs.opacity, grad_outputs.opacity, self._weight, totals.array, totals.at
        )
        return mean_of(totals)


@kernel
def _compare(
    pixels: Pixels, packets: qd.i32, opacity: Lanes, grad_opacity: Lanes, weight: qd.f32, totals: Floats, at: qd.i32
) -> None:
    in_teams(16)
    for run in range(run_count(packets)):
        value, count = zeros(), zeros()
        for k in range(run_length(run, packets)):
            piece = run_piece(run, k)
            valid, sky = qd.select(counts(pixels, piece), zeros() + 1, 0.0), load_sky(pixels, piece)
            gradient = (
                valid
                * filled(weight)
                * qd.select(sky > 0.99, 10.0, qd.select((sky < 0.1) & (opacity[piece] < 0.85), -4.0, 2 * sky - 1))
            )
            grad_opacity[piece] = grad_opacity[piece] + gradient
            value += gradient * opacity[piece] + valid * filled(weight) * (1 - sky)
            count += 3 * valid
        team_add(totals, at, value)
        team_add(totals, at + 1, count)
