"""A handheld scanner's cloud of a whole walk, read as if it were the recording that it was made from."""

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from plumbsplat.errors import InputError
from plumbsplat.lidar import read_trajectory
from plumbsplat.lidar.cloud import Cloud
from plumbsplat.lidar.formats import READERS
from plumbsplat.lidar.times import file_time, return_times
from plumbsplat.lidar.walks import is_walk, read_walk
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.recording import Message, Stream


def is_cloud_file(path: Path) -> bool:
    return path.suffix.lower() in READERS and path.is_file()


class WholeCloud:
    """One stream of raw scans, which the trajectory in `--poses` takes back into the LiDAR's frame."""

    def __init__(self, path: Path, robot: Robot) -> None:
        if not robot.pose_file or robot.poses_of != "lidar":
            raise InputError(
                f"{path}: a whole cloud needs its scanner's trajectory; give --poses FILE --poses-of lidar"
            )
        if not is_walk([path]):
            raise InputError(
                f"{path}: its points have no times, so the trajectory cannot place the beams; export it with them"
            )
        self._trajectory = read_trajectory(robot.pose_file)
        self._sweeps = read_walk([path], self._trajectory).sweeps
        self._stream = Stream(path.name, "cloud")
        self.counts = {self._stream: len(self._sweeps)}
        self.numbered: set[Stream] = set()
        self.unread: list[str] = []

    def messages(self, streams: Collection[Stream]) -> Iterator[Message]:
        for name, cloud in self._sweeps.items():
            stamp = file_time(name) or 0.0
            yield Message(self._stream, stamp, "/lidar", partial(self._in_sensor_frame, cloud, stamp))

    def _in_sensor_frame(self, cloud: Cloud, stamp: float) -> Cloud:
        return Cloud(self._trajectory.to_sensor(cloud.points, return_times(cloud.times, stamp=stamp)), cloud.times)
