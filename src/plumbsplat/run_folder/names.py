"""The names of a run's files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera

SPLATS = "splats.ply"
MESH = "mesh.ply"
CAMERAS = "cameras.json"
APPEARANCE = "appearance.json"
METRICS = "metrics.json"
STATIONS = "stations.npz"
RETURNS = "returns.ply"
TRAJECTORY = "corrected_trajectory.txt"
LABELS = "labels.npz"
REPORT = "report.html"
PLACEMENT = "placement.json"
EVALUATION = "evaluation.json"
CHECKPOINT = "checkpoint.npz"
HELD_OUT = "held_out"

BLOCKS = "blocks"
BLOCK_PLAN = "plan.json"
COARSE_SPLATS = "coarse.ply"

UNFINISHED = "unfinished-"
"""With a number, this names the subfolder in which a run is made until it replaces the one that is there."""


def picture_paths(folder: Path, cameras: Sequence[Camera]) -> list[Path]:
    """Name each camera's render: `folder/<image name>`, with its suffix replaced by `.png`."""
    paths = [(folder / camera.name).with_suffix(".png") for camera in cameras]
    if shared := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"two images would both be rendered to {shared[0]}; rename one of them")
    return paths
