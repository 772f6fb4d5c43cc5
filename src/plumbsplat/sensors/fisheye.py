"""The OpenCV (Kannala–Brandt) fisheye family, out to 180° off axis."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from plumbsplat.sensors.lens import TINY, Lens, Triple
from plumbsplat.sensors.radial import TABLE_SIZE, first_failure, polynomial


@dataclass(frozen=True, kw_only=True)
class Fisheye(Lens):
    """A direction θ off axis lands at radius θ·(1 + k₁θ² + k₂θ⁴ + k₃θ⁶ + k₄θ⁸)."""

    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0

    has_rim: ClassVar[bool] = True

    @property
    def model(self) -> str:
        return "OPENCV_FISHEYE"

    @property
    def params(self) -> tuple[float, ...]:
        return self.fx, self.fy, self.cx, self.cy, self.k1, self.k2, self.k3, self.k4

    @cached_property
    def fold_degrees(self) -> float | None:
        slope = (1, 3 * self.k1, 5 * self.k2, 7 * self.k3, 9 * self.k4)
        fold = first_failure(lambda angle: polynomial(slope, angle**2) > 0, math.pi)
        return fold and math.degrees(fold)

    @property
    def _widest(self) -> float:
        return math.radians(self.fold_degrees or 180)

    def _radius(self, angle: np.ndarray) -> np.ndarray:
        return angle * polynomial((1, self.k1, self.k2, self.k3, self.k4), angle * angle)

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        angles = np.linspace(0, self._widest, TABLE_SIZE)
        return self._radius(angles), angles

    def _to_plane(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        off_axis = np.sqrt(x * x + y * y)
        angle = np.arctan2(off_axis, z)
        scale = self._radius(angle) / np.maximum(off_axis, TINY)
        return x * scale, y * scale, (angle < self._widest) & ((off_axis > 0) | (z > 0))

    def _from_plane(self, u: np.ndarray, v: np.ndarray) -> tuple[Triple, np.ndarray]:
        radii, angles = self._profile
        radius = np.sqrt(u * u + v * v)
        angle = np.interp(radius, radii, angles)
        scale = np.sin(angle) / np.maximum(radius, TINY)
        return (u * scale, v * scale, np.cos(angle)), radius < radii[-1]
