"""Poses from an odometry topic, or from the scans themselves through KISS-ICP."""

from collections.abc import Iterable

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.extras import require
from plumbsplat.lidar import Trajectory
from plumbsplat.prepare.robot.clouds import CloudStream
from plumbsplat.prepare.robot.recording import Message, Recording, Stream
from plumbsplat.prepare.robot.scans import load_scan
from plumbsplat.prepare.robot.tracking import Tracking, trusted_poses
from plumbsplat.progress import Reporter
from plumbsplat.registration.gyro import Gyro
from plumbsplat.registration.odometry import Odometry

_LOST_VARIANCE = 9999  # m², by which RTAB-Map and others mark a pose as lost


def topic_poses(messages: Iterable[Message], name: str) -> tuple[Tracking, str]:
    """Return a topic's poses, and the frame that it says they are of, if any. Of two for one time the last holds."""
    rows, frames = {}, set()
    for message in messages:
        transform, variance = message.load()
        rows[message.time] = [*transform.pose, variance]
        frames.add((transform.parent, transform.child))
    if len(frames) > 1:
        raise InputError(f"{name} mixes the poses of different frames; record one pair of frames in a topic")
    times = np.array(sorted(rows))
    table = np.array([rows[time] for time in times])
    is_lost = table[:, 7] >= _LOST_VARIANCE
    if is_lost.mean() < 0.5:  # or else it is only this node's way to say that it has no estimate of the variance
        table[is_lost] = np.nan
    return trusted_poses(times, table[:, :7], name), frames.pop()[1]


def scan_poses(
    recording: Recording, lidar: CloudStream, gyro: Gyro | None, report: Reporter
) -> tuple[Tracking, Trajectory]:
    """Find the poses of the clouds' frame from the scans. Return when they are known, and the path in full detail."""
    require("kiss_icp", extra="robot", to="find poses from the scans")
    odometry, total = Odometry(gyro), recording.count([lidar.stream])
    with report.task("Registering scans with KISS-ICP") as advance:
        for done, message in enumerate(recording.messages([lidar.stream]), 1):
            odometry.add(load_scan(message, is_raw=lidar.state == "raw"))
            advance(done / total)
    if (trajectory := odometry.trajectory) is None:
        raise InputError(
            f"{lidar.stream.name}: KISS-ICP lost its way, as it does if scans are few, far apart or turn fast; "
            "give --poses from a LiDAR-inertial odometry"
        )
    if gyro and not gyro.is_trusted:
        report.say("The gyroscope is not used, since it does not help to predict the scans' turns.")
    times = np.union1d(odometry.scan_times, trajectory.times[[0, -1]])
    return Tracking(Trajectory.of(times, trajectory.at(times))), trajectory


def read_gyro(recording: Recording, imu: Stream, cloud_from_imu: np.ndarray | None) -> Gyro:
    """Read an IMU's turning rates. Its pose (4, 4) in the clouds' frame need not be known."""
    readings = imu_readings(recording, imu)
    return Gyro(readings[:, 0], readings[:, 4:], None if cloud_from_imu is None else cloud_from_imu[:3, :3])


def imu_readings(recording: Recording, imu: Stream) -> np.ndarray:
    """Return rows (N, 7) of a time, an acceleration and a turning rate."""
    return np.array([[message.time, *message.load()] for message in recording.messages([imu])])
