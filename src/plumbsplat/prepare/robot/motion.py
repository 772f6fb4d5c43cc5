"""What a trajectory tells: when it can be trusted, where to keep photos and scans, and which way is up."""

import math

import numpy as np

from plumbsplat.lidar import Trajectory

_AT_A_POSE = 0.005  # seconds
_LONGEST_GAP = 1.0  # seconds, or five usual steps
_TURN_PER_METRE = math.radians(50)  # so a spacing of 0.2 m also keeps a photo every 10°
_SAMPLES_PER_SECOND, _MOST_SAMPLES = 50, 500_000
_GRAVITY = 9.81


class Route:
    """A trajectory cut into legs, in each of which the rig moves `spacing` metres or turns as much."""

    def __init__(self, trajectory: Trajectory, spacing: float) -> None:
        self._times = trajectory.times
        steps = np.diff(self._times)
        self._longest = max(_LONGEST_GAP, 5 * np.median(steps)) if len(steps) else 0
        self._starts = _leg_starts(trajectory, spacing, self._longest) if spacing else None

    def covers(self, time: float) -> bool:
        """Whether the pose is known: not before the start, after the end, or in a dropout."""
        after = int(np.searchsorted(self._times, time))
        around = self._times[max(after - 1, 0) : after + 1]
        return bool(np.abs(around - time).min() <= _AT_A_POSE or 0 < np.ptp(around) <= self._longest)

    def leg(self, time: float) -> float:
        return time if self._starts is None else int(np.searchsorted(self._starts, time))


def _leg_starts(trajectory: Trajectory, spacing: float, longest_gap: float) -> np.ndarray:
    """Dropouts get few samples, or else one pose that is stamped 0 would leave none for the rest."""
    elapsed = np.append(0, np.diff(trajectory.times).clip(max=longest_gap).cumsum())
    samples = np.linspace(0, elapsed[-1], min(round(elapsed[-1] * _SAMPLES_PER_SECOND) + 1, _MOST_SAMPLES))
    times = np.interp(samples, elapsed, trajectory.times)
    poses = trajectory.at(times)
    turn = min(spacing * _TURN_PER_METRE, math.pi)
    chord = math.sqrt(8) * math.sin(turn / 2)  # between two rotation matrices that far apart
    places, turns = poses[:, :3, 3].tolist(), poses[:, :3, :3].reshape(-1, 9).tolist()
    starts = [0]
    for index, (place, facing) in enumerate(zip(places, turns, strict=True)):
        if math.dist(place, places[starts[-1]]) >= spacing or math.dist(facing, turns[starts[-1]]) >= chord:
            starts.append(index)
    return times[starts[1:]] - 0.5 / _SAMPLES_PER_SECOND  # between samples, which may fall on the photos' own times


def find_up(imu: Trajectory, times: np.ndarray, accelerations: np.ndarray) -> np.ndarray | None:
    """The unit vector against gravity, from an IMU's poses and its readings (N, 3) in m/s² or in g.

    None if the readings, turned into the world, do not add up to gravity.
    """
    usable = (times >= imu.times[0]) & (times <= imu.times[-1]) & np.isfinite(accelerations).all(axis=1)
    times, accelerations = times[usable], accelerations[usable]
    if not len(times):
        return None
    force = np.einsum("nij,nj->i", imu.at(times)[:, :3, :3], accelerations) / len(times)
    if np.median(np.linalg.norm(accelerations, axis=1)) < 2:
        force *= _GRAVITY
    first, last = times.min(), times.max()
    if last - first > 1:  # the rest of the mean is the change in velocity
        places = imu.at([first, first + 0.2, last - 0.2, last])[:, :3, 3]
        force -= (places[3] - places[2] - places[1] + places[0]) / 0.2 / (last - first - 0.2)
    strength = np.linalg.norm(force)
    return force / strength if abs(strength / _GRAVITY - 1) < 0.1 else None
