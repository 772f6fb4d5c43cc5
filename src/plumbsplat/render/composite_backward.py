"""The backward pass over rays: from gradients for `Out` to a `Sum` for each list entry, and to the directions.

It finds the hits again rather than storing them. A hit's residual, from the ray's peak to the centre, is
y = e₃ - t·d, and Σ⁻¹y = Aᵀe with e = (-t·u, -t·v, (1 - t·w) / s). Then D² changes by 2·Aᵀe with the centre and by
-Aᵀe·eᵀA with the covariance, so it is enough to sum e and e·eᵀ here and to apply A once per Gaussian, later.
"""

import quadrants as qd

from plumbsplat.device import Lanes
from plumbsplat.device.simd import (
    Static,
    Value,
    add_totals,
    claim,
    filled,
    job_block,
    least_in_block,
    load,
    magnitude,
    pieces,
    store,
)
from plumbsplat.device.totals import Sums
from plumbsplat.render.algebra import dot, read3, read3x3, times
from plumbsplat.render.composite import Traffic, locate
from plumbsplat.render.hits import Hits, facing, find_behinds, find_lights, gather, load_rays, meet, stopping_peak
from plumbsplat.render.layout import Draw, Limit, Out, Pull, Ray, Sum


@qd.kernel(fastcache=True)
def composite_backward(
    traffic: Traffic,
    hits: Hits,
    slopes: Lanes,
    sums: Sums,
    turns: Lanes,
    first: qd.i32,
    end: qd.i32,
    geometry: Static,
    counts: qd.i32,
    to_rays: qd.i32,
) -> None:
    """`slopes` is (packets, Out.WIDTH, 32). With `to_rays`, `turns` (packets, 3, 32) gets the directions' gradients."""
    qd.loop_config(block_dim=job_block())
    for job in range(first, end):
        tile, first_piece, end_piece, slot = claim(job, first, traffic.tree.first, traffic.tree.tile_of, slopes)
        for piece in range(first_piece, end_piece):
            packet, part, bit, base = locate(traffic, hits, tile, piece, slot)
            ray, where = load_rays(traffic.rays, packet, part), [tile, bit, base]
            slope = [
                load(slopes, packet * Out.WIDTH + c, part)
                for c in qd.static(range(Out.WIDTH if qd.static(geometry) else Out.DEPTH))
            ]
            count, _ = gather(traffic.lists, traffic.lists.shown, traffic.draws, hits, where, ray, True)
            find_lights(hits, base, count)
            for k in range(count):
                _weigh(traffic, hits, base + k * pieces(slopes), ray, slope)
            find_behinds(hits, base, count)
            stop = stopping_peak(hits, base, count) if qd.static(geometry) else ray[Ray.FAR]
            turn = [filled(slopes, 0.0) for _ in qd.static(range(3))]
            # A GPU's threads hold different hits. They take entries in step, so as to sum each one's together.
            k = 0
            while True:
                at = base + k * pieces(slopes)
                own = qd.select(k < count, hits.entries[at], 0x7FFFFFFF)
                entry = least_in_block(own)
                if entry == 0x7FFFFFFF:
                    break
                terms = [filled(slopes, 0.0) for _ in qd.static(range(Sum.WIDTH))]
                if own == entry:
                    _differentiate(traffic, hits, at, ray, stop, slope, terms, turn, to_rays)
                    if qd.static(geometry):  # noqa: SIM102
                        if counts:
                            _count(hits.peaks[at] - ray[Ray.MARK], ray[Ray.MARGIN], terms)
                    k += 1
                add_totals(sums, entry, terms)
            if to_rays:
                for c in qd.static(range(3)):
                    store(turns, packet * 3 + c, part, turn[c])


@qd.func
def _weigh(traffic: Traffic, hits: Hits, at: Value, ray: Static, slope: Static) -> None:
    """Fill a hit's worth. Every output but the depth is a weighted sum over hits, so this is one dot product."""
    row = traffic.lists.rows[hits.entries[at]]
    colour = read3(traffic.draws, row * Draw.WIDTH + Draw.COLOUR)
    per_weight = dot(slope, colour) + slope[Out.OPACITY]
    if qd.static(len(slope) == Out.WIDTH):
        met = meet(traffic.draws, row, ray)
        normal = facing(traffic.draws, row, met)
        past = qd.min(hits.peaks[at], ray[Ray.FAR]) - ray[Ray.MARK]
        for c in qd.static(range(3)):
            per_weight += slope[Out.NORMAL + c] * normal[c]
        per_weight += past * (slope[Out.MOMENTS] + past * slope[Out.MOMENTS + 1])
        per_weight = per_weight - qd.select(past + ray[Ray.MARGIN] < 0, slope[Out.LIGHT], 0.0)
    hits.worths[at] = per_weight * hits.lights[at] * (1 - hits.passes[at])


