"""The tree of bounds over a bundle's rays, and the tests that prove a Gaussian misses a whole node.

32 rays make a packet, up to 32 packets a tile, 32 tiles a region and 32 regions a root. Tiles, regions and roots
are the *nodes*, numbered in that order. Each holds its children's bounds side by side, so one vector test covers
all of them. A bound holds for any set of rays; it is tight for neighbouring ones.
"""

from dataclasses import dataclass, replace

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, download, ints, lanes, upload
from plumbsplat.device.simd import (
    Static,
    Value,
    bits,
    filled,
    greater,
    highest,
    lesser,
    load,
    peek,
    pieces,
    poke,
    total,
)
from plumbsplat.render.algebra import across, dot, load3, read3, read3x3, times
from plumbsplat.render.layout import Bound, Limit, Ray, Size, Support


@dataclass
class Tree:
    bounds: Lanes
    """(nodes, Bound.WIDTH, 32)."""
    first: Ints
    """(nodes,): a tile's first packet, or another node's first child. One past the tiles is the packet count."""
    present: Ints
    """(nodes,): a bit for each child."""
    roots: Ints
    """(origins + 1,): each origin's first root."""
    tile_of: Ints
    """(packets,)."""
    spans: Ints
    """(children, 4): each packet's, tile's and region's parent, its place there, and its first and end packet."""
    tiles: qd.i32
    children: qd.i32


def grow_tree(rays: Lanes, tile_starts: np.ndarray, tile_regions: np.ndarray, tile_origins: np.ndarray) -> Tree:
    """Tile t holds packets `tile_starts[t]` to `tile_starts[t + 1]`.

    Consecutive tiles with the same origin and region label share a region, 32 at the most.
    """
    tiles, origins = len(tile_origins), tile_origins[-1] + 1
    region_starts = runs(tile_regions, tile_origins)
    region_origins = tile_origins[region_starts[:-1]]
    root_starts = runs(region_origins)
    regions = len(region_origins)
    # A spare node after the tiles closes the last tile's range of packets.
    first = np.concatenate([tile_starts, region_starts[:-1], tiles + 1 + root_starts[:-1]])
    counts = np.concatenate([np.diff(tile_starts), [0], np.diff(region_starts), np.diff(root_starts)])
    roots = tiles + 1 + regions + np.searchsorted(region_origins[root_starts[:-1]], np.arange(origins + 1))
    # Every packet, tile and region is some node's child, in this order, and covers a range of packets.
    edges = (np.arange(tile_starts[-1] + 1), tile_starts, tile_starts[region_starts])
    parents = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(parents)) - np.repeat(np.cumsum(counts) - counts, counts)
    spans = np.concatenate([np.column_stack([edge[:-1], edge[1:]]) for edge in edges])
    tree = Tree(
        bounds=lanes(len(first) * Bound.WIDTH * Size.PACKET),
        first=upload(first, ints),
        present=upload(((1 << counts) - 1).astype(np.uint32).view(np.int32), ints),
        roots=upload(roots, ints),
        tile_of=upload(np.repeat(np.arange(tiles), counts[:tiles]), ints),
        spans=upload(np.column_stack([parents, places, spans]), ints),
        tiles=tiles,
        children=len(parents),
    )
    bound(tree, rays)
    return tree


def pruned(tree: Tree, wanted: np.ndarray) -> Tree:
    """The same tree, but nothing is admitted to the packets that are not `wanted` (packets,)."""
    parents, places, firsts, ends = download(tree.spans, tree.children, 4).T.astype(np.int64)
    before = np.append(0, np.cumsum(wanted))
    present = np.bincount(parents, (before[ends] > before[firsts]) << places)
    return replace(tree, present=upload(present.astype(np.uint32).view(np.int32), ints))


