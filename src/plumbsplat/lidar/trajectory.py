"""The sensor's pose at any time, from a TUM file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.lidar.times import epoch_unit
from plumbsplat.lidar.tum import LAYOUT, read_rows


@dataclass(frozen=True, eq=False)
class Trajectory:
    """World-from-sensor poses. Between two, and beyond the ends, the sensor moves and turns at a constant rate."""

    times: np.ndarray  # (T,) seconds, rising
    positions: np.ndarray  # (T, 3)
    xyzw: np.ndarray  # (T, 4) quaternions

    @classmethod
    def of(cls, times: ArrayLike, poses: ArrayLike) -> Self:
        """From times (T,) and world from sensor (T, 4, 4)."""
        poses = np.asarray(poses)
        return cls(np.asarray(times, np.float64), poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat())

    def mounted(self, sensor_from_other: np.ndarray) -> Self:
        """The trajectory of another sensor, which is fixed to this one at a pose (4, 4)."""
        return self.of(self.times, self.at(self.times) @ sensor_from_other)

    def at(self, times: ArrayLike) -> np.ndarray:
        """World from sensor (N, 4, 4) at times (N,)."""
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


def read_trajectory(path: str | Path) -> Trajectory:
    """Read lines of `timestamp tx ty tz qx qy qz qw`, in any order, or of the columns that a header names."""
    poses: dict[float, list[float]] = {}
    try:
        with Path(path).open(encoding="utf-8-sig") as lines:
            for number, (time, *pose) in read_rows(lines):
                if poses.setdefault(time, pose) != pose:
                    raise ValueError(f"line {number}: a second pose for the time {time}")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise InputError(f"{path}, {error}; correct or remove that line") from error
    if not poses:
        raise InputError(f"{path}: it holds no poses; write one a line, as {LAYOUT}")
    table = np.array([[time, *poses[time]] for time in sorted(poses)])
    return Trajectory(table[:, 0] * epoch_unit(table[-1, 0]), table[:, 1:4], table[:, 4:])


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    np.savetxt(path, np.column_stack([trajectory.times, trajectory.positions, trajectory.xyzw]), "%.9f", header=LAYOUT)
