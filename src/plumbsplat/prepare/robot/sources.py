"""Sorting the given paths into bags, folders and calibrations, and recognising the layouts of known folders."""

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
from plumbsplat.prepare.robot.whole_cloud import WholeCloud, is_cloud_file

_CALIBRATIONS = (".yaml", ".yml", ".json")
_SPIRES_POSES = (*(f"trajectory/{name}-tum.txt" for name in ("gt", "hba", "vilens-slam")), "vilens-slam/slam-poses.csv")
_FAST_LIVO_POSES = ("lidar_poses.txt", "pcd/lidar_poses.txt", "Log/pcd/lidar_poses.txt")  # the IMU's, despite the name
_SPIRES_MOUNT = "base lidar 0 0 0.124 0 0 1 0"


def is_recording(path: Path) -> bool:
    """Return whether the path is a robot's recording or calibration, and not just photos or video."""
    if not path.is_dir():
        return path.suffix.lower() in SUFFIXES or _is_calibration(path)
    return is_spires(path) or bool(_bags(path)) or sum(timed_kind(file) == "cloud" for file in files_under(path)) > 1


def is_spires(path: Path) -> bool:
    """Return whether the folder is a sequence of the Oxford Spires dataset."""
    return any((path / "processed" / name).is_dir() for name in ("trajectory", "vilens-slam"))


def open_recording(paths: Sequence[Path], robot: Robot, stack: ExitStack) -> Recording:
    """Open the bags and folders among `paths` for as long as `stack` is open."""
    used = [path.resolve() for path in (*robot.files, *paths) if path.is_file() or path in robot.files]
    bags = []
    folders: list[Folder | WholeCloud] = []
    for path in dict.fromkeys(paths):
        if found := _bags(path):
            bags += [Bag(bag, stack) for bag in found]
        elif path.is_dir() or path.suffix.lower() == ".zip":
            folders.append(Folder(path, stack, used))
        elif is_cloud_file(path):
            folders.append(WholeCloud(path, robot))
        elif path.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES:
            raise InputError(f"{path}: photos and video take no bag, calibration or robot's option; give them alone")
        elif not _is_calibration(path):
            raise InputError(f"{path}: not a bag, a folder or a calibration; a trajectory goes to --poses")
    return Recording([*sorted(bags, key=lambda bag: bag.start), *folders])


def with_layout(robot: Robot, paths: Sequence[Path]) -> Robot:
    """Fill the options that were left out from the calibrations, model and trajectory that lie among the paths."""
    given = [path for path in paths if _is_calibration(path) and not _bags(path) and path.is_file()]
    robot = replace(robot, calibration=tuple(dict.fromkeys([*robot.calibrations, *given])))
    for path in filter(Path.is_dir, paths):
        if is_spires(path):
            robot = _with_spires(robot, path)
        for names, frame in ((["lidar/trajectory.txt"], "lidar"), (_FAST_LIVO_POSES, "imu")):
            if not robot.poses and (poses := _first([path / name for name in names])):
                robot = replace(robot, poses=poses, poses_of=robot.poses_of or frame)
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


def _is_calibration(path: Path) -> bool:
    return path.suffix.lower() in _CALIBRATIONS or path.match("calib_results*.txt")


def _first(paths: Sequence[Path]) -> Path | None:
    return next(filter(Path.exists, paths), None)


def _bags(path: Path) -> list[Path]:
    """Return the bag that a path is, or those directly in it. A ROS 2 folder without metadata is read file by file."""
    if not path.is_dir():
        if path.name == "metadata.yaml":
            return _bags(path.parent)
        return [path] if path.suffix.lower() in SUFFIXES else []
    files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    if (path / "metadata.yaml").is_file() and any({".db3", ".mcap"} & set(file.suffixes) for file in files):
        return [path]
    return [file for file in files if file.suffix.lower() in SUFFIXES]
