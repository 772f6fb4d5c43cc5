"""Tables over all directions: a square grid on the unfolded octahedron, interpolated bilinearly."""

import numpy as np
import quadrants as qd
from scipy.ndimage import map_coordinates, zoom

from plumbsplat.device import Vectors
from plumbsplat.device.simd import Static, Value, bilinear, bilinear_at, filled, lesser, magnitude


def grid_directions(side: int) -> np.ndarray:
    """(side, side, 3): the unit direction of each node of a table."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    z = 1 - np.abs(x) - np.abs(y)
    folded = np.minimum(z, 0)
    directions = np.stack([x + folded * np.sign(x), y + folded * np.sign(y), z], axis=-1)
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def look_up_on_host(table: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The values (..., C) of a table (side, side, C) in directions (..., 3) of any length."""
    places = _places(len(table), directions)
    return np.stack([map_coordinates(plane, places, order=1, mode="nearest") for plane in table.transpose(2, 0, 1)], -1)


def nearest_nodes(side: int, directions: np.ndarray) -> np.ndarray:
    """(...): the index, counted row by row, of the node that is nearest to each direction (..., 3)."""
    rows, columns = np.rint(_places(side, directions)).astype(int)
    return rows * side + columns


def resampled(table: np.ndarray, side: int) -> np.ndarray:
    """A table (n, n, C) at another side. Nodes on the edges that share a direction get the same values."""
    table = zoom(table, (side / len(table), side / len(table), 1), order=1, mode="nearest")
    for edge in (table[0], table[-1], table[:, 0], table[:, -1]):
        edge[:] = (edge + edge[::-1]) / 2
    return table


def _places(side: int, directions: np.ndarray) -> list[np.ndarray]:
    x, y, z = np.moveaxis(directions, -1, 0)
    length = np.abs(x) + np.abs(y) + np.abs(z) + 1e-30
    return [(side - 1) / 2 * (1 + np.copysign(np.abs(u) - np.minimum(z, 0), u) / length) for u in (y, x)]


@qd.func
def unfold(direction: Static) -> Value:
    """A direction's place on the square [0, 1]²."""
    scale = 1 / (magnitude(direction[0]) + magnitude(direction[1]) + magnitude(direction[2]) + 1e-30)
    x, y, folded = direction[0] * scale, direction[1] * scale, lesser(direction[2] * scale, 0.0)
    return 0.5 + 0.5 * qd.select(x < 0, x + folded, x - folded), 0.5 + 0.5 * qd.select(y < 0, y + folded, y - folded)


@qd.func
def look_up_once(table: Vectors, side: Value, direction: Static) -> Value:
    """As `look_up`, but all lanes get the values of the middle one, which is far cheaper."""
    x, y = unfold(direction)
    value = bilinear_at(table, side, x[qd.static(x.n // 2)] * (side - 1), y[qd.static(y.n // 2)] * (side - 1))
    return [filled(value[k]) for k in qd.static(range(value.n))]


@qd.func
def look_up(table: Vectors, side: Value, direction: Static) -> Value:
    """A list of the table's channels in each lane's direction."""
    x, y = unfold(direction)
    spacings = filled(side - 1.0)
    return bilinear(table, side, x * spacings, y * spacings)
