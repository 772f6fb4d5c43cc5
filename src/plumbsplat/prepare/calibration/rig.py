"""What a calibration says, whatever its format, and the checked numbers that it is made from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.sensors import Lens, make_lens

_ROUNDING = 5e-3  # lets through a rotation typed to three decimals


class Link(NamedTuple):
    """How one frame is mounted in another."""

    parent: str
    child: str
    parent_from_child: np.ndarray  # (4, 4)


@dataclass(frozen=True)
class CalibratedCamera:
    name: str
    lens: Lens
    topic: str = ""
    time_shift: float = 0.0  # seconds to add to its stamps, to put them on the other sensors' clock


@dataclass(frozen=True, eq=False)
class Calibration:
    """Cameras, and the links between them and the frames `imu`, `lidar` and `base`, the most direct first."""

    cameras: tuple[CalibratedCamera, ...] = ()
    links: tuple[Link, ...] = ()


def keyword(entry: dict[str, Any], key: str) -> str:
    """In lower case."""
    if not isinstance(entry[key], str) or not entry[key].strip():
        raise ValueError(f"{key} is empty or not a word")
    return entry[key].strip().lower()


def numbers(values: Any, count: int, name: str) -> list[float]:
    """A list of `count` finite numbers. They may be text, as which YAML reads 1e-05."""
    if not isinstance(values, list | tuple) or len(values) != count:
        raise ValueError(f"{name} is not a list of {count} numbers")
    try:
        found = [float(value) for value in values]
    except (TypeError, ValueError):
        found = [math.nan]
    if not all(map(math.isfinite, found)):
        raise ValueError(f"{name} holds a value that is not a finite number")
    return found


def pose_from_numbers(values: Any, name: str) -> np.ndarray:
    """(4, 4) from x y z qx qy qz qw."""
    found = numbers(values, 7, name)
    if abs(math.hypot(*found[3:]) - 1) > _ROUNDING:
        raise ValueError(f"{name} does not end in a unit quaternion, qx qy qz qw")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(found[3:]).as_matrix(), found[:3]
    return pose


def pose_from_rows(rows: Any, name: str) -> np.ndarray:
    if not isinstance(rows, list) or len(rows) != 4:
        raise ValueError(f"{name} is not four rows")
    pose = np.array([numbers(row, 4, f"a row of {name}") for row in rows])
    turn = pose[:3, :3]
    if (
        (pose[3] != (0, 0, 0, 1)).any()
        or np.abs(turn.T @ turn - np.eye(3)).max() > _ROUNDING
        or np.linalg.det(turn) < 0
    ):
        raise ValueError(f"{name} is not a rotation and a translation, by rows")
    pose[:3, :3] = Rotation.from_matrix(turn).as_matrix()
    return pose


def lens_from_opencv(model: str, size: Any, params: Sequence[float]) -> Lens:
    """From fx fy cx cy and the model's own parameters, where the first pixel's centre is (0, 0) and not (0.5, 0.5)."""
    fx, fy, cx, cy, *rest = params
    width, height = (round(side) for side in numbers(size, 2, "the resolution"))
    return make_lens(model, width, height, [fx, fy, cx + 0.5, cy + 0.5, *rest])
