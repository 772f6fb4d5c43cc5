"""The training photos on the device, at the size that the run has reached."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import quadrants as qd

from plumbsplat.appearance import Darkroom, Optics
from plumbsplat.capture import Photo
from plumbsplat.device import Ints, Pool, lanes, upload
from plumbsplat.render import Bundle
from plumbsplat.render.layout import Out
from plumbsplat.render.tree import pruned
from plumbsplat.train.canvas import Canvas, load_canvas
from plumbsplat.train.look import AppearanceFit
from plumbsplat.train.photometric import load_target
from plumbsplat.train.sky import Sky, mark_sky

_SMALLEST_SIDE = 64
_OPTICS_BYTES = 90
"""For each ray, on the host and the device together."""


class View(NamedTuple):
    optics: Optics
    canvas: Canvas
    shrink: float
    """How many times smaller than the photo it is."""
    target: Ints
    bundle: Bundle
    """The optics', less any packets that need not be traced."""
    rays: int


class Views:
    """What is loaded is kept until another size is asked for, as far as `megabytes` go. The rest is read each time.

    Photos come in a random order, so no other choice of which to keep would do better.
    """

    def __init__(self, photos: Sequence[Photo], fit: AppearanceFit, sky: Sky, megabytes: float) -> None:
        self._photos, self._fit, self._budget = photos, fit, 1e6 * megabytes
        self._openness, self._darkroom, self._pool = upload(sky.openness), Darkroom(), Pool()
        self._has_sky = sky.openness.any()
        self._start(0)

    def load(self, view: int, *, halvings: int) -> View:
        if halvings != self._halvings:
            self._start(halvings)
        optics, canvas = self._optics.get(self._fit.sensor_of[view]) or self._load_optics(view)
        shrink = self._photos[view].camera.lens.width / optics.lens.width
        return View(optics, canvas, shrink, *self._targets.get(view) or self._load_target(view, optics))

    def _start(self, halvings: int) -> None:
        qd.sync()  # so that the arrays can be freed
        self._halvings, self._room = halvings, self._budget
        self._optics: dict[int, tuple[Optics, Canvas]] = {}
        self._targets: dict[int, tuple[Ints, Bundle, int]] = {}

    def _keeps(self, size: int) -> bool:
        if size > self._room:
            qd.sync()
            return False
        self._room -= size
        return True

    def _load_optics(self, view: int) -> tuple[Optics, Canvas]:
        sensor = self._fit.sensor(view)
        width, height = sensor.given.width, sensor.given.height
        shrink = max(min(2**self._halvings, min(width, height) // _SMALLEST_SIDE), 1)
        lens = sensor.refined.resized(round(width / shrink), round(height / shrink))
        if lens.circle and shrink > 1:  # shrinking blends the darkness outside into the outermost pixels
            lens = replace(lens, circle=replace(lens.circle, radius=lens.circle.radius - 1))
        optics = Optics(lens, sensor, rolling=self._photos[view].camera.shutter is not None)
        loaded = optics, load_canvas(lens, optics.bundle)
        # A rig's few lenses cost far more to build again than photos do, so they are kept whatever the budget.
        if self._keeps(32 * _OPTICS_BYTES * optics.bundle.packets) or len(self._optics) < 8:
            self._optics[self._fit.sensor_of[view]] = loaded
        return loaded

    def _load_target(self, view: int, optics: Optics) -> tuple[Ints, Bundle, int]:
        """Its sky is marked by the look that it has now."""
        photo, bundle = self._photos[view], optics.bundle
        rgb, usable = photo.through(optics.lens).read()
        target = load_target(bundle, rgb, usable)
        if self._has_sky:
            nothing, turn = self._pool("empty", lanes, 32 * Out.WIDTH * bundle.packets), photo.camera.rotation
            self._darkroom.expose(optics.film, bundle, nothing, self._fit.appearance.background, turn)
            empty = self._darkroom.develop(self._fit.look(view))
            mark_sky(bundle.rays, 32 * bundle.packets, upload(turn), self._openness, empty, target)
        loaded = target, bundle, 32 * bundle.packets
        if self._fit.is_settled:  # otherwise the meter needs the whole picture
            wanted = usable.ravel()[bundle.pixels].any(axis=1)
            loaded = target, replace(bundle, tree=pruned(bundle.tree, wanted)), 32 * int(wanted.sum())
        if self._keeps(128 * bundle.packets):
            self._targets[view] = loaded
        return loaded
