"""One training step."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from plumbsplat.appearance import Darkroom
from plumbsplat.capture import Photo
from plumbsplat.device import lanes, write
from plumbsplat.render import Gaussians, Renderer
from plumbsplat.render.gaussians import enclose
from plumbsplat.render.layout import Column
from plumbsplat.render.renderer import Stopwatch
from plumbsplat.train.look import AppearanceFit
from plumbsplat.train.photometric import PhotometricLoss
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky, add_opacity_prior
from plumbsplat.train.table import FILTER_PIXELS, adam_step, new_table
from plumbsplat.train.views import Views

_LOOK_SAMPLES = 6000


class Trainer:
    """The photos' cameras are in the Gaussians' frame."""

    def __init__(self, photos: Sequence[Photo], gaussians: Gaussians, sky: Sky, settings: Settings, stopwatch: Stopwatch = nullcontext) -> None:
        self.table = new_table(gaussians)
        self.fit = AppearanceFit([photo.camera for photo in photos], sky, settings)
        self.steps = self.rays = 0
        self.photos, self.settings, self._stage = photos, settings, stopwatch
        self._renderer = Renderer(darkest=settings.darkest, stopwatch=stopwatch)
        self._darkroom, self._loss = Darkroom(), PhotometricLoss(settings.ssim_share)
        self._views, self._rates = Views(0, sky), lanes(3 * Column.WIDTH)
        self._sky = sky

    def step(self, view: int, progress: float) -> None:
        """Learn from one photo, at the size and the rates that suit the run's progress."""
        photo, settings = self.photos[view], self.settings
        halvings = sum(progress < until for until in settings.coarse_until)
        if halvings != self._views.halvings:
            self._views = Views(halvings, self._sky)
        look = self.fit.look(view)
        optics, target = self._views.load(photo, look)
        shrink = photo.camera.lens.width / optics.lens.width

        self._renderer.aim(self.table.gaussians, optics.bundle, photo.camera.world_from_camera)
        composited = self._renderer.composite()
        with self._stage("loss"):
            colours = self._darkroom.develop(optics.film, composited, look)
            by_colours = self._loss.gradient(optics.canvas, colours, target)
            every = optics.film.lanes // _LOOK_SAMPLES | 1
            slopes, by_look = self._darkroom.backward(optics.film, composited, by_colours, every=every, first=self.steps % every)
            add_opacity_prior(target, slopes, optics.film.lanes, settings.solid_prior, settings.clear_prior)
        gradients = self._renderer.backward(slopes)
        with self._stage("optimiser"):
            write(self._rates, _rates(settings, progress))
            adam_step(self.table, gradients, self._rates, FILTER_PIXELS / shrink, settings.beta1, settings.beta2)
            enclose(self.table.gaussians)
            self.fit.step(view, by_look, settings.final_rates**progress)
        self.steps, self.rays = self.steps + 1, self.rays + optics.film.lanes


def _rates(settings: Settings, progress: float) -> np.ndarray:
    """For `adam_step`."""
    plain, per_filter, decay = rates = np.zeros((3, Column.WIDTH))
    per_filter[: Column.LOG_SCALE] = settings.position_rate / FILTER_PIXELS * settings.position_decay**progress
    plain[Column.LOG_SCALE : Column.WXYZ] = settings.scale_rate
    plain[Column.WXYZ : Column.OPACITY_LOGIT] = settings.rotation_rate
    plain[Column.OPACITY_LOGIT] = settings.opacity_rate
    bands = np.sqrt(np.arange(16)).astype(int)
    harmonics = np.where(bands == 0, settings.colour_rate, settings.harmonics_rate * (bands <= 8 * progress))
    plain[Column.HARMONICS :] = np.tile(harmonics, 3)
    plain *= settings.final_rates ** np.clip((progress - settings.densify_until) / (1 - settings.densify_until + 1e-9), 0, 1)
    decay[Column.HARMONICS :] = np.tile(settings.harmonics_decay * (bands > 0), 3)
    return rates
