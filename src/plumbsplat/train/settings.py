"""What only an experiment changes. The defaults were measured on runs of a few minutes.

A *progress* is a share of the run, from 0 to 1, so every schedule stretches with `minutes` or `steps`.
"""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field

from plumbsplat.errors import InputError
from plumbsplat.render.footprint import PIXEL_VARIANCE

_FROM_NUMPY = BeforeValidator(lambda value: value.tolist() if isinstance(value, np.generic | np.ndarray) else value)
Flag = Annotated[bool, Field(strict=True), _FROM_NUMPY]
Count = Annotated[int, Field(strict=True, ge=0), _FROM_NUMPY]
Number = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False), _FROM_NUMPY]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(le=1)]
BelowOne = Annotated[Number, Field(lt=1)]
Shares = Annotated[tuple[Share, ...], _FROM_NUMPY]


@dataclass(frozen=True, kw_only=True)
class BudgetSettings:
    """How many Gaussians there are."""

    max_gaussians: Count = 0
    """The most Gaussians that the run grows to. 0 derives that from the next two, and from the memory."""
    pixels_per_gaussian: Positive = 30.0
    """The budget has at most one Gaussian for so many pixels of all training photos."""
    rays_per_gaussian: Positive = 900.0
    """It also has at most one for so many rays that the whole run traces."""
    seed_share: BelowOne = 0.1
    """The share of the budget that is seeded from pixels."""
    densify_until: Annotated[Share, Field(gt=0)] = 0.6
    densifications: Annotated[Count, Field(gt=0)] = 25
    min_opacity: BelowOne = 0.02
    min_weight: Number = 0.05
    """A Gaussian that adds fewer pixels' worth than this to the views that it is in is pruned."""


@dataclass(frozen=True, kw_only=True)
class PhotoSettings:
    """How photos are drawn and compared."""

    max_pixels: Count = 0
    """Photos with more pixels are shrunk to this many. 0 derives that from the run's minutes and the memory."""
    coarse_until: Shares = (0.2, 0.07)
    """Photos are halved once for each of these progresses that is not yet reached."""
    photo_megabytes: Number = 1500.0
    """Photos past this, at 4 bytes a pixel, or past 15% of the memory, are read again each time."""
    pixel_variance: Annotated[Number, Field(gt=0, le=1)] = PIXEL_VARIANCE
    """The variance of the blur that a pixel stands for, in square pixels. The run is rendered with it too."""
    ssim_share: Share = 0.2
    outlier_tolerance: Number = 5.0
    """A pixel whose blurred error is this many times the usual one keeps half its weight; 0 trusts them all."""
    opacity_prior: Number = 0.05
    """The weight of the prior that clears the sky and fills in the rest."""
    viewer_share: Share = 0.2
    """The share of steps that blend Gaussians in the order of their centres, so that ordinary viewers agree."""
    darkest: BelowOne = 0.01
    """In training, a ray ends where less light than this is left."""
    rough_until: Share = 0.85
    """Until this progress, rays end at four times that light, and hits fainter than 2% are skipped."""


@dataclass(frozen=True, kw_only=True)
class AdamSettings:
    """How the Gaussians move."""

    position_rate: Number = 0.8
    """A step in pixels of the view that sees the Gaussian most finely, times the focal length over 100 px (1 to 4)."""
    final_position_rate: Number = 0.03
    """The position's rate at the end of the run, as a share of its first."""
    scale_rate: Number = 0.05
    flattening: Number = 0.15
    """A steady shrinking of each Gaussian's smallest scale, as a share of the scale's rate."""
    widest: Positive = 0.07
    """The largest scale of a Gaussian, in radians of the view that sees it most finely, taken to have 100 px a
    radian at the least. Ordinary viewers misdraw wider ones."""
    rotation_rate: Number = 0.02
    opacity_rate: Number = 0.08
    fading: Number = 0.15
    """A steady fall of each opacity, as a share of its rate. It removes what no photo needs."""
    colour_rate: Number = 0.02
    harmonics_rate: Number = 0.0015
    harmonics_every: Positive = 0.125
    """The progress after which each further degree of the harmonics begins to be learnt."""
    final_rates: Number = 0.2
    """All other rates at the end of the run, the appearance's too, as a share of their first."""
    calm: Number = 0.15
    """Where a move of one pixel changes the loss by less than this, as on a plain wall, moves and turns are slowed."""
    beta1: BelowOne = 0.7
    beta2: BelowOne = 0.99


