"""Small vectors and matrices inside kernels. A *triple* is a list of three values, each a scalar or lanes."""

import quadrants as qd

from plumbsplat.device import Lanes
from plumbsplat.device.simd import Static, Value, load, peek, poke


@qd.func
def read(array: Lanes, at: Value, count: Static) -> Value:
    """A vector of consecutive values."""
    return qd.Vector([peek(array, at + i) for i in qd.static(range(count))])


@qd.func
def read3(array: Lanes, at: Value) -> Value:
    return read(array, at, 3)


@qd.func
def write3(array: Lanes, at: Value, v: Value) -> None:
    for i in qd.static(range(3)):
        poke(array, at + i, v[i])


@qd.func
def read3x3(array: Lanes, at: Value) -> Value:
    return qd.Matrix([[peek(array, at + 3 * i + j) for j in qd.static(range(3))] for i in qd.static(range(3))])


@qd.func
def ray_place(lane: Value, width: Value, channel: Value) -> Value:
    """Where one ray's value lies in an array of (packets, width, 32)."""
    return (((lane >> 5) * width + channel) << 5) + (lane & 31)


@qd.func
def read_ray3(array: Lanes, lane: Value, width: Value) -> Value:
    """A ray's first three channels."""
    return qd.Vector([peek(array, ray_place(lane, width, c)) for c in qd.static(range(3))])


@qd.func
def write_ray3(array: Lanes, lane: Value, width: Value, v: Value) -> None:
    for c in qd.static(range(3)):
        poke(array, ray_place(lane, width, c), v[c])


@qd.func
def load3(array: Lanes, block: Value, part: Value) -> Value:
    """A triple of lanes from three consecutive blocks."""
    return load(array, block, part), load(array, block + 1, part), load(array, block + 2, part)


@qd.func
def dot(a: Static, b: Static) -> Value:
    """Of two triples, or a triple and a 3-vector."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@qd.func
def cross(a: Static, b: Static) -> Value:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@qd.func
def times(m: Static, v: Static) -> Value:
    """A 3×3 matrix times a triple."""
    return (
        m[0, 0] * v[0] + m[0, 1] * v[1] + m[0, 2] * v[2],
        m[1, 0] * v[0] + m[1, 1] * v[1] + m[1, 2] * v[2],
        m[2, 0] * v[0] + m[2, 1] * v[1] + m[2, 2] * v[2],
    )


@qd.func
def symmetric(m: Static, at: Static) -> Value:
    """The 3×3 matrix whose xx, xy, xz, yy, yz and zz are six consecutive values."""
    return qd.Matrix(
        [[m[at], m[at + 1], m[at + 2]], [m[at + 1], m[at + 3], m[at + 4]], [m[at + 2], m[at + 4], m[at + 5]]]
    )


@qd.func
def across(axis: Value) -> Value:
    """Two unit vectors that complete a unit `axis` to a right-handed frame."""
    first = qd.Vector([-axis[1], axis[0], 0.0])
    if qd.abs(axis[2]) > 0.7:
        first = qd.Vector([axis[2], 0.0, -axis[0]])
    first = first.normalized()
    return first, axis.cross(first)


@qd.func
def rotation(q: Value) -> Value:
    """Of a unit quaternion w, x, y, z."""
    w, x, y, z = q[0], q[1], q[2], q[3]
    return qd.Matrix(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )
