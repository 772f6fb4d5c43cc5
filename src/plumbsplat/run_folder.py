"""The files of a run."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from plumbsplat.appearance import Appearance
from plumbsplat.capture import CameraFile
from plumbsplat.capture.checks import VERSION, json_document
from plumbsplat.errors import InputError
from plumbsplat.files import replacing
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats, read_ply, write_ply

SPLATS, MESH, HELD_OUT = "splats.ply", "mesh.ply", "held_out"


def claim_folder(folder: Path, *, overwrite: bool) -> None:
    """Make sure, before any work is done, that a run can be written there."""
    if folder.is_dir() and not overwrite and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose another folder, or give --overwrite to replace its run")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another folder") from error


def write_run(folder: Path, splats: Splats, appearance: Appearance, views: CameraFile, metrics: dict[str, Any], *, overwrite: bool) -> None:
    """Nothing of an earlier run is touched until all the new files are whole."""
    claim_folder(folder, overwrite=overwrite)
    with (
        replacing(folder / SPLATS) as splats_path,
        replacing(folder / "cameras.json") as cameras_path,
        replacing(folder / "appearance.json") as appearance_path,
    ):
        write_ply(splats_path, splats)
        replace(views, origin=splats.origin).write(cameras_path)
        appearance.write(appearance_path)
    write_metrics(folder, metrics)
    # These would show another scene.
    (folder / MESH).unlink(missing_ok=True)
    shutil.rmtree(folder / HELD_OUT, ignore_errors=True)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    with replacing(folder / "metrics.json") as path:
        path.write_text(json.dumps({"version": VERSION} | metrics, indent=1) + "\n", encoding="utf-8")


def read_run(folder: Path) -> tuple[Splats, Appearance, CameraFile, dict[str, Any]]:
    if not (folder / SPLATS).is_file():
        raise InputError(f"{folder} has no {SPLATS}; give a folder that `reconstruct` wrote, or a splat file")
    with json_document(folder / "metrics.json") as document:
        metrics = {key: value for key, value in document.items() if key != "version"}
    return read_ply(folder / SPLATS), Appearance.read(folder / "appearance.json"), CameraFile.read(folder / "cameras.json"), metrics


def picture_paths(folder: Path, cameras: Sequence[Camera]) -> list[Path]:
    """`folder/<image name>.png`, suffix replaced."""
    paths = [(folder / camera.name).with_suffix(".png") for camera in cameras]
    if shared := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"two images would both be rendered to {shared[0]}; rename one of them")
    return paths


def write_picture(path: Path, colour: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * colour + 0.5).astype(np.uint8)).save(path, compress_level=1)
