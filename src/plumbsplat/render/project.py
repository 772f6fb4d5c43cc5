"""Each Gaussian as one origin sees it. Whole clusters are culled first, and each survivor gets a *slot*.

Lengths are in units of the Gaussian's range ρ, in a frame (e₁, e₂, e₃) whose e₃ points at it. Its drawn
covariance factors there as LLᵀ with L lower triangular, and a ray d meets it through three dot products
(u, v, w) = A·d: with n = u² + v² and the slack s = L₃₃², the peak lies at w / (s·n + w²), and its squared
Mahalanobis distance is n / (s·n + w²). No large terms cancel, here or there, so float32 is enough.
"""

from dataclasses import dataclass

import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, Vectors
from plumbsplat.device.simd import (
    Static,
    Value,
    block_of,
    exponential,
    filled,
    greater,
    has_bit,
    inverse_root,
    lesser,
    load,
    logarithm,
    part_of,
    piece_count,
    place,
    root,
    store,
    store_many,
    zeros,
)
from plumbsplat.device.teams import in_chunks, in_teams, team_item, team_take, team_threads
from plumbsplat.render.algebra import (
    across,
    cross,
    dot,
    minus,
    plus_scaled,
    product,
    read3,
    read3x3,
    rotated_axes,
    scaled,
    symmetric,
    times,
    times_transposed,
)
from plumbsplat.render.gaussians import Gaussians, cluster_count, load_parameters, load_quaternion, load_scales2
from plumbsplat.render.harmonics import basis
from plumbsplat.render.layout import Column, Footprint, Limit, Need, Splat, Support
from plumbsplat.render.sphere import look_up
from plumbsplat.render.tree import Tree, cone_of_sphere, is_reached


@dataclass
class Footprints:
    """A lens as the kernels see it: see `footprint`."""

    table: Vectors
    side: qd.i32
    fold_cosine: qd.f32
    widest: qd.f32
    """The largest pixel in radians, which is more than any footprint's standard deviation."""


@dataclass
class Projection:
    poses: Floats
    """(origins, 12): the rotation sensor-from-world, then the position. After those come the sensors' `motion` (6,),
    and the standard deviation of time within an exposure."""
    slots: Ints
    """(origins × clusters,): the slot of each *pair* of an origin and a cluster, or -1 if it was culled."""
    pairs: Ints
    """(slots,): the other way round."""
    splats: Lanes
    """(slots, Splat.WIDTH, 32)."""
    supports: Lanes
    """(slots, Support.WIDTH, 32)."""
    origins: qd.i32
    room: qd.i32
    """The number of slots that fit."""
    min_alpha: qd.f32
    by_centre: qd.i32


@qd.func
def cull(gaussians: Gaussians, tree: Tree, footprints: Footprints, projection: Projection, needs: Ints) -> None:
    """Give a slot to each pair whose cluster may reach a packet. A team a pair; call at a kernel's top level."""
    in_teams(256)
    for thread in range(team_threads(projection.origins * cluster_count(gaussians))):
        pair, slot = team_item(thread), -1
        origin = pair // cluster_count(gaussians)
        sphere = cluster_sphere(gaussians, footprints, projection, pair)
        if is_reached(tree, origin, sphere, thread):
            slot = team_take(needs, Need.SLOTS, 1)
            if slot < projection.room:
                projection.pairs[slot] = pair
        projection.slots[pair] = slot


