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

from plumbsplat.appearance.controller import predict
from plumbsplat.appearance.layout import Look, Table
from plumbsplat.appearance.ppisp import gain_and_mix, response_hinges
from plumbsplat.appearance.sensor import SHAPES, Sensor
from plumbsplat.capture.camera_file import describe_lens, read_lens
from plumbsplat.capture.checks import VERSION, json_document
from plumbsplat.sensors import Lens

BACKGROUND_SHAPE = (int(Table.BACKGROUND_SIDE), int(Table.BACKGROUND_SIDE), 3)


@dataclass(frozen=True, eq=False)
class Appearance:
    """By default a black background and an ideal camera."""

    background: np.ndarray = field(default_factory=lambda: np.zeros(BACKGROUND_SHAPE))
    """A table over the world's directions: see `render.sphere`."""
    exposures: dict[str, np.ndarray] = field(default_factory=dict)
    """By photo name, its stops and eight colour latents. Their mean over photos is zero."""
    sensors: tuple[Sensor, ...] = ()

    def sensor_of(self, lens: Lens) -> Sensor | None:
        same = (sensor for sensor in self.sensors if sensor.refined == lens)  # quick, where each photo has a lens
        return next(same, None) or next((sensor for sensor in self.sensors if sensor.took(lens)), None)

    def look(self, name: str, sensor: Sensor | None, meter: Callable[[], np.ndarray]) -> np.ndarray:
        """For a view by its name. Only if that is no photo's does `meter` give the controller its readings."""
        if (exposure := self.exposures.get(name)) is None:
            exposure = predict(sensor.controller, meter()) if sensor else np.zeros(9)
        return look_of(exposure, response_hinges(sensor.response if sensor else np.zeros(SHAPES["response"])))

    def write(self, path: Path) -> None:
        document = {
            "version": VERSION,
            "exposures": {name: _listed(exposure) for name, exposure in self.exposures.items()},
            "sensors": [_describe(sensor) for sensor in self.sensors],
            "background": _listed(self.background),
        }
        path.write_text(json.dumps(document) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        with json_document(path) as document:
            return cls(
                _array(document["background"], *BACKGROUND_SHAPE),
                {name: _array(exposure, 9) for name, exposure in dict(document["exposures"]).items()},
                tuple(_read_sensor(entry) for entry in document["sensors"]),
            )


def look_of(exposure: np.ndarray, hinges: np.ndarray) -> np.ndarray:
    """(Look.WIDTH,) from a photo's exposure (9,) and its sensor's `response_hinges`."""
    look = np.zeros(Look.WIDTH)
    look[: Look.MIX + 9], look[Look.CURVES :] = gain_and_mix(exposure), hinges.ravel()
    return look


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
