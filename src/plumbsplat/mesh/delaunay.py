"""Delaunay tetrahedra of many sites, found in blocks to bound Qhull's memory and to use every core.

The result is exactly that of one triangulation, less the tetrahedra with an edge longer than its ends' reaches.
A tetrahedron belongs to the block that holds its vertex of least reach. Its other vertices are then within twice
their own reach of that block, so the block knows them. A block may also find tetrahedra that sites it does not know
would have broken up; those are told by a site inside their sphere.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial import Delaunay, KDTree

EDGES = np.array(list(itertools.combinations(range(4), 2)))


def crossing_tetrahedra(
    points: np.ndarray,
    reaches: np.ndarray,
    empty: np.ndarray,
    *,
    threads: int,
    own: np.ndarray | bool = True,
    block_size: int = 60_000,
) -> np.ndarray:
    """(T, 4): the tetrahedra that have both empty and solid vertices, each with a positive volume.

    Only those are given that belong to a site marked `own` (N,).
    """
    points = points.astype(np.float64)
    tree = KDTree(points, balanced_tree=False)

    def triangulate(core: np.ndarray) -> np.ndarray:
        low, high = points[core].min(axis=0), points[core].max(axis=0)
        known = np.flatnonzero((np.maximum(low - points, points - high) <= 2 * reaches[:, None]).all(axis=1))
        if len(known) < 5:
            return np.zeros((0, 4), int)
        tetrahedra = known[Delaunay(points[known] - (low + high) / 2).simplices]
        tetrahedra = np.sort(tetrahedra[empty[tetrahedra].sum(axis=1) % 4 != 0], axis=1)
        owners = np.take_along_axis(tetrahedra, reaches[tetrahedra].argmin(axis=1)[:, None], axis=1)[:, 0]
        tetrahedra = tetrahedra[np.isin(owners, core)]
        for a, b in EDGES:
            first, second = tetrahedra[:, a], tetrahedra[:, b]
            tetrahedra = tetrahedra[
                np.linalg.norm(points[first] - points[second], axis=1) <= reaches[first] + reaches[second]
            ]

        volumes, centres, radii = _spheres(points[tetrahedra])
        sound = volumes != 0
        doubted = sound & (np.maximum(low - centres, centres - high).max(axis=1) > -radii)
        sound[doubted] = tree.query(centres[doubted])[0] > radii[doubted] * (1 - 1e-9)
        return np.where(volumes[:, None] > 0, tetrahedra, tetrahedra[:, [1, 0, 2, 3]])[sound]

    members = np.flatnonzero(np.broadcast_to(own, len(points)))
    blocks = _blocks(points, members, block_size) if len(members) else []
    with ThreadPoolExecutor(min(threads, 16)) as pool:
        return np.concatenate([np.zeros((0, 4), int), *pool.map(triangulate, blocks)])


def _blocks(points: np.ndarray, members: np.ndarray, size: int) -> list[np.ndarray]:
    if len(members) <= size:
        return [members]
    along = points[members, np.argmax(np.ptp(np.quantile(points[members], [0.1, 0.9], axis=0), axis=0))]
    halves = np.array_split(members[np.argsort(along)], 2)
    return [block for half in halves for block in _blocks(points, half, size)]


def _spheres(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Six times the signed volumes of tetrahedra (T, 4, 3), and the centres and radii of their spheres."""
    a, b, c = (corners[:, k] - corners[:, 0] for k in (1, 2, 3))
    volumes = np.vecdot(a, np.cross(b, c))
    offsets = sum(np.vecdot(x, x)[:, None] * np.cross(y, z) for x, y, z in ((a, b, c), (b, c, a), (c, a, b)))
    offsets = offsets / (2 * np.where(volumes == 0, 1, volumes)[:, None])
    return volumes, corners[:, 0] + offsets, np.linalg.norm(offsets, axis=1)
