"""A gyroscope's account of how the LiDAR turned, believed only while it proves itself."""

import numpy as np
from scipy.spatial.transform import Rotation

_MAX_RATE = 100.0  # radians a second, beyond any gyroscope on a rig
_MAX_GAP = 0.1  # seconds between readings, over which they say nothing
_MOUNTING_WORTH = 0.03**2  # a given mounting counts as much as a turn of 0.03 radians about each axis
_UNPROVEN = 0.02**2  # radians² by which a gyroscope whose mounting is unknown must first predict better


class Gyro:
    """Readings (N, 3) in radians a second at times (N,), with lidar from IMU (3, 3) if that is known.

    The mounting is fitted to the turns that the scans show, so it may be missing or wrong.
    """

    def __init__(self, times: np.ndarray, rates: np.ndarray, mounting: np.ndarray | None) -> None:
        is_valid = (np.abs(rates) < _MAX_RATE).all(axis=1)
        self._times, firsts = np.unique(times[is_valid], return_index=True)
        self._rates = rates[is_valid][firsts]
        self._moments = _MOUNTING_WORTH * mounting if mounting is not None else 1e-12 * np.eye(3)
        self._lead = 0.0 if mounting is not None else -_UNPROVEN
        """By how much its squared errors are smaller, in all, than those of assuming a steady turn."""

    @property
    def is_trusted(self) -> bool:
        return self._lead >= 0

    def turns(self, times: np.ndarray) -> Rotation | None:
        """Return the LiDAR's attitude at rising times (T,), in its frame at the first, or None if readings lack."""
        first, last = np.searchsorted(self._times, times[[0, -1]])
        steps = np.union1d(times, self._times[first:last])
        if first == last or np.diff([times[0], *self._times[first:last], times[-1]]).max() > _MAX_GAP:
            return None
        near = slice(max(first - 1, 0), last + 1)
        middles = (steps[:-1] + steps[1:]) / 2
        rates = np.column_stack([np.interp(middles, self._times[near], axis) for axis in self._rates[near].T])
        attitudes = [np.eye(3)]
        for turn in Rotation.from_rotvec(self._mounting().apply(rates) * np.diff(steps)[:, None]).as_matrix():
            attitudes.append(attitudes[-1] @ turn)
        return Rotation.from_matrix(np.array(attitudes)[np.searchsorted(steps, times)])

    def learn(self, own: Rotation, steady: Rotation, found: Rotation) -> None:
        """Compare its `own` turn over a step, and that of a `steady` motion, with the one that the scans showed."""
        self._lead += float((steady.inv() * found).magnitude() ** 2 - (own.inv() * found).magnitude() ** 2)
        self._moments += np.outer(found.as_rotvec(), self._mounting().inv().apply(own.as_rotvec()))

    def _mounting(self) -> Rotation:
        return Rotation.align_vectors(self._moments.T, np.eye(3))[0]
