"""Photos as a source of rays: one photo a step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from plumbsplat.device import Pool
from plumbsplat.render import Detail, RenderOptions, camera_rays
from plumbsplat.splats import Splats
from plumbsplat.train.dataset import Dataset
from plumbsplat.train.optim.appearance import AppearanceOptimiser
from plumbsplat.train.optim.refine import Refiner
from plumbsplat.train.order import Order
from plumbsplat.train.parts import Loss
from plumbsplat.train.settings import Settings
from plumbsplat.train.sources.photo_batch import PhotoBatch
from plumbsplat.train.sources.target import PhotoTarget
from plumbsplat.train.sources.views import PhotoCache

_GOLDEN = 0.618034
"""Its multiples spread any share of the steps evenly, and in step with no other cycle."""
_FADING_STEPS, _FADING_PASSES, _FADING_UNTIL = 600, 6, 0.8
"""Opacities fade for so many steps or looks at each photo, and never past this progress. That is enough to remove
needless seeds. Any longer, and surfaces turn into many faint layers."""
_ROUGH_TRANSMITTANCE, _ROUGH_ALPHA = 4, 0.02
"""For most of a run, rays end at this multiple of the usual light and skip fainter hits, which is faster."""


class PhotoSource:
    """The photos' cameras are in the Gaussians' frame. A `refiner` corrects them. No sky shows through `solids`."""

    def __init__(
        self,
        dataset: Dataset,
        losses: Sequence[Loss],
        appearance: AppearanceOptimiser,
        refiner: Refiner | None,
        settings: Settings,
        rng: np.random.Generator,
        *,
        solids: Splats | None = None,
    ) -> None:
        self.photos, self.losses, self.appearance, self.refiner = dataset.photos, losses, appearance, refiner
        self.cameras = dataset.cameras
        """As they were given."""
        self.focal = max(camera.lens.focal for camera in self.cameras)
        self.rays = 0
        """How many it has given so far."""
        self._settings, self._order, self._pool = settings, Order(len(self.photos), rng), Pool()
        self._cache = PhotoCache(
            dataset, appearance, settings.photo_megabytes, solids, may_roll=bool(refiner and refiner.shutters)
        )

    def __len__(self) -> int:
        return len(self.photos)

    def batches(self, step: int, progress: float) -> Iterator[PhotoBatch]:
        """The next photo, in each ray's own order or in that of ordinary viewers.

        Viewer order gives no geometry, so on such a step a loss that needs it gets a batch of its own.
        """
        index, due = self._order[step], [loss for loss in self.losses if loss.is_due(step, progress)]
        as_viewers_do = step * _GOLDEN % 1 < self._settings.viewer_share and all(
            loss.allows_viewer_order for loss in due
        )
        fades = progress < _FADING_UNTIL and step < max(_FADING_STEPS, _FADING_PASSES * len(self))
        if not as_viewers_do or any(loss.detail > Detail.COLOUR for loss in due):
            yield self._batch(index, progress, due, by_centre=False, fades=fades)
        if as_viewers_do:
            yield self._batch(
                index, progress, [loss for loss in due if loss.detail <= Detail.COLOUR], by_centre=True, fades=fades
            )

    def plain_batch(self, index: int, progress: float) -> PhotoBatch:
        """A photo with its geometry and no losses, to look at."""
        rays, batch = self.rays, self._batch(index, progress, (), by_centre=False)
        self.rays = rays
        return replace(batch, options=replace(batch.options, detail=Detail.GEOMETRY))

    def _batch(
        self, index: int, progress: float, losses: Sequence[Loss], *, by_centre: bool, fades: bool = False
    ) -> PhotoBatch:
        settings = self._settings
        loaded = self._cache.load(index, 2 ** sum(progress < end for end in settings.coarse_until))
        camera = self.refiner.camera(index) if self.refiner else self.photos[index].camera
        is_rough = progress < settings.rough_until
        options = RenderOptions(
            detail=max((loss.detail for loss in losses), default=Detail.COLOUR),
            min_transmittance=settings.darkest * (_ROUGH_TRANSMITTANCE if is_rough else 1),
            min_alpha=_ROUGH_ALPHA if is_rough else RenderOptions.min_alpha,
            by_centre=by_centre,
        )
        self.rays += loaded.rays
        rays = camera_rays(loaded.bundle, camera, self._pool)
        if shutters := self.refiner and self.refiner.shutters:  # so that even no blur has a gradient
            rays = rays._replace(motion=shutters.rate(index), exposure=shutters.exposure(index))
        return PhotoBatch(
            rays=rays,
            target=PhotoTarget(loaded.pixels, replace(camera, lens=loaded.optics.lens)),
            losses=losses,
            options=options,
            to_rays=bool(self.refiner and self.refiner.is_due(progress) and not by_centre),
            moves=not by_centre,  # or surfaces would bend to suit that order
            turns=not by_centre,
            fades=fades,
            shrink=loaded.shrink,
            index=index,
            optics=loaded.optics,
            develop=partial(self.appearance.picture, index, loaded.optics),
        )