def runs(*labels: np.ndarray, most: int = Size.PACKET) -> np.ndarray:
    """Starts, then the end, of the runs of at `most` so many items over which all labels stay the same."""
    count = len(labels[0])
    changes = np.flatnonzero(np.any([label[1:] != label[:-1] for label in labels], axis=0)) + 1
    starts, ends = np.append(0, changes), np.append(changes, count)
    parts = -(-(ends - starts) // most)
    within = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
    return np.append(np.repeat(starts, parts) + within * most, count)


@qd.kernel(fastcache=True)
def bound(tree: Tree, rays: Lanes) -> None:
    """A thread a child. Lanes without a ray repeat one that their packet has, so they need no care."""
    for child in range(tree.children):
        begin, end = tree.spans[4 * child + 2], tree.spans[4 * child + 3]
        axis = qd.Vector([0.0, 0.0, 1e-9])
        for packet in range(begin, end):
            for part in range(pieces(rays)):
                d = load3(rays, packet * Ray.WIDTH, part)
                axis += qd.Vector([total(d[0]), total(d[1]), total(d[2])])
        axis = axis.normalized()
        right, down = _sides(rays, begin, axis)
        extents = [filled(rays, -Limit.FAR) for _ in qd.static(range(5))]
        for packet in range(begin, end):
            for part in range(pieces(rays)):
                d = load3(rays, packet * Ray.WIDTH, part)
                ahead = dot(d, axis)
                x, y = dot(d, right) / qd.max(ahead, 0.1), dot(d, down) / qd.max(ahead, 0.1)
                values = [x, -1 * x, y, -1 * y, -1 * ahead]
                for k in qd.static(range(5)):
                    extents[k] = qd.max(extents[k], values[k])
        cos = -highest(extents[4]) - 1e-6
        at = tree.spans[4 * child] * Bound.WIDTH * Size.PACKET + tree.spans[4 * child + 1]
        outwards = [right, -1 * right, down, -1 * down]
        for c in qd.static(range(3)):
            poke(tree.bounds, at + (Bound.AXIS + c) * Size.PACKET, axis[c])
        for k in qd.static(range(4)):
            # Planes bound only rays well within a hemisphere; a zero normal rejects nothing.
            inward = qd.select(cos > 0.1, 1.0, 0.0) * (
                (highest(extents[k]) + 4e-6 / (cos * cos + 1e-3)) * axis - outwards[k]
            )
            for c in qd.static(range(3)):
                poke(tree.bounds, at + (Bound.PLANES + 3 * k + c) * Size.PACKET, inward[c])
        # A cone wider than a hemisphere gets values that pass every test.
        poke(tree.bounds, at + Bound.COS * Size.PACKET, qd.select(cos > 0, cos, -2.0))
        poke(tree.bounds, at + Bound.SIN * Size.PACKET, qd.select(cos > 0, qd.sqrt(qd.max(1 - cos * cos, 0.0)), 4.0))


@qd.func
def _sides(rays: Lanes, packet: Value, axis: Value) -> Value:
    """Directions across the axis, the first along the packet's first eight rays: in an image, along a row."""
    at = packet * Ray.WIDTH * Size.PACKET
    along = qd.Vector(
        [peek(rays, at + c * Size.PACKET + 7) - peek(rays, at + c * Size.PACKET) for c in qd.static(range(3))]
    )
    first, second = across(axis)
    a, b = along.dot(first) + 1e-12, along.dot(second)
    right = (a * first + b * second) / qd.sqrt(qd.max(a * a + b * b, 1e-30))
    return right, axis.cross(right)


@qd.func
def cone_of_sphere(sin: Value) -> Value:
    """Cosine and sine of the cone round a sphere whose radius over range is `sin`; it passes all if we are inside."""
    return qd.select(sin < 0.999, qd.sqrt(qd.max(1 - sin * sin, 0.0)), -2.0), qd.select(sin < 0.999, sin, 2.0)


@qd.func
def read_support(supports: Floats, row: Value, slack: Value) -> Value:
    """A prepared Gaussian's support, for `children_reached`. With a `slack` of 1 it passes whatever it does with 0,
    however the two tests are rounded."""
    at = row * Support.WIDTH
    spread = read3x3(supports, at + Support.SPREAD) * (1 + 1e-3 * slack)
    return (
        read3(supports, at + Support.AXIS),
        supports[at + Support.COS],
        supports[at + Support.SIN],
        spread,
        1e-6 * slack,
    )


@qd.func
def children_reached(tree: Tree, node: Value, support: Static) -> Value:
    """A bit for each child, unless its cone misses the support's, or one of its planes cuts the support off.

    The support is (axis, cos, sin, spread, tolerance): the ellipsoid axis + spreadᵀ·(unit ball), in that cone.
    """
    axis, cos, sin, spread, tolerance = support
    block, mask = node * Bound.WIDTH, 0
    for part in range(pieces(tree.bounds)):
        axes = load3(tree.bounds, block + Bound.AXIS, part)
        widest = cos * load(tree.bounds, block + Bound.COS, part) - sin * load(tree.bounds, block + Bound.SIN, part)
        gap = widest - dot(axes, axis) - (1e-6 + tolerance)
        for k in qd.static(range(4)):
            inward = load3(tree.bounds, block + Bound.PLANES + 3 * k, part)
            outside, reach = lesser(dot(inward, axis) + tolerance, 0.0), times(spread, inward)
            gap = greater(gap, outside * outside - dot(reach, reach))
        mask |= bits(gap <= 0) << part
    return mask & tree.present[node]


@qd.func
def is_reached(tree: Tree, origin: Value, support: Static) -> Value:
    """Non-zero unless the support misses every packet of an origin."""
    packets = 0
    for root in range(tree.roots[origin], tree.roots[origin + 1]):
        regions = children_reached(tree, root, support)
        while (regions != 0) & (packets == 0):
            region = tree.first[root] + qd.math.ffs(regions) - 1
            tiles, regions = children_reached(tree, region, support), regions & (regions - 1)
            while (tiles != 0) & (packets == 0):
                packets = children_reached(tree, tree.first[region] + qd.math.ffs(tiles) - 1, support)
                tiles &= tiles - 1
    return packets
