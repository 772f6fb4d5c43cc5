"""What only an experiment changes. The defaults were measured on runs of a few minutes."""

import math
import numbers
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from plumbsplat.errors import InputError

_POSITIVE = {
    "widest",
    "pixels_per_gaussian",
    "rays_per_gaussian",
    "densify_until",
    "densifications",
    "thickness",
    "margin",
    "sample_pixels",
    "laser_every",
    "geometry_every",
}
_BELOW_ONE = {"beta1", "beta2", "darkest", "min_opacity", "seed_share"}
_UP_TO_ONE = {
    "viewer_share",
    "ssim_share",
    "densify_until",
    "coarse_until",
    "balance_at",
    "rough_until",
    "geometry_from",
    "refine_from",
    "refine_until",
    "shared_until",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A *progress* is a share of the run, from 0 to 1, so every schedule stretches with `minutes` or `steps`."""

    max_gaussians: int = 0
    """0 derives the budget from the next two, and from the memory."""
    pixels_per_gaussian: float = 30.0
    """Of all training photos."""
    rays_per_gaussian: float = 900.0
    """Traced in the whole run."""
    seed_share: float = 0.1
    """Of the budget, seeded from pixels."""
    densify_until: float = 0.6
    densifications: int = 25
    min_opacity: float = 0.02
    min_weight: float = 0.05
    """A Gaussian that adds fewer pixels' worth than this to the views that it is in is pruned."""

    coarse_until: tuple[float, ...] = (0.2, 0.07)
    """Photos are halved once for each of these progresses that is not yet reached."""
    photo_megabytes: float = 1500.0
    """Photos past this, at 4 bytes a pixel, are read again each time."""
    ssim_share: float = 0.2
    outlier_tolerance: float = 5.0
    """A pixel whose blurred error is this many times the usual one keeps half its weight; 0 trusts them all."""
    opacity_prior: float = 0.05
    """Clears the sky and fills in the rest."""
    viewer_share: float = 0.2
    """Of the steps. They blend Gaussians in the order of their centres, so that ordinary viewers show the same."""
    widest: float = 0.07
    """The largest scale of a Gaussian, in radians of the view that sees it most finely, taken to have 100 px a
    radian at the least. Ordinary viewers misdraw wider ones."""
    darkest: float = 0.01
    """In training, a ray ends where less light than this is left."""
    rough_until: float = 0.85
    """Until this progress, rays end at four times that light, and hits fainter than 2% are skipped."""

    position_rate: float = 0.8
    """In pixels of the view that sees the Gaussian most finely; times the focal length over 100 px, from 1 to 4."""
    final_position_rate: float = 0.03
    """As a share of the first."""
    scale_rate: float = 0.05
    flattening: float = 0.15
    """A steady shrinking of each Gaussian's smallest scale, as a share of the scale's rate."""
    rotation_rate: float = 0.02
    opacity_rate: float = 0.08
    colour_rate: float = 0.02
    harmonics_rate: float = 0.0015
    exposure_rate: float = 0.015
    """In stops. A rate of 0, here and below, leaves that part of the appearance out."""
    balance_at: tuple[float, ...] = (0.19,)
    """The progresses at which all exposures are solved for at once."""
    tint_rate: float = 0.04
    vignetting_rate: float = 0.01
    response_rate: float = 0.01
    rim_rate: float = 0.03
    flat_field_rate: float = 0.001
    background_rate: float = 0.03
    final_rates: float = 0.2
    """As a share of the first, for all but the position's."""
    calm: float = 0.15
    """Where a move of one pixel changes the loss by less than this, as on a plain wall, moves and turns are slowed."""
    beta1: float = 0.7
    beta2: float = 0.99

    geometry_from: float = 0.3
    """The progress from which the geometry objective is on; 1 leaves it off. Its weights follow."""
    geometry_every: int = 3
    distortion: float = 0.1
    front_opacity: float = 0.005
    depth_normal: float = 0.05
    smoothness: float = 0.01
    extent: float = 0.01

    refine_from: float = 0.03
    refine_until: float = 0.9
    """Poses and lenses are refined between these progresses; 0 keeps them as given."""
    shared_until: float = 0.09
    """For this share of that span, only what photos share moves."""
    pose_rate: float = 0.55
    """As a share of the corrections so far, measured by how far they move the image."""
    lens_rate: float = 0.3

    range_noise: float = 0.0
    """The LiDAR's standard deviation in metres; 0 estimates it. The lengths below are multiples of it."""
    margin: float = 3.0
    """Either side of a return: before it is free space."""
    thickness: float = 0.25
    """Of an anchored Gaussian, before the 3D filter."""
    laser_rate: float = 0.15
    """The laser's step for positions."""
    final_laser_rate: float = 0.2
    laser_every: int = 2
    """Steps from one sector of beams to the next."""
    laser_weight: float = 1.0
    """Of a beam against a pixel; 0 uses the scans only as seeds and anchors."""
    free_space_weight: float = 1.5
    hole_weight: float = 3.0
    sample_pixels: float = 2.0
    """The least spacing of the seeds on the laser's surface, in pixels of the nearest camera."""
    anchor: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(field.default, tuple) and isinstance(value, list | tuple):
                object.__setattr__(self, field.name, tuple(value))
                for each in value:
                    _check(field.name, each, float)
            else:
                _check(field.name, value, type(field.default))

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From a TOML file of `name = value` lines."""
        try:
            values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            if unknown := values.keys() - {field.name for field in fields(cls)}:
                raise InputError(f"there is no setting called {min(unknown)}; see docs/training.md for the names")
            return cls(**values)
        except (OSError, ValueError, InputError) as error:
            raise InputError(f"{path}: {error}") from error


def _check(name: str, value: Any, kind: type) -> None:
    kinds: dict[type, Any] = {bool: bool, int: numbers.Integral, float: numbers.Real, tuple: tuple}
    if not isinstance(value, kinds[kind]) or isinstance(value, bool) != (kind is bool):
        raise InputError(f"the setting {name} is {value!r}; give a value of type {kind.__name__}")
    most = 1 if name in _BELOW_ONE | _UP_TO_ONE else math.inf
    if not 0 <= value <= most or (value == 0 and name in _POSITIVE) or (value == most and name not in _UP_TO_ONE):
        raise InputError(f"the setting {name} is {value!r}; give a number between 0 and {most}")
