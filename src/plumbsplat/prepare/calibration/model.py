"""What a calibration says, whatever its format."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plumbsplat.prepare.calibration.camera_info import CameraInfo
from plumbsplat.sensors import Lens

SINGLE_CAMERA = "camera"
"""The name of a file's only camera, if the file gives it none."""


class Link(NamedTuple):
    """The rigid pose of a child frame in a parent frame."""

    parent: str
    child: str
    parent_from_child: np.ndarray  # (4, 4), in metres


@dataclass(frozen=True)
class CalibratedCamera:
    """One camera of a calibration.

    Attributes:
        topic: The topic that was calibrated, or an empty string.
        time_shift: Seconds to add to its stamps, to put them on the other sensors' clock.
        skew: The image shows at (x + skew[0]·y, y + skew[1]·x) what `lens` projects to (x, y), in pixels from the
            principal point. No lens model has these terms, so images are resampled to remove them.
        info: The ROS CameraInfo that `lens` came from, which also describes the rectified images.
    """

    name: str
    lens: Lens
    topic: str = ""
    time_shift: float = 0.0
    skew: tuple[float, float] = (0.0, 0.0)
    info: CameraInfo | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """Cameras, and the links between them and the frames `imu`, `lidar` and `base`, the most direct first.

    Attributes:
        notes: Sentences for the user about what was approximated.
        bag_time_shift: Seconds to add to the cameras' stamps in a bag, but not to the names of logged images.
        readout: Seconds from a rolling shutter's first row to its last.
        is_own: Whether plumbsplat made it, from a walk whose clock says nothing of the next one's.
    """

    cameras: tuple[CalibratedCamera, ...] = ()
    links: tuple[Link, ...] = ()
    notes: tuple[str, ...] = ()
    bag_time_shift: float = 0.0
    readout: float = 0.0
    is_own: bool = False
