"""What every source of poses gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from plumbsplat.capture.checks import Units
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
