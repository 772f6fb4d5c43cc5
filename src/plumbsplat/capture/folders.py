"""Finding a capture's poses, in our own layout and in those of other tools and datasets, and choosing their reader."""

from dataclasses import replace
from pathlib import Path

from plumbsplat.capture.camera_file import CameraFile
from plumbsplat.capture.checks import bad_pose_message, reported_against
from plumbsplat.capture.colmap import count_images, read_colmap
from plumbsplat.capture.inria import read_inria
from plumbsplat.capture.model import Model, read_sparse_points, separate_lost
from plumbsplat.capture.pose_per_photo import LAYOUTS
from plumbsplat.capture.transforms import read_transforms
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera

_PLACES = (
    *("sparse/N", "sparse", ".", "cameras.json", "transforms.json"),
    *("N", "model", "colmap/model", "colmap/sparse/N", "colmap/sparse", "colmap", "colmap/N"),
    *("nerfstudio/transforms.json", "nerfstudio/transforms_undistorted.json", "transforms_train.json"),
)
"""In order of preference. N stands for the numbered models that COLMAP's mapper writes."""
_SCANNETPP_FISHEYE_PHOTOS = "images", "resized_images", "original_images"
_UNREAD_FORMATS = {
    "*.e57": "an E57 file, whose photos must be unpacked first; run `plumbsplat prepare FILE.e57 --out CAPTURE`",
    "poses_bounds.npy": "LLFF's poses, which are not read; give the COLMAP model that they were made from",
    "cameras.xml": "Metashape's cameras, which are not read; export them in COLMAP's format",
    "*.xmp": "RealityScan's poses, which are not read; export the registration in COLMAP's format",
    "reconstruction.json": "OpenSfM's poses, which are not read; convert them with `opensfm export_colmap`",
    "*.sfm": "Meshroom's poses, which are not read; convert them with its ExportColmap node",
    "*.sens": "a packed ScanNet scan; export its colour images, poses and intrinsics with ScanNet's SensReader",
}


def pose_files(folder: Path) -> list[Path]:
    """List one file for each set of poses that a folder holds, the preferred one first."""
    if folder.is_file():
        for pattern, explanation in _UNREAD_FORMATS.items():
            if Path(folder.name.lower()).match(pattern):
                raise InputError(f"{folder} is {explanation}")
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path")
    found = _find_pose_files(folder)
    if not found:
        for pattern, explanation in _UNREAD_FORMATS.items():
            for path in (*folder.glob(pattern), *folder.glob(f"*/{pattern}")):
                raise InputError(f"{folder}: it has no poses that are read, and {path.name} is {explanation}")
        raise InputError(
            f"{folder}: no cameras.bin or cameras.txt in sparse/0, and no cameras.json or transforms.json; "
            "put the poses there, or make a capture with `plumbsplat prepare`"
        )
    return found


def capture_root(folder: Path) -> Path:
    """Return the folder itself or, for a whole ScanNet++ scene, the folder of its best camera."""
    candidates = folder, folder / "dslr", folder / "iphone"
    return next((root for root in candidates if root.is_dir() and _find_pose_files(root)), folder)


def read_best_model(folder: Path, chosen: Path | None = None) -> tuple[Path, Model]:
    """Read the `chosen` or else the best of a folder's `pose_files`. Return it and its model, which notes the rest."""
    poses, *others = sorted(pose_files(folder), key=lambda path: path != chosen)
    test_files = [folder / "transforms_test.json", folder / "transforms_val.json"]
    test_files = [path for path in test_files if path.is_file()]
    if poses.name == "transforms_train.json" and test_files:
        model = read_transforms(poses, test_files.pop(0))
    else:
        model = _read_any(poses)
    notes = [_unread_note(poses, other) for other in (*others, *test_files)]
    return poses, replace(model, notes=(*notes, *model.notes))


def read_model(path: Path) -> Model:
    """Read one of `pose_files`, or any JSON file of cameras. Every image that it lists must have a pose."""
    model = _read_any(path)
    if model.lost:
        named = path.with_stem("images") if _is_colmap(path) else path
        raise InputError(f"{named}: {bad_pose_message(model.lost[0])}")
    return model


def read_cameras(path: str | Path) -> tuple[Camera, ...]:
    """Read the cameras of a JSON file of poses, a run, a COLMAP model folder or a capture, in name order."""
    path = Path(path)
    is_file = path.suffix == ".json" or path.is_file()
    return read_model(path if is_file else pose_files(capture_root(path))[0]).cameras


def _find_pose_files(folder: Path) -> list[Path]:
    found = [path for place in _PLACES for path in _files_at(folder / place)]
    for layout in LAYOUTS:
        files = (path for path in folder.glob(layout.pattern) if not path.name.startswith("."))
        if (folder / layout.images).is_dir() and (first := min(files, default=None)):
            found.append(first)
    if not any((folder / name).is_dir() for name in _SCANNETPP_FISHEYE_PHOTOS):
        found.sort(key=lambda path: path.name != "transforms_undistorted.json")
    return found


def _files_at(place: Path) -> list[Path]:
    if place.name == "N":
        numbered = sorted(folder for folder in place.parent.glob("[0-9]*") if folder.name.isdigit())
        models = [path for folder in numbered for path in _files_at(folder)]
        return sorted(models, key=count_images, reverse=True) if len(models) > 1 else models
    candidates = (
        [place] if place.suffix == ".json" and place.is_file() else [place / "cameras.bin", place / "cameras.txt"]
    )
    return [path for path in candidates if path.is_file()][:1]


def _is_colmap(path: Path) -> bool:
    return path.name in ("cameras.bin", "cameras.txt")


def _unread_note(poses: Path, other: Path) -> str:
    if _is_colmap(poses) and _is_colmap(other):
        return (
            f"The poses are those of {poses.parent}, which has {count_images(poses)} photos; "
            f"{other.parent}, which has {count_images(other)}, is not read."
        )
    return f"The poses are those of {poses}; {other} is not read."


def _read_any(path: Path) -> Model:
    if _is_colmap(path):
        return read_colmap(path)
    if "transforms" in path.stem:
        return read_transforms(path)
    if layout := next((layout for layout in LAYOUTS if path.match(layout.pattern)), None):
        return layout.read(path)
    with reported_against(path), path.open("rb") as file:
        start = file.read(4096)
    if b"[" in start.partition(b"{")[0]:
        return read_inria(path)
    return _read_camera_file(path)


def _read_camera_file(path: Path) -> Model:
    views = CameraFile.read(path, allow_lost=True)
    if not views.cameras:
        raise InputError(f"{path}: it holds no posed images; give the cameras of a capture or of its run")
    with reported_against(path):
        cameras, lost = separate_lost(views.cameras)
    return Model(
        cameras,
        read_sparse_points(path.with_name("points.ply")),
        lost=lost,
        withheld=views.withheld,
        units=views.units,
        up=views.up,
        may_be_scanned=views.units == "metres",
    )
