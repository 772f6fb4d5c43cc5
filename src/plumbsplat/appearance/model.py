"""The appearance of a run, and `appearance.json`.

pixel = exp(exposure[photo] + rim[lens](radius)) · (colour + (1 - opacity) · background(direction))
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from plumbsplat.appearance.layout import Table
from plumbsplat.capture.camera_file import describe_lens, read_lens
from plumbsplat.capture.checks import VERSION, json_document
from plumbsplat.sensors import Camera, Lens

BACKGROUND_SHAPE = (int(Table.BACKGROUND_SIDE), int(Table.BACKGROUND_SIDE), 3)


@dataclass(frozen=True, eq=False)
class Appearance:
    """By default a black background and an ideal camera."""

    background: np.ndarray = field(default_factory=lambda: np.zeros(BACKGROUND_SHAPE))
    """A table over the world's directions: see `render.sphere`."""
    exposures: dict[str, np.ndarray] = field(default_factory=dict)
    """By photo name, the natural log of the gain of red, green and blue. Their mean over photos is zero."""
    rims: dict[Lens, np.ndarray] = field(default_factory=dict)
    """The log of the light that a lens passes, at even steps from its principal point to its farthest valid pixel."""

    def known_lens(self, lens: Lens) -> Lens | None:
        """The lens with a rim that has the same calibration as this one, at whatever size."""
        for known in self.rims:
            resized = lens.resized(known.width, known.height)
            if resized.model == known.model and np.allclose(resized.params, known.params, rtol=1e-6, atol=1e-9):
                return known
        return None

    def look(self, camera: Camera, rim_of: Lens | None) -> np.ndarray:
        """(Look.WIDTH,) for a camera, with the rim of one of our lenses."""
        rim = np.zeros(Table.RIM_KNOTS) if rim_of is None else self.rims[rim_of]
        exposure = self.exposures.get(camera.name, np.zeros(3))
        return np.concatenate([self.background.ravel(), camera.rotation.ravel(), np.exp(exposure), np.exp(rim)])

    def write(self, path: Path) -> None:
        document = {
            "version": VERSION,
            "exposures": {name: _listed(exposure) for name, exposure in self.exposures.items()},
            "rims": [{"lens": describe_lens(lens), "log_light": _listed(rim)} for lens, rim in self.rims.items()],
            "background": _listed(self.background),
        }
        path.write_text(json.dumps(document) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        with json_document(path) as document:
            return cls(
                _array(document["background"], *BACKGROUND_SHAPE),
                {name: _array(exposure, 3) for name, exposure in dict(document["exposures"]).items()},
                {read_lens(rim["lens"]): _array(rim["log_light"], Table.RIM_KNOTS) for rim in document["rims"]},
            )


def _listed(values: np.ndarray) -> Any:
    return values.round(5).tolist()


def _array(values: Any, *shape: int) -> np.ndarray:
    return np.asarray_chkfinite(values, float).reshape(shape)
