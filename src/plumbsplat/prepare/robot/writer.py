"""Writing a recording's photos and scans as a capture."""

import json
import re
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

import numpy as np

from plumbsplat.capture import CameraFile, write_colmap
from plumbsplat.lidar.trajectory import write_trajectory
from plumbsplat.prepare.robot.photos import PhotoWriter
from plumbsplat.prepare.robot.recording import Message
from plumbsplat.prepare.robot.rig import Rig
from plumbsplat.prepare.robot.scans import write_scan
from plumbsplat.sensors import Camera
from plumbsplat.sensors.models import NOT_IN_COLMAP
from plumbsplat.splats.ply import write_points

_SAME_INSTANT = 0.002  # seconds between cameras that one trigger fires


class CaptureWriter:
    """Names files by their seconds on the trajectory's clock, padded so that they sort by time."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        self._folder, self._rig = folder, rig
        self._digits = len(f"{rig.trajectory.times[-1]:.6f}")
        self._rig_frame_times: list[float] = []
        self._has_scans = False
        self.photos = PhotoWriter(folder)
        self.cameras: dict[str, Camera] = {}

    def add_photo(self, message: Message, camera: Camera, time: float, skew: tuple[float, float]) -> None:
        """Write a photo. `camera` has its pose and lens, and the name that the calibration gives its camera."""
        folder = re.sub(r"[^\w-]+", "_", camera.name)
        name = self.photos.add(message, f"{folder}/{self._stem(self._rig_frame_time(time))}", camera.lens, skew)
        self.cameras[name] = replace(camera, name=name)

    def add_scan(self, message: Message) -> bool:
        """Write a scan in the LiDAR's frame, and return whether it held any returns."""
        assert self._rig.path is not None
        points, times = self._rig.path.loader.load(message)
        if not len(points):
            return False
        stem = self._stem(message.time)
        write_scan(self._folder / f"lidar/{stem}.pcd", points, times - float(stem))
        self._has_scans = True
        return True

    def finish(self, points: np.ndarray, up: np.ndarray | None, *, readout: float = 0.0) -> None:
        """Write the cameras, the sparse points (N, 3), the LiDAR's trajectory and `capture.json`."""
        cameras = tuple(self.cameras[name] for name in sorted(self.cameras))
        if any(camera.lens.model in NOT_IN_COLMAP for camera in cameras):
            CameraFile(cameras, units="metres", up=up).write(self._folder / "cameras.json")
            if len(points):
                write_points(self._folder / "points.ply", points, points.mean(axis=0).round())
        else:
            write_colmap(self._folder / "sparse/0", cameras, points, np.full(points.shape, 128))
        if self._has_scans and self._rig.path:
            write_trajectory(self._folder / "lidar/trajectory.txt", self._rig.path.trajectory)
        description = {"version": 1, "units": "metres", "up": None if up is None else up.tolist()}
        description |= {"readout": round(readout, 5)} if readout else {}
        (self._folder / "capture.json").write_text(json.dumps(description) + "\n", encoding="utf-8")

    def _stem(self, time: float) -> str:
        return f"{time:0{self._digits}.6f}"

    def _rig_frame_time(self, time: float) -> float:
        """Return the time of another camera's photo, if it is of the same instant, so that the two share a name."""
        times = self._rig_frame_times
        index = bisect_left(times, time - _SAME_INSTANT)
        if index == len(times) or times[index] > time + _SAME_INSTANT:
            times.insert(index, time)
        return times[index]
