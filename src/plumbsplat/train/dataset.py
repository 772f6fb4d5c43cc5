"""What a run learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.lidar import Scans, Trajectory
from plumbsplat.sensors import Camera
from plumbsplat.stereo import SkyChoice
from plumbsplat.train.plan import shrunk_lens


@dataclass(frozen=True)
class Dataset:
    """All is about a local origin. The `withheld` photos are never read."""

    photos: Sequence[Photo]
    withheld: Sequence[Photo]
    points: np.ndarray
    scans: Scans | None = None
    trajectory: Trajectory | None = None
    """The LiDAR's, if the cameras ride with it and their times are known."""
    shrink: float = 1.0
    """How many times smaller than the capture's the photos are read."""
    up: np.ndarray | None = None
    """If the capture says."""
    readout: float = 0.0
    """A rolling shutter's seconds, if the capture says."""
    sky: SkyChoice = "auto"

    @property
    def cameras(self) -> list[Camera]:
        return [photo.camera for photo in self.photos]

    def shrunk(self, shrink: float) -> Self:
        """The same with smaller photos. Training takes that size for their own, and measures all its pixels there."""
        photos, withheld = (
            [photo.through(shrunk_lens(photo.camera.lens, shrink)) for photo in each]
            for each in (self.photos, self.withheld)
        )
        return replace(self, photos=photos, withheld=withheld, shrink=self.shrink * shrink)
