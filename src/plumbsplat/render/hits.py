"""A packet's hits, in each ray's own exact order. Both the forward and the backward pass start here.

A thread owns a piece of a packet: 32 rays on a CPU, one on a GPU. It walks the tile's list and keeps a *hit* for
each Gaussian that any of its rays meets. Hits are then never moved. Instead each one asks of every other, for all
lanes at once, "are you in front of me on this ray?". That is exact, has no branch per ray, and leaves one Gaussian
in all lanes, which the backward pass needs to sum its gradient. Hits go in fours, and two fours whose distances do
not overlap need no comparing.
"""

from dataclasses import dataclass

import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes
from plumbsplat.device.simd import Static, Value, filled, greater, highest, hypot, lesser, load, pieces
from plumbsplat.render.admit import Lists
from plumbsplat.render.algebra import read3x3, times
from plumbsplat.render.layout import Draw, Limit, Ray, Size


@dataclass
class Hits:
    """Working memory, (slots, capacity, 32) each. Hit k of a piece lies at `base + k * pieces`."""

    entries: Ints
    peaks: Lanes
    """Distance along the ray, not cut off at its far end."""
    passes: Lanes
    """1 - α, and 1 for a ray that misses."""
    lights: Lanes
    """The light that reaches the hit."""
    worths: Lanes
    """Backward only: the hit's weight times the loss's gradient for that weight."""
    behinds: Lanes
    """Backward only: the sum of the worths behind the hit."""
    fours: Lanes
    """At the first hit of each four, their product or sum."""
    extents: Floats
    """At the first two hits of each four, their nearest and farthest peak."""
    overflowed: Ints
    """(1,): 1 if a piece had more hits than fit. The launch must then be repeated with more room."""
    capacity: qd.i32
    most: qd.i32
    """The hits after which no further batch is begun."""
    darkest: qd.f32
    """A ray ends where less light than this is left."""
    by_centre: qd.i32


@qd.func
def load_rays(rays: Lanes, packet: Value, part: Value) -> Value:
    """A list of lanes, indexed by `Ray`."""
    return [load(rays, packet * Ray.WIDTH + c, part) for c in qd.static(range(Ray.WIDTH))]


@qd.func
def meet(draws: Floats, row: Value, ray: Static) -> Value:
    """(u, v, w, 1 / (s·n + w²), the peak, the peak clamped to the ray), in units of the range: see `prepare`."""
    at = row * Draw.WIDTH
    whiten = read3x3(draws, at + Draw.WHITEN)
    u, v, w = times(whiten, ray)
    inverse = 1 / (draws[at + Draw.SLACK] * (u * u + v * v) + w * w)
    peak = w * inverse
    return u, v, w, inverse, peak, greater(lesser(peak, ray[Ray.FAR] * lesser(1 / draws[at + Draw.RANGE], 1e7)), 0.0)


@qd.func
def facing(draws: Floats, row: Value, met: Static) -> Value:
    """The unit normal -Σ⁻¹d / |Σ⁻¹d|, then -1 / |Aᵀh| and h, where Aᵀh = Σ⁻¹d / dᵀΣ⁻¹d."""
    at = row * Draw.WIDTH
    scaled = draws[at + Draw.SLACK] * met[3]
    h = [met[0] * scaled, met[1] * scaled, met[4]]
    back = read3x3(draws, at + Draw.WHITEN).transpose()
    x, y, z = times(back, h)
    shrink = -1 / hypot(hypot(x, y), z)
    return x * shrink, y * shrink, z * shrink, shrink, h[0], h[1], h[2]


@qd.func
def _falloff(distance2: Value) -> Value:
    """exp(-distance2 / 2) on [0, 9], to 1e-5."""
    x = 1 + distance2 * (
        -0.062498354 + distance2 * (1.9509890e-03 + distance2 * (-3.983348e-05 + distance2 * 4.99999e-07))
    )
    for _ in qd.static(range(3)):
        x = x * x
    return x


@qd.func
def _respond(draws: Floats, row: Value, ray: Static) -> Value:
    """α, which is 0 for a miss, and the distance to the peak."""
    at = row * Draw.WIDTH
    u, v, w, inverse, peak, clamped = meet(draws, row, ray)
    n = u * u + v * v
    distance2 = n * inverse + (n + w * w * (1 / draws[at + Draw.SLACK])) * (clamped - peak) * (clamped - peak)
    alpha = lesser(draws[at + Draw.OPACITY] * _falloff(lesser(distance2, 9.0)), Limit.ALPHA)
    return qd.select(distance2 < draws[at + Draw.REACH2], alpha, 0.0), greater(peak, 0.0) * draws[at + Draw.RANGE]


