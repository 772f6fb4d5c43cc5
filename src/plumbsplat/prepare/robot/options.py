"""What a recording may not say of itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from plumbsplat.errors import InputError

CLOUD_STATES = ("raw", "deskewed", "registered")


@dataclass(frozen=True, kw_only=True)
class Robot:
    """The options of `prepare` for a robot, by the same names. Those left out are told from the recording."""

    calibration: str | Path | None = None
    cameras: Sequence[str] = ()
    """Those to use: each a name in the calibration, or `NAME=TOPIC`. A folder's name serves as a topic."""
    lidar: str | None = None
    """A topic, or `none`."""
    clouds: str | None = None
    """One of CLOUD_STATES."""
    imu: str | None = None
    poses: str | Path | None = None
    """A topic, a TUM file or `kiss-icp`."""
    poses_of: str | None = None
    """The frame that the poses are of."""
    mounts: Sequence[str] = ()
    """Each `PARENT CHILD x y z qx qy qz qw`: the child's pose in the parent's frame."""
    model: str | Path | None = None
    """A COLMAP model of photos that are named by time, in any frame and scale."""
    spacing: float = 0.2
    """Metres between the photos, and the scans, that are kept."""

    def __post_init__(self) -> None:
        if self.clouds not in (None, *CLOUD_STATES):
            raise InputError(f"--clouds {self.clouds} is not known; give one of {', '.join(CLOUD_STATES)}")
        if not 0 <= self.spacing < math.inf:
            raise InputError(f"--spacing {self.spacing} is not a distance; give metres, or 0 to keep everything")

    @property
    def pose_file(self) -> Path | None:
        return Path(self.poses) if self.poses and Path(self.poses).is_file() else None

    @property
    def files(self) -> list[Path]:
        return [Path(path) for path in (self.calibration, self.model, self.pose_file) if path]
