"""How each camera moved while its rolling shutter was read."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from plumbsplat.capture.photo import Photo
from plumbsplat.sensors.twists import twists_between

_LONGEST_GAP = 1.0
"""Seconds between two photos, past which their poses say nothing of how a hand or a robot moved at either."""


def with_shutters(
    photos: Sequence[Photo], readout: float, path: Callable[[np.ndarray], np.ndarray] | None = None
) -> list[Photo]:
    """Give each of these timed photos its camera's `shutter`, for a `readout` in seconds."""
    shutters = shutter_twists(photos, readout, path)
    return [replace(p, camera=replace(p.camera, shutter=twist)) for p, twist in zip(photos, shutters, strict=True)]


def shutter_twists(
    photos: Sequence[Photo], readout: float, path: Callable[[np.ndarray], np.ndarray] | None
) -> np.ndarray:
    """Return how each timed photo's camera moves (N, 6) in the `readout` seconds round its time.

    The motion is that of a `path`, which gives the poses (N, 4, 4) at any times of something on the same rig. Without
    one it comes from the poses of the photos before and after, in the same folder.
    """
    poses = np.array([photo.camera.world_from_camera for photo in photos])
    times = np.array([photo.time for photo in photos], float)
    if path is not None:
        on_rig = np.linalg.solve(path(times), poses)
        first, last = (twists_between(poses, path(times + side * readout / 2) @ on_rig) for side in (-1, 1))
        shutters = last - first
    else:
        shutters, folders = np.zeros((len(photos), 6)), defaultdict(list)
        for index in np.argsort(times):
            folders[photos[index].camera.name.rpartition("/")[0]].append(index)
        for rows in folders.values():
            shutters[rows] = readout * _rates(poses[rows], times[rows])
    return shutters


def _rates(poses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the twists per second (N, 6), as the slope of a parabola through each pose and its two neighbours."""
    rates, weights, rows = np.zeros((len(poses), 6)), np.zeros((len(poses), 1)), np.arange(len(poses))
    for others in ((rows - 1).clip(0), (rows + 1).clip(max=len(rows) - 1)):
        gaps = (times[others] - times)[:, None]
        inverse = np.divide(1, gaps, out=np.zeros_like(gaps), where=(gaps != 0) & (np.abs(gaps) <= _LONGEST_GAP))
        rates += twists_between(poses, poses[others]) * inverse * np.abs(inverse)
        weights += np.abs(inverse)
    return rates / np.maximum(weights, 1e-30)
