"""What a camera's own IMU adds to its posed pictures: which way is up.

The IMU's axes are not taken on trust. Its mounting is fitted to the turns from picture to picture, which also shows
whether the pictures are the sensor's own, in real time, and not stabilised.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation, Slerp

from plumbsplat.capture import Photo
from plumbsplat.lidar.scans import lengths
from plumbsplat.prepare.pictures.insta360 import Imu
from plumbsplat.registration.gyro import Gyro

_TICK = 0.005  # seconds between the attitudes that are interpolated
_MIN_STEPS = 8  # from picture to picture
_TURN_ERROR = np.radians(0.1)  # of a step, about each axis
_MAX_MISFIT = 0.15  # the share of the usual turn that may be left unexplained
_USUAL_BIAS, _USUAL_DELAY = 0.05, 0.03  # radians a second, and seconds
_MIN_SECONDS = 4  # for gravity to be told from the carrier's own acceleration
_MAX_UP_ERROR = np.radians(0.5)  # as a standard deviation; floors and walls give up about as well
_GRAVITY_TOLERANCE = 0.1  # in g


class Mounting(NamedTuple):
    """Camera from IMU, and the covariance (3, 3) of its error as a rotation vector in the camera's axes."""

    rotation: Rotation
    covariance: np.ndarray


def fit_mounting(photos: Sequence[Photo], imu: Imu) -> Mounting | None:
    """Fit the IMU to one lens's timed photos, in order. Return None if the two did not turn alike."""
    times, attitudes, _ = _path(photos, imu)
    if len(times) <= _MIN_STEPS:
        return None
    ticks = np.arange(times[0], times[-1] + _TICK, _TICK)
    if (integrated := Gyro(imu.times, imu.rates, np.eye(3)).turns(ticks)) is None:
        return None
    gyro_at, turns = Slerp(ticks, integrated), _steps(attitudes)
    tie_break = _TURN_ERROR * np.eye(3)  # for turns about one axis, or none
    own_turns = _steps(gyro_at(times.clip(max=ticks[-1])))
    start = Rotation.align_vectors(np.vstack([turns, tie_break]), np.vstack([own_turns, tie_break]))[0]

    def errors(x: np.ndarray) -> np.ndarray:
        """`x` holds a turn of the mounting, the gyroscope's bias, and the pictures' delay."""
        measured = _steps(gyro_at((times + x[6]).clip(ticks[0], ticks[-1]))) - np.outer(np.diff(times), x[3:6])
        return (Rotation.from_rotvec(x[:3]) * start).apply(measured) - turns

    def residuals(x: np.ndarray) -> np.ndarray:
        return np.append(errors(x) / _TURN_ERROR, x / np.repeat([1, _USUAL_BIAS, _USUAL_DELAY], [3, 3, 1]))

    fit = least_squares(residuals, np.zeros(7), loss="soft_l1", x_scale="jac", max_nfev=30)
    if np.median(lengths(errors(fit.x))) > max(2 * _TURN_ERROR, _MAX_MISFIT * np.median(lengths(turns))):
        return None
    return Mounting(Rotation.from_rotvec(fit.x[:3]) * start, np.linalg.inv(fit.jac.T @ fit.jac)[:3, :3])


def find_up(photos: Sequence[Photo], imu: Imu, mounting: Mounting) -> np.ndarray | None:
    """Return the unit vector (3,) against gravity in the photos' frame, or None if their motion does not show it."""
    times, attitudes, positions = _path(photos, imu)
    is_used = (times[0] <= imu.times) & (imu.times <= times[-1]) & np.isfinite(imu.forces).all(axis=1)
    if np.ptp(times) < _MIN_SECONDS or not is_used.any():
        return None
    moments, forces = imu.times[is_used], mounting.rotation.apply(imu.forces[is_used])

    # The summed force is the velocity, in the model's unknown unit, plus gravity times the time.
    summed = cumulative_trapezoid(Slerp(times, attitudes)(moments).apply(forces), moments, axis=0, initial=0)
    middles, velocities = (times[:-1] + times[1:]) / 2, np.diff(positions, axis=0) / np.diff(times)[:, None]
    at_middles = np.column_stack([np.interp(middles, moments, axis) for axis in summed.T])
    terms = np.column_stack([np.kron(np.vander(middles, 2), np.eye(3)), velocities.ravel()])
    gravity = np.linalg.lstsq(terms, at_middles.ravel())[0][:3]

    # A camera that only turned about the vertical leaves the mounting free about it, which does not matter.
    tilt = np.cross(np.eye(3), forces.mean(axis=0))
    is_sure = np.trace(tilt @ mounting.covariance @ tilt.T) < _MAX_UP_ERROR**2
    strength = np.linalg.norm(gravity)
    return gravity / strength if is_sure and abs(strength - 1) < _GRAVITY_TOLERANCE else None


def _path(photos: Sequence[Photo], imu: Imu) -> tuple[np.ndarray, Rotation, np.ndarray]:
    """Return the times (N,), attitudes and positions (N, 3) of the photos that were taken while the IMU ran."""
    times, firsts = np.unique(np.array([photo.time for photo in photos], float), return_index=True)
    is_covered = (imu.times.min() <= times) & (times <= imu.times.max())
    poses = np.array([photo.camera.world_from_camera for photo in photos])[firsts[is_covered]]
    return times[is_covered], Rotation.from_matrix(poses[:, :3, :3]), poses[:, :3, 3]


def _steps(attitudes: Rotation) -> np.ndarray:
    return (attitudes[:-1].inv() * attitudes[1:]).as_rotvec()
