"""From checkpoints of format version 2 to version 3.

The corrections of the poses are stored in pixels of motion, as measured on some points of the scene. Up to version 2
those points were not stored, but drawn from the run's seeds. So the seeds of those versions are found again here, with
the same random numbers in the same order. None of it may change.
"""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.spatial import KDTree

from plumbsplat.capture import Photo
from plumbsplat.points import fit_planes
from plumbsplat.render.sphere import grid_directions
from plumbsplat.train.dataset import Dataset
from plumbsplat.train.layout import Held
from plumbsplat.train.parts import StateDict
from plumbsplat.train.plan import gaussian_budget
from plumbsplat.train.settings import Settings
from plumbsplat.train.start import measured_surface


def from_version_2(
    stored: Mapping[str, np.ndarray], fresh: StateDict, dataset: Dataset, settings: Settings, seed: int
) -> StateDict:
    """What it lacks comes from the `fresh` state of a trainer for the same run. No Gaussian is held on a plane."""
    arrays = fresh | {"model/planes": np.zeros((len(stored["model/filters"]), Held.WIDTH))} | dict(stored)
    if "refiner/verdicts" in stored:
        arrays["refiner/verdicts"] = np.append(stored["refiner/verdicts"], -1)
        arrays["refiner/points"] = _refiners_points(dataset, settings, np.random.default_rng(seed))
    return arrays


def _refiners_points(dataset: Dataset, settings: Settings, rng: np.random.Generator) -> np.ndarray:
    photos, points, surface = dataset.photos, dataset.points, measured_surface(dataset, settings, rng)
    count = min(int(settings.seed_share * gaussian_budget(dataset.cameras, settings)) + 4, 200_000)
    known = np.concatenate([points, surface.samples.points]) if surface else points
    chosen = [photos[index] for index in np.unique(np.linspace(0, len(photos) - 1, 200).astype(int))]
    parts = [_pixels(photo, known, -(-max(count, 40_000) // len(chosen)), rng) for photo in chosen]
    origins, directions, ranges, *looks = (np.concatenate(column) for column in zip(*parts, strict=True))
    if np.count_nonzero(is_solid := ~_is_sky(directions, *looks)) >= 4:
        origins, directions, ranges = origins[is_solid], directions[is_solid], ranges[is_solid]

    spread = float(np.linalg.norm(origins.std(axis=0))) or 1.0
    ranges = np.where(np.isnan(ranges), spread * 8 ** rng.random(len(ranges)), ranges)
    pixels = origins + ranges[:, None] * directions
    seeds = np.concatenate([rng.permutation(pixels)[:count], rng.permutation(points)[: 2 * count]])
    if surface:
        points = np.concatenate([points, rng.permutation(surface.samples.points)[: max(len(points), 5000)]])
    if len(points) >= 10:
        moved, _, deviations = fit_planes(seeds, points, 10)
        seeds = np.where(deviations[:, :1] < 0.3 * deviations[:, 1:2], moved, seeds)
    if surface and dataset.scans:
        seeds = np.concatenate([seeds[~surface.covers(seeds)], surface.samples.points])
        if dataset.scans.has_origins and settings.laser_weight:
            rng.integers(1 << 32)  # for the order of the beams
    return rng.permutation(seeds)[:1000]


def _pixels(photo: Photo, points: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Random pixels' origins, directions, ranges, colours, plainness, brightness and angles to the nearest point."""
    shrink = max(min(photo.camera.lens.width, photo.camera.lens.height) / 256, 1)
    photo = photo.through(
        photo.camera.lens.resized(round(photo.camera.lens.width / shrink), round(photo.camera.lens.height / shrink))
    )
    camera, (rgb, usable) = photo.camera, photo.read()
    pixels = rng.random((2 * count, 2)) * (camera.lens.width, camera.lens.height)
    directions, ok = camera.lens.unproject(pixels)
    columns, rows = pixels.astype(int).T
    kept = np.flatnonzero(ok & camera.lens.contains(pixels) & usable[rows, columns])[:count]
    at, directions = (rows[kept], columns[kept]), directions[kept] @ camera.rotation.T

    value, window = rgb.max(axis=2), 5 if min(rgb.shape[:2]) >= 128 else 3
    is_plain = (maximum_filter(value, window) - minimum_filter(value, window))[at] < 12
    is_bright = value[at] >= max(np.median(value[at]) if len(kept) else 0, 100)
    offsets = points[camera.sees(points)[1]] - camera.position
    offsets = offsets[:: len(offsets) // 20_000 + 1]
    gaps, ranges = np.full(len(kept), np.pi), np.full(len(kept), np.nan)
    if len(offsets) >= 4:
        distances = np.linalg.norm(offsets, axis=1)
        chords, nearest = KDTree(offsets / distances[:, None]).query(directions, 4)
        gaps, ranges = chords[:, 0], np.sort(distances[nearest], axis=1)[:, 1]
    return np.tile(camera.position, (len(kept), 1)), directions, ranges, rgb[at] / 255, is_plain, is_bright, gaps


def _is_sky(
    directions: np.ndarray, colours: np.ndarray, is_plain: np.ndarray, is_bright: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    nodes = np.unique(grid_directions(25).reshape(-1, 3).round(6) + 0.0, axis=0)
    node_of, is_candidate = KDTree(nodes).query(directions)[1], is_plain & is_bright & (gaps > np.radians(3))
    is_sure = is_candidate & (gaps > np.radians(12)) & (colours[:, 2] > 0.95 * colours[:, 0])
    votes, voters = np.bincount(node_of, is_candidate, len(nodes)), np.bincount(node_of, minlength=len(nodes)) + 3
    is_open, adjacent = np.bincount(node_of, is_sure, len(nodes)) > 0.7 * voters, nodes @ nodes.T > np.cos(0.25)
    while (grown := is_open | ((votes > 0.1 * voters) & adjacent[is_open].any(axis=0))).sum() > is_open.sum():
        is_open = grown
    if not is_open.any():
        return np.zeros(len(node_of), bool)
    sums = np.column_stack([np.bincount(node_of, is_candidate * channel, len(nodes)) for channel in colours.T])
    usual = (sums[is_open] / votes[is_open, None])[KDTree(nodes[is_open]).query(nodes)[1]]
    return adjacent[is_open].any(axis=0)[node_of] & is_plain & (np.abs(colours - usual[node_of]).max(axis=1) < 0.15)
