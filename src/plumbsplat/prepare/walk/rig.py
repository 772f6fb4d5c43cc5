"""What self-calibration finds, and what it finds it from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pycolmap

from plumbsplat.capture import Photo
from plumbsplat.points import random_subset
from plumbsplat.sensors import Lens

_MOST_POINTS, _MIN_VIEWS, _MOST_VIEWS = 5000, 3, 12  # of the model's points, and of the photos that show each


@dataclass(frozen=True)
class Clock:
    """The LiDAR's time is the camera's, plus `offset` seconds, plus `drift` times the seconds since `middle`."""

    middle: float
    offset: float
    drift: float = 0.0

    def on_lidar(self, times: np.ndarray) -> np.ndarray:
        return times + (self.offset + self.drift * (times - self.middle))


@dataclass(frozen=True, eq=False)
class CameraRig:
    """Cameras on a LiDAR, with the seconds that they take to read a photo from its first row to its last."""

    clock: Clock
    mountings: np.ndarray  # (C, 4, 4) lidar from camera
    lenses: Sequence[Lens]
    readout: float = 0.0


@dataclass(frozen=True, eq=False)
class Sightings:
    """Where the photos show some of the model's points, in the order of the points."""

    points: np.ndarray  # (N,) numbers from 0
    photos: np.ndarray  # (N,) indices
    pixels: np.ndarray  # (N, 2)

    @classmethod
    def read(cls, model: Path, photos: Sequence[Photo]) -> Self:
        """Read them from a COLMAP model of the photos."""
        reconstruction = pycolmap.Reconstruction(model)
        index_of = {photo.camera.name: index for index, photo in enumerate(photos)}
        keys = sorted(key for key, point in reconstruction.points3D.items() if point.track.length() >= _MIN_VIEWS)
        rows = []
        for number, key in enumerate(random_subset(np.array(keys), _MOST_POINTS).tolist()):
            views = [(each.image_id, each.point2D_idx) for each in reconstruction.point3D(key).track.elements]
            for image_key, row in random_subset(np.array(views), _MOST_VIEWS).tolist():
                image = reconstruction.image(image_key)
                rows.append([number, index_of[image.name], *image.point2D(row).xy])
        table = np.reshape(rows, (-1, 4))
        return cls(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:])


@dataclass(frozen=True, eq=False)
class Pictures:
    """Photos as structure from motion posed them, in a frame and a unit of its own."""

    times: np.ndarray  # (P,) seconds on the camera's clock
    poses: np.ndarray  # (P, 4, 4) model from camera
    cameras: np.ndarray  # (P,) which of the cameras took each
    lenses: Sequence[Lens]  # one for each camera
    sightings: Sightings
