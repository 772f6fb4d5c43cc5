"""Converting a recording to a capture."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from plumbsplat.capture import Photo, load_capture
from plumbsplat.capture.circle import find_circle
from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration import Calibration, read_calibrations
from plumbsplat.prepare.pictures.carried import MIN_PHOTOS, mask_carried
from plumbsplat.prepare.robot.cameras import find_cameras
from plumbsplat.prepare.robot.motion import Keyframes, find_up
from plumbsplat.prepare.robot.odometry import imu_readings
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.points import triangulate
from plumbsplat.prepare.robot.posing import ModelPoses, MountedPoses
from plumbsplat.prepare.robot.recording import DamagedImageError, Recording, Stream, listed
from plumbsplat.prepare.robot.rig import Rig, find_rig
from plumbsplat.prepare.robot.sensors import Sensors
from plumbsplat.prepare.robot.sources import is_spires, open_recording, with_layout
from plumbsplat.prepare.robot.writer import CaptureWriter
from plumbsplat.progress import Reporter

_NAMED_DAMAGED = 5  # how many damaged images of a stream are named


@dataclass
class _Outcome:
    """What became of a stream's messages."""

    kept: int = 0
    unposed: list[float] = field(default_factory=list)  # their times
    damaged: dict[float, str] = field(default_factory=dict)  # the cause, by the stamp


def prepare_robot(sources: Sequence[Path], out: Path, robot: Robot, *, report: Reporter, mask: bool = True) -> None:
    """Write a capture, in the frame of the poses, into the empty folder `out`. `mask` hides what rides along."""
    robot = with_layout(robot, sources)
    spires = any(map(is_spires, sources))
    calibration = announce_calibration(robot, report)
    model = ModelPoses(Path(robot.model)) if robot.model else None
    if model and not calibration:
        calibration = Calibration(tuple(model.own_cameras()))
    with ExitStack() as stack:
        recording = open_recording(sources, robot, stack)
        for phrase in recording.unread:
            report.say(f"Not read: {phrase}.")
        cameras = find_cameras(recording, calibration, robot.cameras, report)
        rig = find_rig(recording, Sensors(recording, cameras, calibration, robot, spires=spires), robot, report)
        keyframes = Keyframes(rig.tracking, robot.spacing)
        if model:
            model.align_to(rig, report)
        writer = CaptureWriter(out, rig)
        copy_messages(recording, rig, keyframes, model or MountedPoses(rig, keyframes), writer, report)
        if not writer.cameras:
            raise InputError(
                f"none of the model's photos is in {listed(list(rig.cameras))}; give the photos that it poses"
            )
        if model and (missing := model.photo_count - len(writer.cameras)) > 0:
            report.say(
                f"Not used: {missing:,} of the model's photos, which are not in the recording or not on its trajectory."
            )
        for note in writer.photos.finish():
            report.say(note)
        up = np.array([0.0, 0, 1]) if spires and rig.body == "base" else imu_up(recording, rig, report)
    points = model.points if model else np.zeros((0, 3))
    points = points if len(points) else triangulate(out, list(writer.cameras.values()), report)
    writer.finish(points, up, readout=calibration.readout if calibration else 0.0)
    if mask:
        capture = load_capture(out)
        with report.task("Looking for what moves with the cameras"):
            mask_carried(capture, _by_folder(capture.photos), report)


def _by_folder(photos: Sequence[Photo]) -> list[list[Photo]]:
    """Group photos by their folder and size, and give each group one lens, with its image circle."""
    groups = defaultdict(list)
    for photo in photos:
        groups[photo.path.parent, photo.camera.lens.width, photo.camera.lens.height].append(photo)
    cameras = []
    for own in groups.values():
        lens = own[0].camera.lens
        lens = replace(lens, circle=find_circle(own)) if lens.has_rim and len(own) >= MIN_PHOTOS else lens
        cameras.append([photo.through(lens) for photo in own])
    return cameras


def announce_calibration(robot: Robot, report: Reporter) -> Calibration | None:
    """Read the calibration files, if there are any, and say what they hold."""
    if not robot.calibrations:
        return None
    calibration = read_calibrations(robot.calibrations)
    lenses = (
        f"{each.name} ({each.lens.model} {each.lens.width}x{each.lens.height}, fx {each.lens.fx:.3f})"
        for each in calibration.cameras
    )
    report.say(f"Calibration: {', '.join(lenses)}.")
    for note in calibration.notes:
        report.say(note)
    return calibration


