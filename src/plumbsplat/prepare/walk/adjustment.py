"""Refining a calibration by bundle adjustment, with the cameras held to the LiDAR's path and the points to its scans.

Every photo's pose follows from the trajectory and the calibration, and every point from its rays, so the only unknowns
are the calibration's few dozen numbers.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.prepare.walk.rig import CameraRig, Pictures
from plumbsplat.registration.patches import Patches
from plumbsplat.sensors import Equirectangular, Lens
from plumbsplat.sensors.twists import motions

# The unknowns are the clock's offset and drift and the readout, and for each camera a twist and four changes of its
# lens as shares of its focal length. These are how far each is expected to be from where it starts.
_SHARED_PRIORS = np.array([0.1, 1e-3, 0.03])
_CAMERA_PRIORS = np.repeat([0.1, 1.0, 0.02], [3, 3, 4])
_NUDGE = 1e-4  # of a prior, for a finite difference
_SLACKS = (0.3, 0.1, 0.03, 0.01, 0.0, 0.0)  # metres by which a point may be off its plane, round by round
_PLANE_ERROR = 0.01  # metres
_MIN_RAY_ERROR = 1e-4  # radians
_OUTLYING = 2.5  # standard deviations, beyond which a residual soon loses its weight
_MAX_POINT_ERROR = 0.1  # of its range, for a point that is worth keeping
_STRETCHES = 12  # of the walk, whose errors are taken to be independent


class Deviations(NamedTuple):
    """Standard deviations: of the clock's offset, and of the least certain mounting's place and attitude."""

    seconds: float
    metres: float
    degrees: float


@dataclass(frozen=True, eq=False)
class Adjusted:
    """A calibration, how sure it is, the photos' points (N, 3) in the world, and the rays' median error in degrees."""

    rig: CameraRig
    deviations: Deviations
    points: np.ndarray
    ray_error: float


class _Weights(NamedTuple):
    """What is held during one step. All weights are inverse standard deviations."""

    rays: np.ndarray  # (N,) by the radian
    ranges: np.ndarray  # (N,) metres
    planes: np.ndarray  # (M,) by the metre, and 0 for a point that is on no scanned surface
    centres: np.ndarray  # (M, 3)
    normals: np.ndarray  # (M, 3)


def adjust(rig: CameraRig, pictures: Pictures, trajectory: Trajectory, patches: Patches, *, is_known: bool) -> Adjusted:
    """Refine a first calibration. If the rig `is_known`, only its clock is."""
    problem = _Problem(rig, pictures, trajectory, patches)
    priors = np.concatenate([_SHARED_PRIORS, np.tile(_CAMERA_PRIORS, len(rig.lenses))])
    nudges = np.diag(priors)[: 2 if is_known else None]
    x = np.zeros(len(nudges))  # in units of the priors
    for slack in _SLACKS:
        weights, _, _ = problem.weigh(x @ nudges, slack)
        residuals = problem.residuals(x @ nudges, weights)
        jacobian = np.array([problem.residuals(x @ nudges + _NUDGE * each, weights) - residuals for each in nudges])
        jacobian /= _NUDGE
        covariance = np.linalg.inv(jacobian @ jacobian.T + np.eye(len(x)))
        x -= covariance @ (jacobian @ residuals + x)

    # The trajectory's errors are shared by many rays, so the scatter between stretches of the walk is counted too.
    pulls = np.array([np.bincount(problem.stretches, row * residuals, _STRETCHES) for row in jacobian])
    shifts = covariance @ (pulls - pulls.mean(axis=1, keepdims=True))
    variances = (covariance.diagonal() + np.sum(shifts**2, axis=1)) @ nudges**2
    turn, shift = np.sqrt(variances[3:].reshape(len(rig.lenses), -1)[:, :6].reshape(-1, 2, 3).sum(axis=2).max(axis=0))
    _, points, ray_error = problem.weigh(x @ nudges, 0.0)
    deviations = Deviations(float(np.sqrt(variances[0])), float(shift), float(np.degrees(turn)))
    return Adjusted(problem.rig(x @ nudges), deviations, points, float(np.degrees(ray_error)))


class _Problem:
    """The residuals of rays and planes, as a function of the changes (3 + 10 C,) to a first calibration."""

    def __init__(self, rig: CameraRig, pictures: Pictures, trajectory: Trajectory, patches: Patches) -> None:
        self._start = rig
        sightings, times = pictures.sightings, rig.clock.on_lidar(pictures.times)[pictures.sightings.photos]
        is_used = (trajectory.times[0] <= times) & (times <= trajectory.times[-1])
        is_used &= np.bincount(sightings.points, is_used)[sightings.points] > 1
        _, self._firsts, self._point_of = np.unique(sightings.points[is_used], return_index=True, return_inverse=True)
        self._pixels, photos = sightings.pixels[is_used], sightings.photos[is_used]
        self._cameras = pictures.cameras[photos]
        self._rows = self._pixels[:, 1] / np.array([lens.height for lens in rig.lenses])[self._cameras] - 0.5
        # Times and places are measured from the middle of the walk, or a finite difference would be lost in rounding.
        self._times, self._origin = pictures.times[photos] - rig.clock.middle, trajectory.positions.mean(axis=0)
        trajectory = replace(trajectory, positions=trajectory.positions - self._origin)
        self._trajectory = replace(trajectory, times=trajectory.times - (rig.clock.middle + rig.clock.offset))
        self._centres, self._normals = patches.placed(trajectory)
        self._radii, self._tree = patches.radii, KDTree(self._centres)
        ranks = np.argsort(np.argsort(self._times[self._firsts]))
        stretches = ranks * _STRETCHES // len(ranks)
        self.stretches = np.append(stretches[self._point_of].repeat(3), stretches)
        """The stretch of the walk that each residual is of."""

    def rig(self, changes: np.ndarray) -> CameraRig:
        """Apply the changes."""
        start, (delay, drift, readout), own = self._start, changes[:3], changes[3:].reshape(len(self._start.lenses), -1)
        return CameraRig(
            replace(start.clock, offset=start.clock.offset + delay, drift=start.clock.drift + drift),
            start.mountings @ motions(own[:, :6]),
            [_changed(lens, shares) for lens, shares in zip(start.lenses, own[:, 6:], strict=True)],
            start.readout + readout,
        )

    def residuals(self, changes: np.ndarray, weights: _Weights) -> np.ndarray:
        """Return three for each ray and then one for each point, in standard deviations."""
        origins, directions = self._rays(changes)
        points, _ = self._triangulate(origins, directions, weights)
        misses = weights.rays[:, None] * _misses(points[self._point_of] - origins, directions)
        return np.append(misses, weights.planes * np.vecdot(points - weights.centres, weights.normals))

    def weigh(self, changes: np.ndarray, slack: float) -> tuple[_Weights, np.ndarray, float]:
        """Choose robust weights, and each point's plane. Also return the good points, and the rays' median error."""
        origins, directions = self._rays(changes)
        count, ones = len(self._firsts), np.ones(len(origins))
        weights = _Weights(ones, ones, np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3)))
        for _ in range(3):
            points, _ = self._triangulate(origins, directions, weights)
            offsets = points[self._point_of] - origins
            errors = np.where(np.vecdot(offsets, directions) > 0, lengths(_misses(offsets, directions)), 1.0)
            usual = max(float(np.median(errors)), _MIN_RAY_ERROR)
            weights = weights._replace(rays=_robust(errors, usual), ranges=lengths(offsets).clip(0.1))
        points, covariances = self._triangulate(origins, directions, weights)

        nearest = self._tree.query(points)[1]
        centres, normals = self._centres[nearest], self._normals[nearest]
        gaps = np.vecdot(points - centres, normals)
        own_error = np.hypot(_PLANE_ERROR, slack)
        deviations = np.sqrt(own_error**2 + np.einsum("ni,nij,nj->n", normals, covariances, normals))
        is_on = lengths(points - centres - gaps[:, None] * normals) < self._radii[nearest]
        is_on &= np.vecdot(directions[self._firsts], normals) < 0
        planes = is_on * _robust(gaps / deviations, 1.0) / own_error
        is_sure = np.sqrt(np.trace(covariances, axis1=1, axis2=2)) < _MAX_POINT_ERROR * weights.ranges[self._firsts]
        return weights._replace(planes=planes, centres=centres, normals=normals), points[is_sure] + self._origin, usual

    def _rays(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sighting's origin (N, 3) and direction (N, 3), at the time at which its row was read."""
        rig = self.rig(changes)
        directions = np.empty((len(self._pixels), 3))
        for camera, (lens, mounting) in enumerate(zip(rig.lenses, rig.mountings, strict=True)):
            own = self._cameras == camera
            directions[own] = lens.unproject(self._pixels[own])[0] @ mounting[:3, :3].T
        poses = self._trajectory.at(changes[0] + (1 + rig.clock.drift) * self._times + rig.readout * self._rows)
        origins = poses[:, :3, 3] + np.vecdot(poses[:, :3, :3], rig.mountings[self._cameras, None, :3, 3])
        return origins, np.vecdot(poses[:, :3, :3], directions[:, None])

    def _triangulate(
        self, origins: np.ndarray, directions: np.ndarray, weights: _Weights
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the points (M, 3) that are nearest their rays and their planes, and their covariances (M, 3, 3)."""
        across = np.eye(3) - directions[:, :, None] * directions[:, None]
        across *= ((weights.rays / weights.ranges) ** 2)[:, None, None]
        normals = weights.planes[:, None] * weights.normals
        along = normals[:, :, None] * normals[:, None]
        covariances = np.linalg.inv(np.add.reduceat(across, self._firsts) + along + 1e-9 * np.eye(3))
        pulls = np.add.reduceat(np.vecdot(across, origins[:, None]), self._firsts)
        return np.vecdot(covariances, (pulls + np.vecdot(along, weights.centres[:, None]))[:, None]), covariances


def _misses(offsets: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return by how much rays (N, 3) miss the points at `offsets` (N, 3), as vectors whose lengths are the sines."""
    return np.cross(directions, offsets) / lengths(offsets).clip(1e-9)[:, None]


def _robust(errors: np.ndarray, deviation: float) -> np.ndarray:
    """Return the factors that turn errors into residuals under Geman and McClure's loss."""
    return 1 / (1 + (errors / (_OUTLYING * deviation)) ** 2) / deviation


def _changed(lens: Lens, shares: np.ndarray) -> Lens:
    if isinstance(lens, Equirectangular):
        return lens
    fx, fy, cx, cy = (np.array([lens.fx, lens.fy, lens.cx, lens.cy]) + lens.fx * shares).tolist()
    return replace(lens, fx=fx, fy=fy, cx=cx, cy=cy)
