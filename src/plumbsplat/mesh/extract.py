"""From Gaussians and the views that trained them to a mesh."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plumbsplat.device import current_device
from plumbsplat.mesh.delaunay import crossing_tetrahedra
from plumbsplat.mesh.field import OpacityField
from plumbsplat.mesh.marching import bisect, march
from plumbsplat.mesh.mesh import Mesh
from plumbsplat.mesh.sites import choose_sites
from plumbsplat.render import Gaussians
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.splats import Splats
import os
X=lambda k,d: float(os.environ.get(k,d))

_SITES_PER_GAUSSIAN = X('SPG',2)
_SITES = (100_000, 3_000_000)
_SMALLEST_PIECE = 40
"""In vertices. A single stray site makes a blob of about 15."""


def extract_mesh(splats: Splats, gaussians: Gaussians, cameras: Sequence[Camera], on_progress: Callable[[float], None]) -> Mesh:
    """`gaussians` are the splats on the device, and the cameras are about the splats' origin."""
    field = OpacityField(gaussians, cameras)
    most = int(np.clip(_SITES_PER_GAUSSIAN * len(splats), *_SITES))
    sites = choose_sites(splats, pixel_sizes(cameras, splats.positions), most)
    empty, in_view = field.classify(sites.points)
    on_progress(0.1)
    tetrahedra = crossing_tetrahedra(sites.points, sites.reaches, empty, threads=current_device().threads)
    on_progress(0.35)
    edges, faces = march(tetrahedra, empty)
    # Space that no view covers counts as solid, but the edge of a view is no surface.
    edges, faces = _keep(in_view[edges[:, 0]], edges, faces)
    edges, faces = _keep(_piece_sizes(faces, len(edges)) >= _SMALLEST_PIECE, edges, faces)

    cells = sites.cells[edges[:, 0]]
    vertices = bisect(
        *sites.points[edges.T], cells / 12, lambda points: field.classify(points)[0], lambda done: on_progress(0.35 + 0.55 * done)
    )
    colours = sites.colours[edges[:, 0]]
    field.paint(vertices, _normals(vertices, faces), 3 * cells, colours)
    return Mesh(vertices, faces, np.round(255 * colours.clip(0, 1)).astype(np.uint8), splats.origin)


def _keep(wanted: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the faces whose vertices are all wanted, and only the vertices that those use."""
    faces = faces[wanted[faces].all(axis=1)]
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    return vertices[used], (np.cumsum(used) - 1)[faces]


def _piece_sizes(faces: np.ndarray, count: int) -> np.ndarray:
    """For each vertex, how many it is connected to."""
    links = coo_array((np.ones(faces[:, 1:].size, bool), (faces[:, 0].repeat(2), faces[:, 1:].ravel())), (count, count))
    _, labels = connected_components(links, directed=False)
    return np.bincount(labels)[labels]


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    sums = np.column_stack([np.bincount(faces.ravel(), area.repeat(3), len(vertices)) for area in np.cross(b - a, c - a).T])
    return (sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30)).astype(np.float32)
