"""A whole training run."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from plumbsplat.appearance import Appearance
from plumbsplat.capture import Photo
from plumbsplat.errors import InputError
from plumbsplat.lidar import Scans, Trajectory
from plumbsplat.splats import Splats
from plumbsplat.train.custom import Loss
from plumbsplat.train.laser import Laser
from plumbsplat.train.look import METERED_FROM
from plumbsplat.train.order import Order
from plumbsplat.train.plan import Length, gaussian_budget
from plumbsplat.train.refine import Refiner
from plumbsplat.train.seed import seed_splats, start_gaussians
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky, find_sky
from plumbsplat.train.surface import Surface
from plumbsplat.train.survey import survey
from plumbsplat.train.trainer import Trainer

_SURVEYED = 40_000
_MOST_SEEDS = 200_000
_FEWEST_SAMPLES = 40_000
"""That a LiDAR may seed, however coarse the photos are."""
_SETTLED = 0.9
"""The progress from which no Gaussian is pruned or relabelled."""


@dataclass(frozen=True)
class Material:
    """What a run learns from, about a local origin. The `withheld` photos are never read."""

    photos: Sequence[Photo]
    withheld: Sequence[Photo]
    points: np.ndarray
    scans: Scans | None = None
    trajectory: Trajectory | None = None
    """The LiDAR's, if the cameras ride with it and their times are known."""


@dataclass
class Course:
    """How far a run has come."""

    seeds: int
    first: float = 0.0
    """Where in the settings' schedules its progress of 0 lies, if it goes on from an earlier run."""
    seconds: float = 0.0
    progress: float = 0.0
    growth: float = 0.0
    """The share of the budget's growth at the last densification, which was at the step `densified`."""
    densified: int = 0
    balanced: int = 0
    """How many of the marks in `balance_at` are dealt with."""


def start(material: Material, settings: Settings, rng: np.random.Generator, loss: Loss | None = None) -> Trainer:
    photos, points = material.photos, material.points
    cameras = [photo.camera for photo in photos]
    count = min(int(settings.seed_share * gaussian_budget(cameras, settings)) + 4, _MOST_SEEDS)
    surface = _surface(material, settings, rng)
    known = np.concatenate([points, surface.samples.points]) if surface else points
    pixels = survey(photos, known, max(count, _SURVEYED), rng)
    if len(pixels.colours) < 4:
        raise InputError(f"{photos[0].path}: masks hide nearly all of every photo; 0 marks a pixel to ignore")
    sky, is_sky = find_sky(pixels)
    solid = pixels.take(~is_sky) if np.count_nonzero(~is_sky) >= 4 else pixels
    seeds, refiner = seed_splats(solid, points, surface, count, rng), None
    laser = _laser(material.scans, surface, settings, rng)
    if settings.refine_until > settings.refine_from:
        some, measured = (
            rng.permutation(seeds.positions)[:1000],
            surface.samples if surface and settings.anchor else None,
        )
        refiner = Refiner(photos, material.withheld, some, settings, trajectory=material.trajectory, measured=measured)
    gaussians = start_gaussians(seeds, cameras)
    return Trainer(photos, gaussians, sky, settings, surface=surface, laser=laser, refiner=refiner, loss=loss)


def go_on(
    splats: Splats,
    appearance: Appearance,
    openness: np.ndarray,
    material: Material,
    settings: Settings,
    rng: np.random.Generator,
    loss: Loss | None = None,
) -> Trainer:
    """From an earlier run's Gaussians. Its cameras, its appearance and the `openness` of its sky stay as they are."""
    photos, sky, surface = material.photos, Sky(appearance.background, openness), _surface(material, settings, rng)
    gaussians = start_gaussians(splats, [photo.camera for photo in photos])
    laser = _laser(material.scans, surface, settings, rng)
    return Trainer(photos, gaussians, sky, settings, surface=surface, laser=laser, loss=loss, settled=appearance)


def _surface(material: Material, settings: Settings, rng: np.random.Generator) -> Surface | None:
    cameras = [photo.camera for photo in material.photos]
    budget = gaussian_budget(cameras, settings)
    samples = budget // 2 + 1 if settings.max_gaussians else max(budget // 5, _FEWEST_SAMPLES)
    return Surface(material.scans, cameras, samples, settings, rng) if material.scans else None


def _laser(scans: Scans | None, surface: Surface | None, settings: Settings, rng: np.random.Generator) -> Laser | None:
    has_beams = scans and scans.has_origins and settings.laser_weight
    return Laser(scans, surface, settings, rng) if scans and surface and has_beams else None


def train(trainer: Trainer, length: Length, course: Course, rng: np.random.Generator) -> Iterator[float]:
    """Take a step each time, and give the progress from 0 to 1. The caller's time counts, but compiling does not."""
    settings, cameras = trainer.settings, [photo.camera for photo in trainer.photos]
    views, compiled, last = Order(len(cameras), rng), set(), time.perf_counter()
    while course.progress < 1:
        progress = course.first + (1 - course.first) * course.progress
        kind = trainer.step(views[trainer.steps], progress)
        growth = progress / settings.densify_until
        due = growth >= course.growth + (1 if course.growth < 1 else 3) / settings.densifications
        if due and progress < _SETTLED and trainer.steps - course.densified >= min(len(cameras), 20):
            budget = gaussian_budget(cameras, settings, rays=trainer.rays / course.progress)
            trainer.densify(int(course.seeds + (budget - course.seeds) * min(growth, 1)) if course.growth < 1 else 0)
            course.growth, course.densified = growth, trainer.steps
        # A look at every photo must not take most of the run, nor come after the controller's readings begin.
        marks = sum(mark <= progress for mark in settings.balance_at)
        if marks > course.balanced and trainer.steps >= len(cameras) and progress < METERED_FROM:
            trainer.balance(progress)
            course.balanced = marks
        began, last = last, time.perf_counter()
        course.seconds += (last - began) * (kind in compiled)
        compiled.add(kind)
        course.progress = min(length.progress(trainer.steps, course.seconds), 1)
        yield course.progress
