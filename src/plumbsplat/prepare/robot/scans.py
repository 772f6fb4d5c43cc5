"""Loading a message's scan with its point times, and writing a capture's scan file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.times import return_times
from plumbsplat.prepare.robot.recording import Message
from plumbsplat.registration import TimedScan
from plumbsplat.registration.spin import Spin


@dataclass(frozen=True, eq=False)
class ScanLoader:
    """Brings a stream's scans into the LiDAR's own frame.

    Attributes:
        cloud_from_parent: The pose (4, 4), in the clouds' frame, of the world if they are registered, or of the LiDAR.
        registered_by: The LiDAR's trajectory that put registered clouds into the world, and None for other clouds.
        spin: What gives times to the returns of raw scans that have none.
    """

    is_raw: bool
    cloud_from_parent: np.ndarray
    registered_by: Trajectory | None
    spin: Spin | None = None

    def load(self, message: Message) -> TimedScan:
        points, times = load_scan(message, is_raw=self.is_raw)
        pose = self.cloud_from_parent
        if self.registered_by:
            pose = pose @ self.registered_by.at([message.time])[0]
        scan = TimedScan((points - pose[:3, 3]) @ pose[:3, :3], times)
        return self.spin.timed(scan) if self.spin and len(times) == 1 else scan


def load_scan(message: Message, *, is_raw: bool) -> TimedScan:
    """Return a scan in its cloud's frame. Unless it is raw, all its points hold for the stamp."""
    cloud = message.load()
    try:
        times = return_times(cloud.times if is_raw and len(cloud.points) else None, stamp=message.time)
    except InputError as error:
        raise InputError(f"{message.stream.name}, the scan at {message.time:.6f} s: {error}") from error
    return TimedScan(cloud.points, times)


def write_scan(path: Path, points: np.ndarray, delays: np.ndarray) -> None:
    """Write binary PCD. `delays` are the points' seconds after the time in the file's name, (N,) or (1,)."""
    from pypcd4 import Encoding, PointCloud

    table = np.column_stack([points, delays]) if len(delays) > 1 else points
    fields = ("x", "y", "z", "time")[: table.shape[1]]
    path.parent.mkdir(exist_ok=True)
    PointCloud.from_points(table.astype(np.float32), fields, [np.float32] * len(fields)).save(path, Encoding.BINARY)
