"""The training photos on the device, at the size that the run has reached."""

from dataclasses import dataclass, replace

import numpy as np
import quadrants as qd

from plumbsplat.appearance import Darkroom, Film, load_film
from plumbsplat.capture import Photo
from plumbsplat.device import Ints, Pool, lanes, upload
from plumbsplat.render import Bundle, lens_bundle
from plumbsplat.render.layout import Out
from plumbsplat.sensors import Lens
from plumbsplat.train.photometric import Canvas, load_canvas, load_target
from plumbsplat.train.sky import Sky, mark_sky

_SMALLEST_SIDE = 64


@dataclass(frozen=True)
class Optics:
    """What all photos through one lens share."""

    lens: Lens
    bundle: Bundle
    film: Film
    canvas: Canvas


class Views:
    """Each photo is loaded when it is first asked for, and kept until another size is."""

    def __init__(self, sky: Sky) -> None:
        self._halvings = 0
        self._openness, self._darkroom, self._pool = upload(sky.openness), Darkroom(), Pool()
        self._optics: dict[Lens, Optics] = {}
        self._targets: dict[Photo, Ints] = {}

    def load(self, photo: Photo, look: np.ndarray, *, halvings: int) -> tuple[Optics, Ints]:
        """A photo's rays and pixels. Its sky is marked by the `look` that it has when it is first loaded."""
        if halvings != self._halvings:
            qd.sync()  # so that the arrays can be freed
            self._halvings, self._optics, self._targets = halvings, {}, {}
        full = photo.camera.lens
        if full not in self._optics:
            shrink = max(min(2**halvings, min(full.width, full.height) // _SMALLEST_SIDE), 1)
            lens = full.resized(round(full.width / shrink), round(full.height / shrink))
            bundle = lens_bundle(lens)
            self._optics[full] = Optics(lens, bundle, load_film(lens, bundle), load_canvas(lens, bundle))
        optics = self._optics[full]
        if photo not in self._targets:
            resized = replace(photo, camera=replace(photo.camera, lens=optics.lens))
            self._targets[photo] = target = load_target(optics.bundle, *resized.read())
            empty = self._darkroom.develop(optics.film, self._pool("empty", lanes, optics.film.lanes * Out.WIDTH), look)
            mark_sky(optics.film, upload(look), self._openness, empty, target)
        return optics, self._targets[photo]
