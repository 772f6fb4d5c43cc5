"""The plane of the measured surface at each point, fitted at the smallest scale that shows one."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar.cells import Cells, on_ladder
from plumbsplat.lidar.scans import lengths

NEIGHBOURS = 16  # cells in a patch
CANDIDATES = 5  # patches that a point chooses among; by a corner, some of them lie wholly on its own side
SCALES = 5  # each twice the one before
FLAT = 1.0  # the most that a flat patch is thick, in units of the noise
REACH = 3.0  # the farthest that a point lies from its plane, in units of the noise


@dataclass(frozen=True, eq=False)
class Planes:
    """The surface at N points."""

    normals: np.ndarray  # (N, 3) unit, of either sign
    heights: np.ndarray  # (N,) of the point above its plane, along the normal
    flat: np.ndarray  # (N,) whether the plane fits the point and its neighbours to within the noise
    gaps: np.ndarray  # (N,) between scan lines where those lie far apart, else 0


@dataclass(frozen=True, eq=False)
class _Patches:
    centres: np.ndarray  # (P, 3)
    normals: np.ndarray  # (P, 3)
    thickness: np.ndarray  # (P,) standard deviation along the normal
    broad: np.ndarray  # (P,) whether it spreads in two directions, as one scan line does not
    gaps: np.ndarray  # (P,)


def fit_planes(cells: Cells, *, noise: float) -> Planes:
    """Fit a plane for each cell. Where no scale shows one, as along a wire, it faces the sensor and is not flat."""
    count = len(cells)
    back = np.where(lengths(cells.to_sensor)[:, None] > 1e-6, cells.to_sensor, (0, 0, 1))
    planes = Planes(back / lengths(back)[:, None], np.zeros(count), np.zeros(count, bool), np.zeros(count))
    pending = np.arange(count)
    coarse, _ = cells.merged(on_ladder(np.maximum(cells.sizes, 3 * noise)))  # smaller cells would slice the noise
    for _ in range(SCALES):
        if len(coarse) < NEIGHBOURS or not len(pending):
            break
        tree = KDTree(coarse.points, balanced_tree=False, compact_nodes=False)
        near = tree.query(cells.points[pending], CANDIDATES, workers=-1)[1]
        needed = np.bincount(near.ravel(), minlength=len(coarse)) > 0
        patches = _fit_patches(coarse, tree, np.flatnonzero(needed), noise)
        pending = _adopt(planes, pending, cells.points[pending], patches, (np.cumsum(needed) - 1)[near], noise)
        coarse, _ = coarse.merged(2 * coarse.sizes)
    return planes


def _fit_patches(cells: Cells, tree: KDTree, around: np.ndarray, noise: float) -> _Patches:
    """Planes through the neighbours of some cells, each weighed by its returns."""
    members = tree.query(cells.points[around], NEIGHBOURS, workers=-1)[1]
    offsets = cells.points.take(members, axis=0) - cells.points[around, None]
    weights = cells.counts[members]
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights[:, None] @ offsets
    variances, axes = np.linalg.eigh((offsets.mT * weights[:, None]) @ offsets - means.mT @ means)
    thickness, width, length = np.sqrt(np.maximum(variances, 0)).T
    broad = (width > 0.3 * length) & (width > 1.5 * noise)
    gaps = _gaps(offsets @ axes[:, :, 1:], cells.sizes[around])
    return _Patches(cells.points[around] + means[:, 0], axes[:, :, 0], thickness, broad, gaps)


def _gaps(offsets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The distance to the next scan line, from neighbours' places in the plane (P, K, 2); 0 if under two cells.

    Of four headings, 45° apart, a point's own line fills at most two. The third nearest therefore leads across.
    """
    distances = lengths(offsets)
    headings = np.floor(np.arctan2(offsets[..., 1], offsets[..., 0]) * (4 / np.pi)).astype(int) % 4
    apart = distances > 0.5 * sizes[:, None]
    farthest = distances.max(axis=1, keepdims=True)
    nearest = [np.where(apart & (headings == heading), distances, farthest).min(axis=1) for heading in range(4)]
    gaps = np.sort(nearest, axis=0)[2]
    return np.where(gaps > 2 * sizes, gaps, 0)


def _adopt(
    planes: Planes, indices: np.ndarray, points: np.ndarray, patches: _Patches, near: np.ndarray, noise: float
) -> np.ndarray:
    """Give each point the best of its `near` patches (N, C), and return the indices of those that have no broad one."""
    offsets = points[:, None] - patches.centres.take(near, axis=0)
    heights = np.einsum("nci,nci->nc", offsets, patches.normals.take(near, axis=0))
    misfit = np.where(patches.broad[near], patches.thickness[near] ** 2 + (heights / REACH) ** 2, np.inf)
    found = np.flatnonzero(patches.broad[near[:, 0]])
    best = misfit[found].argmin(axis=1)
    patch, height, settled = near[found, best], heights[found, best], indices[found]
    planes.normals[settled] = patches.normals[patch]
    planes.heights[settled] = height
    planes.flat[settled] = (patches.thickness[patch] < FLAT * noise) & (np.abs(height) < REACH * noise)
    planes.gaps[settled] = patches.gaps[near[found, 0]]
    return np.delete(indices, found)
