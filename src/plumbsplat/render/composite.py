"""The forward pass: what each ray's hits add up to. Threads share the work as `hits` describes."""

from dataclasses import dataclass

import quadrants as qd

from plumbsplat.device import Floats, Lanes
from plumbsplat.device.simd import Static, Value, claim, filled, highest, job_block, pieces, set_bit, store
from plumbsplat.render.admit import Entries, Lists
from plumbsplat.render.hits import Hits, facing, find_lights, gather, load_rays, meet, stopping_peak
from plumbsplat.render.layout import Draw, Limit, Out, Ray
from plumbsplat.render.tree import Tree


@dataclass
class Traffic:
    """A bundle, and the Gaussians admitted to it."""

    rays: Lanes
    tree: Tree
    draws: Floats
    pulls: Floats
    entries: Entries
    lists: Lists


@qd.func
def locate(traffic: Traffic, hits: Hits, tile: Value, piece: Value, slot: Value) -> Value:
    """A piece's packet and its part of it, the packet's bit in the tile, and its base in the working memory."""
    step = pieces(traffic.rays)
    packet, part = piece // step, piece % step
    return packet, part, 1 << (packet - traffic.tree.first[tile]), slot * hits.capacity * step + part


@qd.kernel(fastcache=True)
def composite(traffic: Traffic, hits: Hits, out: Lanes, first: qd.i32, end: qd.i32, geometry: Static) -> None:
    """Colour and opacity, and with `geometry` the rest of `Out`."""
    qd.loop_config(block_dim=job_block())
    for job in range(first, end):
        tile, first_piece, end_piece, slot = claim(job, first, traffic.tree.first, traffic.tree.tile_of, out)
        for piece in range(first_piece, end_piece):
            packet, part, bit, base = locate(traffic, hits, tile, piece, slot)
            ray, where = load_rays(traffic.rays, packet, part), [tile, bit, base]
            count, light = gather(traffic.lists, traffic.lists.masks, traffic.draws, hits, where, ray, True)
            find_lights(hits, base, count)
            sums = [filled(out, 0.0) for _ in qd.static(range(Out.WIDTH if qd.static(geometry) else Out.DEPTH))]
            for k in range(count):
                at = base + k * pieces(out)
                row = traffic.lists.rows[hits.entries[at]]
                weight = hits.lights[at] * (1 - hits.passes[at])
                set_bit(traffic.lists.shown, hits.entries[at], bit, highest(weight) > 0.5 * hits.darkest)
                for c in qd.static(range(3)):
                    sums[Out.COLOUR + c] += weight * traffic.draws[row * Draw.WIDTH + Draw.COLOUR + c]
                if qd.static(geometry):
                    met = meet(traffic.draws, row, ray)
                    normal = facing(traffic.draws, row, met)
                    past = qd.min(hits.peaks[at], ray[Ray.FAR]) - ray[Ray.MARK]
                    for c in qd.static(range(3)):
                        sums[Out.NORMAL + c] += weight * normal[c]
                    sums[Out.LIGHT] += qd.select(past + ray[Ray.MARGIN] < 0, weight, 0.0)
                    sums[Out.MOMENTS] += weight * past
                    sums[Out.MOMENTS + 1] += weight * past * past
            sums[Out.OPACITY] = 1 - light
            if qd.static(geometry):
                stop = stopping_peak(hits, base, count)
                sums[Out.DEPTH] = qd.select(stop < Limit.FAR, qd.min(stop, ray[Ray.FAR]), stop)
                sums[Out.LIGHT] = 1 - sums[Out.LIGHT]
            for c in qd.static(range(len(sums))):
                store(out, packet * Out.WIDTH + c, part, sums[c])


@qd.kernel(fastcache=True)
def transmit(traffic: Traffic, hits: Hits, out: Lanes, first: qd.i32, end: qd.i32) -> None:
    """The light at each ray's far end, or some value below `hits.darkest`. A product needs no order."""
    qd.loop_config(block_dim=job_block())
    for job in range(first, end):
        tile, first_piece, end_piece, slot = claim(job, first, traffic.tree.first, traffic.tree.tile_of, out)
        for piece in range(first_piece, end_piece):
            packet, part, bit, base = locate(traffic, hits, tile, piece, slot)
            ray, where = load_rays(traffic.rays, packet, part), [tile, bit, base]
            _, light = gather(traffic.lists, traffic.lists.masks, traffic.draws, hits, where, ray, False)
            store(out, packet, part, light)