@qd.func
def cluster_sphere(gaussians: Gaussians, footprints: Footprints, projection: Projection, pair: Value) -> Value:
    """A cluster's sphere as its origin sees it, widened by the footprint and the blur, for `reach_of_sphere`."""
    pose, at = 12 * (pair // cluster_count(gaussians)), 4 * (pair % cluster_count(gaussians))
    offset = [gaussians.spheres[at + c] - projection.poses[pose + 9 + c] for c in qd.static(range(3))]
    rotation = [[projection.poses[pose + 3 * i + j] for j in qd.static(range(3))] for i in qd.static(range(3))]
    shrink = qd.rsqrt(dot(offset, offset) + 1e-36)
    x, y, z = times(rotation, offset)
    sin = gaussians.spheres[at + 3] * shrink
    turn, shift = [
        [projection.poses[12 * projection.origins + 3 * k + c] for c in qd.static(range(3))]
        for k in qd.static(range(2))
    ]
    speed = qd.sqrt(dot(turn, turn)) + qd.sqrt(dot(shift, shift)) * shrink / qd.max(1 - sin, 1e-3)
    widest = footprints.widest + speed * projection.poses[12 * projection.origins + 6] + Limit.THINNEST
    cos, widened = cone_of_sphere(filled(qd.min(sin + 3 * widest * (1 + sin), 2.0)))
    return [filled(x * shrink), filled(y * shrink), filled(z * shrink), cos, widened]


@qd.func
def seen_from(gaussians: Gaussians, piece: Value, poses: Floats, origin: Value) -> Value:
    """1 over the range, the world's unit direction to each Gaussian, and its filtered squared scales over range²."""
    offset = minus(load_parameters(gaussians, piece, Column.POSITION, 3), read3(poses, 12 * origin + 9))
    filter2 = gaussians.filters[piece] * gaussians.filters[piece]
    scales2 = [scale2 + filter2 for scale2 in qd.static(load_scales2(gaussians, piece))]
    nearest = root(greater(greater(scales2[0], scales2[1]), scales2[2])) * (1 / Limit.WIDEST) + 1e-15
    offset[2] = qd.select(dot(offset, offset) < nearest * nearest, nearest, offset[2])
    shrink = inverse_root(dot(offset, offset))
    relative = [greater(scale2 * shrink * shrink, Limit.THINNEST * Limit.THINNEST) for scale2 in qd.static(scales2)]
    return shrink, scaled(offset, shrink), relative


@qd.func
def flow(projection: Projection, direction: Static, inverse_range: Static) -> Value:
    """How fast a point in this direction of the sensor's frame crosses its sky, up to the sign."""
    turn, shift = read3(projection.poses, 12 * projection.origins), read3(projection.poses, 12 * projection.origins + 3)
    sideways = plus_scaled(shift, direction, -1 * dot(shift, direction))
    return plus_scaled(cross(turn, direction), sideways, lesser(inverse_range, 1e7))


@qd.func
def load_opacity(gaussians: Gaussians, piece: Value) -> Value:
    return 1 / (1 + exponential(-1 * load_parameters(gaussians, piece, Column.OPACITY_LOGIT, 1)[0]))


@qd.func
def cross_sections2(scales2: Static) -> Value:
    """The squared area across each of a Gaussian's axes, over π²."""
    return [scales2[1] * scales2[2], scales2[0] * scales2[2], scales2[0] * scales2[1]]


@qd.func
def factorise(axes: Static, scales2: Static, q11: Value, q12: Value, q22: Value) -> Value:
    """L's entries by rows, and the opacity factor m, for the covariance axes·diag(scales2)·axesᵀ plus a footprint Q.

    A Cholesky factorisation of a needle or a disc fails in float32. Its minors are known in closed form, though,
    as sums whose terms do not cancel.
    """
    a1, a2, a3 = axes
    areas2 = cross_sections2(scales2)
    s1, s2, s3 = product(scales2, a1), product(scales2, a2), product(scales2, a3)
    m1, m2, m3 = product(areas2, a1), product(areas2, a2), product(areas2, a3)
    c11, c12, c22 = dot(s1, a1), dot(s1, a2), dot(s2, a2)
    c13, c23, c33 = dot(s1, a3), dot(s2, a3), dot(s3, a3)
    det_q = greater(q11 * q22 - q12 * q12, 0.0)
    bare = dot(m3, a3)
    lateral = bare + greater(q22 * c11 - 2 * q12 * c12 + q11 * c22, 0.0) + det_q
    widened = greater(q11 * dot(m1, a1) + 2 * q12 * dot(m1, a2) + q22 * dot(m2, a2), 0.0)
    inverse11 = inverse_root(c11 + q11)
    l22 = root(lateral) * inverse11
    l32 = (q11 * c23 - q12 * c13 - dot(m2, a3)) * inverse11 * inverse11 / l22
    l33 = root((areas2[0] * scales2[0] + widened + det_q * c33) / lateral)
    return [(c11 + q11) * inverse11, (c12 + q12) * inverse11, l22, c13 * inverse11, l32, l33], root(bare / lateral)


@qd.func
def reach_squared(opacity: Static, min_alpha: Static) -> Value:
    """The squared Mahalanobis distance within which a Gaussian is hit."""
    return lesser(2 * logarithm(greater(opacity / min_alpha, 1.0)), Limit.SUPPORT * Limit.SUPPORT)


@qd.func
def shade(functions: Static, coefficients: Static) -> Value:
    """One channel of a colour, from lists of the `basis` and of its 16 coefficients, all lanes or all scalars."""
    colour = 0.5 + functions[0] * coefficients[0]
    for k in qd.static(range(1, 16)):
        colour += functions[k] * coefficients[k]
    return greater(colour, 0.0)


@qd.func
def _store_colours(gaussians: Gaussians, piece: Value, towards: Static, splats: Lanes, at: Value) -> None:
    functions, first = basis(towards), place(piece, Column.WIDTH)
    for c in range(3):
        coefficients = [load(gaussians.parameters, first, Column.HARMONICS + 3 * k + c) for k in qd.static(range(16))]
        store(splats, at, Splat.COLOUR + c, shade(functions, coefficients))


@qd.func
def project(gaussians: Gaussians, footprints: Footprints, projection: Projection, needs: Ints) -> None:
    """Fill the slots' splats and supports. Call at a kernel's top level."""
    in_chunks(64)
    for target in range(piece_count(qd.min(needs[Need.SLOTS], projection.room))):
        pair = projection.pairs[block_of(target)]
        origin, cluster = pair // cluster_count(gaussians), pair % cluster_count(gaussians)
        piece, at = piece_count(cluster) + part_of(target), place(target, Splat.WIDTH)
        inverse_range, towards, scales2 = seen_from(gaussians, piece, projection.poses, origin)
        _store_colours(gaussians, piece, towards, projection.splats, at)

        sensor_from_world = read3x3(projection.poses, 12 * origin)
        e3 = times(sensor_from_world, towards)
        e1, e2 = across(e3)
        footprint = [zeros() for _ in qd.static(range(Footprint.WIDTH))]
        if footprints.widest > 0:
            found, is_mapped = look_up(footprints.table, footprints.side, e3), e3[2] > filled(footprints.fold_cosine)
            for k in qd.static(range(Footprint.WIDTH)):
                footprint[k] = qd.select(is_mapped, found[k], 0.0)
        q = symmetric(footprint, Footprint.COVARIANCE)
        q1, q2 = times(q, e1), times(q, e2)
        p11, p12, p22 = greater(dot(e1, q1), 0.0), dot(e1, q2), greater(dot(e2, q2), 0.0)
        streak = scaled(flow(projection, e3, inverse_range), filled(projection.poses[12 * projection.origins + 6]))
        s1, s2 = dot(streak, e1), dot(streak, e2)
        q11, q12, q22 = p11 + s1 * s1, p12 + s1 * s2, p22 + s2 * s2
        wxyz, _ = load_quaternion(gaussians, piece)
        own_axes = rotated_axes(wxyz)
        frame = [times_transposed(sensor_from_world, e1), times_transposed(sensor_from_world, e2), towards]
        axes = [times(own_axes, e) for e in qd.static(frame)]
        lower, dimming = factorise(axes, scales2, q11, q12, q22)
        l11, l21, l22, l31, l32, l33 = lower

        opacity, min_alpha = dimming * load_opacity(gaussians, piece), filled(projection.min_alpha)
        reach2 = reach_squared(opacity, min_alpha)
        a1 = scaled(e1, 1 / l11)
        a2 = scaled(plus_scaled(e2, a1, -1 * l21), 1 / l22)
        a3 = plus_scaled(plus_scaled(e3, a1, -1 * l31), a2, -1 * l32)
        whiten, distance = [a1, a2, a3], 1 / inverse_range
        for k in qd.static(range(3)):
            store_many(projection.splats, at, Splat.WHITEN + 3 * k, whiten[k])
        scalars = [l33 * l33, 1 / (l33 * l33), lesser(inverse_range, 1e7), distance, opacity, reach2]
        store_many(projection.splats, at, Splat.SLACK, scalars)

        reach = 1.002 * root(reach2)  # with room for rounding
        depth = reach * root(l31 * l31 + l32 * l32 + l33 * l33) * filled(1.0 - projection.by_centre)
        store(projection.splats, at, Splat.NEAR, distance * greater(0.99999 - depth, 0.0))
        cos, sin = cone_of_sphere(reach * root(greater(greater(scales2[0], scales2[1]), scales2[2]) + q11 + q22))
        exists = has_bit(qd.select(gaussians.count >> 5 > cluster, -1, (1 << (gaussians.count & 31)) - 1), piece)
        support = place(target, Support.WIDTH)
        store_many(projection.supports, support, Support.AXIS, e3)
        store_many(
            projection.supports, support, Support.COS, [qd.select(exists & (opacity > min_alpha), cos, 2.0), sin]
        )
        spread = [
            plus_scaled(plus_scaled(scaled(e1, l11), e2, l21), e3, l31),
            plus_scaled(scaled(e2, l22), e3, l32),
            scaled(e3, l33),
        ]
        for k in qd.static(range(3)):
            store_many(projection.supports, support, Support.SPREAD + 3 * k, scaled(spread[k], reach))

        # Q = γ·J⁺J⁺ᵀ, so the columns of any factor of Q are steps of one pixel, up to the constant √γ.
        inverse_step = inverse_root(p11 + 1e-30)
        shear = p12 * inverse_step
        pixel_steps = [
            plus_scaled(scaled(e1, p11 * inverse_step), e2, shear),
            scaled(e2, root(greater(p22 - shear * shear, 0.0))),
        ]
        for k in qd.static(range(2)):
            store_many(projection.splats, at, Splat.TO_PIXELS + 3 * k, times(whiten, pixel_steps[k]))
        pixel_size = qd.select(footprint[Footprint.VALID] > 0.99, distance * footprint[Footprint.PIXEL_SIZE], 0.0)
        store(projection.splats, at, Splat.PIXEL_SIZE, pixel_size)
