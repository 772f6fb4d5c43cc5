"""The path of a hand-held rig: one smooth loop round all the courts."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from plumbsplat.demo.courtyard import BAY, LENGTH

_SPEED = 1.0  # metres a second


class Walk:
    """It passes south of each fountain on the way out and north of it on the way back, through the arches."""

    def __init__(self, *, courts: int) -> None:
        south = [(-3.6, -2.5), (0, -3.3), (3.6, -2.5), (LENGTH / 2, -BAY)]
        out = np.array([(x + court * LENGTH, y) for court in range(courts) for x, y in south][:-1])
        places = np.vstack([out, ((courts - 1) * LENGTH + 5, 0), out[::-1] * (1, -1), (-5, 0), out[0]])
        heights = 1.55 + 0.4 * np.sin(np.linspace(0, 6 * np.pi * courts, len(places)))
        heights[-1] = heights[0]
        times = np.concatenate([[0], np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum() / _SPEED])
        self.duration = float(times[-1])
        self._position = CubicSpline(times, np.column_stack([places, heights]), bc_type="periodic")
        self._sway_rate = 2 * np.pi * courts / self.duration

    def world_from_rig(self, time: ArrayLike) -> np.ndarray:
        time = np.asarray(time, np.float64)
        velocity, phase = self._position(time, 1), self._sway_rate * time
        yaw = np.arctan2(velocity[..., 1], velocity[..., 0]) + 0.6 * np.sin(2 * phase + 1)
        angles = np.stack([yaw, 0.08 * np.sin(5 * phase), 0.06 * np.sin(7 * phase)], axis=-1)
        pose = np.tile(np.eye(4), (*time.shape, 1, 1))
        pose[..., :3, :3] = Rotation.from_euler("ZYX", angles.reshape(-1, 3)).as_matrix().reshape(*time.shape, 3, 3)
        pose[..., :3, 3] = self._position(time)
        return pose
