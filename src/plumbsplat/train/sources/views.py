"""The training photos on the device, at the size that the run has reached."""

from dataclasses import replace
from typing import NamedTuple

from plumbsplat.appearance import Optics
from plumbsplat.device import current_device, download, wait
from plumbsplat.render import Bundle
from plumbsplat.render.tree import Tree, pruned
from plumbsplat.splats import Splats
from plumbsplat.train.dataset import Dataset
from plumbsplat.train.optim.appearance import AppearanceOptimiser
from plumbsplat.train.plan import PHOTOS_SHARE
from plumbsplat.train.sky import SkyMarker
from plumbsplat.train.sources.target import Pixels, upload_pixels

_SMALLEST_SIDE = 64
_OPTICS_BYTES, _PHOTO_BYTES = 48, 4
"""The memory that each takes for a ray."""
_ALWAYS_KEPT_OPTICS = 8
"""A rig's few lenses cost far more to build again than photos do, so they are kept whatever the budget."""


class LoadedPhoto(NamedTuple):
    optics: Optics
    pixels: Pixels
    shrink: float
    """How many times smaller than the photo it is."""
    tree: Tree | None
    """In place of the bundle's, if some packets need not be traced."""
    rays: int

    @property
    def bundle(self) -> Bundle:
        return replace(self.optics.bundle, tree=self.tree) if self.tree else self.optics.bundle


class PhotoCache:
    """What is loaded is kept until another size is asked for, as far as `megabytes` go. The rest is read each time.

    Photos come in a random order, so no other choice of which to keep would do better.
    """

    def __init__(
        self,
        dataset: Dataset,
        appearance: AppearanceOptimiser,
        megabytes: float,
        solids: Splats | None,
        *,
        may_roll: bool,
    ) -> None:
        self._photos, self._is_shrunk, self._appearance = dataset.photos, dataset.shrink > 1, appearance
        self._budget = min(1e6 * megabytes, PHOTOS_SHARE * current_device().memory)
        self._marker = SkyMarker(appearance.sky.openness, solids) if appearance.sky.openness.any() else None
        self._may_roll = may_roll
        self._start(1.0)

    def load(self, index: int, shrink: float) -> LoadedPhoto:
        """A photo about `shrink` times smaller than its own size."""
        if shrink != self._shrink:
            self._start(shrink)
        optics = self._optics.get(self._appearance.sensor_of[index]) or self._load_optics(index)
        pixels, tree, rays = self._pixels.get(index) or self._load_pixels(index, optics)
        return LoadedPhoto(optics, pixels, self._photos[index].camera.lens.width / optics.lens.width, tree, rays)

    def _start(self, shrink: float) -> None:
        wait()
        self._shrink, self._room = shrink, self._budget
        self._optics: dict[int, Optics] = {}
        self._pixels: dict[int, tuple[Pixels, Tree | None, int]] = {}

    def _keeps(self, size: int) -> bool:
        if size > self._room:
            return False
        self._room -= size
        return True

    def _load_optics(self, index: int) -> Optics:
        sensor, camera = self._appearance.sensor(index), self._photos[index].camera
        width, height, is_rolling = camera.lens.width, camera.lens.height, self._may_roll or camera.shutter is not None
        shrink = max(min(self._shrink, min(width, height) // _SMALLEST_SIDE), 1)
        lens = sensor.refined.resized(round(width / shrink), round(height / shrink))
        if lens.circle and (shrink > 1 or self._is_shrunk):  # that blends the dark outside into the outermost pixels
            lens = replace(lens, circle=replace(lens.circle, radius=lens.circle.radius - 1))
        optics = Optics(lens, sensor, rolling=is_rolling, pixel_variance=self._appearance.appearance.pixel_variance)
        if self._keeps(32 * _OPTICS_BYTES * optics.bundle.packets.count) or len(self._optics) < _ALWAYS_KEPT_OPTICS:
            self._optics[self._appearance.sensor_of[index]] = optics
        return optics

    def _load_pixels(self, index: int, optics: Optics) -> tuple[Pixels, Tree | None, int]:
        """Its sky is marked by the appearance that it has now."""
        wait()  # so that the last photo that was not kept can be freed
        photo, bundle = self._photos[index], optics.bundle
        pixels = upload_pixels(bundle, *photo.through(optics.lens).read())
        if self._marker:
            self._marker.mark(pixels, self._appearance.picture(index, optics, self._marker.empty_frame(bundle, photo)))
        loaded: tuple[Pixels, Tree | None, int] = pixels, None, 32 * bundle.packets.count
        if self._appearance.is_settled:  # otherwise the meter needs the whole picture
            wanted = download(pixels.mask, bundle.packets.count) != 0
            loaded = pixels, pruned(bundle.tree, wanted), 32 * int(wanted.sum())
        if self._keeps(32 * _PHOTO_BYTES * bundle.packets.count):
            self._pixels[index] = loaded
        return loaded
