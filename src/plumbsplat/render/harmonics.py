"""Real spherical harmonics to degree 3, with the signs and order of standard splat files."""

import quadrants as qd

from plumbsplat.device.simd import Value


@qd.func
def _norms() -> Value:
    low = [0.28209479, -0.48860251, 0.48860251, -0.48860251]
    second = [1.09254843, -1.09254843, 0.31539157, -1.09254843, 0.54627422]
    third = [-0.59004359, 2.89061144, -0.45704580, 0.37317633, -0.45704580, 1.44530572, -0.59004359]
    return qd.Vector([norm for band in qd.static((low, second, third)) for norm in qd.static(band)])


@qd.func
def basis(direction: Value) -> Value:
    """The 16 functions at a unit direction."""
    x, y, z = direction[0], direction[1], direction[2]
    xx, yy, zz = x * x, y * y, z * z
    low = [1.0, y, z, x]
    second = [x * y, y * z, 3 * zz - 1, x * z, xx - yy]
    third = [
        y * (3 * xx - yy),
        x * y * z,
        y * (5 * zz - 1),
        z * (5 * zz - 3),
        x * (5 * zz - 1),
        z * (xx - yy),
        x * (xx - 3 * yy),
    ]
    return _norms() * qd.Vector([term for band in qd.static((low, second, third)) for term in qd.static(band)])


@qd.func
def basis_slope(direction: Value, weights: Value) -> Value:
    """The gradient of `weights · basis` along the sphere."""
    x, y, z = direction[0], direction[1], direction[2]
    xx, yy, zz = x * x, y * y, z * z
    w = weights * _norms()
    slope = qd.Vector([w[3], w[1], w[2]])
    slope += qd.Vector([y * w[4] + z * w[7] + 2 * x * w[8], x * w[4] + z * w[5] - 2 * y * w[8], 0.0])
    slope += qd.Vector([0.0, 0.0, y * w[5] + 6 * z * w[6] + x * w[7]])
    slope += w[9] * qd.Vector([6 * x * y, 3 * (xx - yy), 0.0]) + w[10] * qd.Vector([y * z, x * z, x * y])
    slope += w[11] * qd.Vector([0.0, 5 * zz - 1, 10 * y * z]) + w[12] * qd.Vector([0.0, 0.0, 15 * zz - 3])
    slope += w[13] * qd.Vector([5 * zz - 1, 0.0, 10 * x * z]) + w[14] * qd.Vector([2 * x * z, -2 * y * z, xx - yy])
    slope += w[15] * qd.Vector([3 * (xx - yy), -6 * x * y, 0.0])
    return slope - direction * direction.dot(slope)
