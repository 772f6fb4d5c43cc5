"""The Gaussians that training starts from.

They lie on the laser's surface, and elsewhere at the sparse points and at pixels set at their neighbours' distance.
Wherever the points round one form a plane, it starts flat in that plane.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from plumbsplat.points import fit_planes
from plumbsplat.render import Gaussians, upload_gaussians
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.splats import SH_DC, Splats
from plumbsplat.train.optimiser import FILTER_PIXELS
from plumbsplat.train.surface import Surface
from plumbsplat.train.survey import Survey

_GUESSED_OPACITY, _MEASURED_OPACITY = 0.3, 0.7
_NEIGHBOURS = 10


def seed_splats(
    survey: Survey,
    is_sky: np.ndarray,
    points: np.ndarray,
    surface: Surface | None,
    count: int,
    rng: np.random.Generator,
) -> Splats:
    """At most `count` from pixels, twice as many from sparse points, and one from each sample of the surface."""
    shown = rng.permutation(np.flatnonzero(~is_sky) if not is_sky.all() else len(is_sky))
    # With no point to go by, any distance on the scale of the cameras' spread will do.
    spread = np.linalg.norm(survey.origins.std(axis=0)) or 1.0
    ranges = np.where(np.isnan(survey.ranges[shown]), spread * 8 ** rng.random(len(shown)), survey.ranges[shown])
    pixels = survey.origins[shown] + ranges[:, None] * survey.directions[shown]

    positions = np.concatenate([pixels[:count], rng.permutation(points)[: 2 * count]])
    # The laser's samples are thinned to about the density of sparse points, lest they alone decide each plane.
    known = (
        np.concatenate([points, rng.permutation(surface.samples.points)[: max(len(points), 5000)]])
        if surface
        else points
    )
    positions, normals, flat = _onto_planes(positions, known)
    spacing = KDTree(positions).query(positions, 4)[0][:, 1:].mean(axis=1).clip(1e-6 * spread, 100 * spread)
    seeds = positions, normals, spacing, np.where(flat, 0.15, 0.6) * spacing, np.full(len(positions), _GUESSED_OPACITY)
    if surface:
        samples, (nearest, _) = surface.samples, surface.nearest(positions)
        blind = (
            np.linalg.norm(positions - samples.points[nearest], axis=1)
            > 1.5 * samples.spacing[nearest] + surface.margin
        )
        thickness = np.where(samples.flat, surface.thickness, 0.3 * samples.spacing)
        measured = (
            samples.points,
            samples.normals,
            samples.spacing,
            thickness,
            np.full(len(thickness), _MEASURED_OPACITY),
        )
        seeds = tuple(np.concatenate([guessed[blind], sure]) for guessed, sure in zip(seeds, measured, strict=True))

    positions, normals, spacing, thickness, opacities = seeds
    # The model's own colours are not used: withheld photos went into them, and some tools leave them black.
    colours = survey.colours[shown][KDTree(pixels).query(positions, workers=-1)[1]]
    log_scales = np.log(np.column_stack([0.7 * spacing, 0.7 * spacing, thickness]))
    return Splats(positions, log_scales, turning_z_to(normals), logit(opacities), ((colours - 0.5) / SH_DC)[:, None])


def _onto_planes(positions: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each position moved onto the plane of the known points round it, the plane's normal, and whether there is one."""
    if len(known) < _NEIGHBOURS:
        return positions, np.tile([0.0, 0, 1], (len(positions), 1)), np.zeros(len(positions), bool)
    moved, normals, deviations = fit_planes(positions, known, _NEIGHBOURS)
    flat = deviations[:, 0] < 0.3 * deviations[:, 1]
    return np.where(flat[:, None], moved, positions), normals, flat


def turning_z_to(normals: np.ndarray) -> np.ndarray:
    """Quaternions (N, 4) that turn the z axis along or against each normal."""
    x, y, z = (normals * np.where(normals[:, 2:] < 0, -1, 1)).T
    return np.column_stack([1 + z, -y, x, np.zeros_like(z)]) / np.sqrt(2 + 2 * z)[:, None]


def start_gaussians(splats: Splats, cameras: Sequence[Camera]) -> Gaussians:
    """With a generous 3D filter, which each view will tighten to its own."""
    return upload_gaussians(splats, filters=1.5 * FILTER_PIXELS * pixel_sizes(cameras, splats.positions))
