"""Writing a recording's photos and scans as a capture."""

import json
import re
import shutil
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

import numpy as np

from plumbsplat.capture import CameraFile, Photo, write_colmap
from plumbsplat.capture.photo import stored_size
from plumbsplat.errors import InputError
from plumbsplat.lidar.trajectory import write_trajectory
from plumbsplat.prepare.robot.recording import Message, Picture
from plumbsplat.prepare.robot.rig import Lidar, Rig
from plumbsplat.prepare.robot.scans import load_scan, write_scan
from plumbsplat.sensors import Camera
from plumbsplat.sensors.models import NOT_IN_COLMAP
from plumbsplat.splats.ply import write_points

_ONE_STOP = 0.002  # seconds


class Writer:
    """Files are named by their seconds on the trajectory's clock, padded so that they sort by time."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        self._folder, self._rig = folder, rig
        self._width = len(f"{rig.trajectory.times[-1]:.6f}")
        self._stops: list[float] = []
        self._laser = rig.trajectory.mounted(rig.frames.between(rig.body, "lidar")) if rig.lidar else rig.trajectory
        self.cameras: dict[str, Camera] = {}
        self.scans: set[str] = set()

    def add_photo(self, message: Message, camera: Camera, time: float) -> None:
        """`camera` is named as in the calibration."""
        picture: Picture = message.load()
        own = re.sub(r"[^\w-]+", "_", camera.name)
        name = f"{own}/{self._name(self._stop(time))}{picture.suffix}"
        path = self._folder / "images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.data)
        try:
            stored_size(path, camera.lens)
            if not picture.is_whole:
                Photo(replace(camera, lens=camera.lens.resized(8, 8)), path, picture.mask, 0).read()
        except InputError as error:
            cause = str(error).removeprefix(f"{path}: ")
            raise InputError(f"{message.stream.name}, the image at {message.time:.6f} s: {cause}") from error
        if picture.mask:
            (self._folder / "masks" / own).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(picture.mask, self._folder / "masks" / f"{name}.png")
        self.cameras[name] = replace(camera, name=name)

    def add_scan(self, message: Message, lidar: Lidar) -> bool:
        """Whether it held any returns."""
        points, times = load_scan(message, is_raw=lidar.state == "raw")
        if not len(points):
            return False
        name = self._name(message.time)
        if lidar.state == "registered":
            pose = self._laser.at([float(name)])[0]
            points = (points - pose[:3, 3]) @ pose[:3, :3]
        elif lidar.frame != "lidar":
            mounting = self._rig.frames.between(lidar.frame, "lidar")
            points = (points - mounting[:3, 3]) @ mounting[:3, :3]
        write_scan(self._folder / f"lidar/{name}.pcd", points, times - float(name))
        self.scans.add(name)
        return True

    def finish(self, points: np.ndarray, up: np.ndarray | None) -> None:
        cameras = tuple(self.cameras[name] for name in sorted(self.cameras))
        if any(camera.lens.model in NOT_IN_COLMAP for camera in cameras):
            CameraFile(cameras, units="metres", up=up).write(self._folder / "cameras.json")
            if len(points):
                write_points(self._folder / "points.ply", points, points.mean(axis=0).round())
        else:
            write_colmap(self._folder / "sparse/0", cameras, points, np.full(points.shape, 128))
        if self.scans:
            write_trajectory(self._folder / "lidar/trajectory.txt", self._laser)
        description = {"version": 1, "units": "metres", "up": None if up is None else up.tolist()}
        (self._folder / "capture.json").write_text(json.dumps(description) + "\n", encoding="utf-8")

    def _name(self, time: float) -> str:
        return f"{time:0{self._width}.6f}"

    def _stop(self, time: float) -> float:
        """The time of another camera's photo, if it is of the same instant, so that the two share a name."""
        index = bisect_left(self._stops, time - _ONE_STOP)
        if index == len(self._stops) or self._stops[index] > time + _ONE_STOP:
            self._stops.insert(index, time)
        return self._stops[index]
