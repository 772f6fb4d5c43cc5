"""From a recording to a capture."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration import Calibration, read_calibration
from plumbsplat.prepare.robot.choice import cameras_in_bag, listed
from plumbsplat.prepare.robot.motion import Route, find_up
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.points import triangulate
from plumbsplat.prepare.robot.posing import Modelled, Mounted
from plumbsplat.prepare.robot.recording import Recording, Stream
from plumbsplat.prepare.robot.rig import Rig, find_rig
from plumbsplat.prepare.robot.sources import is_spires, open_recording, with_layout
from plumbsplat.prepare.robot.writer import Writer
from plumbsplat.progress import Reporter


def prepare_robot(sources: Sequence[Path], out: Path, robot: Robot, *, report: Reporter) -> None:
    """Write a capture, in the frame of the poses, into the empty folder `out`."""
    robot, spires = with_layout(robot, sources), any(map(is_spires, sources))
    calibration = read_calibration(robot.calibration) if robot.calibration else None
    model = Modelled(Path(robot.model)) if robot.model else None
    with ExitStack() as stack:
        recording = open_recording(sources, stack)
        calibration = calibration or Calibration(tuple(model.own_cameras() if model else cameras_in_bag(recording)))
        if not calibration.cameras:
            raise InputError(
                f"{sources[0]}: nothing says what lenses took its images ({listed(recording.streams('image'))}); give "
                "--calibration with a Kalibr YAML, a Basalt JSON or Oxford Spires' sensor.yaml"
            )
        rig = find_rig(recording, calibration, robot, spires=spires, report=report)
        route = Route(rig.trajectory, robot.spacing)
        if model:
            model.align_to(rig, route, report)
        posing, writer = model or Mounted(rig, route), Writer(out, rig)
        _copy(recording, rig, route, posing, writer, report)
        up = np.array([0.0, 0, 1]) if spires and rig.body == "base" else _up(recording, rig, report)
    points = model.points if model else np.zeros((0, 3))
    writer.finish(points if len(points) else triangulate(out, list(writer.cameras.values()), report), up)


def _copy(
    recording: Recording, rig: Rig, route: Route, posing: Mounted | Modelled, writer: Writer, report: Reporter
) -> None:
    streams = [*rig.cameras, *([rig.lidar.stream] if rig.lidar else [])]
    total, scanned = recording.count(streams), set()
    kept: Counter[Stream] = Counter()
    unposed: dict[Stream, list[float]] = defaultdict(list)
    with report.task("Writing photos and scans") as advance:
        for done, message in enumerate(recording.messages(streams), 1):
            camera = rig.cameras.get(message.stream)
            time = message.time + (camera.time_shift if camera else 0)
            if not route.covers(time):
                unposed[message.stream].append(time)
            elif camera and (view := posing.camera(camera, message.time)):
                writer.add_photo(message, view, time)
                kept[message.stream] += 1
            elif not camera and rig.lidar and route.leg(time) not in scanned and writer.add_scan(message, rig.lidar):
                scanned.add(route.leg(time))
                kept[message.stream] += 1
            advance(done / total)

    for stream in streams:
        count, times = recording.count([stream]), unposed[stream]
        if len(times) == count:
            first, last = rig.trajectory.times[[0, -1]]
            raise InputError(
                f"{stream.name} is stamped from {min(times):.3f} to {max(times):.3f} s, but the poses run from "
                f"{first:.3f} to {last:.3f} s; put the sensors on one clock"
            )
        role = rig.cameras[stream].name if stream in rig.cameras else f"LiDAR, {rig.lidar and rig.lidar.state}"
        lost = f"; {len(times):,} had no pose" if times else ""
        report.say(f"{role}: kept {kept[stream]:,} of {count:,} from {stream.name}{lost}.")
    if not writer.cameras:
        raise InputError(f"none of the model's photos is in {listed(list(rig.cameras))}; give the photos that it poses")


def _up(recording: Recording, rig: Rig, report: Reporter) -> np.ndarray | None:
    mounting = rig.frames.find(rig.body, "imu")
    if rig.imu is None or mounting is None:
        report.say(f"Up is unknown, since {'the IMU has no mounting' if rig.imu else 'there is no IMU topic'}.")
        return None
    readings = np.array([[message.time, *message.load()] for message in recording.messages([rig.imu])])
    up = find_up(rig.trajectory.mounted(mounting), readings[:, 0], readings[:, 1:])
    if up is None:
        report.say(f"Up is unknown, since {rig.imu.name} shows no steady gravity; check its mounting and its clock.")
    else:
        report.say(f"Up is {np.degrees(np.arccos(up[2].clip(-1, 1))):.1f}° from the poses' z axis, by {rig.imu.name}.")
    return up
