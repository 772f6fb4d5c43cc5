"""A lens's rays in their image, and how much of each one's light it passes. A thread a ray.

Looking tables up does not vectorise, so the result is kept, and found again only when the tables change.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.appearance.layout import Shade, Spot, Table
from plumbsplat.appearance.sensor import Sensor, knots_at
from plumbsplat.device import Floats, Lanes, lanes, upload
from plumbsplat.device.simd import Value, peek
from plumbsplat.render import Bundle
from plumbsplat.render.algebra import ray_place, read3, read_ray3, write_ray3
from plumbsplat.sensors import Lens


@dataclass
class Film:
    spots: Lanes
    """(packets, Spot.WIDTH, 32)."""
    shades: Lanes
    """(packets, 3, 32)."""
    packets: qd.i32


def load_film(lens: Lens, bundle: Bundle, sensor: Sensor | None) -> Film:
    rows, columns = np.divmod(bundle.sources, lens.width)
    side = max(lens.width, lens.height)
    x, y = (columns + (1 - lens.width) / 2) / side, (rows + (1 - lens.height) / 2) / side
    knots = knots_at(sensor.given, x, y) if sensor else 0 * x
    spots = np.stack([x, y, knots, bundle.sources >= 0], axis=1, dtype=np.float32)
    film = Film(upload(spots, lanes), lanes(3 * x.size), bundle.packets)
    shade_film(film, sensor)
    return film


def shade_film(film: Film, sensor: Sensor | None) -> None:
    _shade(film, upload(sensor.shade() if sensor else np.zeros(Shade.WIDTH)))


@qd.func
def _between(place: Value, count: Value) -> Value:
    """The node before a place on a row of nodes, and the next one's share. The ends continue outwards."""
    place = qd.min(qd.max(place, 0.0), count - 1.0)
    node = qd.min(qd.i32(place), count - 2)
    return node, place - node


@qd.func
def _nodes(film: Film, lane: Value) -> Value:
    """In a `Shade`: a ray's knot and the next one's share, then its four cells and their shares."""
    spot = read_ray3(film.spots, lane, Spot.WIDTH)
    knot, outer = _between(spot[Spot.KNOT], Table.RIM_KNOTS)
    column, right = _between((spot[Spot.X] + 0.5) * Table.FLAT_SIDE - 0.5, Table.FLAT_SIDE)
    row, down = _between((spot[Spot.Y] + 0.5) * Table.FLAT_SIDE - 0.5, Table.FLAT_SIDE)
    cell = row * Table.FLAT_SIDE + column
    cells = Shade.CELLS + 3 * qd.Vector([cell, cell + 1, cell + Table.FLAT_SIDE, cell + Table.FLAT_SIDE + 1])
    return (
        knot,
        outer,
        cells,
        qd.Vector([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down]),
    )


@qd.kernel(fastcache=True)
def _shade(film: Film, shade: Floats) -> None:
    qd.loop_config(block_dim=256)
    for lane in range(32 * film.packets):
        knot, outer, cells, shares = _nodes(film, lane)
        logs = qd.Vector.zero(qd.f32, 3) + (1 - outer) * shade[knot] + outer * shade[knot + 1]
        for k in qd.static(range(4)):
            logs += shares[k] * read3(shade, cells[k])
        valid = peek(film.spots, ray_place(lane, Spot.WIDTH, Spot.VALID))
        write_ray3(film.shades, lane, 3, valid * qd.Vector([qd.exp(logs[c]) for c in qd.static(range(3))]))


@qd.func
def add_by_shade(film: Film, lane: Value, by_logs: Value, by_shade: Floats) -> None:
    """Add the gradient for the logs of one ray's three shades to that of the tables."""
    knot, outer, cells, shares = _nodes(film, lane)
    qd.atomic_add(by_shade[knot], (1 - outer) * by_logs.sum())
    qd.atomic_add(by_shade[knot + 1], outer * by_logs.sum())
    for k in qd.static(range(4)):
        for c in qd.static(range(3)):
            qd.atomic_add(by_shade[cells[k] + c], shares[k] * by_logs[c])
