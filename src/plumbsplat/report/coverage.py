"""How well the cameras saw points of the ground."""

from collections.abc import Sequence

import numpy as np

from plumbsplat.lidar.scans import evenly_spread, lengths
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera

MOST_ASKED = 1000
"""At most so many cameras are tested for what they saw."""
ENOUGH_PHOTOS, ENOUGH_DEGREES = 3, 10
"""A point is well seen by so many photos, if two of them are so far apart as seen from it."""
_NEAREST = 32
_ROUNDS = 0, 4, 8, 16
"""Each point asks its nearest cameras in batches that start at these ranks, until it is well seen."""
_LIFT = 0.025  # of a ray's length; without it, the ground's own bumps would hide all that is seen at a grazing angle


def coverage(
    points: np.ndarray, scene: Scene, cameras: Sequence[Camera], up: np.ndarray, *, slack: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tell (N,) whether any camera has each point (N, 3) in its picture and in sight, and whether it is well seen."""
    cameras = [cameras[index] for index in evenly_spread(len(cameras), most=MOST_ASKED)]
    eyes = np.array([camera.position for camera in cameras])
    distances = np.array(
        [np.where(camera.sees(points)[1], lengths(points - camera.position), np.inf) for camera in cameras], np.float32
    ).T
    nearest = np.argsort(distances, axis=1)[:, :_NEAREST]
    distances = np.take_along_axis(distances, nearest, axis=1)
    sights, is_well_seen = np.zeros((*nearest.shape, 3), np.float32), np.zeros(len(points), bool)
    for first, last in zip(_ROUNDS, (*_ROUNDS[1:], _NEAREST), strict=True):
        asking, ranks = np.nonzero(np.isfinite(distances[:, first:last]) & ~is_well_seen[:, None])
        origins, ranges = eyes[nearest[asking, first + ranks]], distances[asking, first + ranks]
        directions = (points[asking] - origins) / (ranges[:, None] + 1e-30)
        is_clear = np.isinf(scene.ranges(origins, directions + _LIFT * up, far=(0.98 * ranges - slack).clip(0)))
        sights[asking, first + ranks] = directions * is_clear[:, None]
        cosines = sights[:, :last] @ sights[:, :last].mT
        is_wide = ((cosines != 0) & (cosines < np.cos(np.radians(ENOUGH_DEGREES)))).any(axis=(1, 2))
        is_well_seen = is_wide & (sights.any(axis=2).sum(axis=1) >= ENOUGH_PHOTOS)
    return np.count_nonzero(sights, axis=(1, 2)) > 0, is_well_seen
