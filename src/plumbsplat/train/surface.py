"""The surface that the laser measured, and the labels that it gives the Gaussians."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar import Scans, surface_samples
from plumbsplat.render.layout import Column
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.train.layout import Label, Tally
from plumbsplat.train.optimiser import FILTER_PIXELS
from plumbsplat.train.settings import Settings
from plumbsplat.train.table import NORMAL, POSITION, Draft

_FADE = 1.0
_FEWEST_BEAMS = 0.5
_REMEMBERED_BEAMS = 8.0


class Surface:
    """Denoised samples of the scans, with normals from planes fitted to them."""

    def __init__(
        self, scans: Scans, cameras: Sequence[Camera], most: int, settings: Settings, rng: np.random.Generator
    ) -> None:
        def spacing(points: np.ndarray) -> np.ndarray:
            return np.maximum(settings.sample_pixels * pixel_sizes(cameras, points), 3 * scans.noise)

        self.samples = surface_samples(scans, spacing=spacing, most=most, rng=rng)
        self.thickness = settings.thickness * scans.noise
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

    def label(self, draft: Draft) -> None:
        """Give every Gaussian exactly one label, from the shares of its weight that beams saw where.

        Blocking: most lay before their returns; those fade.
        Anchored: most lay at them, and it lies on a sample.
        Unseen: all others, be they unvisited or behind the surface. Those answer to the photos.
        """
        counts = draft.tallies[:, Tally.SEEN : Tally.HIT + 1]
        counts *= _REMEMBERED_BEAMS / np.maximum(counts[:, :1], _REMEMBERED_BEAMS)
        seen, blocked, hit = counts.T
        nearest, on_patch = self.nearest(draft.shapes[:, POSITION])
        # Where too few beams have come to say otherwise, lying on the measured surface is evidence enough.
        anchored = on_patch & (hit + _FEWEST_BEAMS > 0.5 * (seen + _FEWEST_BEAMS))
        blocking = ~anchored & (seen >= _FEWEST_BEAMS) & (blocked > 0.5 * seen)
        draft.tallies[:, Tally.LABEL] = np.select([anchored, blocking], [Label.ANCHORED, Label.BLOCKING], Label.UNSEEN)
        draft.shapes[blocking, Column.OPACITY_LOGIT] -= _FADE
        draft.tallies[:, Tally.FLAT] = anchored & self.samples.flat[nearest]
        draft.tallies[:, NORMAL] = anchored[:, None] * self.samples.normals[nearest]
