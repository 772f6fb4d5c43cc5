"""Cutting from a closed surface what no view saw, and what is too small to be anything."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.surface import Surface, area_vectors, dot, incidence, sums_by

_LARGEST_HOLE = 5000.0
"""In square grains: a smaller patch that no view saw is kept, and so closes its hole."""
_LEAST_AREA = 20.0
"""A vertex counts as at least this, so that holes among fine detail must be smaller."""
_LEAST_RADIUS = 4.0
"""Of a loose piece, in grains. Its area would not do, since a stretch of a thin rail has little."""
_WIDEST_OPENING = 0.1
"""As a share of its area: a piece with a smaller opening counts as closed."""


def trimmed(surface: Surface, is_seen: np.ndarray) -> Surface:
    """Keep the vertices that were seen (V,), and the small patches between them."""
    unseen, is_kept = np.flatnonzero(~is_seen), is_seen.copy()
    patches = connected_components(surface.neighbours[unseen][:, unseen], directed=False)[1]
    areas = incidence(surface.faces, len(is_seen)).T @ lengths(area_vectors(surface.vertices, surface.faces)) / 3
    sizes = np.bincount(patches, np.maximum(areas[unseen] / surface.grains[unseen] ** 2, _LEAST_AREA))
    has_rim = np.bincount(patches, (surface.neighbours @ is_seen)[unseen]) > 0
    is_kept[unseen] = (has_rim & (sizes <= _LARGEST_HOLE))[patches]

    # Where two borders would touch at a vertex, it goes too.
    faces, others = surface.faces, surface.twins
    while True:
        is_left = is_kept[faces].all(axis=1)
        on_border = is_left.repeat(3) & ((others < 0) | ~is_left[others // 3])
        is_pinched = np.bincount(faces.ravel()[on_border], minlength=len(is_kept)) > 1
        if not is_pinched.any():
            return surface.with_faces(faces[is_left])
        is_kept &= ~is_pinched


def without_crumbs(surface: Surface, eyes: np.ndarray) -> Surface:
    """Remove tiny pieces, and bubbles: those that face inwards all round, like a room, but hold no view (E, 3)."""
    faces, firsts = surface.faces, surface.faces[:, 0]
    pieces = connected_components(surface.neighbours, directed=False)[1][firsts]
    vectors, corners = area_vectors(surface.vertices, faces), surface.vertices[firsts]
    grains = np.bincount(pieces, surface.grains[firsts]) / np.bincount(pieces)
    centres = sums_by(pieces, corners) / np.bincount(pieces)[:, None]
    offsets, radii = corners - centres[pieces], np.zeros(len(centres))
    np.maximum.at(radii, pieces, lengths(offsets))
    is_large = radii >= _LEAST_RADIUS * grains
    is_closed = lengths(sums_by(pieces, vectors)) < _WIDEST_OPENING * np.bincount(pieces, lengths(vectors))
    is_bubble = is_closed & (np.bincount(pieces, dot(offsets, vectors)) < 0) & (KDTree(eyes).query(centres)[0] > radii)
    return surface.with_faces(faces[(is_large & ~is_bubble)[pieces]])
