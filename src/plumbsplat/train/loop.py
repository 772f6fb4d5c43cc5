"""A whole training run."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.errors import InputError
from plumbsplat.lidar import Scans
from plumbsplat.train.laser import Laser
from plumbsplat.train.order import shuffled_forever
from plumbsplat.train.plan import Length, gaussian_budget
from plumbsplat.train.seed import seed_splats, start_gaussians
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import find_sky
from plumbsplat.train.surface import Surface
from plumbsplat.train.survey import survey
from plumbsplat.train.trainer import Trainer

_SURVEYED = 40_000
_MOST_SEEDS = 200_000
_FEWEST_SAMPLES = 40_000
"""That a LiDAR may seed, however coarse the photos are."""
_SETTLED = 0.9
"""The progress from which no Gaussian is pruned or relabelled."""


def start(
    photos: Sequence[Photo], points: np.ndarray, scans: Scans | None, settings: Settings, rng: np.random.Generator
) -> Trainer:
    """Cameras, sparse points and scans are about a local origin."""
    cameras = [photo.camera for photo in photos]
    budget = gaussian_budget(cameras, settings)
    count = min(int(settings.seed_share * budget) + 4, _MOST_SEEDS)
    samples = budget // 2 + 1 if settings.max_gaussians else max(budget // 5, _FEWEST_SAMPLES)
    surface = Surface(scans, cameras, samples, settings, rng) if scans else None
    known = np.concatenate([points, surface.samples.points]) if surface else points
    pixels = survey(photos, known, max(count, _SURVEYED), rng)
    if len(pixels.colours) < 4:
        raise InputError(f"{photos[0].path}: masks hide nearly all of every photo; 0 marks a pixel to ignore")
    sky, is_sky = find_sky(pixels)
    solid = pixels.take(~is_sky) if np.count_nonzero(~is_sky) >= 4 else pixels
    gaussians, laser = start_gaussians(seed_splats(solid, points, surface, count, rng), cameras), None
    if scans and surface and scans.has_origins and settings.laser_weight:
        laser = Laser(scans, surface, settings, rng)
    return Trainer(photos, gaussians, sky, settings, surface=surface, laser=laser)


def train(trainer: Trainer, length: Length, rng: np.random.Generator, on_step: Callable[[float], None]) -> float:
    """Run to the end, telling `on_step` the progress from 0 to 1. Gives the seconds it took."""
    settings, cameras = trainer.settings, [photo.camera for photo in trainer.photos]
    views, seeds = shuffled_forever(len(cameras), rng), trainer.table.gaussians.count
    trainer.step(next(views), 0.0)  # compiles the kernels, which is not training
    began, grown, densified = time.perf_counter(), 0.0, 0
    while (progress := length.progress(trainer.steps, time.perf_counter() - began)) < 1:
        trainer.step(next(views), progress)
        growth = progress / settings.densify_until
        interval = (1 if grown < 1 else 3) / settings.densifications
        if growth >= grown + interval and progress < _SETTLED and trainer.steps - densified >= min(len(cameras), 20):
            budget = gaussian_budget(cameras, settings, rays=trainer.rays / progress)
            trainer.densify(int(seeds + (budget - seeds) * min(growth, 1)) if grown < 1 else 0)
            grown, densified = growth, trainer.steps
        on_step(progress)
    return time.perf_counter() - began
