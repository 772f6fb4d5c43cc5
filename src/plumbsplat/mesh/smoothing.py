"""Taking the noise out of a surface from one vertex to the next, without rounding its creases."""

import numpy as np
from scipy.sparse import csr_array

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.surface import Surface, adjacency, area_vectors, incidence, twins, unit, vertex_normals

_CREASE = 0.35
"""Unit normals that differ by much more than this belong to two sides of a crease."""
_DRIFT_ROUNDS = 10
_NORMAL_ROUNDS, _VERTEX_ROUNDS = 12, 8


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Weigh pairs of unit normals from 1, if they are the same, to 0 across a crease."""
    return np.exp((np.einsum("...i,...i", first, second) - 1) / np.float32(_CREASE**2))


def relaxed(surface: Surface, shares: np.ndarray | float, rounds: int, rates: np.ndarray | float) -> np.ndarray:
    """Give the vertices moved towards their neighbours' mean: along the surface, and by `shares` (V,) across it."""
    vertices, normals = surface.vertices, vertex_normals(surface)
    neighbours = adjacency(surface.faces, len(vertices))
    is_inside = np.abs(neighbours - neighbours.T).sum(axis=1) == 0
    counts = neighbours.sum(axis=1)[:, None]
    normals = unit(neighbours @ normals + normals)
    for _ in range(rounds):
        steps = neighbours @ vertices / counts - vertices
        steps -= ((1 - shares) * np.einsum("ij,ij->i", steps, normals))[:, None] * normals
        vertices = vertices + (np.float32(0.7) * rates * is_inside)[:, None] * steps
    return vertices


def denoised(surface: Surface) -> np.ndarray:
    """Give the vertices fitted to faces whose normals were averaged with their like (Zheng et al., 2011)."""
    vertices, faces = surface.vertices, surface.faces
    others = twins(faces).reshape(-1, 3)
    own = np.arange(len(faces), dtype=np.int32)[:, None]
    around = np.hstack([own, np.where(others < 0, own, others // 3)]).astype(np.int32)
    vectors = area_vectors(vertices, faces)
    normals, sizes = unit(vectors), np.sqrt(lengths(vectors))[around]
    starts = np.arange(0, around.size + 1, 4, dtype=np.int32)
    for _ in range(_NORMAL_ROUNDS // 3):
        weights = sizes * likeness(normals[:, None], normals.take(around, axis=0))
        blur = csr_array((weights.ravel(), around.ravel(), starts), (len(faces),) * 2)
        for _ in range(3):
            normals = unit(blur @ normals)

    to_faces, corners = incidence(faces, len(vertices)), faces.ravel()
    counts = np.bincount(corners).astype(np.float32)[:, None]
    outer = (normals[:, :, None] * normals[:, None]).reshape(-1, 9)
    stiffness = (to_faces.T @ outer).reshape(-1, 3, 3)
    offsets = np.zeros_like(vertices)
    heights = np.einsum("ij,ij->i", to_faces @ vertices / 3, normals)
    rest = np.einsum("vij,vj->vi", stiffness, vertices)
    for _ in range(_VERTEX_ROUNDS):
        moved = heights + np.einsum("ij,ij->i", to_faces @ offsets, normals) / 3
        offsets += (
            to_faces.T @ (normals * moved[:, None]) - rest - np.einsum("vij,vj->vi", stiffness, offsets)
        ) / counts
    # What a vertex's whole neighbourhood moves by is shrinkage, not noise.
    outwards = vertex_normals(surface)
    drift = np.einsum("ij,ij->i", offsets, outwards)
    for _ in range(_DRIFT_ROUNDS):
        drift = to_faces.T @ (to_faces @ drift) / (3 * counts[:, 0])
    return vertices + offsets - drift[:, None] * outwards
