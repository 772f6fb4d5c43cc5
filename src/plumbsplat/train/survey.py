"""A quick look at the photos before training: random pixels, and how each lies among the sparse points."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.spatial import KDTree

from plumbsplat.capture import Photo
from plumbsplat.sensors import Camera

_MOST_PHOTOS = 200
_MOST_POINTS = 20_000
_SIDE = 256


@dataclass(frozen=True)
class Survey:
    """A row for each pixel drawn."""

    origins: np.ndarray
    directions: np.ndarray
    colours: np.ndarray
    """From 0 to 1."""
    plain: np.ndarray
    """Whether its surroundings have no texture."""
    bright: np.ndarray
    """Whether it is brighter than most of its photo."""
    gaps: np.ndarray
    """The angle to the nearest sparse point, in radians."""
    ranges: np.ndarray
    """A guess from the sparse points in nearly its direction; NaN if the photo sees none."""

    def take(self, rows: np.ndarray) -> "Survey":
        return Survey(*(getattr(self, field.name)[rows] for field in fields(self)))


def survey(photos: Sequence[Photo], points: np.ndarray, count: int, rng: np.random.Generator) -> Survey:
    """About `count` usable pixels, from photos spread through the capture."""
    chosen = [photos[index] for index in np.unique(np.linspace(0, len(photos) - 1, _MOST_PHOTOS).astype(int))]
    parts = [_survey_photo(photo, points, -(-count // len(chosen)), rng) for photo in chosen]
    return Survey(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Survey)))


def _survey_photo(photo: Photo, points: np.ndarray, count: int, rng: np.random.Generator) -> Survey:
    lens = photo.camera.lens
    shrink = max(min(lens.width, lens.height) / _SIDE, 1)
    camera = replace(photo.camera, lens=lens.resized(round(lens.width / shrink), round(lens.height / shrink)))
    rgb, usable = photo.through(camera.lens).read()
    pixels = rng.random((2 * count, 2)) * (camera.lens.width, camera.lens.height)
    directions, ok = camera.lens.unproject(pixels)
    columns, rows = pixels.astype(int).T
    kept = np.flatnonzero(ok & camera.lens.contains(pixels) & usable[rows, columns])[:count]
    at, directions = (rows[kept], columns[kept]), directions[kept] @ camera.rotation.T

    value, window = rgb.max(axis=2), 5 if min(rgb.shape[:2]) >= _SIDE // 2 else 3
    contrast = maximum_filter(value, window) - minimum_filter(value, window)
    gaps, ranges = _among_points(camera, directions, points)
    return Survey(
        origins=np.tile(camera.position, (len(kept), 1)),
        directions=directions,
        colours=rgb[at] / 255,
        plain=contrast[at] < 12,
        bright=value[at] >= max(np.median(value[at]) if len(kept) else 0, 100),
        gaps=gaps,
        ranges=ranges,
    )


def _among_points(camera: Camera, directions: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = points[camera.sees(points)[1]] - camera.position
    offsets = offsets[:: len(offsets) // _MOST_POINTS + 1]
    if len(offsets) < 4:
        return np.full(len(directions), np.pi), np.full(len(directions), np.nan)
    ranges = np.linalg.norm(offsets, axis=1)
    chords, nearest = KDTree(offsets / ranges[:, None]).query(directions, 4)
    # The nearest may be an outlier, and the farther ones may be hidden.
    return chords[:, 0], np.sort(ranges[nearest], axis=1)[:, 1]
