"""A first calibration from the two motions alone: the clock by how far each turned, and then the mountings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import find_peaks
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import evenly_spread, lengths
from plumbsplat.prepare.walk.rig import CameraRig, Clock, Pictures
from plumbsplat.sensors.twists import motions, twists_between, usual_pose

HOW_TO_MOVE = "walk a loop, and now and then turn the rig, and tilt it by 20° forwards and sideways"
_MIN_TURN, _MIN_TURN_ON_A_LINE = np.radians([4, 15])  # root mean squares about the usual attitude
_LINE_WIDTH = 0.03  # of its length: a narrower path is a straight line
_MIN_PATH = 0.1  # metres, as a standard deviation
_SEARCH_STEP = 0.02  # seconds; a hand shakes up to five times a second
_MOST_HOURS = 6
_SEARCHED_STEPS, _FITTED_STEPS = 100, 400  # from photo to photo
MIN_STEPS, _MIN_OVERLAP = 8, 0.5  # that both recordings must share, and as a share of the shorter one
_CANDIDATES, _APART = 5, 0.3  # offsets that are tried in full, and the seconds between them
_SAME_TURN = np.radians(1)  # two accounts of a turn that differ by more do not match
_TURN_ERROR, _SHIFT_ERROR = np.radians(0.3), 0.01  # of a step, in radians and metres
_USUAL_LEVER, _USUAL_DRIFT = 1.0, 1e-3  # metres, and seconds a second
_MAX_MISFIT = 0.15  # the share of the camera's usual turn, and of its usual shift, that may be left unexplained
_MIN_LEAD = 1.5  # by which any other offset must fit worse


class _Fit(NamedTuple):
    misfit: float
    clock: Clock
    mounting: np.ndarray
    scale: float


def check_motion(trajectory: Trajectory) -> None:
    """Refuse a motion that cannot show where a camera is mounted, or how its clock runs."""
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(trajectory.positions.T, bias=True)).clip(0))
    attitudes = Rotation.from_quat(trajectory.xyzw)
    turn = np.sqrt(np.mean((attitudes.mean().inv() * attitudes).magnitude() ** 2))
    cause = ""
    if spreads[2] < _MIN_PATH:
        cause = "stayed in one place"
    elif spreads[1] < _LINE_WIDTH * spreads[2] and turn < _MIN_TURN_ON_A_LINE:
        cause = "only moved in a straight line"
    elif turn < _MIN_TURN:
        cause = "hardly turned"
    if cause:
        raise InputError(f"the rig {cause}, which does not show the camera's mounting or its clock; {HOW_TO_MOVE}")


def match_motions(pictures: Pictures, trajectory: Trajectory) -> CameraRig:
    """Find the clock and the mountings under which the cameras moved as the LiDAR did."""
    own = np.flatnonzero(pictures.cameras == np.bincount(pictures.cameras).argmax())
    own = own[np.argsort(pictures.times[own])]
    times, poses = pictures.times[own], pictures.poses[own]
    if len(own) <= MIN_STEPS:
        raise InputError(f"{len(own)} photos of a camera are too few to calibrate it; take one every half second")
    if (hours := max(np.ptp(times), np.ptp(trajectory.times)) / 3600) > _MOST_HOURS:
        raise InputError(
            f"the photos or the poses span {hours:,.0f} hours, over the limit of {_MOST_HOURS}; give those of one walk"
        )
    fits = [_fit(times, poses, trajectory, offset) for offset in _likely_offsets(times, poses, trajectory)]
    fits.sort(key=lambda fit: fit.misfit)
    if not fits or fits[0].misfit > _MAX_MISFIT:
        raise InputError(
            "the camera's motion matches the LiDAR's at no offset of their clocks, so they seem to be of different "
            "walks; give the two recordings of one walk, with the camera fixed to the LiDAR"
        )
    best, *others = fits
    for other in others:
        if other.misfit < _MIN_LEAD * best.misfit and abs(other.clock.offset - best.clock.offset) > _APART:
            raise InputError(
                f"the rig moved so evenly that its clocks may be {best.clock.offset:.1f} or {other.clock.offset:.1f} s "
                f"apart; {HOW_TO_MOVE}"
            )

    # Each other camera is placed by the first one's photos that are nearest in time.
    nearest = own[np.interp(pictures.times, times, np.arange(len(own))).round().astype(int)]
    from_first = np.linalg.solve(pictures.poses[nearest], pictures.poses)
    from_first[:, :3, 3] *= best.scale
    lidar, lidar_at_first = (
        trajectory.at(best.clock.on_lidar(pictures.times[rows])) for rows in (slice(None), nearest)
    )
    mountings = np.linalg.solve(lidar, lidar_at_first) @ best.mounting @ from_first
    usual = [usual_pose(mountings[pictures.cameras == camera]) for camera in range(len(pictures.lenses))]
    return CameraRig(best.clock, np.array(usual), pictures.lenses)


def _likely_offsets(times: np.ndarray, poses: np.ndarray, trajectory: Trajectory) -> np.ndarray:
    """Try every offset at which the recordings overlap. The angle of a turn is the same however a camera is mounted."""
    steps = evenly_spread(len(times) - 1, most=_SEARCHED_STEPS)
    angles = lengths(twists_between(poses[steps], poses[steps + 1])[:, :3])
    ticks = np.arange(trajectory.times[0], trajectory.times[-1], _SEARCH_STEP)
    attitudes = Rotation.from_matrix(trajectory.at(ticks)[:, :3, :3]).as_quat()
    photo_ticks = np.round((times - times[0]) / _SEARCH_STEP).astype(int)
    totals, counts = np.zeros((2, photo_ticks[-1] + len(ticks)))  # by the tick at which the last photo was taken
    for start, end, angle in zip(photo_ticks[steps], photo_ticks[steps + 1], angles, strict=True):
        cosines = np.abs(np.vecdot(attitudes[end - start :], attitudes[: max(len(ticks) - (end - start), 0)]))
        covered = slice(photo_ticks[-1] - start, photo_ticks[-1] - start + len(cosines))
        totals[covered] += 1 / (1 + ((2 * np.arccos(cosines.clip(max=1)) - angle) / _SAME_TURN) ** 2)
        counts[covered] += 1
    scores = np.where(counts >= max(MIN_STEPS, _MIN_OVERLAP * counts.max()), totals / counts.clip(1), 0)
    peaks = find_peaks(np.pad(scores, 1), distance=_APART / _SEARCH_STEP)[0] - 1
    return ticks[0] + _SEARCH_STEP * peaks[np.argsort(-scores[peaks])[:_CANDIDATES]] - times[-1]


def _fit(times: np.ndarray, poses: np.ndarray, trajectory: Trajectory, offset: float) -> _Fit:
    """Solve for the clock, the mounting and the model's scale, from steps so short that neither path drifts in them."""
    is_covered = (trajectory.times[0] <= times + offset) & (times + offset <= trajectory.times[-1])
    times, poses = times[is_covered], poses[is_covered]
    start = Clock(float(times.mean()), offset)
    firsts = evenly_spread(len(times) - 1, most=_FITTED_STEPS)
    camera_steps = twists_between(poses[firsts], poses[firsts + 1])
    trajectory = replace(trajectory, times=trajectory.times - (start.middle + offset))  # so that no digit is lost

    def lidar_steps(delay: float, drift: float, mounting: np.ndarray) -> np.ndarray:
        at = trajectory.at(delay + (1 + drift) * (times - start.middle)) @ mounting
        return twists_between(at[firsts], at[firsts + 1])

    steps = lidar_steps(0, 0, np.eye(4))
    scale = lengths(steps[:, 3:]).sum() / lengths(camera_steps[:, 3:]).sum()
    vectors = camera_steps * np.repeat([1, scale], 3)
    guess = np.eye(4)
    guess[:3, :3] = Rotation.align_vectors(steps.reshape(-1, 3), vectors.reshape(-1, 3))[0].as_matrix()

    def errors(x: np.ndarray) -> np.ndarray:
        """`x` holds a delay, a drift, the logarithm of a factor of the scale, and a twist of the mounting."""
        return lidar_steps(x[0], x[1], guess @ motions(x[None, 3:])[0]) - vectors * np.repeat([1, np.exp(x[2])], 3)

    def residuals(x: np.ndarray) -> np.ndarray:
        priors = [x[1] / _USUAL_DRIFT, *x[6:] / _USUAL_LEVER]
        return np.append(errors(x) / np.repeat([_TURN_ERROR, _SHIFT_ERROR], 3), priors)

    x = least_squares(residuals, np.zeros(9), loss="soft_l1", x_scale="jac", max_nfev=30).x
    left, whole = (np.median(lengths(each.reshape(-1, 2, 3)), axis=0) for each in (errors(x), vectors))
    misfit = np.max(left / np.maximum(whole, np.array([_TURN_ERROR, _SHIFT_ERROR]) / _MAX_MISFIT))
    clock = Clock(start.middle, offset + x[0], x[1])
    return _Fit(float(misfit), clock, guess @ motions(x[None, 3:])[0], scale * np.exp(x[2]))
