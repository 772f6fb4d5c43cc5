"""Thinning point clouds and fitting planes to them."""

import numpy as np
from scipy.spatial import KDTree


def cell_keys(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A hash (N,) of each point's cell, in a grid whose size is within a fifth of the point's own `sizes` (N,)."""
    levels = np.round(2 * np.log2(sizes))
    places = np.floor(points / 2 ** (levels / 2)[:, None]).astype(np.int64)
    return places @ np.array([0x1F1BBCDCBFA53E0B, 0x2545F4914F6CDD1D, 0x369DEA0F31A53F85]) + levels.astype(np.int64)


def one_per_cell(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The index of the first point in each cell, in their order."""
    return np.sort(np.unique(cell_keys(points, sizes), return_index=True)[1])


def fit_planes(
    positions: np.ndarray, cloud: np.ndarray, neighbours: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Planes through the cloud's points nearest each position.

    Gives the positions moved onto them (N, 3), their normals (N, 3), and the points' standard deviations (N, 3)
    across the plane, then along it.
    """
    nearest = KDTree(cloud).query(positions, list(range(1, min(neighbours, len(cloud)) + 1)), workers=-1)[1]
    shares = np.ones((*nearest.shape, 1)) if weights is None else weights[nearest, None]
    shares = shares / shares.sum(axis=1, keepdims=True)
    centres = np.sum(shares * cloud[nearest], axis=1)
    offsets = cloud[nearest] - centres[:, None]
    variances, axes = np.linalg.eigh((shares * offsets).mT @ offsets)
    normals = axes[:, :, 0]
    return positions - np.vecdot(positions - centres, normals)[:, None] * normals, normals, np.sqrt(variances.clip(0))
