"""Deciding how a set of point files gets into the world: by a trajectory, by their own poses, or as they are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from plumbsplat.errors import InputError, blaming
from plumbsplat.lidar.cloud import METRES, Cloud
from plumbsplat.lidar.deskew import deskew
from plumbsplat.lidar.formats import read_parts, read_viewpoint
from plumbsplat.lidar.frames import SAMPLED_SCANS, are_in_world_frame, is_seen_from_origin
from plumbsplat.lidar.scans import Sweep, evenly_spread
from plumbsplat.lidar.times import file_time, return_times
from plumbsplat.lidar.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class ScanFiles:
    """Point files that belong together, with what has been worked out about their frame."""

    paths: Sequence[Path]
    trajectory: Trajectory | None
    viewpoints: dict[Path, np.ndarray]  # the poses (4, 4) in PCD headers, for files that the trajectory cannot place
    in_world: bool  # whether the points are already in the world, so that poses only say where the sensor was
    to_metres: bool = True  # whether a unit that a file states is converted
    corrected: Trajectory | None = None  # by which the scans are placed, if not by the `trajectory` that came with them
    held: Mapping[Path, Cloud] = field(default_factory=dict)  # sweeps that were cut from a walk, and are no files

    @classmethod
    def of(cls, paths: Sequence[Path], trajectory: Trajectory | None = None) -> Self:
        """Look at a few of the files that have a pose from outside their points, to tell which frame they are in."""
        times = {path: time for path in paths if trajectory and (time := file_time(path)) is not None}
        stated = {path: read_viewpoint(path) for path in paths if path not in times}
        viewpoints = {path: pose for path, pose in stated.items() if pose is not None}

        posed, scans, poses = [*times] or [*viewpoints], [], []
        for path in (posed[index] for index in evenly_spread(len(posed), most=SAMPLED_SCANS)):
            for cloud in islice(read_parts(path), 1):
                if cloud.world_from_cloud is None:
                    scans.append(cloud.points)
                    poses.append(trajectory.at([times[path]])[0] if trajectory and times else viewpoints[path])
        return cls(paths, trajectory, viewpoints, bool(scans) and are_in_world_frame(scans, np.array(poses)))

    def clouds(self, path: Path) -> Iterator[Cloud]:
        """Yield one file's parts, each with its pose unless that is left to the trajectory."""
        is_station = False
        for cloud in [self.held[path]] if self.held else read_parts(path):
            if not self.to_metres and cloud.metres_per_unit != METRES:
                cloud = replace(cloud, points=cloud.points / cloud.metres_per_unit, metres_per_unit=METRES)
            if path in self.viewpoints:
                cloud = self._at_viewpoint(cloud, self.viewpoints[path])
            if not cloud.continues:
                is_station = cloud.is_station or self._is_station(path, cloud)
            pose = np.eye(4) if is_station and cloud.world_from_cloud is None else cloud.world_from_cloud
            yield replace(cloud, world_from_cloud=pose, is_station=is_station)

    def sweep(self, path: Path, cloud: Cloud, *, tolerance: float) -> tuple[Sweep, bool]:
        """Put one of a file's `clouds` into the world, and tell whether the sweep's origins are the sensor's."""
        pose = cloud.world_from_cloud
        if self.trajectory is None or pose is not None:
            points = cloud.world_points
            origin = pose[:3, 3] if pose is not None and cloud.is_station else np.median(points[::64], axis=0)
            return replace(Sweep.from_origin(origin, points - origin), continues=cloud.continues), cloud.is_station
        stays = self.in_world and self.corrected is None
        points, times = (cloud.points, _times(path, cloud)) if stays else self.in_sensor_frame(path, cloud)
        with blaming(path):
            sweep = deskew(points, times, self.corrected or self.trajectory, tolerance=tolerance, in_world=stays)
        return replace(sweep, continues=cloud.continues), True

    def in_sensor_frame(self, path: Path, cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
        """Return the points (N, 3) of a cloud that the trajectory places, and their seconds: (N,), or (1,) for all."""
        assert self.trajectory is not None
        times = _times(path, cloud)
        return self.trajectory.to_sensor(cloud.points, times) if self.in_world else cloud.points, times

    def _at_viewpoint(self, cloud: Cloud, pose: np.ndarray) -> Cloud:
        """A viewpoint is the sensor's pose. Some writers leave the points in its frame, and others in the world's."""
        points = (cloud.points - pose[:3, 3]) @ pose[:3, :3] if self.in_world else cloud.points
        return replace(cloud, points=points, world_from_cloud=pose)

    def _is_station(self, path: Path, cloud: Cloud) -> bool:
        """Decide for a file that does not say so itself, such as the reference station, whose pose is the identity."""
        if path in self.viewpoints:
            positions = (pose[:3, 3] for pose in self.viewpoints.values())
            if any((position != self.viewpoints[path][:3, 3]).any() for position in positions):
                return True
        elif cloud.world_from_cloud is None:
            if self.trajectory or not self.viewpoints or path.suffix.lower() != ".pcd":
                return False
        elif len(self.paths) == 1:
            return False
        return is_seen_from_origin(cloud.points)


def _times(path: Path, cloud: Cloud) -> np.ndarray:
    if (stamp := file_time(path)) is None:
        raise InputError(
            f"{path}: its name is not a time, so the trajectory cannot place it; name it like 1700000000.25.pcd, "
            "or remove trajectory.txt if it is a merged cloud in the world's frame"
        )
    with blaming(path):
        return return_times(cloud.times, stamp=stamp)
