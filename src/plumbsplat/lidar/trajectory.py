"""The sensor's pose at any time, from a TUM file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.lidar.lost import find_placeholders
from plumbsplat.lidar.times import epoch_unit
from plumbsplat.lidar.tum import LAYOUT, read_rows

SAME_INSTANT = 0.01  # seconds by which a file's name and the trajectory may write one instant differently
_MIN_DROPOUT = 0.5  # seconds; interpolation bridges a shorter run of missing poses
_STEADY_SHARE, _STEADY_SLACK = 0.7, 0.2  # the rate is steady if that share of the steps is this near the median step
_STILL_METRES, _STILL_RADIANS = 0.02, 0.01  # a sensor that moved less over a gap stood still
_FIRST_EPOCH = 1e8  # seconds; larger times count from 1970
_MIN_STEPS = 4  # fewer do not show a rate


@dataclass(frozen=True, eq=False)
class Trajectory:
    """World-from-sensor poses. Between two, and beyond the ends, the sensor moves and turns at a constant rate."""

    times: np.ndarray  # (T,) seconds, rising
    positions: np.ndarray  # (T, 3)
    xyzw: np.ndarray  # (T, 4) quaternions
    lost_times: np.ndarray = field(default_factory=lambda: np.empty(0))  # (L,) seconds at which tracking was lost

    @classmethod
    def of(cls, times: ArrayLike, poses: ArrayLike) -> Self:
        """Make a trajectory from rising times (T,) in seconds and world-from-sensor poses (T, 4, 4)."""
        poses = np.asarray(poses)
        return cls(np.asarray(times, np.float64), poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat())

    def mounted(self, sensor_from_other: np.ndarray) -> Self:
        """Return the trajectory of another sensor, which is fixed to this one at a pose (4, 4)."""
        return replace(self.of(self.times, self.at(self.times) @ sensor_from_other), lost_times=self.lost_times)

    def subdivided(self, parts: int) -> Self:
        """Return the same motion, with each step between two poses cut into so many, unless tracking was lost in it."""
        if parts < 2:
            return self
        count = len(self.times)
        times = np.interp(np.arange(parts * (count - 1) + 1) / parts, np.arange(count), self.times)
        steps, lost_steps = np.searchsorted(self.times, times), np.searchsorted(self.times, self.lost_times)
        times = times[np.isin(times, self.times) | ~np.isin(steps, lost_steps)]
        return replace(self.of(times, self.at(times)), lost_times=self.lost_times)

    def is_lost(self, time: float) -> bool:
        """Tell whether tracking was lost between the poses on either side of a time, so that `at` would only guess."""
        after = int(np.searchsorted(self.times, time))
        start = self.times[after - 1] if after else -np.inf
        end = self.times[after] if after < len(self.times) else np.inf
        if min(time - start, end - time) <= SAME_INSTANT:
            return False
        return bool(np.any((start < self.lost_times) & (self.lost_times < end)))

    def at(self, times: ArrayLike) -> np.ndarray:
        """Interpolate the world-from-sensor poses (N, 4, 4) at times (N,) in seconds."""
        times = np.asarray(times, np.float64)
        last = len(self.times) - 1
        steps = np.clip(np.searchsorted(self.times, times) - 1, 0, max(0, last - 1))
        before, step_of = np.unique(steps, return_inverse=True)
        after = np.minimum(before + 1, last)
        durations = self.times[after] - self.times[before] if last else np.ones(1)
        fractions = ((times - self.times[steps]) / durations[step_of])[:, None]
        starts = Rotation.from_quat(self.xyzw[before])
        turns = (starts.inv() * Rotation.from_quat(self.xyzw[after])).as_rotvec()
        moves = self.positions[after] - self.positions[before]

        poses = np.zeros((len(times), 4, 4))
        poses[:, :3, :3] = starts.as_matrix()[step_of] @ Rotation.from_rotvec(turns[step_of] * fractions).as_matrix()
        poses[:, :3, 3] = self.positions[steps] + moves[step_of] * fractions
        poses[:, 3, 3] = 1
        return poses

    def to_world(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Move points (N, 3) from the sensor's frame at their times, (N,) or (1,), into the world."""
        poses = self.at(times)
        return np.vecdot(poses[:, :3, :3], points[:, None]) + poses[:, :3, 3]

    def to_sensor(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Undo `to_world`."""
        poses = self.at(times)
        return np.vecdot(poses[:, :3, :3].mT, (points - poses[:, :3, 3])[:, None])


def read_trajectory(path: str | Path) -> Trajectory:
    """Read lines of `timestamp tx ty tz qx qy qz qw`, in any order, or of the columns that a header names.

    Rows that mark lost tracking give no pose. Their times, and those of dropouts, are kept in `lost_times`.
    """
    times, poses = read_pose_rows(path)
    is_kept = np.isfinite(poses).all(axis=1)
    is_kept[is_kept] = ~find_placeholders(times[is_kept], poses[is_kept])[0]
    return Trajectory(times[is_kept], poses[is_kept, :3], poses[is_kept, 3:], times[~is_kept])


def read_pose_rows(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a trajectory file's rising times (T,) in seconds, and its poses (T, 7) as x y z qx qy qz qw.

    A pose is NaN where the file gives an invalid one, and in the middle of each dropout.
    """
    poses: dict[float, list[float]] = {}
    lost: list[float] = []
    try:
        with Path(path).open(encoding="utf-8-sig") as lines:
            for number, (time, *pose) in read_rows(lines):
                if not (np.isfinite([time, *pose]).all() and any(pose[3:])):
                    lost.append(time)
                elif poses.setdefault(time, pose) != pose:
                    raise ValueError(f"line {number}: a second pose for the time {time}")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise InputError(f"{path}, {error}; correct or remove that line") from error
    if not poses:
        cause = "every pose in it is NaN or zero" if lost else "it holds no poses"
        raise InputError(f"{path}: {cause}; write one a line, as {LAYOUT}")

    table = np.array([[time, *poses[time]] for time in sorted(poses)])
    unit = epoch_unit(table[-1, 0])
    times, rows = unit * table[:, 0], table[:, 1:]
    lost_times = np.concatenate([unit * np.array(lost), _dropouts(Trajectory(times, rows[:, :3], rows[:, 3:]))])
    if times[-1] > _FIRST_EPOCH:  # a row that is all zeros has no time either
        lost_times = lost_times[lost_times > 0]
    lost_times = np.setdiff1d(lost_times[np.isfinite(lost_times)], times)
    places = np.searchsorted(times, lost_times)
    return np.insert(times, places, lost_times), np.insert(rows, places, np.nan, axis=0)


def write_trajectory(path: Path, trajectory: Trajectory, *, title: str = "") -> None:
    """Write the poses as TUM lines. Each time at which tracking was lost gets a line of NaN."""
    table = np.column_stack([trajectory.times, trajectory.positions, trajectory.xyzw])
    lost = np.pad(trajectory.lost_times[:, None], ((0, 0), (0, 7)), constant_values=np.nan)
    table = np.insert(table, np.searchsorted(trajectory.times, trajectory.lost_times), lost, axis=0)
    np.savetxt(path, table, "%.9f", header=f"{title}\n{LAYOUT}".strip())


def _dropouts(trajectory: Trajectory) -> np.ndarray:
    """Return the middles (D,) of the gaps in an otherwise steady rate of poses, over which the sensor moved."""
    steps = np.diff(trajectory.times)
    if len(steps) < _MIN_STEPS:
        return np.empty(0)
    usual = np.median(steps)
    if np.mean(np.abs(steps - usual) <= _STEADY_SLACK * usual) < _STEADY_SHARE:
        return np.empty(0)
    gaps = np.flatnonzero(steps > max(_MIN_DROPOUT, 1.5 * usual))
    if not len(gaps):
        return np.empty(0)
    moves = np.linalg.norm(trajectory.positions[gaps + 1] - trajectory.positions[gaps], axis=1)
    turns = Rotation.from_quat(trajectory.xyzw[gaps]).inv() * Rotation.from_quat(trajectory.xyzw[gaps + 1])
    gaps = gaps[(moves > _STILL_METRES) | (turns.magnitude() > _STILL_RADIANS)]
    return trajectory.times[gaps] + steps[gaps] / 2
