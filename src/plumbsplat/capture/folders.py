"""Where poses, photos and masks are kept: in our own layout, and in those of other tools and of datasets."""

from collections.abc import Sequence
from pathlib import Path

from plumbsplat.capture.camera_file import CameraFile
from plumbsplat.capture.colmap import read_colmap
from plumbsplat.capture.model import Model, read_sparse_points
from plumbsplat.capture.transforms import read_transforms
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera

# In order of preference. The last three are FIORD's.
_POSES = "sparse/0", "sparse", ".", "cameras.json", "transforms.json", "0", "model", "colmap/model", "colmap/sparse/0"
_IMAGES = "images", "fisheyeimages", "images_2", "images_4", "images_8"
_FULLCIRCLE_MASKS, _FULLCIRCLE_TRIPOD = "masks_4/masks-20_4", "../masking/mask_test.png"


def pose_files(folder: Path) -> list[Path]:
    """The JSON files of poses and COLMAP's `cameras` files that a folder holds, the preferred one first."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path")
    found = []
    for place in _POSES:
        names = [place] if place.endswith(".json") else [f"{place}/cameras.bin", f"{place}/cameras.txt"]
        found += [folder / name for name in names if (folder / name).is_file()][:1]
    if not found:
        raise InputError(
            f"{folder}: no cameras.bin or cameras.txt in sparse/0, and no cameras.json or transforms.json; "
            "put the poses there, or make a capture with `plumbsplat prepare`"
        )
    return found


def read_model(path: Path) -> Model:
    """From one of `pose_files`, or any JSON file of either kind."""
    if path.stem == "cameras" and path.suffix in (".bin", ".txt"):
        return read_colmap(path)
    if "transforms" in path.stem:
        return read_transforms(path)
    views = CameraFile.read(path)
    if not views.cameras:
        raise InputError(f"{path}: it holds no posed images; give the cameras of a capture or of its run")
    cameras = tuple(sorted(views.cameras, key=lambda camera: camera.name))
    points = read_sparse_points(path.with_name("points.ply"))
    return Model(cameras, points, withheld=views.withheld, units=views.units, up=views.up)


def read_cameras(path: str | Path) -> tuple[Camera, ...]:
    """The cameras of a `cameras.json` or `transforms.json`, a run, a COLMAP model folder or a capture, by name."""
    path = Path(path)
    return read_model(path if path.suffix == ".json" or path.is_file() else pose_files(path)[0]).cameras


def image_folder(root: Path, model: Model) -> Path:
    """The first of the usual folders that holds any of the photos."""
    folders = [folder for folder in (model.images, *(root / name for name in _IMAGES)) if folder and folder.is_dir()]
    if not folders:
        raise InputError(f"{root / 'images'}: no such folder; put the photos there, under their names in the model")
    holding = (folder for folder in folders if any((folder / camera.name).is_file() for camera in model.cameras))
    return next(holding, folders[0])


def find_mask(root: Path, name: str) -> tuple[Path | None, bool]:
    """A photo's mask, and whether it is inverted: FullCircle's are white on the operator."""
    bare = Path(name).with_suffix("")
    candidates = {f"masks/{name}.png": False, f"masks/{bare}.png": False}
    if published_tests(root, [name]):
        candidates[_FULLCIRCLE_TRIPOD] = False
    candidates[f"{_FULLCIRCLE_MASKS}/{bare}_mask.png"] = True
    return next(((root / at, inverted) for at, inverted in candidates.items() if (root / at).is_file()), (None, False))


def mask_folder(root: Path) -> Path | None:
    return next((root / name for name in (_FULLCIRCLE_MASKS, "masks") if (root / name).is_dir()), None)


def published_tests(root: Path, names: Sequence[str]) -> tuple[str, ...]:
    """FullCircle's test frames, taken from a tripod. In any other capture `_test` is only part of a name."""
    tests = tuple(name for name in names if name.rpartition(".")[0].endswith("_test"))
    return tests if tests and (root / _FULLCIRCLE_MASKS).is_dir() else ()
