"""Putting a trainer together: its seeds, its sources of rays and their losses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plumbsplat.appearance import Appearance
from plumbsplat.capture.up import estimate_up
from plumbsplat.errors import InputError
from plumbsplat.lidar import Scans
from plumbsplat.points import random_subset
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats
from plumbsplat.stereo import Kind, Survey, survey
from plumbsplat.train.dataset import Dataset
from plumbsplat.train.losses.custom import CustomLoss, LossFunction
from plumbsplat.train.losses.geometry import GeometryLoss
from plumbsplat.train.losses.opacity import OpacityPrior
from plumbsplat.train.losses.photometric import PhotometricLoss
from plumbsplat.train.losses.ranges import RangeLoss
from plumbsplat.train.optim.anchors import Anchors
from plumbsplat.train.optim.appearance import AppearanceOptimiser
from plumbsplat.train.optim.planes import PlanePrior
from plumbsplat.train.optim.refine import Refiner
from plumbsplat.train.optim.tables import TrainedGaussians
from plumbsplat.train.parts import Loss
from plumbsplat.train.plan import gaussian_budget
from plumbsplat.train.seed import find_seeds, start_gaussians
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky, find_sky
from plumbsplat.train.sources.beams import BeamSource
from plumbsplat.train.sources.photos import PhotoSource
from plumbsplat.train.surface import Surface
from plumbsplat.train.trainer import Trainer

_RAYS_A_LOOK, _FEWEST_LOOKS = 600_000, 24
"""Stereo looks at one photo for so many of the run's rays."""
_PIXELS_A_LOOK, _FEWEST_PIXELS = 1500, 60_000
_USUAL_DETAIL, _LEAST_DETAIL = 0.65, 0.5
"""The budget suits photos in which the first share of the pixels has detail. It falls with the square of
that share, since bare photos are quick to trace and so raise the count of rays."""
_MOST_OF_LIMIT = 0.8
"""All seeds together are at most this share of `max_gaussians`."""
_MOST_SEEDED = 0.4
"""The share of the run's final count that may be seeded from pixels."""
_FEWEST_SEEDS, _MOST_SEEDS = 4, 200_000
_FEWEST_SAMPLES = 40_000
"""A LiDAR may seed so many Gaussians, however coarse the photos are."""
_REFINER_POINTS = 1000
"""So many points stand for the scene when a camera's movement is measured in pixels."""


def photo_losses(settings: Settings, custom: LossFunction | None) -> list[Loss]:
    """A new loss on photos is a file in `losses/` and a line here."""
    return [
        PhotometricLoss(settings),
        OpacityPrior(settings.opacity_prior),
        GeometryLoss(settings),
        *([CustomLoss(custom)] if custom else []),
    ]


@dataclass(frozen=True, eq=False)
class Priors:
    """What a run found out before its first step. Blocks take it over from the coarse pass."""

    survey: Survey
    """Without the sky's pixels."""
    openness: np.ndarray
    """See `Sky`."""
    detail: float
    """The share of the usual budget that the scene calls for. Bare planes and sky need next to no Gaussians."""


def start(
    dataset: Dataset,
    settings: Settings,
    rng: np.random.Generator,
    loss: LossFunction | None = None,
    *,
    rays: float = math.inf,
) -> tuple[Trainer, Priors]:
    """A trainer for a new run, which will trace about so many `rays`."""
    cameras, surface = dataset.cameras, measured_surface(dataset, settings, rng)
    count = _seed_count(cameras, settings, rays)
    up = estimate_up(cameras, dataset.points).direction if dataset.up is None else dataset.up
    found = _survey(dataset, count, rays, up, rng)
    detail = min(np.mean(found.pixels.kinds < Kind.BARE_PLANE).item() / _USUAL_DETAIL, 1) ** 2
    sky = find_sky(found.pixels, up, max(camera.lens.focal for camera in cameras))
    if np.count_nonzero(is_solid := ~sky.shows_in(found.pixels)) >= _FEWEST_SEEDS:
        found = replace(found, pixels=found.pixels.take(is_solid))
    seeds = find_seeds(found.pixels, dataset.points, surface, cameras, count, rng)
    if settings.max_gaussians:
        seeds = seeds.at_most(int(_MOST_OF_LIMIT * settings.max_gaussians) + 1)

    refiner = None
    if settings.refine_until > settings.refine_from:
        some, measured = (
            random_subset(found.pixels.points, _REFINER_POINTS),
            surface.samples if surface and settings.anchor else None,
        )
        refiner = Refiner(
            dataset.photos,
            dataset.withheld,
            some,
            settings,
            trajectory=dataset.trajectory,
            measured=measured,
            readout=dataset.readout,
        )
    appearance, solids = AppearanceOptimiser(cameras, sky, settings, None), seeds.take(seeds.is_sure).splats()
    source = PhotoSource(dataset, photo_losses(settings, loss), appearance, refiner, settings, rng, solids=solids)
    return _trainer(seeds.splats(), dataset, settings, source, surface, found, rng), Priors(
        found, sky.openness, max(detail, _LEAST_DETAIL)
    )


