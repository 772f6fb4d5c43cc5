"""Cutting a mesh into charts: connected pieces that face one way, and so flatten by a parallel projection."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plumbsplat.lidar.scans import lengths
from plumbsplat.splats.shell import even_directions

_SAMPLED_NORMALS = 1500
_SAME_PLANE, _COVERED, _STEEPEST = np.cos(np.radians([10, 45, 65]))
"""The cosines within which normals vote together for an axis, need no other axis, and may be projected along it."""
_TURNS = np.radians(np.arange(16, dtype=np.float32) * 180 / 16)
"""The ways that a chart may lie in the atlas. Each is square to the one that is half of the list on."""
_SPECK = 3.0  # texels; a face that is smaller shows no stretch, so it may go with its neighbours
_WIDEST = 1536  # texels
_MOST_WASTE, _FREE_TEXELS = 2.2, 600
"""A chart is halved if its rectangle is so many times the texels that it needs, and so many more."""


@dataclass(frozen=True, eq=False)
class Triangles:
    """A mesh's faces, and what each needs of an atlas."""

    faces: np.ndarray
    """(F, 3)."""
    corners: np.ndarray
    """(F, 3, 3)."""
    areas: np.ndarray
    reaches: np.ndarray
    """(F,): how far each extends from its first corner."""
    normals: np.ndarray
    """(F, 3)."""
    smooth_normals: np.ndarray
    """(F, 3): those of the surface round each face."""
    texels: np.ndarray
    """(F,): the side that each one's texels should have."""

    @classmethod
    def of(cls, vertices: np.ndarray, faces: np.ndarray, texels: np.ndarray) -> Self:
        corners = vertices.take(faces, axis=0)
        crossed = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        rows = np.repeat(np.arange(len(faces)), 3)
        touches = coo_array((np.ones(faces.size, np.float32), (rows, faces.ravel()))).tocsr()
        smooth = touches @ (touches.T @ (touches @ (touches.T @ crossed)))
        reaches = lengths(corners[:, 1:] - corners[:, :1]).max(axis=1)
        texels = np.maximum(texels, reaches / _WIDEST)  # or one sliver to a stray vertex would take the whole atlas
        return cls(faces, corners, lengths(crossed) / 2, reaches, _unit(crossed), _unit(smooth), texels)

    def take(self, rows: np.ndarray) -> "Triangles":
        return Triangles(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))


@dataclass(frozen=True, eq=False)
class Charts:
    of_face: np.ndarray
    """(F,): each face's chart."""
    frames: np.ndarray
    """(C, 3, 3): rows along each chart's longer side, its shorter side and its axis, in texels per unit of length."""


def cut_charts(triangles: Triangles, is_tangled: Callable[[Triangles, Charts], np.ndarray]) -> Charts:
    """Cut charts that fill their rectangles well. Those that `is_tangled` flags (C,) are halved until it does not."""
    axes = _axes(triangles)
    axis_of = _axis_of_faces(triangles, axes)
    of_face, frames = np.empty_like(axis_of), np.zeros((0, 3, 3))
    active, labels = np.arange(len(axis_of)), axis_of
    while len(active):
        rest = triangles.take(active)
        charts = _compact_charts(rest, _connected(rest.faces, labels), axes, axis_of[active])
        is_done = ~is_tangled(rest, charts)
        of_face[active] = (len(frames) + np.cumsum(is_done) - 1)[charts.of_face]
        frames = np.concatenate([frames, charts.frames[is_done]])
        goes_on = ~is_done[charts.of_face]
        active, labels = active[goes_on], _halves(rest.corners[goes_on].mean(axis=1), charts.of_face[goes_on])
    return Charts(of_face, frames)


def _axis_of_faces(triangles: Triangles, axes: np.ndarray) -> np.ndarray:
    """Give each face (F,) the axis of the surface round it if it can, so that bumps do not break a chart up."""
    own, shared = ((normals @ axes.T).argmax(axis=1) for normals in (triangles.normals, triangles.smooth_normals))
    fits = (np.vecdot(triangles.normals, axes[shared]) > _STEEPEST) | (triangles.reaches < _SPECK * triangles.texels)
    return np.where(fits, shared, own)


