"""A lens at a pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from plumbsplat.sensors.lens import Lens


@dataclass(frozen=True, eq=False)
class Camera:
    """One view. `name` is its image's path under `images/`; `world_from_camera` is rigid, (4, 4) in float64."""

    name: str
    lens: Lens
    world_from_camera: np.ndarray
    shutter: np.ndarray | None = None
    """With a rolling shutter, its twist (6,) from the first row to the last. The pose is the middle row's."""

    @property
    def position(self) -> np.ndarray:
        """The centre of projection in the world, (3,)."""
        return self.world_from_camera[:3, 3]

    @property
    def rotation(self) -> np.ndarray:
        """World from camera, (3, 3): its columns are the camera's right, down and forward."""
        return self.world_from_camera[:3, :3]

    def about(self, origin: ArrayLike) -> Self:
        """The same camera, with its position measured from another (3,) origin."""
        pose = np.array(self.world_from_camera, np.float64)
        pose[:3, 3] -= np.asarray(origin)
        return replace(self, world_from_camera=pose)

    def sees(self, points_world: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """World points (..., 3) to pixels (..., 2), and whether each lands on a valid one (...), hidden or not.

        Float32 points are handled in float32.
        """
        points = np.asarray(points_world)
        precision = np.float32 if points.dtype == np.float32 else np.float64
        # Kept as (3, N), since NumPy is several times slower along an axis of three.
        offsets = np.subtract(points.reshape(-1, 3).T, self.position.astype(precision)[:, None], order="C")
        local = self.rotation.T.astype(precision) @ offsets
        pixels, ok = self.lens.project(local.T.reshape(points.shape))
        return pixels, ok & self.lens.contains(pixels)


def pixel_sizes(cameras: Sequence[Camera], points: np.ndarray) -> np.ndarray:
    """Roughly how finely points (N, 3) are photographed: the width of an on-axis pixel of the nearest camera."""
    from scipy.spatial import KDTree  # slow to import

    ranges, nearest = KDTree([camera.position for camera in cameras]).query(points, workers=-1)
    return np.maximum(ranges, 1e-12) / np.array([camera.lens.focal for camera in cameras])[nearest]
