"""How long a scene's unit is and which way is up, and `placement.json`, which keeps what the user said of both."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from plumbsplat.capture.checks import VERSION, json_document, read_up
from plumbsplat.errors import InputError
from plumbsplat.files import replacing
from plumbsplat.points import fit_planes
from plumbsplat.run_folder import PLACEMENT, Run
from plumbsplat.sensors import Camera

_CLOUD, _PATCHES, _NEIGHBOURS = 50_000, 5_000, 48
_NARROWING_DEGREES = (30, 20, 12, 8, 5, 3, 3, 2, 2)
_LEVEL_DEGREES, _LEAST_LEVEL_SHARE = 5, 0.04
"""Of randomly facing patches, 0.4% are that level."""


@dataclass(frozen=True, eq=False)
class Placement:
    metres_per_unit: float | None
    """None while the scene is unscaled."""
    up: np.ndarray
    """(3,), a unit vector in the input's frame."""

    @property
    def turn(self) -> np.ndarray:
        """(3, 3): the least rotation that takes `up` to z."""
        return Rotation.align_vectors([0, 0, 1], self.up)[0].as_matrix()

    def upright_from_world(self) -> np.ndarray:
        """(4, 4): the `turn`, and the scale to metres if it is known. The origin stays."""
        similarity = np.eye(4)
        similarity[:3, :3] = (self.metres_per_unit or 1) * self.turn
        return similarity

    def format_length(self, units: float, decimals: int = 3) -> str:
        """A length in the scene's units, for people to read."""
        if self.metres_per_unit is None:
            return f"{units:.{decimals + 2}g} units"
        return f"{units * self.metres_per_unit:.{decimals}f} m"


def read_placement(path: str | Path | None, scene: Run) -> Placement:
    """Of the run folder or splat file at `path`: what the user stored, else what the capture said, else an estimate."""
    metres_per_unit, up = known_placement(path, scene)
    return Placement(metres_per_unit, estimate_up(scene) if up is None else np.asarray(up, np.float64))


def known_placement(path: str | Path | None, scene: Run) -> tuple[float | None, np.ndarray | None]:
    """Metres per unit and up, as far as the user or the capture gave them."""
    metres_per_unit, up = (None, None) if path is None else _stored(placement_file(path))
    return metres_per_unit or (1.0 if scene.views.units == "metres" else None), scene.views.up if up is None else up


def store_placement(path: str | Path, *, metres_per_unit: float | None = None, up: ArrayLike | None = None) -> None:
    """Keep either or both for the run folder or splat file at `path`. What is not given stays as it was."""
    file = placement_file(path)
    stored_scale, stored_up = _stored(file)
    scale = stored_scale if metres_per_unit is None else _checked_scale(metres_per_unit)
    direction = stored_up if up is None else read_up({"up": up})
    document = {"version": VERSION, "metres_per_unit": scale, "up": None if direction is None else direction.tolist()}
    with replacing(file) as partial:
        partial.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def scale_of(*, metres: float, units: float) -> float:
    """Metres per unit, from one length in both."""
    if not (0 < metres < math.inf and 0 < units < math.inf):
        raise InputError(f"{units:g} units cannot be {metres:g} m; give a positive length between two distinct points")
    return metres / units


def length_between(cameras: Sequence[Camera], *ends: str) -> float:
    """In the scene's units. Each of the two ends is a photo's name, or a point written X,Y,Z."""
    places = {camera.name: camera.position for camera in cameras}
    for end in ends:
        try:
            places[end] = places[end] if end in places else np.array(end.split(","), float).reshape(3)
        except ValueError as error:
            like = f", such as {cameras[0].name}," if cameras else ""
            raise InputError(f"{end} is neither a photo of the run{like} nor a point X,Y,Z; correct it") from error
    return float(np.linalg.norm(places[ends[1]] - places[ends[0]]))


def placement_file(path: str | Path) -> Path:
    """In a run folder, or beside a splat file."""
    path = Path(path)
    return path / PLACEMENT if path.is_dir() else path.with_name(f"{path.name}.{PLACEMENT}")


def estimate_up(scene: Run) -> np.ndarray:
    """(3,): the top of the photos, corrected by floors and walls if there are enough of them.

    Without cameras it starts from -y, as most splat files have it, unless far more of the surface faces along z.
    """
    normals = _flat_patches(scene)
    if scene.views.cameras:
        guess = -np.mean([camera.rotation[:, 1] for camera in scene.views.cameras], axis=0)
        guess = guess / np.linalg.norm(guess) if np.linalg.norm(guess) > 1e-6 else np.array([0.0, -1, 0])
    else:
        along_y, along_z = (_level_share(normals, axis) for axis in np.eye(3)[1:])
        guess = np.array([0.0, 0, 1] if along_z > max(1.5 * along_y, _LEAST_LEVEL_SHARE) else [0.0, -1, 0])
    up = guess
    for degrees in _NARROWING_DEGREES:
        rises, reach = normals @ up, math.sin(math.radians(degrees))
        floors, walls = normals[1 - rises**2 < reach**2], normals[np.abs(rises) < reach]
        # The direction most along the floors' normals and least along the walls'; the last one settles a tie.
        best = np.linalg.eigh(floors.T @ floors - walls.T @ walls + np.outer(up, up))[1][:, -1]
        up = best * np.sign(best @ up)
    return up if _level_share(normals, up) > _LEAST_LEVEL_SHARE else guess


def _flat_patches(scene: Run) -> np.ndarray:
    """Normals (N, 3) of the places where the opaque Gaussians lie in a plane."""
    cloud = scene.splats.positions[scene.splats.opacities > 0.3].astype(np.float64)
    cloud = np.random.default_rng(0).permutation(cloud[np.isfinite(cloud).all(axis=1)])[:_CLOUD]
    if len(cloud) < _NEIGHBOURS:
        return np.zeros((0, 3))
    _, normals, spreads = fit_planes(cloud[:_PATCHES], cloud, _NEIGHBOURS)
    return normals[spreads[:, 0] < 0.4 * spreads[:, 1]]


def _level_share(normals: np.ndarray, up: np.ndarray) -> float:
    return np.count_nonzero(np.abs(normals @ up) > math.cos(math.radians(_LEVEL_DEGREES))) / max(len(normals), 100)


def _stored(file: Path) -> tuple[float | None, np.ndarray | None]:
    if not file.exists():
        return None, None
    with json_document(file) as document:
        if unknown := document.keys() - {"version", "metres_per_unit", "up"}:
            raise InputError(f'"{min(unknown)}" is not a field; write "metres_per_unit" or "up"')
        scale = document.get("metres_per_unit")
        return None if scale is None else _checked_scale(float(scale)), read_up(document)


def _checked_scale(metres_per_unit: float) -> float:
    if not 0 < metres_per_unit < math.inf:
        raise InputError(f"a unit cannot be {metres_per_unit} metres long; give a positive length")
    return float(metres_per_unit)
