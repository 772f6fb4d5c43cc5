"""Working out the rig of a recording: its sensors, how they are mounted, and where it went."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory, read_trajectory
from plumbsplat.prepare.calibration import CalibratedCamera, Calibration, Link
from plumbsplat.prepare.robot.choice import choose, choose_cameras, choose_lidar, cloud_state
from plumbsplat.prepare.robot.frames import Frames
from plumbsplat.prepare.robot.odometry import scan_poses, topic_poses
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.recording import Recording, Stream
from plumbsplat.progress import Reporter

KISS_ICP = "kiss-icp"
_LIDAR_FRAME = re.compile("lidar|laser|velodyne|livox|hesai|pandar|os_sensor", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Lidar:
    stream: Stream
    state: str  # one of CLOUD_STATES
    frame: str  # the one that its points are in, unless they are registered
    own_frame: str  # the LiDAR's, in the bag, or empty


@dataclass(frozen=True, eq=False)
class Rig:
    cameras: dict[Stream, CalibratedCamera]
    lidar: Lidar | None
    imu: Stream | None
    frames: Frames
    body: str  # the frame that the poses are of
    trajectory: Trajectory


def find_rig(recording: Recording, calibration: Calibration, robot: Robot, *, spires: bool, report: Reporter) -> Rig:
    """Every question that the user must answer is asked before the slow work of KISS-ICP."""
    by_name = {camera.name: camera for camera in calibration.cameras}
    topics = {name: camera.topic for name, camera in by_name.items()}
    chosen = choose_cameras(recording.streams("image"), topics, robot.cameras)
    if not robot.cameras and (absent := by_name.keys() - chosen.keys()):
        report.say(f"There are no images of {', '.join(sorted(absent))}; --camera NAME=TOPIC says where they are.")

    from_topic = not robot.pose_file and robot.poses != KISS_ICP
    odometry = choose(recording.streams("pose"), str(robot.poses or ""), "--poses") if from_topic else None
    world = recording.frame(odometry) if odometry else ""
    given, child = _given_poses(recording, odometry, robot.pose_file)
    clouds = choose_lidar(recording, robot, world=world, prefer="deskewed" if spires else "raw")
    imu = choose(recording.streams("imu"), robot.imu, "--imu")

    if given and (given.times % 1).any():
        _check_timed(recording, [*chosen.values(), *([clouds] if clouds else [])])

    frames = Frames(by_name)
    for mount in robot.mounts:
        frames.add_mount(mount)
    lidar = _lidar(recording, clouds, robot.clouds, world=world, spires=spires) if clouds else None
    named = {name: recording.frame(stream) for name, stream in {**chosen, "imu": imu}.items() if stream}
    static = {link.child: link for message in recording.messages(recording.streams("links")) for link in message.load()}
    _add_links(frames, calibration.links, static.values(), named, lidar.own_frame if lidar else "", world)
    body = _body(frames, robot, child, odometry.name if odometry else str(robot.poses), lidar) if given else "lidar"
    in_bag = [*static, *(link.parent for link in static.values()), *named.values(), child]
    frames.check_mounts([*in_bag, body, *((lidar.frame, lidar.own_frame) if lidar else ())])
    if lidar and lidar.state == "registered" and world and (frame := recording.frame(lidar.stream)) not in ("", world):
        raise InputError(f"{lidar.stream.name} is in {frame}, but the poses are in {world}; give another --lidar")

    hint = "; if the poses are a sensor's, give --poses-of imu or lidar" if body == child and child else ""
    for sensor in (*([] if robot.model else chosen), *(["lidar", lidar.frame] if lidar else [])):
        frames.between(body, sensor, hint=hint)
    if given is None:
        if lidar is None or lidar.state == "registered":
            raise InputError(
                "there are no poses, nor scans in the LiDAR's frame to find them from; give --poses, or for photos "
                "alone give just their folder"
            )
        body, given = lidar.frame, scan_poses(recording, lidar.stream, is_raw=lidar.state == "raw", report=report)
    else:
        report.say(f"Poses: {len(given.times):,} of {body}, from {odometry.name if odometry else robot.poses}.")
    return Rig({stream: by_name[name] for name, stream in chosen.items()}, lidar, imu, frames, body, given)


def _given_poses(recording: Recording, odometry: Stream | None, file: Path | None) -> tuple[Trajectory | None, str]:
    if odometry:
        return topic_poses(recording.messages([odometry]), odometry.name)
    return read_trajectory(file) if file else None, ""


def _check_timed(recording: Recording, streams: list[Stream]) -> None:
    if stream := next(filter(recording.is_numbered, streams), None):
        raise InputError(
            f"{stream.name}: its files are numbered, but the poses are timed; name each by its seconds, like 17.0.png"
        )


def _lidar(recording: Recording, stream: Stream, state: str | None, *, world: str, spires: bool) -> Lidar:
    """A driver's clouds are in the LiDAR's frame, but SLAM systems publish theirs in the frame that they track."""
    state, frame = state or cloud_state(recording, stream, world), recording.frame(stream)
    if state == "raw" or (state == "deskewed" and _LIDAR_FRAME.search(frame)):
        return Lidar(stream, state, "lidar", frame)
    raw = {recording.frame(s) for s in recording.streams("cloud") if cloud_state(recording, s, world) == "raw"}
    own = raw.pop() if len(raw) == 1 and (state == "deskewed" or frame not in raw) else ""
    return Lidar(stream, state, "lidar" if state == "registered" else frame or ("base" if spires else "lidar"), own)


def _add_links(
    frames: Frames, calibrated: Iterable[Link], static: Iterable[Link], named: dict[str, str], lidar: str, world: str
) -> None:
    """Sensors cannot be in one place, so a frame that several of them have `named` is only a driver's default."""
    uses = Counter([*named.values(), lidar, world])
    own = {"lidar": lidar} | {sensor: frame for sensor, frame in named.items() if uses[frame] == 1}
    for sensor, frame in own.items():
        if frame in frames.in_mounts:  # so that the mount prevails, by whichever name it knows the sensor
            frames.add_alias(sensor, frame)
    frames.add(calibrated)
    for sensor in ("lidar", "imu"):
        frames.add_alias(sensor, own.pop(sensor, ""))
    frames.add(static)
    for camera, frame in own.items():
        frames.add_alias(camera, frame)


def _body(frames: Frames, robot: Robot, child: str, source: str, lidar: Lidar | None) -> str:
    if not robot.poses_of:
        if not child:
            raise InputError(f"{source} does not say whose poses it holds; give --poses-of imu, lidar or another frame")
        return child
    body = frames.named(robot.poses_of)
    if not lidar or child != lidar.own_frame:
        frames.add_alias(body, child)
    return body
