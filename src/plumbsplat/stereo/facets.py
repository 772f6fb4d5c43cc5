"""Where a plane really is a surface.

Points on it say that it is, and rays through it say that it is not. Each spreads over the plane like heat until it
meets the other, so a bare wall fills the space between its edges, and a doorway stays open.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.linalg import solveh_banded
from scipy.spatial import ConvexHull, Delaunay

from plumbsplat.stereo.evidence import Observations

_SIDE = 64
_MARGIN = 0.4
"""A plane may reach this share of its points' extent past them."""
_ON, _THROUGH = 2.0, 4.0
"""In deviations: a point within the first lies on the plane, and one beyond the second was seen through it."""
_RELIEF = 0.08
"""A point must also lie this share of its eye's height beyond, since the plane may be that of a wall's pictures."""
_POINT_WEIGHT = 0.3
"""Against the link between two neighbouring nodes, so that one stray point decides little."""
_MOST_POINTS = 6
_SOLID = 0.65
_FEWEST_POINTS = 15
_VAGUE = 4
"""A point with so many times the usual noise is far off, and lies on the plane by chance."""


@dataclass(frozen=True, eq=False)
class Facet:
    plane: np.ndarray
    """(4,)."""
    to_grid: np.ndarray
    """(2, 4): from a point to its place among the nodes."""
    is_solid: np.ndarray
    """(side, side)."""
    is_framed: np.ndarray
    """(side, side): the solid nodes that lie among the plane's points, not out beyond them."""
    points: np.ndarray
    """(M, 3) on it."""

    def about(self, origin: np.ndarray) -> Self:
        """The same, measured from another origin (3,)."""
        shift = np.eye(4)
        shift[:3, 3] = origin
        return replace(self, plane=self.plane @ shift, to_grid=self.to_grid @ shift, points=self.points - origin)

    def frames(self, points: np.ndarray) -> np.ndarray:
        """(N,): whether points lie straight in front of or behind its framed part."""
        return np.append(self.is_framed, False)[_nodes(self.to_grid, points)]

    def meet(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranges (N,) at which rays meet its front, or infinity, and whether (N,) it is framed there."""
        heights, slopes = origins @ self.plane[:3] + self.plane[3], directions @ self.plane[:3]
        rows = np.flatnonzero((heights > 0) & (slopes < -1e-3))
        distances = -heights[rows] / slopes[rows]
        nodes = _nodes(self.to_grid, origins[rows] + distances[:, None] * directions[rows])
        ranges, is_framed = np.full(len(origins), np.inf), np.zeros(len(origins), bool)
        ranges[rows] = np.where(np.append(self.is_solid, False)[nodes], distances, np.inf)
        is_framed[rows] = np.append(self.is_framed, False)[nodes]
        return ranges, is_framed


def find_facets(planes: np.ndarray, evidence: Observations, up: np.ndarray) -> list[Facet]:
    """Those of the planes (P, 4) that are solid somewhere. A point that suits two parallel planes takes the nearer."""
    heights, facets = evidence.heights(planes), []
    for plane, own in zip(planes, heights, strict=True):
        nearest = np.abs(heights[planes[:, :3] @ plane[:3] > 0.9]).min(axis=0)
        is_rivals = (nearest < _ON) & (nearest < np.abs(own) - 1)
        facets.append(_facet(plane, evidence, np.where(is_rivals, 99 * np.sign(own), own), up))
    return [facet for facet in facets if facet]


def _facet(plane: np.ndarray, evidence: Observations, heights: np.ndarray, up: np.ndarray) -> Facet | None:
    on_it = evidence.take(np.abs(heights) < _ON)
    if len(on_it.points) < _FEWEST_POINTS:
        return None
    on_it = on_it.take(on_it.noise <= _VAGUE * np.median(on_it.noise))
    to_grid, through = _grid_round(plane, on_it.points, up), evidence.take((heights < -_THROUGH) & evidence.is_ray)
    through = through.take(through.points @ plane[:3] + plane[3] < -_RELIEF * (through.eyes @ plane[:3] + plane[3]))
    above, below = (each @ plane[:3] + plane[3] for each in (through.eyes, through.points))
    crossings = through.eyes + (above / (above - below))[:, None] * (through.points - through.eyes)
    nodes = _nodes(to_grid, on_it.points)
    pros, cons = (np.bincount(each, minlength=_SIDE**2 + 1)[:-1] for each in (nodes, _nodes(to_grid, crossings)))

    # Rays graze an edge, and one alone is most often a false match.
    is_sure = (pros < 2) & (ndimage.uniform_filter(9.0 * cons.reshape(_SIDE, _SIDE), 3).ravel() > 2.5)
    warmth = _spread(np.minimum(pros, _MOST_POINTS), np.minimum(cons * is_sure, _MOST_POINTS))
    parts = ndimage.label(ndimage.binary_opening(warmth.reshape(_SIDE, _SIDE) > _SOLID, np.ones((3, 3))))[0]
    part_of = np.append(parts, 0)[nodes]
    is_solid, is_framed = np.zeros((2, _SIDE, _SIDE), bool)
    for part in np.flatnonzero(np.bincount(part_of)[1:] >= _FEWEST_POINTS) + 1:
        own = on_it.take(part_of == part)
        if _width(own.points) > 3 * np.median(own.noise):
            hull = _hull(own.points @ to_grid[:, :3].T + to_grid[:, 3])
            is_solid |= parts == part
            is_framed |= (parts == part) & hull
    return Facet(plane, to_grid, is_solid, is_framed, on_it.points) if is_solid.any() else None


def _grid_round(plane: np.ndarray, points: np.ndarray, up: np.ndarray) -> np.ndarray:
    axes = np.linalg.qr(np.column_stack([plane[:3], up, np.ones(3)]))[0].T[1:]
    low, high = np.quantile(points @ axes.T, [0.005, 0.995], axis=0)
    sizes = (high - low) + _MARGIN * ((high - low) + np.linalg.norm(high - low) / 2) + 1e-9
    return np.column_stack([axes, sizes / 2 - (low + high) / 2]) * (_SIDE / sizes)[:, None]


def _nodes(to_grid: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N,): each point's node, or one past the last if it is off the grid."""
    x, y = (to_grid[:, :3] @ points.T + to_grid[:, 3:]).clip(-1, _SIDE)
    is_inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _SIDE)
    return np.where(is_inside, y.astype(int) * _SIDE + x.astype(int), _SIDE**2)


