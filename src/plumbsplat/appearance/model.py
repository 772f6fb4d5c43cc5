"""The appearance of a run, and `appearance.json`.

light = colour + (1 - opacity) · background(direction)
pixel = response(mix(gain · vignetting · rim · flat field · light))
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from plumbsplat.appearance.controller import features, predict
from plumbsplat.appearance.sensor import SHAPES, Sensor
from plumbsplat.capture.camera_file import describe_lens, read_lens
from plumbsplat.capture.checks import json_document
from plumbsplat.render.footprint import PIXEL_VARIANCE
from plumbsplat.sensors import Lens

_VERSION = 1
_PLAIN_SIDE = 25


@dataclass(frozen=True, eq=False)
class Appearance:
    """By default a black background and an ideal camera."""

    background: np.ndarray = field(default_factory=lambda: np.zeros((_PLAIN_SIDE, _PLAIN_SIDE, 3)))
    """A table (side, side, 3) of any side over the world's directions: see `render.sphere`."""
    exposures: dict[str, np.ndarray] = field(default_factory=dict)
    """By photo name, its stops and eight colour latents. Their mean over photos is zero."""
    sensors: tuple[Sensor, ...] = ()
    pixel_variance: float = PIXEL_VARIANCE
    """The variance of the blur that the splats were trained to be drawn with, in square pixels."""

    def sensor_of(self, lens: Lens) -> Sensor | None:
        same = (sensor for sensor in self.sensors if sensor.refined == lens)  # quick, where each photo has a lens
        return next(same, None) or next((sensor for sensor in self.sensors if sensor.took(lens)), None)

    def exposure_of(self, name: str, sensor: Sensor | None, meter: Callable[[], np.ndarray]) -> np.ndarray:
        """(9,) for a view by its name. Only if that is no photo's is `meter` asked for the totals of its light."""
        if name in self.exposures:
            return self.exposures[name]
        return predict(sensor.controller, features(meter())) if sensor else np.zeros(9)

    def write(self, path: Path) -> None:
        document = {
            "version": _VERSION,
            "exposures": {name: _listed(exposure) for name, exposure in self.exposures.items()},
            "sensors": [_describe(sensor) for sensor in self.sensors],
            "background": _listed(self.background),
            "pixel_variance": self.pixel_variance,
        }
        path.write_text(json.dumps(document) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        with json_document(path) as document:
            return cls(
                _array(document["background"], *[max(len(document["background"]), 2)] * 2, 3),
                {name: _array(exposure, 9) for name, exposure in dict(document["exposures"]).items()},
                tuple(_read_sensor(entry) for entry in document["sensors"]),
                abs(float(_array(document.get("pixel_variance", PIXEL_VARIANCE)))),
            )


def _describe(sensor: Sensor) -> dict[str, Any]:
    tables = {name: _listed(getattr(sensor, name)) for name in SHAPES if getattr(sensor, name).any()}
    return {"given": describe_lens(sensor.given), "refined": describe_lens(sensor.refined)} | tables


def _read_sensor(entry: dict[str, Any]) -> Sensor:
    tables = {name: _array(entry[name], *shape) for name, shape in SHAPES.items() if name in entry}
    return Sensor(read_lens(entry["given"]), read_lens(entry["refined"]), **tables)


def _listed(values: np.ndarray) -> Any:
    return values.round(5).tolist()


def _array(values: Any, *shape: int) -> np.ndarray:
    return np.asarray_chkfinite(values, float).reshape(shape)
