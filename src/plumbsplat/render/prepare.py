"""Each Gaussian as one origin sees it. Whole clusters are culled first, then a thread prepares each survivor.

Lengths are in units of the Gaussian's range ρ, in a frame (e₁, e₂, e₃) whose e₃ points at it. Its drawn
covariance factors there as LLᵀ with L lower triangular, and a ray d meets it through three dot products
(u, v, w) = A·d: with n = u² + v² and the slack s = L₃₃², the peak lies at w / (s·n + w²), and its squared
Mahalanobis distance is n / (s·n + w²). No large terms cancel, here or there, so float32 is enough.
"""

from dataclasses import dataclass

import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes
from plumbsplat.device.scan import scan
from plumbsplat.device.simd import Value, peek, total
from plumbsplat.render.algebra import across, read, read3, read3x3, rotation, symmetric, write3
from plumbsplat.render.gaussians import Gaussians, stored_scale2
from plumbsplat.render.harmonics import basis
from plumbsplat.render.layout import Column, Draw, Foot, Limit, Pull, Size, Support
from plumbsplat.render.sphere import look_up
from plumbsplat.render.tree import Tree, cone_of_sphere, is_reached


@dataclass
class Sight:
    """Where the origins are, and which clusters each may see."""

    poses: Floats
    """(origins, 12): the rotation sensor-from-world, then the position."""
    slots: Ints
    """(origins × clusters + 1,): how many such pairs before this one survived culling."""
    origins: qd.i32
    clusters: qd.i32
    by_centre: qd.i32
    """1 to order hits by their Gaussians' centres, as ordinary viewers do."""
    faintest: qd.f32
    """The least α that counts as a hit."""


@dataclass
class Prepared:
    """A *row* for each Gaussian of each surviving pair of origin and cluster."""

    pairs: Ints
    """(slots,): origin × clusters + cluster."""
    draws: Floats
    supports: Floats
    pulls: Floats
    rows: qd.i32


@qd.kernel(fastcache=True)
def cull(gaussians: Gaussians, tree: Tree, sight: Sight, blur: qd.f32, totals: Ints) -> None:
    """Fill `sight.slots`, and put the number of survivors in `totals[0]`. `blur` bounds the footprint, in radians."""
    qd.loop_config(block_dim=128)
    for pair in range(sight.origins * sight.clusters):
        origin, cluster = pair // sight.clusters, pair % sight.clusters
        offset = read3x3(sight.poses, 12 * origin) @ (
            read3(gaussians.spheres, 4 * cluster) - read3(sight.poses, 12 * origin + 9)
        )
        distance = qd.max(offset.norm(), 1e-20)
        sin = gaussians.spheres[4 * cluster + 3] / distance
        radius = qd.min(sin + 3 * (blur + Limit.THINNEST) * (1 + sin), 2.0)
        cos, sin = cone_of_sphere(radius)
        sphere = [offset / distance, cos, sin, radius * qd.Matrix.identity(qd.f32, 3), 1e-6]
        sight.slots[pair] = qd.select(is_reached(tree, origin, sphere) != 0, 1, 0)
    scan(sight.slots, sight.origins * sight.clusters)
    totals[0] = sight.slots[sight.origins * sight.clusters]


@qd.func
def shape_seen(rows: Lanes, at: Value, poses: Floats, origin: Value) -> Value:
    """A Gaussian's range, the world's direction to it, its squared scales over range², and its unit quaternion."""
    offset = read3(rows, at + Column.POSITION) - read3(poses, 12 * origin + 9)
    scales2 = qd.Vector([stored_scale2(rows, at, k) for k in qd.static(range(3))]) + peek(rows, at + Column.FILTER) ** 2
    nearest = qd.sqrt(scales2.max()) / Limit.WIDEST + 1e-15
    if offset.norm_sqr() < nearest * nearest:
        offset[2] = nearest
    distance = offset.norm()
    wxyz = read(rows, at + Column.WXYZ, 4)
    if wxyz.norm_sqr() < 1e-30:
        wxyz[0] = 1.0
    scales2 = qd.max(scales2 / (distance * distance), Limit.THINNEST * Limit.THINNEST)
    return distance, offset / distance, scales2, wxyz.normalized()


@qd.func
def opacity_of(rows: Lanes, at: Value) -> Value:
    return 1 / (1 + qd.exp(qd.min(-peek(rows, at + Column.OPACITY_LOGIT), 30.0)))


@qd.func
def cross_sections2(scales2: Value) -> Value:
    """The squared area across each of a Gaussian's axes, over π²."""
    return qd.Vector([scales2[1] * scales2[2], scales2[0] * scales2[2], scales2[0] * scales2[1]])


