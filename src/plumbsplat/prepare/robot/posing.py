"""Posing photos by the trajectory and the camera's mounting, or by an aligned COLMAP model."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plumbsplat.capture.folders import pose_files, read_model
from plumbsplat.errors import InputError, blaming
from plumbsplat.lidar.times import file_time
from plumbsplat.prepare.calibration import CalibratedCamera
from plumbsplat.prepare.robot.align import CameraPath, align
from plumbsplat.prepare.robot.choice import choose_cameras
from plumbsplat.prepare.robot.motion import Keyframes
from plumbsplat.prepare.robot.recording import Stream
from plumbsplat.prepare.robot.rig import Rig
from plumbsplat.progress import Reporter
from plumbsplat.sensors import Camera

_SAME_STAMP = 5e-4  # seconds


class MountedPoses:
    """Poses each camera's first whole photo of every interval by the trajectory and the camera's mounting."""

    def __init__(self, rig: Rig, keyframes: Keyframes) -> None:
        self._rig, self._keyframes = rig, keyframes
        cameras = [camera.calibrated for camera in rig.cameras.values()]
        self._mountings = {camera.name: rig.frames.between(rig.body, camera.name) for camera in cameras}
        # One shift for all cameras puts photos that were taken together in the same interval.
        self._shift = float(np.mean([camera.time_shift for camera in cameras] or 0))
        self._kept: set[tuple[str, float]] = set()

    def camera(self, camera: CalibratedCamera, stamp: float) -> Camera | None:
        """Return the posed camera of the photo with this stamp, or None if that photo is not wanted."""
        if self._key(camera, stamp) in self._kept:
            return None
        pose = self._rig.trajectory.at([stamp + camera.time_shift])[0] @ self._mountings[camera.name]
        return Camera(camera.name, camera.lens, pose)

    def mark_kept(self, camera: CalibratedCamera, stamp: float) -> None:
        self._kept.add(self._key(camera, stamp))

    def _key(self, camera: CalibratedCamera, stamp: float) -> tuple[str, float]:
        return camera.name, self._keyframes.interval(stamp + self._shift)


class ModelPoses:
    """Poses the photos that a COLMAP model holds, with its lenses, once it is aligned to the trajectory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        model = read_model(path if path.is_file() else pose_files(path)[0])
        self.photo_count = len(model.cameras)
        self.points = model.points
        self._folders: dict[str, dict[float, Camera]] = defaultdict(dict)
        for camera in model.cameras:
            if (time := file_time(Path(camera.name))) is None:
                raise InputError(f"{path}: {camera.name} is not named by its time; name it like 1700000000.25.jpg")
            self._folders[Path(camera.name).parent.name or "camera"][time] = camera
        self._posed: dict[str, tuple[np.ndarray, list[Camera]]] = {}

    def own_cameras(self) -> list[CalibratedCamera]:
        """Return a camera for each of the model's folders, to stand in for a calibration."""
        return [CalibratedCamera(name, next(iter(own.values())).lens, name) for name, own in self._folders.items()]

    def align_to(self, rig: Rig, report: Reporter) -> None:
        """Move the model into the trajectory's frame and units."""
        paths = []
        with blaming(self._path):
            for camera, folder in self._paired([camera.calibrated for camera in rig.cameras.values()]):
                stamps = np.array([stamp for stamp in folder if rig.tracking.covers(stamp + camera.time_shift)])
                if len(stamps):
                    views = [folder[stamp] for stamp in stamps]
                    self._posed[camera.name] = stamps, views
                    in_model = np.array([view.world_from_camera for view in views])
                    rig_poses = rig.trajectory.at(stamps + camera.time_shift)
                    paths.append(CameraPath(in_model, rig_poses, rig.frames.find(rig.body, camera.name)))
            if not paths:
                raise InputError("none of its photos' names is a time on the trajectory; put both on one clock")
            self._alignment = align(paths)
        self.points = self._alignment.points(self.points)
        report.say(
            f"Model: scaled by {self._alignment.scale:.4g} onto the trajectory, from which its cameras stray by "
            f"{100 * self._alignment.error:.1f} cm."
        )

    def camera(self, camera: CalibratedCamera, stamp: float) -> Camera | None:
        """Return the posed camera of the photo with this stamp, or None if the model lacks it."""
        if camera.name not in self._posed:
            return None
        stamps, views = self._posed[camera.name]
        nearest = int(np.abs(stamps - stamp).argmin())
        if abs(stamps[nearest] - stamp) > _SAME_STAMP:
            return None
        return Camera(camera.name, views[nearest].lens, self._alignment.pose(views[nearest].world_from_camera))

    def mark_kept(self, camera: CalibratedCamera, stamp: float) -> None:
        """Do nothing, since all of the model's photos are kept."""

    def _paired(self, cameras: Sequence[CalibratedCamera]) -> list[tuple[CalibratedCamera, dict[float, Camera]]]:
        folders = [Stream(name, "image") for name in self._folders]
        chosen = choose_cameras(folders, {camera.name: camera.topic for camera in cameras}, ())
        return [(camera, self._folders[chosen[camera.name].name]) for camera in cameras if camera.name in chosen]
