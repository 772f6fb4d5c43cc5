"""A surface as overlapping boxes, for simulators that collide only convex shapes.

Each box has its top on a flat patch of the surface and its body behind it. It grows until it would run off the
surface or touch *air*: points up to one tolerance in front of the surface. So boxes cannot close a doorway, the open
meshes of real scans need no inside, and a floor is a few slabs too thick to fall through.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from plumbsplat.export.surface import area_vectors, sample
from plumbsplat.mesh import Mesh
from plumbsplat.points import cell_keys, one_per_cell

NEAR, LOOSER = 6.0, 3.0
"""The first zone's reach in metres, and the factor by which the tolerance grows from each zone to the next."""

# Other lengths are in tolerances.
SPACING = 1.5
"""The distance between samples of the surface."""
_AIR = 0.8  # a little under 1, since a corner can slip between two points of air
_BALL = 2.5  # a pit or crack that a ball of this radius cannot enter holds no air
_CELL, _HOLE_CELLS = 3, 5  # holes in the mesh narrower than this many cells are bridged
_REACHES = (8, 24, 72, 216)  # the half widths that a growing box tries in turn
_DEPTHS = (15, 4)  # the first is the most; the next is settled for where that would halve a box
_MIN_NEW_SAMPLES = 3  # a box that covers fewer is not worth a geom
_LEVEL = 0.9  # a surface counts as a floor if its normal's z is more


@dataclass(frozen=True, eq=False)
class OrientedBox:
    centre: np.ndarray
    axes: np.ndarray
    """The unit axes (3, 3), as rows. The last one faces the air."""
    half_sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class Zones:
    """Space by its distance from the cameras at `eyes` (E, 3): within `NEAR`, within twice that, and so on.

    Far surfaces are vast, were measured coarsely, and are seldom touched. With no cameras, all is in the first zone.
    """

    eyes: np.ndarray

    def of(self, points: np.ndarray) -> np.ndarray:
        """Return the zone (N,) of each point (N, 3)."""
        distances = KDTree(self.eyes).query(points)[0] if len(self.eyes) else np.zeros(len(points))
        return np.ceil(np.log2(np.maximum(distances / NEAR, 1))).astype(int)


def fit_boxes(mesh: Mesh, tolerance: float, zones: Zones | None = None) -> tuple[list[OrientedBox], float]:
    """Fit boxes to a mesh with z up. Also return the share of its reachable surface that is within tolerance of one.

    With `zones`, the `tolerance` is that of the nearest.
    """
    zones = zones or Zones(np.zeros((0, 3)))
    corners, boxes, missed, wanted = zones.of(mesh.vertices)[mesh.faces], [], 0, 0
    for zone in range(corners.min(), corners.max() + 1):
        part = replace(mesh, faces=mesh.faces[corners.min(axis=1) <= zone])  # nearer zones keep their air
        surface = _Surface(part, tolerance * LOOSER**zone, zones, zone)
        fitted, uncovered = _cover(surface, tolerance * LOOSER**zone)
        boxes += fitted
        missed, wanted = missed + uncovered, wanted + int(np.count_nonzero(surface.reachable & surface.in_zone))
    return boxes, 1 - missed / max(wanted, 1)


def _cover(surface: "_Surface", tolerance: float) -> tuple[list[OrientedBox], int]:
    """Return boxes for one zone, and the number of its reachable samples that are left over."""
    uncovered, boxes = surface.reachable & surface.in_zone, []
    tried = np.zeros_like(uncovered)
    for seed in surface.flattest_first():
        if not uncovered[seed] or tried[seed]:
            continue
        box, near = surface.grow(seed, uncovered)
        near = near[uncovered[near]]
        offsets = np.abs((surface.points[near] - box.centre) @ box.axes.T) - box.half_sizes
        # Floor beside a slab does not count, however near, or cracks would open between slabs.
        crack = (surface.normals[near, 2] > _LEVEL) & (box.axes[2, 2] > _LEVEL) & (offsets[:, :2].max(axis=1) > 0)
        covered = near[(np.linalg.norm(offsets.clip(0), axis=1) < 1) & ~crack]
        tried[covered] = True
        if len(covered) >= _MIN_NEW_SAMPLES:
            uncovered[covered] = False
            boxes.append(OrientedBox(box.centre * tolerance, box.axes, box.half_sizes * tolerance))
    return boxes, int(uncovered.sum())


