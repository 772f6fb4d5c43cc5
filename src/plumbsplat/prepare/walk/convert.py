"""From pictures and a LiDAR's recording to a capture, with the calibration that was found between them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from plumbsplat.capture import Photo, load_capture
from plumbsplat.capture.photo import has_shape
from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration import CalibratedCamera, Calibration, Link, read_calibrations
from plumbsplat.prepare.calibration.own import OWN_FILE, write_own
from plumbsplat.prepare.inputs import files_under
from plumbsplat.prepare.pictures import prepare_pictures
from plumbsplat.prepare.pictures.sources import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from plumbsplat.prepare.robot import Robot, is_recording
from plumbsplat.prepare.robot.cameras import uncalibrated_cameras
from plumbsplat.prepare.robot.convert import announce_calibration, copy_messages, imu_up
from plumbsplat.prepare.robot.motion import Keyframes
from plumbsplat.prepare.robot.posing import MountedPoses
from plumbsplat.prepare.robot.recording import ImageFile, Message, Recording, Stream, listed
from plumbsplat.prepare.robot.rig import Rig, find_rig
from plumbsplat.prepare.robot.sensors import Sensors
from plumbsplat.prepare.robot.sources import open_recording, with_layout
from plumbsplat.prepare.robot.whole_cloud import is_cloud_file
from plumbsplat.prepare.robot.writer import CaptureWriter
from plumbsplat.prepare.walk.adjustment import Adjusted
from plumbsplat.prepare.walk.calibrate import calibrate
from plumbsplat.prepare.walk.motions import MIN_STEPS, check_motion
from plumbsplat.prepare.walk.recorded import write_pictures
from plumbsplat.prepare.walk.rig import CameraRig, Clock, Pictures, Sightings
from plumbsplat.progress import Reporter
from plumbsplat.registration.patches import Patches
from plumbsplat.sensors import Camera

_MIN_READOUT = 0.002  # seconds; a shorter one is a global shutter's, as far as a walk can tell
_MAX_DELAY = 1.0  # seconds; a larger offset is between two clocks, and will be another next time


class Walk(NamedTuple):
    """The sources of a camera and of a LiDAR that recorded apart, and the options for the LiDAR's.

    Without `pictures`, the recording holds the images too, and `cameras` has each camera's by its name.
    """

    pictures: list[Path]
    recordings: list[Path]
    robot: Robot
    cameras: Mapping[str, Stream]


def uncalibrated_walk(paths: Sequence[Path], robot: Robot) -> Walk | None:
    """Sort the sources, if they hold scans, and pictures that have yet to be calibrated or put on the scans' clock."""
    pictures = [path for path in paths if not is_recording(path) and _holds_pictures(path)]
    recordings = [path for path in paths if path not in pictures]
    if robot.lidar == "none":
        return None
    robot = with_layout(robot, paths)
    if robot.model or not any(map(_may_hold_scans, set(recordings) - set(robot.calibrations))):
        return None
    if not pictures:
        cameras = {} if robot.calibrations else _recorded_cameras(recordings, robot)
        return Walk([], recordings, robot, cameras) if cameras else None
    if robot.calibrations and not read_calibrations(robot.calibrations).is_own:
        return None
    return Walk(pictures, recordings, robot, {})


def _recorded_cameras(paths: Sequence[Path], robot: Robot) -> dict[str, Stream]:
    """Return a recording's cameras, if it has scans and enough images to calibrate them, and no lenses for them."""
    with ExitStack() as stack:
        recording = open_recording(paths, robot, stack)
        cameras = uncalibrated_cameras(recording, robot.cameras) if recording.streams("cloud") else {}
        return cameras if all(recording.count([stream]) > MIN_STEPS for stream in cameras.values()) else {}


