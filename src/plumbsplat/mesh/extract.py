"""From Gaussians and the views that trained them to a mesh."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plumbsplat.device import current_device
from plumbsplat.mesh.delaunay import crossing_tetrahedra
from plumbsplat.mesh.field import OpacityField
from plumbsplat.mesh.marching import bisect, march
from plumbsplat.mesh.mesh import Mesh
from plumbsplat.mesh.sites import choose_sites
from plumbsplat.mesh.stations import Station
from plumbsplat.render import Gaussians
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats

_SITES_PER_GAUSSIAN = 2
_SITES = (100_000, 3_000_000)
_WIDE_FACE = 12
"""In cells."""
_SMALLEST_PIECE = 40
"""In vertices. A single stray site makes a blob of about 15."""


def extract_mesh(
    splats: Splats,
    gaussians: Gaussians,
    cameras: Sequence[Camera],
    stations: Sequence[Station],
    on_progress: Callable[[float], None],
) -> Mesh:
    """`gaussians` are the splats on the device, and cameras and stations are about the splats' origin."""
    field = OpacityField(gaussians, cameras, stations)
    most = int(np.clip(_SITES_PER_GAUSSIAN * len(splats), *_SITES))
    sites = choose_sites(splats, cameras, most)
    empty = field.is_empty(sites.points)
    on_progress(0.15)
    edges, faces = march(
        crossing_tetrahedra(sites.points, sites.reaches, empty, threads=current_device().threads), empty
    )
    # Space that no view covers counts as solid, but the edge of a view is no surface.
    kept, faces = _keep(field.is_in_view(sites.points)[edges[:, 0]], faces)
    edges = edges[kept]

    def views() -> Iterator[Callable[[np.ndarray], np.ndarray]]:
        for done, view in enumerate(field.views):
            on_progress(0.4 + 0.4 * done / len(field.views))
            yield partial(field.sees_empty, view)

    (backs, fronts), cells = sites.points[edges.T], sites.cells[edges[:, 0]]
    vertices = bisect(backs, fronts, cells / 10, views())
    faces = faces[~_bridges(field, vertices[faces], backs[faces], cells[faces])]
    kept, faces = _keep(_piece_sizes(faces, len(vertices)) >= _SMALLEST_PIECE, faces)
    vertices, colours = vertices[kept], sites.colours[edges[kept, 0]]
    field.paint(vertices, _normals(vertices, faces), 3 * cells[kept], colours)
    return Mesh(vertices, faces, np.round(255 * colours.clip(0, 1)).astype(np.uint8), splats.origin)


def _bridges(field: OpacityField, corners: np.ndarray, backs: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which faces (F, 3, 3) are wide and have empty space behind them, on the way to their solid sites `backs`."""
    sides = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(axis=1)
    wide = np.flatnonzero(sides > _WIDE_FACE * cells.min(axis=1))
    middles, insides = corners[wide].mean(axis=1), backs[wide].mean(axis=1)
    # A bump or a hollow of the surface may come between, so look a little way in.
    depths = np.minimum(0.2 * sides[wide] / (np.linalg.norm(insides - middles, axis=1) + 1e-30), 1)[:, None]
    bridges = np.zeros(len(corners), bool)
    bridges[wide] = field.is_empty(middles + depths * (insides - middles))
    return bridges


def _keep(wanted: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which vertices remain, and the renumbered faces, without the faces that have an unwanted vertex."""
    faces = faces[wanted[faces].all(axis=1)]
    used = np.bincount(faces.ravel(), minlength=len(wanted)) > 0
    return used, (np.cumsum(used) - 1)[faces]


def _piece_sizes(faces: np.ndarray, count: int) -> np.ndarray:
    """For each vertex, how many it is connected to."""
    links = coo_array((np.ones(faces[:, 1:].size, bool), (faces[:, 0].repeat(2), faces[:, 1:].ravel())), (count, count))
    _, labels = connected_components(links, directed=False)
    return np.bincount(labels)[labels]


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    sums = np.column_stack(
        [np.bincount(faces.ravel(), area.repeat(3), len(vertices)) for area in np.cross(b - a, c - a).T]
    )
    return (sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30)).astype(np.float32)
