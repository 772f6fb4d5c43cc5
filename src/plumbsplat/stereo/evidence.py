"""The points that planes are looked for among: the laser's, the sparse ones and stereo's own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar import Scans
from plumbsplat.lidar.scans import thinned
from plumbsplat.points import Rows, random_subset
from plumbsplat.stereo.cells import Cells
from plumbsplat.stereo.patch_match import Matches

RELIEF = 0.005
"""A wall's own unevenness, as a share of the usual range."""
_SPARSE_NOISE, _MOST_NOISE = 0.004, 0.05
"""As shares of the range: a sparse point's error, and the most of any match that counts as a point."""
_ACROSS = 0.35
"""A point's error across its ray, as a share of that along it."""


@dataclass(frozen=True, eq=False)
class Observations(Rows):
    """Points (N, 3) on surfaces, the `eyes` (N, 3) that saw them, and their `noise` (N,) as a standard deviation."""

    points: np.ndarray
    eyes: np.ndarray
    noise: np.ndarray
    is_ray: np.ndarray
    """(N,): whether the way from the eye is known to be clear. Otherwise the eye is only the nearest camera."""

    @cached_property
    def ranges(self) -> np.ndarray:
        return np.linalg.norm(self.points - self.eyes, axis=1)

    def seen_near(self, positions: np.ndarray, most: int) -> "Observations":
        """At most so many of the points that were seen from about these positions (V, 3)."""
        return self.take(random_subset(np.flatnonzero(KDTree(positions).query(self.eyes)[0] <= 2 * self.ranges), most))

    def heights(self, planes: np.ndarray) -> np.ndarray:
        """(..., N): how many deviations each point lies in front of planes (..., 4), or 99 if its eye is behind."""
        points, eyes = (
            (planes[..., :3] @ each.T + planes[..., 3:]).astype(np.float32) for each in (self.points, self.eyes)
        )
        cosines = (eyes - points) / (self.ranges.astype(np.float32) + 1e-30)
        noise = self.noise.astype(np.float32) * np.sqrt(_ACROSS**2 + cosines * cosines)
        return np.where(eyes > 6 * noise, points / noise, 99)


def from_points(points: np.ndarray, positions: np.ndarray, noise: float = 0.0) -> Observations:
    """Points (N, 3) that cameras at some of the `positions` (V, 3) saw."""
    ranges, nearest = KDTree(positions).query(points)
    deviations = np.full(len(points), noise) if noise else _SPARSE_NOISE * ranges + 1e-12
    return Observations(points, positions[nearest], deviations, np.zeros(len(points), bool))


def from_scans(scans: Scans | None, positions: np.ndarray, most: int, rng: np.random.Generator) -> Observations:
    """At most so many returns. Cameras at `positions` (V, 3) stand in for origins that are not known."""
    if not scans:
        return from_points(np.zeros((0, 3)), positions)
    sweeps = thinned(scans.sweeps, most=most, rng=rng)
    points = np.concatenate([sweep.points for sweep in sweeps])
    if not scans.has_origins:
        return from_points(points, positions, scans.noise)
    eyes = np.concatenate([sweep.origins[sweep.origin_of] for sweep in sweeps])
    return Observations(points, eyes, np.full(len(points), scans.noise), np.ones(len(points), bool))


def with_matches(known: Observations, cells: Cells, matches: Matches) -> Observations:
    """With the matches that are precise enough, and with room for `RELIEF` in every point's noise."""
    is_precise = matches.is_near & (matches.noise < _MOST_NOISE * matches.ranges)
    evidence = Observations.joined([known, _along(cells, matches.ranges, matches.noise).take(is_precise)])
    return replace(
        evidence, noise=np.hypot(evidence.noise, RELIEF * np.median(evidence.ranges) if is_precise.any() else 0)
    )


def clearances(cells: Cells, matches: Matches) -> Observations:
    """Matches that are too far to measure still show that their rays are clear for a long way. No plane passes them."""
    is_vague = (matches.is_near | matches.is_far) & (matches.noise >= _MOST_NOISE * matches.ranges)
    least = matches.ranges / (1 + 3 * matches.noise / matches.ranges)
    return _along(cells, least, 1e-6 * least).take(is_vague)


def _along(cells: Cells, ranges: np.ndarray, noise: np.ndarray) -> Observations:
    return Observations(
        cells.origins + ranges[:, None] * cells.directions, cells.origins, noise, np.ones(len(cells), bool)
    )
