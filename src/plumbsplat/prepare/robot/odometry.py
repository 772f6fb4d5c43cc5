"""Poses from an odometry topic, or from the scans themselves through KISS-ICP."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.extras import require
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.points import fit_planes
from plumbsplat.prepare.robot.recording import Message, Recording, Stream
from plumbsplat.prepare.robot.scans import load_scan
from plumbsplat.progress import Reporter

_NEAREST = 0.5  # metres; nearer returns may be of the robot itself
_NEIGHBOURS = 24
_RANGE_NOISE = 0.05  # metres
_LEAST_FIT = 0.6  # the share of a scan's points on the map, in nine scans of ten


def topic_poses(messages: Iterable[Message], name: str) -> tuple[Trajectory, str]:
    """A topic's trajectory, and the frame that it says it is of, if any. Of two poses for one time the last holds."""
    rows, frames = {}, set()
    for message in messages:
        child, rows[message.time] = message.load()
        frames.add((message.frame, child))
    if len(frames) > 1:
        raise InputError(f"{name} mixes the poses of different frames; record one pair of frames in a topic")
    table = np.array([[time, *rows[time]] for time in sorted(rows)])
    table = table[np.isfinite(table).all(axis=1) & (np.abs(lengths(table[:, 4:]) - 1) < 0.02)]  # before it has a fix
    if len(table) < 2:
        raise InputError(f"{name} holds under two poses with their own stamps and a rotation; give other --poses")
    return Trajectory(table[:, 0], table[:, 1:4], table[:, 4:]), frames.pop()[1]


def scan_poses(recording: Recording, lidar: Stream, *, is_raw: bool, report: Reporter) -> Trajectory:
    """The LiDAR's poses at the middle of each sweep, where a wrong guess of its speed matters least."""
    require("kiss_icp", extra="robot", to="find poses from the scans")
    icp, total = None, recording.count([lidar])
    times: list[float] = []
    poses: list[np.ndarray] = []
    with report.task("Registering scans with KISS-ICP") as advance:
        for done, message in enumerate(recording.messages([lidar]), 1):
            points, instants = load_scan(message, is_raw=is_raw)
            middle = (instants.min() + instants.max()) / 2
            if len(points) < 100 or (times and middle <= times[-1]):
                continue
            icp = icp or _start(points)
            if len(poses) > 1:
                motion = Trajectory.of(times[-2:], poses[-2:])
                icp.last_delta = np.linalg.solve(poses[-1], motion.at([middle])[0])
                points = _straightened(points, instants, middle, motion)
            icp.register_frame(points, np.array([]))
            times.append(middle)
            poses.append(icp.last_pose)
            advance(done / total)
    fits = icp.registration.fits if icp else []
    if not fits or not np.isfinite(poses).all() or np.quantile(fits, 0.1) < _LEAST_FIT:
        raise InputError(
            f"{lidar.name}: KISS-ICP lost its way, as it does if scans are few, far apart or turn fast; "
            "give --poses from a LiDAR-inertial odometry"
        )
    return Trajectory.of(times, poses)


def _start(points: np.ndarray) -> Any:
    """Voxels suit the size of the place, as the first scan shows it."""
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.deskew, config.data.min_range = False, _NEAREST
    config.mapping.voxel_size = float(np.clip(np.quantile(lengths(points), 0.9) / 15, 0.25, 1))
    icp = KissICP(config)
    icp.registration = _OntoPlanes(icp.registration, config.mapping.voxel_size)
    return icp


def _straightened(points: np.ndarray, instants: np.ndarray, middle: float, motion: Trajectory) -> np.ndarray:
    """The points as the sensor would have seen them at `middle`. Poses are shared for a millisecond."""
    delays, delay_of = np.unique((instants - middle).round(3), return_inverse=True)
    poses = (np.linalg.inv(motion.at([middle])[0]) @ motion.at(middle + delays))[delay_of]
    return (poses[:, :3, :3] @ points[..., None])[..., 0] + poses[:, :3, 3]


class _OntoPlanes:
    """KISS-ICP's registration, and then a few steps onto the map's planes.

    Matching points alone pulls each scan's rings on the ground towards the last one's, which shortens a slow walk.
    """

    def __init__(self, registration: Any, voxel: float) -> None:
        self._registration, self._voxel = registration, voxel
        self.fits: list[float] = []
        """For each scan, the share of its points that lie on the map."""

    def align_points_to_map(self, points: np.ndarray, voxel_map: Any, **options: Any) -> np.ndarray:
        pose = np.array(self._registration.align_points_to_map(points, voxel_map, **options))
        known = voxel_map.point_cloud()
        if len(known) < _NEIGHBOURS or not len(points):
            return pose
        placed = points @ pose[:3, :3].T + pose[:3, 3]
        feet, normals, spreads = fit_planes(placed, known, _NEIGHBOURS)
        on = (lengths(feet - placed) < self._voxel / 4) & (spreads[:, 2] < 2 * self._voxel)
        self.fits.append(float(on.mean()))
        flat = on & (spreads[:, 0] < 0.3 * spreads[:, 1])
        points, feet, normals = points[flat], feet[flat], normals[flat]
        for _ in range(3):
            arms = points @ pose[:3, :3].T
            misses = np.vecdot(feet - arms - pose[:3, 3], normals)
            rows = np.hstack([np.cross(arms, normals), normals])
            weighted = rows.T / (1 + (misses / _RANGE_NOISE) ** 2)
            step = np.linalg.solve(weighted @ rows + np.eye(6), weighted @ misses)  # stays put where planes say nothing
            pose[:3, :3], pose[:3, 3] = (
                Rotation.from_rotvec(step[:3]).as_matrix() @ pose[:3, :3],
                pose[:3, 3] + step[3:],
            )
        return pose
