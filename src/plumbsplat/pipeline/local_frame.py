"""Moving a capture to an origin among its cameras, where float32 is precise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.capture.shutter import with_shutters
from plumbsplat.lidar import Trajectory, read_trajectory
from plumbsplat.pipeline.inputs import Inputs
from plumbsplat.sensors import Camera
from plumbsplat.train import Dataset

_FLOAT32_HOLDS = 4096
"""Coordinates up to this keep a quarter of a millimetre, if the units are metres."""
_RIDING_METRES, _RIDING_SHARE = 0.3, 0.8
"""Cameras ride with the LiDAR if this share stay so close to their usual place beside it. A late clock moves them."""
_SECONDS_PAST_THE_ENDS = 1.0
"""A photo may be taken so long before or after the LiDAR's trajectory, as it is if its clock is off."""


def localise(inputs: Inputs, origin: np.ndarray) -> Dataset:
    """Give the trainer's data about an `origin` (3,), with each rolling shutter's motion."""
    training = inputs.training
    by_name = {photo.camera.name: photo for photo in inputs.capture.photos}
    photos = [*training.photos, *(replace(by_name[camera.name], camera=camera) for camera in inputs.withheld)]
    trajectory = _ridden_trajectory(inputs, photos)
    if trajectory:
        trajectory = replace(trajectory, positions=trajectory.positions - origin)
    photos = [replace(photo, camera=photo.camera.about(origin)) for photo in photos]
    if training.readout:
        photos = with_shutters(photos, training.readout, trajectory.at if trajectory else None)
    scans = inputs.scans and inputs.scans.about(origin)
    count = len(training.photos)
    return Dataset(
        photos[:count],
        photos[count:],
        training.points - origin,
        scans,
        trajectory,
        up=training.up,
        readout=training.readout,
    )


def file_origin(centre: np.ndarray, cameras: Sequence[Camera]) -> np.ndarray:
    """Choose the origin (3,) of a run's files: zero, or a round point near `centre` if float32 would blur the site."""
    size = np.ptp([camera.position for camera in cameras], axis=0).max() or 1.0
    if np.abs(centre).max() < max(_FLOAT32_HOLDS * min(size, 1), 2 * size):
        return np.zeros(3)
    return centre.round(max(-int(np.floor(np.log10(size))), 0))


def _ridden_trajectory(inputs: Inputs, photos: Sequence[Photo]) -> Trajectory | None:
    """Read the LiDAR's trajectory, if the photos' times and poses show that the cameras rode with it."""
    times = [photo.time for photo in photos]
    if inputs.scans is None or inputs.capture.scans is None or None in times:
        return None
    path = inputs.capture.scans / "trajectory.txt"
    if not path.exists():
        return None
    trajectory = inputs.drift.corrected if inputs.drift else read_trajectory(path)
    seconds = np.array(times, float)
    past_the_ends = np.abs(seconds - seconds.clip(*trajectory.times[[0, -1]]))
    if len(trajectory.times) < 2 or past_the_ends.max() > _SECONDS_PAST_THE_ENDS:
        return None
    lidar_from_cameras = np.linalg.solve(trajectory.at(seconds), [photo.camera.world_from_camera for photo in photos])
    places = lidar_from_cameras[:, :3, 3]
    folders = np.array([photo.camera.name.rpartition("/")[0] for photo in photos])
    strays = [places[folders == each] - np.median(places[folders == each], axis=0) for each in set(folders)]
    distances = np.linalg.norm(np.concatenate(strays), axis=1)
    return trajectory if np.quantile(distances, _RIDING_SHARE) < _RIDING_METRES else None