@qd.func
def gather(lists: Lists, masks: Ints, draws: Floats, hits: Hits, where: Static, ray: Static, keep: Static) -> Value:
    """Walk the list for `where` = (tile, the packet's bit, base). Gives the number of hits and the light left.

    Unless hits are to be kept, only the light is found, and only until it is below `darkest`.
    """
    tile, bit, base, step = where[0], where[1], where[2], pieces(hits.peaks)
    light, deepest, closed, count = filled(hits.peaks, 1.0), filled(hits.peaks, 0.0), ray[Ray.FAR], 0
    entry, end = lists.starts[tile * lists.bins_per_tile], lists.starts[(tile + 1) * lists.bins_per_tile]
    while entry < end:
        if lists.nears[entry] > highest(closed):
            break
        if count > hits.most:
            hits.overflowed[0], count = 1, 0
            break
        # Picking a batch first leaves both loops without a branch that depends on the data.
        first, picked = count, count
        while (entry < end) & (picked < first + Size.BATCH):
            hits.entries[base + picked * step] = entry
            picked, entry = picked + qd.select(masks[entry] & lists.masks[entry] & bit != 0, 1, 0), entry + 1
        for k in range(first, picked):
            candidate = hits.entries[base + k * step]
            alpha, peak = _respond(draws, lists.rows[candidate], ray)
            if hits.by_centre:
                peak = filled(hits.peaks, draws[lists.rows[candidate] * Draw.WIDTH + Draw.RANGE])
            alpha = qd.select(lesser(peak, greater(ray[Ray.FAR], 0.0)) <= closed, alpha, 0.0)
            light = light * (1 - alpha)
            if qd.static(keep):
                here = base + count * step
                hits.entries[here], hits.peaks[here], hits.passes[here] = candidate, peak, 1 - alpha
                count += qd.select(highest(alpha) > 0, 1, 0)
                deepest = qd.select((alpha > 0) & (peak > deepest), peak, deepest)
                # Once the hits so far leave a ray dark, nothing behind all of them can matter.
                closed = qd.select((light < hits.darkest) & (deepest < closed), deepest, closed)
        if qd.static(not keep):
            closed = qd.select(light < hits.darkest, -1.0, closed)
    return count, light


@qd.func
def find_lights(hits: Hits, base: Value, count: Value) -> None:
    """Fill `hits.lights`."""
    step = pieces(hits.peaks)
    for k in range(count, (count + 3) & -4):
        hits.passes[base + k * step], hits.worths[base + k * step] = filled(hits.peaks, 1.0), filled(hits.peaks, 0.0)
    for four in range((count + 3) >> 2):
        at = base + 4 * four * step
        nearest, farthest = filled(hits.peaks, Limit.FAR), filled(hits.peaks, -1.0)
        for k in qd.static(range(4)):
            is_hit, peak = hits.passes[at + k * step] < 1, hits.peaks[at + k * step]
            nearest = qd.select(is_hit & (peak < nearest), peak, nearest)
            farthest = qd.select(is_hit & (peak > farthest), peak, farthest)
        hits.extents[at], hits.extents[at + step] = -highest(-1 * nearest), highest(farthest)
    _fold(hits, base, count, hits.passes, hits.lights, True)


@qd.func
def find_behinds(hits: Hits, base: Value, count: Value) -> None:
    """Fill `hits.behinds` from `hits.worths`, after `find_lights`."""
    _fold(hits, base, count, hits.worths, hits.behinds, False)


@qd.func
def _fold(hits: Hits, base: Value, count: Value, values: Lanes, results: Lanes, in_front: Static) -> None:
    """For each hit, the product of the values in front of it, or else the sum of those behind it."""
    step, fours = pieces(values), (count + 3) >> 2
    neutral = filled(values, 1.0 if qd.static(in_front) else 0.0)
    for four in range(fours):
        whole = neutral
        for k in qd.static(range(4)):
            whole = _join(whole, values[base + (4 * four + k) * step], in_front)
        hits.fours[base + 4 * four * step] = whole
    for four in range(fours):
        at = base + 4 * four * step
        near, far = hits.extents[at], hits.extents[at + step]
        peaks = [hits.peaks[at + k * step] for k in qd.static(range(4))]
        folded, common = [neutral for _ in qd.static(range(4))], neutral
        _compare(hits, values, at, peaks, folded, 0, in_front)
        for side in qd.static((-1, 1)):
            for other in range(0 if qd.static(side < 0) else four + 1, four if qd.static(side < 0) else fours):
                there = base + 4 * other * step
                before, after = hits.extents[there + step] < near, hits.extents[there] > far
                if not (before | after):
                    _compare(hits, values, there, peaks, folded, side, in_front)
                elif before if qd.static(in_front) else after:
                    common = _join(common, hits.fours[there], in_front)
        for k in qd.static(range(4)):
            results[at + k * step] = _join(folded[k], common, in_front)


@qd.func
def _compare(
    hits: Hits, values: Lanes, at: Value, peaks: Static, folded: Static, side: Static, in_front: Static
) -> None:
    """Fold the four hits `at` into those of `peaks`. `side` is their place in the list, which breaks ties."""
    for j in qd.static(range(4)):
        peak, value = hits.peaks[at + j * pieces(values)], values[at + j * pieces(values)]
        for k in qd.static(range(4)):
            if qd.static(side != 0 or j != k):
                wins_ties = qd.static(side < 0 or (side == 0 and j < k))
                if qd.static(in_front):
                    counts = peak <= peaks[k] if qd.static(wins_ties) else peak < peaks[k]
                    folded[k] = qd.select(counts, folded[k] * value, folded[k])
                else:
                    counts = peak > peaks[k] if qd.static(wins_ties) else peak >= peaks[k]
                    folded[k] = qd.select(counts, folded[k] + value, folded[k])


@qd.func
def _join(a: Value, b: Value, multiply: Static) -> Value:
    return a * b if qd.static(multiply) else a + b


@qd.func
def stopping_peak(hits: Hits, base: Value, count: Value) -> Value:
    """The peak of the hit that takes each ray's light to a half or less, else `Limit.FAR`."""
    stop = filled(hits.peaks, Limit.FAR)
    for k in range(count):
        at = base + k * pieces(hits.peaks)
        stopped = (hits.passes[at] < 1) & (hits.lights[at] * hits.passes[at] <= 0.5)
        stop = qd.select(stopped, qd.min(stop, hits.peaks[at]), stop)
    return stop
