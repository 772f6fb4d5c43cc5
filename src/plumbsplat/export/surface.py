"""Sampling a mesh, simplifying it, and measuring what that changed."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from plumbsplat.extras import require
from plumbsplat.mesh import Mesh, surface
from plumbsplat.points import cell_keys

MAX_TRIANGLES = 200_000
TOLERANCE = 0.02
"""The default distance in metres that a collider may be from the mesh."""
SPECK = 0.1
"""Loose parts that fit in a cube of this many metres are floaters, not obstacles."""
_PROBES, _SITES, _CANDIDATES = 20_000, 300_000, 8


def area_vectors(mesh: Mesh) -> np.ndarray:
    """Return each face's normal times its area, (F, 3)."""
    return surface.area_vectors(mesh.vertices, mesh.faces)


def sample(mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points (count, 3) spread evenly by area, and the faces (count,) that they lie on."""
    totals = np.cumsum(np.linalg.norm(area_vectors(mesh), axis=1), dtype=np.float64)
    faces = np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
    shares = np.random.default_rng(0).dirichlet(np.ones(3), count)
    return np.einsum("nk,nki->ni", shares, mesh.vertices[mesh.faces[faces]]), faces


def without_specks(mesh: Mesh) -> Mesh:
    """Remove the connected components that are smaller than `SPECK`, unless that would leave nothing."""
    starts, ends = mesh.faces[:, :2].ravel(), mesh.faces[:, 1:].ravel()
    count, parts = connected_components(
        coo_array((np.ones(len(starts), bool), (starts, ends)), (len(mesh.vertices),) * 2), directed=False
    )
    low, high = np.full((count, 3), np.inf, np.float32), np.full((count, 3), -np.inf, np.float32)
    np.minimum.at(low, parts, mesh.vertices)
    np.maximum.at(high, parts, mesh.vertices)
    kept = ((high - low).max(axis=1) > SPECK)[parts[mesh.faces[:, 0]]]
    return replace(mesh, faces=mesh.faces[kept]) if kept.any() else mesh


def welded(mesh: Mesh, size: float) -> Mesh:
    """Merge the vertices in each cell of about that size. This is crude, but far faster than collapsing edges."""
    keys = cell_keys(mesh.vertices, np.full(len(mesh.vertices), size))
    _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
    means = np.column_stack([np.bincount(cells, axis) / np.bincount(cells) for axis in mesh.vertices.T])
    faces = cells[mesh.faces]
    whole = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return Mesh(means.astype(np.float32), faces[whole], mesh.colours[firsts], mesh.origin)


def simplified(mesh: Mesh, triangles: int) -> Mesh:
    """Collapse edges down to about that many triangles. Each vertex takes the colour of the nearest old one."""
    require("fast_simplification", extra="export", to="simplify a mesh")
    from fast_simplification import simplify

    if len(mesh.faces) <= triangles:
        return mesh
    vertices, faces = simplify(mesh.vertices, mesh.faces, target_count=triangles)
    nearest = KDTree(mesh.vertices, balanced_tree=False).query(vertices, workers=-1)[1]
    return Mesh(vertices.astype(np.float32), faces, mesh.colours[nearest], mesh.origin)


def simplified_to(mesh: Mesh, tolerance: float) -> tuple[Mesh, float]:
    """Halve the mesh for as long as 99% of either surface stays within `tolerance` of the other.

    Returns the mesh and that distance, which is over the tolerance only if `MAX_TRIANGLES` are too few.
    """
    original = _DistanceField(mesh)

    def error(other: Mesh) -> float:
        field = _DistanceField(other)
        return max(original.distance_from(field), field.distance_from(original))

    best = simplified(mesh, MAX_TRIANGLES)
    reached = 0.0 if best is mesh else error(best)
    while reached <= tolerance and len(best.faces) > 100:
        coarser = simplified(best, len(best.faces) // 2)
        if not 0 < len(coarser.faces) < 0.9 * len(best.faces) or (worse := error(coarser)) > tolerance:
            break
        best, reached = coarser, worse
    return best, reached


class _DistanceField:
    """Measures distances to a mesh, by way of the faces of its nearest samples. They err on the long side."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        sites, self.faces = sample(mesh, max(_SITES, len(mesh.faces)))
        self.tree, self.probes = KDTree(sites, balanced_tree=False), sites[:: len(sites) // _PROBES]

    def distance_from(self, other: "_DistanceField") -> float:
        """Return the distance from this mesh within which 99% of the other lies."""
        import trimesh  # slow to import

        faces = self.faces[self.tree.query(other.probes, _CANDIDATES, workers=-1)[1].ravel()]
        probes = np.repeat(other.probes, _CANDIDATES, axis=0)
        closest = trimesh.triangles.closest_point(self.mesh.vertices[self.mesh.faces[faces]], probes)
        distances = np.nanmin(np.linalg.norm(closest - probes, axis=1).reshape(-1, _CANDIDATES), axis=1)
        return float(np.nanpercentile(distances, 99))