def go_on(
    splats: Splats,
    appearance: Appearance,
    priors: Priors,
    dataset: Dataset,
    settings: Settings,
    rng: np.random.Generator,
    loss: LossFunction | None = None,
) -> Trainer:
    """From an earlier run's Gaussians. Its cameras and its appearance stay as they are."""
    settled = AppearanceOptimiser(dataset.cameras, Sky(appearance.background, priors.openness), settings, appearance)
    source = PhotoSource(dataset, photo_losses(settings, loss), settled, None, settings, rng, solids=splats)
    return _trainer(splats, dataset, settings, source, measured_surface(dataset, settings, rng), priors.survey, rng)


def _seed_count(cameras: Sequence[Camera], settings: Settings, rays: float) -> int:
    by_pixels, by_rays = gaussian_budget(cameras, settings), gaussian_budget(cameras, settings, rays=rays)
    return int(min(settings.seed_share * by_pixels, _MOST_SEEDED * by_rays, _MOST_SEEDS)) + _FEWEST_SEEDS


def _survey(dataset: Dataset, seeds: int, rays: float, up: np.ndarray, rng: np.random.Generator) -> Survey:
    """Run stereo on as many photos, spread through the capture, as a small share of the run's time allows."""
    most = int(np.clip(rays / _RAYS_A_LOOK, _FEWEST_LOOKS, len(dataset.photos)))
    photos = [dataset.photos[index] for index in np.unique(np.linspace(0, len(dataset.photos) - 1, most).astype(int))]
    count = max(2 * seeds, _PIXELS_A_LOOK * len(photos), _FEWEST_PIXELS)
    found = survey(photos, dataset.points, dataset.scans, count, up=up, sky=dataset.sky, rng=rng)
    if len(found.pixels.kinds) < _FEWEST_SEEDS:
        raise InputError(f"{photos[0].path}: masks hide nearly all of every photo; 0 marks a pixel to ignore")
    return found


def _trainer(
    splats: Splats,
    dataset: Dataset,
    settings: Settings,
    photos: PhotoSource,
    surface: Surface | None,
    found: Survey,
    rng: np.random.Generator,
) -> Trainer:
    model, beams = (
        TrainedGaussians(start_gaussians(splats, dataset.cameras)),
        _beams(dataset.scans, surface, settings, rng),
    )
    anchors = Anchors(model, surface, settings) if surface and settings.anchor else None
    planes = PlanePrior(model, found, settings.plane_stiffness) if settings.plane_stiffness else None
    trainer = Trainer(model, settings, photos, beams=beams, anchors=anchors, planes=planes)
    trainer.densify(0)  # which labels the seeds, and puts neighbours together
    return trainer


def measured_surface(dataset: Dataset, settings: Settings, rng: np.random.Generator) -> Surface | None:
    budget = gaussian_budget(dataset.cameras, settings)
    samples = budget // 2 + 1 if settings.max_gaussians else max(budget // 5, _FEWEST_SAMPLES)
    return Surface(dataset.scans, dataset.cameras, samples, settings, rng) if dataset.scans else None


def _beams(
    scans: Scans | None, surface: Surface | None, settings: Settings, rng: np.random.Generator
) -> BeamSource | None:
    if not (scans and surface and scans.has_origins and settings.laser_weight):
        return None
    return BeamSource(scans, surface, [RangeLoss(settings)], settings, rng)