@dataclass(frozen=True, kw_only=True)
class AppearanceSettings:
    """The rates of the appearance. A rate of 0 leaves that part out."""

    exposure_rate: Number = 0.015
    """The step of a photo's exposure, in stops."""
    balance_at: Shares = (0.19,)
    """The progresses at which all exposures are solved for at once."""
    tint_rate: Number = 0.04
    vignetting_rate: Number = 0.01
    response_rate: Number = 0.01
    rim_rate: Number = 0.03
    flat_field_rate: Number = 0.001
    background_rate: Number = 0.03


@dataclass(frozen=True, kw_only=True)
class GeometrySettings:
    """The geometry objective."""

    geometry_from: Share = 0.3
    """The progress from which the geometry objective is on; 1 leaves it off. Its weights follow."""
    geometry_every: Annotated[Count, Field(gt=0)] = 3
    distortion: Number = 0.1
    front_opacity: Number = 0.005
    depth_normal: Number = 0.05
    smoothness: Number = 0.01
    extent: Number = 0.01
    plane_stiffness: Share = 0.3
    """The share of the way back to one of stereo's planes that a Gaussian on it goes in a step; 0 frees them."""


@dataclass(frozen=True, kw_only=True)
class RefinementSettings:
    """The correction of poses and lenses."""

    refine_from: Share = 0.03
    refine_until: Share = 0.9
    """Poses and lenses are refined between these progresses; 0 keeps them as given."""
    shared_until: Share = 0.09
    """For this share of that span, only what photos share moves."""
    pose_rate: Number = 0.55
    """A step as a share of the corrections so far, measured by how far they move the image."""
    lens_rate: Number = 0.3
    shutter_rate: Number = 0.55
    """The same for the rolling shutter. 0 estimates neither that nor the motion blur."""


@dataclass(frozen=True, kw_only=True)
class LidarSettings:
    """How scans are used."""

    range_noise: Number = 0.0
    """The LiDAR's standard deviation in metres; 0 estimates it. The lengths below are multiples of it."""
    margin: Positive = 3.0
    """The surface may lie this far either side of a return, and before that is free space."""
    thickness: Positive = 0.25
    """The thinnest scale of an anchored Gaussian, before the 3D filter."""
    laser_rate: Number = 0.15
    """The laser's step for positions."""
    final_laser_rate: Number = 0.2
    laser_every: Annotated[Count, Field(gt=0)] = 2
    """The number of steps from one sector of beams to the next."""
    laser_weight: Number = 1.0
    """The weight of a beam against a pixel; 0 uses the scans only as seeds and anchors."""
    free_space_weight: Number = 1.5
    hole_weight: Number = 3.0
    sample_pixels: Positive = 2.0
    """The least spacing of the seeds on the laser's surface, in pixels of the nearest camera."""
    anchor: Flag = True


@pydantic.dataclasses.dataclass(frozen=True, kw_only=True, config=pydantic.ConfigDict(extra="forbid"))
class Settings(
    LidarSettings, RefinementSettings, GeometrySettings, AppearanceSettings, AdamSettings, PhotoSettings, BudgetSettings
):
    """All the groups' fields, each given by its own name."""

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _explain(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        try:
            return validate(values)
        except pydantic.ValidationError as failure:
            error = failure.errors()[0]
            name = error["loc"][0]
            if error["type"].startswith("unexpected"):
                raise InputError(f"there is no setting called {name}; see docs/api.md for the names") from None
            raise InputError(f"the setting {name} is {error['input']!r}; {error['msg'].lower()}") from None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From a TOML file of `name = value` lines."""
        try:
            return cls(**tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, InputError) as error:
            raise InputError(f"{path}: {error}") from error
