"""PPISP's formulae. Each takes any leading axes, and is the identity where its parameters are zero."""

import numpy as np
from scipy.special import expit

from plumbsplat.appearance.layout import Resolution

_CHROMATICITIES = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1 / 3, 1 / 3, 1]])
"""Of blue, red, green and neutral."""
_OFFSETS = np.array(
    [
        [[0.0480542, -0.0043631, 0], [-0.0043631, 0.0481283, 0]],
        [[0.0580570, -0.0179872, 0], [-0.0179872, 0.0431061, 0]],
        [[0.0433336, -0.0180537, 0], [-0.0180537, 0.0580500, 0]],
        [[0.0128369, -0.0034654, 0], [-0.0034654, 0.0128158, 0]],
    ]
)
_RGB_FROM_RGI = np.array([[1, 0, 0], [0, 1, 0], [-1, -1, 1]])
_KNOTS = np.linspace(0, 1, Resolution.HINGES + 1) ** 2
_HINGES_FROM_CURVE = np.diff(np.diff(np.eye(len(_KNOTS))) / np.diff(_KNOTS), prepend=0)


def gain_and_mix(exposure: np.ndarray) -> np.ndarray:
    """From (..., 9), the stops and eight colour latents, to (..., 10): a gain, and a 3×3 matrix by rows.

    Colours go through the matrix and are then scaled back to the R + G + B that they had.
    """
    latents = exposure[..., 1:].reshape(*exposure.shape[:-1], 4, 1, 2)
    targets = _RGB_FROM_RGI @ (_CHROMATICITIES + (latents @ _OFFSETS)[..., 0, :]).mT
    primaries = targets[..., [1, 2, 0]]
    mix = primaries * np.linalg.solve(primaries, 3 * targets[..., 3:]).mT
    return np.concatenate([2 ** exposure[..., :1], mix.reshape(*mix.shape[:-2], 9)], axis=-1)


def log_vignetting(parameters: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From (..., 5), a centre and three coefficients, to (..., N) at places (N,) in longer sides from the middle."""
    centre_x, centre_y, a1, a2, a3 = np.moveaxis(parameters[..., None], -2, 0)
    r2 = (x - centre_x) ** 2 + (y - centre_y) ** 2
    return np.log(np.clip(1 + r2 * (a1 + r2 * (a2 + r2 * a3)), 0.01, 1))


def response_hinges(parameters: np.ndarray) -> np.ndarray:
    """From (..., 4), the toe, shoulder, gamma and centre, to the curve as (..., HINGES) changes of slope."""
    toe, shoulder, gamma, centre = np.moveaxis(parameters[..., None], -2, 0)
    toe, shoulder, gamma, centre = _above(0.3, toe), _above(0.3, shoulder), _above(0.1, gamma), expit(centre)
    middle = shoulder * centre / (toe + centre * (shoulder - toe))
    low, high = middle * (_KNOTS / centre) ** toe, 1 - (1 - middle) * ((1 - _KNOTS) / (1 - centre)) ** shoulder
    return np.where(centre >= _KNOTS, low, high) ** gamma @ _HINGES_FROM_CURVE


def respond(parameters: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The values (..., N) that curves (..., 4) record for the light (N,)."""
    return response_hinges(parameters) @ np.maximum(light - _KNOTS[:-1, None], 0)


def _above(floor: float, raw: np.ndarray) -> np.ndarray:
    """A softplus that is 1 at zero."""
    return floor + np.logaddexp(0, raw + np.log(np.expm1(1 - floor)))
