"""Sampling, thinning and searching point clouds, which are (N, 3) float64. Random choices are repeatable."""

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.points import random_subset

_EXACT_WITHIN = 0.5  # beyond every threshold
_FAR_ERROR = 0.05  # as a share; exact searches far from a dense surface visit much of it


def sample_triangles(vertices: np.ndarray, faces: np.ndarray, count: int) -> np.ndarray:
    """Sample `count` points (count, 3) evenly by area, or none if there is no area."""
    import trimesh  # slow to import

    mesh = trimesh.Trimesh(vertices, faces, process=False)
    if not len(faces) or not mesh.area > 0:
        return np.empty((0, 3))
    rng = np.random.default_rng(0)
    shares = np.cumsum(mesh.area_faces) / mesh.area
    chosen = np.searchsorted(shares[:-1], np.sort(rng.random(count)), side="right")
    return np.einsum("nc,ncx->nx", rng.dirichlet(np.ones(3), count), mesh.triangles[chosen])


def voxel_keys(points: np.ndarray, size: float) -> np.ndarray:
    """Give each point the integer key (N,) of its voxel. Keys repeat only between voxels two million apart."""
    keys = np.zeros(len(points), np.int64)
    for axis in points.T:
        keys = (keys << 21) | (np.floor(axis / size).astype(np.int64) & ((1 << 21) - 1))
    return keys


def voxel_downsample(points: np.ndarray, size: float) -> np.ndarray:
    """Replace the points in each voxel by their mean."""
    _, cells, counts = np.unique(voxel_keys(points, size), return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cells, axis) / counts for axis in points.T])


def in_box(points: np.ndarray, tree: KDTree, *, margin: float) -> np.ndarray:
    """Keep the points within `margin` of the axis-aligned box round the tree's."""
    return points[((points >= tree.mins - margin) & (points <= tree.maxes + margin)).all(axis=1)]


def build_tree(points: np.ndarray) -> KDTree:
    """Build a tree in the way that is quickest for millions of points."""
    return KDTree(points, leafsize=32, balanced_tree=False)


def nearest(tree: KDTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the distance (N,) to the tree's nearest point, and its index (N,). Over 0.5, it may be up to 5% long."""
    distances, indices = tree.query(points, distance_upper_bound=_EXACT_WITHIN, workers=-1)
    far = np.isinf(distances)
    distances[far], indices[far] = tree.query(points[far], eps=_FAR_ERROR, workers=-1)
    return distances, indices


def spacing(tree: KDTree) -> float:
    """Estimate the median distance from a point to its nearest neighbour."""
    return float(np.median(tree.query(random_subset(tree.data, 2000), k=2)[0][:, 1])) if tree.n > 1 else 0.0