class _Surface:
    """Evenly spaced samples with their normals and their air, measured in tolerances."""

    def __init__(self, mesh: Mesh, tolerance: float, zones: Zones, zone: int) -> None:
        vectors = area_vectors(mesh)
        points, faces = sample(mesh, int(4 * np.linalg.norm(vectors, axis=1).sum() / (SPACING * tolerance) ** 2) + 1)
        kept = one_per_cell(points / tolerance, np.full(len(points), SPACING))
        self.points, normals = points[kept] / tolerance, _unit(vectors[faces[kept]])
        self.in_zone = zones.of(points[kept]) == zone
        self.tree = KDTree(self.points, balanced_tree=False)
        around = normals[self.tree.query(self.points, list(range(1, min(8, len(kept)) + 1)), workers=-1)[1]]
        self.normals = _unit(np.sum(around * (np.vecdot(around, normals[:, None]) > -0.3)[..., None], axis=1))
        self.air = self.points + _AIR * self.normals
        clearance = self.tree.query(self.points + _BALL * self.normals, distance_upper_bound=_BALL, workers=-1)[0]
        self.reachable = clearance > 0.8 * _BALL
        heading = np.angle(np.sum((self.normals[:, 0] + 1j * self.normals[:, 1]) ** 4)) / 4
        self.along_walls = np.array([np.cos(heading), np.sin(heading), 0])

    def flattest_first(self) -> np.ndarray:
        """Return the samples' indices (N,), starting with those whose surroundings are flattest."""
        cells = np.unique(cell_keys(self.points, np.full(len(self.points), 2.0 * _REACHES[0])), return_inverse=True)[1]
        means = np.column_stack([np.bincount(cells, axis) / (np.bincount(cells) + 4) for axis in self.normals.T])
        return np.argsort(-np.vecdot(means[cells], self.normals))

    def grow(self, seed: int, uncovered: np.ndarray) -> tuple[OrientedBox, np.ndarray]:
        """Grow a box under one sample, and return it with the samples near it. Each wider try refits the plane."""
        anchor, normal = self.points[seed], self.normals[seed]
        patch = np.array(self.tree.query_ball_point(anchor, 2 * SPACING))
        best = None
        for reach in _REACHES:
            anchor, normal = self._plane(patch, anchor, normal)
            near = np.array(self.tree.query_ball_point(anchor, np.hypot(2**0.5 * reach, _DEPTHS[0]) + 2), int)
            box, patch = self._box(near, anchor, normal, reach)
            if best is None or np.prod(box.half_sizes[:2]) > np.prod(best[0].half_sizes[:2]):
                best = box, near
            if box.half_sizes[:2].max() < 0.6 * reach or np.count_nonzero(uncovered[patch]) < reach:
                break  # it is hemmed in, or other boxes have done the work
        assert best is not None
        return best

    def _plane(self, patch: np.ndarray, anchor: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit a plane to the samples in `patch`. Return the anchor (3,) moved onto it, and its normal (3,)."""
        patch = patch[self.normals[patch] @ normal > 0.7]
        if len(patch) < 3:
            return anchor, normal
        centre = self.points[patch].mean(axis=0)
        offsets = self.points[patch] - centre
        # The samples' own normals settle what their spread leaves open, as along a pole.
        facing = _unit(self.normals[patch].sum(axis=0))
        fitted = np.linalg.eigh(offsets.T @ offsets / len(patch) - 2 * np.outer(facing, facing))[1][:, 0]
        fitted *= np.copysign(1, fitted @ normal)
        return anchor - np.clip((anchor - centre) @ fitted, -0.9, 0.9) * fitted, fitted

    def _box(
        self, near: np.ndarray, anchor: np.ndarray, normal: np.ndarray, reach: int
    ) -> tuple[OrientedBox, np.ndarray]:
        """Return a large box within `reach` of the anchor, and the indices of the samples on its top."""
        x, y, z = normal
        along = self.along_walls if abs(z) > _LEVEL else np.array([-y, x, 0])
        along = _unit(along - (along @ normal) * normal)
        axes = np.array([along, np.cross(normal, along), normal])
        local = axes @ (self.points.take(near, axis=0) - anchor).T  # (3, N), as NumPy is slow along an axis of three
        on_top = (np.abs(local) < [[reach], [reach], [1]]).all(axis=0) & self.in_zone[near]
        top = np.ascontiguousarray(local[:2, on_top]).T
        air = (self.air.take(near[self.reachable[near]], axis=0) - anchor) @ axes.T
        air = air.compress((air[:, 2] < 0) & (air[:, 2] > -_DEPTHS[0] - 1), axis=0)
        bounds = np.array([top.min(axis=0, initial=0) - SPACING / 2, top.max(axis=0, initial=0) + SPACING / 2])
        bounds = _carve(bounds, np.concatenate([air[air[:, 2] > -1, :2], _holes(top, reach)]))
        air = air[_inside(air[:, :2], bounds)]
        for depth in _DEPTHS:
            smaller = _carve(bounds, air[air[:, 2] > -depth - 1, :2])
            if np.prod(smaller[1] - smaller[0]) > np.prod(bounds[1] - bounds[0]) / 2:
                bounds = smaller
                break
        thickness = max(-air[_inside(air[:, :2], bounds), 2].max(initial=-_DEPTHS[0] - 1) - 1, 0.5)
        half_sizes = np.append(np.maximum(bounds[1] - bounds[0], 0.5), thickness) / 2
        centre = anchor + np.append(bounds.mean(axis=0), -thickness / 2) @ axes
        return OrientedBox(centre, axes, half_sizes), near[on_top][_inside(top, bounds)]


def _holes(points: np.ndarray, reach: int) -> np.ndarray:
    """Return the centres (K, 2) of the cells within `reach` that hold no point and are not in a narrow gap."""
    middle = reach // _CELL + _HOLE_CELLS
    filled = np.zeros((2 * middle + 1,) * 2, bool)
    filled[*(np.rint(points / _CELL).astype(int) + middle).T] = filled[middle, middle] = True
    closed = ndimage.minimum_filter(ndimage.maximum_filter(filled, _HOLE_CELLS), _HOLE_CELLS)
    return (np.argwhere(~closed) - middle) * float(_CELL)


def _carve(bounds: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """Shrink a rectangle (2, 2) about zero until it holds none of the obstacles (N, 2), taking the nearest first."""
    bounds = bounds.copy()
    while len(obstacles := obstacles.compress(_inside(obstacles, bounds), axis=0)):
        nearest = obstacles[np.hypot(*obstacles.T).argmin()]
        lost = np.where(nearest > 0, bounds[1] - nearest, nearest - bounds[0]) / (bounds[1] - bounds[0])
        axis = lost.argmin()
        bounds[int(nearest[axis] > 0), axis] = nearest[axis]
    return bounds


def _inside(points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    x, y = points.T
    return (x > bounds[0, 0]) & (x < bounds[1, 0]) & (y > bounds[0, 1]) & (y < bounds[1, 1])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.vecdot(vectors, vectors, dtype=np.float64) + 1e-300)[..., None]
