"""The browser's frame: z up, centred, and of a size that suits its keys and its half-precision numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats

_USUAL_DISTANCE = 2.0
"""From the cameras to what they see. The keys move the view by 2 a second."""


@dataclass(frozen=True, eq=False)
class Stage:
    centre: np.ndarray
    """(3,) in the world."""
    turn: np.ndarray
    """(3, 3): stage from world."""
    scale: float
    radius: float
    """Of most of the scene, on the stage."""

    @classmethod
    def around(cls, splats: Splats, cameras: Sequence[Camera], turn: np.ndarray) -> Self:
        sample = splats.positions[:: len(splats) // 4096 + 1] + splats.origin
        sample = sample[np.isfinite(sample).all(axis=1)]
        sample = sample if len(sample) else splats.origin[None]
        centre = np.median(sample, axis=0)
        eyes = [camera.position for camera in cameras] or [centre]
        scale = _USUAL_DISTANCE / (float(np.median(KDTree(eyes).query(sample)[0])) or 1.0)
        radius = scale * float(np.quantile(np.linalg.norm(sample - centre, axis=1), 0.9))
        return cls(centre, turn, scale, radius or _USUAL_DISTANCE)

    def from_world(self, points: ArrayLike) -> np.ndarray:
        """(..., 3) to (..., 3)."""
        return self.scale * (np.asarray(points) - self.centre) @ self.turn.T

    def to_world(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points) @ self.turn / self.scale + self.centre
