"""The files of a run."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from PIL import Image

from plumbsplat.appearance import Appearance
from plumbsplat.capture import CameraFile
from plumbsplat.capture.checks import VERSION, json_document
from plumbsplat.errors import InputError
from plumbsplat.files import PARTIAL, replacing, stored_arrays
from plumbsplat.mesh.stations import Station, read_stations, write_stations
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats, read_ply, write_ply
from plumbsplat.splats.packing import to_bytes
from plumbsplat.splats.ply import read_points, write_ply_parts, write_points
from plumbsplat.splats.sog import META

SPLATS, MESH, HELD_OUT, BLOCKS = "splats.ply", "mesh.ply", "held_out", "blocks"
STATIONS, RETURNS, CHECKPOINT = "stations.npz", "returns.ply", "checkpoint.npz"
CAMERAS, PLACEMENT, REPORT = "cameras.json", "placement.json", "report.html"
_APPEARANCE, _METRICS = "appearance.json", "metrics.json"
_LABELS, _LOCK = "labels.npz", ".lock"
_SAME_FRAME = 0.01
"""Of their spread, by which refinement may move the cameras between two runs of one capture."""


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
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    """What the LiDAR says of each Gaussian, if there is one: 0 unseen, 1 anchored, 2 blocking."""


@contextmanager
def claimed(folder: Path, *, overwrite: bool) -> Iterator[None]:
    """Make sure, before any work is done, that a run can be written there, and that no other process will."""
    lock = FileLock(folder.absolute() / _LOCK, is_singleton=True)
    _refuse_used(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"{folder}: another run is writing there; wait for it, or choose another folder") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}); choose another folder") from error
    try:
        _refuse_used(folder, overwrite)
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows cannot remove it while it is held
                (folder / _LOCK).unlink()
        lock.release()


def _refuse_used(folder: Path, overwrite: bool) -> None:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() and not overwrite else set()
    if CHECKPOINT in names:
        raise InputError(f"{folder} holds an unfinished run; give --resume to continue it, or --overwrite")
    if any(name != _LOCK and not name.startswith(PARTIAL) for name in names):
        raise InputError(f"{folder} is not empty; choose another folder, or give --overwrite to replace its run")


def write_run(folder: Path, run: Run, *, overwrite: bool) -> None:
    """Nothing of an earlier run is touched until all the new files are whole."""
    metrics = {key: value for key, value in run.metrics.items() if key not in ("triangles", "mesh_seconds")}
    writers: dict[str, Callable[[Path], object]] = {
        SPLATS: lambda path: write_ply(path, run.splats),
        CAMERAS: replace(run.views, origin=run.splats.origin).write,
        _APPEARANCE: run.appearance.write,
        _METRICS: lambda path: _dump_metrics(path, metrics),
    }
    if run.stations:
        writers[STATIONS] = lambda path: write_stations(path, run.stations)
    if len(run.returns):
        writers[RETURNS] = lambda path: write_points(path, run.returns, run.splats.origin)
    if 0 < len(run.labels) == len(run.splats):
        writers[_LABELS] = lambda path: _dump_labels(path, run.labels)
    with claimed(folder, overwrite=overwrite):
        stale = {MESH, STATIONS, RETURNS, _LABELS, REPORT, "evaluation.json"}
        if (folder / PLACEMENT).exists() and not _has_frame_of(folder, run.views):
            stale.add(PLACEMENT)
        _write_together(folder, writers)
        for name in stale - writers.keys():
            (folder / name).unlink(missing_ok=True)
        for name in (HELD_OUT, BLOCKS):
            shutil.rmtree(folder / name, ignore_errors=True)


def _has_frame_of(folder: Path, views: CameraFile) -> bool:
    """Whether the run that is there has its cameras in the same places, so that its scale and up still hold."""
    try:
        earlier = CameraFile.read(folder / CAMERAS)
    except InputError:
        return False
    places = {camera.name: camera.position for camera in earlier.cameras}
    pairs = np.array([(places[camera.name], camera.position) for camera in views.cameras if camera.name in places])
    if not len(pairs) or earlier.units != views.units:
        return False
    moved = np.median(np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=1))
    return bool(moved < _SAME_FRAME * pairs[:, 0].std(axis=0).max())


def replace_splats(
    folder: Path, parts: Iterable[Splats], origin: np.ndarray, metrics: dict[str, Any], labels: np.ndarray | None
) -> None:
    """Put other Gaussians into a run, a part at a time. The metrics say how many there are."""
    writers: dict[str, Callable[[Path], object]] = {
        SPLATS: lambda path: write_ply_parts(path, parts, metrics["gaussians"], origin),
        _METRICS: lambda path: _dump_metrics(path, metrics),
    }
    _write_together(folder, writers | ({} if labels is None else {_LABELS: lambda path: _dump_labels(path, labels)}))


def _write_together(folder: Path, writers: dict[str, Callable[[Path], object]]) -> None:
    """No file takes its place until all are whole, and the first does so last."""
    with ExitStack() as whole:
        for name, write in writers.items():
            write(whole.enter_context(replacing(folder / name)))


def _dump_labels(path: Path, labels: np.ndarray) -> None:
    np.savez_compressed(path, version=VERSION, labels=labels)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    with replacing(folder / _METRICS) as path:
        _dump_metrics(path, metrics)


def _dump_metrics(path: Path, metrics: dict[str, Any]) -> None:
    path.write_text(json.dumps({"version": VERSION} | metrics, indent=1) + "\n", encoding="utf-8")


def is_run(path: Path) -> bool:
    """Whether it is a run folder, rather than a splat file or an unzipped SOG."""
    return path.is_dir() and not (path / META).exists()


def read_run(folder: Path) -> Run:
    if not (folder / SPLATS).is_file():
        raise InputError(f"{folder} has no {SPLATS}; give a folder that `reconstruct` wrote, or a splat file")
    run = Run(read_ply(folder / SPLATS), Appearance.read(folder / _APPEARANCE), CameraFile.read(folder / CAMERAS))
    run.metrics = read_metrics(folder)
    if (folder / STATIONS).exists():
        run.stations = read_stations(folder / STATIONS)
    if (folder / RETURNS).exists():
        run.returns = read_points(folder / RETURNS)
    if len(labels := read_labels(folder)) == len(run.splats):  # the splats may have been edited
        run.labels = labels
    return run


def read_metrics(folder: Path) -> dict[str, Any]:
    with json_document(folder / _METRICS) as document:
        return {key: value for key, value in document.items() if key != "version"}


def read_labels(folder: Path) -> np.ndarray:
    if not (folder / _LABELS).exists():
        return np.zeros(0, np.uint8)
    with stored_arrays(folder / _LABELS, VERSION, remedy="delete it") as arrays:
        return arrays["labels"].astype(np.uint8).ravel()


def picture_paths(folder: Path, cameras: Sequence[Camera]) -> list[Path]:
    """`folder/<image name>.png`, suffix replaced."""
    paths = [(folder / camera.name).with_suffix(".png") for camera in cameras]
    if shared := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"two images would both be rendered to {shared[0]}; rename one of them")
    return paths


def write_picture(path: Path, colour: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(to_bytes(255 * colour)).save(path, compress_level=1)
