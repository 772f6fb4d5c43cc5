"""One training step."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from plumbsplat.appearance import Appearance, Darkroom
from plumbsplat.capture import Photo
from plumbsplat.device import Lanes
from plumbsplat.render import Gaussians, Renderer
from plumbsplat.render.layout import Out
from plumbsplat.render.renderer import FAINTEST, Stopwatch
from plumbsplat.sensors import Camera
from plumbsplat.train.balance import MOST_SAMPLES, balance, sample_view
from plumbsplat.train.custom import Loss, add_to, call_loss
from plumbsplat.train.densify import densify
from plumbsplat.train.geometry import GeometryLoss
from plumbsplat.train.laser import Laser
from plumbsplat.train.look import AppearanceFit
from plumbsplat.train.optimiser import FILTER_PIXELS, Optimiser, tally_view
from plumbsplat.train.photometric import PhotometricLoss
from plumbsplat.train.refine import Refiner
from plumbsplat.train.settings import Settings
from plumbsplat.train.sky import Sky
from plumbsplat.train.surface import Surface
from plumbsplat.train.table import new_table, read_draft, rebuild
from plumbsplat.train.views import View, Views

_GOLDEN = 0.618034
"""Its multiples spread any share of the steps evenly, and in step with no other cycle."""


class Trainer:
    """The photos' cameras are in the Gaussians' frame.

    A `surface` labels the Gaussians, a `laser` and a `loss` add their losses, and a `refiner` corrects the cameras.
    A `settled` appearance is used as it is.
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        gaussians: Gaussians,
        sky: Sky,
        settings: Settings,
        *,
        surface: Surface | None = None,
        laser: Laser | None = None,
        refiner: Refiner | None = None,
        loss: Loss | None = None,
        settled: Appearance | None = None,
        stopwatch: Stopwatch = nullcontext,
    ) -> None:
        self.photos, self.settings, self.laser, self.refiner = photos, settings, laser, refiner
        self.table, self.sky = new_table(gaussians), sky
        self.fit = AppearanceFit([photo.camera for photo in photos], sky, settings, settled)
        self.steps = self.rays = 0
        self._surface, self._custom, self._stage = surface, loss, stopwatch
        self._views = Views(photos, self.fit, sky, settings.photo_megabytes)
        self._renderer, self._darkroom = Renderer(darkest=settings.darkest, stopwatch=stopwatch), Darkroom()
        self._photometric = PhotometricLoss(settings)
        self._geometry = GeometryLoss(settings)
        focal = max(photo.camera.lens.focal for photo in photos)
        self._optimiser = Optimiser(settings, focal=focal, thickness=surface.thickness if surface else 1.0)
        self.densify(0)

    def step(self, index: int, progress: float) -> bool:
        """Learn from a photo, and now and then from a sector of beams. Says whether it traced geometry too."""
        settings, gaussians = self.settings, self.table.gaussians
        view, camera = self._view(index, progress)
        shaping = self._geometry.is_due(self.steps, progress)
        geometry, refining = shaping or bool(self._custom), bool(self.refiner and self.refiner.is_due(progress))

        rough = progress < settings.rough_until
        self._renderer.darkest, self._renderer.faintest = (
            (4 * settings.darkest, 0.02) if rough else (settings.darkest, FAINTEST)
        )
        as_viewers_do = not geometry and self.steps * _GOLDEN % 1 < settings.viewer_share
        view.optics.aim(self._renderer, gaussians, camera, by_centre=as_viewers_do, only=view.bundle)
        composited = self._renderer.composite(geometry=geometry)
        with self._stage("loss"):
            slopes = self._slopes(index, view, camera, composited, shaping, progress)
        gradients = self._renderer.backward(slopes, geometry=geometry, to_rays=refining)
        with self._stage("optimiser"):
            if shaping:
                self._geometry.add_extent(gaussians, gradients, camera.position)
            tally_view(self.table, gradients, FILTER_PIXELS / view.shrink)
            self._optimiser.step(self.table, gradients, progress, shrink=view.shrink, looks_only=as_viewers_do)
            if self.refiner and refining:
                self.refiner.step(index, self.fit.sensor(index), view, gradients, progress)

        if self.laser and self.steps % settings.laser_every == 0:
            with self._stage("laser"):
                pulls = self.laser.pull(self.table, self.steps // settings.laser_every, progress)
                self._optimiser.step(self.table, pulls, progress)
        self.steps, self.rays = self.steps + 1, self.rays + view.rays
        return geometry

    def densify(self, target: int) -> None:
        """Label the Gaussians afresh, prune them, and grow them towards a `target` count."""
        draft = read_draft(self.table)
        if self._surface and self.settings.anchor:
            self._surface.label(draft)
        rebuild(self.table, densify(draft, target, self.settings))

    def balance(self, progress: float) -> None:
        """Look at every photo, and correct all their exposures at once."""
        if self.fit.is_settled or not self.settings.exposure_rate:
            return
        samples, gaussians = [], self.table.gaussians
        for index in range(len(self.photos)):
            view, camera = self._view(index, progress)
            view.optics.aim(self._renderer, gaussians, camera)
            composited = self._renderer.composite(geometry=True)
            colours = self._develop(index, view, camera, composited)
            samples.append(sample_view(view, camera, composited, colours, MOST_SAMPLES // len(self.photos)))
        self.fit.exposures.values[:, 0] += balance(gaussians, samples)

    def _view(self, index: int, progress: float) -> tuple[View, Camera]:
        view = self._views.load(index, halvings=sum(progress < end for end in self.settings.coarse_until))
        return view, self.refiner.camera(index) if self.refiner else self.photos[index].camera

    def _develop(self, index: int, view: View, camera: Camera, composited: Lanes) -> Lanes:
        optics, background = view.optics, self.fit.appearance.background
        self._darkroom.expose(optics.film, optics.bundle, composited, background, camera.rotation)
        return self._darkroom.develop(self.fit.look(index))

    def _slopes(
        self, index: int, view: View, camera: Camera, composited: Lanes, shaping: bool, progress: float
    ) -> Lanes:
        """All the losses' gradients for the composite. The appearance takes its step on the way."""
        optics, canvas, target, darkroom = view.optics, view.canvas, view.target, self._darkroom
        colours = self._develop(index, view, camera, composited)
        by_picture = self._photometric.gradient(canvas, colours, target, focal=optics.lens.focal)
        if self._custom:
            to_picture, to_slopes = call_loss(
                self._custom, optics, replace(camera, lens=optics.lens), composited, colours
            )
            add_to(by_picture, optics.bundle, to_picture, keep=4)
        slopes, by_look = darkroom.backward(by_picture)
        self.fit.step(index, optics.film, darkroom, by_look, progress)
        if shaping:
            self._geometry.add_slopes(canvas, optics.bundle, target, composited, slopes)
        if self._custom:
            add_to(slopes, optics.bundle, to_slopes, keep=Out.WIDTH if shaping else Out.DEPTH)
        return slopes
