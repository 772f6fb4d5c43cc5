"""Predicting a new view's exposure and colour from its light, as a camera's own metering would.

PPISP has a network for this. A ridge regression on a few pooled readings needs no training of its own, and with
the few dozen photos of a short capture it cannot overfit: its strength is chosen by leaving each photo out in turn.
"""

import numpy as np

FEATURES = 12
_RIDGES = np.geomspace(1e-4, 1e4, 17)
_FEWEST_PHOTOS = 8


def features(totals: np.ndarray) -> np.ndarray:
    """From a meter's totals over four zones, each its area and then three readings, to the logs of their means."""
    zones = totals.reshape(4, 4)
    return np.log(np.maximum(zones[:, 1:] / np.maximum(zones[:, :1], 1e-9), 1e-3)).ravel()


def predict(controller: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The stops and colour latents (9,). A view unlike any photo still gets ones that a camera could have."""
    return np.clip(np.append(readings, 1) @ controller, -3, 3)


def fit_controllers(readings: np.ndarray, exposures: np.ndarray, sensor_of: np.ndarray) -> np.ndarray:
    """(sensors, FEATURES + 1, 9) from photos' (N, FEATURES), (N, 9) and (N,). Sensors differ by an offset alone."""
    sensors = sensor_of.max(initial=0) + 1
    if len(readings) < _FEWEST_PHOTOS:
        return np.zeros((sensors, FEATURES + 1, 9))
    counts = np.bincount(sensor_of)
    own = np.flatnonzero(counts > 1)
    design = np.column_stack([readings, sensor_of[:, None] == own])
    centre = design.mean(axis=0)
    u, singular, vt = np.linalg.svd(design - centre, full_matrices=False)
    projected = u.T @ (exposures - exposures.mean(axis=0))
    kept = singular**2 / (singular**2 + _RIDGES[:, None])
    misfits = exposures - exposures.mean(axis=0) - u @ (kept[..., None] * projected)
    left_out = misfits / np.maximum(1 - 1 / len(u) - kept @ (u**2).T, 1e-6)[..., None]
    ridges = _RIDGES[np.abs(left_out).mean(axis=1).argmin(axis=0)]
    weights = vt.T @ (singular[:, None] / (singular[:, None] ** 2 + ridges) * projected)

    controllers = np.empty((sensors, FEATURES + 1, 9))
    controllers[:, :FEATURES], controllers[:, FEATURES] = weights[:FEATURES], exposures.mean(axis=0) - centre @ weights
    controllers[own, FEATURES] += weights[FEATURES:]
    return controllers
