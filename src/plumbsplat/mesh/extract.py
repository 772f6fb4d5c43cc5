"""From Gaussians and the views that trained them to a mesh."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plumbsplat.device import current_device
from plumbsplat.mesh.delaunay import crossing_tetrahedra
from plumbsplat.mesh.field import OpacityField
from plumbsplat.mesh.marching import bisect, march
from plumbsplat.mesh.mesh import Mesh
from plumbsplat.mesh.sites import Sites, choose_sites
from plumbsplat.splats import Splats

_SITES_PER_GAUSSIAN = 2
_SITES = (100_000, 3_000_000)
_WIDE_FACE = 12
"""In cells."""
_SMALLEST_PIECE = 40
"""In vertices. A single stray site makes a blob of about 15."""


@dataclass(frozen=True)
class JudgedSites(Sites):
    empty: np.ndarray
    in_view: np.ndarray


class Piece(NamedTuple):
    """As a `Mesh`, with each vertex's solid and empty site (V, 2)."""

    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray
    edges: np.ndarray


def extract_mesh(splats: Splats, field: OpacityField, on_progress: Callable[[float], None]) -> Mesh:
    """The field is that of the splats, about their origin."""
    piece = surface_between(judge_sites(splats, field), field, on_progress)
    return Mesh(piece.vertices, piece.faces, piece.colours, splats.origin)


def judge_sites(
    splats: Splats, field: OpacityField, is_wanted: Callable[[np.ndarray], np.ndarray] | None = None
) -> JudgedSites:
    sites = choose_sites(splats, field.cameras, int(np.clip(_SITES_PER_GAUSSIAN * len(splats), *_SITES)))
    kept = is_wanted(sites.points) if is_wanted else slice(None)
    points = sites.points[kept]
    empty = field.is_empty(points)
    in_view = empty.copy()
    in_view[~empty] = field.is_in_view(points[~empty])
    return JudgedSites(**{name: values[kept] for name, values in vars(sites).items()}, empty=empty, in_view=in_view)


def surface_between(
    sites: JudgedSites,
    field: OpacityField,
    on_progress: Callable[[float], None],
    *,
    own: np.ndarray | bool = True,
    shared: np.ndarray | None = None,
) -> Piece:
    """For a part of a larger mesh, the tetrahedra of the sites marked `own`. Other parts may use the `shared` sites."""
    on_progress(0.15)
    tetrahedra = crossing_tetrahedra(
        sites.points, sites.reaches, sites.empty, threads=current_device().threads, own=own
    )
    edges, faces = march(tetrahedra, sites.empty)
    # Space that no view covers counts as solid, but the edge of a view is no surface.
    kept, faces = _keep(sites.in_view[edges[:, 0]], faces)
    edges = edges[kept]

    def views() -> Iterator[Callable[[np.ndarray], np.ndarray]]:
        for done, view in enumerate(field.views):
            on_progress(0.4 + 0.4 * done / len(field.views))
            yield partial(field.sees_empty, view)

    (backs, fronts), cells = sites.points[edges.T], sites.cells[edges[:, 0]]
    vertices = bisect(backs, fronts, cells / 10, views())
    faces = faces[~_bridges(field, vertices[faces], backs[faces], cells[faces])]
    # A speck that reaches a shared site may be the edge of something larger.
    weights = np.ones(len(edges)) if shared is None else 1 + _SMALLEST_PIECE * shared[edges].all(axis=1)
    kept, faces = _keep(_piece_sizes(faces, weights) >= _SMALLEST_PIECE, faces)
    vertices, colours = vertices[kept], sites.colours[edges[kept, 0]]
    field.paint(vertices, _normals(vertices, faces), 3 * cells[kept], colours)
    return Piece(vertices, faces, np.round(255 * colours.clip(0, 1)).astype(np.uint8), edges[kept])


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


def _piece_sizes(faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each vertex, the sum of the weights of all that it is connected to."""
    count = len(weights)
    links = coo_array((np.ones(faces[:, 1:].size, bool), (faces[:, 0].repeat(2), faces[:, 1:].ravel())), (count, count))
    _, labels = connected_components(links, directed=False)
    return np.bincount(labels, weights)[labels]


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    sums = np.column_stack(
        [np.bincount(faces.ravel(), area.repeat(3), len(vertices)) for area in np.cross(b - a, c - a).T]
    )
    return (sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30)).astype(np.float32)