def copy_messages(
    recording: Recording,
    rig: Rig,
    keyframes: Keyframes,
    poses: MountedPoses | ModelPoses,
    writer: CaptureWriter,
    report: Reporter,
) -> None:
    """Write the photos and scans that are kept. A damaged image leaves its place to the next one."""
    streams = [*rig.cameras, *([rig.lidar.stream] if rig.lidar else [])]
    outcomes = {stream: _Outcome() for stream in streams}
    total = recording.count(streams)
    scanned = set()
    with report.task("Writing photos and scans") as advance:
        for done, message in enumerate(recording.messages(streams), 1):
            outcome = outcomes[message.stream]
            camera = rig.cameras[message.stream].calibrated if message.stream in rig.cameras else None
            time = message.time + (camera.time_shift if camera else 0)
            if not rig.tracking.covers(time):
                outcome.unposed.append(time)
            elif camera and (posed := poses.camera(camera, message.time)):
                try:
                    writer.add_photo(message, posed, time, camera.skew if posed.lens is camera.lens else (0, 0))
                except DamagedImageError as error:
                    outcome.damaged[message.time] = str(error)
                else:
                    poses.mark_kept(camera, message.time)
                    outcome.kept += 1
            elif not camera and (interval := keyframes.interval(time)) not in scanned and writer.add_scan(message):
                scanned.add(interval)
                outcome.kept += 1
            advance(done / total)
    for stream, outcome in outcomes.items():
        _report_outcome(stream, outcome, recording.count([stream]), rig, report)


def _report_outcome(stream: Stream, outcome: _Outcome, count: int, rig: Rig, report: Reporter) -> None:
    """Say what was kept of a stream's `count` messages, and refuse a stream of which nothing could be."""
    if len(outcome.unposed) == count:
        first, last = rig.trajectory.times[[0, -1]]
        raise InputError(
            f"{stream.name} is stamped from {min(outcome.unposed):.3f} to {max(outcome.unposed):.3f} s, but the poses "
            f"run from {first:.3f} to {last:.3f} s; put the sensors on one clock"
        )
    if outcome.damaged and not outcome.kept:
        stamp, cause = next(iter(outcome.damaged.items()))
        raise InputError(
            f"{stream.name}, the image at {stamp:.6f} s: {cause}, and no other is whole; copy the recording again, or "
            "choose other cameras with --camera"
        )
    sensor = rig.cameras[stream].name if stream in rig.cameras else f"LiDAR, {rig.lidar and rig.lidar.state}"
    line = f"{sensor}: kept {outcome.kept:,} of {count:,} from {stream.name}"
    if outcome.unposed:
        line += f"; {len(outcome.unposed):,} had no pose"
    if outcome.damaged:
        stamps = ", ".join(f"{stamp:.6f}" for stamp in list(outcome.damaged)[:_NAMED_DAMAGED])
        more = ", ..." if len(outcome.damaged) > _NAMED_DAMAGED else ""
        line += f"; {len(outcome.damaged):,} damaged and skipped, at {stamps}{more} s"
    report.say(f"{line}.")


def imu_up(recording: Recording, rig: Rig, report: Reporter) -> np.ndarray | None:
    """Return the unit vector against gravity, or say why it is unknown."""
    mounting = rig.frames.find(rig.body, "imu")
    if rig.imu is None or mounting is None:
        report.say(f"Up is unknown, since {'the IMU has no mounting' if rig.imu else 'there is no IMU topic'}.")
        return None
    readings = imu_readings(recording, rig.imu)
    up = find_up(rig.trajectory.mounted(mounting), readings[:, 0], readings[:, 1:4])
    if up is None:
        report.say(f"Up is unknown, since {rig.imu.name} shows no steady gravity; check its mounting and its clock.")
    else:
        report.say(f"Up is {np.degrees(np.arccos(up[2].clip(-1, 1))):.1f}° from the poses' z axis, by {rig.imu.name}.")
    return up
