"""Marching tetrahedra: triangles between the empty and the solid vertices of each tetrahedron."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

_WORTH_A_LOOK = 40_000
"""Points that cost about as much as aiming at all. With fewer edges, each is cut into more parts at a time."""


def _cases() -> dict[int, np.ndarray]:
    """By a bit for each empty vertex, the triangles (1 or 2, 3, 2) as edges from a solid to an empty vertex."""
    corners, cases = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]), {}
    for case in range(1, 15):
        solid, empty = ([k for k in range(4) if case >> k & 1 == side] for side in (0, 1))
        edges = np.array(list(itertools.product(solid, empty)))
        triangles = edges[[[0, 1, 2]] if len(edges) == 3 else [[0, 1, 3], [0, 3, 2]]]
        a, b, c = corners[triangles[0]].mean(axis=1)
        faces_empty = np.cross(b - a, c - a) @ (corners[empty[0]] - corners[solid[0]]) > 0
        cases[case] = triangles if faces_empty else triangles[:, ::-1]
    return cases


def march(tetrahedra: np.ndarray, empty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's edge (V, 2), from its solid site to its empty one, and the faces (F, 3).

    Tetrahedra must have positive volumes; faces then wind anticlockwise as seen from the empty side.
    """
    cases = empty[tetrahedra] @ [1, 2, 4, 8]
    ends = np.concatenate([tetrahedra[cases == case][:, edges].reshape(-1, 2) for case, edges in _cases().items()])
    keys, faces = np.unique(ends[:, 0] * len(empty) + ends[:, 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, max(len(empty), 1))), faces.reshape(-1, 3)


def bisect(
    solid: np.ndarray, empty: np.ndarray, tolerances: np.ndarray, views: Iterable[Callable[[np.ndarray], np.ndarray]]
) -> np.ndarray:
    """Where each edge (V, 3) to (V, 3) crosses the surface, to within about its tolerance or 1/256 of its length.

    Each view says which points it sees as empty, and the surface lies as far in as any view carves. So a view costs
    one look just inside the crossing so far, and bisection only on the few edges that it improves.
    """
    spans = empty - solid
    fine = np.maximum(tolerances / np.linalg.norm(spans, axis=1), 2.0**-8).astype(np.float32)
    outer = np.ones(len(solid), np.float32)
    for sees_empty in views:
        probes = outer - fine
        edges = np.flatnonzero(sees_empty(solid + probes[:, None] * spans) & (probes > 0))
        inner, outer[edges] = np.zeros(len(edges), np.float32), probes[edges]
        while (coarse := outer[edges] - inner > fine[edges]).any():
            edges, inner = edges[coarse], inner[coarse]
            needed = np.ceil(((outer[edges] - inner) / fine[edges]).max())
            parts = int(np.clip(_WORTH_A_LOOK // len(edges), 2, max(needed if needed <= 32 else needed**0.5 + 1, 2)))
            places = np.linspace(inner, outer[edges], parts + 1, axis=1, dtype=np.float32)
            points = solid[edges, None] + places[:, 1:-1, None] * spans[edges, None]
            clear = sees_empty(points.reshape(-1, 3)).reshape(len(edges), -1)
            # The innermost place from which all are clear, out to the crossing so far.
            last = parts - np.logical_and.accumulate(clear[:, ::-1], axis=1).sum(axis=1)
            inner, outer[edges] = places[np.arange(len(edges)), last - 1], places[np.arange(len(edges)), last]
    return solid + np.maximum(outer - fine / 2, outer / 2)[:, None] * spans