def _spread(pros: np.ndarray, cons: np.ndarray) -> np.ndarray:
    """The smoothest field over the nodes that is near 1 at the `pros` and near 0 at the `cons`, which are counts."""
    bands = _laplacian().copy()
    bands[0] += _POINT_WEIGHT * (pros + cons) + 1e-9
    return solveh_banded(bands, _POINT_WEIGHT * pros, lower=True, overwrite_ab=True, check_finite=False)


@cache
def _laplacian() -> np.ndarray:
    rows, columns = np.divmod(np.arange(_SIDE**2), _SIDE)
    bands = np.zeros((_SIDE + 1, _SIDE**2))
    bands[0] = 4.0 - np.isin(rows, (0, _SIDE - 1)) - np.isin(columns, (0, _SIDE - 1))
    bands[1], bands[_SIDE] = -1.0 * (columns < _SIDE - 1), -1.0 * (rows < _SIDE - 1)
    return bands


def _width(points: np.ndarray) -> float:
    """The standard deviation of points (N, 3) along their second axis."""
    return float(np.sqrt(np.linalg.eigvalsh(np.cov(points.T))[1].clip(0)))


def _hull(places: np.ndarray) -> np.ndarray:
    """(side, side): the nodes in the convex hull of places (N, 2) on the grid, or next to it."""
    nodes = np.stack(np.meshgrid(*[np.arange(_SIDE) + 0.5] * 2), axis=-1)
    return ndimage.binary_dilation(Delaunay(places[ConvexHull(places).vertices]).find_simplex(nodes) >= 0)
