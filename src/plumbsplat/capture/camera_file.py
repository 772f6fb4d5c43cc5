"""`cameras.json`: the lenses and poses of a run."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from plumbsplat.capture.checks import VERSION, Units, check_cameras, json_document, read_units, read_up, read_vector
from plumbsplat.capture.colmap import read_model
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, Circle, Lens, make_lens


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
                    "withheld": camera.name in self.withheld,
                    "world_from_camera": camera.world_from_camera.tolist(),
                }
                for camera in self.cameras
            ],
        }
        Path(path).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: str | Path) -> Self:
        with json_document(Path(path)) as document:
            lenses = [read_lens(entry) for entry in document["lenses"]]
            cameras = tuple(_read_camera(entry, lenses) for entry in document["cameras"])
            if cameras:  # a run saved from a bare splat file has none
                check_cameras(cameras)
            withheld = tuple(entry["name"] for entry in document["cameras"] if entry.get("withheld"))
            return cls(cameras, read_vector(document, "origin"), read_units(document), read_up(document), withheld)


def read_cameras(path: str | Path) -> tuple[Camera, ...]:
    """The cameras of a `cameras.json`, a run folder, a COLMAP model folder or a capture. No image is opened."""
    path = Path(path)
    if (path / "cameras.json").is_file():
        path /= "cameras.json"
    if path.suffix != ".json" and not path.is_file():
        return read_model(path).cameras
    if not (cameras := CameraFile.read(path).cameras):
        raise InputError(f"{path}: it holds no posed images; give the cameras of a capture or of its run")
    return cameras


def describe_lens(lens: Lens) -> dict[str, Any]:
    circle = lens.circle and asdict(lens.circle)
    return {"model": lens.model, "width": lens.width, "height": lens.height, "params": lens.params, "circle": circle}


def read_lens(entry: dict[str, Any]) -> Lens:
    lens = make_lens(entry["model"], entry["width"], entry["height"], entry["params"])
    if entry.get("circle") is None:
        return lens
    x, y, radius = (float(entry["circle"][key]) for key in ("x", "y", "radius"))
    if not np.isfinite([x, y, radius]).all() or radius <= 0:
        raise InputError(f"{entry['circle']} is not a circle; give a finite centre and a positive radius, or null")
    return replace(lens, circle=Circle(x, y, radius))


def _read_camera(entry: dict[str, Any], lenses: list[Lens]) -> Camera:
    if entry["lens"] not in range(len(lenses)):
        raise InputError(f"{entry['name']} has lens {entry['lens']!r}; give an index from 0 to {len(lenses) - 1}")
    return Camera(entry["name"], lenses[int(entry["lens"])], np.array(entry["world_from_camera"], np.float64))
