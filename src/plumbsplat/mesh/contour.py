"""The surface between an octree's solid and empty leaves, by marching cubes on its dual grid.

A cell of that grid joins the centres of the eight leaves round a corner, of which some may be the same leaf. Cells
share their faces whatever the leaves' sizes, so the surface has no cracks.
"""

import itertools
from collections.abc import Iterator
from functools import cache

import numpy as np

from plumbsplat.mesh.octree import AXIS_BITS, Octree, distinct, stepped
from plumbsplat.mesh.parallel import in_parallel

_Edge = tuple[int, int]
"""A cell's solid corner and an empty one beside it. Bit k of a corner's number is its place along axis k."""


def contour(tree: Octree, empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each vertex's solid and empty leaf (V, 2), and faces (F, 3), anticlockwise as seen from the empty side."""
    around = [_crossed_corners(tree, empty)]
    for axis in range(3):
        around = [stepped(codes, axis, 0, back=True) for codes in around] + around
    cells = np.column_stack(in_parallel(tree.find, around))
    table, counts = _triangle_table()
    cases = np.packbits(empty[cells], axis=1, bitorder="little")[:, 0]
    cell_of, nth = np.nonzero(np.arange(table.shape[1]) < counts[cases, None])
    ends = cells.ravel()[8 * cell_of[:, None, None] + table[cases[cell_of], nth]]
    keys = ends[..., 0] * len(empty) + ends[..., 1]
    keys, faces = np.unique(keys[(keys != keys[:, [1, 2, 0]]).all(axis=1)], return_inverse=True)
    return np.column_stack(np.divmod(keys, len(empty))), faces.reshape(-1, 3)


def _crossed_corners(tree: Octree, empty: np.ndarray) -> np.ndarray:
    """Give the codes of the corners of each face between a solid and an empty leaf, apart from the cube's own."""
    levels = tree.levels

    def corners(direction: tuple[int, bool]) -> np.ndarray:
        axis, back = direction
        beside = stepped(tree.codes, axis, levels, back=back)
        other = tree.find(beside)
        crossed = np.flatnonzero(empty != empty[other])
        crossed = crossed[levels[other[crossed]] >= levels[crossed] + back]  # the smaller leaf has the face
        face = [(tree.codes if back else beside)[crossed]]
        for across in {0, 1, 2} - {axis}:
            face += [stepped(codes, across, levels[crossed]) for codes in face]
        return np.concatenate(face)

    codes = distinct(np.concatenate(in_parallel(corners, itertools.product(range(3), (False, True)))))
    return codes[(codes[:, None] & AXIS_BITS).all(axis=1)]


@cache
def _triangle_table() -> tuple[np.ndarray, np.ndarray]:
    """By a bit for each empty corner of a cell: its triangles (256, 5, 3, 2) as edges, and how many there are."""
    table, counts = np.zeros((256, 5, 3, 2), np.int8), np.zeros(256, int)
    for case in range(1, 255):
        triangles = [triangle for loop in _loops(case) for triangle in _fan(loop)]
        table[case, : len(triangles)], counts[case] = triangles, len(triangles)
    return table, counts


def _loops(case: int) -> Iterator[list[_Edge]]:
    """Follow the surface round a cell's faces. Solid corners across a face are joined, which keeps thin parts whole."""
    following = {}
    for axis, side in itertools.product(range(3), (0, 1)):
        u, v = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
        ring = [side << axis | corner for corner in ((0, u, u | v, v) if side else (0, v, u | v, u))] * 2
        for start in range(4):
            if not case >> ring[start] & 1 and case >> ring[start + 1] & 1:
                end = next(k for k in range(start + 2, 8) if not case >> ring[k] & 1)
                following[ring[end], ring[end - 1]] = ring[start], ring[start + 1]
    while following:
        loop = [next(iter(following))]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _fan(loop: list[_Edge]) -> list[tuple[_Edge, _Edge, _Edge]]:
    """Cut a loop into triangles, with no diagonal in a face of the cell, where the next cell might have it too."""

    def diagonals_in_faces(turned: list[_Edge]) -> int:
        (a, b), others = turned[0], turned[2:-1]
        return sum((a ^ b) | (a ^ c) | (a ^ d) != 7 for c, d in others)

    best = min((loop[k:] + loop[:k] for k in range(len(loop))), key=diagonals_in_faces)
    return [(best[0], *pair) for pair in itertools.pairwise(best[1:])]
