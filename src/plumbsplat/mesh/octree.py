"""An octree that fills a cube, stored as the rising Morton codes of its leaves' lowest corners.

So the leaf that holds a point is found by bisection, and the union of two trees' codes is the tree that has the
splits of both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

DEPTH = 20
"""A leaf of level k is 2^k units wide, and the cube is of this level."""
AXIS_BITS = np.array([sum(1 << 3 * bit + axis for bit in range(DEPTH)) for axis in range(3)])
"""The bits of a code that hold x, y and z."""
_HALF = DEPTH // 2
_SPREAD = np.sum([(np.arange(1 << _HALF) >> bit & 1) << 3 * bit for bit in range(_HALF)], axis=0)
_GATHERED = np.sum([(np.arange(1 << 15) >> 3 * bit & 1) << bit for bit in range(5)], axis=0).astype(np.int32)


@dataclass(frozen=True)
class Cube:
    """The space that a tree fills: `half_width` to each side of `centre` (3,)."""

    centre: np.ndarray
    half_width: float

    @property
    def unit(self) -> float:
        """The width of the smallest leaf that there can be."""
        return self.half_width / (1 << DEPTH - 1)

    def holds(self, points: np.ndarray) -> np.ndarray:
        x, y, z = (np.abs(points[:, axis] - self.centre[axis]) for axis in range(3))
        return np.maximum(np.maximum(x, y), z) < self.half_width - self.unit

    def encode(self, points: np.ndarray) -> np.ndarray:
        """Give the codes (N,) of points (N, 3) that it holds."""
        codes = np.zeros(len(points), np.int64)
        for axis in range(3):
            place = ((points[:, axis] - (self.centre[axis] - self.half_width)) / self.unit).astype(np.int64)
            codes |= (_SPREAD[place & (1 << _HALF) - 1] | _SPREAD[place >> _HALF] << 3 * _HALF) << axis
        return codes

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Give the lowest corners (N, 3) of the nodes with these codes (N,)."""
        places = [
            sum(_GATHERED[codes >> 15 * part + axis & 0x7FFF] << 5 * part for part in range(DEPTH // 5))
            for axis in range(3)
        ]
        return np.column_stack(places) * self.unit + (self.centre - self.half_width)


@dataclass(frozen=True, eq=False)
class Octree:
    cube: Cube
    codes: np.ndarray

    @cached_property
    def levels(self) -> np.ndarray:
        """(N,)."""
        return np.bitwise_count(np.diff(self.codes, append=1 << 3 * DEPTH) - 1).astype(np.int64) // 3

    @cached_property
    def widths(self) -> np.ndarray:
        """(N,) float32."""
        return np.ldexp(np.float32(self.cube.unit), self.levels)

    @cached_property
    def centres(self) -> np.ndarray:
        """(N, 3) float32."""
        return (self.cube.decode(self.codes) + self.widths[:, None] / 2).astype(np.float32)

    def find(self, codes: np.ndarray) -> np.ndarray:
        """Give the indices of the leaves that hold these codes."""
        return np.searchsorted(self.codes, codes, side="right") - 1

    def coarsened(self, width: float) -> "Octree":
        """Undo the splits of nodes that are narrower than this."""
        level = int(np.log2(np.clip(width / self.cube.unit, 2, 1 << DEPTH))) - 1
        return Octree(self.cube, self.codes[self.codes & (1 << 3 * level) - 1 == 0])

    def pruned(self, may_split: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "Octree":
        """Undo the splits that a function of nodes' centres (N, 3) and widths (N,) does not allow.

        If it allows a node's, it must allow its parent's.
        """
        codes = self.codes[1:]
        levels = np.bitwise_count(~codes & codes - 1).astype(np.int64) // 3 + 1  # of the node that each one splits
        widths = np.ldexp(self.cube.unit, levels)
        centres = self.cube.decode(codes >> 3 * levels << 3 * levels) + widths[:, None] / 2
        return Octree(self.cube, np.append(0, codes[may_split(centres, widths)]))


def stepped(codes: np.ndarray, axis: int, levels: np.ndarray | int, *, back: np.ndarray | bool = False) -> np.ndarray:
    """Move codes along an axis by the width of a node of these levels. They wrap round at the cube's faces."""
    bits, step = AXIS_BITS[axis], 1 << 3 * levels + axis
    moved = np.where(back, (codes & bits) - step, (codes | ~bits) + step)
    return moved & bits | codes & ~bits


def grow_octree(cube: Cube, codes: np.ndarray, widths: np.ndarray, *, fewest: int, share: float) -> Octree:
    """Make a tree that is fine round samples of a surface, which have `codes` (N,) and want leaves of `widths` (N,).

    A node is made, with its 26 neighbours, if at least `fewest` and that `share` of the samples in it want it or a
    smaller one. Leaves that touch then differ by one level at most.
    """
    wanted, in_order = np.log2(widths / cube.unit).round().clip(0, DEPTH - 2).astype(np.int8), np.sort(codes)
    nodes, split, counts = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
    leaves = [np.zeros(1, np.int64)]
    for level in range(DEPTH):
        new = codes[wanted == level]
        nodes, node_of = np.unique(np.append(nodes, new) >> 3 * level << 3 * level, return_inverse=True)
        counts = np.bincount(node_of, np.append(counts, np.ones(len(new)))).astype(float)
        totals = np.searchsorted(in_order, nodes + (1 << 3 * level)) - np.searchsorted(in_order, nodes)
        split = _parents_round(np.append(nodes[counts >= np.maximum(fewest, share * totals)], split), level)
        leaves.append((split[:, None] + (np.arange(1, 8) << 3 * level)).ravel())
    return Octree(cube, np.sort(np.concatenate(leaves)))


def _parents_round(nodes: np.ndarray, level: int) -> np.ndarray:
    """Give the parents of nodes of one level, and of their 26 neighbours."""
    for axis in range(3):
        bit = 1 << 3 * level + axis
        nodes = distinct(np.append(nodes, stepped(nodes, axis, level, back=nodes & bit == 0)) & ~bit)
    return nodes


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which for integers hashes, and is then many times slower than this."""
    values = np.sort(values)
    return values[np.diff(values, prepend=values[:1] - 1) != 0]
