"""Small planar patches, which stand for a scan's returns when scans are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.points import one_per_cell, random_subset

_MOST_RETURNS = 30_000  # of a scan that are looked at
MIN_RANGE = 0.5  # metres; nearer returns may be of the rig or of whoever carries it
_CELL_SHARE, _MIN_CELL = 0.025, 0.05  # of the range, and metres: thinned so, a patch spans several of a LiDAR's rings
_RETURNS_PER_PATCH = 20
_RETURNS_PER_SEED, _MOST_SEEDS = 6, 700
_MAX_THICKNESS = 0.25  # of a patch's width
_MIN_WIDTH = 0.25  # of its length: one ring alone shows no plane
_MIN_INCIDENCE = 0.05  # the cosine to the beam; noise along the beams makes any line look like a plane that holds them


class TimedScan(NamedTuple):
    """Points (N, 3), each in the sensor's frame at its own time, and those times in seconds: (N,), or (1,) for all."""

    points: np.ndarray
    times: np.ndarray

    @property
    def middle(self) -> float:
        return float(self.times.min() + self.times.max()) / 2

    def take(self, rows: np.ndarray) -> "TimedScan":
        """Select returns by their indices (R,). Each gets a time of its own."""
        return TimedScan(self.points[rows], np.broadcast_to(self.times, len(self.points))[rows])

    def thinned(self) -> "TimedScan":
        """Keep only what patches are made from, which is an even spread of the returns."""
        some = self.take(random_subset(np.flatnonzero(lengths(self.points) > MIN_RANGE), _MOST_RETURNS))
        points, times = some.take(one_per_cell(some.points, np.maximum(_CELL_SHARE * lengths(some.points), _MIN_CELL)))
        return TimedScan(points.astype(np.float32), times)


@dataclass(frozen=True, eq=False)
class Patches:
    """Patches in the order of their scans. Each is in the sensor's frame at the mean time of its returns."""

    scans: np.ndarray  # (P,) the number of each one's scan
    times: np.ndarray  # (P,)
    centres: np.ndarray  # (P, 3)
    normals: np.ndarray  # (P, 3) unit vectors on the sensor's side, so that the two faces of a wall never match
    radii: np.ndarray  # (P,) metres
    variances: np.ndarray  # (P,) of the centre along the normal, in m²

    @classmethod
    def of(cls, scans: Sequence[TimedScan], trajectory: Trajectory) -> Self:
        """Find the patches of `thinned` scans. The trajectory only has to be right within each sweep."""
        found = [_find_patches(number, scan, trajectory) for number, scan in enumerate(scans)]
        return cls(*(np.concatenate(column) for column in zip(*found, strict=True)))

    def __len__(self) -> int:
        return len(self.times)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def placed(self, trajectory: Trajectory) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres (P, 3) and the normals (P, 3) in the world."""
        poses = trajectory.at(self.times)
        rotations = poses[:, :3, :3]
        return _turned(rotations, self.centres) + poses[:, :3, 3], _turned(rotations, self.normals)


def _find_patches(number: int, scan: TimedScan, trajectory: Trajectory) -> tuple[np.ndarray, ...]:
    if len(scan.points) < _RETURNS_PER_PATCH:
        return np.zeros(0, int), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0), np.zeros(0)
    points = trajectory.to_world(scan.points, scan.times)
    count = min(len(points) // _RETURNS_PER_SEED, _MOST_SEEDS)
    seeds = np.random.default_rng(number).choice(len(points), count, replace=False)
    members = KDTree(points, balanced_tree=False).query(points[seeds], _RETURNS_PER_PATCH)[1]
    centres = points[members].mean(axis=1)
    offsets = points[members] - centres[:, None]
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / _RETURNS_PER_PATCH)
    thickness, width, length = np.sqrt(variances.clip(0)).T

    times = scan.times[0] + (scan.times - scan.times[0])[members].mean(axis=1)
    poses = trajectory.at(times)
    sensor_from_world = poses[:, :3, :3].mT
    centres, normals = _turned(sensor_from_world, centres - poses[:, :3, 3]), _turned(sensor_from_world, axes[..., 0])
    incidence = np.vecdot(centres, normals) / lengths(centres)
    normals *= -np.sign(incidence)[:, None]
    is_plane = (thickness < _MAX_THICKNESS * width) & (width > _MIN_WIDTH * length)
    kept = is_plane & (np.abs(incidence) > _MIN_INCIDENCE)
    columns = np.full(count, number), times, centres, normals, 2 * width, thickness**2 / _RETURNS_PER_PATCH
    return tuple(column[kept] for column in columns)


def _turned(rotations: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", rotations, vectors)
