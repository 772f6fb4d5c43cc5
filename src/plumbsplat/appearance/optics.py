"""What all views through one lens, at one size, share on the device."""

from dataclasses import replace

import numpy as np

from plumbsplat.appearance.film import load_film
from plumbsplat.appearance.sensor import Sensor
from plumbsplat.render import Bundle, Gaussians, Renderer, lens_bundle
from plumbsplat.render.shutter import band_poses, still_rays, turn_rays
from plumbsplat.sensors import Camera, Lens


class Optics:
    """Cameras with a rolling shutter need `rolling` optics."""

    def __init__(self, lens: Lens, sensor: Sensor | None, *, rolling: bool) -> None:
        also: np.ndarray | bool = False
        if sensor and lens.folds_in_image:  # refinement may have drawn the fold in by a fraction of a pixel
            also = replace(sensor.given.resized(lens.width, lens.height), circle=lens.circle).rays()[1]
        self.lens, self.bundle = lens, lens_bundle(lens, banded=rolling, also=also)
        self.film = load_film(lens, self.bundle, sensor)
        self._still = still_rays(lens, self.bundle) if rolling else None

    def recalibrate(self, lens: Lens) -> None:
        """Keep the pixels, but give them the rays of a slightly different lens, of any size."""
        self.lens = replace(lens.resized(self.lens.width, self.lens.height), circle=self.lens.circle)
        if self._still is None:
            turn_rays(self.bundle, still_rays(self.lens, self.bundle), np.zeros(3))
        else:
            self._still = still_rays(self.lens, self.bundle)

    def aim(
        self,
        renderer: Renderer,
        gaussians: Gaussians,
        camera: Camera,
        *,
        by_centre: bool = False,
        only: Bundle | None = None,
    ) -> None:
        """`only` is our bundle with a pruned tree."""
        if self._still is not None and camera.shutter is not None:
            turn_rays(self.bundle, self._still, camera.shutter[:3])
        renderer.aim(gaussians, only or self.bundle, band_poses(camera, self.bundle), by_centre=by_centre)