@qd.func
def _differentiate(
    traffic: Traffic,
    hits: Hits,
    at: Value,
    ray: Static,
    stop: Value,
    slope: Static,
    terms: Static,
    turn: Static,
    to_rays: Value,
) -> None:
    """Fill a hit's `terms` of `Sum`, and add to `turn`."""
    row = traffic.lists.rows[hits.entries[at]]
    slack, whiten = traffic.draws[row * Draw.WIDTH + Draw.SLACK], read3x3(traffic.draws, row * Draw.WIDTH + Draw.WHITEN)
    met = meet(traffic.draws, row, ray)
    u, v, w, inverse, peak, t = met
    passes = hits.passes[at]
    alpha = 1 - passes
    weight = hits.lights[at] * alpha
    by_log_alpha = qd.select(alpha < Limit.ALPHA - 1e-6, hits.worths[at] - hits.behinds[at] * alpha / passes, 0.0)
    e = [-1 * t * u, -1 * t * v, (u * u + v * v) * inverse - (t - peak) * w * (1 / slack)]
    push = [-1 * by_log_alpha * e[c] for c in qd.static(range(3))]
    stretch = [-0.5 * push[c] for c in qd.static(range(3))]
    swing = [-1 * t * push[c] for c in qd.static(range(3))]
    for axis in qd.static(range(2)):
        to_pixels = read3(traffic.pulls, row * Pull.WIDTH + Pull.MAP + 3 * axis)
        terms[Sum.PULL + axis] = magnitude(dot(push, to_pixels))
    _add_outer(terms, stretch, e, True)

    if qd.static(len(slope) == Out.WIDTH):
        nx, ny, nz, shrink, h0, h1, h2 = facing(traffic.draws, row, met)
        normal, h = [nx, ny, nz], [h0, h1, h2]
        # The peak moves by Aᵀh with the centre, unless it is clamped.
        stops = (hits.peaks[at] == stop) & (passes < 1) & (hits.lights[at] > 0.4999)
        past = hits.peaks[at] - ray[Ray.MARK]
        by_moments = weight * (slope[Out.MOMENTS] + 2 * past * slope[Out.MOMENTS + 1])
        by_peak = qd.select(stops, slope[Out.DEPTH], 0.0) + by_moments
        by_peak = qd.select(t == peak, by_peak * traffic.draws[row * Draw.WIDTH + Draw.RANGE], 0.0)
        # The normal turns with Σ⁻¹d.
        by_normal = [slope[Out.NORMAL + c] for c in qd.static(range(3))]
        along = dot(by_normal, normal)
        sideways = [(by_normal[c] - normal[c] * along) * weight * shrink for c in qd.static(range(3))]
        j0, j1, j2 = times(whiten, sideways)
        tilt = [j0 + by_peak * e[0], j1 + by_peak * e[1], j2 * (1 / slack) + by_peak * e[2]]
        minus_h = [-1 * h[c] for c in qd.static(range(3))]
        _add_outer(terms, tilt, minus_h, False)
        for c in qd.static(range(3)):
            push[c] += by_peak * h[c]
            swing[c] += tilt[c] * slack * inverse - by_peak * peak * h[c]

    for c in qd.static(range(3)):
        terms[Sum.POSITION + c], terms[Sum.COLOUR + c] = push[c], weight * slope[Out.COLOUR + c]
    terms[Sum.LOG_OPACITY], terms[Sum.WEIGHT] = by_log_alpha, weight
    if to_rays:
        back = whiten.transpose()
        swung = times(back, swing)
        for c in qd.static(range(3)):
            turn[c] += swung[c]


@qd.func
def _count(past: Value, margin: Value, terms: Static) -> None:
    """In place of the pulls, a hit's weight if it is before the mark's margin, and if it is within it."""
    terms[Sum.PULL] = qd.select(past + margin < 0, terms[Sum.WEIGHT], 0.0)
    terms[Sum.PULL + 1] = qd.select(magnitude(past) <= margin, terms[Sum.WEIGHT], 0.0)


@qd.func
def _add_outer(terms: Static, a: Static, b: Static, parallel: Static) -> None:
    """Add the symmetric part of a·bᵀ to the covariance's terms."""
    for k, i, j in qd.static(((0, 0, 0), (1, 0, 1), (2, 0, 2), (3, 1, 1), (4, 1, 2), (5, 2, 2))):
        terms[Sum.COVARIANCE + k] += a[i] * b[j] if qd.static(parallel or i == j) else 0.5 * (a[i] * b[j] + a[j] * b[i])
