"""The Gaussians that training starts from.

They lie on the laser's surface, and elsewhere at the sparse points and at pixels set at their neighbours' distance.
Wherever the points round one form a plane, it starts flat in that plane.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from plumbsplat.points import fit_planes
from plumbsplat.render import Gaussians, upload_gaussians
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.splats import SH_DC, Splats
from plumbsplat.splats.gaussians import turning_z_to
from plumbsplat.train.optim.adam import FILTER_PIXELS
from plumbsplat.train.surface import Surface
from plumbsplat.train.survey import Survey

_GUESSED_OPACITY, _MEASURED_OPACITY = 0.3, 0.7
_NEIGHBOURS = 10


class _Discs(NamedTuple):
    positions: np.ndarray
    normals: np.ndarray
    spacing: np.ndarray
    thickness: np.ndarray
    opacities: np.ndarray


def seed_splats(
    survey: Survey, points: np.ndarray, surface: Surface | None, count: int, rng: np.random.Generator
) -> Splats:
    """At most `count` from pixels, twice as many from sparse points, and one from each sample of the surface."""
    # With no point to go by, any distance on the scale of the cameras' spread will do.
    spread = float(np.linalg.norm(survey.origins.std(axis=0))) or 1.0
    ranges = np.where(np.isnan(survey.ranges), spread * 8 ** rng.random(len(survey.ranges)), survey.ranges)
    pixels = survey.origins + ranges[:, None] * survey.directions
    positions = np.concatenate([rng.permutation(pixels)[:count], rng.permutation(points)[: 2 * count]])
    if surface:
        # The laser's samples are thinned to about the density of sparse points, lest they alone decide each plane.
        some = rng.permutation(surface.samples.points)[: max(len(points), 5000)]
        discs = _with_measured(_guessed(positions, np.concatenate([points, some]), spread), surface)
    else:
        discs = _guessed(positions, points, spread)

    # The model's own colours are not used: withheld photos went into them, and some tools leave them black.
    colours = survey.colours[KDTree(pixels).query(discs.positions, workers=-1)[1]]
    return Splats(
        positions=discs.positions,
        log_scales=np.log(np.column_stack([0.7 * discs.spacing, 0.7 * discs.spacing, discs.thickness])),
        wxyz=turning_z_to(discs.normals),
        opacity_logits=logit(discs.opacities),
        harmonics=((colours - 0.5) / SH_DC)[:, None],
    )


def _guessed(positions: np.ndarray, known: np.ndarray, spread: float) -> _Discs:
    """Flat and moved onto the plane of the known points round it, where they have one; else nearly round."""
    normals, flat = np.tile([0.0, 0, 1], (len(positions), 1)), np.zeros(len(positions), bool)
    if len(known) >= _NEIGHBOURS:
        moved, normals, deviations = fit_planes(positions, known, _NEIGHBOURS)
        flat = deviations[:, 0] < 0.3 * deviations[:, 1]
        positions = np.where(flat[:, None], moved, positions)
    spacing = KDTree(positions).query(positions, 4)[0][:, 1:].mean(axis=1).clip(1e-6 * spread, 100 * spread)
    thickness = np.where(flat, 0.15, 0.6) * spacing
    return _Discs(positions, normals, spacing, thickness, np.full(len(positions), _GUESSED_OPACITY))


def _with_measured(guessed: _Discs, surface: Surface) -> _Discs:
    """The surface's samples, and those of the guesses that lie where it has none."""
    samples, (nearest, _) = surface.samples, surface.nearest(guessed.positions)
    distances = np.linalg.norm(guessed.positions - samples.points[nearest], axis=1)
    blind = distances > 1.5 * samples.spacing[nearest] + surface.margins[nearest]
    thickness = np.where(samples.flat, surface.thickness, 0.3 * samples.spacing)
    measured = samples.points, samples.normals, samples.spacing, thickness, np.full(len(thickness), _MEASURED_OPACITY)
    return _Discs(*(np.concatenate([guess[blind], sure]) for guess, sure in zip(guessed, measured, strict=True)))


def start_gaussians(splats: Splats, cameras: Sequence[Camera]) -> Gaussians:
    """With a generous 3D filter, which each view will tighten to its own."""
    return upload_gaussians(splats, filters=1.5 * FILTER_PIXELS * pixel_sizes(cameras, splats.positions))
