"""Moving a surface onto the LiDAR's returns."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from plumbsplat.mesh.parallel import threads
from plumbsplat.mesh.smoothing import likeness
from plumbsplat.mesh.surface import Surface, dot, half_edges, unit
from plumbsplat.points import random_subset

_PROBES = 10_000
"""So many returns tell how widely all scatter about the surface."""
_GATE = 5.0
"""In that scatter, or in grains if they are larger: a return farther off is from something else."""
_ROUNDS = 40
"""Of spreading the returns' heights, which then reach about five vertices each way."""
_PRIOR = 0.05
"""The Gaussians' own surface counts as so many returns at each vertex."""


def fitted_to_returns(surface: Surface, returns: np.ndarray, eyes: np.ndarray) -> Surface:
    """Move vertices along their normals, by the mean height of the returns (N, 3) on their side of any crease.

    The `eyes` (E, 3) are places along the scanner's path.
    """
    vertices, normals, count = surface.vertices, surface.normals, len(surface.vertices)
    tree, probes = KDTree(vertices, balanced_tree=False), random_subset(returns, _PROBES)
    nearest = tree.query(probes, workers=threads())[1]
    scatter = 1.48 * np.median(np.abs(dot(probes - vertices[nearest], normals[nearest])))

    # Noise puts some returns nearer the back of a thin slab, so each looks for its vertex from the scanner's side.
    backwards = unit(eyes[KDTree(eyes).query(returns, workers=threads())[1]] - returns)
    distances, nearest = tree.query(returns + 2 * scatter * backwards, workers=threads())
    heights = dot(returns - vertices[nearest], normals[nearest])
    gates = _GATE * np.maximum(scatter, surface.grains[nearest])
    weights = np.maximum(1 - (heights / gates) ** 4, 0) * (distances < 2 * gates)

    # On a thin pole, noise would put most returns outside, so they count only where the surface is flat.
    spread, flatness = _diffusion(surface)
    sums = np.column_stack([np.bincount(nearest, each, count) * flatness**8 for each in (weights * heights, weights)])
    sums = sums.astype(np.float32)
    for _ in range(_ROUNDS):
        sums = spread @ sums
    return surface.moved_to(vertices + (sums[:, 0] / (sums[:, 1] + _PRIOR))[:, None] * normals)


def _diffusion(surface: Surface) -> tuple[csr_array, np.ndarray]:
    """Give a matrix (V, V) that shares values among neighbours that face alike, and how alike (V,) those are."""
    (starts, ends), count = half_edges(surface.faces), len(surface.vertices)
    links = likeness(surface.normals.take(starts, axis=0), surface.normals.take(ends, axis=0))
    degrees = np.bincount(starts, minlength=count) + 1
    spread = csr_array((links / (2 * np.maximum(degrees[starts], degrees[ends])), (starts, ends)), (count, count))
    spread = spread + spread.T
    kept = diags_array(1 - spread.sum(axis=1))
    return (spread + kept).astype(np.float32), (np.bincount(starts, links, count) + 1) / degrees
