"""The Gaussians that training starts from.

They lie on the laser's surface, and elsewhere at the sparse points and at stereo's pixels. Wherever the surface round
one is a plane, it starts flat in that plane. A bare plane gets few, large ones, which leaves the budget for detail.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from plumbsplat.points import Rows, fit_planes, one_per_cell, random_subset
from plumbsplat.render import Gaussians, upload_gaussians
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.splats import SH_DC, Splats
from plumbsplat.splats.gaussians import turning_z_to
from plumbsplat.stereo import Kind, PixelSamples
from plumbsplat.train.optim.adam import FILTER_PIXELS
from plumbsplat.train.surface import Surface

_GUESSED_OPACITY, _SURE_OPACITY = 0.3, 0.7
_NEIGHBOURS = 10
_BARE_RADIANS, _BARE_PIXELS = 0.06, 24
"""The spacing on a bare plane, as the nearest camera sees it, is the lesser of these."""


@dataclass(frozen=True, eq=False)
class Seeds(Rows):
    positions: np.ndarray
    normals: np.ndarray
    spacing: np.ndarray
    thickness: np.ndarray
    is_sure: np.ndarray
    """Whether it lies on the laser's surface or on one of stereo's planes."""
    colours: np.ndarray

    def at_most(self, count: int) -> "Seeds":
        """Some of them, widened to cover what all did."""
        some = self.take(random_subset(np.arange(len(self.spacing)), count))
        return replace(some, spacing=some.spacing * np.sqrt(len(self.spacing) / len(some.spacing)))

    def splats(self) -> Splats:
        return Splats(
            positions=self.positions,
            log_scales=np.log(np.column_stack([0.7 * self.spacing, 0.7 * self.spacing, self.thickness])),
            wxyz=turning_z_to(self.normals),
            opacity_logits=logit(np.where(self.is_sure, _SURE_OPACITY, _GUESSED_OPACITY)),
            harmonics=((self.colours - 0.5) / SH_DC)[:, None],
        )


def find_seeds(
    pixels: PixelSamples,
    points: np.ndarray,
    surface: Surface | None,
    cameras: Sequence[Camera],
    count: int,
    rng: np.random.Generator,
) -> Seeds:
    """At most `count` from pixels with detail, twice that from sparse points, and what covers planes and scans."""
    pixels, points = pixels.take(rng.permutation(len(pixels.kinds))), rng.permutation(points)
    is_bare, tree = pixels.kinds == Kind.BARE_PLANE, KDTree(pixels.points, balanced_tree=False)
    detailed, bare = pixels.take(np.flatnonzero(~is_bare)[:count]), pixels.take(is_bare)
    positions = np.concatenate([detailed.points, points[: 2 * count]])
    normals = np.concatenate([detailed.normals, np.zeros_like(points[: 2 * count])])
    # The model's own colours are not used: withheld photos went into them, and some tools leave them black.
    colours = np.concatenate([detailed.colours, pixels.colours[tree.query(points[: 2 * count], eps=0.5)[1]]])
    is_matched = np.pad(detailed.kinds != Kind.GUESSED, (0, len(positions) - len(detailed.kinds)))
    seeds = _guessed(positions, normals, colours, is_matched, points, pixel_sizes(cameras, positions))
    seeds = Seeds.joined([seeds, _thinned(_sure(bare.points, bare.normals, 0.0, 0.0, bare.colours), cameras)])
    if not surface:
        return seeds

    samples = surface.samples
    nearest = tree.query(samples.points, eps=0.5, workers=-1)[1]
    thickness = np.where(samples.flat, surface.thickness, 0.3 * samples.spacing)
    measured = _sure(samples.points, samples.normals, samples.spacing, thickness, pixels.colours[nearest])
    is_plain = samples.flat & is_bare[nearest]
    plain = _thinned(measured.take(rng.permutation(np.flatnonzero(is_plain))), cameras)
    return Seeds.joined([seeds.take(~surface.covers(seeds.positions)), measured.take(~is_plain), plain])


def _sure(
    positions: np.ndarray,
    normals: np.ndarray,
    spacing: np.ndarray | float,
    thickness: np.ndarray | float,
    colours: np.ndarray,
) -> Seeds:
    ones = np.ones(len(positions))
    return Seeds(positions, normals, spacing * ones, thickness * ones, ones > 0, colours)


def _guessed(
    positions: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    is_matched: np.ndarray,
    points: np.ndarray,
    pixels: np.ndarray,
) -> Seeds:
    """Those with no normal lie on the plane of the sparse points round them, if these have one, or else are round."""
    is_sure = np.vecdot(normals, normals) > 0
    is_flat, loose = is_sure.copy(), np.flatnonzero(~is_sure)
    normals[loose] = 0, 0, 1
    if len(points) >= _NEIGHBOURS:
        moved, normals[loose], deviations = fit_planes(positions[loose], points, _NEIGHBOURS)
        is_close = np.linalg.norm(moved - positions[loose], axis=1) < deviations[:, 1]
        is_flat[loose] = (is_close | ~is_matched[loose]) & (deviations[:, 0] < 0.3 * deviations[:, 1])
        positions[loose] = np.where(is_flat[loose, None], moved, positions[loose])
    gaps = KDTree(positions, balanced_tree=False).query(positions, 4, workers=-1)[0][:, 1:].mean(axis=1)
    spacing = gaps.clip(0.5 * pixels, 100 * pixels)
    return Seeds(positions, normals, spacing, np.where(is_flat, 0.15, 0.6) * spacing, is_sure, colours)


def _thinned(seeds: Seeds, cameras: Sequence[Camera]) -> Seeds:
    """Few and wide."""
    pixels = pixel_sizes(cameras, seeds.positions)
    spacing = pixels * np.clip(_BARE_RADIANS * max(camera.lens.focal for camera in cameras), 3, _BARE_PIXELS)
    wide = replace(
        seeds, spacing=np.maximum(spacing, seeds.spacing), thickness=np.maximum(0.2 * pixels, seeds.thickness)
    )
    return wide.take(one_per_cell(seeds.positions, spacing))


def start_gaussians(splats: Splats, cameras: Sequence[Camera]) -> Gaussians:
    """With a generous 3D filter, which each view will tighten to its own."""
    return upload_gaussians(splats, filters=1.5 * FILTER_PIXELS * pixel_sizes(cameras, splats.positions))
