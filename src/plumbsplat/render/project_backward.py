"""The backward pass over Gaussians: from their tiles' sums to their parameters' gradients, and to the origins'.

Each Gaussian belongs to one thread, so it needs no atomics. The footprint and the 3D filter carry no gradient.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, Vectors, download
from plumbsplat.device.columns import blocks_for, read_columns
from plumbsplat.device.simd import (
    Static,
    Value,
    block_of,
    lane_count,
    load,
    load_many,
    lowest_bit,
    part_of,
    piece_count,
    place,
    store,
    zeros,
)
from plumbsplat.device.teams import in_teams, team_add
from plumbsplat.render.algebra import (
    as_matrix,
    cross,
    dot,
    plus_scaled,
    product,
    read3x3,
    rotated_axes,
    scaled,
    symmetric,
    times,
    times_transposed,
)
from plumbsplat.render.context import Context
from plumbsplat.render.gaussians import Gaussians, cluster_count, load_quaternion, load_scales2
from plumbsplat.render.harmonics import basis, basis_backward
from plumbsplat.render.layout import Column, Intersection, Splat, Sum, Tile
from plumbsplat.render.project import cross_sections2, flow, load_opacity, seen_from


@dataclass
class Gradients:
    parameters: Lanes
    """(clusters, Column.WIDTH, 32). Only the clusters with a touched Gaussian are written; their others get zero."""
    touched: Ints
    """(clusters,): a bit for each Gaussian that contributed to a ray."""
    directions: Lanes
    """(packets, 3, 32) in the sensor's frame, if the rays' gradients were asked for."""
    origins: Floats
    """(origins, 3) in the world's frame, likewise. Then one more, for the variance of time within an exposure."""

    def read(self, count: int, columns: slice = slice(None)) -> np.ndarray:
        """(count, C): some columns of the parameters' gradients, with zero for the Gaussians that no ray touched."""
        is_written = download(self.touched, blocks_for(count)).repeat(32)[:count, None] != 0
        return np.where(is_written, read_columns(self.parameters, Column.WIDTH, count, columns), 0)


@dataclass
class Statistics:
    """What the rays saw of each Gaussian. Each is (clusters, 32), and written where the gradients are."""

    weight: Lanes
    """The sum of its hits' weights."""
    absgrad: Lanes
    """The sum over its hits of the absolute gradient for its position, per pixel of movement across and down."""
    pixel_size: Lanes
    """The longer side of a pixel at the Gaussian, in the scene's units; 0 if its centre is on no valid pixel."""
    weight_before: Lanes
    """For rays with measured ranges: the part of its weight that lay more than a margin before them."""
    weight_within: Lanes
    """Likewise the part within a margin of them."""


@qd.func
def project_backward(
    gaussians: Gaussians, context: Context, sums: Vectors, gradients: Gradients, statistics: Statistics, to_rays: Value
) -> None:
    """Fill the gradients and the statistics, and leave `sums` at zero. Call at a kernel's top level."""
    in_teams(32)
    for piece in range(piece_count(cluster_count(gaussians))):
        touched = 0
        for origin in range(context.projection.origins):
            slot = context.projection.slots[origin * cluster_count(gaussians) + block_of(piece)]
            if slot >= 0:
                summed, contributing = _collect(context, sums, slot, part_of(piece))
                if contributing != 0:
                    at = place(piece_count(slot) + part_of(piece), Splat.WIDTH)
                    where = [piece, at, origin, touched == 0]
                    grad_position, grad_blur = _differentiate(gaussians, context, gradients, summed, where)
                    _note(context, statistics, summed, where)
                    touched |= contributing
                    if to_rays:
                        for c in qd.static(range(3)):
                            team_add(gradients.origins, 3 * origin + c, -1 * grad_position[c])
                        team_add(gradients.origins, 3 * context.projection.origins, grad_blur)
        gradients.touched[block_of(piece)] = touched


@qd.func
def _collect(context: Context, sums: Vectors, slot: Value, part: Value) -> Value:
    """A piece's sums over all tiles, as a list of lanes, and a mask of the cluster's Gaussians that have any."""
    summed, contributing = [zeros() for _ in qd.static(range(Sum.WIDTH))], 0
    index = context.intersections.first[slot]
    while index >= 0:
        record = [context.intersections.records[index * Intersection.WIDTH + k] for k in qd.static(range(8))]
        first = context.lists.tiles[record[Intersection.TILE] * Tile.WIDTH + Tile.FIRST_SUM]
        contributing |= record[Intersection.CONTRIBUTING]
        own = record[Intersection.CONTRIBUTING] & (qd.static(-1 if lane_count() == 32 else 1) << part)
        while own != 0:
            row = (
                first
                + record[Intersection.FIRST_SUM]
                + qd.math.popcnt(record[Intersection.GAUSSIANS] & ((own & -own) - 1))
            )
            values, lane = sums[row], lowest_bit(own) & qd.static(lane_count() - 1)
            sums[row] = qd.Vector.zero(qd.f32, Sum.WIDTH)
            for k in qd.static(range(Sum.WIDTH)):
                summed[k][lane] += values[k]
            own &= own - 1
        index = record[Intersection.NEXT]
    return summed, contributing


