"""Bringing a COLMAP model into a trajectory's frame and units, by the times at which its photos were taken."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError

_MOST_MISS, _MOST_TURN = 0.02, np.radians(3)  # medians; the first is a share of the path's size
_MOST_DOUBT = 0.05  # metres, in the position of a camera whose mounting is not given
_LEAST_ERROR = 0.005  # metres


@dataclass(frozen=True, eq=False)
class Track:
    """One camera's poses (N, 4, 4) in the model, the rig's at those times, and rig from camera if it is known."""

    in_model: np.ndarray
    rig: np.ndarray
    mounting: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Alignment:
    turn: np.ndarray  # (3, 3)
    scale: float
    shift: np.ndarray  # (3,)
    miss: float  # the median distance that is left, in metres

    def points(self, points: np.ndarray) -> np.ndarray:
        return self.scale * points @ self.turn.T + self.shift

    def pose(self, pose: np.ndarray) -> np.ndarray:
        moved = np.eye(4)
        moved[:3, :3], moved[:3, 3] = self.turn @ pose[:3, :3], self.points(pose[:3, 3])
        return moved


def align(tracks: Sequence[Track]) -> Alignment:
    """The similarity that fits best. Unknown mountings are found with it, if the rig turned about enough axes."""
    from scipy.optimize import least_squares

    centres = np.concatenate([track.in_model[:, :3, 3] for track in tracks])
    places = np.concatenate([track.rig[:, :3, 3] for track in tracks])
    size = float(np.linalg.norm(np.ptp(places, axis=0)))
    if len(centres) < 4 or not size or not np.ptp(centres, axis=0).any():
        raise InputError(f"only {len(centres)} of its photos were taken along the trajectory, or all in one place")
    fit = _Fit(tracks, centres.mean(axis=0), places.mean(axis=0))
    guess = Rotation.from_matrix(_nearest_rotation((places - fit.place).T @ (centres - fit.centre)))
    if known := [
        t.rig[:, :3, :3] @ t.mounting[:3, :3] @ t.in_model[:, :3, :3].mT for t in tracks if t.mounting is not None
    ]:
        guess = Rotation.from_matrix(np.concatenate(known)).mean()

    def residuals(turn: np.ndarray) -> np.ndarray:
        _, misses, turns = fit.given(Rotation.from_rotvec(turn) * guess)
        return np.concatenate([misses, turns], axis=None)  # a radian counts as a metre

    turn = Rotation.from_rotvec(least_squares(residuals, np.zeros(3), loss="soft_l1", f_scale=0.05).x) * guess
    (scale, *shift), misses, turns = fit.given(turn)
    miss, angle = (float(np.median(np.linalg.norm(each, axis=1))) for each in (misses, turns))
    if scale <= 0 or miss > _MOST_MISS * size or angle > _MOST_TURN:
        raise InputError(
            f"at best its cameras are {miss:.2f} m and {np.degrees(angle):.1f}° off the trajectory; check that the "
            "photos' names are on the trajectory's clock, and the mountings"
        )
    if max(miss, _LEAST_ERROR) * fit.doubt > _MOST_DOUBT:
        raise InputError(
            "the rig turned about one axis only, which does not show where the cameras are mounted; give "
            '--calibration, or --mount "lidar CAMERA x y z qx qy qz qw"'
        )
    return Alignment(turn.as_matrix(), scale, fit.place + shift - scale * turn.apply(fit.centre), miss)


class _Fit:
    """Once the model's turn is given, its scale, its shift and the unknown lever arms are linear."""

    def __init__(self, tracks: Sequence[Track], centre: np.ndarray, place: np.ndarray) -> None:
        self.tracks, self.centre, self.place = tracks, centre, place
        self.doubt = 0.0
        """How far an error in the positions is magnified in the shift."""

    def given(self, turn: Rotation) -> tuple[list[float], np.ndarray, np.ndarray]:
        """The scale and shift, and what is left of the positions (N, 3) and the rotations (N, 3)."""
        rows, targets, turns = [], [], []
        unknown = [track for track in self.tracks if track.mounting is None]
        for track in self.tracks:
            facing = track.rig[:, :3, :3]
            mounted = Rotation.from_matrix(facing.mT @ turn.as_matrix() @ track.in_model[:, :3, :3])
            usual = mounted.mean() if track.mounting is None else Rotation.from_matrix(track.mounting[:3, :3])
            turns.append((mounted * usual.inv()).as_rotvec())
            centres = turn.apply(track.in_model[:, :3, 3] - self.centre)[..., None]
            arms = [-facing * (other is track) for other in unknown]
            rows.append(np.concatenate([centres, np.broadcast_to(np.eye(3), facing.shape), *arms], axis=2))
            targets.append((track.rig if track.mounting is None else track.rig @ track.mounting)[:, :3, 3] - self.place)
        matrix, target = np.concatenate(rows), np.concatenate(targets)
        weights = np.ones((len(target), 1, 1))
        for _ in range(4):  # photos that COLMAP misplaced lose their weight
            normal = np.einsum("nij,nik->jk", weights * matrix, matrix) + 1e-12 * np.eye(matrix.shape[2])
            solution = np.linalg.solve(normal, np.einsum("nij,ni->j", weights * matrix, target))
            misses = matrix @ solution - target
            sizes = np.linalg.norm(misses, axis=1)[:, None, None]
            weights = 1 / (1 + (sizes / (3 * max(np.median(sizes), _LEAST_ERROR))) ** 2)
        self.doubt = float(np.sqrt(np.linalg.inv(normal).diagonal()[1:4].max())) if unknown else 0.0
        return solution[:4].tolist(), misses, np.concatenate(turns)


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
