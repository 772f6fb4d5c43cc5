"""A lens at a pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from plumbsplat.errors import InputError
from plumbsplat.sensors.lens import Lens


@dataclass(frozen=True, eq=False)
class Camera:
    """A lens at a pose.

    `name` is its image's path under `images/`, and `world_from_camera` is a rigid transform (4, 4) in float64.
    """

    name: str
    lens: Lens
    world_from_camera: np.ndarray
    shutter: np.ndarray | None = None
    """A rolling shutter's twist (6,) from the first row to the last, or None. The pose is the middle row's."""
    blur: np.ndarray | None = None
    """The camera's twist (6,) while a pixel is exposed, which blurs the picture, or None."""

    def __post_init__(self) -> None:
        for name in ("world_from_camera", "shutter", "blur"):
            if (value := getattr(self, name)) is not None and not isinstance(value, np.ndarray):
                try:
                    object.__setattr__(self, name, np.asarray(value, float))
                except (TypeError, ValueError) as error:
                    raise InputError(f"the {name} of {self.name} is not an array of numbers: {error}") from error

    @property
    def position(self) -> np.ndarray:
        """The centre of projection (3,) in the world's frame."""
        return self.world_from_camera[:3, 3]

    @property
    def rotation(self) -> np.ndarray:
        """The world-from-camera rotation (3, 3), whose columns are the camera's right, down and forward."""
        return self.world_from_camera[:3, :3]

    def about(self, origin: ArrayLike) -> Self:
        """Return the same camera, with its position measured from another origin (3,)."""
        pose = np.array(self.world_from_camera, np.float64)
        pose[:3, 3] -= np.asarray(origin)
        return replace(self, world_from_camera=pose)

    def sees(self, points_world: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Project world points (..., 3) to pixels (..., 2), and tell (...) which land on valid pixels.

        Occlusion is not tested. Float32 points are handled in float32.
        """
        points = np.asarray(points_world)
        precision = np.float32 if points.dtype == np.float32 else np.float64
        # Kept as (3, N), since NumPy is several times slower along an axis of three.
        offsets = np.subtract(points.reshape(-1, 3).T, self.position.astype(precision)[:, None], order="C")
        local = self.rotation.T.astype(precision) @ offsets
        pixels, ok = self.lens.project(local.T.reshape(points.shape))
        return pixels, ok & self.lens.contains(pixels)


def pixel_sizes(cameras: Sequence[Camera], points: np.ndarray) -> np.ndarray:
    """Return the width (N,) in world units of the nearest camera's on-axis pixel at each of the points (N, 3)."""
    from scipy.spatial import KDTree  # slow to import

    ranges, nearest = KDTree([camera.position for camera in cameras]).query(points, workers=-1)
    return np.maximum(ranges, 1e-12) / np.array([camera.lens.focal for camera in cameras])[nearest]
