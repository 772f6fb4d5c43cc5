"""Thinning point clouds and fitting planes to them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.spatial import KDTree

_HASH_FACTORS = np.array([0x1F1BBCDCBFA53E0B, 0x2545F4914F6CDD1D, 0x369DEA0F31A53F85])  # large, odd and unrelated


@dataclass(frozen=True, eq=False)
class Rows:
    """The base of dataclasses whose fields are all arrays with a row for each point."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def random_subset(points: np.ndarray, count: int) -> np.ndarray:
    """Choose at most `count` rows, the same ones each time, and keep them in their order."""
    if len(points) <= count:
        return points
    return points[np.sort(np.random.default_rng(0).choice(len(points), count, replace=False, shuffle=False))]


def scattered_order(count: int) -> np.ndarray:
    """Order the indices below `count` by multiples of the golden ratio, so that successive ones lie far apart."""
    return np.argsort(np.arange(count) * 0.618034 % 1)


def cell_keys(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Hash the voxel of each point (N, 3), in a grid whose size is within a fifth of that point's `sizes` (N,)."""
    levels = np.round(2 * np.log2(sizes))
    cells = np.floor(points / 2 ** (levels / 2)[:, None]).astype(np.int64)
    return cells @ _HASH_FACTORS + levels.astype(np.int64)


def one_per_cell(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the rising indices of the first point (N, 3) in each voxel of about `sizes` (N,)."""
    return np.sort(np.unique(cell_keys(points, sizes), return_index=True)[1])


def fit_planes(
    positions: np.ndarray, cloud: np.ndarray | KDTree, neighbours: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a plane to the points of `cloud` (M, 3), with optional `weights` (M,), nearest each of `positions` (N, 3).

    Returns the positions projected onto their planes (N, 3), the planes' unit normals (N, 3), and the neighbours'
    standard deviations (N, 3): first across the plane, then along its two axes.
    """
    tree, cloud = (cloud, cloud.data) if isinstance(cloud, KDTree) else (KDTree(cloud), cloud)
    ranks = list(range(1, min(neighbours, len(cloud)) + 1))
    nearest = tree.query(positions, ranks, workers=-1)[1]
    shares = np.ones((*nearest.shape, 1)) if weights is None else weights[nearest, None]
    shares = shares / shares.sum(axis=1, keepdims=True)
    centres = np.sum(shares * cloud[nearest], axis=1)
    offsets = cloud[nearest] - centres[:, None]
    variances, axes = np.linalg.eigh((shares * offsets).mT @ offsets)
    normals = axes[:, :, 0]
    heights = np.vecdot(positions - centres, normals)
    return positions - heights[:, None] * normals, normals, np.sqrt(variances.clip(0))
