"""Reading and writing the contents of a run's files."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from plumbsplat.appearance import Appearance
from plumbsplat.capture import CameraFile
from plumbsplat.capture.checks import json_file
from plumbsplat.errors import InputError
from plumbsplat.files import naming, replacing, stored_arrays
from plumbsplat.mesh.stations import Station, read_stations, write_stations
from plumbsplat.render.sphere import grid_directions
from plumbsplat.run_folder.names import APPEARANCE, CAMERAS, LABELS, METRICS, RETURNS, SPLATS, STATIONS
from plumbsplat.splats import Splats, read_ply, write_ply
from plumbsplat.splats.formats import read_splats_and_shell
from plumbsplat.splats.packing import to_bytes
from plumbsplat.splats.ply import read_points, write_ply_parts, write_points
from plumbsplat.splats.sog import META

_METRICS_VERSION = 1
_LABELS_VERSION = 1
_FINEST_SKY = 513

Writers = dict[str, Callable[[Path], object]]
"""For each file's name, a function that writes it to a given path."""


@dataclass(eq=False)
class Run:
    """What a run folder holds, apart from the mesh and the renders."""

    splats: Splats
    appearance: Appearance = field(default_factory=Appearance)
    views: CameraFile = field(default_factory=lambda: CameraFile(()))
    """The capture's cameras, which of them were withheld, the units and the up direction."""
    metrics: dict[str, Any] = field(default_factory=dict)
    stations: tuple[Station, ...] = ()
    """Where the LiDAR stood and how far it saw. Meshing uses them as further views."""
    returns: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    """A sample (N, 3) of the returns that were trained on, in metres. It shows where the LiDAR was blind."""
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    """The LiDAR's label (N,) for each Gaussian: 0 unseen, 1 anchored, 2 blocking. It is empty without a LiDAR."""


def is_run(path: Path) -> bool:
    """Tell whether a path is a run folder, rather than a splat file or an unzipped SOG."""
    return path.is_dir() and not (path / META).exists()


def read_run(folder: Path, *, splats: Splats | None = None) -> Run:
    """Read a run. If `splats` are given they stand in for its own, which may be too many for memory."""
    if not (folder / SPLATS).is_file():
        raise InputError(f"{folder} has no {SPLATS}; give a folder that `reconstruct` wrote, or a splat file")
    run = Run(
        splats=read_ply(folder / SPLATS) if splats is None else splats,
        appearance=Appearance.read(folder / APPEARANCE),
        views=CameraFile.read(folder / CAMERAS),
        metrics=read_metrics(folder),
    )
    if (folder / STATIONS).exists():
        run.stations = read_stations(folder / STATIONS)
    if (folder / RETURNS).exists():
        run.returns = read_points(folder / RETURNS)
    labels = read_labels(folder)
    if len(labels) == len(run.splats):  # the splats may have been edited
        run.labels = labels
    return run


def read_splat_file(path: Path) -> Run:
    """Read a splat file. If it is an export with a sky, that becomes the background, which stops no ray."""
    splats, shell = read_splats_and_shell(path)
    if shell is None:
        return Run(splats)
    side = min(int(1.5 * len(shell.colours) ** 0.5), _FINEST_SKY) | 1
    return Run(splats, Appearance(shell.colours_in(grid_directions(side))))


def read_metrics(folder: Path) -> dict[str, Any]:
    with stored_json(folder / METRICS, _METRICS_VERSION) as document:
        return {key: value for key, value in document.items() if key != "version"}


def read_labels(folder: Path) -> np.ndarray:
    """Read a run's labels (N,), which are empty if it has none."""
    if not (folder / LABELS).exists():
        return np.zeros(0, np.uint8)
    with stored_arrays(folder / LABELS, _LABELS_VERSION, remedy="delete it") as arrays:
        return arrays["labels"].astype(np.uint8).ravel()


@contextmanager
def stored_json(path: Path, version: int) -> Iterator[dict[str, Any]]:
    """Open a JSON file that only plumbsplat writes, and refuse any other version of its format."""
    with json_file(path) as document:
        if document["version"] != version:
            raise InputError(f"it is in format {document['version']}, not {version}; upgrade plumbsplat")
        yield document


def run_writers(run: Run) -> Writers:
    """Say which files hold a run, and how to write each."""
    metrics = {key: value for key, value in run.metrics.items() if key not in ("triangles", "mesh_seconds")}
    writers: Writers = {
        SPLATS: lambda path: write_ply(path, run.splats),
        CAMERAS: replace(run.views, origin=run.splats.origin).write,
        APPEARANCE: run.appearance.write,
        METRICS: lambda path: _dump_metrics(path, metrics),
    }
    if run.stations:
        writers[STATIONS] = lambda path: write_stations(path, run.stations)
    if len(run.returns):
        writers[RETURNS] = lambda path: write_points(path, run.returns, run.splats.origin)
    if 0 < len(run.labels) == len(run.splats):
        writers[LABELS] = lambda path: _dump_labels(path, run.labels)
    return writers


def replace_splats(
    folder: Path, parts: Iterable[Splats], origin: np.ndarray, metrics: dict[str, Any], labels: np.ndarray | None
) -> None:
    """Put other Gaussians into a run that is being made, a part at a time. The metrics say how many there are."""
    with ExitStack() as whole:  # no file takes its place until all are written
        write_ply_parts(whole.enter_context(replacing(folder / SPLATS)), parts, metrics["gaussians"], origin)
        _dump_metrics(whole.enter_context(replacing(folder / METRICS)), metrics)
        if labels is not None:
            _dump_labels(whole.enter_context(replacing(folder / LABELS)), labels)


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    with replacing(folder / METRICS) as path:
        _dump_metrics(path, metrics)


def write_picture(path: Path, colour: np.ndarray) -> None:
    """Write colours (H, W, 3) from 0 to 1 as an 8-bit image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path):
        Image.fromarray(to_bytes(255 * colour)).save(path, compress_level=1)


def _dump_labels(path: Path, labels: np.ndarray) -> None:
    np.savez_compressed(path, version=_LABELS_VERSION, labels=labels)


def _dump_metrics(path: Path, metrics: dict[str, Any]) -> None:
    text = json.dumps({"version": _METRICS_VERSION} | metrics, indent=1, default=lambda array: array.tolist())
    path.write_text(text + "\n", encoding="utf-8")
