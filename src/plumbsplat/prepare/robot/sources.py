"""What the paths on the command line are, and what the layout of a known kind of folder says."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from plumbsplat.errors import InputError
from plumbsplat.prepare.inputs import files_under
from plumbsplat.prepare.pictures.sources import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from plumbsplat.prepare.robot.bags import SUFFIXES, Bag
from plumbsplat.prepare.robot.folders import Folder, timed_kind
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.recording import Recording

_CALIBRATIONS = (".yaml", ".yml", ".json")
_SPIRES_POSES = (*(f"trajectory/{name}-tum.txt" for name in ("gt", "hba", "vilens-slam")), "vilens-slam/slam-poses.csv")
_SPIRES_MOUNT = "base lidar 0 0 0.124 0 0 1 0"


def is_recording(path: Path) -> bool:
    """Whether it is a robot's, and not just photos or video."""
    if not path.is_dir():
        return path.suffix.lower() in (*SUFFIXES, *_CALIBRATIONS)
    return is_spires(path) or bool(_bags(path)) or sum(timed_kind(file) == "cloud" for file in files_under(path)) > 1


def is_spires(path: Path) -> bool:
    """Whether it is a sequence of the Oxford Spires dataset."""
    return any((path / "processed" / name).is_dir() for name in ("trajectory", "vilens-slam"))


def open_recording(paths: Sequence[Path], stack: ExitStack) -> Recording:
    bags, folders = [], []
    for path in dict.fromkeys(paths):
        if found := _bags(path):
            bags += [Bag(bag, stack) for bag in found]
        elif path.is_dir() or path.suffix.lower() == ".zip":
            folders.append(Folder(path, stack))
        elif path.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES:
            raise InputError(f"{path}: photos and video take no bag, calibration or robot's option; give them alone")
        elif path.suffix.lower() not in _CALIBRATIONS:
            raise InputError(f"{path}: not a bag, a folder or a calibration; a trajectory goes to --poses")
    return Recording([*sorted(bags, key=lambda bag: bag.start), *folders])


def with_layout(robot: Robot, paths: Sequence[Path]) -> Robot:
    """The options, with those left out filled from the calibration, model and trajectory that lie among the paths."""
    given = [path for path in paths if path.suffix.lower() in _CALIBRATIONS and not _bags(path) and path.is_file()]
    if len(given) + bool(robot.calibration) > 1:
        raise InputError(f"{given[-1]} is a second calibration; give one")
    robot = replace(robot, calibration=robot.calibration or next(iter(given), None))
    for path in filter(Path.is_dir, paths):
        if is_spires(path):
            robot = _with_spires(robot, path)
        own = _first([path / "lidar/trajectory.txt"])
        if own and not robot.poses:
            robot = replace(robot, poses=own, poses_of=robot.poses_of or "lidar")
        robot = replace(robot, model=robot.model or _first([path / "sparse"]))
    return robot


def _with_spires(robot: Robot, path: Path) -> Robot:
    above = [folder / name / "sensor.yaml" for folder in path.resolve().parents[:2] for name in ("calibration", "")]
    calibration = robot.calibration or _first([path / "sensor.yaml", *above])
    poses = robot.poses or _first([path / "processed" / name for name in _SPIRES_POSES])
    robot = replace(robot, calibration=calibration, poses=poses)
    if robot.pose_file and robot.pose_file.resolve().is_relative_to((path / "processed").resolve()):
        robot = replace(robot, poses_of=robot.poses_of or "base")
    if calibration:
        return robot
    model = robot.model or _first([path / "processed/colmap/0"])
    return replace(robot, model=model, mounts=(*robot.mounts, _SPIRES_MOUNT))


def _first(paths: Sequence[Path]) -> Path | None:
    return next(filter(Path.exists, paths), None)


def _bags(path: Path) -> list[Path]:
    """The bag that a path is, or those directly in it. A ROS 2 folder that lost its metadata is read file by file."""
    if not path.is_dir():
        if path.name == "metadata.yaml":
            return _bags(path.parent)
        return [path] if path.suffix.lower() in SUFFIXES else []
    files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    if (path / "metadata.yaml").is_file() and any({".db3", ".mcap"} & set(file.suffixes) for file in files):
        return [path]
    return [file for file in files if file.suffix.lower() in SUFFIXES]