@qd.func
def _add(array: Lanes, at: Static, column: Static, value: Value, is_first: Static) -> None:
    if not is_first:
        value += load(array, at, column)
    store(array, at, column, value)


@qd.func
def _note(context: Context, statistics: Statistics, summed: Static, where: Static) -> None:
    piece, at, _, is_first = where
    _add(statistics.weight, piece, 0, summed[Sum.WEIGHT], is_first)
    if context.packets.has_ranges:
        _add(statistics.weight_before, piece, 0, summed[Sum.WEIGHT_BEFORE], is_first)
        _add(statistics.weight_within, piece, 0, summed[Sum.WEIGHT_WITHIN], is_first)
    else:
        _add(statistics.absgrad, piece, 0, summed[Sum.ABSGRAD], is_first)
        statistics.pixel_size[piece] = load(context.projection.splats, at, Splat.PIXEL_SIZE)


@qd.func
def _differentiate(
    gaussians: Gaussians, context: Context, gradients: Gradients, summed: Static, where: Static
) -> Value:
    """Add what one origin's rays say about a piece to its gradients. Gives those for its positions and the blur."""
    piece, at, origin, is_first = where
    row, is_seen = place(piece, Column.WIDTH), summed[Sum.WEIGHT] > 0
    inverse_range, towards, scales2 = seen_from(gaussians, piece, context.projection.poses, origin)
    sensor_from_world = read3x3(context.projection.poses, 12 * origin)
    in_sensor = as_matrix(load_many(context.projection.splats, at, Splat.WHITEN, 9))
    whiten = [times_transposed(sensor_from_world, line) for line in qd.static(in_sensor)]
    wxyz, inverse_length = load_quaternion(gaussians, piece)
    axes, grad_log_opacity = rotated_axes(wxyz), summed[Sum.LOG_OPACITY]

    # The covariance, in the Gaussian's own axes. The opacity factor m is the ratio of its bare to its drawn
    # cross-section: the drawn one acts here, the bare one through `grad_view` below.
    whitened = symmetric(summed, Sum.COVARIANCE)
    for k in qd.static(range(2)):
        whitened[k][k] = whitened[k][k] - 0.5 * grad_log_opacity
    streak = times(in_sensor, flow(context.projection, times(sensor_from_world, towards), inverse_range))
    grad_blur = qd.select(is_seen, dot(streak, times(whitened, streak)), 0.0)
    whitened_axes = [times(whiten, axis) for axis in qd.static(axes)]
    pushed = [times(whitened, axis) for axis in qd.static(whitened_axes)]
    view = times(axes, towards)
    facing_areas2 = product(cross_sections2(scales2), view)
    grad_view = scaled(facing_areas2, 1 / dot(facing_areas2, view))
    torque, unfiltered = scaled(cross(grad_view, view), grad_log_opacity), load_scales2(gaussians, piece)
    grad_log_scales = [zeros(), zeros(), zeros()]
    for k, i, j in qd.static(((0, 1, 2), (1, 2, 0), (2, 0, 1))):
        torque[k] += 2 * dot(whitened_axes[i], pushed[j]) * (scales2[i] - scales2[j])
        grad_filtered = 2 * scales2[k] * dot(whitened_axes[k], pushed[k]) + grad_log_opacity * (
            1 - grad_view[k] * view[k]
        )
        grad_log_scales[k] = grad_filtered * (unfiltered[k] * inverse_range * inverse_range / scales2[k])
    twist, xyz = scaled(torque, 2 * inverse_length), [wxyz[1], wxyz[2], wxyz[3]]
    grad_xyz = plus_scaled(cross(xyz, twist), twist, wxyz[0])
    grad_opacity_logit = grad_log_opacity * (1 - load_opacity(gaussians, piece))

    functions, grad_functions = basis(towards), [zeros() for _ in qd.static(range(16))]
    grad_colours = [summed[Sum.COLOUR + c] for c in qd.static(range(3))]
    for c in range(3):
        grad_colour = grad_colours[0]
        for other in qd.static((1, 2)):
            if c == other:
                grad_colour = grad_colours[other]
        grad_colour = qd.select(load(context.projection.splats, at, Splat.COLOUR + c) > 0, grad_colour, 0.0)
        for k in qd.static(range(16)):
            column = Column.HARMONICS + 3 * k + c
            grad_functions[k] += grad_colour * load(gaussians.parameters, row, column)
            _add(gradients.parameters, row, column, grad_colour * functions[k], is_first)
    grad_offset = plus_scaled(times_transposed(whiten, summed), basis_backward(towards, grad_functions), 1.0)
    grad_position = [qd.select(is_seen, value * inverse_range, 0.0) for value in qd.static(grad_offset)]

    groups = [grad_position, grad_log_scales, [-1 * dot(xyz, twist)], grad_xyz, [grad_opacity_logit]]
    shape = [term for group in qd.static(groups) for term in qd.static(group)]
    for column in qd.static(range(Column.HARMONICS)):
        _add(gradients.parameters, row, column, qd.select(is_seen, shape[column], 0.0), is_first)
    return grad_position, grad_blur
