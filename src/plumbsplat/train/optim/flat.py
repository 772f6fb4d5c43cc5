"""Putting Gaussians onto planes."""

import quadrants as qd

from plumbsplat.device.simd import Static, Value, inverse_root, lesser, load, magnitude, place, store, store_many, zeros
from plumbsplat.render import Gaussians
from plumbsplat.render.algebra import cross, dot, plus_scaled, rotated_axes, scaled, times
from plumbsplat.render.gaussians import load_parameters, load_quaternion
from plumbsplat.render.layout import Column


@qd.func
def pull_to_plane(
    gaussians: Gaussians, piece: Value, normal: Static, height: Value, moved: Value, turned: Value, log_thickness: Value
) -> None:
    """Move and turn a piece's Gaussians these shares of the way onto the planes `height` along their `normal`."""
    position = load_parameters(gaussians, piece, Column.POSITION, 3)
    risen = plus_scaled(position, normal, moved * (height - dot(normal, position)))
    store_many(gaussians.parameters, place(piece, Column.WIDTH), Column.POSITION, risen)
    _lay_flat(gaussians, piece, normal, turned, log_thickness)


@qd.func
def _lay_flat(gaussians: Gaussians, piece: Value, normal: Static, share: Value, log_thickness: Value) -> None:
    """Turn a Gaussian's axis that is nearest the normal towards it, and keep it thin along that axis."""
    wxyz, _ = load_quaternion(gaussians, piece)
    axes, row = rotated_axes(wxyz), place(piece, Column.WIDTH)
    cosines, best, thin, upright = times(axes, normal), zeros() - 1, zeros(), [zeros(), zeros(), zeros()]
    for k in qd.static(range(3)):
        is_better = magnitude(cosines[k]) > best
        best, thin = qd.select(is_better, magnitude(cosines[k]), best), qd.select(is_better, 1.0 * k, thin)
        for c in qd.static(range(3)):
            upright[c] = qd.select(is_better, qd.select(cosines[k] < 0, -1 * axes[k][c], axes[k][c]), upright[c])
    is_due = share > 0
    w, v, xyz = 1 + best, scaled(cross(upright, normal), share), [wxyz[1], wxyz[2], wxyz[3]]
    shrink = inverse_root(w * w + dot(v, v))
    x, y, z = plus_scaled(plus_scaled(cross(v, xyz), xyz, w), v, wxyz[0])
    for k, value in qd.static(enumerate((w * wxyz[0] - dot(v, xyz), x, y, z))):
        stored = load(gaussians.parameters, row, Column.WXYZ + k)
        store(gaussians.parameters, row, Column.WXYZ + k, qd.select(is_due, value * shrink, stored))
    for k in qd.static(range(3)):
        log_scale = load(gaussians.parameters, row, Column.LOG_SCALE + k)
        thinned = qd.select(is_due & (thin == 1.0 * k), lesser(log_scale, log_thickness), log_scale)
        store(gaussians.parameters, row, Column.LOG_SCALE + k, thinned)
