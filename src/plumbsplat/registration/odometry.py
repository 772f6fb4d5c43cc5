"""A LiDAR's trajectory from its scans alone, or with a gyroscope.

KISS-ICP keeps the map and places each scan as a rigid whole. The path during the sweep is then bent until the returns
lie on the map's planes. Matching points alone would pull each scan's rings on the ground towards the last one's, which
shortens a slow walk, and a hand turns too unevenly for any steady motion to straighten a sweep.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.points import fit_planes, one_per_cell, random_subset
from plumbsplat.registration.bending import blend, moved
from plumbsplat.registration.gyro import Gyro
from plumbsplat.registration.patches import MIN_RANGE, TimedScan

_MIN_POINTS = 100  # in a scan that is worth registering
_MIN_FIT = 0.6  # the share of a scan's points that must lie on the map, in nine scans of ten
_FIRST_MAP_COVERAGE = 0.85  # a map of one scan is sparse, so that much of the usual share lies on it
_FIRST_STEP_VOXELS = 2  # how far the guesses of the first step reach; outdoors that is 20 m/s at 10 Hz
_MIN_FIT_GAIN = 0.02  # by which another guess must fit better
_VOXELS_PER_RANGE = 15  # so that a room gets finer voxels than a street
_VOXEL_LIMITS = 0.25, 1.0  # metres
_MOST_PROBES = 1500  # returns of a scan that are put on planes
_PLANE_NEIGHBOURS = 24
_MAX_THICKNESS = 0.3  # of a patch that counts as flat, against its width
_REACHES, _STEPS_PER_REACH = (1.0, 0.25), 3  # voxels within which a return counts as on a plane, round by round
_RANGE_NOISE = 0.05  # metres
_KNOT_SECONDS, _MOST_KNOTS = 0.05, 8  # a hand's turning is steady for about so long
_POSES_PER_KNOT = 5  # where a gyroscope knows the motion between knots
_ACCELERATIONS = np.repeat([10.0, 4.0], 3)  # radians and metres a second², by which the motion leaves the prediction
_WITH_GYRO = np.repeat([0.15, 1.0], 3)  # the shares of those that a gyroscope leaves
_STALE = 3.0  # the first knot may leave it this many times further, since the velocity is that of the last sweep
_END_ERROR = np.repeat([0.01, 0.02], 3)  # radians and metres: only its last returns showed where a sweep ended


class Odometry:
    """Follows a LiDAR from scan to scan, in the frame in which it started."""

    def __init__(self, gyro: Gyro | None = None) -> None:
        self._gyro = gyro
        self._times: list[float] = []
        self._poses = [np.eye(4)]
        self._velocity = np.zeros(6)  # a rotation vector in the sensor's axes and a shift in the world's, each second
        self._first: TimedScan | None = None
        self._fits: list[float] = []
        self.scan_times: list[float] = []
        """The middle of each sweep that was used."""

    @property
    def trajectory(self) -> Trajectory | None:
        """The path so far, or None if it is lost."""
        if not self._fits or not np.isfinite(self._poses).all() or np.quantile(self._fits, 0.1) < _MIN_FIT:
            return None
        return Trajectory.of(self._times, self._poses)

    def add(self, scan: TimedScan) -> None:
        """Place the next scan. One that is nearly empty or out of order is passed over."""
        scan = scan.take(np.flatnonzero(lengths(scan.points) > MIN_RANGE))
        if len(scan.points) < _MIN_POINTS or (self._times and scan.middle <= self._times[-1]):
            return
        self.scan_times.append(scan.middle)
        if not self._times:
            self._first = scan
            self._start(self._at_one_instant(scan))
            return
        scan, coverage = _one_per_voxel(scan, self._voxel / 2), 1.0
        if self._first is not None:  # only now is it known how fast the first sweep moved
            self._velocity = self._first_velocity(self._at_one_instant(scan))
            self._start(self._first)
            self._first, coverage = None, _FIRST_MAP_COVERAGE

        knots = _knots(self._times[-1], scan)
        steady, measured = self._predict(knots, self._velocity)
        predicted = self._likelier(steady, measured)
        path, fit = self._register(
            scan, predicted, knots, _ACCELERATIONS * (_WITH_GYRO if predicted is measured else 1)
        )
        self._fits.append(fit / coverage)
        if self._gyro and measured:
            self._gyro.learn(*map(_turn, (measured, steady, path)))
        off_course = np.linalg.solve(*(each.at([scan.middle])[0] for each in (predicted, path)))
        self._icp.adaptive_threshold.update_model_deviation(off_course)
        self._velocity = _velocity(path)
        self._extend(scan, path)

    def _start(self, scan: TimedScan) -> None:
        """Begin the path, and a map whose voxels suit the size of the place."""
        from kiss_icp.config import KISSConfig
        from kiss_icp.kiss_icp import KissICP

        config = KISSConfig()
        self._voxel = float(np.clip(np.quantile(lengths(scan.points), 0.9) / _VOXELS_PER_RANGE, *_VOXEL_LIMITS))
        config.mapping.voxel_size = self._voxel
        self._icp = KissICP(config)
        self._times, self._poses = [scan.times.min()], [np.eye(4)]
        self._extend(scan, self._likelier(*self._predict(_knots(self._times[0], scan), self._velocity)))

    def _at_one_instant(self, scan: TimedScan) -> TimedScan:
        """Take a sweep to be of its middle, and undo the turn within it if the gyroscope knows that."""
        path = self._likelier(*self._predict(_knots(scan.times.min(), scan), np.zeros(6)))
        middle = np.full(len(scan.times), scan.middle)
        return TimedScan(path.to_sensor(path.to_world(*scan), middle[:1]), middle)

    def _likelier(self, steady: Trajectory, measured: Trajectory | None) -> Trajectory:
        return measured if measured and self._gyro and self._gyro.is_trusted else steady

    def _extend(self, scan: TimedScan, path: Trajectory) -> None:
        self._times[-1:], self._poses[-1:] = path.times, path.at(path.times)
        self._icp.local_map.add_points(path.to_world(*_one_per_voxel(scan, self._voxel / 2)))
        self._icp.local_map.remove_far_away_points(path.positions[-1])
        self._map = KDTree(self._icp.local_map.point_cloud(), balanced_tree=False, compact_nodes=False)

    def _first_velocity(self, second: TimedScan) -> np.ndarray:
        """No velocity is known for the second scan, and a vehicle may be moving fast, so several are tried."""
        knots = np.array([self._times[-1], second.middle])
        best, best_fit = np.zeros(6), -np.inf
        for step in _FIRST_STEP_VOXELS * self._voxel * np.vstack([np.zeros(6), np.eye(6)[3:], -np.eye(6)[3:]]):
            predicted = self._likelier(*self._predict(knots, step / np.ptp(knots)))
            path, fit = self._register(second, predicted, knots, _ACCELERATIONS * 100)
            if fit > best_fit + _MIN_FIT_GAIN:
                best, best_fit = _velocity(path), fit
        return best

    def _predict(self, knots: np.ndarray, velocity: np.ndarray) -> tuple[Trajectory, Trajectory | None]:
        """Go on from the last pose at a steady velocity (6,), and also as the gyroscope turned, if that is known."""
        start, elapsed = Rotation.from_matrix(self._poses[-1][:3, :3]), (knots - knots[0])[:, None]
        turns = start * Rotation.from_rotvec(elapsed * velocity[:3])
        steady = Trajectory(knots, self._poses[-1][:3, 3] + elapsed * velocity[3:], turns.as_quat())
        fine = steady.subdivided(_POSES_PER_KNOT)
        measured = self._gyro.turns(fine.times) if self._gyro else None
        return steady, None if measured is None else Trajectory(
            fine.times, fine.positions, (start * measured).as_quat()
        )

    def _register(
        self, scan: TimedScan, predicted: Trajectory, knots: np.ndarray, accelerations: np.ndarray
    ) -> tuple[Trajectory, float]:
        """Correct a predicted path at its knots. Also return the share of the scan that then lies on the map."""
        probes = _one_per_voxel(scan, self._voxel)
        points, times = probes.take(random_subset(np.arange(len(probes.points)), _MOST_PROBES))
        places = predicted.at(knots)[:, :3, 3]
        motions = self._rigid_motions(predicted.to_world(points, times), predicted.at([scan.middle])[0], places)
        smoothness = _smoothness(knots, accelerations, is_joined=times.min() - knots[0] < (knots[1] - knots[0]) / 2)
        which, shares = blend(knots, times)
        weights = np.zeros((len(times), len(knots)))
        np.put_along_axis(weights, which, shares, axis=1)

        path = moved(predicted, knots, places, motions)
        placed = path.to_world(points, times)
        for reach in self._voxel * np.array(_REACHES):
            feet, normals, spreads = fit_planes(placed, self._map, _PLANE_NEIGHBOURS)
            on_map = (lengths(feet - placed) < reach) & (spreads[:, 2] < 2 * self._voxel)
            is_used = on_map & (spreads[:, 0] < _MAX_THICKNESS * spreads[:, 1])
            turning = np.cross(placed[:, None] - places, normals[:, None])
            jacobian = np.concatenate([turning, np.broadcast_to(normals[:, None], turning.shape)], axis=2)
            jacobian = (weights[..., None] * jacobian).reshape(len(times), -1)
            for _ in range(_STEPS_PER_REACH):
                gaps, strain = np.vecdot(placed - feet, normals), smoothness @ motions.ravel()
                weighted = jacobian.T * is_used / (_RANGE_NOISE**2 + gaps**2)  # Cauchy's loss, here and below
                held = smoothness.T / (1 + (strain / 3) ** 2)
                step = np.linalg.solve(weighted @ jacobian + held @ smoothness, weighted @ gaps + held @ strain)
                motions -= step.reshape(-1, 6)
                path = moved(predicted, knots, places, motions)
                placed = path.to_world(points, times)
        return path, float(on_map.mean())

    def _rigid_motions(self, placed: np.ndarray, pose: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Move returns (N, 3) that were seen from a pose onto the map, and say what that does to each knot (K, 6)."""
        sigma = self._icp.adaptive_threshold.get_threshold()
        found = self._icp.registration.align_points_to_map(
            (placed - pose[:3, 3]) @ pose[:3, :3], self._icp.local_map, pose, 3 * sigma, sigma
        )
        turn = Rotation.from_matrix(found[:3, :3] @ pose[:3, :3].T)
        shifts = turn.apply(places - pose[:3, 3]) + found[:3, 3] - places
        motions = np.hstack([np.broadcast_to(turn.as_rotvec(), shifts.shape), shifts])
        motions[0] = 0
        return motions


