"""The one-dimensional numerics that radially distorted lenses share."""

from collections.abc import Callable, Sequence

import numpy as np

TABLE_SIZE = 16384  # interpolating this many samples of a lens's profile inverts it to about 1e-5 px


def polynomial(coefficients: Sequence[float], x: np.ndarray) -> np.ndarray:
    """c₀ + c₁x + c₂x² + ..., in the type of x."""
    value = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value *= x
        value += coefficient
    return value


def first_failure(holds: Callable[[np.ndarray], np.ndarray], limit: float) -> float | None:
    """The angle in (0, limit] at which a condition that is true at 0 stops holding, or None if it never does."""
    low, high = 0.0, limit
    for _ in range(3):
        angles = np.linspace(low, high, 4096)
        failures = np.flatnonzero(~holds(angles))
        if not len(failures):
            return None
        low, high = angles[failures[0] - 1], angles[failures[0]]
    return float(low)
