"""From composited rays to the colours that a camera records, and back. A thread a piece of a packet."""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.appearance.controller import features
from plumbsplat.appearance.film import Film, add_by_shade
from plumbsplat.appearance.layout import Look, Spot, Table
from plumbsplat.appearance.model import BACKGROUND_SHAPE
from plumbsplat.device import Floats, Lanes, Pool, floats, lanes, write
from plumbsplat.device.simd import Static, Value, filled, greater, lesser, load, peek, pieces, store
from plumbsplat.device.totals import Sums, Totals, add_to_share
from plumbsplat.render import Bundle
from plumbsplat.render.algebra import dot, load3, ray_place, read3x3, read_ray3, times, write_ray3
from plumbsplat.render.layout import Out, Ray
from plumbsplat.render.sphere import corners, look_up

_SAMPLES = 3000


@dataclass
class _Light:
    """What reaches a lens."""

    rays: Lanes
    composited: Lanes
    backgrounds: Lanes
    """(packets, 3, 32). Rays that are all but opaque share one of their neighbours', which is far cheaper."""
    sky: Floats
    """The background's table, then the rotation world-from-camera."""
    has_sky: qd.i32


class Darkroom:
    """`expose`, then `meter` or `develop`, then for training `backward`. The next call overwrites its arrays."""

    def __init__(self) -> None:
        self._pool, self._totals = Pool(), Totals()
        self._look, self._sky = floats(Look.WIDTH), floats(int(np.prod(BACKGROUND_SHAPE)) + 9)

    def expose(self, film: Film, bundle: Bundle, composited: Lanes, background: np.ndarray, turn: np.ndarray) -> None:
        """Take the light of a camera whose rotation world-from-camera is `turn`."""
        backgrounds = self._pool("backgrounds", lanes, 96 * film.packets)
        light = _Light(bundle.rays, composited, backgrounds, self._sky, int(background.any()))
        self._film, self._light = film, self._pool.steady(light)
        if self._light.has_sky:
            write(self._sky, np.append(background, turn))
            _look_up_sky(film, self._light)

    def meter(self) -> np.ndarray:
        """The controller's features."""
        _meter(self._film, self._light, self._totals.clear(self._film.packets, 1))
        return features(self._totals.read())

    def develop(self, look: np.ndarray) -> Lanes:
        """(packets, 3, 32), not clipped."""
        colours = self._pool("colours", lanes, 96 * self._film.packets)
        write(self._look, look)
        _develop(self._film, self._light, self._look, colours)
        return colours

    def backward(self, by_picture: Lanes) -> tuple[Lanes, np.ndarray]:
        """From the gradients (packets, 4, 32) for colours and opacity, to those for the composite and the look."""
        self._slopes = self._pool("slopes", lanes, 32 * Out.WIDTH * self._film.packets)
        sums = self._totals.clear(self._film.packets, Look.WIDTH // 16)
        _develop_backward(self._film, self._light, self._look, by_picture, self._slopes, sums)
        return self._slopes, self._totals.read()

    def add_by_tables(self, by_shade: Floats, by_background: Floats, *, turn: int = 0) -> None:
        """After `backward`. That takes atomics, so it is estimated from every n-th ray; each `turn` takes others."""
        every = 32 * self._film.packets // _SAMPLES | 1
        count = len(range(turn % every, 32 * self._film.packets, every))
        _add_by_tables(self._film, self._light, self._slopes, by_shade, by_background, turn % every, every, count)


@qd.func
def _clear(light: _Light, lane: Value) -> Value:
    return 1 - peek(light.composited, ray_place(lane, Out.WIDTH, Out.OPACITY))


@qd.func
def _direction(light: _Light, lane: Value) -> Value:
    """In the world."""
    return read3x3(light.sky, 3 * Table.BACKGROUND_SIDE * Table.BACKGROUND_SIDE) @ read_ray3(
        light.rays, lane, Ray.WIDTH
    )


@qd.kernel(fastcache=True)
def _look_up_sky(film: Film, light: _Light) -> None:
    qd.loop_config(block_dim=256)
    for piece in range(film.packets * pieces(light.rays)):
        packet, part, width = piece // pieces(light.rays), piece % pieces(light.rays), 32 // pieces(light.rays)
        shared = look_up(light.sky, Table.BACKGROUND_SIDE, _direction(light, piece * width + width // 2), 3)
        for c in qd.static(range(3)):
            store(light.backgrounds, 3 * packet + c, part, filled(light.rays, shared[c]))
        for lane in range(piece * width, (piece + 1) * width):
            if _clear(light, lane) > 0.05:
                write_ray3(
                    light.backgrounds, lane, 3, look_up(light.sky, Table.BACKGROUND_SIDE, _direction(light, lane), 3)
                )


@qd.func
def _arriving(light: _Light, packet: Value, part: Value) -> Value:
    """Two triples, end to end: the light, and the background."""
    behind = [filled(light.rays, 0.0) for _ in qd.static(range(3))]
    if light.has_sky:
        for c in qd.static(range(3)):
            behind[c] = load(light.backgrounds, 3 * packet + c, part)
    clear = 1 - load(light.composited, packet * Out.WIDTH + Out.OPACITY, part)
    r, g, b = load3(light.composited, packet * Out.WIDTH, part)
    return r + clear * behind[0], g + clear * behind[1], b + clear * behind[2], behind[0], behind[1], behind[2]


@qd.kernel(fastcache=True)
def _meter(film: Film, light: _Light, sums: Sums) -> None:
    """The whole frame by channel, as it is and squared, which is about linear light; its middle; its upper half."""
    qd.loop_config(block_dim=64)
    for piece in range(film.packets * pieces(film.spots)):
        packet, part = piece // pieces(film.spots), piece % pieces(film.spots)
        r, g, b, _, _, _ = _arriving(light, packet, part)
        x, y, _ = load3(film.spots, packet * Spot.WIDTH, part)
        whole = load(film.spots, packet * Spot.WIDTH + Spot.VALID, part)
        middle, upper = whole * greater(1 - 8 * (x * x + y * y), 0.0), qd.select(y < 0, whole, 0.0)
        grey = (r + g + b) * (1 / 3)
        tones = [grey, grey * grey, lesser(grey, 0.3)]
        zones = qd.static(((whole, (r, g, b)), (whole, (r * r, g * g, b * b)), (middle, tones), (upper, tones)))
        terms = [zone[0] * zone[1][k - 1] if qd.static(k) else zone[0] for zone in zones for k in qd.static(range(4))]
        add_to_share(sums, packet, 1, 0, terms)


@qd.func
def _mix(look: Floats, exposed: Static) -> Value:
    """The mixed colour, the factor that restores its intensity, and 1 over that intensity as it is."""
    r, g, b = times(read3x3(look, Look.MIX), exposed)
    inverse = 1 / greater(r + g + b + 1e-5, 1e-5)
    return r, g, b, (exposed[0] + exposed[1] + exposed[2] + 1e-5) * inverse, inverse


@qd.func
def _hinge(value: Value, k: Static) -> Value:
    return greater(value - qd.static((k / Table.HINGES) ** 2), 0.0) if qd.static(k) else value


@qd.kernel(fastcache=True)
def _develop(film: Film, light: _Light, look: Floats, colours: Lanes) -> None:
    qd.loop_config(block_dim=64)
    for piece in range(film.packets * pieces(colours)):
        packet, part = piece // pieces(colours), piece % pieces(colours)
        arriving, shades = _arriving(light, packet, part), load3(film.shades, 3 * packet, part)
        exposed = [look[Look.GAIN] * shades[c] * arriving[c] for c in qd.static(range(3))]
        mixed = _mix(look, exposed)
        for c in qd.static(range(3)):
            value, colour = mixed[c] * mixed[3], filled(colours, 0.0)
            for k in qd.static(range(Table.HINGES)):
                colour += look[Look.CURVES + c * Table.HINGES + k] * _hinge(value, k)
            store(colours, 3 * packet + c, part, colour)


@qd.kernel(fastcache=True)
def _develop_backward(film: Film, light: _Light, look: Floats, by_picture: Lanes, slopes: Lanes, sums: Sums) -> None:
    qd.loop_config(block_dim=64)
    for piece in range(film.packets * pieces(slopes)):
        packet, part = piece // pieces(slopes), piece % pieces(slopes)
        arriving, shades = _arriving(light, packet, part), load3(film.shades, 3 * packet, part)
        exposed = [look[Look.GAIN] * shades[c] * arriving[c] for c in qd.static(range(3))]
        mixed, by_value = _mix(look, exposed), [filled(slopes, 0.0) for _ in qd.static(range(3))]
        for c in qd.static(range(3)):
            by_colour = load(by_picture, 4 * packet + c, part)
            hinges = [_hinge(mixed[c] * mixed[3], k) for k in qd.static(range(Table.HINGES))]
            slope = filled(slopes, look[Look.CURVES + c * Table.HINGES])
            for k in qd.static(range(1, Table.HINGES)):
                slope = qd.select(hinges[k] > 0, slope + look[Look.CURVES + c * Table.HINGES + k], slope)
            by_value[c] = by_colour * slope
            by_hinges = [by_colour * hinge for hinge in qd.static(hinges)]
            add_to_share(sums, packet, 4, 1 + c, by_hinges)
        by_intensity, back = dot(by_value, mixed) * mixed[4], read3x3(look, Look.MIX).transpose()
        by_mixed = [mixed[3] * (by_value[c] - by_intensity) for c in qd.static(range(3))]
        through = times(back, by_mixed)
        terms = [filled(slopes, 0.0) for _ in qd.static(range(16))]
        by_opacity = load(by_picture, 4 * packet + 3, part)
        for c in qd.static(range(3)):
            by_shaded = (through[c] + by_intensity) * shades[c]
            store(slopes, packet * Out.WIDTH + c, part, look[Look.GAIN] * by_shaded)
            by_opacity = by_opacity - look[Look.GAIN] * by_shaded * arriving[3 + c]
            terms[Look.GAIN] += by_shaded * arriving[c]
            for k in qd.static(range(3)):
                terms[Look.MIX + 3 * c + k] = by_mixed[c] * exposed[k]
        store(slopes, packet * Out.WIDTH + Out.OPACITY, part, by_opacity)
        add_to_share(sums, packet, 4, 0, terms)


@qd.kernel(fastcache=True)
def _add_by_tables(
    film: Film,
    light: _Light,
    slopes: Lanes,
    by_shade: Floats,
    by_background: Floats,
    first: qd.i32,
    every: qd.i32,
    count: qd.i32,
) -> None:
    qd.loop_config(block_dim=256)
    for sample in range(count):
        lane = sample * every + first
        by_light, arriving = every * read_ray3(slopes, lane, Out.WIDTH), read_ray3(light.composited, lane, Out.WIDTH)
        if light.has_sky:
            clear = _clear(light, lane)
            arriving += clear * read_ray3(light.backgrounds, lane, 3)
            if clear > 0.02:
                nodes, weights = corners(_direction(light, lane), Table.BACKGROUND_SIDE)
                for k, c in qd.static(qd.ndrange(4, 3)):
                    qd.atomic_add(by_background[3 * nodes[k] + c], weights[k] * clear * by_light[c])
        add_by_shade(film, lane, by_light * arriving, by_shade)
