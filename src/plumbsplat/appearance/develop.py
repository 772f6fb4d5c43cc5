"""From composited rays to the colours that a camera records, and back. A thread a ray."""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.appearance.layout import Look, Table
from plumbsplat.device import Floats, Lanes, Pool, download, floats, lanes, upload, write
from plumbsplat.device.simd import Value, peek, poke
from plumbsplat.render import Bundle
from plumbsplat.render.algebra import ray_place, read3, read3x3, read_ray3, write_ray3
from plumbsplat.render.layout import Out, Ray
from plumbsplat.render.sphere import corners, look_up
from plumbsplat.sensors import Lens

_LOOK_SAMPLES = 6000


@dataclass
class Film:
    """A lens's rays, and where each lies between the principal point and the rim, in knots."""

    rays: Lanes
    knots: Floats
    lanes: qd.i32


def load_film(lens: Lens, bundle: Bundle) -> Film:
    rows, columns = np.divmod(bundle.sources, lens.width)
    x, y = (columns + 0.5 - lens.cx) / lens.fx, (rows + 0.5 - lens.cy) / lens.fy
    radii = np.where(bundle.sources >= 0, np.hypot(x, y), 0)
    return Film(bundle.rays, upload(radii * ((Table.RIM_KNOTS - 1) / max(radii.max(), 1e-9))), radii.size)


class Darkroom:
    """`develop`, then for training `backward`. The arrays that it returns are overwritten by the next call."""

    def __init__(self) -> None:
        self._pool, self._look, self._by_look = Pool(), floats(Look.WIDTH), floats(Look.WIDTH)

    def develop(self, film: Film, composited: Lanes, look: np.ndarray) -> Lanes:
        """(packets, 3, 32), not clipped."""
        colours = self._pool("colours", lanes, 3 * film.lanes)
        write(self._look, look)
        _develop(film, composited, self._look, colours)
        return colours

    def backward(self, film: Film, composited: Lanes, by_colours: Lanes, *, turn: int = 0) -> tuple[Lanes, np.ndarray]:
        """The gradients for `composited`, and for the look.

        All rays share the look, so its gradient takes atomics. In a large image it is estimated from every n-th
        ray, and each `turn` takes other ones.
        """
        slopes = self._pool("slopes", lanes, Out.WIDTH * film.lanes)
        _develop_backward(film, composited, self._look, by_colours, slopes)
        every = film.lanes // _LOOK_SAMPLES | 1
        first = turn % every
        count = len(range(first, film.lanes, every))
        _sum_by_look(film, composited, self._look, by_colours, self._by_look, first, every, count)
        return slopes, every * download(self._by_look, Look.WIDTH)


@qd.func
def _parts(film: Film, composited: Lanes, look: Floats, lane: Value) -> Value:
    """A ray's direction in the world, its background, its light before the lens, and its knot and share of the next."""
    clear = 1 - peek(composited, ray_place(lane, Out.WIDTH, Out.OPACITY))
    direction, background = qd.Vector.zero(qd.f32, 3), qd.Vector.zero(qd.f32, 3)
    if clear > 1e-3:
        direction = read3x3(look, Look.ROTATION) @ read_ray3(film.rays, lane, Ray.WIDTH)
        background = look_up(look, Table.BACKGROUND_SIDE, direction, 3)
    knot = qd.min(qd.i32(film.knots[lane]), Table.RIM_KNOTS - 2)
    share = film.knots[lane] - knot
    rim = (1 - share) * look[Look.RIM + knot] + share * look[Look.RIM + knot + 1]
    return direction, clear, background, read_ray3(composited, lane, Out.WIDTH) + clear * background, rim, knot, share


@qd.kernel(fastcache=True)
def _develop(film: Film, composited: Lanes, look: Floats, colours: Lanes) -> None:
    qd.loop_config(block_dim=256)
    for lane in range(film.lanes):
        _, _, _, light, rim, _, _ = _parts(film, composited, look, lane)
        write_ray3(colours, lane, 3, rim * read3(look, Look.GAIN) * light)


@qd.kernel(fastcache=True)
def _develop_backward(film: Film, composited: Lanes, look: Floats, by_colours: Lanes, slopes: Lanes) -> None:
    qd.loop_config(block_dim=256)
    for lane in range(film.lanes):
        _, _, background, _, rim, _, _ = _parts(film, composited, look, lane)
        by_light = rim * read3(look, Look.GAIN) * read_ray3(by_colours, lane, 3)
        write_ray3(slopes, lane, Out.WIDTH, by_light)
        poke(slopes, ray_place(lane, Out.WIDTH, Out.OPACITY), -by_light.dot(background))


@qd.kernel(fastcache=True)
def _sum_by_look(
    film: Film,
    composited: Lanes,
    look: Floats,
    by_colours: Lanes,
    by_look: Floats,
    first: qd.i32,
    every: qd.i32,
    count: qd.i32,
) -> None:
    qd.loop_config(block_dim=256)
    for i in range(Look.WIDTH):
        by_look[i] = 0.0
    qd.loop_config(block_dim=256)
    for sample in range(count):
        lane = sample * every + first
        direction, clear, _, light, rim, knot, share = _parts(film, composited, look, lane)
        by_colour, gain = read_ray3(by_colours, lane, 3), read3(look, Look.GAIN)
        by_rim = by_colour.dot(gain * light)
        qd.atomic_add(by_look[Look.RIM + knot], (1 - share) * by_rim)
        qd.atomic_add(by_look[Look.RIM + knot + 1], share * by_rim)
        nodes, weights = corners(direction, Table.BACKGROUND_SIDE)
        for c in qd.static(range(3)):
            qd.atomic_add(by_look[Look.GAIN + c], by_colour[c] * rim * light[c])
            if clear > 0.02:
                for k in qd.static(range(4)):
                    qd.atomic_add(by_look[3 * nodes[k] + c], weights[k] * clear * rim * gain[c] * by_colour[c])