@qd.func
def _factor(axes: Value, scales2: Value, q11: Value, q12: Value, q22: Value) -> Value:
    """L, and the opacity factor m, for the covariance axes·diag(scales2)·axesᵀ plus a footprint Q.

    A Cholesky factorisation of a needle or a disc fails in float32. Its minors are known in closed form, though,
    as sums whose terms do not cancel.
    """
    a1, a2, a3 = axes[0, :], axes[1, :], axes[2, :]
    areas2 = cross_sections2(scales2)
    c11, c12, c22 = scales2.dot(a1 * a1), scales2.dot(a1 * a2), scales2.dot(a2 * a2)
    c13, c23, c33 = scales2.dot(a1 * a3), scales2.dot(a2 * a3), scales2.dot(a3 * a3)
    det_q = qd.max(q11 * q22 - q12 * q12, 0.0)
    bare = areas2.dot(a3 * a3)
    lateral = bare + qd.max(q22 * c11 - 2 * q12 * c12 + q11 * c22, 0.0) + det_q
    widened = qd.max(areas2.dot(q11 * a1 * a1 + 2 * q12 * a1 * a2 + q22 * a2 * a2), 0.0)
    l11 = qd.sqrt(c11 + q11)
    l22 = qd.sqrt(lateral) / l11
    l32 = (q11 * c23 - q12 * c13 - areas2.dot(a2 * a3)) / (l11 * l11 * l22)
    l33 = qd.sqrt((areas2[0] * scales2[0] + widened + det_q * c33) / lateral)
    return qd.Matrix([[l11, 0.0, 0.0], [(c12 + q12) / l11, l22, 0.0], [c13 / l11, l32, l33]]), qd.sqrt(bare / lateral)


@qd.func
def _colour(rows: Lanes, at: Value, towards: Value) -> Value:
    functions = basis(towards)
    colour = qd.Vector([total(functions * read(rows, at + Column.HARMONICS + 16 * c, 16)) for c in qd.static(range(3))])
    return qd.max(colour + 0.5, 0.0)


@qd.kernel(fastcache=True)
def prepare(gaussians: Gaussians, sight: Sight, footprints: Floats, side: qd.i32, fold: qd.f32, out: Prepared) -> None:
    qd.loop_config(block_dim=256)
    for pair in range(sight.origins * sight.clusters):
        if sight.slots[pair + 1] > sight.slots[pair]:
            out.pairs[sight.slots[pair]] = pair
    qd.loop_config(block_dim=256)
    for row in range(out.rows):
        pair = out.pairs[row // Size.CLUSTER]
        origin, index = pair // sight.clusters, pair % sight.clusters * Size.CLUSTER + row % Size.CLUSTER
        out.supports[row * Support.WIDTH + Support.NEAR] = -1.0
        if index < gaussians.count:
            at = index * Column.WIDTH
            distance, towards, scales2, wxyz = shape_seen(gaussians.rows, at, sight.poses, origin)
            to_sensor = read3x3(sight.poses, 12 * origin)
            e3 = to_sensor @ towards
            e1, e2 = across(e3)
            foot = look_up(footprints, side, e3, Foot.WIDTH) * qd.select(e3[2] > fold, 1.0, 0.0)
            q = symmetric(foot, Foot.COVARIANCE)
            q11, q12, q22 = qd.max(e1.dot(q @ e1), 0.0), e1.dot(q @ e2), qd.max(e2.dot(q @ e2), 0.0)
            frame = qd.Matrix.rows([e1, e2, e3])
            lower, dimming = _factor(frame @ to_sensor @ rotation(wxyz), scales2, q11, q12, q22)
            opacity = dimming * opacity_of(gaussians.rows, at)
            if opacity > sight.faintest:
                reach2 = qd.min(2 * qd.log(opacity / sight.faintest), Limit.SUPPORT * Limit.SUPPORT)
                a1 = e1 / lower[0, 0]
                a2 = (e2 - lower[1, 0] * a1) / lower[1, 1]
                a3 = e3 - lower[2, 0] * a1 - lower[2, 1] * a2
                whiten = qd.Matrix.rows([a1, a2, a3])
                draw = row * Draw.WIDTH
                out.draws[draw + Draw.SLACK] = lower[2, 2] * lower[2, 2]
                out.draws[draw + Draw.RANGE] = distance
                out.draws[draw + Draw.OPACITY] = opacity
                out.draws[draw + Draw.REACH2] = reach2
                write3(out.draws, draw + Draw.COLOUR, _colour(gaussians.rows, at, towards))

                reach = 1.002 * qd.sqrt(reach2)  # with room for rounding
                spread = reach * lower.transpose() @ frame
                cos, sin = cone_of_sphere(reach * qd.sqrt(scales2.max() + q11 + q22))
                depth = qd.select(sight.by_centre, 0.0, reach * lower[2, :].norm())
                support = row * Support.WIDTH
                for k in qd.static(range(3)):
                    write3(out.draws, draw + Draw.WHITEN + 3 * k, whiten[k, :])
                    write3(out.supports, support + Support.SPREAD + 3 * k, spread[k, :])
                write3(out.supports, support + Support.AXIS, e3)
                out.supports[support + Support.COS], out.supports[support + Support.SIN] = cos, sin
                out.supports[support + Support.NEAR] = distance * qd.max(0.99999 - depth, 0.0)

                # Q = γ·J⁺J⁺ᵀ, so the columns of any factor of Q are steps of one pixel, up to the constant √γ.
                step = qd.sqrt(q11 + 1e-30)
                write3(out.pulls, row * Pull.WIDTH + Pull.MAP, whiten @ (step * e1 + q12 / step * e2))
                step = qd.sqrt(qd.max(q22 - (q12 / step) ** 2, 0.0))
                write3(out.pulls, row * Pull.WIDTH + Pull.MAP + 3, whiten @ (step * e2))
                out.pulls[row * Pull.WIDTH + Pull.PIXEL] = qd.select(
                    foot[Foot.VALID] > 0.99, distance * foot[Foot.PIXEL], 0.0
                )
