"""What only an experiment changes. The defaults were measured on runs of minutes."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from plumbsplat.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A *progress* is a share of the run, from 0 to 1, so every schedule stretches with `minutes` or `steps`."""

    max_gaussians: int = 0
    """0 derives it from the photos' pixels, the length of the run and the memory."""
    pixels_per_gaussian: float = 30.0
    rays_per_gaussian: float = 1000.0
    ssim_share: float = 0.2
    coarse_until: tuple[float, ...] = (0.3, 0.1)
    """Photos are halved once for each of these progresses that is not yet reached."""
    densify_until: float = 0.6
    densifications: int = 25
    min_opacity: float = 0.02
    min_weight: float = 0.05

    position_rate: float = 0.8
    """In pixels of the view that sees the Gaussian most finely."""
    position_decay: float = 0.03
    scale_rate: float = 0.015
    rotation_rate: float = 0.005
    opacity_rate: float = 0.05
    colour_rate: float = 0.01
    harmonics_rate: float = 0.0005
    harmonics_decay: float = 0.0
    final_rates: float = 0.2
    beta1: float = 0.9
    beta2: float = 0.99
    exposure_rate: float = 0.01
    rim_rate: float = 0.003
    background_rate: float = 0.01
    darkest: float = 0.002
    seed_share: float = 0.1
    solid_prior: float = 0.05
    clear_prior: float = 0.05
