"""Carrying the cameras that rode with the LiDAR along with its corrected trajectory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.capture import Capture, Photo
from plumbsplat.capture.capture import by_camera
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import evenly_spread, lengths
from plumbsplat.registration.drift import Drift
from plumbsplat.sensors import Camera
from plumbsplat.sensors.twists import usual_pose

_MAX_STRAY = 0.3  # metres and radians, by which a camera that rides strays from its usual place, as with a late clock
_SAME_STRAY = 1e-6  # a lone photo fits either trajectory, and is taken to ride
_PAST_THE_ENDS = 1.0  # seconds by which a photo's time may lie outside the trajectory
_MAX_LEVER = 2.0  # metres from a camera to the LiDAR, where its photos' times must be found from their poses
_PATH_SAMPLES, _TRIED_MOUNTINGS, _TRIED_PHOTOS, _REFITS = 20_000, 400, 12, 3


class Riders:
    """The photos that were posed by a trajectory that drifted, and how each must move with its correction.

    Such a camera keeps its place beside the LiDAR better on the given trajectory than on the corrected one. A camera
    that was posed in another way, as by structure from motion, does not share the drift and stays where it is.
    """

    def __init__(self, photos: Sequence[Photo], drift: Drift) -> None:
        cameras: dict[tuple[int, str], list[Photo]] = defaultdict(list)
        for number, own in enumerate(by_camera(photos)):
            for photo in own:
                cameras[number, photo.camera.name.rpartition("/")[0]].append(photo)
        given, corrected = _Path(drift.given), _Path(drift.corrected)
        self._motions: dict[str, np.ndarray] = {}
        for own in cameras.values():
            times, stray = given.ride(own)
            if stray < _MAX_STRAY and stray <= corrected.ride(own)[1] + _SAME_STRAY:
                self._motions |= zip((photo.camera.name for photo in own), drift.motions(times), strict=True)
        self._note = f"{drift} {len(self._motions):,} of {len(photos):,} photos were posed by it, and move with it."

    def camera(self, camera: Camera) -> Camera:
        """Correct one of the photos' cameras."""
        if camera.name not in self._motions:
            return camera
        return replace(camera, world_from_camera=self._motions[camera.name] @ camera.world_from_camera)

    def capture(self, capture: Capture) -> Capture:
        """Correct a capture of some of the photos, and note the drift. A sparse point moves with its nearest camera."""
        cameras = [photo.camera for photo in capture.photos]
        nearest = KDTree([camera.position for camera in cameras]).query(capture.points)[1]
        motions = np.array([self._motions.get(camera.name, np.eye(4)) for camera in cameras])[nearest]
        return replace(
            capture,
            photos=tuple(replace(photo, camera=self.camera(photo.camera)) for photo in capture.photos),
            points=np.vecdot(motions[:, :3, :3], capture.points[:, None]) + motions[:, :3, 3],
            notes=(*capture.notes, self._note),
        )


class _Path:
    """A trajectory whose poses can be searched."""

    def __init__(self, trajectory: Trajectory) -> None:
        self._trajectory = trajectory
        self._times = trajectory.subdivided(_PATH_SAMPLES // len(trajectory.times)).times
        self._poses = trajectory.at(self._times)
        self._tree = KDTree(_keys(self._poses), balanced_tree=False)

    def ride(self, photos: Sequence[Photo]) -> tuple[np.ndarray, float]:
        """Return when one camera's photos were taken (N,), and how far it strays from one place beside the LiDAR.

        Photos with no times, or with those of another clock, get the times at which their poses fit best.
        """
        poses = np.array([photo.camera.world_from_camera for photo in photos])
        times = np.array([photo.time for photo in photos], float)
        is_on_clock = np.all(np.abs(times - times.clip(*self._times[[0, -1]])) < _PAST_THE_ENDS)
        if is_on_clock and (stray := self._stray(poses, times)) < _MAX_STRAY:
            return times, stray

        anchor = poses[len(poses) // 2]
        beside = self._poses[lengths(self._poses[:, :3, 3] - anchor[:3, 3]) < _MAX_LEVER]
        if not len(beside):
            return times, np.inf
        mountings = np.linalg.solve(anchor, beside[evenly_spread(len(beside), most=_TRIED_MOUNTINGS)])
        tried = poses[evenly_spread(len(poses), most=_TRIED_PHOTOS)] @ mountings[:, None]
        camera_from_lidar = mountings[self._tree.query(_keys(tried), eps=0.1)[0].mean(axis=1).argmin()]
        for _ in range(_REFITS):
            times = self._times[self._tree.query(_keys(poses @ camera_from_lidar))[1]]
            camera_from_lidar = usual_pose(np.linalg.solve(poses, self._trajectory.at(times)))
        return times, self._stray(poses, times)

    def _stray(self, poses: np.ndarray, times: np.ndarray) -> float:
        mountings = np.linalg.solve(poses, self._trajectory.at(times))
        return float(np.median(lengths(_keys(mountings) - _keys(usual_pose(mountings)))))


def _keys(poses: np.ndarray) -> np.ndarray:
    """Turn poses (..., 4, 4) into points (..., 12) whose distances count a radian as a metre."""
    return (poses[..., :3, :] * np.sqrt([0.5, 0.5, 0.5, 1])).reshape(*poses.shape[:-2], 12)
