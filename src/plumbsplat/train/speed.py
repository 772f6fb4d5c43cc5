"""How fast this device trains, measured on a made-up wall. Devices differ a thousandfold, so no constant would do."""

import math
import time
from functools import lru_cache

import numpy as np

from plumbsplat.device import Device, current_device, wait
from plumbsplat.render import Rays, RenderOptions, Workspace, lens_bundle, render, spatial_order, upload_gaussians
from plumbsplat.sensors import make_lens
from plumbsplat.splats import Splats

_SIDES = 256, 512, 1024, 2048
_LONG_ENOUGH = 0.005
"""Seconds. A shorter pass would time the launches rather than the device, so a larger picture is tried."""
_PIXELS_PER_GAUSSIAN, _SCALE_PIXELS = 6, 2.0
"""A wall of these has about as many hits a ray as a trained scene."""
_WHOLE_STEP = 1.35
"""A training step on a real capture takes about so many times as long as the wall's two passes."""


def rays_per_second() -> float:
    """Roughly how many pixels of its photos a run gets through in a second."""
    return _measured(current_device())


@lru_cache(maxsize=1)
def _measured(device: Device) -> float:
    for side in _SIDES:
        if (seconds := _time_passes(side)) > _LONG_ENOUGH:
            break
    return side * side / (_WHOLE_STEP * seconds)


def _time_passes(side: int) -> float:
    """The least seconds of a forward and a backward pass over side² pixels. Other programs only add to that."""
    rng, count = np.random.default_rng(0), side * side // _PIXELS_PER_GAUSSIAN
    positions = rng.uniform([-0.5, -0.5, 0.99], [0.5, 0.5, 1.01], (count, 3))
    wall = Splats(
        positions=positions[spatial_order(positions)],
        log_scales=np.full((count, 3), math.log(_SCALE_PIXELS / side)),
        wxyz=np.tile([1.0, 0, 0, 0], (count, 1)),
        opacity_logits=np.zeros(count),
        harmonics=np.zeros((count, 1, 3)),
    )
    bundle = lens_bundle(make_lens("PINHOLE", side, side, [side, side, side / 2, side / 2]))
    gaussians, workspace, seconds = upload_gaussians(wall), Workspace(), []
    for _ in range(12):
        began = time.perf_counter()
        frame = render(gaussians, Rays(bundle, np.eye(4)), RenderOptions(), workspace)
        frame.backward(frame.zero_gradients())
        wait()
        seconds.append(time.perf_counter() - began)
    return min(seconds)