def prepare_walk(walk: Walk, out: Path, *, report: Reporter, **options: Any) -> None:
    """Write a capture into the empty folder `out`. The `options` are those of `prepare_pictures`."""
    robot = walk.robot
    if robot.cameras and walk.pictures:
        raise InputError("--camera chooses among calibrated cameras; leave it out, and give only the wanted pictures")
    given = announce_calibration(robot, report)
    with ExitStack() as stack:
        recording = open_recording(walk.recordings, robot, stack)
        for phrase in recording.unread:
            report.say(f"Not read: {phrase}.")
        if walk.cameras:
            report.say(
                f"Nothing says what lenses took {listed(list(walk.cameras.values()))}, so they are calibrated against "
                "the LiDAR. If you have a calibration, give --calibration."
            )
        sensors = Sensors(recording, [], None, robot, spires=False)
        rig = find_rig(recording, sensors, robot, report, pictures=walk.cameras.values())
        if rig.path is None:
            raise InputError(
                f"{walk.recordings[0]}: it holds no scans to calibrate the camera against; give the LiDAR's"
            )
        check_motion(rig.path.trajectory)

        posed = Path(stack.enter_context(TemporaryDirectory(dir=out)))
        _pose(walk, recording, posed, report, options)
        model = load_capture(posed)
        photos = model.photos
        names, pictures = _as_pictures(photos, posed / "sparse/0")
        with report.task("Calibrating the cameras against the LiDAR"):
            known = _known_rig(given, names, pictures) if given else None
            found = calibrate(pictures, rig.path.trajectory, Patches.of(rig.path.scans, rig.path.trajectory), known)
        _report(found, names, report, is_known=known is not None)
        if not known and (walk.pictures or abs(found.rig.clock.offset) < _MAX_DELAY):
            report.say(f"Give {OWN_FILE} as --calibration next time.")

        writer, keyframes = CaptureWriter(out, rig), Keyframes(rig.tracking, robot.spacing)
        _write_photos(photos, names, pictures, found.rig, rig, writer, report)
        copy_messages(recording, rig, keyframes, MountedPoses(rig, keyframes), writer, report)
        readout = found.rig.readout if abs(found.rig.readout) > _MIN_READOUT else 0.0
        has_imu = rig.imu is not None and rig.frames.find(rig.body, "imu") is not None
        up = imu_up(recording, rig, report) if has_imu or model.up is None else None
        if up is None and model.up is not None:
            up = _in_world(model.up, pictures, found.rig, rig)
            report.say("Up is taken from the camera's IMU.")
        writer.finish(found.points, up, readout=readout)
    _write_calibration(out / OWN_FILE, replace(found, rig=replace(found.rig, readout=readout)), names, walk.cameras)


def _pose(walk: Walk, recording: Recording, out: Path, report: Reporter, options: dict[str, Any]) -> None:
    """Write a capture of the pictures alone into the empty folder `out`."""
    if walk.pictures:
        prepare_pictures(walk.pictures, out, report=report, timed=True, **options)
        return
    with TemporaryDirectory(dir=out.parent) as folder:
        write_pictures(recording, walk.cameras, Path(folder), options.get("frames"), report)
        try:
            prepare_pictures([Path(folder)], out, report=report, timed=True, **options)
        except InputError as error:
            raise InputError(str(error).replace(folder, str(walk.recordings[0]))) from error


def _may_hold_scans(path: Path) -> bool:
    return is_recording(path) or is_cloud_file(path) or path.suffix.lower() == ".zip"


def _holds_pictures(path: Path) -> bool:
    files = files_under(path) if path.is_dir() else [path]
    return any(file.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES for file in files)


def _as_pictures(photos: Sequence[Photo], model: Path) -> tuple[list[str], Pictures]:
    """Number the cameras, and name each after its folder."""
    keys = [(photo.camera.name.rpartition("/")[0], photo.camera.lens) for photo in photos]
    cameras = list(dict.fromkeys(keys))
    names = [folder.replace("/", "_") or "camera" for folder, _ in cameras]
    names = [name if names.count(name) == 1 else f"{name}_{number}" for number, name in enumerate(names)]
    return names, Pictures(
        np.array([photo.time for photo in photos]),
        np.array([photo.camera.world_from_camera for photo in photos]),
        np.array([cameras.index(key) for key in keys]),
        [lens for _, lens in cameras],
        Sightings.read(model, photos),
    )


def _known_rig(calibration: Calibration, names: Sequence[str], pictures: Pictures) -> CameraRig:
    """Take the pictures' cameras from a calibration, by their names. The rig's clock is yet to be found."""
    lenses = {camera.name: camera.lens for camera in calibration.cameras}
    mountings = {link.child: link.parent_from_child for link in calibration.links}
    for name, own in zip(names, pictures.lenses, strict=True):
        if name not in lenses or not has_shape((own.width, own.height), lenses[name]):
            raise InputError(
                f"the calibration has no camera {name} of the shape {own.width}x{own.height}; give this rig's, or none"
            )
    resized = [lenses[name].resized(own.width, own.height) for name, own in zip(names, pictures.lenses, strict=True)]
    return CameraRig(Clock(0, 0), np.array([mountings[name] for name in names]), resized, calibration.readout)


