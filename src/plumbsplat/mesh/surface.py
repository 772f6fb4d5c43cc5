"""A mesh that is being worked on, and what its stages ask of it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from plumbsplat.lidar.scans import lengths


@dataclass(frozen=True, eq=False)
class Surface:
    faces: np.ndarray
    """(F, 3). The other arrays have a row for each vertex."""
    vertices: np.ndarray
    colours: np.ndarray
    pixels: np.ndarray
    """The width of a pixel in the views that saw the vertex. Tolerances are multiples of it, so any scale suits."""
    names: np.ndarray
    """int64: the same for the same vertex in every block."""

    def with_faces(self, faces: np.ndarray) -> Self:
        """Keep these faces (F, 3), and only the vertices that they use."""
        used = np.bincount(faces.ravel(), minlength=len(self.vertices)) > 0
        rows = {field.name: getattr(self, field.name)[used] for field in fields(self)[1:]}
        return replace(self, faces=(np.cumsum(used) - 1).astype(np.int32)[faces], **rows)


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Give each face's normal times its area, (F, 3)."""
    a, b, c = vertices.take(faces.T, axis=0)
    return np.cross(b - a, c - a) / 2


def vertex_normals(surface: Surface) -> np.ndarray:
    return unit(incidence(surface.faces, len(surface.vertices)).T @ area_vectors(surface.vertices, surface.faces))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise vectors (..., 3). Zero stays zero."""
    sizes = lengths(vectors)
    return vectors / np.where(sizes > 0, sizes, 1)[..., None]


def incidence(faces: np.ndarray, count: int) -> csr_array:
    """Give the matrix (F, count) that sums each face's vertices. Its transpose sums each vertex's faces."""
    starts = np.arange(0, faces.size + 1, 3, dtype=faces.dtype)
    return csr_array((np.ones(faces.size, np.float32), faces.ravel(), starts), (len(faces), count))


def half_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the vertex (3 F,) at which each side of each face starts, and that at which it ends."""
    return faces.ravel(), faces[:, [1, 2, 0]].ravel()


def twins(faces: np.ndarray) -> np.ndarray:
    """Give the half edge (3 F,) that runs the other way along each, or -1 on a border."""
    starts, ends = half_edges(faces)
    keys = np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)
    order = np.argsort(keys)
    pairs = np.flatnonzero(np.diff(keys[order]) == 0)
    others = np.full(len(keys), -1)
    others[order[pairs]], others[order[pairs + 1]] = order[pairs + 1], order[pairs]
    return others


def adjacency(faces: np.ndarray, count: int) -> csr_array:
    """Give the matrix (count, count) that sums the ends of the half edges that leave each vertex."""
    return csr_array((np.ones(faces.size, np.float32), half_edges(faces)), (count, count))
