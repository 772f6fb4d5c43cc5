"""How a run in blocks shares its length and its schedules between the coarse pass and the blocks."""

import math
from collections.abc import Sequence
from dataclasses import replace

from plumbsplat.sensors import Camera
from plumbsplat.train.plan import Length, most_gaussians, wanted_gaussians
from plumbsplat.train.settings import Settings

COARSE = 0.2
"""Of the run."""
_FEWEST_PHOTOS = 200
"""For each block, unless blocks are asked for. Fewer are one place seen many times, not a site."""
_HALF_SIZE_UNTIL = 0.7
"""Of the coarse pass. A lens's outermost pixels show only at full size."""
_HASTE = 2.5
"""The appearance must be learnt in the coarse pass alone, so its rates are so much higher."""


def blocks_needed(cameras: Sequence[Camera], settings: Settings, length: Length) -> int:
    """To hold as many Gaussians as the photos call for and the run can fit. `max_gaussians` settles that instead."""
    wanted = wanted_gaussians(cameras, settings, rays=length.or_default(cameras).rays(cameras))
    most = 1 if settings.max_gaussians else max(len(cameras) // _FEWEST_PHOTOS, 1)
    return min(math.ceil(wanted / most_gaussians()), most)


def coarse_length(length: Length) -> Length:
    return length.scaled(steps=COARSE, minutes=COARSE)


def coarse_settings(settings: Settings) -> Settings:
    """A whole run's, mostly at half the size."""
    rates = ("exposure_rate", "tint_rate", "vignetting_rate", "response_rate", "rim_rate", "flat_field_rate")
    return replace(
        settings,
        coarse_until=(_HALF_SIZE_UNTIL, *settings.coarse_until[:1]),
        geometry_from=1.0,
        balance_at=(0.35, 0.65) if settings.balance_at else (),
        pixels_per_gaussian=4 * settings.pixels_per_gaussian,
        **{name: _HASTE * getattr(settings, name) for name in rates},
    )


def block_length(length: Length, *, photo_share: float, rounds: int) -> Length:
    """By steps, each photo gets the turns that it has left. By minutes, the `rounds` of blocks share the time left."""
    return length.scaled(steps=(1 - COARSE) * photo_share, minutes=(1 - COARSE) / rounds)


def block_settings(settings: Settings, *, pixel_share: float) -> Settings:
    """Its budget is for its share of its photos' pixels, and counts the rays of the coarse pass too."""
    return replace(
        settings,
        coarse_until=(),
        pixels_per_gaussian=settings.pixels_per_gaussian / pixel_share,
        rays_per_gaussian=settings.rays_per_gaussian * (1 - COARSE),
    )
