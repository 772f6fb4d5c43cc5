"""What every source of poses gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from plumbsplat.capture.checks import Units
from plumbsplat.lidar.formats import read_parts
from plumbsplat.sensors import Camera


@dataclass(frozen=True, eq=False)
class Model:
    """Posed cameras in name order and sparse points (N, 3), with whatever else the format can say."""

    cameras: tuple[Camera, ...]
    points: np.ndarray
    frames: Mapping[str, int] = field(default_factory=dict)
    """By image name, the id of its rig's stop."""
    images: Path | None = None
    """The folder that the names are relative to. Formats that give one list frames whose files are gone."""
    masks: Mapping[str, Path] = field(default_factory=dict)
    withheld: tuple[str, ...] = ()
    units: Units = "unknown"
    up: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def read_sparse_points(path: Path) -> np.ndarray:
    """(N, 3) from a point file, which may be empty or absent."""
    parts = read_parts(path) if path.is_file() else ()
    return np.concatenate([np.zeros((0, 3)), *(part.world_points for part in parts)])
