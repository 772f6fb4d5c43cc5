"""Each tile's list of the Gaussians that its rays may reach, nearest first. A thread a Gaussian, then an entry.

A Gaussian is listed unless a test proves that it is missed, and an entry has a bit for each packet of the tile.
Entries are scattered into bins of tile and distance, then ranked within their bin. That sort needs nothing from
the device but atomics, and its result does not depend on their order.
"""

from dataclasses import dataclass

import quadrants as qd

from plumbsplat.device import Floats, Ints
from plumbsplat.device.scan import scan
from plumbsplat.device.simd import Static, Value
from plumbsplat.render.layout import Draw, Size, Support
from plumbsplat.render.prepare import Prepared, Sight
from plumbsplat.render.tree import Tree, children_reached, read_support


@dataclass
class Entries:
    """Pairs of a prepared row and a tile, in the order of rows."""

    starts: Ints
    """(rows + 1,): each row's first entry."""
    few: Ints
    """(rows, Size.FEW): each row's first tiles. Most have no more, and so need only one walk down the tree."""
    rows: Ints
    bins: Ints
    masks: Ints
    places: Ints
    """Where it is in the lists, or -1 if it reaches none of the tile's packets."""
    count: qd.i32


@dataclass
class Lists:
    """The tiles' entries, end to end."""

    starts: Ints
    """(tiles × bins_per_tile + 1,): each bin's first place."""
    rows: Ints
    masks: Ints
    shown: Ints
    """A bit for at least each packet that it added anything to, once they are composited."""
    nears: Floats
    """No hit on this Gaussian is nearer."""
    bins_per_tile: qd.i32


@qd.func
def _visit_tiles(tree: Tree, sight: Sight, prepared: Prepared, entries: Entries, row: Value, write: Static) -> Value:
    """Count a row's tiles, generously; or with `write`, enter them in `entries.bins`. The two may round apart."""
    count = 0
    if prepared.supports[row * Support.WIDTH + Support.NEAR] >= 0:
        origin = prepared.pairs[row // Size.CLUSTER] // sight.clusters
        support = read_support(prepared.supports, row, 0.0 if qd.static(write) else 1.0)
        for root in range(tree.roots[origin], tree.roots[origin + 1]):
            regions = children_reached(tree, root, support)
            while regions != 0:
                region = tree.first[root] + qd.math.ffs(regions) - 1
                regions &= regions - 1
                tiles = children_reached(tree, region, support)
                while tiles != 0:
                    tile = tree.first[region] + qd.math.ffs(tiles) - 1
                    if qd.static(write):
                        entries.bins[entries.starts[row] + count] = tile
                    else:
                        entries.few[row * Size.FEW + qd.min(count, Size.FEW - 1)] = tile
                    tiles, count = tiles & (tiles - 1), count + 1
    return count


@qd.kernel(fastcache=True)
def count_entries(tree: Tree, sight: Sight, prepared: Prepared, entries: Entries, totals: Ints) -> None:
    """Fill `entries.starts` and `entries.few` alone, and put the number of entries in `totals[0]`."""
    qd.loop_config(block_dim=256)
    for row in range(prepared.rows):
        entries.starts[row] = _visit_tiles(tree, sight, prepared, entries, row, False)
    scan(entries.starts, prepared.rows)
    totals[0] = entries.starts[prepared.rows]


@qd.kernel(fastcache=True)
def admit(tree: Tree, sight: Sight, prepared: Prepared, entries: Entries, lists: Lists) -> None:
    """Fill the entries, with their places counted within their bins, and count the bins."""
    qd.loop_config(block_dim=256)
    for target in range(tree.tiles * lists.bins_per_tile):
        lists.starts[target] = 0
    qd.loop_config(block_dim=256)
    for row in range(prepared.rows):
        first, count = entries.starts[row], entries.starts[row + 1] - entries.starts[row]
        for k in range(count):
            tile = qd.select(count <= Size.FEW, entries.few[row * Size.FEW + qd.min(k, Size.FEW - 1)], -1)
            entries.rows[first + k], entries.bins[first + k] = row, tile
        if count > Size.FEW:
            _visit_tiles(tree, sight, prepared, entries, row, True)
    # Bins are finest near a typical distance, which matters only for speed.
    logs, samples = 0.0, qd.min(entries.count, 64)
    qd.loop_config(serialize=True)
    for k in range(samples):
        row = entries.rows[k * qd.max(entries.count >> 6, 1)]
        logs += qd.log(prepared.draws[row * Draw.WIDTH + Draw.RANGE])
    typical = qd.exp(logs / qd.max(samples, 1))
    qd.loop_config(block_dim=256)
    for entry in range(entries.count):
        row, tile, mask = entries.rows[entry], entries.bins[entry], 0
        if tile >= 0:
            support = read_support(prepared.supports, row, 0.0)
            mask = children_reached(tree, tile, support)
        near = prepared.supports[row * Support.WIDTH + Support.NEAR]
        depth = qd.i32(lists.bins_per_tile * (1 - typical / (near + typical)))
        target = tile * lists.bins_per_tile + qd.max(qd.min(depth, lists.bins_per_tile - 1), 0)
        entries.masks[entry], entries.bins[entry], entries.places[entry] = mask, target, -1
        if mask != 0:
            entries.places[entry] = qd.atomic_add(lists.starts[target], 1)


@qd.kernel(fastcache=True)
def sort_entries(tree: Tree, prepared: Prepared, entries: Entries, lists: Lists, binned: Ints, nears: Floats) -> None:
    """An entry's place is the count of those in its bin that are nearer, or as near and of a lower row."""
    scan(lists.starts, tree.tiles * lists.bins_per_tile)
    qd.loop_config(block_dim=256)
    for entry in range(entries.count):
        if entries.places[entry] >= 0:
            at = lists.starts[entries.bins[entry]] + entries.places[entry]
            binned[at], nears[at] = entry, prepared.supports[entries.rows[entry] * Support.WIDTH + Support.NEAR]
    qd.loop_config(block_dim=256)
    for at in range(lists.starts[tree.tiles * lists.bins_per_tile]):
        entry, near = binned[at], nears[at]
        target = entries.bins[entry]
        place = lists.starts[target]
        for other in range(lists.starts[target], lists.starts[target + 1]):
            place += qd.select((nears[other] < near) | ((nears[other] == near) & (binned[other] < entry)), 1, 0)
        lists.rows[place], lists.masks[place], lists.nears[place] = entries.rows[entry], entries.masks[entry], near
        entries.places[entry], lists.shown[place] = place, 0
