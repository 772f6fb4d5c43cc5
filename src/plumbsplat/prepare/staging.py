"""Putting a capture in its folder whole or not at all."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from plumbsplat.capture import read_cameras
from plumbsplat.errors import InputError
from plumbsplat.files import RECORD, Destination, Kind, files_under
from plumbsplat.prepare.calibration.own import OWN_FILE

_POSES = "sparse", "cameras.json", "transforms.json"
_PARTS = "images", "masks", "lidar", "points.ply", "capture.json", OWN_FILE, *_POSES
"""Any file of the user's under these names would become part of the new capture, or be hidden by it."""
_TIME = r"\d+\.\d{6}"


@contextmanager
def staged(out: Path, inputs: Sequence[Path], *, overwrite: bool) -> Iterator[Path]:
    """Give an empty folder to write a capture in. Only once that is done does it replace the one in `out`."""
    is_used = any(out.glob("[!.]*"))
    earlier = files_under(out, _PARTS)
    kind = Kind("prepared capture", _unrecorded_files(out).__contains__)
    # A new folder may lie within a source. A used one may not, since what it holds would be read as a source too.
    destination = Destination(out, kind, inputs if is_used else (), overwrite=True)
    if is_used:
        destination.check(earlier or [out / "images"])
        if not overwrite and earlier:
            raise InputError(f"{out} holds a capture already; choose another folder, or give --overwrite to replace it")
        if not overwrite:
            raise InputError(f"{out} is not empty, and holds no capture; choose a new or empty folder")
    with destination.staging(earlier, last=_POSES) as folder:
        yield folder


def _unrecorded_files(out: Path) -> set[Path]:
    """Find the files of a capture that version 0.1.0 prepared, which kept no record of them.

    Such a capture is known by its `capture.json`, which is byte for byte as that version wrote it, and by its layout.
    """
    if (out / RECORD).exists():
        return set()
    try:
        text = (out / "capture.json").read_text(encoding="utf-8")
        description = dict(json.loads(text))
        names = [camera.name for camera in read_cameras(out)]
    except (InputError, OSError, TypeError, ValueError):
        return set()

    from_pictures = {"version": 1, "units": "unknown"} | {
        key: description[key] for key in description.keys() & {"times"}
    }
    from_robot = r'\{"version": 1, "units": "metres", "up": (null|\[(-?\d[\d]*[.e][\de-]+(, )?){3}\])\}\n'
    if text == json.dumps(from_pictures, indent=1) + "\n":
        others = r"sparse/0/(cameras|images|points3D|rigs|frames)\.bin"
        masks = [path for name in names if _is_one_bit(path := out / "masks" / f"{name}.png")]
    elif re.fullmatch(from_robot, text) and all(re.fullmatch(rf"[\w-]+/{_TIME}\.\w+", name) for name in names):
        others = (
            rf"sparse/0/(cameras|images|points3D)\.txt|cameras\.json|points\.ply|lidar/({_TIME}\.pcd|trajectory\.txt)"
        )
        masks = []  # these were copies of the user's, and may since have become the only ones
    else:
        return set()
    found = {path for path in files_under(out, _PARTS) if re.fullmatch(others, path.relative_to(out).as_posix())}
    return {out / "capture.json", *found, *masks, *(out / "images" / name for name in names)}


def _is_one_bit(mask: Path) -> bool:
    """Tell whether a mask is a 1-bit PNG, as ours are. An image editor or a segmentation tool writes 8 bits."""
    try:
        with Image.open(mask) as image:
            return image.mode == "1"
    except OSError:
        return False
