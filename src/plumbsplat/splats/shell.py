"""The sky as a shell of opaque Gaussians round a scene, for files that can hold nothing else.

No format has a place to say which Gaussians are sky, and editors reorder them. So a shell is known by its shape: equal
opaque Gaussians on one sphere, far outside all the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from plumbsplat.splats.gaussians import SH_DC, Splats, turning_z_to

FEWEST = 50
"""A shell has at least so many Gaussians."""
_SCENE_RADII = 20  # in median radii: far enough to show little parallax, and near enough for viewers' far planes
_CLEARANCE = 1.25  # times the distance of the scene's farthest Gaussian
_WIDTH = 0.8  # of the spacing, which lets under 1% of the light through between them
_THICKNESS = 0.05  # of the width
_OPACITY_LOGIT = 6.0
_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5


@dataclass(frozen=True, eq=False)
class Shell:
    """Colours (N, 3) in unit directions (N, 3) that are spread evenly."""

    directions: np.ndarray
    colours: np.ndarray

    @classmethod
    def sampling(cls, colours_in: Callable[[np.ndarray], np.ndarray], count: int) -> Self:
        """Make one of `count` Gaussians. Each takes the mean colour of the sky that it stands for."""
        directions = even_directions(count)
        return cls(directions, np.mean([colours_in(directions + 0.4 * _spacing(count) * to) for to in _TETRAHEDRON], 0))

    def colours_in(self, directions: np.ndarray) -> np.ndarray:
        """Interpolate the colours (..., 3) in unit directions (..., 3)."""
        from scipy.spatial import KDTree  # slow to import

        distances, nearest = KDTree(self.directions).query(directions, 5, workers=-1)
        weights = 1 / (distances[..., :-1] + 1e-9) - 1 / (distances[..., -1:] + 2e-9)
        return np.einsum("...k,...kc->...c", weights, self.colours[nearest[..., :-1]]) / weights.sum(-1, keepdims=True)


def even_directions(count: int) -> np.ndarray:
    """Return unit directions (count, 3) on a Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    z, turns = 1 - 2 * steps / count, np.pi * (3 - 5**0.5) * steps
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turns), np.sqrt(1 - z * z) * np.sin(turns), z])


def with_shell(splats: Splats, shell: Shell | None) -> Splats:
    """Return the Gaussians followed by those of the shell, if there is one."""
    if shell is None:
        return splats
    centre, distances = _about_median(splats.positions)
    typical = max(np.median(distances), np.exp(np.median(splats.log_scales)))
    radius, count = max(_SCENE_RADII * typical, _CLEARANCE * distances.max()), len(shell.directions)
    sky = Splats(
        positions=centre + radius * shell.directions,
        log_scales=np.tile(np.log(radius * _WIDTH * _spacing(count) * np.array([1, 1, _THICKNESS])), (count, 1)),
        wxyz=turning_z_to(shell.directions),
        opacity_logits=np.full(count, _OPACITY_LOGIT),
        harmonics=(shell.colours[:, None] - 0.5) / SH_DC,
        origin=splats.origin,
    )
    return Splats.joined([splats, sky])


def split_shell(splats: Splats) -> tuple[Splats, Shell | None]:
    """Undo `with_shell`, even if the Gaussians have since been moved together, reordered or compressed."""
    if len(splats) <= FEWEST:
        return splats, None
    farthest = _about_median(splats.positions)[1].argmax()
    is_alike = (np.abs(splats.log_scales - splats.log_scales[farthest]) < 0.1).all(axis=1)
    is_sky = is_alike & (splats.opacity_logits > _OPACITY_LOGIT / 2)
    if not FEWEST <= is_sky.sum() < len(splats):
        return splats, None
    centre, distances = _about_median(splats.positions[~is_sky])
    is_sky &= np.linalg.norm(splats.positions - centre, axis=1) > distances.max()
    if is_sky.sum() < FEWEST:
        return splats, None
    offsets = _about_fitted_sphere(splats.positions[is_sky] - centre)
    radii = np.linalg.norm(offsets, axis=1, keepdims=True)
    if np.ptp(radii) > 0.02 * radii.min() or radii.min() <= _SCENE_RADII / 2 * np.median(distances):
        return splats, None
    return splats.take(~is_sky), Shell(offsets / radii, (SH_DC * splats.harmonics[is_sky, 0] + 0.5).clip(0))


def _spacing(count: int) -> float:
    return (4 * np.pi / count) ** 0.5


def _about_median(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median (3,) of a sample of the points (N, 3), and their distances (N,) from it."""
    centre = np.median(positions[:: len(positions) // 4096 + 1], axis=0).astype(np.float64)
    return centre, np.linalg.norm(positions - centre, axis=1)


def _about_fitted_sphere(points: np.ndarray) -> np.ndarray:
    """Return the points (N, 3) as offsets from the centre of the sphere that fits them best."""
    terms = np.column_stack([2 * points, np.ones(len(points))])
    return points - np.linalg.lstsq(terms, np.vecdot(points, points))[0][:3]
