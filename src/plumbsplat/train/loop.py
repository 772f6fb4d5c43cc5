"""A whole training run."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.errors import InputError
from plumbsplat.train.densify import densify
from plumbsplat.train.plan import Length, gaussian_budget
from plumbsplat.train.seed import seed_splats, start_gaussians
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import find_sky
from plumbsplat.train.survey import survey
from plumbsplat.train.trainer import Trainer

_SURVEYED = 40_000
_MOST_SEEDS = 200_000


def start(photos: Sequence[Photo], points: np.ndarray, settings: Settings, rng: np.random.Generator) -> Trainer:
    """Cameras and points are about a local origin."""
    cameras = [photo.camera for photo in photos]
    count = min(int(settings.seed_share * gaussian_budget(cameras, settings)) + 4, _MOST_SEEDS)
    pixels = survey(photos, points, max(count, _SURVEYED), rng)
    if len(pixels.colours) < 4:
        raise InputError(f"{photos[0].path}: masks hide nearly all of every photo; 0 marks a pixel to ignore")
    sky, is_sky = find_sky(pixels)
    return Trainer(photos, start_gaussians(seed_splats(pixels, is_sky, points, count, rng), cameras), sky, settings)


def train(trainer: Trainer, length: Length, rng: np.random.Generator, on_step: Callable[[float], None]) -> float:
    """Run to the end, telling `on_step` the progress from 0 to 1. Gives the seconds it took."""
    settings, cameras = trainer.settings, [photo.camera for photo in trainer.photos]
    views, seeds = _shuffled_forever(len(cameras), rng), trainer.table.gaussians.count
    trainer.step(next(views), 0.0)  # compiles the kernels, which is not training
    began, densified_at, densified_step = time.perf_counter(), 0.0, 0
    while (progress := length.progress(trainer.steps, time.perf_counter() - began)) < 1:
        trainer.step(next(views), progress)
        growth, steps_since = progress / settings.densify_until, trainer.steps - densified_step
        due = growth >= min(densified_at + 1 / settings.densifications, 1) and steps_since >= min(len(cameras), 20)
        if due and densified_at < 1:
            budget = gaussian_budget(cameras, settings, rays=trainer.rays / progress)
            target = int(seeds + (budget - seeds) * min(growth, 1))
            # Twice the number of views in a row are sure to include a whole round of them.
            trainer.table = densify(trainer.table, target, settings, all_views_seen=steps_since >= 2 * len(cameras))
            densified_at, densified_step = growth, trainer.steps
        on_step(progress)
    return time.perf_counter() - began


def _shuffled_forever(count: int, rng: np.random.Generator) -> Iterator[int]:
    return itertools.chain.from_iterable(rng.permutation(count).tolist() for _ in itertools.count())
