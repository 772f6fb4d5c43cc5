"""The backward pass over Gaussians: from their entries' sums to their rows' gradients, and to the origins'.

A thread a Gaussian, so its row needs no atomics. The footprint and the 3D filter carry no gradient.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, download
from plumbsplat.device.simd import Static, Value, store_row
from plumbsplat.device.totals import Sums
from plumbsplat.render.algebra import read, read3x3, rotation, symmetric
from plumbsplat.render.composite import Traffic
from plumbsplat.render.gaussians import Gaussians, stored_scale2
from plumbsplat.render.harmonics import basis, basis_slope
from plumbsplat.render.layout import Column, Draw, Pull, Seen, Size, Sum
from plumbsplat.render.prepare import Sight, cross_sections2, opacity_of, shape_seen


@dataclass
class Gradients:
    rows: Lanes
    """(Gaussians, Column.WIDTH), with `Seen` in the spare columns. Only touched rows mean anything."""
    touched: Ints
    """(Gaussians,): 1 if a ray hit it."""
    origins: Floats
    """(Size.SHARES, origins, 3) in the world's frame, if asked for. Threads that shared one sum would wait on it."""
    directions: Lanes
    """(packets, 3, 32) in the sensor's frame, if asked for."""

    def by_origins(self, count: int) -> np.ndarray:
        return download(self.origins, Size.SHARES, count, 3).sum(axis=0, dtype=float)


@qd.kernel(fastcache=True)
def prepare_backward(
    gaussians: Gaussians, sight: Sight, traffic: Traffic, sums: Sums, out: Gradients, to_rays: qd.i32
) -> None:
    qd.loop_config(block_dim=256)
    for i in range(to_rays * Size.SHARES * 3 * sight.origins):
        out.origins[i] = 0.0
    qd.loop_config(block_dim=256)
    for index in range(gaussians.count):
        touched, pixel, quarters = 0, 0.0, [qd.Vector.zero(qd.f32, 16) for _ in qd.static(range(4))]
        for origin in range(sight.origins):
            pair = origin * sight.clusters + index // Size.CLUSTER
            if sight.slots[pair + 1] > sight.slots[pair]:
                row = sight.slots[pair] * Size.CLUSTER + index % Size.CLUSTER
                summed = qd.Vector.zero(qd.f32, Sum.WIDTH)
                for entry in range(traffic.entries.starts[row], traffic.entries.starts[row + 1]):
                    if traffic.entries.places[entry] >= 0:
                        summed += sums[traffic.entries.places[entry]]
                if summed[Sum.WEIGHT] > 0:
                    touched, pixel = 1, traffic.pulls[row * Pull.WIDTH + Pull.PIXEL]
                    by_position = _add_origin(gaussians, sight, traffic.draws, index, origin, row, summed, quarters)
                    if to_rays:
                        share = (index >> 8) % Size.SHARES * sight.origins + origin
                        for c in qd.static(range(3)):
                            qd.atomic_add(out.origins[3 * share + c], -by_position[c])
        out.touched[index] = touched
        if touched:
            quarters[0][Seen.PIXEL] = pixel
            store_row(out.rows, index, quarters)


@qd.func
def _add_origin(
    gaussians: Gaussians,
    sight: Sight,
    draws: Floats,
    index: Value,
    origin: Value,
    row: Value,
    summed: Value,
    quarters: Static,
) -> Value:
    """Add what one origin's rays say about a Gaussian to the quarters of its row. Gives the position's part."""
    at = index * Column.WIDTH
    distance, towards, scales2, wxyz = shape_seen(gaussians.rows, at, sight.poses, origin)
    whiten = read3x3(draws, row * Draw.WIDTH + Draw.WHITEN) @ read3x3(sight.poses, 12 * origin)
    axes, by_log_opacity = rotation(wxyz), summed[Sum.LOG_OPACITY]
    shape = qd.Vector.zero(qd.f32, 16)

    # The covariance, in the Gaussian's own axes. The opacity factor m is the ratio of its bare to its drawn
    # cross-section: the drawn one acts here, the bare one through `areas2` below.
    whitened = symmetric(summed, Sum.COVARIANCE)
    whitened[0, 0] -= 0.5 * by_log_opacity
    whitened[1, 1] -= 0.5 * by_log_opacity
    to_whitened = whiten @ axes
    local = to_whitened.transpose() @ whitened @ to_whitened
    view, areas2 = axes.transpose() @ towards, cross_sections2(scales2)
    by_view = areas2 * view / areas2.dot(view * view)
    torque = by_log_opacity * by_view.cross(view)
    for k, i, j in qd.static(((0, 1, 2), (1, 2, 0), (2, 0, 1))):
        torque[k] += 2 * local[i, j] * (scales2[i] - scales2[j])
        by_log_scale = 2 * scales2[k] * local[k, k] + by_log_opacity * (1 - by_view[k] * view[k])
        unfiltered = stored_scale2(gaussians.rows, at, k) / (scales2[k] * distance * distance)
        shape[Column.LOG_SCALE + k] = by_log_scale * unfiltered
    length = read(gaussians.rows, at + Column.WXYZ, 4).dot(wxyz)
    torque *= 2 / qd.select(length > 1e-15, length, 1.0)
    xyz = qd.Vector([wxyz[1], wxyz[2], wxyz[3]])
    by_xyz = wxyz[0] * torque + xyz.cross(torque)
    shape[Column.WXYZ] = -xyz.dot(torque)
    shape[Column.OPACITY_LOGIT] = by_log_opacity * (1 - opacity_of(gaussians.rows, at))

    functions, by_functions = basis(towards), qd.Vector.zero(qd.f32, 16)
    for c in qd.static(range(3)):
        by_colour = qd.select(draws[row * Draw.WIDTH + Draw.COLOUR + c] > 0, summed[Sum.COLOUR + c], 0.0)
        quarters[1 + c] += by_colour * functions
        by_functions += by_colour * read(gaussians.rows, at + Column.HARMONICS + 16 * c, 16)
    by_position = whiten.transpose() @ qd.Vector([summed[Sum.POSITION + c] for c in qd.static(range(3))])
    by_position = (by_position + basis_slope(towards, by_functions)) / distance
    for c in qd.static(range(3)):
        shape[Column.POSITION + c], shape[Column.WXYZ + 1 + c] = by_position[c], by_xyz[c]
    for k in qd.static(range(3)):
        shape[Seen.WEIGHT + k] = summed[Sum.WEIGHT + k]
    quarters[0] += shape
    return by_position
