"""How long a run is, and how many Gaussians it may have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import psutil

from plumbsplat.device import current_device
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera
from plumbsplat.train.settings import Settings

BYTES_PER_GAUSSIAN = 2500
"""At the peak, during a densification."""
_MOST_ON_GPU = 2_000_000
"""The back ends do not tell their free memory. This many fit in 6 GB."""
_MOST_ON_CPU = 1_000_000
"""More would take hours to fit. With the photos that are kept, this many stay within 6 GB."""
_RAYS_PER_THREAD_SECOND = 600_000
_THREADS_PER_GPU = 50
"""A guess, which only says how many blocks a run of so many minutes could fill."""


@dataclass(frozen=True)
class Length:
    """Of the training loop: one of the two is set."""

    steps: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and self.minutes is not None:
            raise InputError("--minutes and --steps both set the length of training; give only one")
        for name, value in (("steps", self.steps), ("minutes", self.minutes)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name} {value} is not a length; give a positive number")

    def or_default(self, cameras: Sequence[Camera], *, blocks: int = 1) -> "Length":
        """If neither is set, as long as is worth while for these photos on this device."""
        if self.steps or self.minutes:
            return self
        if current_device().is_gpu:
            return Length(steps=int(np.clip(200 * len(cameras), 3000, 30_000 * blocks)))
        seconds = 40 * _pixels(cameras) / _rays_a_second()
        return Length(minutes=float(np.clip(round(seconds / 60), 1, 30 * blocks)))

    def scaled(self, *, steps: float, minutes: float) -> "Length":
        """Times one of two factors."""
        return Length(self.steps and max(round(steps * self.steps), 1), self.minutes and minutes * self.minutes)

    def rays(self, cameras: Sequence[Camera]) -> float:
        """Roughly how many a run will trace."""
        return (
            self.steps * _pixels(cameras) / len(cameras) if self.steps else 60 * (self.minutes or 0) * _rays_a_second()
        )

    def progress(self, steps: int, seconds: float) -> float:
        return steps / self.steps if self.steps else seconds / (60 * (self.minutes or 0))

    def __str__(self) -> str:
        return f"{self.steps:,} steps" if self.steps else f"{self.minutes:g} min"


def gaussian_budget(cameras: Sequence[Camera], settings: Settings, *, rays: float = math.inf) -> int:
    """As many as the photos' pixels can pin down, a run that traces this many rays can fit, and memory can hold."""
    return settings.max_gaussians or min(wanted_gaussians(cameras, settings, rays=rays), most_gaussians())


def wanted_gaussians(cameras: Sequence[Camera], settings: Settings, *, rays: float) -> int:
    return int(max(min(_pixels(cameras) / settings.pixels_per_gaussian, rays / settings.rays_per_gaussian), 5000))


def most_gaussians() -> int:
    """That this device can train at once."""
    on_cpu = min(_MOST_ON_CPU, int(psutil.virtual_memory().total / 2 / BYTES_PER_GAUSSIAN))
    return _MOST_ON_GPU if current_device().is_gpu else on_cpu


def _rays_a_second() -> float:
    device = current_device()
    return _RAYS_PER_THREAD_SECOND * (_THREADS_PER_GPU if device.is_gpu else device.threads)


def _pixels(cameras: Sequence[Camera]) -> int:
    return sum(camera.lens.width * camera.lens.height for camera in cameras)
