"""Telling a run's files from the user's, by their names and what they say of themselves."""

import re
from pathlib import Path

from plumbsplat.capture import CameraFile
from plumbsplat.errors import InputError
from plumbsplat.files import Kind, has_mark
from plumbsplat.run_folder import names
from plumbsplat.run_folder.contents import is_run

PLY_MARK = b"comment plumbsplat format"
TRAJECTORY_MARK = b"The LiDAR's poses as plumbsplat corrected them, in the frame of the input"
_JSON_MARK = b'"version"'
_ARRAYS_MARK = b"version.npy"

MARKS = {
    names.CHECKPOINT: b"",  # even a damaged one may be replaced
    names.APPEARANCE: _JSON_MARK,
    names.CAMERAS: _JSON_MARK,
    names.METRICS: _JSON_MARK,
    names.SPLATS: PLY_MARK,
    names.MESH: PLY_MARK,
    names.RETURNS: PLY_MARK,
    names.TRAJECTORY: TRAJECTORY_MARK,
    names.STATIONS: _ARRAYS_MARK,
    names.LABELS: _ARRAYS_MARK,
    names.REPORT: b"plumbsplat</title>",
    names.PLACEMENT: _JSON_MARK,
    names.EVALUATION: _JSON_MARK,
}
"""Each file at the top of a run folder, and what it has near its start unless another program wrote it."""
SIGNS_OF_A_RUN = names.CHECKPOINT, names.APPEARANCE, names.CAMERAS, names.METRICS


def holds_run(folder: Path) -> bool:
    """Tell whether a folder holds a run, finished or not."""
    if has_mark(folder / names.CHECKPOINT, _ARRAYS_MARK):
        return True
    return (folder / names.METRICS).is_file() and has_mark(folder / names.APPEARANCE, _JSON_MARK, b'"exposures"')


def is_part_of_run(path: Path) -> bool:
    """Tell whether a path has the name of one of a run's files, in a folder that holds a run."""
    return path.name.lower() in MARKS and holds_run(path.parent)


def run_files(folder: Path) -> list[Path]:
    """List the files of the run in a folder, and none that the user put there or wrote with another program."""
    if not holds_run(folder):
        return []
    marked = [folder / name for name, mark in MARKS.items() if has_mark(folder / name, mark)]
    return [path for path in (*marked, *_held_out_files(folder), *block_files(folder)) if not path.is_symlink()]


def block_files(folder: Path) -> list[Path]:
    """List the files in a run's `blocks/` that a run in blocks wrote."""
    blocks = folder / names.BLOCKS
    if not has_mark(blocks / names.COARSE_SPLATS, PLY_MARK):
        return []
    found = list(blocks.glob(names.BLOCK_PLAN))
    for path in sorted(blocks.iterdir()):
        if path.name.isdigit():
            found += run_files(path)
        elif re.fullmatch(r"\d+\.\w+\.npz", path.name):
            found.append(path)
    return [*found, blocks / names.COARSE_SPLATS]


def run_kind(folder: Path) -> Kind:
    """Describe the run in a folder to the rule for writing."""
    return Kind("run", set(run_files(folder)).__contains__, is_recorded=False)


def scene_files(scene: Path) -> list[Path]:
    """List what a command reads when it is given this run folder or splat file."""
    return [scene / name for name in MARKS] if is_run(scene) else [scene]


def _held_out_files(folder: Path) -> list[Path]:
    if not (folder / names.HELD_OUT).is_dir():
        return []
    try:
        views = CameraFile.read(folder / names.CAMERAS)
    except InputError:
        return []
    withheld = set(views.withheld)
    cameras = [camera for camera in views.cameras if camera.name in withheld]
    return [path for path in names.picture_paths(folder / names.HELD_OUT, cameras) if path.is_file()]
