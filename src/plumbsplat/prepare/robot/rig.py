"""Working out the rig of a recording: its sensors, how they are mounted, and where it went."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory
from plumbsplat.prepare.robot.cameras import RigCamera
from plumbsplat.prepare.robot.clouds import CloudStream, check_moved, looks_registered
from plumbsplat.prepare.robot.frames import Frames
from plumbsplat.prepare.robot.lidar_path import LidarPath, follow_lidar, scan_loader
from plumbsplat.prepare.robot.odometry import read_gyro, scan_poses
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.poses import given_poses
from plumbsplat.prepare.robot.recording import Kind, Recording, Stream, listed
from plumbsplat.prepare.robot.sensors import GivenPoses, Sensors
from plumbsplat.prepare.robot.tracking import Tracking
from plumbsplat.progress import Reporter


@dataclass(frozen=True, eq=False)
class Rig:
    """The sensors that are used, and the poses of the frame `body`."""

    cameras: dict[Stream, RigCamera]
    lidar: CloudStream | None
    imu: Stream | None
    frames: Frames
    body: str
    tracking: Tracking
    """The times at which the poses are known."""
    trajectory: Trajectory
    """The poses, once the scans have corrected them."""
    path: LidarPath | None


def find_rig(
    recording: Recording, sensors: Sensors, robot: Robot, report: Reporter, *, pictures: Collection[Stream] = ()
) -> Rig:
    """Choose the streams and link their frames. Whatever the user must answer is asked before KISS-ICP's slow work.

    `pictures` are images that are used although they are of no calibrated camera.
    """
    poses = given_poses(recording, robot, sensors)
    world = poses.world if poses else ""
    lidar = sensors.lidar(world)
    if poses and (poses.tracking.trajectory.times % 1).any():
        _check_timed(recording, [*(camera.stream for camera in sensors.cameras), *([lidar.stream] if lidar else [])])
    frames, body = sensors.linked_to(poses, lidar)

    if poses is None:
        if lidar is None or lidar.state == "registered":
            raise InputError(
                "there are no poses, nor scans in the LiDAR's frame to find them from; give --poses, or for photos "
                "alone give just their folder"
            )
        body = lidar.cloud_frame
        gyro = read_gyro(recording, sensors.imu, frames.find(body, "imu")) if sensors.imu else None
        tracking, trajectory = scan_poses(recording, lidar, gyro, report)
        if not robot.clouds:
            check_moved(lidar, tracking)
    else:
        tracking, trajectory = poses.tracking, poses.tracking.trajectory
        in_world = f" in {world}" if world else ""
        report.say(f"Poses: {len(tracking.trajectory.times):,} of {body}{in_world}, from {poses.source}.")
        if lidar and lidar.state != "registered" and not robot.clouds:
            body_from_cloud = frames.between(body, lidar.cloud_frame)
            if looks_registered(recording, lidar, tracking, body_from_cloud):
                report.say(f"{lidar.stream.name}: its points lie in the world's frame already (see --clouds).")
                lidar = CloudStream(lidar.stream, "registered", world, lidar.sensor_frame)

    for note in tracking.notes:
        report.say(note)
    _report_unused(recording, sensors, pictures, lidar, poses, report)
    path = None
    if lidar:
        body_from_lidar = frames.between(body, "lidar")
        given = trajectory.mounted(body_from_lidar)
        loader = scan_loader(lidar, frames, world, given)
        path = follow_lidar(recording, lidar, loader, tracking, given, is_own=poses is None, report=report)
        if path.trajectory is not given:
            trajectory = path.trajectory.mounted(np.linalg.inv(body_from_lidar))
    cameras = {camera.stream: camera for camera in sensors.cameras}
    return Rig(cameras, lidar, sensors.imu, frames, body, tracking, trajectory, path)


def _check_timed(recording: Recording, streams: Sequence[Stream]) -> None:
    if stream := next(filter(recording.is_numbered, streams), None):
        raise InputError(
            f"{stream.name}: its files are numbered, but the poses are timed; name each by its seconds, like 17.0.png"
        )


def _report_unused(
    recording: Recording,
    sensors: Sensors,
    pictures: Collection[Stream],
    lidar: CloudStream | None,
    poses: GivenPoses | None,
    report: Reporter,
) -> None:
    """Name the images, clouds and poses that are passed over, with the option that would use them."""
    images = *pictures, *(camera.stream for camera in sensors.cameras)
    used = {*(stream.name for stream in images), lidar and lidar.stream.name, poses and poses.source}
    options: dict[Kind, str] = {"image": "--camera", "cloud": "--lidar", "pose": "--poses"}
    for kind, option in options.items():
        if unused := [stream for stream in recording.streams(kind) if stream.name not in used]:
            report.say(f"Not used: {listed(unused)} (see {option}).")
    if sensors.tf.moving_frames and "/tf" not in used:
        report.say(f"Not used: the motion of {', '.join(sensors.tf.moving_frames[:8])} on /tf (see --poses tf).")