def _halves(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Number (N,) the halves of each group of points (N, 3), cut across the coordinate that varies most."""
    _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
    spreads = [np.bincount(groups, (x - (np.bincount(groups, x) / counts)[groups]) ** 2) for x in points.T]
    order = np.lexsort([points[np.arange(len(points)), np.argmax(spreads, axis=0)[groups]], groups])
    return 2 * groups + (np.argsort(order) >= (np.cumsum(counts) - counts // 2)[groups])


def _compact_charts(triangles: Triangles, groups: np.ndarray, axes: np.ndarray, axis_of: np.ndarray) -> Charts:
    ways = _ways_across(axes)
    low, high = np.empty((2, len(axis_of), len(_TURNS)), np.float32)
    for axis, along in enumerate(ways):
        a, b, c = triangles.corners[axis_of == axis].transpose(1, 0, 2) @ along.T
        low[axis_of == axis], high[axis_of == axis] = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)

    of_face, turns = _halved_until_compact(triangles, groups, low, high)
    chart_axes = np.empty(len(turns), int)
    chart_axes[of_face] = axis_of
    longer = ways[chart_axes, turns]
    frames = np.stack([longer, np.cross(axes[chart_axes], longer), axes[chart_axes]], axis=1)
    shares = triangles.areas.astype(float) + 1e-30
    densities = np.sqrt(np.bincount(of_face, shares / triangles.texels**2) / np.bincount(of_face, shares))
    return Charts(of_face, frames * densities[:, None, None])


def _axes(triangles: Triangles) -> np.ndarray:
    """Choose directions (A, 3) that cover the sphere, the commonest normals first, so no plane lies between two."""
    totals = np.cumsum(triangles.areas / triangles.texels**2, dtype=float)
    sampled = triangles.smooth_normals[np.searchsorted(totals, np.linspace(0, totals[-1], _SAMPLED_NORMALS))]
    left = np.vstack([sampled[lengths(sampled) > 0.5], even_directions(100)]).astype(np.float32)
    votes, axes = (left @ left.T > _SAME_PLANE).sum(axis=1), []
    while len(left):
        axes.append(_unit(left[left @ left[votes.argmax()] > _SAME_PLANE].sum(axis=0)))
        is_left = left @ axes[-1] < _COVERED
        left, votes = left[is_left], votes[is_left]
    return np.array(axes)


def _ways_across(axes: np.ndarray) -> np.ndarray:
    """Return directions (A, turns, 3) across each axis. The first follows the commonest other plane, as walls do."""
    first = _unit(np.cross(axes, axes[(np.abs(axes @ axes.T) < _COVERED).argmax(axis=1)]))[:, None]
    return np.cos(_TURNS)[:, None] * first + np.sin(_TURNS)[:, None] * np.cross(axes[:, None], first)


def _connected(faces: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Number (F,) the sets of faces that have one label and are joined by their vertices."""
    keys, nodes = np.unique(faces.astype(np.int64) * (labels.max() + 1) + labels[:, None], return_inverse=True)
    links = np.ones(2 * len(faces), bool), (nodes[:, :2].ravel(), nodes[:, 1:].ravel())
    return connected_components(coo_array(links, (len(keys),) * 2), directed=False)[1][nodes[:, 0]]


def _halved_until_compact(
    triangles: Triangles, groups: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split groups (F,) into charts, given how far each face reaches (F, turns) in each way across its axis.

    One rule deals with rings, bent strips, and floors that run from near the cameras to far from them. Returns each
    face's chart (F,) and the turn (C,) of each chart's longer side.
    """
    of_face, active, done = np.empty_like(groups), np.arange(len(groups)), np.zeros(0, int)
    needs, half = triangles.areas / triangles.texels**2, len(_TURNS) // 2
    while len(active):
        order = np.argsort(groups, kind="stable")
        _, starts, groups = np.unique(groups[order], return_index=True, return_inverse=True)
        active = active[order]
        spans = np.maximum.reduceat(high[active], starts) - np.minimum.reduceat(low[active], starts)
        spans /= np.minimum.reduceat(triangles.texels[active], starts)[:, None]
        rows, tightest = np.arange(len(starts)), (spans[:, :half] * spans[:, half:]).argmin(axis=1)
        turns = tightest + half * (spans[rows, tightest + half] > spans[rows, tightest])
        longer, shorter = spans[rows, turns], spans[rows, turns - half]
        is_wasteful = longer * shorter > _MOST_WASTE * np.add.reduceat(needs[active], starts) + _FREE_TEXELS

        middles = (low[active, turns[groups]] + high[active, turns[groups]]) / 2
        first, last = np.minimum.reduceat(middles, starts), np.maximum.reduceat(middles, starts)
        cuts = (first + last) / 2
        is_done = ~(is_wasteful | (longer > _WIDEST)) | (cuts >= last)
        of_face[active] = (len(done) + np.cumsum(is_done) - 1)[groups]
        done = np.append(done, turns[is_done])
        goes_on = ~is_done[groups]
        active, groups = active[goes_on], (2 * groups + (middles > cuts[groups]))[goes_on]
    return of_face, done


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (lengths(vectors)[..., None] + 1e-30)
