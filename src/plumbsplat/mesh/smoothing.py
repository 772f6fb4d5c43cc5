"""Taking the noise out of a surface from one vertex to the next, without rounding its creases."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.surface import Surface, area_vectors, dot, incidence, unit

_CREASE = 0.35
"""Unit normals that differ by much more than this belong to two sides of a crease."""
_STEP = 0.7
"""The share of the way to its neighbours' mean that a vertex goes in one round."""
_WEIGHINGS, _BLURS, _FITS, _DRIFTS = 4, 3, 8, 10
"""Rounds: of weighing neighbours, of averaging normals each time, of fitting vertices, and of averaging their moves."""


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Weigh pairs of unit normals from 1, if they are the same, to 0 across a crease."""
    return np.exp((dot(first, second) - 1) / np.float32(_CREASE**2))


def relaxed(surface: Surface, *, rounds: int, rates: np.ndarray | float, across: np.ndarray | float) -> Surface:
    """Move vertices towards their neighbours' mean, at `rates` (V,) along the surface, and that share `across` it.

    A vertex on a border follows only the border, which takes off its teeth.
    """
    vertices, count = surface.vertices.copy(), len(surface.vertices)
    moving = np.flatnonzero(np.broadcast_to(rates, count) > 0.01)
    rates, across = (np.broadcast_to(each, count)[moving, None].astype(np.float32) for each in (rates, across))
    borders = surface.borders[moving]
    neighbours = diags_array(borders.sum(axis=1) == 0, dtype=np.float32) @ surface.neighbours[moving] + borders
    normals, counts = unit(neighbours @ surface.normals + surface.normals[moving]), neighbours.sum(axis=1)[:, None]
    for _ in range(rounds):
        steps = neighbours @ vertices / counts - vertices.take(moving, axis=0)
        vertices[moving] += _STEP * rates * (steps - (1 - across) * dot(steps, normals)[:, None] * normals)
    return surface.moved_to(vertices)


def denoised(surface: Surface) -> Surface:
    """Average each face's normal with those of its like, and fit the vertices to the normals."""
    vertices, normals = surface.vertices, _filtered_normals(surface).astype(np.float64)
    to_faces = incidence(surface.faces, len(vertices))
    counts = np.bincount(surface.faces.ravel()).astype(np.float32)[:, None]
    stiffness = (to_faces.T @ (normals[:, :, None] * normals[:, None]).reshape(-1, 9)).reshape(-1, 3, 3)
    moved = vertices.astype(np.float64)  # heights are taken from the origin, which may be far away
    for _ in range(_FITS):
        pulls = to_faces.T @ (normals * dot(to_faces @ moved, normals)[:, None] / 3)
        moved += (pulls - np.einsum("vij,vj->vi", stiffness, moved)) / counts

    # What a vertex's whole neighbourhood moves by is shrinkage, not noise.
    drift = dot(moved - vertices, surface.normals)
    for _ in range(_DRIFTS):
        drift = to_faces.T @ (to_faces @ drift) / (3 * counts[:, 0])
    return surface.moved_to(moved - drift[:, None] * surface.normals)


def _filtered_normals(surface: Surface) -> np.ndarray:
    others, own = surface.twins.reshape(-1, 3), np.arange(len(surface.faces))[:, None]
    around = np.hstack([own, np.where(others < 0, own, others // 3)]).astype(np.int32)
    vectors = area_vectors(surface.vertices, surface.faces)
    normals, sizes = unit(vectors), np.sqrt(lengths(vectors))[around]
    starts = np.arange(0, around.size + 1, 4, dtype=np.int32)
    for _ in range(_WEIGHINGS):
        weights = sizes * likeness(normals[:, None], normals.take(around, axis=0))
        blur = csr_array((weights.ravel(), around.ravel(), starts), (len(around),) * 2)
        for _ in range(_BLURS):
            normals = unit(blur @ normals)
    return normals
