"""Cutting from a closed surface what no view saw, and what is too small to be anything."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.surface import Surface, adjacency, area_vectors, half_edges, twins

_LARGEST_HOLE = 200
"""In vertices: a smaller patch that no view saw is kept, and so closes its hole."""
_SMALLEST_PIECE = 150.0
"""In square pixels."""


def trimmed(surface: Surface, is_seen: np.ndarray) -> Surface:
    """Keep the vertices that were seen (V,), and the small patches between them."""
    count, faces = len(is_seen), surface.faces
    unseen = np.flatnonzero(~is_seen)
    patches = connected_components(adjacency(faces, count)[unseen][:, unseen], directed=False)[1]
    kept = is_seen.copy()
    kept[unseen] = np.bincount(patches)[patches] <= _LARGEST_HOLE
    faces = _without_pinches(faces, kept)

    pieces = connected_components(adjacency(faces, count), directed=False)[1][faces[:, 0]]
    areas = lengths(area_vectors(surface.vertices, faces)) / surface.pixels[faces[:, 0]] ** 2
    return surface.with_faces(faces[np.bincount(pieces, areas * is_seen[faces[:, 0]])[pieces] >= _SMALLEST_PIECE])


def _without_pinches(faces: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Give the faces whose vertices are all kept (V,), less those round any vertex where two borders would touch."""
    kept, starts, others = kept.copy(), half_edges(faces)[0], twins(faces)
    while True:
        is_left = kept[faces].all(axis=1)
        on_border = is_left.repeat(3) & ((others < 0) | ~is_left[others // 3])
        is_pinched = np.bincount(starts[on_border], minlength=len(kept)) > 1
        if not is_pinched.any():
            return faces[is_left]
        kept &= ~is_pinched
