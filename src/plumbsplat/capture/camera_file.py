"""`cameras.json`: the lenses and poses of a run."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from plumbsplat.capture.checks import (
    VERSION,
    Units,
    check_cameras,
    check_count,
    is_lost,
    json_document,
    read_units,
    read_up,
    read_vector,
)
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, Circle, Lens, make_lens

_TWISTS = "shutter", "blur"


@dataclass(frozen=True, eq=False)
class CameraFile:
    """Cameras in the input's frame, with what is known of that frame.

    `origin` (3,) is the point of that frame about which the run's other files are written, and `withheld` names the
    cameras that were not trained on.
    """

    cameras: tuple[Camera, ...]
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    units: Units = "unknown"
    up: np.ndarray | None = None
    withheld: tuple[str, ...] = ()

    def write(self, path: str | Path) -> None:
        """Write the file, in which cameras with the same lens share one entry for it."""
        withheld = set(self.withheld)
        lenses = {lens: index for index, lens in enumerate(dict.fromkeys(camera.lens for camera in self.cameras))}
        document = {
            "version": VERSION,
            "units": self.units,
            "up": None if self.up is None else np.asarray(self.up).tolist(),
            "origin": np.asarray(self.origin).tolist(),
            "lenses": [describe_lens(lens) for lens in lenses],
            "cameras": [
                {
                    "name": camera.name,
                    "lens": lenses[camera.lens],
                    "withheld": camera.name in withheld,
                    "world_from_camera": camera.world_from_camera.tolist(),
                }
                | {key: twist.tolist() for key in _TWISTS if (twist := getattr(camera, key)) is not None}
                for camera in self.cameras
            ],
        }
        Path(path).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: str | Path, *, allow_lost: bool = False) -> Self:
        """Read the file. With `allow_lost`, cameras whose tracking was lost are kept, with the poses that it gives."""
        with json_document(Path(path)) as document:
            check_count(len(document["cameras"]))
            lenses = [read_lens(entry) for entry in document["lenses"]]
            cameras = tuple(_read_camera(entry, lenses) for entry in document["cameras"])
            checked = [camera for camera in cameras if not (allow_lost and is_lost(camera.world_from_camera))]
            if checked:  # a run saved from a bare splat file has none
                check_cameras(checked)
            withheld = tuple(_name(entry) for entry in document["cameras"] if entry.get("withheld"))
            return cls(cameras, read_vector(document, "origin"), read_units(document), read_up(document), withheld)


def describe_lens(lens: Lens) -> dict[str, Any]:
    """Describe a lens as an entry of `lenses`."""
    circle = lens.circle and asdict(lens.circle)
    return {"model": lens.model, "width": lens.width, "height": lens.height, "params": lens.params, "circle": circle}


def read_lens(entry: dict[str, Any]) -> Lens:
    """Make the lens that an entry of `lenses` describes."""
    lens = make_lens(entry["model"], entry["width"], entry["height"], entry["params"])
    if entry.get("circle") is None:
        return lens
    x, y, radius = (float(entry["circle"][key]) for key in ("x", "y", "radius"))
    if not np.isfinite([x, y, radius]).all() or radius <= 0:
        raise InputError(f"{entry['circle']} is not a circle; give a finite centre and a positive radius, or null")
    return replace(lens, circle=Circle(x, y, radius))


def _name(entry: dict[str, Any]) -> str:
    return entry["name"].replace("\\", "/")


def _read_camera(entry: dict[str, Any], lenses: list[Lens]) -> Camera:
    if entry["lens"] not in range(len(lenses)):
        raise InputError(f"{entry['name']} has lens {entry['lens']!r}; give an index from 0 to {len(lenses) - 1}")
    twists = {key: np.asarray_chkfinite(entry[key], float).reshape(6) for key in _TWISTS if entry.get(key) is not None}
    return Camera(_name(entry), lenses[int(entry["lens"])], np.array(entry["world_from_camera"], float), **twists)
