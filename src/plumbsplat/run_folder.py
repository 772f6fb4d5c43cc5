"""The files of a run."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from plumbsplat.appearance import Appearance
from plumbsplat.capture import CameraFile
from plumbsplat.capture.checks import VERSION, json_document
from plumbsplat.errors import InputError
from plumbsplat.files import replacing
from plumbsplat.mesh.stations import Station, read_stations, write_stations
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats, read_ply, write_ply
from plumbsplat.splats.ply import read_points, write_points

SPLATS, MESH, HELD_OUT = "splats.ply", "mesh.ply", "held_out"
STATIONS, RETURNS = "stations.npz", "returns.ply"


@dataclass(eq=False)
class Run:
    """What a run folder holds, but for the mesh and the renders."""

    splats: Splats
    appearance: Appearance = field(default_factory=Appearance)
    views: CameraFile = field(default_factory=lambda: CameraFile(()))
    """The capture's cameras, which of them were withheld, the units and the up direction."""
    metrics: dict[str, Any] = field(default_factory=dict)
    stations: tuple[Station, ...] = ()
    """Where the LiDAR stood and how far it saw, for the mesh."""
    returns: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    """(N, 3): a sample of the returns that were trained on, to tell where the LiDAR was blind."""


def claim_folder(folder: Path, *, overwrite: bool) -> None:
    """Make sure, before any work is done, that a run can be written there."""
    if folder.is_dir() and not overwrite and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose another folder, or give --overwrite to replace its run")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another folder") from error


def write_run(folder: Path, run: Run, *, overwrite: bool) -> None:
    """Nothing of an earlier run is touched until all the new files are whole."""
    claim_folder(folder, overwrite=overwrite)
    writers: dict[str, Callable[[Path], None]] = {
        SPLATS: lambda path: write_ply(path, run.splats),
        "cameras.json": replace(run.views, origin=run.splats.origin).write,
        "appearance.json": run.appearance.write,
    }
    if run.stations:
        writers[STATIONS] = lambda path: write_stations(path, run.stations)
    if len(run.returns):
        writers[RETURNS] = lambda path: write_points(path, run.returns, run.splats.origin)
    with ExitStack() as whole:
        for name, write in writers.items():
            write(whole.enter_context(replacing(folder / name)))
    write_metrics(
        folder, {key: value for key, value in run.metrics.items() if key not in ("triangles", "mesh_seconds")}
    )
    # These would belong to another scene.
    for name in {MESH, STATIONS, RETURNS, "evaluation.json"} - writers.keys():
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / HELD_OUT, ignore_errors=True)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    with replacing(folder / "metrics.json") as path:
        path.write_text(json.dumps({"version": VERSION} | metrics, indent=1) + "\n", encoding="utf-8")


def read_run(folder: Path) -> Run:
    if not (folder / SPLATS).is_file():
        raise InputError(f"{folder} has no {SPLATS}; give a folder that `reconstruct` wrote, or a splat file")
    run = Run(
        read_ply(folder / SPLATS), Appearance.read(folder / "appearance.json"), CameraFile.read(folder / "cameras.json")
    )
    with json_document(folder / "metrics.json") as document:
        run.metrics = {key: value for key, value in document.items() if key != "version"}
    if (folder / STATIONS).exists():
        run.stations = read_stations(folder / STATIONS)
    if (folder / RETURNS).exists():
        run.returns = read_points(folder / RETURNS)
    return run


def picture_paths(folder: Path, cameras: Sequence[Camera]) -> list[Path]:
    """`folder/<image name>.png`, suffix replaced."""
    paths = [(folder / camera.name).with_suffix(".png") for camera in cameras]
    if shared := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"two images would both be rendered to {shared[0]}; rename one of them")
    return paths


def write_picture(path: Path, colour: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * colour + 0.5).astype(np.uint8)).save(path, compress_level=1)
