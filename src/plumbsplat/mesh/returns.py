"""Moving a surface onto the LiDAR's returns."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from plumbsplat.mesh.smoothing import likeness
from plumbsplat.mesh.surface import Surface, half_edges, unit, vertex_normals
from plumbsplat.points import random_subset

_PROBES = 10_000
_GATE = 5.0
"""In the returns' usual scatter, or in pixels if they are larger: a return farther off is from something else."""
_ROUNDS = 40
_PRIOR = 0.05
"""The Gaussians' own surface counts as so many returns at each vertex."""


def fitted_to_returns(surface: Surface, returns: np.ndarray, eyes: np.ndarray, threads: int) -> np.ndarray:
    """Give the vertices (V, 3) moved along their normals, by the mean height of the returns (N, 3) round about.

    The `eyes` (E, 3) are places along the scanner's path.
    """
    vertices, normals, count = surface.vertices, vertex_normals(surface), len(surface.vertices)
    # Noise puts some returns nearer the back of a thin slab, so each looks for its vertex from the scanner's side.
    backwards = unit(eyes[KDTree(eyes).query(returns, workers=threads)[1]] - returns)
    tree = KDTree(vertices, balanced_tree=False)
    some = tree.query(random_subset(returns, _PROBES), workers=threads)[1]
    noise = 1.48 * np.median(np.abs(np.vecdot(random_subset(returns, _PROBES) - vertices[some], normals[some])))
    distances, nearest = tree.query(returns + 2 * noise * backwards, workers=threads)
    heights = np.vecdot(returns - vertices[nearest], normals[nearest])
    gates = _GATE * np.maximum(noise, surface.pixels[nearest])
    weights = np.maximum(1 - (heights / gates) ** 4, 0) * (distances < 2 * gates)

    starts, ends = half_edges(surface.faces)
    links = likeness(normals[starts], normals[ends])
    degrees = np.bincount(starts, minlength=count) + 1
    flatness = (np.bincount(starts, links, count) + 1) / degrees
    spread = csr_array((links / (2 * np.maximum(degrees[starts], degrees[ends])), (starts, ends)), (count, count))
    spread = spread + spread.T
    spread = (spread + diags_array(1 - spread.sum(axis=1))).astype(np.float32)
    sums = np.column_stack([np.bincount(nearest, each, count) * flatness**8 for each in (weights * heights, weights)])
    sums = sums.astype(np.float32)
    for _ in range(_ROUNDS):
        sums = spread @ sums
    return vertices + (sums[:, 0] / (sums[:, 1] + _PRIOR))[:, None] * normals
