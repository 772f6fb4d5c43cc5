"""nerfstudio's and instant-ngp's `transforms.json`.

Its cameras have OpenGL's axes, y up and z backward, and COLMAP's pixel centres.
"""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.capture.checks import check_cameras, check_count, json_file
from plumbsplat.capture.model import Model, read_sparse_points
from plumbsplat.capture.photo import image_size
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, Lens, make_lens

_FROM_OPENGL = np.diag([1.0, -1, -1, 1])
_PINHOLES = "SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV"
_FISHEYES = "OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"
_NGP_FLAGS = {
    "is_fisheye": "OPENCV_FISHEYE",
    "latlong": "EQUIRECTANGULAR",
    "equirectangular": "equal-area panorama",
    "orthographic": "orthographic",
    "ftheta_p1": "f-theta",
}


def read_transforms(path: Path) -> Model:
    """The cameras stay in the file's own frame, which is also that of its `ply_file_path`."""
    root = path.parent.resolve()
    with json_file(path) as document:
        check_count(len(frames := document["frames"]))
        files = [_image_file(root, frame["file_path"]) for frame in frames]
        folder = _file(root, "images")
        if not all(file.is_relative_to(folder) for file in files):
            folder = Path(os.path.commonpath([file.parent for file in files]))
        size = next((image_size(file) for file in files if file.is_file()), None) if _is_sizeless(document) else None
        cameras, masks = [], {}
        for frame, file in zip(frames, files, strict=True):
            name = file.relative_to(folder).as_posix()
            cameras.append(Camera(name, _lens(document | frame, size), _pose(frame["transform_matrix"])))
            if frame.get("mask_path"):
                masks[name] = _file(root, frame["mask_path"])
        check_cameras(cameras)
        cloud = _file(root, document.get("ply_file_path") or "")
    notes = () if cloud.exists() else (f"There are no sparse points: {path} names {cloud}, which is missing.",)
    cameras.sort(key=lambda camera: camera.name)
    return Model(tuple(cameras), read_sparse_points(cloud), images=folder, masks=masks, notes=notes)


def _file(root: Path, name: str) -> Path:
    """A photo that is a link keeps its own name."""
    return Path(os.path.normpath(root / name.replace("\\", "/")))


def _image_file(root: Path, name: str) -> Path:
    """NeRF's synthetic scenes leave the suffix out."""
    return _file(root, name if Path(name).suffix else f"{name}.png")


def _is_sizeless(document: dict[str, Any]) -> bool:
    return "w" not in document and any("w" not in frame for frame in document["frames"])


def _pose(rows: list) -> np.ndarray:
    pose = np.array([*rows, [0, 0, 0, 1]] if len(rows) == 3 else rows, np.float64)
    return pose @ _FROM_OPENGL if pose.shape == (4, 4) else pose


def _lens(fields: dict[str, Any], size: tuple[int, int] | None) -> Lens:
    """From a frame's own fields over the file's. Without `w` and `h`, the `size` of a photo stands in."""
    width, height = size if size and "w" not in fields else (round(float(fields["w"])), round(float(fields["h"])))
    flagged = next((model for flag, model in _NGP_FLAGS.items() if fields.get(flag)), None)
    model = flagged or (fields.get("camera_model") or "OPENCV").strip().upper()
    if model == "EQUIRECTANGULAR":
        return make_lens(model, width, height, (width, height))
    fx, fy = _focal(fields, "x", width), _focal(fields, "y", height)
    if not (fx or fy):
        raise KeyError("fl_x")
    centred = fx or fy, fy or fx, fields.get("cx", width / 2), fields.get("cy", height / 2)
    listed = fields.get("distortion_params") or ()
    if model == "FISHEYE624":
        return make_lens("RAD_TAN_THIN_PRISM_FISHEYE", width, height, (*centred, *listed))

    if len(listed) > 6:
        raise InputError(f'"distortion_params" has {len(listed)} values; give k1 k2 k3 k4 p1 p2, or each by its name')
    named = fields | dict(zip(("k1", "k2", "k3", "k4", "p1", "p2"), listed, strict=False))
    k1, k2, k3, k4, k5, k6, p1, p2 = (float(named.get(key, 0)) for key in "k1 k2 k3 k4 k5 k6 p1 p2".split())  # noqa: SIM905
    if model in _FISHEYES and (p1 or p2):
        return make_lens("THIN_PRISM_FISHEYE", width, height, (*centred, k1, k2, p1, p2, k3, k4, 0, 0))
    if model in _FISHEYES:
        return make_lens("OPENCV_FISHEYE", width, height, (*centred, k1, k2, k3, k4))
    if model in _PINHOLES and k4:
        raise InputError(f'{model} has no k4; set "camera_model" to OPENCV_FISHEYE or FULL_OPENCV, whichever it is')
    if model in (*_PINHOLES, "FULL_OPENCV"):
        return make_lens("FULL_OPENCV", width, height, (*centred, k1, k2, p1, p2, k3, k4, k5, k6))
    raise InputError(f"its {model} lens is not supported; use OPENCV, OPENCV_FISHEYE, FISHEYE624 or EQUIRECTANGULAR")


def _focal(fields: dict[str, Any], axis: str, side: int) -> float:
    """Zero if it is not given."""
    if f"fl_{axis}" in fields:
        return float(fields[f"fl_{axis}"])
    angle = float(fields.get(f"camera_angle_{axis}", 0))
    return angle and side / 2 / math.tan(angle / 2)
