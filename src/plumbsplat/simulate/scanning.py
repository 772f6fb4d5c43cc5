"""Sweeps of a LiDAR through a scene, and the files that its driver would leave."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from plumbsplat.capture.checks import is_rigid
from plumbsplat.errors import InputError
from plumbsplat.files import replacing
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.deskew import deskew
from plumbsplat.lidar.tum import LAYOUT
from plumbsplat.scene import Scene
from plumbsplat.simulate.lidars import Lidar

MOST_FRAMES = 100_000
_SHARED_METRES = 0.005
"""Beams that leave within this of one point are cast from it, which is many times faster."""
_HEADER = f"Simulated by plumbsplat: {LAYOUT}"


@dataclass(frozen=True, eq=False)
class Scan:
    """One sweep, without the beams that found nothing."""

    start: float
    points: np.ndarray
    """(N, 3) in metres, each in the sensor's frame at its own time, so a moving sensor's scan is skewed."""
    times: np.ndarray
    """(N,) seconds since `start`."""
    rings: np.ndarray


def scan(
    scene: Scene,
    lidar: Lidar,
    world_from_sensor: Trajectory | ArrayLike,
    start: float = 0.0,
    *,
    metres_per_unit: float = 1.0,
    noise: float = 0.0,
    seed: int | np.random.Generator = 0,
) -> Scan:
    """The sweep that begins at `start`, along a trajectory or from one (4, 4) pose, in the scene's frame and units.

    `noise` is the standard deviation added to ranges, in metres.
    """
    trajectory = world_from_sensor if isinstance(world_from_sensor, Trajectory) else _still(world_from_sensor, start)
    beams, far = lidar.beams(start), lidar.far / metres_per_unit
    rays = deskew(far * beams.directions, start + beams.times, trajectory, tolerance=_SHARED_METRES / metres_per_unit)
    ranges = metres_per_unit * scene.ranges(rays.origins.take(rays.origin_of, axis=0), rays.offsets, far=far)
    found = (ranges >= lidar.near) & (ranges < lidar.far)
    ranges = np.random.default_rng(seed).normal(ranges[found], noise)
    return Scan(start, ranges[:, None] * beams.directions[found], beams.times[found], beams.rings[found])


def sweep_starts(trajectory: Trajectory, lidar: Lidar, *, every: int = 1) -> np.ndarray:
    """The times of every n-th whole sweep that the trajectory has room for, and at least of the first."""
    if trajectory.times[0] < 0:
        raise InputError("the trajectory starts before time 0, and scans are named by their times; shift its times")
    return regular_times(trajectory.times[0], trajectory.times[-1] - lidar.period, every * lidar.period)


def regular_times(first: float, last: float, step: float) -> np.ndarray:
    """From `first` up to `last`, to the microsecond."""
    count = int(max(last - first + 1e-6, 0) / step) + 1
    if count > MOST_FRAMES:
        raise InputError(
            f"the trajectory's {last - first:,.0f} s would make {count:,} frames, and the limit is {MOST_FRAMES:,}; "
            "check that its times are in seconds, or split it"
        )
    return (first + step * np.arange(count)).round(6)


def time_name(seconds: float, suffix: str) -> str:
    return f"{seconds:017.6f}{suffix}"


def write_scans(
    folder: Path, scans: Iterable[Scan], trajectory: Trajectory, *, metres_per_unit: float = 1, overwrite: bool = False
) -> None:
    """As a capture's `lidar/` folder, in metres. `overwrite` replaces an earlier simulation, but never real scans."""
    from pypcd4 import Encoding, PointCloud  # slow to import

    poses = folder / "trajectory.txt"
    earlier = {path for path in folder.glob("*.pcd") if re.fullmatch(r"\d+\.\d{6}", path.stem)}
    if poses.exists() or any(folder.glob("*.pcd")):
        if not (poses.exists() and poses.read_bytes().startswith(f"# {_HEADER}".encode())):
            raise InputError(f"{folder} holds scans or a trajectory that `scan` did not write; choose another folder")
        if not overwrite:
            raise InputError(f"{folder} holds scans already; choose another folder, or give --overwrite")
    for path in earlier:
        path.unlink()
    trajectory = replace(trajectory, positions=metres_per_unit * trajectory.positions)
    with replacing(poses) as partial:
        table = np.column_stack([trajectory.times, trajectory.positions, trajectory.xyzw])
        np.savetxt(partial, table, fmt="%.9f", header=_HEADER)
    for one in scans:
        columns, types = [*one.points.T, one.times, one.rings], [*[np.float32] * 4, np.uint16]
        with replacing(folder / time_name(one.start, ".pcd")) as partial:
            PointCloud.from_points(columns, ("x", "y", "z", "time", "ring"), types).save(partial, Encoding.BINARY)


def _still(world_from_sensor: ArrayLike, time: float) -> Trajectory:
    pose = np.asarray(world_from_sensor, np.float64)
    if not is_rigid(pose):
        raise InputError("the LiDAR's pose is not a 4x4 rotation and translation; fix world_from_sensor")
    return Trajectory.of([time], [pose])
