"""One training step."""

from collections.abc import Sequence
from contextlib import nullcontext

from plumbsplat.appearance import Darkroom
from plumbsplat.capture import Photo
from plumbsplat.render import Gaussians, Renderer
from plumbsplat.render.renderer import Stopwatch
from plumbsplat.train.densify import densify
from plumbsplat.train.laser import Laser
from plumbsplat.train.look import AppearanceFit
from plumbsplat.train.optimiser import FILTER_PIXELS, Optimiser, tally_view
from plumbsplat.train.photometric import PhotometricLoss
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky, add_opacity_prior
from plumbsplat.train.surface import Surface
from plumbsplat.train.table import new_table, read_draft, rebuild
from plumbsplat.train.views import Views

_WIDEST = 0.2
"""The largest scale of a Gaussian, in radians of the view that sees it most finely."""


class Trainer:
    """The photos' cameras are in the Gaussians' frame. A `surface` labels them, and a `laser` adds its losses."""

    def __init__(
        self,
        photos: Sequence[Photo],
        gaussians: Gaussians,
        sky: Sky,
        settings: Settings,
        *,
        surface: Surface | None = None,
        laser: Laser | None = None,
        stopwatch: Stopwatch = nullcontext,
    ) -> None:
        self.photos, self.settings, self.laser = photos, settings, laser
        self.table, self.fit = new_table(gaussians), AppearanceFit([photo.camera for photo in photos], sky, settings)
        self.steps = self.rays = 0
        self._surface, self._stage, self._views = surface, stopwatch, Views(sky)
        self._renderer = Renderer(darkest=settings.darkest, stopwatch=stopwatch)
        self._darkroom, self._loss = Darkroom(), PhotometricLoss(settings.ssim_share)
        widest = _WIDEST * max(photo.camera.lens.fx for photo in photos) / FILTER_PIXELS
        self._optimiser = Optimiser(settings, thickness=surface.thickness if surface else 1.0, widest=widest)
        self.densify(0)

    def step(self, view: int, progress: float) -> None:
        """Learn from a photo, and now and then from a sector of beams, as suits the run's progress."""
        photo, look, settings = self.photos[view], self.fit.look(view), self.settings
        optics, target = self._views.load(photo, look, halvings=sum(progress < end for end in settings.coarse_until))

        self._renderer.aim(self.table.gaussians, optics.bundle, photo.camera.world_from_camera)
        composited = self._renderer.composite()
        with self._stage("loss"):
            colours = self._darkroom.develop(optics.film, composited, look)
            by_colours = self._loss.gradient(optics.canvas, colours, target)
            slopes, by_look = self._darkroom.backward(optics.film, composited, by_colours, turn=self.steps)
            add_opacity_prior(target, slopes, optics.film.lanes, settings.opacity_prior)
        gradients = self._renderer.backward(slopes)
        with self._stage("optimiser"):
            tally_view(self.table, gradients, FILTER_PIXELS * optics.lens.width / photo.camera.lens.width)
            self._optimiser.step(self.table, gradients, progress)
            self.fit.step(view, by_look, settings.final_rates**progress)

        if self.laser and self.steps % settings.laser_every == 0:
            with self._stage("laser"):
                self._optimiser.step(self.table, self.laser.pull(self.table, progress), progress)
        self.steps, self.rays = self.steps + 1, self.rays + optics.film.lanes

    def densify(self, target: int) -> None:
        """Label the Gaussians afresh, prune them, and grow them towards a `target` count."""
        draft = read_draft(self.table)
        if self._surface and self.settings.anchor:
            self._surface.label(draft)
        self.table = rebuild(self.table, densify(draft, target, self.settings))