def _one_per_voxel(scan: TimedScan, size: float) -> TimedScan:
    return scan.take(one_per_cell(scan.points, np.full(1, size)))


def _knots(start: float, scan: TimedScan) -> np.ndarray:
    """Cut the time from the end of the last sweep to the end of this one."""
    end = scan.times.max()
    count = np.clip(round((end - start) / _KNOT_SECONDS), 1, _MOST_KNOTS) if end > scan.times.min() else 1
    return np.unique(np.linspace(start, end, count + 1))


def _smoothness(knots: np.ndarray, accelerations: np.ndarray, *, is_joined: bool) -> np.ndarray:
    """Return the matrix that takes the knots' motions to how unlikely they are, in standard deviations.

    The first knot is where the last sweep ended. It may move only if this sweep `is_joined` to that one.
    """
    count, seconds = len(knots), knots[1] - knots[0]
    bends = np.vstack([np.diff(np.eye(count), axis=0)[:1] / _STALE, np.diff(np.eye(count), 2, axis=0)])
    start = np.eye(6, 6 * count) / _END_ERROR[:, None] * (1 if is_joined else 1e4)
    return np.vstack([start, np.kron(bends, np.diag(1 / (accelerations * seconds**2)))])


def _turn(path: Trajectory) -> Rotation:
    return Rotation.from_quat(path.xyzw[0]).inv() * Rotation.from_quat(path.xyzw[-1])


def _velocity(path: Trajectory) -> np.ndarray:
    return np.append(_turn(path).as_rotvec(), path.positions[-1] - path.positions[0]) / np.ptp(path.times)
