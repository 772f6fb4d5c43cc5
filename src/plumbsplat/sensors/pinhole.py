"""The pinhole family, with OpenCV's rational radial and tangential distortion."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plumbsplat.sensors.lens import TINY, Lens, Triple
from plumbsplat.sensors.radial import TABLE_SIZE, first_failure, polynomial

WIDEST_DEGREES = 89.9  # a pinhole's image runs off to infinity at 90°
NEWTON_STEPS = 20
TOLERANCE = 1e-9  # in focal lengths


@dataclass(frozen=True, kw_only=True)
class Pinhole(Lens):
    """(a, b) = (x, y)/z is scaled by (1 + k₁r² + k₂r⁴ + k₃r⁶)/(1 + k₄r² + k₅r⁴ + k₆r⁶), then shifted by p₁ and p₂."""

    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    k5: float = 0.0
    k6: float = 0.0

    @property
    def model(self) -> str:
        if any((self.k3, self.k4, self.k5, self.k6)):
            return "FULL_OPENCV"
        return "OPENCV" if any((self.k1, self.k2, self.p1, self.p2)) else "PINHOLE"

    @property
    def params(self) -> tuple[float, ...]:
        distortion = (self.k1, self.k2, self.p1, self.p2, self.k3, self.k4, self.k5, self.k6)
        count = {"PINHOLE": 0, "OPENCV": 4, "FULL_OPENCV": 8}[self.model]
        return self.fx, self.fy, self.cx, self.cy, *distortion[:count]

    @cached_property
    def fold_degrees(self) -> float | None:
        # The distortion's Jacobian is symmetric, so it is one-to-one on any disc where that is positive definite.
        # The radial part's eigenvalues are the gain and the slope of r·gain; the tangential part's exceed −6|p|r.
        def one_to_one(angle: np.ndarray) -> np.ndarray:
            r = np.tan(angle)
            gain = self._gain(r * r)
            slope = gain + 2 * r * r * self._gain_slope(r * r)
            return np.minimum(gain, slope) > 6 * math.hypot(self.p1, self.p2) * r

        fold = first_failure(one_to_one, math.radians(WIDEST_DEGREES))
        return fold and math.degrees(fold)

    @property
    def _widest(self) -> float:
        """The largest r that has a pixel of its own."""
        return math.tan(math.radians(self.fold_degrees or WIDEST_DEGREES))

    def _denominator(self, r2: np.ndarray) -> np.ndarray:
        denominator = polynomial((1, self.k4, self.k5, self.k6), r2)
        return np.where(denominator == 0, 1, denominator)

    def _gain(self, r2: np.ndarray) -> np.ndarray:
        return polynomial((1, self.k1, self.k2, self.k3), r2) / self._denominator(r2)

    def _gain_slope(self, r2: np.ndarray) -> np.ndarray:
        """d gain / d r²."""
        above = polynomial((self.k1, 2 * self.k2, 3 * self.k3), r2)
        below = polynomial((self.k4, 2 * self.k5, 3 * self.k6), r2)
        return (above - self._gain(r2) * below) / self._denominator(r2)

    def _distort(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        r2 = a * a + b * b
        gain = self._gain(r2) + 2 * self.p2 * a + 2 * self.p1 * b
        return a * gain + self.p2 * r2, b * gain + self.p1 * r2

    def _newton_step(self, a: np.ndarray, b: np.ndarray, du: np.ndarray, dv: np.ndarray) -> tuple[np.ndarray, ...]:
        """Move (a, b) so that its image moves by (du, dv), but stay short of the fold."""
        r2 = a * a + b * b
        gain, slope = self._gain(r2), 2 * self._gain_slope(r2)
        jaa = gain + slope * a * a + 6 * self.p2 * a + 2 * self.p1 * b
        jbb = gain + slope * b * b + 2 * self.p2 * a + 6 * self.p1 * b
        jab = slope * a * b + 2 * self.p1 * a + 2 * self.p2 * b
        determinant = np.maximum(jaa * jbb - jab * jab, TINY)
        a, b = a + (jbb * du - jab * dv) / determinant, b + (jaa * dv - jab * du) / determinant
        limit = (np.sqrt(r2) + self._widest) / 2
        shrink = limit / np.maximum(np.sqrt(a * a + b * b), limit)
        return a * shrink, b * shrink

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        r = np.tan(np.linspace(0, math.atan(self._widest), TABLE_SIZE, endpoint=False))
        return r * self._gain(r * r), r

    def _to_plane(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Triple:
        off_axis = np.sqrt(x * x + y * y)
        depth = np.maximum(z, off_axis * 1e-3 + TINY)  # keeps points beside and behind the camera finite
        a, b = x / depth, y / depth
        u, v = (a, b) if self.model == "PINHOLE" else self._distort(a, b)
        return u, v, off_axis < z * self._widest

    def _from_plane(self, u: np.ndarray, v: np.ndarray) -> tuple[Triple, np.ndarray]:
        radius = np.maximum(np.sqrt(u * u + v * v), TINY)
        scale = np.interp(radius, *self._profile) / radius
        a, b = u * scale, v * scale
        pending = np.arange(len(u))
        for _ in range(NEWTON_STEPS):  # the table undid the radial part; this undoes the tangential part too
            at_u, at_v = self._distort(a[pending], b[pending])
            du, dv = u[pending] - at_u, v[pending] - at_v
            far = du * du + dv * dv > TOLERANCE**2
            pending = pending[far]
            if not len(pending):
                break
            a[pending], b[pending] = self._newton_step(a[pending], b[pending], du[far], dv[far])
        ok = np.ones(len(u), bool)
        ok[pending] = False
        z = 1 / np.sqrt(a * a + b * b + 1)
        return (a * z, b * z, z), ok
