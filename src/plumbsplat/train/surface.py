"""The surface that the laser measured."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar import Scans, surface_samples
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.train.optim.adam import FILTER_PIXELS
from plumbsplat.train.settings import LidarSettings


class Surface:
    """Denoised samples of the scans, with normals from planes fitted to them."""

    def __init__(
        self, scans: Scans, cameras: Sequence[Camera], most: int, settings: LidarSettings, rng: np.random.Generator
    ) -> None:
        def spacing(points: np.ndarray) -> np.ndarray:
            return np.maximum(settings.sample_pixels * pixel_sizes(cameras, points), 3 * scans.noise)

        self.samples = surface_samples(scans, spacing=spacing, most=most, rng=rng)
        self.sensor_noise, self.thickness = scans.noise, settings.thickness * scans.noise
        self.noise = np.maximum(scans.noise, FILTER_PIXELS / 2 * pixel_sizes(cameras, self.samples.points))
        """At each sample: the sensor's, or half the 3D filter if that is more, for no Gaussian is thinner."""
        self.margins = settings.margin * self.noise
        self._tree = KDTree(self.samples.points)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest sample, and whether the point lies on that sample's patch."""
        distances, nearest = self._tree.query(points, eps=0.5, workers=-1 if len(points) > 20_000 else 1)
        heights = np.vecdot(points - self.samples.points[nearest], self.samples.normals[nearest])
        spacing, margins = self.samples.spacing[nearest], self.margins[nearest]
        on_patch = (np.abs(heights) < margins + 0.1 * spacing) & (distances < 1.5 * spacing + margins)
        return nearest, on_patch

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is near enough a sample, on or off its patch, that the laser speaks for it."""
        distances, nearest = self._tree.query(points, eps=0.5, workers=-1)
        return distances < 1.5 * self.samples.spacing[nearest] + self.margins[nearest]
