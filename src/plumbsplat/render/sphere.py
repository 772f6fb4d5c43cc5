"""Tables over all directions: a square grid on the unfolded octahedron, interpolated bilinearly."""

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats
from plumbsplat.device.simd import Static, Value


def grid_directions(side: int) -> np.ndarray:
    """(side, side, 3): the unit direction of each node of a table."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    z = 1 - np.abs(x) - np.abs(y)
    folded = np.minimum(z, 0)
    directions = np.stack([x + folded * np.sign(x), y + folded * np.sign(y), z], axis=-1)
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


@qd.func
def unfold(direction: Value) -> Value:
    """A direction's place on the square [0, 1]²."""
    scale = 1 / qd.max(qd.abs(direction[0]) + qd.abs(direction[1]) + qd.abs(direction[2]), 1e-30)
    x, y, folded = direction[0] * scale, direction[1] * scale, qd.min(direction[2] * scale, 0.0)
    return 0.5 + 0.5 * qd.select(x < 0, x + folded, x - folded), 0.5 + 0.5 * qd.select(y < 0, y + folded, y - folded)


@qd.func
def corners(direction: Value, side: Value) -> Value:
    """The four nodes round a direction, and their weights."""
    x, y = unfold(direction)
    x, y = x * (side - 1), y * (side - 1)
    column, row = qd.max(qd.min(qd.i32(x), side - 2), 0), qd.max(qd.min(qd.i32(y), side - 2), 0)
    right, down, node = x - column, y - row, row * side + column
    nodes = qd.Vector([node, node + 1, node + side, node + side + 1])
    return nodes, qd.Vector([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down])


@qd.func
def look_up(table: Floats, side: Value, direction: Value, channels: Static) -> Value:
    nodes, weights = corners(direction, side)
    values = qd.Vector.zero(qd.f32, channels)
    for k in qd.static(range(4)):
        values += weights[k] * qd.Vector([table[nodes[k] * channels + c] for c in qd.static(range(channels))])
    return values