def _on_path(pictures: Pictures, cameras: CameraRig, rig: Rig) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pictures' times (P,) on the LiDAR's clock, their poses (P, 4, 4) by its path, and which are known."""
    assert rig.path is not None
    times = cameras.clock.on_lidar(pictures.times)
    return times, rig.path.trajectory.at(times) @ cameras.mountings[pictures.cameras], rig.tracking.covers(times)


def _in_world(direction: np.ndarray, pictures: Pictures, cameras: CameraRig, rig: Rig) -> np.ndarray:
    """Turn a unit vector (3,) from the frame of the pictures' own poses into that of the LiDAR's path."""
    _, poses, is_posed = _on_path(pictures, cameras, rig)
    total = np.sum((poses[:, :3, :3] @ pictures.poses[:, :3, :3].mT @ direction)[is_posed], axis=0)
    return total / np.linalg.norm(total)


def _write_photos(
    photos: Sequence[Photo],
    names: Sequence[str],
    pictures: Pictures,
    cameras: CameraRig,
    rig: Rig,
    writer: CaptureWriter,
    report: Reporter,
) -> None:
    """Pose the photos by the LiDAR's path, and name them by its clock."""
    times, poses, is_posed = _on_path(pictures, cameras, rig)
    for index in np.flatnonzero(is_posed).tolist():
        photo, number = photos[index], pictures.cameras[index]
        load = partial(ImageFile, photo.path.read_bytes(), photo.path.suffix, photo.mask_path)
        message = Message(Stream(names[number], "image"), pictures.times[index], "", load)
        writer.add_photo(message, Camera(names[number], cameras.lenses[number], poses[index]), times[index], (0, 0))
    if unposed := np.count_nonzero(~is_posed):
        report.say(f"Not used: {unposed:,} of {len(photos):,} photos, taken while the LiDAR's pose is not known.")


def _report(found: Adjusted, names: Sequence[str], report: Reporter, *, is_known: bool) -> None:
    clock, (seconds, metres, degrees) = found.rig.clock, found.deviations
    report.say(
        f"Clock: the LiDAR's is {clock.offset:+.4f} s from the camera's (± {1000 * seconds:.2f} ms), and gains "
        f"{1e6 * clock.drift:.0f} ppm. The photos agree to {found.ray_error:.2f}°."
    )
    if not is_known:
        places = (
            f"{name} at {pose[:3, 3].round(3).tolist()}" for name, pose in zip(names, found.rig.mountings, strict=True)
        )
        report.say(
            f"Mounting: {', '.join(places)} m from the LiDAR (± {100 * metres:.1f} cm and {degrees:.2f}°), read out in "
            f"{1000 * found.rig.readout:.0f} ms."
        )


def _write_calibration(path: Path, found: Adjusted, names: Sequence[str], streams: Mapping[str, Stream]) -> None:
    """The cameras that were recorded with the LiDAR, as `streams`, keep their topics and their delay."""
    rig, (seconds, metres, degrees) = found.rig, found.deviations
    shift = rig.clock.offset if streams and abs(rig.clock.offset) < _MAX_DELAY else 0.0
    cameras = tuple(
        CalibratedCamera(name, lens, streams[name].name if name in streams else "", shift)
        for name, lens in zip(names, rig.lenses, strict=True)
    )
    links = tuple(Link("lidar", name, pose) for name, pose in zip(names, rig.mountings, strict=True))
    walk = {
        "clock_offset_seconds": rig.clock.offset,
        "clock_drift_ppm": 1e6 * rig.clock.drift,
        "clock_reference_seconds": rig.clock.middle,
        "clock_deviation_ms": 1000 * seconds,
        "mounting_deviation_cm": 100 * metres,
        "mounting_deviation_degrees": degrees,
        "ray_error_degrees": found.ray_error,
    }
    write_own(path, Calibration(cameras, links, readout=rig.readout), {key: round(walk[key], 6) for key in walk})
