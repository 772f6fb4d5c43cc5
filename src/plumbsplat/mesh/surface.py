"""A mesh that is being worked on, and what its stages ask of it."""

import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from plumbsplat.lidar.scans import lengths


@dataclass(eq=False)
class Surface:
    """A manifold, whose arrays are never changed in place."""

    faces: np.ndarray
    """(F, 3). The other arrays have a row for each vertex."""
    vertices: np.ndarray
    colours: np.ndarray
    grains: np.ndarray
    """The size of the least detail that the views could tell. Tolerances are multiples of it, so any scale suits."""
    names: np.ndarray
    """int64: the same for the same vertex in every block."""

    def with_faces(self, faces: np.ndarray) -> Self:
        """Keep these faces (F, 3), and only the vertices that they use."""
        used = np.bincount(faces.ravel(), minlength=len(self.vertices)) > 0
        rows = {field.name: getattr(self, field.name)[used] for field in fields(self)[1:]}
        return replace(self, faces=(np.cumsum(used) - 1).astype(np.int32)[faces], **rows)

    def moved_to(self, vertices: np.ndarray) -> Self:
        """Give the same faces on other vertices (V, 3). What has been found of their connections is kept."""
        moved = copy.copy(self)
        moved.vertices = vertices.astype(np.float32)
        vars(moved).pop("normals", None)
        return moved

    @cached_property
    def normals(self) -> np.ndarray:
        """(V, 3)."""
        return unit(incidence(self.faces, len(self.vertices)).T @ area_vectors(self.vertices, self.faces))

    @cached_property
    def neighbours(self) -> csr_array:
        """The matrix (V, V) that sums the ends of the half edges that leave each vertex."""
        return csr_array((np.ones(self.faces.size, np.float32), half_edges(self.faces)), (len(self.vertices),) * 2)

    @cached_property
    def borders(self) -> csr_array:
        """The matrix (V, V) that sums each vertex's two neighbours along a border, if it is on one."""
        return abs(self.neighbours - self.neighbours.T)

    @cached_property
    def twins(self) -> np.ndarray:
        """The half edge (3 F,) that runs the other way along each, or -1 on a border."""
        starts, ends = half_edges(self.faces)
        keys = np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)
        order = np.argsort(keys)
        pairs = np.flatnonzero(np.diff(keys[order]) == 0)
        others = np.full(len(keys), -1)
        others[order[pairs]], others[order[pairs + 1]] = order[pairs + 1], order[pairs]
        return others


def half_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the vertex (3 F,) at which each side of each face starts, and that at which it ends."""
    return faces.ravel(), faces.take([1, 2, 0], axis=1).ravel()


def incidence(faces: np.ndarray, count: int) -> csr_array:
    """Give the matrix (F, count) that sums each face's vertices. Its transpose sums each vertex's faces."""
    starts = np.arange(0, faces.size + 1, 3, dtype=faces.dtype)
    return csr_array((np.ones(faces.size, np.float32), faces.ravel(), starts), (len(faces), count))


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Give each face's normal times its area, (F, 3)."""
    a, b, c = vertices.take(faces.T, axis=0)
    return np.cross(b - a, c - a) / 2


def sums_by(labels: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Add up the vectors (N, 3) that have each label (N,)."""
    return np.column_stack([np.bincount(labels, axis) for axis in vectors.T])


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """As `np.vecdot`, but several times faster along a short axis."""
    return np.einsum("...i,...i", first, second)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise vectors (..., 3). Zero stays zero."""
    sizes = lengths(vectors)
    return vectors / np.where(sizes > 0, sizes, 1)[..., None]
